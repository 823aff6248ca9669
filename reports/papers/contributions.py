"""What both papers share beyond their experiments: our fast versions, and real labeled data."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

from ..cells import make_mean_cell
from ..document import Cell, DocumentElement, Table, make_row, make_subsection
from ..formatting import format_duration, format_fixed, format_list, format_ratio
from ..query import RunSet
from .bhih.metrics import project_textbook_em, select_timed
from .estimates import (
    Samples,
    collect_samples,
    divide_samples,
    estimate_mean,
    estimate_ratio,
    make_estimate_cell,
    split_by_size,
)
from .experiments import LABELED_DATASETS
from .lu_cao.metrics import select_table_1, select_table_2

_LABELED_METHODS = {
    "textbook-lap": "LAP, 30 edges a point",
    "textbook-fsap": "FSAP, K = 30",
    "ap": "Dense AP",
    "em": "EM, random centers",
    "pca-em": "PCA-EM",
    "kmedoids": "k-medoids",
    "kmeans": "k-means",
}


class Speedup(NamedTuple):
    """The times of a baseline and of our version, at the largest size that both have."""

    n: int
    baseline_seconds: Samples
    seconds: Samples

    @property
    def ratios(self) -> Samples:
        return divide_samples(self.baseline_seconds, self.seconds)


def compute_speedups(paper_runs: RunSet) -> dict[str, Speedup]:
    """Return each method's speedup over its textbook version, by display name."""
    collect_seconds = partial(collect_samples, column="seconds")
    pairs = {
        name.upper(): [
            collect_seconds(select_table_1(paper_runs, method))
            for method in (f"textbook-{name}", name)
        ]
        for name in ("lap", "fsap", "fap")
    }
    pairs["LAP on Spark"] = [
        collect_seconds(select_table_2(paper_runs, method))
        for method in ("textbook-dlap", "dlap-spark")
    ]
    pairs["EM, projected"] = [
        project_textbook_em(paper_runs),
        collect_seconds(select_timed(paper_runs, "em")),
    ]
    pairs["PCA-EM"] = [
        collect_seconds(select_timed(paper_runs, method)) for method in ("sklearn-pca-em", "pca-em")
    ]
    speedups = {}
    for name, (baseline, ours) in pairs.items():
        if shared_keys := baseline.keys() & ours.keys():
            n = max(shared_keys)[0]
            speedups[name] = Speedup(n, split_by_size(baseline)[n], split_by_size(ours)[n])
    return speedups


def make_speedup_elements(paper_runs: RunSet) -> list[DocumentElement]:
    def make_seconds_cell(samples: Samples) -> Cell:
        cell = make_estimate_cell(partial(estimate_mean, samples), format_duration)
        return replace(cell, unit="s")

    rows = [
        make_row(
            name,
            format_fixed(speedup.n),
            make_seconds_cell(speedup.baseline_seconds),
            make_seconds_cell(speedup.seconds),
            make_estimate_cell(partial(estimate_ratio, speedup.ratios), format_ratio),
        )
        for name, speedup in compute_speedups(paper_runs).items()
    ]
    table = Table(
        "speedups",
        "",
        "Our versions against the textbook ones (for PCA-EM, scikit-learn's), on the same data in "
        "the same workflow run, at the largest size that both have. Textbook AP uses one core.",
        ["Method", "N", "Textbook", "Ours", "Speedup"],
        [rows],
    )
    return make_subsection("Our fast versions", table)


def make_labeled_data_elements(paper_runs: RunSet) -> list[DocumentElement]:
    datasets = {
        name: runs
        for experiment, name in LABELED_DATASETS.items()
        if (runs := paper_runs.where(experiment=experiment))
    }
    if not datasets:
        return []

    def make_score_cell(repeats: RunSet) -> Cell:
        cell, clusters = make_mean_cell(repeats, "ari", 2), repeats.mean("clusters")
        if abs(clusters - repeats.mean("k")) >= 0.5:
            return replace(cell, text=f"{cell.text} [{format_fixed(clusters)}]")
        return cell

    rows = [
        make_row(name, *(make_score_cell(runs.where(method=method)) for runs in datasets.values()))
        for method, name in _LABELED_METHODS.items()
    ]
    shapes = format_list(
        f"{name} ({format_fixed(runs[0]['n'])} × {format_fixed(runs[0]['d'])})"
        for name, runs in datasets.items()
    )
    introduction = (
        f"Both papers use only generated data. These tables have known classes: {shapes}. Each "
        "method is given the number of classes; LAP and FSAP get the preference at which dense AP "
        "finds that many, and a damping of 0.9. A cluster cannot be much larger than an exemplar's "
        "neighborhood, so a sparse graph splits a large class."
    )
    table = Table(
        "labeled-data",
        "",
        "The ARI against the known classes, as the mean ± standard deviation over seeds. In "
        "brackets is the number of clusters found, where it is not that of the classes.",
        ["Method", *datasets],
        [rows[:3], rows[3:5], rows[5:]],
    )
    return make_subsection("Both papers' methods on real data", introduction, table)
