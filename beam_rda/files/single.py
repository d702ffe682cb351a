"""One file, in row order, that appears whole or not at all."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import polars as pl

from beam_rda.core import manifest, publishing
from beam_rda.core.batch import Batch, user_columns
from beam_rda.core.loads import Load
from beam_rda.core.ordering import Table
from beam_rda.core.step import Step
from beam_rda.core.storage import explained, is_local, read_bytes, sha256_of, shown
from beam_rda.errors import FileError, LimitError
from beam_rda.files import identity
from beam_rda.files.folders import window_name
from beam_rda.files.formats import FORMATS
from beam_rda.files.formats.base import Options
from beam_rda.files.formats.text import compression_of, through
from beam_rda.files.listing import is_file, list_files
from beam_rda.files.reading import whole_frames
from beam_rda.files.reruns import Input, Saved
from beam_rda.values import frames
from beam_rda.values.columns import visible
from beam_rda.values.types import covering_type

LEDGER_VERSION = 1
MAX_APPENDED_OBJECT = 1 << 30


class Staged(NamedTuple):
    url: str
    staged: str
    base: str | None = None
    """The digest of the content that was appended to."""
    ledger: dict[str, list[Load]] | None = None


@dataclass(frozen=True)
class SingleFile:
    """Appending rewrites the file. A hidden ledger beside it says which loads its content holds.

    The ledger has an entry for the old content and one for the new, so it is right whether or not the file is replaced.
    """

    step: Step
    url: str
    format: str
    sep: str | None
    append: bool
    given: Input

    def write(self, table: Table) -> Iterator[Staged]:
        batches = table.batches()
        first = next(batches)
        if not first.skipped:
            every = (batch.frame for batch in chain([first], batches))
            yield self.staged(first, every, lambda stored: (self.given.saved(stored), self.given.loads(True)))

    def place(self, batch: Batch) -> str:
        if not batch.window:
            return self.url
        folder, _, name = self.url.rpartition("/")
        stem, dot, extension = name.partition(".")
        return f"{folder}/{stem}-{window_name(batch.window)}{dot}{extension}"

    def staged(
        self, first: Batch, new: Iterable[pl.DataFrame], compare: Callable[[list[Load]], tuple[Saved, list[Load]]]
    ) -> Staged:
        """Given the loads that the file holds, `compare` says which rows it has, and what loads these are."""
        url = self.place(first)
        schema = pl.Schema({name: first.frame.schema[name] for name in visible(first.frame)})
        base, loads = held_by(url) if self.append else (None, [])
        saved, added = compare(loads) if self.append else (Saved({}, False), [])
        if base:
            new = self._unsaved(new, saved)
            text = self.format in ("csv", "tsv", "lines")  # cells are copied as they are spelt
            old_schema, old = whole_frames(list_files(url), Options(self.format, "str" if text else None, sep=self.sep))
            schema = pl.Schema(
                {
                    name: covering_type(old_schema.get(name, pl.Null()), schema.get(name, pl.Null()))
                    for name in old_schema | schema
                }
            )
            new = chain(old, new)
        staged = publishing.staging_url(url, f"{self.step.run_id}-{self.step.number}")
        with publishing.staging(self.step, staged, staged, url) as file:
            with through(compression_of(url), file, "wb") as stream:
                FORMATS[self.format].write(
                    (frames.conform(user_columns(frame), schema) for frame in new), schema, stream, self.sep
                )
            if self.append and not is_local(url) and file.tell() > MAX_APPENDED_OBJECT:
                raise LimitError(
                    f"{shown(url)}: an object that is appended to may hold at most 1 GB. Write to a folder."
                )
        if not self.append:
            return Staged(url, staged)
        contents = {base: loads, _digest(staged): identity.together(loads, added)}
        return Staged(url, staged, base, {key: some for key, some in contents.items() if key})

    def _unsaved(self, every: Iterable[pl.DataFrame], saved: Saved) -> Iterator[pl.DataFrame]:
        for frame in every:
            left = saved.left(frame)
            self.step.count(already_saved=frame.height - left.height)
            yield left

    def publish(self, every: list[Staged]) -> str:
        for each in every:
            with (
                self.step.blamed(),
                explained(each.url, "write"),
                publishing.uninterrupted(self.step),
                publishing.exclusive(each.url),
            ):
                if not is_file(each.staged) and is_file(each.url):
                    continue  # a retry
                if each.ledger:
                    _append(each, each.ledger)
                else:
                    _replace(each)
        return every[0].url if len(every) == 1 else self.url


def _replace(staged: Staged) -> None:
    """If a ledger outlives this, it must not pass the old content's loads on to the new."""
    ledger = _ledger_url(staged.url)
    try:
        has_ledger = is_file(ledger)
    except FileError:  # S3 refuses to say that an object is missing to one who may not list the bucket
        has_ledger = False
    if has_ledger:
        base, loads = held_by(staged.url)
        contents: dict[str | None, list[Load]] = {base or "": loads, _digest(staged.staged): []}
        publishing.replace_file(ledger, manifest.encode_stored({"contents": contents}, LEDGER_VERSION))
    publishing.move(staged.staged, staged.url)
    publishing.remove(ledger)


def _append(staged: Staged, ledger: dict[str, list[Load]]) -> None:
    url, changed = staged.url, f"{shown(staged.url)}: the file changed while rows were being appended to it. Run again."

    def entered(content: bytes | None) -> bytes:
        """A rival's entry for the same base stays, since it is not yet known whose content will win."""
        contents = (manifest.decode_stored(url, content, LEDGER_VERSION) or {}).get("contents", {})
        if _digest(url) != staged.base and not (ledger.keys() <= contents.keys() and _digest(url) in ledger):
            raise FileError(changed)
        names = list(contents)
        rivals = names[names.index(staged.base) + 1 :] if staged.base in names else [] if staged.base else names
        entries = {staged.base: None, **{name: contents[name] for name in rivals}} | ledger
        return manifest.encode_stored({"contents": {key: some for key, some in entries.items() if key}}, LEDGER_VERSION)

    def swapped(content: bytes | None) -> bytes | None:
        present = None if content is None else hashlib.sha256(content).hexdigest()
        if present != staged.base and present not in ledger:
            raise FileError(changed)
        return read_bytes(staged.staged) if present == staged.base else None

    if is_local(url):  # under the folder's lock
        publishing.replace_file(_ledger_url(url), entered(read_bytes(_ledger_url(url))))
        publishing.move(staged.staged, url)
    else:
        publishing.revise(_ledger_url(url), entered)
        publishing.revise(url, swapped)
        publishing.remove(staged.staged)


def held_by(url: str) -> tuple[str | None, list[Load]]:
    """A file's digest, if it exists, and the loads that were appended to it."""
    base = _digest(url)
    ledger = (manifest.read_stored(_ledger_url(url), LEDGER_VERSION) or {}).get("contents", {}) if base else {}
    return base, [Load(**load) for load in ledger.get(base, [[], *ledger.values()][-1])]


def resolved(url: str) -> str:
    """The file that a link points to, since the link itself must not be replaced."""
    if not is_local(url):
        return url
    path = Path(url).resolve()
    if path.exists() and not path.is_file():
        advice = "End the name with / to write parts into it." if path.is_dir() else "To print the rows, use --print."
        raise FileError(f"{url}: cannot write: it is not a regular file. {advice}")
    return str(path)


def _ledger_url(url: str) -> str:
    folder, _, name = url.rpartition("/")
    return f"{folder}/.{name}.loads.json"


def _digest(url: str) -> str | None:
    return sha256_of(url) if is_file(url) else None
