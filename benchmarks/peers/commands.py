"""The command line's process time, against minimal scripts that bound it from below."""

import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
from sklearn.datasets import make_blobs

from .timing import BenchmarkResult, Case, measure_once

EXECUTABLE = str(Path(sys.executable).with_name("clusterlab"))
READ_FIT_WRITE_SCRIPT = """
import sys, pandas
from clusterlab.algorithms import GaussianMixture
frame = pandas.read_csv(sys.argv[1])
frame["cluster"] = GaussianMixture(5, random_state=0).fit_predict(frame.to_numpy())
frame.to_csv(sys.argv[2], index=False)
"""


def measure_command(command: list[str], **variables: str) -> float:
    """Return the seconds that `command` takes, with `variables` added to its environment."""
    options: dict[str, Any] = {"capture_output": True, "env": os.environ | variables}
    return measure_once(lambda: subprocess.run(command, check=True, **options))[0]


def measure_interleaved(commands: list[list[str]], n_rounds: int) -> list[float]:
    """Return each command's median time in seconds. Interleaving spreads noise over all."""
    rounds = [list(map(measure_command, commands)) for _ in range(n_rounds)]
    return [median(durations) for durations in zip(*rounds, strict=True)]


def write_points_csv(path: str, X: np.ndarray) -> None:
    column_names = [f"x{index}" for index in range(X.shape[1])]
    pyarrow.csv.write_csv(pa.table(list(np.ascontiguousarray(X.T)), column_names), path)


def write_blobs_csv(path: str, n_rows: int, n_columns: int) -> None:
    write_points_csv(path, make_blobs(n_rows, n_columns, centers=5, random_state=0)[0].round(4))


def benchmark_startup() -> Iterator[BenchmarkResult]:
    commands = [[EXECUTABLE, "--help"], [sys.executable, "-c", "import typer"]]
    seconds, baseline_seconds = measure_interleaved(commands, 9)
    yield BenchmarkResult("`--help`", seconds, "importing Typer", baseline_seconds, 3, "overhead")


def benchmark_small_file() -> Iterator[BenchmarkResult]:
    with TemporaryDirectory() as directory:
        input_path, output_path = f"{directory}/in.csv", f"{directory}/out.csv"
        write_blobs_csv(input_path, 1000, 4)
        command = [EXECUTABLE, "cluster", input_path, "--out", output_path]
        commands = [command, [*command, "--method", "ap"]]
        measure_interleaved(commands, 1)  # Compile the kernels.
        baseline_command = [sys.executable, "-c", "import pandas, sklearn"]
        *durations, baseline_seconds = measure_interleaved([*commands, baseline_command], 5)
    for option, seconds in zip(("no option", "`--method ap`"), durations, strict=True):
        yield BenchmarkResult(
            f"`cluster`, 1,000 × 4, {option}",
            seconds,
            "importing pandas and scikit-learn",
            baseline_seconds,
            target=1.5,
            goal="overhead",
        )


def benchmark_empty_cache() -> Iterator[BenchmarkResult]:
    """Time the first command after an install."""
    with TemporaryDirectory() as directory:
        write_blobs_csv(input_path := f"{directory}/in.csv", 1000, 4)
        command = [EXECUTABLE, "cluster", input_path, "--out", f"{directory}/out.csv"]
        seconds = median(
            measure_command(command, NUMBA_CACHE_DIR=f"{directory}/{index}") for index in range(3)
        )
    yield BenchmarkResult(
        "`cluster`, 1,000 × 4, empty kernel cache", seconds, "the limit", 5, 1, "overhead"
    )


def benchmark_million_rows() -> Iterator[BenchmarkResult]:
    for n_columns in (2, 8):
        with TemporaryDirectory() as directory:
            input_path, output_path = f"{directory}/in.csv", f"{directory}/out.csv"
            write_blobs_csv(input_path, 1_000_000, n_columns)
            command = [EXECUTABLE, "cluster", input_path, "--method", "em", "--out", output_path]
            measure_command(command)  # Compile the kernels.
            script = [sys.executable, "-c", READ_FIT_WRITE_SCRIPT, input_path, output_path]
            seconds, baseline_seconds = measure_interleaved([command, script], 3)
        yield BenchmarkResult(
            f"`cluster --method em`, 1,000,000 × {n_columns} CSV",
            seconds,
            "pandas' read and write, and the fit",
            baseline_seconds,
            target=1.3,
            goal="overhead",
            note="ours also finds k, probabilities and the silhouette",
        )


CASES: dict[str, Case] = {
    "start": benchmark_startup,
    "small": benchmark_small_file,
    "first": benchmark_empty_cache,
    "million": benchmark_million_rows,
}
