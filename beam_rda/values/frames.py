"""Frames of differing columns and types, brought to one schema."""

from collections.abc import Iterable, Mapping
from typing import Any

import polars as pl

from beam_rda.values.python import from_python, to_python
from beam_rda.values.text import as_json, text_of
from beam_rda.values.types import (
    LOOSE,
    MIXED,
    Findings,
    covering_type,
    final_schema,
    inner_type,
    is_mixed,
    merge_findings,
    survey,
)


def survey_frame(frame: pl.DataFrame) -> Findings:
    return {series.name: survey(series) for series in frame}


def convert(series: pl.Series, dtype: pl.DataType) -> pl.Series:
    """The same values in a type that a survey of them allows."""
    if series.dtype == dtype:
        return series
    if series.dtype == LOOSE:
        return (
            series.ext.storage().ext.to(MIXED)
            if is_mixed(dtype)
            else series.ext.storage().str.strip_chars('"').cast(dtype)
        )
    if series.dtype == pl.Null:
        return pl.Series(series.name, [], dtype).clear(len(series))
    if is_mixed(dtype):
        text = series.to_frame().select(as_json(pl.first(), series.dtype).alias(series.name)).to_series()
        return text.ext.to(MIXED)
    if is_mixed(series.dtype):
        return from_python(series.name, to_python(series), dtype)
    return series.cast(dtype)


def conform(frame: pl.DataFrame, schema: Mapping[str, pl.DataType]) -> pl.DataFrame:
    """The frame with exactly these columns and types. An absent column is null."""
    if list(frame.schema.items()) == list(schema.items()):
        return frame
    present = {series.name: series for series in frame}
    columns = [
        convert(present[name], dtype) if name in present else pl.Series(name, [], dtype).clear(frame.height)
        for name, dtype in schema.items()
    ]
    return pl.DataFrame(columns or None, height=frame.height)


def stack(frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """One frame below another, whatever their columns and types."""
    pieces = list(frames)
    if not pieces:
        return pl.DataFrame()
    first = pieces[0].schema
    if any(piece.schema != first for piece in pieces[1:]):
        schema = final_schema(merge_findings(map(survey_frame, pieces)))
        pieces = [conform(piece, schema) for piece in pieces]
    return pl.concat(pieces)


def settled(frame: pl.DataFrame) -> pl.DataFrame:
    """The frame with the types that its own values need."""
    return conform(frame, final_schema(survey_frame(frame))) if LOOSE in frame.dtypes else frame


def as_spelt(frame: pl.DataFrame) -> pl.DataFrame:
    """For columns that are about to be given a type: integers beside floats stay integers."""
    return conform(frame, {name: MIXED if dtype == LOOSE else dtype for name, dtype in frame.schema.items()})


def interleave(*frames: pl.DataFrame, by: str) -> pl.DataFrame:
    """The rows of all the frames, sorted by a column. The types depend on the frames' types, not on their values."""
    schema: Findings = {}
    for frame in frames:
        for name, dtype in frame.schema.items():
            schema[name] = covering_type(schema.get(name, dtype), dtype)
    return pl.concat(conform(frame, schema) for frame in frames).sort(by, maintain_order=True)


def choose(wanted: pl.Series, values: pl.Series, others: pl.Series) -> pl.Series:
    """`values` where `wanted`, and else `others`, in a type that holds both."""
    dtype = covering_type(values.dtype, others.dtype)
    sides = [convert(side, dtype) for side in (values, others)]
    if is_mixed(dtype):
        return sides[0].ext.storage().zip_with(wanted, sides[1].ext.storage()).ext.to(MIXED)
    return sides[0].zip_with(wanted, sides[1])


def from_outside(frame: pl.DataFrame) -> pl.DataFrame:
    """A frame from Parquet, Arrow or pandas, with the types that are used inside."""
    return conform(frame, {name: inner_type(dtype) for name, dtype in frame.schema.items()})


def patched(frame: pl.DataFrame, places: pl.Series, rows: pl.DataFrame) -> pl.DataFrame:
    """The frame with these rows in these places."""
    if rows.is_empty():
        return frame
    index = pl.int_range(frame.height, eager=True)
    index.scatter(places, pl.int_range(frame.height, frame.height + rows.height, eager=True))
    return pl.concat([frame, rows])[index]


def filled(values: pl.Series, where: pl.Series, value: Any) -> pl.Series:
    """The values with a constant in some places. It takes the column's type if it can do so unchanged."""
    filler, dtype = from_python("", [value]), values.dtype
    if dtype == pl.String:
        filler = text_of(filler)
    elif (
        dtype.is_numeric()
        and not isinstance(value, bool)
        and not filler.dtype.is_nested()
        and not is_mixed(filler.dtype)
    ):
        number = text_of(filler).cast(pl.Float64, strict=False)
        same = (filler if filler.dtype.is_numeric() else number).cast(dtype, strict=False)
        filler = same if (same.cast(pl.Float64) == number)[0] else filler
    return choose(where, filler.new_from_index(0, len(values)), values)
