"""Every local estimator on real data: the command and the workflow, against Python.

The design is fractional: each estimator, kind of data and size occurs, but not each combination.
"""

import csv
import json
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from ...harness.auto_params import Task, resolve_params
from ...harness.registry import build_estimator
from ...harness.scoring import estimate_silhouette
from .commands import EXECUTABLE, measure_command, write_points_csv
from .inputs import load_cities, load_pixels, load_text_embeddings, load_uci_digits
from .timing import BenchmarkResult, Case, measure_median_time

# What a user would write instead of the command. Its arguments are a method, its parameters as
# JSON, and two paths.
PYTHON_SCRIPT = """
import json, sys, pandas
from clusterlab.harness.registry import build_estimator
estimator = build_estimator(sys.argv[1], json.loads(sys.argv[2]), 0)
frame = pandas.read_csv(sys.argv[3])
frame["cluster"] = estimator.fit_predict(frame.to_numpy())
frame.to_csv(sys.argv[4], index=False)
"""
# The affinity propagation methods keep their default preference.
PARAMS_BY_METHOD: dict[str, dict[str, Any]] = {
    **{method: {} for method in ("ap", "lap", "fsap", "fap")},
    **{method: {"n_clusters": 20} for method in ("kmedoids", "em", "pca-em")},
}


class Workload(NamedTuple):
    name: str
    load: Callable[[int], np.ndarray]
    n_rows: int
    methods: tuple[str, ...]


USUAL_WORKLOADS = (
    Workload("pixels", load_pixels, 500, ("ap", "fsap")),
    Workload("UCI digits", load_uci_digits, 1797, ("lap", "pca-em")),
)
TENFOLD_WORKLOADS = (
    Workload("text embeddings", load_text_embeddings, 5000, ("ap", "fap")),
    Workload("cities", load_cities, 50_000, ("kmedoids", "em")),
)


def format_param_options(params: dict[str, Any], prefix: str = "") -> list[str]:
    return [f"--param={prefix}{name}={value}" for name, value in params.items()]


def compile_kernels(method: str, X: np.ndarray) -> None:
    """Fill the kernel cache for the fits of `method` and for the command's summary."""
    task, params = Task(X), PARAMS_BY_METHOD[method]
    for fit_params in (params, resolve_params(method, params, task).params):
        labels = build_estimator(method, fit_params, 0).fit_predict(X)
    estimate_silhouette(X, labels)
    task.has_distinct_groups()


def compare_command(title: str, method: str, input_path: str) -> BenchmarkResult:
    """Compare the process time of ``clusterlab cluster`` with that of `PYTHON_SCRIPT`."""
    params, output_path = PARAMS_BY_METHOD[method], f"{input_path}.out.csv"
    command = [EXECUTABLE, "cluster", input_path, "--method", method, "--out", output_path]
    command += ["--no-standardize", *format_param_options(params)]
    script = [sys.executable, "-c", PYTHON_SCRIPT, method, json.dumps(params)]
    return BenchmarkResult(
        f"`cluster --method {method}`, {title}",
        measure_command(command),
        "a Python script with pandas",
        measure_command([*script, input_path, output_path]),
        target=2,
        goal="overhead",
        note="ours also selects the covariance type" if method == "em" else "",
    )


def compare_workflow(
    title: str, methods: tuple[str, ...], X: np.ndarray, input_path: str
) -> BenchmarkResult:
    """Compare the fit times that ``clusterlab compare`` records with the same fits in Python."""
    result_directory = Path(f"{input_path}.results")
    command = [EXECUTABLE, "compare", input_path, "--methods", ",".join(methods), "--repeats=1"]
    command += ["--no-standardize", "--out", str(result_directory)]
    for method in methods:
        command += format_param_options(PARAMS_BY_METHOD[method], f"{method}.")
    command_seconds = measure_command(command)
    workflow_seconds = python_seconds = 0.0
    with (result_directory / "runs.csv").open(encoding="utf-8") as file:
        for record in csv.DictReader(file):
            estimator = build_estimator(record["method"], json.loads(record["params"]), 0)
            python_seconds += measure_median_time(partial(estimator.fit, X), 0.3)[0]
            workflow_seconds += float(record["seconds"])
    return BenchmarkResult(
        f"`compare`'s fits of {', '.join(methods)}, {title}",
        workflow_seconds,
        "the same fits in Python",
        python_seconds,
        target=1.3,
        goal="overhead",
        note=f"{command_seconds:.1f} s with the scores and the report",
    )


def benchmark_workloads(workloads: tuple[Workload, ...]) -> Iterator[BenchmarkResult]:
    for name, load, n_rows, methods in workloads:
        X = load(n_rows).astype(float)  # The dtype in which a CSV file is read.
        title = f"{name}, {n_rows:,} × {X.shape[1]}"
        with TemporaryDirectory() as directory:
            write_points_csv(input_path := f"{directory}/in.csv", X)
            for method in methods:
                compile_kernels(method, X)
                yield compare_command(title, method, input_path)
            yield compare_workflow(title, methods, X, input_path)


CASES: dict[str, Case] = {
    "usual": partial(benchmark_workloads, USUAL_WORKLOADS),
    "tenfold": partial(benchmark_workloads, TENFOLD_WORKLOADS),
}
