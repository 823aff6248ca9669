"""The method names that commands, configs and records use. Estimators are imported on demand."""

import inspect
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from ..utils.text import suggest_name
from .errors import ParameterError
lazy from ..algorithms.common.sklearn_internals import validate_parameters


@dataclass(frozen=True)
class Method:
    """A registry entry.

    Attributes
    ----------
    import_path : str
        The estimator class.
    is_baseline : bool
        Whether `--help` lists the method among the baselines.
    is_distributed : bool
        Whether `fit` runs on Spark or Hadoop. It starts a JVM, which is too slow for a warm-up.
    is_opt_in : bool
        Whether `compare` runs the method only if it is named, as it does a distributed one.
    directory_params : tuple of str
        The parameters that name a directory, which a config gives relative to its own location.
    default_params : dict
        What `cluster` and `compare` use instead of the estimator's defaults.
    """

    import_path: str
    is_baseline: bool = False
    is_distributed: bool = False
    is_opt_in: bool = False
    directory_params: tuple[str, ...] = ()
    default_params: dict[str, Any] = field(default_factory=dict)


_ALGORITHMS = "clusterlab.algorithms"
_TEXTBOOK = f"{_ALGORITHMS}.affinity.textbook"
_BASELINES = "clusterlab.harness.methods"

# With the defaults of scikit-learn or of the paper, the messages often oscillate or stop early.
_DAMPED_PARAMS = {"damping": 0.9, "max_iter": 1000, "convergence_iter": 50}

METHODS = {
    "ap": Method(f"{_ALGORITHMS}.AffinityPropagation"),
    "lap": Method(f"{_ALGORITHMS}.LAP"),
    "fsap": Method(f"{_ALGORITHMS}.FSAP"),
    "fap": Method(f"{_ALGORITHMS}.FAP"),
    "dlap-spark": Method(f"{_ALGORITHMS}.DLAP", is_distributed=True),
    "ap-hadoop": Method(
        f"{_ALGORITHMS}.HadoopAP", is_distributed=True, directory_params=("hadoop_conf",)
    ),
    "kmedoids": Method(f"{_ALGORITHMS}.KMedoids"),
    "em": Method(f"{_ALGORITHMS}.GaussianMixture"),
    "pca-em": Method(f"{_ALGORITHMS}.PCAEM"),
    "sklearn-ap": Method(
        f"{_BASELINES}.sklearn_ap.SklearnAP",
        is_baseline=True,
        default_params=_DAMPED_PARAMS,
    ),
    **{
        f"textbook-{name.lower()}": Method(
            f"{_TEXTBOOK}.estimators.Textbook{name}",
            is_baseline=True,
            is_opt_in=True,
            default_params=_DAMPED_PARAMS,
        )
        for name in ("LAP", "FSAP", "FAP")
    },
    "textbook-dlap": Method(
        f"{_TEXTBOOK}.spark.TextbookDLAP",
        is_baseline=True,
        is_distributed=True,
        default_params=_DAMPED_PARAMS,
    ),
    "textbook-em": Method(f"{_ALGORITHMS}.mixture.textbook.TextbookEM", is_baseline=True),
    "sklearn-pca-em": Method(f"{_BASELINES}.sklearn_pca_em.SklearnPCAEM", is_baseline=True),
    "kmeans": Method("sklearn.cluster.KMeans", is_baseline=True),
}


def normalize_method_name(method: str) -> str:
    """Return a registry name in lowercase, and an import path unchanged."""
    return method.lower() if method.lower() in METHODS else method


def is_import_path(name: str) -> bool:
    return "." in name or ":" in name


def is_distributed(method: str) -> bool:
    """Return whether `method` runs on Spark or Hadoop."""
    return method in METHODS and METHODS[method].is_distributed


@contextmanager
def extend_import_path(directories: Iterable[Path]) -> Iterator[None]:
    """Make the modules in `directories` importable, without writing bytecode there."""
    previous_state = sys.path, sys.dont_write_bytecode
    sys.path, sys.dont_write_bytecode = [*sys.path, *map(str, directories)], True
    try:
        yield
    finally:
        sys.path, sys.dont_write_bytecode = previous_state


def load_estimator_class(method: str) -> type:
    """Import the class of a registry name, or of a path such as ``sklearn.cluster.Birch``."""
    if method in METHODS:
        estimator_class = resolve_name(METHODS[method].import_path)
    elif not is_import_path(method):
        raise ValueError(f"unknown method {method!r}: {suggest_name(method, METHODS)}")
    else:
        try:
            estimator_class = resolve_name(method)
        except Exception as error:  # A third-party module may raise any exception.
            raise ValueError(f"cannot import {method!r}: {error}") from error
    if not (inspect.isclass(estimator_class) and hasattr(estimator_class, "fit")):
        raise ValueError(f"{method!r} is not a class with a fit method")
    return estimator_class


def get_parameter_names(method: str) -> dict[str, str]:
    """Map each parameter name that `method` accepts to the name in its constructor."""
    names = {
        name: name
        for name, parameter in inspect.signature(load_estimator_class(method)).parameters.items()
        if parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
    }
    if "n_components" in names:
        names.setdefault("n_clusters", "n_components")
    return names


def build_estimator(method: str, params: Mapping[str, Any], seed: int) -> Any:
    """Return the unfitted estimator of `method`, with `seed` as its default `random_state`."""
    estimator_class, names = load_estimator_class(method), get_parameter_names(method)
    accepts_any_keyword = inspect.getfullargspec(estimator_class).varkw is not None
    arguments = {}
    for name, value in params.items():
        if name not in names and not accepts_any_keyword:
            raise ValueError(f"{method} has no parameter {name!r}: {suggest_name(name, names)}")
        if (argument_name := names.get(name, name)) in arguments:
            raise ValueError(
                f"n_clusters and {argument_name} are the same parameter of {method}: set only one"
            )
        arguments[argument_name] = value
    if "random_state" in names:
        arguments.setdefault("random_state", seed)
    return estimator_class(**arguments)


def check_parameters(method: str, params: Mapping[str, Any]) -> None:
    """Raise a ParameterError if `method` rejects `params` before it has seen any data."""
    if (error := _find_parameter_error(method, params)) is None:
        return
    # scikit-learn's errors have no field for the parameter. It is the one that, when passed
    # alone, causes the same error.
    for name, value in params.items():
        isolated_error = _find_parameter_error(method, {name: value})
        if isolated_error is not None and str(isolated_error) == str(error):
            raise ParameterError(str(error), name) from error
    raise ParameterError(str(error)) from error


def _find_parameter_error(method: str, params: Mapping[str, Any]) -> Exception | None:
    try:
        validate_parameters(build_estimator(method, params, seed=0))
    except Exception as error:  # A third-party constructor may raise any exception.
        return error
    return None
