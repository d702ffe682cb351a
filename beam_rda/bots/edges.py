"""Where bots meet the rest of Beam: rows in, and rows out."""

import dataclasses
from collections.abc import Iterator
from functools import cache
from typing import Annotated, Any

import apache_beam as beam
import polars as pl
from apache_beam.utils.timestamp import Timestamp

from beam_rda.core import barrier, intake
from beam_rda.core.batch import Batch, ordered
from beam_rda.core.bot import Bot
from beam_rda.core.parameters import Columns, Types
from beam_rda.core.run import Rows, Run
from beam_rda.core.shapes import RowBot
from beam_rda.values import casts, frames, hidden
from beam_rda.values.columns import get, visible
from beam_rda.values.python import records_of


class FromRows(RowBot):
    """Batch an ordinary collection. Every bot does this by itself; use this one to give a schema."""

    schema: Types | None = None
    """Each column's type: str, int, float or bool. The rows are then not held back to settle their types."""

    def take(self, given: Any) -> Rows:
        if self.schema is None or given in Run.of(given.pipeline).rows:
            return super().take(given)
        rows = intake.batched(self.step, given)
        closing = intake.closing(self.step, rows)
        return rows.but((rows.batches, *closing) | "With closing" >> beam.Flatten()) if closing else rows

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        if self.schema is None:
            return frame
        self.batch = self.batch.but(open=False)
        return casts.only_typed(frames.as_spelt(frame), self.schema, "schema")


class Table(Bot):
    """A source of the rows of a data frame or a list, in their order."""

    is_source = True

    rows: Annotated[Any, "a pandas, Polars or Arrow table, or a list of rows"]

    def build(self, rows: Rows) -> Rows:
        frame = frames.settled(
            intake.frame_from(self.rows if isinstance(self.rows, intake.TABLES) else list(self.rows))
        )
        size, run, self.rows = int(frame.estimated_size()), Run.of(rows.batches.pipeline), None
        whole = Batch(ordered(frame, self.step.number), open=not frame.width and not frame.height)
        step = max(1, frame.height * self.step.batch_bytes // (size + 1))
        batches = [
            whole.but(piece, place=self.step.number << 32 | at)
            for at, piece in enumerate(whole.frame.iter_slices(step))
        ]
        batches.append(whole.but(whole.frame.clear(), closing=True))
        # In this process a ticket will do, and spares the graph a copy of the rows.
        parcels = [barrier.Parcel(run.spill.put(batch, keep=True) if run.in_process else batch) for batch in batches]
        elements = rows.batches | "Parcels" >> beam.FlatMap(lambda _: parcels)
        elements = elements | "Spread" >> beam.Reshuffle() if len(parcels) > 2 else elements
        return rows.but(self.each("Open", elements, self._opened), size=size)

    def _opened(self, parcel: barrier.Parcel) -> Iterator[Batch]:
        batch = parcel.open(self.step)
        self.step.count(added=batch.frame.height, out=batch.frame.height)
        yield batch


class ToRows(Bot):
    """Plain dicts, each with its event timestamp, for any other Beam transform."""

    columns: Columns | None = None
    """By default all."""

    def build(self, rows: Rows) -> Rows:
        dicts = self.each("Unbatch", rows.batches, self._unbatched)
        dicts.element_type = dict[str, Any]
        return dataclasses.replace(rows, batches=dicts)

    def _unbatched(self, batch: Batch) -> Iterator[Any]:
        frame = batch.frame
        chosen = self.on(batch, lambda frame: [get(frame, name) for name in self.columns or visible(frame)])
        records = records_of(pl.DataFrame(chosen or None, height=frame.height))
        self.step.count(in_=frame.height, out=frame.height)
        if hidden.EVENT_TIME not in frame.columns:
            yield from records
            return
        stamp = cache(lambda micros: Timestamp(micros=micros))
        for record, micros in zip(records, frame[hidden.EVENT_TIME].to_list(), strict=True):
            yield record if micros is None else beam.window.TimestampedValue(record, stamp(micros))
