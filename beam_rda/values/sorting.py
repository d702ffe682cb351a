"""Sorting rows. Keys become small whole numbers, which NumPy sorts many times faster than Polars compares rows."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl
import pyarrow.compute as pc

from beam_rda.values.columns import find
from beam_rda.values.repeats import distinct_values
from beam_rda.values.text import as_text
from beam_rda.values.types import is_mixed

_DESCENDING = " descending"
_FEW_ROWS = 2048
_DIGIT_BITS = 32
_SHORT_TEXT = 48
_Digit = tuple[np.ndarray[Any, np.dtype[np.uint64]], int]
"""A part of each row's key, and how many bits it has."""


def sort_keys(frame: pl.DataFrame, names: Sequence[str], descending: Sequence[bool] = ()) -> pl.DataFrame:
    """What to sort by. Of values of mixed types, numbers come before all else. A key's name says its direction."""
    keys = []
    for at, name in enumerate(names):
        values, dtype, *_ = find(frame.schema, name)
        direction = _DESCENDING if descending and descending[at] else ""
        if is_mixed(dtype):
            number = values.ext.storage().cast(pl.Float64, strict=False)
            is_text = pl.when(values.is_not_null()).then(number.is_null())
            parts = [
                is_text,
                number,
                values.ext.storage().cast(pl.Int128, strict=False).fill_null(number.cast(pl.Int128, strict=False)),
                pl.when(is_text).then(as_text(values, dtype)),
            ]
        else:
            parts = [as_text(values, dtype) if dtype.is_nested() or dtype == pl.Null else values]
        keys += [part.alias(f"{at}.{number}{direction}") for number, part in enumerate(parts)]
    return frame.select(keys)


def sorted_by(frame: pl.DataFrame, keys: pl.DataFrame) -> pl.DataFrame:
    return gathered(frame, sorting(keys))


def gathered(frame: pl.DataFrame, positions: pl.Series) -> pl.DataFrame:
    """The rows in the order that `sorting` gave."""
    return frame if positions.is_sorted() else frame.rechunk()[positions]


def sorting(keys: pl.DataFrame) -> pl.Series:
    """The positions of the rows in sorted order, nulls last. Equal rows keep their order."""
    flags = [name.endswith(_DESCENDING) for name in keys.columns]
    if keys.height <= _FEW_ROWS:
        by = pl.arg_sort_by(keys.columns, descending=flags, nulls_last=True, maintain_order=True)
        return keys.select(by).to_series()
    # Each pass sorts words that hold as many digits as fit, the last ones first, above the row's present place.
    place_bits, places = keys.height.bit_length(), np.arange(keys.height, dtype=np.uint64)
    words, used = list[Any](), 64
    for digit, bits in reversed([each for series, flag in zip(keys, flags) for each in _digits(series, flag)]):  # noqa: B905
        if used + bits > 64:
            words.append(np.zeros(keys.height, np.uint64))
            used = place_bits
        words[-1] |= digit << np.uint64(used)
        used += bits
    positions = places.astype(np.uint32)
    for at, word in enumerate(words):
        word = (word[positions] if at else word) | places
        word.sort()
        positions = positions[(word & np.uint64((1 << place_bits) - 1)).view(np.int64)]
    return pl.Series(positions)


def _digits(values: pl.Series, descending: bool) -> Iterator[_Digit]:
    if values.null_count() == len(values):
        return
    if values.has_nulls():
        yield values.is_null().to_numpy().astype(np.uint64), 1
    for numbers in _numbers(values.to_physical()):
        yield from _distances(numbers, descending)


def _numbers(values: pl.Series) -> Iterable[Any]:
    """Arrays of whole numbers that, compared in turn, are in the order of the values."""
    if values.dtype == pl.String:
        distinct, places = distinct_values(values)
        if places is not None:
            values = distinct.rank("dense").gather(places)
        elif (lengths := values.str.len_bytes().fill_null(0).to_numpy()).max() <= _SHORT_TEXT:
            width = int(lengths.max()) // 4 * 4 + 4
            padded = pc.ascii_rpad(values.fill_null("").rechunk().to_arrow(), width, "\0").buffers()[2]
            return [*np.frombuffer(padded, ">u4", len(values) * width // 4).reshape(len(values), -1).T, lengths]
    if not values.dtype.is_integer() or values.dtype in (pl.Int128, pl.UInt128):
        values = values.rank("dense")
    return [values.fill_null(values.min()).to_numpy()]


def _distances(numbers: Any, descending: bool) -> Iterator[_Digit]:
    least, most = numbers.min(), numbers.max()
    span, numbers = int(most) - int(least), numbers.astype(np.uint64)  # which wraps round, as the difference does
    numbers = most.astype(np.uint64) - numbers if descending else numbers - least.astype(np.uint64)
    if span >> _DIGIT_BITS:
        yield numbers >> np.uint64(_DIGIT_BITS), span.bit_length() - _DIGIT_BITS
        yield numbers & np.uint64((1 << _DIGIT_BITS) - 1), _DIGIT_BITS
    elif span:
        yield numbers, span.bit_length()
