"""What one job hands to the next: rows, temporary datasets, the answers to conditions, and what bots must remember."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import apache_beam as beam
import polars as pl

from beam_rda.bots.dictionaries import EMBEDDED_BYTES
from beam_rda.core import barrier, publishing
from beam_rda.core.batch import Batch, user_columns
from beam_rda.core.bot import Bot
from beam_rda.core.gates import Gate
from beam_rda.core.run import Rows, Run
from beam_rda.core.step import Step
from beam_rda.errors import ParameterError
from beam_rda.files import reading
from beam_rda.files.datasets import Perhaps, Pieces, Recall, is_temporary
from beam_rda.files.formats.base import Options
from beam_rda.files.loadfile import LoadFile
from beam_rda.launch.flow import Held
from beam_rda.launch.shelf import Kept, Shelf, put, stored, take
from beam_rda.launch.trial import first_rows, options_of
from beam_rda.values import hidden


class Carried:
    """Made before a job runs, when it adds `ends` to the graph. Once it has run, `arrive` takes what they left."""

    def __init__(self, run: Run, shelf: Shelf, held: Iterable[Held], gates: list[Gate], memories: list[Any]) -> None:
        self.shelf, self.held, self.gates, self.datasets = shelf, list(held), gates, run.datasets
        self.saves = [save for _, save in memories]
        # A stored dataset is read back, unless it holds only what is new: the steps that recall it must know that.
        saved = [
            piece
            for name, pieces in run.datasets.items()
            for piece in _leaves(pieces)
            if isinstance(piece, Rows) and (is_temporary(name) or piece.incremental)
        ]
        every = [*saved, *(run.rows[each.rows] for each in self.held if each.kept is None and each.rows in run.rows)]
        self.rows = {rows.batches: rows for rows in every}
        if any(rows.windowed for rows in every):
            raise ParameterError("Rows in windows cannot be kept for another job.")
        keep, remember = partial(stored, shelf.folder), partial(put, shelf.folder)
        collections = [
            *(rows | f"Keep rows {at}" >> beam.Map(keep) for at, rows in enumerate(self.rows)),
            *(gate.signal for gate in gates),
            *(items | f"Keep memory {at}" >> beam.Map(remember) for at, (items, _) in enumerate(memories)),
        ]
        self.ends, self.url = [], None
        if self.rows or gates or memories:
            start = collections[0].pipeline | "Even if nothing is kept" >> beam.Impulse()
            end, self.url = shelf.gather("For the next job", [*collections, start])
            self.ends.append(end)

    def arrive(self, run: Run) -> list[tuple[list[str], Any]]:
        """Gives the memories, each as the files of its items and how to save them."""
        lists = iter(take(self.url) if self.url else ())
        kept = {
            batches: self.shelf.noted(Kept(next(lists), replace(rows, batches=None)))
            for batches, rows in self.rows.items()
        }
        for gate in self.gates:
            gate.signal, [gate.is_open] = None, next(lists)
        for each in self.held:
            each.kept = each.kept or kept.get(each.rows)
            each.rows, each.gates, each.source = None, (), None
        for name, pieces in self.datasets.items():
            now = [kept.get(piece.batches) if isinstance(piece, Rows) else piece for piece in _leaves(pieces)]
            if now and all(isinstance(piece, Kept) for piece in now):
                run.datasets[name] = now
        if self.url:
            publishing.remove(self.url)
        self.shelf.sweep()
        return [(next(lists), save) for save in self.saves]


def _leaves(pieces: Pieces) -> Iterator[Any]:
    """Without those that a gate has ruled out."""
    for piece in pieces:
        if not isinstance(piece, Perhaps):
            yield piece
            continue
        if not any(gate.is_open is False for gate in piece.gates):
            yield piece.rows
        if not all(gate.is_open for gate in piece.gates):
            yield from _leaves(piece.otherwise)


def items_of(pipeline: beam.Pipeline, label: str, urls: list[str]) -> Any:
    start = pipeline | f"{label}: start" >> beam.Impulse()
    return barrier.untyped(start | label >> beam.FlatMap(lambda _: map(take, urls)))


def is_stored(pieces: Pieces) -> bool:
    """Whether a dataset can be read without running a job."""
    return all(isinstance(piece, list | Kept) for piece in pieces)


def read_here(source: Bot, rows: Rows) -> Kept | None:
    """The rows that a source has just read, if they are in files small enough to be read while the graph is built."""
    if not (type(source) is Recall or isinstance(source, LoadFile)) or not rows.files or rows.incremental:
        return None
    if isinstance(source, Recall) and source.name in Run.of(rows.batches.pipeline).datasets:
        return None
    if rows.size is None or rows.size > EMBEDDED_BYTES:
        return None
    options = options_of(source) if isinstance(source, LoadFile) else Options()
    frame, _ = first_rows(Step.of(Run.of(rows.batches.pipeline), ""), rows.files, options, 1 << 62, 0)
    return None if hidden.ERROR in frame.columns else Kept.of(Batch(frame), replace(rows, batches=None))


def frames_of(pieces: Pieces) -> Iterator[pl.DataFrame]:
    for piece in pieces:
        if isinstance(piece, Kept):
            yield from (user_columns(batch.frame) for batch in piece.batches())
        elif isinstance(piece, list) and piece:
            yield from reading.whole_frames(piece, Options())[1]
