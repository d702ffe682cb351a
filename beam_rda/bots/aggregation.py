"""Bots that sum rows up."""

import datetime as dt
import math
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import apache_beam as beam
import polars as pl

from beam_rda.core import barrier, ordering
from beam_rda.core.batch import Batch, neighbours_joined, order_columns, ordered
from beam_rda.core.bot import Bot
from beam_rda.core.parameters import Column, Columns, Duration, lower
from beam_rda.core.run import Rows
from beam_rda.core.shapes import WholeBot, renamed
from beam_rda.errors import LimitError, ParameterError
from beam_rda.languages.times import timestamps
from beam_rda.languages.times.epoch import micros
from beam_rda.values import casts, frames
from beam_rda.values.columns import HIDDEN, get, visible
from beam_rda.values.digests import comparable
from beam_rda.values.sorting import sort_keys, sorting
from beam_rda.values.text import text_of
from beam_rda.values.types import TIMESTAMP, is_mixed

MAX_BINS = 10_000_000
_MICROSECOND = dt.timedelta(microseconds=1)
_BATCHES_SUMMED = 8
_DAY = 86_400_000_000
_TIME, _COUNT, _GROUP = (f"{HIDDEN}{name}" for name in ("time", "count", "group"))


def _keys(frame: pl.DataFrame, count: int) -> list[pl.Expr]:
    """The first columns, in a form to group by."""
    return [comparable(pl.nth(at), frame.dtypes[at]).alias(f"{_GROUP}{at}") for at in range(count)]


