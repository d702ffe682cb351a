"""Spark, through Iceberg's Java library, reads what the Iceberg profile writes."""

import datetime as dt
import secrets
from decimal import Decimal
from pathlib import Path

import pytest
from lakes import Hub, at, events, saved
from services import address
from support import rows

import beam_rda as rda
from beam_rda.hub.impala.session import session

pytestmark = pytest.mark.hiveserver


@pytest.fixture
def spark(impala_profile):
    with session(Hub(impala_profile).lake, "hub") as opened:
        yield opened


def attach(spark, settings):
    """As the catalog `default`, which is its name in the profile too. Its paths may name no file system."""
    spark.run("SET spark.sql.catalog.default=org.apache.iceberg.spark.SparkCatalog")
    for name, value in (settings | {"cache-enabled": "false", "hadoop.fs.defaultFS": "file:///"}).items():
        spark.run(f"SET `spark.sql.catalog.default.{name}`={value}")


def named(hub):
    return f"default.{hub.lake.database}.{hub.table}"


def ids(spark, hub, condition="TRUE"):
    return [id for (id,) in spark.rows(f"SELECT id FROM {named(hub)} WHERE {condition} ORDER BY id")]


def test_spark_reads_the_default_catalog_with_pruning_and_after_retention(spark):
    hub, given = Hub(), events(30)
    rows(given, hub.writer())
    more = {
        "id": 99,
        "ts": None,
        "cost": Decimal("1.25"),
        "day": dt.date(2026, 3, 9),
        "tags": ["é", None],
        "o": {"n": 1},
    }
    rows([more], hub.writer(unknown="add"))
    folder = Path(".rda/hub").absolute()
    attach(
        spark,
        {"type": "jdbc", "uri": f"jdbc:sqlite:{folder}/catalog.db", "warehouse": folder, "jdbc.schema-version": "V1"},
    )
    table = named(hub)
    assert spark.rows(
        f"SELECT id, unix_micros(ts), host, status, took FROM {table} WHERE cost IS NULL ORDER BY id"
    ) == [tuple((row | {"ts": int(row["ts"].timestamp() * 1e6)}).values()) for row in given]
    assert spark.rows(f"SELECT cost, day, to_json(tags), o.n FROM {table} WHERE ts IS NULL") == [
        ("1.25", "2026-03-09", '["é",null]', 1)
    ]

    rows(rda.Empty(), hub.retainer(before="2026-03-02"))
    assert ids(spark, hub) == [*(row["id"] for row in given if row["ts"] >= at(2)), 99]

    for file in folder.rglob("*2026-03-03*/*.parquet"):
        file.write_text("A reader that prunes never opens this.")
    assert ids(spark, hub, "ts < '2026-03-03'") == list(range(1, 30, 3))
    with pytest.raises(rda.DatabaseError):
        ids(spark, hub)


def test_spark_and_the_hub_share_a_table_in_a_hive_metastore(spark, tmp_path):
    metastore = {"type": "hive", "uri": f"thrift://{address('hiveserver', 'metastore')}"}
    spark.run(f"CREATE DATABASE shared_{(name := secrets.token_hex(4))} LOCATION 'file://{tmp_path}'")
    hub = Hub({"database": f"shared_{name}", "catalog": metastore | {"hive.hive2-compatible": True}})
    source = rda.LoadFile(saved("a.jsonl", events(9)))
    rows(source, hub.writer())
    attach(spark, metastore)
    spark.run(f"INSERT INTO {named(hub)} VALUES (100, TIMESTAMP '2026-03-02 05:00:00Z', 'spark', 200, 0.5)")
    rows(source, hub.writer())
    rows(rda.Empty(), hub.retainer(before="2026-03-02"))
    assert hub.lake.tables() == [hub.table]
    assert ids(spark, hub) == hub.ids() == [1, 2, 4, 5, 7, 8, 100]
    assert hub.ids("host = 'spark' and ts during '2026-03-02' to '2026-03-03'") == [100]
