"""Bots that compute columns."""

import datetime as dt
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, Literal

import polars as pl
import polars_hash
from pydantic import Field

from beam_rda.bots.lineage import followed, joined
from beam_rda.core.batch import Lineage
from beam_rda.core.parameters import Column, Columns, Constant, Text, lower
from beam_rda.core.shapes import ValueBot
from beam_rda.errors import ParameterError
from beam_rda.languages import regex, times
from beam_rda.languages.expressions import Expression, Origin
from beam_rda.values import frames, hidden
from beam_rda.values.columns import get, put
from beam_rda.values.python import from_python
from beam_rda.values.text import blank_of, text_of


class Eval(ValueBot, name="dm:eval"):
    """Compute columns from Python expressions. Pairs run from left to right, and see earlier results."""

    example = """@dm:eval  kb = "round(bytes / 1024, 1)" & kind = "'error' if status >= 500 else 'ok'" """.strip()

    pairs: Annotated[Mapping[Column, Text], Field(min_length=1)]
    """`column = "expression"` pairs."""

    def check(self) -> None:
        self.types_vary = any(expression.type_varies for expression in self.expressions.values())

    @cached_property
    def expressions(self) -> dict[str, Expression]:
        parsed = {}
        for name, text in self.pairs.items():
            with self.about(name, text):
                parsed[name] = Expression(text)
        return parsed

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        for name, expression in self.expressions.items():
            values, why = expression.evaluate(frame, self.step.now, self.types_vary)
            frame = (
                put(frame, name, values)
                if why is None
                else hidden.flag(put(frame, name, values), why.is_not_null(), name, why)
            )
        return frame

    def lineage(self, before: Lineage, frame: pl.DataFrame) -> Lineage:
        for name, expression in self.expressions.items():
            before = _computed(before, name, expression)
        return before


Function = Literal[
    "strip", "lower", "upper", "fixed", "join", "split", "slice", "replace", "match", "concat", "md5", "evaluate",
    "time_now", "datetime", "ts_to_datetimestr", "when_null",
]  # fmt: skip
_NEEDS = {"fixed": "value", "when_null": "value", "replace": "oldvalue", "match": "expr", "evaluate": "expr"}
_NO_INPUT = ("fixed", "time_now", "evaluate")


