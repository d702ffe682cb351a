"""Doing costly work once for each distinct value of a column."""

from collections.abc import Callable
from typing import Any

import polars as pl
import pyarrow as pa

_SAMPLE = 2048


def repeats_much(values: pl.Series) -> bool:
    """Going by the first rows."""
    return len(values) > _SAMPLE and values.head(_SAMPLE).n_unique() <= _SAMPLE // 3


def distinct_values(values: pl.Series) -> tuple[pl.Series, pl.Series | None]:
    """The distinct values and each row's place among them; or, if the first rows hardly repeat, the values alone."""
    if not repeats_much(values):
        return values, None
    encoded = values.rechunk().to_arrow(compat_level=pl.CompatLevel.newest()).dictionary_encode()
    return pl.Series(values.name, encoded.dictionary), pl.Series(encoded.indices).cast(pl.UInt32)


def once_each(values: pl.Series, work: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """`work(values)`, for work that treats each value apart and gives null for null."""
    distinct, places = distinct_values(values)
    return work(values) if places is None else work(distinct).gather(places)


def constant(value: Any, dtype: pl.DataType, count: int) -> pl.Series:
    """`pl.repeat` would wait its turn behind the other workers' queries."""
    return pl.Series([value], dtype=dtype).new_from_index(0, count)


def nulls(name: str, count: int) -> pl.Series:
    return pl.Series(name, pa.nulls(count))
