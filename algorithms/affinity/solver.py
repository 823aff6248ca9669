"""One fit's message-passing problem, for any back end.

The local solver lists neighbors only as far as the messages need. Spark and Hadoop cannot extend
a list, so they get blocks that hold every pair that may matter.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..common.arrays import BoolArray, FloatArray, IntArray
from ..common.progress import PhaseTimer
from ..common.resources import check_memory
from ..common.threads import ThreadPool, divide_ceil, split_into_chunks
from ..neighbors.graph import BYTES_PER_PAIR, MEMORY_HINT, NeighborGraph
from .cluster_sizes import check_predicted_memory
from .convergence import (
    MAX_JITTER_FRACTION,
    ConvergenceController,
    ConvergenceResult,
    EarlyStop,
    compute_jitter,
    compute_message_scale,
)
from .local_solver import LocalSolver
from .messages import GraphBlock
from .similarities import Similarities

# Limit only, in rows: the sample that predicts the memory of a block. An untuned choice.
_N_PROBE_ROWS = 64


class MessagePassingResult(NamedTuple):
    """The arrays are in the row order of the problem's similarities.

    `graphs` holds the rows' nearest neighbors, if the solver has them, until its next run.
    """

    is_exemplar: BoolArray
    convergence: ConvergenceResult
    n_pairs: int
    preferences: FloatArray
    graphs: Sequence[NeighborGraph] = ()


@dataclass
class MessagePassingProblem:
    """One fit's input, for any back end.

    `preferences` is in the row order of `similarities`; a `threshold` of −inf allows every pair.
    """

    similarities: Similarities
    preferences: FloatArray
    threshold: float
    seed: int
    unscaled_controller: ConvergenceController
    pool: ThreadPool
    timer: PhaseTimer

    @cached_property
    def jitter(self) -> FloatArray:
        ids, max_similarity = self.similarities.ids, self.similarities.max_similarity
        return compute_jitter(ids, self.preferences, self.seed, max_similarity)

    @cached_property
    def controller(self) -> ConvergenceController:
        scale = compute_message_scale(self.preferences, self.similarities.max_similarity)
        return self.unscaled_controller._replace(scale=scale, measure_phase=self.timer.measure)

    def create_solver(
        self, build_graph: Callable[[IntArray], NeighborGraph] | None = None
    ) -> LocalSolver:
        return LocalSolver(self.similarities, self.threshold, self.pool, self.timer, build_graph)

    def solve(
        self, solver: LocalSolver | None = None, should_stop: EarlyStop | None = None
    ) -> MessagePassingResult:
        """Pass the messages in this process."""
        if solver is None:
            check_predicted_memory(self.similarities, float(self.preferences.max()), self.threshold)
            solver = self.create_solver()
        is_exemplar, convergence = solver.run(
            self.preferences, self.jitter, self.controller, should_stop
        )
        graphs = solver.graphs if solver.has_nearest_neighbors else ()
        return MessagePassingResult(
            is_exemplar, convergence, solver.n_pairs, self.preferences, graphs
        )

    def build_blocks(self, n_blocks: int) -> list[GraphBlock]:
        """Split the rows, in order, into at most `n_blocks` blocks for Spark or Hadoop."""
        similarities, preferences = self.similarities, self.preferences
        weights, n_rows = similarities.weights, similarities.n_rows
        min_weight = 1.0 if weights is None else min(1.0, float(weights.min()))
        min_similarity = compute_min_similarity(
            self.threshold, float(preferences.min()) / min_weight, similarities.max_similarity
        )
        chunks = split_into_chunks(n_rows, divide_ceil(n_rows, n_blocks))
        with self.timer.measure("graph"):
            return [
                build_graph_block(
                    similarities, rows, preferences, self.jitter, min_similarity, self.pool
                )
                for rows in (np.arange(chunk.start, chunk.stop) for chunk in chunks)
            ]


def compute_min_similarity(
    threshold: float, min_preference: float, max_similarity: float = 0.0
) -> float:
    """Return the similarity below which no pair can affect the result.

    A row with no neighbor above its preference is an exemplar whatever else it lists. In any
    other row, the nearest neighbor's a + s is never below the sum of the two preferences.
    """
    if max_similarity > 0:
        return threshold
    return max(threshold, 2 * min(min_preference, 0.0) * (1 + 2 * MAX_JITTER_FRACTION))


def build_graph_block(
    similarities: Similarities,
    rows: IntArray,
    preferences: FloatArray,
    jitter: FloatArray,
    min_similarity: float,
    pool: ThreadPool,
) -> GraphBlock:
    """List all pairs of `rows` down to `min_similarity`.

    `preferences` and `jitter` have shape (similarities.n_rows,).
    """

    def find_all_neighbors(subset: IntArray) -> NeighborGraph:
        n_neighbors = np.full(len(subset), similarities.n_rows)
        return similarities.find_neighbors(subset, n_neighbors, min_similarity)

    mean_length = find_all_neighbors(rows[:: len(rows) // _N_PROBE_ROWS + 1]).lengths.mean()
    check_memory(3 * BYTES_PER_PAIR * mean_length * len(rows), "The graph", MEMORY_HINT)
    chunks = split_into_chunks(len(rows), similarities.block_size)
    graph = NeighborGraph.concatenate(
        pool.map(lambda chunk, _: find_all_neighbors(rows[chunk]), chunks)
    )
    graph = similarities.apply_weights(graph, rows)
    return GraphBlock.from_graph(graph, rows, preferences[rows], jitter[rows])
