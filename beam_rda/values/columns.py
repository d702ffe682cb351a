"""Finding a column by the name that a user wrote."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import polars as pl

from beam_rda.errors import ColumnError, MissingColumnError, suggest
from beam_rda.values.frames import choose
from beam_rda.values.python import from_python, to_python
from beam_rda.values.types import MIXED, is_mixed, struct_fields

HIDDEN = "__rda_"
"""The prefix of the columns in which the core keeps each row's order, origin and errors."""


class Column(NamedTuple):
    """A column, or a field inside one."""

    values: pl.Expr
    dtype: pl.DataType
    root: str
    path: tuple[str, ...] = ()


def visible(names: Mapping[str, Any] | pl.DataFrame) -> list[str]:
    """The user's columns."""
    every = names.columns if isinstance(names, pl.DataFrame) else names
    return [name for name in every if not name.startswith(HIDDEN)]


def col(name: str) -> pl.Expr:
    """`pl.col` for a user's name, which may be Polars' wildcard."""
    return pl.col(r"^\*$" if name == "*" else name)


def is_reserved(name: str) -> bool:
    """Polars takes a name between `^` and `$` for a regex, even on a series."""
    return name.startswith(HIDDEN) or (name.startswith("^") and name.endswith("$"))


def check_names(names: Iterable[str]) -> None:
    if reserved := next(filter(is_reserved, names), None):
        raise ColumnError(
            f"A column cannot be named {reserved!r}: a name may not start with {HIDDEN}, or run from ^ to $."
        )


def find(schema: Mapping[str, pl.DataType], name: str) -> Column:
    """The column of this name, or else, for `user.email`, a field of the nested column `user`."""
    if name in schema:
        return Column(col(name), schema[name], name)
    for root in sorted(schema, key=len, reverse=True):
        if name.startswith(f"{root}."):
            field = _descend(Column(col(root), schema[root], root), name[len(root) + 1 :])
            if field is not None:
                return field
    known = visible(schema)
    known += [f"{root}.{f.name}" for root in known if isinstance(t := schema[root], pl.Struct) for f in t.fields]
    raise MissingColumnError(f"The input has no column {name!r}.{suggest(name, known)}", name)


def pick(frame: pl.DataFrame, names: Iterable[str]) -> pl.DataFrame:
    """These columns. With none, the rows are still there."""
    return pl.DataFrame([frame.get_column(name) for name in names] or None, height=frame.height)


def has(frame: pl.DataFrame, name: str) -> bool:
    try:
        find(frame.schema, name)
    except MissingColumnError:
        return False
    return True


def get(frame: pl.DataFrame, name: str) -> pl.Series:
    """The values of the column or field that `find` finds."""
    if name in frame.columns:
        return frame.get_column(name)
    return frame.select(find(frame.schema, name).values.alias(name)).to_series()


def put(frame: pl.DataFrame, name: str, values: pl.Series) -> pl.DataFrame:
    """Replace the column or field that `find` finds, or else add a column."""
    target = find(frame.schema, name) if "." in name and has(frame, name) else None
    if target is None or not target.path:
        return frame.with_columns(values.alias(name))
    return frame.with_columns(_replace(frame.get_column(target.root), target.path, values))


def _descend(parent: Column, rest: str) -> Column | None:
    if is_mixed(parent.dtype):
        path = tuple(rest.split("."))
        values = parent.values.map_batches(partial(_json_field, path=path), MIXED, is_elementwise=True)
        return Column(values, MIXED, parent.root, parent.path + path)
    if isinstance(parent.dtype, pl.Struct):
        for name, (values, dtype) in struct_fields(parent.values, parent.dtype).items():
            field = Column(values, dtype, parent.root, (*parent.path, name))
            if rest == name:
                return field
            if rest.startswith(f"{name}.") and (deeper := _descend(field, rest[len(name) + 1 :])):
                return deeper
    return None


def _json_field(series: pl.Series, path: tuple[str, ...]) -> pl.Series:
    values = to_python(series)
    for key in path:
        values = [value.get(key) if isinstance(value, dict) else None for value in values]
    return from_python(series.name, values, MIXED)


def _replace(parent: pl.Series, path: tuple[str, ...], values: pl.Series) -> pl.Series:
    if not path:
        return values.alias(parent.name)
    if isinstance(parent.dtype, pl.Struct):
        fields = parent.struct.unnest()
        fields = fields.with_columns(_replace(fields.get_column(path[0]), path[1:], values))
        return pl.select(pl.when(parent.is_not_null()).then(fields.to_struct()).alias(parent.name)).to_series()
    objects = to_python(parent)
    for holder, value in zip(objects, to_python(values), strict=True):
        for key in path[:-1]:
            holder = holder.get(key) if isinstance(holder, dict) else None
        if isinstance(holder, dict) and (path[-1] in holder or value is not None):
            holder[path[-1]] = value
    return from_python(parent.name, objects, MIXED)


def overlay(frame: pl.DataFrame, new: pl.DataFrame) -> pl.DataFrame:
    """Add columns. Where one is there already, it keeps its value in the rows that have no new one."""
    present = set(frame.columns)
    return frame.with_columns(
        choose(values.is_not_null(), values, frame[values.name]) if values.name in present else values for values in new
    )
