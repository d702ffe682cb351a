"""rn:write-stream."""

from collections.abc import Iterable, Iterator
from typing import Any

import polars as pl

from beam_rda.core import ordering
from beam_rda.core.batch import Batch
from beam_rda.core.run import Rows, Run
from beam_rda.core.shapes import RowBot
from beam_rda.core.sinks import Publisher
from beam_rda.streams.connecting import connect
from beam_rda.streams.messages import payloads_of
from beam_rda.streams.names import StreamName, broker_of, is_null
from beam_rda.streams.persistent.stores import open_store, store_of
from beam_rda.values import hidden
from beam_rda.values.columns import HIDDEN

_PAYLOAD = f"{HIDDEN}payload"


class WriteStream(Publisher, RowBot, name="rn:write-stream"):
    """Publish each row as a JSON object, at least once. A row that is too large for the broker is a row error."""

    example = "*dm:filter  status >= 500 GET host, status\n--> @rn:write-stream  name = 'errors'"

    name: StreamName
    """`NULL` writes nothing. If the stream is persistent, the rows are also kept."""

    broker_url = None

    def look(self, run: Run) -> None:
        if not is_null(self.name):
            self.broker = broker_of(run, self.broker_url)
            self.store = store_of(run, required=False, stream=self.name)

    def build(self, rows: Rows) -> Rows:
        """In this process the rows wait, and go out in order. A cluster's workers each send their own at once."""
        if is_null(self.name):
            rows = self.passed(rows)
            self.has_published(self.name, self.each("Nothing", rows.batches, lambda _: ()))
            return rows
        run = Run.of(rows.batches.pipeline)
        self.largest = connect(self.broker).largest(self.name)
        self.kept = open_store(self.store).definition(self.name) if self.store else None
        rows = RowBot.build(self, rows)
        if run.in_process and rows.bounded:
            self.publish(rows, f"stream {self.name}", "append", ordering.tables(self.step, rows), self._send_all)
        else:
            self.has_published(f"stream {self.name}", self.each("Send", rows.batches, self._send))
        return rows.but(self.each("Pass on", rows.batches, lambda batch: [batch.but(batch.frame.drop(_PAYLOAD))]))

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        payloads = self.encoded(frame)
        reason = f"as a message the row is larger than the {self.largest:,} bytes that the broker takes"
        frame = hidden.flag(frame, payloads.bin.size() > self.largest, None, reason)
        frame = self.kept.flag(frame) if self.kept else frame
        return frame.with_columns(payloads.alias(_PAYLOAD))

    def encoded(self, frame: pl.DataFrame) -> pl.Series:
        return payloads_of(frame)

    def _send_all(self, tables: Iterable[ordering.Table]) -> str:
        with self.step.blamed():
            for table in sorted(tables, key=lambda table: table.spans[0].window or ()):
                for batch in table.batches():
                    list(self._send(batch))
        return self.name

    def _send(self, batch: Batch) -> Iterator[Any]:
        if batch.frame.height and not batch.skipped:
            if self.store and self.kept:
                open_store(self.store).keep(self.kept, batch.frame, batch.frame[_PAYLOAD])
            connect(self.broker).publish(self.name, batch.frame[_PAYLOAD].to_list())
            yield self.name
