import ipaddress
import json
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest
from fuzzing import damaged, or_refused_in, share
from hypothesis import given
from hypothesis import strategies as st

from beam_rda.errors import TextError
from beam_rda.languages.grok import Matcher
from beam_rda.languages.grok.library import built_in, read_patterns
from beam_rda.languages.grok.matcher import NO_MATCH, NO_TEXT, TOO_HARD
from beam_rda.languages.grok.progress import Progress
from beam_rda.values.python import to_python


def grok(patterns, *rows, library=None, batched=True):
    """For each row its captures, or else why there are none."""
    matcher = Matcher([patterns] if isinstance(patterns, str) else patterns, library)
    captures, why = matcher.match(pl.Series(rows, dtype=pl.String), batched)
    assert captures.schema == matcher.schema
    columns = {series.name: to_python(series) for series in captures}
    found = [
        {name: values[at] for name, values in columns.items() if values[at] is not None} for at in range(len(rows))
    ]
    return [reason or fields for reason, fields in zip(why, found, strict=True)]


def failures(cases, libraries):
    for case in cases:
        for batched in (True, False):
            [found] = grok(case["pattern"], case["input"], library=libraries[case["pattern_set"]], batched=batched)
            if isinstance(found, str) or not case["matches"]:
                wrong = found if (found == NO_MATCH) == case["matches"] or found == TOO_HARD else None
                wrong = "matches" if isinstance(found, dict) else wrong
            else:
                expected = case["fields"] | dict.fromkeys(case["absent"])
                expected = {name.strip("[]").replace("][", "."): value for name, value in expected.items()}
                wrong = {k: (found.get(k), v) for k, v in expected.items() if found.get(k) != (None if v == "" else v)}
            if wrong:
                yield case["source"], wrong
                break


@pytest.fixture(scope="module")
def cases(shared_data):
    return [json.loads(line) for line in (shared_data / "grok/cases.jsonl").read_text().splitlines()]


def test_logstash_cases_pass_on_logstash_patterns(shared_data, cases):
    folders = (shared_data / "grok/patterns").iterdir()
    libraries = {f.name: read_patterns(path.read_text() for path in sorted(f.iterdir())) for f in folders}
    assert len(cases) == 434
    assert list(failures(cases, libraries)) == []


def test_legacy_cases_pass_on_the_built_in_library(cases):
    legacy = [case for case in cases if case["pattern_set"] == "legacy"]
    assert len(legacy) > 200
    assert list(failures(legacy, {"legacy": built_in()})) == []


def test_the_built_in_library_has_every_legacy_name_and_all_compile(shared_data):
    theirs = read_patterns(path.read_text() for path in (shared_data / "grok/patterns/legacy").iterdir())
    assert set(theirs) - set(built_in()) == set()
    for name in built_in():
        assert len(grok(f"%{{{name}}}", "x")) == 1


def test_a_cut_line_does_not_harm_its_neighbour(shared_data):
    lines = (shared_data / "access-log/access.log").read_text().splitlines()
    found = grok("%{COMBINEDAPACHELOG}", *lines)
    assert [at for at, fields in enumerate(found, 1) if isinstance(fields, str)] == [8899]
    assert found == grok("%{COMBINEDAPACHELOG}", *lines, batched=False)
    with ThreadPoolExecutor(1) as thread:  # off the main thread, a large batch goes to another process
        assert thread.submit(grok, "%{COMBINEDAPACHELOG}", *lines).result() == found


