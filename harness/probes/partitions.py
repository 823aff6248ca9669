"""The work of the slowest of M partitions, for more workers than the machine has cores."""

from collections.abc import Callable
from functools import partial
from timeit import repeat

from ...algorithms.affinity.lap import LAP
from ...algorithms.affinity.solver import MessagePassingProblem, MessagePassingResult
from ...algorithms.affinity.textbook.equations import (
    Edges,
    update_availabilities,
    update_responsibilities,
)
from ...algorithms.affinity.textbook.estimators import TextbookLAP
from ...algorithms.affinity.textbook.spark import split_edges

PARTITION_COUNTS = (1, 2, 4, 8, 16)
_N_TIMINGS = 3


class Algorithm1Partitions(TextbookLAP):
    """`TextbookLAP`, which first splits its edges as Algorithm 1 does, and runs each part alone.

    `diagnostics_` has, by the number of partitions, the "edges" of the largest partition and the
    "seconds" of an iteration: the slowest row update plus the slowest column update.
    """

    def _pass_messages(self, edges: Edges) -> Edges:
        def time_slowest(update: Callable[[Edges, float], Edges], parts: list[Edges]) -> float:
            calls = (partial(update, part, self.damping) for part in parts)
            return max(min(repeat(call, number=1, repeat=_N_TIMINGS)) for call in calls)

        self.diagnostics_: dict[str, dict[int, float]] = {"edges": {}, "seconds": {}}
        for count in PARTITION_COUNTS:
            rows, columns = ([part for _, part in split_edges(edges, key, count)] for key in "ik")
            self.diagnostics_["edges"][count] = max(len(part.i) for part in rows + columns)
            self.diagnostics_["seconds"][count] = time_slowest(
                update_responsibilities, rows
            ) + time_slowest(update_availabilities, columns)
        return super()._pass_messages(edges)


class DLAPPartitions(LAP):
    """`LAP`, which first builds `DLAP`'s blocks. `diagnostics_` has the largest one's "edges"."""

    def _pass_messages(self, problem: MessagePassingProblem) -> MessagePassingResult:
        edge_counts = {
            count: max(int(block.graph.lengths.sum()) for block in problem.build_blocks(count))
            for count in PARTITION_COUNTS
        }
        self.diagnostics_ = {"edges": edge_counts}
        return super()._pass_messages(problem)
