"""The calls to PCRE2. Run as a script, this file serves them to another process, so it imports nothing of ours."""

import mmap
import os
import pickle
import signal
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

import pcre2

SEPARATOR = b"\x1f"
UNDECIDED = b"??"
"""Stands first on each line of a chunk that was too hard to match in one call."""

_CHUNK_BYTES = 128 * 1024
Groups = tuple[bytes | None, ...]


@lru_cache(maxsize=1024)
def _compiled(regex: str, steps: int, unicode: bool, jit: bool = True) -> Any:
    mode = "(*UTF)(*UCP)" if unicode else ""
    text = f"{mode}(*LF)(*LIMIT_HEAP=262144)(*LIMIT_MATCH={steps})(?m){regex}"
    compiled = pcre2.compile(text.encode("utf-8" if unicode else "latin-1"), jit=False)
    if jit:
        with suppress(pcre2.LibraryError):  # as with thousands of groups; the interpreter then does the work
            compiled.jit_compile()
    return compiled


def rewrite(regex: str, groups: int, steps: int, lines: Any, size: int) -> Iterator[bytes]:
    """A header, then for each line its first character if it does not match, and its groups, between separators.

    The lines are the first `size` bytes of `lines`, which may be shared memory.
    """
    # The lazy prefix does the searching, so that the limit on steps covers the whole line.
    whole = rf"^(?:.*?{regex}.*|(.).*)\n"
    wide = max(regex, default="") > "\xff" or r"\p" in regex.lower()  # MONTH has an umlaut, and UTF mode is slower
    numbers = (_compiled(whole, steps, wide).groups, *range(1, groups + 1))
    template = SEPARATOR.join(b"$%d" % number for number in numbers) + b"\n"
    yield SEPARATOR.join(b"%d" % column for column in range(groups + 1)) + b"\n"
    start = 0
    while start < size:
        end = lines.find(b"\n", min(start + _CHUNK_BYTES, size), size) + 1 or size
        chunk = lines[start:end]
        try:
            yield _compiled(whole, steps, wide or not chunk.isascii()).sub(template, chunk)
        except pcre2.LibraryError:
            yield (UNDECIDED + SEPARATOR * groups + b"\n") * chunk.count(b"\n")
        start = end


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


def rewrite_shared(shared: Shared, regex: str, groups: int, steps: int, size: int) -> int:
    """Puts the result after the lines, and gives where it ends."""
    end = size
    for piece in rewrite(regex, groups, steps, shared.holding(size), size):
        shared.holding(end + len(piece))[end : end + len(piece)] = piece
        end += len(piece)
    return end


def search(regex: str, steps: int, row: bytes, jit: bool = True) -> Groups | bool:
    """The groups of the first match, or False if there is none, or True if the search was too hard."""
    try:
        found = _compiled(rf"\A(?s:.*?){regex}", steps, True, jit).search(row)
    except pcre2.LibraryError as error:
        return search(regex, steps, row, jit=False) if "JIT stack" in error.msg else True
    return found.groups() if found else False


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent's exit closes the pipe
    shared = Shared(int(sys.argv[1]))
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        name, arguments, seconds = pickle.load(sys.stdin.buffer)
        signal.setitimer(signal.ITIMER_VIRTUAL, seconds)  # its signal ends this process, even inside PCRE2
        result = search(*arguments) if name == "search" else rewrite_shared(shared, *arguments)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        pickle.dump(result, sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    _serve()
