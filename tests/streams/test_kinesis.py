"""What only Kinesis has. Throttling, expiry, roles and fan-out are staged, since the emulator has none."""

import gzip
import hashlib
import http.server
import threading
import time
from pathlib import Path
from unittest.mock import Mock

import pyarrow as pa
import pytest
from botocore.awsrequest import AWSResponse
from botocore.exceptions import ClientError
from support import column
from urllib3.exceptions import ProtocolError

import beam_rda as rda
from beam_rda.errors import UnreachableError
from beam_rda.streams import kinesis, shards
from beam_rda.streams.connecting import broker_at, connect

pytestmark = [pytest.mark.kinesis, pytest.mark.parametrize("broker", ["kinesis"], indirect=True)]


def read(name, group="g", reset="earliest"):
    return column("raw", rda.ReadStream(name, group, reset, schema={"raw": str}))


def age(broker, name, hours):
    table, key = broker._checkpoints("g"), broker._key(name)[0]
    for shard, place in table.read(key).items():
        table.write(key, shard, place | {"time": time.time() - hours * 3600})


def test_parents_are_read_before_their_children_through_a_split_and_a_merge(broker, name, monkeypatch):
    client, shard = broker.client, "shardId-00000000000{}".format
    broker.publish(name, [b"a"])
    assert read(name) == ["a"]
    broker.publish(name, [b"b"])
    client.split_shard(StreamName=name, ShardToSplit=shard(0), NewStartingHashKey=str(2**127))
    time.sleep(1.2)  # the emulator starts a child a second later
    broker.publish(name, [b"c"])
    assert read(name) == ["b", "c"]
    client.merge_shards(StreamName=name, ShardToMerge=shard(1), AdjacentShardToMerge=shard(2))
    time.sleep(1.2)
    broker.publish(name, [b"d"])
    assert (read(name), read(name), read(name, "other")) == (["d"], [], ["a", "b", "c", "d"])
    find = client.get_shard_iterator

    def found(ShardId, **given):
        """The emulator never answers if a shard has no record after the time."""
        is_past = "Timestamp" in given and ShardId != shard(3)
        return find(ShardId=ShardId, **{"StreamName": name, "ShardIteratorType": "LATEST"} if is_past else given)

    monkeypatch.setattr(client, "get_shard_iterator", found)
    assert read(name, "late", "latest") == []
    broker.publish(name, [b"e"])
    assert read(name, "late", "latest") == ["e"]


def test_a_parent_that_expired_unread_is_an_error_until_the_group_is_reset(broker, name, monkeypatch):
    broker.publish(name, [b"a"])
    assert read(name) == ["a"]
    age(broker, name, 30)
    broker.client.split_shard(StreamName=name, ShardToSplit="shardId-000000000000", NewStartingHashKey=str(2**127))
    time.sleep(1.2)
    broker.publish(name, [b"b"])
    listed = {"Shards": broker.client.list_shards(StreamName=name)["Shards"][1:]}
    monkeypatch.setattr(broker.client, "list_shards", lambda **_: listed)
    with pytest.raises(rda.StreamError, match="in the 6.0 hours after it was last read is deleted"):
        read(name)
    broker.reset(name, "g", latest=False)
    assert read(name) == ["b"]


def test_shards_share_a_turn_and_none_is_starved(broker, name, monkeypatch):
    monkeypatch.setattr(kinesis, "TURN_BYTES", 1)
    broker.client.create_stream(StreamName=name, ShardCount=2)
    broker.create(name)
    for data, key in zip("abcd", (0, 0, 2**127, 2**127), strict=True):
        broker.client.put_record(StreamName=name, Data=data, PartitionKey="k", ExplicitHashKey=str(key))
    assert [read(name) for _ in range(4)] == [["a"], ["c"], ["b"], ["d"]]


def test_empty_replies_are_passed_only_once_and_at_most_five_a_second(broker, name, monkeypatch):
    broker.publish(name, [b"a"])
    get, empty, pauses = broker.client.get_records, iter(range(6)), []

    def far_from_the_tip(ShardIterator):
        if next(empty, None) is None:
            return get(ShardIterator=ShardIterator)
        return {"Records": [], "NextShardIterator": ShardIterator, "MillisBehindLatest": 1000}

    monkeypatch.setattr(shards, "time", Mock(monotonic=lambda: sum(pauses), sleep=pauses.append))
    monkeypatch.setattr(broker.client, "get_records", far_from_the_tip)
    assert (read(name), pauses) == (["a"], [1, 0, 0])
    monkeypatch.setattr(broker.client, "get_shard_iterator", None)
    broker.publish(name, [b"b"])
    assert read(name) == ["b"]


def test_two_groups_in_one_run_each_get_their_own_records(broker, name):
    broker.publish(name, [b"a"])
    assert read(name, "late", "latest") == []
    broker.publish(name, [b"b"])
    [late], _ = broker.unread(name, "late", "latest"), broker.unread(name, "early", "earliest")
    assert [some.payloads for some in broker.read(late, 999)] == [[b"b"]]


def test_a_record_that_fills_a_request_goes_alone(broker, name, monkeypatch):
    monkeypatch.setattr(kinesis, "_PUT_BYTES", 20)
    broker.publish(name, [b"large one", b"a"])
    assert read(name) == ["large one", "a"]


