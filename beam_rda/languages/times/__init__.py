"""Times and durations, as people and programs write them."""

from beam_rda.languages.times.columns import (
    arrivals,
    as_times,
    check_format,
    check_timezone,
    read_times,
    timestamps,
    why_unread,
    write_times,
)
from beam_rda.languages.times.moments import parse_age, parse_duration, parse_moment, parse_period, parse_span

__all__ = [
    "arrivals",
    "as_times",
    "check_format",
    "check_timezone",
    "parse_age",
    "parse_duration",
    "parse_moment",
    "parse_period",
    "parse_span",
    "read_times",
    "timestamps",
    "why_unread",
    "write_times",
]
