"""An expression as a function of one row."""

import ast
import datetime as dt
from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

from beam_rda.languages.expressions import operations
from beam_rda.languages.expressions.operations import MAX_GROWTH
from beam_rda.languages.expressions.syntax import called

Row = Sequence[Any]
Function = Callable[[Row], Any]
_CONVERSIONS: dict[int, Callable[[Any], Any]] = {
    -1: lambda value: value,
    ord("s"): str,
    ord("r"): repr,
    ord("a"): ascii,
}


class Input(ast.expr):
    """A column, by its position in the row."""

    _fields = ("position",)

    def __init__(self, position: int) -> None:
        self.position = position


def _applied(operation: Callable[..., Any], *operands: Function) -> Function:
    """What Python refuses only because an operand is None gives None."""

    def apply(row: Row) -> Any:
        values = [operand(row) for operand in operands]
        try:
            result = operation(*values)
        except (TypeError, AttributeError):
            if any(value is None or (isinstance(value, list | tuple) and None in value) for value in values):
                return None
            raise
        # Quoting doubles backslashes, so that nested calls of json_dumps or str would double a text each time.
        if type(result) is str and len(result) > MAX_GROWTH and len(result) - operations.weight(values) > MAX_GROWTH:
            raise operations.TooLargeError
        return result

    return apply


def function(node: ast.expr, now: dt.datetime) -> Function:
    def of(child: ast.expr | None) -> Function:
        return function(child or ast.Constant(None), now)

    match node:
        case ast.Constant(value):
            return lambda row: value
        case Input(position=position):
            return lambda row: row[position]
        case ast.BinOp(left, operation, right):
            return _applied(operations.BINARY[type(operation)], of(left), of(right))
        case ast.UnaryOp(operation, operand):
            return _applied(operations.UNARY[type(operation)], of(operand))
        case ast.BoolOp(operation, values):
            return partial(_first_that_is, isinstance(operation, ast.Or), [*map(of, values)])
        case ast.Compare(left, comparisons, others):
            tests = [_applied(operations.COMPARISONS[type(each)], itemgetter(0), itemgetter(1)) for each in comparisons]
            return partial(_chained, of(left), list(zip(tests, map(of, others), strict=True)))
        case ast.IfExp():
            test, body, orelse = of(node.test), of(node.body), of(node.orelse)
            return lambda row: body(row) if test(row) else orelse(row)
        case ast.Subscript(value, ast.Slice(lower, upper, step)):
            return _applied(
                lambda whole, bounds: whole[bounds], of(value), _applied(slice, of(lower), of(upper), of(step))
            )
        case ast.Subscript(value, index):
            return _applied(lambda whole, key: whole[key], of(value), of(index))
        case ast.Attribute(value, name):
            return _applied(partial(_attribute, name), of(value))
        case ast.List(items) | ast.Tuple(items):
            kind = list if isinstance(node, ast.List) else tuple
            return _applied(lambda *values: kind(values), *map(of, items))
        case ast.Dict(keys, values):
            return _applied(
                lambda *both: dict(zip(both[: len(keys)], both[len(keys) :], strict=True)), *map(of, [*keys, *values])
            )
        case ast.JoinedStr(pieces):
            return _applied(lambda *texts: "".join(texts), *map(of, pieces))
        case ast.FormattedValue(value, conversion, specification):
            spec = of(specification or ast.Constant(""))
            return _applied(
                lambda value, spec: operations.formatted(_CONVERSIONS[conversion](value), spec), of(value), spec
            )
    assert isinstance(node, ast.Call)
    name, arguments, names = called(node), node.args, [str(keyword.arg) for keyword in node.keywords]
    if isinstance(node.func, ast.Attribute):
        target, arguments = partial(operations.call_method, name), [node.func.value, *arguments]
    else:
        target = (
            partial(operations.FUNCTIONS[name][0])
            if name in operations.FUNCTIONS
            else partial(operations.TIME_FUNCTIONS[name][0], now)
        )
    count = len(arguments)

    def by_name(*values: Any) -> Any:
        return target(*values[:count], **dict(zip(names, values[count:], strict=True)))

    return _applied(by_name if names else target, *map(of, [*arguments, *(keyword.value for keyword in node.keywords)]))


def _first_that_is(truth: bool, operands: list[Function], row: Row) -> Any:
    for operand in operands:
        if bool(value := operand(row)) is truth:
            break
    return value


def _chained(first: Function, links: list[tuple[Function, Function]], row: Row) -> Any:
    """`a < b < c`, with `b` worked out once."""
    right = first(row)
    for test, side in links:
        left, right = right, side(row)
        if not (holds := test((left, right))):
            break
    return holds


def _attribute(name: str, owner: Any) -> Any:
    if isinstance(owner, dict):
        return owner.get(name)
    if name not in operations.ATTRIBUTES:
        raise AttributeError
    return getattr(owner, name)
