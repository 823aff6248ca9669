"""Lu & Cao's Algorithm 1 on Spark: each iteration shuffles every edge by column and by row."""

from collections.abc import Iterable
from functools import partial
from numbers import Integral
from time import perf_counter
from typing import Any, ClassVar

import numpy as np

from ....utils.extras import require_extra
from ...common.sklearn_internals import Interval
from .equations import (
    Edges,
    choose_exemplars,
    concatenate_edges,
    update_availabilities,
    update_responsibilities,
)
from .estimators import TextbookLAP

# These need PySpark, an optional dependency that is slow to import.
lazy from ...jvm.spark_session import open_spark_context
lazy from ...jvm.spark_workers import cancel_jobs_on_interrupt, freeze_gc, run_on_workers, ship_code

_DRIVER_HEAP = "4g"


def split_edges(edges: Edges, key: str, n_partitions: int) -> list[tuple[int, Edges]]:
    """Return each partition's index and edges. `key` is "i" to group by row, and "k" by column."""
    partitions = getattr(edges, key) % n_partitions
    return [(index, edges.take(partitions == index)) for index in range(n_partitions)]


def merge_edges(records: Iterable[tuple[int, Edges]]) -> list[Edges]:
    """Join a partition's parts, in an order that does not depend on the shuffle's."""
    edges = concatenate_edges([part for _, part in records])
    order = np.argsort((edges.i << 32) + edges.k, kind="stable")
    return [edges.take(order)] if len(order) else []


def _group_edges(rdd: Any, key: str, n_partitions: int) -> Any:
    parts = rdd.flatMap(partial(split_edges, key=key, n_partitions=n_partitions))
    return parts.partitionBy(n_partitions, int).mapPartitions(merge_edges)


class TextbookDLAP(TextbookLAP):
    """Lu & Cao's Algorithm 1 on Spark, with the result of `TextbookLAP`.

    A partition's edges are NumPy arrays in an RDD, because GraphX has no Python API. As in the
    paper, the lineage and the shuffle files grow with every iteration. The graph is built on the
    driver.

    Parameters
    ----------
    master : str, default=None
        Spark's master URL; see `DLAP`.
    n_partitions : int, default=None
        The number of partitions; by default, Spark's number of cores.
    threshold, mean_neighbors, preference, damping, max_iter, convergence_iter, metric
        As in `TextbookLAP`, whose attributes it has too.
    tie_noise, random_state
        As in `TextbookLAP`.

    Attributes
    ----------
    startup_seconds_ : float
        The time that `fit` spent starting and stopping Spark and its workers.
    engine_ : str
        Spark's version and master.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **TextbookLAP._parameter_constraints,
        "master": [str, None],
        "n_partitions": [Interval(Integral, 1, None, closed="left"), None],
    }

    def __init__(
        self,
        *,
        master: str | None = None,
        n_partitions: int | None = None,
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
            threshold=threshold,
            mean_neighbors=mean_neighbors,
            preference=preference,
            damping=damping,
            max_iter=max_iter,
            convergence_iter=convergence_iter,
            metric=metric,
            tie_noise=tie_noise,
            random_state=random_state,
        )
        self.master = master
        self.n_partitions = n_partitions

    def _pass_messages(self, edges: Edges) -> Edges:
        require_extra("engines", "pyspark", "pyarrow", "platformdirs")
        start_time = perf_counter()
        with open_spark_context(self.master, {"spark.driver.memory": _DRIVER_HEAP}) as context:
            ship_code(context)
            # The tasks' imports belong to the startup, as they do for `DLAP`.
            run_on_workers(context, _prepare_worker)
            self.engine_ = f"Spark {context.version}, {context.master}"
            solve_start_time = perf_counter()
            with cancel_jobs_on_interrupt(context):
                choices = self._run_algorithm_1(context, edges)
            solve_seconds = perf_counter() - solve_start_time
        self.startup_seconds_ = perf_counter() - start_time - solve_seconds
        return choices

    def _run_algorithm_1(self, context: Any, edges: Edges) -> Edges:
        n_partitions, damping = self.n_partitions or context.defaultParallelism, self.damping
        parts = context.parallelize(split_edges(edges, "i", n_partitions), n_partitions)
        rows = parts.mapPartitions(merge_edges).cache()

        def run_iteration() -> Edges:
            nonlocal rows
            previous_rows = rows
            # Lines 6 to 9: eq. 2, on edges that are grouped by row.
            updated = rows.map(partial(update_responsibilities, damping=damping))
            # Lines 10 to 12: eqs. 3 and 4, on edges that are grouped by column.
            columns = _group_edges(updated, "k", n_partitions)
            updated = columns.map(partial(update_availabilities, damping=damping))
            # Line 13: eq. 5 compares the edges of a row.
            rows = _group_edges(updated, "i", n_partitions).cache()
            choices = concatenate_edges(rows.map(choose_exemplars).collect())
            previous_rows.unpersist()
            return choices

        choices = self._iterate_until_converged(run_iteration)
        rows.unpersist()
        return choices


def _prepare_worker() -> None:
    """Unpickling this function makes the worker import this module."""
    freeze_gc()
