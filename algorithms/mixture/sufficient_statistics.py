"""The M step's sufficient statistics: each component's weight sum, and first and second moments.

The moments are taken about a reference mean, normally the component's previous mean, so that a
variance is not the difference of two large numbers.
"""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ..common.arrays import FloatArray, IntArray
from ..common.resources import check_memory
from ..common.threads import ThreadPool, split_into_chunks, split_into_tasks
from .centered_data import CenteredData
from .kernels import (
    accumulate_diagonal_moments,
    accumulate_full_moments,
    allocate_panel,
    compress_scores,
)
from .low_rank import N_PROBES
from .row_kernels import compute_diagonal_moments, compute_full_moments
from .simd import LANES

# Affects results, in samples: scikit-learn adds this to every weight sum, which moves the mean of
# an empty component to the origin. The effect is reproduced for weight sums below the second value
# (test_distant_component_matches_sklearn).
_WEIGHT_SUM_EPSILON, _NEARLY_EMPTY_WEIGHT_SUM = 10 * np.finfo(np.float64).eps, 1e-6
# Affects results (rounding only): the largest ratio of a subtracted term to the variance that
# remains, which is a loss of five digits (test_distant_clusters_variances).
MAX_CANCELLATION_RATIO = 1e5
# Affects results (rounding, and the draws of `sample`): a component is low-rank up to the larger of
# this many rows and this fraction of n_features. Above that, a dense matrix scores a sample several
# times faster (benchmarks/peers/mixture.py).
_LOW_RANK_ROWS, _LOW_RANK_FRACTION = 128, 0.4
# Affects results (summation order only): the (sample, component) pairs that are buffered before
# they are summed. An untuned choice.
_MAX_BUFFERED_PAIRS = 1 << 20
# Affects results (summation order only): the values, and the minimum rows, in one matrix product
# of gathered rows. Untuned choices.
_PRODUCT_VALUES, _MIN_PRODUCT_ROWS = 1 << 16, 512
# Affects results (summation order only): the fewest features and components for which
# `compute_diagonal_moments` saves more than its copy of the rows costs
# (benchmarks/peers/mixture.py).
_MIN_DIAGONAL_ROW_FEATURES, _MIN_DIAGONAL_ROW_COMPONENTS = 32, 8
# Affects results (summation order only): the most features for `compute_full_moments`, above which
# BLAS is faster (benchmarks/peers/mixture.py).
_MAX_FULL_ROW_FEATURES = 320

_MEMORY_HINT = 'Use fewer components or features (as PCAEM does), or covariance_type="diag".'


class SampleBatch(NamedTuple):
    """Some rows of the data, as tiles, with a value for each component.

    Attributes
    ----------
    row_indices : ndarray of shape (n_rows,)
    tiles : ndarray of shape (n_tiles, n_features, LANES)
    scores : ndarray of shape (n_tiles, n_components, LANES)
        log(weight × density), which the E step overwrites with the weighted responsibilities.
    """

    row_indices: IntArray
    tiles: FloatArray
    scores: FloatArray

    def get_dense_responsibilities(self) -> FloatArray:
        """Return the responsibilities with shape (n_rows, n_components)."""
        padded = self.scores.transpose(0, 2, 1).reshape(-1, self.scores.shape[1])
        return padded[: len(self.row_indices)]

    def get_sparse_responsibilities(self) -> tuple[IntArray, IntArray, FloatArray]:
        """Return the non-zero responsibilities, in the format of `compress_scores`."""
        return compress_scores(self.scores, np.zeros((len(self.tiles), LANES)))


