"""A direct implementation of EM: the baseline for the speed and results of `GaussianMixture`."""

from numbers import Integral, Real
from time import perf_counter
from typing import Any, ClassVar, Self

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.special import logsumexp
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import check_random_state

from ..common.arrays import FloatArray
from ..common.resources import check_memory
from ..common.sklearn_internals import Interval, StrOptions, validate_parameters
from ..common.threads import open_thread_pool
from .centered_data import check_training_data
from .estimator import GaussianMixture
from .initialization import PARTITION_METHODS, compute_initial_labels
from .regularization import DEFAULT_REG_COVAR, SingularCovarianceError


class TextbookEM(ClusterMixin, BaseEstimator):
    """EM with dense full covariances, which scores every sample under every component.

    Only the responsibilities are stored between iterations. The covariances are estimated and used
    one at a time, so they need not all fit in memory.

    Parameters
    ----------
    n_components : int, default=1
        The number of components.
    tol : float, default=1e-3
        EM stops when the mean log-likelihood changes by less than this.
    reg_covar : float, default=1e-6
        Added to the covariance diagonals.
    max_iter : int, default=100
        The maximum number of EM iterations.
    init_params : {"kmeans", "random_labels", "random_centres"}, default="kmeans"
        The method for the initial partition; see `GaussianMixture`.
    random_state : int, RandomState or None, default=None
        Seeds the initialization.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        The most probable component of each training sample.
    n_iter_ : int
        The number of iterations.
    converged_ : bool
        Whether `tol` was met within `max_iter` iterations.
    n_moved_ : int
        The number of samples whose label differs from the initial partition.
    lower_bound_ : float
        The mean log-likelihood in the last iteration.
    phase_seconds_ : dict
        The elapsed time of "start" (the initialization) and of "em", which makes ``n_iter_ + 1``
        passes over the components.
    n_features_in_ : int
        The number of features seen during `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The feature names seen during `fit`, if they were all strings.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "n_components": [Interval(Integral, 1, None, closed="left")],
        "tol": GaussianMixture._parameter_constraints["tol"],
        "reg_covar": [Interval(Real, 0, None, closed="left")],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "init_params": [StrOptions(PARTITION_METHODS)],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        n_components: int = 1,
        *,
        tol: float = 1e-3,
        reg_covar: float = DEFAULT_REG_COVAR,
        max_iter: int = 100,
        init_params: str = "kmeans",
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.init_params = init_params
        self.random_state = random_state

    def fit(self, X: Any, y: None = None) -> Self:
        """Fit the mixture to `X`."""
        validate_parameters(self)
        start_time = perf_counter()
        n_components = self.n_components
        data = check_training_data(self, X, None, n_components)
        n_samples, n_features = data.n_samples, data.n_features
        n_values = 4 * n_samples * (n_components + n_features) + 3 * n_features**2
        check_memory(8 * n_values, "TextbookEM", "Use GaussianMixture.")
        random_state = check_random_state(self.random_state)
        with open_thread_pool() as pool:
            initial_labels = compute_initial_labels(
                self.init_params, data, n_components, random_state, pool
            )
        X = data.take_rows(np.arange(n_samples))
        responsibilities = (initial_labels[:, None] == np.arange(n_components)).astype(np.float64)
        em_start_time = perf_counter()
        self.lower_bound_, self.n_iter_, self.converged_ = -np.inf, 0, False
        while self.n_iter_ < self.max_iter and not self.converged_:
            scores = self._compute_scores(X, responsibilities)
            log_likelihoods = logsumexp(scores, axis=1)
            responsibilities = np.exp(scores - log_likelihoods[:, None])
            self.converged_ = bool(abs(log_likelihoods.mean() - self.lower_bound_) < self.tol)
            self.lower_bound_ = float(log_likelihoods.mean())
            self.n_iter_ += 1
        self.labels_ = self._compute_scores(X, responsibilities).argmax(axis=1)
        self.n_moved_ = int(np.count_nonzero(self.labels_ != initial_labels))
        self.phase_seconds_ = {
            "start": em_start_time - start_time,
            "em": perf_counter() - em_start_time,
        }
        return self

    def _compute_scores(self, X: FloatArray, responsibilities: FloatArray) -> FloatArray:
        """Run the M step, and return log(weight × density) of shape (n_samples, n_components)."""
        n_samples, n_features = X.shape
        scores = np.empty_like(responsibilities)
        for component, weights in enumerate(responsibilities.T):
            effective_count = weights.sum() + 10 * np.finfo(np.float64).eps
            deviations = X - weights @ X / effective_count
            covariance = (weights * deviations.T) @ deviations / effective_count
            covariance[np.diag_indices(n_features)] += self.reg_covar
            try:
                lower = cholesky(covariance, lower=True)
            except np.linalg.LinAlgError:
                raise SingularCovarianceError from None
            distances = (solve_triangular(lower, deviations.T, lower=True) ** 2).sum(axis=0)
            log_determinant = 2 * np.log(lower.diagonal()).sum()
            log_density = -(n_features * np.log(2 * np.pi) + log_determinant + distances) / 2
            scores[:, component] = np.log(effective_count / n_samples) + log_density
        return scores
