"""An Iceberg profile."""

import datetime as dt
import re
import secrets as random
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Self

import polars as pl
from pydantic import BeforeValidator, PrivateAttr, ValidationInfo, model_validator
from pyiceberg import conversions, exceptions
from pyiceberg.catalog import Catalog
from pyiceberg.table import Table

from beam_rda.core.loads import Load
from beam_rda.core.run import Run
from beam_rda.core.storage import absolute, is_local, shown
from beam_rda.errors import DatabaseError, RdaError
from beam_rda.hub.iceberg import adding, catalogs, expiring, planning, schemas
from beam_rda.hub.iceberg.reading import Reader
from beam_rda.hub.lake import Lake, Layout, Loading, Order, Page, Partition, Search
from beam_rda.languages.cfxql.sieve import ANYTHING
from beam_rda.languages.times.epoch import EPOCH

_SECRET = re.compile(r"secret|password|credential$|token$|[.-]key$|authorization", re.IGNORECASE)
_Property = Annotated[str, BeforeValidator(lambda value: str(value).lower() if isinstance(value, bool) else str(value))]


class Iceberg(Lake):
    catalog: dict[str, _Property] = {}  # noqa: RUF012
    """pyiceberg's properties, such as `type`, `uri` and `warehouse`."""
    secrets: dict[str, str] = {}  # noqa: RUF012
    """More of them, each as the name of the environment variable that holds it."""
    name: str = "default"
    """Of the catalog."""
    folder: str | None = None
    """Without `catalog`: where the SQLite catalog and the tables are. By default `hub` in the workspace."""

    _folder: str = PrivateAttr("")
    _key: str = PrivateAttr(default_factory=random.token_hex)

    @model_validator(mode="after")
    def _placed(self, info: ValidationInfo) -> Self:
        for name, value in self.catalog.items():
            if _SECRET.search(name) or (shown(value) != value and re.search("://[^/]*:[^/]*@", value)):
                raise ValueError(f"{name} holds a secret. Under `secrets`, name an environment variable for it")
        if not {"type", "uri"} & {*self.catalog, *self.secrets}:
            self._folder = absolute(self.folder or f"{(info.context or {})['workspace']}/hub").rstrip("/")
            if not is_local(self._folder):
                raise ValueError(f"SQLite cannot be kept at {shown(self._folder)}. Give a Hive or REST `catalog`")
        return self

    def prepare(self, run: Run) -> None:
        run.workers.need("hub")
        if self._folder:
            run.workers.reach(self._folder, "The hub's catalog in ")

    def _catalog(self) -> Catalog:
        properties = (catalogs.in_folder(self._folder) if self._folder else {}) | self.catalog
        key = self._key + ("" if self._folder else str(threading.get_ident()))  # a Hive client serves one thread
        return catalogs.connect(self.name, properties, self.secrets, self._folder, key)

    @property
    def _is_unused(self) -> bool:
        """Looking leaves no catalog behind."""
        return bool(self._folder) and not Path(self._folder, "catalog.db").exists()

    def _at(self, table: str) -> AbstractContextManager[None]:
        return catalogs.explained(f"{self.database}.{table}".rstrip("."), self.secrets)

    def _table(self, table: str) -> Table:
        return catalogs.without_retries(self._catalog().load_table((self.database, table)))

    def tables(self) -> list[str]:
        with self._at(""), suppress(exceptions.NoSuchNamespaceError):
            return [] if self._is_unused else sorted(name[-1] for name in self._catalog().list_tables(self.database))
        return []

    def layout(self, table: str) -> Layout | None:
        with self._at(table), suppress(exceptions.NoSuchTableError, exceptions.NoSuchNamespaceError):
            return None if self._is_unused else schemas.layout_of(self._table(table).metadata)
        return None

    def loads(self, table: str) -> list[Load]:
        with self._at(table):
            return adding.loads_of(self._table(table))

    def stage(self, loading: Loading, layout: Layout, frame: pl.DataFrame) -> list[Any]:
        with self._at(loading.table):
            table, transaction = adding.begin(self._catalog(), (self.database, loading.table), layout)
            return list(adding.write(table.io, transaction, loading.id, frame))

    def commit(self, loading: Loading, layout: Layout, staged: list[Any]) -> None:
        def attempt() -> Table:
            table, transaction = adding.begin(self._catalog(), (self.database, loading.table), layout)
            adding.commit(table, transaction, loading, staged)
            return table

        with self._at(loading.table):
            table = catalogs.retried(attempt)
        with suppress(DatabaseError), self._at(loading.table):  # the rows are in, and the next commit trims again
            expiring.trim(partial(self._table, loading.table), table)

    def discard(self, loading: Loading) -> None:
        """A server may yet carry out a commit that it has not answered, so there the files are left to retention."""
        some = Layout(pl.Schema({"any": pl.String}))
        with suppress(RdaError), self._at(loading.table):
            if self._folder and not self._is_unused:
                name = self.database, loading.table
                table = adding.begin(self._catalog(), name, self.layout(loading.table) or some)[0]
                expiring.sweep(table, loading.id.__eq__)

    def partitions(self, table: str) -> list[Partition]:
        with self._at(table):
            return list(expiring.partitions(self._table(table)))

    def drop(self, table: str, before: dt.datetime) -> list[Partition]:
        with self._at(table):
            dropped = catalogs.retried(lambda: expiring.drop(self._table(table), before))
            expiring.free(partial(self._table, table))
        return dropped

    def pieces(self, search: Search) -> list[Any]:
        with self._at(search.table):
            return Reader(self._table(search.table), search).pieces(len(search.columns))

    def read(self, search: Search, piece: Any) -> Iterator[pl.DataFrame]:
        with self._at(search.table):
            yield from Reader(self._table(search.table), search).read(piece)

    def page(self, search: Search, order: Order | None, start: int, size: int, bin: int, seconds: float) -> Page:
        with self._at(search.table):
            return Reader(self._table(search.table), search, seconds).page(order, start, size, bin)

    def commonest(self, search: Search, most: int, seconds: float) -> pl.DataFrame:
        with self._at(search.table):
            return Reader(self._table(search.table), search, seconds).commonest(most)

    def span(self, table: str) -> tuple[dt.datetime, dt.datetime] | None:
        """From the bounds that the table keeps of each file."""
        with self._at(table):
            loaded = self._table(table)
            if (time := schemas.time_field(loaded.metadata)) is None:
                return None
            files, kind = [task.file for task in planning.tasks(loaded, ANYTHING)], loaded.schema().find_type(time)
        bounds = [(bound or {}).get(time) for file in files for bound in (file.lower_bounds, file.upper_bounds)]
        counts = [conversions.from_bytes(kind, bound) for bound in bounds if bound]
        unit = dt.timedelta(days=1) if str(kind) == "date" else dt.timedelta(microseconds=1)
        return (EPOCH + min(counts) * unit, EPOCH + max(counts) * unit) if counts else None
