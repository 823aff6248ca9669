"""The defaults that replace an estimator's own when it runs on a user's data.

`resolve_params` is their one source. It fits no affinity propagation: where a method needs the
preference for a number of clusters, the caller runs the search, under its own limits.
"""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from ..algorithms.common.resources import check_memory
from .distances import compute_distances
from .errors import ParameterError
from .registry import (
    METHODS,
    build_estimator,
    check_parameters,
    get_parameter_names,
    is_distributed,
)
lazy from ..algorithms.affinity.precomputed import compute_graph_preference
lazy from ..algorithms.mixture.selection import choose_n_clusters

_MIXTURE_DEFAULTS = {"covariance_type": "auto", "init_params": "auto"}
_INITIAL_MIXTURE_PARAMS = {"weights_init", "means_init", "precisions_init"}
# Up to this many input values, restarts are cheap and avoid a poor local optimum.
_MAX_VALUES_FOR_RESTARTS, _N_INIT = 200_000, 5
# Their values are in the units of the data, so scaling the columns would change their meaning.
_UNIT_DEPENDENT_PARAMS = {"preference", "threshold", "reg_covar", "init", *_INITIAL_MIXTURE_PARAMS}

# Half of all pairs lie above the median similarity, which is too many beyond this row count.
MAX_ROWS_FOR_MEDIAN = 5000
MAX_PAIRS = MAX_ROWS_FOR_MEDIAN**2 // 2
# With few clusters all pairs pass messages, in each fit of the search. Small clusters need few.
_MAX_ROWS_FOR_SEARCH, _SAMPLE_ROWS_PER_CLUSTER = 2000, 20
_MIN_NEIGHBORS_PER_ROW = 30
_N_PROBE_ROWS, _MIN_REFERENCE_ROWS, _MIN_NEIGHBORS_PER_PROBE = 128, 2000, 4
_PREFERENCE_PARAMS = {"preference", "preference_quantile"}
_PREFERENCE_SEARCH_PARAMS = {"metric", "affinity", "damping", "max_iter", "convergence_iter"}
_DEFAULT_METRIC = "sqeuclidean"
_MIN_FSAP_NEIGHBORS = 15
_N_GROUP_SAMPLE_ROWS = 500
MAX_FAP_ROWS = 200_000
_AP_HINT = "The method ap gives the same clusters without that cost."


@dataclass(frozen=True)
class Task:
    """The data to cluster. Methods that share a Task share its selected number of clusters.

    Attributes
    ----------
    X : ndarray or sparse array
        Points or, if `is_precomputed`, similarities.
    seed : int
    is_precomputed : bool
    listed_preferences : ndarray of shape (n_rows,) or None
        An edge list's diagonal, with NaN where it is not listed.
    """

    X: Any
    seed: int = 0
    is_precomputed: bool = False
    listed_preferences: np.ndarray | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.X.shape

    @property
    def n_rows(self) -> int:
        return self.shape[0]

    @cached_property
    def selected_n_clusters(self) -> int:
        """The number of clusters that the mixture's model selection finds."""
        return choose_n_clusters(self.X, random_state=self.seed)

    def has_distinct_groups(self) -> bool:
        """Return whether the mixture's model selection finds more than one cluster.

        Groups that show in a small sample settle this at a fraction of the cost.
        """
        if "selected_n_clusters" not in vars(self) and self.n_rows > 2 * _N_GROUP_SAMPLE_ROWS:
            rng = np.random.default_rng(self.seed)
            sample = self.X[rng.choice(self.n_rows, _N_GROUP_SAMPLE_ROWS, replace=False)]
            if choose_n_clusters(sample, random_state=self.seed) > 1:
                return True
        return self.selected_n_clusters > 1


class ResolvedParams(NamedTuple):
    """The result of `resolve_params`."""

    params: dict[str, Any]
    # If it is not None, `params` still needs the preference that `search_preference` finds for it.
    searched_n_clusters: int | None
    notes: list[str]


def is_affinity_propagation(method: str) -> bool:
    """Return whether `method` is one of the registry's affinity propagation methods."""
    return method in METHODS and "damping" in get_parameter_names(method)


def is_n_clusters_open(method: str, param_names: Collection[str]) -> bool:
    """Return whether `method` can be given a number of clusters that no parameter sets yet."""
    names = get_parameter_names(method)
    set_names = {*_PREFERENCE_PARAMS, "n_clusters", names.get("n_clusters")} & {*param_names}
    return not set_names and not names.keys().isdisjoint({"n_clusters", "preference"})


def needs_preference_search(method: str) -> bool:
    """Return whether `method` takes a preference instead of a number of clusters."""
    names = get_parameter_names(method)
    return "preference" in names and "n_clusters" not in names


def get_metric(params: Mapping[str, Any]) -> str:
    return params.get("metric", _DEFAULT_METRIC)


