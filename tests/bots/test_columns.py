import datetime as dt
import hashlib
import os
from pathlib import Path

import pytest
from support import column, rows

import beam_rda as rda


@pytest.mark.parametrize(
    ("bot", "given", "expected"),
    [
        (rda.SelectColumns("a|b", "bb"), {"ab": 1, "ba": 2, "bb": 3, "ca": 4}, {"ab": 1, "ba": 2}),
        (rda.RenameColumns(a="b", b="a"), {"a": 1, "b": 2, "c": 3}, {"b": 1, "a": 2, "c": 3}),
        (rda.FixColumns(), {"a b": 1, "a_b": 2, "a-b": 3, "é": 4}, {"a_b_2": 1, "a_b": 2, "a_b_3": 3, "é": 4}),
        (rda.AddMissingColumns("a,b", 0), {"a": None}, {"a": None, "b": 0}),
        (
            rda.MergeColumns("m", "[ab]", "bb", "-"),
            {"a": 1, "a2": None, "b": "x", "bb": 2},
            {"a": 1, "a2": None, "b": "x", "bb": 2, "m": "1-x"},
        ),
        (rda.ReplaceData("a,n", r"(\d)", r"<\1>"), {"a": "x1", "n": 2}, {"a": "x<1>", "n": "<2>"}),
        (rda.Mask("user.email", 1), {"user": {"email": "abc", "age": 3}}, {"user": {"email": "a**", "age": 3}}),
        (
            rda.Eval({"b c": "a + 1", "d": "row['b c'] * u.n"}),
            {"a": 1, "u": {"n": 3}},
            {"a": 1, "u": {"n": 3}, "b c": 2, "d": 6},
        ),
    ],
    ids=lambda value: type(value).__name__,
)
def test_one_row(bot, given, expected):
    assert [list(row.items()) for row in rows([given], bot)] == [list(expected.items())]


@pytest.mark.parametrize(
    "bot",
    [
        rda.SelectColumns("mesage"),
        rda.RenameColumns(a="mesage"),
        rda.FixNull("mesage"),
        rda.Eval(a="mesage"),
        rda.DropNull("mesage"),
        rda.Sort("mesage"),
    ],
    ids=str,
)
def test_a_missing_column_is_never_a_silent_no_op(bot):
    with pytest.raises(rda.ColumnError, match="Did you mean 'message'"):
        rows([{"message": 1}], bot)


def test_renaming_onto_a_column_is_refused():
    with pytest.raises(rda.ColumnError, match="column 'a' already"):
        rows([{"a": 1, "b": 2}], rda.RenameColumns(a="b"))


def test_fixnull_keeps_the_type_where_it_can():
    given = [{"n": 1, "s": ""}, {"n": None, "s": None}]
    assert rows(given, rda.FixNull("n,s", "0")) == [{"n": 1, "s": ""}, {"n": 0, "s": "0"}]
    assert rows(given, rda.FixNullRegex(".", "?", apply_for_empty=True)) == [{"n": 1, "s": "?"}, {"n": "?", "s": "?"}]


def test_drop_null_columns_takes_the_share_over_the_whole_input():
    given = [{"a": None, "b": "", "c": None}] * 30 + [{"a": 1, "b": None, "c": None}] * 10
    assert list(rows(given, rda.DropNullColumns(), batch_bytes=20)[0]) == ["a", "b"]
    assert list(rows(given, rda.DropNullColumns(percent=76, empty_is_null=True), batch_bytes=20)[0]) == ["a"]


@pytest.mark.parametrize(
    ("kind", "values", "expected"),
    [
        ("int", [" 12 ", "12.0", "1e3", "", None, "-9223372036854775808"], [12, 12, 1000, None, None, -(2**63)]),
        ("int", [2.0, None], [2, None]),
        ("float", ["1.5", 2, " "], [1.5, 2.0, None]),
        ("bool", ["Yes", "0", True], [True, False, True]),
        ("str", [1, "a", 1.5, [1]], ["1", "a", "1.5", "[1]"]),
    ],
)
def test_to_type(kind, values, expected):
    assert column("v", [{"v": value} for value in values], rda.ToType("v", kind)) == expected


@pytest.mark.parametrize("value", ["1.5", 1.5, "secret", "9223372036854775808", float("nan")])
def test_a_value_that_does_not_convert_exactly_is_a_row_error_that_does_not_quote_it(value):
    with pytest.raises(rda.RowError, match="column 'v': the value is not a whole number") as caught:
        rows([{"v": value}], rda.ToType("v", "int"))
    assert str(value) not in str(caught.value)


