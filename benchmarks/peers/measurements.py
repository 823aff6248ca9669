"""The data file of published measurements: one JSON object per line, for each benchmark result."""

import json
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...utils.atomic import write_file_atomically
from .timing import BenchmarkResult

DATA_PATH = Path(__file__).with_name("measurements.jsonl")


class Measurement(NamedTuple):
    """A result, the case that yielded it, and the code and machine that it was measured on."""

    suite: str
    case: str
    revision: str
    environment: str
    result: BenchmarkResult


def get_revision() -> str:
    """Return the commit, with "-dirty" if Python source differs. Generated files do not count."""
    git = ["git", "--no-optional-locks", "-C", str(Path(__file__).parents[2])]
    commit = subprocess.check_output([*git, "rev-parse", "--short", "HEAD"], text=True).strip()
    changes = subprocess.check_output([*git, "status", "--porcelain", "*.py"])
    return f"{commit}-dirty" if changes else commit


def read_measurements(path: Path = DATA_PATH) -> list[Measurement]:
    records = map(json.loads, path.read_text("utf-8").splitlines())
    return [
        Measurement(**record | {"result": BenchmarkResult(**record["result"])})
        for record in records
    ]


def write_measurements(measurements: Iterable[Measurement], path: Path = DATA_PATH) -> None:
    records = (row._asdict() | {"result": asdict(row.result)} for row in measurements)
    lines = (json.dumps(record, ensure_ascii=False, default=np.generic.item) for record in records)
    with write_file_atomically(path) as temporary_path:
        temporary_path.write_text("".join(f"{line}\n" for line in lines), "utf-8")


def replace_case(
    measurements: Iterable[Measurement], suite: str, case: str, replacements: Iterable[Measurement]
) -> list[Measurement]:
    return [*(row for row in measurements if (row.suite, row.case) != (suite, case)), *replacements]


def select_existing_cases(
    measurements: Sequence[Measurement], case_names: Mapping[str, Iterable[str]]
) -> list[Measurement]:
    """Return the rows of the cases that `case_names` lists for each suite, in that order."""
    return [
        row
        for suite, cases in case_names.items()
        for case in cases
        for row in measurements
        if (row.suite, row.case) == (suite, case)
    ]
