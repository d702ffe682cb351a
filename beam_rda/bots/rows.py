"""Bots that start, pick and order rows."""

import math
import secrets
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Annotated, Any, Literal

import apache_beam as beam
import numpy as np
import polars as pl
from pydantic import BeforeValidator, Field

from beam_rda.core import barrier, ordering
from beam_rda.core.batch import Batch, first_key, in_order, ordered
from beam_rda.core.bot import Bot
from beam_rda.core.parameters import Column, Columns, Constant, Count, lower, split
from beam_rda.core.run import Rows
from beam_rda.core.shapes import RowBot, TwoPassBot, WholeBot
from beam_rda.errors import LimitError, ParameterError
from beam_rda.values import frames
from beam_rda.values.columns import HIDDEN, find
from beam_rda.values.python import frame_of
from beam_rda.values.sorting import sort_keys
from beam_rda.values.types import WIDE_INT, common_type, final_type, survey

MAX_SAMPLE = 200_000_000


class Empty(Bot, name="dm:empty"):
    """Start a table with no rows and no columns, or clear the present one."""

    is_source = True
    example = "@dm:empty\n--> @dm:addrow  host = 'web1' & port = 443"

    def build(self, rows: Rows) -> Rows:
        return rows.but(self.each("Nothing", rows.batches, lambda _: [barrier.closing_batch(self.step)]), size=0)


class AddRow(Bot, name="dm:addrow"):
    """Append one row, to the table or to each window."""

    example = "*dm:filter  status = 404 GET host, status\n--> @dm:addrow  host = 'web9' & status = 200 & note = 'new'"

    pairs: Annotated[Mapping[Column, Constant], Field(min_length=1)]
    """`column = constant` pairs."""

    @cached_property
    def row(self) -> pl.DataFrame:
        return frame_of([self.pairs])

    def build(self, rows: Rows) -> Rows:
        barrier.require_an_end(rows)
        batches = rows.batches
        if not rows.bounded:
            batches = barrier.panes(self.step, batches) | "Close" >> beam.Map(lambda batch: batch.but(closing=True))
        elif rows.windowed:
            empties = batches | "Empty" >> beam.Map(lambda batch: batch.but(batch.frame.clear(), closing=True))
            batches = (
                batches,
                rows.but(barrier.combine(self.step, "Per window", empties, lambda some: some[0])).batches,
            ) | beam.Flatten()
        rows = rows.but(self.each("Append", batches, self._appended))
        # Whether integers can join a float depends on all their values.
        return barrier.settle(self.step, rows) if pl.Float64 in self.row.dtypes else rows

    def _appended(self, batch: Batch) -> Iterator[Batch]:
        schema = dict(batch.frame.schema)
        for series in self.row:
            old = schema.get(series.name, pl.Null())
            if not (old == pl.Int64 and series.dtype == pl.Float64):
                schema[series.name] = final_type(common_type(WIDE_INT if old == pl.Int64 else old, survey(series)))
        schema = dict(sorted(schema.items(), key=lambda item: item[0].startswith(HIDDEN)))
        added = batch.closing and not batch.skipped
        self.step.count(in_=batch.frame.height, added=added, out=batch.frame.height + added)
        batch = batch.but(frames.conform(batch.frame, schema), open=not self.step.bounded or batch.skipped)
        yield batch.but(closing=False) if added else batch
        if added:
            schema |= {
                name: dtype
                for name, dtype in self.row.schema.items()
                if dtype == pl.Float64 and schema[name] == pl.Int64
            }
            yield batch.but(
                frames.conform(ordered(self.row, self.step.number), schema), closing=batch.window is None, place=None
            )


class Head(WholeBot, name="dm:head"):
    """Keep the first rows."""

    example = "@dm:head  n = 2"

    n: Count = 10

    def partial(self, frame: pl.DataFrame) -> pl.DataFrame:
        return frame.head(self.n)

    def merge(self, partials: list[pl.DataFrame]) -> pl.DataFrame:
        return self.partial(in_order(frames.stack(partials)))

    def finish(self, merged: pl.DataFrame) -> pl.DataFrame:
        return merged


