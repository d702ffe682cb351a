"""files:loadfile."""

import codecs
import dataclasses
import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Annotated, Any, Literal

import apache_beam as beam
import polars as pl
from pydantic import PlainValidator

from beam_rda.core import barrier, manifest, publishing
from beam_rda.core.batch import Batch
from beam_rda.core.bot import Bot
from beam_rda.core.loads import Load
from beam_rda.core.parameters import Count, Regex, Text, Types, checked, lower
from beam_rda.core.positions import Position
from beam_rda.core.run import Rows, Run
from beam_rda.core.step import Step
from beam_rda.core.storage import File, absolute, is_local, read_bytes, shown
from beam_rda.errors import ParameterError
from beam_rda.files import identity, reading
from beam_rda.files.formats import FORMATS, format_name
from beam_rda.files.formats.base import Needed, Options, Split, floats_in
from beam_rda.files.listing import find_files

POSITION_VERSION = 1
_MOST_KEPT = 4 << 30
_MOST_STRIPES = 4


def _encoding(name: str) -> None:
    try:
        "".encode(codecs.lookup(name).name)
    except LookupError:
        raise ValueError(f"there is no text encoding {name!r}") from None


def _separator(value: Any) -> str:
    sep = {"\\t": "\t", "tab": "\t"}.get(value, value)
    if not isinstance(sep, str) or len(sep.encode()) != 1 or sep in '"\r\n':
        raise ValueError("it must be one ASCII character, and not a quote or a line end")
    return str(sep)


FormatName = Annotated[Literal["lines", "csv", "tsv", "json", "jsonl", "parquet", "xlsx"], lower]
Separator = Annotated[str, PlainValidator(_separator)]


class LoadFile(Bot, name="files:loadfile"):
    """Read files. Their columns and types are settled over the whole input, and never guessed lossily."""

    is_source = True
    example = "@files:loadfile  filename = 'sites.csv'"
    needed = Needed()

    filename: Text
    """A path, glob, folder or URL. A name that ends in `.gz`, `.zst`, `.bz2` or `.xz` is decompressed."""
    format: FormatName | None = None
    """By default the extension says, and a file of any other extension is `lines`, with the one column `raw`."""
    types: Literal["str"] | Types | None = None
    """`'str'` for all text, or `'column:type,...'` with str, int, float or bool.

    It spares the pass that finds the types.
    """
    encoding: Annotated[str, checked(_encoding)] = "utf-8"
    """A byte-order mark overrides it."""
    sep: Separator | None = None
    """By default whichever of comma, semicolon, tab and bar fits the first rows."""
    skip_rows: Count | None = None
    """How many lines stand above the header. By default titles and empty lines are recognised."""
    sheet: Text | None = None
    """Needed if a workbook has several sheets with cells."""
    multiline: Regex | None = None
    """For `lines`: a regex that the first line of each record matches. Other lines join the record above."""
    source_columns: bool = False
    """Add `source_path` and `source_line`."""
    new_only: bool = False
    """Read only what no committed run has read."""
    group: Text | None = None
    """Names the position that `new_only` keeps. By default each pipeline has its own."""

    def look(self, run: Run) -> None:
        run.workers.reach(self.filename)
        if self.new_only:
            run.workers.reach(run.workspace, "The workspace ")
        self.files = find_files(self.filename, required=not (self.new_only and run.follows))
        if self.multiline and any((self.format or format_name(file.url)) != "lines" for file in self.files):
            raise ParameterError("multiline is for the format lines.", "multiline")

    def build(self, rows: Rows) -> Rows:
        files, run = self.files, Run.of(rows.batches.pipeline)
        del self.files
        if self.new_only:
            files = self._unread(files, run)
        options = Options(**{name: getattr(self, name) for name in Options._fields if name in self.declared})
        format = self.format or (None if files else format_name(self.filename))
        renamed = self.__dict__.pop("renamed", ())
        rows = read(self, rows.batches, files, options._replace(format=format, needed=self._needed_of(files)))
        return dataclasses.replace(rows, incremental=self.new_only, files=(*rows.files, *renamed))

    def _needed_of(self, files: list[File]) -> Needed:
        """Rows are left out only where none can be a row error."""
        is_parquet = not self.types and all((self.format or format_name(file.url)) == "parquet" for file in files)
        return self.needed if is_parquet else Needed(self.needed.column)

    def position_in(self, run: Run) -> "FilePosition":
        key = hashlib.sha256(f"{self.group or run.reader}\n{absolute(self.filename)}".encode()).hexdigest()[:32]
        run.sources.append(key)
        return FilePosition(self.step, f"{run.workspace}/positions/{key}.json", [])

    def _unread(self, files: list[File], run: Run) -> list[File]:
        position = self.position_in(run)
        growing = [FORMATS[self.format or format_name(file.url)].by_line for file in files]
        files = [
            identity.without_unfinished_line(file, self.encoding) if grows else file
            for file, grows in zip(files, growing, strict=True)
        ]
        amounts = identity.taken(files, stored := position.stored(), self.encoding)
        unread = [
            file._replace(start=amount if grows else 0)
            for file, amount, grows in zip(files, amounts, growing, strict=True)
            if amount != identity.ALL and file.end != 0
        ]
        # A rotated file is noted under its new name, since its successor's load may replace the one that it has.
        seen = {Load(load.url, load.size, load.modified) for load in stored}
        self.renamed = [
            file._replace(start=identity.ALL)
            for file, amount in zip(files, amounts, strict=True)
            if amount == identity.ALL and identity.glance(file) not in seen
        ]
        position.loads.extend(identity.identify_all([*unread, *self.renamed], self.encoding))
        position.is_idle = not unread
        self._graph["applied"].position = position
        return unread


