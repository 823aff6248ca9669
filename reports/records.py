"""The record schema, and reading and writing a result directory's runs.csv and pictures.csv."""

import csv
import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum
from itertools import zip_longest
from pathlib import Path
from typing import Any, TypedDict

# The measured process imports RunStatus, and pandas would count toward its peak memory.
lazy import pandas as pd

from ..utils.atomic import write_file_atomically
from ..utils.text import escape_formula

FORMAT_VERSION = 2
RUNS_FILENAME = "runs.csv"
PICTURES_FILENAME = "pictures.csv"


class RunStatus(StrEnum):
    """How a run ended. The values are stored in records, and compare equal to the members."""

    OK = "ok"
    NOT_CONVERGED = "not converged"
    TIME_LIMIT = "time limit"
    MEMORY_LIMIT = "memory limit"
    FAILED = "failed"
    SKIPPED = "skipped"
    UNSUPPORTED = "unsupported"


class KSource(StrEnum):
    """How a run got its number of clusters."""

    GIVEN = "given"
    TRUE_LABELS = "true labels"
    SELECTED = "selected"
    NOT_USED = "not used"


# A finished run has labels and a time.
FINISHED_STATUSES = (RunStatus.OK, RunStatus.NOT_CONVERGED)
LIMIT_STATUSES = (RunStatus.TIME_LIMIT, RunStatus.MEMORY_LIMIT)
# The start of the `cause` of a run whose fit never began, because the search did not finish.
SEARCH_CAUSE_PREFIX = "in the preference search, "


class RunRecord(TypedDict, total=False):
    """A row of runs.csv, with the keys in column order. docs/records.md defines each column.

    The keys are optional because the workflow's steps each contribute some of them. An absent key
    or None is written as an empty cell.
    """

    format_version: int
    experiment: str
    method: str
    variant: str
    dataset: str
    n: int
    d: int
    repeat: int
    status: RunStatus
    seconds: float
    iterations: int | None
    clusters: int
    sum_similarity: float
    net_similarity: float
    silhouette: float
    silhouette_sample: int | None
    silhouette_squared: float
    ari: float
    nmi: float
    peak_mb: float
    cause: str
    score_note: str
    partition: str
    moved: int | None
    dimensions: int | None
    pairs: int | None
    log_likelihood: float | None
    phase_seconds: dict[str, float] | None
    engine: str | None
    load_seconds: float
    warmup_seconds: float
    startup_seconds: float | None
    params: dict[str, Any]
    data_params: dict[str, Any]
    seed: int
    threads: int
    time_limit: float
    memory_limit_mb: int
    log: str
    commit: str
    hardware: str
    blas: str
    versions: dict[str, str]
    command: str
    # Since format version 2.
    run_id: str
    display_name: str
    k: int | None
    k_source: KSource
    search_seconds: float | None
    timed_fits: int
    min_seconds: float
    max_seconds: float
    cpu_seconds: float
    added_mb: float
    background_load: float
    cores: int
    dataset_id: str
    disk_mb: float
    diagnostics: dict[str, Any] | None


RUN_COLUMNS = tuple(RunRecord.__annotations__)
# A row of pictures.csv identifies a run, and gives one point of its scatter plot.
PICTURE_KEY_COLUMNS = ("experiment", "method", "variant", "n", "dataset", "run_id")
PICTURE_POINT_COLUMNS = ("x", "y", "cluster", "exemplar")
_LABELED_POINT_COLUMNS = (*PICTURE_POINT_COLUMNS, "true_label")
PICTURE_COLUMNS = PICTURE_KEY_COLUMNS + _LABELED_POINT_COLUMNS

_REQUIRED_RUN_COLUMNS = ("format_version", "experiment", "method", "n", "repeat", "status")
_REQUIRED_PICTURE_COLUMNS = ("experiment", "method", "variant", "n", *PICTURE_POINT_COLUMNS)
# Version 1 executed a run once for all rows that agree in these columns.
_VERSION_1_IDENTITY_COLUMNS = (
    *("method", "params", "dataset", "data_params", "n", "repeat"),
    *("time_limit", "memory_limit_mb", "log"),
)
_JSON_COLUMNS = ("params", "data_params", "phase_seconds", "versions", "diagnostics")
_TEXT_COLUMNS = tuple(
    column
    for column, column_type in RunRecord.__annotations__.items()
    if column_type in (str, str | None, RunStatus, KSource)
)
# A run is disturbed if other processes took more than both of these from its threads. The first
# is above the error of `background_load`, which comes from counters with a resolution of 10 ms.
_MAX_LOST_CORES = 0.25
_MAX_LOST_THREAD_FRACTION = 0.1


def is_disturbed(run: RunRecord) -> bool:
    """Return whether other processes used cores that the run's threads needed.

    It is False if the load was not measured, as in format version 1.
    """
    spare_cores = max(run["cores"] - run["threads"], 0)
    tolerance = max(_MAX_LOST_CORES, _MAX_LOST_THREAD_FRACTION * run["threads"])
    return bool(run["background_load"] - spare_cores > tolerance)


