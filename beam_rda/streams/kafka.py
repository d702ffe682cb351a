"""Streams as Kafka topics. A group is a consumer group, so other clients see its offsets."""

import datetime as dt
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import tenacity

from beam_rda.errors import StreamError, UnreachableError, import_extra
from beam_rda.streams import kafka_consumers
from beam_rda.streams.kafka_consumers import PASSING, Code, Member, kafka
from beam_rda.streams.servers import Pool, Server
from beam_rda.streams.transport import Messages, Span, Transport

admin = import_extra("confluent_kafka.admin", "kafka")

PATIENCE_SECONDS = 20
_USUAL_LIMIT = 1 << 20
"""For a user who may write to a topic, and not see its settings."""
_OVERHEAD = 128
"""The broker's limit is on a batch of records, with its headers."""
_BATCH_BYTES = 256 << 10
_EXPELLED = {Code.REBALANCE_IN_PROGRESS, Code.ILLEGAL_GENERATION, Code.UNKNOWN_MEMBER_ID, Code._ASSIGNMENT_LOST}
_REFUSED = {Code._AUTHENTICATION, Code._SSL}


class Kafka(Transport):
    def __init__(self, server: Server) -> None:
        self.url, self._trouble = server.url, Code(Code._TRANSPORT)
        is_secure, user = server.scheme.endswith("+tls"), server.setting("USER")
        given = {
            "bootstrap.servers": ",".join(server.hosts),
            "security.protocol": ("sasl_" if user else "") + ("ssl" if is_secure else "plaintext"),
            "sasl.mechanism": user and (server.setting("MECHANISM") or "PLAIN"),
            "sasl.username": user,
            "sasl.password": server.setting("PASSWORD"),
            "ssl.ca.location": server.setting("CA"),
            "ssl.certificate.location": server.setting("CERT"),
            "ssl.key.location": server.setting("KEY"),
        }
        self._config = {name: value for name, value in given.items() if value} | {
            "client.id": "beam_rda",
            "log_level": 0,
            "enable.metrics.push": False,
            "reconnect.backoff.max.ms": 1000,
            "metadata.recovery.strategy": "none",  # the default tries a broker that is down without a pause
            "error_cb": self._noted,
        }
        self._members: dict[tuple[str, str], Member] = {}
        self._turns: dict[tuple[str, str], threading.Lock] = {}
        self._askers: dict[str, Pool[Any]] = {}
        self._writers: dict[int, Pool[Any]] = {}
        self._readers = Pool(partial(kafka_consumers.reader, self._config))
        with self._explained():  # with sparse connections, a request to a broker that is down redials without a pause
            self._admin = admin.AdminClient(self._config | {"enable.sparse.connections": False})

    def _noted(self, error: Any) -> None:
        if error.code() != Code._ALL_BROKERS_DOWN:
            self._trouble = error

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except kafka.KafkaException as failure:
            error = failure.args[0]
            kind = UnreachableError if error.code() in PASSING | _EXPELLED else StreamError
            raise kind(f"{self.url}: {error.str()}") from None

    def _asked(self, request: Callable[[], dict[Any, Any]], unless: int = 0) -> list[Any]:
        """The answers to an administrative request, or None for the error `unless`."""
        deadline = time.monotonic() + PATIENCE_SECONDS

        def answers() -> list[Any]:
            futures = list(request().values())
            while not all(future.done() for future in futures):
                self._admin.poll(0.002)  # which tells `_noted` why a connection failed
                if self._trouble.code() in _REFUSED or time.monotonic() > deadline:
                    trouble, self._trouble = self._trouble, Code(Code._TRANSPORT)
                    raise kafka.KafkaException(trouble)
            return [None if _code(future.exception()) == unless else future.result() for future in futures]

        return self._patiently(answers)

    def _patiently(self, ask: Callable[[], list[Any]]) -> list[Any]:
        """A new topic or coordinator takes a moment to be ready."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        passing = tenacity.retry_if_exception(lambda error: _code(error) in PASSING and time.monotonic() < deadline)
        with self._explained():
            return tenacity.Retrying(retry=passing, wait=tenacity.wait_fixed(0.1), reraise=True)(ask)

    def _topics(self) -> dict[str, Iterable[int]]:
        self._asked(lambda: {"": self._admin.describe_cluster()})
        with self._explained():
            topics = self._admin.list_topics(timeout=PATIENCE_SECONDS).topics
        return {name: list(topic.partitions) for name, topic in topics.items() if not name.startswith("__")}

    def _topic(self, stream: str, unless: int = Code.UNKNOWN_TOPIC_OR_PART) -> Any:
        return self._asked(lambda: self._admin.describe_topics(kafka.TopicCollection([stream])), unless)[0]

    def _described(self, stream: str, retention: dt.timedelta | None = None) -> Any:
        if topic := self._topic(stream):
            return topic
        config = {"retention.ms": str(retention // dt.timedelta(milliseconds=1))} if retention else {}
        wanted = [admin.NewTopic(stream, -1, -1, config=config)]
        self._asked(lambda: self._admin.create_topics(wanted), unless=Code.TOPIC_ALREADY_EXISTS)
        return self._topic(stream, unless=0)

    def exists(self, stream: str) -> bool:
        return self._topic(stream) is not None

    def partitions(self, stream: str) -> list[Span]:
        topic = self._described(stream)
        numbers = sorted(each.id for each in topic.partitions)

        def bounds(spec: Any) -> list[int]:
            wanted = {kafka.TopicPartition(stream, number): spec for number in numbers}

            def request() -> dict[Any, Any]:
                asked = self._admin.list_offsets(wanted, isolation_level=kafka.IsolationLevel.READ_COMMITTED)
                return dict(sorted(asked.items(), key=lambda pair: pair[0].partition))

            return [each.offset for each in self._asked(request)]

        firsts, ends = bounds(admin.OffsetSpec.earliest()), bounds(admin.OffsetSpec.latest())
        return [
            Span(stream, str(n), str(topic.topic_id), first, end)
            for n, first, end in zip(numbers, firsts, ends, strict=True)
        ]

    def _offsets(self, group: str, topics: dict[str, Iterable[int]]) -> list[Any]:
        """Asked by a consumer, since the admin client crashes the process if the group's coordinator is not ready."""
        wanted = [kafka.TopicPartition(name, number) for name, numbers in topics.items() for number in numbers]
        with self._askers.setdefault(group, Pool(partial(kafka_consumers.reader, self._config, group))).lent() as asker:

            def ask() -> list[Any]:
                found: list[Any] = asker.committed(wanted, PATIENCE_SECONDS)
                for error in (each.error for each in found if each.error):
                    raise kafka.KafkaException(error)
                return [each for each in found if each.offset >= 0]

            return self._patiently(ask) if wanted else []

    def positions(self, stream: str, group: str) -> dict[str, int]:
        numbers = [each.id for each in self._described(stream).partitions]
        return {str(each.partition): each.offset for each in self._offsets(group, {stream: numbers})}

    def fetch(self, span: Span, size: int) -> Iterator[Messages]:
        with self._explained(), self._readers.lent() as reader:
            yield from kafka_consumers.read(reader, span, size, PATIENCE_SECONDS)

    def commit(self, group: str, spans: Sequence[Span]) -> None:
        offsets = [kafka.TopicPartition(span.stream, int(span.partition), span.end) for span in spans]
        if member := self._members.get((spans[0].stream, group)):
            with self._explained():
                done = member.consumer.commit(offsets=offsets, asynchronous=False)
        else:
            request = [kafka.ConsumerGroupTopicPartitions(group, offsets)]
            done = self._asked(lambda: self._admin.alter_consumer_group_offsets(request))[0].topic_partitions
        for error in (each.error for each in done if each.error):
            cause = "it has other active readers" if error.code() == Code.UNKNOWN_MEMBER_ID else error.str()
            raise StreamError(f"{self.url}: cannot move the position of the group {group!r}: {cause}")

    def _writer(self, batch_bytes: int) -> Any:
        settings: dict[str, Any] = {
            "enable.idempotence": True,
            "compression.type": "lz4",
            "linger.ms": 5,
            "message.max.bytes": 1_000_000_000,  # `largest` asks the broker for the real limit
            "batch.size": batch_bytes,
            "queue.buffering.max.messages": 0,
            "message.timeout.ms": PATIENCE_SECONDS * 3000,
            "delivery.report.only.error": True,
        }
        failures: list[Any] = []
        settings["on_delivery"] = lambda error, _: failures.append(error)
        return kafka.Producer(self._config | settings), failures

    def publish(self, stream: str, payloads: Sequence[bytes]) -> None:
        room = min(_BATCH_BYTES, self.largest(stream))  # the client does not split a batch that the topic refuses
        with (
            self._explained(),
            self._writers.setdefault(room, Pool(partial(self._writer, room))).lent() as (writer, failures),
        ):
            for payload in payloads:
                writer.produce(stream, payload)
            while len(writer):  # `flush` looks only five times a second
                writer.poll(0.002)
            if failures:
                raise kafka.KafkaException(failures[0])

    @contextmanager
    def claim(self, stream: str, group: str, stay: bool = False) -> Iterator[set[str]]:
        """Threads of one process take turns at one membership."""
        self.create(stream)
        key = stream, group
        with self._turns.setdefault(key, threading.Lock()):
            try:
                with self._explained():
                    member = self._members[key] = self._members.get(key) or Member(self._config, stream, group)
                    member.thread = threading.get_ident()
                    assigned = member.assigned(self._topics)
                yield assigned
            finally:
                if not stay and key in self._members:
                    self._members.pop(key).consumer.close()

    def leave(self) -> None:
        for key, member in list(self._members.items()):
            if member.thread == threading.get_ident():
                self._members.pop(key).consumer.close()

    def largest(self, stream: str) -> int:
        self.create(stream)
        asked = [admin.ConfigResource("topic", stream)]
        [config] = self._asked(lambda: self._admin.describe_configs(asked), Code.TOPIC_AUTHORIZATION_FAILED)
        return (int(config["max.message.bytes"].value) if config else _USUAL_LIMIT) - _OVERHEAD

    def create(self, stream: str, retention: dt.timedelta | None = None) -> None:
        self._described(stream, retention)

    def delete(self, stream: str) -> None:
        self._asked(lambda: self._admin.delete_topics([stream]))

    def streams(self) -> dict[str, list[str]]:
        topics = self._topics()
        found: dict[str, list[str]] = {name: [] for name in topics}
        for group in self._asked(lambda: {"": self._admin.list_consumer_groups()})[0].valid:
            for topic in {each.topic for each in self._offsets(group.group_id, topics)}:
                found[topic].append(group.group_id)
        return found


def _code(error: BaseException | None) -> int | None:
    return error.args[0].code() if isinstance(error, kafka.KafkaException) else None
