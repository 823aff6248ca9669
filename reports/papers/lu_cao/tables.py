"""Lu & Cao's Tables 1 and 2, the same for all our variants, and the tables behind the verdicts."""

from dataclasses import replace
from functools import partial

from ...cells import make_mean_cell, make_missing_cell, make_run_count_cell, make_time_cell
from ...document import Cell, Table, TableRow, make_row
from ...formatting import format_compact, format_fixed, format_percent, format_ratio
from ...query import RunSet
from ..estimates import (
    MissingRunsError,
    estimate_mean,
    estimate_ratio,
    make_estimate_cell,
)
from ..experiments import (
    ALGORITHM_1_PROBE,
    DLAP_PROBE,
    LU_CAO_DENSE,
    LU_CAO_SCALING,
    LU_CAO_TABLE_1,
    LU_CAO_TABLE_2,
    LU_CAO_WORKERS,
)
from ..published import LU_CAO_COLUMNS, load_lu_cao_rows
from .metrics import (
    DISTANCE_NAMES,
    SQUARED,
    UNSQUARED,
    compare_partitions,
    compute_losses,
    compute_partition_speedups,
    compute_worker_speedups,
    estimate_exponent,
    format_matches,
    group_sweep_runs,
    select_metric,
    select_scaling_lap,
    select_table_1,
)

# Each maps the paper's row label to the method that stands for it.
SINGLE_MACHINE_METHODS = {"FSAP": "textbook-fsap", "FAP": "textbook-fap", "LAP": "textbook-lap"}
DISTRIBUTED_METHODS = {"H": "ap-hadoop", "S": "dlap-spark"}
METHOD_NAMES = {
    **{method: f"Textbook {label}" for label, method in SINGLE_MACHINE_METHODS.items()},
    **{"fsap": "Our FSAP", "fap": "Our FAP", "lap": "Our LAP", "ap": "Our exact AP"},
    "sklearn-ap": "scikit-learn's AP",
    "ap-hadoop": "Our LAP on Hadoop",
    "dlap-spark": "Our LAP on Spark",
    "textbook-dlap": "Algorithm 1 on Spark",
}
_COLUMN_NOTE = (
    "The paper's value is beneath ours, in italics. Num is the method and N, Cluster the number of "
    "clusters, and Iter the iterations. Our Time/Iter excludes building the graph."
)


def make_table_1(paper_runs: RunSet) -> Table:
    runs = select_metric(paper_runs.where(experiment=LU_CAO_TABLE_1), SQUARED)
    return Table(
        LU_CAO_TABLE_1,
        "Table 1",
        f"Textbook FSAP, FAP and LAP on one machine, with the stated distance. {_COLUMN_NOTE}",
        ["Num", *LU_CAO_COLUMNS],
        [
            [
                _make_paper_row(label, n, runs.where(method=method, n=n))
                for label, method in SINGLE_MACHINE_METHODS.items()
            ]
            for n in runs.sizes
        ],
    )


def make_table_2(paper_runs: RunSet) -> Table:
    runs = select_metric(paper_runs.where(experiment=LU_CAO_TABLE_2), SQUARED)
    row_groups = []
    for n in runs.sizes:
        rows = [
            _make_paper_row(label, n, runs.where(method=method, n=n))
            for label, method in DISTRIBUTED_METHODS.items()
        ]
        if textbook_runs := runs.where(method="textbook-dlap", n=n):
            rows.append(make_row(f"A1-{n}", *_make_mean_cells(textbook_runs)))
        row_groups.append(rows)
    return Table(
        LU_CAO_TABLE_2,
        "Table 2",
        "Our LAP on Hadoop (H) and on Spark (S), and the paper's Algorithm 1 on Spark (A1), with "
        "the stated distance. Time excludes starting the back end. The columns are Table 1's.",
        ["Num", *LU_CAO_COLUMNS],
        row_groups,
    )


def _make_cells(repeats: RunSet) -> list[Cell]:
    """Return the cells of `LU_CAO_COLUMNS`."""
    return [
        make_mean_cell(repeats, "clusters"),
        make_mean_cell(repeats, "iterations"),
        make_time_cell(repeats),
        make_time_cell(repeats, "seconds_per_iteration"),
        make_mean_cell(repeats, "net_similarity"),
        make_mean_cell(repeats, "net_similarity_per_point"),
    ]


