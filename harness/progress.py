"""The status messages that `cluster` and `compare` print to standard error."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from numba.core.event import Event, Listener, install_listener

from ..utils.text import format_names

_MIN_REPORTED_FILE_BYTES = 20_000_000


def print_status(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def report_reading(path: Path) -> None:
    """Print a status message if `path` is large enough to cause a noticeable delay."""
    if path.stat().st_size > _MIN_REPORTED_FILE_BYTES:
        print_status(f"Reading {format_names([str(path)])} ...")


class _FirstEventListener(Listener):
    def __init__(self, callback: Callable[[], None]) -> None:
        self._callback, self._was_called = callback, False

    def on_start(self, event: Event) -> None:
        if not self._was_called:
            self._was_called = True
            self._callback()

    def on_end(self, event: Event) -> None:
        pass


def call_on_first_compilation(callback: Callable[[], None]) -> AbstractContextManager[None]:
    """Call `callback` when the block first compiles a kernel. Loading a cached one is not that."""
    return install_listener("numba:compile", _FirstEventListener(callback))


@contextmanager
def report_warnings_and_compilation() -> Iterator[None]:
    """Print each distinct warning as one line, and a status message when compilation starts."""
    printed_warnings = set()

    def print_warning(message: Warning | str, *_: object, **__: object) -> None:
        if (text := " ".join(str(message).split())) not in printed_warnings:
            printed_warnings.add(text)
            print_status(f"Warning: {text}")

    message = "Compiling the kernels for this machine, once: this takes some seconds ..."
    with call_on_first_compilation(lambda: print_status(message)), warnings.catch_warnings():
        warnings.showwarning = print_warning
        yield
