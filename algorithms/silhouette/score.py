"""The public functions: validation, the choice of algorithm, and the silhouette formula."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import check_array, check_random_state, column_or_1d
lazy from sklearn import metrics

from ..common.arrays import FloatArray, IntArray
from ..common.resources import get_available_memory
from ..common.threads import ThreadPool, open_thread_pool
from .euclidean import compute_euclidean_means, compute_euclidean_row_means
from .grouping import MeanDistances, check_copy_memory, is_in_safe_range, sort_into_clusters
from .pairwise import compute_pairwise_means, make_scipy_tile_function
from .precomputed import (
    check_sparse_distances,
    compute_precomputed_means,
    compute_wide_distances,
    is_wide,
)
from .sqeuclidean import compute_sqeuclidean_means

MetricLike = str | Callable[..., float]

_METRIC_ALIASES = {"l2": "euclidean", "l1": "cityblock", "manhattan": "cityblock"}
_FAST_METRICS = {"euclidean", "sqeuclidean", "cosine", "cityblock", "chebyshev"}
# Affects results (rounding only), in dense values per stored value, untuned: sparser input goes to
# scikit-learn instead of being densified.
_MAX_DENSE_VALUES_PER_NONZERO = 30
# Speed only, in multiplications: the work that justifies another thread
# (`small` in benchmarks/peers/silhouette.py).
_MIN_FLOPS_PER_WORKER = 5e6


def silhouette_samples(
    X: Any,
    labels: ArrayLike,
    *,
    metric: MetricLike = "euclidean",
    singleton_score: float = 0.0,
    **kwds: Any,
) -> FloatArray:
    """Compute each point's silhouette coefficient, (b − a) / max(a, b).

    a is the point's mean distance to the rest of its cluster, and b its mean distance to the
    nearest other cluster.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The points or, with ``metric="precomputed"``, the square matrix of their distances.
        A sparse one must store every non-zero distance.
    labels : array-like of shape (n_samples,)
        Numbers or strings, with 2 to n_samples − 1 distinct values.
    metric : str or callable, default="euclidean"
        Any metric of :func:`sklearn.metrics.pairwise_distances`. MATLAB's is "sqeuclidean".
    singleton_score : float, default=0
        The coefficient of the only point of a cluster. MATLAB's is 1.
    **kwds
        Parameters of the metric.

    Returns
    -------
    silhouettes : float64 ndarray of shape (n_samples,)
    """
    X, labels = _check_input(X, labels, metric)
    return _compute_silhouettes(X, labels, metric, singleton_score, kwds)


def silhouette_score(
    X: Any,
    labels: ArrayLike,
    *,
    metric: MetricLike = "euclidean",
    sample_size: int | None = None,
    random_state: Any = None,
    singleton_score: float = 0.0,
    **kwds: Any,
) -> float:
    """Compute the mean silhouette coefficient.

    Parameters
    ----------
    X, labels, metric, singleton_score, **kwds
        As in :func:`silhouette_samples`.
    sample_size : int, default=None
        Score a random sample of this many points, using only the distances within the sample.
    random_state : int or RandomState, default=None
        Selects the sample, which is the same as in scikit-learn.

    Returns
    -------
    silhouette : float
    """
    X, labels = _check_input(X, labels, metric)
    if sample_size is not None:
        if not isinstance(sample_size, int | np.integer) or sample_size < 1:
            raise ValueError(f"sample_size must be a positive integer; got {sample_size!r}.")
        sample = check_random_state(random_state).permutation(len(labels))[:sample_size]
        X = X[np.ix_(sample, sample)] if metric == "precomputed" else X[sample]
        labels = labels[sample]
    return float(_compute_silhouettes(X, labels, metric, singleton_score, kwds).mean())


def silhouette_of_rows(
    X: Any,
    labels: ArrayLike,
    rows: ArrayLike,
    *,
    metric: str = "euclidean",
    singleton_score: float = 0.0,
) -> FloatArray:
    """Compute ``silhouette_samples(X, labels)[rows]`` in O(n_rows · n_samples).

    Unlike `sample_size`, this uses the distances from `rows` to all points, so the mean over random
    rows is an unbiased estimate however small the clusters are.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        Dense points.
    labels, singleton_score
        As in :func:`silhouette_samples`.
    rows : array-like of shape (n_rows,)
        Indices into `X`.
    metric : {"euclidean", "sqeuclidean"}, default="euclidean"

    Returns
    -------
    silhouettes : float64 ndarray of shape (n_rows,)
    """
    if metric not in ("euclidean", "sqeuclidean"):
        raise ValueError(f'metric must be "euclidean" or "sqeuclidean"; got {metric!r}.')
    if sparse.issparse(X):
        raise ValueError("X must be dense; got a sparse matrix. Use X.toarray().")
    X, labels = _check_input(X, labels, metric)
    labels, sizes = _encode_labels(labels)
    rows = np.asarray(rows)
    if rows.ndim != 1 or rows.dtype.kind not in "iu" or not ((rows >= 0) & (rows < len(X))).all():
        raise ValueError(
            f"rows must be a list of one or more integers from 0 to {len(X) - 1}; got "
            f"{np.array2string(rows, threshold=10)}."
        )
    compute_means = (
        compute_euclidean_row_means if metric == "euclidean" else compute_sqeuclidean_means
    )
    with open_thread_pool() as pool:
        clusters = sort_into_clusters(X, labels, sizes, pool)
        means = compute_means(clusters, clusters.inverse_order[rows], pool)
    return _convert_means_to_silhouettes(means, sizes[labels[rows]], singleton_score)


def _check_input(X: Any, labels: ArrayLike, metric: MetricLike) -> tuple[Any, np.ndarray]:
    X = check_array(X, accept_sparse="csr", input_name="X")
    label_array = np.asarray(labels)
    if label_array.ndim != 1:
        label_array = column_or_1d(label_array, warn=True)
    if len(label_array) != X.shape[0]:
        raise ValueError(f"X has {X.shape[0]} rows, but labels has {len(label_array)} values.")
    if _has_missing_values(label_array):
        raise ValueError("labels contains a missing value, such as NaN or None.")
    if metric == "precomputed" and X.shape[0] != X.shape[1]:
        raise ValueError(f'With metric="precomputed", X must be square; got shape {X.shape}.')
    if metric == "precomputed" and sparse.issparse(X):
        check_sparse_distances(X)
    return X, label_array


def _has_missing_values(labels: np.ndarray) -> bool:
    if labels.dtype != object:
        return bool((labels != labels).any())
    try:
        return any(label is None or label != label for label in set(labels))
    except TypeError:  # A comparison with pandas.NA has no truth value.
        return True


def _encode_labels(labels: np.ndarray) -> tuple[IntArray, IntArray]:
    """Return the labels as integers from 0, and the size of each cluster."""
    _, encoded_labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    if not 1 < len(sizes) < len(labels):
        raise ValueError(
            f"Number of labels is {len(sizes)}. Valid values are 2 to n_samples - 1 (inclusive): "
            "the silhouette is undefined for one cluster, and for one cluster per point"
        )
    return encoded_labels, sizes


def _compute_silhouettes(
    X: Any, labels: np.ndarray, metric: MetricLike, singleton_score: float, kwds: dict[str, Any]
) -> FloatArray:
    labels, sizes = _encode_labels(labels)
    if (means := _compute_mean_distances(X, labels, sizes, metric, kwds)) is not None:
        return _convert_means_to_silhouettes(means, sizes[labels], singleton_score)

    silhouettes = metrics.silhouette_samples(X, labels, metric=metric, **kwds).astype(float)
    return np.where(sizes[labels] == 1, singleton_score, silhouettes)


def _convert_means_to_silhouettes(
    means: MeanDistances, cluster_sizes: IntArray, singleton_score: float
) -> FloatArray:
    """Return (b − a) / max(a, b). `cluster_sizes` holds the size of each point's cluster."""
    # `means.intra_cluster` counts the point's zero distance to itself, which a excludes.
    a = means.intra_cluster * cluster_sizes / np.maximum(cluster_sizes - 1, 1)
    b = means.nearest_cluster
    denominators = np.maximum(a, b)
    silhouettes = (b - a) / np.where(denominators > 0, denominators, 1)
    return np.where(cluster_sizes == 1, singleton_score, silhouettes)


