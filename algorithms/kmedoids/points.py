"""Costs between points. The input is read one chunk at a time, and never copied as a whole."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ..common.arrays import FloatArray, IntArray, estimate_center
from ..common.jit import jit_kernel
from ..common.threads import ThreadPool, divide_ceil, split_into_chunks
from ..neighbors.brute_force import SparseProductTiles, split_into_tiles
from ..neighbors.distances import (
    MAX_TREE_FEATURES,
    Metric,
    PointArray,
    compute_magnitude,
    compute_neg_distance_matrix,
    compute_neg_distances,
    compute_squared_norms,
    compute_symmetric_neg_distances,
)
from ..neighbors.search import MAX_DIRECT_PAIRS, make_search_function, should_use_tree
from .costs import Costs, Nearest, convert_to_graph, resolve_limits
from .swaps import CostGraph

# Affects results (rounding only), untuned: a chunk's most values and rows, and a tile's pairs.
_MAX_CHUNK_VALUES, _MAX_CHUNK_ROWS, _TILE_PAIRS, _MIN_TILE_ROWS = 1 << 19, 8192, 1 << 17, 256
# Affects results (rounding only): a search is split into this many chunks, if it has as many tiles
# (benchmarks/peers/threads.py).
_MIN_SEARCH_CHUNKS = 32
# Affects results (rounding only), in targets: up to here a matrix product is faster than a k-d
# tree (benchmarks/peers/kmedoids.py).
_MAX_PRODUCT_TARGETS = 2000
# Affects results: a row is searched exactly if the worst rounding error of a matrix product exceeds
# this fraction of a typical squared distance (test_fit_far_groups).
_MAX_RELATIVE_ERROR = 0.01
# Affects results (rounding only): a squared distance below this fraction of the largest squared
# norm has lost most of its digits to cancellation, and is recomputed (test_fit_far_groups).
_CANCELLATION_THRESHOLD = 1e-8


class PointCosts(Costs):
    """The distances among the rows of the validated, dense or CSR `X`."""

    def __init__(self, X: Any, metric: Metric, pool: ThreadPool) -> None:
        self.n_rows, self.pool, self._X, self._metric = X.shape[0], pool, X, metric
        row_size = 1 + X.size // self.n_rows  # The size of a sparse matrix is its stored values.
        self._chunk_size = min(_MAX_CHUNK_ROWS, 1 + _MAX_CHUNK_VALUES // row_size)
        self._is_narrow = X.shape[1] <= MAX_TREE_FEATURES
        self._is_dense = self._is_narrow or not sparse.issparse(X)

    def find_nearest(
        self,
        rows: IntArray,
        targets: IntArray,
        n_neighbors: int,
        typical_cost: float = 0.0,
        limits: FloatArray | None = None,
    ) -> Nearest:
        points, metric = self._get_points(targets), self._metric
        prefers_tree = len(targets) > _MAX_PRODUCT_TARGETS and should_use_tree(points)
        if not typical_cost or metric.is_manhattan or prefers_tree:
            return self.find_nearest_points(rows, points, n_neighbors, limits)

        nearest, limits = (
            Nearest.allocate(len(rows), n_neighbors),
            resolve_limits(limits, len(rows)),
        )
        squared_limits = -metric.to_neg_distance(-limits)
        max_error = -_MAX_RELATIVE_ERROR * metric.to_neg_distance(np.array(-typical_cost))
        if self._is_dense:
            is_inexact = self._search_dense(rows, targets, squared_limits, nearest) > max_error
        else:
            is_inexact = self._search_sparse(rows, points, squared_limits, nearest) > max_error
        if metric.name != "sqeuclidean":
            nearest.costs[:] = -metric.to_similarity(-nearest.costs)
        if is_inexact.any():
            nearest.indices[is_inexact], nearest.costs[is_inexact] = self.find_nearest_points(
                rows[is_inexact], points, n_neighbors, limits[is_inexact]
            )
        return nearest

    def find_nearest_points(
        self, rows: IntArray, points: PointArray, n_neighbors: int, limits: FloatArray | None = None
    ) -> Nearest:
        """Run an exact `find_nearest` for targets that `Metric.prepare_points` has returned."""
        nearest, limits = (
            Nearest.allocate(len(rows), n_neighbors),
            resolve_limits(limits, len(rows)),
        )
        metric, n_targets = self._metric, points.shape[0]

        def search_chunk(chunk: slice) -> None:
            queries, size = self._get_points(rows[chunk]), chunk.stop - chunk.start
            if size * n_targets <= MAX_DIRECT_PAIRS:
                nearest.fill_from_tile(chunk, self._compute_tile(queries, points), limits[chunk])
                return
            search = make_search_function(queries, points, metric)
            graph = search(np.arange(size), np.full(size, -1), np.full(size, n_neighbors), -np.inf)
            graph = graph._replace(similarities=metric.to_similarity(graph.similarities))
            nearest.fill_from_graph(chunk, graph, limits[chunk])

        # Each chunk indexes the targets again, so it is at least as large as they are.
        self._map_chunks(search_chunk, len(rows), max(self._chunk_size, n_targets))
        return nearest

    def compute_distances(self, points: PointArray) -> FloatArray:
        """Return the exact distances of all rows to `points`, of shape (n_rows, n_points)."""
        distances = np.empty((self.n_rows, points.shape[0]))

        def fill_chunk(chunk: slice) -> None:
            distances[chunk] = self._compute_tile(self._get_points(chunk), points)

        chunk_size = min(self._chunk_size, _MAX_CHUNK_VALUES // points.shape[0])
        self._map_chunks(fill_chunk, self.n_rows, chunk_size)
        return distances

    def list_all_pairs(self, rows: IntArray) -> CostGraph:
        points, metric = self._get_points(rows), self._metric
        if metric.is_manhattan:
            return convert_to_graph(-compute_symmetric_neg_distances(points, True, self.pool))
        costs: FloatArray
        if self._is_dense:
            vectors = self._get_vectors(rows, np.float64, 1.0)
            costs, max_norm = vectors @ _build_right_factor(vectors), vectors[:, -1].max()
        else:
            tiles = SparseProductTiles(points, points)
            costs = -tiles.compute_upper_bounds(np.arange(len(rows)), 0)[0]
            max_norm = compute_squared_norms(points).max()
        close_pairs = np.flatnonzero(costs <= _CANCELLATION_THRESHOLD * max_norm)
        lengths = np.bincount(close_pairs // len(rows), minlength=len(rows))
        pairs = np.arange(len(rows)), lengths, (close_pairs % len(rows)).astype(np.int32)
        costs.flat[close_pairs] = -compute_neg_distances(points, points, *pairs, False)
        if metric.name != "sqeuclidean":
            costs = -metric.to_similarity(-costs)
        return convert_to_graph(costs)

    def compute_spreads(self, rows: IntArray, weights: FloatArray, labels: IntArray) -> FloatArray:
        """Return the distance to the cluster's centroid, which ranks sums of squares exactly."""
        cluster_weights = np.bincount(labels, weights)
        fractions, n_labels = weights / cluster_weights[labels], len(cluster_weights)
        if not self._is_dense:
            membership = sparse.csr_array((fractions, (labels, np.arange(len(rows)))))
            points = self._get_points(rows)
            return _compute_sparse_spreads(points, membership, labels)

        def sum_chunk(chunk: slice) -> FloatArray:
            vectors = self._get_search_vectors(rows[chunk])
            sums = np.zeros((n_labels, vectors.shape[1] - 2))
            _add_to_centroids(vectors, fractions[chunk], labels[chunk], sums)
            return sums

        def score_chunk(chunk: slice) -> None:
            vectors = self._get_search_vectors(rows[chunk])
            _fill_centroid_distances(vectors, labels[chunk], centroids, spreads[chunk])

        chunk_size = max(self._chunk_size, 16 * n_labels)
        centroids = sum(self._map_chunks(sum_chunk, len(rows), chunk_size))
        spreads = np.empty(len(rows))
        self._map_chunks(score_chunk, len(rows), self._chunk_size)
        return spreads

    def _get_points(self, rows: IntArray | slice) -> PointArray:
        return self._metric.prepare_points(self._X[rows])

    def _compute_tile(self, queries: PointArray, targets: PointArray) -> FloatArray:
        neg_distances = compute_neg_distance_matrix(queries, targets, self._metric.is_manhattan)
        return 0.0 - self._metric.to_similarity(neg_distances)

    @cached_property
    def _center(self) -> FloatArray:
        """A robust center of the dense points, from which products have small rounding errors."""
        if self._metric.name == "cosine":
            return np.zeros(self._X.shape[1])
        return estimate_center(self._dense_X, np.arange(self.n_rows))

    @cached_property
    def _dense_X(self) -> Any:
        return self._X.toarray() if sparse.issparse(self._X) else self._X

    @cached_property
    def _search_scale(self) -> float:
        """The factor that keeps squared distances inside the range of float32."""
        if self._is_narrow or self._metric.name == "cosine":
            return 1.0
        magnitudes = self._map_chunks(
            lambda chunk: compute_magnitude(self._X[chunk]), self.n_rows, self._chunk_size
        )
        return 1 / (max(magnitudes) or 1)

    def _get_vectors(self, rows: IntArray, dtype: type, scale: float) -> FloatArray:
        """Return [x, z, 1, ‖x‖² + z²] for each centered and scaled row x of the dense input.

        z is the indicator of `Metric.prepare_points`: 1 for a zero row under the cosine metric.
        """
        points = self._dense_X[rows]
        points = np.ascontiguousarray(points, np.float32 if points.dtype == np.float32 else float)
        vectors: FloatArray = np.empty((len(rows), points.shape[1] + 3), dtype)
        _fill_vectors(points, self._center, scale, self._metric.name == "cosine", vectors)
        return vectors

    def _get_search_vectors(self, rows: IntArray) -> FloatArray:
        return self._get_vectors(rows, float if self._is_narrow else np.float32, self._search_scale)

    def _search_dense(
        self, rows: IntArray, targets: IntArray, limits: FloatArray, nearest: Nearest
    ) -> FloatArray:
        """Fill `nearest` with squared distances below `limits`; return each row's error bound."""
        right_factor = _build_right_factor(self._get_search_vectors(targets))
        squared_scale, precision = self._search_scale**2, np.finfo(right_factor.dtype)
        error_scale, errors = len(right_factor) / squared_scale, np.empty(len(rows))
        tile_size = max(_MIN_TILE_ROWS, _TILE_PAIRS // len(targets))

        def search_chunk(chunk: slice) -> None:
            vectors, chunk_limits = self._get_search_vectors(rows[chunk]), limits[chunk]
            chunk_limits = chunk_limits * squared_scale
            for tile in split_into_chunks(len(vectors), tile_size):
                tile_rows = slice(chunk.start + tile.start, chunk.start + tile.stop)
                nearest.fill_from_tile(tile_rows, vectors[tile] @ right_factor, chunk_limits[tile])
            nearest.costs[chunk] /= squared_scale
            squared_norms = vectors[:, -1].astype(float)
            errors[chunk] = (precision.eps * squared_norms + precision.tiny) * error_scale

        chunk_size = max(tile_size, divide_ceil(len(rows), _MIN_SEARCH_CHUNKS))
        self._map_chunks(search_chunk, len(rows), min(chunk_size, self._chunk_size))
        return errors

    def _search_sparse(
        self, rows: IntArray, points: PointArray, limits: FloatArray, nearest: Nearest
    ) -> FloatArray:
        """As `_search_dense`, for a CSR input and its prepared target `points`."""
        tiles = SparseProductTiles(self._get_points(rows), points)
        all_rows = np.arange(len(rows))

        def search_tile(chunk: slice, _: int) -> None:
            tile = tiles.compute_upper_bounds(all_rows[chunk], 0)[0]
            nearest.fill_from_tile(chunk, np.negative(tile, out=tile), limits[chunk])

        self.pool.map(search_tile, split_into_tiles(len(rows), tiles.n_targets))
        return tiles.compute_error_bounds(all_rows, 0.0)


def _build_right_factor(vectors: FloatArray) -> FloatArray:
    """Return the matrix whose product with `PointCosts._get_vectors` is the squared distances."""
    factor = -2 * vectors
    factor[:, -2], factor[:, -1] = vectors[:, -1], 1
    return factor.T


def _compute_sparse_spreads(points: PointArray, membership: Any, labels: IntArray) -> FloatArray:
    """Return ‖x‖² − 2x·c for each CSR row x and its centroid c, a row of `membership @ points`."""
    centroids = (membership @ points).sorted_indices()
    rows = np.repeat(np.arange(len(labels)), np.diff(points.indptr))
    if not len(rows):
        return np.zeros(len(labels))
    terms = points.data * (points.data - 2 * centroids[labels[rows], points.indices])
    return np.bincount(rows, terms, len(labels))


@jit_kernel(fastmath={"reassoc", "contract"})
def _fill_vectors(
    points: FloatArray, center: FloatArray, scale: float, is_cosine: bool, vectors: FloatArray
) -> None:
    """Write `PointCosts._get_vectors` of `points`, of shape (n_rows, n_features), to `vectors`."""
    n_rows, n_features = points.shape
    for row in range(n_rows):
        squared_norm = 0.0
        if is_cosine:
            for feature in range(n_features):
                squared_norm += np.float64(points[row, feature]) ** 2
            scale = 1 / np.sqrt(squared_norm) if squared_norm else 0.0
        vectors[row, n_features] = squared_norm = 0.0 if scale else 1.0
        for feature in range(n_features):
            vectors[row, feature] = value = (points[row, feature] - center[feature]) * scale
            squared_norm += value * value
        vectors[row, n_features + 1], vectors[row, n_features + 2] = 1.0, squared_norm


@jit_kernel
def _add_to_centroids(
    vectors: FloatArray, fractions: FloatArray, labels: IntArray, centroids: FloatArray
) -> None:
    """Add the first `centroids.shape[1]` columns of `vectors`, times `fractions`, by label."""
    for row in range(len(vectors)):
        centroid, fraction = centroids[labels[row]], fractions[row]
        for feature in range(len(centroid)):
            centroid[feature] += fraction * vectors[row, feature]


@jit_kernel(fastmath={"reassoc", "contract"})
def _fill_centroid_distances(
    vectors: FloatArray, labels: IntArray, centroids: FloatArray, out: FloatArray
) -> None:
    """Write the squared distance of each of `vectors` to its label's centroid to `out`."""
    for row in range(len(vectors)):
        centroid, distance = centroids[labels[row]], 0.0
        for feature in range(len(centroid)):
            distance += (vectors[row, feature] - centroid[feature]) ** 2
        out[row] = distance