class Hist(WholeBot, name="dm:hist"):
    """Count rows by time, with a row for each empty bin too.

    Bins start at midnight UTC of the first day, or at the window's start.
    """

    example = "@dm:hist  timestamp = 'time' & interval = '5m'"

    timestamp: Column
    """Timestamps, date text, or numbers since the epoch. Rows without one are counted as `no_time`."""
    interval: Duration
    """Such as `30s`, `5m`, `1h` or `30d`."""

    @property
    def groups(self) -> list[str]:
        return getattr(self, "groupby", [])

    def check(self) -> None:
        if len({self.timestamp, "count", *self.groups}) < 2 + len(self.groups):
            raise ParameterError("The time, the groups and 'count' must be different columns.")

    def prepare(self, frame: pl.DataFrame) -> pl.DataFrame:
        frame, times = timestamps(frame, self.timestamp, self.step.now)
        return frame.with_columns(times.dt.epoch("us").alias(_TIME))

    def _window_start(self) -> int | None:
        return self.batch.window and micros(self.batch.window[0])

    def partial(self, frame: pl.DataFrame) -> pl.DataFrame:
        """The first day is not known yet, so count in the widest bins that fit any origin."""
        self.step.count(no_time=frame[_TIME].null_count())
        width = math.gcd(self.interval // _MICROSECOND, _DAY, self._window_start() or 0)
        rows = pl.DataFrame([*(get(frame, name) for name in self.groups), frame[_TIME] // width * width]).drop_nulls(
            _TIME
        )
        return self.merge([rows.with_columns(pl.lit(1, pl.Int64).alias(_COUNT))])

    def merge(self, partials: list[pl.DataFrame]) -> pl.DataFrame:
        counts = frames.stack(partials)
        labels = [pl.nth(at).first() for at in range(len(self.groups))]
        return counts.group_by(*_keys(counts, len(self.groups)), _TIME).agg(*labels, pl.col(_COUNT).sum())[
            counts.columns
        ]

    def finish(self, merged: pl.DataFrame) -> pl.DataFrame:
        width, time = self.interval // _MICROSECOND, pl.col(_TIME)
        merged = merged[sorting(sort_keys(merged, [*self.groups, _TIME]))]
        merged = merged.with_columns(
            (pl.struct(_keys(merged, len(self.groups))).rle_id() if self.groups else pl.lit(0)).alias(_GROUP)
        )
        scope = pl.lit(0) if getattr(self, "align", True) else pl.col(_GROUP)
        start = self._window_start()
        origin = time.min().over(scope) // _DAY * _DAY if start is None else pl.lit(start)
        merged = merged.with_columns(((time - origin) // width * width + origin).alias(_TIME))
        spans = merged.with_columns(
            time.min().over(scope).alias(f"{HIDDEN}first"), time.max().over(scope).alias(f"{HIDDEN}last")
        ).unique(_GROUP, keep="first", maintain_order=True)
        first, last = pl.col(f"{HIDDEN}first"), pl.col(f"{HIDDEN}last")
        if (total := spans.select(((last - first) // width + 1).sum()).item()) > MAX_BINS:
            raise LimitError(
                f"The histogram would have {total:,} bins, and the limit is {MAX_BINS:,}. "
                "Widen the interval, or filter the times."
            )
        bins = spans.drop(_COUNT).with_columns(pl.int_ranges(first, last + 1, width).alias(_TIME)).explode(_TIME)
        counted = bins.join(
            merged.group_by(_GROUP, _TIME).agg(pl.col(_COUNT).sum()), [_GROUP, _TIME], "left", maintain_order="left"
        )
        return pl.DataFrame(
            [
                counted[_TIME].cast(TIMESTAMP).alias(self.timestamp),
                counted[_COUNT].fill_null(0).alias("count"),
                *(counted[name] for name in self.groups),
            ]
        )


class HistGroupby(Hist, name="dm:hist-groupby"):
    """A histogram for each group, ordered by group and then by time."""

    example = "@dm:hist-groupby  timestamp = 'time' & interval = '10m' & groupby = 'host'"

    groupby: Columns
    align: bool = True
    """Give every group the same bins. Otherwise each has its own origin and range."""


class GroupBy(Bot, name="dm:groupby"):
    """One row for each key, in the keys' order, with every other column aggregated under its own name.

    Nulls are skipped.
    """

    example = "*dm:filter  * GET host, bytes\n--> @dm:groupby  columns = 'host' & agg = 'sum'"

    columns: Columns
    """A null key forms a group too."""
    agg: Annotated[Literal["count", "sum", "min", "max", "mean", "nunique", "first", "last"], lower] = "count"
    """If there is no other column, `count` gives the rows in a column of that name."""

    def build(self, rows: Rows) -> Rows:
        """Batches are summed up before the shuffle, so that a frequent key does not swamp one worker."""
        barrier.require_an_end(rows)
        self.columns = list(dict.fromkeys(self.columns))
        limit = self.step.batch_bytes * _BATCHES_SUMMED
        joining = barrier.Bundling(self.step, barrier.size_of, limit, lambda waiting, *_: neighbours_joined(waiting))
        joined = barrier.untyped(rows.batches | "Join" >> beam.ParDo(joining))
        partials = rows.but(self.each("Partial", joined, self._partial))
        ranges = ordering.ranges(self.step, partials, lambda batch: sort_keys(batch.frame, self.columns))
        return rows.but(self.each("Final", ranges, self._final))

    def _prepared(self, frame: pl.DataFrame) -> pl.DataFrame:
        keys = [get(frame, name) for name in self.columns]
        for name in (name for name in visible(frame) if name not in self.columns):
            dtype = frame.schema[name]
            if self.agg in ("sum", "mean") and not dtype.is_numeric():
                frame = casts.with_type(frame, name, "int" if dtype == pl.Boolean else "float")
            elif self.agg in ("min", "max") and (is_mixed(dtype) or dtype.is_nested()):
                frame = (
                    casts.with_type(frame, name, "float")
                    if is_mixed(dtype)
                    else frame.with_columns(text_of(frame[name]))
                )
        if self.agg == "count" and set(visible(frame)) <= set(self.columns) and "count" not in self.columns:
            frame = frame.with_columns(count=True)
        return pl.DataFrame([*keys, *(series for series in frame if series.name not in self.columns)])

    def _aggregated(self, frame: pl.DataFrame, how: Any, *more: pl.Expr) -> pl.DataFrame:
        count = len(self.columns)
        each = (
            pl.nth(at).first() if at < count else how(pl.nth(at), frame.dtypes[at])
            for at, name in enumerate(frame.columns)
            if not name.startswith(HIDDEN)
        )
        return (
            frame.group_by(_keys(frame, count), maintain_order=True)
            .agg(*each, *more)
            .drop(f"{_GROUP}{at}" for at in range(count))
        )

    def _partial(self, batch: Batch) -> Iterator[Any]:
        frame, rejects = self.sort_out(self.on(batch, self._prepared), batch.frame)
        self.step.count(in_=batch.frame.height, dropped=frame.height)
        kept = visible(frame) if self.agg in ("min", "max", "first", "last") else self.columns  # the rest are numbers
        yield batch.but(
            self._aggregated(frame, self._first_pass, pl.col(order_columns(frame)).first()),
            lineage=renamed(batch.lineage, [(name, name) for name in kept]),
            place=None,
        )
        yield from rejects

    def _first_pass(self, values: pl.Expr, dtype: pl.DataType) -> pl.Expr:
        if self.agg == "count":
            return values.count().cast(pl.Int64)
        if self.agg == "nunique":
            return comparable(values, dtype).drop_nulls().unique()
        if self.agg == "mean" or (self.agg == "sum" and not dtype.is_integer()):
            return values.drop_nulls().cast(
                pl.Float64 if self.agg == "mean" or dtype.is_float() else dtype
            )  # a sum of floats hangs on their order
        return values.cast(pl.Int128).sum() if self.agg == "sum" else getattr(values.drop_nulls(), self.agg)()

    def _second_pass(self, values: pl.Expr, dtype: pl.DataType) -> pl.Expr:
        if isinstance(dtype, pl.List) and self.agg in ("nunique", "sum", "mean"):
            items = values.explode().drop_nulls()
            return items.n_unique().cast(pl.Int64) if self.agg == "nunique" else items
        return values.sum() if self.agg in ("count", "sum") else getattr(values.drop_nulls(), self.agg)()

    def _final(self, numbered: tuple[int, Batch]) -> Iterator[Batch]:
        number, batch = numbered
        frame = self._aggregated(batch.frame, self._second_pass)
        for series in frame.get_columns()[len(self.columns) :] if self.agg in ("sum", "mean") else []:
            if isinstance(series.dtype, pl.List):
                series = series.list.sum() if self.agg == "sum" else series.list.mean()
            elif (series.cast(pl.Int64, strict=False)).has_nulls():
                raise LimitError(f"A sum of the column {series.name!r} does not fit in 64 bits. Make it a float first.")
            frame = frame.with_columns(series.cast(pl.Int64) if series.dtype == pl.Int128 else series)
        self.step.count(added=frame.height, out=frame.height)
        yield batch.but(ordered(frame, self.step.number, number))
