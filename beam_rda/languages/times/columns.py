"""Columns of any type as UTC timestamps, and back."""

import datetime as dt
import re
import zoneinfo
from collections.abc import Sequence

import polars as pl

from beam_rda.errors import TextError, suggest
from beam_rda.languages.times import spellings
from beam_rda.values import hidden
from beam_rda.values.columns import get
from beam_rda.values.repeats import distinct_values, once_each
from beam_rda.values.text import blank_of, text_of
from beam_rda.values.types import TIMESTAMP

_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_NAMES = (*_NANOSECONDS, "datetimestr", "timestamp")
_YEAR_1, _YEAR_10000 = -62_135_596_800, 253_402_300_800
_DAY = dt.timedelta(days=1)


def check_format(text: str) -> str:
    directives = re.findall("%(.?)", spellings.spelt_out(text))
    if text not in _NAMES and not directives:
        raise TextError(
            f"{text!r} is neither a time format nor a strftime pattern.{suggest(text, _NAMES)}", 0, len(text)
        )
    for directive in directives:
        if not directive or directive not in "aAbBdfGHIjmMpSuUVwWyYzZ%":
            raise TextError(f"%{directive} is not a strftime directive that beam_rda knows.", 0, len(text))
    return text


def check_timezone(name: str) -> str:
    try:
        zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        advice = suggest(name, sorted(zoneinfo.available_timezones()))
        raise TextError(f"There is no time zone {name!r}.{advice}", 0, len(name)) from None
    return name


def as_times(values: pl.Series, reference: dt.datetime | pl.Series) -> pl.Series:
    """Timestamps, date text or numbers since the epoch. What is none of these becomes null."""
    return read_times(values, ["datetimestr"], "UTC", reference)


def read_times(
    values: pl.Series, formats: Sequence[str], timezone: str, reference: dt.datetime | pl.Series
) -> pl.Series:
    """Each value by the first format that reads it, or else null.

    A date with no year is put just before `reference`.
    """
    if isinstance(values.dtype, pl.Datetime):
        return values
    if values.dtype == pl.Date:
        return values.to_frame().select(_in_utc(pl.first().cast(pl.Datetime("us")), timezone)).to_series()
    times = _read(values, formats[0], timezone, reference)
    for later in formats[1:]:
        left = values.set(times.is_not_null(), None) if values.dtype == pl.String else values
        times = times.cast(TIMESTAMP).fill_null(_read(left, later, timezone, reference).cast(TIMESTAMP))
    return times.alias(values.name)


def why_unread(values: pl.Series) -> pl.Series:
    """For each value, what to say if `as_times` could not read it."""
    ambiguous = (
        "the value could have its day or its month first: give its pattern, such as %d/%m/%Y, to change-time-format"
    )
    reason = pl.when(text_of(values).str.contains(spellings.AMBIGUOUS)).then(pl.lit(ambiguous))
    return pl.select(reason.otherwise(pl.lit("the value is not a date or a time"))).to_series()


