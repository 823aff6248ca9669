"""Search for the preference that gives a requested number of clusters.

The search is a safeguarded secant method in log-log space, where the number of clusters is close
to linear in the preference's offset below the largest similarity.
"""

import math
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..common.arrays import IntArray
from .assignment import count_clusters
from .cluster_sizes import check_predicted_memory, estimate_preferences
from .convergence import EarlyStop, is_decaying
from .counters import N_EXEMPLARS, N_FLIPPED, N_UNSTABLE
from .local_solver import LocalSolver
from .messages import IterationParams
from .solver import MessagePassingProblem, MessagePassingResult

# Affects results, in runs: all probes, and those that do not settle, which take `max_iter`
# iterations each. Untuned choices, which docs/affinity.md states.
_MAX_PROBES, _MAX_UNSETTLED_PROBES = 40, 6
# Affects results, in log offset from the first probe. The search ends here if the target is out
# of reach, as for a graph with more components than that (test_n_clusters_unreachable).
_MAX_LOG_RANGE = 25
# Affects results: the range of slopes, of log clusters against log offset, that is trusted. Squared
# distances in the plane have 0.5 (test_n_clusters_reached).
_MIN_SLOPE, _MAX_SLOPE = 0.1, 2.0
# Affects results, in log offset times the target: a narrower bracket is a discontinuity
# (test_n_clusters_reached).
_MIN_BRACKET_WIDTH = 0.03
# Affects results: a probe has settled if, for this many time constants, the undecided rows were at
# most this fraction of the exemplars (test_n_clusters_overshoot).
_SETTLE_TIME, _MAX_UNDECIDED_FRACTION = 2, 0.1


class _Probe(NamedTuple):
    log_offset: float  # log(max_similarity − preference)
    log_cluster_ratio: float  # log(clusters found / target)


def search_preference(
    problem: MessagePassingProblem, target_n_clusters: int, initial_preference: float | None
) -> MessagePassingResult:
    """Return the run with `target_n_clusters` clusters, or with the closest number found.

    Every probe starts from zero messages, so a plain fit at the final preference gives the same
    result. The probes share their neighbor lists, and stop once they have settled off the target.
    """
    similarities, n_rows = problem.similarities, problem.similarities.n_rows
    cluster_counts = min(target_n_clusters, n_rows) * np.array([1.25, 1, 0.8])
    estimates = estimate_preferences(similarities, cluster_counts)
    check_predicted_memory(similarities, estimates[1], problem.threshold)
    solver = problem.create_solver()
    max_similarity = _find_max_similarity(solver)
    offsets = max_similarity - estimates
    offsets[offsets <= 0] = offsets.max() if offsets.max() > 0 else abs(max_similarity) or 1.0
    log_range = max(math.log(offsets[2] / offsets[0]), 1e-9)
    slope = min(math.log(cluster_counts[0] / cluster_counts[2]) / log_range, _MAX_SLOPE)
    log_offset = math.log(offsets[1])
    if initial_preference is not None and initial_preference < max_similarity:
        log_offset = math.log(max_similarity - initial_preference)

    def solve_at(offset: float, should_stop: EarlyStop | None = None) -> MessagePassingResult:
        preferences = np.full(n_rows, max_similarity - offset)
        return replace(problem, preferences=preferences).solve(solver, should_stop)

    if target_n_clusters >= n_rows:
        return solve_at(-math.exp(log_offset))
    probes: list[_Probe] = []
    unsettled_probes: list[_Probe] = []
    while len(probes) + len(unsettled_probes) < _MAX_PROBES:
        monitor = _ProbeMonitor(target_n_clusters)
        result = solve_at(math.exp(log_offset), monitor)
        n_clusters = count_clusters(similarities, result.is_exemplar, result.graphs)
        if n_clusters == target_n_clusters and monitor.has_stopped:
            # The assignment added or removed exemplars.
            result = solve_at(math.exp(log_offset))
            n_clusters = count_clusters(similarities, result.is_exemplar, result.graphs)
        if n_clusters == target_n_clusters and result.convergence.converged:
            return result
        probe = _Probe(log_offset, math.log(max(n_clusters, 0.5) / target_n_clusters))
        if monitor.is_settled or (result.convergence.converged and not monitor.is_decaying):
            probes.append(probe)
            log_offset = _choose_next_log_offset(probes, target_n_clusters, slope)
            if abs(log_offset - probes[0].log_offset) > _MAX_LOG_RANGE:
                break
            continue
        # The count says nothing about the direction. Higher preferences converge more easily.
        unsettled_probes.append(probe)
        if len(unsettled_probes) == _MAX_UNSETTLED_PROBES:
            break
        if probes:
            log_offset = (log_offset + probes[-1].log_offset) / 2
        else:
            log_offset -= len(unsettled_probes)
    best_probe = min(probes + unsettled_probes, key=lambda probe: abs(probe.log_cluster_ratio))
    return solve_at(math.exp(best_probe.log_offset))