def read(bot: Bot, start: Any, files: Sequence[File], options: Options) -> Rows:
    """The graph that reads these files. `start` holds one element."""
    step, options = bot.step, options._replace(batch_bytes=bot.step.batch_bytes)
    for url in {file.url.rpartition("/")[0] if shown(file.url) == file.url else file.url for file in files}:
        Run.of(start.pipeline).workers.reach(url)
    total = sum(reading.weight(file, options) for file in files)
    size = options.batch_bytes * min(total // (16 * (os.cpu_count() or 1) * options.batch_bytes) + 1, 16)
    tasks = reading.tasks(files, options, size) or [[]]
    if len(tasks) == 1 and total <= size:
        batches = bot.each("Read", start, lambda _: _batches(bot, options, ((0, 0), tasks[0])))
    else:
        numbered = start | "List" >> beam.FlatMap(lambda _: enumerate(tasks))
        if sum(reading.weight(file, options) > size for file in files) > 1:
            numbered = barrier.dealt("Deal files", numbered)
        if all(is_local(file.url) for file in files):  # each stripe reads all of its file
            options = options._replace(
                stripes=min(Run.of(start.pipeline).workers.threads // len(tasks), _MOST_STRIPES) or 1
            )
        parts = barrier.dealt("Deal splits", bot.each("Divide", numbered, partial(_divide, options, size)))
        if reading.needs_survey(files, options):
            keeps = (
                total < _MOST_KEPT
                and step.local_run is not None
                and Run.of(start.pipeline).in_process
                and _has_room(total)
            )
            surveyed = bot.each("Survey", parts, partial(_surveyed, step, options, keeps))
            surveys = barrier.untyped(surveyed | "Findings" >> beam.Map(lambda each: each[1]))
            found = barrier.combine(step, "Settle", surveys, lambda lists: [each for some in lists for each in some])
            settled = bot.each("Schema", found, lambda every: [_settled(every, options)])
            batches = bot.each(
                "Read",
                barrier.untyped(surveyed | "Parts" >> beam.Map(lambda each: each[::2])),
                lambda each, known: _batches(bot, options, each[0], known, each[1]),
                beam.pvalue.AsSingleton(settled),
            )
        else:
            known = reading.settle(reading.survey(tasks[0][:1], options), options)
            batches = bot.each("Read", parts, lambda part: _batches(bot, options, part, known))
    batches.element_type = Batch
    return Rows(batches, total, tuple(files), encoding=options.encoding)


Part = tuple[tuple[int, int], list[Split]]
Kept = list[tuple[barrier.Parcel, Split, set[str]]]
"""Parsed pieces, each with its columns of floats."""


def _has_room(size: int) -> bool:
    return shutil.disk_usage(tempfile.gettempdir()).free > 4 * size


def _divide(options: Options, size: int, numbered: tuple[int, list[Split]]) -> Iterator[Part]:
    number, task = numbered
    return (((number, at), part) for at, part in enumerate(reading.divided(task, options, size)))


def _surveyed(
    step: Step, options: Options, keeps: bool, part: Part
) -> Iterator[tuple[Part, list[tuple[Any, reading.Survey]], Kept | None]]:
    """Each survey has a key that puts it in the order of the input, which gives the order of the columns.

    Parsing text costs more than holding its rows, so the local runner does not do it twice.
    """
    ((number, at), task), kept = part, Kept()

    def pieces() -> Iterator[reading.Piece]:
        for frame, split in reading.pieces(task, options, step.number, step.now):
            if keeps:
                kept.append((barrier.Parcel.of(step, Batch(frame)), split, floats_in(frame)))
            yield frame, split

    if not reading.must_be_read(task, options):
        yield part, [((number, 0, at), reading.survey(task, options))], None
        return
    groups = ([piece] for piece in pieces()) if task[0].stripe[1] > 1 else [pieces()]
    surveys = [((number, turn, at), reading.survey(task, options, some)) for turn, some in enumerate(groups)]
    yield part, surveys, kept if keeps else None


def _settled(surveys: list[tuple[Any, reading.Survey]], options: Options) -> reading.Settled:
    return reading.settle(
        reading.merge_surveys(survey for _, survey in sorted(surveys, key=lambda pair: pair[0])), options
    )


def _batches(
    bot: Bot, options: Options, part: Part, settled: reading.Settled | None = None, kept: Kept | None = None
) -> Iterator[Any]:
    step, ((number, at), task) = bot.step, part
    options = reading.exactly(options, settled) if settled else options
    if settled is not None and kept is not None and not any(options.mixed & floats for *_, floats in kept):
        pieces: Iterable[reading.Piece] = ((parcel.open(step).frame, split) for parcel, split, _ in kept)
    elif settled is not None:
        pieces = reading.pieces(task, options, step.number, step.now)
    elif task or options.format != "lines":
        settled, pieces = reading.alone(task, options, step.number, step.now)
    else:
        settled, pieces = reading.settle({"raw": (None, pl.String())}, options), []
    stretch = hash((step.number, number, at)) & (2**42 - 1)
    count = 0
    for sequence, piece in enumerate(pieces):
        count += piece[0].height
        with step.blamed():
            frame, empty = reading.typed(piece, settled, options)
        good, rejects = bot.sort_out(frame, None)
        step.count(added=frame.height + empty, dropped=empty, out=good.height)
        if run := step.local_run:
            run.rows_read += frame.height
        if good.height:
            yield Batch(good, place=stretch << 20 | sequence * piece[1].stripe[1])
        yield from rejects
    if spared := reading.left_out(task, options, count):
        step.count(added=spared, out=spared)
        dataclasses.replace(step, label=step.label.replace(*options.needed.labels)).count(in_=spared, dropped=spared)
    if (number, at) == (0, 0):
        yield barrier.closing_batch(step, settled.schema)


@dataclasses.dataclass
class FilePosition(Position):
    """What a `new_only` source has read: the file that keeps it, and what this run adds."""

    step: Step
    url: str
    loads: list[Load]

    def stored(self) -> list[Load]:
        return self._loads(read_bytes(self.url))

    def _loads(self, content: bytes | None) -> list[Load]:
        stored = manifest.decode_stored(self.url, content, POSITION_VERSION)
        return [Load(**load) for load in stored["loads"]] if stored else []

    def commit(self) -> None:
        def moved(content: bytes | None) -> bytes:
            loads = identity.together(self._loads(content), self.loads)
            return manifest.encode_stored({"loads": loads}, POSITION_VERSION)

        with self.step.blamed(), publishing.uninterrupted(self.step):
            publishing.revise(self.url, moved)
