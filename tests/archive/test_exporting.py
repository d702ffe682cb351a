import hashlib
import json
from pathlib import Path
from unittest.mock import Mock
from urllib.request import urlopen

import pytest
from archives import FLAGS, PLACE, events, objects, write
from services import address
from support import column, command, rows

import beam_rda as rda
from beam_rda.archive.joining import ToFile
from beam_rda.archive.objects import Objects
from beam_rda.streams import system
from beam_rda.streams.embedded import EmbeddedLog


@pytest.mark.parametrize("output", ["out.csv", "out.jsonl.gz", "out.parquet", "out.json", "out/", "stream:out"])
def test_a_stopped_extraction_goes_on_where_it_was(output, monkeypatch):
    write(events(range(30)))
    read, opened = Objects.read, []

    def fails_once(self, entry, wanted):
        opened.append(entry.path)
        if len(opened) == 7:
            raise rda.FileError("the network went away")
        return read(self, entry, wanted)

    monkeypatch.setattr(Objects, "read", fails_once)
    bot, options = rda.ArchiveExport(*PLACE, output), ["--rda_batch_bytes=1", "--direct_num_workers=1"]
    with pytest.raises(rda.FileError, match="went away"):
        rda.run(bot, options=options)
    assert list(Path().glob("out*")) == []
    write(events([30]))
    [summary] = rda.collect(bot, options=options).to_dict("records")
    assert (len(opened), summary["rows"], summary["objects"]) == (11, 30, 10)
    assert rows(rda.ReadStream("out") if ":" in output else rda.LoadFile(output)) == events(range(30))
    assert list(Path().glob(".out*")) == []
    assert rda.collect(bot)["rows"].tolist() == [31]


@pytest.mark.parametrize("lost", ["plan.json", "1.piece"])
def test_what_a_stopped_extraction_left_is_not_trusted_once_damaged(lost, monkeypatch):
    write(events(range(12)))
    bot, options = rda.ArchiveExport(*PLACE, "out.csv"), ["--rda_batch_bytes=1"]
    with monkeypatch.context() as patch, pytest.raises(rda.FileError):
        patch.setattr(ToFile, "finish", Mock(side_effect=rda.FileError("the disk went away")))
        rda.run(bot, options=options)
    next(Path().glob(f".out*/{lost}")).unlink()
    if lost == "1.piece":
        with pytest.raises(rda.FileError, match="is damaged"):
            rda.run(bot)
    rda.run(bot)
    assert rows(rda.LoadFile("out.csv")) == events(range(12))


@pytest.mark.parametrize("output", ["out.csv", "out/"])
@pytest.mark.parametrize("to", ["2026-03-01 01:00", "2020-01-01"])
def test_the_manifest_has_the_query_the_objects_and_the_digest(output, to):
    write(events(range(9)))
    assert command("archive", "extract", *FLAGS, "--to", to, "--output", output).returncode == 0
    found = json.loads(Path("out/_extraction.json" if output == "out/" else "out.csv.manifest.json").read_text())
    wanted = objects()[:2] if "2026" in to else []
    assert [each["sha256"] for each in found["objects"]] == [
        hashlib.sha256(path.read_bytes()).hexdigest() for path in wanted
    ]
    assert (found["query"]["topic"], found["query"]["to"][:10], found["rows"]) == ("web", to[:10], 2 * len(wanted))
    digests = {f"out/{name}": digest for name, digest in found["output"].get("parts", {}).items()} or {
        output: found["output"]["sha256"]
    }
    assert {name: hashlib.sha256(Path(name).read_bytes()).hexdigest() for name in digests} == digests
    assert rows(rda.LoadFile(output)) == events(range(found["rows"]))


def test_a_replay_keeps_the_pace_and_is_recorded(monkeypatch):
    monkeypatch.delenv("RDA_SYSTEM_STREAMS")
    rda.run(rda.Empty(), *(rda.AddRow(t=t) for t in (3600, 0, 1800)), rda.ArchiveWrite(*PLACE, timestamp="t"))
    clock, sent = [0.0], []
    monkeypatch.setattr("beam_rda.archive.outputs.time", type("Clock", (), {
        "monotonic": lambda: clock[0], "sleep": lambda seconds: clock.__setitem__(0, clock[0] + seconds)
    }))  # fmt: skip
    publish = EmbeddedLog.publish
    monkeypatch.setattr(EmbeddedLog, "publish", lambda *given: sent.append(clock[0]) or publish(*given))
    rda.run(rda.ArchiveExport(*PLACE, "again", speed=60))
    assert (column("t", rda.ReadStream("again")), sent[:3]) == ([0, 1800, 3600], [0, 30, 60])
    for stream, expected in {system.REPLAYS: {"output": "again", "out": 3}, system.ARCHIVALS: {"archived": 3}}.items():
        [row] = rows(rda.QueryPersistentStream(query="*", name=stream))
        assert row | expected | {"archive": "pool/web"} == row


@pytest.mark.opensearch
def test_daily_indexes_and_the_mirror(name, monkeypatch):
    monkeypatch.setenv("RDA_OPENSEARCH", url := f"http://{address('opensearch')}")

    def count(index, query="*"):
        urlopen(f"{url}/{index}/_refresh").close()
        with urlopen(f"{url}/{index}/_count?q={query}") as reply:
            return json.load(reply)["count"]

    place, prefix = (*FLAGS[:-1], name), name.lower()
    rows(events(range(80)), rda.ArchiveWrite("arc", "pool", name, timestamp="t", mirror=True))
    for _ in range(2):
        assert command("archive", "extract", *place, "--output", f"opensearch:{prefix}").returncode == 0
    assert [count(f"{prefix}-2026.03.0{day}") for day in (1, 2)] == [72, 8]
    assert count("rda-archive-objects", f"topic:{name}") == 27
    command("archive", "purge", *place, "--older-than", "2026-03-02", "--yes")
    assert count("rda-archive-objects", f"topic:{name}") == 3
    assert command("archive", "mirror", *place).stdout == f"pool/{name}: 3 entries.\n"
    assert count("rda-archive-objects", f"topic:{name}") == 3


def test_from_and_to_an_object_store(bucket):
    rows(events(range(9)), rda.ArchiveWrite(bucket, "pool", "web", timestamp="t", bloom=["user"]))
    for output in ("out.csv", "out/"):
        rda.run(rda.ArchiveExport(bucket, "pool", "web", f"{bucket}/{output}", where="user != 'u00'"))
        assert rows(rda.LoadFile(f"{bucket}/{output}")) == events(range(1, 9))
    assert "3 objects, 0 problems" in command("archive", "verify", "--destination", bucket).stdout
