import datetime as dt
from contextlib import suppress

import polars as pl
import pytest
from fuzzing import damaged, or_refused_in, share
from hypothesis import given

from beam_rda.errors import ColumnError, MissingColumnError, TextError
from beam_rda.languages import cfxql
from beam_rda.languages.cfxql.sieve import sieve
from beam_rda.languages.cfxql.sifting import passes
from beam_rda.languages.filled import Filled

NOW = dt.datetime(2024, 6, 15, 12, tzinfo=dt.UTC)
FRAME = pl.DataFrame(
    {
        "n": [1, 2, 10, None],
        "text": ["cpu high", "a|b", "", None],
        "digits": ["1", "2.0", "9007199254740993", "x"],
        "at": ["2024-06-15 11:50:00", "2024-06-01", "2022-01-01 10:00", None],
        "ok": [True, False, None, True],
        "user": [{"age": 1}, {"age": 5}, None, {"age": None}],
        "odd name": [1.5, float("nan"), 0.0, None],
    }
)


def kept(query, frame=FRAME):
    return cfxql.Scope(frame, NOW).matches(cfxql.parse(query)).arg_true().to_list()


@pytest.mark.parametrize(
    ("column", "spellings", "negations", "operand", "rows"),
    [
        ("n", "=, ==, is, equals, IS  EQUAL TO", "!=, is not, not equals, is not equal to", "2", [1]),
        ("n", ">, gt, is greater than", "", "2", [2]),
        ("n", ">=, gte, is greater than or equal to", "", "2", [1, 2]),
        ("n", "<, lt, is less than", "", "2", [0]),
        ("n", "<=, lte, is less than or equal to", "", "2", [0, 1]),
        ("text", "~, contains, contain, has", "!~, not contains, does not contain, does not contains", "'pu'", [0]),
        ("text", "?, matches", "!?, does not match", r"'^\w\W'", [1]),
        ("text", "^~, starts with", "!^~, does not start with", "'a'", [1]),
        ("text", "~$, ends with", "!~$, does not end with", "'gh'", [0]),
        ("n", "in, is in, is one of, is among, is any of", "not in, not-in, notin, is not in", "[1, '10']", [0, 2]),
        ("text", "in", "is not one of, is not among", "'', 'a|b'", [1, 2]),
        ("text", "is null, is none, is empty", "is not null, is not none, is not empty, notnull, not null", "", [2, 3]),
        ("at", "before, is before", "", "'Jan 1, 2022 11am'", [2]),
        ("at", "after, is after", "", "-15mins", [0]),
        ("at", "during, is during", "is not during, notduring", "'2022-01-01 10:00' to '2024-06-01'", [2]),
    ],
)
def test_every_spelling_and_its_exact_complement(column, spellings, negations, operand, rows):
    for spelling in spellings.split(", "):
        assert kept(f"{column} {spelling} {operand}") == rows
    for spelling in filter(None, negations.split(", ")):
        assert kept(f"{column} {spelling} {operand}") == [at for at in range(4) if at not in rows]


@pytest.mark.parametrize(
    ("query", "rows"),
    [
        ("*", [0, 1, 2, 3]),
        ("n = 1 or n = 2 and ok = false", [0, 1]),
        ("(n = 1 | n = 2) & NOT ok is true", [1]),
        ("digits >= 2", [1, 2]),
        ("digits = 9007199254740992", []),
        ("digits in [1, 2]", [0, 1]),
        ("digits = n", [0, 1]),
        ("digits in [9007199254740992, 'x']", [3]),
        ("n İS 2", [1]),
        ("n = '10'", [2]),
        ("n < 1.5", [0]),
        ("`odd name` > 0", [0]),
        ("user.age > 1", [1]),
        ("text contains '(cpu|disk)'", [0]),
        (r"text contains 'a\|b'", [1]),
        ("text contains '|'", [1]),
        ("text contains '.'", []),
        ("digits matches digits", [0, 1, 2, 3]),
        ("at during today", [0]),
        ("at during this month", [0, 1]),
        ("at during this CY2022", [2]),
        ("at during -720d to -10 days", [1]),
    ],
)
def test_meaning(query, rows):
    assert kept(query) == rows


def test_a_timestamp_compares_with_date_text():
    assert kept("at >= '2024-06-15'", pl.DataFrame({"at": [NOW, NOW - dt.timedelta(1)]})) == [0]


def test_a_timestamp_is_not_ordered_against_text_that_is_no_time():
    with pytest.raises(ColumnError, match="'at' is compared as a time, and '01/02/2024' could have its day"):
        kept("at >= '01/02/2024'", pl.DataFrame({"at": [NOW]}))


