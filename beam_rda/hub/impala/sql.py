"""Impala's names, types and constants."""

import datetime as dt
import re

import polars as pl

from beam_rda.values.types import TIMESTAMP

FIRST_YEAR, LAST_YEAR = 1400, 9999
"""Of a timestamp."""
_TYPES: dict[str, pl.DataType] = {
    "string": pl.String(),
    "boolean": pl.Boolean(),
    "tinyint": pl.Int8(),
    "smallint": pl.Int16(),
    "int": pl.Int32(),
    "bigint": pl.Int64(),
    "float": pl.Float32(),
    "double": pl.Float64(),
    "date": pl.Date(),
    "timestamp": TIMESTAMP,
}


def dtype_of(name: str) -> pl.DataType | None:
    """None for the nested types and BINARY."""
    if found := re.fullmatch(r"decimal\((\d+), ?(\d+)\)", name):
        return pl.Decimal(int(found[1]), int(found[2]))
    return pl.String() if name.startswith(("varchar", "char")) else _TYPES.get(name)


def type_of(dtype: pl.DataType) -> str:
    """What Impala cannot write is kept as text."""
    if isinstance(dtype, pl.Decimal):
        return f"decimal({dtype.precision or 38},{dtype.scale})"
    return next((name for name, known in _TYPES.items() if known.base_type() == dtype.base_type()), "string")


def name(*parts: str) -> str:
    assert not any("`" in part for part in parts)  # Impala has no way to write one
    return ".".join(f"`{part}`" for part in parts)


def text(value: str) -> str:
    """Any but the plainest text is sent as hexadecimal, so that nothing in it can be taken for SQL."""
    is_plain = re.fullmatch(r"[A-Za-z0-9 _.,:/@%=+-]*", value)
    return f"'{value}'" if is_plain else f"CAST(unhex('{value.encode(errors='surrogatepass').hex()}') AS STRING)"


def double(value: float) -> str:
    return f"CAST('{value!r}' AS DOUBLE)"


def timestamp(value: dt.datetime) -> str:
    return f"CAST('{value.astimezone(dt.UTC):%Y-%m-%d %H:%M:%S.%f}' AS TIMESTAMP)"
