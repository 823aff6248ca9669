"""Hypotheses on why Lu & Cao's cluster counts, iterations and Sim differ from ours."""

from functools import partial

import pandas as pd

from ...cells import make_mean_cell
from ...document import DocumentElement, Table, make_details, make_row, make_subsection
from ...formatting import format_compact, format_fixed, format_percent, format_ratio, join_sentences
from ...query import RunSet
from ..estimates import (
    Samples,
    average_by_size,
    estimate_ratio,
    format_size_range,
    make_estimate_cell,
    require,
    try_describe,
)
from ..experiments import LU_CAO_DISTANCES, LU_CAO_ITERATIONS
from ..published import get_published_lap_cells, get_published_lap_values
from .figures import make_cluster_figure, select_pictures
from .metrics import (
    DISTANCE_NAMES,
    SQUARED,
    UNSQUARED,
    compare_lap_with_paper,
    compare_with_published_lap,
    select_metric,
)

# The paper's iterations jump above this size.
_MAX_SIZE_BEFORE_JUMP = 5000


def make_distance_hypothesis(paper_runs: RunSet, pictures: pd.DataFrame) -> list[DocumentElement]:
    def describe() -> str:
        squared, unsquared = (
            estimate_ratio(compare_lap_with_paper(paper_runs, "clusters", "Cluster", metric))
            for metric in (SQUARED, UNSQUARED)
        )
        return (
            "Hypothesis: the authors' code used the distance, not its square. With the square, as "
            f"eq. 1 states, we find {squared.as_ratio} their number of clusters. With the plain "
            f"distance and the same edges, we find {unsquared.as_ratio}. We chose that variant "
            "after seeing their numbers."
        )

    return make_subsection(
        "The cluster counts: another distance",
        try_describe(describe),
        make_cluster_figure(select_pictures(paper_runs, pictures)),
        make_details("All distances that we tried", _make_distance_table(paper_runs)),
    )


def make_iteration_hypothesis(paper_runs: RunSet) -> list[DocumentElement]:
    def describe() -> str:
        name, runs = _find_closest_iterations(paper_runs, is_integer=True)
        stated = compare_lap_with_paper(paper_runs, "iterations", "Iter", UNSQUARED)
        clusters = compare_with_published_lap(_select_before_jump(runs), "clusters", "Cluster")
        return (
            "Hypothesis: the coordinates were integers. Equal points and tied distances make AP "
            "wait until something breaks the tie. With real coordinates we need "
            f"{format_size_range(stated, format_ratio)} the paper's iterations. Up to "
            f"{_MAX_SIZE_BEFORE_JUMP:,} points, the closest such attempt is “{name}”, with "
            f"{format_size_range(_compare_iterations_before_jump(runs), format_ratio)} its "
            f"iterations and {format_size_range(clusters, format_ratio)} its clusters. The noise "
            "level is a fitted parameter."
        )

    def describe_alternative() -> str:
        name, runs = _find_closest_iterations(paper_runs, is_integer=False)
        ratios = format_size_range(_compare_iterations_before_jump(runs), format_ratio)
        return f"Without ties the closest is “{name}”, with {ratios}."

    return make_subsection(
        "The iterations: integer coordinates",
        join_sentences(try_describe(describe), try_describe(describe_alternative)),
        _make_iteration_table(paper_runs),
    )


def list_unexplained(paper_runs: RunSet) -> list[tuple[str, str]]:
    def describe_jump() -> str:
        published = get_published_lap_values("Iter")
        before, after = _MAX_SIZE_BEFORE_JUMP, 2 * _MAX_SIZE_BEFORE_JUMP
        jumps = [
            means[after] / means[before]
            for runs in _group_iteration_attempts(paper_runs).values()
            if {before, after} <= (means := runs.mean_by_size("iterations")).keys()
        ]
        return (
            f"From {before:,} to {after:,} points, Lu & Cao's grow by "
            f"{format_ratio(published[after] / published[before])}, and those of our attempts by "
            f"{format_ratio(max(require(jumps)))} at most."
        )

    def describe_sim() -> str:
        errors = {
            name: abs(ratio - 1)
            for name, runs in _group_distance_attempts(paper_runs).items()
            for ratio in average_by_size(
                compare_with_published_lap(runs, "net_similarity", "Sim")
            ).values()
        }
        name = min(require(errors), key=errors.__getitem__)
        unsquared = compare_lap_with_paper(paper_runs, "net_similarity", "Sim", UNSQUARED)
        return join_sentences(
            "With the distance that gives their cluster counts, ours is "
            f"{format_size_range(unsquared, format_ratio)} theirs.",
            f"The closest of {len(errors)} attempts, “{name}”, is off by "
            f"{format_percent(errors[name])}.",
        )

    return [
        ("The jump in the iterations.", try_describe(describe_jump)),
        ("Lu & Cao's Sim.", try_describe(describe_sim)),
    ]


