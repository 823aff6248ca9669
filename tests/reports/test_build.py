"""Building the report: atomic, deterministic, and tolerant of missing records."""

import math
import re
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from clusterlab.reports.build import build_report, render_table_files
from clusterlab.reports.compose import compose_report
from clusterlab.reports.formatting import MISSING_VALUE
from clusterlab.reports.records import RunStatus
from clusterlab.reports.renderers.markdown import render_markdown


def read_files(directory):
    paths = [path for path in directory.rglob("*") if path.is_file()]
    return {path.relative_to(directory): path.read_bytes() for path in paths}


def test_build_report_deterministic(write_results):
    runs = [{"seconds": 1, "silhouette": 0.5}]
    first, second = (
        read_files(build_report(write_results(runs, runs, name)).parent) for name in ("a", "b")
    )
    assert {path.suffix for path in first} >= {".svg", ".pdf", ".tex", ".csv", ".html"}
    assert first == second


@pytest.mark.parametrize("failing_method", ["write_text", "replace"])
def test_build_report_failure_keeps_previous_report(write_results, monkeypatch, failing_method):
    directory = write_results([{}])
    build_report(directory)
    write_results([{"method": "other"}])
    expected_files, original_method = read_files(directory), getattr(Path, failing_method)

    def raise_disk_full(path, *args, **kwargs):
        if path.name in ("README.md", ".clusterlab"):
            raise OSError("No space left on device")
        return original_method(path, *args, **kwargs)

    monkeypatch.setattr(Path, failing_method, raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        build_report(directory)
    assert read_files(directory) == expected_files


def test_build_report_removes_stale_files(write_results):
    build_report(write_results([{}, {"experiment": "second"}]))
    report_directory = build_report(write_results([{}])).parent
    assert not list(report_directory.rglob("experiment-2*"))


def test_build_report_refuses_foreign_directory(write_results):
    directory = write_results([{}])
    (directory / "report").mkdir()
    (directory / "report" / "index.html").write_text("my thesis")
    with pytest.raises(FileExistsError, match="not a clusterlab report"):
        build_report(directory)
    assert (directory / "report" / "index.html").read_text() == "my thesis"


def test_compose_report_custom_experiment_label_prefix(write_results, paper_runs):
    report = compose_report(write_results([*paper_runs, paper_runs[0] | {"experiment": "mine"}]))
    labels = [table.label for table in report.tables]
    assert labels.count("Table 1") == labels.count("Table X1.1") == 1


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(rng=st.randoms(use_true_random=True), fraction=st.sampled_from([0.003, 0.03, 0.3]))
def test_compose_report_missing_values(write_results, paper_runs, rng, fraction):
    columns = ["iterations", "clusters", "silhouette", "net_similarity", "partition", "time_limit"]
    runs = [
        run | {"status": rng.choice([RunStatus.OK, *RunStatus]), rng.choice(columns): None}
        for run in rng.sample(paper_runs, math.ceil(fraction * len(paper_runs)))
    ]
    report = compose_report(write_results(runs))
    assert not re.search(r"(?<![a-z])nan", render_markdown(report))
    for table in report.tables:
        for row in table.rows:
            assert len(row.cells) == len(table.headings)
            assert all(cell.note for cell in row.cells if cell.text == MISSING_VALUE)


def test_published_report_up_to_date(published_results, published_report):
    report = compose_report(published_results)
    table_paths = (published_report / "tables").iterdir()
    assert render_table_files(report) == {
        path.name: path.read_text("utf-8") for path in table_paths
    }
    assert render_markdown(report) == (published_report / "README.md").read_text("utf-8")


def test_readme_agrees_with_published_report(published_results, published_report):
    readme = " ".join((published_results.parents[1] / "README.md").read_text("utf-8").split())
    report = (published_report / "README.md").read_text("utf-8")
    for pattern in (r"Of the papers' \d+ claims.*?\.", r"projected speedup of \S+ to \d+×"):
        assert re.search(pattern, readme)[0] in report


def test_build_report_keeps_user_files(write_results):
    directory = write_results([{}, {"experiment": "second"}])
    report_directory = build_report(directory).parent
    user_paths = [report_directory / name for name in ("notes.md", "tables/experiment-2.csv")]
    build_report(write_results([{}]))
    for path in user_paths:
        path.write_text("user data")
    build_report(directory)
    expected_files = read_files(report_directory)
    with pytest.raises(FileExistsError, match=r"experiment-2\.csv was not written by clusterlab"):
        build_report(write_results([{}, {"experiment": "second"}]))
    assert read_files(report_directory) == expected_files
    assert [path.read_text() for path in user_paths] == ["user data"] * 2
