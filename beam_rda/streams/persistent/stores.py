"""What both stores provide, and which one a run uses."""

import datetime as dt
import importlib
import os
import secrets
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import polars as pl

from beam_rda.core.run import Run
from beam_rda.core.storage import is_local, shown
from beam_rda.errors import ParameterError
from beam_rda.languages.cfxql.sieve import Sieve
from beam_rda.streams.servers import Server
from beam_rda.values import checksums, hidden
from beam_rda.values.columns import get, visible
from beam_rda.values.text import key_of

VARIABLE = "RDA_OPENSEARCH"


@dataclass
class Definition:
    name: str
    unique_cols: list[str]
    retention_days: float | None
    columns: list[str] = field(default_factory=list)
    """Every column that a row has had, in the order of first appearance."""

    def flag(self, frame: pl.DataFrame) -> pl.DataFrame:
        for name in self.unique_cols:
            frame = hidden.flag(frame, get(frame, name).is_null(), name, "the row has no value in this part of its key")
        return frame

    def oldest(self, now: dt.datetime) -> int:
        """The first version that has not expired."""
        return max(0, int((now.timestamp() - self.retention_days * 86_400) * 1e9)) if self.retention_days else 0


class Kept(NamedTuple):
    key: str
    version: int
    """When it was written, in nanoseconds. Rows are given back in this order."""
    payload: bytes

    def size(self) -> int:
        return len(self.payload)


class Store(ABC):
    _clock, _latest = threading.Lock(), 0

    @abstractmethod
    def definition(self, name: str) -> Definition | None: ...

    @abstractmethod
    def names(self) -> list[str]: ...

    @abstractmethod
    def define(self, definition: Definition) -> None:
        """Make the stream or, if it exists, set its retention."""

    @abstractmethod
    def put(self, definition: Definition, rows: Sequence[Kept], frame: pl.DataFrame) -> None:
        """A row replaces an older one of its key. Expired rows go."""

    @abstractmethod
    def scan(self, definition: Definition, sieve: Sieve, oldest: int, size: int) -> Iterator[list[Kept]]:
        """The rows that may pass, as they stood at one moment, about `size` bytes at a time."""

    @abstractmethod
    def delete(self, name: str, rows: Sequence[tuple[str, int]]) -> None:
        """By key and version, so that a row which has been written again since stays."""

    @abstractmethod
    def drop(self, name: str) -> None: ...

    def keep(self, definition: Definition, frame: pl.DataFrame, payloads: pl.Series) -> None:
        with Store._clock:
            first = max(time.time_ns(), Store._latest + 1)
            Store._latest = first + frame.height
        if names := definition.unique_cols:
            texts = pl.DataFrame(key_of(get(frame, name)).alias(str(at)) for at, name in enumerate(names))
            keys = checksums.row_checksums(texts, texts.columns, None).to_list()
        else:
            keys = [f"{prefix}{at:x}" for prefix in [secrets.token_hex(8)] for at in range(frame.height)]
        definition.columns = list(dict.fromkeys([*definition.columns, *visible(frame)]))
        self.put(definition, list(map(Kept, keys, range(first, first + frame.height), payloads.to_list())), frame)


def store_at(url: str | None, workspace: str) -> Server | None:
    """OpenSearch if it is named here or in the environment, or else a file in the workspace, if that is local."""
    url = url or os.environ.get(VARIABLE)
    if url and not url.startswith(("http://", "https://")):
        raise ParameterError(f"{shown(url)}: the URL of OpenSearch starts with https:// or http://.")
    return (
        Server.at(url, VARIABLE) if url else Server(f"{workspace}/streams", VARIABLE) if is_local(workspace) else None
    )


def store_of(run: Run, required: bool = True, stream: str | None = None) -> Server | None:
    """It is required in any case if `stream` is persistent."""
    store = store_at(run.opensearch, run.workspace)
    if store is None or not run.workers.can_open(store.url):
        if required or (store and stream and open_store(store).definition(stream)):
            raise ParameterError(
                "Persistent streams need OpenSearch here, since they have no local workspace. Give --opensearch."
            )
        return None
    run.workers.reach(run.opensearch or store.url)
    run.workers.need(None if is_local(store.url) else "opensearch")
    return store


def opensearch_of(run: Run) -> Server:
    store = store_of(run, required=False)
    if store is None or is_local(store.url):
        raise ParameterError("This needs OpenSearch. Give its URL with --opensearch, or in RDA_OPENSEARCH.")
    return store


def open_store(server: Server) -> Store:
    return _opened(server, server.settings)


@lru_cache(maxsize=32)
def _opened(server: Server, settings: object) -> Store:
    module, name = ("embedded", "EmbeddedStore") if is_local(server.url) else ("opensearch", "OpenSearchStore")
    return getattr(importlib.import_module(f"beam_rda.streams.persistent.{module}"), name)(server)
