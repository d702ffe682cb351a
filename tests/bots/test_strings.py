import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import column, rows

import beam_rda as rda

LINE = [{"raw": "10.0.0.1 ana went home"}]
GROK = rda.Grok(pattern="%{IP:ip} %{WORD:user} went")


@pytest.mark.parametrize(
    ("func", "more", "expected"),
    [
        ("strip", {}, "éa-Bc-d"),
        ("lstrip", {"value": " é"}, "a-Bc-d "),
        ("rstrip", {}, " éa-Bc-d"),
        ("upper", {}, " ÉA-BC-D "),
        ("title", {}, " Éa-Bc-D "),
        ("length", {}, 9),
        ("append", {"value": "'", "prefix": "<"}, "< éa-Bc-d '"),
        ("replace", {"value": "-", "newvalue": "\\1"}, " éa\\1Bc\\1d "),
        ("substring", {"value": "1:3"}, "éa"),
        ("substring", {"value": "-2"}, "d "),
        ("split", {"value": "-"}, [" éa", "Bc", "d "]),
        ("match", {"value": r"-(\w+)"}, "Bc"),
        ("eval", {"value": "a.strip()[::-1]"}, "d-cB-aé"),
    ],
)
def test_functions_of_text(func, more, expected):
    bot = rda.ManipulateString("a", "b", func, **more)
    assert column("b", [{"a": " éa-Bc-d "}, {"a": None}], bot) == [expected, None]


def test_columns_are_copied_all_at_once_and_keep_their_types():
    assert rows([{"a": 1, "b": "x"}], rda.CopyColumns("a,b,a", "b,a,c")) == [{"a": "x", "b": 1, "c": 1}]


def test_in_text_a_copy_may_be_in_place_and_a_variable_stays_a_value():
    text = """@dm:empty --> @dm:addrow a = ' x ' & b = 'y ' & n = 7
        --> @dm:copy-columns from = 'a,b' & to = 'a,b' & func = 'strip'
        --> @dm:manipulate-string from = 'a,b,n' & to = 'c' & func = 'concat_columns'
        --> @dm:manipulate-string to = 'd' & func = 'eval' & value = "a + '$end'"
        --> @dm:manipulate-string from = 'a,b' & to = 'e' & func = 'join' & value = '/'"""
    assert rows(text, params={"end": "' + b + '"}) == [
        {"a": "x", "b": "y", "n": 7, "c": "xy7", "d": "x' + b + '", "e": "x/y"}
    ]


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"from_": "a,b", "to": "c"}, "as many columns as from"),
        ({"to": "c"}, "needs the parameter 'from'"),
        ({"from_": "a,b", "to": "c,c"}, "twice"),
        ({"from_": "a,b", "func": "concat_columns"}, "gives one column"),
        ({"from_": "a", "func": "replace"}, "needs the parameter 'value'"),
        ({"from_": "a", "value": "x"}, "takes no value"),
        ({"from_": "a", "func": "substring", "value": "x"}, "start:end"),
        ({"from_": "a", "func": "match", "value": "("}, "^value: "),
    ],
)
def test_parameters_that_do_not_go_together(parameters, message):
    with pytest.raises(rda.ParameterError, match=message):
        rda.CopyColumns(**parameters)


def test_an_expression_that_fails_is_a_row_error():
    with pytest.raises(rda.RowError, match="column 'b': division by zero"):
        rows([{"a": 0}], rda.ManipulateString(to="b", func="eval", value="1 / a"))


@settings(max_examples=8)
@given(st.lists(st.text("a.:,\né", max_size=8), min_size=20), st.sampled_from([[","], [".", ":"], [":", "::", ","]]))
def test_cutting_into_columns_agrees_with_python(texts, seps):
    cut = "|".join(map(re.escape, sorted(seps, key=len, reverse=True)))
    expected = [[*re.split(cut, text, maxsplit=2), None, None][:3] for text in texts]
    found = rows([{"t": text} for text in [*texts, None]], rda.StringToColumns("t", "a,b,c", seps))
    assert [[row[name] for name in "abc"] for row in found] == [*expected, [None] * 3]


@pytest.mark.parametrize(
    ("seps", "expected"),
    [("':,/'", ["a", "b", "c, d"]), ("', '", ["a:b/c", "d", None]), ("',' & seps = ':'", ["a", "b/c", " d"])],
)
def test_separators_in_text(seps, expected):
    [row] = rows(
        f"@dm:empty --> @dm:addrow t = 'a:b/c, d' --> @dm:string-to-columns from = t & to = 'x,y,z' & seps = {seps}"
    )
    assert [row[name] for name in "xyz"] == expected


