"""LAP, FSAP and FAP: one message loop on three graphs, each selected from all N² similarities."""

from collections.abc import Callable, Iterator
from numbers import Integral, Real
from time import perf_counter
from typing import Any, ClassVar, Self

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import validate_data

from ...common.arrays import BoolArray, FloatArray, IntArray
from ...common.estimators import warn_caller
from ...common.resources import check_memory
from ...common.sklearn_internals import Interval, StrOptions, validate_parameters
from .equations import (
    Edges,
    assign_points,
    choose_exemplars,
    concatenate_edges,
    find_exemplars,
    update_availabilities,
    update_responsibilities,
)

_SCIPY_METRICS = {
    "sqeuclidean": "sqeuclidean",
    "euclidean": "euclidean",
    "manhattan": "cityblock",
    "chebyshev": "chebyshev",
    "cosine": "cosine",
}
# Speed only, in similarities: a chunk of rows stays in the cache.
_CHUNK_SIZE = 2**18
# Limit only, in bytes: an edge, and the temporary arrays of an update.
_BYTES_PER_EDGE = 100

# Maps the indices of some rows and their similarities to all points to a mask of the edges.
type EdgeSelector = Callable[[IntArray, FloatArray], BoolArray]


class BaseTextbookAP(ClusterMixin, BaseEstimator):
    """Affinity propagation with two messages on every edge that `_create_selector` keeps."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "preference": [Interval(Real, None, None, closed="neither"), None],
        "damping": [Interval(Real, 0.5, 1.0, closed="left")],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "convergence_iter": [Interval(Integral, 1, None, closed="left")],
        "metric": [StrOptions(set(_SCIPY_METRICS))],
        "tie_noise": [Interval(Real, 0, None, closed="left")],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        *,
        preference: float | None = None,
        damping: float = 0.5,
        max_iter: int = 300,
        convergence_iter: int = 10,
        metric: str = "sqeuclidean",
        tie_noise: float = 0.0,
        random_state: Any = None,
    ) -> None:
        self.preference = preference
        self.damping = damping
        self.max_iter = max_iter
        self.convergence_iter = convergence_iter
        self.metric = metric
        self.tie_noise = tie_noise
        self.random_state = random_state

    def fit(self, X: Any, y: None = None) -> Self:
        """Cluster `X`, of shape (n_samples, n_features). `y` is ignored."""
        validate_parameters(self)
        X = validate_data(self, X, dtype=np.float64, ensure_min_samples=2)
        start_time = perf_counter()
        edges = self.build_graph(X)
        self.n_pairs_ = len(edges.i) - len(X)
        self.phase_seconds_ = {"graph": perf_counter() - start_time}
        exemplars = assign_points(self._pass_messages(edges))
        self.cluster_centers_indices_, self.labels_ = np.unique(exemplars, return_inverse=True)
        if not self.converged_:
            message = f"The exemplars still changed after max_iter={self.max_iter} iterations."
            warn_caller(f"{message} Raise damping, tie_noise or max_iter.", ConvergenceWarning)
        return self

    def build_graph(self, X: FloatArray) -> Edges:
        """Return the edges in order of row, with both messages at zero. Sets `preference_`."""
        if self.preference is not None:
            self.preference_ = self.preference
        else:
            check_memory(16 * len(X) ** 2, "The median of all similarities", "Set preference.")
            self.preference_ = -float(np.median(cdist(X, X, _SCIPY_METRICS[self.metric])))
        select_edges, parts, n_edges = self._create_selector(X), [], 0
        for rows, similarities in self._iter_similarities(X):
            is_edge = select_edges(rows, similarities)
            diagonal = np.arange(len(rows)), rows
            is_edge[diagonal], similarities[diagonal] = True, self.preference_
            i, k = np.nonzero(is_edge)
            parts.append(Edges(rows[i], k, similarities[i, k], np.zeros(len(i)), np.zeros(len(i))))
            n_edges += len(i)
            if len(parts).bit_count() == 1:  # After 1, 2, 4, ... chunks, extrapolate to all rows.
                n_bytes = _BYTES_PER_EDGE * n_edges * len(X) // (rows[-1] + 1)
                check_memory(n_bytes, "The graph", "Keep fewer edges, or use AffinityPropagation.")
        edges = concatenate_edges(parts)
        if self.tie_noise:
            edges.s[:] += check_random_state(self.random_state).normal(0, self.tie_noise, n_edges)
        return edges

    def _iter_similarities(self, X: FloatArray) -> Iterator[tuple[IntArray, FloatArray]]:
        """Yield chunks of rows with their similarities (eq. 1). The diagonal is −inf."""
        for rows in np.array_split(np.arange(len(X)), min(len(X), len(X) ** 2 // _CHUNK_SIZE + 1)):
            similarities = -cdist(X[rows], X, _SCIPY_METRICS[self.metric])
            if not np.isfinite(similarities).all():
                raise ValueError(f"X has rows whose {self.metric} distance is not finite.")
            similarities[np.arange(len(rows)), rows] = -np.inf
            yield rows, similarities

    def _create_selector(self, X: FloatArray) -> EdgeSelector:
        raise NotImplementedError

    def _pass_messages(self, edges: Edges) -> Edges:
        """Return the edge that each point finally chooses."""

        def run_iteration() -> Edges:
            nonlocal edges
            edges = update_responsibilities(edges, self.damping)
            edges = update_availabilities(edges, self.damping)
            return choose_exemplars(edges)

        return self._iterate_until_converged(run_iteration)

    def _iterate_until_converged(self, run_iteration: Callable[[], Edges]) -> Edges:
        """Step 5: stop when the choices of `run_iteration` keep giving the same exemplars."""
        start_time, n_unchanged = perf_counter(), 0
        exemplars: IntArray = np.empty(0, np.int64)
        self.n_iter_, self.converged_ = 0, False
        while self.n_iter_ < self.max_iter and not self.converged_:
            choices = run_iteration()
            previous_exemplars, exemplars = exemplars, find_exemplars(choices)
            n_unchanged = n_unchanged + 1 if np.array_equal(exemplars, previous_exemplars) else 1
            self.converged_ = n_unchanged >= self.convergence_iter and len(exemplars) > 0
            self.n_iter_ += 1
        self.phase_seconds_["iterations"] = perf_counter() - start_time
        return choices


class TextbookLAP(BaseTextbookAP):
    """Lu & Cao's LAP in plain NumPy: messages on every pair with s ≥ `threshold`.

    The clusters are those of eq. 5. `LAP` also moves each exemplar to its cluster's medoid.

    Parameters
    ----------
    threshold : float, default=None
        The lowest similarity of an edge. By default, every pair is an edge.
    mean_neighbors : int, default=None
        Raise the threshold until a point has this many edges on average. This is what eq. 8
        does for uniform points in two dimensions.
    preference : float, default=None
        The self-similarity of each point. By default, the median of all N² similarities.
    damping : float in [0.5, 1), default=0.5
        The weight of the previous message (eq. 6).
    max_iter : int, default=300
        The maximum number of iterations.
    convergence_iter : int, default=10
        Stop once the exemplars have been the same for this many iterations.
    metric : {"sqeuclidean", "euclidean", "manhattan", "chebyshev", "cosine"}, default="sqeuclidean"
        The similarity is the negative of this distance.
    tie_noise : float, default=0
        The standard deviation of noise that is added to the similarities. The paper mentions none.
    random_state : int, RandomState instance or None, default=None
        Seeds that noise.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Each row's cluster.
    cluster_centers_indices_ : ndarray of shape (n_clusters,)
        The exemplars' row indices, in ascending order.
    n_iter_ : int
        The number of iterations.
    converged_ : bool
        Whether the fit converged within `max_iter` iterations.
    preference_ : float
        The preference that was used.
    n_pairs_ : int
        The number of edges between distinct points.
    phase_seconds_ : dict
        The wall time of "graph" and of "iterations".
    n_features_in_ : int
        The number of columns of `X`.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BaseTextbookAP._parameter_constraints,
        "threshold": [Interval(Real, None, 0, closed="right"), None],
        "mean_neighbors": [Interval(Integral, 1, None, closed="left"), None],
    }

    def __init__(
        self,
        *,
        threshold: float | None = None,
        mean_neighbors: int | None = None,
        preference: float | None = None,
        damping: float = 0.5,
        max_iter: int = 300,
        convergence_iter: int = 10,
        metric: str = "sqeuclidean",
        tie_noise: float = 0.0,
        random_state: Any = None,
    ) -> None:
        super().__init__(
            preference=preference,
            damping=damping,
            max_iter=max_iter,
            convergence_iter=convergence_iter,
            metric=metric,
            tie_noise=tie_noise,
            random_state=random_state,
        )
        self.threshold = threshold
        self.mean_neighbors = mean_neighbors

    def _create_selector(self, X: FloatArray) -> EdgeSelector:
        threshold = -np.inf if self.threshold is None else self.threshold
        if self.mean_neighbors is not None and self.mean_neighbors < len(X) - 1:
            largest = np.full(self.mean_neighbors * len(X), threshold, dtype=np.float64)
            for _, similarities in self._iter_similarities(X):
                candidates = similarities[similarities > largest[0]]
                largest = np.partition(np.r_[largest, candidates], len(candidates))
                largest = largest[len(candidates) :]
            threshold = largest[0]
        return lambda rows, similarities: similarities >= threshold


