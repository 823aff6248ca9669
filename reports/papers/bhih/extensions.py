"""An experiment that Bhih et al. do not run: PCA's retained variance, on overlapping clusters."""

from functools import partial

from ...cells import make_mean_cell, make_run_count_cell, make_time_cell
from ...charts import TIME_AXIS, AxisSpec, Series, make_line_chart, make_mean_series
from ...document import (
    DocumentElement,
    Figure,
    Table,
    TableRow,
    make_details,
    make_row,
    make_subsection,
)
from ...formatting import format_compact, format_fixed, join_sentences
from ...query import RunSet
from ..estimates import collect_samples, estimate_mean, try_describe
from ..experiments import BHIH_LEARNING

_PAPER_VARIANCE = 0.95


def make_learning_elements(paper_runs: RunSet) -> list[DocumentElement]:
    runs = paper_runs.where(experiment=BHIH_LEARNING)
    if not runs:
        return []
    return make_subsection(
        "PCA-EM where EM does move points",
        _describe_results(runs),
        make_details(
            "By the variance that PCA keeps", _make_method_table(runs), _make_variance_figure(runs)
        ),
    )


def _select_em_runs(runs: RunSet, covariance_type: str = "full") -> RunSet:
    return runs.where(method="em").where_param("covariance_type", covariance_type, default="full")


def _group_pca_em_by_variance(runs: RunSet) -> dict[float, RunSet]:
    pca_runs = runs.where(method="pca-em")
    fractions = sorted({run["params"].get("variance", _PAPER_VARIANCE) for run in pca_runs})
    return {
        fraction: pca_runs.where_param("variance", fraction, default=_PAPER_VARIANCE)
        for fraction in fractions
    }


def _describe_results(runs: RunSet) -> str:
    def describe_scores() -> str:
        pca_runs = _group_pca_em_by_variance(runs).get(_PAPER_VARIANCE, RunSet())
        kmeans_ari, em_ari, pca_ari = (
            estimate_mean(collect_samples(repeats, "ari")).format(partial(format_fixed, decimals=2))
            for repeats in (runs.where(method="kmeans"), _select_em_runs(runs), pca_runs)
        )
        return f"The ARI is {kmeans_ari} for k-means, {em_ari} for EM, and {pca_ari} for PCA-EM."

    n_components = runs[0]["data_params"].get("n_components", "several")
    return join_sentences(
        f"This data is our choice, so it is no verdict on the paper: {format_fixed(runs[0]['n'])} "
        f"points in {n_components} overlapping, elongated clusters, plus noise. K-means "
        "initializes both methods, so PCA is their only difference.",
        try_describe(describe_scores),
    )


def _make_method_row(label: str, repeats: RunSet) -> TableRow:
    method = repeats[0]["method"]
    return make_row(
        label,
        make_run_count_cell(repeats),
        make_mean_cell(repeats, "dimensions" if method == "pca-em" else "d"),
        make_time_cell(repeats),
        make_mean_cell(repeats, "iterations"),
        "" if method == "kmeans" else make_mean_cell(repeats, "moved_fraction", 1, scale=100),
        *(make_mean_cell(repeats, column) for column in ("ari", "silhouette")),
    )


def _make_method_table(runs: RunSet) -> Table:
    runs_without_pca = {"k-means": runs.where(method="kmeans")} | {
        f"EM, {covariance_type} covariances": _select_em_runs(runs, covariance_type)
        for covariance_type in ("spherical", "diag", "tied", "full")
    }
    runs_with_pca = {
        f"PCA-EM, {format_compact(100 * fraction)}%": repeats
        for fraction, repeats in _group_pca_em_by_variance(runs).items()
    }
    return Table(
        BHIH_LEARNING,
        "",
        "k-means, EM on all dimensions, and PCA-EM by the fraction of the variance that it keeps, "
        "on latent-mixture data with overlapping clusters. Moved is the fraction of points that EM "
        "reassigned from their initial cluster.",
        ["Method", "Runs", "Dimensions", "Time", "Iter", "Moved (%)", "ARI", "Silhouette"],
        [
            [_make_method_row(label, repeats) for label, repeats in group.items() if repeats]
            for group in (runs_without_pca, runs_with_pca)
        ],
    )


def _make_variance_figure(runs: RunSet) -> Figure:
    runs_by_percentage = {
        100 * fraction: repeats for fraction, repeats in _group_pca_em_by_variance(runs).items()
    }
    baselines = {
        "EM, all dimensions": _select_em_runs(runs),
        "k-means": runs.where(method="kmeans"),
    }
    panels = []
    for title, column, y_axis in (
        ("Agreement with the true labels", "ari", AxisSpec("ARI")),
        ("Time", "seconds", TIME_AXIS),
    ):
        series_list = [make_mean_series("PCA-EM", runs_by_percentage, column, style_index=0)]
        for style_index, (label, repeats) in enumerate(baselines.items(), start=1):
            values = dict.fromkeys(runs_by_percentage, repeats.mean(column))
            series_list.append(Series(label, values, style_index, kind="reference"))
        panels += make_line_chart(title, AxisSpec("Variance kept (%)"), y_axis, series_list)
    caption = "Quality and time against the variance that PCA keeps, with full covariances."
    return Figure(f"{BHIH_LEARNING}-figure", "", caption, panels)
