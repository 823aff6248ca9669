"""A run inside its own process: load the data, warm up, time the fit and collect the output."""

import sys
import traceback
import warnings
from collections.abc import Callable
from contextlib import suppress
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ...reports.records import RunRecord, RunStatus
from ..fitting import Phase, PhaseTimer, extract_labels
from ..registry import build_estimator, extend_import_path, is_distributed, load_estimator_class
from .dataset_file import load_points
from .fit_memory import FitMemoryTracker
from .protocol import RunRequest, RunResult
from .thread_pools import wait_for_idle_threads

WARM_UP_ROWS, _WARM_UP_COLUMNS, _WARM_UP_CLUSTERS = 100, 64, 2
# A shorter fit is repeated: at least once, and until all fits have taken `_MIN_TOTAL_SECONDS`.
_MAX_REPEATED_FIT_SECONDS = 1.0
_MIN_TOTAL_SECONDS = 0.1
_MAX_FITS = 50
# The first fit has cold caches, and is discarded if this many others remain.
_MIN_WARM_FITS = 3
# An estimator's own phase times include compilation, and are omitted above this share of it.
_MAX_COMPILE_FRACTION = 0.05


class _FitTimes(NamedTuple):
    """The times of one fit. `seconds` and `cpu_seconds` exclude `compile_seconds`."""

    seconds: float
    cpu_seconds: float
    compile_seconds: float
    phase_seconds: dict[str, float] | None


def measure_fit(request: RunRequest, on_phase: Callable[[Phase], None]) -> RunResult:
    """Execute `request`, calling `on_phase` as each phase starts. An exception becomes a result."""
    memory = FitMemoryTracker()

    def enter_phase(phase: Phase) -> None:
        memory.enter_phase(phase)
        on_phase(phase)

    timer = PhaseTimer(Phase.LOAD, enter_phase)
    try:
        with extend_import_path(request.import_directories), timer.track_compilation():
            return _execute_request(request, timer, memory)
    except Exception as error:
        traceback.print_exc()
        status = RunStatus.MEMORY_LIMIT if isinstance(error, MemoryError) else RunStatus.FAILED
        return RunResult(status, f"{type(error).__name__}: {error}".removesuffix(": "))


def _execute_request(request: RunRequest, timer: PhaseTimer, memory: FitMemoryTracker) -> RunResult:
    """Fit and time. The first fit gives the output and the memory, and repeats give only times."""
    load_estimator_class(request.method)
    points = load_points(request.dataset_path)
    timer.enter_phase(Phase.WARM_UP)
    _warm_up(request, points)

    estimator = build_estimator(request.method, request.params, request.seed)
    timer.enter_phase(Phase.SETTLE)
    wait_for_idle_threads()
    with warnings.catch_warnings(record=True) as caught_warnings:
        warnings.simplefilter("always", ConvergenceWarning)
        fits = [_time_fit(estimator, points, timer, Phase.FIT)]
    for warning in caught_warnings:
        print(f"{warning.category.__name__}: {warning.message}", file=sys.stderr)
    has_warned = any(issubclass(w.category, ConvergenceWarning) for w in caught_warnings)
    converged = getattr(estimator, "converged_", not has_warned)
    measurements = memory.get_measurements() | _collect_reported_values(estimator)
    arrays = _collect_arrays(estimator, points)

    if fits[0].seconds < _MAX_REPEATED_FIT_SECONDS and not is_distributed(request.method):
        del estimator, points
        fits = _repeat_fit(request, timer, fits[0])
    measurements |= _summarize_times(fits, timer)
    if converged:
        return RunResult(RunStatus.OK, "", measurements, arrays)
    cause = "the method stopped without converging"
    return RunResult(RunStatus.NOT_CONVERGED, cause, measurements, arrays)


def _warm_up(request: RunRequest, points: np.ndarray) -> None:
    """Fit a small submatrix, so that lazy imports and thread pool startup are not timed."""
    method, params = request.method, dict(request.params)
    if is_distributed(method):
        method, params = "lap", {}
    for name in params.keys() & {"n_clusters", "n_components"}:
        params[name] = _WARM_UP_CLUSTERS
    # The parameters may be invalid for so few rows. Any other error recurs in the timed fit.
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        submatrix = points[:WARM_UP_ROWS, :_WARM_UP_COLUMNS].copy()
        build_estimator(method, params, request.seed).fit(submatrix)


