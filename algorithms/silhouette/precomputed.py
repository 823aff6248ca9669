"""Mean distances from a complete distance matrix: the user's, or that of a few long rows."""

import operator
from functools import reduce
from typing import Any

import numpy as np
from scipy import sparse

from ..common.arrays import FloatArray, IntArray
from ..common.jit import jit_kernel
from ..common.threads import ThreadPool, divide_ceil, split_into_chunks
from .grouping import MeanDistances, is_in_safe_range, reduce_cluster_means
from .pairwise import CANCELLATION_THRESHOLD

# Speed only, in distances, untuned.
_VALUES_PER_TASK = 1 << 18
# Affects results (rounding only): the shape of X for which sorting a copy of it would take most
# of the time (the wide inputs of `small` in benchmarks/peers/silhouette.py).
_MAX_WIDE_SAMPLES, _MIN_WIDE_FEATURES = 300, 2048
# Affects results (the order of summation only), untuned: the features in a block that fits in
# cache, and the most partial Gram matrices.
_FEATURES_PER_BLOCK, _MAX_PARTIAL_GRAMS = 512, 16
# Limit only, as a fraction of a row's largest distance: the rounding error that is allowed between
# the rows of two duplicate points (test_silhouette_samples_sparse_distances).
_DUPLICATE_TOLERANCE = 1e-3


def check_sparse_distances(distances: Any) -> None:
    """Raise a ValueError if the CSR matrix `distances` lacks pairs, as a neighbor graph does.

    A conversion from a dense matrix drops the zeros between duplicate points. Those are accepted,
    and recognized by their equal distances to all other points.
    """
    n_samples = distances.shape[0]
    for chunk in split_into_chunks(n_samples, max(1, _VALUES_PER_TASK // n_samples)):
        block = distances[chunk]
        is_missing = np.ones(block.shape, bool)
        is_missing[block.tocoo().coords] = False
        np.fill_diagonal(is_missing[:, chunk], False)
        rows = np.flatnonzero(is_missing.any(axis=1))
        columns = is_missing[rows].argmax(axis=1)
        values = block[rows].toarray().astype(float)
        differences = np.abs(values - distances[columns].toarray()).max(axis=1)
        if (is_distinct := differences > _DUPLICATE_TOLERANCE * values.max(axis=1)).any():
            index = is_distinct.argmax()
            raise ValueError(
                'With metric="precomputed", X must store the distances of all pairs, but it has '
                f"{distances.nnz:,} values for {n_samples * (n_samples - 1):,} pairs and lacks "
                f"({chunk.start + rows[index]}, {columns[index]}), for example. A nearest-neighbor "
                "graph is not sufficient: pass the points, or their complete distance matrix."
            )


def compute_precomputed_means(
    distances: Any, labels: IntArray, sizes: IntArray, pool: ThreadPool
) -> MeanDistances:
    """Return the mean distances, where row i of `distances` holds the distances from point i."""
    tolerance = 100 * np.finfo(distances.dtype).eps if distances.dtype.kind == "f" else 0
    if (np.abs(distances.diagonal()) > tolerance).any():
        raise ValueError(
            "The precomputed distance matrix contains non-zero elements on the diagonal. "
            "Use np.fill_diagonal(X, 0)."
        )
    n_samples = len(labels)
    intra_cluster, nearest_cluster = np.empty(n_samples), np.empty(n_samples)

    def fill_rows(rows: slice, _: int) -> None:
        block = distances[rows].toarray() if sparse.issparse(distances) else distances[rows]
        block = np.ascontiguousarray(block, dtype=float)
        if (min_distance := block.min()) < 0:
            raise ValueError(
                f"Negative values in the precomputed distance matrix X, such as {min_distance:g}."
            )
        sums = np.zeros((len(block), len(sizes)))
        _sum_by_cluster(block, labels, sums)
        means = reduce_cluster_means(sums / sizes, labels[rows])
        intra_cluster[rows], nearest_cluster[rows] = means

    pool.map(fill_rows, split_into_chunks(n_samples, max(1, _VALUES_PER_TASK // n_samples)))
    return MeanDistances(intra_cluster, nearest_cluster)


def is_wide(n_samples: int, n_features: int) -> bool:
    """Return whether `compute_wide_distances` is the fastest algorithm for this shape."""
    return n_samples <= _MAX_WIDE_SAMPLES and n_features >= _MIN_WIDE_FEATURES


def compute_wide_distances(X: np.ndarray, pool: ThreadPool) -> FloatArray | None:
    """Return the Euclidean distance matrix without copying `X`.

    Returns None if cancellation, overflow or underflow makes the matrix inaccurate.
    """
    n_samples, n_features = X.shape

    def compute_partial_gram(features: slice, _: int) -> FloatArray:
        columns, gram = X[:, features], np.zeros((n_samples, n_samples))
        with np.errstate(over="ignore", invalid="ignore"):
            for block in split_into_chunks(columns.shape[1], _FEATURES_PER_BLOCK):
                centered = np.subtract(columns[:, block], columns[0, block], dtype=float)
                gram += centered @ centered.T
        return gram

    # The chunks depend on the shape alone, so that the result is the same for any thread count.
    n_chunks = min(_MAX_PARTIAL_GRAMS, 2 * divide_ceil(n_features, 4 * _FEATURES_PER_BLOCK))
    chunks = split_into_chunks(n_features, divide_ceil(n_features, n_chunks))
    partial_grams = pool.map(compute_partial_gram, chunks)
    if not is_in_safe_range(sum(gram.trace() for gram in partial_grams)):
        return None
    gram = reduce(operator.iadd, partial_grams)
    norm_sums = np.add.outer(gram.diagonal(), gram.diagonal())
    squared_distances = np.multiply(gram, -2, out=gram)
    squared_distances += norm_sums
    thresholds = np.multiply(norm_sums, CANCELLATION_THRESHOLD, out=norm_sums)
    np.fill_diagonal(thresholds, 0)
    if (squared_distances < thresholds).any():
        return None
    return np.sqrt(squared_distances, out=squared_distances)


@jit_kernel
def _sum_by_cluster(distances: FloatArray, labels: IntArray, sums: FloatArray) -> None:
    """Add `distances`, of shape (n_rows, n_samples), to `sums`, of shape (n_rows, n_clusters)."""
    # Interleave four rows, because consecutive additions to one sum cannot be pipelined.
    n_interleaved = len(distances) // 4 * 4
    for start in range(0, n_interleaved, 4):
        block, block_sums = distances[start : start + 4], sums[start : start + 4]
        for j in range(len(labels)):
            label = np.uint64(labels[j])
            for i in range(4):
                block_sums[i, label] += block[i, j]
    for i in range(n_interleaved, len(distances)):
        for j in range(len(labels)):
            sums[i, labels[j]] += distances[i, j]
