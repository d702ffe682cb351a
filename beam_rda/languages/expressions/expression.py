"""Evaluating an expression on a frame: by columns where that is sure, and by rows elsewhere."""

import ast
import copy
import datetime as dt
from collections.abc import Sequence
from typing import Any, NamedTuple

import polars as pl

from beam_rda.errors import LimitError, MissingColumnError, TextError
from beam_rda.languages import regex
from beam_rda.languages.expressions import columnwise, operations, rowwise, syntax
from beam_rda.languages.expressions.rowwise import Input
from beam_rda.languages.times.epoch import EPOCH
from beam_rda.values import columns, frames
from beam_rda.values.python import built_in, from_python, loose_from_python, survey_python, to_python
from beam_rda.values.types import LOOSE, MIXED, final_type, is_mixed

MAX_BATCH_WEIGHT = 1 << 30
_REASONS: dict[type, str] = {
    operations.TooLargeError: "the result would be too large",
    ZeroDivisionError: "division by zero",
    IndexError: "an index is out of range",
    KeyError: "a key is missing",
    TimeoutError: regex.TOO_HARD,
    OverflowError: "a number is out of range",
    TypeError: "a value has the wrong type",
    AttributeError: "a value has no such method or field",
}
"""Python's own messages quote values."""

_CUTTING = {"split", "rsplit", "partition", "rpartition", "strip", "lstrip", "rstrip", "removeprefix", "removesuffix"}
_RESPELLING = {"lower", "upper", "title", "capitalize", "casefold", "swapcase", "replace"}


class Origin(NamedTuple):
    """The one column whose text a result is made of."""

    column: str
    cuts: bool = False
    """The result is a piece of that text, or its pieces."""
    keeps_all: bool = True
    """Whatever could be found in that text may be found in the result."""


class Expression:
    def __init__(self, text: str) -> None:
        self.tree = syntax.parse(text)
        nodes = list(ast.walk(self.tree))
        functions = {node.func for node in nodes if isinstance(node, ast.Call)}
        self._is_constant = not any(
            isinstance(node, ast.Name) and (node not in functions or node.id == "uuid") for node in nodes
        )
        self.type_varies = not self._is_constant and syntax.type_varies(self.tree)
        for call in (node for node in nodes if isinstance(node, ast.Call) and syntax.called(node) == "re_replace"):
            if len(call.args) == 3 and isinstance(call.args[1], ast.Constant):
                try:
                    regex.compiled(str(call.args[1].value))
                except TextError as error:
                    raise TextError(str(error), 0, len(text)) from None
        if self._is_constant and (reason := _by_rows(self.tree, [()], EPOCH)[1].get(0)):
            raise TextError(f"The expression always fails: {reason}.", 0, len(text))

    @property
    def origin(self) -> Origin | None:
        return _origin(self.tree)

    @property
    def parts(self) -> list[str]:
        """The columns whose text the result strings together, as in `a + ':' + b` or an f-string."""
        return _parts(self.tree) if self.origin is None and syntax.evident_type(self.tree) is str else []

    def evaluate(
        self, frame: pl.DataFrame, now: dt.datetime, varies: bool = False, by_columns: bool = True
    ) -> tuple[pl.Series, pl.Series | None]:
        """The results, and why the rows that have none have none. If the type `varies`, it is left to be settled."""
        if self._is_constant:
            return from_python("", _by_rows(self.tree, [()], now)[0]).new_from_index(0, frame.height), None
        names: list[str] = []
        tree = _Binder(frame.schema, names).visit(copy.deepcopy(self.tree))
        inputs = pl.DataFrame(
            [columns.get(frame, name).alias(str(at)) for at, name in enumerate(names)] or None, height=frame.height
        )
        if isinstance(tree, Input):
            return inputs.to_series(), None
        varies = varies or self.type_varies
        sure, doubted = _by_columns(tree, inputs, now) if by_columns and names else (None, None)
        if sure is not None and doubted is not None and doubted.is_empty():
            return sure, None
        rest = inputs if doubted is None else inputs[doubted]
        values, faults = _by_rows(
            tree, list(zip(*map(to_python, rest), strict=True)) if names else [()] * rest.height, now
        )
        if varies and sure is not None and doubted is not None and survey_python(values) not in (sure.dtype, pl.Null):
            every = to_python(sure)
            for at, value in zip(doubted, values, strict=True):
                every[at] = value
            result = loose_from_python("", every)
        else:
            dtype = sure.dtype if sure is not None else None if varies else self._fixed_type(tree, inputs, now)
            result = loose_from_python("", values) if dtype is None else _fitted(values, dtype, faults)
            result = (
                result
                if sure is None or doubted is None
                else frames.patched(sure.to_frame("value"), doubted, result.to_frame("value")).to_series()
            )
        if not faults:
            return result, None
        places = list(faults) if doubted is None else doubted.gather(list(faults))
        return result, pl.Series(dtype=pl.String).clear(frame.height).scatter(places, list(faults.values()))

    def _fixed_type(self, tree: ast.expr, inputs: pl.DataFrame, now: dt.datetime) -> pl.DataType:
        """By the text, or else by trying the expression on a made-up row, so that every batch gets the same."""
        if kind := syntax.evident_type(self.tree):
            is_replaced = (
                kind is str
                and any(dtype.is_temporal() for dtype in inputs.dtypes)
                and ".replace(" in ast.unparse(self.tree)
            )
            if not is_replaced:
                return columnwise.DTYPES[kind]
        if any(is_mixed(dtype) or dtype == LOOSE for dtype in inputs.dtypes):
            return MIXED
        for seed in (3, 7):
            values, faults = _by_rows(
                tree, [[_made_up(dtype, seed + at) for at, dtype in enumerate(inputs.dtypes)]], now
            )
            if not faults:
                return final_type(survey_python([built_in(values[0])]))
        return MIXED


