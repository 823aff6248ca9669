"""Interpretations of Bhih et al.'s "95% of the information", as rules for PCA's dimensions."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin

from ...algorithms.common.arrays import FloatArray, IntArray
from ...algorithms.mixture.estimator import GaussianMixture

_FRACTION = 0.95


def count_dimensions(eigenvalues: FloatArray, uncentered_eigenvalues: FloatArray) -> dict[str, int]:
    """Return each rule's count, from the descending eigenvalues of the two scatter matrices."""

    def count_by_sum(values: FloatArray) -> int:
        return int(np.searchsorted(np.cumsum(values), _FRACTION * values.sum())) + 1

    def count_by_largest(values: FloatArray, fraction: float) -> int:
        return int(np.count_nonzero(values >= fraction * values[0]))

    singular_values = np.sqrt(eigenvalues)
    return {
        "variance": count_by_sum(eigenvalues),
        "uncentered_variance": count_by_sum(uncentered_eigenvalues),
        "singular_value_sum": count_by_sum(singular_values),
        "largest_singular_value": count_by_largest(singular_values, _FRACTION),
        "largest_eigenvalue": count_by_largest(eigenvalues, _FRACTION),
        "eigenvalue_floor": count_by_largest(eigenvalues, 1 - _FRACTION),
    }


class RulePCAEM(ClusterMixin, BaseEstimator):
    """PCA-EM that keeps the dimensions of `rule`, and reports every rule's count in `diagnostics_`.

    Parameters
    ----------
    n_components : int, default=1
        The number of mixture components.
    rule : str, default="variance"
        A key of `count_dimensions`' result.
    init_params : str, default="kmeans"
        The initialization; see `GaussianMixture`.
    random_state : int, default=None
        Seeds the initialization.
    """

    def __init__(
        self,
        n_components: int = 1,
        *,
        rule: str = "variance",
        init_params: str = "kmeans",
        random_state: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.rule = rule
        self.init_params = init_params
        self.random_state = random_state

    def fit(self, X: Any, y: None = None) -> Self:
        """Cluster `X`, of shape (n_samples, n_features). `y` is ignored."""
        mean = X.mean(axis=0)
        deviations = X - mean
        scatter = deviations.T @ deviations
        spectra = (
            np.linalg.eigvalsh(matrix)[::-1].clip(min=0)
            for matrix in (scatter, scatter + len(X) * np.outer(mean, mean))
        )
        self.diagnostics_ = count_dimensions(*spectra)
        self.n_dimensions_ = self.diagnostics_[self.rule]
        if self.n_components == 1:
            self.labels_: IntArray = np.zeros(len(X), np.int64)
            return self
        axes = np.linalg.eigh(scatter).eigenvectors[:, -self.n_dimensions_ :]
        mixture = GaussianMixture(
            self.n_components, init_params=self.init_params, random_state=self.random_state
        )
        self.labels_ = mixture.fit_predict(deviations @ axes)
        self.n_iter_, self.n_moved_ = mixture.n_iter_, mixture.n_moved_
        return self
