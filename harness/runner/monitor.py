"""Measure a worker's process tree, enforce the limits on it, and kill it afterward."""

import signal
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from time import monotonic, process_time

import psutil

from ...reports.records import RunStatus
from ..fitting import Phase, PhaseTimer
from ..registry import is_distributed
from .process_tree import CpuSample, ProcessTree
from .protocol import MEGABYTE, RunRequest, RunResult
from .worker import WARM_UP_ROWS

_POLL_INTERVAL_SECONDS = 0.02
# A scan for descendants reads the status of every process. More frequent scans would slow the run.
_SCAN_INTERVAL_SECONDS = 0.25
# The cost of a scan grows with the tree's memory, so the interval is at least this multiple of it.
_SCAN_INTERVAL_FACTOR = 20
_SETUP_TIMEOUT_SECONDS = 900
_MIN_WARM_UP_TIMEOUT_SECONDS = 5
# A distributed method reports its JVM's startup time only after the fit.
_JVM_STARTUP_GRACE_SECONDS = 30
# After SIGINT, a distributed method has this long to cancel its jobs on the cluster.
_JVM_SHUTDOWN_GRACE_SECONDS = 10
_ACTIVITY_BY_PHASE = {
    Phase.WARM_UP: f"the warm-up on {WARM_UP_ROWS} rows",
    Phase.SETTLE: "waiting for idle threads",
    Phase.REFIT: "repeating the fit",
    Phase.LABEL: "labeling the points",
}


