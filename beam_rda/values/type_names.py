"""A column's type as JSON, for what is stored beside data, and in a word, for people."""

from typing import Any

import polars as pl

from beam_rda.values.types import MIXED, is_mixed


def name_of(dtype: Any) -> Any:
    if is_mixed(dtype):
        return "Mixed"
    if isinstance(dtype, pl.List):
        return ["List", name_of(dtype.inner)]
    if isinstance(dtype, pl.Struct):
        return ["Struct", {field.name: name_of(field.dtype) for field in dtype.fields}]
    if isinstance(dtype, pl.Decimal):
        return ["Decimal", dtype.precision, dtype.scale]
    if isinstance(dtype, pl.Datetime):
        return ["Datetime", dtype.time_unit, dtype.time_zone]
    return ["Duration", dtype.time_unit] if isinstance(dtype, pl.Duration) else str(dtype)


def named(name: Any) -> pl.DataType:
    match name:
        case "Mixed":
            return MIXED
        case ["List", inner]:
            return pl.List(named(inner))
        case ["Struct", fields]:
            return pl.Struct({field: named(inner) for field, inner in fields.items()})
    kind, *arguments = [name] if isinstance(name, str) else name
    return vars(pl.datatypes)[kind](*arguments)


def type_name(dtype: pl.DataType) -> str:
    return "mixed" if is_mixed(dtype) else "timestamp" if dtype == pl.Datetime else str(dtype).lower()