def test_aggregates_and_compression(broker, name):
    body = b"\x0a\x01k" + b"".join(b"\x1a\x05\x08\x00\x1a\x01" + data for data in (b"x", b"y"))
    broker.publish(
        name,
        [
            b"\xf3\x89\x9a\xc2" + body + hashlib.md5(body).digest(),
            gzip.compress(b"z") + gzip.compress(b"Z"),
            pa.compress(b"w", "snappy", True),
        ],
    )
    url = "kinesis://us-east-1?compression=snappy"
    rda.run(rda.ReadStream(name), rda.WriteStream(f"{name}.on"), streams=url)
    assert rda.collect(rda.ReadStream(f"{name}.on"), streams=url)["raw"].tolist() == ["x", "y", "zZ", "w"]


def test_throttling_an_expired_iterator_and_a_put_that_fails_in_part(broker, name, monkeypatch):
    put, get, sizes, calls = broker.client.put_records, broker.client.get_records, [], []

    def half_refused(Records, **more):
        sizes.append(len(Records))
        taken = put(Records=Records[: (len(Records) + 1) // 2], **more)["Records"]
        return {
            "Records": taken + [{"ErrorCode": "ProvisionedThroughputExceededException"}] * (len(Records) - len(taken))
        }

    def expiring(**given):
        calls.append(given)
        if len(calls) == 2:
            raise ClientError({"Error": {"Code": "ExpiredIteratorException"}}, "GetRecords")
        return get(**given, Limit=3)

    def throttled(request, **_):
        broker.client.meta.events.unregister("before-send.kinesis.GetRecords", throttled)
        reply = AWSResponse(request.url, 400, {}, None)
        reply._content = b'{"__type": "ProvisionedThroughputExceededException"}'
        return reply

    broker.create(name)
    monkeypatch.setattr(broker.client, "put_records", half_refused)
    monkeypatch.setattr(broker.client, "get_records", expiring)
    broker.client.meta.events.register("before-send.kinesis.GetRecords", throttled)
    broker.publish(name, [b"%d" % n for n in range(7)])
    assert (read(name), sizes, len(calls) > 3) == ([*"0123456"], [7, 3, 1], True)


def test_a_backlog_is_taken_in_turns_and_a_lapsed_checkpoint_is_an_error(broker, name, monkeypatch):
    monkeypatch.setattr(kinesis, "TURN_BYTES", 400)
    broker.publish(name, [b"%d" % n for n in range(5)])
    rda.run(rda.ReadStream(name, "g"), rda.SaveFile("out/"))
    assert (column("raw", rda.LoadFile("out/")), len(list(Path("out").glob("*.parquet")))) == ([*"01234"], 3)
    age(broker, name, 26)
    with pytest.raises(rda.StreamError, match="in the 2.0 hours after it was last read is deleted"):
        read(name)


def test_enhanced_fan_out(broker, name, monkeypatch):
    broker.publish(name, [b"a", b"b"])
    fanned, asked = connect(broker_at("kinesis://us-east-1?consumer_arn=arn:consumer", "")), []
    shard = {"StreamName": name, "ShardId": "shardId-000000000000", "ShardIteratorType": "TRIM_HORIZON"}
    records = broker.client.get_records(ShardIterator=broker.client.get_shard_iterator(**shard)["ShardIterator"])[
        "Records"
    ]

    def subscribe(ConsumerARN, ShardId, StartingPosition):
        """Each subscription ends after one event."""
        asked.append((ConsumerARN, StartingPosition))
        event = {
            "Records": [records[len(asked) - 1]],
            "ContinuationSequenceNumber": "77",
            "MillisBehindLatest": 2 - len(asked),
        }
        return {"EventStream": (each for each in [{"SubscribeToShardEvent": event}])}

    monkeypatch.setattr(fanned.client, "subscribe_to_shard", subscribe)
    assert [some.payloads for some in fanned.read(*fanned.partitions(name), 999)] == [[b"a", b"b"]]
    assert asked[1] == ("arn:consumer", {"Type": "AFTER_SEQUENCE_NUMBER", "SequenceNumber": "77"})


@pytest.mark.parametrize(
    ("error", "cause"),
    [(ClientError({"Error": {"Code": "ResourceInUseException"}}, ""), "is not active"), (ProtocolError("cut"), "cut")],
)
def test_a_subscription_that_is_refused_or_cut_is_tried_again_later(broker, name, monkeypatch, error, cause):
    fanned = connect(broker_at("kinesis://us-east-1?consumer_arn=arn:consumer", ""))
    monkeypatch.setattr(shards, "PATIENCE_SECONDS", 0.5)
    monkeypatch.setattr(fanned.client, "subscribe_to_shard", Mock(side_effect=error))
    with pytest.raises(UnreachableError, match=cause):
        fanned.partitions(name)


def test_a_role_is_assumed(broker, name, monkeypatch):
    class Tokens(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response_only(200)
            self.end_headers()
            fields = {
                "AccessKeyId": "ASSUMED",
                "SecretAccessKey": "s",
                "SessionToken": "t",
                "Expiration": "2100-01-01T00:00:00Z",
            }
            inside = "".join(f"<{name}>{value}</{name}>" for name, value in fields.items())
            self.wfile.write(
                f"<R><AssumeRoleResult><Credentials>{inside}</Credentials></AssumeRoleResult></R>".encode()
            )

    with http.server.HTTPServer(("127.0.0.1", 0), Tokens) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL_STS", f"http://127.0.0.1:{server.server_address[1]}")
        transport, signed = connect(broker_at("kinesis://us-east-1?role=arn:aws:iam::123456789012:role/r", "")), []
        transport.client.meta.events.register(
            "before-send", lambda request, **_: signed.append(request.headers["Authorization"])
        )
        transport.publish(name, [b"a"])
        server.shutdown()
    assert (read(name), all(b"Credential=ASSUMED/" in each for each in signed), bool(signed)) == (["a"], True, True)
