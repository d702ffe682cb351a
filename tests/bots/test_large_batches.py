"""Batches large enough for the packed spill, and for the quick ways to sort and to drop repeats."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import frame, launched

import beam_rda as rda
from beam_rda.core import spill

ROWS = 60_000


@pytest.fixture
def table(monkeypatch):
    monkeypatch.setattr(spill, "MEMORY_BYTES", 0)
    chance = np.random.default_rng(1)
    few, many = (pl.Series(chance.integers(-5, most, ROWS)) for most in (20, ROWS))
    return pl.select(n=pl.int_range(ROWS), few=few.set(few == 0, None), text=pl.format("é{}", many))


@pytest.mark.parametrize(("columns", "order"), [(["few"], ["desc"]), (["text", "few"], ["asc", "desc"])])
def test_sort(table, columns, order):
    wanted = table.sort(columns, descending=[each == "desc" for each in order], nulls_last=True, maintain_order=True)
    assert_frame_equal(frame(table, rda.Sort(columns, order), batch_bytes=30_000), wanted)


@pytest.mark.parametrize(("key", "keep"), [("few", "first"), ("few", "last"), ("text", "first")])
def test_dedup(table, key, keep):
    wanted = table.filter(getattr(pl.col(key), f"is_{keep}_distinct")() | pl.col(key).is_null())
    frames, counts = launched(table, rda.Dedup(key, keep), batch_bytes=200_000)
    assert_frame_equal(pl.concat(frames), wanted)
    assert counts["2 dm:dedup"] == {"in": ROWS, "dropped": ROWS - wanted.height, "out": wanted.height}


def test_groupby(table):
    wanted = table.group_by("text").agg(pl.all().drop_nulls().last()).sort("text")
    assert_frame_equal(frame(table, rda.GroupBy("text", "last"), batch_bytes=30_000), wanted)