def check_user_params(method: str, user_params: Mapping[str, Any]) -> None:
    """Raise a ParameterError unless `resolve_params` and then `method` accept `user_params`."""
    params = dict(user_params)
    if needs_preference_search(method) and "n_clusters" in params:
        if params.keys() & _PREFERENCE_PARAMS:
            message = "n_clusters determines the preference, so give only one of the two"
            raise ParameterError(message, "n_clusters")
        check_parameters("ap", {"n_clusters": params.pop("n_clusters")})
    check_parameters(method, params)


def resolve_standardize(
    standardize: bool | None, entries: Iterable[tuple[str, Collection[str]]]
) -> bool | None:
    """Return False instead of None if a method has a parameter in the units of the data.

    `entries` has each method with the names of the parameters that the user set. Of a third-party
    method, any parameter but `n_clusters` may have a unit, as DBSCAN's `eps` does.
    """
    has_units = any(
        name in _UNIT_DEPENDENT_PARAMS if method in METHODS else name != "n_clusters"
        for method, names in entries
        for name in names
    )
    return False if standardize is None and has_units else standardize


def resolve_params(
    method: str, user_params: Mapping[str, Any], task: Task, sample_size: int | None = None
) -> ResolvedParams:
    """Complete `user_params` for a fit of `method` to the task's rows, or to `sample_size` of them.

    Every method with a preference accepts `n_clusters` here. Raises a ValueError if `method`
    cannot do the task at this size.
    """
    n_rows = sample_size or task.n_rows
    n_clusters = user_params.get("n_clusters")
    if isinstance(n_clusters, int) and n_clusters > task.n_rows:
        raise ValueError(f"n_clusters is {n_clusters:,}, but the data has {task.n_rows:,} rows")
    if method == "fap" and n_rows > MAX_FAP_ROWS:
        raise ValueError(
            f"fap visits all N² pairs, so its limit is {MAX_FAP_ROWS:,} rows, "
            f"but got {n_rows:,}. {_AP_HINT}"
        )
    params = _get_method_defaults(method, n_rows, n_clusters) | dict(user_params)
    if task.is_precomputed:
        params["affinity"] = "precomputed"

    if needs_preference_search(method) and params.pop("n_clusters", None):
        return ResolvedParams(params, n_clusters, [])
    notes: list[str] = []
    if is_n_clusters_open(method, params):
        has_preference = method in METHODS and "preference" in get_parameter_names(method)
        if is_affinity_propagation(method) or (has_preference and task.is_precomputed):
            defaults, notes = _choose_default_preference(method, params, task, n_rows)
        else:
            defaults, notes = _choose_default_n_clusters(method, params, task)
        params = defaults | params
    return ResolvedParams(params | _choose_initialization(method, params, task), None, notes)