@pytest.mark.parametrize(
    ("pattern", "row", "expected"),
    [
        ("in=%{INT:n:int}|out=%{INT:n:int}", "out=7", {"n": 7}),
        ("took (none|%{NUMBER:ms:float})", "took none", {}),
        ("(?=%{GREEDYDATA:all})%{WORD:w}", "hi there", {"all": "hi there", "w": "hi"}),
        ("%{WORD:w} %{INT:w:int}", "a 1", {"w": ["a", 1]}),
        ("%{WORD:w}( %{WORD:w})?", "a", {"w": "a"}),
        ("%{NUMBER:[a][b]:int}", "x 3.9", {"a.b": 3}),
        ("%{NOTSPACE:n:int}", "-", {}),
        ("%{NOTSPACE:n:int}", "many", "the capture 'n' is not an int"),
        ("%{INT:n:int}", "9" * 20, "the capture 'n' is not an int"),
        ("(?<a>[[[:alnum:]]_]+)", "é_1-", {"a": "é_1"}),
        ("(?<a>[a-z&&[^aeiou]]+)", "aebcd", {"a": "bcd"}),
        (r"(?<a>\h+)", "xyz0fG", {"a": "0f"}),
        (r"(?<q>['#])(?<a>.*?)\k<q>", "#a'b#", {"q": "#", "a": "a'b"}),
        ("(?x) (?<a> a b ) # note", "ab", {"a": "ab"}),
        ("(?i)(?<a>k)", "K", {"a": "K"}),
        ("a%{GREEDYDATA:rest}", "a1\n2", {"rest": "1\n2"}),
        ("(?<a>.+)", "x^\x1f\r", {"a": "x^\x1f\r"}),
        ("(?<a>.+)", '\ufeff"x', {"a": '\ufeff"x'}),
        (r"(?<a>\xe9)", "é", {"a": "é"}),
        (r"(?<a>\x{20ac}\x9\101[\102])", "€\tAB", {"a": "€\tAB"}),
        ("^$", "", {}),
        ("x", None, NO_TEXT),
    ],
)
def test_logstash_semantics(pattern, row, expected):
    assert grok(pattern, row) == grok(pattern, row, batched=False) == [expected]


def test_a_pattern_that_is_too_large_for_the_jit_still_matches():
    assert grok("(?<a>a)" * 3000, "a" * 3000, "a") == [{"a": ["a"] * 3000}, NO_MATCH]


def test_patterns_are_tried_in_order():
    assert grok(["%{INT:n:int}", "%{WORD:w}"], "a 1", "b", "!", None) == [{"n": 1}, {"w": "b"}, NO_MATCH, NO_TEXT]


@pytest.mark.parametrize("words", [3_000, 300_000])
def test_a_row_that_backtracks_without_end_fails_alone(words):
    found = grok("%{DATA:a} %{DATA:b} %{DATA:c} %{DATA:d} %{INT:e}!", "a b c d 1!", "w " * words + "!", "e f g h 2!")
    assert [fields if isinstance(fields, str) else fields["e"] for fields in found] == ["1", TOO_HARD, "2"]


def test_work_that_pcre2_does_not_count_meets_the_time_limit():
    assert grok(r"(?<a>\w++)\W\d", "a" * 2_000_000, "b 1") == [TOO_HARD, {"a": "b"}]


@pytest.mark.parametrize("length", [10_000, 200_000])
def test_a_long_row_that_overflows_the_jit_stack_still_matches(length):
    assert grok('"(?<a>(?:[^"]|"")*)"', '"x"', f'"{"y" * length}"') == [{"a": "x"}, {"a": "y" * length}]


@pytest.mark.parametrize(
    ("pattern", "message", "place"),
    [
        ("a %{IPP:x}", "no grok pattern IPP. Did you mean 'IP'", "%{IPP:x}"),
        ("a (b", "never closed", "("),
        ("a [b", "never closed", "["),
        ("a) b", "closes nothing", ")"),
        ("%{INT:n:long}", "int or float", "%{INT:n:long}"),
        ("x %{LOOP}", "defined by itself", "%{LOOP}"),
        ("[z-a]", "not a valid regex", "[z-a]"),
        (r"(?<n>a)\g<n>", "not supported", r"\g<"),
        (r"\x{d800}", "not a character", r"\x{d800}"),
        ("a\\", "not supported", "\\"),
        pytest.param("[a" * 2000, "nested more than", "a", id="classes"),
        ("(" * 200, "nested more than", "("),
    ],
)
def test_a_wrong_pattern_is_refused_with_its_place(pattern, message, place):
    with pytest.raises(TextError, match=message) as caught:
        Matcher([pattern], built_in() | {"LOOP": "a%{LOOP}"})
    assert pattern[caught.value.start : caught.value.end] == place


