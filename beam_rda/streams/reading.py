"""rn:read-stream."""

import datetime as dt
import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

import apache_beam as beam
import polars as pl
from pydantic import Field

from beam_rda.core import barrier, publishing, windows
from beam_rda.core.batch import Batch
from beam_rda.core.bot import Bot
from beam_rda.core.loads import Load
from beam_rda.core.parameters import Duration, Text, Types, lower
from beam_rda.core.positions import Position
from beam_rda.core.run import Rows, Run
from beam_rda.core.step import Step
from beam_rda.errors import ColumnError, LimitError, ParameterError
from beam_rda.streams import endless
from beam_rda.streams.connecting import connect
from beam_rda.streams.messages import as_raw, rows_in
from beam_rda.streams.names import StreamName, broker_of, is_null, plain
from beam_rda.streams.servers import Server
from beam_rda.streams.transport import Messages, Span
from beam_rda.values import casts, frames, hidden
from beam_rda.values.columns import is_reserved
from beam_rda.values.types import TIMESTAMP

TASK_MESSAGES = 200_000
TURN_MESSAGES = 1_000_000
"""Behind a backlog, a run that follows takes this many at a time, so that it publishes and commits as it goes."""
_MESSAGE_BYTES = 400
NO_GROUP = "-"


class ReadStream(Bot, name="rn:read-stream"):
    """Read a stream from the group's position to its present end, or without end under `--follow`.

    The position moves once every sink has published. A message that is not a JSON object gives the column `raw`.
    """

    is_source = True
    example = "@rn:read-stream  name = 'events' & group = 'alerts'"

    name: StreamName
    """`NULL` reads nothing."""
    group: Annotated[Text, Field(min_length=1), plain] | None = None
    """Readers of one group share the rows. By default each pipeline has its own. `'-'` keeps no position."""
    offset_reset: Annotated[Literal["earliest", "latest"], lower] = "earliest"
    """Where a new group starts."""
    schema: Types | None = None
    """`'column:type,...'`. The rows are then not held back to settle their types."""
    window: Duration | None = None
    """Under `--follow` on a cluster: rows are published in windows this long, a minute by default."""

    broker_url = None
    is_fixed = False
    """`frame_of` always gives the same columns."""

    def look(self, run: Run) -> None:
        if not is_null(self.name):
            self.broker = broker_of(run, self.broker_url)

    def build(self, rows: Rows) -> Rows:
        run = Run.of(rows.batches.pipeline)
        if is_null(self.name):
            return rows.but(self.each("Nothing", rows.batches, self._closing), size=0, incremental=True)
        self.reader = None if self.group == NO_GROUP else self.group or _own_group(run)
        if run.follows and run.claims is None:
            if run.in_process:
                raise ParameterError("To follow a stream on a local runner, use rda.run(..., follow=True).")
            self.step = replace(self.step, bounded=False)
            return self._without_end(rows)
        position = self._graph["applied"].position = self._position(run)
        transport, spans = connect(self.broker), position.spans
        tasks = [(at, task) for at, span in enumerate(spans) for task in transport.divided(span, TASK_MESSAGES)]
        self.is_open = run.follows and self.schema is None
        parts = barrier.dealt("Deal", self.each("List", rows.batches, lambda _: enumerate(tasks or [None])))
        rows = rows.but(
            self.each("Read", parts, self._read),
            size=_MESSAGE_BYTES * sum(span.end - span.start for span in spans),
            incremental=True,
            ranges=tuple(map(load_of, spans)),
        )
        return rows if self.schema or run.follows or self.is_fixed else barrier.settle(self.step, rows)

    def _without_end(self, rows: Rows) -> Rows:
        self.is_open, size = self.schema is None, self.window or dt.timedelta(minutes=1)
        transport = connect(self.broker)
        spans = transport.unread(self.name, self.reader, self.offset_reset)
        if not transport.counts:
            raise ParameterError(
                "This broker can be followed only on the local runner. On a cluster, run the job again and again."
            )
        if self.reader:  # so that a group which begins at the end misses nothing if the job is started again
            transport.commit(self.reader, [transport.shortened(span, span.start) for span in spans])
        parts = self.each("List", rows.batches, lambda _: enumerate(spans)) | "Deal" >> beam.Reshuffle()
        fetched = parts | "Fetch" >> beam.ParDo(endless.Fetch(self.step, self.broker, self.reader))
        batches = self.each("Read", barrier.untyped(fetched), lambda fetch: self.batch_of(*fetch[:3]))
        self._graph["applied"].position = endless.Trail(self.step, self.broker, self.reader, fetched, size)
        pieces = rows.but(batches | "Split" >> beam.FlatMap(windows.split, size)).batches
        return rows.but(pieces | "Window" >> windows.fixed(size), incremental=True, ranges=tuple(map(load_of, spans)))

    def _position(self, run: Run) -> "StreamPosition":
        transport, key, mine = connect(self.broker), (self.broker, self.name, self.reader), None
        if key in run.claimed and self.reader:
            raise ParameterError(f"Another step reads {self.name!r} in the same group. Give each its own.", "group")
        run.claimed.add(key)
        run.sources += [f"{self.name} {self.reader}"] if self.reader else []
        if run.claims is not None and self.reader:
            mine = run.claims.enter_context(transport.claim(self.name, self.reader, stay=run.follows))
        reached = run.reached.setdefault(key, {})
        every = transport.unread(self.name, self.reader, self.offset_reset, reached)
        every = [span for span in every if mine is None or span.partition in mine]
        share = TURN_MESSAGES // max(1, len(every)) if run.follows and transport.counts else 1 << 62
        spans = [transport.shortened(span, run.stop_at.get(span.source, span.start + share)) for span in every]
        position = StreamPosition(self.step, self.broker, self.name, self.reader, spans)
        position.is_behind = spans != every or any(span.is_cut for span in spans)
        position.is_idle = all(span.start == span.end for span in spans) and {span.partition for span in spans} <= (
            transport.positions(self.name, self.reader).keys() if self.reader else reached.keys()
        )
        return position

    def _closing(self, _: object = None) -> Iterator[Batch]:
        yield barrier.closing_batch(self.step, {name: casts.TYPES[kind] for name, kind in (self.schema or {}).items()})

    def _read(self, numbered: tuple[int, tuple[int, Span] | None]) -> Iterator[Any]:
        number, task = numbered
        if task:
            every = connect(self.broker).read(task[1], self.step.batch_bytes, self.reader)
            for sequence, messages in enumerate(every):
                yield from self.batch_of(messages, *task, place=(self.step.number << 22 | number) << 20 | sequence)
        if number == 0:
            yield from self._closing()

    def frame_of(self, payloads: list[bytes]) -> pl.DataFrame:
        """A message whose keys cannot be columns arrives whole, in `raw`, so that it does not stop the stream."""
        try:
            frame = rows_in(payloads)
            if not any(map(is_reserved, frame.columns)):
                return frame
        except (LimitError, ColumnError):
            pass
        if len(payloads) == 1:
            return pl.DataFrame([as_raw(payloads[0])])
        return frames.stack(map(self.frame_of, (payloads[: len(payloads) // 2], payloads[len(payloads) // 2 :])))

    def batch_of(self, messages: Messages, number: int, span: Span, place: int | None = None) -> Iterator[Any]:
        """The batch, if it has rows, and the rejects. `number` is the partition's place among the stream's."""
        frame = self.frame_of(messages.payloads)
        if self.schema:
            frame = casts.only_typed(frames.as_spelt(frame), self.schema, "schema")
        elif self.is_open:
            frame = frames.settled(frame)
        offsets, micros = pl.Series(messages.offsets, dtype=pl.UInt64), pl.Series(messages.micros, dtype=pl.Int64)
        where = {
            hidden.OFFSET: offsets,
            hidden.LINE: offsets,
            hidden.SOURCE: pl.repeat(span.source, len(offsets), eager=True),
            hidden.ARRIVAL: micros.cast(TIMESTAMP),
            hidden.EVENT_TIME: micros,
            f"{hidden.ORDER}0": pl.repeat(self.step.number << 32 | number, len(offsets), dtype=pl.UInt64, eager=True),
            f"{hidden.ORDER}1": offsets,
        }
        good, rejects = self.sort_out(pl.DataFrame([*frame, *(each.alias(name) for name, each in where.items())]), None)
        self.step.count(added=len(offsets), out=good.height, bytes=sum(map(len, messages.payloads)))
        if run := self.step.local_run:
            run.rows_read += len(offsets)
        if good.height:
            yield Batch(good, open=self.is_open, place=place)
        yield from rejects


def load_of(span: Span) -> Load:
    return Load(span.source, head=span.identity, start=span.start, length=span.end)


def _own_group(run: Run) -> str:
    title = re.sub(r"[^A-Za-z0-9]+", "-", run.reader).strip("-")[:40]
    return f"{title}-{hashlib.sha256(run.reader.encode()).hexdigest()[:8]}"


@dataclass
class StreamPosition(Position):
    step: Step
    broker: Server
    stream: str
    group: str | None
    spans: list[Span]

    def commit(self) -> None:
        with self.step.blamed(), publishing.uninterrupted(self.step):
            if self.group and self.spans:
                connect(self.broker).commit(self.group, self.spans)
            if run := self.step.local_run:
                run.reached[self.broker, self.stream, self.group] |= {span.partition: span for span in self.spans}

    def has_news(self) -> bool | None:
        if not connect(self.broker).counts:
            return None
        ours = {span.partition: span for span in self.spans}
        every = connect(self.broker).unread(self.stream, None, "earliest", ours)
        return any(span.start < span.end for span in every if span.partition in ours)
