"""Skip the rows whose update would give the same bits again.

A row is settled if its last update changed nothing, except that availabilities decayed toward 0
below the rounding error of every sum that reads them. It is skipped until one of its columns
changes, and that decay is then applied for the skipped iterations. Meanwhile the column totals
persist: a row subtracts its old terms before it adds the new ones, which is exact on their grids.
"""

from typing import Any, NamedTuple

import numpy as np

from ..common.arrays import FloatArray, IntArray
from ..common.jit import jit_kernel
from ..neighbors.graph import NeighborGraph
from .columns import Columns
from .counters import N_EXEMPLARS, N_ROWS, create_counters
from .messages import (
    PAIR_DTYPE,
    ROW_DTYPE,
    WORD_BITS,
    IterationParams,
    Messages,
    RecordArray,
    RowParams,
    add_reproducible,
    compute_preference,
    fast_max,
)

# Speed only, in rows that share one test for changed columns. An untuned choice.
_GROUP_SIZE = 32


class _GroupColumns(NamedTuple):
    """The columns that each group of rows reads, as the nonzero words of a bit set."""

    indptr: IntArray  # (n_groups + 1,): group g has the entries indptr[g]:indptr[g + 1]
    word_indices: IntArray  # (n_entries,)
    words: IntArray  # (n_entries,)


class SettledRows:
    """The settled rows of one block; `counters` counts them as `update_messages` would.

    An iteration calls `activate_rows`, updates those rows, and passes the result to `store_rows`.
    """

    def __init__(self, row_params: RowParams) -> None:
        self.counters = create_counters()
        self._row_params = row_params
        # The iteration of a settled row's last update; 0 for an active row.
        self._settled_at = np.zeros(len(row_params.preferences), np.int32)
        self._group_columns: _GroupColumns | None = None

    def invalidate_groups(self) -> None:
        """Call this whenever a neighbor list grows."""
        self._group_columns = None

    def activate_rows(
        self,
        graph: NeighborGraph,
        messages: Messages,
        columns: Columns,
        worker: int,
        params: IterationParams,
        iteration: int,
    ) -> IntArray:
        """Return the rows to update, and subtract their terms from the sums of `worker`."""
        n_rows, first_column = len(self._settled_at), self._row_params.first_column
        if self._group_columns is None:
            self._group_columns = _GroupColumns(
                *_list_group_columns(graph, first_column, len(columns.changed_bits))
            )
        rows, previous_state = np.empty(n_rows, np.int64), np.empty(n_rows, ROW_DTYPE)
        n_active, self._n_previous_pairs = _activate_rows(
            graph, first_column, *messages, self._settled_at, self._group_columns,
            columns.changed_bits, columns.partial_sums[worker],
            self.counters, rows, previous_state, params, iteration,
        )  # fmt: skip
        self._rows, self._previous_state = rows[:n_active], previous_state
        return self._rows.copy()

    def store_rows(
        self,
        graph: NeighborGraph,
        messages: Messages,
        new_pairs: RecordArray,
        columns: Columns,
        params: IterationParams,
        iteration: int,
    ) -> Messages:
        """Return `messages` with the active rows' `new_pairs`, and record which have settled."""
        (row_state, pair_state), n_pairs = messages, len(messages.pair_state)
        if len(new_pairs) > self._n_previous_pairs:
            lengths = row_state["n_pairs"][self._rows]
            has_grown = lengths > self._previous_state["n_pairs"][: len(lengths)]
            pair_state = np.append(pair_state, np.zeros(lengths[has_grown].sum(), PAIR_DTYPE))
        _store_rows(
            graph, self._row_params, self._rows, row_state, self._previous_state, pair_state,
            n_pairs, new_pairs, columns.state, self._settled_at, self.counters, params, iteration,
        )  # fmt: skip
        del self._rows, self._previous_state
        return Messages(row_state, pair_state)


