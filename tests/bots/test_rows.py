import random
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import column, frame, launched, rows

import beam_rda as rda

NUMBERS = [{"n": n} for n in range(200)]


def test_addrow_appends_in_order_and_widens_without_loss():
    found = rows("@dm:empty --> @dm:addrow a = 1 & b = x --> @dm:addrow a = 2.5 & c = true --> @dm:addrow b = 7")
    assert found == [{"a": 1.0, "b": "x", "c": None}, {"a": 2.5, "b": None, "c": True}, {"a": None, "b": 7, "c": None}]
    assert column("a", [{"a": 2**62 + 1}], rda.AddRow(a=0.5)) == [2**62 + 1, 0.5]


def test_empty_clears_the_table():
    assert frame(NUMBERS, rda.Empty()).shape == (0, 0)


def test_head_and_tail_follow_row_order_across_batches():
    assert column("n", NUMBERS, rda.Tail(50), rda.Head(3), batch_bytes=64) == [150, 151, 152]
    assert column("n", NUMBERS, rda.Tail(0)) == []


@pytest.mark.parametrize(
    ("settings", "count"), [({"n": 7}, 7), ({"n": 0.25}, 50), ({"n": 999}, 200), ({"n": 999, "replace": True}, 999)]
)
def test_sample_is_exact(settings, count):
    found = column("n", NUMBERS, rda.Sample(**settings), batch_bytes=200)
    assert len(found) == count
    assert found == sorted(found if settings.get("replace") else set(found))


@settings(max_examples=15)
@given(
    st.lists(st.tuples(st.none() | st.integers(0, 3), st.none() | st.text("aé", max_size=2)), max_size=80),
    st.sampled_from([16, 100, 10**6]),
)
def test_sort_and_dedup_equal_plain_python(pairs, batch_bytes):
    given = [{"a": a, "b": b, "at": at} for at, (a, b) in enumerate(pairs)]
    expected = sorted(given, key=lambda row: (row["a"] is None, -(row["a"] or 0), row["b"] is None, row["b"] or ""))
    assert rows(given, rda.Sort("a,b", "desc,asc"), batch_bytes=batch_bytes) == expected
    kept = [at for at, pair in enumerate(pairs) if pair == (None, None) or pair not in pairs[at + 1 :]]
    assert column("at", given, rda.Dedup("a,b", keep="last"), batch_bytes=batch_bytes) == kept


def test_sort_puts_numbers_before_text_in_a_mixed_column():
    values = [10, "b", None, 2**62 + 1, 9.5, "a", 2**62]
    assert column("v", [{"v": v} for v in values], rda.Sort("v")) == [9.5, 10, 2**62, 2**62 + 1, "a", "b", None]


def test_sort_never_gathers_the_table_even_if_all_keys_are_equal():
    chance = random.Random(0)
    frames, _ = launched([{"k": 0, "n": chance.random()} for _ in range(3000)], rda.Sort("k"), batch_bytes=1000)
    assert max(map(len, frames)) < 500


def test_dedup_tells_rows_apart_by_their_boundaries_and_nulls():
    given = [
        {"a": "ab", "b": "c"},
        {"a": "a", "b": "bc"},
        {"a": None, "b": ""},
        {"a": "", "b": None},
        {"a": None, "b": None},
    ]
    assert rows(given + given, rda.Dedup()) == given


def test_dedup_within_emits_a_key_again():
    given = [{"key": "k", "t": t} for t in (40, 0, 70, 20, None, None, 129, 130)]
    assert column("t", given, rda.Dedup(within="60s", timestamp="t"), batch_bytes=20) == [0, 70, None, None, 130]
    with pytest.raises(rda.ParameterError, match="within needs timestamp"):
        rows(given, rda.Dedup(within="60s"))


def test_the_real_log_has_its_known_counts(shared_data):
    source = rda.LoadFile(shared_data / "access-log/access.log")
    assert frame(source, rda.Dedup(), batch_bytes=50_000).height == 9981
    clients = Counter(column("clientip", source, rda.Grok(pattern="%{COMMONAPACHELOG}"), rda.Dedup("clientip")))
    assert len(clients) == clients.total() == 1753


def test_filters():
    given = [{"a": 1, "t": "2020-01-01"}, {"a": None, "t": "2999-01-01"}]
    assert rows(given, rda.Filter("a != 1 GET t as 'when'")) == [{"when": "2999-01-01"}]
    assert rows(given, rda.SafeFilter("b is null and a = 1 GET a, b")) == [{"a": 1, "b": None}]
    assert rows(given, rda.TimeFilter("t before -1d")) == rows(given, rda.DropNull("a")) == given[:1]
    with pytest.raises(rda.ParameterError, match="needs a test with before"):
        rda.TimeFilter("a = 1")
    with pytest.raises(rda.RowError, match="day or its month first"):
        rows([{"t": "01/02/2024"}], rda.Filter("t after -1d"))