def write_records(
    result_directory: Path,
    runs: Iterable[RunRecord],
    pictures: Iterable[tuple[RunRecord, Iterable[Sequence[float]]]] = (),
) -> None:
    """Write runs.csv and pictures.csv. Neither is replaced until both are complete.

    `pictures` pairs a run with its points, each of which is (x, y, cluster, exemplar) and, if the
    data has true labels, the integer code of the point's label.
    """
    picture_rows = (
        {**run, **dict(zip_longest(_LABELED_POINT_COLUMNS, point))}
        for run, points in pictures
        for point in points
    )
    with (
        write_file_atomically(result_directory / RUNS_FILENAME) as runs_path,
        write_file_atomically(result_directory / PICTURES_FILENAME) as pictures_path,
    ):
        _write_csv(runs_path, RUN_COLUMNS, runs)
        _write_csv(pictures_path, PICTURE_COLUMNS, picture_rows)


def read_runs(result_directory: Path) -> pd.DataFrame:
    """Return one row per run, with every known column.

    Missing text is ``""`` and a missing number is NaN. The JSON columns hold dicts. Rows of an
    earlier format are migrated, and keep their `format_version`.
    """
    path = result_directory / RUNS_FILENAME
    raw_table = _read_csv_as_text(path, _REQUIRED_RUN_COLUMNS)
    if raw_table.empty:
        raise ValueError(f"{path} contains no runs")
    # The version is checked first, because a later format may change the other columns' types.
    version = _parse_columns(raw_table, path, ["format_version"])["format_version"].max()
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format_version={version:g}, but this clusterlab reads up to "
            f"{FORMAT_VERSION}: upgrade it"
        )
    runs = _parse_columns(raw_table, path, RUN_COLUMNS)
    if unknown_statuses := sorted(set(runs["status"]) - set(RunStatus)):
        raise ValueError(
            f"{path}, column status: {unknown_statuses[0]!r} is not a status "
            f"({', '.join(RunStatus)})"
        )
    return _migrate_version_1(runs)


def _migrate_version_1(runs: pd.DataFrame) -> pd.DataFrame:
    """Derive `run_id`. The other columns of version 2 were not measured, and stay empty."""
    identities = runs.loc[runs["format_version"] == 1, list(_VERSION_1_IDENTITY_COLUMNS)]
    for index, *values in identities.itertuples():
        identity = json.dumps(values, sort_keys=True).encode()
        runs.loc[index, "run_id"] = hashlib.sha256(identity).hexdigest()[:16]
    return runs


def read_pictures(result_directory: Path) -> pd.DataFrame:
    """Return one row per plotted point, or no rows if there is no pictures.csv."""
    path = result_directory / PICTURES_FILENAME
    if path.exists():
        raw_table = _read_csv_as_text(path, _REQUIRED_PICTURE_COLUMNS)
    else:
        raw_table = pd.DataFrame(columns=PICTURE_COLUMNS)
    return _parse_columns(raw_table, path, PICTURE_COLUMNS)


def _write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows([_encode_cell(row.get(column)) for column in columns] for row in rows)


def _encode_cell(value: object) -> object:
    if isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, str):
        # A leading apostrophe is escaped too, so that the reader can always remove one.
        return f"'{value}" if value.startswith("'") else escape_formula(value)
    return value


def _read_csv_as_text(path: Path, required_columns: Sequence[str]) -> pd.DataFrame:
    try:
        # Type inference would turn a dataset named "NA" or a digest like "12e45" into a number.
        raw_table = pd.read_csv(path, dtype=str, keep_default_na=False)
    except ValueError as error:
        raise ValueError(f"{path} is not a table of records: {error}") from None
    if missing_columns := [column for column in required_columns if column not in raw_table]:
        raise ValueError(f"{path} lacks the columns {', '.join(missing_columns)}")
    return raw_table


def _parse_columns(raw_table: pd.DataFrame, path: Path, columns: Sequence[str]) -> pd.DataFrame:
    """Return a copy with `columns` converted to their types. An absent column counts as empty."""
    table = raw_table.copy()
    empty_cells = pd.Series("", index=raw_table.index, dtype=str)
    for column in columns:
        cells = raw_table.get(column, empty_cells)
        try:
            if column in _TEXT_COLUMNS:
                table[column] = cells.str.removeprefix("'")
            elif column in _JSON_COLUMNS:
                table[column] = [json.loads(cell or "{}") for cell in cells]
            else:
                table[column] = pd.to_numeric(cells)
        except ValueError as error:
            reason = f"not JSON ({error})" if column in _JSON_COLUMNS else error
            raise ValueError(f"{path}, column {column}: {reason}") from None
    return table