class ResourceMonitor:
    """Monitors `worker`, whose phases and then whose result arrive on `receiver`."""

    def __init__(
        self,
        request: RunRequest,
        worker: BaseProcess,
        receiver: Connection,
        temporary_directory: Path,
    ) -> None:
        self._temporary_directory = temporary_directory
        self._limits = request.limits
        self._is_distributed = is_distributed(request.method)
        self._worker = worker
        self._receiver = receiver
        self._process_tree = ProcessTree(worker.pid)
        self._timer = PhaseTimer(Phase.LOAD)
        self._next_scan_time = monotonic() + _SCAN_INTERVAL_SECONDS
        self._start_sample: CpuSample | None = None
        self._children_cpu_seconds = 0.0
        self._peak_mb = self._tree_baseline_mb = self._tree_added_mb = self._disk_mb = 0.0

    def wait_for_result(self, client: Connection) -> RunResult:
        """Return the result, or raise EOFError if `client` disconnects. No process survives."""
        try:
            result = None
            while result is None:
                ready = wait(
                    [client, self._receiver, self._worker.sentinel], _POLL_INTERVAL_SECONDS
                )
                if client in ready:
                    raise EOFError
                result = self._poll_worker() or self._check_memory() or self._check_time()
            if self._start_sample:
                end_sample = self._process_tree.sample_cpu()
                result.measurements |= end_sample.compute_load_since(self._start_sample)
            return result
        finally:
            self._kill_processes()

    def _kill_processes(self) -> None:
        if self._is_distributed and self._worker.is_alive():
            psutil.Process(self._worker.pid).send_signal(signal.SIGINT)
            self._worker.join(_JVM_SHUTDOWN_GRACE_SECONDS)
        self._worker.kill()
        self._worker.join()
        self._process_tree.kill_children()

    def _poll_worker(self) -> RunResult | None:
        """Process the pending messages, and return a result if the worker has ended."""
        # Checked first: a worker may send its result and exit while the messages are read.
        has_exited = self._process_tree.has_worker_exited()
        with suppress(EOFError, OSError):
            while self._receiver.poll():
                message = self._receiver.recv()
                if isinstance(message, RunResult):
                    return self._apply_limits(message)
                self._enter_phase(message)
        if not has_exited:
            return None
        self._worker.join()
        code = self._worker.exitcode or 0
        reason = (
            f"signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exit status {code}"
        )
        return RunResult(RunStatus.FAILED, f"the process ended with {reason}")

    def _enter_phase(self, phase: Phase) -> None:
        """Sample the tree just before and after the first fit, when that does not slow a fit."""
        tree = self._process_tree
        if phase is Phase.SETTLE:
            self._tree_baseline_mb = tree.measure_total_mb(include_children=False)
            self._start_sample = tree.sample_cpu()
        elif phase is Phase.LABEL and self._timer.phase is Phase.FIT and self._start_sample:
            self._children_cpu_seconds = tree.sample_cpu().children - self._start_sample.children
            self._measure_tree_mb()
        self._timer.enter_phase(phase)

    def _measure_tree_mb(self) -> float:
        """Return the tree's memory, or 0 if the worker is alone: it measures itself exactly."""
        if not self._process_tree.has_children:
            return 0.0
        memory_mb = self._process_tree.measure_total_mb()
        if self._timer.phase is Phase.FIT:
            self._peak_mb = max(self._peak_mb, memory_mb)
            self._tree_added_mb = max(self._tree_added_mb, memory_mb - self._tree_baseline_mb)
        return memory_mb

    def _check_memory(self) -> RunResult | None:
        memory_mb = self._process_tree.measure_worker_mb()
        if self._timer.phase is Phase.FIT:
            self._peak_mb = max(self._peak_mb, memory_mb)
        if monotonic() > self._next_scan_time:
            start_cpu_time = process_time()
            self._process_tree.scan_processes()
            memory_mb = max(memory_mb, self._measure_tree_mb())
            if self._is_distributed:
                disk_mb = _measure_directory_mb(self._temporary_directory)
                self._disk_mb = max(self._disk_mb, disk_mb)
            interval = _SCAN_INTERVAL_FACTOR * (process_time() - start_cpu_time)
            self._next_scan_time = monotonic() + max(interval, _SCAN_INTERVAL_SECONDS)
        if memory_mb > self._limits.memory_mb:
            return self._make_memory_limit_result(memory_mb)
        return None

    def _check_time(self) -> RunResult | None:
        phase = self._timer.phase
        elapsed_seconds = self._timer.get_seconds(phase)
        if phase in (Phase.LOAD, Phase.COMPILE):
            if elapsed_seconds > _SETUP_TIMEOUT_SECONDS:
                cause = f"loading and compiling took over {_SETUP_TIMEOUT_SECONDS} s"
                return RunResult(RunStatus.FAILED, cause)
        elif phase is Phase.FIT:
            grace_seconds = _JVM_STARTUP_GRACE_SECONDS if self._is_distributed else 0
            if elapsed_seconds > self._limits.seconds + grace_seconds:
                return self._make_time_limit_result("the fit")
        elif elapsed_seconds > max(self._limits.seconds, _MIN_WARM_UP_TIMEOUT_SECONDS):
            return self._make_time_limit_result(_ACTIVITY_BY_PHASE[phase])
        return None

    def _apply_limits(self, result: RunResult) -> RunResult:
        """Add the children's share, and check the totals, because polling can miss a violation."""
        if result.arrays:
            result.measurements["cpu_seconds"] += self._children_cpu_seconds
            if (added_mb := result.measurements.get("added_mb")) is not None:
                result.measurements["added_mb"] = round(max(added_mb, self._tree_added_mb), 1)
            self._peak_mb = max(self._peak_mb, result.measurements["peak_mb"])
            result.measurements["peak_mb"] = self._peak_mb
            if self._is_distributed:
                result.measurements["disk_mb"] = round(self._disk_mb, 1)
            if self._peak_mb > self._limits.memory_mb:
                return self._make_memory_limit_result(self._peak_mb)
            if result.measurements["seconds"] > self._limits.seconds:
                return self._make_time_limit_result("the fit")
        return result

    def _make_memory_limit_result(self, memory_mb: float) -> RunResult:
        cause = f"the run took over {self._limits.memory_mb:,} MB"
        return RunResult(RunStatus.MEMORY_LIMIT, cause, {"peak_mb": memory_mb})

    def _make_time_limit_result(self, activity: str) -> RunResult:
        cause = f"{activity} took over {self._limits.seconds:g} s"
        result = RunResult(RunStatus.TIME_LIMIT, cause)
        if self._peak_mb:
            result.measurements["peak_mb"] = self._peak_mb
        return result


def _measure_directory_mb(directory: Path) -> float:
    n_bytes = 0
    for parent, _, filenames in directory.walk():
        for filename in filenames:
            with suppress(OSError):  # The run may have deleted it since.
                n_bytes += (parent / filename).lstat().st_size
    return n_bytes / MEGABYTE
