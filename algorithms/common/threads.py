"""A thread pool for kernels that release the GIL.

Numba's own ``parallel=True`` compiles several times slower, and its OpenMP layer aborts a process
that forks after using it.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import Any, Self

from threadpoolctl import ThreadpoolController

from .numba_internals import get_requested_threads
from .resources import get_cpu_count

# Speed only, in multiplications: the work that takes about as long as waking a thread
# (benchmarks/peers/threads.py).
_MIN_FLOPS_PER_TASK = 2e6
# Speed only, in units of `_MIN_FLOPS_PER_TASK`: the total cost from which each worker gets several
# tasks for load balancing, and the largest cost of one task, which bounds the delay after Ctrl-C.
# Untuned choices, as is the number of tasks per worker.
_MIN_BALANCED_COST, _MAX_TASK_COST, _TASKS_PER_WORKER = 16, 2000, 4

_blas_limits: list[Any] = []
_blas_limit_lock = Lock()


class ThreadPool:
    """A pool that lasts for one ``with`` block, and whose worker 0 is the calling thread.

    `n_workers` follows ``NUMBA_NUM_THREADS`` and `numba.set_num_threads`, or else the CPU affinity
    and quota, up to `max_workers`.
    """

    def __init__(self, max_workers: int | None = None) -> None:
        max_threads = get_requested_threads() or get_cpu_count()
        self.n_workers: int = (
            max_threads if max_workers is None else max(1, min(max_threads, max_workers))
        )
        self._executor = ThreadPoolExecutor(max(1, self.n_workers - 1))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._executor.shutdown()

    def map[Task, Result](
        self, task_function: Callable[[Task, int], Result], tasks: Sequence[Task]
    ) -> list[Result]:
        """Return ``task_function(task, worker_index)`` for each task, in order.

        `worker_index` is below `n_workers` and selects the thread's scratch buffers. An exception
        or Ctrl-C takes effect once the running tasks end, so keep each task short. A task may
        itself call `map`, but the inner tasks must then ignore `worker_index`.
        """
        if len(tasks) == 1:
            return [task_function(tasks[0], 0)]
        results: dict[int, Result] = {}
        pending_indices = list(reversed(range(len(tasks))))

        def run_worker(worker_index: int) -> None:
            try:
                while True:
                    try:
                        index = pending_indices.pop()
                    except IndexError:
                        return
                    results[index] = task_function(tasks[index], worker_index)
            finally:
                pending_indices.clear()

        n_workers = min(self.n_workers, len(tasks))
        futures = [self._executor.submit(run_worker, index) for index in range(1, n_workers)]
        run_worker(0)
        for future in futures:
            # A worker that has not started has no task left, and need not be waited for.
            if not future.cancel():
                future.result()
        return [results[index] for index in range(len(tasks))]


def divide_ceil(numerator: int, denominator: int) -> int:
    """Return ``ceil(numerator / denominator)`` in integer arithmetic."""
    return (numerator + denominator - 1) // denominator


def split_into_chunks(n_items: int, chunk_size: int) -> list[slice]:
    """Split ``range(n_items)`` into consecutive slices of at most `chunk_size`."""
    starts = range(0, n_items, chunk_size)
    return [slice(start, min(start + chunk_size, n_items)) for start in starts]


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread, so that it does not oversubscribe the pool's cores.

    The limit is process-wide, so among concurrent fits the last to end restores it.
    """
    with _blas_limit_lock:
        _blas_limits.append(
            _blas_limits[0] if _blas_limits else _get_controller().limit(limits=1, user_api="blas")
        )
    try:
        yield
    finally:
        with _blas_limit_lock:
            limit = _blas_limits.pop()
            if not _blas_limits:
                limit.restore_original_limits()


@cache
def _get_controller() -> ThreadpoolController:
    """Cached, because scanning the loaded libraries takes milliseconds."""
    return ThreadpoolController()


@contextmanager
def open_thread_pool(max_workers: int | None = None) -> Iterator[ThreadPool]:
    """Yield a thread pool, with BLAS limited to one thread to avoid oversubscription."""
    with limit_blas_threads(), ThreadPool(max_workers) as pool:
        yield pool


def split_into_tasks(n_items: int, flops_per_item: float, pool: ThreadPool) -> list[slice]:
    """Split ``range(n_items)`` into one slice per task, given each item's multiplications."""
    total_cost = int(n_items * flops_per_item / _MIN_FLOPS_PER_TASK)
    tasks_per_worker = 1 if total_cost < _MIN_BALANCED_COST else _TASKS_PER_WORKER
    n_balanced_tasks = pool.n_workers * tasks_per_worker if pool.n_workers > 1 else 1
    n_tasks = max(1, min(total_cost, n_balanced_tasks), total_cost // _MAX_TASK_COST)
    return split_into_chunks(n_items, max(1, divide_ceil(n_items, n_tasks)))
