"""Synthetic records for the profiles' runs, with values that support every claim of the papers."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml

from clusterlab.harness.workflow.experiments import expand_config
from clusterlab.reports.build import build_report
from clusterlab.reports.papers.bhih.metrics import RULE_NAMES
from clusterlab.reports.papers.published import get_published_lap_values
from clusterlab.reports.records import FORMAT_VERSION, RunStatus, write_records

PROJECT_ROOT = Path(__file__).parents[2]
MICROSECONDS_PER_POINT = {
    "lap": 0.1,
    "textbook-lap": 1,
    "dlap-spark": 10,
    "textbook-dlap": 20,
    "ap-hadoop": 50,
    "textbook-em": 100,
}
PARTITION_WORK = {count: 1 / count for count in (1, 2, 4, 8, 16)}
DEFAULT_RECORD = {
    "format_version": FORMAT_VERSION,
    "experiment": "mine",
    "method": "ap",
    "variant": "",
    "n": 100,
    "repeat": 0,
    "status": RunStatus.OK,
}
# Each needs escaping in at least one output format.
SPECIAL_NAMES = [
    "<script>document.title='run'</script>",
    '=HYPERLINK("x")',
    r"$\frac{a}$ 50% & #1 ~^",
    "_[a](b) | *c* `d`\n\x0b{{ 7*7 }}",
    "Größe 数据",
    "NA",
]


def make_synthetic_record(row):
    run, n, params = row.run, row.run.dataset.n_samples, row.run.params
    n_workers = 2 if params.get("master") == "local[*]" else 1
    seconds = (
        MICROSECONDS_PER_POINT.get(run.method, 2) * n * (1 + run.seed / 100) * 1e-6 / n_workers
    )
    record = {
        "experiment": row.experiment,
        "method": run.method,
        "variant": row.variant,
        "dataset": run.dataset.name,
        "n": n,
        "d": run.dataset.n_features,
        "k": row.k,
        "repeat": run.seed,
        "params": params,
        "data_params": run.dataset.params,
        "seconds": seconds,
        "phase_seconds": {"iterations": seconds},
        "iterations": min(20, params.get("max_iter", 20)),
        "time_limit": run.limits.seconds,
        "cores": 2,
        "silhouette": 0.5 + (100 / n if run.method == "em" else 0),
    }
    if row.experiment.startswith("lu-cao"):
        is_lossy = run.method.endswith("fsap")
        similarity = -2.04 * n * (1.1 if is_lossy else 1)
        return record | {
            "clusters": get_published_lap_values("Cluster").get(n, n // 13),
            "sum_similarity": similarity,
            "net_similarity": similarity,
            "pairs": 30 * n,
            "partition": f"{n}e{run.seed}{is_lossy}",
            "engine": {"ap-hadoop": "local runner", "dlap-spark": "local[2]"}.get(run.method),
            "disk_mb": 10,
            "diagnostics": {"edges": PARTITION_WORK, "seconds": PARTITION_WORK},
        }
    if row.experiment == "bhih-memory":
        return record | {"status": RunStatus.MEMORY_LIMIT, "seconds": None}
    scores = {"silhouette_squared": 0.5, "ari": 0.9, "nmi": 0.9, "clusters": row.k}
    diagnostics = dict.fromkeys(RULE_NAMES, 50)
    return record | scores | {"moved": n // 10, "dimensions": 50, "diagnostics": diagnostics}


def write_result_directory(directory, runs, plotted_runs=()):
    """Write `runs` on top of DEFAULT_RECORD, and random points for each of `plotted_runs`."""
    rng = np.random.default_rng(0)
    pictures = []
    for run in plotted_runs:
        record = DEFAULT_RECORD | run
        coordinates = rng.uniform(0, 30, (record["n"], 2)).tolist()
        points = [(x, y, index % 5, int(index < 5)) for index, (x, y) in enumerate(coordinates)]
        pictures.append((record, points))
    write_records(directory, [DEFAULT_RECORD | run for run in runs], pictures)
    return directory


@pytest.fixture
def write_results(tmp_path):
    """Return a function that writes records to a temporary result directory, and returns it."""
    return lambda runs, plotted_runs=(), name="results": write_result_directory(
        tmp_path / name, runs, plotted_runs
    )


@pytest.fixture(scope="session")
def profile_rows():
    paths = {name: PROJECT_ROOT / "config" / f"{name}.yaml" for name in ("quick", "paper")}
    return {
        name: expand_config(yaml.safe_load(path.read_text(encoding="utf-8")), [path.parent])
        for name, path in paths.items()
    }


@pytest.fixture
def paper_runs(profile_rows):
    return [make_synthetic_record(row) for row in profile_rows["paper"]]


@pytest.fixture
def quick_runs(profile_rows):
    return [make_synthetic_record(row) for row in profile_rows["quick"]]


@pytest.fixture(scope="session")
def paper_report(profile_rows, tmp_path_factory):
    runs = [make_synthetic_record(row) for row in profile_rows["paper"]]
    plotted_runs = [make_synthetic_record(row) for row in profile_rows["paper"] if row.has_picture]
    directory = write_result_directory(tmp_path_factory.mktemp("paper"), runs, plotted_runs)
    return build_report(directory).parent


@pytest.fixture(scope="session")
def many_datasets_report(tmp_path_factory):
    """A report of 8 methods on 50 datasets, of which the first has a picture."""
    rng = np.random.default_rng(0)
    runs = [
        {"dataset": f"suite/dataset_{index}.csv", "method": f"my_package:Estimator{rank}"}
        | {"repeat": repeat, "seconds": rng.lognormal(-rank), "ari": rng.uniform(0, 1 / rank)}
        for index in range(50)
        for rank in range(1, 9)
        for repeat in range(2)
    ]
    runs[0]["run_id"] = "first"
    directory = tmp_path_factory.mktemp("many-datasets")
    return build_report(write_result_directory(directory, runs, runs[:1])).parent


@pytest.fixture(scope="session")
def special_names():
    return SPECIAL_NAMES


@pytest.fixture(scope="session")
def special_names_report(tmp_path_factory):
    """A report in which each special name is a method, a parameter, a command and a cause."""
    runs = [
        {"experiment": experiment, "method": name, "dataset": experiment, "command": name}
        | {"seconds": 1 + index, "silhouette": index / 10, "params": {name: name}}
        for experiment in SPECIAL_NAMES[:2]
        for index, name in enumerate(SPECIAL_NAMES)
    ]
    failed_runs = [
        run | {"n": 200, "status": RunStatus.FAILED, "cause": run["method"]} for run in runs
    ]
    directory = tmp_path_factory.mktemp("special-names")
    return build_report(write_result_directory(directory, runs + failed_runs, runs[2:3])).parent


@pytest.fixture(scope="session")
def published_results():
    directory = PROJECT_ROOT / "reports" / "latest"
    if not directory.exists():
        pytest.skip("reports/latest is missing: docs/reproducing.md says how to generate it")
    return directory


@pytest.fixture(scope="session")
def published_report(published_results):
    return published_results / "report"


@pytest.fixture(scope="session")
def find_executable():
    """Return a function that finds the first of `names` on PATH, or else skips (fails in CI)."""

    def find_first_executable(*names):
        for name in names:
            if path := shutil.which(name):
                return path
        abort_test = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        return abort_test(f"{names[0]} is not installed")

    return find_first_executable
