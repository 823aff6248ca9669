"""Timing helpers and the result type that all suites share.

A suite is a module of this package that defines ``CASES: dict[str, Case]``.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import median
from time import perf_counter
from typing import Literal

import numba
from threadpoolctl import threadpool_limits

_MAX_REPEATS = 25


@dataclass(frozen=True)
class BenchmarkResult:
    """One row of a table: clusterlab's measurement and a baseline's, in `unit`.

    The baseline is another library, a lower bound such as an empty job, or a fixed limit, which
    is named "limit" and is not published.

    Attributes
    ----------
    goal : {"speedup", "overhead"}
        "speedup" requires ``baseline_value / value >= target``, and "overhead" requires
        ``value / baseline_value <= target``.
    results_match : bool or None
        Whether both sides computed the same result; None if there is nothing to compare.
    """

    workload: str
    value: float
    baseline: str
    baseline_value: float
    target: float
    goal: Literal["speedup", "overhead"] = "speedup"
    unit: str = "s"
    results_match: bool | None = None
    note: str = ""

    @property
    def ratio(self) -> float:
        if self.goal == "speedup":
            return self.baseline_value / self.value
        return self.value / self.baseline_value

    @property
    def baseline_is_limit(self) -> bool:
        return self.baseline.removeprefix("the ") == "limit"

    @property
    def meets_target(self) -> bool:
        return self.ratio >= self.target if self.goal == "speedup" else self.ratio <= self.target


Case = Callable[[], Iterable[BenchmarkResult]]


def measure_median_time[Result](
    function: Callable[[], Result], budget_seconds: float = 1.0
) -> tuple[float, Result]:
    """Return the median duration of `function` in seconds, and its last result.

    It is called at least once and at most 25 times, until `budget_seconds` have elapsed. The
    caller must trigger any JIT compilation first.
    """
    durations: list[float] = []
    while not durations or (sum(durations) < budget_seconds and len(durations) < _MAX_REPEATS):
        start = perf_counter()
        result = function()
        durations.append(perf_counter() - start)
    return median(durations), result


def measure_once[Result](function: Callable[[], Result]) -> tuple[float, Result]:
    """Return the duration of a single call of `function` in seconds, and its result."""
    return measure_median_time(function, 0)


@contextmanager
def limit_to_one_thread() -> Iterator[None]:
    """Limit Numba, BLAS and OpenMP to one thread each."""
    n_threads = numba.get_num_threads()
    numba.set_num_threads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        numba.set_num_threads(n_threads)
