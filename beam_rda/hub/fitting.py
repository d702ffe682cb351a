"""Putting a frame's fields into a table's columns, with no value changed on the way."""

import datetime as dt
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from beam_rda.errors import ColumnError, suggest
from beam_rda.hub.lake import Lake, Layout, Part
from beam_rda.languages import times
from beam_rda.values import casts, hidden
from beam_rda.values.columns import HIDDEN, get, visible
from beam_rda.values.text import blank_of, text_of, without_zeros
from beam_rda.values.type_names import type_name
from beam_rda.values.types import EXACT_IN_FLOAT, TIMESTAMP, is_mixed, is_short_decimal

_WIDER: dict[Any, pl.DataType] = {
    **dict.fromkeys([pl.Int8, pl.Int16, pl.UInt8, pl.UInt16], pl.Int32()),
    **dict.fromkeys([pl.UInt64, pl.Int128, pl.UInt128], pl.Decimal(38, 0)),
    pl.UInt32: pl.Int64(),
    pl.Datetime: TIMESTAMP,
    pl.Null: pl.String(),
    pl.Duration: pl.String(),
    pl.Time: pl.String(),
}


@dataclass(frozen=True)
class Fitting:
    lake: Lake
    table: str
    known: Layout | None
    parts: tuple[Part, ...]
    mapping: Mapping[str, str]
    """From fields to columns."""
    unknown: str
    timezone: str
    is_text: bool
    """The digits of its decimals are only those that this input happens to have."""

    def fitted(self, frame: pl.DataFrame, now: dt.datetime) -> tuple[Layout, pl.DataFrame]:
        """The table with any new columns, and the rows in its columns. Those that do not fit are flagged."""
        layout, fields = self._matched(frame)
        result = pl.DataFrame([series for series in frame if series.name.startswith(HIDDEN)])
        columns = []
        for name, dtype in layout.schema.items():
            given = fields[name] if name in fields else pl.Series(name, [], dtype).clear(frame.height)
            values, failed = fit(given, dtype, self.timezone, times.arrivals(frame, now))
            if failed is not None and failed.any():
                reason = f"the value does not fit the column {name!r}, of type {type_name(dtype)}"
                if dtype.is_temporal() and given.dtype == pl.String:
                    result = hidden.flag(result, failed & values.is_null(), given.name, times.why_unread(given))
                result = hidden.flag(result, failed, given.name, reason)
            if name in layout.required:
                result = hidden.flag(result, values.is_null(), given.name, f"the column {name!r} must have a value")
            columns.append(values.alias(name))
        return layout, pl.DataFrame([*columns, *result])

    def _matched(self, frame: pl.DataFrame) -> tuple[Layout, dict[str, pl.Series]]:
        schema, fields = dict(self.known.schema if self.known else {}), dict[str, pl.Series]()
        timed = {part.column.casefold() for part in self.parts if part.by != "identity"}
        for values in (get(frame, name) for name in dict.fromkeys([*visible(frame), *self.mapping])):
            wanted = self.mapping.get(values.name, values.name)
            is_time = wanted.casefold() in timed and values.dtype != pl.Date
            new, dtype = self.lake.column_for(wanted, TIMESTAMP if is_time else self._stored(values.dtype))
            name = _among(wanted, schema) or _among(new, schema)
            if name is None and self.known and self.unknown != "add":
                if self.unknown == "ignore" and values.name not in self.mapping:
                    continue
                raise ColumnError(
                    f"The table {self.table} has no column {wanted!r}.{suggest(wanted, schema)} "
                    "Give a mapping, or set unknown to add or ignore."
                )
            if name in fields:
                raise ColumnError(
                    f"The fields {fields[name].name!r} and {values.name!r} would both go to the column {name!r}. "
                    "Give one of them another with a mapping."
                )
            schema.setdefault(name or new, dtype)
            fields[name or new] = values
        return self.of(pl.Schema(schema)), fields

    def of(self, schema: pl.Schema) -> Layout:
        """The table, once it has these columns."""
        if self.known:
            return replace(self.known, schema=schema)
        return Layout(schema, tuple(self._named(part, schema) for part in self.parts))

    def _named(self, part: Part, schema: Mapping[str, pl.DataType]) -> Part:
        name = _among(part.column, schema) or _among(self.lake.column_for(part.column, pl.String())[0], schema)
        if name is None:
            raise ColumnError(f"There is no column {part.column!r} to partition by.{suggest(part.column, schema)}")
        dtype = schema[name]
        if dtype.is_nested() or dtype.is_float() or dtype == pl.Binary or (dtype == pl.Date and part.by == "hour"):
            raise ColumnError(f"A table cannot be partitioned by {part}, which is of type {type_name(dtype)}.")
        return part._replace(column=name)

    def _stored(self, dtype: Any) -> pl.DataType:
        if isinstance(dtype, pl.List):
            return pl.List(self._stored(dtype.inner))
        if isinstance(dtype, pl.Struct):
            return pl.Struct({field.name: self._stored(field.dtype) for field in dtype.fields})
        if self.is_text and is_short_decimal(dtype):
            return pl.Float64()
        if self.is_text and isinstance(dtype, pl.Decimal):
            return pl.Decimal(38, dtype.scale)
        return pl.String() if is_mixed(dtype) else _WIDER.get(dtype.base_type(), dtype)


