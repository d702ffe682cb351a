import datetime as dt
import io
import random
from decimal import Decimal

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from beam_rda.core.ordering import _rows_before
from beam_rda.values import packing
from beam_rda.values.sorting import sort_keys, sorting
from beam_rda.values.types import TIMESTAMP

ROWS = 5000
POOLS = [
    pl.Series([0, 1, None, 255, 256]),
    pl.Series([-(2**63), 2**63 - 1, 0, -1, None]),
    pl.Series([2**64 - 1, 2**64 - 300, 2**64 - 2], dtype=pl.UInt64),
    pl.Series([2**64 - 1, 0, 2**32], dtype=pl.UInt64),
    pl.Series([-(2**100), 5, 2**100], dtype=pl.Int128),
    pl.Series([-128, 127, 0], dtype=pl.Int8),
    pl.Series(range(-ROWS, ROWS)) * 1_000_003,
    pl.Series([0.0, -0.0, 1.5, float("nan"), float("-inf"), float("inf"), None]),
    pl.Series(["", "a", "B", "é", "a" * 40, "a" * 41, None]),
    pl.Series([f"text {number}" for number in range(ROWS)]),
    pl.Series(
        [f"{number % 97}.{'é' * (number % 3)}{number}{chr(0) * (number % 2)}" for number in range(ROWS)] + [None] * 9
    ),
    pl.Series([f"{number // 2}{chr(0) * (number % 2)}" for number in range(ROWS)]),
    pl.Series([f"{'long ' * 20}{number}" for number in range(ROWS)]),
    pl.Series(["the same long text in every row"]),
    pl.Series([None], dtype=pl.String),
    pl.Series([None], dtype=pl.Int64),
    pl.Series([7, None]),
    pl.Series([True, False, None]),
    pl.Series([b"\xff", b"", b"a"]),
    pl.Series([Decimal("1.50"), Decimal("-2.25"), None]),
    pl.Series([dt.date(1960, 1, 1), dt.date(2026, 3, 1)]),
    pl.Series([1, 2, 10**6, None]).cast(TIMESTAMP),
    pl.Series([1_700_000_000_000_000_001]).cast(pl.Datetime("ns", "UTC")),
    pl.Series([[1], [], None]),
]


def table(chance, pools):
    return pl.DataFrame(
        pool.sample(ROWS, with_replacement=True, seed=chance.randrange(10**6)).alias(f"c{at}")
        for at, pool in enumerate(pools)
    )


@pytest.mark.parametrize("seed", range(4))
def test_sorting_agrees_with_polars_and_bounds_are_found(seed):
    chance = random.Random(seed)
    for first in POOLS:
        frame = table(chance, [first, *chance.sample(POOLS, chance.randrange(4))])
        descending = [chance.random() < 0.5 for _ in frame.columns]
        keys = sort_keys(frame, frame.columns, descending)
        wanted = keys.with_row_index().sort(keys.columns, descending=descending, nulls_last=True, maintain_order=True)
        assert sorting(keys).to_list() == wanted["index"].to_list(), frame.schema
        keys = wanted.drop("index")
        places = sorted(chance.sample(range(ROWS), chance.choice([0, 1, 30])))
        runs = keys.select(pl.struct(pl.all()).rle_id()).to_series()
        assert _rows_before(keys, keys[places]) == [runs.search_sorted(runs[place], "left") for place in places]


def test_any_slice_of_a_packed_frame_comes_back_as_it_was():
    frame = table(random.Random(1), POOLS)
    packed, recipe = packing.packed(frame)
    assert packed.estimated_size() < frame.estimated_size() * 0.8
    for start, count in [(0, ROWS), (17, 1), (4000, 1000), (5, 0)]:
        packing.write(packed.slice(start, count), file := io.BytesIO())
        assert_frame_equal(packing.unpacked(packing.read(file.getvalue()), recipe), frame.slice(start, count))
