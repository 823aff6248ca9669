"""Means over repeats with Student's 95% intervals, and what happens when runs are missing."""

import math
import operator
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from statistics import fmean, stdev
from typing import NamedTuple

lazy from scipy.special import stdtrit

from ..cells import make_missing_cell
from ..document import Cell
from ..formatting import format_percent, format_range, format_ratio
from ..query import RunSet, ValuesBySize, is_present

_QUANTILE = 0.975

# A quantity by (n, repeat). A repeat has one seed, so its values at all sizes form one observation.
type Samples = dict[tuple[int, int], float]
# The outcome of a comparison, or None if the interval contains the bound.
type Check = bool | None


class MissingRunsError(LookupError):
    """The records lack a value that a sentence, a cell or a verdict needs."""


def require[Values: Collection[object] | RunSet](values: Values) -> Values:
    """Return `values`, or raise MissingRunsError if there are none."""
    if not len(values):
        raise MissingRunsError
    return values


def try_describe(describe: Callable[[], str]) -> str:
    """Return the text of `describe`, or "" if its runs are missing."""
    try:
        return describe()
    except MissingRunsError:
        return ""


class Estimate(NamedTuple):
    """A mean and its interval, which is unbounded for a single repeat."""

    mean: float
    low: float
    high: float

    @property
    def has_interval(self) -> bool:
        return math.isfinite(self.high)

    def is_above(self, bound: float) -> Check:
        return self.is_within(bound, math.inf)

    def is_within(self, low: float, high: float) -> Check:
        if low < self.low and self.high <= high:
            return True
        return False if self.high <= low or self.low > high else None

    def format(self, format_value: Callable[[float], str]) -> str:
        interval = "one repeat"
        if self.has_interval:
            interval = format_range((self.low, self.high), format_value)
        mean = format_value(self.mean)
        return mean if interval == mean else f"{mean} ({interval})"

    @property
    def as_ratio(self) -> str:
        return self.format(format_ratio)

    @property
    def as_percent(self) -> str:
        return self.format(format_percent)


def collect_samples(runs: RunSet, column: str) -> Samples:
    """Return `column` of the finished runs, of which each size and repeat has one."""
    return {
        (int(run["n"]), int(run["repeat"])): value
        for run in runs.finished
        for value in RunSet([run]).get_values(column)
    }


def combine_samples(
    operation: Callable[[float, float], float], left: Samples, right: Samples
) -> Samples:
    return {key: operation(left[key], right[key]) for key in left if key in right}


def divide_samples(numerators: Samples, denominators: Samples) -> Samples:
    nonzero = {key: value for key, value in denominators.items() if value}
    return combine_samples(operator.truediv, numerators, nonzero)


def compare_runs(numerator_runs: RunSet, denominator_runs: RunSet, column: str) -> Samples:
    """Return the ratio of `column` between two methods' runs on the same data."""
    return divide_samples(
        collect_samples(numerator_runs, column), collect_samples(denominator_runs, column)
    )


def compare_with_paper(samples: Samples, published_values: ValuesBySize) -> Samples:
    return divide_samples(samples, {key: published_values.get(key[0], 0) for key in samples})


def split_by_size(samples: Samples) -> dict[int, Samples]:
    sizes = sorted({n for n, _ in samples})
    return {n: {key: value for key, value in samples.items() if key[0] == n} for n in sizes}


def select_repeated_sizes(samples: Samples) -> Samples:
    """Keep the sizes with the most repeats. A size that some repeats lack would bias them."""
    counts = Counter(n for n, _ in samples)
    return {key: value for key, value in samples.items() if counts[key[0]] == max(counts.values())}


def split_by_repeat(samples: Samples) -> list[ValuesBySize]:
    """Return each repeat's values at the sizes of `select_repeated_sizes`."""
    repeats: dict[int, ValuesBySize] = {}
    for (n, repeat), value in select_repeated_sizes(samples).items():
        repeats.setdefault(repeat, {})[n] = value
    return list(repeats.values())


def average_by_size(samples: Samples) -> ValuesBySize:
    return {n: fmean(values.values()) for n, values in split_by_size(samples).items()}


def estimate_observations(observations: Iterable[float]) -> Estimate:
    values = require([value for value in observations if is_present(value)])
    mean, count = fmean(values), len(values)
    margin = math.inf
    if count > 1:
        margin = float(stdtrit(count - 1, _QUANTILE)) * stdev(values) / math.sqrt(count)
    return Estimate(mean, mean - margin, mean + margin)


def estimate_mean(samples: Samples) -> Estimate:
    """Average each repeat over its sizes, and then the repeats."""
    return estimate_observations(fmean(values.values()) for values in split_by_repeat(samples))


def estimate_ratio(samples: Samples) -> Estimate:
    """Return the geometric mean, so that a ratio and its inverse give the same verdict."""
    logarithms = {key: math.log(value) for key, value in samples.items() if value > 0}
    return Estimate(*map(math.exp, estimate_mean(logarithms)))


def format_size_range(samples: Samples, format_value: Callable[[float], str]) -> str:
    """Format the lowest and the highest of the sizes' means."""
    return format_range(require(average_by_size(samples)).values(), format_value)


def make_estimate_cell(
    compute: Callable[[], Estimate], format_value: Callable[[float], str]
) -> Cell:
    """Return the mean of `compute`, or a dash if its runs are missing."""
    try:
        estimate = compute()
    except MissingRunsError:
        return make_missing_cell("Not run, or not finished.")
    return Cell(format_value(estimate.mean), value=estimate.mean)


def format_by_case[Case](values: Mapping[Case, str], format_case: Callable[[Case], str]) -> str:
    """Format as "value at case; value at case"."""
    return "; ".join(f"{text} at {format_case(case)}" for case, text in require(values).items())
