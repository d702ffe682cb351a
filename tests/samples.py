"""The jobs that write a sample of every stored format, and that a later version goes on with.

`python tests/samples.py tests/stored/NAME.zip [JOB...]` writes a sample with whichever beam_rda Python finds. Add one
when a format changes, and never write an old one again. Whatever a format names by URL lies under memory://, so that
a sample opens anywhere.
"""

import json
import os
import sys
import tempfile
import zipfile
from contextlib import chdir, suppress
from pathlib import Path
from unittest.mock import patch

import fsspec

import beam_rda as rda

MEMORY = fsspec.filesystem("memory")
ROOT = "memory://sample"
INPUT = f"{ROOT}/in.jsonl"
KEY = "a key of thirty-two characters or more"


def events(count):
    return [{"id": n, "t": f"2026-03-01T{n:02}:00:00Z", "host": f"é{n % 2}", "took": n + 0.5} for n in range(count)]


def feed(count):
    MEMORY.pipe_file(INPUT, "".join(json.dumps(row) + "\n" for row in events(count)).encode())


def new(group):
    return rda.LoadFile(INPUT, new_only=True, group=group)


def folder():
    rda.run(rda.LoadFile(INPUT), rda.SaveFile("folder/", partition_by="host", mode="append"))


def file():
    rda.run(rda.LoadFile(INPUT), rda.SaveFile("file.csv", mode="append"))


def dataset():
    schema = {"properties": {"id": {"type": "integer"}}}
    rda.run(
        rda.LoadFile(INPUT), rda.Save("d", append=True, schema=None if Path(".rda/datasets/d").exists() else schema)
    )


def checksums():
    for name, settings in {"plain": {}, "keyed": {"secret_env": "SAMPLE_KEY"}}.items():
        rda.run(rda.LoadFile(INPUT), rda.AddChecksum(**settings), rda.SaveFile(f"{name}.parquet"))


def streams():
    """The position of a file, the embedded log, a persistent stream, a group's position, and its sink's offsets."""
    rda.run(new("log"), rda.CreatePersistentStream("log", unique_cols="id"), rda.WriteStream("log"))
    rda.run(rda.ReadStream("log", group="g"), rda.SaveFile("from-log/"))


def dedup():
    rda.run(new("dedup"), rda.Dedup(["host"], within="30d", timestamp="t"), rda.SaveFile("first/"))


def eqr():
    Path("in.eqr").write_text(f"CONSUME.FILE[{INPUT}]({{}}, {{}})")
    Path("a.eqr").write_text("EMIT.STREAM[eqr]({}, {SEND[JSON(id); FETCH(last); UNIQUE(JSON(host)) AS first]})")
    Path("b.eqr").write_text("DUMMY.DEST[]({}, {CACHE[JSON(id) AS last]})")
    rules = {"RuleName": "set", "RecordGenerator": "in.eqr", "RecordRules": [{"Rule": "a.eqr"}, {"Rule": "b.eqr"}]}
    Path("set").write_text(json.dumps(rules))
    rda.run_ruleset("set")


TOPICS = {
    "parquet": {"bloom": ["host"]},
    "jsonl": {"format": "jsonl"},
    "csv": {"format": "csv"},
    "encrypted": {"secret_env": "SAMPLE_KEY"},
}


def archive():
    for topic, settings in TOPICS.items():
        rda.run(rda.LoadFile(INPUT), rda.ArchiveWrite(f"{ROOT}/arc", "pool", topic, timestamp="t", **settings))


def repository():
    rda.run(rda.Empty(), rda.CreateLogarchiveRepo(repo="cold", destination=f"{ROOT}/arc"))


def export():
    bot = rda.ArchiveExport(f"{ROOT}/arc", "pool", "parquet", f"{ROOT}/export.jsonl")
    return rda.run(bot, options=["--rda_batch_bytes=1", "--direct_num_workers=1"])


def stopped_export():
    from beam_rda.archive.objects import Objects

    read, opened = Objects.read, []

    def second_fails(self, *given):
        if opened:
            raise rda.FileError("stopped")
        opened.append(given)
        return read(self, *given)

    with patch.object(Objects, "read", second_fails), suppress(rda.FileError):
        export()


def inventory(text="id,name,parent\n1,root,\n2,leaf,1\n3,,\n"):
    Path("systems").mkdir(exist_ok=True)
    Path("systems/s.yaml").write_text("extractors:\n  administrativedomain: {file: domains.csv}")
    Path("systems/domains.csv").write_text(text)
    (system := rda.inventory_of("s")).extract()
    return system.load()["administrativedomain"].counts


def hub(source=None):
    from beam_rda.hub.writing import HubWrite

    rda.run(*source or [rda.LoadFile(INPUT)], HubWrite(table="t"))


def hub_table():
    from beam_rda.core.storage import workspace_url
    from beam_rda.hub.profiles import open_lake

    return open_lake(None, workspace_url())._table("t")


def hub_ledger():
    """The table's other files are Iceberg's, and hold their own paths."""
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        hub()
        ledger = hub_table().properties["beam_rda.loads"]
    Path("hub-loads.json").write_text(ledger)


def unpack(sample):
    with zipfile.ZipFile(sample) as packed:
        for name in packed.namelist():
            if name.startswith("memory/"):
                MEMORY.pipe_file(name.removeprefix("memory"), packed.read(name))
            else:
                packed.extract(name)


def pack(sample, jobs):
    os.environ |= {"SAMPLE_KEY": KEY, "RDA_SYSTEM_STREAMS": "off"}
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        feed(3)
        for job in jobs:
            globals()[job]()
        files = {str(path): path.read_bytes() for path in sorted(Path().rglob("*")) if path.is_file()}
    files |= {f"memory{name}": MEMORY.cat_file(name) for name in MEMORY.find(ROOT)}
    with zipfile.ZipFile(sample, "x", zipfile.ZIP_DEFLATED) as packed:
        for name, content in files.items():
            packed.writestr(name, content)


if __name__ == "__main__":
    every = "folder file dataset checksums streams dedup eqr archive repository stopped_export inventory"
    pack(sys.argv[1], sys.argv[2:] or every.split())