def _among(name: str, schema: Mapping[str, Any]) -> str | None:
    """SQL engines take no heed of letter case."""
    return name if name in schema else next((each for each in schema if each.casefold() == name.casefold()), None)


def fit(values: pl.Series, dtype: Any, timezone: str, reference: Any) -> tuple[pl.Series, pl.Series | None]:
    """The values as this type, and which of them it cannot hold."""
    given = values.dtype
    if given == dtype or values.null_count() == len(values):
        return values if given == dtype else pl.Series(values.name, [], dtype).clear(len(values)), None
    if dtype in (pl.String, pl.Boolean):
        return casts.cast(values, "str" if dtype == pl.String else "bool")
    if isinstance(dtype, pl.List) and isinstance(given, pl.List):
        return _fit_list(values, dtype, timezone)
    if isinstance(dtype, pl.Struct) and isinstance(given, pl.Struct):
        return _fit_struct(values, dtype, timezone)
    if dtype in (pl.Datetime, pl.Date):
        read = times.read_times(values, ["datetimestr"], "UTC" if dtype == pl.Date else timezone, reference)
        result = read.cast(dtype)
        changed = None if read.dtype == dtype else result.cast(read.dtype) != read
    elif dtype.is_numeric():
        result, changed = _fit_number(values, dtype)
    else:
        result = (
            text_of(values).cast(pl.Binary) if dtype == pl.Binary else pl.Series([], dtype=dtype).clear(len(values))
        )
        changed = None
    if result.null_count() == values.null_count():
        return result, changed
    lost = result.is_null() & ~blank_of(values)
    return result, lost if changed is None else lost | changed


def _fit_number(values: pl.Series, dtype: Any) -> tuple[pl.Series, pl.Series | None]:
    if dtype.is_integer():
        return casts.cast(values, "int")[0].cast(dtype, strict=False), None
    if dtype.is_float():
        result = casts.cast(values, "float")[0]
        if values.dtype.is_float() or not (result.abs() >= EXACT_IN_FLOAT).any():
            changed = None
        else:  # a long whole number is an id, whose last digits matter
            changed = text_of(values).cast(pl.Int128, strict=False) != result.cast(pl.Int128, strict=False)
        if dtype == pl.Float64:
            return result, changed
        short = result.cast(dtype)
        return short, (short.cast(pl.String).cast(pl.Float64) != result) & (short.cast(pl.Float64) != result)
    text = text_of(values).str.strip_chars()
    result = text.cast(dtype, strict=False)
    places = pl.select(without_zeros(pl.lit(text)).str.extract(r"\.(\d*)$").str.len_bytes()).to_series()
    rounded = text.str.contains("[eE]") & (result.cast(pl.Float64) != text.cast(pl.Float64, strict=False))
    return result, (places > dtype.scale).fill_null(False) | rounded


def _fit_list(values: pl.Series, dtype: pl.List, timezone: str) -> tuple[pl.Series, pl.Series]:
    def items(at: int, kind: Any) -> pl.Series:
        def each(flat: pl.Series) -> pl.Series:
            found = fit(flat, dtype.inner, timezone, dt.datetime.now(dt.UTC))[at]
            return pl.repeat(False, len(flat), eager=True) if found is None else found

        return values.list.eval(pl.element().map_batches(each, kind, is_elementwise=True))

    return items(0, dtype.inner), items(1, pl.Boolean).list.any()


def _fit_struct(values: pl.Series, dtype: pl.Struct, timezone: str) -> tuple[pl.Series, pl.Series]:
    given = {series.name: series for series in values.struct.unnest()}
    nothing, fields = pl.Series([], dtype=pl.Null).clear(len(values)), []
    failed = pl.repeat(False, len(values), eager=True)
    for field in dtype.fields:
        result, bad = fit(given.pop(field.name, nothing), field.dtype, timezone, dt.datetime.now(dt.UTC))
        fields.append(result.alias(field.name))
        failed = failed if bad is None else failed | bad.fill_null(False)
    for extra in given.values():
        failed |= extra.is_not_null()
    whole = pl.when(values.is_not_null()).then(pl.DataFrame(fields).to_struct())
    return pl.select(whole).to_series(), failed
