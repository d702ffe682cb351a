import re

import polars as pl
import pytest
from hypothesis import given, settings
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


@settings(max_examples=400)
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
