import datetime as dt
import gzip
import random
from decimal import Decimal
from pathlib import Path

import duckdb
import polars as pl
import pytest
from archives import FLAGS, PLACE, START, events, extract, objects, save, write
from support import column, command, launched, rows

import beam_rda as rda
from beam_rda.archive import care, catalog
from beam_rda.archive.objects import Objects
from beam_rda.archive.places import catalog_at


@pytest.mark.parametrize("format", ["parquet", "jsonl", "csv"])
@pytest.mark.parametrize("plain", [True, False])
def test_values_come_back_exactly(format, plain):
    texts = ['a,b\n"c"\r\n', "", None, "=1+1", "'=1", " é\t", "NA", "007"]
    given = {
        "t": [START] * 8,
        " odd, name": texts,
        "n": [2**63 - 1, None, *range(6)],
        "b": [True, None] * 4,
        "none": [None] * 8,
    }
    given |= {} if plain else {
        "x": [0.1, 1e300, None, -0.0, 2.0, float("inf"), 5e-324, 1 / 3],
        "price": [Decimal("1.50"), None] * 4,
        "day": [START.date(), None] * 4,
        "bytes": [b"\0\xff", None] * 4,
        "mixed": [1, "1", 1.5, None, {"a": [1]}, 10**30, "", "-x"],
        "nested": [[{"k": "v"}], None] * 4,
    }  # fmt: skip
    given = [dict(zip(given, values, strict=True)) for values in zip(*given.values(), strict=True)]
    write(given, format=format)
    assert repr(rows(extract())) == repr(rows(given))


@pytest.mark.parametrize("format", ["parquet", "jsonl", "csv"])
def test_other_tools_read_the_objects_where_the_layout_says(format):
    write(events(range(7)), format=format, fields=["id", "t"], batch_size=2)
    assert [str(path.parent) + path.name[:17] for path in objects()][::2] == [
        f"arc/pool/web/0/2026/03/0120260301T0{hour}0000Z-" for hour in range(3)
    ]
    table = duckdb.sql(
        f"SELECT * FROM 'arc/pool/web/0/**/*.{format}{'' if format == 'parquet' else '.gz'}' ORDER BY id"
    )
    assert (table.columns, table["id"].fetchall()) == (
        ["id", "t", "rda_time", "rda_origin", "rda_offset"],
        [(n,) for n in range(7)],
    )


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"from_": "2026-03-01T01:00:00Z", "to": "2026-03-01T01:40:00Z"}, range(3, 6)),
        ({"from_": "2026-03-01T01:00:00.000001Z", "to": "2026-03-01 01:39:59.999999"}, [4]),
        ({"from_": "2026-03-01T02:00:00+01:00", "to": START + dt.timedelta(hours=1)}, [3]),
        ({"from_": "2026-03-02", "to": "2026-03-02"}, range(72, 144)),
        ({"from_": "2026-03-02", "to": "Mar 2, 2026", "timezone": "Europe/Paris"}, range(69, 141)),
        ({"to": "2026-03-01 00:00"}, [0]),
        ({"from_": "2027-01-01"}, []),
    ],
)
def test_a_range_is_exact_at_both_ends(settings, expected):
    write(events(range(150)))
    assert column("id", extract(**settings)) == list(expected)


def test_only_objects_that_can_matter_are_opened(monkeypatch):
    write(events(range(300)), bloom=["user", "id"])
    opened, read = [], catalog.Catalog._read
    monkeypatch.setattr(catalog.Catalog, "_read", lambda self, name: opened.append(name) or read(self, name))

    def counts(**settings):
        frames, counts = launched(extract(**settings))
        return pl.concat(frames)["id"].to_list(), counts["1 ArchiveExtract"].get("objects_read", 0)

    assert (counts(from_="2026-03-02 01:00", to="2026-03-02 01:59"), len(opened)) == (([75, 76, 77], 1), 1)
    assert counts(where="id >= 297 or id < 1") == ([0, 297, 298, 299], 2)
    found, count = counts(where="user = 'u21'")
    assert (found, count <= 8) == (list(range(3, 300, 50)), True)
    with pytest.raises(rda.ColumnError, match="no column 'usr'. Did you mean 'user'"):
        counts(where="usr = 'u21'")


