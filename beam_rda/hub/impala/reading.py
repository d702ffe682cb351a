"""Fetching and counting the rows of a table that match a search."""

import datetime as dt
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from beam_rda.errors import DatabaseError
from beam_rda.hub import sifting
from beam_rda.hub.impala import sql
from beam_rda.hub.impala.catalog import Table
from beam_rda.hub.impala.conditions import condition
from beam_rda.hub.impala.session import Session
from beam_rda.hub.lake import Order, Page, Search
from beam_rda.hub.searching import roots
from beam_rda.values.columns import pick

_PIECE_ROWS = 1_000_000
_PIECE_KEYS = 1000
_SECOND = 1_000_000
Piece = list[str]
"""Some values of the first partition key. With none, the whole table."""
Selected = Mapping[str, tuple[str, pl.DataType]]
"""For each column of a result: its SQL and its type."""


def frames(impala: Session, table: Table, selected: Selected, clauses: str = "") -> Iterator[pl.DataFrame]:
    """The table is called `t`. Times and decimals come as text, which is quicker to read a column at a time."""
    sent = [pl.String() if dtype.is_temporal() or dtype.is_decimal() else dtype for _, dtype in selected.values()]
    items = (
        f"{f'CAST({value} AS STRING)' if kind == pl.String else value} AS rda__{at}"
        for at, ((value, _), kind) in enumerate(zip(selected.values(), sent, strict=True))
    )
    for rows in impala.batches(f"SELECT {', '.join(items)} FROM {table.name} t {clauses}".strip()):
        columns = zip(selected.items(), sent, zip(*rows, strict=True), strict=True)
        yield pl.DataFrame([_series(name, values, kind, dtype) for (name, (_, dtype)), kind, values in columns])


def fetched(impala: Session, table: Table, selected: Selected, clauses: str = "") -> pl.DataFrame:
    nothing = pl.DataFrame(schema={name: dtype for name, (_, dtype) in selected.items()})
    return pl.concat([nothing, *frames(impala, table, selected, clauses)])


def _series(name: str, values: tuple[Any, ...], sent: pl.DataType, dtype: pl.DataType) -> pl.Series:
    try:
        series = pl.Series(name, values, sent)
    except TypeError:
        raise DatabaseError(f"The column {name!r} holds text that is not UTF-8.") from None
    if dtype == pl.Datetime:
        return series.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", time_zone="UTC")
    return series.str.to_date("%Y-%m-%d") if dtype == pl.Date else series.cast(dtype)


def span(impala: Session, table: Table) -> tuple[dt.datetime, dt.datetime] | None:
    if (when := table.layout.time) is None:
        return None
    ends = {end: (f"{end}({sql.name(when)})", table.layout.schema[when]) for end in ("min", "max")}
    first, last = fetched(impala, table, ends).cast(pl.Datetime("us", "UTC")).row(0)
    return first and (first, last)


class Reader:
    def __init__(self, impala: Session, table: Table, search: Search) -> None:
        self.impala, self.table, self.search, self.schema = impala, table, search, table.layout.schema
        self.condition = condition(table, search.query, search.now)
        self.where = f"WHERE {self.condition.where}"

    def pieces(self) -> list[Piece]:
        """Impala counts a partition's rows from its files' footers."""
        if not (self.table.keys and self.table.keys[0].is_derived):
            return [[]]
        key, pieces, room = sql.name(self.table.keys[0].name), list[Piece](), 0
        counting = f"SELECT {key}, count(*) FROM {self.table.name} WHERE {self.condition.partitions} GROUP BY {key}"
        counts = self.impala.rows(counting)
        if any(value is None for value, _ in counts):
            return [[]]
        for value, rows in sorted(counts):
            if rows > room or len(pieces[-1]) == _PIECE_KEYS:
                pieces.append([])
                room = _PIECE_ROWS
            pieces[-1].append(value)
            room -= rows
        return pieces

    def read(self, piece: Piece) -> Iterator[pl.DataFrame]:
        share = f"AND {sql.name(self.table.keys[0].name)} IN ({', '.join(map(sql.text, piece))})" if piece else ""
        return (pick(frame, self.search.columns) for frame in self._matching(self.search.columns, share))

    def page(self, order: Order | None, start: int, size: int, bin: int) -> Page:
        """Rows that tie on all that is shown cannot be told apart."""
        when, shown = self.table.layout.time, self.search.columns
        by = dict.fromkeys(name for name in (order and order.column, when, *shown) if name)
        directions = (f"t.{sql.name(name)}{' DESC' * (order == (name, True))} NULLS LAST" for name in by)
        ordered = f"ORDER BY {', '.join(directions)}" if by else ""
        found = [pl.DataFrame(schema={name: self.schema[name] for name in shown})]
        if self.condition.is_exact:
            found += (pick(each, shown) for each in self._matching(shown, f"{ordered} LIMIT {size} OFFSET {start}"))
            return Page(pl.concat(found), +self._counts(when, bin))
        counts = Counter[int | None]()
        for frame in self._matching([*shown, *([when] if when else [])], ordered):
            seen = counts.total()
            found.append(pick(frame, shown)[max(0, start - seen) : max(0, start + size - seen)].rechunk())
            counts.update(sifting.binned(frame, when, bin))
        return Page(pl.concat(found), +counts)

    def commonest(self, most: int) -> pl.DataFrame:
        [name] = self.search.columns
        column = f"t.{sql.name(name)}"
        selected = {"value": (column, self.schema[name]), "count": ("count(*)", pl.Int64())}
        if self.condition.is_exact:
            ranked = f"GROUP BY {column} ORDER BY count(*) DESC, {column} NULLS LAST LIMIT {most}"
            return fetched(self.impala, self.table, selected, f"{self.where} {ranked}")
        return sifting.commonest(self._matching([name]), name, self.schema[name], most)

    def _counts(self, when: str | None, bin: int) -> Counter[int | None]:
        """Impala gives whole seconds, so finer bins are made from the times themselves."""
        count = {"count": ("count(*)", pl.Int64())}
        if when is None:
            return Counter({None: fetched(self.impala, self.table, count, self.where).item()})
        column, is_fine = sql.name(when), bin % _SECOND != 0
        seconds = f"CAST(CAST({column} AS TIMESTAMP) AS BIGINT)"
        group = (
            (column, self.schema[when])
            if is_fine
            else (f"CAST(floor({seconds} / {bin // _SECOND}) AS BIGINT)", pl.Int64())
        )
        found = fetched(self.impala, self.table, {"bin": group, **count}, f"{self.where} GROUP BY {group[0]}")
        bins = pl.col("bin").dt.epoch("us") // bin if is_fine else pl.col("bin")
        return Counter(dict(found.group_by(bins).agg(pl.sum("count")).rows()))

    def _matching(self, columns: list[str], clauses: str = "") -> Iterator[pl.DataFrame]:
        tested = [] if self.condition.is_exact else roots(self.schema, self.search.query.columns())
        selected = {name: (sql.name(name), self.schema[name]) for name in [*columns, *tested] or list(self.schema)[:1]}
        for frame in frames(self.impala, self.table, selected, f"{self.where} {clauses}"):
            yield frame if self.condition.is_exact else frame.filter(sifting.matches(self.search, frame))
