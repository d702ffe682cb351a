"""Where rows wait between one job and the next."""

import pickle
import secrets
import tempfile
import weakref
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import apache_beam as beam
import polars as pl

from beam_rda.core import barrier, ordering, publishing
from beam_rda.core.batch import Batch, first_key
from beam_rda.core.bot import Bot
from beam_rda.core.run import Rows, Run
from beam_rda.core.storage import explained, locate, reading
from beam_rda.values import frames

Stored = tuple[ordering.Spanned, int, str | None]
"""A batch, its number of rows, and the file that holds it, if one does."""


def put(folder: str, item: object, name: str | None = None) -> str:
    system, path = locate(url := f"{folder}/{name or secrets.token_hex(16)}")
    with explained(folder, "keep rows for the next job"):
        system.pipe_file(path, pickle.dumps(item))
    return url


def take(url: str) -> Any:
    with reading(url) as file:
        return pickle.load(file)


def stored(folder: str | None, batch: Batch) -> Stored:
    """Without a folder, the batch stays in memory."""
    frame, url = batch.frame, folder and put(folder, batch)
    parcel = barrier.Parcel(partial(take, url) if url else batch)
    return (
        ordering.Spanned(first_key(frame), first_key(frame, -1), frames.survey_frame(frame), None, parcel),
        len(frame),
        url,
    )


class Kept(Bot):
    """A source of the rows that an earlier job left, with their order and origins, and what was known of them."""

    is_source = True

    pieces: Any
    facts: Any

    @classmethod
    def of(cls, batch: Batch, facts: Rows | None = None) -> "Kept":
        return cls([stored(None, batch.but(closing=True, place=None))], facts or Rows(None, 0))

    @property
    def height(self) -> int:
        return sum(height for _, height, _ in self.pieces)

    def batches(self) -> Iterator[Batch]:
        """In order, in this process."""
        spans = sorted((span for span, *_ in self.pieces), key=lambda span: span.first)
        return ordering.Table(None, spans).batches()  # type: ignore[arg-type]

    def chunks(self, size: int, folder: str | None) -> Iterator[tuple["Kept", pl.DataFrame]]:
        """Each so many rows, and the first of them."""
        pieces, first, room, bytes_ = list[Stored](), pl.DataFrame(), size, 0
        for batch in self.batches():
            frame = batch.frame
            while frame.height:
                piece, frame = batch.but(frame.head(room), closing=not pieces, place=None), frame.slice(room)
                first = first if pieces else piece.frame.head(1)
                pieces.append(stored(folder, piece))
                room, bytes_ = room - piece.frame.height, bytes_ + barrier.size_of(piece)
                if not room:
                    yield Kept(pieces, replace(self.facts, size=bytes_)), first
                    pieces, room, bytes_ = [], size, 0
        if pieces:
            yield Kept(pieces, replace(self.facts, size=bytes_)), first

    def build(self, rows: Rows) -> Rows:
        parcels, facts, step = (
            [span.parcel for span, *_ in self.__dict__.pop("pieces")],
            self.__dict__.pop("facts"),
            self.step,
        )
        if len(parcels) <= 4:
            return facts.but(rows.batches | "Open" >> beam.FlatMap(lambda _: (each.open(step) for each in parcels)))
        numbered = barrier.dealt("Deal", rows.batches | "List" >> beam.FlatMap(lambda _: enumerate(parcels)))
        return facts.but(numbered | "Open" >> beam.Map(lambda pair: pair[1].open(step)))


class Shelf:
    """A folder that lasts for one run: a temporary one or, where workers are elsewhere, one in the workspace."""

    def __init__(self, run: Run) -> None:
        if run.in_process:
            self.folder = tempfile.mkdtemp(prefix="beam_rda-")
        else:
            run.workers.reach(run.workspace, "The workspace ")
            self.folder = f"{run.workspace}/between-jobs/{run.id}"
            system, path = locate(self.folder)
            with explained(self.folder, "write"):
                system.makedirs(path, exist_ok=True)
        self.files: list[tuple[weakref.ref[Kept], list[str]]] = []

    def noted(self, kept: Kept) -> Kept:
        self.files.append((weakref.ref(kept), [url for *_, url in kept.pieces]))
        return kept

    def gather(self, label: str, collections: list[Any]) -> tuple[Any, str]:
        """The end of a graph that lists these small collections, and the file in which the job will leave them."""
        folder, name = self.folder, secrets.token_hex(16)
        tagged = [
            barrier.untyped(each | f"{label} {at}" >> beam.Map(lambda item, at=at: (0, (at, item))))
            for at, each in enumerate(collections)
        ]
        count = len(tagged)

        def write(_: int, items: Any) -> str:
            lists: list[list[Any]] = [[] for _ in range(count)]
            for at, item in items:
                lists[at].append(item)
            return put(folder, lists, name)

        every = barrier.group(f"{label}: together", tagged | f"{label}: all" >> beam.Flatten())
        return every | f"{label}: list" >> beam.MapTuple(write), f"{folder}/{name}"

    def sweep(self) -> None:
        """Between jobs: remove the rows that nothing can ask for any more."""
        for kept, urls in self.files:
            for url in urls if kept() is None else []:
                publishing.remove(url)
        self.files = [each for each in self.files if each[0]() is not None]

    def close(self) -> None:
        publishing.remove(self.folder)
