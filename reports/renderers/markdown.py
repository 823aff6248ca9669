"""Render the report as Markdown for a git host."""

import html
import re
from collections.abc import Iterator

from ..document import Cell, Details, DocumentElement, Figure, Heading, ItemList, Report, Table

# Also matches what git hosts render as math ($), mentions (@), emoji and autolinks (: and www.).
_MARKUP_PATTERN = re.compile(r"[\\`*_\[\]<>|&~$#@]|:(?=\S)|(?<=www)\.|^[-+=]|(?<=^\d)[.)](?= )")


def render_markdown(report: Report) -> str:
    paragraphs = [
        f"# {_escape_text(report.title)}",
        *map(_escape_text, report.summary),
        *(text for element in report.overview for text in _render_element(element)),
        "The same report as [one HTML page](index.html); its [tables](tables) as CSV and LaTeX; "
        "its [figures](figures) as SVG and PDF.",
    ]
    for section in report.sections:
        level = "###" if section.is_collapsed else "##"
        paragraphs.append(f'<a id="{section.name}"></a>\n\n{level} {_escape_text(section.title)}')
        for element in section.elements:
            paragraphs.extend(_render_element(element))
    return "\n\n".join(paragraphs) + "\n"


def _escape_text(text: str) -> str:
    return _MARKUP_PATTERN.sub(r"\\\g<0>", " ".join(text.split()))


def _render_element(element: DocumentElement) -> Iterator[str]:
    match element:
        case Table():
            yield _render_caption(element)
            yield _render_table(element)
            for note, mark in element.footnote_marks.items():
                yield f"<sup>{mark}</sup> {_escape_text(note)}"
        case Figure():
            yield " ".join(
                f"![{_escape_text(panel.title)}](figures/{stem}.svg)"
                for stem, panel in element.panels_by_stem.items()
            )
            yield _render_caption(element)
        case Heading():
            yield f"### {_escape_text(element.text)}"
        case ItemList():
            marker = "1." if element.is_numbered else "-"
            yield "\n".join(
                f"{marker} **{_escape_text(lead)}** {_escape_text(text)}"
                for lead, text in element.items
            )
        case Details():
            yield f"<details><summary>{html.escape(element.title)}</summary>"
            for child in element.elements:
                yield from _render_element(child)
            yield "</details>"
        case str():
            yield _escape_text(element)


def _render_caption(element: Table | Figure) -> str:
    anchor = f'<a id="{element.name}"></a>'
    return f"{anchor}**{_escape_text(element.label)}.** {_escape_text(element.caption)}"


def _render_table(table: Table) -> str:
    n_numeric_columns = len(table.headings) - table.n_text_columns
    marks = table.footnote_marks
    lines = [
        [_escape_text(heading) for heading in table.headings],
        [":--"] * table.n_text_columns + ["--:"] * n_numeric_columns,
        *(
            [_render_cell(cell, row.is_published, marks) for cell in row.cells]
            for row in table.rows
        ),
    ]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _render_cell(cell: Cell, is_published: bool, marks: dict[str, str]) -> str:
    text = _escape_text(cell.text)
    if is_published and text:
        text = f"*{text}*"
    if cell.is_best:
        text = f"**{text}**"
    if cell.link:
        text = f"[{text}](#{cell.link})"
    if cell.std_text:
        text += f" ± {cell.std_text}"
    if cell.note:
        text += f"<sup>{marks[cell.note]}</sup>"
    if cell.published:
        text += f"<br>{_render_cell(cell.published, True, marks)}"
    return text