def split_into_products(n_rows: int, n_features: int) -> list[slice]:
    """Split gathered rows into the chunks that one matrix product sums."""
    return split_into_chunks(n_rows, max(_MIN_PRODUCT_ROWS, _PRODUCT_VALUES // n_features))


class SufficientStatistics(ABC):
    """Accumulators for one M step: apply each batch's `prepare_update`, and then `finalize`.

    Attributes
    ----------
    weight_sums : ndarray of shape (n_components,)
        The sums of the weighted responsibilities.
    first_moments : ndarray of shape (n_components, n_features)
        The weighted sums of the deviations from `reference_means`.
    effective_counts : ndarray of shape (n_components,)
        `weight_sums` plus `_WEIGHT_SUM_EPSILON`. This and the following are set by `finalize`.
    centroids, mean_shifts : ndarray of shape (n_components, n_features)
        The weighted means of the samples, and their differences from `reference_means`.
    means, mean_corrections : ndarray of shape (n_components, n_features)
        scikit-learn's means, and their differences from `centroids`, which are zero unless a
        component is nearly empty.
    """

    # The attributes that each batch adds to.
    _sum_names: ClassVar[tuple[str, ...]] = ("weight_sums", "first_moments", "second_moments")

    def __init__(self, data: CenteredData, reference_means: FloatArray, pool: ThreadPool) -> None:
        self.data, self.reference_means, self.pool = data, reference_means, pool
        self.n_components = len(reference_means)
        self.weight_sums = np.zeros(self.n_components)
        self.first_moments = np.zeros(reference_means.shape)

    @abstractmethod
    def prepare_update(self, batch: SampleBatch) -> Callable[[], None]:
        """Sum a batch of weighted responsibilities; return the function that accumulates that.

        This method is thread-safe, and the returned function does not refer to the batch's buffers.
        """

    @abstractmethod
    def get_square_sums(self) -> FloatArray:
        """Return the diagonals of the second moments, of shape (n_components, n_features)."""

    def export_sums(self) -> dict[str, Any]:
        """Return the accumulators, which add over disjoint rows for equal `reference_means`."""
        return {name: getattr(self, name) for name in self._sum_names}

    def import_sums(self, sums: dict[str, Any]) -> None:
        """Take the total of several `export_sums` results, in place of any batches."""
        for name in self._sum_names:
            setattr(self, name, sums[name])

    def finalize(self) -> None:
        """Compute the means, after the last batch."""
        weight_sums = self.weight_sums
        self.effective_counts = weight_sums + _WEIGHT_SUM_EPSILON
        self.mean_shifts = self.first_moments / np.where(weight_sums > 0, weight_sums, 1)[:, None]
        self.centroids = self.reference_means + self.mean_shifts
        is_nearly_empty = weight_sums < _NEARLY_EMPTY_WEIGHT_SUM
        shrinkage = np.where(is_nearly_empty, _WEIGHT_SUM_EPSILON / self.effective_counts, 0)
        self.mean_corrections = -shrinkage[:, None] * (self.centroids + self.data.offset)
        self.means = self.centroids + self.mean_corrections

    def has_cancellation(self, reg_covar: FloatArray) -> bool:
        """Return whether a mean moved so far that a second pass is needed for the variances."""
        subtracted = self.first_moments * self.mean_shifts
        remaining = self.get_square_sums() - subtracted + self.weight_sums[:, None] * reg_covar
        return bool((subtracted > MAX_CANCELLATION_RATIO * remaining).any())

    def _add_sums(self, *sums: Any) -> None:
        for name, value in zip(self._sum_names, sums, strict=True):
            setattr(self, name, operator.iadd(getattr(self, name), value))

    def _allocate_sums(self, second_moments: FloatArray) -> tuple[FloatArray, ...]:
        return tuple(
            np.zeros(a.shape) for a in (self.weight_sums, self.first_moments, second_moments)
        )

    def _convert_to_covariances(self, moments: FloatArray, components: slice) -> None:
        """Overwrite the second `moments` of `components` with their covariances."""
        sqrt_weights = np.sqrt(self.weight_sums[components, None])
        shifts = sqrt_weights * self.mean_shifts[components]
        corrections = sqrt_weights * self.mean_corrections[components]
        moments -= shifts[:, :, None] * shifts[:, None, :]
        if corrections.any():
            moments += corrections[:, :, None] * corrections[:, None, :]
        moments /= self.effective_counts[components, None, None]


class DiagonalStatistics(SufficientStatistics):
    """Second moments of shape (n_components, n_features)."""

    def __init__(self, data: CenteredData, reference_means: FloatArray, pool: ThreadPool) -> None:
        super().__init__(data, reference_means, pool)
        self.second_moments = np.zeros(reference_means.shape)

    def prepare_update(self, batch: SampleBatch) -> Callable[[], None]:
        return partial(self._add_sums, *self._compute_sums(batch))

    def _compute_sums(self, batch: SampleBatch) -> tuple[Any, ...]:
        """Return the batch's term of each attribute in `_sum_names`."""
        data, means = self.data, self.reference_means
        is_wide = data.n_features >= _MIN_DIAGONAL_ROW_FEATURES
        if is_wide and self.n_components >= _MIN_DIAGONAL_ROW_COMPONENTS:
            return compute_diagonal_moments(
                data.X, data.offset, batch.row_indices, batch.scores, means
            )
        sums = self._allocate_sums(self.second_moments)
        accumulate_diagonal_moments(batch.tiles, batch.scores, means, *sums)
        return sums

    def get_square_sums(self) -> FloatArray:
        return self.second_moments

    def compute_variances(self) -> FloatArray:
        scatter = np.maximum(self.second_moments - self.first_moments * self.mean_shifts, 0)
        correction = self.weight_sums[:, None] * self.mean_corrections**2
        return (scatter + correction) / self.effective_counts[:, None]


class FullStatistics(SufficientStatistics):
    """Second moments of shape (n_components, n_features, n_features), for few features."""

    def __init__(self, data: CenteredData, reference_means: FloatArray, pool: ThreadPool) -> None:
        super().__init__(data, reference_means, pool)
        self.second_moments = np.zeros((self.n_components, data.n_features, data.n_features))

    def prepare_update(self, batch: SampleBatch) -> Callable[[], None]:
        sums = self._allocate_sums(self.second_moments)
        scratch = allocate_panel(self.data.n_features)
        accumulate_full_moments(batch.tiles, batch.scores, self.reference_means, *sums, *scratch)
        return partial(self._add_sums, *sums)

    def get_square_sums(self) -> FloatArray:
        return np.einsum("kii->ki", self.second_moments)

    def pop_dense_covariances(self) -> tuple[IntArray, FloatArray]:
        """Return all component indices and their covariances, which replace the second moments."""
        self._convert_to_covariances(self.second_moments, slice(None))
        return np.arange(self.n_components), self.second_moments


class LowRankStatistics(SufficientStatistics):
    """Statistics for many features, in which a component with few samples stores its rows.

    Attributes
    ----------
    second_moments : dict
        A matrix of shape (n_features, n_features) for each component with many samples.
    low_rank_samples : dict
        For each other component, its rows minus its reference mean, and their weighted
        responsibilities. Set by `finalize`.
    """

    def __init__(self, data: CenteredData, reference_means: FloatArray, pool: ThreadPool) -> None:
        super().__init__(data, reference_means, pool)
        self.second_moments: dict[int, FloatArray] = {}
        self.low_rank_samples: dict[int, tuple[FloatArray, FloatArray]] = {}
        # Each component's row indices and weighted responsibilities that are not summed yet.
        self._buffers: list[list[tuple[IntArray, FloatArray]]] = [[] for _ in reference_means]
        self._buffer_sizes = np.zeros(self.n_components, np.int64)

    def prepare_update(self, batch: SampleBatch) -> Callable[[], None]:
        indptr, indices, weights = batch.get_sparse_responsibilities()
        counts, pairs = np.diff(indptr), {}
        for component in np.flatnonzero(counts).tolist():
            chunk = slice(indptr[component], indptr[component + 1])
            pairs[component] = batch.row_indices[indices[chunk]], weights[chunk].copy()
        return partial(self._buffer_pairs, pairs, counts)

    def _buffer_pairs(
        self, pairs: dict[int, tuple[IntArray, FloatArray]], counts: IntArray
    ) -> None:
        for component, rows_and_weights in pairs.items():
            self._buffers[component].append(rows_and_weights)
        self._buffer_sizes += counts
        if self._buffer_sizes.sum() > _MAX_BUFFERED_PAIRS:
            self._flush_dense_components()

    def export_sums(self) -> dict[str, Any]:
        """Sum every component as a dense one, so that the result contains no rows."""
        n_features = self.data.n_features
        self._check_dense_memory(self.n_components)
        moments = np.zeros((self.n_components, n_features, n_features))
        for component, moment in self.second_moments.items():
            moments[component] = moment
        self.second_moments = dict(enumerate(moments))
        self._flush_dense_components()
        return super().export_sums() | {"second_moments": moments}

    def import_sums(self, sums: dict[str, Any]) -> None:
        super().import_sums(sums | {"second_moments": dict(enumerate(sums["second_moments"]))})

    def finalize(self) -> None:
        self._flush_dense_components()
        n_features = self.data.n_features
        n_bytes = 8 * self._buffer_sizes.sum() * n_features
        check_memory(n_bytes, "The rows of the low-rank components", _MEMORY_HINT)
        low_rank_components = [
            component
            for component in range(self.n_components)
            if component not in self.second_moments
        ]
        self._map_components(self._gather_rows, low_rank_components, 32 * n_features)
        super().finalize()

    def get_square_sums(self) -> FloatArray:
        # A low-rank component subtracts its mean from the rows, so it has no cancellation.
        square_sums = np.full(self.reference_means.shape, np.inf)
        for component, moment in self.second_moments.items():
            square_sums[component] = moment.diagonal()
        return square_sums

    def pop_dense_covariances(self) -> tuple[IntArray, FloatArray]:
        """Return the indices and covariances of the dense components, and free their moments."""
        components = np.array(sorted(self.second_moments), np.int64)
        covariances = np.empty((len(components), self.data.n_features, self.data.n_features))

        def convert_chunk(chunk: slice, _: int) -> None:
            for index, component in enumerate(components[chunk].tolist(), chunk.start):
                covariances[index] = self.second_moments.pop(component)
                self._convert_to_covariances(
                    covariances[index : index + 1], slice(component, component + 1)
                )

        flops = 32 * self.data.n_features**2
        self.pool.map(convert_chunk, split_into_tasks(len(components), flops, self.pool))
        return components, covariances

    def _concatenate_buffer(self, component: int) -> tuple[IntArray, FloatArray]:
        if not self._buffers[component]:
            return np.zeros(0, np.int64), np.zeros(0)
        row_indices, weights = zip(*self._buffers[component], strict=True)
        return np.concatenate(row_indices), np.concatenate(weights)

    def _flush_dense_components(self) -> None:
        """Sum the buffered rows of the components that have too many to be low-rank."""
        n_features = self.data.n_features
        max_rows = min(n_features - N_PROBES, max(_LOW_RANK_ROWS, _LOW_RANK_FRACTION * n_features))
        new_components = [
            component
            for component in np.flatnonzero(self._buffer_sizes > max_rows).tolist()
            if component not in self.second_moments
        ]
        self._check_dense_memory(len(new_components))
        for component in new_components:
            self.second_moments[component] = np.zeros((n_features, n_features))
        pending = [component for component in self.second_moments if self._buffer_sizes[component]]
        self._map_components(self._flush_buffer, pending, n_features**2)

    def _check_dense_memory(self, n_matrices: int) -> None:
        n_features = self.data.n_features
        # Each needs three float64 matrices: a covariance, a whitening matrix and its packed copy.
        check_memory(
            24 * n_matrices * n_features**2,
            f"{n_matrices} covariances of {n_features:,} features",
            _MEMORY_HINT,
        )

    def _map_components(
        self, function: Callable[[int], None], components: list[int], flops_per_row: float
    ) -> None:
        if components:
            # Interleaving the components by size balances the tasks.
            components = sorted(components, key=lambda component: -self._buffer_sizes[component])
            flops = self._buffer_sizes[components].mean() * flops_per_row
            n_tasks = len(split_into_tasks(len(components), flops, self.pool))
            tasks = [components[task::n_tasks] for task in range(n_tasks)]
            self.pool.map(lambda task, _: list(map(function, task)), tasks)

    def _gather_rows(self, component: int) -> None:
        row_indices, weights = self._concatenate_buffer(component)
        deviations = self.data.take_rows(row_indices, self.reference_means[component])
        self.weight_sums[component] = weights.sum()
        self.first_moments[component] = weights @ deviations
        self.low_rank_samples[component] = deviations, weights

    def _flush_buffer(self, component: int) -> None:
        row_indices, weights = self._concatenate_buffer(component)
        self._buffers[component], self._buffer_sizes[component] = [], 0
        self.weight_sums[component] += weights.sum()
        data, mean = self.data, self.reference_means[component]
        if data.n_features <= _MAX_FULL_ROW_FEATURES:
            first, second = compute_full_moments(data.X, data.offset, row_indices, weights, mean)
            self.first_moments[component] += first
            self.second_moments[component] += second
            return
        for chunk in split_into_products(len(row_indices), data.n_features):
            sqrt_weights = np.sqrt(weights[chunk])
            deviations = data.take_rows(row_indices[chunk], mean)
            deviations *= sqrt_weights[:, None]
            self.first_moments[component] += sqrt_weights @ deviations
            self.second_moments[component] += deviations.T @ deviations
