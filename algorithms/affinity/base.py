"""The base class of the affinity propagation estimators: all steps but the message passing."""

from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from ..common.arrays import FloatArray, IntArray
from ..common.estimators import (
    LazyAttributesMixin,
    check_preference,
    check_sample_weight,
    resolve_seed,
    warn_caller,
)
from ..common.progress import PhaseTimer, open_progress_bar
from ..common.resources import check_memory
from ..common.sklearn_internals import Interval, StrOptions, validate_parameters
from ..common.threads import ThreadPool, open_thread_pool
from ..neighbors.distances import METRICS, Metric, compute_symmetric_neg_distances
from ..neighbors.search import find_nearest_targets
from ..neighbors.validation import check_similarity_matrix, check_sparse_format
from .assignment import assign_clusters
from .convergence import SINGLE_ROW_RESULT, ConvergenceController, Damping
from .duplicates import find_mergeable_duplicates
from .precomputed import wrap_similarity_matrix
from .similarities import PointSimilarities, Similarities
from .solver import MessagePassingProblem, MessagePassingResult

# Speed only, in threads, each of which has its own partial column sums. An untuned choice.
MAX_THREADS = 16
# Limit only, in rows: neighbor indices are int32.
_MAX_SAMPLES = 2**31 - 64


class BaseAffinityPropagation(LazyAttributesMixin, ClusterMixin, BaseEstimator):
    """A subclass adds its parameters, and may override `_pass_messages`."""

    _lazy_attributes = ("affinity_matrix_",)
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "preference": ["array-like", Interval(Real, None, None, closed="neither"), None],
        "damping": [Interval(Real, 0.5, 1.0, closed="left"), StrOptions({"auto"})],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "convergence_iter": [Interval(Integral, 1, None, closed="left")],
        "metric": [StrOptions(set(METRICS))],
        "affinity": [StrOptions({"euclidean", "precomputed"})],
        "verbose": ["verbose"],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        *,
        preference: Any = None,
        damping: Damping = "auto",
        max_iter: int = 1000,
        convergence_iter: int = 15,
        metric: str = "sqeuclidean",
        affinity: str = "euclidean",
        verbose: bool = False,
        random_state: Any = None,
    ) -> None:
        self.preference = preference
        self.damping = damping
        self.max_iter = max_iter
        self.convergence_iter = convergence_iter
        self.metric = metric
        self.affinity = affinity
        self.verbose = verbose
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self._is_precomputed
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fit_X")

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Migrate pickles of format version 1, in which `_fit_X` is named `_fitted_on`."""
        super().__setstate__(
            {"_fit_X" if name == "_fitted_on" else name: value for name, value in state.items()}
        )

    def fit(self, X: Any, y: None = None, sample_weight: Any = None) -> Self:
        """Find the exemplars and the clusters.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Points or, with ``affinity="precomputed"``, similarities (n_samples, n_samples).
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts. A row of weight 0 only gets a label.

        Returns
        -------
        self
        """
        # A failed fit must not leave a mix of its attributes and those of the previous one.
        for name in [name for name in vars(self) if name.endswith("_") or name == "_fit_X"]:
            delattr(self, name)
        validate_parameters(self)
        X = self._check_input(X, reset=True)
        if (n_samples := X.shape[0]) > _MAX_SAMPLES:
            raise ValueError(f"n_samples={n_samples:,} exceeds the limit of {_MAX_SAMPLES:,}.")
        weights = check_sample_weight(sample_weight, X)
        with (
            open_thread_pool(MAX_THREADS) as pool,
            open_progress_bar(type(self).__name__, self.max_iter, self.verbose) as report_progress,
        ):
            unscaled_controller = ConvergenceController(
                self.damping, self.max_iter, self.convergence_iter, 0.0, report_progress
            )
            self._fit_clusters(X, weights, unscaled_controller, pool)
        self._fit_X = X
        if not self._is_precomputed:
            self.cluster_centers_ = X[self.cluster_centers_indices_]
        if not self.converged_:
            hint = "max_iter" if self.damping == "auto" else 'max_iter, or use damping="auto"'
            warn_not_converged(self.n_iter_, len(self.cluster_centers_indices_), hint)
        return self

    def predict(self, X: Any) -> IntArray:
        """Return the label of the most similar exemplar, for each row of `X`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        labels : ndarray of shape (n_samples,)
        """
        check_is_fitted(self)
        if self._is_precomputed:
            raise ValueError("Predict method is not supported when affinity='precomputed'.")
        X, centers = self._check_input(X, reset=False), self.cluster_centers_
        if not centers.shape[0]:
            warn_caller("The fit found no exemplar: all labels are -1.", ConvergenceWarning)
            return np.full(X.shape[0], -1)
        if sparse.issparse(X) != sparse.issparse(centers):
            centers = sparse.csr_array(centers) if sparse.issparse(X) else centers.toarray()
        metric = Metric(self.metric)
        X, centers = metric.prepare_points(X), metric.prepare_points(centers)
        with open_thread_pool() as pool:
            return find_nearest_targets(X, centers, metric, pool)[0]

    @property
    def affinity_matrix_(self) -> Any:
        """All N × N similarities, computed on each access from the input, which is not copied."""
        if not self.__sklearn_is_fitted__():
            raise AttributeError("affinity_matrix_ exists only after fit.")
        if self._is_precomputed:
            return self._fit_X
        metric, n_samples = Metric(self.metric), len(self.labels_)
        hint = "Compute the rows that you need instead."
        check_memory(3 * 8 * n_samples**2, "affinity_matrix_", hint)  # with two temporaries
        points = metric.prepare_points(self._fit_X)
        with ThreadPool() as pool:
            return metric.to_similarity(
                compute_symmetric_neg_distances(points, metric.is_manhattan, pool)
            )

    @property
    def _is_precomputed(self) -> bool:
        return self.affinity == "precomputed"

    def _pass_messages(self, problem: MessagePassingProblem) -> MessagePassingResult:
        return problem.solve()

    def _get_threshold(self) -> float:
        return -np.inf

    def _compute_default_preference(self, similarities: Similarities, seed: int) -> float:
        return similarities.compute_default_preference(seed)

    def _check_input(self, X: Any, reset: bool) -> Any:
        if self._is_precomputed:
            check_sparse_format(X)
        X = validate_data(
            self, X, reset=reset, accept_sparse="csr", ensure_all_finite=not self._is_precomputed
        )
        if self._is_precomputed:
            check_similarity_matrix(X)
        return X

    def _fit_clusters(
        self,
        X: Any,
        weights: FloatArray | None,
        unscaled_controller: ConvergenceController,
        pool: ThreadPool,
    ) -> None:
        n_samples, seed = X.shape[0], resolve_seed(self.random_state)
        user_preferences = check_preference(self.preference, n_samples)
        metric = None if self._is_precomputed else Metric(self.metric)
        fit_input = _FitInput(
            X if metric is None else metric.prepare_points(X, check_underflow=True), metric, pool
        )
        timer = PhaseTimer("graph", "iterations")
        with timer.measure("graph"):
            similarities, active_rows = fit_input.select_active_rows(weights, user_preferences)
        n_active = similarities.n_rows
        if user_preferences is None:
            preferences = np.full(n_active, self._compute_default_preference(similarities, seed))
        else:
            preferences = user_preferences[active_rows]

        problem = MessagePassingProblem(
            similarities, preferences, self._get_threshold(), seed, unscaled_controller, pool, timer
        )
        result = _solve_equal_similarities(problem) or self._pass_messages(problem)
        self.n_iter_, self.converged_, self.damping_, _ = result.convergence
        self.n_pairs_, self.phase_seconds_ = result.n_pairs, timer.seconds
        is_scalar = user_preferences is None or np.ndim(self.preference) == 0
        self.preference_ = float(result.preferences[0]) if is_scalar else np.array(user_preferences)

        self.labels_ = np.full(n_samples, -1)
        if not result.is_exemplar.any():
            self.cluster_centers_indices_ = np.empty(0, np.int64)
            self.sum_similarity_ = self.net_similarity_ = np.nan
            return
        clusters = assign_clusters(
            similarities, result.is_exemplar, result.preferences, result.graphs
        )
        self.cluster_centers_indices_ = active_rows[clusters.exemplars].astype(np.int64)
        self.sum_similarity_ = clusters.sum_similarity
        self.net_similarity_ = clusters.net_similarity
        self.labels_[active_rows] = clusters.labels
        if n_active < n_samples:
            inactive_rows = np.flatnonzero(self.labels_ < 0)
            self.labels_[inactive_rows] = fit_input.label_rows(
                inactive_rows, self.cluster_centers_indices_
            )
        if user_preferences is not None and len(clusters.exemplars) == n_active > 1:
            _warn_if_preference_too_high(similarities, preferences)


class _FitInput(NamedTuple):
    """`X` holds points as `metric` prepares them or, if `metric` is None, similarities."""

    X: Any
    metric: Metric | None
    pool: ThreadPool

    def select_active_rows(
        self, weights: FloatArray | None, preferences: FloatArray | None
    ) -> tuple[Similarities, IntArray]:
        """Drop rows of weight 0 and merge duplicates; return the rest and their indices in `X`."""
        X, rows = self.X, np.arange(self.X.shape[0])
        if weights is not None and not weights.all():
            rows = np.flatnonzero(weights)
            X = X[np.ix_(rows, rows)] if self.metric is None else X[rows]
            weights = weights[rows]
        if self.metric is None:
            return wrap_similarity_matrix(X, weights, self.pool), rows
        preferences = None if preferences is None else preferences[rows]
        if duplicates := find_mergeable_duplicates(X, preferences):
            X, rows = X[duplicates.unique_indices], rows[duplicates.unique_indices]
            weights = np.bincount(duplicates.inverse, weights).astype(np.float64)
        similarities = PointSimilarities(X, self.metric, weights, self.pool)
        return similarities, rows[similarities.ids]

    def label_rows(self, rows: IntArray, exemplars: IntArray) -> IntArray:
        """Return the index in `exemplars` of each row's nearest, or −1 if all are forbidden."""
        X, metric, pool = self
        if metric is not None:
            return find_nearest_targets(X[rows], X[exemplars], metric, pool)[0]
        labels, values = wrap_similarity_matrix(X, None, pool).find_nearest_exemplars(exemplars)
        return np.where(values[rows] > -np.inf, labels[rows], -1)