def test_when_leaves_other_rows_untouched():
    given = [{"kind": "a", "v": "1"}, {"kind": "b", "v": "x"}, {"kind": "a", "v": "2"}]
    assert column("v", given, rda.ToType("v", "int", when="kind = 'a'")) == [1, "x", 2]
    assert column("v", given, rda.Explode("v", "x", when="kind = 'b'")) == ["1", "", "", "2"]


def test_change_time_format():
    change = rda.ChangeTimeFormat("t", ["%d/%m/%Y %H:%M", "s"], "%H:%M %Z", "Europe/Madrid", "Asia/Tokyo")
    assert column("t", [{"t": "01/07/2024 12:00"}, {"t": "60"}, {"t": ""}], change) == ["19:00 JST", "09:01 JST", None]
    with pytest.raises(rda.RowError, match="not a time in the format %d/%m/%Y %H:%M or s"):
        rows([{"t": "soon"}], change)


def test_a_date_without_a_year_goes_by_when_its_file_was_changed():
    Path("syslog").write_text("Dec 31 23:59:50\n")
    changed = dt.datetime(2025, 1, 1, 0, 0, 10, tzinfo=dt.UTC).timestamp()
    os.utime("syslog", (changed, changed))
    assert column("raw", rda.LoadFile("syslog"), rda.ChangeTimeFormat("raw", to_format="%Y")) == ["2024"]
    assert column(
        "raw", rda.LoadFile("syslog"), rda.ChangeTimeFormat("raw", to_format="%Y", reference_time="2020-06-01")
    ) == ["2019"]


@pytest.mark.parametrize(
    ("settings", "value", "expected"),
    [
        ({}, 5, 5),
        ({"func": "strip"}, " a ", "a"),
        ({"func": "lower"}, "ÉA", "éa"),
        ({"func": "fixed", "value": 3}, "a", 3),
        ({"func": "join", "sep": "+"}, ["a", "b"], "a+b"),
        ({"func": "split", "sep": ","}, "a,b", ["a", "b"]),
        ({"func": "slice", "fromIdx": 1, "toIdx": -1}, "abcd", "bc"),
        ({"func": "slice", "toIdx": 1}, [1, 2], [1]),
        ({"func": "replace", "oldvalue": ".", "newvalue": "'"}, "a.b", "a'b"),
        ({"func": "match", "expr": r"id=(\d+)", "search": True}, "x id=7", "7"),
        ({"func": "match", "expr": r"\d+"}, "x7", None),
        ({"func": "concat", "prefix": "<", "suffix": ">"}, 5, "<5>"),
        ({"func": "md5"}, "é", hashlib.md5("é".encode()).hexdigest()),
        ({"func": "evaluate", "expr": "x * 2"}, 4, 8),
        ({"func": "datetime"}, "1970-01-01 00:01", 60_000),
        ({"func": "datetime", "_skip_errors": True}, "soon", None),
        ({"func": "ts_to_datetimestr", "unit": "s"}, 60, "1970-01-01T00:01:00Z"),
        ({"func": "when_null", "value": "?"}, None, "?"),
    ],
)
def test_map(settings, value, expected):
    assert rows([{"x": value}], rda.Map(from_="x", to="y", **settings)) == [{"x": value, "y": expected}]


def test_now_is_one_time_for_the_whole_run():
    found = rows(
        [{"n": n} for n in range(50)],
        rda.Map("a", func="time_now"),
        rda.Eval(b="time_now_as_ms()", c="uuid()"),
        batch_bytes=16,
    )
    assert len({row[name] for row in found for name in "ab"}) == 1
    assert len({row["c"] for row in found}) == 50


@pytest.mark.parametrize("batch_bytes", [8, 10**6])
def test_results_of_several_types_are_settled_over_the_whole_input(batch_bytes):
    given = [{"n": n} for n in range(3)]
    found = rows(
        given,
        rda.Eval(a="[1, 1.5, 'x'][n]", b="[1, 1.5, 2][n]", c="2 ** (n * 40)", d="str(a)"),
        batch_bytes=batch_bytes,
    )
    assert repr([[row[name] for row in found] for name in "abcd"]) == repr(
        [[1, 1.5, "x"], [1.0, 1.5, 2.0], [1, 2**40, 2**80], ["1", "1.5", "x"]]
    )