def _describe_coordinates(runs: RunSet) -> str:
    return "Integer" if runs[0]["data_params"].get("integer") else "Real"


def _group_distance_attempts(paper_runs: RunSet) -> dict[str, RunSet]:
    return {
        f"{_describe_coordinates(runs)}, {name}": runs
        for experiment in LU_CAO_DISTANCES
        for metric, name in DISTANCE_NAMES.items()
        if (runs := select_metric(paper_runs.where(experiment=experiment), metric))
    }


def _make_distance_table(paper_runs: RunSet) -> Table:
    columns = {"clusters": "Cluster", "net_similarity": "Sim", "sum_similarity": "Sim"}
    rows = [
        make_row(
            name,
            *(
                make_estimate_cell(
                    partial(estimate_ratio, compare_with_published_lap(runs, *pair)), format_ratio
                )
                for pair in columns.items()
            ),
        )
        for name, runs in _group_distance_attempts(paper_runs).items()
    ]
    return Table(
        "lu-cao-distances",
        "",
        "Textbook LAP's values over the paper's, by the kind of coordinates and the distance. A "
        "match would be 1× in the first column and in one other.",
        ["Coordinates, distance", "Clusters", "Sim", "Sim without preferences"],
        [rows],
    )


def _group_iteration_attempts(paper_runs: RunSet) -> dict[str, RunSet]:
    attempts: dict[str, RunSet] = {}
    for run in paper_runs.where(experiment=LU_CAO_ITERATIONS):
        params, runs = run["params"], RunSet([run])
        name = f"{_describe_coordinates(runs)} coordinates"
        if noise := params.get("tie_noise"):
            name += f", noise {noise:.0e}".replace("e-0", "e-")
        if (damping := params.get("damping", 0.5)) != 0.5:
            name += f", damping {format_compact(damping)}"
        attempts[name] = attempts.get(name, RunSet()) + runs
    return attempts


def _select_before_jump(runs: RunSet) -> RunSet:
    return runs.filter(lambda run: run["n"] <= _MAX_SIZE_BEFORE_JUMP)


def _compare_iterations_before_jump(runs: RunSet) -> Samples:
    return compare_with_published_lap(_select_before_jump(runs), "iterations", "Iter")


def _find_closest_iterations(paper_runs: RunSet, *, is_integer: bool) -> tuple[str, RunSet]:
    def compute_worst_factor(attempt: tuple[str, RunSet]) -> float:
        ratios = require(average_by_size(_compare_iterations_before_jump(attempt[1]))).values()
        return max(max(ratios), 1 / min(ratios))

    runs = paper_runs.filter(lambda run: run["data_params"].get("integer", False) == is_integer)
    return min(require(_group_iteration_attempts(runs)).items(), key=compute_worst_factor)


def _make_iteration_table(paper_runs: RunSet) -> Table:
    published_cells = get_published_lap_cells("Iter")
    sizes = [
        n for n in paper_runs.where(experiment=LU_CAO_ITERATIONS).sizes if n in published_cells
    ]
    rows = [make_row("Paper", *(published_cells[n] for n in sizes), is_published=True)]
    rows += [
        make_row(name, *(make_mean_cell(runs.where(n=n), "iterations") for n in sizes))
        for name, runs in _group_iteration_attempts(paper_runs).items()
    ]
    return Table(
        "lu-cao-iterations",
        "",
        "Textbook LAP's iterations with unsquared distances, by N. The noise is added to the "
        "similarities, to break ties.",
        ["Attempt", *map(format_fixed, sizes)],
        [rows] if sizes else [],
    )
