"""Every use of Numba's private API, so that an upgrade can break only this module."""

import hashlib
import os
import pickle
import sys
from pathlib import Path
from typing import Any, Protocol

import llvmlite
import numba
from numba.core import cgutils
from numba.core.caching import NullCache
from numba.core.caching import _cache_log as log_cache_event
from numba.core.compiler import CompileResult
from numba.core.dispatcher import Dispatcher
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir
from numba.np.ufunc import parallel

__all__ = [
    "HELPER_OPTIONS",
    "KERNEL_OPTIONS",
    "cgutils",
    "get_cache_base_directory",
    "get_cpu_features",
    "get_requested_threads",
    "is_cached_kernel",
    "log_cache_event",
    "set_kernel_storage",
]

# Options of `njit` that save compilation time. No kernel is called through a C pointer; a helper is
# not called from Python either, and needs no reference counting.
KERNEL_OPTIONS: dict[str, Any] = {"no_cfunc_wrapper": True}
HELPER_OPTIONS: dict[str, Any] = KERNEL_OPTIONS | {"no_cpython_wrapper": True, "_nrt": False}

_config: Any = numba.config


class KernelStorage(Protocol):
    """Bytes by key. `read` returns exactly what was written, or None."""

    def read(self, key: str) -> bytes | None: ...
    def write(self, key: str, data: bytes) -> None: ...


class _StorageCache(NullCache):
    """Numba's cache interface over a `KernelStorage`.

    Each specialization has a key of its own. Numba's shared index file is updated without a lock,
    so two processes could store different specializations under one name.
    """

    def __init__(self, kernel: Any, storage: KernelStorage) -> None:
        self._function, self._options = kernel.py_func, kernel.targetoptions
        self._storage = storage

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        # Numba's own cache refreshes the context, which imports all that only compilation needs.
        rtsys.initialize(target_context)
        data = self._storage.read(self._compute_key(signature, target_context.codegen()))
        return None if data is None else CompileResult._rebuild(target_context, *pickle.loads(data))

    def save_overload(self, signature: Any, result: Any) -> None:
        # A dynamic global is an address, which is valid only in this process.
        if not result.library.has_dynamic_globals:
            key = self._compute_key(signature, result.codegen)
            self._storage.write(key, dumps(result._reduce()))

    def _compute_key(self, signature: Any, codegen: Any) -> str:
        """Identify all that determines the machine code, except the source."""
        function = self._function
        options = {
            name: sorted(value) if isinstance(value, set) else value
            for name, value in self._options.items()
        }
        identity = (
            (function.__code__.co_firstlineno, str(signature), options),
            dumps([cell.cell_contents for cell in function.__closure__ or ()]),
            (codegen.magic_tuple(), _config.BOUNDSCHECK, int(_config.OPT)),
            (sys.version_info[:2], getattr(sys, "abiflags", "")),
            (numba.__version__, llvmlite.__version__),
        )
        return f"{function.__name__}-{hashlib.sha256(repr(identity).encode()).hexdigest()[:24]}"


def set_kernel_storage(kernel: Any, storage: KernelStorage) -> None:
    """Make `kernel` load its machine code from `storage`, and save it there."""
    if hasattr(kernel, "_cache"):  # With NUMBA_DISABLE_JIT, it is a plain function.
        kernel._cache = _StorageCache(kernel, storage)


def is_cached_kernel(value: object) -> bool:
    """Return whether `value` is a compiled function with a `KernelStorage`."""
    return isinstance(value, Dispatcher) and isinstance(vars(value)["_cache"], _StorageCache)


def get_cache_base_directory() -> Path:
    """Return ``NUMBA_CACHE_DIR`` or, if it is not set, the user's cache directory."""
    return Path(_config.CACHE_DIR or user_cache_dir()).absolute()


def get_cpu_features() -> str:
    """Return the LLVM feature string that kernels are compiled for, such as ``+avx,+avx2``."""
    return cpu_target.target_context.codegen().magic_tuple()[2]


def get_requested_threads() -> int | None:
    """Return the count from ``NUMBA_NUM_THREADS`` or `numba.set_num_threads`, if there is one.

    Unlike `numba.get_num_threads`, this does not start Numba's thread pool and helper process.
    """
    # `numba.set_num_threads` starts the pool, so until then the configured count holds.
    is_started = getattr(parallel, "_is_initialized", True)
    n_threads = numba.get_num_threads() if is_started else _config.NUMBA_NUM_THREADS
    is_default = n_threads == _config.NUMBA_DEFAULT_NUM_THREADS
    return None if is_default and "NUMBA_NUM_THREADS" not in os.environ else n_threads
