"""What holds for every transport."""

import datetime as dt
import json
import secrets
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import AsyncMock

import pytest
import servers
from servers.recipes import PASSWORD, USER
from services import address, each_of
from support import column, command

import beam_rda as rda
from beam_rda.errors import UnreachableError
from beam_rda.streams import kafka
from beam_rda.streams.embedded import EmbeddedLog
from beam_rda.streams.jetstream import JetStream


def payloads(broker, span, size=1 << 20):
    return [payload for messages in broker.read(span, size) for payload in messages.payloads]


def test_a_stream_exists_from_first_use(broker, name):
    assert not broker.exists(name)
    [span] = broker.partitions(name)
    assert (span.start, span.end, broker.positions(name, "g"), payloads(broker, span)) == (0, 0, {}, [])
    assert (broker.exists(name), broker.streams()[name]) == (True, [])


@pytest.mark.parametrize("size", [1, 1000, 1 << 20])
def test_any_range_comes_back_exactly_and_in_order(broker, name, size):
    given = [b"", b"\xff\0\n", b"x" * 5000, *(b"%d" % n for n in range(97))]
    before = time.time()
    broker.publish(name, given[:50])
    broker.publish(name, given[50:])
    [span] = broker.partitions(name)
    every = list(broker.read(span, size))
    assert [offset for messages in every for offset in messages.offsets] == list(range(100))
    assert all(before - 1 < micros / 1e6 < time.time() + 1 for messages in every for micros in messages.micros)
    assert payloads(broker, span, size) == given
    broker.commit("g", [broker.shortened(span, 2)])
    parts = broker.divided(broker.shortened(*broker.unread(name, "g", "earliest"), 71), 30)
    assert [each for part in parts for each in payloads(broker, part, size)] == given[2:71]


def test_each_group_has_its_position(broker, name):
    broker.publish(name, [b"a", b"b", b"c"])
    [span] = broker.unread(name, "one", "earliest")
    broker.commit("one", [broker.shortened(span, 2)])
    with broker.claim(name, "two é"):
        broker.commit("two é", [span])
    assert [payloads(broker, *broker.unread(name, group, "earliest")) for group in ("one", "two é")] == [[b"c"], []]
    assert (broker.lag(name, "one"), sorted(broker.streams()[name])) == (1, ["one", "two é"])
    assert [span.end - span.start for span in broker.unread(name, "new", "latest")] == [0]


def test_a_group_is_reset_to_either_end(broker, name):
    broker.publish(name, [b"a"])
    broker.reset(name, "g", latest=True)
    broker.publish(name, [b"b"])
    assert payloads(broker, *broker.unread(name, "g", "earliest")) == [b"b"]
    broker.reset(name, "g", latest=False)
    assert payloads(broker, *broker.unread(name, "g", "latest")) == [b"a", b"b"]


@pytest.mark.parametrize("broker", each_of("(embedded)", "nats", "kafka"), indirect=True)
def test_a_span_whose_end_the_broker_has_lost_is_an_error(broker, name):
    broker.publish(name, [b"a", b"b"])
    [span] = broker.partitions(name)
    with pytest.raises(rda.StreamError, match=f"has lost the end of {name}/0, from offset 2"):
        payloads(broker, span._replace(start=3, end=5))


def test_the_largest_message_passes(broker, name):
    big = b"x" * min(broker.largest(name), 4 << 20)
    broker.publish(name, [b"a", big, big, b"b"])
    assert payloads(broker, *broker.partitions(name), size=1000) == [b"a", big, big, b"b"]


def test_a_stream_that_is_made_again_is_another(broker, name):
    broker.publish(name, [b"a"])
    [old] = broker.partitions(name)
    broker.commit("g", [old])
    broker.delete(name)
    time.sleep(0.5 if broker.counts else 1.1)  # Kinesis tells the time of creation in seconds
    broker.publish(name, [b"b"])
    [new] = broker.unread(name, "g", "earliest")
    assert (new.identity != old.identity, payloads(broker, new)) == (True, [b"b"])
    if isinstance(broker, EmbeddedLog):
        with pytest.raises(rda.StreamError, match="was deleted while it was read"):
            payloads(broker, old)


