"""What an expression may do to one row's values. Each operation is Python's own, behind a check on its size."""

import ast
import datetime as dt
import json
import operator
import re
import string
import uuid
from collections.abc import Callable
from typing import Any

import polars as pl

from beam_rda.languages import regex, times
from beam_rda.values.python import to_json

MAX_BITS = 8192
MAX_GROWTH = 1 << 22
"""How many characters or items one operation may add to its operands."""


class TooLargeError(Exception):
    pass


def weight(value: Any) -> int:
    """Characters and items, at every depth."""
    if isinstance(value, str | bytes):
        return len(value) + 1
    if isinstance(value, list | tuple | dict):
        return 1 + sum(map(weight, value.items() if isinstance(value, dict) else value))
    return 1 + value.bit_length() // 3 if isinstance(value, int) else 1


def _within(size: float, limit: int = MAX_GROWTH) -> None:
    if size > limit:
        raise TooLargeError


def _multiply(left: Any, right: Any) -> Any:
    if isinstance(left, int) and isinstance(right, int):
        _within(left.bit_length() + right.bit_length(), MAX_BITS)
    elif isinstance(left, int) or isinstance(right, int):
        count, repeated = (left, right) if isinstance(left, int) else (right, left)
        _within((count - 1) * (weight(repeated) - 1))
    return left * right


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(base, int) and isinstance(exponent, int) and abs(base) > 1:
        _within((base.bit_length() - 1) * exponent, MAX_BITS)
    if isinstance(result := base**exponent, complex):
        raise ValueError
    return result


def _shift(number: Any, places: Any) -> Any:
    if isinstance(number, int) and isinstance(places, int) and number:
        _within(number.bit_length() + places, MAX_BITS)
    return number << places


def _check_widths(template: str) -> None:
    _within(sum(float(digits) for digits in re.findall(r"\d+", template)))


def _remainder(left: Any, right: Any) -> Any:
    if isinstance(left, str):
        specifications = re.findall(r"%(?:\([^%]*\))?[-+ #\d.*]*", left)
        _check_widths(" ".join(specifications))
        _within(MAX_GROWTH + 1 if any("*" in each for each in specifications) else left.count("%(") * weight(right))
    return left % right


def formatted(value: Any, specification: str) -> str:
    _check_widths(specification)
    return format(value, specification)


class _Formatter(string.Formatter):
    """`str.format`, without its way to attributes."""

    def get_field(self, field_name: str, args: Any, kwargs: Any) -> Any:
        if re.search(r"[.\[]", field_name):
            raise ValueError
        return super().get_field(field_name, args, kwargs)

    def format_field(self, value: Any, format_spec: str) -> Any:
        text = formatted(value, format_spec)
        self.size = getattr(self, "size", 0) + len(text)
        _within(self.size, 16 * MAX_GROWTH)
        return text


BINARY: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: _multiply,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: _remainder,
    ast.Pow: _power,
    ast.LShift: _shift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
}
UNARY: dict[type, Callable[[Any], Any]] = {
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Not: operator.not_,
}
COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda item, container: item in container,
    ast.NotIn: lambda item, container: item not in container,
}

ATTRIBUTES = {"year", "month", "day", "hour", "minute", "second", "microsecond", "days", "seconds"}
_METHODS_BY_RESULT = {
    str: """capitalize casefold center format join ljust lower lstrip removeprefix removesuffix replace rjust rstrip
        strip swapcase title upper zfill isoformat strftime""",
    bool: """endswith startswith isalnum isalpha isascii isdecimal isdigit islower isnumeric isspace istitle isupper
        is_integer""",
    int: "count find index rfind rindex weekday isoweekday",
    list: "split rsplit splitlines partition rpartition",
    float: "timestamp total_seconds",
    None: "get keys values items copy date",
}
METHODS: dict[str, type | None] = {name: kind for kind, names in _METHODS_BY_RESULT.items() for name in names.split()}
"""Each method that may be called, and the type of its result if it has just one. A list is one of texts."""


def call_method(name: str, owner: Any, *arguments: Any, **named: Any) -> Any:
    if isinstance(owner, str):
        if name == "format":
            return _Formatter().format(owner, *arguments, **named)
        first = arguments[0] if arguments else None
        if name in ("center", "ljust", "rjust", "zfill") and isinstance(first, int):
            _within(first)
        elif name == "replace" and isinstance(first, str) and len(arguments) > 1:
            _within(owner.count(first) * (len(arguments[1]) - len(first)))
        elif name == "join":
            _within(len(owner) * len(arguments[0]) // 16)
        elif (name.endswith("strip") or name.startswith("r")) and isinstance(
            first, str
        ):  # these search in quadratic time
            _within(len(owner) * len(first) // 256)
    elif name == "strftime":
        _check_widths(arguments[0])
    result = getattr(owner, name)(*arguments, **named)
    return list(result) if name in ("keys", "values", "items") else result


def _round(number: Any, digits: Any = None) -> Any:
    _within(abs(digits or 0), MAX_BITS)
    return round(number, digits)


def _re_replace(text: str, pattern: str, replacement: str) -> str:
    _within(len(text) * len(replacement) // 64 + len(text) ** 2 * replacement.count("\\") // 2**16)
    return regex.compiled(pattern).timed.sub(replacement, text, timeout=regex.SECONDS_PER_ROW)


def _to_datetime(now: dt.datetime, value: Any, unit: str | None = None) -> dt.datetime:
    if isinstance(value, dt.datetime):
        return value
    if value is None or unit not in (None, "s", "ms", "us", "ns"):
        raise TypeError
    moment = times.read_times(pl.Series([value]), [unit or "datetimestr"], "UTC", now)[0]
    if moment is None:
        raise ValueError
    return moment


def _json_dumps(value: Any, sort_keys: bool = False) -> str:
    return json.dumps(value, sort_keys=sort_keys, default=lambda other: json.loads(to_json(other)))


FUNCTIONS: dict[str, tuple[Callable[..., Any], type | None]] = {
    "str": (str, str),
    "int": (int, int),
    "float": (float, float),
    "bool": (bool, bool),
    "len": (len, int),
    "round": (_round, None),
    "abs": (abs, None),
    "min": (min, None),
    "max": (max, None),
    "sorted": (sorted, None),
    "re_replace": (_re_replace, str),
    "json_loads": (json.loads, None),
    "json_dumps": (_json_dumps, str),
    "uuid": (lambda: str(uuid.uuid4()), str),
}
TIME_FUNCTIONS: dict[str, tuple[Callable[..., Any], type | None]] = {
    "utcnow": (lambda now: now, dt.datetime),
    "now": (lambda now: now, dt.datetime),
    "time_now_as_isoformat": (dt.datetime.isoformat, str),
    "utc_time_now_as_isoformat": (dt.datetime.isoformat, str),
    "time_now_as_ms": (lambda now: int(now.timestamp() * 1000), int),
    "time_now_as_seconds": (lambda now: int(now.timestamp()), int),
    "to_datetime": (_to_datetime, dt.datetime),
}
"""These take the run's time before their own arguments."""
