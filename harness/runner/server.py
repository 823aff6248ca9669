"""The fork server. It loads libraries and kernels once, and forks a worker for each run.

It never fits an estimator itself, because OpenMP is not fork-safe once its threads have started.
"""

import ctypes
import faulthandler
import gc
import multiprocessing
import os
import signal
import sys
import tempfile
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path

from ...algorithms.common.kernel_cache import find_cache_directories
from ...algorithms.common.numba_internals import is_cached_kernel
from ..registry import METHODS, is_distributed, load_estimator_class
from .monitor import ResourceMonitor
from .protocol import KernelSignature, RunRequest, RunResult
from .worker import measure_fit

# From <linux/prctl.h>.
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


def serve_requests(client: Connection) -> None:
    """Respond to each RunRequest with a RunResult or an OSError, until `client` disconnects."""
    # Orphans of a run are reparented to this process, so the monitor finds even a daemon.
    _call_prctl(_PR_SET_CHILD_SUBREAPER, 1)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    # The result is cached, so no worker chooses its own TMPDIR, which lasts for one run.
    find_cache_directories()
    os.register_at_fork(after_in_child=client.close)
    with suppress(EOFError, ConnectionError):
        while True:
            request = client.recv()
            try:
                client.send(_handle_request(request, client))
            except OSError as error:
                client.send(error)


def _handle_request(request: RunRequest, client: Connection) -> RunResult:
    if _should_preload(request.method):
        with suppress(Exception):  # The worker gets the same error, and reports it.
            load_estimator_class(request.method)
    # Otherwise the worker's first garbage collection would copy every inherited page.
    gc.freeze()
    receiver, sender = multiprocessing.Pipe(duplex=False)
    with (
        receiver,
        request.log_path.open("w") as log_file,
        tempfile.TemporaryDirectory(prefix="run-") as temporary_directory,
    ):
        worker = multiprocessing.get_context("fork").Process(
            target=_run_worker, args=(request, log_file.fileno(), temporary_directory, sender)
        )
        worker.start()
        sender.close()
        monitor = ResourceMonitor(request, worker, receiver, Path(temporary_directory))
        result = monitor.wait_for_result(client)
    # Preloading is only an optimization, and fails if the source has been edited meanwhile.
    with suppress(Exception):
        _load_kernels(result.loaded_kernels)
    result.loaded_kernels = []
    return result


def _run_worker(
    request: RunRequest, log_descriptor: int, temporary_directory: str, sender: Connection
) -> None:
    """The entry point of the forked process. It sends each phase, and then the result."""
    _call_prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(log_descriptor, stream.fileno())
    faulthandler.enable()
    os.chdir(temporary_directory)
    os.environ["TMPDIR"] = tempfile.tempdir = temporary_directory
    result = measure_fit(request, sender.send)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if _should_preload(request.method):
        result.loaded_kernels = _list_loaded_kernels()
    sender.send(result)


def _should_preload(method: str) -> bool:
    """Exclude Spark, Hadoop and third-party modules, which would add to every run's memory."""
    return method in METHODS and not is_distributed(method)


def _list_loaded_kernels() -> list[KernelSignature]:
    """Return the kernels that this process has loaded and that are in the disk cache."""
    return [
        KernelSignature(module_name, name, signature)
        for module_name, module in list(sys.modules.items())
        if module_name.startswith("clusterlab.algorithms.")
        for name, value in vars(module).items()
        if is_cached_kernel(value)
        for signature in value.signatures
    ]


def _load_kernels(kernels: list[KernelSignature]) -> None:
    for module_name, kernel_name, signature in kernels:
        getattr(import_module(module_name), kernel_name).compile(signature)


def _call_prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


if __name__ == "__main__":
    serve_requests(Connection(int(sys.argv[1])))
