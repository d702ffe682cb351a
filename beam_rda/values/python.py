"""Columns to and from Python objects, without loss."""

import base64
import datetime as dt
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import chain
from typing import Any

import polars as pl
import pyarrow as pa

from beam_rda.errors import ColumnError, LimitError
from beam_rda.values.types import (
    EXACT_IN_FLOAT,
    LOOSE,
    MIXED,
    TIMESTAMP,
    WIDE_INT,
    common_type,
    final_type,
    is_mixed,
    is_short_decimal,
    list_of,
    struct_of,
)

MAX_DEPTH = 200
MAX_COLUMNS = 20_000
_MAX_TYPED_DEPTH = 16  # deeper values are kept as MIXED, since Polars and Parquet recurse over types

_MOST_AT_ONE_LEVEL = 1 << 22  # or a value that holds itself would fill the memory
_PLAIN_TYPES: dict[type, pl.DataType] = {
    type(None): pl.Null(),
    bool: pl.Boolean(),
    float: pl.Float64(),
    str: pl.String(),
    bytes: pl.Binary(),
    dt.datetime: TIMESTAMP,
    dt.date: pl.Date(),
    dt.time: pl.Time(),
    dt.timedelta: pl.Duration("us"),
}
_PLAIN_JSON = json.JSONEncoder(ensure_ascii=False, check_circular=False, allow_nan=False, separators=(",", ":")).encode
_BUILT_IN = {*_PLAIN_TYPES, int, Decimal, list, dict}


def from_python(name: str, values: Sequence[Any], dtype: pl.DataType | None = None) -> pl.Series:
    """A column of these values. `dtype`, if given, must be one that a survey of them allows."""
    if not _are_built_in(values):
        values = [built_in(value) for value in values]
    dtype = final_type(survey_python(values)) if dtype is None else dtype
    try:
        if is_mixed(dtype):
            texts = [None if value is None else to_json(value) for value in values]
            return pl.Series(name, texts, pl.String).ext.to(MIXED)
        if dtype.is_nested():
            return pl.Series(name, pa.array(values, pl.Series(dtype=dtype).to_arrow().type))
        return pl.Series(name, values, dtype, strict=not dtype.is_float())
    except UnicodeError:
        raise ColumnError(f"Column {name!r} holds text that is not valid Unicode.") from None


def _are_built_in(values: Sequence[Any]) -> bool:
    """Whether `built_in` would change nothing. Looking level by level is ten times faster than calling it."""
    for _ in range(_MAX_TYPED_DEPTH):
        if not (kinds := set(map(type, values))) <= _BUILT_IN - {dt.datetime} or len(values) > _MOST_AT_ONE_LEVEL:
            return False
        if kinds.isdisjoint((list, dict)):
            return True
        lists, dicts = [each for each in values if type(each) is list], [each for each in values if type(each) is dict]
        if not set(map(type, chain.from_iterable(dicts))) <= {str}:
            return False
        values = [*chain.from_iterable(lists), *chain.from_iterable(map(dict.values, dicts))]
    return False


def loose_from_python(name: str, values: Sequence[Any]) -> pl.Series:
    """A column that is one piece of an input, whose type will be settled over the whole."""
    series = from_python(name, values)
    if series.dtype == pl.Float64 and not all(isinstance(value, float | None) for value in values):
        return from_python(name, values, MIXED).ext.storage().ext.to(LOOSE)
    return series


def keys_of(records: Sequence[Mapping[Any, Any]]) -> list[Any]:
    names = dict.fromkeys(chain.from_iterable(dict.fromkeys(map(tuple, records))))
    if len(names) > MAX_COLUMNS:
        raise LimitError(f"The rows have more than {MAX_COLUMNS:,} different keys.")
    return list(names)


def frame_of(records: Sequence[Mapping[Any, Any]]) -> pl.DataFrame:
    """Loose columns for these rows. An absent key is null."""
    columns = [loose_from_python(str(name), [record.get(name) for record in records]) for name in keys_of(records)]
    return pl.DataFrame(columns or None, height=len(records))


def records_of(frame: pl.DataFrame) -> list[dict[str, Any]]:
    names = frame.columns
    rows = zip(*map(to_python, frame), strict=True) if names else [()] * frame.height
    return [dict(zip(names, row)) for row in rows]  # noqa: B905


