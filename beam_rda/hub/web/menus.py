"""What was chosen in the page's menus, as CFXQL."""

import datetime as dt
import json
import re
from typing import Annotated, Any

import polars as pl
from pydantic import BaseModel, BeforeValidator, Field

from beam_rda.errors import ParameterError, suggest
from beam_rda.hub.lake import Layout, Order
from beam_rda.languages import times
from beam_rda.languages.cfxql.sieve import LAST
from beam_rda.languages.cfxql.syntax import number_in

MAX_FILTERS, MAX_VALUE, MAX_PAGE, MAX_DEPTH = 50, 1000, 500, 100_000
_EMPTY = {"is empty": "is empty", "is not empty": "is not empty"}
_EQUAL = {"is": "=", "is not": "!="}
_LISTED = {"is one of": "in", "is none of": "not in"}
_TEXT = ("contains", "does not contain", "starts with", "ends with", "matches")
TESTS = {
    "text": _EQUAL | dict(zip(_TEXT, _TEXT, strict=True)) | _LISTED | _EMPTY,
    "number": _EQUAL | {"is at least": ">=", "is above": ">", "is at most": "<=", "is below": "<"} | _LISTED | _EMPTY,
    "time": {"is after": "after", "is before": "before"} | _EQUAL | _EMPTY,
    "boolean": _EQUAL | _EMPTY,
}
"""For each kind of column: the words in the menu, and CFXQL's."""


def kind_of(dtype: pl.DataType) -> str:
    if dtype in (pl.Datetime, pl.Date):
        return "time"
    return "number" if dtype.is_numeric() else "boolean" if dtype == pl.Boolean else "text"


def _decoded(value: Any) -> Any:
    return json.loads(value) if isinstance(value, str) else value


class Choices(BaseModel):
    """The query string of the page's URL, and of its requests."""

    table: str
    start: str = Field("", alias="from", max_length=100)
    end: str = Field("", alias="to", max_length=100)
    filters: Annotated[
        list[tuple[str, str, Annotated[str, Field(max_length=MAX_VALUE)]]],
        Field(max_length=MAX_FILTERS),
        BeforeValidator(_decoded),
    ] = []
    columns: Annotated[list[str], BeforeValidator(_decoded)] = []
    sort: str = ""
    descending: bool = False
    page: int = Field(1, ge=1)
    size: int = Field(50, ge=1, le=MAX_PAGE)

    def query(self, layout: Layout) -> str:
        tests = [*self._range(layout), *(_test(layout, *each) for each in self.filters)]
        picks = ", ".join(_column(layout, name) for name in dict.fromkeys(self.columns))
        return (" and ".join(tests) or "*") + f" GET {picks}" * bool(picks)

    def _range(self, layout: Layout) -> list[str]:
        if not layout.time or not (self.start or self.end):
            return []
        time, start, end = _column(layout, layout.time), _moment(self.start), _moment(self.end)
        if self.start and self.end:
            return [f"{time} during {start} to {end}"]
        return [f"{time} before {end}" if self.end else f"{time} during {start} to '{LAST:%Y-%m-%d}'"]

    def ends(self, now: dt.datetime) -> tuple[dt.datetime | None, dt.datetime | None]:
        start, end = (times.parse_moment(text, now) if text else None for text in (self.start, self.end))
        if start and end and start >= end:
            raise ParameterError("The range of time ends before it starts.")
        return start, end

    def order(self, layout: Layout) -> Order | None:
        """By default the latest rows come first."""
        if self.sort:
            _column(layout, self.sort)
            return Order(self.sort, self.descending)
        return Order(layout.time, True) if layout.time else None


def _column(layout: Layout, name: str) -> str:
    if name not in layout.schema:
        raise ParameterError(f"The table has no column {name!r}.{suggest(name, layout.schema)}")
    if "`" in name:
        raise ParameterError(f"CFXQL cannot name the column {name!r}, which holds a backquote.")
    return name if re.fullmatch(r"(?!(?:not|get|and|or|as|to)$)[a-z_]\w*", name, re.IGNORECASE) else f"`{name}`"


def _quoted(text: str) -> str:
    return "'" + re.sub(r"[\\']", r"\\\g<0>", text) + "'"


def _moment(text: str) -> str:
    return text if re.fullmatch(r"-\d+ ?[a-z]+", text) else _quoted(text)


def _test(layout: Layout, name: str, test: str, value: str) -> str:
    column, kind = _column(layout, name), kind_of(layout.schema[name])
    if test not in TESTS[kind]:
        raise ParameterError(f"{name} cannot be tested with {test!r}.{suggest(test, TESTS[kind])}")

    def spelt(text: str) -> str:
        if kind == "time":
            times.parse_moment(text, dt.datetime.now(dt.UTC))
        if kind == "number" and number_in(text) is None:
            raise ParameterError(f"{name} holds numbers, and {text!r} is not one.")
        return text.strip() if kind == "number" else _quoted(text.replace("|", "\\|") if "contain" in test else text)

    if test in _LISTED:
        return f"{column} {TESTS[kind][test]} [{', '.join(spelt(item.strip()) for item in value.split(','))}]"
    return f"{column} {TESTS[kind][test]}" + ("" if test in _EMPTY else f" {spelt(value)}")