def _get_method_defaults(method: str, n_rows: int, n_clusters: int | None) -> dict[str, Any]:
    """Return the parameters that replace the estimator's own defaults."""
    defaults = dict(METHODS[method].default_params) if method in METHODS else {}
    if method in ("fsap", "textbook-fsap") and n_clusters:
        # A cluster cannot be much larger than a neighborhood.
        defaults["n_neighbors"] = max(_MIN_FSAP_NEIGHBORS, 2 * n_rows // n_clusters)
    return defaults


def check_method_memory(method: str, n_rows: int) -> None:
    """Raise a MemoryError for a method that would exhaust the memory without checking it."""
    if method == "sklearn-ap":
        n_bytes = 6 * 8 * n_rows**2  # Six float64 matrices.
        check_memory(n_bytes, f"sklearn-ap's {n_rows:,} × {n_rows:,} matrices", _AP_HINT)


def _uses_model_selection(method: str, params: Mapping[str, Any]) -> bool:
    return method == "em" and not params.keys() & _INITIAL_MIXTURE_PARAMS


def _choose_default_n_clusters(
    method: str, params: Mapping[str, Any], task: Task
) -> tuple[dict[str, Any], list[str]]:
    if task.is_precomputed or "n_clusters" not in get_parameter_names(method):
        return {}, []
    n_clusters = "auto" if _uses_model_selection(method, params) else task.selected_n_clusters
    note = "Chose the number of clusters by the mixture's model selection; --clusters sets it"
    return {"n_clusters": n_clusters}, [note]


def _choose_initialization(method: str, params: Mapping[str, Any], task: Task) -> dict[str, Any]:
    """Return the defaults of `em`'s model selection, and restarts for a named initialization."""
    defaults: dict[str, Any] = (
        dict(_MIXTURE_DEFAULTS) if _uses_model_selection(method, params) else {}
    )
    if (
        method in METHODS
        and "n_init" in get_parameter_names(method)
        and params.get("init_params", defaults.get("init_params")) != "auto"
        and math.prod(task.shape) <= _MAX_VALUES_FOR_RESTARTS
    ):
        defaults["n_init"] = _N_INIT
    return {name: value for name, value in defaults.items() if name not in params}


def _choose_default_preference(
    method: str, params: Mapping[str, Any], task: Task, n_rows: int
) -> tuple[dict[str, Any], list[str]]:
    """Return a preference unless the estimator's own default is suitable, and notes."""
    preference = None
    notes: list[str] = []
    if task.listed_preferences is not None:
        preference, notes = _complete_listed_preferences(task.listed_preferences, task.X.data)
    elif n_rows > MAX_ROWS_FOR_MEDIAN and params.get("affinity") != "precomputed":
        preference = choose_preference(task.X, get_metric(params))
        if preference is not None:
            notes = [
                f"Chose a preference of {preference:g}, which keeps the time linear and the "
                "clusters small; a lower --preference gives fewer clusters"
            ]
    if preference is None and not is_affinity_propagation(method):
        raise ValueError(f"for similarities, {method} needs --clusters or --preference")
    return {} if preference is None else {"preference": preference}, notes


def _complete_listed_preferences(
    preferences: np.ndarray, similarities: np.ndarray
) -> tuple[Any, list[str]]:
    """Fill an edge list's NaN `preferences` with AP's default, or return None for all of them."""
    similarities = similarities[np.isfinite(similarities)]
    if not similarities.size or not np.isfinite(preferences).any():
        return None, []
    # A constant diagonal that no other value exceeds, as in a correlation matrix.
    if np.nanmax(preferences) == np.nanmin(preferences) >= similarities.max():
        return None, ["Ignored each item's similarity to itself: it would give only singletons"]
    default = compute_graph_preference(partial(np.quantile, similarities), similarities.max())
    completed = np.where(np.isfinite(preferences), preferences, default)
    return completed, ["Used each item's similarity to itself as its preference"]


def choose_preference(points: np.ndarray, metric: str = _DEFAULT_METRIC) -> float | None:
    """Return a preference that bounds AP's pair count, or None if the median already does.

    About `MAX_PAIRS` similarities exceed it, and at least `_MIN_NEIGHBORS_PER_ROW` per row.
    """
    if len(points) <= MAX_ROWS_FOR_MEDIAN:
        return None
    rng = np.random.default_rng(0)
    # AP merges duplicate rows, and multiplies their similarities by their count. A random
    # projection identifies them.
    _, unique_rows = np.unique(points @ rng.normal(size=points.shape[1]), return_index=True)
    n_unique = len(unique_rows)
    pair_fraction = min(0.5, max(MAX_PAIRS / n_unique, _MIN_NEIGHBORS_PER_ROW) / n_unique)
    n_references = max(_MIN_REFERENCE_ROWS, int(_MIN_NEIGHBORS_PER_PROBE / pair_fraction))
    probe_rows = rng.choice(unique_rows, min(n_unique, _N_PROBE_ROWS), replace=False)
    reference_rows = rng.choice(unique_rows, min(n_unique, n_references), replace=False)
    distances = compute_distances(points[probe_rows], points[reference_rows], metric)
    distances = distances[distances > 0]
    if not distances.size:
        return None
    return -float(f"{np.quantile(distances, pair_fraction) * len(points) / n_unique:.3g}")


def choose_sample_size(method: str, user_params: Mapping[str, Any], task: Task) -> int | None:
    """Return how many rows AP takes its exemplars from in ``cluster``, or None for all rows."""
    if not is_affinity_propagation(method) or is_distributed(method) or method == "sklearn-ap":
        return None
    if task.is_precomputed or user_params.keys() & _PREFERENCE_PARAMS:
        return None
    sample_size = MAX_ROWS_FOR_MEDIAN
    if n_clusters := user_params.get("n_clusters"):
        sample_size = max(_MAX_ROWS_FOR_SEARCH, _SAMPLE_ROWS_PER_CLUSTER * n_clusters)
    return sample_size if sample_size < task.n_rows else None


def get_search_params(n_clusters: int, params: Mapping[str, Any]) -> dict[str, Any]:
    """Return the parameters with which ``ap`` finds the preference for a method with `params`."""
    shared_params = {name: params[name] for name in params if name in _PREFERENCE_SEARCH_PARAMS}
    return shared_params | {"n_clusters": n_clusters}


def search_preference(
    task: Task, n_clusters: int, params: Mapping[str, Any], sample_weight: np.ndarray | None = None
) -> tuple[float, str]:
    """Return the preference at which ``ap`` comes nearest to `n_clusters`, and a note."""
    search = build_estimator("ap", get_search_params(n_clusters, params), task.seed)
    search.fit(task.X, sample_weight=sample_weight)
    n_found = len(search.cluster_centers_indices_)
    return search.preference_, f"Chose the preference at which ap finds {n_found:,} clusters"