def to_python(series: pl.Series) -> list[Any]:
    """The values of a column. Decimals that a float holds digit for digit become floats."""
    if is_mixed(series.dtype) or series.dtype == LOOSE:
        return json.loads(f"[{series.ext.storage().fill_null('null').str.join(',').item()}]")
    return (series.cast(pl.Float64) if is_short_decimal(series.dtype) else series).to_list()


def survey_python(values: Sequence[Any], depth: int = 0) -> pl.DataType:
    """What `types.survey` finds, for built-in Python values."""
    kinds = set(map(type, values))
    finding: pl.DataType = pl.Null()
    for kind in kinds:
        if kind in _PLAIN_TYPES:
            dtype = _PLAIN_TYPES[kind]
        else:
            same = values if len(kinds) == 1 else [value for value in values if type(value) is kind]
            dtype = _survey_kind(kind, same, depth) if depth < _MAX_TYPED_DEPTH else MIXED
        finding = common_type(finding, dtype)
    return finding


def _survey_kind(kind: type, values: Sequence[Any], depth: int) -> pl.DataType:
    if kind is int:
        low, high = min(values), max(values)
        if low >= -EXACT_IN_FLOAT and high <= EXACT_IN_FLOAT:
            return pl.Int64()
        return WIDE_INT if low >= -(2**63) and high < 2**63 else MIXED
    if kind is list:
        return list_of(survey_python(list(chain.from_iterable(values)), depth + 1))
    if kind is dict and len(set(map(tuple, values))) == 1:
        return struct_of({key: survey_python([item[key] for item in values], depth + 1) for key in values[0]})
    if kind is Decimal:
        shapes = {value.as_tuple().exponent if len(value.as_tuple().digits) <= 38 else None for value in values}
        if len(shapes) == 1 and isinstance(exponent := shapes.pop(), int) and -38 <= exponent <= 0:
            return pl.Decimal(38, -exponent)
    return MIXED


def built_in(value: Any, depth: int = 0) -> Any:
    """The same value in Python's own types, with times in UTC."""
    kind = type(value)
    if isinstance(value, dt.datetime):
        if value != value:  # pandas' NaT
            return None
        moment = dt.datetime.combine(value.date(), value.timetz())
        return moment.astimezone(dt.UTC) if moment.tzinfo else moment.replace(tzinfo=dt.UTC)
    if kind in _BUILT_IN and kind not in (list, dict):
        return value
    if depth > MAX_DEPTH:
        raise LimitError(f"A value is nested more than {MAX_DEPTH} levels deep.")
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {str(key): built_in(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [built_in(item, depth + 1) for item in value]
    if hasattr(value, "to_utc_datetime"):  # Beam's Timestamp
        return value.to_utc_datetime(has_tz=True)
    if hasattr(value, "tolist"):  # NumPy's scalars and arrays
        return built_in(value.tolist(), depth + 1)
    if isinstance(value, str):
        return str.__str__(value)
    for plain in (int, float):
        if isinstance(value, plain):
            return plain(value)
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    if kind.__name__ == "NAType":
        return None
    if not any("__str__" in vars(base) for base in kind.__mro__[:-1]):
        raise ColumnError(f"A {kind.__name__} cannot be a cell's value. Use text, numbers, times, lists or dicts.")
    return str(value)  # UUIDs, addresses, paths


def to_json(value: Any) -> str:
    """The JSON text of a built-in value, spelt as `text.as_json` spells it."""
    with suppress(TypeError, ValueError):  # unless it holds what JSON lacks
        return _PLAIN_JSON(value)
    if isinstance(value, dict):
        return f"{{{','.join(f'{to_json(key)}:{to_json(item)}' for key, item in value.items())}}}"
    if isinstance(value, list):
        return f"[{','.join(map(to_json, value))}]"
    if isinstance(value, Decimal | float):
        finite = value.is_finite() if isinstance(value, Decimal) else abs(value) < float("inf")
        return str(value) if finite else f'"{str(float(value)).replace("nan", "NaN")}"'
    if isinstance(value, dt.datetime):
        digits = "seconds" if not value.microsecond else "auto" if value.microsecond % 1000 else "milliseconds"
        value = value.isoformat(timespec=digits).replace("+00:00", "Z")
    elif isinstance(value, dt.date | dt.time):
        value = value.isoformat()
    elif isinstance(value, dt.timedelta):
        value = pl.Series([value]).dt.to_string("iso").item()
    elif isinstance(value, bytes):
        value = base64.b64encode(value).decode()
    return _PLAIN_JSON(value)
