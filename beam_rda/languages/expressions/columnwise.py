"""An expression as Polars operations, for the rows on which they are sure to give what Python gives.

Wherever the two might part, as on overflow, a zero divisor or text outside ASCII, the row is marked as in doubt, and
the caller works it out in Python.
"""

import ast
import datetime as dt
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from beam_rda.errors import TextError
from beam_rda.languages import regex, times
from beam_rda.languages.expressions import operations
from beam_rda.languages.expressions.rowwise import Input
from beam_rda.languages.expressions.syntax import called
from beam_rda.values.types import EXACT_IN_FLOAT, TIMESTAMP

NoneType = type(None)
DTYPES: dict[type, pl.DataType] = {
    int: pl.Int64(),
    float: pl.Float64(),
    str: pl.String(),
    bool: pl.Boolean(),
    list: pl.List(pl.String),
    dt.datetime: TIMESTAMP,
    NoneType: pl.Null(),
}
_NUMBERS = (int, float, bool)
_ARITHMETIC: dict[type, Any] = {
    kind: operations.BINARY[kind] for kind in (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod)
}
_MOST_NODES = 600  # Polars recurses over an expression, and a long chain of `or` would overflow its stack
_WHITE_SPACE = "".join(filter(str.isspace, map(chr, range(0x3001))))


class OnlyRowwiseError(Exception):
    pass


class Value(NamedTuple):
    values: pl.Expr
    kind: type

    def as_(self, kind: type) -> pl.Expr:
        return self.values if kind is self.kind else self.values.cast(DTYPES[kind])

    @property
    def truth(self) -> pl.Expr:
        if self.kind in (list, dt.datetime, NoneType):
            return (self.values.list.len() > 0).fill_null(False) if self.kind is list else self.values.is_not_null()
        return (self.values if self.kind is bool else self.values != self.kind()).fill_null(False)


def _need(condition: object) -> None:
    if not condition:
        raise OnlyRowwiseError


def _constant(node: ast.expr | None, *kinds: type) -> Any:
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        return -_constant(node.operand, *(kind for kind in kinds if kind in (int, float)))
    value = node.value if isinstance(node, ast.Constant) else None if node is None else ...
    _need(type(value) in kinds and not (isinstance(value, int) and abs(value) >= 2**31))
    return value


