"""Render a table as CSV: plain numbers, with standard deviations and notes in separate columns."""

import csv
import io
from collections.abc import Iterator, Sequence

from ...utils.text import escape_formula
from ..document import Cell, Table
from ..formatting import MISSING_VALUE, join_sentences
from ..query import is_present


def render_csv_table(table: Table) -> str:
    columns = [
        column
        for index, heading in enumerate(table.headings)
        for column in _render_columns(heading, [row.cells[index] for row in table.rows])
    ]
    if table.footnote_marks:
        notes = [join_sentences(*row.notes) for row in table.rows]
        columns.append(["Notes", *map(escape_formula, notes)])
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(zip(*columns, strict=True))
    return buffer.getvalue()


def _render_columns(heading: str, cells: Sequence[Cell]) -> Iterator[list[str]]:
    """Yield the columns of the values, and of any standard deviations and published values."""
    published_heading = f"{heading} paper"
    if unit := next((cell.unit for cell in cells if cell.unit), ""):
        heading = f"{heading} ({unit})"
    heading = escape_formula(heading)
    yield [heading, *(_render_number(cell.value) or _render_text(cell) for cell in cells)]
    if any(cell.std_text for cell in cells):
        yield [f"{heading} sd", *(_render_number(cell.std) for cell in cells)]
    if any(cell.published for cell in cells):
        yield from _render_columns(
            published_heading, [cell.published or Cell("") for cell in cells]
        )


def _render_number(value: float) -> str:
    return f"{value:.8g}" if is_present(value) else ""


def _render_text(cell: Cell) -> str:
    return "" if cell.text == MISSING_VALUE else escape_formula(cell.text)
