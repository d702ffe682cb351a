"""Filtering and counting a search's rows here, where the lake cannot do it."""

from collections.abc import Iterable

import polars as pl

from beam_rda.errors import LimitError, RowError
from beam_rda.hub.lake import Search
from beam_rda.languages import cfxql
from beam_rda.values import hidden

_MOST_VALUES = 1_000_000


def matches(search: Search, frame: pl.DataFrame) -> pl.Series:
    scope = cfxql.Scope(frame, search.now)
    wanted = scope.matches(search.query)
    if wanted.has_nulls():
        bad = scope.flag(frame, wanted.is_null()).drop_nulls(hidden.ERROR).row(0, named=True)
        raise RowError(f"{search.table}: column {bad[hidden.ERROR_COLUMN]!r}: {bad[hidden.ERROR]}.")
    return wanted


def binned(frame: pl.DataFrame, when: str | None, bin: int) -> dict[int | None, int]:
    """The counts of a Page."""
    if when is None:
        return {None: frame.height}
    return dict((frame[when].dt.epoch("us") // bin).alias("bin").value_counts().rows())


def commonest(frames: Iterable[pl.DataFrame], name: str, dtype: pl.DataType, most: int) -> pl.DataFrame:
    counts = pl.DataFrame(schema={"value": dtype, "count": pl.Int64})
    for frame in frames:
        more = frame[name].alias("value").value_counts().cast({"count": pl.Int64})
        counts = pl.concat([counts, more]).group_by("value").sum()
        if counts.height > _MOST_VALUES:
            raise LimitError(f"{name} has over {_MOST_VALUES:,} different values here.")
    return counts.sort("count", "value", descending=[True, False], nulls_last=True).head(most)


def out_of_time(seconds: float) -> LimitError:
    return LimitError(f"The search took over {seconds:g} seconds. Choose a shorter range of time.")
