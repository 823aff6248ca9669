"""Mean distances from pairwise distances, which are computed one cache-sized tile at a time.

A panel is a slice of consecutive clusters. The distances between two panels give their final means
in both directions, so each distance is computed once, and no (n_samples, n_clusters) array is
needed.
"""

from collections.abc import Callable, Sequence
from itertools import combinations_with_replacement, pairwise

import numpy as np
lazy from scipy.spatial.distance import cdist

from ..common.arrays import FloatArray, IntArray
from ..common.jit import jit_kernel
from ..common.threads import ThreadPool, divide_ceil, split_into_chunks
from .grouping import MeanDistances, SortedClusters, reduce_cluster_means

# ``compute_tile(rows, columns)`` returns the distances between two selections of the points.
TileFunction = Callable[[slice | IntArray, slice], FloatArray]
# ``consume(rows, panel, means, worker_index)`` receives means of shape (n_panel_clusters, n_rows).
MeansConsumer = Callable[[slice, slice, FloatArray, int], None]

# Affects results (rounding only): a squared distance below this fraction of ‖x‖² + ‖y‖² has lost
# six digits to cancellation, and is recomputed (test_silhouette_samples_far_from_origin).
CANCELLATION_THRESHOLD = 1e-6
# Affects results (the order of summation only), in points, untuned: the side of a tile, and the
# smallest limit on a panel's size.
TILE_SIZE, _MIN_PANEL_SIZE = 512, 256
# Affects results (the order of summation only), in pairs: a larger pair of panels is split among
# the threads. Untuned (test_silhouette_samples_large_clusters covers the path).
_MAX_PAIRS_PER_TASK = 1 << 23
# Affects results (the order of summation only), untuned: the columns of a tile, and the sums held
# by a task, in `compute_row_means`.
_COLUMNS_PER_ROW_TILE, _MAX_SUMS_PER_TASK = 1024, 1 << 23
# Speed only, untuned: the number of strips whose partial sums are in memory at once.
_STRIPS_PER_BATCH = 64


def make_euclidean_tile_function(
    points: FloatArray, squared_norms: FloatArray, recompute_close_pairs: bool = True
) -> TileFunction:
    """Return a function that computes Euclidean distances by matrix product.

    The product has the dtype of `points`, and the distances that of `squared_norms`.
    """
    threshold = squared_norms.dtype.type(CANCELLATION_THRESHOLD if recompute_close_pairs else -1)

    def compute_tile(rows: slice | IntArray, columns: slice) -> FloatArray:
        left, right = points[rows], points[columns]
        tile = (left @ right.T).astype(squared_norms.dtype, copy=False)
        left_norms, right_norms = squared_norms[rows], squared_norms[columns]
        _convert_products_to_distances(tile, left, right, left_norms, right_norms, threshold)
        return tile

    return compute_tile


def make_scipy_tile_function(points: FloatArray, metric: str) -> TileFunction:
    """Return a function that computes distances with `scipy.spatial.distance.cdist`."""
    return lambda rows, columns: cdist(points[rows], points[columns], metric)


def compute_pairwise_means(
    clusters: SortedClusters, compute_tile: TileFunction, pool: ThreadPool
) -> MeanDistances:
    """Return the mean distances of all points, from n_samples² / 2 distances."""
    n_samples = len(clusters.points)
    intra_cluster = np.empty(n_samples)
    worker_minima = np.full((pool.n_workers, n_samples), np.inf)

    def update_minima(rows: slice, panel: slice, means: FloatArray, worker_index: int) -> None:
        if rows.start == clusters.indptr[panel.start]:
            intra_indices = clusters.labels[rows] - panel.start, np.arange(rows.stop - rows.start)
            intra_cluster[rows] = means[intra_indices]
            means[intra_indices] = np.inf
        minima = worker_minima[worker_index, rows]
        np.minimum(minima, means.min(axis=0), out=minima)

    visit_all_pairs(clusters, compute_tile, update_minima, pool)
    return MeanDistances(intra_cluster, worker_minima.min(axis=0))


def compute_intra_cluster_means(
    clusters: SortedClusters, compute_tile: TileFunction, pool: ThreadPool
) -> FloatArray:
    """Return each point's mean distance to its cluster, itself included."""
    intra_cluster = np.empty(len(clusters.points))

    def store_means(rows: slice, panel: slice, means: FloatArray, _: int) -> None:
        intra_cluster[rows] = means[0]

    panel_pairs = [(panel, panel) for panel in split_into_chunks(clusters.n_clusters, 1)]
    _visit_panel_pairs(clusters, compute_tile, panel_pairs, store_means, pool)
    return intra_cluster


