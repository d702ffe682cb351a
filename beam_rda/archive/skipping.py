"""An object's bounds and Bloom filters, by which a query leaves it unread."""

import base64
import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import polars as pl

from beam_rda.archive.entries import Entry
from beam_rda.languages.cfxql.sieve import Every, Numbers, Sieve, Some, Texts
from beam_rda.languages.times.epoch import micros
from beam_rda.values.digests import text_digest
from beam_rda.values.type_names import named

_BITS_PER_VALUE, _PROBES = 10, 7
"""About one object in a hundred is read in vain."""
_LONGEST_BOUND = 64


def bounds_of(frame: pl.DataFrame) -> dict[str, list[Any]]:
    found: dict[str, list[Any]] = {}
    for series in frame:
        if series.null_count() == len(series):
            found[series.name] = []
        elif series.dtype == pl.String:
            if max(len(text or "") for text in series.head(8)) <= _LONGEST_BOUND:
                ends = [str(series.min()), str(series.max())]
                found |= {series.name: ends} if max(map(len, ends)) <= _LONGEST_BOUND else {}
        elif series.dtype == pl.Datetime:
            found[series.name] = [*_ends(series.dt.epoch("us"))]
        elif series.dtype.is_numeric() and (numbers := series.cast(pl.Float64)).is_finite().all():
            found[series.name] = [*_ends(numbers)]
    return found


def _ends(series: pl.Series) -> tuple[Any, Any]:
    return series.min(), series.max()


def blooms_of(frame: pl.DataFrame, names: Iterable[str]) -> dict[str, str]:
    """For those of the columns that hold text or whole numbers."""
    filters = {}
    for series in (frame[name] for name in names if frame[name].dtype == pl.String or frame[name].dtype.is_integer()):
        values = series.drop_nulls().unique().cast(pl.String)
        bits = np.zeros(8 * math.ceil((len(values) + 8) * _BITS_PER_VALUE / 8), bool)
        bits[_places(values, len(bits))] = True
        filters[series.name] = base64.b64encode(np.packbits(bits).tobytes()).decode()
    return filters


def _places(texts: pl.Series, size: int) -> Any:
    digests, half = pl.lit(text_digest(texts)), pl.lit(2**64, pl.UInt128)
    start, stride = (each.cast(pl.UInt64).to_numpy() % size for each in pl.select(a=digests % half, b=digests // half))
    return (start[:, None] + stride[:, None] * np.arange(_PROBES, dtype=np.uint64)) % size


def may_match(sieve: Sieve, entry: Entry, blooms: Callable[[], dict[str, str]]) -> bool:
    if isinstance(sieve, Every | Some):
        return (all if isinstance(sieve, Every) else any)(may_match(term, entry, blooms) for term in sieve.terms)
    if sieve.column not in entry.schema or entry.bounds.get(sieve.column) == []:
        return False
    dtype, ends = named(entry.schema[sieve.column]), entry.bounds.get(sieve.column)
    if isinstance(sieve, Texts):
        wanted = [text for text in sieve.values if dtype != pl.String or not ends or ends[0] <= text <= ends[1]]
        return dtype != pl.String or (bool(wanted) and _may_hold(blooms().get(sieve.column), wanted))
    if not isinstance(sieve, Numbers):
        return (
            dtype != pl.Datetime or not ends or (micros(sieve.low) <= ends[1] + 1 and ends[0] - 1 <= micros(sieve.high))
        )
    if dtype.is_numeric() and ends and not (sieve.low <= ends[1] and ends[0] <= sieve.high):
        return False
    if dtype.is_integer() and sieve.high - sieve.low < 100:
        whole = range(math.ceil(sieve.low), math.floor(sieve.high) + 1)
        return _may_hold(blooms().get(sieve.column), [*map(str, whole)])
    return True


def _may_hold(bloom: str | None, texts: list[str]) -> bool:
    if bloom is None:
        return True
    bits = np.unpackbits(np.frombuffer(base64.b64decode(bloom), np.uint8))
    return bool(bits[_places(pl.Series(texts, dtype=pl.String), len(bits))].all(axis=1).any())
