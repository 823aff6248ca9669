import os

import numpy as np
import pytest
from numba import njit

from clusterlab.algorithms.common import threads
from clusterlab.algorithms.silhouette import pairwise
from clusterlab.harness.commands import cluster_startup


def test_cluster_imports_no_pandas(project):
    X = np.random.default_rng(0).random((30, 2))
    arguments = "cluster", "a.csv", "--out", "b.xlsx", "--plot", "b.svg", "--label-column", "3"
    np.savetxt(project.directory / "a.csv", np.c_[X, X[:, 0] > 0.5], delimiter=",")
    process = project.run_command(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    modules = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "pyarrow.lib" in modules and "pandas.core" not in modules


def test_cluster_nanosecond_column(project):
    X = np.random.default_rng(0).random((30, 2))
    times = np.arange(1, 31).astype("datetime64[ns]")
    np.savez(project.directory / "a.npz", x=X[:, 0], y=X[:, 1], time=times)
    process = project.run_command("cluster", "a.npz", "--method", "ap", "--out", "b.xlsx")
    assert "b.xlsx" in process.stdout


@pytest.mark.parametrize(("n_threads", "expected_process_count"), [(1, 0), (2, 1)])
def test_compile_in_background_process_lifetime(monkeypatch, n_threads, expected_process_count):
    processes, start_process = [], cluster_startup.Popen

    def record_process(*arguments, **options):
        processes.append(start_process(*arguments, **options))
        return processes[-1]

    monkeypatch.setattr(cluster_startup, "Popen", record_process)
    monkeypatch.setattr(threads, "get_requested_threads", lambda: n_threads)
    with cluster_startup.compile_in_background():
        assert not processes
        assert njit(lambda: 1)() + njit(lambda: 2)() == 3
    assert len(processes) == expected_process_count
    assert all(process.returncode is not None for process in processes)


def test_compile_kernels():
    """The background process discards its errors, so only this test would report one."""
    cluster_startup.compile_kernels()
    assert pairwise._accumulate_tile.signatures
