"""Putting batches in order across workers: by their order key, or by a new sort key."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

import apache_beam as beam
import polars as pl

from beam_rda.core import barrier
from beam_rda.core.barrier import Parcel
from beam_rda.core.batch import Batch, first_key, merged, order_columns
from beam_rda.core.run import Rows
from beam_rda.core.spill import Spill
from beam_rda.core.step import Step
from beam_rda.values import frames
from beam_rda.values.columns import HIDDEN, find
from beam_rda.values.text import as_text
from beam_rda.values.types import Findings, final_schema, is_mixed, merge_findings

Keys = Callable[[Batch], pl.DataFrame]
"""Gives a batch's sort keys. Rows with equal keys fall in one range."""

_BATCHES_PER_RANGE = 6
_SAMPLES_PER_BATCH = 64
_MAX_SAMPLES = 32_768
_DESCENDING = " descending"
_BYTES = f"{HIDDEN}bytes"


def order_keys(batch: Batch) -> pl.DataFrame:
    return batch.frame.select(order_columns(batch.frame))


def sort_keys(frame: pl.DataFrame, names: Sequence[str], descending: Sequence[bool] = ()) -> pl.DataFrame:
    """What to sort by. Of values of mixed types, numbers come before all else. A key's name says its direction."""
    keys = []
    for at, name in enumerate(names):
        values, dtype, *_ = find(frame.schema, name)
        direction = _DESCENDING if descending and descending[at] else ""
        if is_mixed(dtype):
            number = values.ext.storage().cast(pl.Float64, strict=False)
            is_text = pl.when(values.is_not_null()).then(number.is_null())
            parts = [
                is_text,
                number,
                values.ext.storage().cast(pl.Int128, strict=False).fill_null(number.cast(pl.Int128, strict=False)),
                pl.when(is_text).then(as_text(values, dtype)),
            ]
        else:
            parts = [as_text(values, dtype) if dtype.is_nested() or dtype == pl.Null else values]
        keys += [part.alias(f"{at}.{number}{direction}") for number, part in enumerate(parts)]
    return frame.select(keys)


def sorting(keys: pl.DataFrame) -> pl.Series:
    """The positions of the rows in sorted order, nulls last."""
    flags = [name.endswith(_DESCENDING) for name in keys.columns]
    return keys.select(pl.arg_sort_by(keys.columns, descending=flags, nulls_last=True, maintain_order=True)).to_series()