@given(st.ip_addresses())
def test_ip_takes_the_whole_of_any_address(address):
    spellings = [str(address), ipaddress.ip_address(address).exploded]
    assert grok("%{IP:ip}", *(f"[{text}] x" for text in spellings)) == [{"ip": text} for text in spellings]


ATOMS = (
    r'a b é " . \s \S \W \D \H [^"] [^a] [\s\S] [\x00-\x7f] [^[^\s]] \n \b \B ^ $ \A \z \Z \R %{WORD} %{QS} %{SPACE}'
)
regexes = st.recursive(
    st.sampled_from(ATOMS.split()),
    lambda inner: st.one_of(
        st.tuples(inner, inner).map("".join),
        st.tuples(inner, inner).map("(?:{0[0]}|{0[1]})".format),
        st.tuples(inner, st.sampled_from(["*", "+", "?", "*?", "++", "{2}"])).map("(?:{0[0]}){0[1]}".format),
        st.tuples(st.sampled_from(["?<x>", "?<y>", "?=", "?!", "?>", "?m:", "?i:"]), inner).map(
            "({0[0]}{0[1]})".format
        ),
        st.tuples(st.sampled_from(["?<=", "?<!"]), st.sampled_from([r"\s", "[^a]", ".", "^"])).map(
            "({0[0]}{0[1]})".format
        ),
    ),
    max_leaves=8,
)


@share(4)
@given(regexes, st.lists(st.none() | st.text('ab "é', max_size=6) | st.text("aA\n\r\x1f\t", max_size=4), max_size=8))
def test_batched_matching_equals_matching_one_row_at_a_time(regex, rows):
    assert grok(f"(?<all>{regex})", *rows) == grok(f"(?<all>{regex})", *rows, batched=False)


PATTERNS = [
    r"%{WORD:w} %{INT:[a][b]:int}(?: %{NUMBER:x:float})?",
    r"(?<w>[a-z&&[^aeiou]]+)|(?<q>['#])(?<x>.*?)\k<q>",
    r"(?i)(?<w>[[:alpha:]\d-]{1,3})\s*(?<w>\h+)$",
    r"(?x) ^ (?<w> \S+ ) \b (?<!a) (?=(?<x>.)) # note",
    r"%{NOTSPACE:w}(?<x>\x20\u00e9|[^\n\\]\p{L})*%{GREEDYDATA:rest}",
]
ROWS = ["ab 12 1.5", "#a'b#", "bcd 0f", "é é", "a\nb 1", "", " ", "K\t1", "a\\b", "x" * 9, "-", None]


@share(2)
@given(
    st.lists(
        damaged(PATTERNS, r"( ) [ ] ^ $ | * + ? {2} && (?m) \K \R \G \Z \z \c \e \x \xe9 \0 \W \P{L}"),
        min_size=1,
        max_size=2,
    ),
    st.sets(st.sampled_from(["w", "x", "q", "rest"])),
)
def test_any_pattern_is_refused_or_gives_the_same_by_every_path(patterns, needed):
    rows = pl.Series(ROWS)
    with or_refused_in(max(patterns, key=len)):
        full, why = Matcher(patterns).match(rows, batched=False)
        for matcher in (Matcher(patterns), Matcher(patterns, needed=needed.__contains__)):
            found, reasons = matcher.match(rows)
            assert (found.schema, found.columns, reasons.to_list()) == (matcher.schema, full.columns, why.to_list())
            for series in found:
                is_left_out = series.dtype == pl.Null and series.name not in needed
                assert is_left_out or repr(to_python(series)) == repr(to_python(full[series.name]))
        Progress(patterns[0], built_in()).stop_in("ab !")