def _find_max_similarity(solver: LocalSolver) -> float:
    """Return the largest weighted similarity between two rows, or 0 if no pair is allowed."""
    nearest = np.concatenate(
        [graph.similarities[graph.start[graph.lengths > 0]] for graph in solver.graphs]
    )
    return float(nearest.max()) if nearest.size else 0.0


def _choose_next_log_offset(probes: list[_Probe], target_n_clusters: int, slope: float) -> float:
    brackets = [
        (lower, upper)
        for lower, upper in pairwise(sorted(probes))
        if lower.log_cluster_ratio * upper.log_cluster_ratio <= 0
    ]
    if not brackets:
        return _extrapolate_log_offset(probes, slope)
    lower, upper = max(brackets, key=lambda pair: pair[1].log_offset - pair[0].log_offset)
    width = upper.log_offset - lower.log_offset
    if width * target_n_clusters > _MIN_BRACKET_WIDTH:
        ratio_change = lower.log_cluster_ratio - upper.log_cluster_ratio
        fraction = lower.log_cluster_ratio / (ratio_change or 1.0)
        margin = 0.02 if len(probes) < 4 else 0.25  # later steps are closer to bisection
        return lower.log_offset + width * min(max(fraction, margin), 1 - margin)
    # The number of clusters is not monotonic, so the target often occurs near a discontinuity.
    return lower.log_offset + (-1) ** len(probes) * len(probes) * 0.1 / max(target_n_clusters, 10)


def _extrapolate_log_offset(probes: list[_Probe], slope: float) -> float:
    """Step beyond `probes`, which all have too many clusters or all have too few.

    The predicted `slope` holds until a second probe measures it.
    """
    has_too_many = probes[-1].log_cluster_ratio > 0
    outermost, *others = sorted(probes, reverse=has_too_many)
    min_step = 0.0
    if others:
        ratio_change = others[0].log_cluster_ratio - outermost.log_cluster_ratio
        offset_change = outermost.log_offset - others[0].log_offset
        slope = ratio_change / offset_change
        if ratio_change == 0:  # double the step on a plateau
            min_step = 2 * abs(offset_change)
    secant_step = abs(outermost.log_cluster_ratio) / max(slope, _MIN_SLOPE)
    step = max(min(max(secant_step, 1e-3), 1.0 + len(probes)), min_step)
    return outermost.log_offset + (step if has_too_many else -step)


class _ProbeMonitor:
    """Stop a probe that has settled, with too few undecided rows to reach `target_n_clusters`.

    Early in a run at a low preference, the messages overshoot and make most rows exemplars. Such a
    count must not be taken for the result, and `is_decaying` tells if the run ended in that state.
    """

    def __init__(self, target_n_clusters: int) -> None:
        self._target_n_clusters = target_n_clusters
        self._history: list[tuple[int, int]] = []
        self.is_settled = self.is_decaying = self.has_stopped = False

    def __call__(self, params: IterationParams, counters: IntArray) -> bool:
        if params.reset_messages:
            self._history.clear()
        self._history.append((int(counters[N_FLIPPED]), int(counters[N_UNSTABLE])))
        window = round(_SETTLE_TIME / (1 - params.damping))
        flip_counts, unstable_counts = zip(*self._history[-window:], strict=True)
        n_undecided, n_exemplars = sum(flip_counts) + max(unstable_counts), counters[N_EXEMPLARS]
        self.is_decaying = is_decaying(counters)
        self.is_settled = (
            len(self._history) > window and n_undecided < _MAX_UNDECIDED_FRACTION * n_exemplars
        )
        miss = abs(n_exemplars - self._target_n_clusters)
        self.has_stopped = self.is_settled and miss > n_undecided
        return self.has_stopped
