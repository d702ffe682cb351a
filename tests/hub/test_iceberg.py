"""What is particular to Iceberg: its files, its history, and tables that others have made."""

import datetime as dt
import json
import os
import random
import signal
from decimal import Decimal
from pathlib import Path

import apache_beam as beam
import fsspec
import polars as pl
import pyarrow as pa
import pytest
from commands import command, started
from lakes import Hub, at, events, saved
from pyiceberg.transforms import BucketTransform, DayTransform
from services import address, new_folder
from support import eventually, frame, pipeline, rows

import beam_rda as rda
from beam_rda.core.loads import Load
from beam_rda.hub.iceberg import expiring
from beam_rda.hub.lake import Loading


@pytest.fixture
def hub():
    return Hub()


def data_files():
    return sorted(Path(".rda/hub").rglob("*.parquet"))


def test_the_commands_load_list_query_and_expire():
    Path("in.csv").write_text("id;TS;price\r\n1;2026-03-01T10:00:00Z;1.5\r\n2;2026-03-02T10:00:00Z;22.25\r\n")
    assert "no tables yet" in command("hub", "tables").stderr
    assert not Path(".rda").exists()
    loaded = command("hub", "load", "sales", "--input", "in.csv", "--partition-by", "day(ts)")
    assert (loaded.returncode, "WARNING" in loaded.stderr) == (0, False), loaded.stderr
    listed = json.loads(command("hub", "tables", "--print", "jsonl").stdout)
    assert (listed["table"], listed["rows"], listed["partition_by"]) == ("sales", 2, "day(TS)")
    shown = command("hub", "retain", "sales", "--before", "2026-03-02 12:00").stdout
    assert ("TS_day=2026-03-01" in shown, "would drop 1 partition" in shown, len(data_files())) == (True, True, 2)
    command("hub", "retain", "sales", "--before", "2026-03-02 12:00", "--yes")
    assert len(data_files()) == 1
    assert (
        command("hub", "query", "sales", "price > 1", "--print", "csv").stdout
        == "id,TS,price\n2,2026-03-02T10:00:00Z,22.25\n"
    )
    assert "'90' is not an age" in command("hub", "retain", "sales", "--keep", "90", "--yes").stderr


@pytest.mark.parametrize("by", ["hour(ts)", "month(ts), host", "year(ts)", "status", None])
def test_the_table_does_not_depend_on_batch_size_or_row_order(by):
    given = events(150, days=20)
    for size, seed in ((None, 0), (900, 1)):
        hub, records = Hub(), random.Random(seed).sample(given, len(given))
        rows(
            rda.LoadFile(saved(f"{seed}.jsonl", records)),
            rda.ChangeTimeFormat("ts", "datetimestr", "timestamp"),
            hub.writer(partition_by=by),
            batch_bytes=size,
        )
        assert hub.rows() == given
        assert hub.ids("ts during '2026-03-05' to '2026-03-07' and host = 'web1'") == [
            row["id"] for row in given if row["ts"].day in (5, 6) and row["host"] == "web1"
        ]


def test_a_query_opens_no_file_of_another_partition(hub):
    rows(events(30), hub.writer())
    for path in data_files():
        if "2026-03-02" not in str(path):
            path.write_text("not Parquet")
    assert hub.ids("ts during '2026-03-02' to '2026-03-03'") == [*range(1, 30, 3)]
    with pytest.raises(rda.DatabaseError, match=hub.table):
        hub.ids()


def test_every_kind_of_value_comes_back(hub):
    given = pl.DataFrame(
        {
            "id": pl.Series([1, 2], dtype=pl.UInt8),
            "ts": [dt.date(1969, 12, 31), None],
            "wide": pl.Series([2**64 - 1, 0], dtype=pl.UInt64),
            "money": pl.Series([Decimal("1.50"), None], dtype=pl.Decimal(9, 2)),
            "bytes": [b"\x00\xff", b""],
            "tags": [["a", None], []],
            "user": [{"name": "ana", "seen": [at(1)]}, None],
            "odd name.*": [float("inf"), -0.5],
            "nothing": [None, None],
        }
    )
    rows(given, hub.writer())
    assert hub.rows() == given.to_dicts()
    assert hub.rows("user.name = 'ana' and ts before '1970-01-01' GET id, user.name") == [{"id": 1, "user.name": "ana"}]


def test_types_of_new_columns_are_settled_over_the_whole_input(hub):
    given = [{"id": n, "ts": at(1), "took": 1 if n < 50 else 1.5, "mixed": n if n else "x"} for n in range(51)]
    with pipeline("--rda_batch_bytes=300") as p:
        p | beam.Create(given) | hub.writer()
    assert [(row["took"], row["mixed"]) for row in hub.rows()] == [(row["took"], str(row["mixed"])) for row in given]


def test_a_failed_run_leaves_no_file_and_no_table(hub):
    source = rda.LoadFile(saved("in.jsonl", events(30)))
    with pytest.raises(rda.RowError):
        rows(source, hub.writer(), rda.Sort("id"), rda.ToType("host", "int"), batch_bytes=200)
    assert (data_files(), hub.lake.tables()) == ([], [])


