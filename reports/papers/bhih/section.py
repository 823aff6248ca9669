"""The section that reproduces Bhih et al.'s experiments."""

import pandas as pd

from ...document import Section, make_details, make_subsection
from ...formatting import (
    format_duration,
    format_fixed,
    format_percent,
    format_range,
    format_thousands,
    join_sentences,
)
from ...query import RunSet
from ..estimates import collect_samples, require, try_describe
from ..experiments import BHIH_FIGURE_1, BHIH_INITIALIZATION, BHIH_TABLES
from .figures import (
    make_flow_figure,
    make_projection_figure,
    make_silhouette_figure,
    make_time_figure,
)
from .metrics import compute_projection_errors, project_textbook_em, select_timed
from .tables import (
    make_dimension_table,
    make_measured_time_table,
    make_quality_table,
    make_speedup_table,
    make_time_table,
)


def make_bhih_section(paper_runs: RunSet, pictures: pd.DataFrame) -> Section:
    projection_figure = make_projection_figure(pictures[pictures["experiment"] == BHIH_FIGURE_1])
    method_figures = [projection_figure, make_flow_figure()] if projection_figure.panels else []
    elements = [
        *make_subsection(
            "Dimensions",
            make_details("The method: the paper's Figs. 1 and 2", *method_figures),
            make_dimension_table(paper_runs),
        ),
        *make_subsection(
            "Time",
            try_describe(lambda: _describe_data(paper_runs)),
            make_time_table(paper_runs),
            try_describe(lambda: _describe_projection(paper_runs)),
            make_details(
                "Our variants: the fast versions, the speedups and a plot",
                make_measured_time_table(paper_runs),
                make_speedup_table(paper_runs),
                make_time_figure(paper_runs),
            ),
        ),
        *make_subsection(
            "Quality",
            try_describe(lambda: _describe_initialization(paper_runs)),
            make_silhouette_figure(paper_runs),
            make_details(
                "The silhouettes, also by MATLAB's definition, and the points that EM moved",
                make_quality_table(
                    paper_runs, "bhih-silhouettes", "silhouette", "The silhouettes of Fig. 3."
                ),
                make_quality_table(
                    paper_runs,
                    "bhih-matlab-silhouettes",
                    "silhouette_squared",
                    "The same by MATLAB's default, which squares the distance and scores a "
                    "one-point cluster 1.",
                ),
                make_quality_table(
                    paper_runs,
                    "bhih-movement",
                    "moved",
                    "The points that EM moved from their initial cluster.",
                ),
            ),
        ),
    ]
    return Section("bhih", "Bhih et al.'s experiments", elements)


def _describe_data(paper_runs: RunSet) -> str:
    runs = paper_runs.where(experiment=BHIH_TABLES)
    n_features, n_clusters = (format_range(require(runs.get_values(name))) for name in ("d", "k"))
    return (
        f"The paper does not describe its data. For timing, ours has {n_clusters} Gaussian "
        f"clusters in {n_features} dimensions. They lie in a subspace whose rank we take from "
        "Table I, so that PCA-EM works in about as many dimensions as it did for the authors."
    )


def _describe_projection(paper_runs: RunSet) -> str:
    errors = compute_projection_errors(paper_runs)
    key = min(require(errors))
    whole_seconds = collect_samples(select_timed(paper_runs, "textbook-em"), "seconds")[key]
    return (
        "Each of textbook EM's components costs the same in each iteration. We time a few, and "
        "multiply by the components and by the iterations of our EM, which computes the same fit. "
        f"As a check, a whole run at {format_thousands(key[0])} took "
        f"{format_duration(whole_seconds)}; the projection for the same data is "
        f"{format_duration(project_textbook_em(paper_runs)[key])}."
    )


def _describe_initialization(paper_runs: RunSet) -> str:
    runs = paper_runs.where(experiment=BHIH_INITIALIZATION)
    cluster_sizes = [run["n"] / k for run in runs for k in RunSet([run]).get_values("k")]
    return join_sentences(
        "The paper starts EM from a “randomly chosen partition”, and PCA-EM from k-means. We read "
        "the first both as random labels and as random points for centers.",
        f"Here a cluster has {format_range(require(cluster_sizes), format_fixed)} points on "
        "average, fewer than it has dimensions. Its Gaussian then fits those points so tightly "
        "that no other point can join.",
        "The most points that either method moved in a run is "
        f"{format_percent(max(require(runs.get_values('moved_fraction'))))}.",
    )
