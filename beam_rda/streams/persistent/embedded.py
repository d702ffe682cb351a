"""Persistent streams in a SQLite file."""

import datetime as dt
import json
import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import polars as pl

from beam_rda.languages.cfxql.sieve import ANYTHING, Every, Numbers, Sieve, Some, Texts
from beam_rda.streams.paging import paged
from beam_rda.streams.persistent.stores import Definition, Kept, Store
from beam_rda.streams.servers import Server
from beam_rda.streams.sqlite import transaction

VERSION = 1
_SCHEMA = """
CREATE TABLE definitions (name TEXT PRIMARY KEY, unique_cols TEXT, retention_days REAL, columns TEXT);
CREATE TABLE rows (stream TEXT, key TEXT, version INTEGER, payload TEXT, UNIQUE (stream, key));
CREATE INDEX rows_in_order ON rows (stream, version)
"""


class EmbeddedStore(Store):
    def __init__(self, server: Server) -> None:
        self.path = f"{server.url}/persistent.sqlite"

    def _open(self, writes: bool = False) -> AbstractContextManager[sqlite3.Connection]:
        return transaction(self.path, _SCHEMA, VERSION, writes)

    def definition(self, name: str) -> Definition | None:
        if not Path(self.path).exists():
            return None
        with self._open() as store:
            return _definition(store, name)

    def names(self) -> list[str]:
        if not Path(self.path).exists():
            return []
        with self._open() as store:
            return [name for (name,) in store.execute("SELECT name FROM definitions ORDER BY name")]

    def define(self, definition: Definition) -> None:
        with self._open(writes=True) as store:
            store.execute(
                "INSERT INTO definitions VALUES (?1, ?2, ?3, '[]') "
                "ON CONFLICT (name) DO UPDATE SET retention_days = ?3",
                [definition.name, json.dumps(definition.unique_cols), definition.retention_days],
            )

    def put(self, definition: Definition, rows: Sequence[Kept], frame: pl.DataFrame) -> None:
        name = definition.name
        with self._open(writes=True) as store:
            columns = dict.fromkeys([*(_definition(store, name) or definition).columns, *definition.columns])
            store.execute("UPDATE definitions SET columns = ? WHERE name = ?", [json.dumps(list(columns)), name])
            store.executemany(
                "INSERT INTO rows VALUES (?1, ?2, ?3, CAST(?4 AS TEXT)) "
                "ON CONFLICT (stream, key) DO UPDATE SET version = ?3, payload = CAST(?4 AS TEXT) WHERE version < ?3",
                ((name, *row) for row in rows),
            )
            oldest = definition.oldest(dt.datetime.now(dt.UTC))
            store.execute("DELETE FROM rows WHERE stream = ? AND version < ?", [name, oldest])

    def scan(self, definition: Definition, sieve: Sieve, oldest: int, size: int) -> Iterator[list[Kept]]:
        values: list[Any] = [definition.name, oldest]
        test = f"CASE WHEN json_valid(payload) THEN {_condition(sieve, values)} ELSE 1 END"  # a row may hold NaN
        test = "1" if sieve == ANYTHING else test
        query = (
            "SELECT key, version, CAST(payload AS BLOB) FROM rows "
            f"WHERE stream = ?1 AND version >= ?2 AND {test} ORDER BY version"
        )
        with self._open() as store:
            yield from paged(map(Kept._make, store.execute(query, values)), size, Kept.size)

    def delete(self, name: str, rows: Sequence[tuple[str, int]]) -> None:
        with self._open(writes=True) as store:
            query = "DELETE FROM rows WHERE stream = ? AND key = ? AND version = ?"
            store.executemany(query, ((name, *row) for row in rows))

    def drop(self, name: str) -> None:
        with self._open(writes=True) as store:
            store.execute("DELETE FROM rows WHERE stream = ?", [name])
            store.execute("DELETE FROM definitions WHERE name = ?", [name])


def _definition(store: sqlite3.Connection, name: str) -> Definition | None:
    found = store.execute(
        "SELECT unique_cols, retention_days, columns FROM definitions WHERE name = ?", [name]
    ).fetchone()
    return Definition(name, json.loads(found[0]), found[1], json.loads(found[2])) if found else None


def _condition(sieve: Sieve, values: list[Any]) -> str:
    """SQL, whose parameters are added to `values`. SQLite misses a key that has escapes, and ends text at NUL."""
    if isinstance(sieve, Every | Some):
        terms = [_condition(term, values) for term in sieve.terms]
        return f"({(' AND ' if isinstance(sieve, Every) else ' OR ').join(terms) or 1})"
    texts = sieve.values if isinstance(sieve, Texts) else ()
    if not re.fullmatch("[A-Za-z0-9_@ -]+", sieve.column) or "\0" in "".join(texts) or len(texts) > 300:
        return "1"

    def bound(value: Any) -> str:
        values.append(value)
        return f"?{len(values)}"

    path = bound(f'$."{sieve.column}"')
    value, kind = f"json_extract(payload, {path})", f"json_type(payload, {path})"
    if isinstance(sieve, Texts):
        applies, test = f"{kind} = 'text'", f"{value} IN ({', '.join(map(bound, texts))})"
    elif isinstance(sieve, Numbers):
        slack = 1e-12  # SQLite's reading of a fraction is not exact
        low, high = sieve.low - abs(sieve.low) * slack, sieve.high + abs(sieve.high) * slack
        applies, test = f"{kind} IN ('integer', 'real')", f"{value} BETWEEN {bound(low)} AND {bound(high)}"
    else:
        ends = (bound(f"{end:%Y-%m-%dT%H:%M:%S}") for end in (sieve.low, sieve.high))
        applies = f"{value} GLOB '[0-9][0-9][0-9][0-9]-??-??T??:??:[0-5]?*Z'"
        test = f"substr({value}, 1, 19) BETWEEN {' AND '.join(ends)}"
    return f"({kind} != 'null' AND (NOT {applies} OR {test}))"