def _make_mean_cells(repeats: RunSet) -> list[Cell]:
    return [replace(cell, std_text="") for cell in _make_cells(repeats)]


def _make_paper_row(label: str, n: int, repeats: RunSet) -> TableRow:
    published_cells = load_lu_cao_rows().get((label, n), {})
    cells = [
        replace(cell, published=published_cells.get(column))
        for column, cell in zip(LU_CAO_COLUMNS, _make_mean_cells(repeats), strict=True)
    ]
    return make_row(f"{label}-{n}", *cells)


def make_variants_table(paper_runs: RunSet, experiment: str) -> Table:
    """Return a row for each method, distance and size of Table 1's or Table 2's experiment."""
    runs = paper_runs.where(experiment=experiment)
    columns = {
        "sum_similarity_per_point": "Sim/Num without preferences",
        "pairs_per_point": "Edges a point",
        "silhouette": "Silhouette",
    }
    has_startup = experiment == LU_CAO_TABLE_2

    def make_variant_row(n: int, metric: str, repeats: RunSet) -> TableRow:
        name = f"{METHOD_NAMES[repeats[0]['method']]}, {DISTANCE_NAMES[metric]}"
        cells = _make_cells(repeats) + [make_mean_cell(repeats, column) for column in columns]
        if has_startup:
            is_distributed = repeats.get_values("startup_seconds")
            cells.append(make_time_cell(repeats, "startup_seconds") if is_distributed else Cell(""))
        return make_row(name, format_fixed(n), make_run_count_cell(repeats), *cells)

    return Table(
        f"{experiment}-variants",
        "",
        "Every method and distance, as the mean ± standard deviation over the runs.",
        ["Method", "N", "Runs", *LU_CAO_COLUMNS, *columns.values()]
        + (["Startup"] if has_startup else []),
        [
            [
                make_variant_row(n, metric, repeats)
                for metric in DISTANCE_NAMES
                for repeats in select_metric(runs.where(n=n), metric).group_by("method")
            ]
            for n in runs.sizes
        ],
    )


def make_exactness_table(paper_runs: RunSet) -> Table:
    select = partial(select_table_1, paper_runs)
    dense = paper_runs.where(experiment=LU_CAO_DENSE)
    comparisons = {
        "Textbook LAP and dense AP": (select("textbook-lap"), dense),
        "Textbook FAP and dense AP": (select("textbook-fap"), dense),
        "Textbook LAP and FAP": (select("textbook-lap"), select("textbook-fap")),
        "Textbook FSAP and FAP": (select("textbook-fsap"), select("textbook-fap")),
        "Textbook LAP and FAP, unsquared": (
            select("textbook-lap", UNSQUARED),
            select("textbook-fap", UNSQUARED),
        ),
        "Our LAP and our exact AP": (select("lap"), select("ap")),
        "Our exact AP and scikit-learn's": (select("ap"), select("sklearn-ap")),
        "Textbook LAP and our LAP": (select("textbook-lap"), select("lap")),
    }
    rows = [
        make_row(
            name,
            format_matches(matches),
            make_estimate_cell(partial(estimate_mean, compute_losses(*pair)), format_percent),
        )
        for name, pair in comparisons.items()
        if (matches := compare_partitions(*pair))
    ]
    return Table(
        "lu-cao-exactness",
        "",
        "The runs in which two methods give the same clusters, and how much worse the first one's "
        "Sim is. The textbook versions assign points by eq. 5, also where no choice is positive, "
        "and a chosen point is its own exemplar. Ours, like scikit-learn's, "
        "move each exemplar to its cluster's most central point and reassign.",
        ["Methods", "Same clusters", "Loss of Sim"],
        [rows],
    )


def make_silhouette_table(paper_runs: RunSet) -> Table:
    sizes = paper_runs.where(experiment=LU_CAO_TABLE_1).sizes
    row_groups = [
        [
            make_row(
                f"{label}, {DISTANCE_NAMES[metric]}",
                *(make_mean_cell(runs.where(n=n), "silhouette") for n in sizes),
            )
            for label, method in SINGLE_MACHINE_METHODS.items()
            if (runs := select_table_1(paper_runs, method, metric))
        ]
        for metric in (SQUARED, UNSQUARED)
    ]
    return Table(
        "lu-cao-silhouettes",
        "",
        "Silhouettes of the textbook runs, by N. Uniform points have no real clusters, so these "
        "are the scores of a tiling of the square.",
        ["Method", *map(format_fixed, sizes)],
        row_groups,
    )


