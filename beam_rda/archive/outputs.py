"""Where an export goes. Each output takes its rows task by task, and keeps what it needs to go on after a stop."""

import hashlib
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl

from beam_rda.archive.extracting import ID
from beam_rda.core.batch import Batch
from beam_rda.core.manifest import Manifest, Part
from beam_rda.core.step import Step
from beam_rda.core.storage import sha256_of
from beam_rda.errors import RowError
from beam_rda.files.folders import Folder
from beam_rda.streams.connecting import connect
from beam_rda.streams.messages import payloads_of
from beam_rda.streams.persistent.stores import open_store
from beam_rda.streams.servers import Server
from beam_rda.values import hidden
from beam_rda.values.types import TIMESTAMP

VERSION = 1
Receipt = dict[str, Any]
"""What an output says of a task that it has taken."""


@dataclass
class Output:
    step: Step
    work: str
    """A folder for what is kept until the end."""
    schema: dict[str, pl.DataType]

    def take(self, number: int, frame: pl.DataFrame) -> Receipt:
        raise NotImplementedError

    def complete(self, receipts: list[Receipt]) -> None:
        """The long work before `finish`, which an interrupt need not wait for."""

    def finish(self, receipts: list[Receipt]) -> dict[str, Any]:
        """Make the output visible, and give its digests."""
        return {"sha256": hashlib.sha256("".join(each["sha256"] for each in receipts).encode()).hexdigest()}


def receipt_url(work: str, number: int) -> str:
    return f"{work}/{number}.json"


@dataclass
class ToFolder(Output):
    folder: Folder

    def take(self, number: int, frame: pl.DataFrame) -> Receipt:
        parts = [part for _, part, _ in self.folder.write([Batch(frame, closing=not number)]) if part]
        digests = [sha256_of(self.folder.staged(self.folder.url, part.path)) for part in parts]
        return {"parts": [*map(vars, parts)], "digests": digests, "sha256": "".join(digests)}

    def finish(self, receipts: list[Receipt]) -> dict[str, Any]:
        parts = [Part(**part) for each in receipts for part in each["parts"]]
        self.folder.publish([(self.folder.url, part, list(self.schema)) for part in parts])
        digests = dict(
            zip((part.path for part in parts), (one for each in receipts for one in each["digests"]), strict=True)
        )
        listed = {
            part.path: digests[part.path]
            for part in (Manifest.read(self.folder.url) or Manifest()).parts
            if part.path in digests
        }
        return {"sha256": hashlib.sha256("".join(listed.values()).encode()).hexdigest(), "parts": listed}


@dataclass
class ToStream(Output):
    """With a speed, the rows of a task go out in the order of their times."""

    broker: Server
    store: Server | None
    name: str
    speed: float | None
    _began: tuple[float, int] | None = None

    def take(self, number: int, frame: pl.DataFrame) -> Receipt:
        frame = frame.sort(hidden.EVENT_TIME, maintain_order=True, nulls_last=True) if self.speed else frame
        transport, payloads = connect(self.broker), payloads_of(frame)
        if (payloads.bin.size() > (largest := transport.largest(self.name))).any():
            raise RowError(f"As a message a row is larger than the {largest:,} bytes that the broker takes.")
        kept = self.store and open_store(self.store).definition(self.name)
        for start, count in self._paced(frame[hidden.EVENT_TIME].drop_nulls(), frame.height):
            if self.store and kept:
                open_store(self.store).keep(kept, frame.slice(start, count), payloads.slice(start, count))
            transport.publish(self.name, payloads.slice(start, count).to_list())
        return {"sha256": hashlib.sha256(b"\n".join(payloads.to_list())).hexdigest()}

    def _paced(self, micros: pl.Series, height: int) -> Iterator[tuple[int, int]]:
        """The rows that are due, as they become so."""
        done = 0
        while self.speed and done < len(micros):
            clock, first = self._began = self._began or (time.monotonic(), micros[0])
            with self.step.blamed():  # which ends the wait if the run is stopped
                time.sleep(min(0.5, max(0, clock + (micros[done] - first) / 1e6 / self.speed - time.monotonic())))
            due = int(micros.search_sorted(first + int((time.monotonic() - clock) * self.speed * 1e6), "right"))
            if due > done:
                yield done, due - done
                done = due
        if done < height:
            yield done, height - done


@dataclass
class ToOpenSearch(Output):
    """An index for each day. A document's id is its event's, so that sending it again changes nothing."""

    server: Server
    prefix: str

    def take(self, number: int, frame: pl.DataFrame) -> Receipt:
        from beam_rda.streams.opensearch import OpenSearch

        when = frame[hidden.EVENT_TIME].cast(TIMESTAMP)
        days = when.dt.strftime("%Y.%m.%d").fill_null("undated")
        payloads = payloads_of(frame if "@timestamp" in frame.columns else frame.with_columns(when.alias("@timestamp")))
        OpenSearch(self.server).bulk(
            ({"index": {"_index": f"{self.prefix}-{day}", "_id": key}}, payload.decode())
            for day, key, payload in zip(days, frame[ID], payloads, strict=True)
        )
        return {"sha256": hashlib.sha256(b"\n".join(payloads.to_list())).hexdigest()}
