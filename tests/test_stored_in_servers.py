"""What released versions kept in a server is put there by its own client, and a run goes on from it."""

import base64
import json
from pathlib import Path
from string import Template

import pytest
from services import address, each_of
from support import column, rows

import beam_rda as rda
from beam_rda.core.loads import Load
from beam_rda.hub.impala import ledger

MESSAGES = [b'{"n": 0}', b'{"n": 1}', b'{"n": 2}']


def sample(part, **facts):
    """A server chooses its own times and numbers, which `facts` fill in."""
    text = json.dumps(json.loads((Path(__file__).parent / "stored/servers-1.json").read_text())[part])
    return json.loads(Template(text).substitute(facts))


@pytest.mark.parametrize("broker", each_of("nats"), indirect=True)
def test_a_position_in_nats(broker, name):
    broker.publish(name, MESSAGES)

    async def put(js):
        created = (await js.stream_info(await js.find_stream_name_by_subject(name))).created.isoformat()
        stored = sample("nats", stream=base64.urlsafe_b64encode(name.encode()).decode(), created=created)
        await (await broker._bucket(js, stored["bucket"])).put(stored["key"], json.dumps(stored["value"]).encode())

    broker._run(put)
    assert column("n", rda.ReadStream(name, group="g")) == [2]


@pytest.mark.parametrize("broker", each_of("kinesis"), indirect=True)
def test_a_checkpoint_in_dynamodb(broker, name):
    broker.positions(name, "g.1")  # which makes the stream and the table
    first, second, _ = (
        broker.client.put_record(StreamName=name, Data=data, PartitionKey="a")["SequenceNumber"] for data in MESSAGES
    )
    created = broker.client.describe_stream(StreamName=name)["StreamDescription"]["StreamCreationTimestamp"]
    stored = sample("dynamodb", stream=name, created=f"{created.timestamp():.3f}", first=first, second=second)
    item = {key: {"S": json.dumps(value) if key == "place" else value} for key, value in stored["item"].items()}
    broker.database.put_item(TableName=stored["table"], Item=item)
    assert column("n", rda.ReadStream(name, group="g.1")) == [2]


@pytest.mark.parametrize("server", each_of("opensearch"))
def test_a_persistent_stream_in_opensearch(server, name, monkeypatch):
    from opensearchpy import OpenSearch

    monkeypatch.setenv("RDA_OPENSEARCH", url := f"http://{address(server)}")
    client, stored = OpenSearch(url, timeout=120), sample("opensearch", stream=name, suffix=name.partition(".")[2])
    client.indices.create(index=stored["definitions"], body={"mappings": {"enabled": False}}, ignore=400)
    client.index(index=stored["definitions"], id=name, body=stored["definition"])
    client.indices.create(index=stored["index"], body={"mappings": stored["mappings"]})
    for key, document in stored["documents"].items():
        client.index(index=stored["index"], id=key, body=document, version=document["version"], version_type="external")
    second = [*stored["documents"].values()][1]["row"]
    assert rows(rda.QueryPersistentStream("n > 2 and host = 'é1' and time after '2026-03-02'", name=name)) == [second]
    rows([{"host": "é0", "n": 7}], rda.WriteStream(name))
    assert column("n", rda.QueryPersistentStream("*", name=name)) == [2.5, 7]


def test_an_impala_tables_ledger():
    edition = ledger._decoded("the sample", json.dumps(sample("impala")).encode())
    assert (edition.number, edition.loads, edition.ended) == (2, [Load("load_id:first")], {"run1": True})
    assert edition.delivery == ledger.Delivery("run1", "a", {"0": ["2026", None]})
