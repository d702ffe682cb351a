"""Impala lays out a table's description otherwise than the server that stands in for it."""

import polars as pl
import pytest

import beam_rda as rda
from beam_rda.hub.impala.catalog import Table
from beam_rda.hub.lake import Part

BLANK, HEADING = ("", None, None), ("# col_name            ", "data_type           ", "comment             ")


def described(*settings, format="parquet.MapredParquetInputFormat", more=()):
    rows = [
        *(HEADING, BLANK, ("ts", "timestamp", "beam_rda.id 1"), ("cost", "decimal(9,2)", None), *more, BLANK),
        *(("# Partition Information", None, None), HEADING, BLANK, ("ts__hour", "string", None), ("n", "int", None)),
        *(BLANK, ("# Detailed Table Information", None, None)),
        ("CreateTime:         ", "Sun Mar 01 00:00:00 UTC 2026", None),
        ("Location:           ", "hdfs://lake/Warehouse/t", None),
        ("Table Type:         ", "EXTERNAL_TABLE      ", None),
        ("Table Parameters:", None, None),
        *(("", f"{name:20}", f"{value:20}") for name, value in settings),
        *(BLANK, ("# Storage Information", None, None)),
        ("InputFormat:        ", f"org.apache.hadoop.hive.ql.io.{format}", None),
    ]
    return Table.described("t", rows)


def test_a_description_gives_the_columns_the_keys_and_the_settings():
    table = described(("beam_rda.id", "0a1b"), ("external.table.purge", "TRUE"), ("transactional", "false"))
    assert table.layout.schema == {"ts": pl.Datetime("us", "UTC"), "cost": pl.Decimal(9, 2), "n": pl.Int32}
    assert table.layout.parts == (Part("ts", "hour"), Part("n"))
    assert (table.id, table.fact("location"), described().id) == ("0a1b", "hdfs://lake/Warehouse/t", "")
    table.require_plain_parquet()
    table.require_its_own_files()


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (described(("transactional", "true")), "must be a Parquet table"),
        (described(format="orc.OrcInputFormat"), "must be a Parquet table"),
        (described(more=[("tags", "array<string>", None)]), "'tags' is of a type that cannot be loaded"),
    ],
)
def test_a_table_that_cannot_take_a_parquet_file_is_refused(table, message):
    with pytest.raises(rda.DatabaseError, match=message):
        table.require_plain_parquet()


def test_retention_refuses_a_table_whose_files_would_stay():
    with pytest.raises(rda.DatabaseError, match="would not delete its files"):
        described().require_its_own_files()
