"""The profiles match the papers' settings, and edited experiments are not treated as theirs."""

import math

import pytest

from clusterlab.reports.compose import compose_report
from clusterlab.reports.papers.experiments import is_paper_experiment
from clusterlab.reports.papers.lu_cao.metrics import compute_neighbor_count
from clusterlab.reports.papers.lu_cao.tables import DISTRIBUTED_METHODS, SINGLE_MACHINE_METHODS
from clusterlab.reports.papers.published import get_bhih_values, load_lu_cao_rows
from clusterlab.reports.query import RunSet
from clusterlab.reports.records import read_runs

METHODS = SINGLE_MACHINE_METHODS | DISTRIBUTED_METHODS


def test_paper_profile_thresholds_give_sqrt_n_neighbors(paper_runs):
    for run in paper_runs:
        if "table" in run["experiment"] and "threshold" in run["params"]:
            assert compute_neighbor_count(run) == pytest.approx(math.sqrt(run["n"]), abs=0.06)


def test_paper_profile_sweep_equal_neighbor_counts(paper_runs):
    sweep_runs = [run for run in paper_runs if run["experiment"] == "lu-cao-pruning"]
    lap_counts, fsap_counts = (
        {compute_neighbor_count(run) for run in sweep_runs if run["method"] == method}
        for method in ("textbook-lap", "textbook-fsap")
    )
    assert lap_counts == fsap_counts == {5, 10, 15, 30, 60}


def test_paper_profile_covers_published_rows(paper_runs):
    planned_runs = {(run["method"], run["n"], run["variant"], run["repeat"]) for run in paper_runs}
    for label, n in load_lu_cao_rows():
        assert (METHODS[label], n, "squared", 0) in planned_runs
    for method in ("ap-hadoop", "dlap-spark", "textbook-dlap"):
        assert (method, 5000, "squared", 2) in planned_runs
    ranks = {
        run["n"]: run["data_params"]["rank"]
        for run in paper_runs
        if run["experiment"] == "bhih-tables"
    }
    assert ranks == get_bhih_values("Reduced dimensions")


def test_paper_profile_has_only_paper_experiments(write_results, paper_runs):
    runs = RunSet.from_frame(read_runs(write_results(paper_runs)))
    assert all(map(is_paper_experiment, runs.group_by("experiment")))


def test_quick_profile_subset_of_paper_profile(profile_rows):
    quick_keys, paper_keys = (
        {(row.experiment, row.variant, row.run.key) for row in profile_rows[name]}
        for name in ("quick", "paper")
    )
    assert quick_keys < paper_keys


@pytest.mark.parametrize(
    "changes",
    [
        {"method": "sklearn.cluster.Birch"},
        {"dataset": "mine.csv", "n": 7},
        {"params": {"preference": -10, "metric": "sqeuclidean", "n_neighbors": 5}},
        {"params": {"preference": -20}, "n": 7},
    ],
)
def test_edited_experiment_gets_generic_section(write_results, quick_runs, changes):
    report = compose_report(write_results([*quick_runs, quick_runs[0] | changes]))
    table_names = {table.name for table in report.tables}
    assert "lu-cao-table-1" not in table_names
    assert "lu-cao-table-2" in table_names
    assert table_names & {"experiment-1", "experiment-1-1"}
