"""128-bit digests of rows, for grouping. Only `text_digest` is ever stored, and so must never change."""

from collections.abc import Sequence

import polars as pl
import polars_hash

from beam_rda.values.columns import find
from beam_rda.values.text import as_json, without_zeros
from beam_rda.values.types import is_mixed


def comparable(values: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """The values in a form that is equal where they are, in whichever type a batch holds them."""
    if is_mixed(dtype):
        return without_zeros(values.ext.storage())
    return as_json(values, dtype) if dtype.is_nested() else values


def digest(frame: pl.DataFrame, names: Sequence[str]) -> pl.Series:
    """A digest of these columns, for frames of one schema."""
    columns = (find(frame.schema, name) for name in names)
    keys = [comparable(column.values, column.dtype).alias(str(at)) for at, column in enumerate(columns)]
    if not keys:
        return pl.zeros(frame.height, pl.UInt128, eager=True)
    return frame.select(keys).select(polars_hash.hash_rows(pl.all()).nchash.xxh3_128()).to_series()


def text_digest(texts: pl.Series) -> pl.Series:
    return texts.to_frame("text").select(polars_hash.col("text").nchash.xxh3_128()).to_series()


def shares(digests: pl.Series, count: int) -> pl.Series:
    """Which of `count` partitions each belongs to."""
    return digests.to_frame().select(pl.first().cast(pl.UInt32, wrap_numerical=True).fill_null(0) % count).to_series()