def _time_fit(estimator: Any, points: np.ndarray, timer: PhaseTimer, phase: Phase) -> _FitTimes:
    def read_clocks() -> np.ndarray:
        seconds, cpu_seconds = timer.get_seconds(phase), timer.get_cpu_seconds(phase)
        return np.array([seconds, cpu_seconds, timer.get_seconds(Phase.COMPILE)])

    start_clocks = read_clocks()
    timer.enter_phase(phase)
    estimator.fit(points)
    timer.enter_phase(Phase.LABEL)
    seconds, cpu_seconds, compile_seconds = (read_clocks() - start_clocks).tolist()
    is_accurate = compile_seconds <= _MAX_COMPILE_FRACTION * seconds
    phase_seconds = _get_json_attribute(estimator, "phase_seconds_") if is_accurate else None
    seconds -= _get_json_attribute(estimator, "startup_seconds_") or 0
    return _FitTimes(seconds, cpu_seconds, compile_seconds, phase_seconds)


def _repeat_fit(request: RunRequest, timer: PhaseTimer, first_fit: _FitTimes) -> list[_FitTimes]:
    """Return the fits to summarize: the repeats, and `first_fit` if there are too few of them."""
    # Compilation has overhead that the timer cannot attribute to it.
    usable_first_fits = [] if first_fit.compile_seconds else [first_fit]
    deadline = perf_counter() + _MIN_TOTAL_SECONDS - sum(fit.seconds for fit in usable_first_fits)
    fits: list[_FitTimes] = []
    with warnings.catch_warnings(action="ignore"):
        while not fits or (perf_counter() < deadline and len(fits) < _MAX_FITS):
            estimator = build_estimator(request.method, request.params, request.seed)
            # An earlier fit may have modified the points.
            fits.append(_time_fit(estimator, load_points(request.dataset_path), timer, Phase.REFIT))
    return fits if len(fits) >= _MIN_WARM_FITS else usable_first_fits + fits


def _summarize_times(fits: list[_FitTimes], timer: PhaseTimer) -> RunRecord:
    """Describe the median fit or, of an even number, the faster of the middle two."""
    fits = sorted(fits, key=lambda fit: fit.seconds)
    median_fit = fits[(len(fits) - 1) // 2]
    return RunRecord(
        seconds=median_fit.seconds,
        cpu_seconds=median_fit.cpu_seconds,
        phase_seconds=median_fit.phase_seconds,
        timed_fits=len(fits),
        min_seconds=fits[0].seconds,
        max_seconds=fits[-1].seconds,
        load_seconds=timer.get_seconds(Phase.LOAD),
        warmup_seconds=sum(map(timer.get_seconds, (Phase.WARM_UP, Phase.COMPILE, Phase.SETTLE))),
    )


def _collect_reported_values(estimator: Any) -> RunRecord:
    return RunRecord(
        iterations=_get_json_attribute(estimator, "n_iter_"),
        moved=_get_json_attribute(estimator, "n_moved_"),
        dimensions=_get_json_attribute(estimator, "n_dimensions_"),
        pairs=_get_json_attribute(estimator, "n_pairs_"),
        log_likelihood=_get_json_attribute(estimator, "lower_bound_"),
        engine=_get_json_attribute(estimator, "engine_"),
        startup_seconds=_get_json_attribute(estimator, "startup_seconds_"),
        diagnostics=_get_json_attribute(estimator, "diagnostics_"),
    )


def _get_json_attribute(estimator: Any, name: str) -> Any:
    return _convert_to_json_value(getattr(estimator, name, None))


def _convert_to_json_value(value: Any) -> Any:
    """Return a number, a string or a dict of them in built-in types. Anything else is None."""
    if isinstance(value, dict):
        return {str(key): _convert_to_json_value(item) for key, item in value.items()}
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, int | float | str) else None


def _collect_arrays(estimator: Any, points: np.ndarray) -> dict[str, np.ndarray]:
    """Return the labels and, for an exemplar-based method, the inputs of its objective."""
    arrays = {"labels": extract_labels(estimator, points)}
    exemplars = np.asarray(getattr(estimator, "cluster_centers_indices_", []), dtype=np.int64)
    if len(exemplars):
        is_precomputed = getattr(estimator, "affinity", None) == "precomputed"
        metric = "precomputed" if is_precomputed else getattr(estimator, "metric", "sqeuclidean")
        arrays |= {"exemplars": exemplars, "metric": np.array(str(metric))}
        preference = getattr(estimator, "preference_", getattr(estimator, "preference", None))
        if preference is not None:
            arrays["preference"] = np.asarray(preference, dtype=np.float64)
    return arrays
