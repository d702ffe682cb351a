"""Every sink and stateful part, each as a job whose input keeps growing: the rows of the fault matrix."""

import gzip
import io
import json
import os
import sqlite3
from contextlib import closing, suppress
from importlib import import_module
from pathlib import Path

import polars as pl
from support import column

import beam_rda as rda
from beam_rda.archive import care
from beam_rda.archive.places import catalog_at
from beam_rda.core.storage import locate, read_bytes, workspace_url
from beam_rda.files.listing import find_files
from beam_rda.hub.profiles import open_lake
from beam_rda.hub.writing import HubWrite
from beam_rda.streams.connecting import broker_at, connect


def published(url):
    """The ids in the files that LoadFile would read, without the cost of a run."""
    readers = {"csv": pl.read_csv, "parquet": pl.read_parquet}
    frames = [readers[file.url.rpartition(".")[2]](io.BytesIO(read_bytes(file.url))) for file in find_files(url, False)]
    return [n for frame in frames for n in frame["id"]]


class Subject:
    """`feed` adds two rows to the input, `run` runs the job, and `held` gives the ids that a reader finds."""

    bucket = proxy = None
    is_exact = True
    """Or else delivery is at least once."""
    stride = 1
    """A job with many steps meets each fault at only some of them, unless every step is asked for."""
    fed = 0

    def __getstate__(self):
        return vars(self) | {"proxy": None}

    def preload(self):
        import_module("s3fs"), import_module("gcsfs"), import_module("beam_rda.hub.iceberg.lake"), rda.Save

    def at(self, name):
        return f"{self.bucket}/{name}" if self.bucket else name

    def feed(self):
        self.fed += 2
        self.add([{"id": n, "t": "2026-03-01T10:00:00Z", "odd": n % 2} for n in range(self.fed - 2, self.fed)])

    def add(self, rows):
        with Path("in.jsonl").open("a") as file:
            file.writelines(json.dumps(row) + "\n" for row in rows)

    def run(self):
        rda.run(*self.steps(), options=["--direct_num_workers=1"], workspace=self.at(".rda"))

    def strays(self):
        """What other tools would take for output, and is not."""
        return []


class ReplacedFile(Subject):
    target, settings = "out.csv", {}

    def source(self):
        return [rda.LoadFile("in.jsonl")]

    def steps(self):
        return *self.source(), rda.SaveFile(self.at(self.target), **self.settings)

    def held(self):
        return published(self.at(self.target))


class AppendedFile(ReplacedFile):
    settings = {"mode": "append"}  # noqa: RUF012


class ReplacedFolder(ReplacedFile):
    target = "out/"

    def strays(self):
        system, path = locate(self.at(self.target))
        listed = {locate(file.url)[1] for file in find_files(self.at(self.target))}
        return [each for each in system.find(path) if each.endswith(".parquet") and each not in listed]


class AppendedFolder(ReplacedFolder):
    settings = {"mode": "append", "partition_by": "odd"}  # noqa: RUF012


class Dataset(ReplacedFolder):
    target = ".rda/datasets/d/"

    def steps(self):
        return *self.source(), rda.Save("d", append=True)


class Position(ReplacedFolder):
    def source(self):
        return [rda.LoadFile("in.jsonl", new_only=True, group="g")]


class DedupMemory(Position):
    def add(self, rows):
        super().add([*rows, rows[0] | {"id": max(0, self.fed - 3)}])

    def source(self):
        return [*super().source(), rda.Dedup(["id"], within="1h", timestamp="t")]


class Checkpoint(ReplacedFolder):
    def add(self, rows):
        connect(broker_at(None, workspace_url())).publish("in", [json.dumps(row).encode() for row in rows])

    def source(self):
        return [rda.ReadStream("in", group="g")]


