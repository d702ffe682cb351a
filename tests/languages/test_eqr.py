"""The language, and its column operations held equal to a plain evaluator that takes one record at a time."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import beam_rda as rda
from beam_rda.eqr.plugins import Plugins
from beam_rda.eqr.rulesets import program_of, read_rule
from beam_rda.languages.eqr.records import values_at

PLUGINS = Plugins.of()


def outcomes(bodies, records):
    rules = {str(at): read_rule(f"DUMMY.DEST[]({body})", "r.eqr", PLUGINS) for at, body in enumerate(bodies)}
    return program_of(rules, PLUGINS).run(pl.Series(records, dtype=pl.String), {})


def sent(body, *records):
    return outcomes([body], records)[0]["0"].sent.to_list()


RECORD = r"""{"n": 42, "big": 123456789012345678901234567890, "x": 1.50, "s": "a\u00e9\"", "l": [1, {"k": "v"}, null],
 "a.b": {"c": true}, "win": "C:\\Sub\\Folder\\File.zip", "unix": "/bin/", "text": "7"}""".replace("\n", "")


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        *{"JSON(big)": "123456789012345678901234567890", "JSON(x)": "1.50", "JSON(l.1.k)": '"v"'}.items(),
        *{"JSON(l.#)": "3", "JSON(l.7)": "null", r"JSON(a\.b.c)": "true", "JSON(n.deeper)": "null"}.items(),
        *{"STR(007)": '"007"', "STR(JSON(x))": '"1.50"', "STR(Hi (you))": '"Hi (you)"'}.items(),
        *{
            "STR('a, b; c]')": '"a, b; c]"',
            "CONCAT(JSON(s), JSON(no), JSON(n), two words)": r'"aé\"42two words"',
        }.items(),
        (
            "SPRINTF(STR(%05d|%.1f|%-3s|%x|%q|%v%%), JSON(n), JSON(x), a, 255, b, JSON(no))",
            r'"00042|1.5|a  |ff|\"b\"|null%"',
        ),
        *{"BASENAME(JSON(win), WINDOWS)": '"File.zip"', "GETDIR(JSON(win))": r'"C:\\Sub\\Folder"'}.items(),
        *{
            "BASENAME(JSON(unix))": '"bin"',
            "GETDIR(JSON(unix))": '"/"',
            "GETDIR(file)": '""',
            r"GETDIR(C:\a)": r'"C:\\"',
        }.items(),
        *{"JOIN(STR(DASH), JSON(l))": r'"1-{\"k\": \"v\"}"', "FIRST_NON_NULL(JSON(no), JSON(l.2), 5)": "5"}.items(),
        ("STR(" * 99 + "JSON(n)" + ")" * 99, '"42"'),
    ],
)
def test_functions(call, expected):
    assert sent(f"{{}}, {{SEND[{call} AS v]}}", RECORD) == [f'{{"v":{expected}}}']


@pytest.mark.parametrize(
    ("predicate", "holds"),
    [
        *dict.fromkeys(
            ["JSON(n) == 42.0", "JSON(no) == null", "JSON(text) < 10", 'JSON(s) == aé"', "42 <= JSON(n);"], True
        ).items(),
        *dict.fromkeys(
            ["JSON(n) == 1 OR JSON(n) == 42; JSON(l) != null", "JSON(big) > 123456789012345678901234567889"], True
        ).items(),
        *dict.fromkeys(
            ["JSON(text) == 7", "JSON(n) == STR(42)", "JSON(no) < 1", "JSON(s) >= 0", "JSON(n) == 42; 1 == 2"], False
        ).items(),
    ],
)
def test_predicates(predicate, holds):
    assert sent(f"{{{predicate}}}, {{SEND[SENDALL(*)]}}", RECORD) == [RECORD] * holds


def test_names_time_and_chance():
    [record] = sent(
        "{} {SEND[JSON(l.0); STR(JSON(n)); TIME(H) AS h; GETTIME(MS) AS ms; RAND(UINT64) AS a; RAND(UINT64) AS b]}",
        RECORD,
    )
    found = json.loads(record)
    assert list(found) == ["l.0", "n", "h", "ms", "a", "b"]
    assert (found["h"] < 24, found["ms"] > 1e12, found["a"] != found["b"]) == (True,) * 3


def test_state_follows_the_records_across_rules_and_bad_records_harm_no_neighbour():
    records = ['{"k":"a"}', '{"k":"a","v":1}', '{"k":', '{"k":"a"} {}', '{"k":"b"}', '{"k":"a","v":2}', "[]"]
    found, bad = outcomes(
        [
            "{FETCH(JSON(k)) != null}, {SEND[FETCH(JSON(k)) AS before]}",
            "{JSON(v) > 0}, {SEND[CACHE(JSON(k), JSON(v)) AS now]}",
            "{UNIQUE(JSON(k)) != null}, {SEND[JSON(k)]}",
        ],
        records,
    )
    assert ([each.sent.to_list() for each in found.values()], bad) == (
        [['{"before":1}'], ['{"now":1}', '{"now":2}'], ['{"k":"a"}', '{"k":"b"}', '{"k":null}']],
        [2, 3],
    )


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("{\n JSON(a) = 1}, {}", "2:10: Expected an operator"),
        ("{}, {SEND[\n  JSNO(a)]}", "2:3: There is no function JSNO. Did you mean 'JSON'"),
        ("{}, {SEND[STR(a, b)]}", "1:24: STR takes at most 1 here, not 2"),
        ("{}, {SEND[SPRINTF(STR(%v %v), 1)]}", "1:24: The format has places for 2 values, and is given 1"),
        ("{}, {SEND[JSON(a); SENDALL(*)]}", "1:33: SENDALL sends the whole record"),
        ("{}, {SEND[JSON(a); STR(JSON(a))]}", "1:33: SEND has the name 'a' twice"),
        ("{}, {SEND[GETTIME(D)]}", "1:24: GETTIME takes one of H, M, S, MS"),
        ("{JSON(a) == 'x}, {}", "1:26: This quote is never closed"),
        ("{}, {SEND[" + "STR(" * 101 + "a" + ")" * 101 + "]}", "1:424: Functions are nested more than 100"),
    ],
)
def test_errors_show_file_line_and_column(body, message):
    with pytest.raises(rda.PipelineError, match=re.escape(f"r.eqr:{message}")):
        outcomes([body], [])


def spelt(value):
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def amount(value):
    if isinstance(value, str) and re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", value):
        return int(value) if value.lstrip("+-").isdigit() else float(value)
    return value if type(value) in (int, float) else None


def evaluate(node, record, cache):
    name, *arguments = node
    if name == "literal":
        return arguments[0]
    if name == "JSON":
        for key in arguments[0].split("."):
            items = (
                {"#": len(record), **{str(at): each for at, each in enumerate(record)}}
                if isinstance(record, list)
                else record
            )
            record = items.get(key) if isinstance(items, dict) else None
        return record
    values = [evaluate(each, record, cache) for each in arguments]
    a, b = [*values, None][:2]
    x, y = numbers = amount(a), amount(b)
    if None not in numbers and float in map(type, numbers):
        x, y = float(x), float(y)
    same = x == y if {type(a), type(b)} <= {int, float} else type(a) is type(b) and a == b
    if name in ("<", "<=", ">", ">="):
        return None not in numbers and {"<": x < y, "<=": x <= y, ">": x > y, ">=": x >= y}[name]
    if name == "CACHE" and a is not None:
        cache[spelt(a)] = b
    return {
        "==": same,
        "!=": not same,
        "CACHE": b,
        "FETCH": None if a is None else cache.get(spelt(a)),
        "CONCAT": "".join("" if value is None else spelt(value) for value in values),
        "SPRINTF": f"<{spelt(b)}>",
        "FIRST_NON_NULL": b if a is None else a,
    }[name]


def written(node):
    name, *arguments = node
    if name == "literal":
        return f"'{arguments[0]}'" if isinstance(arguments[0], str) else json.dumps(arguments[0])
    parts = arguments if name == "JSON" else [*map(written, arguments)]
    return f"{name}({', '.join(parts)})" if name[0].isalpha() else f" {name} ".join(parts)


SCALARS = st.sampled_from(
    [None, True, False, 0, 1, 1.0, -2.5, 2**53, 2**53 + 1, 10**25, "", "1", "1.0", "é", "null", "true", "1e3"]
)
VALUES = st.recursive(
    SCALARS | st.just('"\n'),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab0"), inner),
    max_leaves=5,
)
LEAVES = st.tuples(st.just("JSON"), st.sampled_from(["a", "b", "a.a", "a.b.a", "b.0", "b.#", "a.0.b"])) | st.tuples(
    st.just("literal"), SCALARS
)
NODES = st.recursive(
    LEAVES,
    lambda inner: (
        st.tuples(st.sampled_from(["CONCAT", "FIRST_NON_NULL", "FIRST_NON_NULL", "CACHE"]), inner, inner)
        | st.tuples(st.just("FETCH"), inner)
        | st.tuples(st.just("SPRINTF"), st.just(("literal", "<%v>")), inner)
    ),
    max_leaves=3,
)
TESTS = st.tuples(st.sampled_from(["==", "!=", "<", "<=", ">", ">="]), NODES, NODES)
RULES = st.tuples(st.lists(st.lists(TESTS, min_size=1, max_size=2), max_size=2), NODES)


@settings(max_examples=400)
@given(
    st.lists(RULES, min_size=1, max_size=3),
    st.lists(st.fixed_dictionaries({}, optional={"a": VALUES, "b": VALUES}) | VALUES, max_size=8),
)
def test_the_columns_agree_with_a_plain_evaluator(rules, records):
    expected, cache = [[] for _ in rules], {}
    for record in records:
        for found, (clauses, node) in zip(expected, rules, strict=True):
            if all(any(evaluate(test, record, cache) for test in clause) for clause in clauses):
                found.append(repr({"v": evaluate(node, record, cache)}))
    bodies = [
        f"{{{'; '.join(' OR '.join(map(written, clause)) for clause in clauses)}}},"
        f" {{SEND[FIRST_NON_NULL({written(node)}) AS v]}}"
        for clauses, node in rules
    ]
    found, bad = outcomes(bodies, [json.dumps(record, separators=(",", ":")) for record in records])
    assert ([[repr(json.loads(text)) for text in each.sent] for each in found.values()], bad) == (expected, [])


@pytest.mark.parametrize(
    "odd",
    [
        '{"a":{"b":"x"}}',
        '{"a":null}',
        '{"a":{"b":1.0}}',
        '{"a":{"b":-0}}',
        '{"a":5}',
        '{"s":"\\u00e9"}',
        '{"z":NaN}',
        "{} {}",
        "{}",
    ],
)
def test_a_record_gives_the_same_among_many_as_by_itself(odd):
    paths, usual = [("a", "b"), ("s",), ("t",)], '{"a": {"b": 7, "c": [1]}, "s": "é\\n\\"", "t": true}'
    alone, is_bad = values_at(paths, pl.Series([odd]))
    with ThreadPoolExecutor(1) as worker:  # which hands so many to a helper process
        found, bad = worker.submit(values_at, paths, pl.Series([usual] * 50_000 + [odd, usual])).result()
    assert bad == [50_000] * len(is_bad)
    for path, value in {("a", "b"): "7", ("s",): '"é\\n\\""', ("t",): "true"}.items():
        assert found[path].to_list() == [value] * 50_000 + [alone[path].item(), value]
