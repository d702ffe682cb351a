"""What released versions stored opens whole, and a run goes on from it. See samples.py."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import samples
from samples import ROOT, events, feed
from support import column, rows

import beam_rda as rda
from beam_rda.archive import care
from beam_rda.archive.places import catalog_at

STORED = Path(__file__).with_name("stored")


@pytest.fixture(autouse=True, params=sorted(path.name for path in STORED.glob("[0-9]*.zip")))
def sample(request, monkeypatch):
    monkeypatch.setenv("SAMPLE_KEY", samples.KEY)
    samples.unpack(STORED / request.param)
    yield
    samples.MEMORY.rm(ROOT, recursive=True)


def goes_on(job, *readers):
    """The sample holds three rows. Its job adds nothing to them, and then just the fourth."""
    for count, act in (3, lambda: None), (3, job), (4, job):
        feed(count)
        act()
        for reader in readers:
            assert sorted(rows(reader), key=lambda row: row["id"]) == events(count)


def test_a_folders_manifest():
    goes_on(samples.folder, rda.LoadFile("folder/"))


def test_a_single_files_ledger():
    goes_on(samples.file, rda.LoadFile("file.csv"))


def test_a_dataset_and_its_schema():
    goes_on(samples.dataset, rda.Recall("d"))
    with pytest.raises(rda.RowError, match="id"):
        rows([{"id": "text"}], rda.Save("d"))


def test_checksums():
    for name, settings in {"plain": {}, "keyed": {"secret_env": "SAMPLE_KEY"}}.items():
        assert column("id", rda.LoadFile(f"{name}.parquet"), rda.VerifyChecksum(**settings)) == [0, 1, 2]
    with pytest.raises(rda.RowError, match="does not match"):
        rows(rda.LoadFile("keyed.parquet"), rda.VerifyChecksum())


def test_positions_the_embedded_log_and_a_persistent_stream():
    assert rda.collect(rda.ReadStream("log", group="g")).empty
    goes_on(samples.streams, rda.LoadFile("from-log/"), rda.QueryPersistentStream("*", name="log"))
    assert rows(rda.ReadStream("log", group="new")) == events(4)
    rda.run(rda.ReadStream("log", group="another"), rda.SaveFile("from-log/"))  # the sink's own record of offsets
    assert rows(rda.LoadFile("from-log/")) == events(4)


def test_dedups_memory():
    feed(5)
    samples.dedup()
    assert rows(rda.LoadFile("first/")) == events(2)


def test_eqrs_state():
    feed(4)
    samples.eqr()
    found = [(row["id"], row["last"], row["first"]) for row in rows(rda.ReadStream("eqr"))]
    assert found == [(0, None, True), (1, 0, True), (2, 1, None), (3, 2, None)]


def test_an_archive_in_each_format():
    secrets = {topic: settings.get("secret_env") for topic, settings in samples.TOPICS.items()}
    readers = [rda.ArchiveExtract(f"{ROOT}/arc", "pool", topic, secret_env=name) for topic, name in secrets.items()]
    goes_on(samples.archive, *readers)
    assert [care.verify(catalog_at(f"{ROOT}/arc", "pool", topic)).problems for topic in secrets] == [[]] * 4


def test_an_archives_name_and_bloom_filters():
    assert column("id", rda.LogarchiveReplay(repo="cold", archive="pool/parquet", where="host = 'é0'")) == [0, 2]


def test_a_stopped_export():
    [counts] = samples.export().counts.values()
    assert (counts["objects_resumed"], rows(rda.LoadFile(f"{ROOT}/export.jsonl"))) == (1, events(3))


def test_an_inventorys_folders_and_tables():
    inventory = rda.inventory_of("s")
    assert inventory.diff()["administrativedomain"].counts == samples.inventory() == (0, 0, 0)
    assert samples.inventory("id,name,parent\n1,top,\n2,leaf,1\n3,new,2\n") == (1, 1, 0)
    with closing(sqlite3.connect(".rda/inventory.sqlite")) as database:
        found = database.execute("SELECT id, name, parent FROM administrativedomain ORDER BY id").fetchall()
    assert found == [(1, "top", None), (2, "leaf", 1), (3, "new", 2)]
    assert Path(".rda/import/s/administrativedomain/mappings.csv").read_text() == "1,1\n2,2\n3,3\n"


def test_a_hub_tables_ledger():
    samples.unpack(STORED / "hub-1.zip")
    samples.hub([rda.Empty(), rda.AddRow(**events(1)[0] | {"id": -1})])
    with samples.hub_table().transaction() as change:
        change.set_properties({"beam_rda.loads": Path("hub-loads.json").read_text()})
    for count in 3, 4:
        feed(count)
        samples.hub()
    assert sorted(samples.hub_table().scan().to_arrow()["id"].to_pylist()) == [-1, 3]
