"""The published values. The CSV files in this directory transcribe them, errors included."""

import csv
from dataclasses import replace
from functools import cache
from pathlib import Path

from ..cells import make_missing_cell
from ..document import Cell
from ..formatting import format_duration, format_fixed
from ..query import ValuesBySize, divide_by_size, is_present

LU_CAO_COLUMNS = ("Cluster", "Iter", "Time", "Time/Iter", "Sim", "Sim/Num")

_SECONDS_PER_UNIT = {"s": 1, "m": 60, "h": 3600}
# Rounding explains a relative difference of a few percent between Time and Iter × Time/Iter.
_MAX_ROUNDING_ERROR = 0.25


@cache
def load_lu_cao_rows() -> dict[tuple[str, int], dict[str, Cell]]:
    """Return the cells of Tables 1 and 2 by (method label, size), as ("LAP", 1000), and column."""
    rows = {}
    for raw_row in _read_csv("lu-cao-table-1.csv") + _read_csv("lu-cao-table-2.csv"):
        label, n = raw_row["Num"].split("-")
        cells = {
            column: (_parse_time if column.startswith("Time") else _parse_number)(raw_row[column])
            for column in LU_CAO_COLUMNS
        }
        implied_seconds = cells["Iter"].value * cells["Time/Iter"].value
        if abs(implied_seconds / cells["Time"].value - 1) > _MAX_ROUNDING_ERROR:
            implied_time = format_duration(implied_seconds)
            note = f"As published, but the row's Iter × Time/Iter is {implied_time}."
            cells["Time"] = replace(cells["Time"], note=note)
        rows[label, int(n)] = cells
    return rows


def get_lu_cao_cells(label: str, column: str) -> dict[int, Cell]:
    """Return `column` of the method with `label`, by size."""
    return {
        n: cells[column]
        for (row_label, n), cells in load_lu_cao_rows().items()
        if row_label == label
    }


def get_lu_cao_values(label: str, column: str) -> ValuesBySize:
    return _get_cell_values(get_lu_cao_cells(label, column))


def get_published_lap_cells(column: str) -> dict[int, Cell]:
    """Return LAP's `column` by size: from Table 1, and from Spark's rows at the larger sizes."""
    return get_lu_cao_cells("S", column) | get_lu_cao_cells("LAP", column)


def get_published_lap_values(column: str) -> ValuesBySize:
    return _get_cell_values(get_published_lap_cells(column))


@cache
def get_bhih_cells(column: str) -> dict[int, Cell]:
    """Return `column` of Tables I and II by size."""
    missing_cell = make_missing_cell(
        "The paper's EM did not finish “within reasonable time limits”."
    )
    return {
        int(raw_row["Data Size"].removesuffix("K")) * 1000: (
            _parse_number(raw_row[column]) if raw_row[column] else missing_cell
        )
        for raw_row in _read_csv("bhih-tables.csv")
    }


def get_bhih_values(column: str) -> ValuesBySize:
    return _get_cell_values(get_bhih_cells(column))


def get_bhih_speedups() -> ValuesBySize:
    """Return the published time of EM divided by that of PCA-EM."""
    return divide_by_size(get_bhih_values("EM (min)"), get_bhih_values("PCA-EM (min)"))


def _get_cell_values(cells: dict[int, Cell]) -> ValuesBySize:
    return {n: cell.value for n, cell in cells.items() if is_present(cell.value)}


def _read_csv(filename: str) -> list[dict[str, str]]:
    return list(csv.DictReader(Path(__file__).with_name(filename).read_text().splitlines()))


def _parse_number(text: str) -> Cell:
    decimals = len(text.partition(".")[2])
    return Cell(format_fixed(float(text), decimals), value=float(text))


def _parse_time(text: str) -> Cell:
    # One time is published without a unit. Its row's total shows that it is in seconds.
    seconds = float(text.rstrip("smh")) * _SECONDS_PER_UNIT.get(text[-1], 1)
    return Cell(text, value=seconds, unit="s")
