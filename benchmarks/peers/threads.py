"""Each large fit on all available threads, against the same fit on one thread."""

from collections.abc import Callable, Iterator
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

from ...algorithms import PCAEM, AffinityPropagation, GaussianMixture, KMedoids, silhouette_samples
from ...algorithms.common import threads
from ...datasets.generators import make_latent_mixture
from ...harness.runner.thread_pools import wait_for_idle_threads
from .inputs import load_cities, load_pixels, load_text_embeddings, make_uniform_square
from .timing import BenchmarkResult, Case, limit_to_one_thread, measure_median_time, measure_once

_N_WARMUP_ROWS, _N_SILHOUETTE_CLUSTERS = 12_000, 30
_N_PROJECTED_THREADS = 16


class Workload(NamedTuple):
    """``compute(load(n_samples))`` returns one value for each row."""

    description: str
    load: Callable[[int], Any]
    n_samples: int
    compute: Callable[[Any], Any]


def make_paper_mixture(n_samples: int) -> Any:
    return make_latent_mixture(n_samples, 0).points


def compute_silhouettes(X: Any) -> Any:
    """Return the silhouettes of the partition whose centers are the first rows of `X`."""
    centers = X[:_N_SILHOUETTE_CLUSTERS]
    labels = ((centers**2).sum(axis=1) - 2 * X @ centers.T).argmin(axis=1)
    return silhouette_samples(X, labels)


WORKLOADS = {
    "ap_uniform": Workload(
        "AP, uniform points, preference −10",
        make_uniform_square,
        1_000_000,
        AffinityPropagation(preference=-10).fit_predict,
    ),
    "ap_cities": Workload(
        "AP, cities, preference −10, 100 iterations",
        load_cities,
        100_000,
        AffinityPropagation(preference=-10, max_iter=100).fit_predict,
    ),
    "ap_embeddings": Workload(
        "AP, text embeddings, preference −2, 100 iterations",
        load_text_embeddings,
        20_000,
        AffinityPropagation(preference=-2, max_iter=100).fit_predict,
    ),
    "kmedoids_embeddings": Workload(
        "KMedoids, text embeddings, K = 100",
        load_text_embeddings,
        100_000,
        KMedoids(100).fit_predict,
    ),
    "kmedoids_cities": Workload(
        "KMedoids, cities, K = 200", load_cities, 234_000, KMedoids(200).fit_predict
    ),
    "mixture_embeddings": Workload(
        "mixture, full, text embeddings, k = 30, 20 iterations",
        load_text_embeddings,
        100_000,
        GaussianMixture(30, max_iter=20, random_state=0).fit_predict,
    ),
    "mixture_embeddings_diag": Workload(
        "mixture, diagonal, text embeddings, k = 30",
        load_text_embeddings,
        100_000,
        GaussianMixture(30, covariance_type="diag", random_state=0).fit_predict,
    ),
    "mixture_pixels": Workload(
        "mixture, full, pixels, k = 16",
        load_pixels,
        500_000,
        GaussianMixture(16, random_state=0).fit_predict,
    ),
    "mixture_cities": Workload(
        "mixture, full, cities, k = 50",
        load_cities,
        234_000,
        GaussianMixture(50, random_state=0).fit_predict,
    ),
    "pca_em": Workload(
        "PCA-EM, 1,500 features, k = 500",
        make_paper_mixture,
        45_000,
        PCAEM(500, random_state=0).fit_predict,
    ),
    "silhouette_embeddings": Workload(
        "silhouette, text embeddings", load_text_embeddings, 50_000, compute_silhouettes
    ),
    "silhouette_cities": Workload("silhouette, cities", load_cities, 100_000, compute_silhouettes),
}


def project_scaling(function: Callable[[], Any], n_threads: int) -> tuple[float, float]:
    """Return the fraction of the time outside the pool, and the projected speedup on `n_threads`.

    The tasks for `n_threads` run on one thread, and each one's duration goes to the least loaded
    of `n_threads` simulated workers. This ignores the GIL, the memory bandwidth and the time to
    wake a thread, and counts BLAS calls outside the pool as serial.
    """
    # For each active call of `map`, the time that the calls nested in its current task have saved.
    saved_seconds, pool_seconds = [0.0], 0.0

    def simulate_map(pool: threads.ThreadPool, task_function: Any, tasks: Any) -> list[Any]:
        nonlocal pool_seconds
        loads, results, start = np.zeros(pool.n_workers), [], perf_counter()
        for task in tasks:
            worker_index = int(loads.argmin())
            saved_seconds.append(0.0)
            seconds, result = measure_once(partial(task_function, task, worker_index))
            inner_saved_seconds = saved_seconds.pop()
            # Only a single task leaves the other workers free for its nested calls.
            loads[worker_index] += seconds - (inner_saved_seconds if len(tasks) == 1 else 0)
            results.append(result)
        elapsed_seconds = perf_counter() - start
        saved_seconds[-1] += elapsed_seconds - loads.max()
        if len(saved_seconds) == 1:
            pool_seconds += elapsed_seconds
        return results

    with (
        limit_to_one_thread(),
        patch.object(threads, "get_requested_threads", lambda: n_threads),
        patch.object(threads.ThreadPool, "map", simulate_map),
    ):
        total_seconds, _ = measure_once(function)
    return 1 - pool_seconds / total_seconds, total_seconds / (total_seconds - saved_seconds[0])


def compare_thread_counts(workload: Workload) -> Iterator[BenchmarkResult]:
    """The target is half of linear scaling."""
    X, n_threads = workload.load(workload.n_samples), threads.ThreadPool().n_workers
    workload.compute(X[:_N_WARMUP_ROWS])  # Compile the kernels.
    wait_for_idle_threads()
    seconds, result = measure_median_time(partial(workload.compute, X))
    with limit_to_one_thread():
        serial_seconds, serial_result = measure_median_time(partial(workload.compute, X))
    serial_share, speedup = project_scaling(partial(workload.compute, X), _N_PROJECTED_THREADS)
    yield BenchmarkResult(
        f"{workload.description}, {len(X):,} rows, {n_threads} threads",
        seconds,
        "one thread",
        serial_seconds,
        target=n_threads / 2,
        results_match=np.allclose(result, serial_result, rtol=0, atol=1e-9),
        note=f"{serial_share:.1%} outside the thread pool; "
        f"projected {speedup:.1f}× on {_N_PROJECTED_THREADS} threads",
    )


CASES: dict[str, Case] = {
    name: partial(compare_thread_counts, workload) for name, workload in WORKLOADS.items()
}