def _origin(node: ast.expr) -> Origin | None:
    match node:
        case ast.Name(name) | ast.Subscript(ast.Name("row"), ast.Constant(str(name))):
            return Origin(name)
        case ast.Subscript(value) if inner := _origin(value):
            return Origin(inner.column, cuts=True, keeps_all=False)
        case ast.Call(ast.Attribute(value, method)) if method in _CUTTING | _RESPELLING and (inner := _origin(value)):
            return inner._replace(cuts=inner.cuts or method in _CUTTING)
    return None


def _parts(node: ast.expr) -> list[str]:
    match node:
        case ast.BinOp(left, ast.Add(), right):
            return _parts(left) + _parts(right)
        case ast.JoinedStr(values):
            return [name for value in values for name in _parts(value)]
        case ast.FormattedValue(value) | ast.Call(ast.Name("str"), [value]):
            return _parts(value)
    return [origin.column] if (origin := _origin(node)) and origin.keeps_all else []


def _by_columns(tree: ast.expr, inputs: pl.DataFrame, now: dt.datetime) -> tuple[pl.Series | None, pl.Series | None]:
    """The results, and the positions of those in doubt."""
    compiler = columnwise.Compiler(inputs, now)
    try:
        value = compiler.value(tree)
        found = inputs.with_columns(
            result=value.values.cast(columnwise.DTYPES[value.kind]),
            doubt=pl.any_horizontal(pl.lit(False), *compiler.doubts),
        )
    except columnwise.OnlyRowwiseError:
        return None, None
    return found["result"], found["doubt"].arg_true()


def _by_rows(tree: ast.expr, rows: Sequence[Sequence[Any]], now: dt.datetime) -> tuple[list[Any], dict[int, str]]:
    function, values, faults, total = rowwise.function(tree, now), [], {}, 0
    for at, row in enumerate(rows):
        try:
            value = function(row)
            if type(value) not in (bool, float, type(None)):
                total += operations.weight(value)
                value = built_in(value)
                value.encode() if isinstance(value, str) else None
        except Exception as error:
            value, faults[at] = None, _REASONS.get(type(error), "a value does not suit what is done with it")
        if total > MAX_BATCH_WEIGHT:
            raise LimitError("The results for one batch of rows take more than 1 GB.")
        values.append(value)
    return values, faults


def _fitted(values: list[Any], dtype: pl.DataType, faults: dict[int, str]) -> pl.Series:
    if dtype == pl.Int64:
        for at in (at for at, value in enumerate(values) if value is not None and not -(2**63) <= value < 2**63):
            values[at], faults[at] = None, "the integer does not fit in 64 bits"
    return from_python("", values, dtype)


def _made_up(dtype: Any, seed: int) -> Any:
    if isinstance(dtype, pl.Struct):
        return {field.name: _made_up(field.dtype, seed) for field in dtype.fields}
    if isinstance(dtype, pl.List):
        return [_made_up(dtype.inner, seed)] * 64
    if dtype == pl.String:
        return str(seed) * 64
    return to_python(pl.Series([None if dtype == pl.Null else seed]).cast(dtype, strict=False))[0]


class _Binder(ast.NodeTransformer):
    """Turns `name`, `name.field` and `row['any name']` into inputs."""

    def __init__(self, schema: pl.Schema, names: list[str]) -> None:
        self.schema, self.names = schema, names

    def input(self, name: str) -> Input:
        columns.find(self.schema, name)
        if name not in self.names:
            self.names.append(name)
        return Input(position=self.names.index(name))

    def visit_Name(self, node: ast.Name) -> ast.AST:
        try:
            return self.input(node.id)
        except MissingColumnError as error:
            raise MissingColumnError(f"{error} For text, put it in quotes of its own.", error.column) from None

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        name = ast.unparse(node)
        if not all(part.isidentifier() for part in name.split(".")):
            return self.generic_visit(node)
        try:
            return self.input(name)
        except MissingColumnError:
            if node.attr not in operations.ATTRIBUTES:
                raise
        return self.generic_visit(node)

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        match node:
            case ast.Subscript(ast.Name("row"), ast.Constant(str(name))) if (
                "row" not in self.schema and not name.startswith(columns.HIDDEN)
            ):
                return self.input(name)
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if isinstance(node.func, ast.Attribute):
            node.func.value = self.visit(node.func.value)
        node.args, node.keywords = [*map(self.visit, node.args)], [*map(self.visit, node.keywords)]
        return node
