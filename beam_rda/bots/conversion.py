"""Bots that change the type or the spelling of values."""

import datetime as dt
from typing import Annotated, Any, Literal

import polars as pl
from pydantic import Field, PlainValidator

from beam_rda.core.parameters import Columns, Regex, Text, TimeFormat, Timezone, lower, several
from beam_rda.core.shapes import ValueBot
from beam_rda.languages import regex, times
from beam_rda.values import casts, hidden
from beam_rda.values.columns import get, put
from beam_rda.values.text import blank_of, text_of


class ToType(ValueBot, name="dm:to-type"):
    """Convert columns.

    Null stays null, and empty text becomes null. A value that does not convert exactly is a row error.
    """

    example = "@dm:to-type  columns = 'status' & type = 'str'"

    columns: Columns
    type: Annotated[Literal["str", "int", "float", "bool"], lower]

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        for name in self.columns:
            frame = casts.with_type(frame, name, self.type)
        return frame


def _moment(value: Any) -> dt.datetime:
    return times.parse_moment(str(value), dt.datetime.now(dt.UTC))


class ChangeTimeFormat(ValueBot, name="dm:change-time-format"):
    """Convert times.

    A format is `s`, `ms`, `us`, `ns`, `datetimestr`, `timestamp` (the native type) or a strftime pattern.
    """

    example = "@dm:change-time-format  columns = 'time' & from_format = 'datetimestr' & to_format = 'ms'"

    columns: Columns
    from_format: Annotated[list[TimeFormat], several, Field(min_length=1)] = ["datetimestr"]  # noqa: RUF012
    """Given several times, the formats are tried in order. A native timestamp is accepted whatever this says."""
    to_format: TimeFormat = "timestamp"
    timezone: Timezone = "UTC"
    """The zone of text that states none."""
    to_timezone: Timezone = "UTC"
    """The zone that a strftime pattern shows."""
    reference_time: Annotated[dt.datetime, PlainValidator(_moment)] | None = None
    """A date without a year falls at most a day after this.

    By default, when its file was last changed, or the row arrived.
    """

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        for name in self.columns:
            values = get(frame, name)
            read = times.read_times(
                values, self.from_format, self.timezone, self.reference_time or times.arrivals(frame, self.step.now)
            )
            written = times.write_times(read, self.to_format, self.to_timezone)
            if written.null_count() > values.null_count():
                free = "datetimestr" in self.from_format
                why = (
                    times.why_unread(values)
                    if free
                    else f"the value is not a time in the format {' or '.join(self.from_format)}"
                )
                frame = hidden.flag(frame, read.is_null() & ~blank_of(values), name, why)
                frame = hidden.flag(
                    frame, read.is_not_null() & written.is_null(), name, "the time is too far from 1970 for ns"
                )
            frame = put(frame, name, written)
        return frame


class ReplaceData(ValueBot, name="dm:replace-data"):
    """Replace every match of a Python regex. The columns become text."""

    example = r"@dm:replace-data  columns = 'host' & expr = 'web(\d)' & replace = 'node-\1'"

    columns: Columns
    expr: Regex
    replace: Text = ""
    """May refer to groups, as in `re.sub`."""

    def check(self) -> None:
        with self.about("replace", self.replace):
            regex.compiled(self.expr).native_template(self.replace)

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        for name in self.columns:
            values, failed = regex.compiled(self.expr).replace(text_of(get(frame, name)), str(self.replace))
            frame = hidden.flag(put(frame, name, values), failed, name, regex.TOO_HARD)
        return frame
