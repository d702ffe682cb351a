"""A bot that describes a table instead of changing it."""

from typing import Any

import polars as pl

from beam_rda.core.batch import user_columns
from beam_rda.core.shapes import WholeBot
from beam_rda.values.casts import TYPES
from beam_rda.values.text import blank_of
from beam_rda.values.types import covering_type, is_mixed

Tally = tuple[int, dict[str, tuple[pl.DataType, int, int]]]
"""How many rows there are, and for each column its type, its values, and how many of those are empty text."""


class Metadata(WholeBot, name="dm:metadata"):
    """Replace the rows with one for each column: its `type`, and its counts of `rows`, `nulls` and `empty` texts."""

    example = "*dm:filter  * GET host, user, bytes\n--> @dm:metadata"

    def partial(self, frame: pl.DataFrame) -> Tally:
        return frame.height, {
            each.name: (each.dtype, each.count(), int(blank_of(each).sum()) - each.null_count())
            for each in user_columns(frame)
        }

    def merge(self, partials: list[Tally]) -> Tally:
        columns: dict[str, tuple[pl.DataType, int, int]] = {}
        for name, (dtype, values, empty) in (item for _, tally in partials for item in tally.items()):
            known, more_values, more_empty = columns.get(name, (dtype, 0, 0))
            columns[name] = covering_type(known, dtype), values + more_values, empty + more_empty
        return sum(rows for rows, _ in partials), columns

    def finish(self, merged: Tally) -> pl.DataFrame:
        rows, columns = merged
        return pl.DataFrame(
            [(name, _called(dtype), rows, rows - values, empty) for name, (dtype, values, empty) in columns.items()],
            {"column": pl.String, "type": pl.String, "rows": pl.Int64, "nulls": pl.Int64, "empty": pl.Int64},
            orient="row",
        )


def _called(dtype: pl.DataType) -> str:
    """As `dm:to-type` calls it, if it does."""
    if is_mixed(dtype):
        return "mixed"
    if dtype.is_integer() or dtype.is_float():
        return "int" if dtype.is_integer() else "float"
    names: dict[Any, str] = {kind.base_type(): name for name, kind in TYPES.items()}
    names |= {pl.Datetime: "timestamp", pl.Struct: "object", pl.Binary: "bytes"}
    return names.get(dtype.base_type(), dtype.base_type().__name__.lower())
