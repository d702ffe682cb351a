"""What every transport provides. Nothing here needs Beam."""

import datetime as dt
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

from beam_rda.errors import StreamError, UnreachableError

NAME = re.compile(r"(?=.{1,200}$)[A-Za-z0-9_][A-Za-z0-9_-]*(\.[A-Za-z0-9_-]+)*")
"""What is valid both as a NATS subject and as a Kafka topic."""
MESSAGE_OVERHEAD = 32
"""What a message counts for in a batch, beside its bytes."""


class Span(NamedTuple):
    """The messages of one partition from `start` up to, but without, `end`. Offsets may have gaps."""

    stream: str
    partition: str
    identity: str
    """Tells the stream from an earlier one of the same name."""
    start: int
    end: int
    cursor: str = ""
    """For a transport that does not count its messages: its own marks of `start` and `end`."""
    is_cut: bool = False
    """The transport knows of more after `end`."""

    @property
    def source(self) -> str:
        return f"{self.stream}/{self.partition}"


class Messages(NamedTuple):
    payloads: list[bytes]
    offsets: list[int]
    micros: list[int]
    """When each was published."""


class Transport(ABC):
    counts = True
    """The broker numbers its messages, so a partition's end is known without reading to it."""

    @abstractmethod
    def exists(self, stream: str) -> bool: ...

    @abstractmethod
    def partitions(self, stream: str) -> list[Span]:
        """What the stream holds now. It is made if it does not exist."""

    @abstractmethod
    def positions(self, stream: str, group: str) -> dict[str, int]:
        """For each partition that the group has read from, the next offset."""

    @abstractmethod
    def fetch(self, span: Span, size: int) -> Iterator[Messages]:
        """The span's messages in order, about `size` bytes at a time."""

    @abstractmethod
    def commit(self, group: str, spans: Sequence[Span]) -> None:
        """Put the group's positions at the ends of these spans, which are of one stream."""

    @abstractmethod
    def publish(self, stream: str, payloads: Sequence[bytes]) -> None:
        """Returns once the broker has acknowledged them all."""

    @abstractmethod
    def claim(self, stream: str, group: str, stay: bool = False) -> AbstractContextManager[set[str] | None]:
        """The partitions that no other reader of the group gets meanwhile, or None for all.

        `stay` says that another claim will follow at once.
        """

    @abstractmethod
    def largest(self, stream: str) -> int:
        """How many bytes a message may have."""

    @abstractmethod
    def create(self, stream: str, retention: dt.timedelta | None = None) -> None:
        """A stream that exists is left as it is."""

    @abstractmethod
    def delete(self, stream: str) -> None: ...

    @abstractmethod
    def streams(self) -> dict[str, list[str]]:
        """Each stream's groups."""

    def leave(self) -> None:  # noqa: B027
        """End the claims that were to stay."""

    def unread(self, stream: str, group: str | None, reset: str, reached: Mapping[str, Span] = {}) -> list[Span]:
        """From the group's positions to the present end. A reader with no group says how far it has `reached`."""
        known = self.positions(stream, group) if group else {name: span.end for name, span in reached.items()}
        spans = []
        for held in self.partitions(stream):
            # A partition that is added later is read whole, also by a group that began at the end.
            start = known.get(held.partition, held.end if reset == "latest" and not known else held.start)
            if start < held.start:
                raise _gone(held._replace(start=start), held.start, group)
            if start > held.end:
                raise StreamError(
                    f"The group {group!r} is past the end of {held.source}. {how_to_reset(stream, group)}"
                )
            spans.append(held._replace(start=start))
        return spans

    def reset(self, stream: str, group: str, latest: bool) -> None:
        """Move a group to the oldest message, or to the end."""
        self.commit(group, [span if latest else self.shortened(span, span.start) for span in self.partitions(stream)])

    def lag(self, stream: str, group: str) -> int:
        known = self.positions(stream, group)
        return sum(span.end - known.get(span.partition, span.start) for span in self.partitions(stream))

    def after(self, span: Span, start: int, group: str | None) -> Span:
        """What the span's partition now holds from `start` on."""
        return self._check_held(span._replace(start=start, end=start), group)._replace(start=start)

    def divided(self, span: Span, count: int) -> list[Span]:
        """Spans of `count` messages that can be read apart."""
        return [span._replace(start=at, end=min(at + count, span.end)) for at in range(span.start, span.end, count)]

    def shortened(self, span: Span, end: int) -> Span:
        return span._replace(end=min(span.end, max(span.start, end)))

    def read(self, span: Span, size: int, group: str | None = None) -> Iterator[Messages]:
        """`fetch`, which fails if retention takes messages meanwhile."""
        reached = span.start
        try:
            for messages in self.fetch(span, size):
                if messages.offsets[-1] + 1 - reached != len(messages.offsets):
                    self._check_held(span._replace(start=reached), group)
                reached = messages.offsets[-1] + 1
                yield messages
        except UnreachableError:  # which is all that some brokers say of an offset that they no longer have
            self._check_held(span._replace(start=reached), group)
            raise
        if reached < span.end:
            self._check_held(span._replace(start=reached), group)

    def _check_held(self, span: Span, group: str | None) -> Span:
        held = {each.partition: each for each in self.partitions(span.stream)}.get(span.partition)
        if held is None or held.identity != span.identity:
            raise StreamError(f"The stream {span.stream!r} was deleted while it was read.")
        if held.start > span.start:
            raise _gone(span, held.start, group)
        if held.end < span.end:
            raise StreamError(f"The broker has lost the end of {span.source}, from offset {held.end}.")
        return held


def _gone(span: Span, first: int, group: str | None) -> StreamError:
    return StreamError(
        f"{first - span.start:,} messages of {span.source}, from offset {span.start}, were deleted before they were "
        f"read. {how_to_reset(span.stream, group)}".strip()
    )


def how_to_reset(stream: str, group: str | None) -> str:
    command = f"python -m beam_rda streams reset {stream} --group {group}"
    return f"To go on from the oldest that is left, run: {command}" if group else ""
