"""Which stored results a plan reuses, and which it reruns."""

from pathlib import Path

import numpy as np
import pytest

from clusterlab.harness.registry import METHODS
from clusterlab.harness.workflow import experiments
from clusterlab.harness.workflow.fingerprints import PACKAGE_ROOT
from clusterlab.harness.workflow.plan import Plan, RunContext
from clusterlab.harness.workflow.store_files import (
    read_json,
    write_arrays,
    write_json,
    write_record,
)


def create_plan(config, directory, n_threads=2):
    return Plan(config, RunContext(directory, directory, directory / "out", ""), n_threads, [])


@pytest.fixture
def make_plan(tmp_path):
    def make_plan(*methods, n=100, n_threads=2, **limits):
        experiment = {"data": {"generator": "uniform-square", "n": n}, "methods": methods}
        config = {"limits": {"seconds": 10} | limits, "experiments": {"e": experiment}}
        return create_plan(config, tmp_path, n_threads)

    return make_plan


def store_results(plan, *statuses):
    for job, status in zip(plan.pending_jobs, statuses, strict=True):
        limits = job.run.limits.resolve_for_machine()
        record = {"status": status, "seconds": 2, "peak_mb": 1000, "threads": plan.n_threads}
        record |= {"time_limit": limits.seconds, "memory_limit_mb": limits.memory_mb}
        path = plan.run_context.result_directory / "store" / "runs" / f"{job.name}.json"
        write_arrays(path.with_suffix(".npz"), {"labels": np.zeros(1)})
        write_record(path, record)


def get_pending_methods(plan):
    return [job.run.method for job in plan.pending_jobs]


def get_pending_sizes(plan):
    return [job.run.dataset.n_samples for job in plan.pending_jobs]


def test_plan_reruns_changed_params_or_data(make_plan):
    store_results(make_plan("lap", "ap"), "ok", "not converged")
    assert get_pending_methods(make_plan("ap", {"method": "lap", "variant": "renamed"})) == []
    changed_entry = {"method": "lap", "params": {"damping": 0.9}}
    assert get_pending_methods(make_plan(changed_entry, "ap")) == ["lap"]
    assert get_pending_methods(make_plan("lap", "ap", n=101)) == ["lap", "ap"]


def test_plan_retries_failed_run(make_plan):
    for status in ("failed", "failed", "ok"):
        store_results(make_plan("lap"), status)
    assert get_pending_methods(make_plan("lap")) == []


@pytest.mark.parametrize(
    ("status", "key"), [("time limit", "seconds"), ("memory limit", "memory_mb")]
)
def test_plan_reruns_limited_after_limit_increase(make_plan, status, key):
    sizes, limit = [100, 200, 300], {key: 1100}
    store_results(make_plan("lap", n=sizes, **limit), "ok", status, "skipped")
    assert get_pending_methods(make_plan("lap", n=sizes, **limit)) == []
    assert get_pending_sizes(make_plan("lap", n=sizes, **{key: 1200})) == [200, 300]
    assert get_pending_sizes(make_plan("lap", n=[100, 300], **limit)) == [300]


def test_plan_names_independent_of_machine_memory(make_plan, monkeypatch):
    plans = []
    for total_memory in (10**9, 10**11):
        monkeypatch.setattr(experiments, "get_total_memory", lambda size=total_memory: size)
        plans.append(make_plan("lap", "ap"))
    assert list(plans[0].jobs) == list(plans[1].jobs)
    assert plans[0].versions == plans[1].versions
    store_results(plans[1], "ok", "memory limit")
    for total_memory, expected_methods in (10**9, []), (10**12, ["ap"]):
        monkeypatch.setattr(experiments, "get_total_memory", lambda size=total_memory: size)
        assert get_pending_methods(make_plan("lap", "ap")) == expected_methods


def test_plan_separates_thread_counts(make_plan):
    for n_threads in (1, 2):
        store_results(make_plan("lap", n_threads=n_threads), "ok")
    for n_threads in (1, 2):
        (job,) = make_plan("lap", n_threads=n_threads).jobs.values()
        assert job.record["threads"] == n_threads


@pytest.mark.parametrize("suffix", ["json", "npz"])
@pytest.mark.parametrize("size", [0, 50, -1])
def test_plan_names_and_reruns_damaged_file(make_plan, tmp_path, suffix, size):
    store_results(make_plan("lap"), "ok")
    path = next(tmp_path.rglob(f"runs/*.{suffix}"))
    path.write_bytes(path.read_bytes()[:size])
    plan = make_plan("lap")
    assert plan.damage_notices == [f"{path} is damaged, and will be computed again."]
    store_results(plan, "ok")
    plan = make_plan("lap")
    assert plan.pending_jobs == plan.damage_notices == []


def test_plan_rejects_later_format(make_plan, tmp_path):
    store_results(make_plan("lap"), "ok")
    path = next(tmp_path.rglob("runs/*.json"))
    write_json(path, read_json(path) | {"format_version": 99})
    with pytest.raises(ValueError, match=r"format_version=99, .* upgrade it"):
        make_plan("lap")


