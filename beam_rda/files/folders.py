"""A folder of parts: writing them in parallel, and publishing them with a manifest."""

import datetime as dt
import hashlib
import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import orjson
import polars as pl

from beam_rda.core import publishing
from beam_rda.core.batch import Batch, first_key, neighbours_joined, user_columns
from beam_rda.core.loads import Load, overtaken
from beam_rda.core.manifest import Manifest, Part
from beam_rda.core.step import Step
from beam_rda.core.storage import explained, is_local, shown
from beam_rda.errors import ColumnError, FileError, LimitError
from beam_rda.files import commits, identity
from beam_rda.files.formats import FORMATS
from beam_rda.files.formats.text import compression_of, through
from beam_rda.files.listing import NULL_PARTITION
from beam_rda.values import columns
from beam_rda.values.text import as_json, as_text

Staged = tuple[str, Part | None, list[str]]
"""The folder that a part is for, the part, and all the columns."""


_LONGEST_RUN = dt.timedelta(days=7)


def window_name(window: tuple[dt.datetime, dt.datetime]) -> str:
    start = window[0]
    return f"window-{start:%Y%m%dT%H%M%S}{f'.{start.microsecond:06}' if start.microsecond else ''}Z"


def beginnings_of(loads: list[Load], stored: list[Load]) -> tuple[str, ...]:
    """For each input with something new, a mark that is the same in every run that takes it up at the same place."""
    known, earlier = set(stored), dict[str, list[Load]]()
    for load in stored:
        earlier.setdefault(load.url, []).append(load)

    def mark(load: Load) -> str:
        after = sorted(old.digest or "" for old in earlier.get(load.url, []) if identity.continues(load, old))
        place = load.url, load.head, load.writer, load.start, after
        return hashlib.sha256(repr(place).encode()).hexdigest()[: commits.MARK_DIGITS]

    return tuple(mark(load) for load in loads if load not in known)


