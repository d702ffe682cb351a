import datetime as dt
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl
import pytest
from commands import started
from services import each_of
from support import column, command, eventually, pipeline, rows

import beam_rda as rda
from beam_rda.streams import reading, system


def send(broker, name, *records):
    broker.publish(name, [json.dumps(record).encode() for record in records])


def test_rows_travel_as_plain_json_in_order_and_keep_their_checksums(broker, name):
    given = [
        {"n": n, "big": 2**70 + n, "x": n / 2, "tags": ["é\n"], "at": dt.datetime(2026, 1, 1, tzinfo=dt.UTC)}
        for n in range(300)
    ]
    sent = rows(given, rda.AddChecksum(), rda.WriteStream(name), batch_bytes=2000)
    assert list(sent[0]) == [*given[0], "rda_row_checksum"]
    found = rows(rda.ReadStream(name), rda.VerifyChecksum(), batch_bytes=3000)
    assert found == [row | {"at": "2026-01-01T00:00:00Z"} for row in sent]


@pytest.mark.parametrize("batch_bytes", [1, None])
def test_what_is_not_a_json_object_arrives_as_raw(broker, name, batch_bytes):
    odd = [b"plain text", b"[1]", b"", b'{"cut', b"\xff", b'{"__rda_offset": 1}']
    broker.publish(name, [b'{"a": 1}', *odd, b'\xef\xbb\xbf{\n "a": 2.5\n}', b'{"a": "x"}'])
    found = rows(rda.ReadStream(name), batch_bytes=batch_bytes)
    assert [row["raw"] for row in found] == [
        None,
        *(each.decode(errors="backslashreplace") for each in odd),
        None,
        None,
    ]
    assert repr([row["a"] for row in found if row["a"]]) == "[1, 2.5, 'x']"


def test_each_group_gets_every_row_once_and_latest_starts_at_the_end(broker, name):
    def read(group, **more):
        return column("n", rda.ReadStream(name, group, schema={"n": int}, **more))

    send(broker, name, {"n": 1})
    assert (read("a"), read("a"), read("late", offset_reset="latest")) == ([1], [], [])
    send(broker, name, {"n": 2})
    assert (read("a"), read("b"), read("late", offset_reset="latest"), read("-"), read("-")) == (
        [2],
        [1, 2],
        [2],
        [1, 2],
        [1, 2],
    )


def test_readers_of_one_group_share_the_rows(broker, name):
    send(broker, name, *({"n": n} for n in range(500)))
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: command("read-stream", "--name", name, "--group", name), range(3)))
    assert [result.stderr for result in results] == [""] * 3
    assert sorted(json.loads(line)["n"] for result in results for line in result.stdout.splitlines()) == list(
        range(500)
    )


def test_null_reads_and_writes_nothing_and_dn_is_another_name():
    assert rows("@dm:empty --> @dm:addrow a = 1 --> @dn:write-stream name = Null") == [{"a": 1}]
    assert rows("@dn:read-stream name = 'NULL'") == []
    assert not Path(".rda").exists()
    with pytest.raises(rda.ParameterError, match="a stream's name holds"):
        rda.ReadStream("a b.>")


def test_the_position_stays_until_the_rows_are_published_or_handed_over(broker, name):
    send(broker, name, {"n": "1"}, {"n": "x"})
    source = rda.ReadStream(name, "g")
    with pytest.raises(rda.RowError, match=f"{name}/.*0:1: column 'n'"):
        rda.run(source, rda.ToType(["n"], "int"), rda.SaveFile("out/"))
    with pytest.raises(rda.ColumnError, match="no column 'm'"):
        rda.run(source, rda.Mask(["m"]), rda.SaveFile("out/"))
    assert len(rda.collect(source, limit=1)) == 1
    Path("look.rda").write_text(f"@rn:read-stream name = '{name}' & group = g")
    assert "x" in command("run", "look.rda").stdout
    assert (broker.lag(name, "g"), Path("out").exists()) == (2, False)
    sink = rda.SaveFile("out/")
    with pipeline() as p:
        p | source | sink
        p | rda.Commit(source, [sink])
    assert (broker.lag(name, "g"), column("n", rda.LoadFile("out/"))) == (0, ["1", "x"])


def test_a_row_too_large_for_the_broker_is_a_row_error(broker, name, monkeypatch):
    monkeypatch.setattr("beam_rda.streams.embedded._LARGEST", 1 << 20)
    given = [{"text": "a"}, {"text": "x" * (2 << 20)}, {"text": "b"}]
    with pytest.raises(rda.RowError, match="larger than the 1,0[0-9,]+ bytes that the broker takes"):
        rows(given, rda.WriteStream(name))
    rows(given, rda.WriteStream(name), rejects="bad.jsonl")
    assert (column("text", rda.ReadStream(name)), pl.read_ndjson("bad.jsonl").height) == (["a", "b"], 1)


@pytest.mark.parametrize("target", ["out/", "out.csv"])
def test_a_run_that_published_and_did_not_commit_is_not_doubled(broker, name, target, monkeypatch):
    """The sums of the first run cannot be taken apart, so the next run first takes just the same messages."""
    steps = rda.ReadStream(name, "g"), rda.SaveFile(target), rda.GroupBy(["k"], "sum"), rda.SaveFile(f"sums-{target}")
    send(broker, name, {"k": "a", "n": 1}, {"k": "a", "n": 2})
    with monkeypatch.context() as patch:
        patch.setattr(reading.StreamPosition, "commit", lambda _: None)
        rda.run(*steps)
    send(broker, name, {"k": "a", "n": 4})
    rda.run(*steps)
    assert (column("n", rda.LoadFile(target)), column("n", rda.LoadFile(f"sums-{target}"))) == ([1, 2, 4], [3, 4])
    assert broker.lag(name, "g") == 0


