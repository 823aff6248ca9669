"""Render the report as one self-contained HTML page."""

from base64 import b64encode
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ..document import Details, Figure, Heading, ItemList, Report, Table


def render_html(report: Report, figure_directory: Path) -> str:
    """Return the page, with the SVG files of `figure_directory` embedded as data URLs."""

    def encode_svg(stem: str) -> str:
        return b64encode((figure_directory / f"{stem}.svg").read_bytes()).decode()

    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.tests.update(
        table=lambda element: isinstance(element, Table),
        figure=lambda element: isinstance(element, Figure),
        heading=lambda element: isinstance(element, Heading),
        item_list=lambda element: isinstance(element, ItemList),
        details=lambda element: isinstance(element, Details),
    )
    return environment.get_template("page.html").render(report=report, encode_svg=encode_svg)
