"""The section of a custom experiment."""

import pytest
from matplotlib.figure import Figure

from clusterlab.reports.compose import compose_report
from clusterlab.reports.formatting import MISSING_VALUE
from clusterlab.reports.records import KSource, RunStatus, write_records

DISTURBED = {"cores": 2, "threads": 2, "background_load": 7}
UNDISTURBED = DISTURBED | {"background_load": 0.02}


def get_cells(table, row_index=0):
    return dict(zip(table.headings, table.rows[row_index].cells, strict=True))


def get_row_texts(table):
    return [[cell.text for cell in row.cells] for row in table.rows]


def get_table(report, name):
    return next(table for table in report.tables if table.name == name)


def test_comparison_table_excludes_unfinished_runs(write_results):
    runs = [
        {"seconds": 1, "score_note": "one cluster"},
        {"seconds": 3, "repeat": 1, "status": RunStatus.NOT_CONVERGED},
        {"seconds": 99, "repeat": 2, "status": RunStatus.MEMORY_LIMIT, "memory_limit_mb": 500},
    ]
    table = compose_report(write_results(runs)).tables[0]
    cells = get_cells(table)
    assert (cells["Time"].text, cells["Time"].std_text) == ("2.00 s", "1.41")
    assert cells["Runs"].text == "2"
    assert cells["Time"].note == (
        "Excludes 1 of 3 runs. Stopped at the memory limit of 500 MB. "
        "1 of 3 runs ended without converging."
    )
    assert (cells["Silhouette"].text, cells["Silhouette"].note) == (MISSING_VALUE, "One cluster.")


def test_experiment_section_parameter_grid(write_results):
    runs = [
        {"params": {"k": k, "fixed": n}, "n": n, "seconds": k**2, "ari": k / 10}
        for k in (2, 3)
        for n in (100, 200)
    ]
    report = compose_report(write_results(runs))
    assert [section.title for section in report.sections] == ["mine", "How this was run"]
    assert [row.cells[0].text for row in report.tables[0].rows] == ["ap, k=2", "ap, k=3"] * 2
    assert "Fastest: ap, k=2 (4.00 s)" in report.sections[0].elements[0]
    assert "by ARI: ap, k=3 (0.300)" in report.sections[0].elements[0]


def make_repeats(method, times, **columns):
    return [
        {"method": method, "repeat": repeat, "seconds": seconds, **columns}
        for repeat, seconds in enumerate(times)
    ]


@pytest.mark.parametrize(
    ("rival_runs", "has_fastest"),
    [
        (make_repeats("b", [0.290, 0.0025, 0.060]), False),
        (make_repeats("b", [0.029, 0.030, 0.031]), True),
        (make_repeats("b", [0.0125]), False),
        (make_repeats("b", [0.1]), True),
        (make_repeats("b", [0.0125], timed_fits=9, min_seconds=0.012, max_seconds=0.013), True),
        (make_repeats("b", [0.1], timed_fits=9, min_seconds=0.009, max_seconds=0.2), False),
        (make_repeats("b", [0.1, 0.1], cpu_seconds=0.016, **DISTURBED), False),
        (make_repeats("b", [0.1, 0.1], cpu_seconds=0.08, **DISTURBED), True),
    ],
)
def test_fastest_requires_difference_beyond_spread(write_results, rival_runs, has_fastest):
    report = compose_report(write_results(make_repeats("a", [0.009, 0.010, 0.011]) + rival_runs))
    text = report.sections[0].elements[0]
    assert ("Fastest: a (10.0 ms)." in text) == ("Fastest" in text) == has_fastest
    assert ("within each other's spread: a (10.0 ms) and b" in text) != has_fastest


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        (DISTURBED, "Other processes disturbed 1 of 1 finished run"),
        (UNDISTURBED, "was measured, and disturbed no run"),
        ({"format_version": 1}, "The load from other processes was not recorded."),
    ],
)
def test_background_load_description(write_results, columns, expected):
    report = compose_report(write_results([{"seconds": 1, **columns}]))
    assert expected in report.sections[-1].elements[0]
    assert "alone on the machine" not in report.sections[-1].elements[0]
    assert ("Disturbed" in get_cells(report.tables[0])["Time"].note) == (columns is DISTURBED)


def test_shared_run_counts_once(write_results):
    runs = [{"run_id": "a", "seconds": 2}, {"run_id": "b", "n": 200, "status": RunStatus.FAILED}]
    report = compose_report(write_results(runs + [run | {"experiment": "other"} for run in runs]))
    assert report.summary == ["2 runs of 1 method."]
    assert get_row_texts(get_table(report, "setting"))[0] == [
        "Runs",
        "2, of which 1 finished, in 2.00 s of fitting",
    ]
    assert len(get_table(report, "unfinished-runs").rows) == 1


