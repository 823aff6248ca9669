"""The Gaussian mixture estimator."""

from collections.abc import Callable
from functools import partial
from numbers import Integral, Real
from time import perf_counter
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from ..common.arrays import BoolArray, IntArray
from ..common.estimators import restore_state_on_error, warn_caller
from ..common.progress import open_progress_bar
from ..common.sklearn_internals import Interval, StrOptions, validate_parameters
from ..common.threads import ThreadPool, open_thread_pool
from .base import (
    COVARIANCE_MODELS,
    COVARIANCE_TYPES,
    BaseMixture,
    check_parameter_array,
    convert_to_covariance_model,
)
from .centered_data import CenteredData, check_input, check_training_data
from .covariance import MixtureParameters
from .em import EMResult, EMSolver, Initialization
from .initialization import INIT_METHODS, initialize_parameters
from .regularization import Regularizer
from .selection import SelectionOptions, screen_data, select_mixture

# Limit only: the largest difference between the sum of `weights_init` and 1. An untuned choice.
_WEIGHT_SUM_TOLERANCE = 1e-6


def check_n_components(n_components: Any) -> list[int] | None:
    """Return the candidate numbers of components in ascending order, or None for "auto"."""
    if isinstance(n_components, str):
        return None
    candidates = np.unique(n_components)
    if candidates.dtype.kind not in "iu" or not len(candidates) or candidates[0] < 1:
        raise ValueError(f"n_components must contain positive integers; got {n_components!r}.")
    return candidates.tolist()


