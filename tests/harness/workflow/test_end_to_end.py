"""The complete workflow on a small config, with every method including Spark and Hadoop."""

import shutil
import sys

import numpy as np
import pytest
from sklearn.base import clone

from clusterlab.datasets.generators import make_latent_mixture
from clusterlab.harness.registry import METHODS, build_estimator, get_parameter_names
from clusterlab.harness.workflow.fingerprints import PACKAGE_ROOT
from clusterlab.reports.records import read_pictures, read_runs

DATA_PARAMS = {"n_features": 2, "n_components": 3, "separation": 20}
POINTS, TRUE_LABELS = make_latent_mixture(30, 0, **DATA_PARAMS)


def get_test_params(method):
    if "damping" in get_parameter_names(method):
        return {"preference": -60, "damping": 0.5, "convergence_iter": 4, "max_iter": 20}
    return {"n_clusters": 3}


@pytest.fixture(scope="module")
def finished_project(shared_project):
    data = {"generator": "latent-mixture", "n": len(POINTS), "params": DATA_PARAMS}
    methods = [
        {"method": name, "params": get_test_params(name), "picture": True} for name in METHODS
    ]
    custom_entry = {
        "method": "custom_methods.MedianSplit",
        "params": {"behavior": "report_false_scores", "min_samples": 0},
    }
    shared_project.write_config(
        {"experiments": {"tiny": {"data": data, "methods": [*methods, custom_entry]}}}
    )
    shared_project.stdout = shared_project.run_command().stdout
    return shared_project


@pytest.fixture
def runs(finished_project):
    return read_runs(finished_project.result_directory).set_index("method")


@pytest.mark.parametrize("method", METHODS)
def test_method_contract(runs, method):
    run = runs.loc[method]
    assert (run["status"], run["n"], run["d"]) == ("ok", 30, 2)
    assert min(run["seconds"], run["peak_mb"], run["iterations"]) > 0
    assert run["clusters"] == 3
    assert run["ari"] > 0.5
    assert run["silhouette"] > 0.5
    estimator = clone(build_estimator(method, get_test_params(method), seed=0))
    assert estimator.random_state == 0
    if METHODS[method].is_distributed:
        assert run["engine"]
        assert run["startup_seconds"] > 0
        columns = ["partition", "iterations", "net_similarity"]
        local_method = "textbook-lap" if method == "textbook-dlap" else "lap"
        assert run[columns].tolist() == runs.loc[local_method, columns].tolist()
        assert run["disk_mb"] > 0
        return
    points = POINTS.copy()
    assert estimator.fit(points) is estimator
    assert np.array_equal(points, POINTS)
    assert estimator.n_iter_ == run["iterations"]
    if hasattr(estimator, "sum_similarity_"):
        assert run["sum_similarity"] == pytest.approx(estimator.sum_similarity_)
        # K-medoids with a fixed K has no preference, so its objective is not comparable with AP's.
        expected = np.nan if estimator.preference_ is None else estimator.net_similarity_
        assert run["net_similarity"] == pytest.approx(expected, nan_ok=True)


def test_scores_ignore_reported_values(runs):
    run = runs.loc["custom_methods.MedianSplit"]
    assert run["sum_similarity"] < -100
    assert run["net_similarity"] == pytest.approx(run["sum_similarity"] - 2)


def test_partition_scores_cached(finished_project, runs):
    cached_scores = finished_project.get_mtimes("store/partitions/*")
    assert len(cached_scores) == runs["partition"].nunique() < len(runs)


def test_record_provenance_without_paths(finished_project, runs):
    run = runs.loc["lap"]
    assert run["command"] == "clusterlab reproduce --profile trial.yaml"
    assert run["versions"]["numpy"] == np.__version__
    assert run["seed"] == 0
    assert run["params"] == get_test_params("lap")
    assert run["data_params"] == DATA_PARAMS
    assert run["hardware"]
    assert run["threads"] >= 1
    text = (finished_project.result_directory / "runs.csv").read_text()
    for directory in (finished_project.directory, PACKAGE_ROOT, sys.prefix):
        assert f"{directory}/" not in text


def test_workflow_output_and_cleanup(finished_project):
    lines = finished_project.stdout.splitlines()
    assert sum(line.startswith("[") for line in lines) == len(METHODS) + 1
    assert lines[-1] == f"Report: {finished_project.report_path}"
    assert (finished_project.result_directory / "report" / "README.md").exists()
    pictures = read_pictures(finished_project.result_directory)
    assert pictures["true_label"].tolist() == TRUE_LABELS.tolist() * len(METHODS)
    assert not finished_project.get_mtimes("store/data/*")
    names = {path.name for path in finished_project.directory.iterdir()}
    assert names == {"trial.yaml", "custom_methods.py", "results"}


def test_workflow_rerun_is_noop(finished_project):
    old_mtimes = finished_project.get_mtimes()
    assert finished_project.run_command().stdout.splitlines()[-1].startswith("Report: ")
    assert finished_project.get_mtimes() == old_mtimes


def test_snakemake_cli_reports(finished_project):
    """Plain `snakemake` rebuilds a deleted report, and `snakemake --report` builds its own."""
    project = finished_project
    old_mtimes = project.get_mtimes("store/runs/*") | project.get_mtimes("runs.csv")
    shutil.rmtree(project.report_path.parent)
    stdout = project.run_snakemake().stdout
    assert stdout.splitlines()[-1] == f"Report: {project.report_path}"
    assert project.get_mtimes("store/runs/*") | project.get_mtimes("runs.csv") == old_mtimes
    snakemake_report = project.directory / "snakemake.html"
    project.run_snakemake("--report", snakemake_report)
    assert "runs.csv" in snakemake_report.read_text()
