"""Affinity propagation on millions of points, each fit in a process that imports no peer."""

import multiprocessing
import resource
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import NamedTuple

from ...algorithms import AffinityPropagation
from .inputs import make_uniform_square
from .timing import BenchmarkResult, measure_median_time


class _FitMeasurement(NamedTuple):
    seconds: float
    peak_memory_gb: float
    note: str


def _measure_fit(n_samples: int) -> _FitMeasurement:
    # Enough iterations to compile the kernels that skip settled rows.
    AffinityPropagation(preference=-10, convergence_iter=100).fit(make_uniform_square(20_000))
    model = AffinityPropagation(preference=-10)
    seconds, _ = measure_median_time(partial(model.fit, make_uniform_square(n_samples)))
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit
    status = "converged" if model.converged_ else "**did not converge**"
    note = f"{status} in {model.n_iter_} iterations, {seconds:.3g} s"
    return _FitMeasurement(seconds, peak_bytes / 1e9, note)


def benchmark_scale() -> Iterator[BenchmarkResult]:
    # On Linux, a spawned process inherits its parent's peak RSS; the fork server's is small.
    context = multiprocessing.get_context("forkserver")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        fit_100k, fit_1m, fit_10m = pool.map(_measure_fit, (10**5, 10**6, 10**7))
    for size, fit, smaller_size, smaller_fit in (
        ("1,000,000", fit_1m, "100,000", fit_100k),
        ("10,000,000", fit_10m, "1,000,000", fit_1m),
    ):
        yield BenchmarkResult(
            f"{size} uniform points, preference −10",
            fit.seconds,
            f"{smaller_size} points",
            smaller_fit.seconds,
            target=12,
            goal="overhead",
            note=f"the smaller {smaller_fit.note}",
        )
    for size, fit, limit_gb in (("1,000,000", fit_1m, 1), ("10,000,000", fit_10m, 10)):
        yield BenchmarkResult(
            f"{size} such points, the whole process's peak memory",
            fit.peak_memory_gb,
            "limit",
            limit_gb,
            target=1,
            goal="overhead",
            unit="GB",
            note=fit.note,
        )
