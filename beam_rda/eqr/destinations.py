"""The built-in destinations."""

import datetime as dt
import logging
import re
import secrets
from functools import cached_property
from typing import Any

import polars as pl
from isal import igzip

from beam_rda.core import publishing
from beam_rda.core.storage import absolute, locate
from beam_rda.eqr.plugins import Destination, destination
from beam_rda.eqr.sources import kinesis_url
from beam_rda.streams.connecting import connect
from beam_rda.streams.messages import as_objects, rows_in
from beam_rda.streams.names import broker_of, check_name, is_null
from beam_rda.streams.persistent.stores import open_store, store_of
from beam_rda.values import frames


@destination("DUMMY.DEST")
class Log(Destination):
    in_order = False

    def __init__(self, *_: str) -> None:
        """It takes any parameters, so that it can stand in for another."""

    def send(self, records: list[bytes]) -> None:
        logging.getLogger(__name__).info("DUMMY.DEST was given %d records.", len(records))


@destination("FILE.BATCH")
class Files(Destination):
    """Gzipped JSON Lines, under `YYYY-MM-DD/HHMM/` by the time of writing."""

    in_order = False
    prefix = ""

    def __init__(self, folder: str, flush_seconds: str = "", buffer_bytes: str = "") -> None:
        if not folder or not re.fullmatch(r"\d*(\.\d+)? \d*", f"{flush_seconds} {buffer_bytes}"):
            raise ValueError("it needs a place, and its seconds and bytes must be numbers")
        self.folder = absolute(folder).rstrip("/")
        self.flush_seconds, self.flush_bytes = float(flush_seconds or 60), int(buffer_bytes or 0) or 64 << 20

    def look(self, run: Any) -> None:
        run.workers.reach(self.folder)
        locate(self.folder)

    def send(self, records: list[bytes]) -> None:
        data = b"\n".join([*records, b""])
        if data.count(b"\n") != len(records):
            data = b"\n".join([*(record.replace(b"\n", b" ") for record in records), b""])
        now = dt.datetime.now(dt.UTC)
        name = f"{now:%Y-%m-%d/%H%M}/{self.prefix}{now:%H%M%S%f}-{secrets.token_hex(8)}.jsonl.gz"
        publishing.replace_file(f"{self.folder}/{name}", igzip.compress(data, 1))


@destination("S3.BATCH")
class S3(Files):
    """The bucket says its own region."""

    def __init__(
        self,
        environment: str,
        shard: str,
        bucket: str,
        region: str = "",
        flush_seconds: str = "",
        buffer_bytes: str = "",
    ) -> None:
        super().__init__(bucket and f"s3://{bucket.removeprefix('s3://')}", flush_seconds, buffer_bytes)
        self.prefix = "".join(f"{re.sub(r'[^A-Za-z0-9_.-]', '_', part)}-" for part in (environment, shard) if part)


@destination("EMIT.STREAM")
class Stream(Destination):
    url: str | None = None

    def __init__(self, name: str) -> None:
        check_name(name)
        self.name = name

    def look(self, run: Any) -> None:
        self.broker, self.store = (
            broker_of(run, self.url),
            None if self.url else store_of(run, required=False, stream=self.name),
        )

    @cached_property
    def largest(self) -> int:  # type: ignore[override]
        return 1 << 62 if is_null(self.name) else connect(self.broker).largest(self.name)

    def send(self, records: list[bytes]) -> None:
        if not is_null(self.name):
            if self.store and (kept := open_store(self.store).definition(self.name)):
                open_store(self.store).keep(kept, frames.settled(rows_in(records)), pl.Series(as_objects(records)))
            connect(self.broker).publish(self.name, records)


@destination("EMIT.KINESIS")
class Kinesis(Stream):
    def __init__(self, name: str, role: str = "", compression: str = "") -> None:
        super().__init__(name)
        self.url = kinesis_url("", role=role, compression=compression)
