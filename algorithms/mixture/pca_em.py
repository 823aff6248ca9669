"""PCA-EM of Bhih et al.: PCA, then k-means, then EM."""

from numbers import Real
from time import perf_counter
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy.linalg import eigh_tridiagonal
from scipy.linalg.blas import dgemm, dsyrk
from scipy.linalg.lapack import dormqr, dsytrd, dsytrd_lwork
from sklearn.base import BaseEstimator, DensityMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from ..common.arrays import FloatArray, IntArray
from ..common.estimators import restore_state_on_error
from ..common.progress import open_progress_bar
from ..common.resources import check_memory
from ..common.sklearn_internals import Interval, validate_parameters
from ..common.threads import divide_ceil, open_thread_pool, split_into_chunks
from .centered_data import CenteredData, check_input, check_training_data
from .estimator import GaussianMixture, check_n_components

# Affects results (rounding only), in matrix rows: below this size, computing all eigenvectors is
# faster than computing a subset (test_pca_em_matches_sklearn covers both sides).
_MIN_PARTIAL_EIGH_SIZE = 200
# Affects results (rounding only), untuned: the values of X that one task projects.
_CHUNK_VALUES = 1 << 19

_MIXTURE_PARAMETERS = [
    "n_components",
    "covariance_type",
    "tol",
    "reg_covar",
    "max_iter",
    "n_init",
    "init_params",
    "random_state",
    "verbose",
]


class PrincipalComponents(NamedTuple):
    """Components of shape (n_dimensions, n_features), and each one's fraction of the variance."""

    components: FloatArray
    explained_variance_ratio: FloatArray


def _count_dimensions(eigenvalues: FloatArray, variance_ratio: float) -> int:
    """Return how many descending `eigenvalues` exceed `variance_ratio`, up to the rank."""
    target = variance_ratio * eigenvalues.sum()
    n_required = np.searchsorted(np.cumsum(eigenvalues), target, side="right") + 1
    rank = np.count_nonzero(eigenvalues > eigenvalues[0] * len(eigenvalues) * np.finfo(float).eps)
    return max(1, int(min(n_required, rank)))


def _compute_leading_eigenvectors(
    matrix: FloatArray, variance_ratio: float
) -> tuple[FloatArray, FloatArray]:
    """Return all eigenvalues, descending, and the eigenvectors (columns) for `variance_ratio`."""
    size = len(matrix)
    if size < _MIN_PARTIAL_EIGH_SIZE:
        eigenvalues, eigenvectors = np.linalg.eigh(matrix)
        n_dimensions = _count_dimensions(eigenvalues[::-1], variance_ratio)
        return eigenvalues[::-1], eigenvectors[:, ::-1][:, :n_dimensions]
    # One tridiagonalization gives both the count and the vectors; two eigh calls would repeat it.
    lwork = int(dsytrd_lwork(size, lower=True)[0])
    reflectors, diagonal, off_diagonal, tau, _ = dsytrd(matrix.T, lower=True, lwork=lwork)
    eigenvalues, eigenvectors = eigh_tridiagonal(diagonal, off_diagonal)
    n_dimensions = _count_dimensions(eigenvalues[::-1], variance_ratio)
    eigenvectors = eigenvectors[:, ::-1][:, :n_dimensions].copy()
    eigenvectors[1:] = dormqr("L", "N", reflectors[1:, :-1], tau, eigenvectors[1:], 128 * size)[0]
    return eigenvalues[::-1], eigenvectors


def compute_principal_components(data: CenteredData, variance_ratio: float) -> PrincipalComponents:
    """Return the components of scikit-learn's ``PCA(variance_ratio)``, with the same signs.

    They come from the smaller of the scatter and Gram matrices.
    """
    n_samples, n_features = data.n_samples, data.n_features
    if n_samples >= n_features:
        eigenvalues, axes = _compute_leading_eigenvectors(data.scatter_matrix, variance_ratio)
    else:
        check_memory(8 * n_samples * (n_features + 4 * n_samples), "PCA", "Use fewer samples.")
        deviations = data.take_rows(np.arange(n_samples), data.mean)
        deviations *= np.sqrt(data.weights)[:, None]
        upper = dsyrk(1.0, deviations.T, trans=True)
        eigenvalues, gram_vectors = _compute_leading_eigenvectors(
            upper.T + np.triu(upper, 1), variance_ratio
        )
        axes = dgemm(1.0, deviations.T, gram_vectors)
        axes /= np.maximum(np.linalg.norm(axes, axis=0), np.finfo(float).tiny)
    components = np.ascontiguousarray(axes.T)
    largest_loadings = components[np.arange(len(components)), np.abs(components).argmax(axis=1)]
    components *= np.where(largest_loadings < 0, -1, 1)[:, None]
    ratios = eigenvalues[: len(components)] / (eigenvalues.sum() or 1)
    return PrincipalComponents(components, ratios)


def project_data(
    data: CenteredData, mean: FloatArray, components: FloatArray, max_workers: int | None = 1
) -> FloatArray:
    """Return the coordinates along `components` of the centered samples minus `mean`.

    `max_workers=None` uses all available threads.
    """
    n_bytes = 8 * data.n_samples * len(components)
    check_memory(n_bytes, "The projected data", "Reduce the variance parameter.")
    projected = np.empty((data.n_samples, len(components)))

    def project_chunk(chunk: slice, _: int) -> None:
        deviations = data.take_rows(np.arange(chunk.start, chunk.stop), mean)
        np.matmul(deviations, components.T, out=projected[chunk])

    chunks = split_into_chunks(data.n_samples, divide_ceil(_CHUNK_VALUES, data.n_features))
    with open_thread_pool(max_workers) as pool:
        pool.map(project_chunk, chunks)
    return projected


