"""The manual's job on a real HDFS and YARN; `make test-cluster` runs this test."""

import hashlib
import os
import re
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pyarrow.parquet as pq
import pytest

from clusterlab.algorithms import LAP
from clusterlab.algorithms.jvm.dataframes import column_to_points
from clusterlab.algorithms.jvm.java_runtime import ensure_downloaded, find_java_home
from clusterlab.algorithms.jvm.pyspark_internals import find_spark_home
from clusterlab.benchmarks.minicluster import start_mini_cluster
from clusterlab.benchmarks.peers.spark import write_parquet_input

pytestmark = pytest.mark.cluster

ROOT = Path(__file__).parents[4]
N_POINTS = 1_000_000
# What an administrator would set: the node has Spark's jars, and the driver listens on loopback.
SPARK_DEFAULTS = f"""\
spark.yarn.jars local:{find_spark_home().resolve()}/jars/*
spark.driver.host 127.0.0.1
spark.ui.enabled false
"""


def read_example(first_line):
    """Return the manual's code block that starts with `first_line`."""
    manual = (ROOT / "docs" / "spark-cluster.md").read_text()
    return re.search(rf"```\w+\n({re.escape(first_line)}.*?)```", manual, re.DOTALL)[1]


def start_shell(script, directory, **variables):
    """Start `script` as a user would, with this virtual environment activated."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path} | variables
    return psutil.Popen(["sh", "-ec", script], cwd=directory, env=environment)


def pack_environment(recipe, directory):
    assert start_shell(recipe, directory.parent).wait() == 0
    (directory.parent / "environment.tar").move_into(directory)


@pytest.fixture(scope="module")
def environment_archive():
    """The result of the manual's recipe, kept in the user's cache."""
    recipe = read_example("# Pack the environment.")
    digest = hashlib.sha256(recipe.encode() + (ROOT / "constraints.txt").read_bytes()).hexdigest()
    name = f"spark-environment-{digest[:16]}"
    return ensure_downloaded(name, partial(pack_environment, recipe)) / "environment.tar"


def measure_executors():
    """Map each executor's process id to the resident bytes of its process tree, as YARN counts."""
    sizes = Counter()
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if process.name() == "java" and "--executor-id" in process.cmdline():
                tree = [process, *process.children(recursive=True)]
                if process.parent().name() != "java":  # A JVM that is forking has a copy of itself.
                    sizes[process.pid] = sum(member.memory_info().rss for member in tree)
    return sizes


def test_manual_job_on_yarn_matches_lap(environment_archive, tmp_path):
    write_parquet_input(tmp_path / "points", N_POINTS)
    (tmp_path / "environment.tar").symlink_to(environment_archive)
    (tmp_path / "job.py").write_text(read_example("# job.py"))
    (tmp_path / "spark-defaults.conf").write_text(SPARK_DEFAULTS)
    points = column_to_points(pq.read_table(tmp_path / "points").sort_by("id")["features"], "")
    with ThreadPoolExecutor(1) as executor, start_mini_cluster() as cluster:
        lap_future = executor.submit(LAP(preference=-10, threshold=-10).fit, points)
        create_path = cluster.hadoop.fs.Path
        file_system = cluster.hadoop.fs.FileSystem.get(cluster.conf)
        file_system.copyFromLocalFile(create_path(str(tmp_path / "points")), create_path("/points"))
        peak_sizes, start_time = Counter(), time.monotonic()
        job = start_shell(
            read_example("# Submit the job."),
            tmp_path,
            HADOOP_CONF_DIR=str(cluster.conf_directory),
            JAVA_HOME=str(find_java_home()),
            SPARK_CONF_DIR=str(tmp_path),
            SPARK_LOCAL_IP="127.0.0.1",
        )
        while job.poll() is None:
            peak_sizes |= measure_executors()
            time.sleep(0.25)
        print(
            f"\nOn YARN: {N_POINTS:,} points in {time.monotonic() - start_time:.0f} s; the "
            f"executors' peaks are {[size >> 20 for size in peak_sizes.values()]} MiB"
        )
        assert job.returncode == 0
        file_system.copyToLocalFile(create_path("/clusters"), create_path(str(tmp_path / "output")))
        assert file_system.getContentSummary(create_path("/checkpoints")).getFileCount() == 0
        # The home directory is read-only, so the executors cached their kernels here.
        assert list(cluster.temp_directory.glob("clusterlab-kernels-*/*"))
    assert len(peak_sizes) == 2, "YARN replaced an executor"
    table = pq.read_table(tmp_path / "output").sort_by("id")
    lap = lap_future.result()
    assert np.array_equal(table["id"], np.arange(N_POINTS))
    assert np.array_equal(table["cluster"], lap.labels_)
    print(f"LAP's {len(lap.cluster_centers_indices_):,} clusters, after {lap.n_iter_} iterations")
