"""Bots that turn one row into several, or several into one."""

from functools import reduce
from typing import Annotated, Any

import numpy as np
import polars as pl
from pydantic import Field

from beam_rda.bots.extraction import free_name
from beam_rda.bots.lineage import melted
from beam_rda.core.batch import Lineage, in_order, only
from beam_rda.core.parameters import Column, Columns, Text
from beam_rda.core.shapes import KeyedBot, RowBot, ValueBot, WholeBot, derived
from beam_rda.errors import ColumnError, LimitError, ParameterError
from beam_rda.files.formats.json_rows import loads
from beam_rda.values import frames, hidden
from beam_rda.values.columns import HIDDEN, find, get, is_reserved, put, visible
from beam_rda.values.digests import comparable
from beam_rda.values.python import frame_of, from_python, loose_from_python, to_json, to_python
from beam_rda.values.repeats import distinct_values
from beam_rda.values.text import as_text, text_of
from beam_rda.values.types import MIXED, covering_type, is_mixed

MAX_TRANSPOSED_ROWS, MAX_TRANSPOSED_CELLS = 10_000, 10_000_000


def _repeated(frame: pl.DataFrame, counts: pl.Series) -> pl.DataFrame:
    if (counts == 1).all():
        return frame
    return frame.rechunk()[pl.Series(np.arange(frame.height, dtype=np.uint32).repeat(counts.to_numpy()))]


class Explode(ValueBot, name="dm:explode"):
    """One row for each piece of a text, or each item of a list. A null or an empty list keeps its row."""

    multiplies = True
    example = "@dm:explode  column = 'tags'"

    column: Column
    sep: Annotated[Text, Field(min_length=1)] = ","

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        values = get(frame, self.column)
        if is_mixed(values.dtype):
            lists = [
                (value or [None])
                if isinstance(value, list)
                else value.split(self.sep)
                if isinstance(value, str)
                else [value]
                for value in to_python(values)
            ]
            counts, items = (
                pl.Series(map(len, lists), dtype=pl.UInt32),
                from_python("", [item for each in lists for item in each], MIXED),
            )
        else:
            values = values if isinstance(values.dtype, pl.List) else text_of(values).str.split(self.sep)
            counts, items = values.list.len().fill_null(1).clip(1), values.explode(empty_as_null=True, keep_nulls=True)
        return put(_repeated(frame, counts), self.column, items)


def _items(value: Any) -> list[tuple[Any, Any]] | None:
    """Each item of a JSON value, and what stays in its column. None for text that is not JSON."""
    text = value if isinstance(value, str) else None
    try:
        value = value if text is None else loads(text.encode()) if text.strip() else None
    except (ValueError, RecursionError):
        return None
    if isinstance(value, dict) and text:
        return [(value, text)]
    items = value if isinstance(value, list) else [value]
    return [(item, to_json(item) if isinstance(item, dict | list) else item) for item in items]


class ExplodeJson(ValueBot, name="dm:explode-json"):
    """A JSON list gives a row for each item, and an object's keys become columns.

    Text that is not JSON is a row error.
    """

    multiplies = True
    types_vary = True
    example = "@dm:explode-json  column = 'details' & prefix_parent_key = 'yes'"

    column: Column
    """JSON text, or nested values. It is left holding the item, an object as its JSON text."""
    prefix_parent_key: bool = False
    """Name the new columns `column_key`. A name that the input has already always gets the prefix."""

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        series = get(frame, self.column)
        distinct, places = distinct_values(series) if series.dtype == pl.String else (series, None)
        every = [_items(value) for value in [*to_python(distinct), None]]
        places = pl.int_range(frame.height, eager=True) if places is None else places.fill_null(len(distinct))
        bad = pl.Series([items is None for items in every]).gather(places)
        lists = [items or [(None, None)] for items in every]
        pairs = [pair for items in lists for pair in items]
        fields = frame_of([item if isinstance(item, dict) else {} for item, _ in pairs])
        keys = (f"{self.column}_{key}" if self.prefix_parent_key else key for key in fields.columns)
        columns = {free_name(key, self.column, frame): values for key, values in zip(keys, fields, strict=True)}
        if len(columns) < fields.width:
            raise ColumnError("Two keys would give the same column. Use prefix_parent_key.")
        counts = pl.Series([*map(len, lists)])
        ends = counts.cum_sum().gather(places)
        positions = pl.int_ranges(ends - counts.gather(places), ends, eager=True).explode().drop_nulls()
        frame = _repeated(hidden.flag(frame, bad, self.column, "the value is not JSON"), counts.gather(places))
        self._added = list(columns)
        frame = frame.with_columns(values.gather(positions).alias(name) for name, values in columns.items())
        return put(frame, self.column, loose_from_python("", [kept for _, kept in pairs]).gather(positions))

    def lineage(self, before: Lineage, frame: pl.DataFrame) -> Lineage:
        return derived(before, {name: [self.column] for name in self.__dict__.pop("_added")})


