"""The summary that ``clusterlab cluster`` prints: the fit, its quality, and each cluster."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from ...algorithms.common.threads import split_into_chunks
from ...datasets.errors import format_cell
from ...datasets.number_parsing import is_number_like
from ...datasets.units import estimate_scales
from ...utils.text import format_names
from ..auto_params import Task
from ..input_data import InputData, format_excluded_columns
from ..scoring import (
    estimate_silhouette,
    explain_undefined_silhouette,
    relabel_unassigned,
    score_agreement,
)
from .cluster_output import FitResult
lazy from ...algorithms.mixture.selection import WEAK_SEPARATION

_MAX_LISTED_CLUSTER_SIZES = 12
# Beyond the first count, only the largest clusters are described.
_MAX_DESCRIBED_CLUSTERS, _N_LARGEST_CLUSTERS = 200, 20
_MAX_DISTINCTIVE_COLUMNS, _MAX_EXEMPLAR_CELLS = 3, 4
# The difference from the overall mean, relative to the column's range, that sets a cluster apart.
_MIN_EFFECT_SIZE = 0.08
# Kaufman and Rousseeuw's bounds for "no substantial structure" and "could be artificial".
_WEAK_SILHOUETTE, _DOUBTFUL_SILHOUETTE = 0.25, 0.5
_VALUES_PER_CHUNK = 1 << 20
# The fitted attribute that replaces a parameter, which may be "auto" or absent.
_FITTED_PARAMS = ("n_clusters", "covariance_type", "init_params", "preference")


def build_summary(
    data: InputData, task: Task, method: str, params: dict[str, Any], result: FitResult
) -> dict[str, str]:
    """Return the text of each line of the summary, by its label."""
    table = data.table
    if data.items is not None:
        summary = {"Items": f"{data.n_rows:,}, with {data.X.nnz:,} similarities"}
    else:
        summary = {"Rows": f"{table.n_file_rows:,}", "Columns used": format_names(table.columns)}
    if table.row_indices is not None:
        summary["Rows"] += f", of which {data.n_rows:,} are complete"
    if table.left_out:
        summary["Left out"] = format_excluded_columns(table.left_out)
    summary["Method"] = _describe_fit(method, params, result)
    summary["Clusters"] = _describe_sizes(result.labels)
    if (
        method == "em"
        and (n_components := result.estimator.n_components_) > result.estimator.n_clusters_
    ):
        summary["Clusters"] += f", from {n_components:,} Gaussian components"
    silhouette, summary["Silhouette"] = _compute_silhouette(data, result.labels)
    if reason := _explain_weak_structure(task, result, silhouette):
        summary["Structure"] = f"weak: {reason}"
    if table.labels is not None:
        scores = score_agreement(table.labels, result.labels)
        summary["True labels"] = f"adjusted Rand index {scores['ari']:.3f}, NMI {scores['nmi']:.3f}"
    return summary | dict(_describe_clusters(data, result))


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def _describe_fit(method: str, params: dict[str, Any], result: FitResult) -> str:
    fitted_params = params | {
        name: getattr(result.estimator, f"{name}_", params.get(name))
        for name in _FITTED_PARAMS
        if name in params or name == "preference"
    }
    assignments = [
        f"{name}={value:.6g}" if isinstance(value, float) else f"{name}={value!s}"
        for name, value in fitted_params.items()
        if np.isscalar(value)
    ]
    parts = [f"{method} ({', '.join(assignments)})" if assignments else method]
    if np.isscalar(n_iter := getattr(result.estimator, "n_iter_", None)):
        parts.append(f"{n_iter!s} {'iteration' if n_iter == 1 else 'iterations'}")
    if not getattr(result.estimator, "converged_", True):
        parts.append("NOT converged")
    return ", ".join([*parts, f"{result.fit_seconds:.2f} s"])


def _describe_sizes(labels: np.ndarray) -> str:
    _, sizes = np.unique(labels[labels >= 0], return_counts=True)
    text = f"{len(sizes):,}"
    if len(sizes) > _MAX_LISTED_CLUSTER_SIZES:
        text += f", of {sizes.min():,} to {sizes.max():,} rows"
    elif len(sizes):
        text += f", of {' + '.join(f'{size:,}' for size in sizes)} rows"
    if n_unassigned := (labels < 0).sum():
        text += f"; {n_unassigned:,} rows are unassigned"
    return text


def _compute_silhouette(data: InputData, labels: np.ndarray) -> tuple[float | None, str]:
    """Return the silhouette, or None if there is none, and its text."""
    if data.is_precomputed:
        return None, "none: it needs points, not similarities"
    labels = relabel_unassigned(labels)
    if reason := explain_undefined_silhouette(labels):
        return None, f"none: {reason}"
    try:
        score, sample_size = estimate_silhouette(data.X, labels)
    except MemoryError:  # The labels are still written.
        return None, "none: there is not enough memory for a copy of the points"
    if sample_size:
        return score, f"{score:.3f} (of a seeded sample of {sample_size:,} rows)"
    return score, f"{score:.3f}"


def _explain_weak_structure(task: Task, result: FitResult, silhouette: float | None) -> str | None:
    """Return why the clusters may not be real groups, or None if they are distinct."""
    if result.labels.min() == result.labels.max() >= 0:
        return "the rows form one cluster, with no distinct groups"
    # Thin or nested groups have a low silhouette, so a mixture's own measure takes precedence.
    if (separation := getattr(result.estimator, "separation_", None)) is not None:
        is_weak = separation < WEAK_SEPARATION
    elif silhouette is None or silhouette > _DOUBTFUL_SILHOUETTE:
        is_weak = False
    else:  # Any partition of a uniform square scores about 0.4.
        is_weak = silhouette <= _WEAK_SILHOUETTE or not task.has_distinct_groups()
    return "the clusters overlap, and may be arbitrary parts of one group" if is_weak else None


def _describe_clusters(data: InputData, result: FitResult) -> Iterator[tuple[str, str]]:
    """Yield a line for each cluster, with its size, its distinctive columns and its exemplar."""
    labels, sizes = np.unique(result.labels[result.labels >= 0], return_counts=True)
    if (n_clusters := len(labels)) > _MAX_DESCRIBED_CLUSTERS:
        largest = np.sort(np.argsort(-sizes, stable=True)[:_N_LARGEST_CLUSTERS])
        labels, sizes = labels[largest], sizes[largest]
    column_texts = [""] * len(labels)
    if n_clusters > 1 and not data.is_precomputed:
        column_texts = _describe_distinctive_columns(data, result, labels)
    for label, size, column_text in zip(labels, sizes, column_texts, strict=True):
        parts = [_format_count(size, "row" if data.items is None else "item"), column_text]
        if result.exemplars is not None:
            parts.append(_describe_exemplar(data, int(result.exemplars[label])))
        yield f"Cluster {label}", "; ".join(filter(None, parts))
    if n_omitted := n_clusters - len(labels):
        yield "Not shown", f"{n_omitted:,} smaller clusters"


def _describe_distinctive_columns(
    data: InputData, result: FitResult, labels: np.ndarray
) -> list[str]:
    """Return, for each of `labels`, the columns whose means differ most from the overall ones."""
    points, names = data.table.points, data.table.columns
    means, overall_means = _compute_means(points, result, labels)
    scales = estimate_scales(points)
    effect_sizes = abs(means - overall_means) / np.where(scales > 0, scales, np.inf)
    descriptions = []
    for cluster_means, effects in zip(means, effect_sizes, strict=True):
        parts = [
            f"{format_names([names[index]])} {_format_mean(cluster_means[index], scales[index])} "
            f"(overall {_format_mean(overall_means[index], scales[index])})"
            for index in np.argsort(-effects)[:_MAX_DISTINCTIVE_COLUMNS]
            if effects[index] >= _MIN_EFFECT_SIZE
        ]
        descriptions.append(", ".join(parts) or "near the overall mean in every column")
    return descriptions


def _compute_means(
    points: np.ndarray, result: FitResult, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the means of the clusters in the ascending `labels`, and the overall mean.

    The rows that the fit set aside as outliers count only in a cluster that has no others.
    """
    outlier_mask = getattr(result.estimator, "outlier_mask_", None)
    is_described = np.isin(result.labels, labels)
    # The last group has the rows of all other clusters.
    groups = np.where(is_described, np.searchsorted(labels, result.labels), len(labels))
    n_groups = len(labels) + 1
    weights = np.ones(len(points))
    if outlier_mask is not None:
        weights[outlier_mask & (np.bincount(groups, ~outlier_mask)[groups] > 0)] = 0
    indicator = sparse.csc_array(
        (weights, groups, np.arange(len(points) + 1)), shape=(n_groups, len(points))
    )
    sums = np.zeros((n_groups, points.shape[1]))
    for chunk in split_into_chunks(len(points), max(1, _VALUES_PER_CHUNK // points.shape[1])):
        sums += indicator[:, chunk] @ points[chunk]
    counts = np.bincount(groups, weights, n_groups)
    return sums[:-1] / counts[:-1, None], sums.sum(axis=0) / counts.sum()


def _format_mean(value: float, scale: float) -> str:
    """Round to the third significant digit of the column's `scale`."""
    n_decimals = 2 - int(np.floor(np.log10(scale)))
    if abs(n_decimals) > 9:
        return f"{value:.3g}"
    return f"{round(value, n_decimals):z,.{max(n_decimals, 0)}f}"


def _describe_exemplar(data: InputData, index: int) -> str:
    """Name the exemplar by its item, or by its row in the file with that row's text and ids."""
    if data.items is not None:
        return f"exemplar {format_cell(data.items[index])}"
    table = data.table
    row_index = index if table.row_indices is None else int(table.row_indices[index])
    row = table.get_rows(slice(row_index, row_index + 1))
    cells = []
    for name in row.column_names:
        if name not in table.left_out or (value := row[name][0].as_py()) in (None, ""):
            continue
        is_text = isinstance(value, str) and not is_number_like(value)
        if is_text or table.left_out[name] in ("id", "index"):
            cells.append(f"{format_names([name])} {format_cell(value)}")
    text = ", ".join(cells[:_MAX_EXEMPLAR_CELLS])
    return f"exemplar row {row_index}: {text}" if text else f"exemplar row {row_index}"
