import os
import subprocess
import sys
from time import sleep

from threadpoolctl import threadpool_info, threadpool_limits

from clusterlab.algorithms import AffinityPropagation  # noqa: F401 (loads both BLAS libraries)
from clusterlab.algorithms.common.threads import ThreadPool, limit_blas_threads


def get_blas_thread_counts():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_limit_blas_threads_overlapping():
    with threadpool_limits(2, "blas"):
        first, second = limit_blas_threads(), limit_blas_threads()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert get_blas_thread_counts() == {1}
        second.__exit__(None, None, None)
        assert get_blas_thread_counts() == {2}


def test_thread_pool_nested_map():
    with ThreadPool(2) as pool:

        def sum_products(factor, _):
            return sum(pool.map(lambda value, _: sleep(0.001) or factor * value, range(4)))

        assert pool.map(sum_products, range(5)) == [0, 6, 12, 18, 24]


def test_thread_pool_size_follows_numba():
    script = """
import numba, psutil
from clusterlab.algorithms.common.threads import ThreadPool
print(ThreadPool().n_workers, len(psutil.Process().children()))
numba.set_num_threads(2)
print(ThreadPool().n_workers)
"""
    env = os.environ | {"NUMBA_NUM_THREADS": "3"}
    assert subprocess.check_output([sys.executable, "-c", script], env=env) == b"3 0\n2\n"