def test_dataset_load_rejects_changed_file(tmp_path):
    np.save(tmp_path / "a.npy", np.eye(3))
    config = {"experiments": {"e": {"data": {"file": "a.npy"}, "methods": ["lap"]}}}
    (job,) = create_plan(config, tmp_path).pending_jobs
    np.save(tmp_path / "a.npy", np.eye(4))
    with pytest.raises(ValueError, match=r"a\.npy has changed since the workflow started"):
        job.run.dataset.load()


def test_plan_reruns_finished_over_new_limit(make_plan):
    store_results(make_plan("lap"), "ok")
    assert get_pending_methods(make_plan("lap", seconds=3)) == []
    assert get_pending_methods(make_plan("lap", seconds=1)) == ["lap"]


def test_plan_reruns_missing_labels_file(make_plan, tmp_path):
    store_results(make_plan("lap"), "ok")
    next(tmp_path.rglob("runs/*.npz")).unlink()
    assert get_pending_methods(make_plan("lap")) == ["lap"]


def test_plan_shares_runs_between_experiments(tmp_path):
    data = {"generator": "uniform-square", "n": 100}
    sections = {
        "a": {"data": data, "methods": ["lap"]},
        "b": {"data": data, "methods": ["lap", "ap"]},
    }
    plan = create_plan({"experiments": sections}, tmp_path)
    assert (len(plan.assignments), len(plan.jobs), len(plan.batches)) == (3, 2, 1)
    run_ids = [row.columns["run_id"] for row in plan.rows]
    assert run_ids[0] == run_ids[1] != run_ids[2]


def test_plan_reruns_changed_user_dependency(make_plan, tmp_path):
    (tmp_path / "my_helper.py").write_text("STEP = 1")
    (tmp_path / "dependent_method.py").write_text(
        "import my_helper\nclass MyMethod:\n  def fit(self, X): ..."
    )
    store_results(make_plan("dependent_method.MyMethod", "lap"), "ok", "ok")
    assert get_pending_methods(make_plan("dependent_method.MyMethod", "lap")) == []
    (tmp_path / "my_helper.py").write_text("STEP = 2")
    assert get_pending_methods(make_plan("dependent_method.MyMethod", "lap")) == [
        "dependent_method.MyMethod"
    ]
    assert not (tmp_path / "__pycache__").exists()


AP_FAMILY = {"ap", "lap", "fsap", "fap", "dlap-spark", "ap-hadoop"}
TEXTBOOK_AP = {"textbook-lap", "textbook-fsap", "textbook-fap", "textbook-dlap"}
DISTRIBUTED = {"dlap-spark", "ap-hadoop", "textbook-dlap"}


@pytest.mark.parametrize(
    ("filename", "expected_methods", "expected_rules"),
    [
        ("algorithms/affinity/fap.py", {"fap"}, {"collect"}),
        # The search for a baseline's preference is a fit of ap.
        ("algorithms/affinity/messages.py", AP_FAMILY | TEXTBOOK_AP | {"sklearn-ap"}, {"collect"}),
        ("algorithms/affinity/textbook/equations.py", TEXTBOOK_AP, {"collect"}),
        ("algorithms/affinity/hadoop/mapper.py", {"ap-hadoop"}, {"collect"}),
        ("algorithms/jvm/spark_workers.py", {"dlap-spark", "textbook-dlap"}, {"collect"}),
        ("algorithms/jvm/shipping.py", DISTRIBUTED, {"collect"}),
        ("algorithms/mixture/pca_em.py", {"pca-em"}, {"collect"}),
        ("datasets/generators.py", set(METHODS), {"collect"}),
        ("algorithms/silhouette/score.py", set(), {"score", "collect"}),
        ("harness/scoring.py", set(), {"score", "collect"}),
        ("harness/workflow/rules/score.py", set(), {"score", "collect"}),
        ("harness/workflow/rules/collect.py", set(), {"collect"}),
        ("harness/workflow/rules/report.py", set(), {"report"}),
        ("utils/atomic.py", DISTRIBUTED, {"score", "collect", "report"}),
        ("reports/build.py", set(), {"report"}),
        ("harness/registry.py", set(), set()),
    ],
)
def test_plan_reruns_changed_source(
    make_plan, monkeypatch, filename, expected_methods, expected_rules
):
    old_plan = make_plan(*METHODS)
    store_results(old_plan, *["ok"] * len(METHODS))
    edited_path, read_bytes = PACKAGE_ROOT / filename, Path.read_bytes
    assert edited_path.is_file()
    monkeypatch.setattr(
        Path, "read_bytes", lambda path: read_bytes(path) + (b"\n" if path == edited_path else b"")
    )
    new_plan = make_plan(*METHODS)
    assert set(get_pending_methods(new_plan)) == expected_methods
    changed_versions = new_plan.versions.items() - old_plan.versions.items()
    assert {rule for rule, _ in changed_versions} == expected_rules
