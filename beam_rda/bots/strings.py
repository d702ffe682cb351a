"""Bots that copy, change, cut and pack text."""

import re
from functools import cached_property
from typing import Annotated, Any, Literal

import polars as pl
from pydantic import BeforeValidator, Field

from beam_rda.bots.computing import Map
from beam_rda.bots.lineage import cut, folded, joined
from beam_rda.core.batch import Lineage, only
from beam_rda.core.parameters import Column, Columns, Text, lower, several
from beam_rda.core.shapes import RowBot, ValueBot
from beam_rda.errors import ParameterError
from beam_rda.languages import regex
from beam_rda.languages.expressions import Expression
from beam_rda.values import frames, hidden
from beam_rda.values.columns import get, pick, put, visible
from beam_rda.values.text import json_rows, text_of
from beam_rda.values.types import LOOSE, MIXED

Function = Literal[
    "strip", "lstrip", "rstrip", "lower", "upper", "title", "capitalize", "length", "len", "append", "replace",
    "substring", "split", "match", "join", "concat_columns", "eval",
]  # fmt: skip
_TAKE_NO_VALUE = (None, "lower", "upper", "title", "capitalize", "length", "len")
_NEED_A_VALUE = ("replace", "substring", "match", "eval")
_RANGE = re.compile(r"\s*(-?\d+)?\s*(?:[:,]\s*(-?\d+)?\s*)?")


class _Method(Map):
    """`dm:map` with a method of `str` that is not among its own functions."""

    call: Text = ""

    @cached_property
    def expression(self) -> Expression:
        return Expression(self.call)


class CopyColumns(ValueBot, name="dm:copy-columns"):
    """Copy columns, all at once, and change the copies with a function of text. Null stays null."""

    example = "@dm:copy-columns  from = 'host,user' & to = 'node,login' & func = 'upper'"

    from_: Columns | None = None
    to: Columns | None = None
    """One for each of `from`, or one for all with `concat_columns`, `join` and `eval`. By default `from` itself."""
    func: Annotated[Function, lower] | None = None
    """`join` and `concat_columns` join columns, or a list's items, and skip nulls."""
    value: Text | None = None
    """The characters to strip, the text to `append` or `replace`, the separator to `split` (white space), `join` (a
    space) or `concat_columns` (none), a `substring` as `start:end`, a regex to `match` anywhere, whose first group
    is the result, or the expression to `eval`."""
    newvalue: Text = ""
    """For `replace`."""
    prefix: Text = ""
    """Put before each result."""
    suffix: Text = ""

    def check(self) -> None:
        self.to = self.to or self.from_
        if not self.to or not (self.from_ or self.func == "eval"):
            raise ParameterError(f"{self.text_name} needs the parameter {'to' if self.func == 'eval' else 'from'!r}.")
        if len(set(self.to)) < len(self.to):
            raise ParameterError("to names a column twice.", "to")
        if self.func in ("eval", "concat_columns") and len(self.to) > 1:
            raise ParameterError(f"{self.func} gives one column. Name it in to.", "func")
        if not (self.func in ("eval", "concat_columns", "join") and len(self.to) == 1):
            self.paired("from_", "to")
        if self.func in _NEED_A_VALUE and not self.value:
            raise ParameterError(f"{self.func} needs the parameter 'value'.", "func")
        if self.func in _TAKE_NO_VALUE and self.value:
            raise ParameterError(f"{self.func or 'A plain copy'} takes no value.", "value")
        with self.about("value", self.value):
            if self.func in ("match", "eval"):
                (regex.compiled if self.func == "match" else Expression)(self.value or "")
        self.types_vary = any(each.types_vary for each in self.maps)

    @cached_property
    def maps(self) -> list[Map]:
        """The `dm:map` that gives each column."""
        targets = self.to or []
        sources = [self.from_] if len(targets) == 1 else [[name] for name in self.from_ or []]
        return [self._map(from_=names, to=target) for names, target in zip(sources, targets, strict=True)]

    def _map(self, **columns: Any) -> Map:
        value = self.value
        match self.func:
            case "strip" | "lstrip" | "rstrip":
                return _Method(call=f"x.{self.func}({repr(str(value)) if value else ''})", func="strip", **columns)
            case "lower" | "upper" | "title" | "capitalize":
                return _Method(call=f"x.{self.func}()", func="lower", **columns)
            case "append":
                return Map(func="concat", suffix=value or "", **columns)
            case "replace":
                return Map(func="replace", oldvalue=value, newvalue=self.newvalue, **columns)
            case "substring":
                if not (ends := _RANGE.fullmatch(value or "")):
                    raise ParameterError("Write a substring as start:end, such as 0:3 or -4:.", "value")
                return Map(func="slice", fromIdx=ends[1], toIdx=ends[2], **columns)
            case "split" | "join":
                return Map(func=self.func, sep=value, **columns)
            case "concat_columns":
                return Map(func="join", sep=value or "", **columns)
            case "match":
                return Map(func="match", expr=value, search=True, **columns)
            case "eval":
                return Map(func="evaluate", expr=value, **columns)
        return Map(**columns)

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        result = frame
        for each in self.maps:
            values, why = each.mapped(frame, self.step.now)
            if self.func in ("length", "len"):
                is_list = isinstance(values.dtype, pl.List)
                values = (values.list.len() if is_list else text_of(values).str.len_chars()).cast(pl.Int64)
            if self.prefix or self.suffix:
                text = text_of(frames.convert(values, MIXED) if values.dtype == LOOSE else values)
                values = str(self.prefix) + text + str(self.suffix)
            result = put(result, each.target, values)
            if why is not None:
                result = hidden.flag(result, why.is_not_null(), each.sources[0] or each.target, why)
        return result

    def lineage(self, before: Lineage, frame: pl.DataFrame) -> Lineage:
        """The copies are made at once, so they go by other names until all are made."""
        if self.func in ("length", "len"):
            return before
        targets = {f"\0{each.target}": each.target for each in self.maps}
        for each, stand_in in zip(self.maps, targets, strict=True):
            before = each.lineage_as(stand_in, before)
        return folded(before, targets)


