"""The update rules of affinity propagation (Lu & Cao's eqs. 2 to 6), for one block of rows.

A pair that has never been its row's best and has never had a positive responsibility has

    r(i,k) = (1 − λᵗ) · s(i,k) − mean_best(i)        a(i,k) = default availability(k)

and so stores no messages. The pairs that do store them are a prefix of their row's neighbor list.
docs/affinity.md has the proof.

The local solver, Spark stages and Hadoop tasks all run this code. It imports only NumPy and
Numba, so that a task starts quickly.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..common.arrays import BoolArray, FloatArray, IntArray
from ..common.jit import jit_kernel
from ..neighbors.graph import NeighborGraph
from .counters import create_counters, record_density, record_evidence

RecordArray = NDArray[Any]
# Has the signature of ``np.empty(shape, dtype)``.
Allocator = Callable[[tuple[int, ...], Any], Any]

ROW_DTYPE = np.dtype(
    [
        ("responsibility", np.float64),  # r(i,i)
        ("availability", np.float64),  # a(i,i)
        ("mean_best", np.float64),  # the damped mean of the row's largest a + s
        ("evidence", np.float64),  # a(i,i) + r(i,i) of the last completed iteration
        ("first_pair", np.int64),  # the row's offset in `pair_state`
        ("n_pairs", np.int32),  # the pairs that store messages
        ("n_flips", np.uint16),  # these three belong to `counters.record_evidence`
        ("n_large_flips", np.uint8),
        ("n_perturbations", np.uint8),
    ],
    align=True,
)
PAIR_DTYPE = np.dtype([("responsibility", np.float64), ("availability", np.float64)], align=True)
COLUMN_DTYPE = np.dtype(
    [
        ("sum", np.float64),  # r(k,k) + Σ max(0, r(i,k)), from which eqs. 3 and 4 both follow
        ("default_availability", np.float64),  # a(i,k) of the pairs that store no messages
    ],
    align=True,
)

# The columns in one element of a bit set.
WORD_BITS = 64


class IterationParams(NamedTuple):
    """The scalars of one iteration, which `convergence.ConvergenceController` chooses."""

    reset_messages: bool  # all messages start from zero
    damping: float  # λ
    similarity_weight: float  # 1 − λᵗ, with t counted from the last reset
    jitter_fraction: float  # the fraction of its jitter by which each preference is lowered
    preference_perturbation: float  # the fraction by which repeated flips raise it; 0 at first
    rounding_offset: float  # see `add_reproducible`


class RowParams(NamedTuple):
    """The constant inputs of a block's rows. Row i is column ``first_column + i``."""

    preferences: FloatArray
    jitter: FloatArray
    first_column: int


class Messages(NamedTuple):
    """A block's messages: `row_state` of `ROW_DTYPE`, and `pair_state` of `PAIR_DTYPE`."""

    row_state: RecordArray
    pair_state: RecordArray

    @classmethod
    def zeros(cls, n_rows: int) -> Messages:
        return cls(np.zeros(n_rows, ROW_DTYPE), np.empty(0, PAIR_DTYPE))

    @property
    def is_exemplar(self) -> BoolArray:
        """Eq. 5: a row is an exemplar if a(i,i) + r(i,i) is positive."""
        return self.row_state["evidence"] > 0


class GraphBlock(NamedTuple):
    """The constant part of a Spark or Hadoop block: complete rows, with local column indices.

    `column_ids` maps local columns to global ones: first the block's rows, then their neighbors
    in other blocks.
    """

    graph: NeighborGraph
    row_params: RowParams
    column_ids: IntArray

    @classmethod
    def from_graph(
        cls, graph: NeighborGraph, row_ids: IntArray, preferences: FloatArray, jitter: FloatArray
    ) -> GraphBlock:
        """Build the block from the contiguous, complete lists of `row_ids`, which are ascending."""
        n_columns = max(row_ids.max(initial=0), graph.neighbors.max(initial=0)) + 1
        is_remote = np.zeros(n_columns, np.bool_)
        is_remote[graph.neighbors] = True
        is_remote[row_ids] = False
        column_ids = np.concatenate([row_ids, np.flatnonzero(is_remote)])
        local_indices = np.empty(n_columns, np.int32)
        local_indices[column_ids] = np.arange(len(column_ids))
        local_graph = graph._replace(neighbors=local_indices[graph.neighbors])
        return cls(local_graph, RowParams(preferences, jitter, 0), column_ids)


