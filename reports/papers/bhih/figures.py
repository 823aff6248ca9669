"""Bhih et al.'s three figures, redrawn from our runs, and ours of the times and dimensions."""

from itertools import pairwise

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from ...charts import SIZE_AXIS, TIME_AXIS, AxisSpec, Series, make_line_chart, make_size_series
from ...document import Figure, Panel
from ...formatting import format_percent
from ...query import RunSet
from ...renderers.images import COLORS, draw_segments
from ..estimates import average_by_size
from ..experiments import BHIH_UNIFORM
from ..published import get_bhih_values
from .metrics import STATED_RULE, collect_dimensions, project_textbook_em, select_timed
from .tables import DIMENSION_ROWS, TIMED_METHODS, group_quality_runs

_LINEAR_SIZE_AXIS = AxisSpec("Points, N")
_STYLE_INDICES = {
    "PCA-EM, k-means": 0,
    "EM, random centers": 1,
    "EM, k-means": 2,
    "EM, random labels": 3,
    "PCA-EM, random centers": 4,
}
_PCA_EM_STEPS = (
    "Input: N points, and the number of clusters k",
    "1. PCA keeps 95% of the variance",
    "2. k-means finds the initial centers",
    "3. EM fits k Gaussians from those centers",
    "Output: k clusters",
)


def make_projection_figure(picture: pd.DataFrame) -> Figure:
    """Draw the paper's Fig. 1: PCA from two dimensions to one, in four steps."""
    name, label = "bhih-figure-1", "Bhih et al.'s Fig. 1"
    if len(picture) < 3:
        return Figure(name, label, "", [])
    points = picture[["x", "y"]].to_numpy()
    points = points - points.mean(axis=0)
    _, singular_values, components = np.linalg.svd(points, full_matrices=False)
    # LAPACK may return either sign of a component.
    components *= np.where(components.diagonal() < 0, -1, 1)[:, None]
    scores = points @ components[0]
    projected_points = np.outer(scores, components[0])
    y_limit = 1.15 * np.abs(points).max()
    x_limit = 1.55 * y_limit

    def draw_points(axes: Axes) -> None:
        axes.plot(*points.T, "o", color=COLORS[0], markersize=3.5)
        axes.set(xlim=(-x_limit, x_limit), ylim=(-y_limit, y_limit), aspect="equal")
        axes.set(xlabel="X", ylabel="Y", xticks=[], yticks=[])

    def draw_principal_axes(axes: Axes) -> None:
        draw_points(axes)
        arrow = {"arrowstyle": "<-", "shrinkB": 0}
        tips = components * [[0.95 * y_limit], [0.5 * y_limit]]
        for axis_name, tip in zip("UV", tips, strict=True):
            axes.annotate(axis_name, (0, 0), tuple(tip), arrowprops=arrow, ha="center", va="center")

    def draw_residuals(axes: Axes) -> None:
        draw_segments(axes, points, projected_points, COLORS[1])
        axes.axline((0, 0), tuple(components[0]), color="black", linewidth=0.9)
        draw_points(axes)

    def draw_scores(axes: Axes) -> None:
        axes.axhline(0, color="black", linewidth=0.9)
        axes.plot(scores, np.zeros_like(scores), "o", color=COLORS[0], markersize=3.5)
        axes.set(xlim=(-x_limit, x_limit), ylim=(-1, 1), xticks=[], yticks=[])
        axes.text(x_limit, -0.15, "U", ha="right")
        axes.spines[:].set_visible(False)

    explained_variance_ratio = singular_values[0] ** 2 / np.sum(singular_values**2)
    caption = (
        f"PCA reduces {len(points)} generated points from two dimensions to one. U keeps "
        f"{format_percent(explained_variance_ratio)} of their variance."
    )
    panels = [
        Panel("(a) The original data", draw_points),
        Panel("(b) Its principal axes", draw_principal_axes),
        Panel("(c) The errors of projecting on U", draw_residuals),
        Panel("(d) The data in one dimension", draw_scores),
    ]
    return Figure(name, label, caption, panels)


def make_flow_figure() -> Figure:
    """Draw the paper's Fig. 2, from the steps that its section III lists."""

    def draw_steps(axes: Axes) -> None:
        boxes = [
            axes.text(
                0.45,
                1 - index / (len(_PCA_EM_STEPS) - 1),
                step,
                ha="center",
                va="center",
                bbox={"boxstyle": "round,pad=0.4", "facecolor": "white", "edgecolor": COLORS[0]},
            )
            for index, step in enumerate(_PCA_EM_STEPS)
        ]
        arrow = {"arrowstyle": "-|>", "color": "black", "shrinkA": 10, "shrinkB": 10}
        for source, target in pairwise(boxes):
            axes.annotate("", target.get_position(), source.get_position(), arrowprops=arrow)
        axes.set(xlim=(0, 1), ylim=(0, 1.08))
        axes.set_axis_off()

    panels = [Panel("The three phases of PCA-EM", draw_steps)]
    return Figure("bhih-figure-2", "Bhih et al.'s Fig. 2", "The proposed algorithm.", panels)


def make_silhouette_figure(paper_runs: RunSet) -> Figure:
    panels = []
    for title, runs_by_name in group_quality_runs(paper_runs).items():
        series_list = [
            make_size_series(name, runs, "silhouette", _STYLE_INDICES.get(name, 5))
            for name, runs in runs_by_name.items()
        ]
        panels += make_line_chart(title, _LINEAR_SIZE_AXIS, AxisSpec("Silhouette"), series_list)
    return Figure(
        "bhih-figure-3",
        "Bhih et al.'s Fig. 3",
        "The silhouette in the original dimensions, by method and initialization. The paper says "
        "that PCA-EM is slightly worse at small sizes, and equal to EM at large ones. Lines that "
        "share an initialization can coincide. On noise, PCA-EM uses the singular-value rule of "
        "Table I.",
        panels,
    )


def make_time_figure(paper_runs: RunSet) -> Figure:
    series_list = [
        Series("Textbook EM, projected", average_by_size(project_textbook_em(paper_runs)), 1)
    ]
    series_list += [
        make_size_series(name, select_timed(paper_runs, method), "seconds", style_index)
        for (method, name), style_index in zip(TIMED_METHODS.items(), (3, 0, 4, 2), strict=True)
    ]
    published_series = [
        Series(
            label,
            {n: 60 * minutes for n, minutes in get_bhih_values(f"{label} (min)").items()},
            style_index,
            kind="published",
        )
        for label, style_index in (("EM", 1), ("PCA-EM", 0))
    ]
    if panels := make_line_chart("Ours", SIZE_AXIS, TIME_AXIS, series_list):
        panels += make_line_chart("The paper's", SIZE_AXIS, TIME_AXIS, published_series)
    caption = "The times of Table II, in seconds. The scales differ; compare order and slope."
    return Figure("bhih-times", "", caption, panels)


def make_dimension_figure(paper_runs: RunSet) -> Figure:
    series_list = [
        Series(name, average_by_size(samples), style_index)
        for style_index, (name, source) in enumerate(DIMENSION_ROWS.items())
        if source != (BHIH_UNIFORM, STATED_RULE)
        and (samples := collect_dimensions(paper_runs, *source))
    ]
    if series_list:
        series_list.append(
            Series("Paper", get_bhih_values("Reduced dimensions"), 0, kind="published")
        )
    panels = make_line_chart("Table I", _LINEAR_SIZE_AXIS, AxisSpec("Dimensions kept"), series_list)
    return Figure("bhih-dimensions", "", "The paper's Table I and our two hypotheses.", panels)
