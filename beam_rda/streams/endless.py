"""Following a stream on a cluster: an unbounded source, and a position that trails the sinks' watermark."""

import datetime as dt
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import apache_beam as beam
import numpy as np
import polars as pl
from apache_beam.io.restriction_trackers import OffsetRange, OffsetRestrictionTracker
from apache_beam.io.watermark_estimators import ManualWatermarkEstimator
from apache_beam.transforms import userstate
from apache_beam.utils.timestamp import Duration, Timestamp

from beam_rda.core import barrier
from beam_rda.core.batch import Batch
from beam_rda.core.positions import Position
from beam_rda.core.run import Run
from beam_rda.core.step import Step
from beam_rda.errors import UnreachableError
from beam_rda.streams.connecting import connect
from beam_rda.streams.servers import Server
from beam_rda.streams.transport import Messages, Span
from beam_rda.values import hidden

_NO_END = 2**62
_TURN_MESSAGES = 100_000
_SLACK_MICROS = 2_000_000
"""How far an idle partition's watermark stays behind the clock, for messages on their way."""


class Fetched(NamedTuple):
    messages: Messages
    number: int
    span: Span
    """Just these messages."""
    watermark: int


class _Onwards(OffsetRestrictionTracker):
    """A partition is read by one worker, in order. It is only ever cut at the place reached."""

    def try_split(self, fraction_of_remainder: float) -> Any:
        return None if fraction_of_remainder else super().try_split(0)

    def is_bounded(self) -> bool:
        return False


class _Offsets(beam.RestrictionProvider):
    def initial_restriction(self, numbered: tuple[int, Span]) -> OffsetRange:
        return OffsetRange(numbered[1].start, _NO_END)

    def create_tracker(self, restriction: OffsetRange) -> _Onwards:
        return _Onwards(restriction)

    def restriction_size(self, element: Any, restriction: OffsetRange) -> int:
        return 1

    def truncate(self, element: Any, restriction: OffsetRange) -> None:
        """A job that is drained reads no more."""


_OFFSETS, _CLOCK = _Offsets(), ManualWatermarkEstimator.default_provider()


class Fetch(beam.DoFn):
    """The watermark is the latest time of a message that has been read or, at the end of the partition, the clock's."""

    def __init__(self, step: Step, broker: Server, group: str | None) -> None:
        self.step, self.broker, self.group = step, broker, group

    @beam.DoFn.unbounded_per_element()
    def process(
        self,
        numbered: tuple[int, Span],
        tracker: Any = beam.DoFn.RestrictionParam(_OFFSETS),
        clock: Any = beam.DoFn.WatermarkEstimatorParam(_CLOCK),
    ) -> Iterator[Any]:
        (number, first), start = numbered, tracker.current_restriction().start
        mark = max(0, (clock.current_watermark() or Timestamp(0)).micros)
        pause = 0.2
        with self.step.blamed():
            try:
                transport, asked = connect(self.broker), time.time_ns() // 1000
                whole = transport.after(first, start, self.group)
                span = transport.shortened(whole, start + _TURN_MESSAGES)
                for messages in transport.read(span, self.step.batch_bytes, self.group) if start < span.end else []:
                    end = messages.offsets[-1] + 1
                    if not tracker.try_claim(end - 1):
                        return
                    taken = transport.shortened(span, end)._replace(start=start)
                    yield beam.window.TimestampedValue(
                        Fetched(messages, number, taken, mark), Timestamp(micros=min(messages.micros))
                    )
                    start, mark = end, max(mark, min(asked, max(messages.micros)))
                    clock.set_watermark(Timestamp(micros=mark))
                if start < span.end and not tracker.try_claim(span.end - 1):  # a gap at the end
                    return
                if span.end == whole.end:
                    clock.set_watermark(Timestamp(micros=max(mark, asked - _SLACK_MICROS)))
                else:
                    pause = 0
            except UnreachableError:
                self.step.count(broker_unreachable=1)
                pause = 2
        tracker.defer_remainder(Duration(pause))


class Hold(NamedTuple):
    """Until the sinks' watermark passes `due`, the position of `source` (None: of any) stays at `start`."""

    due: int
    source: str | None
    start: int
    read: Span | None = None