def compute_row_means(
    clusters: SortedClusters, rows: IntArray, compute_tile: TileFunction, pool: ThreadPool
) -> MeanDistances:
    """Return the mean distances of `rows` only, from n_rows · n_samples distances."""
    intra_cluster, nearest_cluster = np.empty(len(rows)), np.empty(len(rows))

    def fill_chunk(chunk: slice, _: int) -> None:
        chunk_rows = rows[chunk]
        sums = np.zeros((len(chunk_rows), clusters.n_clusters))
        for columns in split_into_chunks(len(clusters.points), _COLUMNS_PER_ROW_TILE):
            panel = slice(clusters.labels[columns.start], clusters.labels[columns.stop - 1] + 1)
            offsets = np.maximum(clusters.indptr[panel] - columns.start, 0)
            sums[:, panel] += np.add.reduceat(compute_tile(chunk_rows, columns), offsets, axis=1)
        intra_cluster[chunk], nearest_cluster[chunk] = reduce_cluster_means(
            sums / clusters.sizes, clusters.labels[chunk_rows]
        )

    chunk_size = min(256, max(8, _MAX_SUMS_PER_TASK // clusters.n_clusters))
    pool.map(fill_chunk, split_into_chunks(len(rows), chunk_size))
    return MeanDistances(intra_cluster, nearest_cluster)


def visit_all_pairs(
    clusters: SortedClusters, compute_tile: TileFunction, consume: MeansConsumer, pool: ThreadPool
) -> None:
    """Pass the mean distance from each point to each cluster to `consume`, exactly once."""
    # Small inputs get smaller panels, because distances within a panel are computed twice.
    panel_size = min(TILE_SIZE, max(_MIN_PANEL_SIZE, len(clusters.points) // 6))
    panel_pairs = list(combinations_with_replacement(_split_into_panels(clusters, panel_size), 2))
    _visit_panel_pairs(clusters, compute_tile, panel_pairs, consume, pool)


def split_into_strips(rows: slice) -> list[slice]:
    """Split `rows` into nearly equal slices of at most `TILE_SIZE`."""
    n_rows = rows.stop - rows.start
    n_strips = divide_ceil(n_rows, TILE_SIZE)
    boundaries = [rows.start + i * n_rows // n_strips for i in range(n_strips + 1)]
    return [slice(start, stop) for start, stop in pairwise(boundaries)]


def _split_into_panels(clusters: SortedClusters, max_points: int) -> list[slice]:
    """Split the clusters into panels of at most `max_points`, or of one larger cluster."""
    panels, start = [], 0
    while start < clusters.n_clusters:
        stop = clusters.indptr.searchsorted(clusters.indptr[start] + max_points, "right") - 1
        panels.append(slice(start, max(start + 1, int(stop))))
        start = panels[-1].stop
    return panels


def _visit_panel_pairs(
    clusters: SortedClusters,
    compute_tile: TileFunction,
    panel_pairs: Sequence[tuple[slice, slice]],
    consume: MeansConsumer,
    pool: ThreadPool,
) -> None:
    def count_points(panel: slice) -> int:
        return int(clusters.indptr[panel.stop] - clusters.indptr[panel.start])

    def visit_pair(
        pair: tuple[slice, slice], worker_index: int, inner_pool: ThreadPool | None = None
    ) -> None:
        left, right = pair
        row_sums, column_sums = _sum_panel_pair(clusters, compute_tile, left, right, inner_pool)
        column_sums /= clusters.sizes[left, None].astype(float)
        consume(clusters.get_rows(right.start, right.stop), left, column_sums, worker_index)
        if left != right:
            row_sums /= clusters.sizes[right].astype(float)
            consume(clusters.get_rows(left.start, left.stop), right, row_sums.T, worker_index)

    small_pairs = []
    for pair in panel_pairs:
        if count_points(pair[0]) * count_points(pair[1]) > _MAX_PAIRS_PER_TASK:
            visit_pair(pair, 0, pool)
        else:
            small_pairs.append(pair)
    pool.map(visit_pair, small_pairs)


def _sum_panel_pair(
    clusters: SortedClusters,
    compute_tile: TileFunction,
    left: slice,
    right: slice,
    pool: ThreadPool | None,
) -> tuple[FloatArray, FloatArray]:
    """Sum the distances between the panels `left` and `right` by cluster, in both directions.

    Returns
    -------
    row_sums : ndarray of shape (n_left_points, n_right_clusters)
        Incomplete if the panels are the same.
    column_sums : ndarray of shape (n_left_clusters, n_right_points)
    """
    left_rows = clusters.get_rows(left.start, left.stop)
    right_rows = clusters.get_rows(right.start, right.stop)
    row_sums = np.zeros((left_rows.stop - left_rows.start, right.stop - right.start))
    column_sums = np.zeros((left.stop - left.start, right_rows.stop - right_rows.start))
    row_strips, column_strips = split_into_strips(left_rows), split_into_strips(right_rows)
    right_indptr = clusters.indptr[right.start : right.stop + 1]

    def accumulate_strip(rows: slice, partial_sums: FloatArray) -> FloatArray:
        row_labels = clusters.labels[rows] - left.start
        for columns in column_strips:
            if columns.start < rows.start:
                continue
            # A tile on the diagonal is symmetric, so it is added to the column sums only.
            column_indptr = right_indptr[:1] if columns == rows else right_indptr
            _accumulate_tile(
                compute_tile(rows, columns),
                row_labels,
                column_indptr - columns.start,
                row_sums[rows.start - left_rows.start :],
                partial_sums,
                columns.start - right_rows.start,
            )
        return partial_sums

    if pool is None:
        for rows in row_strips:
            accumulate_strip(rows, column_sums)
    else:
        shape = column_sums.shape
        # Partial sums are added in order, so that the result does not depend on thread timing.
        for batch in split_into_chunks(len(row_strips), _STRIPS_PER_BATCH):
            for partial_sums in pool.map(
                lambda rows, _: accumulate_strip(rows, np.zeros(shape)), row_strips[batch]
            ):
                column_sums += partial_sums
    if left == right:
        column_sums += row_sums.T
    return row_sums, column_sums


@jit_kernel(fastmath={"reassoc"})  # Lets the sum vectorize.
def _accumulate_tile(
    distances: FloatArray,
    row_labels: IntArray,
    column_indptr: IntArray,
    row_sums: FloatArray,
    column_sums: FloatArray,
    column_offset: int,
) -> None:
    """Add a tile to `row_sums` and `column_sums` in place.

    Parameters
    ----------
    distances : ndarray of shape (n_rows, n_columns)
    row_labels : ndarray of shape (n_rows,)
    column_indptr : ndarray of shape (n_column_clusters + 1,)
        The clusters' boundaries, relative to the tile. They may lie outside it.
    row_sums : ndarray of shape (at least n_rows, n_column_clusters)
    column_sums : ndarray of shape (n_row_clusters, at least column_offset + n_columns)
    """
    for i in range(len(distances)):
        row, sums = distances[i], column_sums[row_labels[i], column_offset:]
        for j in range(len(row)):
            sums[j] += row[j]
        for cluster in range(len(column_indptr) - 1):
            start, stop = max(column_indptr[cluster], 0), min(column_indptr[cluster + 1], len(row))
            total = 0.0
            # With signed indices, the check for a negative one would prevent vectorization.
            for column in range(np.uint64(start), np.uint64(stop)):
                total += row[column]
            row_sums[i, cluster] += total


@jit_kernel(fastmath={"reassoc"})  # Lets the sum vectorize.
def _convert_products_to_distances(
    tile: FloatArray,
    left: FloatArray,
    right: FloatArray,
    left_squared_norms: FloatArray,
    right_squared_norms: FloatArray,
    threshold: np.floating,
) -> None:
    """Replace ``tile = left @ right.T``, of shape (n_left, n_right), with the distances.

    A squared distance below `threshold` times ‖x‖² + ‖y‖² is recomputed from differences.
    """
    zero = tile.dtype.type(0)
    for i in range(len(left)):
        row, squared_norm, has_cancellation = tile[i], left_squared_norms[i], False
        for j in range(len(row)):
            norm_sum = squared_norm + right_squared_norms[j]
            squared_distance = norm_sum - (row[j] + row[j])
            has_cancellation |= squared_distance < threshold * norm_sum
            row[j] = np.sqrt(squared_distance if squared_distance > zero else zero)
        if not has_cancellation:
            continue
        for j in range(len(row)):
            if row[j] * row[j] < threshold * (squared_norm + right_squared_norms[j]):
                squared_distance = zero
                for feature in range(left.shape[1]):
                    difference = left[i, feature] - right[j, feature]
                    squared_distance += difference * difference
                row[j] = np.sqrt(squared_distance)