def test_where_gives_what_filter_gives():
    chance = random.Random(3)
    values = {
        "n": [None, 1, 2, 2**62, 2**62 + 1],
        "x": [None, 0.5, 2.0],
        "s": [None, "2", "2.0", "a", "é", ""],
        "at": [None, START],
    }
    given = [{"id": n, "t": n * 900} | {name: chance.choice(some) for name, some in values.items()} for n in range(60)]
    write(given, bloom=["n", "s", "x"])
    tests = [
        "n = 2",
        "n = '2'",
        "n = 4611686018427387905",
        "n < 2",
        "x in 2, 7",
        "s = 2",
        "s = '2'",
        "s in 'é', ''",
        "s != 'a'",
    ]
    for text in [*tests, "at after '2026-02-28'", "at = '2026-03-01'", "n > 1 and (s = 'a' or x is null)"]:
        assert column("id", extract(where=text)) == column("id", given, rda.Filter(text)), text


def test_rows_with_no_usable_time_are_kept_and_counted():
    save("in.jsonl", [*events([0]), {"id": 1, "t": None}, {"id": 2, "t": "soon"}])
    command("archive", "write", "--input", "in.jsonl", *FLAGS, "--timestamp", "t")
    assert [column("id", extract(undated=how)) for how in ("skip", "include", "only")] == [[0], [0, 1, 2], [1, 2]]
    assert "Undated rows left out: 2." in command("archive", "extract", *FLAGS, "--output", "out.csv").stderr


def test_raw_lines_go_by_ingestion_time_or_by_a_time_that_bots_find():
    Path("a.log").write_text("2026-03-01T10:00:00Z one\nno time\n")
    command("archive", "write", "--input", "a.log", *FLAGS)
    assert column("raw", extract(from_="-1m", to="now")) == ["2026-03-01T10:00:00Z one", "no time"]
    steps = "--steps", "@dm:grok pattern = '%{TIMESTAMP_ISO8601:t}'", "--timestamp", "t", "--fields", "raw"
    command("archive", "write", "--input", "a.log", *FLAGS[:-1], "parsed", *steps)
    assert rows(rda.ArchiveExtract("arc", "pool", "parsed", to="2026-03-01")) == [{"raw": "2026-03-01T10:00:00Z one"}]


@pytest.mark.parametrize("by", ["command", "bot"])
def test_each_event_is_archived_once_through_growth_rotation_and_other_batch_sizes(by):
    def archive(size):
        if by == "bot":
            rows(rda.LoadFile("logs/"), rda.ArchiveWrite(*PLACE, timestamp="t"), batch_bytes=size)
        else:
            result = command(
                "archive", "write", "--input", "logs/", *FLAGS, "--timestamp", "t", f"--rda_batch_bytes={size}"
            )
            assert result.returncode == 0, result.stderr
        return sorted(column("id", extract()))

    Path("logs").mkdir()
    save("logs/a.jsonl", events(range(20)))
    assert archive(300) == list(range(20))
    before, ids = objects(), column("rda_id", extract(ids=True))
    assert (archive(5000), objects()) == (list(range(20)), before)
    save("logs/a.jsonl", events(range(20, 30)), "a")
    assert archive(700) == list(range(30))
    save("logs/a.jsonl", events([30]), "a")
    Path("logs/a.1.jsonl.gz").write_bytes(gzip.compress(Path("logs/a.jsonl").read_bytes()))
    save("logs/a.jsonl", events(range(31, 70)))
    assert archive(5000) == list(range(70))
    assert care.compact(catalog_at(*PLACE))[0] > 0
    later = column("rda_id", extract(ids=True))
    assert (later[:20], len(set(later)), care.verify(catalog_at(*PLACE)).problems) == (ids, 70, [])


