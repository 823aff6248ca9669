"""Lu & Cao's claims: each one's evaluation, and then its wording."""

import operator
from collections.abc import Callable
from functools import partial

from ...formatting import (
    format_compact,
    format_fixed,
    format_percent,
    format_thousands,
    join_sentences,
)
from ...query import RunSet
from ..estimates import (
    Estimate,
    collect_samples,
    combine_samples,
    compare_runs,
    estimate_mean,
    estimate_ratio,
    format_by_case,
    require,
    split_by_size,
    try_describe,
)
from ..experiments import (
    ALGORITHM_1_PROBE,
    LU_CAO_DENSE,
    LU_CAO_OPTIMUM,
    LU_CAO_PRUNING,
    LU_CAO_SCALING,
    LU_CAO_TABLE_1,
    LU_CAO_TABLE_2,
    LU_CAO_UNBALANCED,
    LU_CAO_WORKERS,
)
from ..published import get_lu_cao_values
from ..verdicts import Claim, Outcome, combine_checks
from .metrics import (
    SQUARED,
    UNSQUARED,
    compare_lap_with_paper,
    compare_partitions,
    compute_losses,
    compute_optimality_gaps,
    compute_partition_speedups,
    compute_worker_speedups,
    estimate_exponent,
    fit_scaling_exponent,
    format_matches,
    group_sweep_runs,
    select_metric,
    select_scaling_lap,
    select_table_1,
    select_table_2,
)

# A smaller loss of Sim counts as none.
_LOSS_TOLERANCE = 0.005
_EXPONENT_TOLERANCE = 0.15
_PUBLISHED_VALUE_TOLERANCE = 0.05
# A smaller speedup counts as none. The paper's smallest is 1.09.
_MIN_SPEEDUP = 1.05
# The fraction of a speedup of M that M workers must reach.
_MIN_EFFICIENCY = 0.75
# The integer program is solved to this relative gap.
_OPTIMALITY_TOLERANCE = 1e-4
# The K at which LAP and FSAP are timed with equal numbers of edges, and their losses are quoted.
_REFERENCE_NEIGHBORS = 30

_format_exponent = partial(format_fixed, decimals=2)


def _select_experiments(*experiments: str, **conditions: object) -> Callable[[RunSet], RunSet]:
    return lambda runs: select_metric(runs.where(experiment=experiments, **conditions), SQUARED)


def _format_count(count: float) -> str:
    return f"K = {format_compact(count)}"


def _evaluate_lap_exactness(runs: RunSet) -> Outcome:
    def compare_with_fap(metric: str) -> list[bool]:
        lap, fap = (select_table_1(runs, f"textbook-{name}", metric) for name in ("lap", "fap"))
        return compare_partitions(lap, fap)

    lap = select_table_1(runs, "textbook-lap")
    dense_matches = compare_partitions(lap, runs.where(experiment=LU_CAO_DENSE))
    evidence = join_sentences(
        f"The same clusters as FAP in {format_matches(compare_with_fap(SQUARED))} runs.",
        try_describe(lambda: f"The same as dense AP in {format_matches(dense_matches)}."),
        try_describe(
            lambda: f"With unsquared distances, {format_matches(compare_with_fap(UNSQUARED))}."
        ),
    )
    return Outcome(combine_checks(compare_with_fap(SQUARED) + dense_matches), evidence)


def _evaluate_fap_exactness(runs: RunSet) -> Outcome:
    fap = select_table_1(runs, "textbook-fap")
    matches = compare_partitions(fap, runs.where(experiment=LU_CAO_DENSE))
    return Outcome(combine_checks(matches), f"The same clusters in {format_matches(matches)} runs.")


def _evaluate_fsap_loss(runs: RunSet) -> Outcome:
    sweep = group_sweep_runs(runs, LU_CAO_PRUNING)
    losses = {k: estimate_mean(compute_losses(fsap, sweep.exact)) for k, fsap in sweep.fsap.items()}
    texts = {k: losses[k].as_percent for k in list(losses)[::2]}
    return Outcome(
        combine_checks(loss.is_above(_LOSS_TOLERANCE) for loss in losses.values()),
        f"Sim is worse by {format_by_case(texts, _format_count)}.",
    )


