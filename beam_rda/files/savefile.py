"""files:savefile, and the graph that every file sink shares."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import apache_beam as beam
import polars as pl

from beam_rda.core import barrier, ordering, publishing
from beam_rda.core.batch import Batch, in_order
from beam_rda.core.manifest import Manifest
from beam_rda.core.parameters import Columns, Text, lower
from beam_rda.core.run import Rows, Run
from beam_rda.core.shapes import require
from beam_rda.core.sinks import Publisher
from beam_rda.core.storage import absolute, explained, is_local, is_web, locate, shown
from beam_rda.errors import FileError, ParameterError
from beam_rda.files.commits import discard
from beam_rda.files.folders import Folder, beginnings_of
from beam_rda.files.formats import FORMATS, format_name
from beam_rda.files.formats.text import compression_of
from beam_rda.files.loadfile import FormatName, Separator
from beam_rda.files.panes import Panes
from beam_rda.files.reruns import Input
from beam_rda.files.single import SingleFile, held_by, resolved
from beam_rda.values.columns import get
from beam_rda.values.text import text_of


class Sink(Publisher):
    load_id: Text | None = None
    """Names this input, so that appending it again adds nothing. Files are known by their content without it."""

    turn = 0
    """Inside a loop, tells one turn's loads from another's."""
    is_chunk = False
    """`load_id` was not given, and stands for all the files that a loop takes in chunks."""

    def input_of(self, rows: Rows, earlier: int) -> Input:
        """`earlier` is how many steps of this job write to the same place before this one."""
        return Input.of(rows, self.load_id, self.turn or earlier, self.is_chunk)

    def to_folder(self, rows: Rows, url: str, mode: str | None, partition_by: list[str], **writing: Any) -> Rows:
        """Write and publish a folder. Gives the rows that it did not hold yet."""
        run = Run.of(rows.batches.pipeline)
        earlier = run.targets.setdefault(url, [])
        given = self.input_of(rows, len(earlier))
        if not rows.bounded:
            folder = Folder(self.step, url, partition_by=partition_by, mode="append", loads=[], seen=[], **writing)
            panes = Panes(self.step, given)
            self.publish_panes(
                url, mode, panes.saved(self._with(rows, partition_by), partial(panes.to_folder, folder), True)
            )
            return rows
        with explained(url, "write"):
            old = None if any(each == "replace" for each, _ in earlier) else Manifest.read(url)
        stored = old.loads if old else []
        if (
            mode is None
            and not rows.incremental
            and partition_by
            and old
            and any(part.rows for part in old.parts)
            and not given.covers(stored)
        ):
            raise ParameterError(
                f"{shown(url)}/ holds the rows of another input. Give mode: append, replace or replace-partitions."
            )
        mode = mode or ("append" if rows.incremental else "replace")
        if mode == "append" and stored:
            saved = given.saved(stored)
            run.saved_to |= given.saved_to(stored)

            def unsaved(batch: Batch) -> Iterator[Batch]:
                left = saved.left(batch.frame)
                self.step.count(already_saved=batch.frame.height - left.height)
                yield batch.but(left)

            rows = rows.but(self.each("Skip what is saved", rows.batches, unsaved))
        loads = given.loads(by_content=mode == "append" or bool(partition_by))
        writing["beginnings"] = beginnings_of(loads, stored) if mode == "append" and not is_local(url) else ()
        folder = Folder(self.step, url, partition_by=partition_by, mode=mode, loads=loads, seen=stored, **writing)
        batches = self._by_partition(rows, partition_by) if partition_by else rows.batches
        limit = self.step.batch_bytes
        staged = batches | "Write" >> beam.ParDo(barrier.Bundling(self.step, barrier.size_of, limit, folder.write))
        self.publish(rows, url, mode, staged, folder.publish, (url, None, []))
        run.undo.append(partial(publishing.remove, folder.staging) if is_local(url) else partial(discard, run.id, url))
        return rows

    def _by_partition(self, rows: Rows, names: list[str]) -> Any:
        """Bring each partition's rows together, or each batch would leave a small file in every partition."""

        def keys(batch: Batch) -> pl.DataFrame:
            values = [text_of(get(batch.frame, name)).alias(str(at)) for at, name in enumerate(names)]
            return pl.DataFrame([*values, *ordering.order_keys(batch)])

        ranges = ordering.ranges(self.step, rows.but(self._with(rows, names)), keys)
        return ranges | "Ranges in order" >> beam.MapTuple(lambda _, batch: batch.but(in_order(batch.frame)))

    def _with(self, rows: Rows, names: list[str]) -> Any:
        """The batches, each with these columns."""

        def checked(batch: Batch) -> Iterator[Batch]:
            self.on(batch, lambda frame: require(frame, names))
            if nested := [name for name in names if name not in self.batch.frame.columns]:
                raise ParameterError(f"partition_by needs a column, and {nested[0]!r} is a field of one.")
            yield self.batch

        return self.each("Check", rows.batches, checked) if names else rows.batches

    def publish_panes(self, url: str, mode: str | None, published: Any) -> None:
        if mode not in (None, "append") or self.load_id:
            raise ParameterError("Input that never ends can only be appended, and has no load_id.")
        self.has_published(url, published)


