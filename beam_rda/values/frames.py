"""Frames of differing columns and types, brought to one schema."""

from collections.abc import Iterable, Mapping

import polars as pl

from beam_rda.values.python import from_python, to_python
from beam_rda.values.text import as_json
from beam_rda.values.types import MIXED, Findings, final_schema, inner_type, is_mixed, merge_findings, survey


def survey_frame(frame: pl.DataFrame) -> Findings:
    return {series.name: survey(series) for series in frame}


def convert(series: pl.Series, dtype: pl.DataType) -> pl.Series:
    """The same values in a type that a survey of them allows."""
    if series.dtype == dtype:
        return series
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
    return pl.DataFrame(columns, height=frame.height)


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


def from_outside(frame: pl.DataFrame) -> pl.DataFrame:
    """A frame from Parquet, Arrow or pandas, with the types that are used inside."""
    return conform(frame, {name: inner_type(dtype) for name, dtype in frame.schema.items()})