def write_times(times: pl.Series, to: str, timezone: str) -> pl.Series:
    """`timezone` is the zone that a strftime pattern shows."""
    if to == "timestamp":
        return times
    if to == "datetimestr":
        return text_of(times)
    if to in _NANOSECONDS:
        assert isinstance(times.dtype, pl.Datetime)
        nanoseconds = pl.first().to_physical().cast(pl.Int128) * _NANOSECONDS[times.dtype.time_unit]
        return times.to_frame().select((nanoseconds // _NANOSECONDS[to]).cast(pl.Int64, strict=False)).to_series()
    pattern = re.sub("%.", lambda directive: "%6f" if directive[0] == "%f" else directive[0], to)
    return once_each(times, lambda some: some.dt.convert_time_zone(timezone).dt.to_string(pattern))


def _read(values: pl.Series, how: str, timezone: str, reference: dt.datetime | pl.Series) -> pl.Series:
    if how in _NANOSECONDS:
        return _since_epoch(values, how)
    texts = text_of(values)
    distinct, places = distinct_values(texts)  # neighbouring log lines mostly share their time
    readings = spellings.by_pattern(distinct, how) if "%" in how else _by_look(distinct)
    clock, offset = pl.col("clock"), pl.col("offset")

    def instant(clock: pl.Expr) -> pl.Expr:
        stated = (clock - pl.duration(seconds=offset.fill_null(0), time_unit="us")).dt.replace_time_zone("UTC")
        return (
            stated if timezone == "UTC" else pl.when(offset.is_null()).then(_in_utc(clock, timezone)).otherwise(stated)
        )

    if not readings["yearless"].any():
        instants = readings.select(instant(clock)).to_series()
        return instants if places is None else instants.gather(places)
    readings = readings if places is None else readings[places]
    limit = pl.lit(reference).cast(TIMESTAMP) + _DAY
    leap_day = (clock.dt.month() == 2) & (clock.dt.day() == 29)
    candidates = []
    for years in range(9 if readings.select(leap_day.any()).item() else 3):
        moved = clock.dt.offset_by(pl.format("{}y", limit.dt.year() + 1 - years - spellings.LEAP_YEAR))
        candidates.append(pl.when(moved.dt.day() == clock.dt.day(), instant(moved) <= limit).then(instant(moved)))
    return readings.select(pl.when("yearless").then(pl.coalesce(candidates)).otherwise(instant(clock))).to_series()


def _by_look(texts: pl.Series) -> pl.DataFrame:
    """A bare number is 20240131, 20240131235959, or a count since the epoch in the unit that its size suggests."""
    numbers = texts.cast(pl.Float64, strict=False)
    if numbers.null_count() == len(numbers):
        return spellings.by_look(texts)
    text, size = pl.lit(texts), pl.lit(numbers).abs()
    compact = pl.when(text.str.contains(r"^(19|20)\d{6}(\d{6})?$")).then(text.str.pad_end(14, "0"))
    counted = pl.coalesce(
        pl.when(size < below).then(_since_epoch(texts, unit).cast(TIMESTAMP).dt.replace_time_zone(None))
        for unit, below in (("s", 1e11), ("ms", 1e14), ("us", 1e17), ("ns", 1e19))
    )
    clock = compact.str.strptime(pl.Datetime("us"), "%Y%m%d%H%M%S", strict=False)
    return spellings.by_look(texts.set(numbers.is_not_null(), None)).with_columns(
        clock=pl.coalesce("clock", clock, counted),
        offset=pl.when(size.is_not_null() & clock.is_null()).then(0).otherwise("offset"),
    )


def _in_utc(clock: pl.Expr, timezone: str) -> pl.Expr:
    """A time that a clock change repeats or skips is read with the offset in force before the change."""

    def placed(clock: pl.Expr) -> pl.Expr:
        return clock.dt.replace_time_zone(timezone, ambiguous="earliest", non_existent="null").dt.convert_time_zone(
            "UTC"
        )

    return pl.coalesce(placed(clock), placed(clock - _DAY) + _DAY)


def _since_epoch(values: pl.Series, unit: str) -> pl.Series:
    numbers = values if values.dtype.is_integer() or values.dtype.is_float() else text_of(values).str.strip_chars()
    inner, scale = ("ns", 1) if unit == "ns" else ("us", _NANOSECONDS[unit] // 1000)
    rough = pl.first().cast(pl.Float64, strict=False)
    ticks = (rough * scale).round().cast(pl.Int64, strict=False)
    if not numbers.dtype.is_float():
        ticks = pl.coalesce(pl.first().cast(pl.Int64, strict=False) * scale, ticks)
    in_range = (rough * (_NANOSECONDS[unit] / 1e9)).is_between(_YEAR_1, _YEAR_10000, closed="left")
    dtype = pl.Datetime("ns", "UTC") if inner == "ns" else TIMESTAMP
    return numbers.to_frame().select(pl.when(in_range).then(ticks).cast(dtype)).to_series()


def arrivals(frame: pl.DataFrame, now: dt.datetime) -> pl.Series | dt.datetime:
    """What a date without a year is placed by."""
    if hidden.ARRIVAL not in frame.columns:
        return now
    return frame[hidden.ARRIVAL].fill_null(now) if frame[hidden.ARRIVAL].has_nulls() else frame[hidden.ARRIVAL]


def timestamps(frame: pl.DataFrame, name: str, now: dt.datetime) -> tuple[pl.DataFrame, pl.Series]:
    """A column as times, and the frame with the rows flagged where it holds something else."""
    values = get(frame, name)
    read = as_times(values, arrivals(frame, now))
    if read.null_count() > values.null_count():
        frame = hidden.flag(frame, read.is_null() & ~blank_of(values), name, why_unread(values))
    return frame, read
