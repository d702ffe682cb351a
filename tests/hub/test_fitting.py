import datetime as dt
from decimal import Decimal

import polars as pl
import pytest
from lakes import at

from beam_rda.hub.fitting import fit
from beam_rda.values.types import TIMESTAMP

BAD = object()
USER = pl.Struct({"age": pl.Int64, "name": pl.String})


@pytest.mark.parametrize(
    ("values", "dtype", "wanted"),
    [
        (["7", " 8 ", "", "1.5", "x", "2147483648"], pl.Int32(), [7, 8, None, BAD, BAD, BAD]),
        ([1.0, 1.5, None], pl.Int64(), [1, BAD, None]),
        ([2**53, 2**53 + 1, 3], pl.Float64(), [2.0**53, BAD, 3.0]),
        ([0.5, 1e60, 16777217.0], pl.Float32(), [0.5, BAD, BAD]),
        (["1.50", "1.505", "1000", "1e1", "1e-3"], pl.Decimal(4, 2), [Decimal("1.5"), BAD, BAD, Decimal(10), BAD]),
        (["yes", "0", "perhaps"], pl.Boolean(), [True, False, BAD]),
        (["2026-03-01 01:00", "2026-03-01T01:00:00Z", "01/02/2026", ""], TIMESTAMP, [at(1), at(1, 1), BAD, None]),
        (["2026-03-01", "2026-03-01 10:00"], pl.Date(), [dt.date(2026, 3, 1), BAD]),
        ([[1, 2], None], pl.String(), ["[1,2]", None]),
        ([["1"], ["x", "2"], [], None], pl.List(pl.Int64), [[1], BAD, [], None]),
        ([{"age": "1", "x": None}, {"age": "2", "x": 1}, None], USER, [{"age": 1, "name": None}, BAD, None]),
        (["text"], USER, [BAD]),
    ],
)
def test_a_value_is_kept_as_it_is_or_does_not_fit(values, dtype, wanted):
    result, failed = fit(pl.Series(values), dtype, "Europe/Madrid", at(9))
    assert result.dtype == dtype
    failures = [False] * len(values) if failed is None else failed
    assert [BAD if bad else value for value, bad in zip(result.to_list(), failures, strict=True)] == wanted
