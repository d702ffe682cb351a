"""Column types, and how differing types are settled into one without loss.

Settling has three steps, so that it can run over a whole input in parallel: `survey` each piece, fold the
findings with `common_type`, and take their `final_type`.
"""

from collections.abc import Iterable, Mapping

import polars as pl

MIXED = pl.Extension("arrow.json", pl.String)
"""Values of conflicting types, each kept as its JSON text."""

TIMESTAMP = pl.Datetime("us", "UTC")

WIDE_INT = pl.Extension("beam_rda.wide", pl.Int64)
"""A survey's finding, never a column's type: integers, some of which a float cannot hold."""

LOOSE = pl.Extension("beam_rda.loose", pl.String)
"""Integers beside floats, as JSON text, in a piece whose type is not yet settled. Were they made floats at once, a
column that ends up MIXED would hold 1.0 or 1 according to where the input was cut."""

EXACT_IN_FLOAT = 2**53
DIGITS_IN_FLOAT = 15

Findings = dict[str, pl.DataType]


def is_mixed(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.BaseExtension) and dtype.ext_name() == MIXED.ext_name()


def survey(series: pl.Series) -> pl.DataType:
    """The type that these values need."""
    dtype = series.dtype
    if isinstance(dtype, pl.Struct):
        return pl.Struct({field.name: survey(field) for field in series.struct.unnest()})
    if isinstance(dtype, pl.List):
        return pl.List(survey(series.explode()))
    if dtype == pl.Int64 and not series.is_between(-EXACT_IN_FLOAT, EXACT_IN_FLOAT).all():
        return WIDE_INT
    return pl.Float64() if dtype == LOOSE else dtype


def common_type(left: pl.DataType, right: pl.DataType) -> pl.DataType:
    """The finding that covers two findings. The order and grouping of calls do not matter."""
    if left == right or right == pl.Null:
        return left
    if left == pl.Null:
        return right
    if isinstance(left, pl.List) and isinstance(right, pl.List):
        return list_of(common_type(_instance(left.inner), _instance(right.inner)))
    if isinstance(left, pl.Struct) and isinstance(right, pl.Struct):
        ours, theirs = _fields(left), _fields(right)
        if list(ours) != list(theirs):
            return MIXED
        return struct_of({name: common_type(dtype, theirs[name]) for name, dtype in ours.items()})
    if isinstance(left, pl.Datetime) and isinstance(right, pl.Datetime):
        return pl.Datetime("ns" if "ns" in (left.time_unit, right.time_unit) else "us", "UTC")
    kinds = {_number_kind(left), _number_kind(right)}
    if kinds == {"int"}:
        return pl.Int64()
    if kinds <= {"int", "wide"}:
        return WIDE_INT
    return pl.Float64() if kinds <= {"int", "float"} else MIXED


def covering_type(left: pl.DataType, right: pl.DataType) -> pl.DataType:
    """The type that holds any values of two types unchanged."""
    if left == right or pl.Null in (left, right):
        return common_type(left, right)
    return pl.Int64() if _number_kind(left) == _number_kind(right) == "int" else MIXED


def final_type(finding: pl.DataType) -> pl.DataType:
    """The column type for a finding."""
    if isinstance(finding, pl.List):
        return pl.List(final_type(_instance(finding.inner)))
    if isinstance(finding, pl.Struct):
        return pl.Struct({name: final_type(dtype) for name, dtype in _fields(finding).items()})
    return pl.Int64() if finding == WIDE_INT else finding


def merge_findings(pieces: Iterable[Mapping[str, pl.DataType]]) -> Findings:
    """The findings for the columns of all pieces, in order of first appearance."""
    merged: Findings = {}
    for piece in pieces:
        for name, dtype in piece.items():
            merged[name] = common_type(merged[name], dtype) if name in merged else dtype
    return merged


def final_schema(findings: Mapping[str, pl.DataType]) -> pl.Schema:
    return pl.Schema({name: final_type(dtype) for name, dtype in findings.items()})


def list_of(inner: pl.DataType) -> pl.DataType:
    """A list type. A conflict at any depth makes the whole column MIXED."""
    return MIXED if is_mixed(inner) else pl.List(inner)


def struct_of(fields: Mapping[str, pl.DataType]) -> pl.DataType:
    return pl.Struct(fields) if fields and not any(map(is_mixed, fields.values())) else MIXED


def struct_fields(values: pl.Expr, dtype: pl.Struct) -> dict[str, tuple[pl.Expr, pl.DataType]]:
    """Each field's values and type. They are reached by number, since Polars takes some names for patterns."""
    numbered = values.struct.rename_fields([str(at) for at in range(len(dtype.fields))])
    return {name: (numbered.struct.field(str(at)), inner) for at, (name, inner) in enumerate(_fields(dtype).items())}


def is_short_decimal(dtype: pl.DataType) -> bool:
    """Whether this is a decimal that a float holds digit for digit, such as a CSV file's prices."""
    return isinstance(dtype, pl.Decimal) and (dtype.precision or 38) <= DIGITS_IN_FLOAT


def inner_type(dtype: pl.DataType) -> pl.DataType:
    """The type that an outside type has inside: UTC timestamps, plain text, plain lists."""
    if isinstance(dtype, pl.Datetime):
        return pl.Datetime("ns" if dtype.time_unit == "ns" else "us", "UTC")
    if isinstance(dtype, pl.Categorical | pl.Enum):
        return pl.String()
    if isinstance(dtype, pl.List | pl.Array):
        return pl.List(inner_type(_instance(dtype.inner)))
    if isinstance(dtype, pl.Struct):
        return pl.Struct({name: inner_type(field) for name, field in _fields(dtype).items()})
    return MIXED if is_mixed(dtype) else dtype


def _number_kind(dtype: pl.DataType) -> str | None:
    if dtype == WIDE_INT:
        return "wide"
    if dtype.is_float() or is_short_decimal(dtype):
        return "float"
    return "int" if dtype.is_integer() and dtype not in (pl.UInt64, pl.Int128, pl.UInt128) else None


def _fields(dtype: pl.Struct) -> Findings:
    return {field.name: _instance(field.dtype) for field in dtype.fields}


def _instance(dtype: pl.DataType | type[pl.DataType] | object) -> pl.DataType:
    instance = dtype() if isinstance(dtype, type) else dtype
    assert isinstance(instance, pl.DataType)
    return instance
