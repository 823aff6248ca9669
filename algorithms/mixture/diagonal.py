"""Diagonal and spherical covariances."""

from typing import Self

import numpy as np

from ..common.arrays import FloatArray
from ..common.threads import ThreadPool
from .centered_data import CenteredData
from .covariance import CovarianceModel, Scorer, compute_log_normalizers
from .kernels import score_diagonal
from .regularization import Regularizer, SingularCovarianceError
from .sufficient_statistics import DiagonalStatistics


class Diagonal(CovarianceModel):
    """``covariance_type="diag"``: `variances` has shape (n_components, n_features)."""

    is_matrix = False

    def __init__(self, variances: FloatArray) -> None:
        if not (variances > 0).all():
            raise SingularCovarianceError
        self.variances = variances

    @staticmethod
    def get_shape(n_components: int, n_features: int) -> tuple[int, ...]:
        return n_components, n_features

    @staticmethod
    def count_parameters(n_components: int, n_features: int) -> int:
        return n_components * n_features

    @staticmethod
    def create_statistics(
        data: CenteredData, reference_means: FloatArray, pool: ThreadPool, is_second_pass: bool
    ) -> DiagonalStatistics:
        return DiagonalStatistics(data, reference_means, pool)

    @classmethod
    def from_statistics(cls, statistics: DiagonalStatistics, regularizer: Regularizer) -> Self:
        return cls(statistics.compute_variances() + regularizer.reg_covar)

    @classmethod
    def from_covariances(cls, covariances: FloatArray) -> Self:
        return cls(covariances)

    @classmethod
    def from_precisions_cholesky(cls, factors: FloatArray) -> Self:
        return cls(factors**-2)

    def make_scorer(
        self, data: CenteredData, means: FloatArray, log_weights: FloatArray, cutoffs: FloatArray
    ) -> Scorer:
        scales = np.empty(means.shape)
        scales[:] = self.build_precisions_cholesky().reshape(len(means), -1)
        biases = -means * scales
        log_determinants = -2 * np.log(scales).sum(axis=1)
        log_normalizers = compute_log_normalizers(log_weights, log_determinants, data.n_features)
        return lambda batch, _: score_diagonal(
            batch.tiles, scales, biases, log_normalizers, batch.scores
        )

    def get_variances(self) -> FloatArray:
        return self.variances.reshape(len(self.variances), -1)

    def estimate_flops(self, n_features: int) -> float:
        return 2 * n_features

    def build_covariances(self) -> FloatArray:
        return self.variances.copy()

    def build_precisions_cholesky(self) -> FloatArray:
        return 1 / np.sqrt(self.variances)

    def draw_samples(
        self, component: int, mean: FloatArray, n_samples: int, random_state: np.random.RandomState
    ) -> FloatArray:
        scales = np.sqrt(self.variances[component])
        return mean + random_state.standard_normal((n_samples, len(mean))) * scales


class Spherical(Diagonal):
    """``covariance_type="spherical"``: `variances` has shape (n_components,)."""

    @staticmethod
    def get_shape(n_components: int, n_features: int) -> tuple[int, ...]:
        return (n_components,)

    @staticmethod
    def count_parameters(n_components: int, n_features: int) -> int:
        return n_components

    @classmethod
    def from_statistics(cls, statistics: DiagonalStatistics, regularizer: Regularizer) -> Self:
        return cls((statistics.compute_variances() + regularizer.reg_covar).mean(axis=1))