def test_rows_in_no_order_of_time_do_not_make_an_object_for_each_batch():
    given = events(range(2000), minutes=1)
    random.Random(1).shuffle(given)
    save("in.jsonl", given)
    rows(rda.LoadFile("in.jsonl"), rda.ArchiveWrite(*PLACE, timestamp="t"), batch_bytes=10_000)
    assert (len(objects()), sorted(column("id", extract()))) == (34, list(range(2000)))


def test_rows_of_one_record_get_ids_of_their_own_and_can_have_metadata():
    save("in.jsonl", [{"t": 5, "tag": ["a", "b"]}])
    rows(rda.LoadFile("in.jsonl"), rda.Explode("tag"), rda.ArchiveWrite(*PLACE, timestamp="t"))
    first, second = rows(extract(ids=True, metadata=True))
    assert first["rda_id"] != second["rda_id"]
    assert (first["rda_time"].timestamp(), Path("arc/pool/web", first["rda_object"])) == (5, objects()[0])


def test_every_transport_is_a_source(broker, name):
    for numbers in (range(5), range(5, 9)):
        rows(events(numbers), rda.WriteStream(name))
        for group in ([], ["--group", f"{name}{numbers[0]}"]):  # a group that starts afresh adds nothing either
            assert (
                command("archive", "write", "--input", f"stream:{name}", *FLAGS, "--timestamp", "t", *group).returncode
                == 0
            )
    assert rows(extract()) == events(range(9))


def test_a_damaged_object_fails_an_extraction_by_name_and_verify_finds_it():
    write(events(range(9)))
    altered, missing, _ = objects()
    assert command("archive", "verify", "--destination", "arc").returncode == 0
    altered.write_bytes(altered.read_bytes().replace(b"u07", b"u08") + b" ")
    missing.rename(stray := missing.with_name("stray.parquet"))
    with pytest.raises(rda.FileError, match=f"{altered}: the object has been altered"):
        rda.run(rda.ArchiveExport(*PLACE, "out.csv", to="2026-03-01 00:59"))
    assert not Path("out.csv").exists()
    result = command("archive", "verify", *FLAGS)
    assert result.returncode == 1
    for path, problem in {altered: "has been altered", missing: "is missing", stray: "does not list this file"}.items():
        assert any(str(path) in line and problem in line for line in result.stdout.splitlines())
    page = next(Path("arc/pool/web/_catalog/pages").iterdir())
    page.write_text(page.read_text().replace('"rows": 3', '"rows": 2'))
    assert "this part of the catalog has been altered" in command("archive", "verify", *FLAGS).stderr


def test_list_and_purge():
    save("in.jsonl", [*events(range(150)), {"id": 150}])
    write(rda.LoadFile("in.jsonl"))
    listed = command("archive", "list", "--destination", "arc").stdout
    assert "pool/web  2026-03-01T00:00:00Z  2026-03-03T01:40:00Z       51   151" in listed
    assert [line.split()[:3] for line in listed.splitlines() if "█" * 40 in line] == [
        [f"2026-03-0{day}", "24", "72"] for day in (1, 2)
    ]
    purge = "archive", "purge", *FLAGS, "--older-than", "2026-03-02 00:30"
    assert "would delete 24 objects with 72 rows" in command(*purge).stdout
    assert len(objects()) == 51
    assert "deleted 24 objects" in command(*purge, "--yes").stdout
    write(rda.LoadFile("in.jsonl"))
    assert (len(objects()), column("id", extract(undated="include"))) == (27, list(range(72, 151)))
    wrong = command("archive", "list", *FLAGS[:-1], "wev").stderr
    assert "there is no topic 'pool/wev'. Did you mean 'pool/web'" in wrong


def test_purge_and_compact_beside_a_running_reader_and_writer(monkeypatch):
    write(events(range(9)), batch_size=1)
    read, held, archive = Objects.read, [], catalog_at(*PLACE)

    def meanwhile(self, entry, wanted=None):
        monkeypatch.setattr(Objects, "read", read)
        held.append(care.compact(archive)[2])
        write(events([9]))
        held.append(care.purge(archive, care.expired(archive, START + dt.timedelta(hours=2))))
        return read(self, entry, wanted)

    monkeypatch.setattr(Objects, "read", meanwhile)
    assert (column("id", extract()), held) == (list(range(9)), [9, 11])
    assert (care.purge(archive, []), len(objects()), column("id", extract())) == (0, 2, [6, 7, 8, 9])
    assert care.verify(archive).problems == []


