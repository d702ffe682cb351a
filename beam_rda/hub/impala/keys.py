"""A table's partition columns.

Impala turns empty text in such a column into null, and cannot partition by a timestamp. So a table that the hub makes
keeps every column in its files, and derives the keys: `ts__day` from `ts`, and `region__value` from `region`.
"""

import datetime as dt
import hashlib
import re
from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from beam_rda.errors import ColumnError
from beam_rda.hub.impala import sql
from beam_rda.hub.lake import UNITS, Part
from beam_rda.values.columns import col
from beam_rda.values.text import as_text

_SUFFIXES = {**{unit: unit for unit in UNITS}, "identity": "value"}
_INSTANT = "%Y-%m-%d-%H%M%S%6f"
"""The key of a time is the start of this."""
_WIDTHS = {"year": 4, "month": 7, "day": 10, "hour": 13, "instant": 23}
NONE = "none"
"""The derived key of null."""


def unit_of(part: Part, dtype: pl.DataType) -> str | None:
    """The stretch of time that each partition covers, if it covers one."""
    if dtype not in (pl.Date, pl.Datetime):
        return None
    return part.by if part.by in UNITS else "day" if dtype == pl.Date else "instant"


def values_of(part: Part, dtype: pl.DataType) -> pl.Expr:
    """Text that is the same for the rows of one partition."""
    if unit := unit_of(part, dtype):
        return col(part.column).cast(pl.Datetime("us", "UTC")).dt.to_string(_INSTANT).str.head(_WIDTHS[unit])
    return as_text(col(part.column), dtype)


class Key(NamedTuple):
    name: str
    part: Part
    dtype: pl.DataType
    """Of the part's column."""

    @staticmethod
    def name_for(part: Part) -> str:
        return f"{part.column}__{_SUFFIXES[part.by]}"

    @classmethod
    def named(cls, name: str, kind: str, columns: Mapping[str, str]) -> "Key":
        column = name.rpartition("__")[0]
        dtype = sql.dtype_of(columns.get(column, ""))
        for part in (Part(column, by) for by in _SUFFIXES) if dtype and kind == "string" else ():
            if dtype and cls.name_for(part) == name and (part.by == "identity" or unit_of(part, dtype)):
                return cls(name, part, dtype)
        return cls(name, Part(name), sql.dtype_of(kind) or pl.String())

    @property
    def is_derived(self) -> bool:
        return self.name != self.part.column

    @property
    def unit(self) -> str | None:
        return unit_of(self.part, self.dtype)

    def stored(self, value: str | None) -> str | None:
        """The key of the rows for which `values_of` gives this. A derived key is fit to be a folder's name."""
        if not self.is_derived:
            return value
        if value is None or re.fullmatch(r"[a-z0-9_.-]{1,64}", value):
            return value or NONE
        digest = hashlib.sha256(value.encode(errors="surrogatepass")).hexdigest()[:8]
        return f"{re.sub(r'[^a-z0-9_.-]+', '_', value.lower())[:55]}-{digest}"

    def equals(self, stored: str | None) -> str:
        """For a PARTITION clause, which takes only plain constants."""
        is_text = self.is_derived or self.dtype in (pl.String, pl.Date)
        if stored is None or not re.fullmatch(r"[ !#-&(-\[\]-~]{1,255}" if is_text else r"[\w.+-]+", stored):
            raise ColumnError(
                f"Impala cannot keep a value of the partition column {self.name!r}: it must have 1 to 255 printable "
                "ASCII characters, and no quote or backslash."
            )
        return f"{sql.name(self.name)}=" + (f"'{stored}'" if is_text else stored)

    def at(self, moment: dt.datetime) -> str:
        """The key of the partition that holds this time."""
        return f"{moment.astimezone(dt.UTC):%Y-%m-%d-%H%M%S%f}"[: _WIDTHS[self.unit or ""]]

    def end(self, stored: str | None) -> dt.datetime | None:
        if not (self.unit and stored and len(stored) == _WIDTHS[self.unit]):
            return None
        start = pl.Series([stored + "0001-01-01-000000000000"[len(stored) :]])
        times = start.str.to_datetime(_INSTANT, time_unit="us", time_zone="UTC", strict=False)
        ends = times.dt.offset_by(UNITS.get(self.unit, "1us"))
        return ends[0] if (ends.dt.year()[0] or 0) <= sql.LAST_YEAR else None
