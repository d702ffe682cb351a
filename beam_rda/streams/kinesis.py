"""Streams in Kinesis, with checkpoints in DynamoDB.

Kinesis does not count a shard's records, and tells its end only to a reader who gets there. So a span is found by
reading it, its offsets count from where the group began, and its cursor holds the sequence numbers at its two ends.
"""

import datetime as dt
import json
import secrets
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import tenacity

from beam_rda.errors import ParameterError, StreamError, UnreachableError, suggest
from beam_rda.streams import aws
from beam_rda.streams.checkpoints import PREFIX, Checkpoints, group_of
from beam_rda.streams.packing import packed
from beam_rda.streams.paging import paged
from beam_rda.streams.servers import Server
from beam_rda.streams.shards import End, Mark, Record, Shards
from beam_rda.streams.transport import Messages, Span, Transport, how_to_reset

_SETTINGS = ("role", "consumer_arn", "compression", "create_tables", "create_streams")
TURN_BYTES = 128 << 20
_REPLY_BYTES = 10 << 20
_PUT_RECORDS, _PUT_BYTES, _KEY_BYTES = 500, 5 << 20, 16
Place = dict[str, Any]
"""`count` of records read since the one numbered `origin`, the last one's `sequence`, the `time` up to which the shard
has been read, and whether it is `finished`. A group that began at the end has that time as `since`."""


