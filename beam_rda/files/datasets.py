"""Datasets: folders of Parquet parts in the workspace, known by name."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Any

import apache_beam as beam
import polars as pl

from beam_rda.core import barrier, gates, manifest
from beam_rda.core.batch import Batch, rekeyed
from beam_rda.core.bot import Bot
from beam_rda.core.gates import Gate
from beam_rda.core.parameters import Regex, checked
from beam_rda.core.run import Rows, Run
from beam_rda.core.shapes import RowBot
from beam_rda.core.step import Step
from beam_rda.core.storage import File
from beam_rda.errors import FileError, suggest
from beam_rda.files.formats.base import Needed, Options
from beam_rda.files.listing import published_files
from beam_rda.files.loadfile import read
from beam_rda.files.savefile import Sink
from beam_rda.files.schemas import JsonSchema
from beam_rda.files.store import NAME, folder_of, stored_names
from beam_rda.languages import regex


@dataclass(eq=False)
class Perhaps:
    """Rows that belong to a dataset only if all these gates are open, and what they would replace."""

    gates: tuple[Gate, ...]
    rows: Rows
    otherwise: "Pieces"
    chosen: Rows | None = None
    """Whichever it is, once a step has asked."""


Pieces = list[Rows | list[File] | Bot | Perhaps]
"""A dataset as this run sees it: stored files, rows that earlier steps save, and sources of what earlier jobs kept."""


def is_temporary(name: str) -> bool:
    return name.startswith("temp-")


def _check_name(name: str) -> None:
    if not NAME.fullmatch(name):
        raise ValueError(
            "a dataset's name holds letters, digits, spaces, '_', '.' and '-', and does not start with the last three"
        )


DatasetName = Annotated[str, checked(_check_name)]


def pieces_of(name: str, run: Run) -> Pieces:
    if name in run.datasets:
        return run.datasets[name]
    files = published_files(folder_of(name, run.workspace)) if NAME.fullmatch(name) else None
    return [] if files is None else [files]


def advice(name: str, run: Run) -> str:
    if not NAME.fullmatch(name):
        return ""
    return (
        f" There is no dataset {name!r} in "
        f"{run.workspace}.{suggest(name, [*run.datasets, *stored_names(run.workspace)])}"
    )


class _Files(Bot):
    is_source = True

    files: Any

    def build(self, rows: Rows) -> Rows:
        return read(self, rows.batches, self.__dict__.pop("files"), Options())


class Stack(Bot):
    """Datasets one below another."""

    is_source = True

    datasets: Any

    def build(self, rows: Rows) -> Rows:
        return stacked(self, rows, [piece for pieces in self.__dict__.pop("datasets") for piece in pieces])


def stacked(bot: Bot, start: Rows, pieces: Pieces, given: Rows | None = None) -> Rows:
    """`given` are the step's own input, which comes first."""
    step, pipeline = bot.step, start.batches.pipeline
    if given is None and all(isinstance(piece, list) for piece in pieces):
        files = [file for piece in pieces if isinstance(piece, list) for file in piece]
        return read(bot, start.batches, files, Options(needed=getattr(bot, "needed", Needed())))
    every = [_rows_of(piece, f"{at}", step, pipeline) for at, piece in enumerate(pieces)]
    every = [given, *every] if given else every
    if any(rows.windowed or not rows.bounded for rows in every):
        raise FileError("Rows in windows, or from a stream, cannot be recalled or stacked in the run that saves them.")

    def placed(at: int, batch: Batch) -> Iterator[Batch]:
        height = batch.frame.height
        step.count(**{"in_" if given and at == 0 else "added": height}, out=height)
        if len(every) == 1:
            yield batch
        else:
            yield batch.but(rekeyed(batch.frame, step.number, at), closing=batch.closing and at == 0, place=None)

    batches = [
        bot.each(f"Piece {at}", rows.batches, lambda batch, at=at: placed(at, batch)) for at, rows in enumerate(every)
    ]
    if len(every) == 1:
        return every[0].but(batches[0])
    sizes = [rows.size for rows in every]
    size, incremental = (
        None if None in sizes else sum(filter(None, sizes)),
        not given and all(rows.incremental for rows in every),
    )
    # Rows of several inputs have no one identity.
    return barrier.settle(step, Rows(batches[0], size, incremental=incremental), more=batches[1:])


def _rows_of(piece: Rows | list[File] | Bot | Perhaps, label: str, step: Step, pipeline: Any) -> Rows:
    if isinstance(piece, Rows):
        return piece
    if not isinstance(piece, Perhaps):
        source = piece.copy() if isinstance(piece, Bot) else _Files(piece)
        return Run.of(pipeline).rows[pipeline | f"Stored {label}" >> source]
    if set(piece.gates) <= set(Run.of(pipeline).gates):
        return piece.rows
    if piece.chosen is None and piece.otherwise:
        old = piece.otherwise[0] if len(piece.otherwise) == 1 else Stack([piece.otherwise])
        with _whatever_the_gates(Run.of(pipeline)):
            otherwise = _rows_of(old, f"{label}.0", step, pipeline)
        piece.chosen = gates.either(step, f"Either {label}", piece.gates, piece.rows, otherwise)
    elif piece.chosen is None:  # rows whose gate is shut are a table with nothing
        unskipped = piece.rows.batches | f"If any {label}" >> beam.Map(lambda batch: batch.but(skipped=False))
        piece.chosen = piece.rows.but(unskipped)
    return piece.chosen


