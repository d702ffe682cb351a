"""A CFXQL query of a table, with its columns checked and its GET applied."""

import datetime as dt
from collections.abc import Iterable, Iterator
from typing import Any

import polars as pl

from beam_rda.hub.lake import Lake, Layout, Search
from beam_rda.languages import cfxql
from beam_rda.values.columns import find


class Searcher:
    def __init__(self, lake: Lake, table: str, query: str, now: dt.datetime, layout: Layout | None = None) -> None:
        self.lake, self.layout = lake, layout or lake.existing(table)
        parsed, schema = cfxql.parse(query), self.layout.schema
        cfxql.Scope(pl.DataFrame(schema=schema), now).predicate(parsed)
        self.picks = parsed.picks or [(name, name) for name in schema]
        self.search = Search(table, parsed, now, roots(schema, (name for name, _ in self.picks)))
        self.schema = self.picked(pl.DataFrame(schema=schema)).schema

    def picked(self, frame: pl.DataFrame) -> pl.DataFrame:
        schema = frame.schema
        return frame.select(find(schema, name).values.alias(new) for name, new in self.picks)

    def read(self, piece: Any) -> Iterator[pl.DataFrame]:
        return map(self.picked, self.lake.read(self.search, piece))

    def frames(self) -> Iterator[pl.DataFrame]:
        """All the rows. There is at least one frame."""
        pieces = self.lake.pieces(self.search)
        yield pl.DataFrame(schema=self.schema)
        for piece in pieces:
            yield from self.read(piece)


def roots(schema: pl.Schema, names: Iterable[str]) -> list[str]:
    """The columns that hold these columns and fields."""
    known = (name for name in names if name in schema or name.lower() not in ("true", "false"))
    return list(dict.fromkeys(find(schema, name).root for name in known))
