"""Frames in fewer bytes, for the while that they wait on a disk or cross a network. Nothing is stored this way."""

from typing import IO, NamedTuple

import polars as pl

from beam_rda.values.repeats import distinct_values, nulls

_FEW_ROWS = 2048
_NARROW = {8: pl.UInt8, 16: pl.UInt16, 32: pl.UInt32}


class _Steps(NamedTuple):
    """Whole numbers or times, as their distances from the least."""

    least: int
    dtype: pl.DataType


Recipe = dict[str, pl.Series | _Steps]
"""For each column that was packed: the values that its numbers stand for, or how to work them out."""


def packed(frame: pl.DataFrame) -> tuple[pl.DataFrame, Recipe]:
    """Any slice of the result can be unpacked by the recipe."""
    if frame.height <= _FEW_ROWS:
        return frame, {}
    pairs = [_packed(series) for series in frame]
    return pl.DataFrame(series for series, _ in pairs), {each.name: way for each, way in pairs if way is not None}


def _packed(series: pl.Series) -> tuple[pl.Series, pl.Series | _Steps | None]:
    dtype = series.dtype
    if dtype == pl.String:
        if series[0] == series[-1] and series.eq_missing(series[0]).all():
            return _constant(series)
        distinct, places = distinct_values(series)
        return (series, None) if places is None else (_narrowed(places, len(distinct)).alias(series.name), distinct)
    if dtype in (pl.Int64, pl.UInt64, pl.Datetime):
        numbers = series.to_physical()
        least, most = int(numbers.min() or 0), int(numbers.max() or 0)  # type: ignore[arg-type]
        if least == most and series.null_count() in (0, len(series)):
            return _constant(series)
        if most - least < 1 << max(_NARROW):
            return _narrowed(numbers - least, most - least), _Steps(least, dtype)
    return series, None


def _constant(series: pl.Series) -> tuple[pl.Series, pl.Series]:
    value = pl.Series([series[0]], dtype=pl.String) if series.dtype == pl.String else series[[0]]  # not a view
    return nulls(series.name, len(series)), value


def _narrowed(numbers: pl.Series, most: int) -> pl.Series:
    return numbers.cast(next(dtype for bits, dtype in _NARROW.items() if most < 1 << bits), wrap_numerical=True)


def unpacked(frame: pl.DataFrame, recipe: Recipe) -> pl.DataFrame:
    return pl.DataFrame(_unpacked(each, recipe.get(each.name)).alias(each.name) for each in frame) if recipe else frame


def _unpacked(series: pl.Series, way: pl.Series | _Steps | None) -> pl.Series:
    if way is None:
        return series
    if isinstance(way, _Steps):
        return (series.cast(pl.UInt64 if way.dtype == pl.UInt64 else pl.Int64) + way.least).cast(way.dtype)
    return way.new_from_index(0, len(series)) if series.dtype == pl.Null else way.gather(series)


def write(frame: pl.DataFrame, file: IO[bytes]) -> None:
    # The plain layout holds only these rows' text. With string views, a slice would write its whole frame's.
    frame.write_ipc_stream(file, compat_level=pl.CompatLevel.oldest())


def read(data: bytes) -> pl.DataFrame:
    return pl.read_ipc_stream(data)
