"""Matplotlib output: the shared style, the cluster scatter plot, and writing image files."""

import math
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

lazy import numpy as np
lazy from matplotlib import style
lazy from matplotlib.axes import Axes
lazy from matplotlib.backends.backend_agg import FigureCanvasAgg
lazy from matplotlib.figure import Figure
lazy from matplotlib.transforms import Bbox
lazy from numpy.typing import ArrayLike

from ..document import Panel

# Okabe and Ito's palette, which color-blind readers can distinguish. The numbers of colors and of
# markers are coprime, so cycling through both gives 56 distinct pairs.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#000000", "#cc79a7", "#e69f00", "#56b4e9")
MARKERS = "os^DvPX*"
GRAY = "#808080"
_LIGHT_GRAY = "#b0b0b0"

PANEL_WIDTH = 4.6  # inches
_MAX_LABEL_LENGTH = 52
_THUMBNAIL_LINE_LENGTH = 30
_MAX_LEGEND_CLUSTERS = 10
_STYLE = {
    "text.parse_math": False,  # A "$" in a user's name is literal.
    "svg.hashsalt": "clusterlab",
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.titley": 1.02,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "lines.linewidth": 1.3,
    "lines.markersize": 5,
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "legend.handlelength": 2.8,
    "legend.columnspacing": 1.2,
    "legend.labelspacing": 0.35,
}


def write_panel(panel: Panel, output_directory: Path, stem: str) -> None:
    """Write `panel` to `stem`.svg and `stem`.pdf. The same panel always gives the same bytes."""
    with _use_style(), warnings.catch_warnings():
        # The SVG keeps such characters as text, which the viewer's fonts then render.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        # Widths are fixed, so that the text of all panels scales equally.
        width = PANEL_WIDTH / 2 if panel.is_thumbnail else PANEL_WIDTH
        figure = Figure(figsize=(width, panel.height))
        title = format_label(panel.title)
        if panel.is_thumbnail:
            axes = figure.add_axes((0.03, 0.03, 0.94, 0.79))
            title = textwrap.fill(title, _THUMBNAIL_LINE_LENGTH, max_lines=2, placeholder="…")
            figure.text(0.5, 0.84, title, ha="center", va="bottom")
        else:
            axes = figure.add_axes((0.15, 0.15, 0.81, 0.75))
            axes.set_title(title)
        panel.draw(axes)
        bounds = None
        if legend := axes.get_legend():  # It extends the panel downward.
            renderer = FigureCanvasAgg(figure).get_renderer()
            bottom = legend.get_window_extent(renderer).y0 / figure.dpi
            y_axis_extent = axes.yaxis.get_tightbbox(renderer)  # Long ticks push the label out.
            left = y_axis_extent.x0 / figure.dpi if y_axis_extent else 0
            bounds = Bbox.from_extents(min(0, left), min(0, bottom), width, panel.height)
        path = output_directory / stem
        figure.savefig(f"{path}.pdf", bbox_inches=bounds, metadata={"CreationDate": None})
        if panel.is_thumbnail:
            # A page may embed hundreds of thumbnails, and an SVG has an element for each point.
            axes.set_rasterization_zorder(math.inf)
        figure.savefig(f"{path}.svg", bbox_inches=bounds, metadata={"Date": None}, dpi=150)


def write_cluster_scatter(
    path: Path, points: ArrayLike, *, title: str, x_label: str, y_label: str
) -> None:
    """Write a standalone plot of `points` (see `draw_cluster_scatter`), with axes and a legend.

    The suffix of `path` selects the image format.
    """
    with _use_style():
        figure = Figure(figsize=(7, 5), layout="constrained")
        axes = figure.subplots()
        draw_cluster_scatter(axes, points, marker_size=4.5)
        axes.set(title=title, xlabel=x_label, ylabel=y_label)
        handles, labels = axes.get_legend_handles_labels()
        if handles:
            figure.legend(handles, labels, loc="outside right center")
        figure.savefig(path, dpi=150)


def draw_cluster_scatter(
    axes: Axes, points: ArrayLike, *, marker_size: float, connect_exemplars: bool = False
) -> None:
    """Draw points in the style of their cluster, and exemplars as rings.

    Parameters
    ----------
    axes : Axes
        Receives the artists. Clusters get legend labels only if there are few of them.
    points : array-like of shape (n_points, 4)
        x, y, cluster label, and 1 for an exemplar or else 0. A negative label means no cluster.
    marker_size : float
        Diameter of a marker, in typographic points.
    connect_exemplars : bool, default=False
        Whether to draw a line from each point to its exemplar, if that is among `points`.
    """
    points = np.asarray(points, dtype=np.float64)
    coordinates, labels, is_exemplar = points[:, :2], points[:, 2], points[:, 3] > 0
    has_lines = connect_exemplars and is_exemplar.any()
    if has_lines:
        exemplar_indices = {labels[index]: index for index in np.flatnonzero(is_exemplar)[::-1]}
        is_connected = np.isin(labels, labels[is_exemplar])
        targets = [exemplar_indices[label] for label in labels[is_connected]]
        draw_segments(axes, coordinates[is_connected], coordinates[targets], width=0.4)

    def draw_points(mask: np.ndarray, marker: str, color: str, label: str | None) -> None:
        x, y = coordinates[mask].T
        axes.plot(x, y, marker, color=color, markersize=marker_size, mew=0, label=label)

    cluster_labels = np.unique(labels[labels >= 0])
    has_legend = len(cluster_labels) <= _MAX_LEGEND_CLUSTERS
    if (labels < 0).any():
        draw_points(labels < 0, "o", _LIGHT_GRAY, "no cluster" if has_legend else None)
    # The lines already separate clusters of the same color, so one marker suffices with them.
    markers = "o" if has_lines else MARKERS
    n_styles = len(COLORS) * len(markers)
    for style_index, cluster_label in enumerate(cluster_labels[:n_styles]):
        draw_points(
            np.isin(labels, cluster_labels[style_index::n_styles]),
            markers[style_index % len(markers)],
            COLORS[style_index % len(COLORS)],
            f"cluster {cluster_label:.0f}" if has_legend else None,
        )
    if is_exemplar.any():
        x, y = coordinates[is_exemplar].T
        ring_size = marker_size + 0.8
        axes.plot(x, y, "o", color="black", mfc="white", markersize=ring_size, label="exemplar")


def draw_segments(
    axes: Axes, starts: np.ndarray, ends: np.ndarray, color: str = _LIGHT_GRAY, width: float = 0.7
) -> None:
    """Draw segments between two arrays of shape (n_segments, 2), as one path for a small SVG."""
    path = np.stack([starts, ends, np.full(starts.shape, np.nan)], axis=1).reshape(-1, 2)
    axes.plot(*path.T, color=color, linewidth=width)


def format_label(text: str, max_length: int = _MAX_LABEL_LENGTH) -> str:
    """Replace the control characters that SVG forbids, and elide the middle of a long text."""
    text = "".join(character if character.isprintable() else " " for character in text)
    half_length = max_length // 2
    if len(text) <= max_length:
        return text
    return f"{text[: half_length - 1]}…{text[-half_length:]}"


@contextmanager
def _use_style() -> Iterator[None]:
    """Apply our style on top of Matplotlib's defaults, ignoring the user's matplotlibrc."""
    with style.context(["default", _STYLE]):
        yield