def test_encryption(monkeypatch):
    monkeypatch.setenv("KEY", "k" * 32)
    monkeypatch.setenv("OTHER", "o" * 32)
    write([{"t": 1, "secret": "swordfish"}] * 2, secret_env="KEY", format="parquet", batch_size=1)
    assert not any(b"swordfish" in path.read_bytes() for path in Path("arc").rglob("*") if path.is_file())
    for settings, cause in (({}, "encrypted, so give secret_env"), ({"secret_env": "OTHER"}, "with another key")):
        with pytest.raises(rda.FileError, match=cause):
            rows(extract(**settings))
    with pytest.raises(rda.ParameterError, match="at least 32 characters"):
        write([{"t": 1}], secret_env="RDA_SECRET")
    with pytest.raises(rda.ParameterError, match="This topic is encrypted"):
        write([{"t": 2, "secret": "swordfish"}])
    assert (care.compact(catalog_at(*PLACE), "KEY")[:2], care.verify(catalog_at(*PLACE)).problems) == ((2, 1), [])
    assert column("secret", extract(secret_env="KEY", where="secret = 'swordfish'")) == ["swordfish"] * 2


def test_the_settings_of_a_filebolt_and_an_archivespout():
    place = '"pool": "pool", "topic": "web"'
    url = Path("arc").absolute().as_uri()
    fields = '"fields": ["log", "_ppf_timestamp"]'
    Path("bolt.json").write_text(f'"settings": {{"destination": "{url}", {place}, {fields}, "es_cluster_id": "es"}}')
    times = '"from": "2018-01-01T00:00:00+01:00", "to": "2018-12-31T23:59:59+01:00"'
    Path("spout.json").write_text(
        f'{{"settings": {{"cluster": "{url}", {place}, {times}, "elasticsearch_cluster": "es"}}}}'
    )
    save("in.jsonl", [{"log": str(n), "other": 1, "_ppf_timestamp": 1514761200000 + n} for n in (-1, 0)])
    assert (
        "es_cluster_id is replaced by OpenSearch's URL"
        in command("archive", "write", "--input", "in.jsonl", "--settings", "bolt.json").stderr
    )
    command("archive", "extract", "--settings", "spout.json", "--output", "out.csv")
    assert Path("out.csv").read_text() == "log,_ppf_timestamp\n0,1514761200000\n"
    ceph = command(
        "archive", "write", "--input", "in.jsonl", "--settings", "bolt.json", "--destination", "ceph_configuration:///a"
    )
    assert "Ceph is reached through its S3 gateway" in ceph.stderr


def test_repositories_by_name():
    rows("@dm:create-logarchive-repo repo = cold & destination = arc")
    rows(events(range(3)), rda.LogarchiveSave("cold", "pool/web", timestamp="t"))
    assert column("id", "@dm:logarchive-replay repo = cold & archive = 'pool/web' & from = '2026-03-01 00:20'") == [
        1,
        2,
    ]
    with pytest.raises(rda.PipelineError, match="no repository 'colt'.*Did you mean 'cold'"):
        rows("@dm:logarchive-replay repo = colt & archive = web")


def test_a_rotated_file_is_not_forgotten_when_a_longer_one_with_its_header_takes_its_name():
    steps = rda.LoadFile("logs/", new_only=True), rda.SaveFile("out/")
    Path("logs").mkdir()
    for turn, text in enumerate(["n\n1\n", "n\n22\n33\n", None]):
        if turn == 1:
            Path("logs/a.csv").rename("logs/a.1.csv")
        if text:
            Path("logs/a.csv").write_text(text)
        command("archive", "write", "--input", "logs/", *FLAGS)
        rda.run(*steps)
    assert sorted(column("n", extract())) == column("n", rda.LoadFile("out/")) == [1, 22, 33]
