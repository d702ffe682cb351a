"""Exactly once, from a real broker, among many writers, and with retried bundles. See also the fault matrix."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
from archives import FLAGS, PLACE, events, save
from commands import started
from services import runner_options
from support import column, command, rows

import beam_rda as rda
from beam_rda.archive import care
from beam_rda.archive.places import catalog_at
from beam_rda.archive.writing import Archiving


def held(destination, topic="web"):
    """The ids that the catalog gives, if no other object is there."""
    findings = care.verify(catalog_at(destination, "pool", topic))
    assert findings.problems + findings.unfinished == []
    return sorted(column("id", rda.ArchiveExtract(destination, "pool", topic)))


@pytest.mark.s3
@pytest.mark.kafka
@pytest.mark.parametrize("broker", ["kafka"], indirect=True)
def test_real_kills_from_kafka_to_s3(broker, name, s3_bucket):
    chance, arguments = (
        random.Random(2),
        ["--input", f"stream:{name}", "--destination", s3_bucket, *FLAGS[2:], "--timestamp", "t"],
    )
    for turn in range(3):
        rows(events(range(turn * 300, turn * 300 + 300)), rda.WriteStream(name))
        writer = started("archive", "write", *arguments, "--group", f"{name}{turn}", "--follow")
        before = len(care.presence.files_in(f"{s3_bucket}/pool/web/0"))
        while len(care.presence.files_in(f"{s3_bucket}/pool/web/0")) == before:
            assert writer.is_alive(), Path("log").read_text()
        time.sleep(chance.random() * turn)
        writer.kill()
        writer.join()
    assert command("archive", "write", *arguments).returncode == 0
    assert held(s3_bucket) == list(range(900))


def test_writers_share_a_topic_and_rivals_for_one_input_do_not_double_it(bucket):
    for n in range(3):
        save(f"{n}.jsonl", events(range(n, 12, 3)))

    def archive(n):
        with suppress(*[rda.FileError] * (n % 3 == 0)):
            rda.run(rda.LoadFile(f"{n % 3}.jsonl"), rda.ArchiveWrite(bucket, "pool", "web", timestamp="t"))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(archive, range(4)))
    assert held(bucket) == list(range(12))


@pytest.mark.flink
def test_both_jobs_on_flink_with_every_bundle_run_twice(monkeypatch):
    save("in.jsonl", events(range(200)))
    written, options = Archiving._written, [*runner_options("flink"), "--rda_batch_bytes=3000"]
    monkeypatch.setattr(
        Archiving, "_written", lambda self, batch: [list(written(self, batch)), written(self, batch)][1]
    )
    rda.run(rda.LoadFile("in.jsonl"), rda.ArchiveWrite(*PLACE, timestamp="t"), options=options)
    assert held("arc") == list(range(200))
    rda.run(rda.ArchiveExport(*PLACE, "out.csv", from_="2026-03-02"), options=options)
    assert rows(rda.LoadFile("out.csv")) == events(range(72, 200))
