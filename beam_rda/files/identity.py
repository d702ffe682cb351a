"""Telling, by content, how much of a file has been taken before, though it has since grown, moved or been
compressed."""

import hashlib
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache, partial

from beam_rda.core.loads import Load, joined
from beam_rda.core.storage import File, is_local, is_web, shown
from beam_rda.errors import FileError
from beam_rda.files.formats import text
from beam_rda.files.listing import list_files

ALL = 1 << 63
"""As an amount taken: the whole file, whatever its format."""

STILL_WRITTEN_SECONDS = 60
_FILES_AT_ONCE = 8


def glance(file: File) -> Load:
    """What is known of a file without reading it."""
    return Load(shown(file.url), file.size, file.modified.isoformat() if file.modified and file.end is None else None)


def identify(file: File, encoding: str) -> Load:
    seen = glance(file)
    head, length, digests = _scan(file._replace(start=0), encoding, ())
    return Load(seen.url, seen.size, seen.modified, length, head, digests[length][0])


def identify_all(files: Sequence[File], encoding: str) -> list[Load]:
    with ThreadPoolExecutor(_FILES_AT_ONCE) as pool:
        return list((pool.map if len(files) > 1 else map)(partial(identify, encoding=encoding), files))


@lru_cache(maxsize=1 << 16)
def _scan(file: File, encoding: str, stops: tuple[int, ...]) -> tuple[str, int, dict[int, tuple[str, int]]]:
    """The first line's digest, the length, and at each stop and the end: the digest so far, and where reading
    resumes."""
    with text.content(file) as stream:
        source = text.Text(file, stream, encoding)
        end = file.end if file.end is not None else file.size if source.stored_as_is and is_local(file.url) else None
        hasher, at, line_start, digests = hashlib.sha256(), 0, 0, dict[int, tuple[str, int]]()
        while data := source.read(
            min([1 << 22, *(stop - at for stop in stops if stop > at), ALL if end is None else end - at])
        ):
            if at in digests and line_start < at and data[:1] in b"\r\n":  # the line that had no end was whole
                digests[at] = digests[at][0], at + 1 + data.startswith(b"\r\n")
            hasher.update(data)
            line_start = at + data.rfind(b"\n") + 1 if b"\n" in data else line_start
            at += len(data)
            if at in stops:
                digests[at] = hasher.hexdigest(), line_start
    first_line = source.head[:1024].partition(b"\n")[0].rstrip(b"\r")
    return hashlib.sha256(first_line).hexdigest(), at, digests | {at: (hasher.hexdigest(), ALL)}


@lru_cache(maxsize=1 << 16)
def _starts_of(digest: str | None) -> set[str | None]:
    """The digests of the contents that this one has been seen to start with. What is not known is not forgotten."""
    return set()


def continues(new: Load, old: Load) -> bool:
    """Whether `taken` has found `new` to be the same file as `old`, with no change but more at its end."""
    return (new.url, new.writer) == (old.url, old.writer) and old.digest in _starts_of(new.digest)


def _covering(file: File, loads: Sequence[Load], encoding: str) -> list[tuple[Load, int]]:
    """The loads that the file starts with, each with the place where reading resumes after it."""
    ours = identify(file, encoding)
    candidates = [load for load in loads if load.length and load.length <= (ours.length or 0)]
    stops = tuple(sorted({load.length for load in candidates if load.length and load.length != ours.length}))
    digests = _scan(file._replace(start=0), encoding, stops)[2]
    found = [
        (load, digests[load.length][1]) for load in candidates if load.length and digests[load.length][0] == load.digest
    ]
    _starts_of(ours.digest).update(load.digest for load, _ in found)
    return found


def _is_in_place(load: Load, encoding: str) -> bool:
    """Whether a load's own file starts with its content now."""
    homes = [] if is_web(load.url) else list_files(load.url, required=False)
    return any(_covering(home, [load], encoding) for home in homes if home.url == load.url)


def taken(files: Sequence[File], loads: Sequence[Load], encoding: str, copies: bool = False) -> list[int]:
    """For each file, how many bytes of its content the loads cover. With `copies`, they cover a whole copy too."""
    unchanged = {(load.url, load.size, load.modified) for load in loads if load.modified}
    by_head: dict[str | None, list[Load]] = {}
    for load in loads:
        by_head.setdefault(load.head, []).append(load)
    is_in_place = cache(partial(_is_in_place, encoding=encoding))

    def amount_of(file: File) -> int:
        seen = glance(file)
        if (seen.url, seen.size, seen.modified) in unchanged:
            return ALL
        if not by_head.keys() - {None}:
            return 0
        ours = identify(file, encoding)
        alike = by_head.get(ours.head, [])
        longer = (load for load in alike if load.url == ours.url and (load.length or 0) > (ours.length or 0))
        if any(map(is_in_place, longer)):  # another run has gone past where this one stops
            return ALL
        # If a load's own file still holds its content, another file with the same bytes is a new one.
        return max(
            (
                amount
                for load, amount in _covering(file, alike, encoding)
                if load.url == ours.url or (copies and amount == ALL) or not is_in_place(load)
            ),
            default=0,
        )

    return [*map(amount_of, files)]


def is_same_file(own: Load, rival: Load) -> bool:
    """Two hosts may have different files of one name and first line. In doubt, they are the same."""
    try:
        return _is_in_place(rival, "utf-8") or not _is_in_place(own, "utf-8")
    except FileError:
        return True


def without_unfinished_line(file: File, encoding: str) -> File:
    """A last line with no end, in a local file that has just been written to, waits for the next run."""
    if (
        not file.size
        or not file.modified
        or not is_local(file.url)
        or time.time() - file.modified.timestamp() > STILL_WRITTEN_SECONDS
    ):
        return file
    with text.content(file) as stream:
        if not text.Text(file, stream, encoding).stored_as_is:
            return file
        start = stream.seek(max(0, file.size - (1 << 20)))
        end = start + stream.read(file.size - start).rfind(b"\n") + 1
    return file if end == file.size or end == start > 0 else file._replace(end=end)


def together(old: Sequence[Load], new: Sequence[Load]) -> list[Load]:
    """Both, without the old loads that a new one continues."""
    files = [load for load in new if load.start is None]
    latest = {(load.url, load.writer): load for load in files}
    again = set(files)
    return [
        *(
            load
            for load in old
            if load.start is None
            and load not in again
            and not ((rival := latest.get((load.url, load.writer))) and continues(rival, load))
        ),
        *files,
        *joined(load for load in (*old, *new) if load.start is not None),
    ]