def make_sweep_table(paper_runs: RunSet, experiment: str, data_name: str) -> Table:
    sweep = group_sweep_runs(paper_runs, experiment)
    groups = {"FSAP": sweep.fsap, "LAP, equal edges": sweep.lap, "LAP, eq. 8": sweep.eq_8}
    row_groups = [
        [
            make_row(
                name,
                format_compact(k),
                replace(make_mean_cell(repeats, "pairs_per_point", 0), std_text=""),
                make_mean_cell(repeats, "clusters"),
                make_mean_cell(repeats, "iterations"),
                make_estimate_cell(
                    partial(estimate_mean, compute_losses(repeats, sweep.exact)), format_percent
                ),
            )
            for k, repeats in runs_by_k.items()
        ]
        for name, runs_by_k in groups.items()
    ]
    return Table(
        experiment,
        "",
        f"Textbook FSAP and LAP on {data_name}, and the loss of Sim against FAP. LAP's threshold "
        "either gives K edges a point, or is that of eq. 8, which assumes uniform points.",
        ["Method", "K", "Edges a point", "Clusters", "Iter", "Loss of Sim"],
        row_groups,
    )


def group_scaling_runs(paper_runs: RunSet) -> dict[str, RunSet]:
    return {
        "Paper's threshold": select_scaling_lap(paper_runs, has_paper_threshold=True),
        "Fixed threshold": select_scaling_lap(paper_runs, has_paper_threshold=False),
        "Our exact AP": paper_runs.where(experiment=LU_CAO_SCALING, method="ap"),
    }


def make_scaling_table(paper_runs: RunSet) -> Table:
    columns = {"pairs": "Edges", "seconds_per_iteration": "An iteration", "seconds": "Whole fit"}
    format_exponent = partial(format_fixed, decimals=2)
    rows = [
        make_row(
            name,
            format_fixed(runs.sizes[-1]),
            *(
                make_estimate_cell(partial(estimate_exponent, runs, column), format_exponent)
                for column in columns
            ),
        )
        for name, runs in group_scaling_runs(paper_runs).items()
        if runs
    ]
    return Table(
        LU_CAO_SCALING,
        "",
        "The power of N with which textbook LAP and our exact AP grow; 1 is linear. Textbook "
        "LAP's whole fit includes examining all N² pairs. Fixed costs can give less than 1.",
        ["Method", "Largest N", *columns.values()],
        [rows],
    )


def make_workers_table(paper_runs: RunSet) -> Table:
    speedups = {
        "Algorithm 1, slowest partition's time": compute_partition_speedups(
            paper_runs, ALGORITHM_1_PROBE, "seconds"
        ),
        "Algorithm 1, largest partition's edges": compute_partition_speedups(
            paper_runs, ALGORITHM_1_PROBE, "edges"
        ),
        "Ours, largest partition's edges": compute_partition_speedups(
            paper_runs, DLAP_PROBE, "edges"
        ),
    }
    measured_speedups = {}
    for name, method in (("Algorithm 1", "textbook-dlap"), ("Ours", "dlap-spark")):
        try:
            n_cores, samples = compute_worker_speedups(paper_runs, method)
        except MissingRunsError:
            continue
        if samples:
            n_points = format_fixed(min(samples)[0])
            measured_speedups[f"{name} on Spark, {n_points} points"] = {n_cores: samples}
    counts = sorted({m for row in (speedups | measured_speedups).values() for m in row} - {1})
    missing_cell = make_missing_cell("Measured only at the machine's number of cores.")
    row_groups = [
        [
            make_row(
                name,
                *(
                    make_estimate_cell(partial(estimate_ratio, by_count[count]), format_ratio)
                    if count in by_count
                    else missing_cell
                    for count in counts
                ),
            )
            for name, by_count in group.items()
            if by_count
        ]
        for group in (measured_speedups, speedups)
    ]
    return Table(
        LU_CAO_WORKERS,
        "",
        "An iteration's speedup with M workers over one. The first rows are measured on Spark. "
        "The others bound it: each of M partitions is built and run alone, with no shuffle. Time "
        "can fall faster than M, as a partition comes to fit the CPU's cache.",
        ["Measurement", *(f"M={count}" for count in counts)],
        row_groups,
    )
