"""Who is at work on a topic. Readers keep objects from being deleted, and dead writers' objects are cleared away."""

import datetime as dt
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Any

from beam_rda.archive.catalog import FOLDER, VERSION, Catalog, Change, Head
from beam_rda.archive.entries import OBJECT
from beam_rda.core import manifest, publishing
from beam_rda.core.storage import explained, is_local, locate
from beam_rda.errors import FileError
from beam_rda.files.listing import below

LIFETIMES = {"writers": dt.timedelta(days=7), "readers": dt.timedelta(days=1)}


def enter(catalog: Catalog, role: str, name: str, **facts: Any) -> None:
    until = (dt.datetime.now(dt.UTC) + LIFETIMES[role]).isoformat()
    publishing.replace_file(_url(catalog, role, name), manifest.encode_stored({"until": until, **facts}, VERSION))


def leave(catalog: Catalog, role: str, name: str) -> None:
    publishing.remove(_url(catalog, role, name), whole_folder=False)


def _url(catalog: Catalog, role: str, name: str) -> str:
    return f"{catalog.root}/{FOLDER}/{role}/{name}.json"


def files_in(url: str) -> dict[str, int]:
    """Their sizes, by their paths from there."""
    system, root = locate(url)
    with explained(url, "read"):
        found = below(system, root)
    return {
        path[len(root) + 1 :]: info["size"] for path, info in found.items() if info["type"] == "file" and path != root
    }


def present(catalog: Catalog, role: str) -> dict[str, dict[str, Any]]:
    names = [name.removesuffix(".json") for name in files_in(f"{catalog.root}/{FOLDER}/{role}") if name[0] != "."]
    found = {name: manifest.read_stored(_url(catalog, role, name), VERSION) for name in names}
    now = dt.datetime.now(dt.UTC).isoformat()
    return {name: facts | {"expired": facts["until"] < now} for name, facts in found.items() if facts}


def superseded(catalog: Catalog, writer: str, inputs: Collection[str]) -> list[str]:
    """Earlier writers of some of the same input, which could not commit after this one anyway, and very old ones."""
    return [
        name
        for name, facts in present(catalog, "writers").items()
        if name[:-4] < writer[:-4] and (facts["expired"] or not set(inputs).isdisjoint(facts["inputs"]))
    ]


def writer_of(path: str) -> str | None:
    found = OBJECT.search(path)
    return found["writer"] if found else None


def known_files(catalog: Catalog, head: Head) -> set[str]:
    names = [*(page.name for page in head.pages), *(name for _, name in head.retired)]
    return {path for entry in catalog.entries(names) for path in entry.files}


def sweep(catalog: Catalog, writers: Collection[str]) -> None:
    """Delete the unlisted objects of writers that have committed or been fenced off."""
    if writers:
        theirs = {path for path in files_in(catalog.root) if writer_of(path) in writers}
        delete(catalog, theirs - catalog.look(lambda head: known_files(catalog, head)))


def delete(catalog: Catalog, paths: Iterable[str]) -> None:
    system, root = locate(catalog.root)
    for path in paths:
        if writer_of(path) and ".." not in path.split("/"):
            with explained(f"{catalog.root}/{path}", "delete"), suppress(FileNotFoundError):
                system.rm_file(f"{root}/{path}")
            with suppress(OSError):
                for folder in PurePath(path).parents[:-1] if is_local(catalog.root) else []:
                    Path(root, folder).rmdir()


def abandon(catalog: Catalog, writer: str) -> None:
    """After a failure. The writer's mark stays, since an upload may still be under way, until a later run clears it."""
    with suppress(FileError):
        if manifest.read_stored(_url(catalog, "writers", writer), VERSION):
            catalog.commit(Change(writer, fenced=[writer]))
            sweep(catalog, [writer])


def delete_retired(catalog: Catalog, writer: str) -> int:
    """Gives the number of objects that must stay for now, because a reader may have planned to read them."""
    head = catalog.head() or Head()
    readers = present(catalog, "readers")
    for name in (name for name, facts in readers.items() if facts["expired"]):
        leave(catalog, "readers", name)
    oldest = min((facts["revision"] for facts in readers.values() if not facts["expired"]), default=head.revision)
    free = [name for revision, name in head.retired if revision <= oldest]
    delete(catalog, (path for entry in catalog.entries(free) for path in entry.files))
    head = catalog.commit(Change(writer, deleted=free)) if free else head
    return len(catalog.entries(name for _, name in head.retired))