@pytest.mark.parametrize("broker", each_of("(embedded)", "nats", "kafka"), indirect=True)
def test_a_sink_takes_from_another_group_just_what_it_lacks(name, broker):
    send(broker, name, {"n": 1})
    late = rda.ReadStream(name, "late", "latest"), rda.SaveFile("out/")
    rda.run(*late)
    send(broker, name, {"n": 2})
    rda.run(*late)
    rda.run(rda.ReadStream(name, "early"), rda.SaveFile("out/"))
    assert column("n", rda.LoadFile("out/")) == [2, 1]


@pytest.mark.parametrize("broker", ["embedded"], indirect=True)
def test_dedup_within_holds_across_runs(broker):
    for time in (0, 20, 40, 70):
        send(broker, "in", {"k": 1 if time % 40 else 1.0, "t": time}, {"k": time + 5, "t": time})
        rda.run(rda.ReadStream("in"), rda.Dedup(["k"], within="60s", timestamp="t"), rda.SaveFile("out/"))
    assert column("t", rda.LoadFile("out/"), rda.Filter("k = 1")) == [0, 70]
    assert column("t", rda.LoadFile("out/"), rda.Filter("k > 1")) == [0, 20, 40, 70]


def test_the_commands(broker, name):
    Path("in.csv").write_text("a\n1\n")
    assert command("write-stream", "--name", name, "--file", "in.csv").stderr == f"Rows written to {name}: 1.\n"
    assert command("write-stream-ack", "--name", name, input='{"b": 1.50}\r\n\nplain').returncode == 0
    everything = '{"a":1}\n{"b": 1.50}\n{"raw":"plain"}\n'
    assert [command("read-stream-ack", "--name", name, "--group", "g").stdout for _ in range(2)] == [everything, ""]
    send(broker, name, {"c": 1})
    assert [name, "1", "4", "no", "g", "1"] in [line.split() for line in command("streams", "list").stdout.splitlines()]
    Path("printed").touch()
    follower = started("read-stream", "--name", name, "--follow", stdout="printed")
    eventually(lambda: Path("printed").read_text() == everything + '{"c": 1}\n')
    send(broker, name, {"d": 1})
    eventually(lambda: Path("printed").read_text() == everything + '{"c": 1}\n{"d": 1}\n')
    follower.terminate()
    follower.join()
    assert follower.exitcode == 130
    assert command("streams", "rm", name).returncode == 0
    assert "There is no stream" in command("streams", "rm", name).stderr


@pytest.mark.parametrize("broker", ["embedded"], indirect=True)
def test_a_look_at_a_misspelt_stream_says_so_and_makes_none(broker):
    send(broker, "events", {"a": 1})
    result = command("read-stream", "--name", "evnts")
    assert (result.stdout, result.stderr) == ("", "There is no stream 'evnts' yet. Did you mean 'events'?\n")
    assert list(broker.streams()) == ["events"]


def test_runs_report_to_the_system_streams_without_values_or_secrets(monkeypatch):
    monkeypatch.delenv("RDA_SYSTEM_STREAMS")
    text = "@rn:read-stream name = in --> @dm:eval a = \"'hunter2'\" --> @dm:to-type columns = n & type = int"
    for value, tail in (("1", ""), ("2", ""), ("private", "\n## changed")):
        command("write-stream", "--name", "in", input=json.dumps({"n": value}))
        Path("job.rda").write_text(text + tail)
        command("run", "job.rda", "--print", "jsonl")

    def kept(stream, columns):
        return [tuple(row.values()) for row in rows(rda.QueryPersistentStream(query=f"* GET {columns}", name=stream))]

    assert kept(system.SUMMARY, "pipeline, status, rows_read, error") == [("job.rda", "done", 1, None)] * 2 + [
        ("job.rda", "failed", 0, "RowError")
    ]
    assert kept(system.TRACES, "step, rows_out")[:3] == [("1 rn:read-stream", 1), ("2 dm:eval", 1), ("3 dm:to-type", 1)]
    assert kept(system.ENDPOINTS, "stream, messages, bytes") == [("in", 1, 10)] * 2
    assert ("dm:eval", 1) in kept(system.FEATURES, "feature, uses")
    assert all(peak > 10**7 for (peak,) in kept(system.RESOURCES, "peak_bytes"))
    (first, nothing), (_, before) = kept(system.DEPLOYMENTS, "sha256, previous_sha256")
    assert (nothing, before) == (None, first)
    assert column("status", rda.ReadStream(system.SUMMARY, "-")) == ["done", "done", "failed"]
    stored = Path(".rda/streams/persistent.sqlite").read_bytes()
    assert (b"job.rda" in stored, b"hunter2" in stored, b"private" in stored) == (True, False, False)
    listed = [json.loads(line) for line in command("runs", "--print", "jsonl").stdout.splitlines()]
    assert [run["status"] for run in listed] == ["done", "done", "failed"]
    assert "3 dm:to-type" in command("runs", listed[0]["run_id"]).stdout


def test_a_failure_of_the_system_streams_fails_no_job(monkeypatch):
    monkeypatch.delenv("RDA_SYSTEM_STREAMS")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"nats://127.0.0.1:{closed.getsockname()[1]}"
        rda.run(rda.Empty(), rda.AddRow(a=1), rda.SaveFile("out.csv"), streams=url)
    assert Path("out.csv").read_text() == "a\n1\n"
