"""Squared Euclidean distance, whose mean over a cluster is ‖x − centroid‖² plus the variance."""

import numpy as np

from ..common.arrays import FloatArray, IntArray
from ..common.jit import jit_kernel
from ..common.threads import ThreadPool, split_into_chunks
from .grouping import MeanDistances, SortedClusters, compute_relative_error

# Speed only, in products of a point and a centroid, untuned.
_PRODUCTS_PER_TASK = 1 << 18


def compute_sqeuclidean_means(
    clusters: SortedClusters, selection: slice | IntArray, pool: ThreadPool
) -> MeanDistances:
    """Return the mean squared distances of ``clusters.points[selection]``, from the centroids."""
    points, labels = clusters.points[selection], clusters.labels[selection]
    centroids, variances = _compute_moments(clusters, pool)
    # Reducing the norms by the rounding error turns the matrix product into a lower bound.
    norm_factor = 1 - compute_relative_error(points.shape[1])
    centroid_terms = norm_factor * np.einsum("ij,ij->i", centroids, centroids) + variances
    point_terms = norm_factor * clusters.squared_norms[selection]
    intra_cluster, nearest_cluster = np.empty(len(points)), np.empty(len(points))

    def fill_rows(rows: slice, _: int) -> None:
        _fill_mean_distances(
            points[rows], labels[rows], centroids, variances, points[rows] @ centroids.T,
            point_terms[rows], centroid_terms, intra_cluster[rows], nearest_cluster[rows],
        )  # fmt: skip

    chunk_size = min(2048, max(32, _PRODUCTS_PER_TASK // clusters.n_clusters))
    pool.map(fill_rows, split_into_chunks(len(points), chunk_size))
    return MeanDistances(intra_cluster, nearest_cluster)


def _compute_moments(clusters: SortedClusters, pool: ThreadPool) -> tuple[FloatArray, FloatArray]:
    """Return each cluster's centroid, and the mean squared distance of its points to that."""
    n_clusters = clusters.n_clusters
    centroids, variances = np.zeros((n_clusters, clusters.points.shape[1])), np.zeros(n_clusters)

    def fill_chunk(chunk: slice, _: int) -> None:
        indptr = clusters.indptr[chunk.start : chunk.stop + 1]
        _fill_moments(clusters.points, indptr, centroids[chunk], variances[chunk])

    pool.map(fill_chunk, split_into_chunks(n_clusters, 1 + n_clusters // (4 * pool.n_workers)))
    return centroids, variances


@jit_kernel(fastmath={"reassoc"})  # Lets the sum vectorize.
def _fill_moments(
    points: FloatArray, indptr: IntArray, centroids: FloatArray, variances: FloatArray
) -> None:
    """Write the moments of each ``points[indptr[c]:indptr[c + 1]]`` to the last two arguments.

    `centroids` has the shape (n_clusters, n_features) and must be zero; `variances` (n_clusters,).
    """
    for cluster in range(len(variances)):
        members, centroid = points[indptr[cluster] : indptr[cluster + 1]], centroids[cluster]
        # Summing differences from one member makes the centroid of identical rows exact.
        for i in range(len(members)):
            for feature in range(len(centroid)):
                centroid[feature] += members[i, feature] - members[0, feature]
        for feature in range(len(centroid)):
            centroid[feature] = members[0, feature] + centroid[feature] / len(members)
        sum_of_squares = 0.0
        for i in range(len(members)):
            for feature in range(len(centroid)):
                sum_of_squares += (members[i, feature] - centroid[feature]) ** 2
        variances[cluster] = sum_of_squares / len(members)


@jit_kernel(fastmath={"reassoc"})  # Lets the sum vectorize.
def _fill_mean_distances(
    points: FloatArray,
    labels: IntArray,
    centroids: FloatArray,
    variances: FloatArray,
    products: FloatArray,
    point_terms: FloatArray,
    centroid_terms: FloatArray,
    intra_cluster: FloatArray,
    nearest_cluster: FloatArray,
) -> None:
    """Write the `MeanDistances` to the last two arguments, of shape (n_rows,).

    ``point_terms[i] + centroid_terms[c] - 2 * products[i, c]`` is a lower bound on a mean. It
    suffers from cancellation, so it only selects the means that are computed from differences.

    Parameters
    ----------
    points : ndarray of shape (n_rows, n_features)
    labels, point_terms : ndarray of shape (n_rows,)
    centroids : ndarray of shape (n_clusters, n_features)
    variances, centroid_terms : ndarray of shape (n_clusters,)
    products : ndarray of shape (n_rows, n_clusters)
    """
    for i in range(len(points)):
        min_mean, label = np.inf, labels[i]
        for c in range(len(centroids)):
            if c == label or point_terms[i] + centroid_terms[c] - 2 * products[i, c] < min_mean:
                mean = variances[c]
                for feature in range(points.shape[1]):
                    mean += (points[i, feature] - centroids[c, feature]) ** 2
                if c == label:
                    intra_cluster[i] = mean
                elif mean < min_mean:
                    min_mean = mean
        nearest_cluster[i] = min_mean
