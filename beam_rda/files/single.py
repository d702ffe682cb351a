"""One file, in row order, that appears whole or not at all."""

import hashlib
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from beam_rda.core import manifest, publishing
from beam_rda.core.batch import user_columns
from beam_rda.core.loads import Load
from beam_rda.core.ordering import Table
from beam_rda.core.step import Step
from beam_rda.core.storage import explained, is_local, locate, reading, shown
from beam_rda.errors import FileError
from beam_rda.files import identity
from beam_rda.files.folders import window_name
from beam_rda.files.formats import FORMATS
from beam_rda.files.formats.base import Options
from beam_rda.files.formats.text import compression_of, through
from beam_rda.files.listing import list_files
from beam_rda.files.reading import whole_frames
from beam_rda.files.reruns import Input
from beam_rda.values import frames
from beam_rda.values.columns import visible
from beam_rda.values.types import covering_type

LEDGER_VERSION = 1


class Staged(NamedTuple):
    url: str
    staged: str
    base: str | None = None
    """The digest of the content that was appended to."""
    ledger: dict[str, list[dict[str, Any]]] | None = None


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
        url = self.url
        if first.skipped:
            return
        if first.window:
            folder, _, name = url.rpartition("/")
            stem, dot, extension = name.partition(".")
            url = f"{folder}/{stem}-{window_name(first.window)}{dot}{extension}"
        schema = pl.Schema({name: first.frame.schema[name] for name in visible(first.frame)})
        new: Iterator[pl.DataFrame] = (batch.frame for batch in chain([first], batches))
        base, loads = _digest(url) if self.append else None, list[Load]()
        if base:
            ledger = (manifest.read_stored(_ledger_url(url), LEDGER_VERSION) or {}).get("contents", {})
            loads = [Load(**load) for load in ledger.get(base, [[], *ledger.values()][-1])]
            new = self._unsaved(new, loads)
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
        with (
            publishing.staging(self.step, staged, staged, url) as file,
            through(compression_of(url), file, "wb") as stream,
        ):
            FORMATS[self.format].write(
                (frames.conform(user_columns(frame), schema) for frame in new), schema, stream, self.sep
            )
        contents = (
            {base: loads, _digest(staged): identity.together(loads, self.given.loads(True))} if self.append else {}
        )
        yield Staged(url, staged, base, {key: [*map(asdict, some)] for key, some in contents.items() if key} or None)

    def _unsaved(self, every: Iterator[pl.DataFrame], loads: list[Load]) -> Iterator[pl.DataFrame]:
        saved = self.given.saved(loads)
        for frame in every:
            left = saved.left(frame)
            self.step.count(already_saved=frame.height - left.height)
            yield left

    def publish(self, every: list[Staged]) -> str:
        for url, staged, base, ledger in every:
            system, path = locate(staged)
            with (
                self.step.blamed(),
                explained(url, "write"),
                publishing.uninterrupted(self.step),
                publishing.exclusive(url),
            ):
                if not system.exists(path) and system.exists(locate(url)[1]):
                    continue  # a retry
                if ledger and _digest(url) != base:
                    raise FileError(f"{shown(url)}: the file changed while rows were being appended to it. Run again.")
                if ledger:
                    publishing.replace_file(
                        _ledger_url(url), manifest.encode_stored({"contents": ledger}, LEDGER_VERSION), self.step.run_id
                    )
                publishing.move(staged, url)
                if not ledger:
                    publishing.remove(_ledger_url(url))
        return every[0].url if len(every) == 1 else self.url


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
    system, path = locate(url)
    system.invalidate_cache()
    if not system.isfile(path):
        return None
    with reading(url) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