class StreamWrite(Subject):
    is_exact = False

    def steps(self):
        return rda.LoadFile("in.jsonl", new_only=True, group="g"), rda.WriteStream("out")

    def held(self):
        found = rda.collect(rda.ReadStream("out", group=os.urandom(4).hex()), limit=1000)
        return [*found.get("id", [])]


class PersistentStream(Subject):
    def steps(self):
        source = rda.LoadFile("in.jsonl", new_only=True, group="g")
        return source, rda.CreatePersistentStream("out", unique_cols="id"), rda.WriteStream("out")

    def held(self):
        with suppress(rda.StreamError):
            return column("id", rda.QueryPersistentStream("*", name="out"))
        return []


class Eqr(Subject):
    """A destination, and the state of UNIQUE."""

    is_exact, stride = False, 3

    def add(self, rows):
        super().add(rows)
        if self.fed == 2:
            Path("in.eqr").write_text("CONSUME.FILE[in.jsonl]({}, {})")
            Path("out.eqr").write_text("FILE.BATCH[out]({UNIQUE(JSON(id)) == true}, {SEND[SENDALL(*)]})")
            rules = {"RuleName": "set", "RecordGenerator": "in.eqr", "RecordRules": [{"Rule": "out.eqr"}]}
            Path("set").write_text(json.dumps(rules))

    def run(self):
        rda.run_ruleset("set", options=["--direct_num_workers=1"])

    def held(self):
        files = find_files("out", required=False)
        return [json.loads(line)["id"] for file in files for line in gzip.decompress(read_bytes(file.url)).splitlines()]


class Archive(Subject):
    stride = 2

    def place(self):
        return self.at("arc"), "pool", "web"

    def steps(self):
        return rda.LoadFile("in.jsonl"), rda.ArchiveWrite(*self.place(), timestamp="t")

    def held(self):
        catalog = catalog_at(*self.place())
        entries = catalog.look(lambda head: catalog.entries(page.name for page in head.pages))
        return [n for entry in entries for n in pl.read_parquet(read_bytes(f"{catalog.root}/{entry.path}"))["id"]]

    def strays(self):
        findings = care.verify(catalog_at(*self.place()))
        return findings.problems + findings.unfinished


class ExportToFile(Archive):
    target = "out.csv"

    def add(self, rows):
        rda.run(rda.Empty(), *(rda.AddRow(**row) for row in rows), rda.ArchiveWrite(*self.place(), timestamp="t"))

    def steps(self):
        return [rda.ArchiveExport(*self.place(), self.target)]

    def held(self):
        return published(self.target)


class ExportToFolder(ExportToFile):
    target = "out/"
    strays = ReplacedFolder.strays


class Inventory(Subject):
    stride = 4

    def add(self, rows):
        Path("systems").mkdir(exist_ok=True)
        Path("systems/s.yaml").write_text("extractors:\n  administrativedomain: {file: domains.csv}")
        Path("systems/domains.csv").write_text("id,name\n" + "".join(f"{n},n{n}\n" for n in range(self.fed)))

    def run(self):
        inventory = rda.inventory_of("s", options=["--direct_num_workers=1"])
        inventory.extract()
        inventory.load()

    def _mapped(self):
        with suppress(sqlite3.OperationalError), closing(sqlite3.connect(".rda/inventory.sqlite")) as database:
            return database.execute("SELECT remote_id, id FROM administrativedomain").fetchall()
        return []

    def held(self):
        return [int(remote) for remote, _ in self._mapped()]

    def strays(self):
        lines = Path(".rda/import/s/administrativedomain/mappings.csv").read_text().split()
        return list({*lines} ^ {f"{remote},{local}" for remote, local in self._mapped()})


class HubTable(Subject):
    def steps(self):
        return rda.LoadFile("in.jsonl"), HubWrite(table="t", partition_by="day(t)")

    def held(self):
        lake = open_lake(None, workspace_url())
        return lake._table("t").scan().to_arrow()["id"].to_pylist() if lake.layout("t") else []
