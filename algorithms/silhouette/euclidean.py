"""Mean Euclidean distances, by the cheapest of three exact strategies.

1. Lower bounds from cluster statistics leave few candidates for a point's nearest cluster.
2. If the clusters overlap too much for that, a float32 sketch of all pairs tightens the bounds.
3. If bounds would cost more than they save, all pairs are computed.

For the bounds, split each point into its projection on a subspace, which may be empty, and its
residual. Let L and ρ be the distances between projections and between residuals. Then, with means
over the points of a cluster,

    mean(distance)² ≥ mean(L)² + mean(ρ)²                            (Minkowski's inequality)
    mean(ρ)² = mean(ρ²) − var(ρ),  mean(ρ²) = δ² + v
    var(ρ) ≤ min(v, (s + 2δ√λ)² / mean(ρ²))

where, for the residuals, δ is the distance to the centroid, v the cluster's total variance, λ its
largest variance along one direction, and s the standard deviation of its points' squared radii.
"""

from typing import NamedTuple

import numpy as np

from ..common.arrays import FloatArray, IntArray, sort_by_label
from ..common.jit import jit_kernel
from ..common.subspace import estimate_leading_subspace
from ..common.threads import ThreadPool, split_into_chunks
from .grouping import MeanDistances, SortedClusters, compute_relative_error
from .pairwise import (
    TILE_SIZE,
    TileFunction,
    compute_intra_cluster_means,
    compute_pairwise_means,
    compute_row_means,
    make_euclidean_tile_function,
    split_into_strips,
    visit_all_pairs,
)

# Affects results (rounding only, through the choice of strategy): approximate costs, in the
# multiplications that a matrix product does in the same time (benchmarks/peers/silhouette.py).
_COST_PER_DISTANCE = 20  # in addition to its dot product
_COST_PER_BOUND = 100  # in addition to its dot product
_COST_PER_GATHERED_VALUE = 60
_COST_PER_CLUSTER = 1e7  # the overhead of Python calls
_SUBSPACE_COST_PER_FEATURE = 3e6
# Affects results (rounding only), in rows, untuned: the samples that estimate the cost of a
# strategy, and the subspace.
_N_COST_SAMPLE_ROWS, _N_SUBSPACE_SAMPLE_ROWS = 128, 1024
# Affects results (rounding only): the sketch has at most this many directions; each must explain
# the first fraction of the variance, and all together the second (test_sketch_random_labels).
_MAX_DIRECTIONS, _MIN_DIRECTION_VARIANCE, _MIN_SUBSPACE_VARIANCE = 192, 1e-3, 0.8
# Affects results (rounding only), in pairs of a point and a cluster, untuned: the bounds that one
# task computes, and those in memory at once, unless the points take more.
_BOUNDS_PER_TASK, _BOUNDS_PER_BLOCK = 1 << 18, 1 << 22
# Speed only: with fewer features, widening a float32 product takes as long as it saves.
_MIN_FLOAT32_FEATURES = 128


class Sketch(NamedTuple):
    """The points' projections on a subspace, and lower bounds on the mean distances there."""

    basis: FloatArray | None  # (n_directions, n_features), orthonormal; None for the full space
    coordinates: FloatArray  # (n_samples, n_directions)
    squared_norms: FloatArray  # (n_samples,)
    mean_distances: FloatArray  # float32, (n_clusters, n_samples), divided by `scale`
    scale: float


class ClusterStatistics(NamedTuple):
    """The statistics of each cluster's residuals, in the notation of the module's docstring."""

    centroids: FloatArray  # (n_clusters, n_features); the others are (n_clusters,)
    centroid_squared_norms: FloatArray
    variances: FloatArray  # v
    squared_radius_stds: FloatArray  # s
    max_widths: FloatArray  # at least 2√λ