class SaveFile(Sink, name="files:savefile"):
    """Write one file in row order, or a folder of parts in parallel. The output appears whole or not at all."""

    example = "*dm:filter  status >= 500 GET host, status\n--> @files:savefile  filename = 'errors.csv'"

    filename: Text
    """A path or URL.

    One that ends in `/` is a folder. One that ends in `.gz`, `.zst`, `.bz2` or `.xz` is compressed.
    """
    format: FormatName | None = None
    """By default the extension says. A folder's default is Parquet."""
    partition_by: Columns | None = None
    """Give a folder a `column=value` subfolder for each value."""
    mode: Annotated[Literal["replace", "append", "replace-partitions"], lower] | None = None
    """By default, append what comes from a stream or `new_only`, and otherwise replace."""
    compression: Annotated[Literal["gzip", "zstd", "bz2", "xz"], lower] | None = None
    """For the parts of a folder in a text format. Parquet is always compressed inside, with zstd."""
    sep: Separator | None = None
    """For CSV."""

    def check(self) -> None:
        is_folder = self.filename.endswith("/")
        for name in ("partition_by", "compression"):
            if getattr(self, name) and not is_folder:
                raise ParameterError(f"{name} is for a folder: end filename with /.", name)
        if self.mode == "replace-partitions" and not self.partition_by:
            raise ParameterError("replace-partitions needs partition_by.", "mode")
        if (self.compression or (not is_folder and compression_of(self.filename))) and not FORMATS[
            self._format
        ].compressible:
            raise ParameterError(f"{self._format} is compressed inside, and cannot be compressed again.", "filename")
        if is_web(self.filename) or not self.filename.strip("/"):
            raise ParameterError("filename must be a path, or the URL of a store that can be written.", "filename")

    @property
    def _format(self) -> str:
        return self.format or ("parquet" if self.filename.endswith("/") else format_name(self.filename))

    def look(self, run: Run) -> None:
        url = absolute(self.filename)
        run.workers.reach(url)
        locate(url)
        if not url.endswith("/"):
            self.url = resolved(url)
        elif is_local(url) and Path(url).exists() and not Path(url).is_dir():
            raise FileError(f"{self.filename}: cannot write a folder: a file has that name.")
        else:
            self.url = str(Path(url).resolve()) if is_local(url) else url.rstrip("/")

    def build(self, rows: Rows) -> Rows:
        barrier.require_an_end(rows)
        rows = self.passed(rows)
        if self.filename.endswith("/"):
            packed = {None: "", "gzip": ".gz", "zstd": ".zst"}.get(self.compression, f".{self.compression}")
            extension = {"lines": "txt"}.get(self._format, self._format) + packed
            self.to_folder(
                rows,
                self.url,
                self.mode,
                self.partition_by or [],
                format=self._format,
                extension=extension,
                sep=self.sep,
            )
            return rows
        append = self.mode == "append" or (self.mode is None and (rows.incremental or not rows.bounded))
        if append and Run.of(rows.batches.pipeline).targets.get(self.url):
            raise ParameterError("Two steps cannot append to one file in the same run. Write to a folder.")
        file = SingleFile(self.step, self.url, self._format, self.sep, append, self.input_of(rows, 0))
        if not rows.bounded:
            panes = Panes(self.step, file.given)
            self.publish_panes(self.url, self.mode, panes.saved(rows.batches, partial(panes.to_file, file), False))
            return rows
        staged = self.each(
            "Write", ordering.in_one_place(self.step, rows), partial(ordering.through_disk, self.step, file.write)
        )
        run = Run.of(rows.batches.pipeline)
        run.saved_to |= file.given.saved_to(held_by(self.url)[1]) if append and rows.ranges else {}
        run.undo.append(partial(publishing.remove, publishing.staging_url(self.url, f"{run.id}-{self.step.number}")))
        self.publish(rows, self.url, "append" if append else "replace", staged, file.publish)
        return rows