class Compiler:
    """The frame's columns are the expression's inputs, in order."""

    def __init__(self, frame: pl.DataFrame, now: dt.datetime) -> None:
        self.frame, self.now = frame, now
        self.doubts: list[pl.Expr] = []
        self.nodes = 0

    def series(self, value: Value) -> pl.Series:
        return self.frame.with_columns(value.values.alias("result"))["result"]

    def kept(self, values: pl.Expr, kind: type) -> Value:
        """Work a value out now, since it is about to be used more than once."""
        return Value(pl.lit(self.series(Value(values, kind))), kind)

    def value(self, node: ast.expr) -> Value:
        self.nodes += 1
        _need(self.nodes <= _MOST_NODES)
        match node:
            case ast.Constant(constant):
                _need(not isinstance(constant, int) or abs(constant) < 2**63)
                return Value(pl.lit(constant, DTYPES[type(constant)]), type(constant))
            case Input(position=position):
                return self._input(pl.nth(position), self.frame.dtypes[position])
            case ast.BinOp(left, operation, right):
                return self.kept(*self._binary(self.value(left), operation, self.value(right)))
            case ast.UnaryOp(ast.Not(), operand):
                return Value(~self.truth(operand), bool)
            case ast.UnaryOp(ast.USub(), operand):
                number = self.value(operand)
                _need(number.kind in (int, float))
                self.doubts.append(number.values == -(2**63))
                return Value(-number.values, number.kind)
            case ast.Compare(left, comparisons, others):
                sides = [left, *others]
                tests = [
                    Value(self._compare(sides[at], each, sides[at + 1]), bool) for at, each in enumerate(comparisons)
                ]
                return self._chain(ast.And(), tests)
            case ast.BoolOp(operation, operands):
                return self._chain(operation, [self.kept(*self.value(operand)) for operand in operands])
            case ast.IfExp(test, body, orelse):
                return self._choice(self.truth(test), self.value(body), self.value(orelse))
            case ast.Subscript(whole, index):
                return self._part(self.value(whole), index)
            case ast.JoinedStr(pieces):
                return Value(pl.concat_str(pl.lit(""), *(self.value(piece).values for piece in pieces)), str)
            case ast.FormattedValue(inner, -1, None):
                return self._text(self.value(inner))
            case ast.Attribute(owner, "year" | "month" | "day" | "hour" | "minute" | "second" as name):
                moment = self.value(owner)
                _need(moment.kind is dt.datetime)
                return Value(getattr(moment.values.dt, name)().cast(pl.Int64), int)
            case ast.Call(ast.Attribute(owner, name), arguments, []):
                return self._method(self.value(owner), name, arguments)
            case ast.Call(ast.Name("to_datetime"), [moment], [] | [ast.keyword("unit")] as unit):
                return self._moment(self.value(moment), _constant(unit[0].value if unit else None, str, NoneType))
            case ast.Call(ast.Name(), arguments, []):
                return self._function(called(node), arguments)
        raise OnlyRowwiseError

    def truth(self, node: ast.expr) -> pl.Expr:
        if isinstance(node, ast.BoolOp):
            return (pl.any_horizontal if isinstance(node.op, ast.Or) else pl.all_horizontal)(
                [*map(self.truth, node.values)]
            )
        return self.value(node).truth

    def _input(self, values: pl.Expr, dtype: pl.DataType) -> Value:
        if dtype.is_integer() and dtype not in (pl.UInt64, pl.Int128, pl.UInt128):
            return Value(values.cast(pl.Int64), int)
        kind = next((kind for kind, known in DTYPES.items() if dtype == known), float if dtype == pl.Float32 else None)
        _need(kind)
        return Value(values.cast(pl.Float64) if dtype == pl.Float32 else values, kind or NoneType)

    def _choice(self, test: pl.Expr, body: Value, orelse: Value) -> Value:
        kinds = {body.kind, orelse.kind} - {NoneType} or {NoneType}
        _need(len(kinds) == 1)
        return Value(pl.when(test).then(body.values).otherwise(orelse.values), kinds.pop())

    def _chain(self, operation: ast.boolop, operands: list[Value]) -> Value:
        result = operands[-1]
        for operand in reversed(operands[:-1]):
            result = self._choice(operand.truth if isinstance(operation, ast.Or) else ~operand.truth, operand, result)
        return result

    def _exact(self, number: Value) -> pl.Expr:
        """As a float, for the rows in which that changes nothing."""
        if number.kind is int:
            self.doubts.append(~number.values.is_between(-EXACT_IN_FLOAT, EXACT_IN_FLOAT))
        return number.as_(float)

    def _floats(self, operation: ast.operator, left: pl.Expr, right: pl.Expr) -> pl.Expr:
        """By NumPy. With a constant, Polars divides by multiplying with its inverse and skips adding zero."""
        sides = [self.series(Value(side, float)) for side in (left, right)]
        with np.errstate(all="ignore"):
            result = pl.Series(_ARITHMETIC[type(operation)](sides[0].to_numpy(), sides[1].to_numpy()))
        return pl.when(sides[0].is_not_null() & sides[1].is_not_null()).then(result)

    def _binary(self, left: Value, operation: ast.operator, right: Value) -> Value:
        if left.kind is right.kind is str and isinstance(operation, ast.Add):
            return Value(left.values + right.values, str)
        _need(left.kind in _NUMBERS and right.kind in _NUMBERS and type(operation) in _ARITHMETIC)
        if divides := isinstance(operation, ast.Div | ast.FloorDiv | ast.Mod):
            self.doubts.append(right.as_(float) == 0)
        if float in (left.kind, right.kind) or isinstance(operation, ast.Div):
            return Value(self._floats(operation, self._exact(left), self._exact(right)), float)
        apply = _ARITHMETIC[type(operation)]
        size = left.as_(float) if divides else apply(left.as_(float), right.as_(float))
        self.doubts.append(size.abs() >= 2.0**62)
        return Value(apply(left.as_(int), right.as_(int)), int)

    def _compare(self, first: ast.expr, comparison: ast.cmpop, second: ast.expr) -> pl.Expr:
        left, negated = self.value(first), isinstance(comparison, ast.NotEq | ast.IsNot | ast.NotIn)
        if isinstance(comparison, ast.In | ast.NotIn) and isinstance(second, ast.List | ast.Tuple):
            _need(left.kind in (str, int))
            left = self.kept(*left)  # Polars would not spread a constant's result over the rows
            result = left.values.is_in(
                pl.Series([_constant(item, left.kind) for item in second.elts], dtype=DTYPES[left.kind]).implode()
            ).fill_null(False)
            return ~result if negated else result
        right = self.value(second)
        if isinstance(comparison, ast.In | ast.NotIn):
            _need(left.kind is right.kind is str)
            result = pl.lit(self.series(right)).str.contains(left.values, literal=True)
        elif isinstance(comparison, ast.Is | ast.IsNot):
            _need(right.kind is NoneType and isinstance(second, ast.Constant))
            result = left.values.is_null()
        else:
            sides = [left.values, right.values]
            if left.kind in _NUMBERS and right.kind in _NUMBERS:
                sides = [
                    self._exact(side) if float in (left.kind, right.kind) else side.as_(int) for side in (left, right)
                ]
                self.doubts += [side.values.is_nan() for side in (left, right) if side.kind is float]
            else:
                _need(left.kind is right.kind and left.kind in (str, dt.datetime))
            is_equality = isinstance(comparison, ast.Eq | ast.NotEq)
            result = sides[0].eq_missing(sides[1]) if is_equality else operations.COMPARISONS[type(comparison)](*sides)
        return ~result if negated else result

    def _part(self, whole: Value, index: ast.expr) -> Value:
        _need(whole.kind in (str, list))
        if not isinstance(index, ast.Slice):
            at = _constant(index, int)
            whole = self.kept(*whole)
            length = whole.values.str.len_chars() if whole.kind is str else whole.values.list.len()
            self.doubts.append(length <= (at if at >= 0 else -at - 1))
            return Value(
                whole.values.str.slice(at, 1) if whole.kind is str else whole.values.list.get(at, null_on_oob=True), str
            )
        _need(whole.kind is str and index.step is None)
        start, stop, text = (
            _constant(index.lower, int, NoneType) or 0,
            _constant(index.upper, int, NoneType),
            whole.values,
        )
        _need(start >= 0 or stop is None or stop < 0)
        if start < 0:
            return Value(text.str.tail(-start) if stop is None else text.str.tail(-start).str.head(stop), str)
        return Value((text if stop is None else text.str.head(stop)).str.slice(start), str)

    def _ascii(self, text: pl.Expr) -> pl.Expr:
        text = self.kept(text, str).values
        self.doubts.append(text.str.len_bytes() != text.str.len_chars())
        return text

    def _method(self, owner: Value, name: str, arguments: Sequence[ast.expr]) -> Value:
        _need(owner.kind is str)
        text = owner.values
        if name == "join" and len(arguments) == 1:
            items = self.kept(*self.value(arguments[0]))
            _need(items.kind is list)
            self.doubts.append(items.values.list.len() * text.str.len_bytes() > 1000)
            return Value(items.values.list.join(text, ignore_nulls=False), str)
        match name, [_constant(argument, str, int) for argument in arguments]:
            case "lower" | "upper", []:
                return Value(getattr(self._ascii(text).str, f"to_{name}case")(), str)
            case "isdigit", []:
                return Value(self._ascii(text).str.contains("^[0-9]+$"), bool)
            case "strip" | "lstrip" | "rstrip", [] | [str()] as given if given != [""]:
                strip = {
                    "strip": text.str.strip_chars,
                    "lstrip": text.str.strip_chars_start,
                    "rstrip": text.str.strip_chars_end,
                }
                return Value(strip[name](given[0] if given else _WHITE_SPACE), str)
            case "startswith" | "endswith", [str(end)]:
                return Value(text.str.starts_with(end) if name == "startswith" else text.str.ends_with(end), bool)
            case "removeprefix" | "removesuffix", [str(end)]:
                return Value(text.str.strip_prefix(end) if name == "removeprefix" else text.str.strip_suffix(end), str)
            case "replace", [str(old), str(new)] if old:
                text = self.kept(text, str).values
                large = text.str.len_bytes() > 10_000 // max(1, len(new) - len(old))
                self.doubts.append(large)
                return Value(pl.when(~large).then(text).str.replace_all(old, new, literal=True), str)
            case "split", [str(separator)] if separator:
                return Value(text.str.split(separator), list)
            case "split", []:
                return Value(text.str.extract_all(f"[^{_WHITE_SPACE}]+"), list)
            case "count", [str(piece)] if piece:
                return Value(text.str.count_matches(piece, literal=True).cast(pl.Int64), int)
        raise OnlyRowwiseError

    def _text(self, value: Value) -> Value:
        _need(value.kind in (str, *_NUMBERS))
        if value.kind is float:  # beyond these Python and Polars turn to exponents differently
            self.doubts.append(~(value.values.abs().is_between(1e-4, 1e15) | (value.values == 0)))
        text = value.as_(str).str.to_titlecase() if value.kind is bool else value.as_(str)
        return Value(text.fill_null("None"), str)

    def _checked(self, given: Value, result: pl.Expr, kind: type) -> Value:
        """Where there is a value and no result, Python has the last word."""
        found = self.kept(result, kind)
        self.doubts.append(found.values.is_null() & given.values.is_not_null())
        return found

    def _moment(self, given: Value, unit: str | None) -> Value:
        _need(given.kind in (str, int, float, dt.datetime) and unit in (None, "s", "ms", "us", "ns"))
        read = times.read_times(self.series(given), [unit or "datetimestr"], "UTC", self.now)
        return self._checked(given, pl.lit(read.cast(TIMESTAMP)), dt.datetime)

    def _function(self, name: str, arguments: Sequence[ast.expr]) -> Value:
        _need(arguments)
        first = self.kept(*self.value(arguments[0]))
        values, kind = first
        match name, len(arguments):
            case "str", 1:
                return self._text(first)
            case "bool", 1:
                return Value(first.truth, bool)
            case "len", 1 if kind in (str, list):
                return Value((values.str.len_chars() if kind is str else values.list.len()).cast(pl.Int64), int)
            case "int" | "float", 1 if kind in (str, *_NUMBERS):
                wanted = int if name == "int" else float
                plain = pl.when(values.str.contains(r"^-?[0-9]+(\.[0-9]+)?$")).then(values) if kind is str else values
                return self._checked(first, plain.cast(DTYPES[wanted], strict=False), wanted)
            case "abs", 1 if kind in (int, float):
                self.doubts.append(values == -(2**63))
                return Value(values.abs(), kind)
            case "round", 1 if kind is float:
                return self._checked(first, values.round(mode="half_to_even").cast(pl.Int64, strict=False), int)
            case "round", 2 if kind is float and 0 <= (digits := _constant(arguments[1], int)) <= 15:
                scaled = values * 10.0**digits
                self.doubts.append(((scaled - scaled.floor() - 0.5).abs() < 1e-4) | ~(scaled.abs() < 1e11))
                return Value(self._floats(ast.Div(), scaled.round(), pl.lit(10.0**digits)), float)
            case "min" | "max", 2 if kind in (int, float, str):
                other = self.kept(*self.value(arguments[1]))
                _need(other.kind is kind)
                self.doubts += [values.is_nan() | other.values.is_nan()] if kind is float else []
                replaces = other.values < values if name == "min" else other.values > values
                return Value(pl.when(replaces).then(other.values).when(~replaces).then(values), kind)
            case "re_replace", 3 if kind is str and len(replacement := _constant(arguments[2], str)) < 100:
                try:
                    short = self.series(Value(pl.when(values.str.len_bytes() < 10_000).then(values), str))
                    return self._checked(
                        first, pl.lit(regex.compiled(_constant(arguments[1], str)).replace(short, replacement)[0]), str
                    )
                except TextError:
                    pass
        raise OnlyRowwiseError
