import datetime as dt

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import column, launched, rows

import beam_rda as rda


def test_explode_keeps_order_and_rows_with_nothing_to_split():
    assert column("v", [{"v": "a,b"}, {"v": None}, {"v": "c"}], rda.Explode("v"), rda.Tail(3), batch_bytes=2) == [
        "b",
        None,
        "c",
    ]
    assert column("v", [{"v": [1, 2]}, {"v": []}], rda.Explode("v")) == [1, 2, None]
    assert column("v", [{"v": [1, "x"]}, {"v": "a,b"}, {"v": 5}], rda.Explode("v")) == [1, "x", "a", "b", 5]


def test_explode_json():
    given = [{"id": 1, "j": '[{"id": 7}, {"k": [1]}]'}, {"id": 2, "j": "[3, 4]"}, {"id": 3, "j": None}]
    found = rows(given, rda.ExplodeJson("j"), batch_bytes=16)
    assert [tuple(row.values()) for row in found] == [
        (1, '{"id":7}', 7, None),
        (1, '{"k":[1]}', None, [1]),
        (2, 3, None, None),
        (2, 4, None, None),
        (3, None, None, None),
    ]
    assert list(found[0]) == ["id", "j", "j_id", "k"]
    with pytest.raises(rda.RowError, match="not JSON"):
        rows([{"j": "{"}], rda.ExplodeJson("j"))


def test_implode_joins_in_row_order():
    given = [
        {"k": k, "v": v, "at": at} for at, (k, v) in enumerate([("b", 2), (None, 1), ("b", 1), ("b", 2), ("a", None)])
    ]
    expected = [{"k": "b", "v": "2,1", "at": 0}, {"k": None, "v": "1", "at": 1}, {"k": "a", "v": None, "at": 4}]
    assert rows(given, rda.Implode("k", "v", keep_columns="at"), batch_bytes=2) == expected
    assert column("v", given, rda.Implode("k", "v", "|", False))[0] == "2|1|2"


def test_transpose():
    given = [{"name": "x", "a": 1, "b": "p"}, {"name": "y", "a": 2, "b": None}]
    assert rows(given, rda.Transpose("name")) == [{"column": "a", "x": 1, "y": 2}, {"column": "b", "x": "p", "y": None}]
    with pytest.raises(rda.LimitError, match="10,000 rows"):
        rows([{"a": 1}] * 10_001, rda.Transpose(), batch_bytes=9000)


@pytest.mark.parametrize("agg", ["count", "sum", "min", "max", "mean", "nunique", "first", "last"])
@settings(max_examples=4)
@given(
    st.lists(
        st.tuples(st.none() | st.sampled_from("abc"), st.none() | st.integers(-5, 5), st.floats(-1e6, 1e6)),
        min_size=8,
        max_size=60,
    )
)
def test_groupby_agrees_with_pandas_and_with_itself(agg, values):
    table = pd.DataFrame(values, columns=["k", "n", "x"]).astype({"n": "Int64", "k": "str"})
    expected = table.groupby("k", dropna=False).agg(agg).reset_index()
    found = rows(table, rda.GroupBy("k", agg), batch_bytes=40)
    assert found == rows(table, rda.GroupBy("k", agg))
    assert found == [
        pytest.approx(row, abs=1e-6) for row in expected.astype(object).where(expected.notna(), None).to_dict("records")
    ]


def test_groupby_counts_rows_and_does_not_wrap_or_skip_text():
    assert rows([{"k": 1}, {"k": 1}], rda.GroupBy("k")) == [{"k": 1, "count": 2}]
    with pytest.raises(rda.LimitError, match="does not fit"):
        rows([{"k": 1, "n": 2**62}] * 2, rda.GroupBy("k", "sum"))
    with pytest.raises(rda.RowError, match="column 'n': the value is not a number"):
        rows([{"k": 1, "n": "x"}], rda.GroupBy("k", "sum"))


def test_hist_starts_at_midnight_fills_gaps_and_counts_rows_without_a_time():
    frames, counts = launched(
        [{"t": t} for t in ("2024-01-02 00:13", None, "2024-01-02 00:21")], rda.Hist("t", "7m"), batch_bytes=16
    )
    assert frames[0].rows() == [
        (dt.datetime(2024, 1, 2, 0, minute, tzinfo=dt.UTC), count) for minute, count in ((7, 1), (14, 0), (21, 1))
    ]
    assert counts["2 dm:hist"]["no_time"] == 1


def test_aligned_groups_share_their_bins():
    found = rows([{"t": 0, "g": None}, {"t": 60, "g": "a"}], rda.HistGroupby(timestamp="t", interval="1m", groupby="g"))
    assert [(row["g"], row["count"]) for row in found] == [("a", 0), ("a", 1), (None, 1), (None, 0)]


def test_too_many_bins_are_refused():
    with pytest.raises(rda.LimitError, match="Widen the interval"):
        rows([{"t": "1970-01-01"}, {"t": "2024-01-01"}], rda.Hist("t", "1s"))
