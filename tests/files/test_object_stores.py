"""On a real S3 server, and on an emulator of GCS."""

import gzip
import itertools
import json
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import fsspec
import polars as pl
import pytest
from support import column, command, rows

import beam_rda as rda
from beam_rda.core import publishing
from beam_rda.core.storage import locate, read_bytes
from beam_rda.files import commits
from beam_rda.files.listing import list_files
from beam_rda.files.store import stored_names
from beam_rda.launch.plan import Plan
from beam_rda.launch.running import Launch

ROWS = [{"n": n, "kind": "ab"[n % 2], "text": f"é {n}"} for n in range(200)]


def put(url, content):
    system, path = locate(url)
    system.pipe_file(path, content)


def names(url):
    system, path = locate(url)
    return sorted(each.removeprefix(f"{path}/") for each in system.find(path) if each != path)


def listed(folder):
    return sorted(
        ["_manifest.json", *(part["path"] for part in json.loads(read_bytes(f"{folder}/_manifest.json"))["parts"])]
    )


@pytest.mark.parametrize(
    "name", ["a.csv", "a.jsonl.gz", "a.json", "a.parquet", "a.xlsx", "parts/", "odd name+%20#é.csv"]
)
def test_what_is_saved_is_read_back_and_nothing_else_is_left(bucket, name):
    for given in (ROWS[:7], ROWS):
        rows(given, rda.SaveFile(f"{bucket}/{name}"), batch_bytes=1000)
    assert rows(rda.LoadFile(f"{bucket}/{name}"), batch_bytes=1000) == ROWS
    assert names(bucket) == ([f"parts/{each}" for each in listed(f"{bucket}/parts")] if name == "parts/" else [name])


def test_partitions_globs_and_mistakes(bucket):
    rows(ROWS, rda.SaveFile(f"{bucket}/out/", partition_by=["kind"]))
    rows(ROWS[:1], rda.SaveFile(f"{bucket}/out/", partition_by=["kind"], mode="replace-partitions"))
    assert column("n", rda.LoadFile(f"{bucket}/out/")) == [0, *range(1, 200, 2)]
    assert column("n", rda.LoadFile(f"{bucket}/out/kind=a/*.parquet")) == [0]
    assert names(f"{bucket}/out") == listed(f"{bucket}/out")
    with pytest.raises(rda.FileError, match="/oot: no such file. Did you mean 'out'"):
        rows(rda.LoadFile(f"{bucket}/oot"))
    with pytest.raises(rda.FileError, match="no-such-bucket/a.log: (no such file|cannot read)"):
        rows(rda.LoadFile(f"{bucket[:5]}no-such-bucket/a.log"))


def test_a_listing_goes_past_its_first_page(bucket):
    system, path = locate(bucket)
    system.pipe({f"{path}/in/{n:04}.log": b"%d\n" % n for n in range(1100)})
    assert column("raw", rda.LoadFile(f"{bucket}/in/*.log")) == [*map(str, range(1100))]


@pytest.mark.parametrize("pattern", ["in/", "in/*/*.log", "in/d*/1*", "in/**/*.log", "datasets"])
def test_a_request_that_is_refused_never_shortens_a_listing(bucket, faulty, pattern):
    for name in "in/d1/1.log", "in/d2/1.log", "datasets/a/_manifest.json", "datasets/b/_manifest.json":
        put(f"{bucket}/{name}", b"1")
    for turn in itertools.count():
        calls = itertools.count()
        faulty.fault = lambda *_, calls=calls, turn=turn: 403 if next(calls) == turn else None
        found = None
        with suppress(rda.FileError):
            found = stored_names(bucket) if pattern == "datasets" else list_files(f"{bucket}/{pattern}")
            assert len(found) == 2, f"request {turn}"
        if next(calls) <= turn:
            break
    assert found


def test_a_rerun_clears_a_killed_runs_parts_and_not_those_of_a_run_on_other_input(bucket, monkeypatch):
    def append(name):
        Path(name).write_text("n\n1\n")
        rda.run(rda.LoadFile(name), rda.SaveFile(f"{bucket}/out/", mode="append"))

    with monkeypatch.context() as patch:
        patch.setattr(publishing, "revise", lambda *_: None)
        patch.setattr(commits, "_delete", lambda *_: None)
        append("a.csv")
    left = names(f"{bucket}/out")
    append("b.csv")
    assert left
    assert names(f"{bucket}/out") == sorted([*left, *listed(f"{bucket}/out")])
    append("a.csv")
    assert names(f"{bucket}/out") == listed(f"{bucket}/out")


