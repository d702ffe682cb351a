"""Streams as NATS subjects, kept by JetStream. Positions and claims are in two of its key-value buckets."""

import asyncio
import base64
import datetime as dt
import math
import re
import ssl
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import Any

import orjson
import polars as pl
from fsspec.asyn import get_loop

from beam_rda.errors import StreamError, UnreachableError, import_extra
from beam_rda.streams.leases import leased
from beam_rda.streams.servers import Server
from beam_rda.streams.transport import NAME, Messages, Span, Transport

nats, api, js_errors = (import_extra(name, "nats") for name in ("nats", "nats.js.api", "nats.js.errors"))

PATIENCE_SECONDS = 10
_POSITIONS, _CLAIMS = "rda_positions_v1", "rda_claims"
_CLAIM_SECONDS = 6
_IN_FLIGHT, _IN_FLIGHT_BYTES = 4000, 16 << 20
"""By default the server drops what passes 10,000 messages waiting for one stream, or 64 MB waiting for one client."""
_PASSING = (
    *(OSError, nats.errors.ConnectionClosedError, nats.errors.NoServersError, nats.errors.StaleConnectionError),
    js_errors.ServiceUnavailableError,
)


class JetStream(Transport):
    def __init__(self, server: Server) -> None:
        self.server, self._client, self._connecting = server, None, asyncio.Lock()
        self._buckets: dict[str, Any] = {}

    def _run(self, work: Callable[..., Awaitable[Any]], *arguments: Any) -> Any:
        """`work` gets the JetStream context first."""

        async def connected() -> Any:
            async with self._connecting:
                if self._client is None or not self._client.is_connected:
                    self._client, self._buckets = await self._connect(), {}
            return await work(self._client.jetstream(timeout=PATIENCE_SECONDS), *arguments)

        try:
            return asyncio.run_coroutine_threadsafe(connected(), get_loop()).result()
        except (nats.errors.Error, OSError) as error:
            kind = (
                UnreachableError if isinstance(error, _PASSING) and not isinstance(error, ssl.SSLError) else StreamError
            )
            raise kind(f"{self.server.url}: {str(error) or 'the server does not answer'}") from None

    async def _connect(self) -> Any:
        setting, context = self.server.setting, None
        if self.server.scheme.endswith("+tls"):
            context = ssl.create_default_context(cafile=setting("CA"))
            if certificate := setting("CERT"):
                context.load_cert_chain(certificate, setting("KEY"))

        async def noted(error: Exception) -> None:
            """The client would log it, and then say only that no server answers."""
            if isinstance(error, ssl.SSLError) or "Authorization" in str(error):
                raise error

        client = nats.NATS()
        await client.connect(
            [f"{'tls' if context else 'nats'}://{host}" for host in self.server.hosts],
            tls=context,
            user=setting("USER"),
            password=setting("PASSWORD"),
            token=setting("TOKEN"),
            user_credentials=setting("CREDS"),
            allow_reconnect=False,
            max_reconnect_attempts=1,
            reconnect_time_wait=0.1,
            error_cb=noted,
            name="beam_rda",
        )
        return client

    async def _info(self, js: Any, stream: str, retention: dt.timedelta | None = None) -> Any:
        """Of whichever JetStream stream takes the subject."""
        try:
            return await js.stream_info(await js.find_stream_name_by_subject(stream))
        except js_errors.NotFoundError:
            age = retention and retention.total_seconds()
            return await js.add_stream(name=f"rda_{stream.replace('.', '~')}", subjects=[stream], max_age=age)

    async def _bucket(self, js: Any, name: str) -> Any:
        if name not in self._buckets:
            try:
                self._buckets[name] = await js.key_value(name)
            except js_errors.BucketNotFoundError:
                self._buckets[name] = await js.create_key_value(bucket=name, ttl=_CLAIM_SECONDS * (name == _CLAIMS))
        return self._buckets[name]

    def exists(self, stream: str) -> bool:
        async def is_taken(js: Any) -> bool:
            with suppress(js_errors.NotFoundError):
                return bool(await js.find_stream_name_by_subject(stream))
            return False

        return self._run(is_taken)

    def partitions(self, stream: str) -> list[Span]:
        info = self._run(self._info, stream)
        return [Span(stream, "0", _identity(info), max(0, info.state.first_seq - 1), info.state.last_seq)]

    def positions(self, stream: str, group: str) -> dict[str, int]:
        async def stored(js: Any) -> dict[str, int]:
            with suppress(js_errors.KeyNotFoundError):
                found = orjson.loads((await (await self._bucket(js, _POSITIONS)).get(_key(stream, group))).value)
                return {"0": found["next"]} if found["identity"] == _identity(await self._info(js, stream)) else {}
            return {}

        return self._run(stored)

    def fetch(self, span: Span, size: int) -> Iterator[Messages]:
        async def consumer(js: Any) -> Any:
            config = (await self._info(js, span.stream)).config
            if config.retention != api.RetentionPolicy.LIMITS:
                raise StreamError(
                    f"The JetStream stream {config.name!r} deletes messages as they are delivered, so a run that "
                    "fails would lose them. Read from a stream whose retention is 'limits'."
                )
            return await js.add_consumer(
                config.name,
                deliver_policy=api.DeliverPolicy.BY_START_SEQUENCE,
                opt_start_seq=span.start + 1,
                ack_policy=api.AckPolicy.NONE,
                filter_subject=span.stream,
                inactive_threshold=3600,
                mem_storage=True,
            )

        info, reached, delivered = self._run(consumer), span.start, 0
        try:
            while reached < span.end:
                found = self._run(self._pull, info, span.end - reached, min(size, _IN_FLIGHT_BYTES))
                if not found:
                    if self._run(_next_offset, info, reached) < span.end:
                        raise UnreachableError(f"{self.server.url}: a replica of {span.stream!r} is behind.")
                    return
                facts = _facts([message.reply for message in found])
                delivered, reached = delivered + len(found), facts["sequence"][-1]
                if facts["delivery"][-1] != delivered:
                    raise UnreachableError(f"{self.server.url}: messages went astray on their way from the server.")
                facts = facts.filter(pl.col("sequence") <= span.end)
                if facts.height:
                    payloads = [message.data for message in found[: facts.height]]
                    yield Messages(payloads, (facts["sequence"] - 1).to_list(), (facts["nanos"] // 1000).to_list())
        finally:
            with suppress(StreamError):
                self._run(lambda js: js.delete_consumer(info.stream_name, info.name))

    async def _pull(self, js: Any, consumer: Any, count: int, size: int) -> list[Any]:
        """Up to so many messages, and at least one if there is any. The client's own `fetch` is slower."""
        for room in (size, size + js._nc.max_payload * 2):
            request = orjson.dumps({"batch": count, "max_bytes": room, "no_wait": True})
            subject = f"$JS.API.CONSUMER.MSG.NEXT.{consumer.stream_name}.{consumer.name}"
            found = await _replies(js._nc, subject, [request], count)
            status = {} if found[-1].reply else found.pop().headers
            cause = status.get("Description", "")
            if most := re.search(r"Exceeded MaxRequestBatch of (\d+)", cause):
                return await self._pull(js, consumer, int(most[1]), size)
            if status and status["Status"] not in ("404", "408") and not re.search("MaxBytes|Batch Completed", cause):
                raise UnreachableError(f"{self.server.url}: {cause or status['Status']}")
            if found or "MaxBytes" not in cause:
                break
        return found

    def commit(self, group: str, spans: Sequence[Span]) -> None:
        async def put(js: Any, span: Span) -> None:
            value = orjson.dumps({"identity": span.identity, "next": span.end})
            await (await self._bucket(js, _POSITIONS)).put(_key(span.stream, group), value)

        self._run(put, spans[0])

    def publish(self, stream: str, payloads: Sequence[bytes]) -> None:
        async def send(js: Any, some: Sequence[bytes]) -> None:
            for reply in await _replies(js._nc, stream, some, len(some)):
                if not reply.data or b'"error":' in reply.data:
                    error = orjson.loads(reply.data)["error"] if reply.data else {"description": "no stream answers"}
                    kind = UnreachableError if error.get("code", 429) == 429 else StreamError
                    raise kind(f"{self.server.url}: a message for {stream!r} was refused: {error['description']}.")

        self.create(stream)
        step = max(1, min(_IN_FLIGHT, _IN_FLIGHT_BYTES // max(map(len, [b"x", *payloads]))))
        for start in range(0, len(payloads), step):
            self._run(send, payloads[start : start + step])

    def claim(self, stream: str, group: str, stay: bool = False) -> AbstractContextManager[None]:
        key, revisions = _key(stream, group), list[int]()

        async def hold(js: Any, owner: str) -> bool:
            bucket = await self._bucket(js, _CLAIMS)
            with suppress(js_errors.KeyWrongLastSequenceError):
                last, value = revisions[-1:], owner.encode()
                revisions[:] = [await (bucket.update(key, value, *last) if last else bucket.create(key, value))]
                return True
            revisions.clear()
            return False

        async def release(js: Any, owner: str) -> None:
            for revision in revisions:
                await (await self._bucket(js, _CLAIMS)).delete(key, last=revision)

        return leased(partial(self._run, hold), partial(self._run, release), _CLAIM_SECONDS)

    def largest(self, stream: str) -> int:
        async def limit(js: Any) -> int:
            own = (await self._info(js, stream)).config.max_msg_size or 0
            return min(js._nc.max_payload, own) if own > 0 else js._nc.max_payload

        return self._run(limit)

    def create(self, stream: str, retention: dt.timedelta | None = None) -> None:
        self._run(self._info, stream, retention)

    def delete(self, stream: str) -> None:
        config = self._run(self._info, stream).config
        if config.subjects != [stream]:
            raise StreamError(f"{stream!r} is one of several subjects of the JetStream stream {config.name!r}.")
        self._run(lambda js: js.delete_stream(config.name))

    def streams(self) -> dict[str, list[str]]:
        async def listed(js: Any) -> dict[str, list[str]]:
            found: dict[str, list[str]] = {}
            seen = 0
            while page := await js.streams_info(offset=seen):
                seen += len(page)
                found |= {name: [] for each in page for name in each.config.subjects or [] if NAME.fullmatch(name)}
            with suppress(js_errors.NoKeysError):
                for key in await (await self._bucket(js, _POSITIONS)).keys():
                    stream, group = (base64.urlsafe_b64decode(part).decode() for part in key.split("."))
                    found.get(stream, []).append(group)
            return found

        return self._run(listed)


async def _replies(client: Any, subject: str, payloads: Sequence[bytes], count: int) -> list[Any]:
    """Send these, and wait for so many replies, or for one that is only a status."""
    found: list[Any] = []
    done = asyncio.Event()

    async def heard(message: Any) -> None:
        found.append(message)
        if len(found) == count or not (message.data or message.reply):
            done.set()

    inbox = await client.subscribe(
        client.new_inbox(), cb=heard, pending_msgs_limit=1 << 24, pending_bytes_limit=1 << 31
    )
    try:
        for payload in payloads:
            await client.publish(subject, payload, inbox.subject)
        quiet = 0.0
        while not done.is_set():
            before = len(found)
            with suppress(TimeoutError):
                await asyncio.wait_for(done.wait(), 0.25)
            quiet = 0 if len(found) > before else quiet + 0.25
            if not done.is_set() and (quiet >= PATIENCE_SECONDS or not client.is_connected):
                raise TimeoutError
    finally:
        with suppress(nats.errors.Error):
            await inbox.unsubscribe()
    return found


async def _next_offset(js: Any, consumer: Any, start: int) -> float:
    """Of the subject's next message, as the stream's leader has it. A consumer may live on any replica."""
    with suppress(js_errors.NotFoundError):
        return (await js.get_msg(consumer.stream_name, start + 1, consumer.config.filter_subject, next=True)).seq - 1
    return math.inf


def _facts(replies: list[str]) -> pl.DataFrame:
    """What the subjects for acknowledging say. The longer form has a domain and an account before the rest."""
    first, tokens = 5 if replies[0].count(".") == 8 else 7, pl.Series(replies).str.split(".")
    return pl.DataFrame(
        {name: tokens.list.get(at).cast(pl.Int64) for at, name in enumerate(("sequence", "delivery", "nanos"), first)}
    )


def _identity(info: Any) -> str:
    return info.created.isoformat()


def _key(stream: str, group: str) -> str:
    return ".".join(base64.urlsafe_b64encode(name.encode()).decode() for name in (stream, group))
