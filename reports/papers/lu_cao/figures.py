"""Lu & Cao's five figures, redrawn from our runs, and ours of the clusters and of growth."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from ...charts import (
    SIZE_AXIS,
    TIME_AXIS,
    AxisSpec,
    Series,
    add_legend,
    make_cluster_panel,
    make_line_chart,
    make_size_series,
)
from ...document import Figure, Panel
from ...formatting import format_fixed
from ...query import RunSet
from ...renderers.images import COLORS, GRAY
from ..experiments import LU_CAO_TABLE_1
from ..published import get_lu_cao_values
from .metrics import DISTANCE_NAMES, SQUARED, compute_neighbor_count, select_metric
from .tables import METHOD_NAMES, group_scaling_runs

_PUBLISHED_NAMES = {"H": "Hadoop", "S": "Spark"}
_ANNOTATION_BOX = {"facecolor": "white", "edgecolor": "none", "pad": 0.6, "alpha": 0.85}
_DIAGRAM_HEIGHT = 2.6  # inches


class Picture(NamedTuple):
    """The points of a run of LAP in Table 1. `run` has that run alone."""

    run: RunSet
    points: pd.DataFrame


def select_pictures(paper_runs: RunSet, pictures: pd.DataFrame) -> list[Picture]:
    runs = paper_runs.where(experiment=LU_CAO_TABLE_1, repeat=0)
    groups = pictures[pictures["experiment"] == LU_CAO_TABLE_1].groupby(
        ["method", "variant", "n"], sort=False
    )
    return [
        Picture(run, points)
        for (method, variant, n), points in groups
        if method in ("lap", "textbook-lap")
        and (run := runs.where(method=method, variant=variant, n=n))
    ]


def make_cluster_figure(pictures: list[Picture]) -> Figure:
    panels = [
        make_cluster_panel(f"With {name} distances: {format_fixed(count)} clusters", points)
        for run, points in pictures
        for metric, name in DISTANCE_NAMES.items()
        for count in select_metric(run, metric).get_values("clusters")
    ]
    caption = "LAP's clusters of the same points. Lines join the points to their exemplars (rings)."
    return Figure("lu-cao-clusters", "", caption, panels)


def make_graph_figures(pictures: list[Picture]) -> list[Figure]:
    """Draw the paper's Figs. 1 to 3 for a central point, under the first picture's threshold."""
    n_expected = compute_neighbor_count(pictures[0].run[0]) if pictures else math.nan
    # A sample of the points would show too few neighbors.
    if not n_expected > 0 or len(pictures[0].points) != pictures[0].run[0]["n"]:
        return []
    points = pictures[0].points[["x", "y"]].to_numpy()
    center = points[np.argmin(np.linalg.norm(points - points.mean(axis=0), axis=1))]
    offsets, radius = points - center, math.sqrt(n_expected / math.pi)
    distances = np.linalg.norm(offsets, axis=1)
    neighbors = offsets[(distances > 0) & (distances <= radius)]
    pruned_points = offsets[(distances > radius) & (np.abs(offsets).max(axis=1) < 3 * radius)]

    def draw_neighbors(axes: Axes, name: str, half_height: float) -> None:
        axes.plot(*neighbors.T, "o", color=COLORS[0], markersize=4)
        axes.plot(0, 0, "s", color="black")
        axes.annotate(
            name, (0, 0), (6, 5), textcoords="offset points", style="italic", bbox=_ANNOTATION_BOX
        )
        half_width = 1.8 * half_height
        axes.set(xlim=(-half_width, half_width), ylim=(-half_height, half_height), aspect="equal")
        axes.set(xticks=[], yticks=[])
        axes.spines[:].set_visible(False)

    def draw_threshold(axes: Axes) -> None:
        draw_neighbors(axes, "i", 1.3 * radius)
        handles = [axes.lines[0], *axes.plot(*pruned_points.T, "x", color=GRAY, markersize=4)]
        angles = np.linspace(0, 2 * np.pi, 121)
        axes.plot(radius * np.cos(angles), radius * np.sin(angles), color="black", linewidth=0.9)
        add_legend(axes, handles, ["kept", "pruned"])

    def draw_edges(axes: Axes, name: str, arrow_style: str) -> None:
        arrow = {"arrowstyle": arrow_style, "color": GRAY, "linewidth": 0.6, "mutation_scale": 8}
        arrow |= {"shrinkA": 14, "shrinkB": 3}
        for neighbor in neighbors:
            axes.annotate("", tuple(neighbor), (0, 0), arrowprops=arrow)
        draw_neighbors(axes, name, 1.05 * radius)

    threshold_caption = (
        f"The neighborhood of a point i among {format_fixed(len(points))}. The threshold keeps the "
        f"edges within a radius of {format_fixed(radius, 2)}: {len(neighbors)} here, where the "
        f"paper's eq. 7 expects {format_fixed(n_expected, 1)}."
    )
    edge_caption = (
        "The two groupings of Algorithm 1. A point's responsibilities need the edges from it (a "
        "row), and its availabilities the edges to it (a column). Each change of grouping is a "
        "shuffle."
    )
    edge_panels = [
        Panel(title, partial(draw_edges, name=name, arrow_style=style), _DIAGRAM_HEIGHT)
        for title, name, style in (
            ("Row i: the edges from i", "i", "-|>"),
            ("Column j: the edges to j", "j", "<|-"),
        )
    ]
    threshold_panel = Panel("The edges of point i", draw_threshold, _DIAGRAM_HEIGHT)
    return [
        Figure("lu-cao-figure-1", "Lu & Cao's Fig. 1", threshold_caption, [threshold_panel]),
        Figure("lu-cao-figures-2-3", "Lu & Cao's Figs. 2 and 3", edge_caption, edge_panels),
    ]


def make_time_figure(
    number: int, runs: RunSet, methods: list[str], published_labels: list[str]
) -> Figure:
    runs = select_metric(runs, SQUARED)
    measured_series = [
        make_size_series(METHOD_NAMES[method], runs.where(method=method), "seconds", index)
        for index, method in enumerate(methods)
    ]
    published_series = [
        Series(
            _PUBLISHED_NAMES.get(label, label),
            get_lu_cao_values(label, "Time"),
            index,
            kind="published",
        )
        for index, label in enumerate(published_labels)
    ]
    if panels := make_line_chart("Ours", SIZE_AXIS, TIME_AXIS, measured_series):
        panels += make_line_chart("The paper's", SIZE_AXIS, TIME_AXIS, published_series)
    caption = "The times of the table above. The scales differ; compare order and slope."
    return Figure(f"lu-cao-figure-{number}", f"Lu & Cao's Fig. {number}", caption, panels)


def make_scaling_figure(paper_runs: RunSet) -> Figure:
    panels = []
    for title, column, y_axis in (
        ("Time of an iteration", "seconds_per_iteration", TIME_AXIS),
        ("Size of the graph", "pairs_per_point", AxisSpec("Edges a point")),
    ):
        series_list = [
            make_size_series(name, runs, column, index)
            for index, (name, runs) in enumerate(group_scaling_runs(paper_runs).items())
        ]
        panels += make_line_chart(title, SIZE_AXIS, y_axis, series_list)
    caption = "Textbook LAP with the paper's threshold and with a fixed one, and our exact AP."
    return Figure("lu-cao-scaling-figure", "", caption, panels)
