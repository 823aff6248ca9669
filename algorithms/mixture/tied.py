"""One covariance matrix that all components share."""

from typing import Any, ClassVar, Self

import numpy as np

from ..common.arrays import FloatArray, IntArray
from ..common.threads import ThreadPool
from .centered_data import CenteredData
from .covariance import CovarianceModel, Scorer, compute_log_normalizers
from .kernels import score_diagonal, whiten_tiles
from .regularization import Regularizer, compute_whitening_matrix, invert_precision_factor
from .simd import LANES, allocate_aligned, round_up
from .sufficient_statistics import (
    MAX_CANCELLATION_RATIO,
    DiagonalStatistics,
    SampleBatch,
    split_into_products,
)

# Affects results: the squared norm of the mean, in total variances, from which second moments
# about the origin would obscure the data's covariance (test_seed_initialization_large_offset).
_MAX_SQUARED_MEAN_RATIO = 1e6


class _ScatterDifferenceStatistics(DiagonalStatistics):
    """The within-component scatter as the total scatter, which is constant, minus that between."""

    _sum_names = (*DiagonalStatistics._sum_names, "n_rows")
    n_rows = 0

    def _compute_sums(self, batch: SampleBatch) -> tuple[Any, ...]:
        return *super()._compute_sums(batch), len(batch.row_indices)

    def finalize(self) -> None:
        super().finalize()
        data = self.data
        total_scatter, deviations = data.scatter_matrix, self.centroids - data.mean
        mean = data.mean + data.offset
        is_subset = self.n_rows < data.n_samples
        if is_subset and mean @ mean < _MAX_SQUARED_MEAN_RATIO * data.variances.sum():
            # Initialized from seed rows only, scikit-learn takes the moments about the origin.
            total_scatter = total_scatter + data.n_samples * np.outer(mean, mean)
            deviations = deviations + mean
        deviations *= np.sqrt(self.weight_sums)[:, None]
        self.within_scatter = total_scatter - deviations.T @ deviations

    def has_cancellation(self, reg_covar: FloatArray) -> bool:
        remaining = self.within_scatter.diagonal() + self.data.n_samples * reg_covar
        total = self.data.scatter_matrix.diagonal()
        return bool((total > MAX_CANCELLATION_RATIO * remaining).any())


class _DirectScatterStatistics(DiagonalStatistics):
    """The within-component scatter as a direct sum, for when the difference has cancellation."""

    _sum_names = (*DiagonalStatistics._sum_names, "within_scatter")

    def __init__(self, data: CenteredData, reference_means: FloatArray, pool: ThreadPool) -> None:
        super().__init__(data, reference_means, pool)
        self.within_scatter = np.zeros((data.n_features, data.n_features))

    def _compute_sums(self, batch: SampleBatch) -> tuple[Any, ...]:
        scatter = np.zeros_like(self.within_scatter)
        indptr, indices, weights = batch.get_sparse_responsibilities()
        components = np.repeat(np.arange(self.n_components), np.diff(indptr))
        for chunk in split_into_products(len(components), self.data.n_features):
            deviations = self.data.take_rows(batch.row_indices[indices[chunk]])
            deviations -= self.reference_means[components[chunk]]
            deviations *= np.sqrt(weights[chunk, None])
            scatter += deviations.T @ deviations
        return *super()._compute_sums(batch), scatter

    def finalize(self) -> None:
        super().finalize()
        shifts = self.mean_shifts * np.sqrt(self.weight_sums)[:, None]
        self.within_scatter -= shifts.T @ shifts


_TiedStatistics = _ScatterDifferenceStatistics | _DirectScatterStatistics


class Tied(CovarianceModel):
    """``covariance_type="tied"``: both attributes have shape (n_features, n_features)."""

    _renamed_attributes: ClassVar[dict[str, str]] = {"whitener": "whitening_matrix"}

    def __init__(self, covariance: FloatArray, whitening_matrix: FloatArray) -> None:
        self.covariance, self.whitening_matrix = covariance, whitening_matrix

    @staticmethod
    def get_shape(n_components: int, n_features: int) -> tuple[int, ...]:
        return n_features, n_features

    @staticmethod
    def count_parameters(n_components: int, n_features: int) -> int:
        return n_features * (n_features + 1) // 2

    @staticmethod
    def create_statistics(
        data: CenteredData, reference_means: FloatArray, pool: ThreadPool, is_second_pass: bool
    ) -> _TiedStatistics:
        if is_second_pass:
            return _DirectScatterStatistics(data, reference_means, pool)
        return _ScatterDifferenceStatistics(data, reference_means, pool)

    @classmethod
    def from_statistics(cls, statistics: _TiedStatistics, regularizer: Regularizer) -> Self:
        covariance = statistics.within_scatter / statistics.effective_counts.sum()
        whitening_matrix = np.empty(covariance.shape)
        regularizer.factorize_covariances(
            covariance[None], np.ones(1), whitening_matrix[None], statistics.pool
        )
        return cls(covariance, whitening_matrix)

    @classmethod
    def from_covariances(cls, covariances: FloatArray) -> Self:
        return cls(covariances, compute_whitening_matrix(covariances))

    @classmethod
    def from_precisions_cholesky(cls, factors: FloatArray) -> Self:
        return cls(*invert_precision_factor(factors))

    def make_scorer(
        self, data: CenteredData, means: FloatArray, log_weights: FloatArray, cutoffs: FloatArray
    ) -> Scorer:
        n_features, n_padded = data.n_features, round_up(data.n_features, 4)
        padded_matrix = np.zeros((n_padded, n_features))
        padded_matrix[:n_features] = self.whitening_matrix
        scales, biases = np.ones(means.shape), -means @ self.whitening_matrix.T
        log_determinant = -2 * np.log(self.whitening_matrix.diagonal()).sum()
        log_normalizers = compute_log_normalizers(log_weights, log_determinant, n_features)

        def score_batch(batch: SampleBatch, _: IntArray) -> None:
            whitened = allocate_aligned(len(batch.tiles), n_padded, LANES)
            whiten_tiles(batch.tiles, padded_matrix, whitened)
            score_diagonal(whitened, scales, biases, log_normalizers, batch.scores)

        return score_batch

    def get_variances(self) -> FloatArray:
        return self.covariance.diagonal()

    def estimate_flops(self, n_features: int) -> float:
        return 2 * n_features + n_features**2 / 16

    def build_covariances(self) -> FloatArray:
        return self.covariance.copy()

    def build_precisions_cholesky(self) -> FloatArray:
        return self.whitening_matrix.T.copy()

    def draw_samples(
        self, component: int, mean: FloatArray, n_samples: int, random_state: np.random.RandomState
    ) -> FloatArray:
        return random_state.multivariate_normal(mean, self.covariance, n_samples)