def _evaluate_lap_speed(runs: RunSet) -> Outcome:
    def compare_with_fap(metric: str, column: str) -> Estimate:
        fap, lap = (select_table_1(runs, f"textbook-{name}", metric) for name in ("fap", "lap"))
        return estimate_ratio(compare_runs(fap, lap, column))

    column, sweep = "seconds_per_iteration", group_sweep_runs(runs, LU_CAO_PRUNING)
    fsap_runs, lap_runs = (
        runs_by_k.get(_REFERENCE_NEIGHBORS, RunSet()) for runs_by_k in (sweep.fsap, sweep.lap)
    )
    over_fsap = estimate_ratio(compare_runs(fsap_runs, lap_runs, column))
    iteration, fit = compare_with_fap(SQUARED, column), compare_with_fap(SQUARED, "seconds")
    evidence = join_sentences(
        f"The speedup over FAP is {fit.as_ratio} for a whole fit, and {iteration.as_ratio} for an "
        f"iteration. An iteration's over FSAP with as many edges is {over_fsap.as_ratio}.",
        try_describe(
            lambda: f"Unsquared, over FAP, it is {compare_with_fap(UNSQUARED, column).as_ratio}."
        ),
    )
    checks = (speedup.is_above(_MIN_SPEEDUP) for speedup in (fit, iteration, over_fsap))
    return Outcome(combine_checks(checks), evidence)


def _evaluate_linear_time(runs: RunSet, has_paper_threshold: bool) -> Outcome:
    lap = select_scaling_lap(runs, has_paper_threshold=has_paper_threshold)
    time, edges = (estimate_exponent(lap, column) for column in ("seconds_per_iteration", "pairs"))
    bounds = 1 - _EXPONENT_TOLERANCE, 1 + _EXPONENT_TOLERANCE
    return Outcome(
        combine_checks(exponent.is_within(*bounds) for exponent in (time, edges)),
        f"An iteration's time grows as N to the power {time.format(_format_exponent)}, and its "
        f"work, the edges, to the power {edges.format(_format_exponent)}.",
    )


def _evaluate_unbalanced_data(runs: RunSet) -> Outcome:
    sweep = group_sweep_runs(runs, LU_CAO_UNBALANCED)
    losses = {
        k: (compute_losses(sweep.fsap[k], sweep.exact), compute_losses(lap, sweep.exact))
        for k, lap in sweep.lap.items()
        if k in sweep.fsap
    }
    advantages = [estimate_mean(combine_samples(operator.sub, *pair)) for pair in losses.values()]
    k = min(require(losses), key=lambda k: abs(k - _REFERENCE_NEIGHBORS))
    fsap_loss, lap_loss = (estimate_mean(samples).as_percent for samples in losses[k])

    def describe_eq_8() -> str:
        lap = sweep.eq_8.get(k, RunSet())
        loss = estimate_mean(compute_losses(lap, sweep.exact)).as_percent
        n_edges = estimate_mean(collect_samples(lap, "pairs_per_point")).mean
        return f"The threshold of eq. 8 loses {loss}, but keeps {format_fixed(n_edges)} edges."

    evidence = join_sentences(
        f"With {k} edges a point each, LAP's Sim is worse by {lap_loss} and FSAP's by {fsap_loss}.",
        try_describe(describe_eq_8),
    )
    return Outcome(combine_checks(advantage.is_above(0) for advantage in advantages), evidence)


def _evaluate_spark_speed(runs: RunSet) -> Outcome:
    hadoop, column = select_table_2(runs, "ap-hadoop"), "seconds_with_startup"
    ratios = compare_runs(hadoop, select_table_2(runs, "textbook-dlap"), column)
    speedups = {n: estimate_ratio(samples) for n, samples in split_by_size(ratios).items()}
    texts = {n: speedup.as_ratio for n, speedup in speedups.items()}

    def compare_same_code(column: str) -> str:
        ratios = compare_runs(hadoop, select_table_2(runs, "dlap-spark"), column)
        return estimate_ratio(ratios).as_ratio

    evidence = join_sentences(
        "Algorithm 1 on Spark against our optimized Hadoop, with startup: "
        f"{format_by_case(texts, format_thousands)}.",
        try_describe(
            lambda: (
                f"With our code on both, Spark's speedup is {compare_same_code(column)}, or "
                f"{compare_same_code('seconds')} without startup."
            )
        ),
    )
    # Our Hadoop does less work than Algorithm 1, so its winning does not refute the claim.
    checks = [
        speedup.is_above(1) or None
        for speedup in speedups.values()
        if speedup.has_interval or speedup.mean <= 1
    ]
    return Outcome(combine_checks(checks or [None]), evidence)


def _evaluate_distributed_exactness(runs: RunSet) -> Outcome:
    def compare_methods(*methods: str) -> list[bool]:
        return compare_partitions(*(select_table_2(runs, method) for method in methods))

    hadoop_matches = compare_methods("dlap-spark", "ap-hadoop")
    local_matches = compare_methods("dlap-spark", "lap")
    local_matches += compare_methods("textbook-dlap", "textbook-lap")
    return Outcome(
        combine_checks(hadoop_matches + local_matches),
        f"Spark has Hadoop's clusters in {format_matches(hadoop_matches)} runs, and those of one "
        f"process in {format_matches(local_matches)}.",
    )