def warn_not_converged(n_iter: int, n_exemplars: int, hint: str) -> None:
    """Issue a ConvergenceWarning that ends with "Raise `hint`."."""
    consequence = "may be poor" if n_exemplars else "are all -1"
    warn_caller(
        f"Affinity propagation did not converge in {n_iter} iterations, and the labels "
        f"{consequence}. Raise {hint}.",
        ConvergenceWarning,
    )


def _solve_equal_similarities(problem: MessagePassingProblem) -> MessagePassingResult | None:
    """Return scikit-learn's result, with its warning, if nothing distinguishes the rows.

    The messages could not break such a tie. Return None for any other problem.
    """
    similarities, preferences = problem.similarities, problem.preferences
    n_rows, similarity = similarities.n_rows, np.inf
    for row in np.arange(n_rows if n_rows > 1 else 0)[:, np.newaxis]:
        # The nearest neighbor is listed with all that tie with it.
        values = similarities.find_neighbors(row, np.array([1]), problem.threshold).similarities
        if len(values) < n_rows - 1 or similarity not in (np.inf, values[0]):
            return None
        similarity = values[0]
    has_weights = similarities.weights is not None and (similarities.weights != 1).any()
    if n_rows > 1 and (has_weights or np.ptp(preferences)):
        return None
    warn_caller(
        "All samples have mutually equal similarities. Returning arbitrary cluster center(s)."
    )
    n_exemplars = n_rows if preferences[0] > similarity else 1
    convergence = SINGLE_ROW_RESULT._replace(n_exemplars=n_exemplars)
    return MessagePassingResult(similarities.ids < n_exemplars, convergence, 0, preferences)


def _warn_if_preference_too_high(similarities: Similarities, preferences: FloatArray) -> None:
    values = similarities.find_nearest_neighbors().similarities
    if values.size and preferences.min() > values.max():
        has_wrong_sign = preferences.min() > 0 >= values.max()
        hint = "Check its sign: no similarity is positive" if has_wrong_sign else "Lower it"
        warn_caller(
            f"preference={preferences.min():.4g} exceeds every similarity (the largest is "
            f"{values.max():.4g}), so each row is its own cluster. {hint}."
        )