def test_published_report_counts_distinct_runs(published_report):
    assert "| Runs | 677, of which " in (published_report / "README.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("columns", "heading", "expected"),
    [
        ({"added_mb": 2.5}, "Added memory (MB)", "2.5"),
        ({"format_version": 1}, "Peak memory (MB)", "150"),
    ],
)
def test_memory_column_by_format_version(write_results, columns, heading, expected):
    table = compose_report(write_results([{"peak_mb": 150, **columns}])).tables[0]
    assert get_cells(table)[heading].text == expected
    assert ("including Python" in table.caption) == heading.startswith("Peak")


def test_time_detail_table(write_results):
    runs = [
        {"seconds": 3, "phase_seconds": {"graph": 1, "iterations": 2}, "search_seconds": 40},
        {"method": "em", "seconds": 6, "phase_seconds": {"start": 2, "em": 4}},
    ]
    table = get_table(compose_report(write_results(runs)), "experiment-1-phases")
    assert table.headings[2:] == ["Fit", "Graph", "Initialization", "Iterations", "Search"]
    assert get_row_texts(table) == [
        ["ap", "100", "3.00 s", "1.00 s", "", "2.00 s", "40.0 s"],
        ["em", "100", "6.00 s", "", "2.00 s", "4.00 s", ""],
    ]


def test_parameter_table(write_results):
    searched = {"display_name": "Mine", "k": 3, "k_source": KSource.TRUE_LABELS}
    runs = [
        searched | {"params": {"preference": -7, "damping": 0.9}},
        searched | {"params": {"preference": -8, "damping": 0.9}, "repeat": 1},
        {"method": "hdbscan", "k_source": KSource.NOT_USED},
        {"method": "em", "params": {"n_clusters": 4}, "format_version": 1},
        {"method": "lap", "params": {"preference": -1}, "format_version": 1},
    ]
    report = compose_report(write_results(runs))
    assert get_row_texts(get_table(report, "experiment-1-parameters")) == [
        ["Mine", "yes, from the true labels: 3", "ap: damping=0.9; preference set per run"],
        ["hdbscan", "no", "defaults"],
        ["em", "yes: 4", "n_clusters=4"],
        ["lap", "not recorded", "preference=-1"],
    ]
    assert "methods, hdbscan ran without the number of clusters." in report.sections[0].elements[0]


def test_equal_display_names_stay_separate(write_results):
    runs = [{"method": method, "display_name": "AP"} for method in ("ap", "lap")]
    table = compose_report(write_results(runs)).tables[0]
    assert [row.cells[0].text for row in table.rows] == ["AP, method=ap", "AP, method=lap"]


def test_unsupported_row_gives_reason(write_results):
    runs = [
        {"seconds": 1},
        {"method": "lap", "status": RunStatus.UNSUPPORTED, "cause": "too large"},
    ]
    report = compose_report(write_results(runs))
    assert get_cells(report.tables[0], 1)["Time"].note == "Unsupported: too large."
    assert report.sections[0].elements[0].endswith("not run at N = 100. Unsupported: too large.")


def test_cluster_figure_panel_per_grid_value(tmp_path):
    record = {"format_version": 2, "experiment": "e", "method": "ap", "n": 3, "repeat": 0}
    runs = [record | {"status": "ok", "params": {"k": k}, "run_id": f"run-{k}"} for k in (1, 2)]
    pictures = [(run, [(x, x**2, x % run["params"]["k"], 0, x) for x in range(3)]) for run in runs]
    write_records(tmp_path, runs, pictures)
    (figure,) = compose_report(tmp_path).figures
    cluster_sizes = {}
    for panel in figure.panels:
        panel.draw(axes := Figure().subplots())
        cluster_sizes[panel.title] = [len(line.get_xdata()) for line in axes.lines]
    assert cluster_sizes == {"True labels": [1, 1, 1], "ap, k=1": [3], "ap, k=2": [2, 1]}


def test_section_describes_preparation(write_results):
    data_params = {"columns": ["age", "rent"], "scaling": "range", "dropped_rows": 16}
    report = compose_report(write_results([{"seconds": 1, "data_params": data_params}]))
    assert (
        "Columns: age, rent. Each column is divided by its range. "
        "Left out for missing values: 16 rows."
    ) in report.sections[0].elements[0]
