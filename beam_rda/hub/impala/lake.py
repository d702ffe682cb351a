"""The Impala kind of profile."""

import datetime as dt
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import polars as pl

from beam_rda.core.loads import Load
from beam_rda.core.run import Run
from beam_rda.errors import DatabaseError
from beam_rda.hub.impala import catalog, expiring, reading, sql, textfiles
from beam_rda.hub.impala.cluster import Cluster
from beam_rda.hub.impala.hdfs import Hdfs
from beam_rda.hub.impala.loading import TEMPORARY, Loader, clear_up, text_folder
from beam_rda.hub.impala.session import session
from beam_rda.hub.lake import Lake, Layout, Loading, Order, Page, Partition, Search


class Impala(Lake, Cluster):
    def prepare(self, run: Run) -> None:
        run.workers.need("kerberos" if self.kerberos else "impala")
        if self.ca_file:
            run.workers.reach(self.ca_file, "The profile's ca_file ")

    def column_for(self, name: str, dtype: pl.DataType) -> tuple[str, pl.DataType]:
        return re.sub(r"[^a-z0-9_]", "_", name.lower())[:120] or "_", sql.dtype_of(sql.type_of(dtype)) or dtype

    def _home(self, table: str) -> str:
        return f"{self.staging.rstrip('/')}/{self.database.lower()}/{table.lower()}"

    def tables(self) -> list[str]:
        with session(self, self.database) as impala:
            return [name for name in impala.tables() if not name.startswith(TEMPORARY)]

    def layout(self, table: str) -> Layout | None:
        with session(self, self.database) as impala:
            found = catalog.describe(impala, table)
        return found.layout if found else None

    def loads(self, table: str) -> list[Load]:
        with session(self, self.database) as impala:
            found = catalog.describe(impala, table)
            return Loader(impala, Hdfs(self), self._home(table), found).settled().loads if found else []

    def stage(self, loading: Loading, layout: Layout, frame: pl.DataFrame) -> list[Any]:
        return [textfiles.upload(Hdfs(self), text_folder(self._home(loading.table), loading.id), layout, frame)]

    def commit(self, loading: Loading, layout: Layout, staged: list[Any]) -> None:
        with session(self, self.database) as impala:
            table = catalog.made_to_hold(impala, loading.table, layout)
            Loader(impala, Hdfs(self), self._home(loading.table), table).commit(loading, staged)

    def discard(self, loading: Loading) -> None:
        """If the cluster is why the run failed, a later load clears up."""
        hdfs, home = Hdfs(self), self._home(loading.table)
        with suppress(DatabaseError):
            if loading.id not in hdfs.listing(f"{home}/loads"):
                return
            with session(self, self.database) as impala:
                if (table := catalog.describe(impala, loading.table)) and table.id:
                    Loader(impala, hdfs, home, table).discard(loading.id)
                else:
                    clear_up(impala, hdfs, home, loading.id)

    def partitions(self, table: str) -> list[Partition]:
        with session(self, self.database) as impala:
            return [each for each, _ in expiring.partitions(impala, Hdfs(self), catalog.existing(impala, table))]

    def drop(self, table: str, before: dt.datetime) -> list[Partition]:
        with session(self, self.database) as impala:
            found, hdfs = catalog.existing(impala, table), Hdfs(self)
            Loader(impala, hdfs, self._home(table), found).settled()
            return expiring.drop(impala, hdfs, found, before)

    @contextmanager
    def _reader(self, search: Search, seconds: float | None = None) -> Iterator[reading.Reader]:
        with session(self, self.database, seconds) as impala:
            yield reading.Reader(impala, catalog.existing(impala, search.table), search)

    def pieces(self, search: Search) -> list[Any]:
        with self._reader(search) as reader:
            return reader.pieces()

    def read(self, search: Search, piece: Any) -> Iterator[pl.DataFrame]:
        with self._reader(search) as reader:
            yield from reader.read(piece)

    def page(self, search: Search, order: Order | None, start: int, size: int, bin: int, seconds: float) -> Page:
        with self._reader(search, seconds) as reader:
            return reader.page(order, start, size, bin)

    def commonest(self, search: Search, most: int, seconds: float) -> pl.DataFrame:
        with self._reader(search, seconds) as reader:
            return reader.commonest(most)

    def span(self, table: str) -> tuple[dt.datetime, dt.datetime] | None:
        with session(self, self.database) as impala:
            return reading.span(impala, catalog.existing(impala, table))