class Tail(Head, name="dm:tail"):
    """Keep the last rows."""

    example = "@dm:tail  n = 2"

    def partial(self, frame: pl.DataFrame) -> pl.DataFrame:
        return frame.tail(self.n)


class Sample(TwoPassBot, name="dm:sample"):
    """Keep rows chosen at random, in their order."""

    multiplies = True
    example = "@dm:sample  n = 3 & seed = 1"

    n: Annotated[float, Field(ge=0, le=MAX_SAMPLE)]
    """Exactly so many rows, or all if there are fewer. Below 1, that fraction of the rows, rounded."""
    replace: bool = False
    """A row may be chosen several times, so that more may go out than came in."""
    seed: Count | None = None
    """The same seed chooses the same rows of the same input."""

    def check(self) -> None:
        if self.n > 1 and self.n % 1:
            raise ParameterError("n must be a whole number, or a fraction below 1.", "n")

    def build(self, rows: Rows) -> Rows:
        placed = rows.batches | "Name batches" >> beam.Map(
            lambda batch: batch.but(place=batch.place or secrets.randbits(62))
        )
        return super().build(rows.but(placed))

    def partial(self, frame: pl.DataFrame) -> list[Any]:
        return [(first_key(frame), self.batch.place, frame.height)]

    def merge(self, partials: list[list[Any]]) -> list[Any]:
        return [each for partial in partials for each in partial]

    def finish(self, merged: list[Any]) -> dict[int, Any]:
        """For each batch, the positions to keep."""
        _, places, heights = zip(*sorted(merged), strict=True)
        total, starts = sum(heights), np.cumsum([0, *heights])
        count = (
            math.floor(self.n * total + 0.5)
            if self.n < 1
            else int(self.n)
            if self.replace and total
            else min(int(self.n), total)
        )
        if count > MAX_SAMPLE:
            raise LimitError(f"A sample holds at most {MAX_SAMPLE:,} rows.")
        chosen = np.sort(np.random.default_rng(self.seed).choice(total, count, self.replace, shuffle=False))
        pieces = np.split(chosen, np.searchsorted(chosen, starts[1:-1]))
        return {place: piece - start for place, piece, start in zip(places, pieces, starts, strict=False)}

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        return frame[pl.Series(self.side[self.batch.place], dtype=pl.UInt32)]


Direction = Annotated[Literal["asc", "ascending", "desc", "descending"], lower]


class Sort(Bot, name="dm:sort"):
    """Sort the whole input. The sort is stable, and nulls come last."""

    example = "@dm:sort  columns = 'status,bytes' & order = 'desc'"

    columns: Columns
    order: Annotated[list[Direction], BeforeValidator(split)] = ["asc"]  # noqa: RUF012
    """One for all the columns, or one for each."""

    def check(self) -> None:
        if len(self.order) not in (1, len(self.columns)):
            raise ParameterError("Give one order, or as many as there are columns.", "order")

    def build(self, rows: Rows) -> Rows:
        barrier.require_an_end(rows)

        def keys(batch: Batch) -> pl.DataFrame:
            return self.on(batch, lambda frame: sort_keys(frame, self.columns, descending)).hstack(
                ordering.order_keys(batch)
            )

        def renumbered(numbered: tuple[int, Batch]) -> Iterator[Batch]:
            number, batch = numbered
            self.step.count(in_=batch.frame.height, out=batch.frame.height)
            yield batch.but(ordered(batch.frame, self.step.number, number))

        descending = [order.startswith("desc") for order in self.order] * (len(self.columns) // len(self.order))
        return rows.but(self.each("Sort", ordering.ranges(self.step, rows, keys), renumbered))


class DropNull(RowBot, name="dm:dropnull"):
    """Drop rows that have a null in any of the columns."""

    example = "@dm:dropnull  columns = 'user,bytes'"

    columns: Columns

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        return frame.filter(find(frame.schema, name).values.is_not_null() for name in self.columns)