class LowerBounds:
    """Lower bounds on mean distances, from cluster statistics and an optional `sketch`."""

    def __init__(self, clusters: SortedClusters, sketch: Sketch | None, pool: ThreadPool) -> None:
        self._clusters, self._sketch, self._pool = clusters, sketch, pool
        self._statistics = _compute_cluster_statistics(clusters, sketch, pool)
        self._relative_error = 4 * compute_relative_error(clusters.points.shape[1])

    def evaluate_rows(self, rows: IntArray) -> tuple[FloatArray, IntArray]:
        """Bound the mean distance from each of `rows` to each cluster.

        Returns
        -------
        squared_bounds : ndarray of shape (n_rows, n_clusters)
            Infinite for the row's own cluster.
        nearest_candidates : ndarray of shape (n_rows,)
            The other cluster with the lowest estimated mean distance.
        """
        clusters, sketch, statistics = self._clusters, self._sketch, self._statistics
        squared_bounds = np.empty((len(rows), clusters.n_clusters))
        nearest_candidates = np.empty(len(rows), np.intp)

        def fill_chunk(chunk: slice, _: int) -> None:
            chunk_rows, products = rows[chunk], squared_bounds[chunk]
            squared_norms = clusters.squared_norms[chunk_rows]
            point_errors = self._relative_error * squared_norms
            if sketch is None:
                subspace_means = np.zeros(products.shape)
            else:
                scaled_means = sketch.mean_distances[:, chunk_rows].T
                subspace_means = np.multiply(scaled_means, sketch.scale, dtype=float, order="C")
                squared_norms -= sketch.squared_norms[chunk_rows]
            if sketch is None or sketch.basis is not None:
                np.matmul(clusters.points[chunk_rows], statistics.centroids.T, out=products)
            else:
                products[:] = 0
            _convert_products_to_bounds(
                products, nearest_candidates[chunk], subspace_means, squared_norms, point_errors,
                self._relative_error, clusters.labels[chunk_rows], statistics,
            )  # fmt: skip

        chunk_size = min(512, max(16, _BOUNDS_PER_TASK // clusters.n_clusters))
        self._pool.map(fill_chunk, split_into_chunks(len(rows), chunk_size))
        return squared_bounds, nearest_candidates


def compute_euclidean_means(clusters: SortedClusters, pool: ThreadPool) -> MeanDistances:
    """Return the mean Euclidean distances, in the order of ``clusters.points``."""
    compute_tile = _make_exact_tile_function(clusters, pool)
    bounds = _select_bounds_by_cost(clusters, pool)
    if bounds is None:
        return compute_pairwise_means(clusters, compute_tile, pool)
    rows = np.arange(len(clusters.points))
    return MeanDistances(
        compute_intra_cluster_means(clusters, compute_tile, pool),
        _compute_nearest_cluster_means(clusters, compute_tile, rows, bounds, pool),
    )


def compute_euclidean_row_means(
    clusters: SortedClusters, rows: IntArray, pool: ThreadPool
) -> MeanDistances:
    """Return the mean Euclidean distances of ``clusters.points[rows]`` only."""
    n_samples, n_features = clusters.points.shape
    compute_tile = _make_exact_tile_function(clusters, pool)
    all_pairs_cost = len(rows) * n_samples * (n_features + _COST_PER_DISTANCE)
    # The bounds may prune nothing, so they must cost a small fraction of all pairs.
    if 4 * sum(_estimate_bounds_costs(clusters, len(rows))) > all_pairs_cost:
        return compute_row_means(clusters, rows, compute_tile, pool)
    bounds = LowerBounds(clusters, None, pool)
    return MeanDistances(
        _compute_means_to_clusters(clusters, compute_tile, rows, clusters.labels[rows], pool),
        _compute_nearest_cluster_means(clusters, compute_tile, rows, bounds, pool),
    )


def _make_exact_tile_function(clusters: SortedClusters, pool: ThreadPool) -> TileFunction:
    """Return the tile function, which multiplies in float32 if that has no rounding error.

    That holds for integers, such as pixels or counts, with squared norms up to 2²⁴: by the
    Cauchy–Schwarz inequality, every partial sum of a dot product is an integer of at most that.
    """
    points, squared_norms = clusters.points, clusters.squared_norms
    if (
        points.shape[1] >= _MIN_FLOAT32_FEATURES
        and squared_norms.max() <= 2**24
        and (np.rint(squared_norms) == squared_norms).all()
    ):
        integers = np.empty(points.shape, np.float32)

        def round_rows(rows: slice, _: int) -> bool:
            return np.array_equal(np.rint(points[rows], out=integers[rows]), points[rows])

        if all(pool.map(round_rows, split_into_chunks(len(points), TILE_SIZE // 4))):
            return make_euclidean_tile_function(
                integers, squared_norms, recompute_close_pairs=False
            )
    return make_euclidean_tile_function(points, squared_norms)


def _estimate_bounds_costs(clusters: SortedClusters, n_rows: int) -> tuple[float, float]:
    """Return the cost of the cluster statistics, and that of the bounds of `n_rows` points."""
    n_features, sizes = clusters.points.shape[1], clusters.sizes.astype(float)
    gram_sizes = np.minimum(sizes, n_features)
    statistics_cost = sizes @ (gram_sizes + 2 * _COST_PER_GATHERED_VALUE) * n_features
    cost_per_cluster = n_rows * (n_features + _COST_PER_BOUND) + _COST_PER_CLUSTER
    return statistics_cost + (gram_sizes**3).sum(), clusters.n_clusters * cost_per_cluster


def _select_bounds_by_cost(clusters: SortedClusters, pool: ThreadPool) -> LowerBounds | None:
    """Return the bounds with the lowest estimated cost, or None if all pairs cost less."""
    n_samples, n_features = clusters.points.shape
    n_clusters, sizes = clusters.n_clusters, clusters.sizes.astype(float)
    all_pairs_cost = n_samples * n_samples / 2 * (n_features + _COST_PER_DISTANCE)
    # The cost of one point's mean distance to each cluster.
    mean_costs = sizes * (n_features + _COST_PER_DISTANCE) + _COST_PER_GATHERED_VALUE * n_features
    intra_cluster_cost = sizes @ mean_costs / 2
    statistics_cost, bounds_cost = _estimate_bounds_costs(clusters, n_samples)
    # The statistics count twice, because they are wasted if they prune too little.
    if 2 * statistics_cost + bounds_cost + 3 * intra_cluster_cost > all_pairs_cost:
        return None

    def estimate_remaining_cost(bounds: LowerBounds) -> float:
        rows = np.linspace(0, n_samples - 1, _N_COST_SAMPLE_ROWS).astype(np.intp)
        squared_bounds, candidates = bounds.evaluate_rows(rows)
        compute_tile = make_euclidean_tile_function(clusters.points, clusters.squared_norms)
        means = _compute_means_to_clusters(clusters, compute_tile, rows, candidates, pool)
        unpruned_fractions = (squared_bounds <= means[:, None] ** 2).mean(axis=0)
        return bounds_cost + intra_cluster_cost + n_samples * float(unpruned_fractions @ mean_costs)

    def estimate_sketch_cost(n_dimensions: int) -> float:
        build_cost = n_samples * n_samples / 4 * (n_dimensions + 2 * _COST_PER_DISTANCE)
        return build_cost + statistics_cost + bounds_cost + 6 * intra_cluster_cost

    bounds = LowerBounds(clusters, None, pool)
    cost = estimate_remaining_cost(bounds)
    max_sketch_cost = min(cost, all_pairs_cost)
    min_sketch_cost = estimate_sketch_cost(0) + _SUBSPACE_COST_PER_FEATURE * n_features
    # The sketch holds a float32 per point and cluster, which must not outgrow the points.
    if n_clusters <= 2 * n_features and min_sketch_cost < max_sketch_cost:
        basis = find_sketch_basis(clusters.points)
        n_dimensions = n_features if basis is None else 3 * len(basis) // 2
        if estimate_sketch_cost(n_dimensions) < max_sketch_cost:
            sketch_bounds = LowerBounds(clusters, build_sketch(clusters, basis, pool), pool)
            if (sketch_cost := estimate_remaining_cost(sketch_bounds)) < cost:
                bounds, cost = sketch_bounds, sketch_cost
    return bounds if cost < all_pairs_cost else None


def _compute_nearest_cluster_means(
    clusters: SortedClusters,
    compute_tile: TileFunction,
    all_rows: IntArray,
    bounds: LowerBounds,
    pool: ThreadPool,
) -> FloatArray:
    """Compute each row's mean to its best candidate, then to the unpruned clusters."""
    min_means = np.empty(len(all_rows))
    bounds_per_block = max(_BOUNDS_PER_BLOCK, clusters.points.size // 2)
    for block in split_into_chunks(len(min_means), max(1, bounds_per_block // clusters.n_clusters)):
        rows = all_rows[block]
        squared_bounds, candidates = bounds.evaluate_rows(rows)
        min_means[block] = _compute_means_to_clusters(
            clusters, compute_tile, rows, candidates, pool
        )
        squared_bounds[np.arange(len(rows)), candidates] = np.inf
        unpruned = np.flatnonzero(squared_bounds < min_means[block, None] ** 2)
        row_indices, targets = np.divmod(unpruned, clusters.n_clusters)
        means = _compute_means_to_clusters(clusters, compute_tile, rows[row_indices], targets, pool)
        np.minimum.at(min_means[block], row_indices, means)
    return min_means


def _compute_means_to_clusters(
    clusters: SortedClusters,
    compute_tile: TileFunction,
    rows: IntArray,
    targets: IntArray,
    pool: ThreadPool,
) -> FloatArray:
    """Return the mean distance from each point ``rows[i]`` to the cluster ``targets[i]``."""
    means = np.empty(len(rows))
    order = sort_by_label(targets, clusters.n_clusters)
    groups = np.split(order, np.flatnonzero(np.diff(targets[order])) + 1)

    def fill_means(indices: IntArray, _: int) -> None:
        cluster, task_rows = targets[indices[0]], rows[indices]
        strips = split_into_strips(clusters.get_rows(cluster))
        sums = sum(compute_tile(task_rows, columns).sum(axis=1) for columns in strips)
        means[indices] = sums / clusters.sizes[cluster]

    tasks = [
        group[chunk] for group in groups for chunk in split_into_chunks(len(group), TILE_SIZE // 2)
    ]
    pool.map(fill_means, tasks)
    return means


def find_sketch_basis(points: FloatArray) -> FloatArray | None:
    """Return a few orthonormal rows that explain most of the variance, or None if none do.

    Any orthonormal basis gives valid bounds, so an approximation from a sample is sufficient.
    """
    sample = points[:: max(1, len(points) // _N_SUBSPACE_SAMPLE_ROWS)]
    max_directions = min(_MAX_DIRECTIONS, points.shape[1] // 2)
    basis, variance_ratios = estimate_leading_subspace(
        sample - sample.mean(axis=0), max_directions, _MIN_DIRECTION_VARIANCE
    )
    return basis if variance_ratios.sum() >= _MIN_SUBSPACE_VARIANCE else None


def build_sketch(clusters: SortedClusters, basis: FloatArray | None, pool: ThreadPool) -> Sketch:
    """Compute the mean distances in the subspace in float32, with each distance rounded down."""
    coordinates = clusters.points
    if basis is not None:
        chunks = split_into_chunks(len(coordinates), TILE_SIZE)
        coordinates = np.vstack(pool.map(lambda rows, _: clusters.points[rows] @ basis.T, chunks))
    squared_norms = np.einsum("ij,ij->i", coordinates, coordinates)
    scale = float(np.sqrt(squared_norms.max())) or 1.0  # Prevents overflow in float32.
    scaled = np.divide(coordinates, scale, out=np.empty(coordinates.shape, np.float32))
    # Reducing the norms by more than the total rounding error makes each distance a lower bound.
    relative_error = compute_relative_error(scaled.shape[1], np.float32)
    reduced_norms = (1 - relative_error) * squared_norms / scale**2
    reduced_norms[reduced_norms < 1e-30] = 0  # Near underflow, the error is no longer relative.
    mean_distances = np.empty((clusters.n_clusters, len(scaled)), np.float32)

    def store_means(rows: slice, panel: slice, means: FloatArray, _: int) -> None:
        mean_distances[panel, rows] = means

    compute_tile = make_euclidean_tile_function(
        scaled, reduced_norms.astype(np.float32), recompute_close_pairs=False
    )
    visit_all_pairs(clusters, compute_tile, store_means, pool)
    return Sketch(basis, coordinates, squared_norms, mean_distances, scale)


def _compute_cluster_statistics(
    clusters: SortedClusters, sketch: Sketch | None, pool: ThreadPool
) -> ClusterStatistics:
    n_clusters, n_features = clusters.n_clusters, clusters.points.shape[1]
    statistics = ClusterStatistics(np.zeros((n_clusters, n_features)), *np.zeros((4, n_clusters)))
    if sketch is not None and sketch.basis is None:  # The residuals are zero.
        return statistics

    def fill_cluster(cluster: int, _: int) -> None:
        rows = clusters.get_rows(cluster)
        residuals = clusters.points[rows]
        if sketch is not None and sketch.basis is not None:
            residuals = residuals - sketch.coordinates[rows] @ sketch.basis
        centroid = statistics.centroids[cluster] = residuals.mean(axis=0)
        centered = residuals - centroid
        squared_radii = np.einsum("ij,ij->i", centered, centered)
        statistics.centroid_squared_norms[cluster] = centroid @ centroid
        variance = statistics.variances[cluster] = squared_radii.mean()
        if variance > 0:
            statistics.squared_radius_stds[cluster] = (squared_radii / variance).std() * variance
            gram = centered @ centered.T if len(centered) < n_features else centered.T @ centered
            gram /= len(centered) * variance
            # The fourth root of Σλ⁴ bounds the largest eigenvalue, and costs far less.
            max_eigenvalue = variance * np.sqrt(np.linalg.norm(gram @ gram))
            statistics.max_widths[cluster] = 2 * np.sqrt(max_eigenvalue)

    pool.map(fill_cluster, range(n_clusters))
    return statistics


@jit_kernel(error_model="numpy")
def _convert_products_to_bounds(
    products: FloatArray,
    nearest_candidates: IntArray,
    subspace_means: FloatArray,
    residual_squared_norms: FloatArray,
    point_errors: FloatArray,
    relative_error: float,
    labels: IntArray,
    statistics: ClusterStatistics,
) -> None:
    """Evaluate the inequalities of the module's docstring.

    Parameters
    ----------
    products : ndarray of shape (n_rows, n_clusters)
        The dot products of points and centroids. Replaced by the squared lower bounds.
    nearest_candidates : ndarray of shape (n_rows,)
        Output: the other cluster with the lowest mean(L)² + mean(ρ²).
    subspace_means : ndarray of shape (n_rows, n_clusters)
        Lower bounds on mean(L). Overwritten.
    residual_squared_norms, point_errors, labels : ndarray of shape (n_rows,)
    """
    _, centroid_squared_norms, variances, squared_radius_stds, max_widths = statistics
    for i in range(len(products)):
        row, estimates = products[i], subspace_means[i]
        squared_norm, point_error = residual_squared_norms[i], point_errors[i]
        for c in range(len(row)):
            error = point_error + relative_error * (centroid_squared_norms[c] + variances[c])
            squared_distance = max(squared_norm + centroid_squared_norms[c] - 2 * row[c], 0.0)
            mean_square = squared_distance + variances[c]
            std_bound = squared_radius_stds[c] + max_widths[c] * np.sqrt(squared_distance + error)
            variance_bound = std_bound * (std_bound / max(mean_square - error, 1e-300))
            estimates[c] = estimates[c] * estimates[c] + mean_square
            row[c] = estimates[c] - min(variances[c], variance_bound) - error
        row[labels[i]] = estimates[labels[i]] = np.inf
        best_cluster, min_estimate = 0, np.inf
        for c in range(len(row)):
            if estimates[c] < min_estimate:
                best_cluster, min_estimate = c, estimates[c]
        nearest_candidates[i] = best_cluster
