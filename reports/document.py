"""The report's document model. All strings are plain text, which each renderer escapes."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from string import ascii_lowercase

lazy from matplotlib.axes import Axes

# @dataclass evaluates annotations, which would import Matplotlib. An alias is evaluated lazily.
type DrawFunction = Callable[[Axes], None]


@dataclass(frozen=True)
class Cell:
    """A table cell. `text` and `std_text` are displayed; `value`, `std` and `unit` go to the CSV.

    `note` is a footnote, and `link` is the name of a table or section to link to. If `is_best`,
    the text is bold. `published` is a paper's value of the same quantity, shown beneath.
    """

    text: str
    std_text: str = ""
    note: str = ""
    link: str = ""
    value: float = math.nan
    std: float = math.nan
    unit: str = ""
    is_best: bool = False
    published: Cell | None = None


@dataclass(frozen=True)
class TableRow:
    """If `is_published`, the row holds a paper's numbers, and renderers set it apart."""

    cells: Sequence[Cell]
    is_published: bool = False

    @property
    def notes(self) -> list[str]:
        parts = (part for cell in self.cells for part in (cell, cell.published) if part)
        return list(dict.fromkeys(part.note for part in parts if part.note))


@dataclass(frozen=True)
class Table:
    """Groups of rows, with a horizontal rule between groups.

    The first `n_text_columns` columns hold text, and the others numbers. `name` is the anchor and
    the file stem. If `is_transposable`, a narrow page shows the rows as columns.
    """

    name: str
    label: str
    caption: str
    headings: Sequence[str]
    row_groups: Sequence[Sequence[TableRow]]
    n_text_columns: int = 1
    is_transposable: bool = False

    @property
    def rows(self) -> list[TableRow]:
        return [row for group in self.row_groups for row in group]

    @property
    def is_text_only(self) -> bool:
        return self.n_text_columns == len(self.headings)

    @property
    def footnote_marks(self) -> dict[str, str]:
        """The mark of each distinct note: a to z, then aa, bb and so on."""
        notes = dict.fromkeys(note for row in self.rows for note in row.notes)
        return dict(zip(notes, _iter_letters(), strict=False))


@dataclass(frozen=True)
class Panel:
    """One plot. `draw` is called with empty axes when the panel is rendered.

    `height` is in inches. A thumbnail has half the width, and no room for ticks or a legend.
    """

    title: str
    draw: DrawFunction
    height: float = 3.2
    is_thumbnail: bool = False


@dataclass(frozen=True)
class Figure:
    """Panels with one caption. Each panel is a separate file, so a narrow page can stack them."""

    name: str
    label: str
    caption: str
    panels: Sequence[Panel]

    @property
    def panels_by_stem(self) -> dict[str, Panel]:
        if len(self.panels) == 1:
            return {self.name: self.panels[0]}
        return {f"{self.name}-{number}": panel for number, panel in enumerate(self.panels, start=1)}


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class ItemList:
    """Pairs of a bold lead, such as a term, and a text."""

    items: Sequence[tuple[str, str]]
    is_numbered: bool = False


@dataclass(frozen=True)
class Details:
    """Elements that are hidden until the reader expands `title`."""

    title: str
    elements: Sequence[DocumentElement]


# A string is a paragraph.
type DocumentElement = str | Heading | Table | Figure | ItemList | Details


@dataclass(frozen=True)
class Section:
    """If `is_collapsed`, the page shows only the title until the reader expands the section."""

    name: str
    title: str
    elements: Sequence[DocumentElement]
    is_collapsed: bool = False

    @property
    def tables(self) -> list[Table]:
        return _find_elements(self.elements, Table)

    @property
    def figures(self) -> list[Figure]:
        return _find_elements(self.elements, Figure)


@dataclass(frozen=True)
class Report:
    """`overview` is shown beneath the `summary` paragraphs, with its elements side by side."""

    title: str
    summary: Sequence[str]
    sections: Sequence[Section]
    overview: Sequence[DocumentElement] = ()

    @property
    def tables(self) -> list[Table]:
        return [table for section in self.sections for table in section.tables]

    @property
    def figures(self) -> list[Figure]:
        figures = [figure for section in self.sections for figure in section.figures]
        return _find_elements(self.overview, Figure) + figures


def make_row(*cells: Cell | str, is_published: bool = False) -> TableRow:
    return TableRow([Cell(cell) if isinstance(cell, str) else cell for cell in cells], is_published)


def drop_empty_elements(*elements: DocumentElement) -> list[DocumentElement]:
    """Drop the elements that have no text, rows, panels, items or content."""

    def is_empty(element: DocumentElement) -> bool:
        match element:
            case (
                Table(rows=content)
                | Figure(panels=content)
                | ItemList(items=content)
                | Details(elements=content)
            ):
                return not content
        return not element

    return [element for element in elements if not is_empty(element)]


def make_details(title: str, *elements: DocumentElement) -> Details:
    return Details(title, drop_empty_elements(*elements))


def make_subsection(title: str, *elements: DocumentElement) -> list[DocumentElement]:
    """Return a heading and the elements that are not empty, or nothing if all are."""
    content = drop_empty_elements(*elements)
    return [Heading(title), *content] if content else []


def assign_labels(report: Report) -> Report:
    """Label the tables and figures that have no label "Table A", "Fig. A" and so on."""
    table_letters = (letter for letter in _iter_letters() if "i" not in letter)  # Roman numerals
    figure_letters = _iter_letters()

    def label_element(element: DocumentElement) -> DocumentElement:
        match element:
            case Table(label=""):
                return replace(element, label=f"Table {next(table_letters).upper()}")
            case Figure(label=""):
                return replace(element, label=f"Fig. {next(figure_letters).upper()}")
            case Details():
                return replace(element, elements=list(map(label_element, element.elements)))
        return element

    overview = list(map(label_element, report.overview))
    sections = [
        replace(section, elements=list(map(label_element, section.elements)))
        for section in report.sections
    ]
    return replace(report, overview=overview, sections=sections)


def _iter_letters() -> Iterator[str]:
    return (letter * length for length in count(1) for letter in ascii_lowercase)


def _find_elements[Element](
    elements: Sequence[DocumentElement], element_type: type[Element]
) -> list[Element]:
    found: list[Element] = []
    for element in elements:
        if isinstance(element, element_type):
            found.append(element)
        elif isinstance(element, Details):
            found += _find_elements(element.elements, element_type)
    return found
