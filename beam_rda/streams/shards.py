"""Reading a Kinesis shard to its tip, by polling or by enhanced fan-out, within the service's limits."""

import time
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import closing
from typing import Any, NamedTuple

from beam_rda.errors import UnreachableError
from beam_rda.streams import aws
from beam_rda.streams.packing import unpacked
from beam_rda.streams.transport import MESSAGE_OVERHEAD, Span

PATIENCE_SECONDS = 60
_POLLS_A_SECOND = 5
_RECORD_OVERHEAD = 200


class Mark(NamedTuple):
    """After the record with this number. With none, at this time, or else at the oldest record."""

    sequence: str | None
    since: float | None

    def as_position(self, kind: str, number: str) -> dict[str, Any]:
        if self.sequence:
            return {kind: "AFTER_SEQUENCE_NUMBER", number: self.sequence}
        return {kind: "AT_TIMESTAMP", "Timestamp": self.since} if self.since else {kind: "TRIM_HORIZON"}


class Record(NamedTuple):
    sequence: str
    micros: int
    payloads: list[bytes]

    def size(self) -> int:
        return _RECORD_OVERHEAD + sum(map(len, self.payloads)) + MESSAGE_OVERHEAD * len(self.payloads)


class End(NamedTuple):
    is_closed: bool
    """The shard has been split or merged, so this is its end for good."""


class Shards:
    def __init__(self, client: Any, consumer_arn: str | None, compression: str | None) -> None:
        self.client, self.consumer_arn, self.compression = client, consumer_arn, compression
        self._polled = defaultdict[str, deque[float]](lambda: deque(maxlen=_POLLS_A_SECOND))
        self._tips: dict[tuple[str, str], tuple[Mark, str]] = {}

    def records(self, span: Span, mark: Mark, is_closed: bool = False) -> Iterator[Record | End]:
        """Of the span's shard, to its very end if it is known to be closed. Each is unpacked when it is wanted."""
        for each in self._pushed(span, mark) if self.consumer_arn else self._polls(span, mark, is_closed):
            if isinstance(each, End):
                yield each
            else:
                micros = int(each["ApproximateArrivalTimestamp"].timestamp() * 1e6)
                yield Record(each["SequenceNumber"], micros, unpacked(each["Data"], self.compression))

    def _polls(self, span: Span, mark: Mark, is_closed: bool) -> Iterator[Any]:
        """The way from an old record to the tip is many empty replies long, so the last iterator is kept."""
        key = span.identity.partition("#")[0], span.partition
        left_at, kept = self._tips.pop(key, (None, None))
        iterator = kept if left_at == mark else None
        while True:
            if not iterator:
                position = mark.as_position("ShardIteratorType", "StartingSequenceNumber")
                found = self.client.get_shard_iterator(StreamName=span.stream, ShardId=span.partition, **position)
                iterator = found["ShardIterator"]
            if (reply := self._poll(span.source, iterator)) is None:
                iterator = None
                continue
            yield from (records := reply["Records"])
            mark = mark._replace(sequence=records[-1]["SequenceNumber"]) if records else mark
            if not (iterator := reply.get("NextShardIterator")):
                break
            if not (records or reply.get("MillisBehindLatest") or is_closed):
                self._tips[key] = mark, iterator
                break
        yield End(is_closed=not iterator)

    def _poll(self, shard: str, iterator: str) -> dict[str, Any] | None:
        """None if the iterator has expired, as it does after five minutes."""
        if len(times := self._polled[shard]) == _POLLS_A_SECOND:
            time.sleep(max(0, times[0] + 1 - time.monotonic()))
        times.append(time.monotonic())
        with aws.unless("ExpiredIteratorException"):
            return self.client.get_records(ShardIterator=iterator)
        return None

    def _pushed(self, span: Span, mark: Mark) -> Iterator[Any]:
        """A subscription ends after five minutes, and is refused for five seconds after the one before."""
        heard = time.monotonic()
        while time.monotonic() - heard < PATIENCE_SECONDS:
            with aws.unless("ResourceInUseException"):
                reply = self.client.subscribe_to_shard(
                    ConsumerARN=self.consumer_arn,
                    ShardId=span.partition,
                    StartingPosition=mark.as_position("Type", "SequenceNumber"),
                )
                with closing(reply["EventStream"]) as events:
                    for event in (each["SubscribeToShardEvent"] for each in events):
                        yield from event["Records"]
                        mark, heard = Mark(event.get("ContinuationSequenceNumber"), None), time.monotonic()
                        if not mark.sequence or not event.get("MillisBehindLatest"):
                            yield End(is_closed=not mark.sequence)
                            return
            time.sleep(1)
        raise UnreachableError(f"The consumer is not active, or another reader has it subscribed to {span.source}.")