@contextmanager
def _whatever_the_gates(run: Run) -> Iterator[None]:
    """For a part of the graph that later steps will share."""
    present, run.gates = run.gates, ()
    try:
        yield
    finally:
        run.gates = present


def matching(pattern: str, run: Run) -> list[str]:
    """The names of the datasets, in order."""
    known = pl.Series(sorted({*run.datasets, *stored_names(run.workspace)}), dtype=pl.String)
    return known.filter(regex.compiled(pattern).test(known, "fullmatch")[0]).to_list()


class Save(Sink, RowBot, name="dm:save"):
    """Save a dataset in the workspace, atomically. Later steps of the same run can recall it."""

    example = "*dm:filter  status >= 500 GET host, status\n--> @dm:save  name = 'errors'"

    name: DatasetName
    """One that starts with `temp-` lasts only for the run."""
    append: bool | None = None
    """By default, only what comes from a stream or `new_only` is appended, and not to a `temp-` dataset."""
    schema: Any = None
    """A JSON Schema, as for `dm:validate-data`. The dataset stays bound to it: a row that fails it is a row error."""
    allow_network: bool = False
    """Let the schema's `$ref` be fetched."""

    def look(self, run: Run) -> None:
        if not is_temporary(self.name):
            run.workers.reach(run.workspace, "The workspace ")
        self.before = pieces_of(self.name, run) if self.append is not False or run.gates else []
        run.datasets[self.name] = [Rows(None)]  # enough for `check`; `build` puts the rows here
        stored = manifest.Manifest.read(folder_of(self.name, run.workspace))
        if self.schema is not None:
            run.schemas[self.name] = JsonSchema.find(self.schema, run, self.allow_network)
        elif stored and stored.json_schema:
            run.schemas.setdefault(self.name, JsonSchema(**stored.json_schema))
        self.bound = run.schemas.get(self.name)

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        return self.bound.flag(frame) if self.bound else frame

    def appends(self, incremental: bool) -> bool:
        return incremental and not is_temporary(self.name) if self.append is None else self.append

    def build(self, rows: Rows) -> Rows:
        run, before = Run.of(rows.batches.pipeline), self.__dict__.pop("before")
        append = self.appends(rows.incremental or not rows.bounded)
        rows = fresh = RowBot.build(self, rows)
        if not is_temporary(self.name):
            barrier.require_an_end(rows)
            schema = self.bound.stored() if self.bound else None
            mode = "append" if append else "replace"
            fresh = self.to_folder(
                rows,
                folder_of(self.name, run.workspace),
                mode,
                [],
                format="parquet",
                extension="parquet",
                sep=None,
                json_schema=schema,
            )
        kept, replaced = before if append else [], [] if append else before
        new = fresh if append else rows
        if run.gates and len(replaced) == 1 and isinstance(old := replaced[0], Perhaps) and old.gates == run.gates:
            replaced = old.otherwise
        run.datasets[self.name] = [*kept, Perhaps(run.gates, new, replaced) if run.gates else new]
        return rows


class Recall(Bot, name="dm:recall"):
    """Replace the rows with a dataset."""

    is_source = True
    example = (
        "*dm:filter  status = 404 GET host, status\n--> @dm:save  name = 'missing'\n--> @dm:empty\n"
        "--> @dm:recall  name = 'missing'"
    )

    name: DatasetName
    return_empty: bool = False
    """Take a dataset that does not exist for an empty one."""

    def look(self, run: Run) -> None:
        self.pieces = pieces_of(self.name, run)
        if not self.pieces and not self.return_empty:
            raise FileError(advice(self.name, run).strip())

    def build(self, rows: Rows) -> Rows:
        return stacked(self, rows, self.__dict__.pop("pieces"))


class Concat(Bot, name="dm:concat"):
    """Replace the rows with the datasets whose whole name matches, stacked in the order of their names."""

    is_source = True
    example = """*dm:filter  status = 404 GET host, status
--> @dm:save  name = 'temp-a'
--> @dm:eval  seen = 'True'
--> @dm:save  name = 'temp-b'
--> @dm:concat  names = 'temp-.*'"""

    names: Regex
    return_empty: bool = False
    """It is no error if none matches."""

    def look(self, run: Run) -> None:
        names = matching(self.names, run)
        if not names and not self.return_empty:
            known = sorted({*run.datasets, *stored_names(run.workspace)})
            raise FileError(f"No dataset's name matches {self.names!r}.{suggest(self.names, known)}")
        self.pieces = [piece for name in names for piece in pieces_of(name, run)]

    def build(self, rows: Rows) -> Rows:
        return stacked(self, rows, self.__dict__.pop("pieces"), None if self.is_source else rows)


class ConcatInputDataset(Concat, name="dm:concat-input-dataset"):
    """Add the datasets whose whole name matches below the present rows."""

    is_source = False
    example = (
        "*dm:filter  status = 404 GET host, status\n--> @dm:save  name = 'temp-a'\n"
        "--> @dm:concat-input-dataset  names = 'temp-a'"
    )
