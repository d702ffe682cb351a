"""Dropping partitions, and deleting the files that no reader needs any more."""

import datetime as dt
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress

from pyarrow.fs import FileSelector
from pyiceberg.manifest import DataFile, ManifestFile
from pyiceberg.table import Table
from pyiceberg.table.locations import load_location_provider
from pyiceberg.table.snapshots import Snapshot

from beam_rda.hub.iceberg import adding, schemas
from beam_rda.hub.iceberg.catalogs import file_system, retried
from beam_rda.hub.lake import Partition

_RETAINED = "beam_rda.retained"
_HISTORY = 100
_OURS = re.compile(rf"{adding.PREFIX}([0-9a-z]+)-[0-9a-f]+\.parquet")


def partitions(table: Table) -> dict[Partition, list[DataFile]]:
    metadata, snapshot = table.metadata, table.current_snapshot()
    time, specs, schema = schemas.time_field(metadata), metadata.specs(), metadata.schema()
    groups: dict[object, list[DataFile]] = defaultdict(list)
    for file in _files(table, _manifests(table, [snapshot] if snapshot else []).values()):
        groups[file.spec_id, file.partition].append(file)
    found = {}
    for files in groups.values():
        name = specs[files[0].spec_id].partition_to_path(files[0].partition, schema)
        data = [file for file in files if not file.content.value]
        rows = sum(file.record_count for file in data) if len(data) == len(files) else None
        size = sum(file.file_size_in_bytes for file in files)
        if data:
            found[Partition(name, schemas.end_of(files[0], metadata, time), rows, size)] = data
    return dict(sorted(found.items(), key=lambda item: item[0].name))


def drop(table: Table, before: dt.datetime) -> list[Partition]:
    old = {each: files for each, files in partitions(table).items() if each.end and each.end <= before}
    if old:
        with table.transaction() as transaction, transaction.update_snapshot({_RETAINED: "true"}).overwrite() as change:
            for file in (file for files in old.values() for file in files):
                change.delete_data_file(file)
    return list(old)


def free(load: Callable[[], Table]) -> None:
    """Expire the snapshots that still list dropped files, also those that a killed run left."""

    def before_retention(table: Table) -> int:
        marked = (each for each in table.snapshots() if each.summary and each.summary[_RETAINED])
        return max(map(_age, marked), default=0)

    retried(lambda: _expire(table := load(), before_retention(table)))
    sweep(load(), adding.is_given_up)


def trim(load: Callable[[], Table], table: Table) -> None:
    """A table that is loaded every minute would soon have more history than rows."""
    if table.properties.get(adding.OURS) == "true" and len(table.snapshots()) > 2 * _HISTORY:
        retried(lambda: _expire(latest := load(), sorted(map(_age, latest.snapshots()))[-_HISTORY:][0]))


def _age(snapshot: Snapshot) -> int:
    """Tables of version 1 number no snapshots."""
    return snapshot.sequence_number or snapshot.timestamp_ms


def _expire(table: Table, below: int) -> None:
    """Data goes first: while the snapshots are there, a rerun can find what is left of it."""
    named = {reference.snapshot_id for reference in table.refs().values()}
    old = [each for each in table.snapshots() if _age(each) < below and each.snapshot_id not in named]
    if not old:
        return
    kept = _manifests(table, [each for each in table.snapshots() if each not in old])
    gone = {path: manifest for path, manifest in _manifests(table, old).items() if path not in kept}
    unused = {file.file_path for file in _files(table, gone.values())}
    _delete(table, unused and unused - {file.file_path for file in _files(table, kept.values())})
    table.maintenance.expire_snapshots().by_ids([each.snapshot_id for each in old]).commit()
    _delete(table, [*gone, *(each.manifest_list for each in old)])


def sweep(table: Table, is_over: Callable[[str], bool]) -> None:
    """Delete the files that runs which are over have written and not committed."""
    folder = load_location_provider(table.location(), table.properties).data_path
    system, root = file_system(table.io, folder)
    found = {
        each.base_name: folder + each.path.removeprefix(root)
        for each in system.get_file_info(FileSelector(root, allow_not_found=True, recursive=True))
        if (ours := _OURS.fullmatch(each.base_name)) and is_over(ours[1])
    }
    for file in _files(table, _manifests(table, table.snapshots()).values()) if found else ():
        found.pop(file.file_path.rpartition("/")[2], None)
    _delete(table, found.values())


def _manifests(table: Table, snapshots: Iterable[Snapshot]) -> dict[str, ManifestFile]:
    return {manifest.manifest_path: manifest for each in snapshots for manifest in each.manifests(table.io)}


def _files(table: Table, manifests: Iterable[ManifestFile]) -> Iterable[DataFile]:
    return (entry.data_file for manifest in manifests for entry in manifest.fetch_manifest_entry(table.io))


def _delete(table: Table, paths: Iterable[str]) -> None:
    for path in paths:
        with suppress(FileNotFoundError):
            table.io.delete(path)