def test_to_json():
    row = {"a": 2**62, "b": 'say "é"', "c": None, "d": {"e": [1.5]}}
    [packed] = rows([row], rda.ToJson(keep_original_columns=False))
    assert {name: json.loads(text) for name, text in packed.items()} == {"json": row}
    assert rows([row], rda.ToJson("j", "d.e,c")) == [row | {"j": '{"d.e":[1.5],"c":null}'}]


@pytest.mark.parametrize(
    "steps",
    [
        [GROK, rda.CopyColumns("raw", "copy")],
        [GROK, rda.CopyColumns("raw,user", "line,who"), rda.Filter("* GET line, who as 'user'")],
        [GROK, rda.CopyColumns("raw,user", "user,raw"), rda.RenameColumns(user="raw", raw="user")],
        [GROK, rda.CopyColumns("raw", "copy", "strip", prefix="> ")],
        [GROK, rda.CopyColumns("raw", "copy", "upper")],
        [GROK, rda.CopyColumns("user", "who", "upper"), rda.Filter("* GET raw, who as 'user'")],
        [GROK, rda.ManipulateString("raw", "words", "split")],
        [GROK, rda.ManipulateString("raw,ip", "both", "concat_columns")],
        [GROK, rda.ManipulateString(to="both", func="eval", value="f'{ip}:{user.upper()}'")],
        [GROK, rda.Map(from_="ip,user", to="both", func="join"), rda.Eval(loud="row['raw'].upper()")],
        [GROK, rda.ManipulateString("raw", "head", "substring", ":14"), rda.Filter("* GET head as 'h', user")],
        [GROK, rda.ManipulateString("raw", "head", "substring", ":14"), rda.Map("user", func="upper")],
        [GROK, rda.Eval(head="raw[:14]", tail="head[4:]", copy="tail"), rda.ToJson("j", "copy")],
        [GROK, rda.StringToColumns("raw", "a,b", " "), rda.Melt("user", value_cols="a,b")],
        [GROK, rda.MergeColumns("both", "raw|ip")],
        [GROK, rda.ToJson()],
        [GROK, rda.ToJson(include_columns="raw", keep_original_columns=False)],
        [GROK, rda.Melt("user")],
        [GROK, rda.Melt("raw", value_col_name="user"), rda.ToJson(), rda.Eval(head="raw[:14]")],
        [GROK, rda.Melt("raw", value_col_name="user")],
        [GROK, rda.Save("temp-a"), rda.RecallQuery("temp-a", "* GET raw as 'line', user")],
        [rda.ManipulateString("raw", "user", "substring", "9:12")],
        [rda.ManipulateString("raw", "user", "match", "[a-z]+")],
        [rda.StringToColumns("raw", "ip,user,rest", " ")],
    ],
)
def test_masking_follows_copies_pieces_and_joins(steps):
    assert "ana" in str(rows(LINE, *steps)).lower()
    assert "ana" not in str(rows(LINE, *steps, rda.Mask("user"))).lower()


def test_a_later_piece_is_scrubbed_only_where_it_holds_the_value():
    [row] = rows(LINE, GROK, rda.StringToColumns("raw", "a,b", " "), rda.Mask("user"))
    assert (row["a"], row["b"]) == ("10.0.0.1", "*** went home")


def test_a_melted_value_is_masked_in_place_in_what_is_made_of_it():
    steps = rda.Melt("id"), rda.ToJson("j", "id,value"), rda.Mask("value")
    assert column("j", [{"id": 1, "a": "ana"}], *steps) == ['{"id":1,"value":"***"}']


def test_masking_a_piece_leaves_the_rest():
    assert rows(
        LINE, rda.StringToColumns("raw", "ip,user,rest", " "), rda.ToJson("j", "user,rest"), rda.Mask("user")
    ) == [
        {"raw": "10.0.0.1 *** went home", "ip": "10.0.0.1", "user": "***", "rest": "went home"}
        | {"j": '{"user":"***","rest":"went home"}'}
    ]
    assert rows(LINE, rda.StringToColumns("raw", "raw,rest", " "), rda.Mask("rest")) == [
        {"raw": "10.0.0.1", "rest": "*" * 13}
    ]