def _evaluate_worker_scaling(runs: RunSet) -> Outcome:
    n_cores, samples = compute_worker_speedups(runs, "textbook-dlap")
    measured = estimate_ratio(samples)

    def describe_partitions() -> str:
        by_count = require(compute_partition_speedups(runs, ALGORITHM_1_PROBE, "edges"))
        reduction = estimate_ratio(by_count[max(by_count)])
        return (
            f"With {max(by_count)} partitions, the largest one's work falls {reduction.as_ratio}."
        )

    evidence = join_sentences(
        f"On {n_cores} workers, Algorithm 1's speedup is {measured.as_ratio}.",
        try_describe(describe_partitions),
    )
    return Outcome(combine_checks([measured.is_above(_MIN_EFFICIENCY * n_cores)]), evidence)


def _evaluate_published_value(
    runs: RunSet, published_column: str, labels_by_column: dict[str, str]
) -> Outcome:
    """The claim holds if any of the columns, which are interpretations of one, is close."""

    def describe_ratios(metric: str) -> str:
        return " and ".join(
            estimate_ratio(compare_lap_with_paper(runs, column, published_column, metric)).as_ratio
            + label
            for column, label in labels_by_column.items()
        )

    closest = min(
        (
            estimate_ratio(compare_lap_with_paper(runs, column, published_column))
            for column in labels_by_column
        ),
        key=lambda ratio: abs(ratio.mean - 1),
    )
    check = closest.is_within(1 - _PUBLISHED_VALUE_TOLERANCE, 1 + _PUBLISHED_VALUE_TOLERANCE)
    evidence = join_sentences(
        f"Ours over the paper's: {describe_ratios(SQUARED)}.",
        try_describe(lambda: f"With unsquared distances: {describe_ratios(UNSQUARED)}."),
    )
    return Outcome(combine_checks([check]), evidence)


def _evaluate_optimality(runs: RunSet) -> Outcome:
    gap = estimate_mean(compute_optimality_gaps(runs, "textbook-fap"))
    return Outcome(
        combine_checks([gap.is_within(-1, _OPTIMALITY_TOLERANCE)]),
        f"AP's Sim is worse than the optimum by {gap.as_percent}.",
    )


_EXACT_METHODS = ("textbook-lap", "textbook-fap")
_TEXTBOOK_METHODS = (*_EXACT_METHODS, "textbook-fsap")
_select_exactness_runs = _select_experiments(LU_CAO_TABLE_1, LU_CAO_DENSE, method=_EXACT_METHODS)
_select_lap_runs = _select_experiments(LU_CAO_TABLE_1, method="textbook-lap")
_LINEAR_RULE = (
    f"The exponent is within {_EXPONENT_TOLERANCE} of 1 for each of an iteration's time and its "
    "edges. That excludes building the graph, which examines all N² pairs."
)
_PUBLISHED_VALUE_RULE = (
    f"With the stated distance, LAP's is within {_PUBLISHED_VALUE_TOLERANCE:.0%} of the paper's"
)

