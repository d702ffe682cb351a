"""What a query means for the rows of a frame."""

import datetime as dt
import operator
from collections.abc import Callable
from typing import Any

import polars as pl

from beam_rda.errors import ColumnError, MissingColumnError, TextError
from beam_rda.languages import regex, times
from beam_rda.languages.cfxql.syntax import Logic, Query, Test, Word, number_in
from beam_rda.values import columns, hidden
from beam_rda.values.columns import Column
from beam_rda.values.text import as_number, as_text, is_blank
from beam_rda.values.types import TIMESTAMP

Comparison = Callable[[Any, Any], pl.Expr]
_COMPARISONS = {"=": operator.eq, ">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}


class Scope:
    """The frame that queries are put to.

    A predicate is null on a row where it cannot be decided, as when it hangs on a time that cannot be read.
    """

    def __init__(self, frame: pl.DataFrame, now: dt.datetime, missing_is_null: bool = False) -> None:
        self.frame = frame
        self.schema = frame.schema
        self.now = now
        self.missing_is_null = missing_is_null
        self._faults: list[tuple[pl.Series, str, str | pl.Series]] = []
        self._times: dict[str, tuple[Any, Any]] = {}

    def matches(self, query: Query) -> pl.Series:
        return self.frame.with_columns(self.predicate(query).alias(columns.HIDDEN))[columns.HIDDEN]

    def predicate(self, query: Query) -> pl.Expr:
        return pl.lit(True) if query.condition is None else self._node(query.condition)

    def flag(self, frame: pl.DataFrame, undecided: pl.Series) -> pl.DataFrame:
        """Mark the undecided rows as row errors."""
        for bad, column, reason in self._faults:
            frame = hidden.flag(frame, undecided & bad, column, reason)
        return frame

    def column(self, name: str) -> Column:
        try:
            return columns.find(self.schema, name)
        except MissingColumnError:
            if not self.missing_is_null:
                raise
        return Column(pl.lit(None), pl.Null(), name)

    def _node(self, node: Test | Logic) -> pl.Expr:
        if isinstance(node, Test):
            return self._test(node)
        terms = [self._node(term) for term in node.terms]
        if node.operator == "not":
            return ~terms[0]
        return pl.all_horizontal(terms) if node.operator == "and" else pl.any_horizontal(terms)

    def _test(self, test: Test) -> pl.Expr:
        left, kind = self.column(test.column), test.operator
        operands = [self._resolved(operand) for operand in test.operands]
        if kind == "null":
            return is_blank(left.values, left.dtype)
        if left.dtype == pl.Null:
            return pl.lit(False)
        if kind in ("before", "after", "during"):
            return self._time_test(test.column, kind, operands)
        if kind == "in":
            return self._member(left, operands).fill_null(False)
        if kind in _COMPARISONS:
            return self._compare(_COMPARISONS[kind], left, operands[0]).fill_null(False)
        text, [right] = as_text(left.values, left.dtype), operands
        if kind == "matches":
            return self._matches(test.column, text, right)
        if isinstance(right, Column):
            right = as_text(right.values, right.dtype)
        if kind == "contains":
            pieces = right if isinstance(right, tuple) else (right,)
            return pl.any_horizontal(text.str.contains(piece, literal=True) for piece in pieces).fill_null(False)
        return (text.str.starts_with(right) if kind == "starts" else text.str.ends_with(right)).fill_null(False)

    def _resolved(self, operand: Any) -> Any:
        if not isinstance(operand, Word):
            return operand
        if operand.name not in self.schema and operand.name.lower() in ("true", "false"):
            return Column(pl.lit(operand.name.lower() == "true"), pl.Boolean(), operand.name)
        try:
            return self.column(operand.name)
        except MissingColumnError as error:
            raise MissingColumnError(f"{error} For text, put it in quotes.", error.column) from None

    def _series(self, values: pl.Expr) -> pl.Series:
        return self.frame.with_columns(values.alias(columns.HIDDEN))[columns.HIDDEN]

    def _reference(self) -> dt.datetime | pl.Series:
        return times.arrivals(self.frame, self.now)

    def _time_test(self, name: str, kind: str, operands: list[str]) -> pl.Expr:
        column = self.column(name)
        if column.dtype == TIMESTAMP:
            self._times[name] = column.values, pl.lit(False)
        elif name not in self._times:
            values = self._series(column.values)
            read = times.as_times(values, self._reference())
            unread = read.is_null() & ~self._series(is_blank(column.values, column.dtype))
            self._times[name] = read.dt.cast_time_unit("us"), unread
            if unread.any():
                self._faults.append((unread, name, times.why_unread(values)))
        read, unread = self._times[name]
        if kind == "during":
            start, end = times.parse_span(operands, self.now)
            result = (read >= start) & (read < end)
        else:
            moment = times.parse_moment(operands[0], self.now)
            result = read < moment if kind == "before" else read > moment
        return pl.when(~unread).then(result.fill_null(False))

    def _matches(self, name: str, text: pl.Expr, pattern: str | Column) -> pl.Expr:
        rows = self._series(text)
        if isinstance(pattern, str):
            found, failed = regex.compiled(pattern).test(rows)
        else:
            found, failed = pl.Series(dtype=pl.Boolean).clear(len(rows)), pl.repeat(False, len(rows), eager=True)
            patterns = self._series(as_text(pattern.values, pattern.dtype)).to_frame("pattern").with_row_index()
            for each, places in patterns.drop_nulls().group_by("pattern").all().iter_rows():
                try:
                    results = regex.compiled(each).test(rows.gather(places))
                except TextError:
                    results = None, True  # type: ignore[assignment]
                found.scatter(places, results[0])
                failed.scatter(places, results[1])
        self._faults.append((failed, name, regex.TOO_HARD + ("" if isinstance(pattern, str) else ", or is not valid")))
        return pl.when(~failed).then(found.fill_null(False))

    def _member(self, left: Column, items: list[Any]) -> pl.Expr:
        """Items that can be looked up as they are, are; the others are compared one by one."""
        is_text = left.dtype == pl.String
        texts = [item for item in items if is_text and isinstance(item, str)]
        takes_wholes = is_text or left.dtype.is_integer()
        wholes = [item for item in items if takes_wholes and isinstance(item, int) and abs(item) < 2**63]
        known = {*texts, *wholes}
        tests = [self._compare(operator.eq, left, item) for item in items if item not in known]
        if texts:
            tests.append(left.values.is_in(texts))
        if wholes:
            found = left.values.cast(pl.Int64, strict=False).is_in(wholes)
            if is_text:  # such as 2.0
                others = pl.when(left.values.cast(pl.Int128, strict=False).is_null()).then(left.values)
                found |= as_number(others, left.dtype).cast(pl.Float64).is_in([*map(float, wholes)])
            tests.append(found)
        return pl.any_horizontal(pl.lit(False), *tests)

    def _compare(self, compare: Comparison, left: Column, right: Column | str | int | float) -> pl.Expr:
        if isinstance(right, str):
            if left.dtype in (pl.Date, pl.Datetime) and compare is not operator.eq:
                _check_time(left, right, self.now)
            number = number_in(right) if left.dtype.is_numeric() else None
            right = Column(pl.lit(right), pl.String(), "") if number is None else number
        if not isinstance(right, Column):
            whole = isinstance(right, int) and abs(right) < 2**127
            dtype = pl.Float64() if not whole else pl.Int64() if abs(right) < 2**63 else pl.Int128()
            right = Column(pl.lit(right if whole else float(right), dtype), dtype, "")
        sides = (left, right)
        if any(side.dtype in (pl.Date, pl.Datetime) for side in sides):
            return compare(*(pl.lit(self._instants(side)) for side in sides))
        if any(side.dtype.is_numeric() for side in sides):
            return _compare_numbers(compare, left, right)
        texts = [as_text(side.values, side.dtype) for side in sides]
        if pl.Boolean in (left.dtype, right.dtype):
            texts = [text.str.to_lowercase() for text in texts]
        return compare(*texts)

    def _instants(self, side: Column) -> pl.Series:
        values = self._series(side.values) if side.root else pl.select(side.values).to_series()
        read = times.as_times(values, self._reference() if side.root else self.now).dt.cast_time_unit("us")
        return read if side.root else read.new_from_index(0, self.frame.height)


def _check_time(column: Column, text: str, now: dt.datetime) -> None:
    """Or else the comparison would drop every row without a word."""
    texts = pl.Series([text])
    if times.as_times(texts, now).has_nulls():
        why = times.why_unread(texts)[0].removeprefix("the value ")
        raise ColumnError(f"Column {column.root!r} is compared as a time, and {text!r} {why}.")


def _compare_numbers(compare: Comparison, *sides: Column) -> pl.Expr:
    """Whole numbers are compared as such, since a float would take neighbouring ids for equal."""
    if all(side.dtype.is_integer() for side in sides):
        return compare(*(side.values for side in sides))
    plain = [
        side._replace(values=side.values.cast(pl.Int8), dtype=pl.Int8()) if side.dtype == pl.Boolean else side
        for side in sides
    ]
    roughly = compare(*(as_number(side.values, side.dtype).cast(pl.Float64).fill_nan(None) for side in plain))
    if any(side.dtype.is_float() for side in sides):
        return roughly
    whole = (side.values if side.dtype.is_integer() else as_text(side.values, side.dtype) for side in plain)
    return pl.coalesce(compare(*(values.cast(pl.Int128, strict=False) for values in whole)), roughly)
