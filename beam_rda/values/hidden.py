"""The hidden columns, in which each row carries its order, its origin and its error."""

import polars as pl

from beam_rda.values.columns import HIDDEN

ORDER = f"{HIDDEN}order_"
"""The prefix of the order key: UInt64 columns, numbered from 0, that are compared in turn."""

SOURCE = f"{HIDDEN}source"
"""String: the file or stream that the row came from."""

OFFSET = f"{HIDDEN}offset"
"""UInt64: the row's place in its source. It grows from row to row, however the source was split."""

LINE = f"{HIDDEN}line"
"""UInt64: the row's line or record number, from 1. Where it is absent or null, OFFSET counts bytes."""

ARRIVAL = f"{HIDDEN}arrival"
"""Timestamp: when the row's file was last changed, or else when the row entered the pipeline."""

EVENT_TIME = f"{HIDDEN}event_time"
"""Int64: the row's Beam timestamp, in microseconds."""

ERROR = f"{HIDDEN}error"
"""String: why the row cannot go on. It never quotes a value."""

RECORD = f"{HIDDEN}record"
"""String: the text of a record that could not be read."""

ERROR_COLUMN = f"{HIDDEN}error_column"
"""String: the column at fault, if one is."""


def flag(
    frame: pl.DataFrame, bad: pl.Expr | pl.Series, column: str | pl.Series | None, reason: str | pl.Series
) -> pl.DataFrame:
    """Mark rows as row errors. A row keeps the first error that it gets."""
    mask = (frame.select(bad).to_series() if isinstance(bad, pl.Expr) else bad).fill_null(False)
    if not mask.any():
        return frame
    if ERROR not in frame.columns:
        frame = frame.with_columns(pl.lit(None, pl.String).alias(name) for name in (ERROR, ERROR_COLUMN))
    fresh = pl.col(ERROR).is_null() & mask
    return frame.with_columns(
        pl.when(fresh).then(pl.lit(reason)).otherwise(ERROR).alias(ERROR),
        pl.when(fresh).then(pl.lit(column).cast(pl.String)).otherwise(ERROR_COLUMN).alias(ERROR_COLUMN),
    )