LAP_EXACTNESS = Claim(
    "LAP gives dense AP's clusters",
    "LAP has FAP's cluster count and Sim at all four sizes.",
    "The clusters are FAP's, and dense AP's where that ran, in each run.",
    "The distance: a threshold above the preference can drop an edge that matters.",
    "lu-cao-exactness",
    _select_exactness_runs,
    _evaluate_lap_exactness,
)
LINEAR_TIME = Claim(
    "LAP's time is linear in N, with the paper's threshold",
    "Stated as O(NL), for L iterations. Its own time per iteration grows as N to the power "
    f"{fit_scaling_exponent(get_lu_cao_values('LAP', 'Time/Iter')):.2f}.",
    _LINEAR_RULE,
    "Our reading of the threshold as −√N/π, which keeps √N edges a point.",
    LU_CAO_SCALING,
    partial(select_scaling_lap, has_paper_threshold=True),
    partial(_evaluate_linear_time, has_paper_threshold=True),
)
SPARK_SPEED = Claim(
    "Spark is faster than Hadoop",
    "An iteration's speedup is 3.6× to 11×, on three machines.",
    "At each size, Algorithm 1 on Spark takes less time than our Hadoop, with startup. A size at "
    "which it does not is undecided, because our Hadoop exchanges far less than Algorithm 1. "
    "A size with one repeat can count against the claim, but not for it.",
    "One machine, and Hadoop's local runner; a real cluster adds seconds to each Hadoop job.",
    LU_CAO_TABLE_2,
    _select_experiments(LU_CAO_TABLE_2, method=("ap-hadoop", "textbook-dlap")),
    _evaluate_spark_speed,
)
CLUSTER_COUNTS = Claim(
    "The stated setup gives the published cluster counts",
    "From 82 clusters in 1,000 points to 764 in 10,000.",
    f"{_PUBLISHED_VALUE_RULE}.",
    "Uniform points, where the paper gives only their range; and the distance.",
    LU_CAO_TABLE_1,
    _select_lap_runs,
    partial(
        _evaluate_published_value, published_column="Cluster", labels_by_column={"clusters": ""}
    ),
)
LU_CAO_CLAIMS = (
    LAP_EXACTNESS,
    Claim(
        "FAP gives dense AP's clusters",
        "Cited from Fujiwara et al. Dense AP was not run.",
        "The clusters are dense AP's in each run.",
        "None that we know: its bounds are exact.",
        "lu-cao-exactness",
        _select_exactness_runs,
        _evaluate_fap_exactness,
    ),
    Claim(
        "FSAP loses accuracy",
        "Its Sim is 8.6% to 37% worse than FAP's. K is not given.",
        f"At each K, Sim is over {format_percent(_LOSS_TOLERANCE)} worse than FAP's.",
        "K, which the paper does not give. Unsquared distances lose more at the same K.",
        LU_CAO_PRUNING,
        _select_experiments(LU_CAO_PRUNING),
        _evaluate_fsap_loss,
    ),
    Claim(
        "A threshold beats K neighbors on unbalanced data",
        "Argued, not tested.",
        "At each K, with equal numbers of edges, LAP's Sim is better than FSAP's.",
        "Our unbalanced data, and comparing at equal edges: eq. 8 gives LAP several times as many.",
        LU_CAO_UNBALANCED,
        _select_experiments(LU_CAO_UNBALANCED),
        _evaluate_unbalanced_data,
    ),
    Claim(
        "LAP is faster than FAP and FSAP",
        "An iteration's speedup is 1.09× to 1.25× over FAP, and 1.15× to 1.46× over FSAP.",
        f"The speedup exceeds {_MIN_SPEEDUP} in each of three cases: a whole fit and an iteration "
        f"against FAP, and an iteration against FSAP when both have {_REFERENCE_NEIGHBORS} edges a "
        "point.",
        "One message loop for all three, so that time follows the edges; and the distance, which "
        "sets how many FAP keeps.",
        LU_CAO_TABLE_1,
        _select_experiments(LU_CAO_TABLE_1, LU_CAO_PRUNING, method=_TEXTBOOK_METHODS),
        _evaluate_lap_speed,
    ),
    LINEAR_TIME,
    Claim(
        "LAP's time is linear in N, with a fixed threshold",
        "Section 3.1 derives O(NL) for a constant K. It was not run.",
        _LINEAR_RULE,
        "The machine and the sizes: an edge costs more once the graph outgrows the CPU's cache.",
        LU_CAO_SCALING,
        partial(select_scaling_lap, has_paper_threshold=False),
        partial(_evaluate_linear_time, has_paper_threshold=False),
    ),
    SPARK_SPEED,
    Claim(
        "Spark and Hadoop give the same clusters",
        "Equal cluster counts and Sim, after different numbers of iterations.",
        "Spark's clusters are Hadoop's, and those of one process, in each run.",
        "Our code makes its sums independent of their order; other code may break ties otherwise.",
        LU_CAO_TABLE_2,
        _select_experiments(LU_CAO_TABLE_2),
        _evaluate_distributed_exactness,
    ),
    Claim(
        "M workers divide the time by M",
        "Stated as O(NKL/M). The workers were not varied.",
        f"An iteration of Algorithm 1 on all M cores has a speedup above {_MIN_EFFICIENCY} M over "
        "one. The partitions' work does not count, as uniform points always split evenly.",
        "The workers share their cores with Spark's JVM, and no shuffle crosses a network.",
        LU_CAO_WORKERS,
        _select_experiments(LU_CAO_WORKERS, method="textbook-dlap"),
        _evaluate_worker_scaling,
    ),
    CLUSTER_COUNTS,
    Claim(
        "The stated setup gives the published Sim",
        "From −2.035 to −2.047 a point.",
        f"{_PUBLISHED_VALUE_RULE}, with or without the preferences.",
        "The same two, and whether Sim counts the exemplars' preferences.",
        LU_CAO_TABLE_1,
        _select_lap_runs,
        partial(
            _evaluate_published_value,
            published_column="Sim",
            labels_by_column={
                "net_similarity": " with the preferences",
                "sum_similarity": " without",
            },
        ),
    ),
    Claim(
        "AP finds the globally optimal solution",
        "Stated in section 2.1, not tested.",
        f"Sim is within {format_percent(_OPTIMALITY_TOLERANCE)} of an integer program's optimum.",
        "Nothing, once one run misses it. The size of the gap depends on the data and the damping.",
        LU_CAO_OPTIMUM,
        _select_experiments(LU_CAO_OPTIMUM),
        _evaluate_optimality,
    ),
)
