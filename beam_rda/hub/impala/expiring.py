"""Listing and dropping a table's partitions."""

import datetime as dt
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import quote

from beam_rda.errors import DatabaseError
from beam_rda.hub.impala import sql
from beam_rda.hub.impala.catalog import Table
from beam_rda.hub.impala.hdfs import Hdfs
from beam_rda.hub.impala.session import Session
from beam_rda.hub.lake import Partition


def partitions(impala: Session, hdfs: Hdfs, table: Table) -> Iterator[tuple[Partition, str | None]]:
    """Those that have rows, each with its value of the key that is a time. A size is 0 if HDFS does not tell it."""
    names = [sql.name(key.name) for key in table.keys]
    items = ", ".join([*(f"CAST({name} AS STRING)" for name in names), "count(*)"])
    counted = impala.rows(f"SELECT {items} FROM {table.name}{' GROUP BY ' * bool(names)}{', '.join(names)}")
    for *values, rows in sorted(counted, key=lambda row: [value or "" for value in row[:-1]]):
        pairs, size = list(zip(table.keys, values, strict=True)), 0
        folder = "/".join(f"{key.name}={quote(value or '__HIVE_DEFAULT_PARTITION__', ' ')}" for key, value in pairs)
        with suppress(DatabaseError):
            size = hdfs.size(f"{table.fact('location')}/{folder}")
        timed = next(((key.end(value), value) for key, value in pairs if key.unit), (None, None))
        yield Partition(folder, timed[0], rows, size), timed[1]


def drop(impala: Session, hdfs: Hdfs, table: Table, before: dt.datetime) -> list[Partition]:
    """PURGE keeps the files out of the trash."""
    table.require_its_own_files()
    expired = {each: value for each, value in partitions(impala, hdfs, table) if each.end and each.end <= before}
    for value in dict.fromkeys(expired.values()):
        key = next(key for key in table.keys if key.unit)
        impala.run(f"ALTER TABLE {table.name} DROP IF EXISTS PARTITION ({key.equals(value)}) PURGE")
    return list(expired)
