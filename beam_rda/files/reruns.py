"""What a sink that appends may skip, because an earlier run has already saved it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from beam_rda.core.loads import Load, joined
from beam_rda.core.run import Rows
from beam_rda.core.storage import File, shown
from beam_rda.errors import FileError
from beam_rda.files import identity
from beam_rda.values import hidden


@dataclass(frozen=True)
class Input:
    """What a sink is given. `writer` tells apart the steps of one pipeline that write to one place."""

    files: tuple[File, ...]
    encoding: str
    load_id: str | None
    writer: int
    ranges: tuple[Load, ...] = ()

    @classmethod
    def of(cls, rows: Rows, load_id: str | None, writer: int, is_chunk: bool = False) -> "Input":
        ranges = tuple(replace(load, writer=writer) for load in rows.ranges)
        return cls(
            () if load_id and not is_chunk else rows.files, rows.encoding, load_id, writer, () if load_id else ranges
        )

    def loads(self, by_content: bool) -> list[Load]:
        every = identity.identify_all(self.files, self.encoding) if by_content else [*map(identity.glance, self.files)]
        every += [load for load in self.ranges if load.start != load.length]
        named = [Load(f"load_id:{self.load_id}")] if self.load_id else []
        return [replace(load, writer=self.writer) for load in (*named, *every)]

    def saved(self, stored: Sequence[Load], copies: bool = False) -> "Saved":
        """With `copies`, a file is saved if one with the same content is, wherever that lies."""
        ours = [load for load in stored if load.writer == self.writer]
        if self.load_id and (not self.files or self.loads(False)[0] in ours):
            return Saved({}, self.loads(False)[0] in ours)
        if self.ranges:
            taken = [load for load in ours if any(each.overlaps(load) for each in self.ranges)]
            return Saved({}, bool(taken) and joined([*taken, *self.loads(False)]) == joined(taken), taken)
        of_files = [load for load in ours if load.start is None]
        amounts = identity.taken(self.files, of_files, self.encoding, copies) if ours else []
        covered = {
            shown(file.url): amount for file, amount in zip(self.files, amounts, strict=False) if amount > file.start
        }
        is_all = bool(amounts) and all(amount == identity.ALL for amount in amounts)
        if self.load_id and covered and not is_all:
            raise FileError(
                f"{min(covered)}: this loop has appended part of its input before, and those rows may now fall in "
                "other turns. Read with new_only, or give a load_id."
            )
        return Saved(covered, is_all)

    def saved_to(self, stored: Sequence[Load]) -> dict[str, int]:
        """If a run saved the start of this stream input and did not commit: where it ended in each partition."""
        ends = {
            each.url: min(load.length or 0, each.length or 0)
            for each in self.ranges
            for load in stored
            if each.overlaps(load) and (load.start or 0) <= (each.start or 0)
        }
        every = {each.url: ends.get(each.url, each.start or 0) for each in self.ranges}
        return every if ends and every != {each.url: each.length for each in self.ranges} else {}

    def covers(self, stored: Sequence[Load]) -> bool:
        """Whether all that is stored came from this input."""
        if self.load_id or not self.files:
            named = {load for load in stored if load.size is None}
            return bool(self.load_id) and named == set(self.loads(False)[:1])
        return bool(stored) and all(
            any(identity.taken(self.files, [load], self.encoding)) or load.length == 0 for load in stored
        )


@dataclass(frozen=True)
class Saved:
    offsets: dict[str, int]
    """For each source, the offset before which its rows are saved."""
    everything: bool
    messages: Sequence[Load] = ()
    """What is saved of a stream's partitions."""

    def left(self, frame: pl.DataFrame) -> pl.DataFrame:
        if self.everything or frame.is_empty():
            return frame.clear()
        if not self.offsets and not self.messages:
            return frame
        if not has_origins(frame):
            raise FileError(
                "Part of the input was appended before, and these rows sum up the whole of it. "
                "Use mode = 'replace', or give a load_id."
            )
        for load in self.messages:
            held = pl.Series(load.holds(frame[hidden.OFFSET].cast(pl.Int64).to_numpy()))
            frame = frame.filter(~held | (frame[hidden.SOURCE] != load.url))
        reached = frame[hidden.SOURCE].replace_strict(self.offsets, default=0, return_dtype=pl.UInt64)
        return frame.filter(frame[hidden.OFFSET] >= reached)


def has_origins(frame: pl.DataFrame) -> bool:
    return hidden.SOURCE in frame.columns and not frame[hidden.SOURCE].has_nulls()
