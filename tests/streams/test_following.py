"""Runs that do not end: kills and restarts against a ledger of ids, and the unbounded source on real runners."""

import json
import os
import random
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import polars as pl
import pytest
import servers
from commands import started
from services import broker_url, each_of
from support import column, eventually, rows

import beam_rda as rda
from beam_rda.core.storage import workspace_url
from beam_rda.launch.plan import Plan
from beam_rda.launch.running import Launch
from beam_rda.streams.connecting import broker_at, connect


@pytest.mark.parametrize("kind", each_of("(embedded)", "nats", "kafka"))
def test_kills_and_a_restart_of_the_broker_lose_double_and_invent_nothing(kind, tmp_path, monkeypatch, request):
    own = [kind] * (kind != "embedded"), tmp_path / "servers"
    servers.start(*own)
    request.addfinalizer(lambda: servers.stop(*own))
    if own[0]:
        monkeypatch.setenv("RDA_STREAMS", f"{kind}://127.0.0.1:{servers.running(kind, own[1])['ports']['main']}")
    broker, chance, acknowledged, offered = connect(broker_at(None, workspace_url())), random.Random(7), set(), set()
    Path("job.rda").write_text(
        "@rn:read-stream name = in & group = g --> @files:savefile filename = 'out/' --> @dm:save name = all"
        " --> @files:savefile filename = out.csv --> @rn:write-stream name = on"
    )
    ids = iter(range(10**9))
    if kind == "nats":  # whoever claims first sets how soon a killed reader's claim lapses
        monkeypatch.setattr("beam_rda.streams.jetstream._CLAIM_SECONDS", 2)
        with broker.claim("in", "first"):
            pass

    def offer(count):
        offered.update(some := [next(ids) for _ in range(count)])
        return some, [b'{"id":%d}' % each for each in some]

    os.mkfifo("pipe")
    for turn in range(3):
        reader, writer = started("run", "job.rda", "--follow"), started("write-stream", "--name", "in", stdin="pipe")
        pipe = os.open("pipe", os.O_WRONLY)
        reached = broker.positions("in", "g")
        while broker.positions("in", "g") == reached or chance.random() < 0.9:
            assert reader.is_alive(), Path("log").read_text()
            some, payloads = offer(20)
            broker.publish("in", payloads)
            acknowledged.update(some)
            os.write(pipe, b"\n".join([*offer(5)[1], b""]))
            time.sleep(0.05)
        writer.kill()
        if turn == 2:
            servers.stop(*own)
            servers.start(*own, afresh=False)
            eventually(lambda: broker.publish("in", offer(1)[1]) is None)
            eventually(lambda: broker.lag("in", "g") == 0)
        reader.kill()
        reader.join()
        writer.join()
        os.close(pipe)
    rda.run("job.rda")
    held = sorted(column("id", rda.ReadStream("in", "-")))
    assert acknowledged <= set(held) <= offered
    for source in (rda.LoadFile("out/"), rda.LoadFile("out.csv"), rda.Recall("all")):
        assert sorted(column("id", source)) == held
    assert set(column("id", rda.ReadStream("on", "-"))) == set(held)


def test_files_can_be_followed_too_and_other_input_cannot():
    Path("job.rda").write_text("@files:loadfile filename = '*.log' & new_only = yes")
    Path("printed").touch()
    follower = started("run", "job.rda", "--follow", stdout="printed")
    for count, name in enumerate("ab", 1):
        Path("new").write_text(f"{name}\n")
        Path("new").rename(f"{name}.log")
        eventually(lambda count=count: Path("printed").read_text().count("\n") == count)
    follower.terminate()
    follower.join()
    assert [*map(json.loads, Path("printed").read_text().splitlines())] == [{"raw": "a"}, {"raw": "b"}]
    with pytest.raises(rda.ParameterError, match="nothing to follow"):
        rda.run(rda.Empty(), follow=True)


@contextmanager
def job(text, options):
    with Launch(
        Plan.of(text), [*options, "--rda_follow", *["--checkpointing_interval=1000"] * ("--parallelism=2" in options)]
    ) as launch:
        failures = []

        def go():
            try:
                launch.go("bad/")
            except rda.RdaError as error:
                failures.append(error)
                Path("log").write_text(str(error))

        (runner := threading.Thread(target=go, daemon=True)).start()
        try:
            yield
            assert not failures
        finally:
            if launch.job:
                launch.job.cancel()
            runner.join(1)


@pytest.mark.kafka
@pytest.mark.parametrize("broker", ["kafka"], indirect=True)
def test_an_unbounded_source_publishes_by_window_commits_behind_its_sinks_and_replays_safely(runner, broker, name):
    text = (
        f"@rn:read-stream name = '{name}' & group = g & window = 1s --> @dm:to-type columns = id & type = int"
        " --> *dm:filter id != 3 --> @files:savefile filename = 'out/'"
        f" --> @dm:dedup columns = k & within = 1h --> @rn:write-stream name = '{name}.on'"
    )

    def ids():
        return sorted(pl.read_parquet("out/**/*.parquet")["id"])

    broker.publish(name, [b'{"id":%d,"k":%d}' % (n, n % 2) for n in range(5)])
    with job(text, [*runner, f"--rda_streams={broker_url('kafka')}"]):
        eventually(lambda: broker.positions(name, "g") == {"0": 5})
        assert ids() == [0, 1, 2, 4]
        broker.publish(name, [b'{"id":5,"k":1}', b'{"id":"x"}', b'{"id":6,"k":2}'])
        eventually(lambda: broker.positions(name, "g") == {"0": 8})
    assert (ids(), len(list(Path("out").iterdir()))) == ([0, 1, 2, 4, 5, 6], 2)
    assert sorted(column("k", rda.ReadStream(f"{name}.on"))) == [0, 1, 2]
    assert [(row["source"], row["line"]) for row in rows(rda.LoadFile("bad/"))] == [(f"{name}/0", 6)]
    broker.commit("g", [span._replace(end=2) for span in broker.partitions(name)])
    with job(text, runner):
        eventually(lambda: broker.positions(name, "g") == {"0": 8})
    assert ids() == [0, 1, 2, 4, 5, 6]