def _compute_mean_distances(
    X: Any, labels: IntArray, sizes: IntArray, metric: MetricLike, kwds: dict[str, Any]
) -> MeanDistances | None:
    """Run the fastest algorithm for this input; return None if that is scikit-learn's."""
    if kwds.keys() - {"n_jobs", "working_memory"} or not isinstance(metric, str):
        return None
    metric = _METRIC_ALIASES.get(metric, metric)
    n_samples, n_features = X.shape
    if metric == "precomputed":
        with ThreadPool(1 + int(n_samples**2 / _MIN_FLOPS_PER_WORKER * 10)) as pool:
            return compute_precomputed_means(X, labels, sizes, pool)
    if metric not in _FAST_METRICS:
        return None
    if sparse.issparse(X):
        n_values = n_samples * n_features
        if n_values > _MAX_DENSE_VALUES_PER_NONZERO * X.nnz:
            return None
        if 20 * n_values > get_available_memory():  # The dense array and its sorted copy.
            return None
        X = X.toarray()
    if metric == "cosine":
        # A zero row is by convention at distance 1 from every point, unlike any unit vector.
        if not X.any(axis=1).all():
            return None
        # Between unit vectors, the squared distance is twice the cosine distance.
        X, metric = _normalize_rows(X), "sqeuclidean"

    max_workers = 1 + int(n_samples**2 * (n_features + 20) / _MIN_FLOPS_PER_WORKER)
    with open_thread_pool(max_workers) as pool:
        use_matrix = metric == "euclidean" and is_wide(n_samples, n_features)
        if use_matrix and (distances := compute_wide_distances(X, pool)) is not None:
            return compute_precomputed_means(distances, labels, sizes, pool)
        clusters = sort_into_clusters(X, labels, sizes, pool)
        if metric == "euclidean":
            means = compute_euclidean_means(clusters, pool)
        elif metric == "sqeuclidean":
            means = compute_sqeuclidean_means(clusters, slice(None), pool)
        else:
            compute_tile = make_scipy_tile_function(clusters.points, metric)
            means = compute_pairwise_means(clusters, compute_tile, pool)
    return MeanDistances(*(values[clusters.inverse_order] for values in means))


def _normalize_rows(X: np.ndarray) -> FloatArray:
    """Return a float64 copy of `X`, which has no zero row, with rows of unit norm."""
    check_copy_memory(8 * X.size)
    points = X.astype(float)
    if not is_in_safe_range(squared_norms := np.einsum("ij,ij->i", points, points)):
        points /= np.abs(points).max(axis=1, keepdims=True)
        squared_norms = np.einsum("ij,ij->i", points, points)
    points /= np.sqrt(squared_norms)[:, None]
    return points