class BlockState(NamedTuple):
    """The part of a Spark or Hadoop block that each iteration replaces."""

    messages: Messages
    column_state: RecordArray


@jit_kernel(inline="always")
def add_reproducible(
    flat_sums: FloatArray, column: Any, value: float, rounding_offset: float, sign: float
) -> None:
    """Add ``sign * value`` to a column's sum in place, with a result independent of the order.

    `flat_sums` is a flattened array of shape (n_columns, 2): a high and a low part, rounded to
    multiples of 2⁻³⁰ and 2⁻⁶⁰ of the message scale. `rounding_offset` is 1.5 · 2²² times it.
    """
    index, low_offset = np.uint64(np.uint32(column)) * np.uint64(2), rounding_offset * 2.0**-30
    high = (value + rounding_offset) - rounding_offset
    flat_sums[index] += sign * high
    flat_sums[index + np.uint64(1)] += sign * (((value - high) + low_offset) - low_offset)


@jit_kernel(inline="always")
def fast_max(first: float, second: float) -> float:
    """`max` without NaN handling, which compiles to one instruction."""
    return first if first > second else second


@jit_kernel(inline="always")
def fast_min(first: float, second: float) -> float:
    return first if first < second else second


@jit_kernel(inline="always")
def compute_preference(
    row_params: RowParams, row: Any, state: Any, params: IterationParams
) -> float:
    """Return the preference of `row`, whose record is `state`, with its jitter and perturbation."""
    perturbation = params.preference_perturbation * state.n_perturbations * state.n_perturbations
    offset = (perturbation - params.jitter_fraction) * row_params.jitter[row]
    return row_params.preferences[row] + offset


