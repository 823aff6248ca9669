"""Render tables as LaTeX that pdflatex compiles, whatever text they contain."""

import textwrap
from collections.abc import Sequence

from ..document import Cell, Table, TableRow

_PACKAGES = r"\usepackage[T1]{fontenc} \usepackage{lmodern,array,booktabs,longtable}"
_REPLACEMENTS = {
    **{character: f"\\{character}" for character in "#$%&{}"},
    # After a row's \\, a bare [ or * would be parsed as its argument.
    **{character: f"{{{character}}}" for character in "[]*"},
    # These would form ligatures.
    **{character: f"{character}{{}}" for character in "-<>`'"},
    **{"_": r"\_\allowbreak{}", "/": r"/\allowbreak{}", "\\": r"\textbackslash{}"},
    **{"~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"–": "--", "’": "'", "“": "``", "”": "''"},
    **{"−": "$-$", "±": r"$\pm$", "×": r"$\times$", "≤": r"$\le$", "≥": r"$\ge$", "²": "$^2$"},
    **{"√": r"$\surd$", "·": r"$\cdot$", "π": r"$\pi$", "λ": r"$\lambda$", "‖": r"$\|$"},
    **{"χ": r"$\chi$", "÷": r"$\div$", "…": r"\dots{}"},
}
# The T1 font encoding covers Unicode up to Latin Extended-A, except for these letters.
_LAST_LATIN_CHARACTER = "\u017f"
_UNSUPPORTED_LATIN_CHARACTERS = "ĦħĸĿŀŉŦŧſ"
# A column with longer text is wrapped.
_MAX_UNWRAPPED_LENGTH = 36
_MAX_HEADING_LINE_LENGTH = 14
# Widths are fractions of \linewidth.
_CHARACTER_WIDTH = 0.006
_TEXT_TABLE_WIDTH = 0.92
_NUMERIC_TABLE_WRAPPED_WIDTH = 0.25


def render_latex_table(table: Table) -> str:
    """Return a longtable to ``\\input``, which LaTeX numbers. Its label is ``tab:`` and its name.

    The first line names the packages that it requires.
    """
    marks = table.footnote_marks
    headings = " & ".join(
        _escape_text(heading) if index < table.n_text_columns else _render_wrapped_heading(heading)
        for index, heading in enumerate(table.headings)
    )
    row_groups = [
        "\n".join(_render_row(row, marks) for row in group) for group in table.row_groups if group
    ]
    lines = [
        f"% Needs {_PACKAGES}",
        rf"\begin{{longtable}}{{{_make_column_spec(table)}}}",
        rf"\caption{{{_escape_text(table.caption)}}}\label{{tab:{table.name}}} \\",
        rf"\toprule {headings} \\ \midrule \endfirsthead",
        rf"\toprule {headings} \\ \midrule \endhead",
        "\n\\midrule\n".join(row_groups),
        r"\bottomrule",
        r"\end{longtable}",
        *(
            rf"\noindent\textsuperscript{{{mark}}} {_escape_text(note)}\par"
            for note, mark in marks.items()
        ),
    ]
    return "\n".join(lines) + "\n"


def render_latex_document(tables: Sequence[Table]) -> str:
    """Return a document that includes each table's file from its own directory.

    Its tables are numbered as in the report, to whose labels some footnotes refer.
    """
    lines = [
        r"\documentclass{article}",
        _PACKAGES,
        r"\usepackage[a4paper,landscape,margin=15mm]{geometry}",
        r"\makeatletter \newcommand{\tablelabel}[1]{\def\fnum@table{\textbf{#1}}} \makeatother",
        r"\begin{document} \footnotesize",
        r"\setlength{\LTcapwidth}{0.8\linewidth} \setlength{\tabcolsep}{4pt}",
        *(
            rf"\tablelabel{{{_escape_text(table.label)}}} \input{{{table.name}}}"
            for table in tables
        ),
        r"\end{document}",
    ]
    return "\n".join(lines) + "\n"


def _escape_text(text: str) -> str:
    return "".join(map(_escape_character, " ".join(text.split())))


def _escape_character(character: str) -> str:
    if character in _REPLACEMENTS:
        return _REPLACEMENTS[character]
    has_glyph = (
        character.isprintable()
        and character <= _LAST_LATIN_CHARACTER
        and character not in _UNSUPPORTED_LATIN_CHARACTERS
    )
    return character if has_glyph else f"{{[U+{ord(character):04X}]}}"


def _make_column_spec(table: Table) -> str:
    """Left-align text and right-align numbers. Wrapped columns share the remaining width."""
    text_lengths = [
        max(len(row.cells[index].text) for row in table.rows)
        for index in range(table.n_text_columns)
    ]
    unwrapped_lengths = [length for length in text_lengths if length <= _MAX_UNWRAPPED_LENGTH]
    n_wrapped_columns = len(text_lengths) - len(unwrapped_lengths)
    if table.is_text_only:
        available_width = _TEXT_TABLE_WIDTH - _CHARACTER_WIDTH * sum(unwrapped_lengths)
    else:
        available_width = _NUMERIC_TABLE_WRAPPED_WIDTH
    column_width = available_width / max(n_wrapped_columns, 1)
    wrapped_spec = rf">{{\raggedright\arraybackslash}}p{{{column_width:.2f}\linewidth}}"
    text_specs = [
        wrapped_spec if length > _MAX_UNWRAPPED_LENGTH else "l" for length in text_lengths
    ]
    return "".join(text_specs) + "r" * (len(table.headings) - table.n_text_columns)


def _render_wrapped_heading(heading: str) -> str:
    lines = [_escape_text(line) for line in textwrap.wrap(heading, _MAX_HEADING_LINE_LENGTH)]
    return rf"\shortstack[r]{{{r' \\ '.join(lines)}}}" if len(lines) > 1 else "".join(lines)


def _render_row(row: TableRow, marks: dict[str, str]) -> str:
    return " & ".join(_render_cell(cell, row.is_published, marks) for cell in row.cells) + r" \\"


def _render_cell(cell: Cell, is_published: bool, marks: dict[str, str]) -> str:
    text = _escape_text(cell.text)
    if is_published:
        text = rf"\textit{{{text}}}"
    if cell.is_best:
        text = rf"\textbf{{{text}}}"
    if cell.std_text:
        text += rf"\,{{\tiny$\pm${_escape_text(cell.std_text)}}}"
    if cell.note:
        text += rf"\textsuperscript{{{marks[cell.note]}}}"
    if cell.published:
        text += f" ({_render_cell(cell.published, True, marks)})"
    return text
