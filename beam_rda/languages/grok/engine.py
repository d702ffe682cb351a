"""The calls to PCRE2. Run as a script, this file serves them to another process, so it imports nothing of ours."""

import pickle
import signal
import sys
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
    return pcre2.compile(f"{mode}(*LF)(*LIMIT_HEAP=262144)(*LIMIT_MATCH={steps})(?m){regex}".encode(), jit=jit)


def rewrite(regex: str, groups: int, steps: int, lines: bytes) -> bytes:
    """A header, then for each line its first character if it does not match, and its groups, between separators."""
    # The lazy prefix does the searching, so that the limit on steps covers the whole line.
    whole = rf"^(?:.*?{regex}.*|(.).*)\n"
    wide = not regex.isascii() or any(escape in regex for escape in (r"\u", r"\x8", r"\p", r"\P"))
    numbers = (_compiled(whole, steps, wide).groups, *range(1, groups + 1))
    template = SEPARATOR.join(b"$%d" % number for number in numbers) + b"\n"
    pieces, start = [SEPARATOR.join(b"%d" % column for column in range(groups + 1)) + b"\n"], 0
    while start < len(lines):
        end = lines.find(b"\n", start + _CHUNK_BYTES) + 1 or len(lines)
        chunk = lines[start:end]
        try:
            pieces.append(_compiled(whole, steps, wide or not chunk.isascii()).sub(template, chunk))
        except pcre2.LibraryError:
            pieces.append((UNDECIDED + SEPARATOR * groups + b"\n") * chunk.count(b"\n"))
        start = end
    return b"".join(pieces)


def search(regex: str, steps: int, row: bytes, jit: bool = True) -> Groups | bool:
    """The groups of the first match, or False if there is none, or True if the search was too hard."""
    try:
        found = _compiled(rf"\A(?s:.*?){regex}", steps, True, jit).search(row)
    except pcre2.LibraryError as error:
        return search(regex, steps, row, jit=False) if "JIT stack" in error.msg else True
    return found.groups() if found else False


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent's exit closes the pipe
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        name, arguments, seconds = pickle.load(sys.stdin.buffer)
        signal.setitimer(signal.ITIMER_VIRTUAL, seconds)  # its signal ends this process, even inside PCRE2
        result = {"rewrite": rewrite, "search": search}[name](*arguments)  # type: ignore[operator]
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        pickle.dump(result, sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    _serve()