def test_many_writers_at_once(broker, name):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: broker.publish(name, [b"%d" % (n * 6000 + at) for at in range(6000)]), range(4)))
    assert sorted(map(int, payloads(broker, *broker.partitions(name)))) == list(range(24_000))


def expire_all_but_the_last(broker, name):
    """Of five messages, as retention would."""
    if isinstance(broker, EmbeddedLog):
        time.sleep(1.1)
    broker.publish(name, [b"last"])
    if isinstance(broker, JetStream):
        broker._run(lambda js: js.purge_stream(f"rda_{name.replace('.', '~')}", seq=5))
    elif not isinstance(broker, EmbeddedLog):
        broker._asked(lambda: broker._admin.delete_records([kafka.kafka.TopicPartition(name, 0, 4)]))


@pytest.mark.parametrize("broker", each_of("(embedded)", "nats", "kafka"), indirect=True)
def test_a_position_that_retention_has_passed_says_how_much_is_gone(broker, name):
    broker.create(name, dt.timedelta(seconds=1) if isinstance(broker, EmbeddedLog) else None)
    broker.publish(name, [b"a"])
    assert column("raw", rda.ReadStream(name, "g")) == ["a"]
    broker.publish(name, [b"b", b"c", b"d"])
    [planned] = broker.unread(name, "g", "earliest")
    expire_all_but_the_last(broker, name)
    for read in (lambda: column("raw", rda.ReadStream(name, "g")), lambda: payloads(broker, planned)):
        with pytest.raises(rda.StreamError, match=f"3 messages of {name}/0, from offset 1, were deleted before"):
            read()
    assert command("streams", "reset", name, "--group", "g").returncode == 0
    assert column("raw", rda.ReadStream(name, "g")) == ["last"]


@pytest.mark.kafka
@pytest.mark.parametrize("broker", ["kafka"], indirect=True)
def test_kafkas_own_clients_partitions_and_transactions(broker, name):
    config = {"bootstrap.servers": address("kafka"), "log_level": 0}
    broker._asked(lambda: broker._admin.create_topics([kafka.admin.NewTopic(name, 3)]))
    producer = kafka.kafka.Producer(config | {"transactional.id": name})
    producer.init_transactions()
    for n in range(6):
        producer.begin_transaction()
        producer.produce(name, json.dumps({"n": n}), partition=n % 3)
        producer.flush()
        producer.abort_transaction() if n in (1, 5) else producer.commit_transaction()
    while sum(span.end for span in broker.partitions(name)) < 12:  # each transaction ends with a marker
        time.sleep(0.05)
    assert column("n", rda.ReadStream(name, name), rda.WriteStream(f"{name}.out")) == [0, 3, 4, 2]
    consumer = kafka.kafka.Consumer(config | {"group.id": name})
    assert [each.offset for each in consumer.committed([kafka.kafka.TopicPartition(name, n) for n in range(3)])] == [
        4
    ] * 3
    consumer.assign([kafka.kafka.TopicPartition(f"{name}.out", 0, 0)])
    assert [each.value() for each in consumer.consume(2, 10)] == [b'{"n":0}', b'{"n":3}']
    consumer.close()


@pytest.mark.kafka
@pytest.mark.parametrize("broker", ["kafka"], indirect=True)
def test_a_topic_with_a_small_limit_and_a_time_in_the_wrong_unit(broker, name):
    config = {"max.message.bytes": "5000", "message.timestamp.after.max.ms": str(2**63 - 1)}
    broker._asked(lambda: broker._admin.create_topics([kafka.admin.NewTopic(name, 1, config=config)]))
    broker.publish(name, given := [secrets.token_hex(50).encode() for _ in range(500)])
    producer = kafka.kafka.Producer({"bootstrap.servers": address("kafka"), "log_level": 0})
    producer.produce(name, None, timestamp=time.time_ns())
    producer.flush()
    assert column("raw", rda.ReadStream(name, "-")) == [*map(bytes.decode, given), ""]


