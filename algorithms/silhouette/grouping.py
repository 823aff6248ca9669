"""The points sorted by cluster, and the mean distances that each algorithm computes from them."""

from typing import NamedTuple

import numpy as np

from ..common.arrays import FloatArray, IntArray, estimate_center, group_by_label
from ..common.resources import check_memory
from ..common.threads import ThreadPool, divide_ceil, split_into_chunks

# Affects results (rounding only): outside this range of squared norms the points are rescaled, so
# that a product of two stays within float64 (test_silhouette_samples_scale_invariance).
_MIN_SQUARED_NORM, _MAX_SQUARED_NORM = 1e-100, 1e100
# Speed only, in values, untuned.
_VALUES_PER_TASK = 1 << 16
# Speed only, untuned: the rows that are checked for constant features before all others.
_N_CONSTANT_SAMPLE_ROWS = 16


class MeanDistances(NamedTuple):
    """Each point's mean distance to its cluster, itself included, and to the nearest other one."""

    intra_cluster: FloatArray
    nearest_cluster: FloatArray


class SortedClusters(NamedTuple):
    """A centered float64 copy of the points, sorted by cluster."""

    points: FloatArray  # (n_samples, n_features)
    squared_norms: FloatArray  # (n_samples,)
    labels: IntArray  # (n_samples,), sorted
    indptr: IntArray  # (n_clusters + 1,): cluster c has the rows indptr[c]:indptr[c + 1]
    sizes: IntArray  # (n_clusters,)
    inverse_order: IntArray  # (n_samples,): input row i is row inverse_order[i]

    @property
    def n_clusters(self) -> int:
        return len(self.sizes)

    def get_rows(self, first_cluster: int, stop_cluster: int | None = None) -> slice:
        """Return the rows of `first_cluster`, or of the clusters from it up to `stop_cluster`."""
        stop_cluster = first_cluster + 1 if stop_cluster is None else stop_cluster
        return slice(int(self.indptr[first_cluster]), int(self.indptr[stop_cluster]))


def sort_into_clusters(
    X: np.ndarray, labels: IntArray, sizes: IntArray, pool: ThreadPool
) -> SortedClusters:
    """Sort `X` by `labels`, which count from 0, and center it to limit cancellation.

    Constant features are dropped, and points of extreme magnitude are rescaled. Neither changes
    the silhouette.
    """
    check_copy_memory(12 * X.size)
    order, indptr = group_by_label(labels, len(sizes))
    inverse_order = np.empty_like(order)
    inverse_order[order] = np.arange(len(order))
    features = _find_varying_features(X)
    center = estimate_center(X, np.arange(len(X)))[features]
    points, squared_norms = np.empty((len(X), len(center))), np.empty(len(X))

    def copy_rows(rows: slice, _: int) -> None:
        block = X[order[rows]]
        if len(features) < X.shape[1]:
            block = block.take(features, axis=1, mode="clip")  # Faster than indexing.
        block = np.subtract(block, center, out=points[rows])
        squared_norms[rows] = np.einsum("ij,ij->i", block, block)

    pool.map(copy_rows, split_into_chunks(len(X), max(1, _VALUES_PER_TASK // X.shape[1])))
    if not is_in_safe_range(squared_norms.max()):
        if (max_deviation := max(points.max(), -points.min())) == np.inf:
            raise ValueError("The differences between the rows of X overflow float64. Rescale X.")
        points /= max_deviation or 1
        squared_norms = np.einsum("ij,ij->i", points, points)
    return SortedClusters(points, squared_norms, labels[order], indptr, sizes, inverse_order)


def _find_varying_features(X: np.ndarray) -> IntArray:
    """Return the indices of the features that are not constant, or of all if none varies."""
    # A few rows show that most data has no constant feature.
    for rows in X[:: divide_ceil(len(X), _N_CONSTANT_SAMPLE_ROWS)], X:
        if (is_varying := (rows != X[0]).any(axis=0)).all():
            break
    return np.flatnonzero(is_varying) if is_varying.any() else np.arange(X.shape[1])


def check_copy_memory(n_bytes: int) -> None:
    """Raise a MemoryError unless a copy of the points that takes `n_bytes` will fit."""
    check_memory(n_bytes, "The silhouette's copy of the points", "Pass sample_size.")


def reduce_cluster_means(means: FloatArray, labels: IntArray) -> MeanDistances:
    """Reduce the mean distances of shape (n_rows, n_clusters), which are overwritten."""
    intra_indices = np.arange(len(means)), labels
    intra_cluster = means[intra_indices]
    means[intra_indices] = np.inf
    return MeanDistances(intra_cluster, means.min(axis=1))


def is_in_safe_range(squared_norms: FloatArray | float) -> bool:
    """Return whether all `squared_norms` are far from overflow and from underflow."""
    return bool(
        np.min(squared_norms) > _MIN_SQUARED_NORM and np.max(squared_norms) < _MAX_SQUARED_NORM
    )


def compute_relative_error(n_features: int, dtype: type = np.float64) -> float:
    """Return a bound on the rounding error of ‖x‖² + ‖y‖² − 2x·y, relative to ‖x‖² + ‖y‖²."""
    return (n_features + 16) * float(np.finfo(dtype).eps)
