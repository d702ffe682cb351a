"""Putting batches in order across workers: by their order key, or by a new sort key."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import apache_beam as beam
import numpy as np
import polars as pl

from beam_rda.core import barrier
from beam_rda.core.barrier import Parcel
from beam_rda.core.batch import Batch, first_key, merged, order_columns, stacked
from beam_rda.core.run import Rows
from beam_rda.core.spill import Spill
from beam_rda.core.step import Step
from beam_rda.values import frames
from beam_rda.values.columns import HIDDEN, pick
from beam_rda.values.sorting import gathered, sorting
from beam_rda.values.types import Findings, final_schema, merge_findings

Keys = Callable[[Batch], pl.DataFrame]
"""Gives a batch's sort keys. Rows with equal keys fall in one range."""

_BATCHES_PER_RANGE = 6
_SAMPLES_PER_BATCH = 64
_MAX_SAMPLES = 32_768
_BYTES = f"{HIDDEN}bytes"


def order_keys(batch: Batch) -> pl.DataFrame:
    return pick(batch.frame, order_columns(batch.frame))


def ranges(step: Step, rows: Rows, keys: Keys) -> Any:
    """The rows cut into ranges of their keys, each small enough for one worker, as (number, batch).

    A range is sorted by the keys, and then by the rows' order. Each stretch of input is sorted before it is held, so
    that a range takes one slice of it, and no row is held twice.
    """
    size, count = step.batch_bytes * _BATCHES_PER_RANGE, barrier.partition_count(step, rows)

    def sort(batches: list[Batch]) -> tuple[Batch, pl.DataFrame]:
        batch = stacked(batches)
        with step.blamed():
            found = keys(batch)
        positions = sorting(found.with_columns(order_keys(batch)))
        return batch.but(gathered(batch.frame, positions), place=None), gathered(found, positions)

    def joined(label: str, scattered: Any) -> Any:
        return barrier.gather(step, label, scattered, lambda pieces: sort(list(pieces))[0])

    if count == 1 or not rows.bounded:  # a late pane would give a second set of bounds
        return joined("One range", rows.batches | "To one range" >> beam.Map(lambda batch: (0, Parcel.of(step, batch))))

    def hold(waiting: list[Batch], *_: Any) -> Iterator[tuple[Parcel, Parcel]]:
        batch, found = sort(waiting)
        yield Parcel.of(step, batch, slices=count * 2), Parcel.of(step, Batch(found))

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

    def scatter(held: tuple[Parcel, Parcel], bounds: pl.DataFrame) -> Iterator[tuple[int, Parcel]]:
        found = held[1].open(step).frame
        ends = [*_rows_before(found, bounds), found.height]
        for number, (start, end) in enumerate(pairwise([0, *ends])):
            if end > start or not (number or found.height):  # no rows still carry the schema
                yield number, held[0].part(start, end)

    stretches = rows.batches | "Hold for ranges" >> beam.ParDo(barrier.Bundling(step, barrier.size_of, size, hold))
    samples = barrier.combine(
        step, "Sample", barrier.untyped(rows.batches | "Take samples" >> beam.Map(sample)), thinned
    )
    bounds = samples | "Bounds" >> beam.Map(lambda found: thinned([found], size).drop(_BYTES)[1:])
    known = beam.pvalue.AsSingleton(barrier.untyped(bounds))
    return joined("Ranges", barrier.untyped(stretches) | "To ranges" >> beam.FlatMap(scatter, known))


def in_ranges(step: Step, rows: Rows) -> Rows:
    """Rows that a shuffle has scattered, as batches that follow one another again."""
    return rows.but(ranges(step, rows, order_keys) | "In order" >> beam.Values()) if rows.bounded else rows


def _rows_before(keys: pl.DataFrame, bounds: pl.DataFrame) -> list[int]:
    """For each bound, how many of the sorted keys are before it. Only the keys near a bound are compared with it."""

    def counts(places: Any) -> Any:
        is_bound = sorting(frames.stack([bounds, keys[places]])) < bounds.height
        return is_bound.arg_true().to_numpy() - np.arange(bounds.height)

    stride = math.isqrt(keys.height // (bounds.height + 1)) + 1
    ends = np.unique(counts(np.arange(0, keys.height, stride))) * stride
    near = (ends[:, None] + np.arange(-stride, 1)).ravel()
    near = np.unique(near[(near >= 0) & (near < keys.height)])
    return np.append(near, keys.height)[counts(near)].tolist()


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