class PCAEM(TransformerMixin, DensityMixin, BaseEstimator):
    """A Gaussian mixture on the principal components that explain most of the variance.

    Parameters
    ----------
    n_components : int, sequence of int or "auto", default=1
        The number of mixture components, not of dimensions; see `GaussianMixture`.
    variance : float, default=0.95
        The fraction of the variance to keep, in (0, 1].
    covariance_type : {"full", "tied", "diag", "spherical", "auto"}, default="full"
        The covariance structure in the reduced space.
    tol : float, default=1e-3
        EM stops when the mean log-likelihood changes by less than this.
    reg_covar : float or "auto", default="auto"
        Added to the covariance diagonals; see `GaussianMixture`.
    max_iter : int, default=100
        The maximum number of EM iterations per initialization.
    n_init : int, default=1
        The number of initializations. The result with the highest `lower_bound_` is kept.
    init_params : str, default="kmeans"
        The initialization method; see `GaussianMixture`.
    random_state : int, RandomState or None, default=None
        Seeds the initialization.
    verbose : int, default=0
        Whether to show progress bars on standard error.

    Attributes
    ----------
    mixture_ : GaussianMixture
        The mixture in the reduced space, to which all log-likelihoods refer.
    n_dimensions_ : int
        The number of principal components.
    components_ : ndarray of shape (n_dimensions_, n_features)
        The principal axes.
    mean_ : ndarray of shape (n_features,)
        The weighted mean of the training data.
    explained_variance_ratio_ : ndarray of shape (n_dimensions_,)
        The fraction of the variance along each principal axis.
    phase_seconds_ : dict
        The elapsed time of "pca", "start" (the initialization) and "em".
    labels_, n_iter_, converged_, n_moved_, lower_bound_, n_components_, n_clusters_
        The attributes of `mixture_` with these names.
    n_features_in_ : int
        The number of features seen during `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The feature names seen during `fit`, if they were all strings.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "variance": [Interval(Real, 0, 1, closed="right")],
        **{name: GaussianMixture._parameter_constraints[name] for name in _MIXTURE_PARAMETERS},
    }

    def __init__(
        self,
        n_components: Any = 1,
        *,
        variance: float = 0.95,
        covariance_type: str = "full",
        tol: float = 1e-3,
        reg_covar: float | str = "auto",
        max_iter: int = 100,
        n_init: int = 1,
        init_params: str = "kmeans",
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.variance = variance
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.random_state = random_state
        self.verbose = verbose

    @restore_state_on_error
    def fit(self, X: Any, y: None = None, sample_weight: Any = None) -> Self:
        """Fit the PCA to `X`, and the mixture to the projection of `X`."""
        validate_parameters(self)
        start_time = perf_counter()
        with open_progress_bar("PCA", 2, bool(self.verbose)) as update_progress:
            max_components = (check_n_components(self.n_components) or [1])[-1]
            data = check_training_data(self, X, sample_weight, max_components)
            components, variance_ratios = compute_principal_components(data, self.variance)
            update_progress(1, f"{len(components)} dimensions")
            projected = project_data(data, data.mean, components, max_workers=None)
            update_progress(2, f"{len(components)} dimensions")
        pca_seconds = perf_counter() - start_time
        mixture = GaussianMixture(**{name: getattr(self, name) for name in _MIXTURE_PARAMETERS})
        self.mixture_ = mixture.fit(projected, sample_weight=sample_weight)
        self.components_, self.explained_variance_ratio_ = components, variance_ratios
        self.mean_, self.n_dimensions_ = data.mean + data.offset, len(components)
        self.phase_seconds_ = {"pca": pca_seconds, **mixture.phase_seconds_}
        self.labels_, self.n_moved_ = mixture.labels_, mixture.n_moved_
        self.n_iter_, self.converged_ = mixture.n_iter_, mixture.converged_
        self.lower_bound_, self.n_components_ = mixture.lower_bound_, mixture.n_components_
        self.n_clusters_ = mixture.n_clusters_
        return self

    def fit_predict(self, X: Any, y: None = None, sample_weight: Any = None) -> IntArray:
        """Fit the model, and return each sample's most probable cluster."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def transform(self, X: Any) -> FloatArray:
        """Return the samples' coordinates in the reduced space."""
        return self._project_input(X)

    def predict(self, X: Any) -> IntArray:
        """Return each sample's most probable cluster."""
        projected = self._project_input(X)
        return self.mixture_.predict(projected)

    def predict_proba(self, X: Any) -> FloatArray:
        """Return each sample's probability of each cluster."""
        projected = self._project_input(X)
        return self.mixture_.predict_proba(projected)

    def score_samples(self, X: Any) -> FloatArray:
        """Return each sample's log-likelihood in the reduced space."""
        projected = self._project_input(X)
        return self.mixture_.score_samples(projected)

    def score(self, X: Any, y: None = None, sample_weight: Any = None) -> float:
        """Return the mean log-likelihood in the reduced space."""
        projected = self._project_input(X)
        return self.mixture_.score(projected, sample_weight=sample_weight)

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """Return the names of the columns that `transform` produces."""
        check_is_fitted(self)
        return np.array([f"pcaem{axis}" for axis in range(self.n_dimensions_)], object)

    def _project_input(self, X: Any) -> FloatArray:
        """Return an array, whereas `set_output` can make `transform` return a data frame."""
        check_is_fitted(self)
        data = CenteredData(check_input(self, X, reset=False), offset=self.mean_)
        return project_data(data, np.zeros(data.n_features), self.components_, max_workers=None)