class Map(ValueBot, name="dm:map"):
    """Copy a column, or change it with a function. Null stays null. Functions of text take other values as text."""

    example = "@dm:map  from = 'host' & to = 'node' & func = 'upper'"

    attr: Column | None = None
    """The column to change in place."""
    from_: Columns | None = None
    """Several only for `join`."""
    to: Column | None = None
    func: Annotated[Function, lower] | None = None
    """`time_now` and `datetime` (from date text) give epoch milliseconds.

    `match` gives its first group, or the whole match.
    """
    value: Constant = None
    """For `fixed` and `when_null`."""
    sep: Text | None = None
    """For `join` (a space by default), which joins columns or a list's items, and `split` (white space)."""
    fromIdx: int | None = None
    toIdx: int | None = None
    """For `slice`, of text or a list, as in Python."""
    oldvalue: Text | None = None
    newvalue: Text = ""
    """For `replace`, of plain text."""
    expr: Text | None = None
    """For `match`, a regex. For `evaluate`, an expression."""
    search: bool = False
    """Let `match` start anywhere."""
    prefix: Text = ""
    suffix: Text = ""
    """For `concat`."""
    unit: Annotated[Literal["s", "ms", "us", "ns"], lower] = "ms"
    """For `ts_to_datetimestr`."""
    _skip_errors: bool = False
    """Give null in place of a row error."""

    def check(self) -> None:
        self.sources, self.target = self.from_ or [self.attr or ""], self.to or self.attr or ""
        if not self.target or (self.attr and self.from_) or not (self.sources[0] or self.func in _NO_INPUT):
            raise ParameterError("dm:map needs attr, or from and to.")
        if len(self.sources) > 1 and self.func not in ("join", "evaluate"):
            raise ParameterError("Only join takes several columns.", "from")
        if self.func in _NEEDS and getattr(self, _NEEDS[self.func]) is None:
            raise ParameterError(f"{self.func} needs the parameter {_NEEDS[self.func]!r}.", "func")
        with self.about("expr", self.expr):
            if self.func == "match":
                regex.compiled(self.expr or "")
            self.types_vary = self.func == "evaluate" and self.expression.type_varies

    @cached_property
    def expression(self) -> Expression:
        """For the functions that are Python's own, of the column `x`."""
        texts: dict[Any, str] = {
            "split": f"x.split({self.sep!r})" if self.sep else "x.split()",
            "slice": f"x[{self.fromIdx}:{self.toIdx}]",
            "replace": f"x.replace({self.oldvalue!r}, {self.newvalue!r})",
            "concat": f"{self.prefix!r} + x + {self.suffix!r}",
            "time_now": "time_now_as_ms()",
            "evaluate": self.expr or "",
        }
        return Expression(texts.get(self.func, f"x.{self.func}()"))

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        values, why = self.mapped(frame, self.step.now)
        frame = put(frame, self.target, values)
        if why is not None and self._skip_errors:
            self.step.count(errors_skipped=why.count())
        return (
            frame
            if why is None or self._skip_errors
            else hidden.flag(frame, why.is_not_null(), self.sources[0] or self.target, why)
        )

    def mapped(self, frame: pl.DataFrame, now: dt.datetime) -> tuple[pl.Series, pl.Series | None]:
        if self.func == "fixed":
            return from_python("", [self.value]).new_from_index(0, frame.height), None
        if self.func in _NO_INPUT:
            return self.expression.evaluate(frame, now)
        values = get(frame, self.sources[0])
        match self.func:
            case None:
                return values, None
            case "when_null":
                return frames.filled(values, values.is_null(), self.value), None
            case "join":
                return self._joined([get(frame, name) for name in self.sources]), None
            case "md5":
                return text_of(values).to_frame("x").select(polars_hash.col("x").nchash.md5()).to_series(), None
            case "match":
                found, failed = regex.compiled(self.expr or "").first(
                    text_of(values), "search" if self.search else "match"
                )
                return found, pl.select(pl.when(failed).then(pl.lit(regex.TOO_HARD))).to_series()
            case "datetime" | "ts_to_datetimestr":
                given, wanted = ("datetimestr", "ms") if self.func == "datetime" else (self.unit, "datetimestr")
                read = times.read_times(values, [given], "UTC", times.arrivals(frame, now))
                why = (
                    times.why_unread(values).set(read.is_not_null() | blank_of(values), None)
                    if read.null_count() > values.null_count()
                    else None
                )
                return times.write_times(read, wanted, "UTC"), why
        keeps_list = self.func == "slice" and isinstance(values.dtype, pl.List)
        return self.expression.evaluate((values if keeps_list else text_of(values)).to_frame("x"), now)

    def _joined(self, columns: list[pl.Series]) -> pl.Series:
        sep = " " if self.sep is None else self.sep
        texts = [
            each.list.eval(pl.element().cast(pl.String)).list.join(sep) if _is_flat_list(each.dtype) else text_of(each)
            for each in columns
        ]
        whole = pl.concat_str(texts, separator=sep, ignore_nulls=True)
        return pl.select(pl.when(pl.any_horizontal(text.is_not_null() for text in texts)).then(whole)).to_series()

    def lineage(self, before: Lineage, frame: pl.DataFrame) -> Lineage:
        return self.lineage_as(self.target, before)

    def lineage_as(self, target: str, before: Lineage) -> Lineage:
        if self.func == "evaluate":
            return _computed(before, target, self.expression)
        if self.func == "join":
            return joined(before, target, self.sources)
        if self.func in ("match", "slice", "split", "strip"):
            return followed(before, target, Origin(self.sources[0], True, self.func in ("split", "strip")))
        is_copy = self.func in (None, "lower", "upper", "replace", "concat", "when_null")
        return followed(before, target, Origin(self.sources[0]) if is_copy else None)


def _computed(before: Lineage, target: str, expression: Expression) -> Lineage:
    return joined(followed(before, target, expression.origin), target, expression.parts)


def _is_flat_list(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.List) and not dtype.inner.is_nested()