@pytest.mark.nats
@pytest.mark.parametrize("broker", ["nats"], indirect=True)
def test_a_stream_that_deletes_what_it_delivers_is_not_read(broker, name):
    async def make(js):
        await js.add_stream(name=name.replace(".", "_"), subjects=[name], retention="interest")
        await js.add_consumer(name.replace(".", "_"), durable_name="theirs")

    broker._run(make)
    broker.publish(name, [b"a"])
    with pytest.raises(rda.StreamError, match="deletes messages as they are delivered"):
        column("raw", rda.ReadStream(name))


@pytest.mark.nats
@pytest.mark.parametrize("broker", ["nats"], indirect=True)
def test_a_consumer_with_a_limit_on_pulls_or_on_a_replica_that_is_behind(broker, name, monkeypatch):
    from nats.js.api import ConsumerConfig

    as_dict = ConsumerConfig.as_dict
    monkeypatch.setattr(ConsumerConfig, "as_dict", lambda config: as_dict(config) | {"max_batch": 2})
    broker.publish(name, [b"a", b"b", b"c"])
    assert payloads(broker, *broker.partitions(name)) == [b"a", b"b", b"c"]
    monkeypatch.setattr(broker, "_pull", AsyncMock(return_value=[]))
    with pytest.raises(UnreachableError, match="is behind"):
        payloads(broker, *broker.partitions(name))


@pytest.mark.nats
@pytest.mark.parametrize("broker", ["nats"], indirect=True)
def test_a_subject_of_someone_elses_jetstream_stream(broker, name):
    async def fill(js):
        await js.add_stream(name=name.replace(".", "_"), subjects=[f"{name}.*"])
        for n in range(6):
            await js.publish(f"{name}.{'ab'[n % 2]}", b"%d" % n, headers={"any": "header"})

    broker._run(fill)
    assert [column("raw", rda.ReadStream(f"{name}.a", "g")) for _ in range(2)] == [["0", "2", "4"], []]


@pytest.mark.parametrize("kind", each_of("nats", "kafka"))
def test_tls_is_verified_and_credentials_are_checked_and_never_shown(kind, name, monkeypatch):
    server, port = ("nats_tls", "main") if kind == "nats" else ("kafka", "tls")
    place = address(server, port)

    def refused(url, cause):
        with pytest.raises(rda.StreamError, match=cause) as raised:
            rda.run(rda.Empty(), rda.WriteStream(name), streams=url)
        assert PASSWORD not in str(raised.value)

    refused(f"{kind}+tls://{USER}:{PASSWORD}@{place}", "certificate verify failed")
    monkeypatch.setenv("RDA_STREAMS_CA", f"{servers.running(server)['folder']}/cert.pem")
    refused(f"{kind}+tls://{USER}:{PASSWORD}@{place.replace('127.0.0.1', 'localhost')}", "certificate verify failed")
    refused(f"{kind}+tls://{USER}:{PASSWORD}x@{place}", "Authorization Violation|Invalid username or password")
    if kind == "nats":
        refused(f"nats+tls://{USER}:{PASSWORD}@{address('nats')}", "secure connection")
    url = f"{kind}+tls://{USER}:{PASSWORD}@{place}"
    rda.run(rda.Empty(), rda.AddRow(a=1), rda.WriteStream(name), streams=url)
    assert rda.collect(rda.ReadStream(name), streams=url)["a"].tolist() == [1]


@pytest.mark.parametrize("kind", ["nats", "kafka"])
def test_a_broker_that_is_not_there_is_named(kind, monkeypatch):
    monkeypatch.setattr(kafka, "PATIENCE_SECONDS", 1)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"{kind}://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(rda.StreamError, match=f"{url}: "):
            rda.run(rda.ReadStream("a"), streams=url)
