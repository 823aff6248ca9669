"""Pass messages on a thread pool, in blocks of rows whose neighbor lists grow on demand."""

from collections.abc import Callable
from functools import reduce
from itertools import count
from time import perf_counter
from typing import NamedTuple

import numpy as np

from ..common.arrays import BoolArray, FloatArray, IntArray
from ..common.progress import PhaseTimer
from ..common.threads import ThreadPool, divide_ceil, split_into_chunks
from ..neighbors.graph import BYTES_PER_PAIR, NeighborGraph
from .cluster_sizes import MemoryGuard
from .columns import Columns, create_tile_mask, mark_tiles
from .convergence import ConvergenceController, ConvergenceResult, EarlyStop
from .messages import IterationParams, Messages, RowParams, update_rows
from .settling import SettledRows
from .similarities import Similarities

# Speed only, in neighbors: the initial length of each list. List lengths change `n_pairs_` but no
# message (test_exemplars_match_dense_points); benchmarks/peers/affinity.py times them.
_INITIAL_NEIGHBORS = 22
# Speed only, in rows: up to here, complete lists cost less than a second search.
_MAX_COMPLETE_ROWS = 128
# Speed only: an extension adds at least this many neighbors. It may stop once the list's range of
# similarity has grown by this multiple, which ends a list at the edge of a separate group.
_MIN_ADDED_NEIGHBORS, _RANGE_GROWTH = 8, 1.2
# Speed only: each block costs Python time, which threads cannot share. Once each worker has this
# many, blocks grow to at most this multiple of `Similarities.block_size`. Untuned choices.
_MIN_BLOCK_ROWS, _BLOCKS_PER_WORKER, _MAX_BLOCK_MULTIPLE = 600, 4, 4
# Speed only: settled rows are skipped once less than this fraction of the columns changes. Until
# then, finding them costs more than it saves. benchmarks/peers/affinity_scale.py times it.
_MAX_CHANGED_FRACTION = 0.08
# Limit only: the blocks that are sampled to predict the memory of all. An untuned choice.
_N_PROBE_BLOCKS = 5
# Limit only, in bytes. A listed pair may store messages, which exist twice during an iteration.
_MAX_BYTES_PER_PAIR, _BYTES_PER_ROW = 2 * BYTES_PER_PAIR + 32, 200


