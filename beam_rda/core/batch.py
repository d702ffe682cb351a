"""The element that flows between bots: a frame whose rows know their order and origin."""

import dataclasses
import datetime as dt
import io
import pickle
from collections.abc import Iterable, Mapping
from typing import IO, Any

import apache_beam as beam
import polars as pl

from beam_rda.values import frames, hidden
from beam_rda.values.columns import col, pick, visible
from beam_rda.values.repeats import distinct_values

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

    def __repr__(self) -> str:
        return f"<Batch of {self.frame.height} rows: {', '.join(visible(self.frame))}>"

    def __reduce__(self) -> tuple[Any, ...]:
        buffer = io.BytesIO()
        facts = self.freeze(buffer)
        return thaw, (buffer.getvalue(), facts)

    def freeze(self, file: IO[bytes]) -> "Facts":
        """Write the rows, and give what else `thaw` needs.

        Text that repeats is written as numbers into a list of it.
        """
        columns, repeated = [], {}
        for series in self.frame:
            distinct, places = distinct_values(series) if series.dtype == pl.String else (series, None)
            if places is not None:
                repeated[series.name] = distinct
                series = places.alias(series.name).cast(pl.UInt16 if len(distinct) < 1 << 16 else pl.UInt32)
            columns.append(series)
        # The plain layout holds only these rows' text. With string views, a slice would write its whole frame's.
        pl.DataFrame(columns).write_ipc(file, compat_level=pl.CompatLevel.oldest())
        return {name: value for name, value in vars(self).items() if name != "frame"}, repeated


Facts = tuple[dict[str, Any], dict[str, pl.Series]]


def thaw(data: bytes, facts: Facts) -> Batch:
    fields, repeated = facts
    columns = (repeated[each.name].gather(each) if each.name in repeated else each for each in pl.read_ipc(data))
    return Batch(pl.DataFrame(columns), **fields)


class BatchCoder(beam.coders.Coder):
    def encode(self, value: Batch) -> bytes:
        return pickle.dumps(value)

    def decode(self, encoded: bytes) -> Batch:
        return pickle.loads(encoded)

    def estimate_size(self, value: Batch) -> int:
        """Beam asks this of a sample of elements on every edge, and would otherwise encode them."""
        return 16 * value.frame.height * value.frame.width

    def to_type_hint(self) -> type:
        return Batch


beam.coders.registry.register_coder(Batch, BatchCoder)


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
        f"{hidden.ORDER}0": pl.repeat(segment << 32 | part, frame.height, dtype=pl.UInt64, eager=True),
        f"{hidden.ORDER}1": pl.int_range(start, start + frame.height, dtype=pl.UInt64, eager=True),
    }
    return pl.DataFrame([*frame.drop(order_columns(frame)), *(series.alias(name) for name, series in key.items())])


def rekeyed(frame: pl.DataFrame, segment: int, part: int = 0) -> pl.DataFrame:
    """The rows in the same order, placed among those of other inputs by `segment` and `part`."""
    deeper = {name: f"{hidden.ORDER}{at + 1}" for at, name in enumerate(order_columns(frame))}
    return frame.rename(deeper).with_columns(pl.lit(segment << 32 | part, pl.UInt64).alias(f"{hidden.ORDER}0"))


def in_order(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.sort(order_columns(frame), maintain_order=True)


def first_key(frame: pl.DataFrame, row: int = 0) -> tuple[int, ...]:
    """The order key of a row, by default the first. An empty frame's sorts first."""
    return tuple(frame[name][row] or 0 for name in order_columns(frame)) if frame.height else ()


def merged(batches: Iterable[Batch]) -> Batch:
    """One batch of all these rows."""
    first, *others = every = sorted(batches, key=lambda batch: first_key(batch.frame))
    if not others:
        return first
    frame = frames.stack(batch.frame for batch in every)
    spans = [(first_key(batch.frame), first_key(batch.frame, -1)) for batch in every if batch.frame.height]
    overlap = any(before[1] > after[0] for before, after in zip(spans, spans[1:], strict=False))  # noqa: RUF007
    return first.but(
        in_order(frame) if overlap else frame,
        lineage={name: sources for batch in every for name, sources in batch.lineage.items()},
        closing=any(batch.closing for batch in every),
        place=None,
    )
