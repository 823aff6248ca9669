"""What shortens the start of ``clusterlab cluster``. Run as a module, it fills the kernel cache."""

import gc
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.abc import MetaPathFinder
from subprocess import DEVNULL, Popen

import numpy as np

from ...algorithms.common.threads import ThreadPool
from ..progress import call_on_first_compilation
lazy from ...algorithms import GaussianMixture, silhouette_score


class _PandasBlocker(MetaPathFinder):
    def find_spec(self, fullname: str, *_: object) -> None:
        if fullname == "pandas":
            raise ModuleNotFoundError("pandas is hidden by hide_pandas", name=fullname)


@contextmanager
def hide_pandas() -> Iterator[None]:
    """Make a first import of pandas fail within the block.

    Arrow imports pandas, if it can, just to check whether a value is one of its objects. That
    takes a sixth of the command's time on a small file.
    """
    sys.meta_path.insert(0, blocker := _PandasBlocker())
    try:
        yield
    finally:
        sys.meta_path.remove(blocker)


@contextmanager
def compile_in_background() -> Iterator[None]:
    """Once the block compiles a kernel, compile those that it needs later in a second process.

    Numba compiles one kernel at a time. The processes share only the kernel cache, so a kernel that
    the second has not finished is compiled by the first as usual.
    """
    with ExitStack() as stack:

        def start_process() -> None:
            if ThreadPool().n_workers > 1:
                command = [sys.executable, "-P", "-m", __name__]
                with suppress(OSError):
                    process = Popen(command, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL)
                    stack.enter_context(process)
                    stack.callback(process.kill)

        with call_on_first_compilation(start_process):
            yield


def compile_kernels() -> None:
    """Compile the kernels of the summary and the model selection, in reverse order of their use."""
    X = np.random.default_rng(0).normal(size=(100, 2))
    silhouette_score(X, X[:, 0] > 0)
    for covariance_type in ("diag", "tied", "full"):
        GaussianMixture(2, covariance_type=covariance_type, init_params="auto").fit(X)


if __name__ == "__main__":
    gc.disable()
    compile_kernels()
