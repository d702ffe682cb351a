import re

import polars as pl
import pytest
from fuzzing import damaged, or_refused_in, share
from hypothesis import given
from hypothesis import strategies as st

from beam_rda.errors import TextError
from beam_rda.languages.regex import Regex

patterns = st.recursive(
    st.sampled_from(
        [
            r"a",
            r"b",
            r"é",
            r"K",
            r".",
            r"\s",
            r"\S",
            r"\w",
            r"\W",
            r"\d",
            r"[^a]",
            r"[a-é]",
            r"[\d\-]",
            r"\b",
            r"^",
            r"$",
            r"\A",
            r"\Z",
            r"\$",
            r"(?=a)",
        ]
    ),
    lambda inner: st.one_of(
        st.tuples(inner, inner).map("".join),
        st.tuples(inner, inner).map("({0[0]}|{0[1]})".format),
        st.tuples(inner, st.sampled_from(["*", "+", "?", "+?", "{2}"])).map("(?:{0[0]}){0[1]}".format),
        st.tuples(st.sampled_from("ims"), inner).map("(?{0[0]}:{0[1]})".format),
    ),
    max_leaves=6,
)


@share(4)
@given(patterns, st.lists(st.text("abAk1 $-", max_size=6) | st.text("aéÉ٣\n", max_size=4), min_size=1, max_size=8))
def test_results_equal_those_of_re(pattern, texts):
    pattern = f"(?P<all>{pattern})"
    ours, theirs, rows = Regex(pattern), re.compile(pattern), pl.Series([*texts, None])
    for how in ("search", "match", "fullmatch"):
        assert ours.test(rows, how)[0].to_list() == [*(getattr(theirs, how)(text) is not None for text in texts), None]
    assert ours.replace(rows, r"<\1$\g<all>\n>")[0].to_list() == [
        *(theirs.sub(r"<\1$\1\n>", text) for text in texts),
        None,
    ]
    found = [match and match["all"] for match in map(theirs.search, texts)]
    assert ours.extract(rows)[0].struct.field("all").to_list() == [*found, None]


def test_a_row_that_backtracks_without_end_fails_alone():
    found, failed = Regex(r"^(?=.)(a|aa|a?)+\1$").test(pl.Series(["aa", "a" * 80 + "!"]))
    assert (found.to_list(), failed.to_list()) == ([True, None], [False, True])


def test_a_wrong_regex_or_replacement_is_refused():
    with pytest.raises(TextError, match="unterminated"):
        Regex("a(b")
    with pytest.raises(TextError, match="invalid group reference"):
        Regex("(a)").native_template(r"\2")


@pytest.mark.filterwarnings("ignore:Possible nested set")
@pytest.mark.parametrize(
    ("pattern", "text"), [("a{e}", "a{e}"), ("a{e", "a{e"), ("[[:alpha:]]", ":]"), ("[]{]a{2}", "]aa")]
)
def test_the_timed_engine_adds_no_syntax_of_its_own(pattern, text):
    assert Regex(f"(?=.){pattern}").test(pl.Series([text, "b"]))[0].to_list() == [True, False]


@pytest.mark.parametrize(
    "pattern",
    [
        "(?a)(?u)a",
        "(?=a)(?:a{100000000})?",
        "(?:(?:a{1000}){1000}){1000}",
        "(" * 400 + ")" * 400,
        "(a" * 40 + ")+" * 40,
    ],
    ids=range(5),
)
def test_a_regex_that_cannot_be_compiled_is_refused(pattern):
    with pytest.raises(TextError):
        Regex(pattern)


SAMPLES = [
    r"(?i)^(a|b+?)\s*[^\d-]{1,2}$",
    r"(?P<n>\w+)(?=.)\b(?P=n)?",
    r"(?x) a {s} [[:alpha:]] # c",
    r"(?s:\W)|[a-é]*\Z",
    "a{e}(b)?",
]
ROWS = ["", "a", "ab c", "aa\n", "Bé", "a{e}", "a{s}:]", "1-2", "K k", "x"]


@share(3)
@pytest.mark.filterwarnings("ignore")
@given(damaged(SAMPLES, r"( ) [ ] { } | * + ? . (?u) (?s) (?m) (?L) {,2} {0} \b \1 \x41 \ud800 (?>a) (?<!a)"))
def test_any_regex_is_refused_or_matches_as_re_does(pattern):
    with or_refused_in(pattern):
        ours, theirs, rows = Regex(pattern), re.compile(pattern), pl.Series(ROWS)
        for how in ("search", "fullmatch"):
            assert ours.test(rows, how)[0].to_list() == [getattr(theirs, how)(text) is not None for text in ROWS]
        assert ours.replace(rows, "-")[0].to_list() == [theirs.sub("-", text) for text in ROWS]
        firsts = [found and found[min(theirs.groups, 1)] for found in map(theirs.search, ROWS)]
        assert ours.first(rows, "search")[0].to_list() == firsts
