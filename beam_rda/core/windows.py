"""Fixed windows for batches."""

import datetime as dt
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.utils.timestamp import Timestamp

from beam_rda.core import barrier
from beam_rda.core.batch import Batch
from beam_rda.languages.times.epoch import EPOCH
from beam_rda.values import hidden

_FOR_EVER = dt.timedelta(days=36_500)


def fixed(size: dt.timedelta, lateness: dt.timedelta | None = None, offset: dt.timedelta = dt.timedelta()) -> Any:
    """Unless `lateness` sets a limit, what comes late makes a further pane and is never dropped."""
    windows = beam.window.FixedWindows(size.total_seconds(), offset.total_seconds())
    return beam.WindowInto(windows, allowed_lateness=(lateness or _FOR_EVER).total_seconds())


def split(batch: Batch, size: dt.timedelta) -> Iterator[Any]:
    """A timestamped batch for each window that the rows' event times fall in."""
    numbers = batch.frame[hidden.EVENT_TIME] // (size // size.resolution) if batch.frame.height else None
    for number, piece in [] if numbers is None else barrier.pieces(batch, numbers):
        start, time = EPOCH + number * size, Timestamp(micros=piece.frame[hidden.EVENT_TIME].min())
        yield beam.window.TimestampedValue(piece.but(closing=False, window=(start, start + size)), time)