class LocalSolver:
    """Solve a problem in this process, for any number of preferences.

    The lists persist between runs, so that a run with another preference reuses them.
    `build_graph`, which returns the lists of the given rows, replaces the initial search.
    """

    def __init__(
        self,
        similarities: Similarities,
        threshold: float,
        pool: ThreadPool,
        timer: PhaseTimer,
        build_graph: Callable[[IntArray], NeighborGraph] | None = None,
    ) -> None:
        self._pool, self._timer, self._memory = pool, timer, MemoryGuard()
        self.has_nearest_neighbors = build_graph is None
        n_rows = similarities.n_rows
        n_blocks = divide_ceil(n_rows, similarities.block_size)
        if n_blocks > (n_balanced := _BLOCKS_PER_WORKER * pool.n_workers):
            n_blocks = max(n_balanced, n_blocks // _MAX_BLOCK_MULTIPLE)
        n_blocks = divide_ceil(n_blocks, pool.n_workers) * pool.n_workers
        chunks = split_into_chunks(n_rows, max(_MIN_BLOCK_ROWS, divide_ceil(n_rows, n_blocks)))
        n_bytes = n_rows * (_INITIAL_NEIGHBORS * BYTES_PER_PAIR + _BYTES_PER_ROW)
        self._memory.check_growth(n_bytes, "The graph")
        search = _NeighborSearch(similarities, threshold, self._memory, pool.n_workers)
        n_neighbors = _INITIAL_NEIGHBORS if n_rows > _MAX_COMPLETE_ROWS else n_rows

        def create_block(chunk: slice, _: int) -> _Block:
            rows = np.arange(chunk.start, chunk.stop)
            if build_graph:
                graph = similarities.apply_weights(build_graph(rows), rows)
            else:
                graph = search.find_neighbors(rows, np.full(len(rows), n_neighbors))
            return _Block(chunk, graph, search)

        with timer.measure("graph"):
            self._blocks = pool.map(create_block, chunks)
        # The first blocks to be updated are a sample of all.
        stride = max(1, len(chunks) // _N_PROBE_BLOCKS)
        self._schedule = [block for i in range(stride) for block in self._blocks[i::stride]]

    @property
    def graphs(self) -> list[NeighborGraph]:
        return [block.graph for block in self._blocks]

    @property
    def n_pairs(self) -> int:
        return sum(int(graph.lengths.sum()) for graph in self.graphs)

    def run(
        self,
        preferences: FloatArray,
        jitter: FloatArray,
        controller: ConvergenceController,
        should_stop: EarlyStop | None,
    ) -> tuple[BoolArray, ConvergenceResult]:
        """Pass messages from zero; return which rows end as exemplars, and how the run ended."""
        n_rows, n_workers = len(preferences), min(self._pool.n_workers, len(self._blocks))
        columns = Columns(n_rows, n_workers)
        previous_params: IterationParams | None = None
        iteration, n_changed, is_skipping = 0, n_rows, False
        for block in self._blocks:
            block.row_params = RowParams(
                preferences[block.chunk], jitter[block.chunk], block.chunk.start
            )

        def run_iteration(params: IterationParams) -> IntArray:
            nonlocal columns, previous_params, iteration, n_changed, is_skipping
            if params.reset_messages and iteration:
                columns, is_skipping = Columns(n_rows, n_workers), False
            has_same_params = params == previous_params
            previous_params, iteration = params, iteration + 1
            is_skipping |= has_same_params and n_changed < _MAX_CHANGED_FRACTION * n_rows
            n_changed = columns.reduce_sums(params.damping, is_skipping, self._pool)
            if not is_skipping:
                return self._update_blocks(
                    lambda block, worker: block.update_all_rows(columns, worker, params)
                )
            if not has_same_params:
                columns.mark_all_changed()
            return self._update_blocks(
                lambda block, worker: block.update_active_rows(columns, worker, params, iteration)
            )

        convergence = controller.run(run_iteration, should_stop)
        extension_seconds = sum(block.pop_extension_seconds() for block in self._blocks)
        self._timer.transfer_seconds(extension_seconds / n_workers, "iterations", "graph")
        return np.concatenate([block.messages.is_exemplar for block in self._blocks]), convergence

    def _update_blocks(self, update_block: Callable[[_Block, int], IntArray]) -> IntArray:
        """Call `update_block` on each block and its worker's index; return the summed counters.

        Of many blocks, the growth of the first few predicts that of the others, which is refused
        before it exhausts the memory.
        """
        n_blocks, growths, n_completed = len(self._blocks), [], count(1)
        if n_blocks < 2 * _N_PROBE_BLOCKS:
            return reduce(np.add, self._pool.map(update_block, self._schedule))

        def update_and_check(block: _Block, worker: int) -> IntArray:
            previous_bytes = block.n_bytes
            counters = update_block(block, worker)
            growths.append(block.n_bytes - previous_bytes)
            if next(n_completed) == _N_PROBE_BLOCKS:
                n_bytes = sorted(growths)[len(growths) // 2] * (n_blocks - len(growths))
                self._memory.check_growth(max(n_bytes, 0), "Longer neighbor lists")
            return counters

        return reduce(np.add, self._pool.map(update_and_check, self._schedule))


class _NeighborSearch(NamedTuple):
    """Builds weighted lists, on `n_workers` threads at once."""

    similarities: Similarities
    threshold: float
    memory: MemoryGuard
    n_workers: int

    def find_neighbors(
        self, rows: IntArray, n_neighbors: IntArray, search_cutoffs: FloatArray | None = None
    ) -> NeighborGraph:
        graph = self.similarities.find_neighbors(rows, n_neighbors, self.threshold, search_cutoffs)
        return self.similarities.apply_weights(graph, rows)

    def find_longer_lists(
        self, graph: NeighborGraph, local_rows: IntArray, first_row: int
    ) -> NeighborGraph:
        """Return longer lists for `local_rows` of `graph`, which starts at row `first_row`."""
        similarities, rows = self.similarities, local_rows + first_row
        lengths = graph.stop[local_rows] - graph.start[local_rows]
        n_neighbors = np.minimum(
            similarities.growth_factor * lengths + _MIN_ADDED_NEIGHBORS, similarities.n_rows
        )
        nearest = graph.similarities[graph.start[local_rows]]
        bound = graph.max_unlisted_similarity[local_rows]
        # The last term makes progress where the range is zero.
        search_cutoffs = bound - _RANGE_GROWTH * np.abs(nearest - bound) - 1e-9 * np.abs(bound)
        search_cutoffs /= 1.0 if similarities.weights is None else similarities.weights[rows]
        pair_bytes = self.n_workers * _MAX_BYTES_PER_PAIR
        n_bytes, n_copied_bytes = pair_bytes * n_neighbors.sum(), pair_bytes * len(graph.neighbors)
        self.memory.check_growth(n_bytes, "Longer neighbor lists", n_copied_bytes)
        return self.find_neighbors(rows, n_neighbors, search_cutoffs)


class _Block:
    """The consecutive rows `chunk`, which one thread updates at a time."""

    row_params: RowParams
    _settled_rows: SettledRows

    def __init__(self, chunk: slice, graph: NeighborGraph, search: _NeighborSearch) -> None:
        self.chunk, self.graph, self._search = chunk, graph, search
        # The tiles of `Columns` that the rows read and write.
        self._tile_mask = create_tile_mask(chunk, search.similarities.n_rows)
        mark_tiles(graph.neighbors, self._tile_mask)
        self.messages, self._extension_seconds = Messages.zeros(0), 0.0

    @property
    def n_bytes(self) -> int:
        return BYTES_PER_PAIR * len(self.graph.neighbors) + self.messages.pair_state.nbytes

    def pop_extension_seconds(self) -> float:
        seconds, self._extension_seconds = self._extension_seconds, 0.0
        return seconds

    def update_all_rows(self, columns: Columns, worker: int, params: IterationParams) -> IntArray:
        """Run one iteration, and return the block's counters."""
        n_rows = len(self.graph.start)
        if params.reset_messages:
            self.messages, self._settled_rows = Messages.zeros(n_rows), SettledRows(self.row_params)
        self.messages, counters = self._update_rows(np.arange(n_rows), columns, worker, params)
        return counters

    def update_active_rows(
        self, columns: Columns, worker: int, params: IterationParams, iteration: int
    ) -> IntArray:
        """Like `update_all_rows`, but skip the settled rows. `columns` must keep its totals."""
        settled = self._settled_rows
        rows = settled.activate_rows(self.graph, self.messages, columns, worker, params, iteration)
        (_, pairs), counters = self._update_rows(rows, columns, worker, params)
        counters += settled.counters
        self.messages = settled.store_rows(
            self.graph, self.messages, pairs, columns, params, iteration
        )
        return counters

    def _update_rows(
        self, rows: IntArray, columns: Columns, worker: int, params: IterationParams
    ) -> tuple[Messages, IntArray]:
        result = update_rows(
            self.graph, self.row_params, self.messages, rows, columns.state,
            columns.partial_sums[worker], params, self._extend_graph,
        )  # fmt: skip
        if worker:
            columns.is_written[worker] |= self._tile_mask
        return result

    def _extend_graph(self, rows: IntArray) -> NeighborGraph:
        start_time = perf_counter()
        longer_lists = self._search.find_longer_lists(self.graph, rows, self.chunk.start)
        self.graph = self.graph.replace_rows(rows, longer_lists)
        mark_tiles(longer_lists.neighbors, self._tile_mask)
        self._settled_rows.invalidate_groups()
        self._extension_seconds += perf_counter() - start_time
        return self.graph