class TextbookFSAP(BaseTextbookAP):
    """FSAP as Lu & Cao describe it, in plain NumPy: messages to each point's K nearest neighbors.

    Parameters
    ----------
    n_neighbors : int, default=15
        K. Neighbors that tie with the K-th are included.
    preference, damping, max_iter, convergence_iter, metric, tie_noise, random_state
        As in `TextbookLAP`, whose attributes it has too.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BaseTextbookAP._parameter_constraints,
        "n_neighbors": [Interval(Integral, 1, None, closed="left")],
    }

    def __init__(
        self,
        *,
        n_neighbors: int = 15,
        preference: float | None = None,
        damping: float = 0.5,
        max_iter: int = 300,
        convergence_iter: int = 10,
        metric: str = "sqeuclidean",
        tie_noise: float = 0.0,
        random_state: Any = None,
    ) -> None:
        super().__init__(
            preference=preference,
            damping=damping,
            max_iter=max_iter,
            convergence_iter=convergence_iter,
            metric=metric,
            tie_noise=tie_noise,
            random_state=random_state,
        )
        self.n_neighbors = n_neighbors

    def _create_selector(self, X: FloatArray) -> EdgeSelector:
        rank = min(self.n_neighbors, len(X) - 1)
        return lambda rows, similarities: similarities >= _find_largest(similarities, rank)


class TextbookFAP(BaseTextbookAP):
    """Fujiwara et al.'s FAP in plain NumPy: messages on every pair that its bounds cannot prune.

    The result is that of dense affinity propagation.

    Parameters
    ----------
    preference, damping, max_iter, convergence_iter, metric, tie_noise, random_state
        As in `TextbookLAP`, whose attributes it has too.
    """

    def _create_selector(self, X: FloatArray) -> EdgeSelector:
        nearest = np.concatenate([chunk.max(axis=1) for _, chunk in self._iter_similarities(X)])
        # a(i,k) ≥ min(0, r(k,k)) ≥ min(0, s(k,k) − max s(k,k')), and a(k,k) ≥ 0.
        min_availabilities = np.minimum(0, self.preference_ - nearest)

        def select_edges(rows: IntArray, similarities: FloatArray) -> BoolArray:
            # Eq. 2 reads a row's two largest a + s, and a(i,k) ≤ 0 off the diagonal.
            lower_bounds = min_availabilities + similarities
            lower_bounds[np.arange(len(rows)), rows] = self.preference_
            return similarities >= _find_largest(lower_bounds, 2)

        return select_edges


def _find_largest(values: FloatArray, rank: int) -> FloatArray:
    """Return each row's `rank`-th largest value, as a column."""
    return np.partition(values, -rank, axis=1)[:, [-rank]]
