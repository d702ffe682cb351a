"""A topic's catalog: pages of entries that never change, and one head that says which pages count."""

import hashlib
import secrets
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any, TypeVar

from beam_rda.archive.entries import Entry
from beam_rda.core import manifest, publishing
from beam_rda.core.loads import Load, overtaken
from beam_rda.core.storage import read_bytes, shown
from beam_rda.errors import FileError
from beam_rda.files import identity

VERSION = 1
FOLDER = "_catalog"
_PAGE_ENTRIES = 500
_REMEMBERED = 500
_Result = TypeVar("_Result")


@dataclass
class Page:
    """Of entries whose windows start on one day."""

    name: str
    day: str
    first: int | None
    last: int | None
    objects: int
    rows: int
    size: int
    raw_size: int


@dataclass
class Head:
    revision: int = 0
    pages: list[Page] = field(default_factory=list)
    loads: str | None = None
    """The name of the file that says what input has been taken."""
    commits: list[str] = field(default_factory=list)
    """The latest, so that one whose reply was lost is not made twice."""
    fenced: list[str] = field(default_factory=list)
    """Writers that may no longer commit, and whose unlisted objects may therefore be deleted."""
    retired: list[list[Any]] = field(default_factory=list)
    """Pairs of a revision, and the name of a page of the entries that it took out, whose objects may still exist."""
    mirrored: bool = False

    @property
    def files(self) -> set[str]:
        return {*(page.name for page in self.pages), *(name for _, name in self.retired), *[self.loads or ""]} - {""}


@dataclass
class Change:
    writer: str
    added: Sequence[Entry] = ()
    removed: Sequence[Entry] = ()
    loads: list[Load] = field(default_factory=list)
    seen: list[Load] = field(default_factory=list)
    """The loads that were stored when the rows were chosen."""
    fenced: Sequence[str] = ()
    deleted: Sequence[str] = ()
    """Retired pages whose objects are gone."""
    mirrored: bool = False


class _GoneError(FileError):
    """A later commit may have replaced the file."""


@dataclass(frozen=True)
class Catalog:
    root: str
    """The topic's folder."""

    @property
    def url(self) -> str:
        return f"{self.root}/{FOLDER}/head.json"

    def head(self) -> Head | None:
        return self._head(read_bytes(self.url))

    def _head(self, content: bytes | None) -> Head | None:
        stored = manifest.decode_stored(self.url, content, VERSION)
        if stored is None:
            return None
        return Head(pages=[Page(**page) for page in stored.pop("pages")], **stored)

    def look(self, use: Callable[[Head], _Result]) -> _Result:
        """What `use` makes of the catalog as it stands at one moment."""
        return self._steadily(lambda: use(self.head() or Head()))

    def _steadily(self, work: Callable[[], _Result]) -> _Result:
        missed = None
        while True:
            try:
                return work()
            except _GoneError as error:
                if str(error) == missed:
                    raise FileError(missed) from None
                missed = str(error)

    def entries(self, names: Iterable[str]) -> list[Entry]:
        with ThreadPoolExecutor(8) as pool:
            return [Entry(**entry) for page in pool.map(self._read, names) for entry in page["entries"]]

    def loads(self, head: Head) -> list[Load]:
        return [Load(**load) for load in self._read(head.loads)["loads"]] if head.loads else []

    def _read(self, name: str) -> dict[str, Any]:
        content = read_bytes(url := f"{self.root}/{FOLDER}/{name}")
        if content is None:
            raise _GoneError(f"{shown(url)}: this part of the catalog is missing.")
        if hashlib.sha256(content).hexdigest()[:32] not in name:
            raise FileError(f"{shown(url)}: this part of the catalog has been altered.")
        return manifest.decode_stored(url, content, VERSION) or {}

    def commit(self, change: Change) -> Head:
        """All of the change is made, or none. Gives the head that holds it."""
        token = hashlib.sha256(repr(replace(change, seen=[], fenced=())).encode()).hexdigest()[:24]
        touched, latest = set[str](), Head()

        def written(content: dict[str, Any]) -> str:
            data = manifest.encode_stored(content, VERSION)
            name = f"pages/{hashlib.sha256(data).hexdigest()[:32]}-{secrets.token_hex(4)}.json"
            touched.add(name)
            publishing.replace_file(f"{self.root}/{FOLDER}/{name}", data)
            return name

        def revised(content: bytes | None) -> bytes | None:
            nonlocal latest
            latest = old = self._head(content) or Head()
            if token in old.commits and (change.added or change.removed):
                return None
            if change.writer in old.fenced and (change.added or change.loads):
                raise FileError(f"{shown(self.root)}: a later run has taken over the same input. Run again.")
            touched.update(old.files)
            retired = [[old.revision + 1, written({"entries": list(change.removed)})]] if change.removed else []
            latest = Head(
                old.revision + 1,
                self._pages(old.pages, change, written),
                self._loads(old, change, written),
                [*old.commits, token][-_REMEMBERED:],
                list(dict.fromkeys([*old.fenced, *change.fenced]))[-_REMEMBERED:],
                [pair for pair in old.retired if pair[1] not in change.deleted] + retired,
                old.mirrored or change.mirrored,
            )
            return manifest.encode_stored(vars(latest), VERSION)

        self._steadily(lambda: publishing.revise(self.url, revised))
        for name in touched - latest.files:
            publishing.remove(f"{self.root}/{FOLDER}/{name}", whole_folder=False)
        return latest

    def _loads(self, old: Head, change: Change, written: Callable[[dict[str, Any]], str]) -> str | None:
        if not change.loads:
            return old.loads
        stored = self.loads(old)
        if change.added and overtaken(change.loads, change.seen, stored, identity.is_same_file):
            raise FileError(
                f"{shown(self.root)}: another run has just archived the same input. Run again to add what is left."
            )
        return written({"loads": identity.together(stored, change.loads)})

    def _pages(self, old: list[Page], change: Change, written: Callable[[dict[str, Any]], str]) -> list[Page]:
        """A day that loses entries is written anew. One that only gains some has its last page filled up."""
        emptied, gone = {entry.day for entry in change.removed}, {entry.path for entry in change.removed}
        grown, last = {entry.day for entry in change.added}, {page.day: page for page in old}
        opened = [
            page
            for page in old
            if page.day in emptied or (page.day in grown and page is last[page.day] and page.objects < _PAGE_ENTRIES)
        ]
        entries = self.entries(page.name for page in opened)
        if not gone <= {entry.path for entry in entries}:
            raise FileError(f"{shown(self.root)}: another run has just changed the same objects. Run again.")
        entries = sorted((entry for entry in [*entries, *change.added] if entry.path not in gone), key=lambda e: e.day)
        days = [list(some) for _, some in groupby(entries, lambda entry: entry.day)]

        def page_of(some: list[Entry]) -> Page:
            times = [time for entry in some for time in (entry.first, entry.last) if time is not None]
            sums = (sum(getattr(entry, name) for entry in some) for name in ("rows", "size", "raw_size"))
            bounds = min(times, default=None), max(times, default=None)
            return Page(written({"entries": some}), some[0].day, *bounds, len(some), *sums)

        with ThreadPoolExecutor(8) as pool:
            new = pool.map(
                page_of, (day[at : at + _PAGE_ENTRIES] for day in days for at in range(0, len(day), _PAGE_ENTRIES))
            )
            names = {page.name for page in opened}
            return sorted([*(page for page in old if page.name not in names), *new], key=lambda page: page.day)
