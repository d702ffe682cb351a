"""Processes that run the engine: PCRE2's binding holds the GIL, and cannot be interrupted."""

import atexit
import os
import pickle
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Callable
from typing import Any

from beam_rda.errors import RdaError
from beam_rda.languages.grok import engine

_idle: deque["subprocess.Popen[bytes]"] = deque()


def call(function: Callable[..., Any], *arguments: Any, seconds: float = 0) -> Any:
    """Run one of the engine's functions in a process of its own. None if it needs more `seconds` of CPU time."""
    try:
        process = _idle.pop()
    except IndexError:
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        command = [sys.executable, "-S", "-P", engine.__file__]
        pipe = subprocess.PIPE
        process = subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment, pipesize=-1)
    assert process.stdin
    assert process.stdout
    try:
        pickle.dump((function.__name__, arguments, seconds), process.stdin)
        process.stdin.flush()
        result = pickle.load(process.stdout)
    except (EOFError, OSError, pickle.UnpicklingError):
        process.communicate()
        if process.returncode == -signal.SIGVTALRM:
            return None
        raise RdaError(f"A process that matches grok patterns ended with status {process.returncode}.") from None
    _idle.append(process)
    return result


@atexit.register
def _stop() -> None:
    while _idle:
        process = _idle.pop()
        process.kill()
        process.communicate()


os.register_at_fork(after_in_child=_idle.clear)