@jit_kernel
def update_columns(
    sums: FloatArray,
    column_state: RecordArray,
    changed_bits: IntArray,
    start: int,
    stop: int,
    damping: float,
    keep_sums: bool,
) -> int:
    """Update the columns ``start:stop`` from their complete `sums`; return how many changed.

    Parameters
    ----------
    sums : ndarray of shape (n_columns, 2)
        The high and low parts of `add_reproducible`. Reset to zero, unless `keep_sums`.
    column_state : ndarray of shape (n_columns,) and `COLUMN_DTYPE`
        Updated in place.
    changed_bits : uint64 ndarray of shape (n_columns // WORD_BITS + 1,)
        Output: a bit set of the columns whose state changed, other than by the default
        availability's decay to 0. `start` must be a multiple of `WORD_BITS`.
    """
    uint, n_changed = np.uint64, 0
    for first_column in range(start, stop, WORD_BITS):
        word = uint(0)
        for bit in range(min(WORD_BITS, stop - first_column)):
            column = uint(first_column + bit)
            state, total = column_state[column], sums[column, 0] + sums[column, 1]
            previous = state.default_availability
            availability = damping * previous + (1 - damping) * fast_min(total, 0.0)
            has_changed = (total != state.sum) | ((total < 0) & (availability != previous))
            state.sum, state.default_availability = total, availability
            word |= uint(has_changed) << uint(bit)
            n_changed += has_changed
            if not keep_sums:
                sums[column, 0] = sums[column, 1] = 0.0
        changed_bits[first_column // WORD_BITS] = word
    return n_changed


@jit_kernel(error_model="numpy")
def update_messages(
    graph: NeighborGraph,
    row_params: RowParams,
    row_state: RecordArray,
    column_state: RecordArray,
    old_pairs: RecordArray,
    new_pairs: RecordArray,
    n_written: int,
    pending_rows: IntArray,
    partial_sums: FloatArray,
    counters: IntArray,
    params: IterationParams,
) -> tuple[int, int]:
    """Complete the availabilities of `pending_rows`, and compute their next responsibilities.

    A row is deferred, unchanged, if its neighbor list is too short to determine its two largest
    a + s, or if its pairs might not fit in `new_pairs`.

    Parameters
    ----------
    row_state : ndarray of shape (n_rows,) and `ROW_DTYPE`
        Updated in place.
    column_state : ndarray of shape (n_columns,) and `COLUMN_DTYPE`
        As `update_columns` left it.
    old_pairs : ndarray of shape (n_pairs,) and `PAIR_DTYPE`
        The messages of the previous iteration.
    new_pairs : ndarray of shape (capacity,) and `PAIR_DTYPE`
        Receives the new messages, from index `n_written` on.
    pending_rows : ndarray of shape (n_pending,)
        The rows to update. The deferred ones are moved to its front.
    partial_sums : ndarray of shape (n_columns, 2)
        The rows' terms of the next column sums are added in place.
    counters : ndarray of shape (8,)
        Incremented in place.

    Returns
    -------
    n_deferred, n_written : int
    """
    # Unsigned indices save the check for negative ones.
    uint, one = np.uint64, np.uint64(1)
    neighbors, similarities = graph.neighbors, graph.similarities
    damping, update_weight = params.damping, 1 - params.damping
    flat_sums, rounding_offset = partial_sums.ravel(), params.rounding_offset
    # Indexing this by a comparison avoids a branch that is mispredicted once in every row.
    top_scores = np.empty(2)
    n_deferred = 0
    for index in range(len(pending_rows)):
        row = uint(pending_rows[index])
        state = row_state[row]
        start, length = uint(graph.start[row]), uint(graph.stop[row] - graph.start[row])
        old_start, n_old, new_start = uint(state.first_pair), uint(state.n_pairs), uint(n_written)
        if new_start + length > uint(len(new_pairs)):
            pending_rows[n_deferred] = row
            n_deferred += 1
            continue
        preference = compute_preference(row_params, row, state, params)

        # Eq. 4: the self-availability.
        self_column = uint(row_params.first_column) + row
        target = fast_max(column_state[self_column].sum - state.responsibility, 0.0)
        self_availability = damping * state.availability + update_weight * target

        # Eq. 3, and the two largest a + s. `best_rank` counts from 1; 0 is the row itself.
        best, second, best_rank = preference + self_availability, -np.inf, uint(0)
        for j in range(n_old):
            old, column = old_pairs[old_start + j], column_state[np.uint32(neighbors[start + j])]
            target = fast_min(column.sum - fast_max(old.responsibility, 0.0), 0.0)
            availability = damping * old.availability + update_weight * target
            new_pairs[new_start + j].availability = availability
            score = availability + similarities[start + j]
            best_rank = j + one if score > best else best_rank
            second, best = fast_max(second, fast_min(best, score)), fast_max(best, score)
        rank = n_old
        while rank < length and similarities[start + rank] > second:  # a ≤ 0: the rest score lower
            column = column_state[np.uint32(neighbors[start + rank])]
            score = column.default_availability + similarities[start + rank]
            rank += one
            best_rank = rank if score > best else best_rank
            second, best = fast_max(second, fast_min(best, score)), fast_max(best, score)
        if second < graph.max_unlisted_similarity[row]:
            pending_rows[n_deferred] = row
            n_deferred += 1
            continue
        if second == -np.inf:  # no neighbor: any positive r(i,i) has the same effect
            second = best - rounding_offset * 2.0**-22

        # Eq. 5's evidence, which also feeds the convergence counters.
        record_evidence(
            counters,
            state,
            self_availability + state.responsibility,
            row_params.jitter[row],
            preference,
            similarities[start] if length else -np.inf,
            column_state[np.uint32(neighbors[start])].sum if length else 0.0,
            damping,
            params.preference_perturbation > 0,
        )
        if params.reset_messages:
            record_density(counters, similarities[start : start + length], preference, damping)

        # Eq. 2: first the pairs that store messages, then those that start to, then r(i,i).
        mean_best = damping * state.mean_best + update_weight * best
        top_scores[0], top_scores[1] = best, second
        for j in range(n_old):
            target = similarities[start + j] - top_scores[uint(j + one == best_rank)]
            previous = old_pairs[old_start + j].responsibility
            responsibility = damping * previous + update_weight * target
            neighbor, term = neighbors[start + j], fast_max(responsibility, 0.0)
            new_pairs[new_start + j].responsibility = responsibility
            add_reproducible(flat_sums, neighbor, term, rounding_offset, 1.0)
        n_new = n_old
        best_similarity = similarities[start + best_rank - one] if best_rank else np.inf
        while n_new < length:
            similarity, new = similarities[start + n_new], new_pairs[new_start + n_new]
            responsibility = params.similarity_weight * similarity - mean_best
            if responsibility <= 0 and similarity < best_similarity:
                break
            if n_new + one == best_rank:
                responsibility += update_weight * (best - second)
            neighbor, term = neighbors[start + n_new], fast_max(responsibility, 0.0)
            new.responsibility = responsibility
            new.availability = column_state[np.uint32(neighbor)].default_availability
            add_reproducible(flat_sums, neighbor, term, rounding_offset, 1.0)
            n_new += one
        target = preference - top_scores[uint(best_rank == 0)]
        state.responsibility = damping * state.responsibility + update_weight * target
        add_reproducible(flat_sums, self_column, state.responsibility, rounding_offset, 1.0)

        state.availability, state.mean_best = self_availability, mean_best
        state.first_pair, state.n_pairs = n_written, n_new
        n_written += state.n_pairs
    return n_deferred, n_written


def update_rows(
    graph: NeighborGraph,
    row_params: RowParams,
    messages: Messages,
    pending_rows: IntArray,
    column_state: RecordArray,
    partial_sums: FloatArray,
    params: IterationParams,
    extend_lists: Callable[[IntArray], NeighborGraph] | None = None,
    allocate: Allocator = np.empty,
) -> tuple[Messages, IntArray]:
    """Call `update_messages` until no row is deferred; return the new messages and the counters.

    The new `pair_state` has only the pairs of `pending_rows`, which is overwritten.
    ``messages.row_state`` and `partial_sums` change in place. `extend_lists` returns the graph
    with longer neighbor lists for the given rows; a graph of complete rows needs none.
    """
    row_state, old_pairs = messages
    counters, n_written = create_counters(), 0
    new_pairs = _allocate_pairs(len(old_pairs) + len(row_state), allocate)
    while True:
        n_deferred, n_written = update_messages(
            graph,
            row_params,
            row_state,
            column_state,
            old_pairs,
            new_pairs,
            n_written,
            pending_rows,
            partial_sums,
            counters,
            params,
        )
        if not n_deferred:
            return Messages(row_state, new_pairs[:n_written]), counters
        pending_rows = pending_rows[:n_deferred]
        max_length = (graph.stop[pending_rows] - graph.start[pending_rows]).max()
        if n_written + max_length > len(new_pairs):
            written_pairs = new_pairs[:n_written]
            new_pairs = _allocate_pairs(2 * len(new_pairs) + max_length, allocate)
            new_pairs[:n_written] = written_pairs
        else:
            assert extend_lists is not None
            graph = extend_lists(pending_rows)


def _allocate_pairs(min_capacity: int, allocate: Allocator) -> RecordArray:
    """Round the capacity up to 3 significant bits, so that blocks can reuse each other's arrays."""
    granularity = 1 << max(0, int(min_capacity).bit_length() - 3)
    return allocate((min_capacity + (-min_capacity) % granularity,), PAIR_DTYPE)


def create_initial_state(block: GraphBlock) -> tuple[BlockState, FloatArray]:
    """Return the block's state and column sums before the first iteration."""
    n_rows, n_columns = len(block.graph.start), len(block.column_ids)
    state = BlockState(Messages.zeros(n_rows), np.zeros(n_columns, COLUMN_DTYPE))
    return state, np.zeros((n_columns, 2))


def run_block_iteration(
    block: GraphBlock,
    state: BlockState,
    column_sums: FloatArray,
    params: IterationParams,
    allocate: Allocator = np.empty,
) -> tuple[BlockState, FloatArray, IntArray]:
    """Return the block's next state, its partial sums and its counters.

    `column_sums` and the partial sums have shape (len(block.column_ids), 2). The partial sums of
    all blocks add up to the next column sums, in any order. No argument is mutated, so a failed
    task can be retried. The large arrays of the result come from `allocate`.
    """

    def copy_array(array: Any) -> Any:
        copy = allocate(array.shape, array.dtype)
        # NumPy copies bytes much faster than records.
        copy.view(np.uint8)[:] = np.ascontiguousarray(array).view(np.uint8)
        return copy

    if params.reset_messages:
        state, column_sums = create_initial_state(block)
    column_state, partial_sums = copy_array(state.column_state), copy_array(column_sums)
    n_columns = len(column_state)
    changed_bits = np.empty(n_columns // WORD_BITS + 1, np.uint64)
    update_columns(partial_sums, column_state, changed_bits, 0, n_columns, params.damping, False)
    messages = state.messages._replace(row_state=copy_array(state.messages.row_state))
    (graph, row_params, _), rows = block, np.arange(len(messages.row_state))
    messages, counters = update_rows(
        graph, row_params, messages, rows, column_state, partial_sums, params, None, allocate
    )
    return BlockState(messages, column_state), partial_sums, counters