def test_a_table_of_others_keeps_its_partitions_deletions_and_renamed_columns(hub):
    catalog = hub.lake._catalog()
    catalog.create_namespace("hub")
    schema = pa.schema([pa.field("id", pa.int32(), False), ("ts", pa.timestamp("us")), ("old", pa.string())])
    table = catalog.create_table(("hub", hub.table), schema)
    with table.update_spec() as spec:
        spec.add_field("ts", DayTransform())
        spec.add_field("id", BucketTransform(4))
    rows([{"id": n, "ts": at(1 + n % 2), "old": "a"} for n in range(8)], hub.writer(partition_by=None))
    with table.refresh().update_schema() as update:
        update.rename_column("old", "new")
    assert hub.rows("id = 5") == [{"id": 5, "ts": at(2), "new": "a"}]
    assert table.scan("id = 5").to_arrow()["id"].to_pylist() == [5]
    for bad, reason in (({"id": None, "new": "b"}, "must have a value"), ({"id": 2**31}, "does not fit")):
        with pytest.raises(rda.RowError, match=reason):
            rows([bad], hub.writer(partition_by=None))
    hub.lake.drop(hub.table, at(2))
    assert hub.ids() == [1, 3, 5, 7]


def test_retention_that_dies_before_it_frees_the_space_frees_it_on_a_rerun_and_a_tag_keeps_its_files(hub, monkeypatch):
    rows(events(3), hub.writer())
    table = hub.lake._table(hub.table)
    table.manage_snapshots().create_tag(table.current_snapshot().snapshot_id, "audit").commit()
    rows(events(3, 3), hub.writer())
    orphans = [data_files()[0].with_name(f"rda-{run}-ab.parquet") for run in ("20200101000000", "29990101000000")]
    for orphan in orphans:
        orphan.touch()
    with monkeypatch.context() as patch, pytest.raises(rda.DatabaseError):
        patch.setattr(expiring, "_delete", lambda *_: open("/no/such/file"))  # noqa: PTH123, SIM115
        hub.lake.drop(hub.table, at(3))
    assert hub.lake.drop(hub.table, at(3)) == []
    assert (hub.ids(), [orphan.exists() for orphan in orphans], len(data_files())) == ([2, 5], [False, True], 5)
    table = hub.lake._table(hub.table)
    assert len(table.scan(snapshot_id=table.refs()["audit"].snapshot_id).to_arrow()) == 3


def test_history_is_trimmed_and_no_row_with_it(hub, monkeypatch):
    monkeypatch.setattr(expiring, "_HISTORY", 2)
    rows(events(1), hub.writer())
    layout, run = hub.lake.layout(hub.table), f"{dt.datetime.now(dt.UTC):%Y%m%d%H%M%S}"
    for n in range(1, 25):
        loading = Loading(hub.table, f"{run}{n}", [Load(f"load_id:{n}")], [])
        staged = hub.lake.stage(loading, layout, pl.DataFrame(events(1, n), layout.schema))
        hub.lake.commit(loading, layout, staged)
        hub.lake.commit(loading, layout, staged)  # as a runner may
    assert hub.rows() == events(25)
    assert len(hub.lake._table(hub.table).snapshots()) == len(list(Path(".rda").rglob("snap-*.avro"))) <= 4


def test_processes_that_make_one_table_at_once_or_are_killed_leave_each_row_once():
    files = [saved(f"{n}.jsonl", events(3000, 3000 * n, days=25)) for n in range(3)]
    load = "hub", "load", "t", "--partition-by", "day(ts)", "--input"
    runs = [started(*load, file) for file in (*files, files[0])]
    eventually(data_files)
    os.kill(runs[1].pid, signal.SIGKILL)
    for run in runs:
        run.join()
    assert runs[2].exitcode == 0, Path("log").read_text()
    assert command(*load, "*.jsonl").returncode == 0
    assert frame("#hub:query * GET id with-input table = t")["id"].sort().to_list() == [*range(9000)]


def test_a_followed_stream_is_loaded_once_across_a_kill(hub):
    def send(first):
        rows(events(10, first), rda.WriteStream("live"))

    send(0)
    follow = (
        "hub",
        "load",
        hub.table,
        "--input",
        "stream:live",
        "--partition-by",
        "day(ts)",
        "--follow",
        "--every",
        "10ms",
    )
    for count in (10, 20):
        follower = started(*follow)
        eventually(lambda count=count: len(hub.ids()) >= count)
        send(count)
        follower.kill()
        follower.join()
    rda.run(rda.ReadStream("live", "another"), hub.writer())
    assert hub.rows() == events(30)


@pytest.mark.s3
def test_files_may_lie_in_s3_and_secrets_stay_in_the_environment():
    catalog = {"type": "sql", "uri": "sqlite:///catalog.db", "warehouse": new_folder("s3")}
    catalog |= {"s3.endpoint": f"http://{address('s3')}", "s3.region": "us-east-1"}
    with pytest.raises(rda.ParameterError, match="s3.secret-access-key holds a secret") as refusal:
        Hub({"catalog": catalog | {"s3.secret-access-key": "hunter2"}})
    assert "hunter2" not in str(refusal.value)
    keys = {"s3.access-key-id": "AWS_ACCESS_KEY_ID", "s3.secret-access-key": "AWS_SECRET_ACCESS_KEY"}
    hub = Hub({"catalog": catalog, "secrets": keys})
    rows(events(9), hub.writer(), hub.retainer(before="2026-03-02"))
    assert hub.rows() == [row for row in events(9) if row["ts"] >= at(2)]
    assert len(fsspec.filesystem("s3").glob(f"{catalog['warehouse']}/**/*.parquet")) == 2


def test_a_profile_names_its_mistakes():
    Path("p.yaml").write_text("\ufeffKind: iceberg\r\ndatabse: x\r\n")
    with pytest.raises(rda.ParameterError, match="p.yaml: there is no setting 'databse'. Did you mean 'database'"):
        Hub("p.yaml")
