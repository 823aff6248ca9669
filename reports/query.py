"""Filter, group and aggregate run records."""

import json
import math
import statistics
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self, cast

import pandas as pd

from .records import FINISHED_STATUSES, RunRecord, RunStatus

# A quantity by dataset size n.
type ValuesBySize = dict[int, float]

# The keys of `phase_seconds`.
_PHASES = ("graph", "iterations", "pca", "start", "em")


class RunSet:
    """An immutable sequence of runs, in their stored order.

    As in `read_runs`, every column exists in every run: missing text is "" and a missing number is
    NaN. `from_frame` adds derived columns, which the methods accept like stored ones.
    """

    def __init__(self, runs: Iterable[RunRecord] = ()) -> None:
        self._runs = list(runs)

    @classmethod
    def from_frame(cls, frame: pd.DataFrame) -> Self:
        """Convert `read_runs`'s result, adding per-phase, per-iteration and per-point columns."""
        n_iterations = frame["iterations"].where(frame["iterations"] > 0)
        phases = pd.DataFrame(list(frame["phase_seconds"]), frame.index, _PHASES, dtype=float)
        iteration_seconds = phases["iterations"].fillna(phases["em"])
        return cls(
            frame.assign(
                graph_seconds=phases["graph"],
                pca_seconds=phases["pca"],
                initialization_seconds=phases["start"],
                iteration_seconds=iteration_seconds,
                seconds_with_startup=frame["seconds"] + frame["startup_seconds"].fillna(0),
                status=pd.Series(map(RunStatus, frame["status"]), frame.index, dtype=object),
                seconds_per_iteration=iteration_seconds / n_iterations,
                sum_similarity_per_point=frame["sum_similarity"] / frame["n"],
                net_similarity_per_point=frame["net_similarity"] / frame["n"],
                pairs_per_point=frame["pairs"] / frame["n"],
                moved_fraction=frame["moved"] / frame["n"],
            ).to_dict("records")
        )

    def __iter__(self) -> Iterator[RunRecord]:
        return iter(self._runs)

    def __len__(self) -> int:
        return len(self._runs)

    def __getitem__(self, index: int) -> RunRecord:
        return self._runs[index]

    def __add__(self, other: RunSet) -> RunSet:
        return RunSet([*self, *other])

    @property
    def finished(self) -> RunSet:
        return self.where(status=FINISHED_STATUSES)

    @property
    def unfinished(self) -> RunSet:
        return self.filter(lambda run: run["status"] not in FINISHED_STATUSES)

    @property
    def distinct(self) -> RunSet:
        """The runs, with one row for each run that several experiments share."""
        return RunSet({run["run_id"] or index: run for index, run in enumerate(self)}.values())

    @property
    def sizes(self) -> list[int]:
        """The distinct values of n, in ascending order."""
        return sorted(int(n) for n in self.get_unique_values("n"))

    def filter(self, predicate: Callable[[RunRecord], object]) -> RunSet:
        return RunSet(run for run in self if predicate(run))

    def where(self, **conditions: object) -> RunSet:
        """Select the runs whose columns have the given values. A tuple matches any of its items."""
        allowed_values = {
            column: value if isinstance(value, tuple) else (value,)
            for column, value in conditions.items()
        }
        return self.filter(
            lambda run: all(
                _get_column(run, column) in values for column, values in allowed_values.items()
            )
        )

    def where_param(self, name: str, value: object, default: object = None) -> RunSet:
        """Select the runs whose method parameter `name` is `value`. If unset, it is `default`."""
        return self.filter(lambda run: run["params"].get(name, default) == value)

    def group_by(self, *columns: str) -> list[RunSet]:
        """Split the runs by the values of `columns`, in order of first appearance."""
        groups: dict[str, list[RunRecord]] = {}
        for run in self:
            key = json.dumps([_get_column(run, column) for column in columns], sort_keys=True)
            groups.setdefault(key, []).append(run)
        return [RunSet(group) for group in groups.values()]

    def get_values(self, column: str) -> list[Any]:
        """Return the values of `column` that are not missing."""
        return [value for run in self if is_present(value := _get_column(run, column))]

    def get_unique_values(self, column: str) -> list[Any]:
        return list(dict.fromkeys(self.get_values(column)))

    def mean(self, column: str) -> float:
        """Return the mean over the finished runs, or NaN if there are none."""
        values = self.finished.get_values(column)
        return statistics.fmean(values) if values else math.nan

    def std(self, column: str) -> float:
        """Return the sample standard deviation over the finished runs, or NaN for fewer than 2."""
        values = self.finished.get_values(column)
        return statistics.stdev(map(float, values)) if len(values) > 1 else math.nan

    def mean_by_size(self, column: str) -> ValuesBySize:
        """Return the mean at each size that has one."""
        means = {n: self.where(n=n).mean(column) for n in self.sizes}
        return {n: mean for n, mean in means.items() if is_present(mean)}


def is_present(value: object) -> bool:
    """Return False for the values that mean "missing": a non-finite float or an empty string."""
    return math.isfinite(value) if isinstance(value, float) else value != ""


def divide_by_size(numerators: ValuesBySize, denominators: ValuesBySize) -> ValuesBySize:
    """Divide at the sizes that have a numerator and a nonzero denominator."""
    return {n: numerators[n] / denominators[n] for n in numerators if denominators.get(n)}


def _get_column(run: RunRecord, column: str) -> Any:
    """Index `run` with a name that is not a literal, or that of a derived column."""
    return cast(Mapping[str, Any], run)[column]
