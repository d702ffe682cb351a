"""Rows as a text file that Impala reads back exactly.

Its text tables know no quotes. They have an escape character, but a scan that starts in the middle of a file can
mistake an escaped newline for a row's end. So no field holds a separator at all: SQL puts them back.
"""

import hashlib
import secrets
import tempfile
from typing import NamedTuple

import orjson
import polars as pl

from beam_rda.errors import ColumnError
from beam_rda.hub.impala import keys, sql
from beam_rda.hub.impala.hdfs import Hdfs
from beam_rda.hub.lake import Layout
from beam_rda.values.columns import col

ROW_FORMAT = r"ROW FORMAT DELIMITED FIELDS TERMINATED BY '\t'"
_ESCAPES = [("\t", "%t", r"\t"), ("\n", "%n", r"\n"), ("\r", "%r", r"\r"), ("\0", "%z", r"\0"), ("\\", "%b", r"\\")]
_ESCAPES += [("%", "%p", "%")]
"""Each character, its stand-in, and its spelling in SQL. With no backslash left, no text looks like a null."""
Slots = dict[str, tuple[str | None, ...]]
"""For each partition: a short name, which is the first field of its rows, and its values."""


class Staged(NamedTuple):
    name: str
    rows: int
    counts: dict[str, int]
    """Of each column's values that are not null."""
    longest: dict[str, int]
    slots: Slots


def upload(hdfs: Hdfs, folder: str, layout: Layout, frame: pl.DataFrame) -> Staged:
    _check_years(frame)
    slot, slots = _slots(layout, frame)
    name, fields = f"{secrets.token_hex(8)}.txt", (_field(*each) for each in frame.schema.items())
    with tempfile.TemporaryFile() as file:
        frame.select(slot.alias("#"), *fields).write_csv(
            file, include_header=False, separator="\t", quote_style="never", null_value=r"\N"
        )
        file.seek(0)
        hdfs.write(f"{folder}/{name}", file)
    texts = (each for each in frame if each.dtype == pl.String)
    longest = {each.name: int(each.str.len_bytes().fill_null(0).to_numpy().max()) for each in texts}
    return Staged(name, frame.height, {each.name: each.count() for each in frame}, longest, slots)


def value_of(field: str, kind: str) -> str:
    """SQL for the value that a field spells."""
    if kind == "boolean":
        return f"{field} = 'true'"
    for _, stand_in, spelling in _ESCAPES if sql.dtype_of(kind) == pl.String else ():
        field = f"replace({field}, '{stand_in}', '{spelling}')"
    return f"CAST({field} AS {kind.upper()})"


def _field(name: str, dtype: pl.DataType) -> pl.Expr:
    if dtype == pl.String:
        return col(name).str.replace_many({character: stand_in for character, stand_in, _ in _ESCAPES})
    return col(name).dt.to_string("%Y-%m-%d %H:%M:%S%.6f") if dtype == pl.Datetime else col(name)


def _slots(layout: Layout, frame: pl.DataFrame) -> tuple[pl.Expr, Slots]:
    """Every worker comes to the same names."""
    if not layout.parts:
        return pl.lit("all"), {"all": ()}
    values = frame.select(keys.values_of(part, frame.schema[part.column]) for part in layout.parts)
    distinct = values.unique()
    slots = {f"p{hashlib.sha256(orjson.dumps(row)).hexdigest()[:24]}": row for row in distinct.iter_rows()}
    named = distinct.with_columns(pl.Series("#", list(slots)))
    return pl.lit(values.join(named, values.columns, "left", nulls_equal=True, maintain_order="left")["#"]), slots


def _check_years(frame: pl.DataFrame) -> None:
    for times in (each for each in frame if each.dtype in (pl.Date, pl.Datetime)):
        first = 1 if times.dtype == pl.Date else sql.FIRST_YEAR
        if not times.dt.year().is_between(first, sql.LAST_YEAR).all():
            raise ColumnError(f"The column {times.name!r} has a year outside Impala's, {first} to {sql.LAST_YEAR}.")
