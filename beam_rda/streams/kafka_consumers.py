"""Kafka's consumers in their two roles: reading a span, and holding a place in a group."""

import time
from collections.abc import Callable, Iterator
from itertools import count
from operator import itemgetter
from typing import Any

import numpy as np

from beam_rda.errors import import_extra
from beam_rda.streams.transport import MESSAGE_OVERHEAD, Messages, Span

kafka = import_extra("confluent_kafka", "kafka")
Code = kafka.KafkaError

PASSING = {
    *(Code._TIMED_OUT, Code._MSG_TIMED_OUT, Code._TRANSPORT, Code._ALL_BROKERS_DOWN, Code._WAIT_COORD, Code._NOENT),
    *(Code.UNKNOWN_TOPIC_OR_PART, Code._UNKNOWN_PARTITION, Code.LEADER_NOT_AVAILABLE, Code.NOT_LEADER_FOR_PARTITION),
    *(Code.COORDINATOR_LOAD_IN_PROGRESS, Code.COORDINATOR_NOT_AVAILABLE, Code.NOT_COORDINATOR, Code._TIMED_OUT_QUEUE),
    *(Code.REQUEST_TIMED_OUT, Code.NOT_ENOUGH_REPLICAS, Code.BROKER_NOT_AVAILABLE, Code.OFFSET_NOT_AVAILABLE),
    *(Code._AUTO_OFFSET_RESET, Code._RESOLVE),
}
_AT_ONCE = 1000
"""So many of the client's message objects stay in the processor's cache. Twenty times as many cost twice as much."""
_AHEAD_MILLIS = 3_600_000
"""Producers stamp their own messages. A time further ahead than this would hold a window open."""


def reader(config: dict[str, Any], group: str = "beam_rda") -> Any:
    settings = {
        "group.id": group,  # never joined
        "enable.auto.commit": False,
        "enable.auto.offset.store": False,
        "enable.partition.eof": True,
        "auto.offset.reset": "error",
        "fetch.wait.max.ms": 20,
        "fetch.queue.backoff.ms": 5,
        "queued.max.messages.kbytes": 16 << 10,
        "queued.min.messages": 50_000,
    }
    return kafka.Consumer(config | settings)


def read(consumer: Any, span: Span, size: int, patience: float) -> Iterator[Messages]:
    consumer.assign([kafka.TopicPartition(span.stream, int(span.partition), span.start)])
    batch, total, reached, heard = Messages([], [], []), 0, span.start, time.monotonic()
    while reached < span.end:
        room = 1 + (size - total) * len(batch.payloads) // total if total else 16
        found = consumer.consume(min(span.end - reached, room, _AT_ONCE), 0.05)
        if found:
            heard = time.monotonic()
        elif time.monotonic() - heard > patience:
            raise kafka.KafkaException(Code(Code._TIMED_OUT, f"the broker has stopped sending {span.source}."))
        found, reached = _sorted_out(found, span, reached)
        total += _add(batch, found) if found else 0
        if batch.payloads and (total >= size or reached >= span.end):
            yield batch
            batch, total, heard = Messages([], [], []), 0, time.monotonic()
    consumer.unassign()


def _sorted_out(found: list[Any], span: Span, reached: int) -> tuple[list[Any], int]:
    """The messages within the span, and the next offset. Compaction and transactions leave gaps."""
    if any(map(kafka.Message.error, found)):
        for each in filter(kafka.Message.error, found):
            if each.error().code() != Code._PARTITION_EOF:
                raise kafka.KafkaException(each.error())
            reached = max(reached, each.offset())
        found = [each for each in found if not each.error()]
    if found:
        reached = max(reached, found[-1].offset() + 1)
    return [each for each in found if each.offset() < span.end] if reached > span.end else found, reached


def _add(batch: Messages, found: list[Any]) -> int:
    """Gives the size of what it added."""
    payloads = list(map(kafka.Message.value, found))
    batch.payloads.extend(payloads if all(payloads) else [payload or b"" for payload in payloads])
    offsets = range(found[0].offset(), found[-1].offset() + 1)
    batch.offsets.extend(offsets if len(offsets) == len(found) else map(kafka.Message.offset, found))
    millis = np.fromiter(map(itemgetter(1), map(kafka.Message.timestamp, found)), np.int64, len(found))
    now = time.time_ns() // 1_000_000
    batch.micros.extend((np.where(millis > now + _AHEAD_MILLIS, now, millis) * 1000).tolist())
    return sum(map(len, found)) + MESSAGE_OVERHEAD * len(found)


class Member:
    """A place in a consumer group. It reads nothing, and gives its partitions up only when it is asked for them."""

    def __init__(self, config: dict[str, Any], stream: str, group: str) -> None:
        settings = {
            "group.id": group,
            "enable.auto.commit": False,
            "session.timeout.ms": 6000,
            "heartbeat.interval.ms": 500,
            "max.poll.interval.ms": 86_400_000,
        }
        self.consumer = kafka.Consumer(config | settings)
        self.thread: int | None = None
        self._partitions: set[str] | None = None
        self.consumer.subscribe([stream], on_assign=self._given, on_revoke=self._taken, on_lost=self._taken)

    def _given(self, consumer: Any, partitions: list[Any]) -> None:
        self._partitions = {str(each.partition) for each in partitions}
        consumer.assign([])

    def _taken(self, *_: Any) -> None:
        self._partitions = None

    def assigned(self, check_broker: Callable[[], object]) -> set[str]:
        """Waits while another member finishes its run."""
        for turn in count(1):
            event = self.consumer.poll(0 if self._partitions is not None else 0.02)
            if event is not None and event.error() and event.error().code() not in PASSING:
                raise kafka.KafkaException(event.error())
            if self._partitions is not None:
                break
            if turn % 250 == 0:
                check_broker()
        return self._partitions or set()
