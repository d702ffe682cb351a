"""The element that flows between bots: a frame whose rows know their order and origin."""

import dataclasses
import datetime as dt
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import polars as pl

from beam_rda.values import frames, hidden, packing
from beam_rda.values.columns import col, pick, visible
from beam_rda.values.repeats import constant
from beam_rda.values.sorting import sorted_by

Lineage = Mapping[str, tuple[str, ...]]


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Batch:
    """Rows of one window, sorted by their order key. Apply `ToRows` to get plain dicts."""

    frame: pl.DataFrame
    lineage: Lineage = dataclasses.field(default_factory=dict)
    """For each column that was cut out of others, those others, which masking must scrub too. An entry with the
    hidden prefix names the kind of thing that the column holds."""
    open: bool = False
    """The schema could not be settled, so a column that this batch lacks is null here."""
    closing: bool = False
    """True of exactly one batch of a bounded, unwindowed collection, which is there even if no row is."""
    place: int | None = None
    """Batches whose places differ by one are neighbours in row order."""
    window: tuple[dt.datetime, dt.datetime] | None = None
    skipped: bool = False
    """A step has called off the rest of the block, so no row is added and nothing is published."""

    def but(self, frame: pl.DataFrame | None = None, **changes: Any) -> "Batch":
        return dataclasses.replace(self, frame=self.frame if frame is None else frame, **changes)

    def part(self, start: int, end: int) -> "Batch":
        return self.but(self.frame.slice(start, end - start), closing=self.closing and not start, place=None)

    def __repr__(self) -> str:
        return f"<Batch of {self.frame.height} rows: {', '.join(visible(self.frame))}>"

    def __reduce__(self) -> tuple[Any, ...]:
        frame, recipe = packing.packed(self.frame)
        packing.write(frame, buffer := io.BytesIO())
        return _thawed, (buffer.getvalue(), recipe, self.facts())

    def facts(self) -> dict[str, Any]:
        """All but the rows."""
        return {name: value for name, value in vars(self).items() if name != "frame"}


def _thawed(data: bytes, recipe: packing.Recipe, facts: dict[str, Any]) -> Batch:
    return Batch(packing.unpacked(packing.read(data), recipe), **facts)


def order_columns(frame: pl.DataFrame) -> list[str]:
    return sorted((name for name in frame.columns if name.startswith(hidden.ORDER)), key=lambda name: (len(name), name))


def user_columns(frame: pl.DataFrame) -> pl.DataFrame:
    return pick(frame, visible(frame))


def only(frame: pl.DataFrame, columns: Iterable[pl.Expr | str]) -> pl.DataFrame:
    """These columns, and the hidden ones."""
    kept = set(frame.columns).difference(visible(frame))
    wanted = (col(column) if isinstance(column, str) else column for column in columns)
    return frame.select(*wanted, *(name for name in frame.columns if name in kept))


def ordered(frame: pl.DataFrame, segment: int, part: int = 0, start: int = 0) -> pl.DataFrame:
    """The rows under a new order key. `segment` is the number of the step that sets it."""
    key = {
        f"{hidden.ORDER}0": constant(segment << 32 | part, pl.UInt64(), frame.height),
        f"{hidden.ORDER}1": pl.int_range(start, start + frame.height, dtype=pl.UInt64, eager=True),
    }
    return pl.DataFrame([*frame.drop(order_columns(frame)), *(series.alias(name) for name, series in key.items())])


def rekeyed(frame: pl.DataFrame, segment: int, part: int = 0) -> pl.DataFrame:
    """The rows in the same order, placed among those of other inputs by `segment` and `part`."""
    deeper = {name: f"{hidden.ORDER}{at + 1}" for at, name in enumerate(order_columns(frame))}
    return frame.rename(deeper).with_columns(pl.lit(segment << 32 | part, pl.UInt64).alias(f"{hidden.ORDER}0"))


def in_order(frame: pl.DataFrame) -> pl.DataFrame:
    return sorted_by(frame, pick(frame, order_columns(frame)))


def first_key(frame: pl.DataFrame, row: int = 0) -> tuple[int, ...]:
    """The order key of a row, by default the first. An empty frame's sorts first."""
    return tuple(frame[name][row] or 0 for name in order_columns(frame)) if frame.height else ()


def stacked(batches: Sequence[Batch]) -> Batch:
    """One batch below another, whether or not that is their rows' order."""
    if len(batches) == 1:
        return batches[0]
    return batches[0].but(
        frames.stack(batch.frame for batch in batches),
        lineage={name: sources for batch in batches for name, sources in batch.lineage.items()},
        closing=any(batch.closing for batch in batches),
        place=None,
    )


def merged(batches: Iterable[Batch]) -> Batch:
    """One batch of all these rows."""
    every = sorted(batches, key=lambda batch: first_key(batch.frame))
    spans = [(first_key(batch.frame), first_key(batch.frame, -1)) for batch in every if batch.frame.height]
    batch = stacked(every)
    overlap = any(before[1] > after[0] for before, after in pairwise(spans))
    return batch.but(in_order(batch.frame)) if overlap else batch


def neighbours_joined(batches: Iterable[Batch]) -> Iterator[Batch]:
    """One batch for each run of batches that follow one another."""
    runs: list[list[Batch]] = []
    for batch in batches:
        if runs and batch.place is not None and runs[-1][-1].place == batch.place - 1:
            runs[-1].append(batch)
        else:
            runs.append([batch])
    return map(merged, runs)
