"""The interface between EM and the covariance types, and the parameters of a mixture."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from ..common.arrays import FloatArray, IntArray
from ..common.threads import ThreadPool
from .centered_data import CenteredData
from .regularization import Regularizer
from .sufficient_statistics import SampleBatch, SufficientStatistics

# Fills a batch's scores. The second argument holds the rows' previous labels, sorted, or is empty.
Scorer = Callable[[SampleBatch, IntArray], None]


class CovarianceModel(ABC):
    """The covariances of all components, without their means. Arrays have scikit-learn's shapes.

    Pickles refer to the subclasses by module and name, so those must not change.
    """

    # Whether the E step is faster when the samples are sorted by label.
    prefers_sorted_samples = False
    # Whether a covariance is a square matrix, as opposed to a diagonal or a scalar.
    is_matrix = True
    # Attribute names in pickles of format version 1, and their current names.
    _renamed_attributes: ClassVar[dict[str, str]] = {}

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            setattr(self, self._renamed_attributes.get(name, name), value)

    @staticmethod
    @abstractmethod
    def get_shape(n_components: int, n_features: int) -> tuple[int, ...]:
        """Return the shape that `covariances_` has for this covariance type."""

    @property
    def fitted_shape(self) -> tuple[int, ...]:
        """The shape of this instance's covariances."""
        return self.build_covariances().shape

    @staticmethod
    @abstractmethod
    def count_parameters(n_components: int, n_features: int) -> int:
        """Return the number of free covariance parameters."""

    @staticmethod
    @abstractmethod
    def create_statistics(
        data: CenteredData, reference_means: FloatArray, pool: ThreadPool, is_second_pass: bool
    ) -> SufficientStatistics:
        """Return empty accumulators. A second pass follows cancellation in the first."""

    @classmethod
    @abstractmethod
    def from_statistics(cls, statistics: Any, regularizer: Regularizer) -> Self:
        """Estimate the covariances from the finalized result of `create_statistics`."""

    @classmethod
    @abstractmethod
    def from_covariances(cls, covariances: FloatArray) -> Self:
        """Use `covariances` as they are, without regularization."""

    @classmethod
    @abstractmethod
    def from_precisions_cholesky(cls, factors: FloatArray) -> Self:
        """Score with `factors` as they are: factorizing their squares would lose digits."""

    @abstractmethod
    def make_scorer(
        self, data: CenteredData, means: FloatArray, log_weights: FloatArray, cutoffs: FloatArray
    ) -> Scorer:
        """Return the function that scores batches of `data` in one E step.

        A score that is `cutoffs[component]` below the sample's best may be replaced by a lower one.
        """

    @abstractmethod
    def get_variances(self) -> FloatArray:
        """Return each component's variance of each feature, or a lower bound, to be broadcast."""

    @abstractmethod
    def estimate_flops(self, n_features: int) -> float:
        """Return the approximate multiplications that score one sample under one component."""

    @abstractmethod
    def build_covariances(self) -> FloatArray:
        """Return `covariances_` as a new array, which the user may modify."""

    @abstractmethod
    def build_precisions_cholesky(self) -> FloatArray:
        """Return `precisions_cholesky_` as a new array, which the user may modify."""

    @abstractmethod
    def draw_samples(
        self, component: int, mean: FloatArray, n_samples: int, random_state: np.random.RandomState
    ) -> FloatArray:
        """Return samples of `component`, of shape (n_samples, n_features)."""


class MixtureParameters(NamedTuple):
    """Weights of shape (n_components,), means of shape (n_components, n_features), covariances."""

    weights: FloatArray
    means: FloatArray
    covariance: CovarianceModel

    def subtract_offset(self, offset: FloatArray) -> MixtureParameters:
        return self._replace(means=self.means - offset)

    def count_parameters(self) -> int:
        """Return the number of free parameters."""
        n_components, n_features = self.means.shape
        n_covariance_parameters = self.covariance.count_parameters(n_components, n_features)
        return n_covariance_parameters + n_components * n_features + n_components - 1

    def compute_bic(self, mean_log_likelihood: float, n_samples: float) -> float:
        penalty = self.count_parameters() * np.log(n_samples)
        return float(-2 * mean_log_likelihood * n_samples + penalty)


def compute_log_normalizers(
    log_weights: FloatArray, log_determinants: FloatArray | float, n_features: int
) -> FloatArray:
    """Return each component's log(weight × density) at its own mean."""
    return log_weights - (n_features * np.log(2 * np.pi) + log_determinants) / 2
