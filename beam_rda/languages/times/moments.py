"""Durations, moments and periods in a parameter or a query."""

import datetime as dt
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

import polars as pl
from dateutil.relativedelta import relativedelta

from beam_rda.errors import TextError
from beam_rda.languages.times.columns import as_times, why_unread

_UNITS = {
    "milliseconds": "ms|millis|milliseconds?",
    "seconds": "s|secs?|seconds?",
    "minutes": "m|mins?|minutes?",
    "hours": "h|hrs?|hours?",
    "days": "d|days?",
    "weeks": "w|weeks?",
    "months": "mo|months?",
    "years": "y|yrs?|years?",
}
_PLAIN = re.compile(r"\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d)?)?", re.ASCII)
_AMOUNT = re.compile(
    rf"\s*(\d{{1,12}}(?:\.\d+)?)\s*(?:{'|'.join(f'(?P<{u}>{s})' for u, s in _UNITS.items())})(?![a-z])"
)
_PERIOD = re.compile(r"today|yesterday|(?:this|last)\s+(?:day|week|month|year)|(?:this\s+)?cy[1-9]\d{3}")
_END_OF_TIME = dt.datetime.max.replace(tzinfo=dt.UTC)
_LONGEST = dt.timedelta(days=500_000)  # from now, either way, it stays within the calendar


def _amounts(text: str) -> dict[str, float]:
    if _AMOUNT.sub("", text.lower()).strip():
        return {}
    if re.search(r"\d\s*M(?![A-Za-z])", text):
        raise TextError(f"The M in {text!r} could be minutes or months. Write m or mo.", 0, len(text))
    amounts = defaultdict[str, float](float)
    for found in _AMOUNT.finditer(text.lower()):
        amounts[str(found.lastgroup)] += float(found[1])
    return amounts


def _apart(amounts: dict[str, float]) -> tuple[float, dt.timedelta]:
    """The months, and the rest. relativedelta would drop the fraction of `1.5h`."""
    rest = dict(amounts)
    return rest.pop("months", 0) + 12 * rest.pop("years", 0), dt.timedelta(**rest)


def parse_duration(text: str) -> dt.timedelta:
    """`30s`, `5m`, `1h30m`, `30d`."""
    with suppress(OverflowError):
        months, length = _apart(_amounts(text))
        if length > _LONGEST:
            raise TextError(f"A duration is at most {_LONGEST.days:,} days.", 0, len(text))
        if length and not months:
            return length
    raise TextError(f"{text!r} is not a duration. Write one such as 30s, 5m, 1h or 30d.", 0, len(text))


def parse_moment(text: str, now: dt.datetime) -> dt.datetime:
    """Date text, `now`, or a distance from now such as `-10 days`."""
    text = text.strip()
    if text.lower() == "now":
        return now
    if text[:1] in "+-" and (amounts := _amounts(text[1:])):
        sign = -1 if text[0] == "-" else 1
        try:
            months, length = _apart(amounts)
            return now + relativedelta(months=sign * months) + sign * length
        except (ValueError, OverflowError):
            raise TextError(f"{text!r} is too far from now, or has a part of a month.", 0, len(text)) from None
    if _PLAIN.fullmatch(text):  # as menus write it: the general reader takes a thousand times as long
        with suppress(ValueError):
            return dt.datetime.fromisoformat(text).replace(tzinfo=dt.UTC)
    texts = pl.Series([text])
    try:
        moment: dt.datetime | None = as_times(texts, now)[0]
    except ValueError:  # its offset takes it out of the years 1 to 9999
        moment = None
    if moment is None:
        raise TextError(f"{text!r} {why_unread(texts)[0].removeprefix('the value ')}.", 0, len(text))
    return moment


def parse_age(text: str, now: dt.datetime) -> dt.datetime:
    """The moment that lies this far back, such as `90d` or `6 months`, or else a moment as such."""
    return parse_moment(f"-{text.strip()}" if _amounts(text) else text, now)


def parse_span(texts: Sequence[str], now: dt.datetime) -> tuple[dt.datetime, dt.datetime]:
    """The start and end that two moments or one period stand for."""
    if len(texts) == 1:
        return parse_period(texts[0], now)
    return parse_moment(texts[0], now), parse_moment(texts[1], now)


def parse_period(text: str, now: dt.datetime) -> tuple[dt.datetime, dt.datetime]:
    """The start and end, in UTC, of `today`, `this month`, `last year`, `this CY2022` and the like."""
    if not _PERIOD.fullmatch(text.lower()):
        raise TextError("Expected a period such as today, or 'to' and a second time.", 0, len(text))
    words = {"today": "this day", "yesterday": "last day"}.get(text.lower(), text.lower()).split()
    today = now.replace(hour=0, minute=0, second=0, microsecond=0)
    if words[-1].startswith("cy"):
        start = today.replace(int(words[-1][2:]), 1, 1)
        return start, start.replace(start.year + 1) if start.year < dt.MAXYEAR else _END_OF_TIME
    start = {
        "day": today,
        "week": today - dt.timedelta(today.weekday()),
        "month": today.replace(day=1),
        "year": today.replace(month=1, day=1),
    }[words[1]]
    length = relativedelta(**{f"{words[1]}s": 1})
    return (start - length, start) if words[0] == "last" else (start, start + length)
