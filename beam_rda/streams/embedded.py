"""Streams with no server: a log in a SQLite file, with one partition for each stream."""

import datetime as dt
import hashlib
import secrets
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from itertools import count, repeat
from operator import itemgetter

from beam_rda.core import publishing
from beam_rda.streams.paging import paged
from beam_rda.streams.servers import Server
from beam_rda.streams.sqlite import transaction
from beam_rda.streams.transport import MESSAGE_OVERHEAD, Messages, Span, Transport

VERSION = 1
_SCHEMA = """
CREATE TABLE streams (
    number INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT UNIQUE, identity TEXT,
    first INTEGER, next INTEGER, retention REAL
);
CREATE TABLE messages (place INTEGER PRIMARY KEY, micros INTEGER, payload BLOB);
CREATE TABLE positions (stream TEXT, reader TEXT, next INTEGER, PRIMARY KEY (stream, reader))
"""
_OFFSET_BITS = 40
"""A message's `place` is its stream's number, and then this many bits of its offset."""
_LARGEST = 128 << 20


class EmbeddedLog(Transport):
    def __init__(self, server: Server) -> None:
        self.folder = server.url

    def _open(self, writes: bool = False) -> AbstractContextManager[sqlite3.Connection]:
        return transaction(f"{self.folder}/log.sqlite", _SCHEMA, VERSION, writes)

    def exists(self, stream: str) -> bool:
        with self._open() as log:
            return bool(_base(log, stream))

    def partitions(self, stream: str) -> list[Span]:
        with self._open() as log:
            found = log.execute("SELECT identity, first, next FROM streams WHERE name = ?", [stream]).fetchone()
        if found is None:
            self.create(stream)
        return [Span(stream, "0", *found)] if found else self.partitions(stream)

    def positions(self, stream: str, group: str) -> dict[str, int]:
        with self._open() as log:
            return dict(log.execute("SELECT '0', next FROM positions WHERE stream = ? AND reader = ?", [stream, group]))

    def fetch(self, span: Span, size: int) -> Iterator[Messages]:
        start, query = (
            span.start,
            "SELECT payload, place - ?1, micros FROM messages WHERE place BETWEEN ?1 + ?2 AND ?1 + ?3",
        )
        while start < span.end:
            with self._open() as log:
                base = _base(log, span.identity, by="identity")
                with closing(log.execute(f"{query} ORDER BY place", [base, start, span.end - 1])) as cursor:
                    rows = next(paged(cursor, size, lambda row: len(row[0]) + MESSAGE_OVERHEAD), None)
            if not rows:
                return
            yield Messages(*(list(map(itemgetter(at), rows)) for at in range(3)))
            start = rows[-1][1] + 1

    def commit(self, group: str, spans: Sequence[Span]) -> None:
        with self._open(writes=True) as log:
            log.executemany(
                "REPLACE INTO positions SELECT name, ?, ? FROM streams WHERE identity = ?",
                [(group, span.end, span.identity) for span in spans],
            )

    def publish(self, stream: str, payloads: Sequence[bytes]) -> None:
        with self._open(writes=True) as log:
            _add(log, stream, None)
            base, now = _base(log, stream), time.time_ns() // 1000
            start, retention = log.execute("SELECT next, retention FROM streams WHERE name = ?", [stream]).fetchone()
            log.executemany("INSERT INTO messages VALUES (?, ?, ?)", zip(count(base + start), repeat(now), payloads))
            log.execute("UPDATE streams SET next = next + ? WHERE name = ?", [len(payloads), stream])
            if retention and payloads:
                query = "SELECT place FROM messages WHERE place >= ? AND micros >= ? ORDER BY place LIMIT 1"
                [first] = log.execute(query, [base, now - retention * 1e6]).fetchone()
                log.execute("DELETE FROM messages WHERE place >= ? AND place < ?", [base, first])
                log.execute("UPDATE streams SET first = ? WHERE name = ?", [first - base, stream])

    @contextmanager
    def claim(self, stream: str, group: str, stay: bool = False) -> Iterator[None]:
        with publishing.exclusive(f"{self.folder}/claims/{hashlib.sha256(f'{stream} {group}'.encode()).hexdigest()}/x"):
            yield None

    def largest(self, stream: str) -> int:
        return _LARGEST

    def create(self, stream: str, retention: dt.timedelta | None = None) -> None:
        with self._open(writes=True) as log:
            _add(log, stream, retention)

    def delete(self, stream: str) -> None:
        with self._open(writes=True) as log:
            base = _base(log, stream)
            log.execute("DELETE FROM messages WHERE place >= ? AND place < ?", [base, base + (1 << _OFFSET_BITS)])
            log.execute("DELETE FROM positions WHERE stream = ?", [stream])
            log.execute("DELETE FROM streams WHERE name = ?", [stream])

    def streams(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        with self._open() as log:
            for name, group in log.execute("SELECT name, reader FROM streams LEFT JOIN positions ON stream = name"):
                found.setdefault(name, []).extend([group] if group else [])
        return found


def _add(log: sqlite3.Connection, stream: str, retention: dt.timedelta | None) -> None:
    if not _base(log, stream):
        values = [stream, secrets.token_hex(8), retention and retention.total_seconds()]
        log.execute("INSERT INTO streams VALUES (NULL, ?, ?, 0, 0, ?)", values)


def _base(log: sqlite3.Connection, stream: str, by: str = "name") -> int:
    """The place of offset 0, or 0 if there is no such stream."""
    [number] = log.execute(f"SELECT number FROM streams WHERE {by} = ?", [stream]).fetchone() or [0]
    return number << _OFFSET_BITS
