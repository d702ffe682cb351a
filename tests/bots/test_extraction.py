from pathlib import Path

import pytest
from support import column, launched, rows

import beam_rda as rda

LINES = [{"raw": "a 1"}, {"raw": "!"}]


def test_grok_keeps_and_counts_the_rows_that_do_not_match():
    frames, counts = launched(LINES, rda.Grok(pattern="%{WORD:w} %{INT:n:int}"))
    assert frames[0].rows() == [("a 1", "a", 1, None), ("!", None, None, "no pattern matches")]
    assert counts["2 dm:grok"]["unmatched"] == 1


def test_grok_can_fail_or_reject_instead():
    with pytest.raises(rda.RowError, match="column 'raw': no pattern matches"):
        rows(LINES, rda.Grok(pattern="%{INT:n}", action="fail"), rejects="bad.jsonl")
    with pytest.raises(rda.ParameterError, match="needs --rejects"):
        rows(LINES, rda.Grok(pattern="%{INT:n}", action="reject"))
    assert rows(LINES, rda.Grok(pattern="%{INT:n}", action="reject"), rejects="bad.jsonl") == [{"raw": "a 1", "n": "1"}]
    assert column("row", rda.LoadFile("bad.jsonl")) == LINES[1:]


def test_a_capture_named_like_its_source_does_not_wipe_unmatched_rows():
    assert column("raw", LINES, rda.Grok(pattern="%{INT:raw}")) == ["1", "!"]


def test_patterns_may_be_repeated_in_text_and_come_from_files():
    Path("patterns").mkdir()
    Path("patterns/mine").write_text("# mine\r\nBANG !\r\nINT [a-z]\r\n")
    text = (
        "@dm:empty --> @dm:addrow raw = '!' --> @dm:addrow raw = 'a' "
        "--> @dm:grok patterns_dir = patterns & pattern = '%{BANG:b}' & pattern = '%{INT:b}'"
    )
    assert column("b", text) == ["!", "a"]


@pytest.mark.parametrize("batch_bytes", [8, 10**6])
def test_each_row_may_have_its_own_pattern(batch_bytes):
    given = [{"raw": "a 1", "p": p} for p in ("%{WORD:x}", "%{INT:x:int}", "%{NOPE}", None)]
    found = rows(given, rda.Grok(pattern_column="p"), batch_bytes=batch_bytes)
    assert [(row["x"], row["meta_grok_message"]) for row in found] == [
        ("a", None),
        (1, None),
        (None, "the row's pattern is not valid"),
        (None, "the row has no pattern"),
    ]


def test_extract_takes_each_group_from_the_first_column_that_has_it():
    given = [{"a": "n=1", "b": "n=2"}, {"a": "", "b": "n=2"}, {"a": None, "b": "-"}]
    assert column("n", given, rda.Extract("a,b", r"n=(?P<n>\d)")) == ["1", "2", None]


def test_parse_kv():
    given = [{"raw": r'noise a=1 msg="x \"y\" z=2" raw=3 a=4 e= url=/?q=1'}, {"raw": None}]
    first, second = rows(given, rda.ParseKv())
    assert first == {**given[0], "a": "4", "msg": 'x "y" z=2', "raw_raw": "3", "e": "", "url": "/?q=1"}
    assert second == dict.fromkeys(first)
    assert rows([{"raw": "a:1 2;b:3"}], rda.ParseKv(sep=";", kv_sep=":", keys="a,c", prefix="k_")) == [
        {"raw": "a:1 2;b:3", "k_a": "1 2", "k_c": None}
    ]
