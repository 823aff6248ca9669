"""Bhih et al.'s claims: each one's evaluation, and then its wording."""

from functools import partial

from ...formatting import (
    format_duration,
    format_fixed,
    format_percent,
    format_ratio,
    format_thousands,
    join_sentences,
)
from ...query import RunSet
from ...records import RunStatus
from ..estimates import (
    Samples,
    average_by_size,
    estimate_mean,
    estimate_ratio,
    format_by_case,
    format_size_range,
    require,
    split_by_size,
    try_describe,
)
from ..experiments import BHIH_INITIALIZATION, BHIH_MEMORY, BHIH_NOISE, BHIH_PROJECTION, BHIH_TABLES
from ..verdicts import Claim, Outcome, Verdict, combine_checks
from .metrics import (
    AUTHORS_MEMORY_GB,
    compute_covariance_gb,
    compute_pca_speedups,
    compute_projection_errors,
    compute_silhouette_gaps,
    estimate_average_speedups,
    group_silhouette_pairs,
    project_textbook_em,
)

_CLAIMED_SPEEDUP = 70
_INFEASIBLE_SIZE = 40_000
_REASONABLE_SECONDS = 3600
# If EM moves fewer of the points, its result is its initialization.
_MIN_MOVED_FRACTION = 0.01


def _select_ends[Value](values: dict[int, Value]) -> dict[int, Value]:
    """Return the values at the smallest and the largest size."""
    return {n: values[n] for n in (min(require(values)), max(values))}


def _evaluate_speedup(runs: RunSet) -> Outcome:
    mean_speedup, total_speedup = estimate_average_speedups(runs)
    by_size = _select_ends(split_by_size(compute_pca_speedups(runs)))
    texts = {n: estimate_ratio(samples).as_ratio for n, samples in by_size.items()}
    errors = compute_projection_errors(runs)
    evidence = join_sentences(
        f"Projected: {format_by_case(texts, format_thousands)}. The mean of the sizes' speedups is "
        f"{mean_speedup.as_ratio}, and that of their total time {total_speedup.as_ratio}.",
        try_describe(
            lambda: f"EM's projection is {format_size_range(errors, format_ratio)} a whole run."
        ),
    )
    checks = {speedup.is_above(_CLAIMED_SPEEDUP) for speedup in (mean_speedup, total_speedup)}
    return Outcome(combine_checks(checks) if len(checks) == 1 else Verdict.UNDECIDED, evidence)


def format_gaps(gaps: Samples) -> str:
    """Format the silhouette gap at the smallest and the largest size."""
    texts = {
        n: estimate_mean(samples).format(partial(format_fixed, decimals=3))
        for n, samples in _select_ends(split_by_size(gaps)).items()
    }
    return format_by_case(texts, format_thousands)


def has_closing_gap(gaps: Samples) -> bool:
    """Return whether EM leads at the smallest size, and by under half as much at the largest."""
    means = average_by_size(gaps)
    return abs(means[max(require(means))]) < means[min(means)] / 2


def _evaluate_silhouette_gap(runs: RunSet) -> Outcome:
    pairs = group_silhouette_pairs(runs)
    gaps = {name: samples for name in pairs if (samples := compute_silhouette_gaps(*pairs[name]))}
    moved_fractions = [
        fraction
        for em_runs, _ in pairs.values()
        for fraction in em_runs.get_values("moved_fraction")
    ]
    max_moved = max(require(moved_fractions))
    outcomes = set(map(has_closing_gap, require(gaps).values()))
    is_decidable = max_moved >= _MIN_MOVED_FRACTION and len(outcomes) == 1
    evidence = join_sentences(
        f"EM moves {format_percent(max_moved)} of the points at most.",
        *(f"Its lead {name} is {format_gaps(samples)}." for name, samples in gaps.items()),
    )
    return Outcome(combine_checks(outcomes) if is_decidable else Verdict.UNDECIDED, evidence)


def _evaluate_feasibility(runs: RunSet) -> Outcome:
    samples_by_size = split_by_size(project_textbook_em(runs))
    n = min(require([n for n in samples_by_size if n >= _INFEASIBLE_SIZE]))
    seconds, covariance_gb = estimate_ratio(samples_by_size[n]), compute_covariance_gb(runs)
    memory_runs = runs.where(experiment=BHIH_MEMORY)
    limited_sizes = memory_runs.where(status=RunStatus.MEMORY_LIMIT).sizes
    evidence = join_sentences(
        f"Textbook EM's projected time at {format_thousands(n)} is "
        f"{seconds.format(format_duration)}, and its covariances fill {covariance_gb:.1f} GB; the "
        f"authors had {AUTHORS_MEMORY_GB} GB.",
        f"scikit-learn's EM, which stores them, exceeds that even at {limited_sizes[0]:,} points."
        if limited_sizes
        else "",
    )
    match bool(limited_sizes) or seconds.is_above(_REASONABLE_SECONDS):
        case True:
            return Outcome(Verdict.CONSISTENT, evidence)
        case False if memory_runs.finished:
            return Outcome(Verdict.FAILS, evidence)
    return Outcome(Verdict.UNDECIDED, evidence)


PCA_SPEEDUP = Claim(
    f"PCA-EM is over {_CLAIMED_SPEEDUP}× faster than EM, on average",
    "65× to 586×, in MATLAB: 202× on average, and 97× in total.",
    f"The speedup of scikit-learn's PCA-EM over textbook EM exceeds {_CLAIMED_SPEEDUP}× in both "
    "readings of “on average”: the mean over the sizes, and the ratio of the total times. "
    "Undecided if they disagree. The intervals have the relative width of the sizes that have "
    "repeats.",
    "Our data, on which EM stops after few iterations; scikit-learn in place of MATLAB; and the "
    "machine, since the two programs depend differently on the speed of its memory.",
    "bhih-speedups",
    lambda runs: runs.where(experiment=(BHIH_TABLES, BHIH_PROJECTION)),
    _evaluate_speedup,
)
SILHOUETTE_GAP = Claim(
    "PCA-EM's silhouette trails EM's, and catches up as N grows",
    "Its Fig. 3. The text gives no values, and the data is not described.",
    "In each comparison, EM leads at the smallest size, and by under half as much at the largest. "
    f"Undecided if the comparisons disagree, or if EM moves under {_MIN_MOVED_FRACTION:.0%} of the "
    "points: its silhouette is then that of its initialization.",
    "The data, and what a “randomly chosen partition” is.",
    "bhih-silhouettes",
    lambda runs: runs.where(experiment=(BHIH_INITIALIZATION, BHIH_NOISE)),
    _evaluate_silhouette_gap,
)
BHIH_CLAIMS = (
    PCA_SPEEDUP,
    SILHOUETTE_GAP,
    Claim(
        f"EM is infeasible from {_INFEASIBLE_SIZE:,} points",
        "14.9 h at 35K, and no result “within reasonable time limits” above.",
        f"Consistent if an EM that stores its covariances exceeds {AUTHORS_MEMORY_GB} GB, or if "
        "textbook EM's projected time exceeds an hour. We cannot rerun the authors' machine.",
        "An hour as the limit, and judging textbook EM: ours takes seconds.",
        "bhih-table-2",
        lambda runs: runs.where(experiment=BHIH_PROJECTION),
        _evaluate_feasibility,
    ),
)