@pytest.mark.parametrize(
    "values",
    [
        pl.Series(["1", " 2", "2.0", "+3", "1e1", "x", "", "nan", str(2**63), str(2**53 + 1), None]),
        pl.Series([1, 2**64 - 1, None], dtype=pl.UInt64),
        pl.Series([2, -1, 4], dtype=pl.Int8),
    ],
)
def test_a_list_means_what_its_items_mean_one_by_one(values):
    items, frame = ["-1", "1", "2", "3", "10", str(2**53), str(2**63 - 1), "'x'"], values.to_frame("v")
    assert kept(f"v in {', '.join(items)}", frame) == kept(" or ".join(f"v = {item}" for item in items), frame)


def test_a_variable_is_only_ever_a_value():
    def filled(before, value, after=""):
        return Filled(before + value + after, [(len(before), len(before) + len(value))])

    assert kept(filled("text = '", "x' or n > '0", "'")) == []
    assert kept(filled("n = ", "1 or n = 2")) == []
    assert kept(filled("n = ", "2")) == [1]
    assert kept(filled("text contains '", "cpu|b", "'")) == []
    assert kept(filled("text in '_rda0x_', '_rda7x_', 'cpu ", "high", "'")) == [0]
    assert cfxql.parse(filled("a = '_rda0x_", "v", "'")).condition.operands == ("_rda0x_v",)
    assert kept(filled("", "odd name", " > 0")) == [0]


def test_an_unreadable_time_leaves_a_row_undecided_only_where_it_matters():
    frame = pl.DataFrame({"kind": ["a", "b"], "at": ["soon", "soon"]})
    assert cfxql.Scope(frame, NOW).matches(cfxql.parse("kind = 'a' and at after -1d")).to_list() == [None, False]


def test_a_missing_column_is_an_error_that_offers_the_nearest():
    with pytest.raises(MissingColumnError, match="Did you mean 'text'"):
        kept("txt = 'a'")


@pytest.mark.parametrize(
    ("query", "message", "place"),
    [
        ("a = 1 b = 2", "Expected 'and' here", "b"),
        ("a 1", "Expected an operator", "1"),
        ("a =", "Expected a value after this", ""),
        ("a = 'x", "never closed", "'x"),
        ("a ? '('", "not valid", "'('"),
        ("a during this _rda0x_", "Expected a period", "this _rda0x_"),
        ("a after 'soon'", "not a date", "'soon'"),
        ("not " * 500 + "a = 1", "nested more than", "n"),
    ],
)
def test_a_wrong_query_is_refused_with_its_place(query, message, place):
    with pytest.raises(TextError, match=message) as caught:
        cfxql.parse(query)
    assert query[caught.value.start : caught.value.end] == place


def test_get_names_columns():
    assert cfxql.parse("* get a, `b c` AS 'd'").picks == (("a", "a"), ("b c", "d"))


def test_parameters():
    found = cfxql.parse_parameters(
        r"""a = 'x\'\d' & b is -3 and c == 30d & d = ['p', 1] & e = 007 & f > 0 & g is null"""
    )
    assert [(each.name, each.operator, each.value) for each in found] == [
        ("a", "=", r"x'\d"),
        ("b", "=", -3),
        ("c", "=", "30d"),
        ("d", "=", ["p", 1]),
        ("e", "=", "007"),
        ("f", ">", 0),
        ("g", "=", None),
    ]


QUERIES = [
    "n >= 2 and not (text contains 'a|b' or ok is true) GET n as 'm', text",
    "n in [1, '10', 2.0] | digits is not in 1, x",
    "text matches '^c.u' & text starts with digits",
    "at during this CY2022 or at is after -15mins",
    "at during '2022-01-01' to now and `odd name` < 1e3",
    "user.age is not null",
    "n = 10",
    "`odd name` > 0.5",
    "a = 'x' & b is [1, 'p'] and c == 30d",
]


@share(3)
@given(damaged(QUERIES, "( ) [ ] , ` * ~ ? < user 1e999 cy9999 last week today _rda7x_ " + "9" * 400))
def test_any_query_is_refused_or_decided_and_its_sieve_keeps_what_it_keeps(text):
    with or_refused_in(text):
        cfxql.parse_parameters(text)
    with or_refused_in(text), suppress(MissingColumnError):
        sifted = FRAME.with_row_index().filter(passes(sieve(cfxql.parse(text), NOW), FRAME.schema))
        assert set(kept(text)) <= set(sifted["index"])
