"""The store of the peer comparisons' results, and the pages that are rendered from it."""

import sys

import numpy as np
import pytest

from clusterlab.benchmarks.peers import __main__ as peers
from clusterlab.benchmarks.peers import pages
from clusterlab.benchmarks.peers.measurements import (
    Measurement,
    read_measurements,
    select_existing_cases,
    write_measurements,
)
from clusterlab.benchmarks.peers.timing import BenchmarkResult


def make_measurement(case, revision="0.1.0", suite="mixture", baseline="scikit-learn"):
    result = BenchmarkResult(f"{case} workload", 2.0, baseline, 1.0, target=77)
    return Measurement(suite, case, revision, "one core", result)


def test_write_replaces_only_finished_cases(tmp_path, monkeypatch):
    path = tmp_path / "measurements.jsonl"
    write_measurements(map(make_measurement, ["failing", "finished", "finished", "other"]), path)
    new_result = BenchmarkResult("new", np.float32(1), "peer", 3.0, 2, results_match=np.True_)

    def yield_then_raise():
        yield new_result
        raise RuntimeError

    cases = {"failing": yield_then_raise, "finished": lambda: [new_result], "other": sys.exit}
    monkeypatch.setattr(peers, "load_cases", lambda suite: cases)
    monkeypatch.setattr(peers, "get_revision", lambda: "abc1234")
    monkeypatch.setattr(peers, "read_measurements", lambda: read_measurements(path))
    monkeypatch.setattr(peers, "write_measurements", lambda rows: write_measurements(rows, path))

    assert peers.run_suite("mixture", "^f", store_results=True) == ["mixture/failing"]
    *unchanged, replaced = read_measurements(path)
    assert unchanged == [make_measurement("failing"), make_measurement("other")]
    assert (replaced.case, replaced.revision) == ("finished", "abc1234")
    assert replaced.result == new_result


def test_select_existing_cases_drops_and_orders():
    rows = [*map(make_measurement, ["b", "removed", "a"]), make_measurement("a", suite="removed")]
    assert select_existing_cases(rows, {"mixture": ["a", "b", "new"]}) == [rows[2], rows[0]]


def test_appendix_separates_revisions_and_omits_targets():
    rows = [make_measurement("a"), make_measurement("b", "abc1234", baseline="limit")]
    _, old_table, new_table = pages.render_appendix(rows).split("at revision ")
    assert old_table.startswith("0.1.0") and "**0.5×**" in old_table
    assert new_table.startswith("abc1234") and "b workload" in new_table
    assert "77" not in old_table and "limit" not in new_table and "×" not in new_table


def test_summary_names_revision_of_each_row():
    rows = [pages.SummaryRow(case, "mixture", f"{case} workload") for case in "ab"]
    measurements = [make_measurement("a"), make_measurement("b", "abc1234")]
    table = pages.render_summary(measurements, rows, ["workload"])
    assert "| a | 0.1.0 |\n| b | abc1234 |\n" in table


def test_summary_rejects_missing_row():
    with pytest.raises(LookupError, match="0 stored results"):
        pages.render_summary([make_measurement("a")], [pages.SummaryRow("", "mixture", "b")], [])
