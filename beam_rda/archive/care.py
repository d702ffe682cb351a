"""Looking after an archive: verify, compact and purge."""

import datetime as dt
import secrets
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from typing import NamedTuple

import polars as pl

from beam_rda.archive import presence
from beam_rda.archive.catalog import FOLDER, Catalog, Change, Head
from beam_rda.archive.entries import Entry
from beam_rda.archive.mirror import mirror
from beam_rda.archive.objects import Objects
from beam_rda.core.storage import shown
from beam_rda.errors import FileError
from beam_rda.languages.times.epoch import micros
from beam_rda.streams.servers import Server

COMPACT_BYTES = 96 << 20
"""Objects are merged until their rows take this much, uncompressed."""


class Findings(NamedTuple):
    objects: int
    problems: list[str]
    unfinished: list[str]
    """Objects of writers that are at work, or were killed and have not been run again."""


def everything(catalog: Catalog) -> list[Entry]:
    return catalog.look(lambda head: catalog.entries(page.name for page in head.pages))


def _name() -> str:
    return f"{dt.datetime.now(dt.UTC):%Y%m%d%H%M%S%f}{secrets.token_hex(5)}"


def verify(catalog: Catalog) -> Findings:
    """Every object is read. The order of the looks keeps a writer's or a purge's progress from seeming a fault."""
    files, writers = presence.files_in(catalog.root), presence.present(catalog, "writers")
    catalog.look(catalog.loads)
    entries, known = everything(catalog), catalog.look(lambda head: presence.known_files(catalog, head))

    def fault(entry: Entry) -> str | None:
        try:
            Objects(catalog.root).checked(entry.path, entry.sha256)
            Objects(catalog.root).blooms(entry)
        except FileError as error:
            return str(error)
        return None

    with ThreadPoolExecutor(4) as pool:
        faults = {entry.path: found for entry, found in zip(entries, pool.map(fault, entries), strict=True) if found}
    others = {path for path in files.keys() - known if not path.startswith(f"{FOLDER}/") or "/blooms/" in path}
    if faults or others:
        still, others = {entry.path for entry in everything(catalog)}, others & presence.files_in(catalog.root).keys()
        faults = {path: found for path, found in faults.items() if path in still}
    unfinished = sorted(path for path in others if presence.writer_of(path) in writers)
    strays = [
        f"{shown(catalog.root)}/{path}: the catalog does not list this file." for path in sorted(others - {*unfinished})
    ]
    return Findings(len(entries), [*faults.values(), *strays], unfinished)


def _commit(catalog: Catalog, change: Change, search: Server | None) -> None:
    if catalog.commit(change).mirrored and search:
        mirror(search, catalog, change.added, change.removed)


def _tidy(catalog: Catalog) -> int:
    """Gives the number of objects that readers still hold."""
    name = _name()
    if dead := presence.superseded(catalog, name, ()):
        catalog.commit(Change(name, fenced=dead))
        presence.sweep(catalog, dead)
        for writer in dead:
            presence.leave(catalog, "writers", writer)
    return presence.delete_retired(catalog, name)


def expired(catalog: Catalog, before: dt.datetime, undated: bool = False) -> list[Entry]:
    """The objects that lie wholly before a time and, with `undated`, the undated ones that were written before it."""

    def is_old(entry: Entry) -> bool:
        return (
            undated and dt.datetime.fromisoformat(entry.written) < before
            if entry.last is None
            else entry.last < micros(before)
        )

    def candidates(head: Head) -> list[Entry]:
        return catalog.entries(page.name for page in head.pages if page.first is None or page.first < micros(before))

    return [*filter(is_old, catalog.look(candidates))]


def purge(catalog: Catalog, entries: list[Entry], search: Server | None = None) -> int:
    """What was taken stays known, so the same input is not archived again. Gives the objects that readers hold."""
    if entries:
        _commit(catalog, Change(_name(), removed=entries), search)
    return _tidy(catalog)


def compact(catalog: Catalog, secret_env: str | None = None, search: Server | None = None) -> tuple[int, int, int]:
    """Merge the small objects of each partition and window. Gives how many went, came, and are held by readers."""
    writer, reading, entries = _name(), Objects(catalog.root, secret_env), everything(catalog)
    groups = [group for group in _mergeable(entries) if len(group) > 1]
    for group in groups:
        reading.require_key(group[0])

    def merged(group: list[Entry]) -> Entry:
        first, sources = group[0], dict[str, list[int]]()
        for source, ends in (pair for entry in group for pair in entry.sources.items()):
            sources[source] = [min(both := ends + sources.get(source, [])), max(both)]
        writing = Objects(catalog.root, secret_env if first.key_id else None)
        frame = pl.concat(map(reading.read, group))
        return writing.write(
            frame, writer, first.partition, first.window, first.format, sources, list(reading.blooms(first))
        )

    if groups:
        dead = presence.superseded(catalog, writer, ["compact"])
        presence.enter(catalog, "writers", writer, inputs=["compact"])
        try:
            with ThreadPoolExecutor(2) as pool:
                added = list(pool.map(merged, groups))
            _commit(catalog, Change(writer, added, [entry for group in groups for entry in group], fenced=dead), search)
        except BaseException:
            presence.abandon(catalog, writer)
            raise
        presence.sweep(catalog, dead)
        for name in (*dead, writer):
            presence.leave(catalog, "writers", name)
    return sum(map(len, groups)), len(groups), _tidy(catalog)


def _mergeable(entries: list[Entry]) -> Iterator[list[Entry]]:
    """Only objects of the same columns and types are merged, so that no value changes."""

    def kind(entry: Entry) -> str:
        return repr((entry.partition, entry.window, entry.format, entry.key_id, entry.schema))

    for _, alike in groupby(sorted(entries, key=kind), kind):
        group, size = list[Entry](), 0
        for entry in alike:
            if size + entry.raw_size > COMPACT_BYTES:
                yield group
                group, size = [], 0
            group.append(entry)
            size += entry.raw_size
        yield group
