"""The first screen: five findings in plain words, and one figure of the papers against us."""

from functools import partial

lazy from matplotlib.axes import Axes

from ..document import DocumentElement, Figure, ItemList, Panel, drop_empty_elements
from ..formatting import (
    format_compact,
    format_duration,
    format_fixed,
    format_range,
    format_ratio,
    join_sentences,
)
from ..query import RunSet, ValuesBySize, divide_by_size
from ..renderers.images import COLORS
from .bhih.claims import PCA_SPEEDUP, SILHOUETTE_GAP
from .bhih.metrics import STATED_RULE, collect_dimensions, compute_pca_speedups
from .contributions import compute_speedups
from .estimates import (
    Check,
    MissingRunsError,
    Samples,
    average_by_size,
    compare_runs,
    compare_with_paper,
    estimate_mean,
    estimate_ratio,
    require,
    split_by_size,
    try_describe,
)
from .experiments import BHIH_UNIFORM
from .lu_cao.claims import CLUSTER_COUNTS, LINEAR_TIME
from .lu_cao.metrics import (
    SQUARED,
    UNSQUARED,
    compare_lap_with_paper,
    compare_partitions,
    estimate_exponent,
    format_matches,
    select_scaling_lap,
    select_table_1,
    select_table_2,
)
from .published import get_bhih_speedups, get_bhih_values, get_lu_cao_values
from .verdicts import Claim, Outcomes, Verdict

type Finding = tuple[str, str]


def make_overview(paper_runs: RunSet, outcomes: Outcomes) -> list[DocumentElement]:
    findings = []
    for describe in (
        _describe_pruning,
        _describe_cluster_counts,
        _describe_spark,
        _describe_pca,
        _describe_our_versions,
    ):
        try:
            findings.append(describe(paper_runs, outcomes))
        except MissingRunsError:
            continue
    return drop_empty_elements(ItemList(findings, is_numbered=True), _make_figure(paper_runs))


def _select_wording(outcomes: Outcomes, claim: Claim, holds: str, fails: str, other: str) -> str:
    return {Verdict.HOLDS: holds, Verdict.FAILS: fails}.get(outcomes[claim].verdict, other)


def _describe_pruning(runs: RunSet, outcomes: Outcomes) -> Finding:
    matches = compare_partitions(*(select_table_1(runs, f"textbook-{m}") for m in ("lap", "fap")))
    accuracy = "costs no accuracy" if all(matches) else "can cost accuracy"
    growth = _select_wording(
        outcomes, LINEAR_TIME, ", and its time is linear", ", but its time is not linear", ""
    )

    def describe_growth() -> str:
        lap = select_scaling_lap(runs, has_paper_threshold=True)
        factor = 10 ** estimate_exponent(lap, "seconds_per_iteration").mean
        return f"Ten times the points make each step take {factor:.0f} times as long."

    return f"Ignoring distant pairs {accuracy}{growth}.", join_sentences(
        f"On evenly spread points, Lu & Cao's method gave the exact clusters in "
        f"{format_matches(matches)} runs.",
        try_describe(describe_growth),
    )


def _describe_cluster_counts(runs: RunSet, outcomes: Outcomes) -> Finding:
    squared, unsquared = (
        format_ratio(estimate_ratio(compare_lap_with_paper(runs, "clusters", "Cluster", m)).mean)
        for m in (SQUARED, UNSQUARED)
    )
    lead = _select_wording(
        outcomes,
        CLUSTER_COUNTS,
        "Their setup gives their published numbers.",
        "Their setup does not give their published numbers.",
        "Their published numbers depend on the distance.",
    )
    return lead, (
        f"With squared distances, as they state, we get {squared} as many clusters; with plain "
        f"distances, {unsquared}."
    )


def _compare_spark_with_hadoop(runs: RunSet, column: str) -> Samples:
    hadoop, spark = (select_table_2(runs, method) for method in ("ap-hadoop", "dlap-spark"))
    return compare_runs(hadoop, spark, column)


def _describe_spark(runs: RunSet, outcomes: Outcomes) -> Finding:
    speedup = estimate_ratio(_compare_spark_with_hadoop(runs, "seconds_with_startup"))
    spark, local = (select_table_2(runs, method) for method in ("dlap-spark", "lap"))
    overhead = estimate_ratio(compare_runs(spark, local, "seconds"))
    orders: dict[Check, str] = {True: "Spark beats Hadoop", False: "Hadoop beats Spark"}
    order = orders.get(speedup.is_above(1), "Spark and Hadoop both run it")
    need = ", but these sizes need neither" if overhead.is_above(1) else ""
    return f"{order}{need}.", (
        f"With our code on one machine, Spark's speedup is {format_ratio(speedup.mean)}. An "
        f"ordinary program is {format_ratio(overhead.mean)} faster than Spark, startup aside."
    )


