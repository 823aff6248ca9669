"""Beyond Lu & Cao's experiments: AP's distance from the optimum, and their three open problems."""

import operator
from functools import partial

from ...cells import make_mean_cell, make_time_cell
from ...document import DocumentElement, ItemList, Table, make_details, make_row, make_subsection
from ...formatting import format_duration, format_fixed, format_list, format_percent
from ...query import RunSet
from ..estimates import (
    Samples,
    collect_samples,
    combine_samples,
    divide_samples,
    estimate_mean,
    format_size_range,
    make_estimate_cell,
    require,
    try_describe,
)
from ..experiments import LU_CAO_LINEAGE, LU_CAO_OPTIMUM, LU_CAO_PREFERENCE, OPTIMUM_PROBE
from .metrics import compare_partitions, compute_optimality_gaps, format_matches, select_table_1
from .tables import METHOD_NAMES

_OPTIMUM_METHODS = {
    OPTIMUM_PROBE: "Integer program",
    "textbook-fap": "Textbook AP",
    "ap": "Our exact AP",
    "kmedoids": "Our k-medoids",
}


def make_optimum_elements(paper_runs: RunSet) -> list[DocumentElement]:
    runs = paper_runs.where(experiment=LU_CAO_OPTIMUM)
    rows = [
        make_row(
            name,
            make_mean_cell(repeats, "clusters"),
            make_estimate_cell(
                partial(estimate_mean, compute_optimality_gaps(paper_runs, method)), format_percent
            ),
            make_time_cell(repeats),
        )
        for method, name in _OPTIMUM_METHODS.items()
        if (repeats := runs.where(method=method))
    ]
    if not rows:
        return []
    table = Table(
        LU_CAO_OPTIMUM,
        "",
        f"The distance from the best possible Sim, on {format_fixed(runs[0]['n'])} uniform points.",
        ["Method", "Clusters", "Gap", "Time"],
        [rows],
    )
    introduction = (
        "Choosing exemplars to maximize Sim is an integer program, which a solver can finish on "
        "small data. K-medoids pursues the same objective by adding, dropping and swapping "
        "exemplars."
    )
    return make_subsection("How far is AP from the optimum?", introduction, table)


def make_open_problem_elements(paper_runs: RunSet) -> list[DocumentElement]:
    items = [
        (lead, text)
        for lead, describe in (
            ("Setting the preference.", _describe_preference_search),
            ("Spark's growing lineage and shuffle files.", _describe_lineage),
            ("Setting the threshold.", _describe_threshold),
        )
        if (text := try_describe(partial(describe, paper_runs)))
    ]
    return make_subsection(
        "Lu & Cao's three open problems",
        ItemList(items),
        make_details(
            "The measurements of the first two",
            _make_preference_table(paper_runs),
            _make_lineage_table(paper_runs),
        ),
    )


def _collect_preferences(runs: RunSet) -> Samples:
    net, total = collect_samples(runs, "net_similarity"), collect_samples(runs, "sum_similarity")
    preference_totals = combine_samples(operator.sub, net, total)
    return divide_samples(preference_totals, collect_samples(runs, "clusters"))


def _describe_preference_search(paper_runs: RunSet) -> str:
    runs = paper_runs.where(experiment=LU_CAO_PREFERENCE)
    matches = [run["clusters"] == run["k"] for run in runs.finished]
    errors = combine_samples(operator.sub, *(collect_samples(runs, c) for c in ("clusters", "k")))
    max_error = max(map(abs, require(errors).values()))
    return (
        "Our AP takes a number of clusters, estimates the preference by k-medoids, and corrects it "
        "in a few fits. Asked for the paper's counts, it finds exactly that many in "
        f"{format_matches(matches)} runs, and is off by {max_error:.0f} at most. It takes "
        f"{format_size_range(collect_samples(runs, 'seconds'), format_duration)}."
    )


def _group_lineage_runs(paper_runs: RunSet, method: str) -> list[RunSet]:
    runs = paper_runs.where(experiment=LU_CAO_LINEAGE, method=method).finished
    iteration_counts = sorted(runs.get_unique_values("iterations"))
    return [runs.where(iterations=count) for count in iteration_counts]


def _describe_lineage(paper_runs: RunSet) -> str:
    def describe_disk_use(method: str) -> str:
        return format_list(
            f"{format_fixed(estimate_mean(collect_samples(runs, 'disk_mb')).mean)} MB after "
            f"{runs[0]['iterations']:.0f}"
            for runs in require(_group_lineage_runs(paper_runs, method))
        )

    return (
        "In our version the edges stay on their executors, and no iteration's data depends on the "
        "one before; a lost partition is rebuilt and replayed. Algorithm 1's files take "
        f"{describe_disk_use('textbook-dlap')} iterations, and ours "
        f"{describe_disk_use('dlap-spark')}."
    )


def _describe_threshold(paper_runs: RunSet) -> str:
    exact, lap = select_table_1(paper_runs, "ap"), select_table_1(paper_runs, "textbook-lap")
    matches = compare_partitions(exact, select_table_1(paper_runs, "sklearn-ap"))
    exact_edges, lap_edges = (
        format_size_range(collect_samples(runs, "pairs_per_point"), format_fixed)
        for runs in (exact, lap)
    )
    return (
        "Our exact AP needs none. It starts each point with a few edges, and adds more only when "
        f"a bound shows that one could change a message. It uses {exact_edges} edges a point, "
        f"where the paper's threshold keeps {lap_edges}, and gives the clusters of "
        f"scikit-learn's dense AP in {format_matches(matches)} runs."
    )


def _make_preference_table(paper_runs: RunSet) -> Table:
    rows = [
        make_row(
            format_fixed(repeats[0]["n"]),
            make_mean_cell(repeats, "k"),
            make_mean_cell(repeats, "clusters"),
            make_estimate_cell(
                partial(estimate_mean, _collect_preferences(repeats)),
                partial(format_fixed, decimals=1),
            ),
            make_time_cell(repeats),
        )
        for repeats in paper_runs.where(experiment=LU_CAO_PREFERENCE).group_by("n")
    ]
    return Table(
        LU_CAO_PREFERENCE,
        "",
        "The search for the preference that gives the paper's cluster counts with the stated "
        "distance. The paper's own is −10.",
        ["N", "Asked for", "Found", "Preference", "Time"],
        [rows],
    )


def _make_lineage_table(paper_runs: RunSet) -> Table:
    row_groups = [
        [
            make_row(
                METHOD_NAMES[method],
                format_fixed(repeats.mean("iterations")),
                make_mean_cell(repeats, "disk_mb"),
                make_time_cell(repeats, "seconds_per_iteration"),
            )
            for repeats in _group_lineage_runs(paper_runs, method)
        ]
        for method in ("textbook-dlap", "dlap-spark")
    ]
    return Table(
        LU_CAO_LINEAGE,
        "",
        "The peak size of Spark's temporary files, after a fixed number of iterations.",
        ["Method", "Iterations", "Disk (MB)", "Time/Iter"],
        row_groups,
    )
