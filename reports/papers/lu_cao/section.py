"""The section that reproduces Lu & Cao's experiments."""

import pandas as pd

from ...document import Section, make_details, make_subsection
from ...formatting import format_compact, format_list, join_sentences
from ...query import RunSet
from ..experiments import (
    LU_CAO_PRUNING,
    LU_CAO_TABLE_1,
    LU_CAO_TABLE_2,
    LU_CAO_UNBALANCED,
)
from .figures import make_graph_figures, make_scaling_figure, make_time_figure, select_pictures
from .metrics import compute_neighbor_count
from .tables import (
    DISTRIBUTED_METHODS,
    SINGLE_MACHINE_METHODS,
    make_exactness_table,
    make_scaling_table,
    make_silhouette_table,
    make_sweep_table,
    make_table_1,
    make_table_2,
    make_variants_table,
    make_workers_table,
)


def make_lu_cao_section(paper_runs: RunSet, pictures: pd.DataFrame) -> Section:
    table_1_runs = paper_runs.where(experiment=LU_CAO_TABLE_1)
    table_2_runs = paper_runs.where(experiment=LU_CAO_TABLE_2)
    elements = [
        *make_subsection(
            "On one machine",
            _describe_setup(table_1_runs),
            make_details(
                "The graph: the paper's Figs. 1 to 3",
                *make_graph_figures(select_pictures(paper_runs, pictures)),
            ),
            make_table_1(paper_runs),
            make_details(
                "Our variants: the fast versions, unsquared distances and standard deviations",
                make_variants_table(paper_runs, LU_CAO_TABLE_1),
            ),
            make_time_figure(
                4, table_1_runs, [*SINGLE_MACHINE_METHODS.values()], [*SINGLE_MACHINE_METHODS]
            ),
            make_details(
                "What pruning costs: equal clusters, silhouettes, and a sweep over K",
                make_exactness_table(paper_runs),
                make_silhouette_table(paper_runs),
                make_sweep_table(paper_runs, LU_CAO_PRUNING, "uniform points"),
                make_sweep_table(
                    paper_runs, LU_CAO_UNBALANCED, "five dense groups on a sparse background"
                ),
            ),
        ),
        *make_subsection(
            "Growth with N",
            make_scaling_figure(paper_runs),
            make_details("The fitted exponents", make_scaling_table(paper_runs)),
        ),
        *make_subsection(
            "On Hadoop and Spark",
            _describe_backends(table_2_runs),
            make_table_2(paper_runs),
            make_details(
                "Our variants: one process, startup times and standard deviations",
                make_variants_table(paper_runs, LU_CAO_TABLE_2),
            ),
            make_time_figure(
                5,
                table_2_runs,
                [*DISTRIBUTED_METHODS.values(), "textbook-dlap"],
                [*DISTRIBUTED_METHODS],
            ),
            make_workers_table(paper_runs),
        ),
    ]
    return Section("lu-cao", "Lu & Cao's experiments", elements)


def _describe_setup(runs: RunSet) -> str:
    if not runs:
        return ""
    templates = {
        "damping": "damping {}",
        "max_iter": "at most {} iterations",
        "convergence_iter": "{} unchanged ones to stop",
    }
    settings = ["preference −10"]
    for name, template in templates.items():
        if values := [str(run["params"][name]) for run in runs if name in run["params"]]:
            settings.append(template.format(" or ".join(dict.fromkeys(values))))
    fsap_runs = runs.filter(lambda run: "n_neighbors" in run["params"])
    counts = [format_compact(k) for k in sorted(set(map(compute_neighbor_count, fsap_runs)))]
    return join_sentences(
        f"The data is N points in a square of side √N, with {format_list(settings)}. We draw the "
        "points uniformly. Eqs. 2 to 6 have index errors, so the messages follow Frey and Dueck.",
        f"The paper does not give FSAP's K. We tuned ours, {format_list(counts)}, toward its "
        "cluster counts with unsquared distances, so FSAP's rows do not check them."
        if counts
        else "",
    )


def _describe_backends(runs: RunSet) -> str:
    if not runs:
        return ""
    backends = runs.get_unique_values("engine")
    return join_sentences(
        "Algorithm 1 shuffles every edge twice in each iteration. Our LAP leaves the edges in "
        "place and exchanges only sums, in one Spark stage or one Hadoop job. The paper used three "
        "machines and GraphX; we use PySpark and Hadoop Streaming.",
        f"They ran on: {'; '.join(backends)}." if backends else "",
    )