def _describe_pca(runs: RunSet, outcomes: Outcomes) -> Finding:
    samples_by_size = require(split_by_size(compute_pca_speedups(runs)))
    means = (estimate_ratio(samples).mean for samples in samples_by_size.values())
    speedups = format_range(means, format_ratio)
    amount = _select_wording(outcomes, PCA_SPEEDUP, " as claimed", ", but less than claimed", "")
    quality = _select_wording(
        outcomes,
        SILHOUETTE_GAP,
        "The quality is as they report.",
        "The quality is not as they report.",
        "Its effect on quality cannot be checked without their data.",
    )
    return f"Reducing the dimensions first saves time{amount}.", (
        f"Bhih et al.'s method has a projected speedup of {speedups}; they claim over 70× on "
        f"average. {quality}"
    )


def _describe_our_versions(runs: RunSet, outcomes: Outcomes) -> Finding:
    speedups = compute_speedups(runs)
    if not ((lap := speedups.get("LAP")) and (em := speedups.get("EM, projected"))):
        raise MissingRunsError
    lap_time, em_time, textbook_time = (
        format_duration(estimate_mean(samples).mean)
        for samples in (lap.seconds, em.seconds, em.baseline_seconds)
    )
    return "Both problems are small for a careful implementation.", (
        f"Ours clusters Lu & Cao's {format_fixed(lap.n)} points in {lap_time}. It takes "
        f"{em_time} for Bhih et al.'s {format_fixed(em.n)} in all dimensions, where plain code is "
        f"projected to need {textbook_time}."
    )


def _compare_with_papers(runs: RunSet) -> dict[str, ValuesBySize]:
    """Return our value over the paper's, by a plain name of the quantity and by size."""

    def divide_published(numerator_label: str, denominator_label: str) -> ValuesBySize:
        labels = numerator_label, denominator_label
        return divide_by_size(*(get_lu_cao_values(label, "Time/Iter") for label in labels))

    column, compare_lap = "seconds_per_iteration", partial(compare_lap_with_paper, runs)
    pruning_speedups = compare_runs(
        select_table_1(runs, "textbook-fap"), select_table_1(runs, "textbook-lap"), column
    )
    ratios = {
        "Number of clusters": compare_lap("clusters", "Cluster"),
        "… with plain distances": compare_lap("clusters", "Cluster", UNSQUARED),
        "Clustering cost": compare_lap("net_similarity", "Sim"),
        "Steps to converge": compare_lap("iterations", "Iter"),
        "Speedup over a rival": compare_with_paper(
            pruning_speedups, divide_published("FAP", "LAP")
        ),
        "Speedup from Spark": compare_with_paper(
            _compare_spark_with_hadoop(runs, column), divide_published("H", "S")
        ),
        "Dimensions kept of noise": compare_with_paper(
            collect_dimensions(runs, BHIH_UNIFORM, STATED_RULE),
            get_bhih_values("Reduced dimensions"),
        ),
        "Speedup from reducing": compare_with_paper(
            compute_pca_speedups(runs), get_bhih_speedups()
        ),
    }
    return {name: average_by_size(samples) for name, samples in ratios.items() if samples}


def _make_figure(runs: RunSet) -> Figure:
    ratios = _compare_with_papers(runs)
    bhih_names = {"Dimensions kept of noise", "Speedup from reducing"}

    def draw_ratios(axes: Axes) -> None:
        axes.set_position((0.38, 0.15, 0.59, 0.75))
        axes.axvline(1, color="black", linewidth=0.9)
        for paper, color, marker in (("Lu & Cao", COLORS[0], "o"), ("Bhih et al.", COLORS[1], "s")):
            points = [
                (value, index)
                for index, (name, values) in enumerate(ratios.items())
                if (name in bhih_names) == (marker == "s")
                for value in values.values()
            ]
            if points:
                x, y = zip(*points, strict=True)
                axes.plot(x, y, marker, color=color, alpha=0.65, mew=0, label=paper)
        axes.set(xscale="log", xlabel="Ours ÷ the paper's", ylim=(len(ratios) - 0.5, -0.5))
        axes.set_yticks(range(len(ratios)), list(ratios))
        axes.xaxis.set_major_formatter(lambda value, _: f"{format_compact(value)}×")
        axes.minorticks_off()
        axes.grid(color="#e4e4e4", linewidth=0.6)
        axes.legend(loc="upper right", handlelength=1)

    caption = "A dot is one size of the data. On the vertical line, we get the paper's number."
    panels = [Panel("The papers against us", draw_ratios)] if ratios else []
    return Figure("overview", "", caption, panels)