def ranges(step: Step, rows: Rows, keys: Keys) -> Any:
    """The rows cut into ranges of their keys, each small enough for one worker, as (number, batch)."""
    size = step.batch_bytes * _BATCHES_PER_RANGE
    # Each held batch is cut into a piece for every range, so both are made large.
    holding = barrier.Bundling(step, barrier.size_of, size, lambda waiting, *_: [Parcel.of(step, merged(waiting))])
    held = barrier.untyped(rows.batches | "Hold for ranges" >> beam.ParDo(holding))
    if barrier.partition_count(step, rows) == 1 or not rows.bounded:  # a late pane would give a second set of bounds
        return barrier.gather(step, "One range", held | "To one range" >> beam.Map(lambda parcel: (0, parcel)))

    def sample(batch: Batch) -> pl.DataFrame:
        with step.blamed():
            some = keys(batch.but(batch.frame.gather_every(batch.frame.height // _SAMPLES_PER_BATCH + 1)))
        return some.with_columns(pl.lit(barrier.size_of(batch) / max(some.height, 1)).alias(_BYTES))

    def thinned(samples: list[pl.DataFrame], size: float | None = None) -> pl.DataFrame:
        """One sample for each `size` bytes of rows."""
        every = frames.stack(samples)
        every = every[sorting(every.drop(_BYTES))]
        total = float(every[_BYTES].sum())
        share = (
            pl.col(_BYTES).cum_sum() // max(size or 1, total / (barrier.MAX_PARTITIONS if size else _MAX_SAMPLES))
        ).alias(HIDDEN)
        return (
            every.with_columns(pl.col(_BYTES).sum().over(share), share)
            .unique(HIDDEN, keep="first", maintain_order=True)
            .drop(HIDDEN)
        )

    def scatter(parcel: Parcel, bounds: pl.DataFrame) -> Iterator[tuple[int, Parcel]]:
        batch = parcel.open(step)
        with step.blamed():
            numbers = _range_numbers(keys(batch), bounds)
        return ((number, Parcel.of(step, piece)) for number, piece in barrier.pieces(batch, numbers))

    samples = barrier.combine(
        step, "Sample", barrier.untyped(rows.batches | "Take samples" >> beam.Map(sample)), thinned
    )
    bounds = samples | "Bounds" >> beam.Map(lambda found: thinned([found], size).drop(_BYTES)[1:])
    return barrier.gather(
        step, "Ranges", held | "To ranges" >> beam.FlatMap(scatter, beam.pvalue.AsSingleton(barrier.untyped(bounds)))
    )


def in_ranges(step: Step, rows: Rows) -> Rows:
    """Rows that a shuffle has scattered, as batches that follow one another again."""
    return rows.but(ranges(step, rows, order_keys) | "In order" >> beam.Values()) if rows.bounded else rows


def _range_numbers(keys: pl.DataFrame, bounds: pl.DataFrame) -> pl.Series:
    """For each row, how many bounds are not after it."""
    positions = sorting(frames.stack([bounds, keys]))
    is_bound = positions < bounds.height
    numbers = pl.zeros(keys.height, pl.UInt32, eager=True)
    return numbers.scatter(positions.filter(~is_bound) - bounds.height, is_bound.cum_sum().filter(~is_bound))


class Spanned(NamedTuple):
    """A parcel, with the order keys of its first and last rows, and its columns."""

    first: tuple[int, ...]
    last: tuple[int, ...]
    findings: Findings
    window: Any
    parcel: Parcel


class Table(NamedTuple):
    """All the rows of one window, which can be read in order with little memory."""

    step: Step
    spans: list[Spanned]

    @property
    def schema(self) -> pl.Schema:
        return final_schema(merge_findings(span.findings for span in self.spans))

    def batches(self) -> Iterator[Batch]:
        schema, waiting, end = self.schema, list[Batch](), tuple[int, ...]()
        for span in self.spans:
            if end and span.first > end:
                yield merged(waiting)
                waiting = []
            batch = span.parcel.open(self.step)
            waiting.append(batch.but(frames.conform(batch.frame, schema)))
            end = max(end, span.last)
        yield merged(waiting)


def in_one_place(step: Step, rows: Rows) -> Any:
    """For each window, a pair whose second item is all its spans."""
    barrier.require_an_end(rows)
    return barrier.group("Whole table", rows.batches | "Hold in order" >> beam.Map(partial(spanned, step)))


def tables(step: Step, rows: Rows) -> Any:
    """One Table for each window."""
    return barrier.untyped(in_one_place(step, rows) | "Table" >> beam.MapTuple(partial(_table, step)))


def through_disk(
    step: Step, use: Callable[[Table], Iterable[Any]], pair: tuple[int, Iterable[Spanned]]
) -> Iterator[Any]:
    """What `use` gives for a window's Table. A cluster's worker keeps the rows on its own disk meanwhile."""
    spill = Spill()

    def kept(span: Spanned) -> Spanned:
        batch = span.parcel.content
        return span._replace(parcel=Parcel(partial(spill.get, spill.put(batch)))) if isinstance(batch, Batch) else span

    with closing(spill):
        yield from use(_table(step, 0, map(kept, pair[1])))


def spanned(step: Step, batch: Batch) -> tuple[int, Spanned]:
    frame = batch.frame
    return 0, Spanned(
        first_key(frame), first_key(frame, -1), frames.survey_frame(frame), batch.window, Parcel.of(step, batch)
    )


def _table(step: Step, _: int, spans: Iterable[Spanned]) -> Table:
    return Table(step, sorted(spans, key=lambda span: span.first))