class Melt(RowBot, name="dm:melt"):
    """Turn each row into one for each of its other columns, with that column's name and value.

    A row's results stay together. Values of differing types keep their types.
    """

    multiplies = True
    example = "@dm:head  n = 2\n--> @dm:melt  id_cols = 'host' & value_cols = 'status,bytes'"

    id_cols: Columns
    """Repeated in each row."""
    var_col_name: Column = "variable"
    value_col_name: Column = "value"
    value_cols: Columns | None = None
    """By default all the others. Columns that are not named are dropped."""

    def check(self) -> None:
        names = [*self.id_cols, self.var_col_name, self.value_col_name]
        if len(set(names)) < len(names):
            raise ParameterError("id_cols, var_col_name and value_col_name must all differ.", "id_cols")

    def chosen(self, frame: pl.DataFrame) -> list[str]:
        return self.value_cols or [name for name in visible(frame) if name not in self.id_cols]

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        kept = only(frame, [find(frame.schema, name).values.alias(name) for name in self.id_cols])
        names = self.chosen(frame)
        if not names and frame.height:
            raise ColumnError("There is no column to melt: all are in id_cols.")
        columns = [get(frame, name) for name in names] or [pl.Series()]
        dtype = reduce(covering_type, (values.dtype for values in columns))
        stacked = pl.concat(frames.convert(values, dtype) for values in columns)
        places = pl.int_range(len(stacked), eager=True)
        row, column = places // len(columns), places % len(columns)
        return kept[row].with_columns(
            pl.Series(self.var_col_name, names, pl.String).gather(column),
            stacked.gather(column * frame.height + row).alias(self.value_col_name),
        )

    def lineage(self, before: Lineage, frame: pl.DataFrame) -> Lineage:
        return melted(before, self.value_col_name, self.chosen(frame), self.id_cols)


class Implode(KeyedBot, name="dm:implode"):
    """One row for each key, in the place of its first, with the other rows' values joined in row order."""

    example = "@dm:implode  key_columns = 'host' & merge_columns = 'status'"

    key_columns: Columns
    merge_columns: Columns
    """Their nulls are skipped."""
    merge_sep: Text = ","
    dedup_merge_values: bool = True
    keep_columns: Columns | None = None
    """Kept from each key's first row. Columns that are not named are dropped."""

    def check(self) -> None:
        if both := set(self.key_columns) & set(self.merge_columns):
            raise ParameterError(f"{min(both)!r} cannot be both a key and merged.", "merge_columns")

    def key(self) -> list[str]:
        return self.key_columns

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        columns = {
            name: find(frame.schema, name)
            for name in [*self.key_columns, *self.merge_columns, *(self.keep_columns or [])]
        }
        keys = [comparable(*columns[name][:2]).alias(f"{HIDDEN}key{at}") for at, name in enumerate(self.key_columns)]
        texts = {name: as_text(*columns[name][:2]) for name in self.merge_columns}
        frame = frame.select(
            *keys, *(texts.get(name, column.values).alias(name) for name, column in columns.items()), f"^{HIDDEN}.*$"
        )

        def merged(values: pl.Expr, name: str) -> pl.Expr:
            if name not in texts:
                return values.first()
            return values.drop_nulls().unique(maintain_order=True) if self.dedup_merge_values else values.drop_nulls()

        groups = frame.columns[: len(keys)]
        frame = (
            frame.group_by(groups)
            .agg(merged(pl.nth(at), name) for at, name in enumerate(frame.columns) if name not in groups)
            .drop(groups)
        )
        return frame.with_columns(
            frame[name].list.join(self.merge_sep).set(frame[name].list.len() == 0, None) for name in texts
        )


class Transpose(WholeBot, name="dm:transpose"):
    """Turn columns into rows, with their names in `column`.

    The input may have up to 10,000 rows and ten million cells.
    """

    example = (
        "@dm:dedup  columns = 'host'\n--> *dm:filter  * GET host, status, bytes\n"
        "--> @dm:transpose  header_column = 'host'"
    )

    header_column: Column | None = None
    """Its values name the new columns, which are otherwise numbered from 0."""

    def partial(self, frame: pl.DataFrame) -> pl.DataFrame:
        if self.header_column:
            find(frame.schema, self.header_column)
        if frame.height > MAX_TRANSPOSED_ROWS or frame.height * frame.width > MAX_TRANSPOSED_CELLS:
            raise LimitError(
                f"At most {MAX_TRANSPOSED_ROWS:,} rows and {MAX_TRANSPOSED_CELLS:,} cells can be transposed."
            )
        return frame

    def merge(self, partials: list[pl.DataFrame]) -> pl.DataFrame:
        if sum(frame.height for frame in partials) > MAX_TRANSPOSED_ROWS:
            raise LimitError(f"At most {MAX_TRANSPOSED_ROWS:,} rows can be transposed.")
        return in_order(frames.stack(partials))

    def finish(self, merged: pl.DataFrame) -> pl.DataFrame:
        names = [name for name in visible(self.partial(merged)) if name != self.header_column]
        headers: list[Any] = (
            text_of(get(merged, self.header_column)).to_list()
            if self.header_column
            else [*map(str, range(merged.height))]
        )
        if len({"column", None, *headers}) < len(headers) + 2 or any(map(is_reserved, headers)):
            raise ColumnError(
                f"The values of {self.header_column!r} must differ from each other and from 'column', "
                "and none may be null."
            )
        rows = zip(*(to_python(merged[name]) for name in names), strict=True) if names else [()] * merged.height
        return pl.DataFrame([pl.Series("column", names, pl.String), *map(from_python, headers, rows)])
