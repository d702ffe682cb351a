"""Reading date text: a column at a time where Polars can, and else one distinct value at a time."""

import datetime as dt
import re
from collections.abc import Callable
from functools import lru_cache

import polars as pl
from dateutil import parser

LEAP_YEAR = 2000
"""Stands for the year of a date that has none."""

READING = pl.Schema({"clock": pl.Datetime("us"), "offset": pl.Int64(), "yearless": pl.Boolean()})
"""What a clock showed, its offset from UTC in seconds if the text gave one, and whether the year is unknown."""

AMBIGUOUS = r"(?:^|\s)(0?[1-9]|1[0-2])[-/ ](0?[1-9]|1[0-2])\b"
"""The usual look of text whose day and month could change places."""

_USUAL = (
    "%Y-%m-%dT%H:%M:%S%z",
    "%Y-%m-%d %H:%M:%S",
    "%Y-%m-%dT%H:%M:%S.%f%z",
    "%Y-%m-%dT%H:%M:%S",
    "%Y-%m-%dT%H:%M:%S.%f",
    "%Y-%m-%d %H:%M:%S.%f",
    "%Y-%m-%d %H:%M:%S,%f",
    "%Y-%m-%d %H:%M:%S%z",
    "%Y-%m-%d %H:%M:%S.%f%z",
    "%Y-%m-%d %H:%M:%S %z",
    "%Y-%m-%d %H:%M",
    "%Y-%m-%d",
    "%Y/%m/%d %H:%M:%S",
    "%d/%b/%Y:%H:%M:%S %z",
    "%b %d %H:%M:%S",
    "%a %b %d %H:%M:%S %Y",
    "%d.%m.%Y %H:%M:%S",
    "%d.%m.%Y",
)
_ZONES = {"UTC": 0, "GMT": 0, "Z": 0, "UT": 0, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9}
_ZONES |= {"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_SHORTHANDS = {"%F": "%Y-%m-%d", "%T": "%H:%M:%S", "%R": "%H:%M", "%D": "%m/%d/%y", "%e": "%d"}
_OFFSET = r"(?:Z|[-+]\d\d:?[0-5]\d)$"

Reading = tuple[dt.datetime | None, int | None, bool]
_UNREAD: Reading = (None, None, False)


def spelt_out(pattern: str) -> str:
    return re.sub("%.", lambda directive: _SHORTHANDS.get(directive[0], directive[0]), pattern)


def by_pattern(texts: pl.Series, pattern: str) -> pl.DataFrame:
    """A READING of each text, as Python's `strptime` reads it."""
    pattern = spelt_out(pattern)
    return _rest(_natively(texts, pattern), texts, lambda left: _each(left, lambda text: _strptime(text, pattern)))


def by_look(texts: pl.Series) -> pl.DataFrame:
    """A READING of ordinary date text. Day and month are never guessed."""
    samples = texts.drop_nulls().gather_every(len(texts) // 8 + 1)
    usual = next((each for text in samples for each in _USUAL if _strptime(text, each) != _UNREAD), None)
    if usual is None or (readings := _natively(texts, usual))["clock"].is_null().all():
        return _each(texts, _free_text)
    return _rest(readings, texts, by_look)


def _rest(readings: pl.DataFrame, texts: pl.Series, read: Callable[[pl.Series], pl.DataFrame]) -> pl.DataFrame:
    if readings["clock"].null_count() == texts.null_count():
        return readings
    left = readings["clock"].is_null() & texts.is_not_null()
    later = read(texts.filter(left))
    return pl.DataFrame(series.scatter(left.arg_true(), later[series.name]) for series in readings)


def _natively(texts: pl.Series, pattern: str) -> pl.DataFrame:
    directives = set(re.findall("%(.)", pattern))
    body, zoned = pattern.removesuffix("%z"), pattern.endswith("%z")
    has_gap = not "HMSf".startswith(
        "".join(each for each in "HMSf" if each in directives)
    )  # Polars would drop the rest
    if has_gap or not {"d"} <= directives <= set("YmbdHMSfza") or "%z" in body or re.search("(?<![.,])%f", body):
        return pl.DataFrame(schema=READING).clear(len(texts))
    text, offset, yearless = pl.first(), pl.lit(None, pl.Int64), "Y" not in directives
    if zoned:
        zone = texts.str.tail(6)
        known = {tail: re.search(_OFFSET, tail) for tail in zone.drop_nulls().unique()}
        widths = {tail: -len(found[0]) for tail, found in known.items() if found}
        offsets = {tail: _seconds(found[0]) for tail, found in known.items() if found}
        text = text.str.head(pl.lit(zone).replace_strict(widths, default=None, return_dtype=pl.Int64))
        offset = pl.lit(zone).replace_strict(offsets, default=None, return_dtype=pl.Int64)
    if ",%f" in body:
        text, body = text.str.replace(r",(\d+)([^,]*)$", ".${1}${2}"), body.replace(",%f", ".%f")
    if yearless:
        text, body = pl.lit(f"{LEAP_YEAR} ") + text, f"%Y {body}"
    try:
        clock = text.str.strptime(pl.Datetime("us"), body.replace(".%f", "%.f"), strict=False, cache=False)
        readings = texts.to_frame().select(clock=clock, offset=offset, yearless=yearless)
    except pl.exceptions.ComputeError:  # a pattern that only Python takes, such as hours without minutes
        return pl.DataFrame(schema=READING).clear(len(texts))
    # Polars takes "15" for a year of four digits.
    return readings.with_columns(pl.when(pl.col("clock") >= dt.datetime(1000, 1, 1)).then("clock"))


def _seconds(offset: str) -> int:
    return 0 if offset == "Z" else int(f"{offset[0]}1") * (int(offset[1:3]) * 3600 + int(offset[-2:]) * 60)


def _each(texts: pl.Series, read: Callable[[str], Reading]) -> pl.DataFrame:
    known = {text: _UNREAD if text is None or len(text) > 100 else read(text) for text in texts.unique()}
    return pl.DataFrame([known[text] for text in texts.to_list()], READING, orient="row")


def _reading(moment: dt.datetime, yearless: bool) -> Reading:
    offset = moment.utcoffset()
    return moment.replace(tzinfo=None), None if offset is None else int(offset.total_seconds()), yearless


def _strptime(text: str, pattern: str) -> Reading:
    yearless = not re.search("%[YyGcx]", pattern)
    if "%Z" in pattern:  # Python knows only the machine's own zones by name, and then ignores them
        text = re.sub("[A-Z]{1,4}", lambda name: f"{_ZONES[name[0]]:+03}00" if name[0] in _ZONES else name[0], text)
        pattern = pattern.replace("%Z", "%z")
    try:
        prefixes = (f"{LEAP_YEAR} ", "%Y ") if yearless else ("", "")
        return _reading(dt.datetime.strptime(prefixes[0] + text.strip(), prefixes[1] + pattern), yearless)
    except (ValueError, re.error):  # the latter, if the pattern has a directive twice
        return _UNREAD


def _zone(name: str | None, offset: int | None) -> dt.tzinfo | None:
    if offset is None and name is not None:
        offset = _ZONES[name] * 3600
    return None if offset is None else dt.timezone(dt.timedelta(seconds=offset))


@lru_cache(maxsize=65_536)
def _free_text(text: str) -> Reading:
    text = re.sub(r"(?<!\S)(\d\d?)\.(\d\d?)\.(\d{4})\b", r"\3-\2-\1", text)  # with dots, the day comes first
    text = re.sub(r"(?<=/\d{4}):|(?:GMT|UTC)(?=[-+]\d)", " ", text)  # Apache's colon; dateutil turns GMT+1 round
    if re.match(r"\s*\d{4}[-/](1[3-9]|[2-9]\d)|\s*\d\d?\.\d\d?\.\d\d\b", text):
        return _UNREAD
    may_swap = not re.search(r"(?<![-+:.,\d])\d{4}(?:[-/. ]\d\d?[-/. ]\d|\d{4})", text)  # after a year comes the month
    try:  # two readings show which parts the text lacks, and whether day and month could change places
        one = parser.parse(text, default=dt.datetime(LEAP_YEAR, 1, 1), tzinfos=_zone)
        other = parser.parse(text, default=dt.datetime(LEAP_YEAR + 4, 3, 2), tzinfos=_zone, dayfirst=may_swap)
        yearless = one.year != other.year
        whole = one.month == other.month and (one.day == other.day or not yearless)
        return _reading(one, yearless) if whole else _UNREAD
    except (ValueError, KeyError, ArithmeticError):
        return _UNREAD
