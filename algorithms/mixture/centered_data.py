"""The validated input matrix, read in chunks as centered float64 values and never copied in full.

Kernels cast indices to `np.uint64` so that Numba omits its check for negative indices.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg.blas import dsyrk
from sklearn.base import BaseEstimator
from sklearn.utils import assert_all_finite
from sklearn.utils.validation import validate_data

from ..common.arrays import FloatArray, IntArray, estimate_center
from ..common.estimators import check_sample_weight
from ..common.jit import jit_kernel
from ..common.resources import check_memory
from ..common.threads import ThreadPool, split_into_chunks
from .simd import make_vector, prefetch, store

# Limit only, in the units of X: the square of a larger deviation, divided by a small variance,
# overflows (test_invalid_value_error).
_MAX_DEVIATION = 1e100
# Affects results (summation order only): the values per chunk of `iter_chunks`. An untuned choice.
_CHUNK_VALUES = 1 << 21
# Affects results (summation order only), untuned: the values, and the fewest rows, that one task
# summarizes.
_SUMMARY_VALUES, _MIN_SUMMARY_ROWS = 1 << 19, 256


@jit_kernel
def _summarize_features(
    X: FloatArray, weights: FloatArray, offset: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the weighted sum, weighted sum of squares and largest magnitude of ``X - offset``.

    `X` has shape (n_samples, n_features), `weights` (n_samples,), and `offset` and each result
    (n_features,). Rows of zero weight do not count toward the largest magnitude.
    """
    n_features = len(offset)
    sums, square_sums = np.zeros(n_features), np.zeros(n_features)
    max_abs_deviation = np.zeros(n_features)
    for row in range(len(X)):
        weight = weights[row]
        indicator = 1.0 if weight > 0 else 0.0
        for feature in range(n_features):
            deviation = X[row, feature] - offset[feature]
            sums[feature] += weight * deviation
            square_sums[feature] += weight * deviation * deviation
            max_abs_deviation[feature] = max(max_abs_deviation[feature], indicator * abs(deviation))
    return sums, square_sums, max_abs_deviation


@jit_kernel
def _take_rows(
    X: FloatArray, row_indices: IntArray, offset: FloatArray, origin: FloatArray, out: FloatArray
) -> None:
    """Write ``(X[row_indices] - offset) - origin`` to `out`, of shape (n_rows, n_features)."""
    for index in range(len(row_indices)):
        row = np.uint64(row_indices[index])
        for feature in range(len(offset)):
            out[index, feature] = (X[row, feature] - offset[feature]) - origin[feature]


@jit_kernel
def fill_tiles(
    X: FloatArray, row_indices: IntArray, offset: FloatArray, scale: float, tiles: FloatArray
) -> None:
    """Write ``(X[row_indices] - offset) * scale``, transposed, to `tiles`.

    `X` has shape (n_samples, n_features), and `tiles` (n_tiles, at least n_features, n_lanes). The
    padding lanes of the last tile repeat the last row.
    """
    n_lanes, last = tiles.shape[2], len(row_indices) - 1
    for tile in range(len(tiles)):
        for lane in range(0, n_lanes, 4):
            index = tile * n_lanes + lane
            i0 = np.uint64(row_indices[min(index, last)])
            i1 = np.uint64(row_indices[min(index + 1, last)])
            i2 = np.uint64(row_indices[min(index + 2, last)])
            i3 = np.uint64(row_indices[min(index + 3, last)])
            # The CPU does not predict interleaved rows, so request those of the next tile.
            for next_index in range(index + n_lanes, min(index + n_lanes + 4, last + 1)):
                for j in range(0, len(offset), 8):
                    prefetch(X, (row_indices[next_index], j))
            for j in range(len(offset)):
                values = make_vector((X[i0, j], X[i1, j], X[i2, j], X[i3, j]))
                store(tiles, (tile, j, lane), (values - offset[j]) * scale)


