"""The papers' tables, as their CSV files give them."""

import csv
import io
import math

import pytest

from clusterlab.reports.build import render_table_files
from clusterlab.reports.compose import compose_report
from clusterlab.reports.papers.published import load_lu_cao_rows


def render_table_rows(result_directory, table_name):
    text = render_table_files(compose_report(result_directory))[f"{table_name}.csv"]
    return list(csv.DictReader(io.StringIO(text)))


def test_lu_cao_table_1_published_and_measured_values(write_results, paper_runs):
    rows = render_table_rows(write_results(paper_runs), "lu-cao-table-1")
    assert [row["Num"] for row in rows] == [f"{label}-{n}" for label, n in load_lu_cao_rows()][:12]
    (row,) = (row for row in rows if row["Num"] == "LAP-2000")
    expected = {"Cluster paper": "157", "Time paper (s)": "900", "Sim paper": "-4090"}
    assert {column: row[column] for column in expected} == expected
    assert float(row["Time (s)"]) == pytest.approx(0.002 * 1.02)


def test_variants_table_standard_deviations(write_results, paper_runs):
    rows = render_table_rows(write_results(paper_runs), "lu-cao-table-1-variants")
    (row,) = (row for row in rows if (row["Method"], row["N"]) == ("Our FAP, squared", "1,000"))
    assert row["Runs"] == "5"
    assert float(row["Time (s) sd"]) == pytest.approx(0.002 * math.sqrt(2.5) / 100)


def test_lu_cao_table_2_flags_inconsistent_totals(write_results, paper_runs):
    rows = render_table_rows(write_results(paper_runs), "lu-cao-table-2")
    notes = {row["Num"]: row["Notes"] for row in rows if "As published" in row["Notes"]}
    assert list(notes) == ["H-20000", "S-20000"]
    assert "9.60 h" in notes["H-20000"]


def test_bhih_table_2_projection(write_results, paper_runs):
    em_row, _ = render_table_rows(write_results(paper_runs), "bhih-table-2")
    assert (em_row["Data size"], em_row["35K paper"], em_row["40K paper"]) == (
        "EM, projected",
        "896.73",
        "",
    )
    # 8 components make 2 passes in 0.101 s on average, and the whole fit has 500 and 21.
    assert float(em_row["1K"]) == pytest.approx(0.101 / (8 * 2) * 500 * 21 / 60)
    assert "did not finish" in em_row["Notes"]


def test_report_structure(write_results, paper_runs):
    report = compose_report(write_results(paper_runs))
    assert [section.name for section in report.sections] == [
        *("terms", "verdicts", "lu-cao", "bhih", "differences", "additions"),
        *("provenance", "discussion", "references"),
    ]
    for elements in (report.tables, report.figures):
        for names in ([element.label for element in elements], [e.name for e in elements]):
            assert "" not in names
            assert len(set(names)) == len(names)