class ManipulateString(CopyColumns, name="dm:manipulate-string"):
    """Change columns with a function of text, in place or into others. Null stays null."""

    example = "@dm:manipulate-string  from = 'host,status' & to = 'key' & func = 'concat_columns' & value = ':'"

    def check(self) -> None:
        if self.func is None:
            raise ParameterError("dm:manipulate-string needs the parameter 'func'.")
        super().check()


def _separators(value: Any) -> Any:
    return value.split(",") if isinstance(value, str) and all(value.split(",")) else value


Separators = Annotated[
    list[Annotated[Text, Field(min_length=1)]], Field(min_length=1), several, BeforeValidator(_separators)
]


class StringToColumns(ValueBot, name="dm:string-to-columns"):
    """Cut a text into columns. The last one takes all that is left, and those with no piece are null."""

    example = "@dm:string-to-columns  from = 'message' & to = 'verb,path,rest' & seps = ' '"

    from_: Column
    to: Columns
    seps: Separators = [","]  # noqa: RUF012
    """Plain texts, any of which cuts: `':,/'`. One that starts or ends with a comma is taken whole, so give `seps`
    twice for a comma and something else."""

    def check(self) -> None:
        if len(set(self.to)) < len(self.to):
            raise ParameterError("to names a column twice.", "to")

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        text = text_of(get(frame, self.from_))
        if len(self.seps) == 1:
            pieces = text.str.splitn(str(self.seps[0]), len(self.to))
        else:
            any_sep = "|".join(pl.escape_regex(str(sep)) for sep in sorted(self.seps, key=len, reverse=True))
            pieces = text.str.extract_groups(f"(?s)^(.*?){f'(?:(?:{any_sep})(.*?))?' * (len(self.to) - 1)}$")
        for name, values in zip(self.to, pieces.struct.unnest(), strict=True):
            frame = put(frame, name, values)
        return frame

    def lineage(self, before: Lineage, frame: pl.DataFrame) -> Lineage:
        after = cut(before, self.to, self.from_)
        if self.from_ not in self.to:
            return after
        # What is left there no longer holds the other pieces.
        return {**after, **{name: (*(each for each in after.get(name, ()) if each != self.from_),) for name in self.to}}


class ToJson(RowBot, name="dm:to-json"):
    """Write each row's columns as the text of one JSON object."""

    example = "@dm:to-json  output_column = 'payload' & include_columns = 'host,status'"

    output_column: Column = "json"
    include_columns: Columns | None = None
    """By default all."""
    keep_original_columns: bool = True
    """If not, the columns that went into the object are dropped."""

    def included(self, frame: pl.DataFrame) -> list[str]:
        return [*dict.fromkeys(self.include_columns or visible(frame))]

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        names = self.included(frame)
        objects = json_rows(pick(frame.with_columns(get(frame, name) for name in names), names))
        if not self.keep_original_columns:
            frame = only(frame, [name for name in visible(frame) if name not in names])
        return put(frame, self.output_column, objects)

    def lineage(self, before: Lineage, frame: pl.DataFrame) -> Lineage:
        return joined(before, self.output_column, self.included(frame))