class GaussianMixture(BaseMixture):
    """A Gaussian mixture fitted by EM, with scikit-learn's parameters and results.

    Several `n_components`, or "auto" for it, `covariance_type` or `init_params`, enable model
    selection, which docs/model-selection.md describes.

    Parameters
    ----------
    n_components : int, sequence of int or "auto", default=1
        The number of components. Given several, such as ``range(1, 10)``, the one with the lowest
        BIC is selected. "auto" searches all numbers, and then merges components that have no
        density valley between them into one cluster.
    covariance_type : {"full", "tied", "diag", "spherical", "auto"}, default="full"
        A matrix per component, one shared matrix, a diagonal per component, or a variance per
        component; or the one of these with the lowest BIC.
    tol : float, default=1e-3
        EM stops when the mean log-likelihood changes by less than this.
    reg_covar : float or "auto", default="auto"
        Added to the covariance diagonals. "auto" is 1e-6, but less for small-scale data and more
        where 1e-6 would be lost to rounding. Model selection adds a floor for discrete features.
    max_iter : int, default=100
        The maximum number of EM iterations per initialization.
    n_init : int, default=1
        The number of initializations. The result with the highest `lower_bound_` is kept.
    init_params : str, default="kmeans"
        scikit-learn's "kmeans", "k-means++", "random" or "random_from_data"; "random_labels", a
        random partition into clusters of equal size; or "random_centres", which assigns each
        sample to the nearest of `n_components` random samples. "auto" selects among Ward's
        partitions in three scalings and the insertion of a component, and ignores `n_init`.
    weights_init : array-like of shape (n_components,), default=None
        The initial weights, instead of those from `init_params`.
    means_init : array-like of shape (n_components, n_features), default=None
        The initial means, instead of those from `init_params`.
    precisions_init : array-like, default=None
        The initial inverse covariances, with the shape of `covariances_`.
    random_state : int, RandomState or None, default=None
        Seeds the initialization and `sample`.
    warm_start : bool, default=False
        Whether `fit` continues from the previous fit, ignoring `n_init`.
    verbose : int, default=0
        Whether to show a progress bar on standard error.
    verbose_interval : int, default=10
        The number of iterations between updates of the log-likelihood in the progress bar.

    Attributes
    ----------
    weights_ : ndarray of shape (n_components_,)
        The mixing weights.
    means_ : ndarray of shape (n_components_, n_features)
        The component means.
    covariances_ : ndarray
        Of shape (n_components_, n_features, n_features) if "full", (n_features, n_features) if
        "tied", (n_components_, n_features) if "diag", and (n_components_,) if "spherical". Built
        on first access.
    precisions_, precisions_cholesky_ : ndarray
        The inverse covariances and their upper triangular factors, with the shape of
        `covariances_`. Built on first access.
    converged_ : bool
        Whether the best run met `tol` within `max_iter` iterations.
    n_iter_ : int
        The number of iterations of the best run.
    lower_bound_ : float
        The mean log-likelihood in the last iteration of the best run.
    lower_bounds_ : list of float
        The mean log-likelihood in each iteration of the best run.
    labels_ : ndarray of shape (n_samples,)
        The most probable cluster of each training sample.
    n_moved_ : int
        The number of samples of non-zero weight whose label differs from the initial partition
        or, if the initialization has none, from the first E step.
    n_components_ : int
        The selected number of components.
    n_clusters_ : int
        The number of clusters. It is below `n_components_` only with ``n_components="auto"``.
    component_labels_ : ndarray of shape (n_components_,)
        The cluster of each component.
    covariance_type_, init_params_ : str
        The selected covariance type and initialization.
    bics_ : dict
        The BIC, corrected for small samples, of each number of components that model selection
        fitted; empty without model selection.
    outlier_mask_ : ndarray of shape (n_samples,) or None
        The samples that model selection excluded from the fit. They still have a label.
    separation_ : float or None
        The mean relative depth of the density valley between a cluster and its nearest one, from 0
        to 1; 0 if there is no valley. None unless a parameter of model selection is "auto".
    reg_covar_ : ndarray of shape (n_features,)
        The value that was added to each feature's variance.
    phase_seconds_ : dict
        The elapsed time of the initialization ("start") and of the iterations ("em").
    n_features_in_ : int
        The number of features seen during `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The feature names seen during `fit`, if they were all strings.
    """

    bics_: dict[int, float]
    outlier_mask_: BoolArray | None
    separation_: float | None

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "n_components": [
            Interval(Integral, 1, None, closed="left"),
            "array-like",
            StrOptions({"auto"}),
        ],
        "covariance_type": [StrOptions({*COVARIANCE_MODELS, "auto"})],
        "tol": [Interval(Real, 0, None, closed="left")],
        "reg_covar": [Interval(Real, 0, None, closed="left"), StrOptions({"auto"})],
        "max_iter": [Interval(Integral, 0, None, closed="left")],
        "n_init": [Interval(Integral, 1, None, closed="left")],
        "init_params": [StrOptions({*INIT_METHODS, "auto"})],
        "weights_init": ["array-like", None],
        "means_init": ["array-like", None],
        "precisions_init": ["array-like", None],
        "random_state": ["random_state"],
        "warm_start": ["boolean"],
        "verbose": ["verbose"],
        "verbose_interval": [Interval(Integral, 1, None, closed="left")],
    }

    def __init__(
        self,
        n_components: Any = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-3,
        reg_covar: float | str = "auto",
        max_iter: int = 100,
        n_init: int = 1,
        init_params: str = "kmeans",
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval

    @restore_state_on_error
    def fit(self, X: Any, y: None = None, sample_weight: Any = None) -> Self:
        """Fit the mixture to `X`. A sample of weight 2 counts as two identical samples."""
        validate_parameters(self)
        candidates = check_n_components(self.n_components)
        options = SelectionOptions(
            candidates, *(getattr(self, name) for name in SelectionOptions._fields[1:])
        )
        if self._is_warm_start:
            # Reject other features before `check_training_data` overwrites `n_features_in_`.
            check_input(self, X, reset=False)
        data = check_training_data(self, X, sample_weight, options.max_components)
        with open_thread_pool() as pool:
            if options.has_choices and not self._is_warm_start:
                self._select_model(data, options, pool)
            else:
                self._fit_model(data, options, pool)
        if self.n_clusters_ < self.n_components_:
            parameters = self._get_parameters().subtract_offset(data.offset)
            self.labels_ = self._predict_labels(CenteredData(data.X, None, data.offset), parameters)
        if not self.converged_ and self.max_iter:
            warn_caller(
                f"EM did not converge in max_iter={self.max_iter} iterations. Increase max_iter or "
                "tol, or try a different initialization.",
                ConvergenceWarning,
            )
        return self

    def fit_predict(self, X: Any, y: None = None, sample_weight: Any = None) -> IntArray:
        """Fit the mixture, and return each sample's most probable cluster."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def _select_model(
        self, data: CenteredData, options: SelectionOptions, pool: ThreadPool
    ) -> None:
        for name in "weights_init", "means_init", "precisions_init":
            if getattr(self, name) is not None:
                raise ValueError(
                    f"{name} describes one model, so n_components must be one number, and "
                    'covariance_type and init_params must not be "auto".'
                )
        start_time = perf_counter()
        selection = select_mixture(data, options, pool)
        self._set_fitted_attributes(selection.result, data, selection.component_labels)
        self.init_params_, self.bics_ = selection.init_params, selection.bics
        self.outlier_mask_, self.separation_ = selection.outlier_mask, selection.separation
        init_seconds = perf_counter() - start_time - selection.em_seconds
        self.phase_seconds_ = {"start": init_seconds, "em": selection.em_seconds}

    def _fit_model(self, data: CenteredData, options: SelectionOptions, pool: ThreadPool) -> None:
        """Fit the one model that the parameters describe, or continue the previous fit."""
        previous_fit = self._get_previous_fit(data, options) if self._is_warm_start else None
        n_components = len(self.weights_) if previous_fit else options.max_components
        component_labels: IntArray = np.arange(n_components)
        if options.has_choices:
            data, _, self.outlier_mask_, regularizer = screen_data(data, options)
            if options.candidates is None:
                component_labels = self.component_labels_
        else:
            regularizer = Regularizer(self.reg_covar, data)
            self.init_params_, self.bics_ = self.init_params, {}
            self.outlier_mask_ = self.separation_ = None
        covariance_class = COVARIANCE_MODELS[self._get_covariance_type()]
        solver = EMSolver(data, n_components, covariance_class, regularizer, pool)
        self.phase_seconds_ = {"start": 0.0, "em": 0.0}
        result = self._run_initializations(solver, previous_fit, self.phase_seconds_)
        self._set_fitted_attributes(result, data, component_labels)

    def _run_initializations(
        self, solver: EMSolver, previous_fit: Initialization | None, phase_seconds: dict[str, float]
    ) -> EMResult:
        """Return the best of `n_init` EM runs, and add their times to `phase_seconds`."""
        random_state = check_random_state(self.random_state)
        best = None
        for init_index in range(1 if previous_fit else self.n_init):
            title = f"EM, {solver.n_components} components"
            if self.n_init > 1:
                title += f", initialization {init_index + 1}"
            with open_progress_bar(title, self.max_iter, bool(self.verbose)) as update_progress:
                update_progress(0, "initializing")
                solver.regularizer.reset()
                init_start_time = perf_counter()
                # Popping from a list leaves no reference here, so that `run` can free the value.
                pending = [previous_fit or self._initialize_parameters(solver, random_state)]
                em_start_time = perf_counter()
                callback = partial(self._report_progress, update_progress)
                result = solver.run(pending.pop(), self.max_iter, self.tol, callback)
                phase_seconds["start"] += em_start_time - init_start_time
                phase_seconds["em"] += perf_counter() - em_start_time
                n_iter = len(result.lower_bounds)
                update_progress(n_iter, f"log-likelihood {result.lower_bound:.6g}")
            if best is None or result.lower_bound > best.lower_bound or best.lower_bound == -np.inf:
                best = result
        assert best is not None
        return best

    def _report_progress(
        self, update_progress: Callable[[int, str], None], lower_bounds: list[float]
    ) -> None:
        n_iter = len(lower_bounds)
        reported_iteration = max(1, n_iter - n_iter % self.verbose_interval)
        update_progress(n_iter, f"log-likelihood {lower_bounds[reported_iteration - 1]:.6g}")

    @property
    def _is_warm_start(self) -> bool:
        return self.warm_start and hasattr(self, "converged_")

    def _get_previous_fit(self, data: CenteredData, options: SelectionOptions) -> Initialization:
        parameters = self._get_parameters()
        n_components = len(parameters.weights)
        is_same_type = COVARIANCE_TYPES[type(parameters.covariance)] == self._get_covariance_type()
        if n_components not in (options.candidates or [n_components]) or not is_same_type:
            raise ValueError(
                f"warm_start=True continues the previous fit of {n_components} components, so "
                "n_components and covariance_type must not change; got "
                f"n_components={self.n_components!r}, covariance_type={self.covariance_type!r}."
            )
        return Initialization(
            parameters.subtract_offset(data.offset), lower_bound=self.lower_bound_
        )

    def _initialize_parameters(
        self, solver: EMSolver, random_state: np.random.RandomState
    ) -> Initialization:
        overrides = self._check_initial_parameters(solver.n_components, solver.data)
        if len(overrides) == len(MixtureParameters._fields):
            return Initialization(MixtureParameters(**overrides))
        initialization = initialize_parameters(self.init_params, solver, random_state)
        if overrides:
            return Initialization(initialization.parameters._replace(**overrides))
        return initialization

    def _check_initial_parameters(self, n_components: int, data: CenteredData) -> dict[str, Any]:
        """Return the fields of `MixtureParameters` that the `*_init` parameters provide."""
        overrides: dict[str, Any] = {}
        if self.weights_init is not None:
            weights = check_parameter_array(self.weights_init, "weights_init", (n_components,))
            if weights.min() < 0 or abs(weights.sum() - 1) > _WEIGHT_SUM_TOLERANCE:
                raise ValueError(
                    "weights_init must be non-negative and sum to 1; got a minimum of "
                    f"{weights.min():g} and a sum of {weights.sum():g}."
                )
            overrides["weights"] = weights
        shape = n_components, data.n_features
        if self.means_init is not None:
            means = check_parameter_array(self.means_init, "means_init", shape)
            overrides["means"] = means - data.offset
        if self.precisions_init is not None:
            overrides["covariance"] = convert_to_covariance_model(
                self.precisions_init, "precisions_init", self.covariance_type, *shape
            )
        return overrides

    def _set_fitted_attributes(
        self, result: EMResult, data: CenteredData, component_labels: IntArray
    ) -> None:
        self.weights_, means, covariance = result.parameters
        self.means_ = means + data.offset
        self._set_covariance(covariance)
        self.covariance_type_ = COVARIANCE_TYPES[type(covariance)]
        self.n_components_, self.n_clusters_ = len(means), int(component_labels.max()) + 1
        self.component_labels_ = component_labels
        self.labels_ = result.labels.astype(np.intp)
        self.converged_, self.n_moved_ = result.converged, result.n_moved
        self.lower_bound_, self.lower_bounds_ = result.lower_bound, result.lower_bounds
        self.n_iter_, self.reg_covar_ = len(result.lower_bounds), result.reg_covar
