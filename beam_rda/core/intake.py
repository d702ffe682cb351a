"""Turning the elements of an ordinary PCollection into batches."""

import dataclasses
import datetime as dt
import secrets
from collections.abc import Iterator, Mapping
from typing import Any

import apache_beam as beam
import pandas as pd
import polars as pl
import pyarrow as pa

from beam_rda.core import barrier
from beam_rda.core.batch import Batch, ordered
from beam_rda.core.run import Rows
from beam_rda.core.step import Step
from beam_rda.errors import ColumnError, ParameterError
from beam_rda.values import frames, hidden
from beam_rda.values.columns import check_names
from beam_rda.values.python import frame_of, loose_from_python
from beam_rda.values.types import TIMESTAMP

TABLES = (pl.DataFrame, pd.DataFrame, pa.Table, pa.RecordBatch)
_ROW_BYTES = 256
_YEAR_1 = -62_135_596_800


def take(step: Step, elements: Any) -> Rows:
    """Batches of one schema, as far as that can be known."""
    rows = batched(step, elements)
    return barrier.settle(step, rows, closing(step, rows))


def batched(step: Step, elements: Any) -> Rows:
    """Batches whose columns and types are not yet settled."""
    if elements.windowing.windowfn.is_merging():
        raise ParameterError("Bots cannot work in session windows, which merge: a batch lies in one window.")
    batches = elements | "Batch" >> beam.ParDo(barrier.Bundling(step, _size, step.batch_bytes, _Batcher(step)))
    batches.element_type = Batch
    return Rows(batches)


def closing(step: Step, rows: Rows) -> list[Any]:
    """The closing batch, if these rows must have one."""
    if rows.windowed or not rows.bounded:
        return []
    start = rows.batches.pipeline | "End" >> beam.Impulse()
    return [start | "Closing" >> beam.Map(lambda _: barrier.closing_batch(step)).with_output_types(Batch)]


def frame_from(rows: Any) -> pl.DataFrame:
    """A Polars, pandas or Arrow table, or a list of rows, with types that may still be loose."""
    if isinstance(rows, pd.DataFrame):
        rows = rows.reset_index() if any(name is not None for name in rows.index.names) else rows
        if not rows.columns.astype(str).is_unique:
            raise ColumnError("The data frame has two columns of the same name.")
        frame = pl.DataFrame(
            [_from_pandas(str(name), values) for name, values in rows.items()] or None, height=len(rows)
        )
    else:
        frame = frames.from_outside(pl.DataFrame(rows)) if isinstance(rows, TABLES) else frame_of([*map(_record, rows)])
    check_names(frame.columns)
    return frame


def _from_pandas(name: str, values: Any) -> pl.Series:
    if values.dtype == object:
        return loose_from_python(name, values.where(values.notna(), None).tolist())
    return frames.from_outside(pl.Series(name, pa.array(values)).to_frame()).to_series()


def _record(element: Any) -> Mapping[str, Any]:
    if type(element) is dict or isinstance(element, Mapping):
        return element
    if isinstance(element, bytes):
        try:
            return {"raw": element.decode()}
        except UnicodeError:
            return {"raw": element}  # kept whole: bytes become base64 wherever text is needed
    if isinstance(element, str):
        return {"raw": element}
    if hasattr(element, "_asdict"):
        return element._asdict()
    if dataclasses.is_dataclass(element):
        return {field.name: getattr(element, field.name) for field in dataclasses.fields(element)}
    raise ColumnError(f"A {type(element).__name__} is not a row. Give dicts, Rows, named tuples, text or data frames.")


def _size(element: Any) -> int:
    if type(element) is dict:
        return _ROW_BYTES + sum(len(value) for value in element.values() if type(value) is str)
    if isinstance(element, str | bytes):
        return _ROW_BYTES + len(element)
    return 1 << 62 if isinstance(element, (*TABLES, Batch)) else 2 * _ROW_BYTES


def bounds_of(window: Any) -> tuple[dt.datetime, dt.datetime] | None:
    if not isinstance(window, beam.window.IntervalWindow):
        return None
    return window.start.to_utc_datetime(has_tz=True), window.end.to_utc_datetime(has_tz=True)


class _Batcher:
    """Rows keep the order in which one worker got them. The order between workers is arbitrary."""

    def __init__(self, step: Step) -> None:
        self.step = step
        self.worker: int | None = None
        self.rows = 0

    def __call__(self, elements: list[Any], micros: list[int], window: Any) -> Iterator[Batch]:
        """Only the last element can be a table, since that fills the bundle."""
        # Elements with no timestamp land in a window that no calendar has.
        bounds = None if getattr(window, "start", 0) < _YEAR_1 else bounds_of(window)
        table = elements.pop() if isinstance(elements[-1], (*TABLES, Batch)) else None
        if elements:
            yield self.batch(frame_from(elements), micros[: len(elements)], bounds)
        if isinstance(table, Batch):
            if not (isinstance(window, beam.window.GlobalWindow) or (bounds and bounds == table.window)):
                raise ParameterError("beam.WindowInto moves whole batches. Between bots, use rda.WindowBy.")
            yield table.but(closing=False, place=None, window=bounds)
        elif table is not None:
            frame = frame_from(table)
            yield self.batch(frame, micros[-1:] * frame.height, bounds)

    def batch(self, frame: pl.DataFrame, micros: list[int], window: Any) -> Batch:
        if self.worker is None:
            self.worker, self.rows = secrets.randbits(32), secrets.randbits(22) << 40
        frame = ordered(frame, self.step.number, self.worker, self.rows).with_columns(
            pl.Series(hidden.EVENT_TIME, micros, pl.Int64), pl.lit(self.step.now, TIMESTAMP).alias(hidden.ARRIVAL)
        )
        self.rows += frame.height
        return Batch(frame, open=not self.step.bounded, window=window)
