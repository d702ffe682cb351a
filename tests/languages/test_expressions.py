import datetime as dt
import warnings
from contextlib import suppress

import polars as pl
import pytest
from fuzzing import damaged, or_refused_in, share
from hypothesis import given
from hypothesis import strategies as st

from beam_rda.errors import MissingColumnError, TextError
from beam_rda.languages.expressions import Expression, expression
from beam_rda.languages.filled import Filled
from beam_rda.values.python import frame_of, to_python

NOW = dt.datetime(2024, 6, 15, 12, tzinfo=dt.UTC)
SCHEMA = {"i": pl.Int64, "j": pl.Int64, "x": pl.Float64, "s": pl.String, "b": pl.Boolean}
FORMS = {
    "int": (
        "{int} + {int}; {int} - {int}; {int} * {int}; {int} // {int}; {int} % {int}; -{int}; abs({int}); "
        "len({str}); int({float}); int({str}); round({float}); min({int}, {int}); {int} if {any} else {int}; "
        "{int} or {int}; {bool} + {int}; {str}.count('a')"
    ),
    "float": (
        "{int} / {int}; {float} + {int}; {float} * {float}; {float} / 10; {float} / {float}; "
        "{float} // {int}; {float} % {float}; -{float}; round({float}, 1); round({float}, 2); float({str}); "
        "float({int}); max({float}, {float}); {float} and {float}"
    ),
    "str": (
        "{str} + {str}; {str}.upper(); {str}.lower(); {str}.strip(); {str}.rstrip('a1'); {str}[1:]; "
        "{str}[:-1]; {str}[-3:-1]; {str}[1:2]; {str}[-2:]; {str}[-2:1]; {str}[0]; {str}[-2]; {str}[::-1]; "
        "str({any}); f'<{{i}}{{x}}{{b}}>'; {str}.replace('a', '$0'); {str}.split(' ')[-1]; {str}.split()[0]; "
        "'-'.join({str}.split('a')); {str}.removeprefix('a'); {str} or {str}; max({str}, {str})"
    ),
    "bool": (
        "{int} < {int}; {int} == {float}; {float} >= {float}; {float} != {float}; {str} <= {str}; "
        "{str} == {str}; not {any}; bool({any}); {str} in {str}; {int} in (1, -2); {str} not in ['a', '']; "
        "{int} < {int} <= {float}; {any} is None; {str}.isdigit(); {str}.startswith('a'); {bool} and {bool}; "
        "{int} == {str}"
    ),
}
LEAVES = {"int": "i j 3 -2 0", "float": "x x 0.1 2.5", "str": "s s 'a' ''", "bool": "b True"}


@st.composite
def expressions(draw, kind="any", depth=3):
    kind = draw(st.sampled_from(list(FORMS))) if kind == "any" else kind
    if depth == 0 or (depth < 3 and draw(st.booleans())):
        return draw(st.sampled_from(LEAVES[kind].split()))

    class Parts(dict):
        def __missing__(self, inner):
            return f"({draw(expressions(inner, depth - 1))})"

    return draw(st.sampled_from(FORMS[kind].split("; "))).format_map(Parts())


integers = st.integers(-7, 7) | st.sampled_from([2**53 + 1, 2**63 - 1, -(2**63), 2**32])
floats = st.floats() | st.sampled_from([0.5, 1.5, 2.5, -0.5, 2.675, 0.25, 3.0, -0.0, 1e16, 1e-5, 2.0**53])
texts = st.text("a1 ßİǅΣ٣\x1c_", max_size=5) | st.sampled_from(["12", "-3", " 4 ", "1.5", "1e3", "1_0", "nan"])
values = st.tuples(integers, integers, floats, texts, st.booleans())


def evaluated(text, frame, **settings):
    results, why = Expression(text).evaluate(frame, NOW, **settings)
    return ["error" if why is not None and why[at] else repr(value) for at, value in enumerate(to_python(results))]


def by_cpython(text, row):
    try:
        with warnings.catch_warnings(action="ignore"):
            value = eval(text, dict(zip(SCHEMA, row, strict=True)))
    except (ArithmeticError, ValueError, LookupError):
        return {"error"}
    return {repr(value), "error"} if isinstance(value, int) and not -(2**63) <= value < 2**63 else {repr(value)}


@share(12)
@given(expressions(), st.lists(values, min_size=1, max_size=8), st.sets(st.sampled_from(list(SCHEMA))))
def test_both_paths_equal_cpython_and_agree_on_nulls(text, rows, nulls):
    frame = pl.DataFrame(rows, SCHEMA, orient="row")
    try:
        Expression(text)
    except TextError:
        assert by_cpython(text, rows[0]) == {"error"}
        return
    for by_columns in (True, False):
        for row, found in zip(rows, evaluated(text, frame, by_columns=by_columns), strict=True):
            assert found in by_cpython(text, row)
    holed = frame.with_columns(pl.when(pl.int_range(pl.len()) % 2 == 1).then(name) for name in nulls)
    assert evaluated(text, holed) == evaluated(text, holed, by_columns=False)


