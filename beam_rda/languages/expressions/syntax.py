"""Parsing an expression, refusing all that is not in the language, and what its text alone says of its type."""

import ast
import threading
import warnings
from typing import NoReturn

from beam_rda.errors import TextError, suggest
from beam_rda.languages.cfxql.syntax import bare_value
from beam_rda.languages.expressions.operations import FUNCTIONS, METHODS, TIME_FUNCTIONS
from beam_rda.languages.filled import Masked

MAX_LENGTH, MAX_NESTING = 100_000, 100

_ALLOWED = (
    *(ast.Constant, ast.Name, ast.Attribute, ast.Subscript, ast.Slice, ast.List, ast.Tuple, ast.Dict, ast.Call),
    *(ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.JoinedStr, ast.FormattedValue),
)
_PARSING = threading.Lock()  # neither the filter of warnings nor, in Python 3.11, the parser is safe across threads
_FUNCTIONS = FUNCTIONS | TIME_FUNCTIONS


def parse(text: str) -> ast.expr:
    masked = Masked(text)
    source = f"({masked.text}\n)"  # the brackets let it span lines

    def refuse(message: str, line: int = 1, column: int = 1, width: int = 1) -> NoReturn:
        at = sum(len(each) + 1 for each in source.split("\n")[: line - 1]) + column - 1
        start, end = (masked.offsets[max(0, min(each, len(masked.text)))] for each in (at, at + width))
        raise TextError(message, start, end) from None

    if len(source) > MAX_LENGTH or not masked.text.strip():
        refuse(f"An expression has from 1 to {MAX_LENGTH:,} characters.")
    try:
        with _PARSING, warnings.catch_warnings(action="ignore"):  # '\d' is meant
            tree = ast.parse(source, mode="eval").body
    except SyntaxError as error:
        refuse(f"The expression is not valid: {error.msg}.", error.lineno or 1, (error.offset or 2) - 1)
    except (RecursionError, MemoryError, ValueError):
        refuse("The expression is too deeply nested, or holds a null character.")

    def visit(node: ast.AST, depth: int) -> ast.AST:
        if isinstance(node, ast.expr) and (problem := _problem(node, depth)):
            line = source.split("\n")[node.lineno - 1].encode()  # a node's columns count bytes
            start, end = (len(line[:at].decode(errors="ignore")) for at in (node.col_offset, node.end_col_offset))
            refuse(problem, node.lineno, start, end - start)
        if isinstance(node, ast.Name) and masked.has_variable(node.id):
            return ast.Constant(bare_value(masked.restore(node.id)))
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            return ast.Constant(masked.restore(node.value))
        for name, child in ast.iter_fields(node):
            if isinstance(child, list):
                setattr(node, name, [visit(item, depth + 1) for item in child])
            elif isinstance(child, ast.AST):
                setattr(node, name, visit(child, depth + 1))
        return node

    result = visit(tree, 0)
    assert isinstance(result, ast.expr)
    return result


def _problem(node: ast.expr, depth: int) -> str | None:
    if depth > MAX_NESTING:
        return f"The expression is nested more than {MAX_NESTING} levels deep."
    if not isinstance(node, _ALLOWED) or isinstance(getattr(node, "op", None), ast.MatMult):
        return "An expression has operators, conditions, indexes, literals and calls, and this is none of them."
    if getattr(node, "id", getattr(node, "attr", "")).startswith("__"):
        return "An expression cannot use a name that starts with two underscores."
    if isinstance(node, ast.Constant) and not isinstance(node.value, str | int | float | None):
        return "A constant is text, a number, True, False or None."
    if isinstance(node, ast.Compare) and any(
        isinstance(test, ast.Is | ast.IsNot) and not isinstance(getattr(side, "value", ...), bool | None)
        for test, side in zip(node.ops, node.comparators, strict=True)
    ):
        return "`is` goes before None, True or False. Compare other values with == or !=."
    if isinstance(node, ast.Tuple) and any(isinstance(item, ast.Slice) for item in node.elts):
        return "A slice stands alone in its brackets."
    if (isinstance(node, ast.Dict) and None in node.keys) or (
        isinstance(node, ast.Call) and not all(each.arg for each in node.keywords)
    ):
        return "An expression cannot unpack with **."
    if isinstance(node, ast.Call):
        name = called(node)
        known = METHODS if isinstance(node.func, ast.Attribute) else _FUNCTIONS
        if name not in known:
            return f"There is no {'method' if known is METHODS else 'function'} {name!r}.{suggest(name, known)}"
    return None


def called(node: ast.Call) -> str:
    return getattr(node.func, "id", getattr(node.func, "attr", "of this kind"))


def evident_type(node: ast.expr) -> type | None:
    """The type of the result where it is not null, if that is the same whatever the columns hold."""
    match node:
        case ast.Constant(value):
            return type(value)
        case ast.JoinedStr():
            return str
        case ast.Compare() | ast.UnaryOp(op=ast.Not()):
            return bool
        case ast.Call(func=ast.Attribute()):
            return METHODS[called(node)]
        case ast.Call():
            return (
                int
                if called(node) == "round" and len(node.args) + len(node.keywords) == 1
                else _FUNCTIONS[called(node)][1]
            )
        case ast.Subscript(value, index) if evident_type(value) in (str, list):
            return evident_type(value) if isinstance(index, ast.Slice) else str
        case ast.BinOp(left, ast.Add(), right) if str in (evident_type(left), evident_type(right)):
            return str
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as value)):
            return type(-value)
        case ast.IfExp() | ast.BoolOp():
            branches = node.values if isinstance(node, ast.BoolOp) else [node.body, node.orelse]
            kinds = set(map(evident_type, branches)) - {type(None)}
            return kinds.pop() if len(kinds) == 1 else None
    return None


def type_varies(node: ast.expr) -> bool:
    """Whether the result's type may differ from row to row, though each column has one type."""
    if evident_type(node):
        return False
    match node:
        case ast.Name():
            return False
        case (
            ast.Attribute(value)
            | ast.UnaryOp(operand=value)
            | ast.Subscript(value, ast.Slice() | ast.Constant() | ast.UnaryOp())
        ):
            return type_varies(value)
        case ast.BinOp(left, operation, right) if not isinstance(operation, ast.Pow | ast.LShift):
            return type_varies(left) or type_varies(right)
        case ast.Call(ast.Name("abs" | "round"), [value, *_]):
            return type_varies(value)
    return True
