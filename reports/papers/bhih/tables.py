"""Bhih et al.'s Tables I and II, and more in their layout, with one column per size."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from ...cells import make_mean_cell, make_missing_cell, make_number_cell, make_time_cell
from ...document import Cell, Table, TableRow, make_row
from ...formatting import format_fixed, format_ratio, format_significant, format_thousands
from ...query import RunSet
from ..estimates import (
    Samples,
    collect_samples,
    estimate_mean,
    estimate_ratio,
    make_estimate_cell,
    split_by_size,
)
from ..experiments import (
    BHIH_DIMENSIONS,
    BHIH_NOISE,
    BHIH_TABLES,
    BHIH_TIGHT_CLUSTERS,
    BHIH_UNIFORM,
    RULE_PROBE,
)
from ..published import get_bhih_cells, get_bhih_speedups
from .metrics import (
    INITIALIZATION_NAMES,
    SINGULAR_VALUE_RULE,
    STATED_RULE,
    collect_dimensions,
    compute_pca_speedups,
    project_textbook_em,
    select_initialized,
    select_timed,
)

# The data and the rule of each of our rows of Table I.
DIMENSION_ROWS = {
    "Noise, stated rule": (BHIH_UNIFORM, STATED_RULE),
    "Noise, singular-value rule": (BHIH_UNIFORM, SINGULAR_VALUE_RULE),
    "Tight clusters, stated rule": (BHIH_TIGHT_CLUSTERS, STATED_RULE),
}
TIMED_METHODS = {
    "textbook-em": "Textbook EM, whole run",
    "sklearn-pca-em": "scikit-learn's PCA-EM",
    "em": "Our EM",
    "pca-em": "Our PCA-EM",
}


def make_dimension_table(paper_runs: RunSet) -> Table:
    """Return Table I."""
    sizes = paper_runs.where(experiment=tuple(BHIH_DIMENSIONS)).sizes
    rows = [_make_published_row(get_bhih_cells("Reduced dimensions"), sizes)]
    rows += [
        make_row(name, *_make_sample_cells(samples, sizes, format_fixed))
        for name, source in DIMENSION_ROWS.items()
        if (samples := collect_dimensions(paper_runs, *source))
    ]
    caption = (
        "The dimensions that PCA keeps of 1,500. The stated rule keeps 95% of the variance. The "
        "last two rows are the hypotheses of “Why our numbers differ”, which we selected for "
        "coming close."
    )
    return _make_size_table("bhih-table-1", "Table I", caption, sizes, [rows])


def make_time_table(paper_runs: RunSet) -> Table:
    """Return Table II."""
    sizes = paper_runs.where(experiment=BHIH_TABLES).sizes
    seconds_by_row = {
        ("EM, projected", "EM (min)"): project_textbook_em(paper_runs),
        ("PCA-EM", "PCA-EM (min)"): collect_samples(
            select_timed(paper_runs, "sklearn-pca-em"), "seconds"
        ),
    }
    rows = []
    for (name, column), seconds in seconds_by_row.items():
        minutes = {key: value / 60 for key, value in seconds.items()}
        cells = _make_sample_cells(
            minutes, sizes, partial(format_significant, significant_digits=2)
        )
        published_cells = map(get_bhih_cells(column).get, sizes)
        pairs = zip(cells, published_cells, strict=True)
        rows.append(make_row(name, *(replace(cell, published=paper) for cell, paper in pairs)))
    caption = (
        "Clustering time in minutes, with the paper's beneath ours, in italics. EM is the textbook "
        "version, projected from a few of its 500 components. PCA-EM is scikit-learn's, measured."
    )
    return _make_size_table("bhih-table-2", "Table II", caption, sizes, [rows])


def make_measured_time_table(paper_runs: RunSet) -> Table:
    sizes = paper_runs.where(experiment=BHIH_TABLES).sizes
    rows = [
        make_row(name, *(make_time_cell(runs.where(n=n)) for n in sizes))
        for method, name in TIMED_METHODS.items()
        if (runs := select_timed(paper_runs, method))
    ]
    caption = (
        "The measured times, as the mean ± standard deviation. Our versions store singular "
        "covariances as factors, and skip densities that cannot change the result."
    )
    return _make_size_table("bhih-table-2-variants", "", caption, sizes, [rows])


def make_speedup_table(paper_runs: RunSet) -> Table:
    speedups = split_by_size(compute_pca_speedups(paper_runs))
    sizes = list(speedups)
    published_cells = get_bhih_cells("EM (min)") | {
        n: replace(make_number_cell(speedup), text=format_ratio(speedup))
        for n, speedup in get_bhih_speedups().items()
    }
    cells = [make_estimate_cell(partial(estimate_ratio, speedups[n]), format_ratio) for n in sizes]
    rows = [_make_published_row(published_cells, sizes), make_row("Ours, projected", *cells)]
    caption = "The speedup of PCA-EM over EM, from Table II."
    return _make_size_table("bhih-speedups", "", caption, sizes, [rows])


def group_quality_runs(paper_runs: RunSet) -> dict[str, dict[str, RunSet]]:
    """Return the runs that compare silhouettes, by the data's and the method's display names."""
    noise_runs = paper_runs.where(experiment=BHIH_NOISE)
    return {
        "Clustered data": {
            f"{label}, {name}": runs
            for method, label in (("em", "EM"), ("pca-em", "PCA-EM"))
            for initialization, name in INITIALIZATION_NAMES.items()
            if (runs := select_initialized(paper_runs, method, initialization))
        },
        "Noise": {
            "EM, random centers": noise_runs.where(method="em"),
            "PCA-EM, k-means": noise_runs.where(method=RULE_PROBE),
        },
    }


def make_quality_table(paper_runs: RunSet, name: str, column: str, caption: str) -> Table:
    groups = group_quality_runs(paper_runs)
    sizes = sorted({n for group in groups.values() for runs in group.values() for n in runs.sizes})
    row_groups = [
        [
            make_row(
                f"{data_name}: {method_name}",
                *(make_mean_cell(runs.where(n=n), column) for n in sizes),
            )
            for method_name, runs in group.items()
            if runs
        ]
        for data_name, group in groups.items()
    ]
    return replace(_make_size_table(name, "", caption, sizes, row_groups), is_transposable=False)


def _make_size_table(
    name: str, label: str, caption: str, sizes: list[int], row_groups: list[list[TableRow]]
) -> Table:
    headings = ["Data size", *map(format_thousands, sizes)]
    return Table(name, label, caption, headings, row_groups if sizes else [], is_transposable=True)


def _make_published_row(cells: dict[int, Cell], sizes: list[int]) -> TableRow:
    missing_cell = make_missing_cell("The paper has no such size.")
    return make_row("Paper", *(cells.get(n, missing_cell) for n in sizes), is_published=True)


def _make_sample_cells(
    samples: Samples, sizes: list[int], format_value: Callable[[float], str]
) -> list[Cell]:
    by_size = split_by_size(samples)
    return [
        make_estimate_cell(partial(estimate_mean, by_size.get(n, {})), format_value) for n in sizes
    ]
