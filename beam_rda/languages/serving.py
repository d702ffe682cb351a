"""The script of a helper process. It, and the modules that it serves, import nothing of ours, and so start quickly."""

import importlib.util
import mmap
import os
import pickle
import signal
import sys
from functools import cache
from typing import Any


class Shared:
    """Memory that two processes see, which grows as needed. A pipe would cost half as much again as the matching."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._memory: mmap.mmap | None = None

    def holding(self, size: int) -> mmap.mmap:
        if self._memory is None or len(self._memory) < size:
            if os.fstat(self.descriptor).st_size < size:
                os.ftruncate(self.descriptor, 2 * size)
            self._memory = mmap.mmap(self.descriptor, 0)
        return self._memory


def _module(file: str) -> Any:
    spec: Any = importlib.util.spec_from_file_location(file, file)
    module = sys.modules[file] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _serve() -> None:
    """A function that is given text yields bytes, which are put after the text. The reply is where they end."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent's exit closes the pipe
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    shared, module_of = Shared(int(sys.argv[1])), cache(_module)
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        file, name, arguments, size, seconds = pickle.load(sys.stdin.buffer)
        function = getattr(module_of(file), name)
        signal.setitimer(signal.ITIMER_VIRTUAL, seconds)  # its signal ends this process, even inside a library
        result = function(*arguments) if size is None else size
        for piece in () if size is None else function(*arguments, shared.holding(size), size):
            shared.holding(result + len(piece))[result : result + len(piece)] = piece
            result += len(piece)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        pickle.dump(result, sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()