class CenteredData:
    """Weighted samples. All coordinates, here and in the kernels, are relative to `offset`.

    The constructor reads `X` once, on up to `max_workers` threads; None is `ThreadPool`'s default.

    Attributes
    ----------
    X : ndarray of shape (n_samples, n_features)
        A read-only view of the input, in its own dtype and not centered.
    weights : ndarray of shape (n_samples,)
        The sample weights, scaled to a mean of 1. `total_weight` is their sum before scaling.
    offset : ndarray of shape (n_features,)
        The origin of the centered coordinates; by default a robust center of `X`.
    mean, variances : ndarray of shape (n_features,)
        The weighted mean and variance of each centered feature.
    max_abs_deviation : ndarray of shape (n_features,)
        The largest magnitude of each centered feature, over the rows of non-zero weight.
    """

    def __init__(
        self,
        X: FloatArray,
        weights: FloatArray | None = None,
        offset: FloatArray | None = None,
        max_workers: int | None = 1,
    ) -> None:
        self.is_memory_mapped = _is_memory_mapped(X)
        # Numba compiles separately for read-only arrays, so always pass that type.
        self.X = np.asarray(X).view()
        self.X.flags.writeable = False
        self.n_samples, self.n_features = X.shape
        self.is_weighted = weights is not None
        self.total_weight = self.n_samples if weights is None else float(weights.sum())
        self.weights = np.ones(self.n_samples) if weights is None else weights / weights.mean()
        self.offset = estimate_center(self.X, self.active_rows) if offset is None else offset
        sums, square_sums, self.max_abs_deviation = self._summarize(max_workers)
        if not (np.isfinite(square_sums).all() and self.max_abs_deviation.max() <= _MAX_DEVIATION):
            assert_all_finite(self.X, input_name="X")
            raise ValueError(
                f"X has values more than {_MAX_DEVIATION:g} apart, whose squares would overflow. "
                "Rescale X."
            )
        self.mean = sums / self.n_samples
        self.variances = np.maximum(square_sums / self.n_samples - self.mean**2, 0)

    def _summarize(self, max_workers: int | None) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return `_summarize_features` of all rows, with the same bits for any thread count."""
        chunk_size = max(_MIN_SUMMARY_ROWS, _SUMMARY_VALUES // self.n_features)
        # Slices of another layout would compile the kernel again.
        if self.n_samples <= chunk_size or not self.X.flags.c_contiguous:
            return _summarize_features(self.X, self.weights, self.offset)
        with ThreadPool(max_workers) as pool:
            summaries = pool.map(
                lambda rows, _: _summarize_features(self.X[rows], self.weights[rows], self.offset),
                split_into_chunks(self.n_samples, chunk_size),
            )
        sums, square_sums, magnitudes = np.swapaxes(summaries, 0, 1)
        with np.errstate(over="ignore", invalid="ignore"):
            return sums.sum(axis=0), square_sums.sum(axis=0), magnitudes.max(axis=0)

    @property
    def active_rows(self) -> IntArray:
        """The indices of the rows of non-zero weight."""
        return np.flatnonzero(self.weights) if self.is_weighted else np.arange(self.n_samples)

    @property
    def frequencies(self) -> FloatArray:
        """The sample weights before scaling."""
        return self.weights * (self.total_weight / self.n_samples)

    def take_rows(
        self, row_indices: IntArray, origin: FloatArray | None = None, out: FloatArray | None = None
    ) -> FloatArray:
        """Return the centered rows `row_indices` minus `origin`, in `out` if it is provided."""
        n_rows = len(row_indices)
        out = np.empty((n_rows, self.n_features)) if out is None else out[:n_rows]
        origin = np.zeros(self.n_features) if origin is None else origin
        # A strided index array would compile the kernel again.
        _take_rows(self.X, np.ascontiguousarray(row_indices), self.offset, origin, out)
        return out

    def iter_chunks(self, origin: FloatArray) -> Iterator[tuple[slice, FloatArray]]:
        """Yield each chunk's slice and its centered rows minus `origin`, in a reused buffer."""
        chunk_size = min(self.n_samples, max(1, _CHUNK_VALUES // self.n_features))
        buffer = np.empty((chunk_size, self.n_features))
        for chunk in split_into_chunks(self.n_samples, chunk_size):
            yield chunk, self.take_rows(np.arange(chunk.start, chunk.stop), origin, buffer)

    @cached_property
    def scatter_matrix(self) -> FloatArray:
        """The weighted sum of (x − mean)(x − mean)ᵀ, of shape (n_features, n_features)."""
        check_memory(
            5 * 8 * self.n_features**2,
            f"A covariance matrix of {self.n_features:,} features",
            'Use fewer features. Without PCA, covariance_type "full" and "diag" do not need it.',
        )
        upper = np.zeros((self.n_features, self.n_features), order="F")
        for chunk, deviations in self.iter_chunks(self.mean):
            if self.is_weighted:
                deviations *= np.sqrt(self.weights[chunk, None])
            upper = dsyrk(1.0, deviations.T, beta=1.0, c=upper, overwrite_c=True)
        return upper.T + np.triu(upper, 1)


def _is_memory_mapped(X: Any) -> bool:
    """Return whether `X` is a memory-mapped file or a view of one."""
    while isinstance(X, np.ndarray):
        if isinstance(X, np.memmap) and X.filename is not None:
            return True
        X = X.base
    return False


def _can_skip_validation(estimator: BaseEstimator, X: Any) -> bool:
    """Detect the common input, whose validation would take longer than a small prediction."""
    return (
        type(X) is np.ndarray
        and X.dtype in (np.float64, np.float32)
        and X.flags.c_contiguous
        and not hasattr(estimator, "feature_names_in_")
        and X.shape[1:] == (getattr(estimator, "n_features_in_", None),)
        and len(X) > 0
    )


def check_input(estimator: BaseEstimator, X: Any, *, reset: bool) -> FloatArray:
    """Validate `X` as scikit-learn does, except for finiteness, which `CenteredData` checks.

    `reset` is true for training data. A numeric memory-mapped array is not converted.
    """
    if not reset and _can_skip_validation(estimator, X):
        return X
    keep_layout = _is_memory_mapped(X) and X.dtype.isnative and X.dtype.char in "bBhHiIlLqQfd"
    return validate_data(
        estimator,
        X,
        reset=reset,
        dtype=None if keep_layout else [np.float64, np.float32],
        order=None if keep_layout else "C",
        ensure_all_finite=False,
        ensure_min_samples=2 if reset else 1,
    )


def check_training_data(
    estimator: BaseEstimator, X: Any, sample_weight: Any, n_components: int
) -> CenteredData:
    """Validate the arguments of `fit` for a mixture of `n_components`, and center `X`."""
    X = check_input(estimator, X, reset=True)
    data = CenteredData(X, check_sample_weight(sample_weight, X), max_workers=None)
    if (n_active := np.count_nonzero(data.weights)) < n_components:
        qualifier = " with non-zero sample_weight" if data.is_weighted else ""
        raise ValueError(
            f"n_components={n_components} exceeds n_samples={n_active}{qualifier}. "
            "Reduce n_components."
        )
    if 0 < data.max_abs_deviation.max() < 1 / _MAX_DEVIATION:
        raise ValueError(
            f"X varies by less than {1 / _MAX_DEVIATION:g}, so its squares would underflow. "
            "Rescale X."
        )
    return data