@jit_kernel
def _list_group_columns(
    graph: NeighborGraph, first_column: int, n_words: int
) -> tuple[IntArray, IntArray, IntArray]:
    """Return the fields of `_GroupColumns`."""
    n_rows, bits = len(graph.start), np.zeros(n_words, np.uint64)
    indptr, size = np.zeros((n_rows - 1) // _GROUP_SIZE + 2, np.int64), 0
    capacity = len(graph.neighbors) + n_rows
    word_indices, words = np.empty(capacity, np.uint32), np.empty(capacity, np.uint64)
    for group in range(len(indptr) - 1):
        for row in range(group * _GROUP_SIZE, min((group + 1) * _GROUP_SIZE, n_rows)):
            start = graph.start[row]
            for pair in range(start - 1, graph.stop[row]):  # the first stands for the row itself
                column = graph.neighbors[pair] if pair >= start else first_column + row
                word_index, bit = _locate_bit(column)
                if not bits[word_index]:
                    word_indices[size] = word_index
                    size += 1
                bits[word_index] |= bit
        indptr[group + 1] = size
        for entry in range(indptr[group], size):
            words[entry], bits[word_indices[entry]] = bits[word_indices[entry]], 0
    return indptr, word_indices[:size].copy(), words[:size].copy()


@jit_kernel(inline="always")
def _locate_bit(column: Any) -> tuple[Any, Any]:
    """Return the index of the word of `column` in a bit set, and its mask in that word."""
    index, word_bits = np.uint64(np.uint32(column)), np.uint64(WORD_BITS)
    return index // word_bits, np.uint64(1) << index % word_bits


@jit_kernel(inline="always")
def _is_negligible(value: float, addend: float) -> bool:
    return addend + value == addend


@jit_kernel(inline="always")
def _apply_decay(value: float, damping: float, n_iterations: int) -> float:
    """Multiply repeatedly, because a power would round differently."""
    for _ in range(n_iterations):
        value *= damping
    return value


@jit_kernel
def _activate_rows(
    graph: NeighborGraph,
    first_column: int,
    row_state: RecordArray,
    pair_state: RecordArray,
    settled_at: IntArray,
    group_columns: _GroupColumns,
    changed_bits: IntArray,
    partial_sums: FloatArray,
    counters: IntArray,
    active_rows: IntArray,
    previous_state: RecordArray,
    params: IterationParams,
    iteration: int,
) -> tuple[int, int]:
    """Find the rows that are unsettled or list a changed column; return their number and pairs.

    Their indices and records are written to `active_rows` and `previous_state`, which like
    `settled_at` have shape (n_rows,). `changed_bits` is that of `Columns`. The messages,
    `settled_at`, `partial_sums` and `counters` are updated in place.
    """
    neighbors, flat_sums = graph.neighbors, partial_sums.ravel()
    indptr, word_indices, words = group_columns
    n_active, n_pairs = 0, 0
    for group in range(len(indptr) - 1):
        rows = range(group * _GROUP_SIZE, min((group + 1) * _GROUP_SIZE, len(row_state)))
        is_group_affected, is_group_settled = False, True
        for entry in range(np.uint64(indptr[group]), np.uint64(indptr[group + 1])):
            is_group_affected |= changed_bits[word_indices[entry]] & words[entry] != 0
        for row in rows:
            is_group_settled &= settled_at[np.uint64(row)] != 0
        if is_group_settled and not is_group_affected:
            continue
        for row in rows:
            start, n_skipped = np.uint64(graph.start[row]), 0
            if settled_at[row]:
                word_index, bit = _locate_bit(first_column + row)
                changes = changed_bits[word_index] & bit
                for j in range(start, np.uint64(graph.stop[row])):
                    word_index, bit = _locate_bit(neighbors[j])
                    changes |= changed_bits[word_index] & bit
                if not changes:
                    continue
                n_skipped, settled_at[row] = iteration - settled_at[row] - 1, 0
                counters[N_ROWS] -= 1
                counters[N_EXEMPLARS] -= row_state[row].evidence > 0

            state, offset = row_state[row], params.rounding_offset
            if n_skipped and _is_negligible(state.availability, state.responsibility):
                state.availability = _apply_decay(state.availability, params.damping, n_skipped)
            add_reproducible(flat_sums, first_column + row, state.responsibility, offset, -1.0)
            for j in range(np.uint64(state.n_pairs)):
                pair = pair_state[np.uint64(state.first_pair) + j]
                if n_skipped and _is_negligible(pair.availability, graph.similarities[start + j]):
                    pair.availability = _apply_decay(pair.availability, params.damping, n_skipped)
                term = fast_max(pair.responsibility, 0.0)
                add_reproducible(flat_sums, neighbors[start + j], term, offset, -1.0)
            active_rows[n_active], previous_state[n_active] = row, state
            n_active, n_pairs = n_active + 1, n_pairs + state.n_pairs
    return n_active, n_pairs


@jit_kernel
def _store_rows(
    graph: NeighborGraph,
    row_params: RowParams,
    rows: IntArray,
    row_state: RecordArray,
    previous_state: RecordArray,
    pair_state: RecordArray,
    append_offset: int,
    new_pairs: RecordArray,
    column_state: RecordArray,
    settled_at: IntArray,
    counters: IntArray,
    params: IterationParams,
    iteration: int,
) -> None:
    """Move the pairs of `rows` from `new_pairs` to `pair_state`, and test which rows have settled.

    ``previous_state[i]`` is the record of ``rows[i]`` before the update. A row with more pairs than
    before is stored from `append_offset` on. `row_state`, `pair_state`, `settled_at` and
    `counters` are updated in place.
    """
    uint, neighbors, similarities = np.uint64, graph.neighbors, graph.similarities
    for index in range(len(rows)):
        row = uint(rows[index])
        state, previous = row_state[row], previous_state[index]
        source, state.first_pair = uint(state.first_pair), previous.first_pair
        if state.n_pairs > previous.n_pairs:
            state.first_pair = append_offset
            append_offset += state.n_pairs
        is_settled = (
            state.n_pairs == previous.n_pairs
            and state.responsibility == previous.responsibility
            and state.mean_best == previous.mean_best
            and state.evidence == previous.evidence
        )
        # A negligible availability must have a target of 0, as `_activate_rows` will assume.
        if _is_negligible(state.availability, state.responsibility):
            preference = compute_preference(row_params, row, state, params)
            column = column_state[uint(row_params.first_column) + row]
            is_settled &= _is_negligible(state.availability, preference)
            is_settled &= column.sum <= state.responsibility
        else:
            is_settled &= state.availability == previous.availability

        start, n_pairs = uint(graph.start[row]), uint(state.n_pairs)
        for j in range(n_pairs):
            old, new = pair_state[uint(state.first_pair) + j], new_pairs[source + j]
            is_settled &= new.responsibility == old.responsibility
            if _is_negligible(new.availability, similarities[start + j]):
                column = column_state[np.uint32(neighbors[start + j])]
                is_settled &= column.sum >= fast_max(new.responsibility, 0.0)
            else:
                is_settled &= new.availability == old.availability
            old.responsibility, old.availability = new.responsibility, new.availability
        if not is_settled:
            continue
        # A default availability that decays toward 0 does not mark its column as changed.
        for pair in range(start + n_pairs, uint(graph.stop[row])):
            column = column_state[np.uint32(neighbors[pair])]
            is_constant = _is_negligible(column.default_availability, similarities[pair])
            is_settled &= is_constant | (column.sum < 0)
        if is_settled:
            settled_at[row] = iteration
            counters[N_ROWS] += 1
            counters[N_EXEMPLARS] += state.evidence > 0
