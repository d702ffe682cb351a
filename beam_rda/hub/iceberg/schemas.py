"""Iceberg's schemas and partitions in the hub's terms, and back."""

import datetime as dt
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import polars as pl
from dateutil.relativedelta import relativedelta
from pyiceberg import transforms, types
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.manifest import DataFile
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema, assign_fresh_schema_ids
from pyiceberg.table.metadata import TableMetadata

from beam_rda.hub.lake import UNITS, Layout, Part
from beam_rda.languages.times.epoch import EPOCH
from beam_rda.values.columns import get
from beam_rda.values.frames import from_outside

_TYPES: dict[Any, types.IcebergType] = {
    pl.Boolean: types.BooleanType(),
    pl.Int32: types.IntegerType(),
    pl.Int64: types.LongType(),
    pl.Float32: types.FloatType(),
    pl.Float64: types.DoubleType(),
    pl.String: types.StringType(),
    pl.Binary: types.BinaryType(),
    pl.Date: types.DateType(),
    pl.Datetime: types.TimestamptzType(),
}


def layout_of(metadata: TableMetadata) -> Layout:
    schema = metadata.schema()
    return Layout(
        from_outside(pl.DataFrame(schema_to_pyarrow(schema).empty_table())).schema,
        tuple(
            Part(schema.find_column_name(field.source_id) or "", str(field.transform))
            for field in metadata.spec().fields
            if not isinstance(field.transform, transforms.VoidTransform)
        ),
        frozenset(field.name for field in schema.fields if field.required),
    )


def type_of(dtype: Any) -> types.IcebergType:
    """pyiceberg gives the inner fields their numbers."""
    if isinstance(dtype, pl.List):
        return types.ListType(-1, type_of(dtype.inner), element_required=False)
    if isinstance(dtype, pl.Struct):
        return types.StructType(*_fields(dtype.to_schema()))
    if isinstance(dtype, pl.Decimal):
        return types.DecimalType(dtype.precision or 38, dtype.scale)
    return _TYPES[dtype.base_type()]


def _fields(schema: Mapping[str, Any]) -> list[types.NestedField]:
    return [types.NestedField(-1, name, type_of(dtype)) for name, dtype in schema.items()]


def new_table(layout: Layout) -> tuple[Schema, PartitionSpec]:
    schema = assign_fresh_schema_ids(Schema(*_fields(layout.schema)))
    fields = []
    for at, (column, by) in enumerate(layout.parts):
        name = column if by == "identity" else f"{column}_{by}"
        while by != "identity" and name in layout.schema:
            name += "_"
        source = schema.fields[list(layout.schema).index(column)].field_id
        fields.append(PartitionField(source, 1000 + at, transforms.parse_transform(by), name))
    return schema, PartitionSpec(*fields)


def partition_values(frame: pl.DataFrame, schema: Schema, field: PartitionField) -> pl.Series:
    """As Iceberg stores them: a time is a count of its unit since 1970."""
    source, by = schema.find_field(field.source_id), str(field.transform)
    values = get(frame, schema.find_column_name(field.source_id) or "")
    if by in ("month", "year"):
        years = values.dt.year().cast(pl.Int32) - 1970
        return years if by == "year" else years * 12 + values.dt.month() - 1
    if by in UNITS:
        return values.dt.epoch("us") // (3_600_000_000 * (24 if by == "day" else 1))
    values = values.to_physical() if values.dtype.is_temporal() else values
    if by == "identity":
        return values
    distinct, transform = values.unique(), field.transform.transform(source.field_type)
    return values.replace_strict(distinct, [*map(transform, distinct)])


def end_of(file: DataFile, metadata: TableMetadata, time: int | None) -> dt.datetime | None:
    """The moment before which the file's partition lies, by the column numbered `time`."""
    ends = []
    for at, field in enumerate(metadata.specs()[file.spec_id].fields):
        by, value = str(field.transform), file.partition[at]
        if field.source_id != time or value is None or by not in (*UNITS, "identity"):
            continue
        is_date = metadata.schema().find_type(time) == types.DateType()
        unit = by if by in UNITS else "day" if is_date else "microsecond"
        with suppress(OverflowError, ValueError):  # in the year 9999
            ends.append(EPOCH + relativedelta(**{f"{unit}s": value + 1}))
    return min(ends, default=None)


def time_field(metadata: TableMetadata) -> int | None:
    name = layout_of(metadata).time
    return next((field.field_id for field in metadata.schema().fields if field.name == name), None)
