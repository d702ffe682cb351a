"""Telling, by content, how much of a file has been taken before, though it has since grown, moved or been
compressed."""

import hashlib
import time
from collections.abc import Sequence
from functools import cache, lru_cache

from beam_rda.core.loads import Load, joined
from beam_rda.core.storage import File, is_local, is_web, shown
from beam_rda.files.formats import text
from beam_rda.files.listing import list_files

ALL = 1 << 63
"""As an amount taken: the whole file, whatever its format."""

STILL_WRITTEN_SECONDS = 60


def glance(file: File) -> Load:
    """What is known of a file without reading it."""
    return Load(shown(file.url), file.size, file.modified.isoformat() if file.modified and file.end is None else None)


def identify(file: File, encoding: str) -> Load:
    seen = glance(file)
    head, length, digests = _scan(file._replace(start=0), encoding, ())
    return Load(seen.url, seen.size, seen.modified, length, head, digests[length][0])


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


def taken(files: Sequence[File], loads: Sequence[Load], encoding: str, copies: bool = False) -> list[int]:
    """For each file, how many bytes of its content the loads cover. With `copies`, they cover a whole copy too."""
    unchanged = {(load.url, load.size, load.modified) for load in loads if load.modified}
    by_head: dict[str | None, list[Load]] = {}
    for load in loads:
        by_head.setdefault(load.head, []).append(load)

    def covering(file: File) -> list[tuple[Load, int]]:
        ours = identify(file, encoding)
        candidates = [load for load in by_head.get(ours.head, []) if load.length and load.length <= (ours.length or 0)]
        stops = tuple(sorted({load.length for load in candidates if load.length and load.length != ours.length}))
        digests = _scan(file._replace(start=0), encoding, stops)[2]
        return [
            (load, digests[load.length][1])
            for load in candidates
            if load.length and digests[load.length][0] == load.digest
        ]

    seen = [glance(file) for file in files]
    is_same = [(each.url, each.size, each.modified) in unchanged for each in seen]
    covers = [
        [] if same or not by_head.keys() - {None} else covering(file) for file, same in zip(files, is_same, strict=True)
    ]

    @cache
    def has_moved(load: Load) -> bool:
        """If a load's own file still holds its content, another file with the same bytes is a new one."""
        homes = [] if is_web(load.url) else list_files(load.url, required=False)
        return not any(found == load for home in homes if home.url == load.url for found, _ in covering(home))

    def counts(load: Load, amount: int, url: str) -> bool:
        return load.url == url or (copies and amount == ALL) or has_moved(load)

    return [
        ALL if same else max((amount for load, amount in found if counts(load, amount, each.url)), default=0)
        for each, same, found in zip(seen, is_same, covers, strict=True)
    ]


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
    """Both, without the old loads that a longer one of the same file has overtaken."""
    files = [load for load in new if load.start is None]
    reach = {(load.url, load.head, load.writer): load.length or 0 for load in files}
    return [
        *(
            load
            for load in old
            if load.start is None
            and load not in files
            and not 0 < (load.length or 0) < reach.get((load.url, load.head, load.writer), 0)
        ),
        *files,
        *joined(load for load in (*old, *new) if load.start is not None),
    ]