@dataclass
class Trail(Position):
    step: Step
    broker: Server
    group: str | None
    fetched: Any
    window: dt.timedelta

    def commit_after(self, pipeline: beam.Pipeline, published: list[Any]) -> Any:
        of_source = partial(holds_of, size=self.window // self.window.resolution)
        makers = [(self.fetched, of_source), *((each, _of_window) for each in Run.of(pipeline).windowed)]
        makers += [(each, lambda _: ()) for each in published if not each.is_bounded]  # only their watermarks count
        holds = [
            barrier.untyped(barrier.unwindowed(each, f"Unwindow {at}") | f"Holds {at}" >> beam.FlatMap(make))
            for at, (each, make) in enumerate(makers)
        ]
        keyed = holds | beam.Flatten() | "To one" >> beam.Map(lambda hold: (0, hold))
        keyed.element_type = beam.typehints.KV[int, Any]
        return keyed | "Commit" >> beam.ParDo(_Commit(self.step, self.broker, self.group))


def holds_of(fetch: Fetched, size: int) -> Iterator[Hold]:
    """One for each window, so that the position can stop where one ends, and a restart sums no part of it again.

    Late messages are on their way to the sinks until the watermark next moves.
    """
    span, offsets = fetch.span, fetch.messages.offsets
    dues = np.maximum((np.maximum.accumulate(fetch.messages.micros) // size + 1) * size, fetch.watermark + 1000)
    dues, firsts = np.unique(dues, return_index=True)
    bounds = pairwise([span.start, *(offsets[at] for at in firsts[1:]), span.end])
    for due, (start, end) in zip(dues.tolist(), bounds, strict=True):
        yield Hold(due, span.source, start, span._replace(start=start, end=end))


def passed(holds: list[Hold], now: int) -> tuple[list[Span], list[Hold]]:
    """How far each partition's position may move, and the holds that remain."""
    waiting, spans = [hold for hold in holds if hold.due > now], dict[str, Span]()
    limits = {hold.source: hold.start for hold in sorted(waiting, key=lambda hold: -hold.start)}
    for hold in sorted((hold for hold in holds if hold.due <= now), key=lambda hold: hold.start):
        if hold.read and hold.read.end > min(limits.get(source, _NO_END) for source in (None, hold.source)):
            waiting.append(hold)
        elif hold.read:
            spans[hold.read.partition] = hold.read
    return list(spans.values()), waiting


def _of_window(batch: Batch) -> Iterator[Hold]:
    assert batch.window
    due = Timestamp.from_utc_datetime(batch.window[1]).micros
    if hidden.SOURCE not in batch.frame.columns:
        return iter([Hold(due, None, 0)])
    firsts = batch.frame.group_by(hidden.SOURCE).agg(pl.col(hidden.OFFSET).min().fill_null(0))
    return (Hold(due, *row) for row in firsts.iter_rows())


class _Commit(beam.DoFn):
    HOLDS = userstate.BagStateSpec("holds", beam.coders.PickleCoder())
    DUE = userstate.TimerSpec("due", beam.TimeDomain.WATERMARK)

    def __init__(self, step: Step, broker: Server, group: str | None) -> None:
        self.step, self.broker, self.group = step, broker, group

    def process(
        self, pair: tuple[int, Hold], holds: Any = beam.DoFn.StateParam(HOLDS), timer: Any = beam.DoFn.TimerParam(DUE)
    ) -> None:
        due = -(-pair[1].due // 1_000_000)
        holds.add(pair[1])
        timer.set(Timestamp(due), dynamic_timer_tag=str(due))

    @userstate.on_timer(DUE)
    def on_due(self, now: Any = beam.DoFn.TimestampParam, holds: Any = beam.DoFn.StateParam(HOLDS)) -> None:
        spans, waiting = passed(list(holds.read()), now.micros)
        with self.step.blamed():
            try:
                if spans and self.group:
                    connect(self.broker).commit(self.group, spans)
            except UnreachableError:
                return  # the next timer tries again
        holds.clear()
        for hold in waiting:
            holds.add(hold)
