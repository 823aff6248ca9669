"""Every method's time and memory, and the quality that an optimization must preserve."""

import os
from contextlib import suppress
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np

from clusterlab.algorithms import silhouette_score

from .base import SIZES, Suite, make_mixture, make_square

type Scores = dict[tuple[str, str], dict[str, float]]


class MethodCase(NamedTuple):
    """An estimator's import path, its parameters, and the row count for each of `SIZES`."""

    import_path: str
    params: dict[str, Any]
    row_counts: tuple[int, int]


_PREFERENCE = -10
_AFFINITY = {"preference": _PREFERENCE, "damping": 0.5, "max_iter": 300, "convergence_iter": 10}
_MIXTURE = {"n_components": 10}
_ALGORITHMS, _BASELINES = "clusterlab.algorithms", "clusterlab.harness.methods"
_TEXTBOOK = f"{_ALGORITHMS}.affinity.textbook"
_TEXTBOOK_LAP = _AFFINITY | {"threshold": _PREFERENCE}

# asv identifies a parameter by its index, so the list must not depend on the commit under test,
# as the registry does. Quadratic and dense methods get fewer rows.
LOCAL_CASES = {
    "ap": MethodCase(f"{_ALGORITHMS}:AffinityPropagation", _AFFINITY, (2000, 30_000)),
    "lap": MethodCase(f"{_ALGORITHMS}:LAP", _AFFINITY, (2000, 30_000)),
    "fsap": MethodCase(f"{_ALGORITHMS}:FSAP", _AFFINITY, (2000, 30_000)),
    "fap": MethodCase(f"{_ALGORITHMS}:FAP", _AFFINITY, (1000, 5000)),
    "em": MethodCase(f"{_ALGORITHMS}:GaussianMixture", _MIXTURE, (1000, 20_000)),
    "pca-em": MethodCase(f"{_ALGORITHMS}:PCAEM", _MIXTURE, (1000, 20_000)),
    "sklearn-ap": MethodCase(f"{_BASELINES}.sklearn_ap:SklearnAP", _AFFINITY, (200, 600)),
    "textbook-em": MethodCase(f"{_ALGORITHMS}.mixture.textbook:TextbookEM", _MIXTURE, (200, 1000)),
    "sklearn-pca-em": MethodCase(
        f"{_BASELINES}.sklearn_pca_em:SklearnPCAEM", _MIXTURE, (500, 3000)
    ),
    "kmeans": MethodCase("sklearn.cluster:KMeans", {"n_clusters": 10}, (500, 3000)),
    "kmedoids": MethodCase(f"{_ALGORITHMS}:KMedoids", {"preference": _PREFERENCE}, (2000, 30_000)),
    "textbook-lap": MethodCase(f"{_TEXTBOOK}.estimators:TextbookLAP", _TEXTBOOK_LAP, (200, 1000)),
    "textbook-fsap": MethodCase(f"{_TEXTBOOK}.estimators:TextbookFSAP", _AFFINITY, (200, 1000)),
    "textbook-fap": MethodCase(f"{_TEXTBOOK}.estimators:TextbookFAP", _AFFINITY, (200, 1000)),
}
ENGINE_CASES = {
    "dlap-spark": MethodCase(f"{_ALGORITHMS}:DLAP", _AFFINITY, (100, 20_000)),
    "ap-hadoop": MethodCase(f"{_ALGORITHMS}:HadoopAP", _AFFINITY, (12, 20_000)),
    "textbook-dlap": MethodCase(f"{_TEXTBOOK}.spark:TextbookDLAP", _TEXTBOOK_LAP, (100, 2000)),
}
_CASES = LOCAL_CASES | ENGINE_CASES


def _import_estimator_classes() -> dict[str, type]:
    """Return the class of each method that the commit under test has."""
    classes = {}
    for method, case in _CASES.items():
        with suppress(ImportError, AttributeError):
            classes[method] = resolve_name(case.import_path)
    return classes


# At module level, asv imports the estimators once, and not in each benchmark's process.
_ESTIMATOR_CLASSES = _import_estimator_classes()


def _prepare_fit(method: str, size: str) -> tuple[Any, np.ndarray]:
    """Return the unfitted estimator and its input."""
    if method not in _ESTIMATOR_CLASSES:
        raise NotImplementedError(f"this commit has no method {method!r}")  # asv skips it
    case = _CASES[method]
    n_samples = case.row_counts[SIZES.index(size)]
    is_affinity = "preference" in case.params
    dataset = make_square(n_samples) if is_affinity else make_mixture(n_samples, 64, 10, 1.0)
    return _ESTIMATOR_CLASSES[method](**case.params, random_state=0), dataset.points


def _compute_scores(method: str, size: str) -> dict[str, float]:
    """Fit `method`, and return its scores as costs: asv reads an increase as a regression."""
    estimator, X = _prepare_fit(method, size)
    estimator.fit(X)
    cost_per_point = float("nan")  # asv shows it as "n/a"
    if hasattr(estimator, "cluster_centers_indices_"):
        exemplars = estimator.cluster_centers_indices_
        total_distance = np.square(X - X[exemplars[estimator.labels_]]).sum()
        cost_per_point = (total_distance - _PREFERENCE * len(exemplars)) / len(X)
    return {
        "iterations": int(estimator.n_iter_),
        "minus_net_similarity": cost_per_point,
        "one_minus_silhouette": 1 - silhouette_score(X, estimator.labels_),
    }


def _compute_all_scores(methods: list[str]) -> Scores:
    """Fit every case once, which also compiles the kernels outside the measured processes."""
    return {
        (method, size): _compute_scores(method, size)
        for method in methods
        if method in _ESTIMATOR_CLASSES
        for size in SIZES
    }


class Methods(Suite):
    params = (list(LOCAL_CASES), SIZES)
    param_names = ("method", "size")

    def setup_cache(self) -> Scores:
        return _compute_all_scores(self.params[0])

    def setup(self, scores: Scores, method: str, size: str) -> None:
        self.estimator, self.X = _prepare_fit(method, size)

    def time_fit(self, scores: Scores, method: str, size: str) -> None:
        self.estimator.fit(self.X)

    def peakmem_fit(self, scores: Scores, method: str, size: str) -> None:
        self.estimator.fit(self.X)

    def track_iterations(self, scores: Scores, method: str, size: str) -> float:
        return scores[method, size]["iterations"]

    def track_minus_net_similarity(self, scores: Scores, method: str, size: str) -> float:
        return scores[method, size]["minus_net_similarity"]

    def track_one_minus_silhouette(self, scores: Scores, method: str, size: str) -> float:
        return scores[method, size]["one_minus_silhouette"]


class Engines(Methods):
    """Spark and Hadoop, on request. The time includes their start; the memory excludes the JVM."""

    params = (list(ENGINE_CASES), SIZES)
    rounds, repeat, warmup_time = 1, (3, 3, 600.0), 0.0

    # asv keys a cache on the source line that defines it, so this method cannot be inherited.
    def setup_cache(self) -> Scores:
        return _compute_all_scores(self.params[0])


if not os.environ.get("CLUSTERLAB_BENCH_ENGINES"):
    del Engines
