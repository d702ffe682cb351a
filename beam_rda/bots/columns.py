"""Bots that choose, name, join and fill columns."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Annotated

import polars as pl
from pydantic import Field

from beam_rda.bots.lineage import joined
from beam_rda.core.batch import Lineage, only
from beam_rda.core.parameters import Column, Columns, Constant, Regex, Text
from beam_rda.core.shapes import RowBot, TwoPassBot, ValueBot, renamed
from beam_rda.errors import ColumnError, ParameterError, suggest
from beam_rda.languages import regex
from beam_rda.values import frames
from beam_rda.values.columns import col, find, get, put, visible
from beam_rda.values.python import from_python
from beam_rda.values.text import as_text, blank_of


def matching(bot: RowBot, frame: pl.DataFrame, include: str | None, exclude: str | None = None) -> list[str]:
    """The columns whose names start with a match of `include` and not of `exclude`."""
    if include is not None and not bot.batch.open and not chosen(visible(frame), include, None):
        raise ColumnError(f"No column matches {include!r}.{suggest(include.strip('^$'), visible(frame))}")
    return chosen(visible(frame), include, exclude)


def chosen(every: list[str], include: str | None, exclude: str | None) -> list[str]:
    names = pl.Series(every, dtype=pl.String)
    names = names if include is None else names.filter(regex.compiled(include).test(names, "match")[0])
    return (names if exclude is None else names.filter(~regex.compiled(exclude).test(names, "match")[0])).to_list()


class SelectColumns(RowBot, name="dm:selectcolumns"):
    """Keep columns by regexes, which are matched from the start of the name."""

    example = "@dm:selectcolumns  include = 'host|s' & exclude = 'ssn$'"

    include: Regex | None = None
    exclude: Regex | None = None

    def check(self) -> None:
        if self.include is None and self.exclude is None:
            raise ParameterError("dm:selectcolumns needs include or exclude.")

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        return only(frame, matching(self, frame, self.include, self.exclude))


class Renaming(RowBot):
    def names(self, frame: pl.DataFrame) -> list[tuple[str, str]]:
        """Each column that goes on, and its new name."""
        raise NotImplementedError

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        return only(frame, [find(frame.schema, old).values.alias(new) for old, new in self.names(frame)])

    def lineage(self, before: Lineage, frame: pl.DataFrame) -> Lineage:
        return renamed(before, self.names(frame))


class RenameColumns(Renaming, name="dm:rename-columns"):
    """Rename columns, all at once, so that two can swap. A name that another column keeps is refused."""

    example = "@dm:rename-columns  server = 'host' & code = 'status'"

    pairs: Annotated[Mapping[Column, Column], Field(min_length=1)]
    """`new = 'old'` pairs."""

    def names(self, frame: pl.DataFrame) -> list[tuple[str, str]]:
        olds, places = set(self.pairs.values()), {name: at for at, name in enumerate(visible(frame))}
        kept = [(name, name) for name in places if name not in olds]
        if taken := [name for name, _ in kept if name in self.pairs]:
            raise ColumnError(f"There is a column {taken[0]!r} already. Drop or rename it first.")
        return sorted(
            [*kept, *((old, new) for new, old in self.pairs.items())], key=lambda pair: places.get(pair[0], len(places))
        )


class FixColumns(Renaming, name="dm:fixcolumns"):
    """Turn every character of a name, other than letters, digits and `_`, into `_`. A clash gets a suffix."""

    example = "*dm:filter  * GET host as 'host name', status as 'status (HTTP)'\n--> @dm:fixcolumns"

    def names(self, frame: pl.DataFrame) -> list[tuple[str, str]]:
        taken, pairs = {name for name in visible(frame) if re.fullmatch(r"\w+", name)}, []
        for name in visible(frame):
            new = base = re.sub(r"\W|^$", "_", name)
            suffix = 1
            while new != name and new in taken:
                suffix += 1
                new = f"{base}_{suffix}"
            taken.add(new)
            pairs.append((name, new))
        return pairs


class AddMissingColumns(RowBot, name="dm:add-missing-columns"):
    """Add those of the columns that the input lacks."""

    example = "@dm:add-missing-columns  columns = 'host,region' & value = 'unknown'"

    columns: Columns
    value: Constant = None

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        absent = [name for name in dict.fromkeys(self.columns) if name not in frame.columns]
        return frame.with_columns(from_python(name, [self.value]).new_from_index(0, frame.height) for name in absent)


class DropNullColumns(TwoPassBot, name="dm:drop-null-columns"):
    """Drop columns by their share of nulls in the whole input. With no rows, none is dropped."""

    example = "@dm:drop-null-columns  percent = 30"

    columns: Columns | None = None
    """Those that may be dropped. By default all."""
    percent: Annotated[float, Field(ge=0, le=100)] = 100
    """Drop a column if at least this share of it is null."""
    empty_is_null: bool = False

    def partial(self, frame: pl.DataFrame) -> Counter[str | None]:
        """How many rows there are, under None, and how many values each column has."""
        columns = [get(frame, name) for name in self.columns or visible(frame)]
        if fields := [series.name for series in columns if series.name not in frame.columns]:
            raise ColumnError(f"{fields[0]!r} is a field of a column, and only columns can be dropped.")
        filled = {
            series.name: int((~blank_of(series)).sum()) if self.empty_is_null else series.count() for series in columns
        }
        return Counter(dict([(None, frame.height), *filled.items()]))

    def merge(self, partials: list[Counter[str | None]]) -> Counter[str | None]:
        return sum(partials, Counter())

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        rows = self.side[None]
        sparse = {
            name
            for name in self.columns or visible(frame)
            if rows > self.side[name] and (rows - self.side[name]) * 100 >= self.percent * rows
        }
        return only(frame, [name for name in visible(frame) if name not in sparse])


class MergeColumns(ValueBot, name="dm:mergecolumns"):
    """Join the values of the matching columns that are not null, as text. If all are null, so is the result."""

    example = "@dm:mergecolumns  include = 'host|user' & to = 'who' & sep = '/'"

    to: Column
    include: Regex | None = None
    exclude: Regex | None = None
    sep: Text = " "

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        texts = [
            as_text(col(name), frame.schema[name]) for name in matching(self, frame, self.include, self.exclude)
        ] or [pl.lit(None, pl.String)]
        whole = pl.concat_str(texts, separator=self.sep, ignore_nulls=True)
        return frame.with_columns(
            pl.when(pl.any_horizontal(text.is_not_null() for text in texts)).then(whole).alias(self.to)
        )

    def lineage(self, before: Lineage, frame: pl.DataFrame) -> Lineage:
        return joined(before, self.to, matching(self, frame, self.include, self.exclude))


class FixNull(ValueBot, name="dm:fixnull"):
    """Replace nulls. A column of numbers stays one if the value spells a number, and else holds both kinds."""

    example = "@dm:fixnull  columns = 'user' & value = 'anonymous'"

    columns: Columns
    value: Constant = ""
    apply_for_empty: bool = False
    """Replace empty text too."""

    def chosen(self, frame: pl.DataFrame) -> list[str]:
        return self.columns

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        for name in self.chosen(frame):
            values = get(frame, name)
            frame = put(
                frame,
                name,
                frames.filled(values, blank_of(values) if self.apply_for_empty else values.is_null(), self.value),
            )
        return frame


class FixNullRegex(FixNull, name="dm:fixnull-regex"):
    """Replace nulls in the columns whose names start with a match of a regex."""

    example = "@dm:fixnull-regex  columns = 'user|bytes' & value = 0"

    columns: Regex = ".*"  # type: ignore[assignment]

    def chosen(self, frame: pl.DataFrame) -> list[str]:
        return matching(self, frame, self.columns)
