"""Processes that run the engine: PCRE2's binding holds the GIL, and cannot be interrupted."""

import atexit
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from beam_rda.errors import RdaError
from beam_rda.languages.grok import engine

_KEEP_PAGES = dict.fromkeys(["MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"], str(16 << 20))
"""Or the C library would hand back, and fault in again, the buffers of every chunk."""


class _Process:
    def __init__(self) -> None:
        self.file = open(os.memfd_create("grok"), "r+b") if hasattr(os, "memfd_create") else tempfile.TemporaryFile()  # noqa: PTH123, SIM115
        self.shared = engine.Shared(self.file.fileno())
        self.child = subprocess.Popen(
            [sys.executable, "-S", "-P", engine.__file__, str(self.file.fileno())],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), **_KEEP_PAGES},
            pass_fds=[self.file.fileno()],
        )

    def call(self, name: str, arguments: tuple[Any, ...], seconds: float = 0) -> Any:
        assert self.child.stdin
        assert self.child.stdout
        try:
            pickle.dump((name, arguments, seconds), self.child.stdin)
            self.child.stdin.flush()
            return pickle.load(self.child.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            if self.child.wait() == -signal.SIGVTALRM:
                return None
            raise RdaError(f"A process that matches grok patterns ended with status {self.child.returncode}.") from None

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


def search(regex: str, steps: int, row: bytes, seconds: float) -> engine.Groups | bool | None:
    """`engine.search`, or None if it needs more `seconds` of CPU time."""
    with _borrowed() as process:
        return process.call("search", (regex, steps, row), seconds)


def rewrite(regex: str, groups: int, steps: int, lines: memoryview) -> bytes:
    size = len(lines)
    with _borrowed() as process:
        np.frombuffer(process.shared.holding(size), np.uint8, size)[:] = lines  # NumPy copies without the GIL
        end = process.call("rewrite", (regex, groups, steps, size))
        return process.shared.holding(end)[size:end]


@atexit.register
def _stop() -> None:
    while _idle:
        _idle.pop().stop()


os.register_at_fork(after_in_child=_idle.clear)
