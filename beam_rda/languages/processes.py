"""Helper processes, for libraries that hold the GIL and cannot be interrupted: PCRE2 and msgspec."""

import atexit
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import polars as pl

from beam_rda.errors import RdaError
from beam_rda.languages import serving

_WORTH_A_PROCESS = 2 << 20
_KEEP_PAGES = dict.fromkeys(["MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"], str(16 << 20))
"""Or the C library would hand back, and fault in again, the buffers of every chunk."""


class _Process:
    def __init__(self) -> None:
        in_memory = hasattr(os, "memfd_create")
        self.file = os.fdopen(os.memfd_create("beam_rda"), "r+b") if in_memory else tempfile.TemporaryFile()  # noqa: SIM115
        self.shared = serving.Shared(self.file.fileno())
        self.child = subprocess.Popen(
            [sys.executable, "-S", "-P", serving.__file__, str(self.file.fileno())],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), **_KEEP_PAGES},
            pass_fds=[self.file.fileno()],
        )

    def call(self, function: Any, arguments: tuple[Any, ...], size: int | None, seconds: float = 0) -> Any:
        assert self.child.stdin
        assert self.child.stdout
        try:
            pickle.dump(
                (sys.modules[function.__module__].__file__, function.__name__, arguments, size, seconds),
                self.child.stdin,
            )
            self.child.stdin.flush()
            return pickle.load(self.child.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            if self.child.wait() == -signal.SIGVTALRM:
                return None
            raise RdaError(f"A helper process ended with status {self.child.returncode}.") from None

    def stop(self) -> None:
        self.child.kill()
        self.child.communicate()
        self.file.close()


_idle: deque[_Process] = deque()


@contextmanager
def _borrowed() -> Iterator[_Process]:
    try:
        process = _idle.pop()
    except IndexError:
        process = _Process()
    try:
        yield process
    except BaseException:
        process.stop()
        raise
    _idle.append(process) if process.child.returncode is None else process.stop()


def limited(seconds: float, function: Callable[..., Any], *arguments: Any) -> Any:
    """The function's result, or None if it needs more `seconds` of CPU time."""
    with _borrowed() as process:
        return process.call(function, arguments, None, seconds)


def over(texts: pl.Series, end: str, function: Callable[..., Iterator[bytes]], *arguments: Any) -> bytes:
    """What the function yields, given last a buffer that starts with the texts, each with its `end`, and their size."""
    joined = pl.concat([texts, pl.Series([""])]).str.join(end)
    text = np.frombuffer(joined.to_arrow(compat_level=pl.CompatLevel.newest())[0].as_buffer(), np.uint8)
    if (size := len(text)) < _WORTH_A_PROCESS or threading.current_thread() is threading.main_thread():
        return b"".join(function(*arguments, text.tobytes(), size))
    with _borrowed() as process:
        np.frombuffer(process.shared.holding(size), np.uint8, size)[:] = text  # NumPy copies without the GIL
        stop = process.call(function, arguments, size)
        return process.shared.holding(stop)[size:stop]


@atexit.register
def _stop() -> None:
    while _idle:
        _idle.pop().stop()


os.register_at_fork(after_in_child=_idle.clear)