class Kinesis(Transport):
    counts = False

    def __init__(self, server: Server) -> None:
        parts = urlsplit(server.url)
        self.settings = dict(parse_qsl(parts.query))
        for name in self.settings.keys() - {*_SETTINGS}:
            raise ParameterError(f"A kinesis:// URL has no setting {name!r}.{suggest(name, _SETTINGS)}")
        self.compression = self.settings.get("compression", "").lower() or None
        if self.compression not in (None, "gzip", "snappy"):
            raise ParameterError("The compression of Kinesis records is gzip or snappy.")
        with aws.explained():  # checkpoints stay in the reader's own account
            self.client = aws.client("kinesis", parts.netloc, self.settings.get("role"))
            self.database = aws.client("dynamodb", parts.netloc)
        self._tables: dict[str, Checkpoints] = {}
        self._reader = Shards(self.client, self.settings.get("consumer_arn"), self.compression)
        self._ahead: dict[str, dict[str, tuple[Mark, list[Record]]]] = {}
        """For each stream and shard, what the last look found."""

    def _may(self, setting: str) -> bool:
        return self.settings.get(setting, "yes").lower() in ("yes", "true")

    def _checkpoints(self, group: str) -> Checkpoints:
        if group not in self._tables:
            self._tables[group] = Checkpoints(self.database, group, self._may("create_tables"))
        return self._tables[group]

    def _summary(self, stream: str) -> dict[str, Any]:
        while True:
            with aws.explained():
                with aws.unless(*["ResourceNotFoundException"] * self._may("create_streams")):
                    summary = self.client.describe_stream_summary(StreamName=stream)["StreamDescriptionSummary"]
                    if summary["StreamStatus"] in ("ACTIVE", "UPDATING"):
                        return summary
                    time.sleep(0.2)
                    continue
                with aws.unless("ResourceInUseException"):
                    self.client.create_stream(StreamName=stream, ShardCount=1)

    def _key(self, stream: str) -> tuple[str, int]:
        """What tells this stream from an earlier one, and its retention in seconds."""
        summary = self._summary(stream)
        return f"{stream}@{summary['StreamCreationTimestamp'].timestamp():.3f}", summary["RetentionPeriodHours"] * 3600

    def _parents(self, stream: str) -> dict[str, set[str | None]]:
        """Of each shard that has not expired. A token may not be sent beside the stream's name."""
        pages = [self.client.list_shards(StreamName=stream)]
        while token := pages[-1].get("NextToken"):
            pages.append(self.client.list_shards(NextToken=token))
        shards = (shard for page in pages for shard in page["Shards"])
        return {each["ShardId"]: {each.get("ParentShardId"), each.get("AdjacentParentShardId")} for each in shards}

    def exists(self, stream: str) -> bool:
        with aws.explained(), aws.unless("ResourceNotFoundException"):
            return bool(self.client.describe_stream_summary(StreamName=stream))
        return False

    def partitions(self, stream: str) -> list[Span]:
        return self.unread(stream, None, "earliest")

    def positions(self, stream: str, group: str) -> dict[str, int]:
        with aws.explained():
            return {
                shard: place["count"] for shard, place in self._checkpoints(group).read(self._key(stream)[0]).items()
            }

    def lag(self, stream: str, group: str) -> int:
        return sum(span.end - span.start for span in self.unread(stream, group, "earliest"))

    def unread(self, stream: str, group: str | None, reset: str, reached: Mapping[str, Span] = {}) -> list[Span]:
        """A shard comes after its parents, and those that have waited longest come first."""
        (key, retention), spans, now, room = self._key(stream), list[Span](), time.time(), TURN_BYTES
        self._ahead[stream] = {}
        with aws.explained():
            known = self._checkpoints(group).read(key) if group else {n: _places(s)[1] for n, s in reached.items()}
            parents, first = self._parents(stream), _first_place(known, now if reset == "latest" else None)
            waiting = {name: place for name in parents if not (place := known.get(name, first)).get("finished")}
            unfinished, share = set(waiting), max(_REPLY_BYTES, room // max(1, len(waiting)))
            while ready := [name for name in waiting if unfinished.isdisjoint(parents[name])]:
                if room <= 0:
                    spans[-1] = spans[-1]._replace(is_cut=True)
                    break
                name = min(ready, key=lambda name: (known.get(name, {}).get("time", 0), name))
                start = waiting.pop(name)
                _check_retained(stream, name, start, retention, group)
                is_closed = any(name in each for each in parents.values())
                span, size = self._scanned(Span(stream, name, key, 0, 0), start, is_closed, min(share, room), now)
                spans.append(span)
                room -= size
                if is_finished := (end := _places(span)[1]).get("finished"):
                    unfinished.remove(name)
                if group and span.start == span.end and (is_finished or now - start.get("time", now) > 3600):
                    self._checkpoints(group).write(key, name, end)
        return spans

    def _scanned(self, span: Span, start: Place, is_closed: bool, room: int, now: float) -> tuple[Span, int]:
        """What the span's shard has from `start` on, and its size."""
        records, size, more = list[Record](), 0, Place()
        for each in [End(False)] if start.get("since") == now else self._reader.records(span, _mark(start), is_closed):
            if isinstance(each, End):
                more = {"time": now} | ({"finished": True} if each.is_closed else {})
                break
            records.append(each)
            size += each.size()
            if size >= room or each.micros > (now + 1) * 1e6:
                break
        self._ahead.setdefault(span.stream, {})[span.partition] = _mark(start), records
        return _through(span, start, records, more)._replace(is_cut=size >= room), size

    def _records(self, span: Span) -> Iterator[Record]:
        """From memory, if this process found the span."""
        start, end = _places(span)
        mark, ahead = self._ahead.get(span.stream, {}).get(span.partition, (None, []))
        is_here = mark == _mark(start) and any(record.sequence == end["sequence"] for record in reversed(ahead))
        with aws.explained():
            for each in ahead if is_here else self._reader.records(span, _mark(start)):
                if isinstance(each, Record):
                    yield each
                    if each.sequence == end["sequence"]:
                        return

    def divided(self, span: Span, count: int) -> list[Span]:
        return [span] * (span.start < span.end)

    def shortened(self, span: Span, end: int) -> Span:
        """An aggregate is not cut."""
        if end >= span.end:
            return span
        records, count = list[Record](), span.start
        for record in self._records(span):
            if count >= end:
                break
            records.append(record)
            count += len(record.payloads)
        return _through(span, _places(span)[0], records, {})

    def fetch(self, span: Span, size: int) -> Iterator[Messages]:
        offset = span.start
        for page in paged(self._records(span) if span.start < span.end else (), size, Record.size):
            if payloads := [payload for record in page for payload in record.payloads]:
                micros = [record.micros for record in page for _ in record.payloads]
                yield Messages(payloads, list(range(offset, offset := offset + len(payloads))), micros)
        if offset != span.end:
            raise StreamError(f"Records of {span.source} were deleted while they were read.")

    def commit(self, group: str, spans: Sequence[Span]) -> None:
        with aws.explained():
            for span in spans:
                self._checkpoints(group).write(span.identity.partition("#")[0], span.partition, _places(span)[1])

    def reset(self, stream: str, group: str, latest: bool) -> None:
        key, place = self._key(stream)[0], _first_place({}, time.time() if latest else None)
        with aws.explained():
            for shard in {*self._checkpoints(group).read(key), *self._parents(stream)}:
                self._checkpoints(group).write(key, shard, place)

    def publish(self, stream: str, payloads: Sequence[bytes]) -> None:
        waiting, size = list[bytes](), 0
        for data in (packed(payload, self.compression) for payload in payloads):
            if len(waiting) == _PUT_RECORDS or (waiting and size + len(data) + _KEY_BYTES > _PUT_BYTES):
                self._put(stream, waiting)
                waiting, size = [], 0
            waiting.append(data)
            size += len(data) + _KEY_BYTES
        if waiting:
            self._put(stream, waiting)

    def _put(self, stream: str, waiting: list[bytes]) -> None:
        """The reply is a success even if records were refused. Only those are sent again, perhaps to another shard."""

        def is_left() -> bool:
            key = secrets.token_hex(_KEY_BYTES // 2)
            with aws.unless("ResourceNotFoundException"):
                records = [{"Data": data, "PartitionKey": key} for data in waiting]
                results = self.client.put_records(StreamName=stream, Records=records)["Records"]
                waiting[:] = [data for data, result in zip(waiting, results, strict=True) if "ErrorCode" in result]
                return bool(waiting)
            self.create(stream)  # only now, since an account may describe its streams just 20 times a second
            return True

        patiently = tenacity.Retrying(
            retry=tenacity.retry_if_result(bool),
            wait=tenacity.wait_random_exponential(0.1, 2),
            stop=tenacity.stop_after_delay(120),
            retry_error_callback=lambda _: True,
        )
        with aws.explained():
            if patiently(is_left):
                raise UnreachableError(f"Kinesis has kept refusing {len(waiting):,} records for {stream!r}.")

    def claim(self, stream: str, group: str, stay: bool = False) -> AbstractContextManager[None]:
        with aws.explained():
            return self._checkpoints(group).lease(self._key(stream)[0])

    def largest(self, stream: str) -> int:
        """What does not compress grows a little."""
        limit = self._summary(stream).get("MaxRecordSizeInKiB", 1024) * 1024
        return limit - _KEY_BYTES - (limit // 100 if self.compression else 0)

    def create(self, stream: str, retention: dt.timedelta | None = None) -> None:
        self._summary(stream)

    def delete(self, stream: str) -> None:
        with aws.explained():
            self.client.delete_stream(StreamName=stream)

    def streams(self) -> dict[str, list[str]]:
        with aws.explained():
            names: list[str] = []
            page: dict[str, Any] = {"HasMoreStreams": True}
            while page["HasMoreStreams"]:
                page = self.client.list_streams(**{"ExclusiveStartStreamName": names[-1]} if names else {})
                names += page["StreamNames"]
            tables = self.database.get_paginator("list_tables").paginate().search("TableNames")
            groups = [group_of(table) for table in tables if table.startswith(PREFIX)]
            keys = {name: self._key(name)[0] for name in names}
            return {
                name: [group for group in groups if self._checkpoints(group).read(key)] for name, key in keys.items()
            }


def _places(span: Span) -> list[Place]:
    """At its start and at its end."""
    return json.loads(span.cursor)


def _mark(place: Place) -> Mark:
    return Mark(place.get("sequence"), place.get("since"))


def _first_place(known: Mapping[str, Place], since: float | None) -> Place:
    """In a shard that is new to a group. All that it holds came after the group's last `time` in its parents."""
    if not known:
        return {"count": 0} | ({"since": since, "time": since} if since else {})
    marks = {name: [place[name] for place in known.values() if name in place] for name in ("since", "time")}
    return {"count": 0} | {name: max(values) for name, values in marks.items() if values}


def _through(span: Span, start: Place, records: list[Record], more: Place) -> Span:
    end = start | {"count": start["count"] + sum(len(record.payloads) for record in records)}
    if records:
        end = (
            {"origin": records[0].sequence} | end | {"sequence": records[-1].sequence, "time": records[-1].micros / 1e6}
        )
    identity = f"{span.identity.partition('#')[0]}#{end.get('origin', '')}"
    return span._replace(
        identity=identity, start=start["count"], end=end["count"], cursor=json.dumps([start, end | more])
    )


def _check_retained(stream: str, shard: str, place: Place, retention: int, group: str | None) -> None:
    """Kinesis would silently go on from its oldest record."""
    if (hours := (time.time() - retention - place.get("time", time.time())) / 3600) > 0:
        raise StreamError(
            f"What came to {stream}/{shard} in the {hours:,.1f} hours after it was last read is deleted. "
            f"{how_to_reset(stream, group)}".strip()
        )
