"""Writing data files, and adding them to a table in one commit."""

import datetime as dt
import secrets
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import polars as pl
import pyarrow.parquet
from pyiceberg import exceptions
from pyiceberg.catalog import Catalog
from pyiceberg.io import FileIO
from pyiceberg.io import pyarrow as arrow_io
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import Table, Transaction
from pyiceberg.table.locations import load_location_provider
from pyiceberg.typedef import Record
from sqlalchemy.exc import IntegrityError

from beam_rda.core.loads import Load
from beam_rda.core.manifest import decode_stored, encode_stored
from beam_rda.errors import DatabaseError
from beam_rda.files.formats.parquet import repetitive
from beam_rda.hub.iceberg import schemas
from beam_rda.hub.iceberg.catalogs import without_retries
from beam_rda.hub.lake import Layout, Loading

LOADS, LOADS_VERSION = "beam_rda.loads", 1
"""The table property that lists the input taken."""
RUN = "beam_rda.run"
"""In a snapshot's summary."""
OURS = "beam_rda.trims-history"
PREFIX = "rda-"
LONGEST_RUN = dt.timedelta(days=7)
"""A data file of ours that is older, and that no snapshot lists, will never be committed."""
_NO_METRICS = arrow_io.MetricsMode(arrow_io.MetricModeTypes.NONE)
_ROW_GROUP = 1 << 17
_PROPERTIES = {
    OURS: "true",
    "write.parquet.compression-codec": "zstd",
    "write.metadata.delete-after-commit.enabled": "true",
    "write.metadata.previous-versions-max": "20",
    "commit.manifest-merge.enabled": "true",
    "commit.manifest.min-count-to-merge": "20",
}


class Staged(NamedTuple):
    file: DataFile
    schema: Schema
    spec: PartitionSpec


def loads_of(table: Table) -> list[Load]:
    text = table.properties.get(LOADS)
    stored = decode_stored(f"{table.name()[-1]}, property {LOADS}", text and text.encode(), LOADS_VERSION)
    return [Load(**load) for load in stored["loads"]] if stored else []


def begin(catalog: Catalog, name: tuple[str, str], layout: Layout) -> tuple[Table, Transaction]:
    """A transaction that makes the table or its new columns. Workers never commit theirs, but get the same numbers."""
    try:
        table = without_retries(catalog.load_table(name))
    except exceptions.NoSuchTableError:
        with suppress(exceptions.NamespaceAlreadyExistsError, IntegrityError):  # the SQL catalog looks, then inserts
            catalog.create_namespace(name[0])
        schema, spec = schemas.new_table(layout)
        creation = catalog.create_table_transaction(name, schema, partition_spec=spec, properties=_PROPERTIES)
        return creation._table, creation
    transaction, current = table.transaction(), schemas.layout_of(table.metadata)
    if current.parts != layout.parts or any(
        current.schema.get(each, kind) != kind for each, kind in layout.schema.items()
    ):
        raise _changed(name[1])
    if new := [column for column in layout.schema if column not in current.schema]:
        with transaction.update_schema() as update:
            for column in new:
                update.add_column((column,), schemas.type_of(layout.schema[column]))
    return table, transaction


def _changed(table: str) -> DatabaseError:
    return DatabaseError(f"{table}: another run has just changed the table's columns or partitions. Run again.")


def write(io: FileIO, transaction: Transaction, run: str, frame: pl.DataFrame) -> Iterator[Staged]:
    metadata = transaction.table_metadata
    spec, whole = metadata.spec(), metadata.schema()
    schema = Schema(*(field for name in frame.columns for field in whole.fields if field.name == name))
    arrow = arrow_io.schema_to_pyarrow(schema)
    paths, places = (
        arrow_io.parquet_path_to_id_mapping(schema),
        load_location_provider(metadata.location, metadata.properties),
    )
    # The bounds of text that does not repeat cost much, and rule out little.
    few = repetitive(frame)
    bounded = [name for name, dtype in frame.schema.items() if name in few or dtype not in (pl.String, pl.Binary)]
    plan = {
        number: column if column.column_name in bounded else replace(column, mode=_NO_METRICS)
        for number, column in arrow_io.compute_statistics_plan(schema, metadata.properties).items()
    }
    for values, rows in _partitions(frame, [schemas.partition_values(frame, whole, field) for field in spec.fields]):
        folder = "/".join(level[:200] for level in spec.partition_to_path(Record(*values), whole).split("/") if level)
        path = places.new_data_location(f"{folder}/{PREFIX}{run}-{secrets.token_hex(6)}.parquet".lstrip("/"))
        footers: list[Any] = []
        with io.new_output(path).create(overwrite=True) as file:
            pyarrow.parquet.write_table(
                rows.to_arrow(compat_level=pl.CompatLevel.oldest()).cast(arrow),
                file,
                row_group_size=_ROW_GROUP,
                compression="zstd",
                compression_level=1,
                use_dictionary=few,
                write_statistics=bounded,
                store_decimal_as_integer=True,
                metadata_collector=footers,
            )
            size = file.tell()
        statistics = arrow_io.data_file_statistics_from_parquet_metadata(footers[0], plan, paths)
        described = DataFile.from_args(
            content=DataFileContent.DATA,
            file_path=path,
            file_format=FileFormat.PARQUET,
            partition=Record(*values),
            file_size_in_bytes=size,
            **statistics.to_serialized_dict(),
        )
        described.spec_id = spec.spec_id
        yield Staged(described, schema, spec)


def _partitions(frame: pl.DataFrame, values: list[pl.Series]) -> Iterator[tuple[tuple[Any, ...], pl.DataFrame]]:
    if not values:
        yield (), frame
        return
    keys = pl.DataFrame(series.alias(str(at)) for at, series in enumerate(values))
    groups = keys.with_row_index().group_by(keys.columns, maintain_order=True).all()
    for key, rows in zip(groups.drop("index").iter_rows(), groups["index"], strict=True):
        is_run = rows[-1] - rows[0] + 1 == len(rows)
        yield key, frame.slice(rows[0], len(rows)) if is_run else frame[rows]


def has_committed(table: Table, run: str) -> bool:
    return any(snapshot.summary and snapshot.summary[RUN] == run for snapshot in table.snapshots())


def commit(table: Table, transaction: Transaction, loading: Loading, staged: list[Staged]) -> None:
    if has_committed(table, loading.id):
        return
    if is_given_up(loading.id, dt.timedelta(days=1)):
        raise DatabaseError(f"{loading.table}: the run took over six days, so its files may be gone. Run again.")
    metadata = transaction.table_metadata
    fields, spec = metadata.schema().fields, metadata.spec()
    if any(each.spec != spec for each in staged) or any(
        field not in fields
        for schema in {id(each.schema): each.schema for each in staged}.values()
        for field in schema.fields
    ):
        raise _changed(loading.table)
    loads = [
        {name: value for name, value in vars(load).items() if value is not None}
        for load in loading.ledger(loads_of(table))
    ]
    transaction.set_properties({LOADS: encode_stored({"loads": loads}, LOADS_VERSION).decode()})
    snapshots = transaction.update_snapshot({RUN: loading.id})
    merges = metadata.properties.get("commit.manifest-merge.enabled") == "true"
    with snapshots.merge_append() if merges else snapshots.fast_append() as append:
        for each in staged:
            append.append_data_file(each.file)
    transaction.commit_transaction()


def is_given_up(run: str, margin: dt.timedelta = dt.timedelta()) -> bool:
    return run < f"{dt.datetime.now(dt.UTC) - LONGEST_RUN + margin:%Y%m%d%H%M%S}"
