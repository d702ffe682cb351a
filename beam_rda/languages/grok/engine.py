"""The calls to PCRE2. Helper processes load this file alone, so it imports nothing of ours."""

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


def search(regex: str, steps: int, row: bytes, jit: bool = True) -> Groups | bool:
    """The groups of the first match, or False if there is none, or True if the search was too hard."""
    try:
        found = _compiled(rf"\A(?s:.*?){regex}", steps, True, jit).search(row)
    except pcre2.LibraryError as error:
        return search(regex, steps, row, jit=False) if "JIT stack" in error.msg else True
    return found.groups() if found else False