def test_a_large_file_is_uploaded_in_parts(bucket, faulty, monkeypatch):
    monkeypatch.setattr(publishing, "_UPLOAD_PART", 5 << 20)
    given = pl.DataFrame({"raw": [os.urandom(500).hex() for _ in range(12_000)]})
    rows(given, rda.SaveFile(f"{bucket}/big.log"), batch_bytes=1 << 20)
    assert read_bytes(f"{bucket}/big.log").decode().split() == given["raw"].to_list()
    assert any("uploadId" in path or "uploadType=resumable" in path for _, path, _ in faulty.seen)
    assert column("raw", rda.LoadFile(f"{bucket}/big.log"), batch_bytes=1 << 20) == given["raw"].to_list()


@pytest.mark.parametrize("target", ["out/", "out.jsonl"])
def test_the_workspace_keeps_positions_and_each_object_is_read_once(bucket, target):
    def sync():
        steps = rda.LoadFile(f"{bucket}/in/", new_only=True), rda.SaveFile(f"{bucket}/{target}"), rda.Save("all")
        return rda.run(*steps, workspace=f"{bucket}/space").counts["1 files:loadfile"].get("out", 0)

    put(f"{bucket}/in/b.log", b"b\n")
    assert sync() == 1
    put(f"{bucket}/in/a.log", b"a\n")
    assert (sync(), sync()) == (1, 0)
    assert column("raw", rda.LoadFile(f"{bucket}/{target}")) == ["b", "a"]
    assert rda.collect(rda.Recall("all"), workspace=f"{bucket}/space")["raw"].tolist() == ["b", "a"]
    assert "all" in command("datasets", "list", "--workspace", f"{bucket}/space").stdout
    assert command("datasets", "rm", "all", "--workspace", f"{bucket}/space").returncode == 0
    assert names(f"{bucket}/space/datasets") == []


def test_runs_that_append_at_once_lose_nothing(bucket):
    with ThreadPoolExecutor(6) as pool:
        list(
            pool.map(
                lambda n: rda.run(rda.Empty(), rda.AddRow(n=n), rda.SaveFile(f"{bucket}/o/", mode="append")), range(12)
            )
        )
    assert sorted(column("n", rda.LoadFile(f"{bucket}/o/"))) == list(range(12))


@pytest.mark.parametrize("exists", [False, True])
def test_a_write_that_is_overtaken_is_made_again(bucket, exists):
    url, seen = f"{bucket}/state", []
    if exists:
        put(url, b"old")

    def change(content):
        if not seen:
            put(url, b"rival")
        seen.append(content)
        return (content or b"") + b" ours"

    publishing.revise(url, change)
    assert (seen, read_bytes(url)) == ([b"old" if exists else None, b"rival"], b"rival ours")


def test_a_replacing_run_clears_a_killed_runs_parts_and_fences_off_an_earlier_one(bucket):
    put(f"{bucket}/out/part-{'1' * 26}-0001-00.parquet", b"left by a killed run")
    put(f"{bucket}/out/notes/_mine.txt", b"the user's own")
    with Launch(Plan.of(rda.Empty(), rda.AddRow(n=1), rda.SaveFile(f"{bucket}/out/"))) as earlier:
        rows([{"n": 2}], rda.SaveFile(f"{bucket}/out/"))
        with pytest.raises(rda.FileError, match="a run that started later has cleared the folder"):
            earlier.go()
    assert names(f"{bucket}/out") == sorted([*listed(f"{bucket}/out"), "notes/_mine.txt"])
    assert column("n", rda.LoadFile(f"{bucket}/out/")) == [2]


@pytest.mark.gcs
@pytest.mark.parametrize("bucket", ["gcs"], indirect=True)
def test_an_object_that_is_served_larger_than_it_is_stored_gives_all_its_rows_or_an_error(bucket):
    lines = [f"line {n}" for n in range(50_000)]
    content = gzip.compress("\n".join(lines).encode())
    fsspec.filesystem("gcs").pipe_file(f"{bucket}/a.log", content, fixed_key_metadata={"content_encoding": "gzip"})
    assert column("raw", rda.LoadFile(f"{bucket}/a.log"), batch_bytes=20_000) == lines
