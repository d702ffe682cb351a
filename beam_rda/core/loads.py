"""The identity of input that has been taken, by which a rerun is told from new work."""

import base64
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

Offsets = np.ndarray[Any, np.dtype[np.int64]]


@dataclass(frozen=True)
class Load:
    """The first `length` bytes of a file's content, after any decompression. Or, with only a `url`, a `load_id`.

    Or, with a `start`, the messages of a stream's partition from there to `length`. Then `head` tells the stream from
    an earlier one of the same name.
    """

    url: str
    size: int | None = None
    modified: str | None = None
    length: int | None = None
    head: str | None = None
    """SHA-256 of the first line, which finds the loads that a renamed file may be."""
    digest: str | None = None
    """SHA-256 of the `length` bytes."""
    writer: int = 0
    """Which of one pipeline's steps that write to this place took it."""
    start: int | None = None
    taken: str | None = None
    """If not all those messages were taken: a bit for each, deflated, in base64."""

    @classmethod
    def of_messages(cls, partition: "Load", offsets: Offsets) -> "Load":
        """These messages of a partition."""
        start, end = int(offsets.min()), int(offsets.max()) + 1
        bits = np.zeros(end - start, bool)
        bits[offsets - start] = True
        taken = None if bits.all() else base64.b64encode(zlib.compress(np.packbits(bits).tobytes())).decode()
        return replace(partition, start=start, length=end, taken=taken)

    def holds(self, offsets: Offsets) -> Any:
        """For each of its partition's messages, whether it was taken."""
        start = self.start or 0
        inside = (offsets >= start) & (offsets < (self.length or 0))
        if self.taken:
            bits = np.unpackbits(np.frombuffer(zlib.decompress(base64.b64decode(self.taken)), np.uint8))
            inside[inside] = bits[offsets[inside] - start]
        return inside

    def beside(self, other: "Load") -> bool:
        """Both are of the same partition, and were taken by the same step."""
        return self.start is not None and (self.url, self.head, self.writer) == (other.url, other.head, other.writer)

    def overlaps(self, other: "Load") -> bool:
        return self.beside(other) and max(self.start or 0, other.start or 0) < min(self.length or 0, other.length or 0)


def overtaken(
    ours: list[Load], seen: list[Load], stored: list[Load], is_same: Callable[[Load, Load], bool] = lambda *_: True
) -> bool:
    """Whether some of our input has been stored since we looked, perhaps when its file was longer or shorter.

    `is_same` may tell our file from a rival's of the same name and first line.
    """
    growing = {(load.url, load.head, load.writer): load for load in ours if load.digest and load.length}
    for rival in set(stored) - set(seen):
        if (own := growing.get((rival.url, rival.head, rival.writer))) and is_same(own, rival):
            return True
    files, ranges = set(ours), [load for load in ours if load.start is not None]

    def shared(loads: list[Load]) -> set[Load]:
        return {load for load in loads if load.start is None and load in files} | {
            replace(load, start=max(load.start or 0, each.start or 0), length=min(load.length or 0, each.length or 0))
            for load in loads
            for each in ranges
            if each.overlaps(load)
        }

    return bool(shared(stored) - shared(seen))


def joined(ranges: Iterable[Load]) -> list[Load]:
    """The same messages in as few loads as will hold them."""
    result: list[Load] = []
    for load in sorted(ranges, key=lambda load: (load.url, load.head or "", load.writer, load.start)):
        last = result[-1] if result else None
        if last and last.beside(load) and not (last.taken or load.taken) and (load.start or 0) <= (last.length or 0):
            result[-1] = replace(last, length=max(last.length or 0, load.length or 0))
        else:
            result.append(load)
    return result