def test_everyday_expressions_need_no_python_rows(monkeypatch):
    monkeypatch.setattr(expression, "_by_rows", None)
    frame = pl.DataFrame({"n": [3, None], "s": ["a-b", None]})
    assert evaluated("'*' + s.split('-')[-1].upper() if n * 2 > 5 else f'{round(n / 7, 2)}'", frame) == [
        "'*B'",
        "'None'",
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("z + 1", None),
        ("z.lower()[0]", None),
        ("z > 1", None),
        ("z == None and z is None", True),
        ("z or 'x'", "x"),
        ("max(z, 1)", None),
        ("str(z)", "None"),
        ("f'{n:>4}|{s!r}' + '%03d' % n + '{} {k}'.format(n, k=s)", "   7|'ab'0077 ab"),
        ("json_loads('{\"a\": [1]}').get('a')[0] + n", 8),
        ("json_dumps({'k': sorted([n, 2], reverse=True)})", '{"k": [7, 2]}'),
        (r"re_replace(s, '(a)', r'\1\1')", "aab"),
        ("to_datetime(n, unit='s').isoformat()", "1970-01-01T00:00:07+00:00"),
        ("(utcnow() - to_datetime('2024-06-14')).days + t.year", 2025),
        ("t.replace(year=2000).isoformat()", "2000-06-15T12:00:00+00:00"),
        ("n ** 30", 7**30),
        ("d['k'] + d.k", 2),
    ],
)
def test_meaning(text, expected):
    assert evaluated(text, frame_of([{"z": None, "n": 7, "s": "ab", "t": NOW, "d": {"k": 1}}])) == [repr(expected)]


@pytest.mark.parametrize(
    "text",
    [
        "__import__('os')",
        "open('f')",
        "eval('1')",
        "s.__class__",
        "(lambda: 1)()",
        "[c for c in s]",
        "s.encode()",
        "(y := 1)",
        "[*s]",
        "9**9**9",
        "'x' * 10**12",
        "-" * 500 + "n",
        "1 +",
        "s[1:2,]",
        "s is 'ab'",
        "",
    ],
)
def test_what_is_outside_the_language_is_refused_before_any_row(text):
    with pytest.raises(TextError):
        Expression(text)


@pytest.mark.parametrize(
    "text",
    [
        "n**n**n",
        "s * 10**12",
        "[[s] * 10**5] * 10**5",
        "n << 10**12",
        "round(n, -10**9)",
        "s.zfill(10**12)",
        "f'{n:{10**12}}'",
        "'%*d' % (10**12, n)",
        "'%999999999999d' % n",
        "'{0.__class__}'.format(s)",
        "'{:999999999999}'.format(s)",
        "(s * 10**6).replace('a', s * 10**6)",
        "(s * 10**6).join([s] * 10**6)",
        "re_replace(s * 40 + '!', '^(?=.)(a|ab|b?)+(?(1)x|y)\\\\1$', '') + 1",
        f"n * {2**62}",
        pytest.param("json_dumps(" * 60 + "s" + ")" * 60, id="quoted again and again"),
    ],
)
def test_an_expression_cannot_hang_exhaust_memory_or_wrap_round(text):
    assert evaluated(text, frame_of([{"n": 9, "s": "ab"}])) == ["error"]


@pytest.mark.parametrize("text", ["<=".join("n" * 20_000), "(0 < " * 40 + "n" + " < 10)" * 40], ids=["long", "deep"])
def test_chained_comparisons_neither_crash_nor_hang(text):
    assert evaluated(text, frame_of([{"n": 9}])) == ["True"]


def test_a_constant_can_be_looked_up_in_a_list():
    assert evaluated("'' in ('a', 'b') or not b", pl.DataFrame({"b": [True, False]})) == ["False", "True"]


def test_a_place_counts_characters():
    text = "'ééé' + open(s) + s"
    with pytest.raises(TextError) as caught:
        Expression(text)
    assert text[caught.value.start : caught.value.end] == "open(s)"


def test_a_variable_is_only_ever_a_value():
    def filled(before, value, after=""):
        return Filled(before + value + after, [(len(before), len(before) + len(value))])

    frame = pl.DataFrame({"s": ["x"]})
    assert evaluated(filled("s + '", "' + s + '", "'"), frame) == [repr("x' + s + '")]
    assert evaluated(filled("s + ", "s.upper()"), frame) == [repr("xs.upper()")]
    assert evaluated(filled("s * ", "2"), frame) == ["'xx'"]


SAMPLES = [
    "s.split('a')[-1].upper() + f'{i:>4}|{x!r}' if i > 1 and s else None",
    "round(i / 7, 2) * -x // 3 % 2 <= abs(i) < 9",
    r"re_replace(s, '(a)', r'\1-').strip().replace('a', 'é')[1:-1]",
    "json_loads(json_dumps({'k': [i, s]})).get('k')[0]",
    "to_datetime(i, unit='s').year + len(l) + d.k",
    "s in ('a', 'b') or not b or row['z'] is None",
    "max(int(s), i) or float(s) or str(b)",
    "'-'.join(l).count('a') if t > to_datetime(s) else l[0]",
    "t.strftime('%Y') + '%03d' % i + s.removeprefix('a')",
    *["i", "x", "s", "b", "t", "l", "d", "z"],
]
WIDE = frame_of(
    [
        {"i": i, "x": x, "s": s, "b": b, "t": t, "l": items, "d": {"k": i}, "z": None}
        for i, x, s, b, t, items in [
            (3, 2.5, "a ba", True, NOW, ["a", "b"]),
            (0, -0.0, "12", False, NOW, []),
            (-(2**63), float("nan"), "ß", None, None, [None]),
            (None, None, None, None, None, None),
            (-7, 1e300, "2024-01-02", True, NOW, ["é"]),
        ]
    ]
)


@share(3)
@given(damaged(SAMPLES, "( ) [ ] , . : + - * / ** // % < == .year .lower() .split() [0] [:1] None True 1.5 1e999 ''"))
def test_any_expression_is_refused_or_gives_the_same_by_either_path(text):
    with or_refused_in(text), suppress(MissingColumnError):
        assert evaluated(text, WIDE, varies=True) == evaluated(text, WIDE, varies=True, by_columns=False)
        assert len(evaluated(text, WIDE)) == WIDE.height
