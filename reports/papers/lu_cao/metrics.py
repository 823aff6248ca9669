"""Quantities that the tables and claims derive from affinity propagation runs."""

import math
from statistics import linear_regression
from typing import NamedTuple

from ...query import RunSet, ValuesBySize
from ...records import RunRecord
from ..estimates import (
    Estimate,
    MissingRunsError,
    Samples,
    collect_samples,
    compare_runs,
    compare_with_paper,
    divide_samples,
    estimate_observations,
    require,
    split_by_repeat,
)
from ..experiments import (
    LU_CAO_OPTIMUM,
    LU_CAO_PARTITIONS,
    LU_CAO_SCALING,
    LU_CAO_TABLE_1,
    LU_CAO_TABLE_2,
    LU_CAO_WORKERS,
    OPTIMUM_PROBE,
)
from ..published import get_published_lap_values

# The values of `metric`. The paper states the first.
SQUARED, UNSQUARED = "sqeuclidean", "euclidean"
DISTANCE_NAMES = {
    SQUARED: "squared",
    UNSQUARED: "unsquared",
    "manhattan": "Manhattan",
}
_MIN_FITTED_SIZES = 3


def select_metric(runs: RunSet, metric: str) -> RunSet:
    return runs.where_param("metric", metric, default=SQUARED)


def select_table_1(paper_runs: RunSet, method: str, metric: str = SQUARED) -> RunSet:
    return select_metric(paper_runs.where(experiment=LU_CAO_TABLE_1, method=method), metric)


def select_table_2(paper_runs: RunSet, method: str) -> RunSet:
    return select_metric(paper_runs.where(experiment=LU_CAO_TABLE_2, method=method), SQUARED)


def compare_with_published_lap(runs: RunSet, column: str, published_column: str) -> Samples:
    samples = collect_samples(runs, column)
    return compare_with_paper(samples, get_published_lap_values(published_column))


def compare_lap_with_paper(
    paper_runs: RunSet, column: str, published_column: str, metric: str = SQUARED
) -> Samples:
    """Return textbook LAP's `column` divided by the paper's."""
    runs = select_table_1(paper_runs, "textbook-lap", metric)
    return compare_with_published_lap(runs, column, published_column)


def compute_neighbor_count(run: RunRecord) -> float:
    """Return K as the run sets it, or as eq. 7 gives it for the threshold, or else NaN."""
    params = run["params"]
    if count := params.get("n_neighbors", params.get("mean_neighbors")):
        return count
    threshold = params.get("threshold")
    if not isinstance(threshold, int | float):
        return math.nan
    squared_radius = threshold**2 if params.get("metric") == UNSQUARED else -threshold
    return round(math.pi * squared_radius, 1)


def select_scaling_lap(paper_runs: RunSet, *, has_paper_threshold: bool) -> RunSet:
    """Return textbook LAP's runs with the paper's threshold (K = √N), or with any other."""
    return paper_runs.where(experiment=LU_CAO_SCALING, method="textbook-lap").filter(
        lambda run: (
            (abs(compute_neighbor_count(run) - math.sqrt(run["n"])) < 0.1) == has_paper_threshold
        )
    )


class Sweep(NamedTuple):
    """The runs of a sweep over K, by K. `lap` has FSAP's number of edges, and `eq_8` may not."""

    exact: RunSet
    fsap: dict[float, RunSet]
    lap: dict[float, RunSet]
    eq_8: dict[float, RunSet]


def group_sweep_runs(paper_runs: RunSet, experiment: str) -> Sweep:
    runs = paper_runs.where(experiment=experiment)

    def group_by_count(method: str, param: str) -> dict[float, RunSet]:
        selected = runs.where(method=method).filter(lambda run: param in run["params"])
        return {
            count: RunSet(run for run in selected if compute_neighbor_count(run) == count)
            for count in sorted(set(map(compute_neighbor_count, selected)))
        }

    return Sweep(
        runs.where(method="textbook-fap"),
        group_by_count("textbook-fsap", "n_neighbors"),
        group_by_count("textbook-lap", "mean_neighbors"),
        group_by_count("textbook-lap", "threshold"),
    )


def compute_losses(runs: RunSet, reference_runs: RunSet) -> Samples:
    """Return the fraction by which Sim is worse than the reference's on the same data."""
    ratios = compare_runs(runs, reference_runs, "net_similarity")
    return {key: ratio - 1 for key, ratio in ratios.items()}


def compute_optimality_gaps(paper_runs: RunSet, method: str) -> Samples:
    runs = paper_runs.where(experiment=LU_CAO_OPTIMUM)
    return compute_losses(runs.where(method=method), runs.where(method=OPTIMUM_PROBE))


def compare_partitions(runs: RunSet, reference_runs: RunSet) -> list[bool]:
    """Return whether the clusters are equal, for each dataset on which both have finished."""
    references = {(run["n"], run["repeat"]): run["partition"] for run in reference_runs.finished}
    return [
        run["partition"] == reference
        for run in runs.finished
        if run["partition"] and (reference := references.get((run["n"], run["repeat"])))
    ]


def format_matches(matches: list[bool]) -> str:
    return f"{sum(require(matches))} of {len(matches)}"


def fit_scaling_exponent(values: ValuesBySize) -> float:
    """Return the slope of log(value) against log(N), or NaN if there are too few sizes."""
    sizes = [n for n, value in values.items() if value > 0]
    if len(sizes) < _MIN_FITTED_SIZES:
        return math.nan
    log_sizes, log_values = [math.log(n) for n in sizes], [math.log(values[n]) for n in sizes]
    return linear_regression(log_sizes, log_values).slope


def estimate_exponent(runs: RunSet, column: str) -> Estimate:
    repeats = split_by_repeat(collect_samples(runs, column))
    return estimate_observations(map(fit_scaling_exponent, repeats))


def select_workers(paper_runs: RunSet, method: str, master: str) -> RunSet:
    return paper_runs.where(experiment=LU_CAO_WORKERS, method=method).where_param("master", master)


def compute_worker_speedups(paper_runs: RunSet, method: str) -> tuple[int, Samples]:
    """Return the number of cores, and an iteration's speedup on all of them over one."""
    one, all_cores = (select_workers(paper_runs, method, m) for m in ("local[1]", "local[*]"))
    n_cores = int(min(require(all_cores.get_values("cores"))))
    if n_cores == 1:
        raise MissingRunsError
    return n_cores, compare_runs(one, all_cores, "seconds_per_iteration")


def compute_partition_speedups(paper_runs: RunSet, probe: str, quantity: str) -> dict[int, Samples]:
    """Return `quantity` of the whole graph over that of the slowest partition, by their number."""
    samples: dict[int, Samples] = {}
    for run in paper_runs.where(experiment=LU_CAO_PARTITIONS, method=probe).finished:
        for count, value in (run["diagnostics"] or {}).get(quantity, {}).items():
            samples.setdefault(int(count), {})[run["n"], run["repeat"]] = value
    return {count: divide_samples(samples.get(1, {}), values) for count, values in samples.items()}