@dataclass(frozen=True)
class Folder:
    step: Step
    url: str
    format: str
    extension: str
    sep: str | None
    partition_by: list[str]
    mode: str
    loads: list[Load]
    seen: list[Load]
    """The loads that were stored when the graph was built."""
    json_schema: Any = None
    beginnings: tuple[str, ...] = ()
    """Where the run begins in each input. The first ends its parts' names, by which a rerun knows a killed run's."""

    @property
    def staging(self) -> str:
        """An object store cannot rename, so there parts are written in place, and only the manifest publishes them."""
        return (
            publishing.staging_url(self.url, f"{self.step.run_id}-{self.step.number}")
            if is_local(self.url)
            else self.url
        )

    def write(self, batches: list[Batch], *_: Any) -> Iterator[Staged]:
        """A part for each run of neighbouring batches."""
        for batch in (run for run in neighbours_joined(batches) if not run.skipped):
            window = f"{window_name(batch.window)}/" if batch.window else ""
            # A stream's windows each have their own manifest, so that none grows without end.
            folder, below = (self.url, window) if self.step.bounded else (f"{self.url}/{window[:-1]}", "")
            names = columns.visible(batch.frame)
            if batch.closing or not (batch.frame.height or self.step.bounded):
                yield folder, None, names
            if batch.closing and not batch.frame.height:
                yield folder, self._part(folder, "", batch.frame, {}), names
            for path, values, frame in self._partitions(batch.frame):
                yield folder, self._part(folder, below + path, frame, values), names

    def _partitions(self, frame: pl.DataFrame) -> Iterator[tuple[str, dict[str, Any], pl.DataFrame]]:
        if frame.is_empty() or not self.partition_by:
            yield from [("", {}, frame)] * bool(frame.height)
            return
        if set(self.partition_by) == set(columns.visible(frame)):
            raise ColumnError("partition_by names every column, which leaves none for the files.")
        for piece in frame.partition_by(*map(pl.selectors.by_name, self.partition_by)):
            spelt = (
                piece.head(1)
                .select(
                    spell(columns.col(name), frame.schema[name]).alias(f"{at} {spell.__name__}")
                    for at, name in enumerate(self.partition_by)
                    for spell in (as_text, as_json)
                )
                .row(0)
            )
            texts, values = spelt[::2], [orjson.loads(value or "null") for value in spelt[1::2]]
            folders = [
                f"{quote(name, safe='')}={NULL_PARTITION if text is None else quote(text, safe='')}"
                for name, text in zip(self.partition_by, texts, strict=True)
            ]
            if max(map(len, folders)) > 255:
                raise LimitError("A value of partition_by is too long for a folder's name, which holds 255 bytes.")
            yield (
                "/".join([*folders, ""]),
                dict(zip(self.partition_by, values, strict=True)),
                piece.drop(*map(pl.selectors.by_name, self.partition_by)),
            )

    def _part(self, folder: str, below: str, frame: pl.DataFrame, values: dict[str, Any]) -> Part:
        key = "-".join(f"{number:016x}" for number in first_key(frame)[:8] or (0,))
        token = secrets.token_hex(3) + "".join(self.beginnings[:1])
        path = f"{below}part-{self.step.run_id}-{self.step.number:04x}-{key}-{token}.{self.extension}"
        staged, frame = self.staged(folder, path), user_columns(frame)
        with publishing.staging(
            self.step, self.staging if is_local(folder) else staged, staged, f"{self.url}/"
        ) as file:
            with through(compression_of(path), file, "wb") as stream:
                FORMATS[self.format].write([frame], frame.schema, stream, self.sep)
            file.flush()
            return Part(path, frame.height, file.tell(), values)

    def staged(self, folder: str, path: str) -> str:
        return f"{self.staging}{folder.removeprefix(self.url)}/{path}"

    def publish(self, staged: list[Staged]) -> str:
        folder = staged[0][0]
        parts = sorted((part for _, part, _ in staged if part), key=lambda part: part.path)
        names = list(dict.fromkeys(name for _, _, some in staged for name in some))

        def revised(old: Manifest | None) -> Manifest | None:
            is_retry = old and {part.path for part in parts} & {part.path for part in old.parts}
            return None if is_retry else self._revised(old or Manifest(), parts, names)

        with self.step.blamed(), explained(folder, "write"), publishing.uninterrupted(self.step):
            if is_local(folder):
                commits.on_disk(self.step, folder, self.url, self.staging, parts, revised)
            else:
                commits.in_store(self.step, folder, parts, revised, self.beginnings)
        return f"{folder}/"

    def _revised(self, old: Manifest, parts: list[Part], names: list[str]) -> Manifest:
        filled = [part for part in parts if part.rows]
        if self.mode == "append" and filled and overtaken(self.loads, self.seen, old.loads, identity.is_same_file):
            raise FileError(
                f"{shown(self.url)}: another run has just appended the same input. Run again to add what is left."
            )
        if self.step.run_id < old.fence and self.step.bounded:
            raise FileError(f"{shown(self.url)}: a run that started later has cleared the folder. Run again.")
        if self.mode == "replace":
            kept, loads = [], self.loads
        else:
            replaced = {part.path.rpartition("/")[0] for part in filled if self.mode == "replace-partitions"}
            kept = [part for part in old.parts if part.rows and part.path.rpartition("/")[0] not in replaced]
            names, loads = list(dict.fromkeys(old.columns + names)), identity.together(old.loads, self.loads)
        saved = dt.datetime.now(dt.UTC).isoformat(timespec="seconds")
        schema = old.json_schema if self.json_schema is None else self.json_schema
        fence = self.step.run_id if self.mode == "replace" else f"{self.step.started - _LONGEST_RUN:%Y%m%d}"
        fence = "" if is_local(self.url) else max(fence, old.fence)
        return Manifest(old.revision + 1, saved, names, kept + filled or parts, loads, schema, fence)
