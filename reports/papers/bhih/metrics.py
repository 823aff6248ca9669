"""Quantities that the tables and claims derive from the runs of EM and PCA-EM."""

import math
import operator
from statistics import fmean, harmonic_mean

from ...query import RunSet
from ..estimates import (
    Estimate,
    Samples,
    average_by_size,
    collect_samples,
    combine_samples,
    compare_with_paper,
    divide_samples,
    estimate_ratio,
    require,
)
from ..experiments import (
    BHIH_INITIALIZATION,
    BHIH_NOISE,
    BHIH_PROJECTION,
    BHIH_TABLES,
    RULE_PROBE,
)
from ..published import get_bhih_values

AUTHORS_MEMORY_GB = 8
# The keys of the rule probe's diagnostics. The paper states the first.
STATED_RULE, SINGULAR_VALUE_RULE = "variance", "largest_singular_value"
RULE_NAMES = {
    STATED_RULE: "95% of the variance",
    "uncentered_variance": "The same, uncentered",
    "singular_value_sum": "95% of the singular values' sum",
    SINGULAR_VALUE_RULE: "Singular values ≥ 95% of the largest",
    "largest_eigenvalue": "Eigenvalues ≥ 95% of the largest",
    "eigenvalue_floor": "Eigenvalues ≥ 5% of the largest",
}
INITIALIZATION_NAMES = {
    "random_labels": "random labels",
    "random_centres": "random centers",
    "kmeans": "k-means",
}


def select_timed(paper_runs: RunSet, method: str) -> RunSet:
    return paper_runs.where(experiment=BHIH_TABLES, method=method)


def project_textbook_em(paper_runs: RunSet) -> Samples:
    """Return the seconds of a whole fit, from a few components' time and our EM's iterations.

    A fit makes one pass over its components for each iteration, and one for the labels.
    """

    def count_passes(runs: RunSet) -> Samples:
        return combine_samples(
            lambda n_components, n_iter: n_components * (n_iter + 1),
            collect_samples(runs, "k"),
            collect_samples(runs, "iterations"),
        )

    short_runs = paper_runs.where(experiment=BHIH_PROJECTION)
    pass_seconds = divide_samples(
        collect_samples(short_runs, "iteration_seconds"), count_passes(short_runs)
    )
    return combine_samples(operator.mul, pass_seconds, count_passes(select_timed(paper_runs, "em")))


def compute_projection_errors(paper_runs: RunSet) -> Samples:
    """Return the projected time over that of a whole run on the same data."""
    whole_seconds = collect_samples(select_timed(paper_runs, "textbook-em"), "seconds")
    return divide_samples(project_textbook_em(paper_runs), whole_seconds)


def compute_pca_speedups(paper_runs: RunSet) -> Samples:
    """Return textbook EM's projected time over that of scikit-learn's PCA-EM."""
    pca_seconds = collect_samples(select_timed(paper_runs, "sklearn-pca-em"), "seconds")
    return divide_samples(project_textbook_em(paper_runs), pca_seconds)


def estimate_average_speedups(paper_runs: RunSet) -> tuple[Estimate, Estimate]:
    """Return the two readings of "on an average": the mean speedup, and that of the total time.

    Both cover all sizes. Their intervals have the relative width of the sizes that have repeats.
    """
    samples = compute_pca_speedups(paper_runs)
    repeated, speedups = estimate_ratio(samples), average_by_size(samples)
    em_seconds = average_by_size(project_textbook_em(paper_runs))
    total_speedup = harmonic_mean(speedups.values(), [em_seconds[n] for n in speedups])
    mean, total = (
        Estimate(*(speedup * value / repeated.mean for value in repeated))
        for speedup in (fmean(speedups.values()), total_speedup)
    )
    return mean, total


def compute_covariance_gb(paper_runs: RunSet) -> float:
    """Return the size of EM's dense covariance matrices in float64."""
    runs = select_timed(paper_runs, "em")
    n_components, n_features = (max(require(runs.get_values(column))) for column in ("k", "d"))
    return n_components * n_features**2 * 8 / 1e9


def select_initialized(paper_runs: RunSet, method: str, initialization: str) -> RunSet:
    runs = paper_runs.where(experiment=BHIH_INITIALIZATION, method=method)
    return runs.where_param("init_params", initialization, default="kmeans")


def group_silhouette_pairs(paper_runs: RunSet) -> dict[str, tuple[RunSet, RunSet]]:
    """Return the runs of EM and of PCA-EM, by a description of the comparison."""
    noise_runs = paper_runs.where(experiment=BHIH_NOISE)
    return {
        "on clustered data": (
            select_initialized(paper_runs, "em", "random_centres"),
            select_initialized(paper_runs, "pca-em", "kmeans"),
        ),
        "on that data with k-means starting both": (
            select_initialized(paper_runs, "em", "kmeans"),
            select_initialized(paper_runs, "pca-em", "kmeans"),
        ),
        "on noise": (noise_runs.where(method="em"), noise_runs.where(method=RULE_PROBE)),
    }


def compute_silhouette_gaps(em_runs: RunSet, pca_em_runs: RunSet) -> Samples:
    return combine_samples(
        operator.sub, *(collect_samples(runs, "silhouette") for runs in (em_runs, pca_em_runs))
    )


def collect_dimensions(paper_runs: RunSet, experiment: str, rule: str) -> Samples:
    return {
        (int(run["n"]), int(run["repeat"])): count
        for run in paper_runs.where(experiment=experiment).finished
        if (count := (run["diagnostics"] or {}).get(rule))
    }


def compute_dimension_misfit(paper_runs: RunSet, experiment: str, rule: str) -> float:
    """Return the factor by which a rule's counts typically differ from Table I; 1 is a match."""
    dimensions = collect_dimensions(paper_runs, experiment, rule)
    ratios = require(compare_with_paper(dimensions, get_bhih_values("Reduced dimensions")))
    return math.exp(fmean(abs(math.log(ratio)) for ratio in ratios.values()))
