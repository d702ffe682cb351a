"""The text formats on damaged files: every path and every split gives the same rows, or the same error."""

import datetime as dt
import json
from pathlib import Path

import openpyxl
import pytest
from fuzzing import damaged, share
from hypothesis import given
from hypothesis import strategies as st

import beam_rda as rda
from beam_rda.core.storage import File
from beam_rda.errors import RdaError
from beam_rda.files import reading
from beam_rda.files.formats import delimited, json_columns, json_rows
from beam_rda.files.formats.base import Options
from beam_rda.values import hidden
from beam_rda.values.columns import visible
from beam_rda.values.python import records_of


def read(name, content, batch_bytes=10**6, **settings):
    """Each split read apart, as workers would. A bad record gives its reason, and a bad file its error."""
    size = Path(name).write_bytes(content.encode(errors="surrogateescape") if isinstance(content, str) else content)
    options, found = Options(batch_bytes=batch_bytes, **settings), []
    try:
        [task] = reading.tasks([File(str(Path(name).absolute()), size)], options, batch_bytes)
        parts = reading.divided(task, options, batch_bytes)
        settled = reading.settle(reading.merge_surveys(reading.survey(part, options) for part in parts), options)
        for part in parts:
            for piece in reading.pieces(part, reading.exactly(options, settled), 0, dt.datetime.now(dt.UTC)):
                rows = reading.typed(piece, settled, options)[0]
                found += [row.get(hidden.ERROR) or {key: row[key] for key in visible(rows)} for row in records_of(rows)]
    except RdaError as error:
        assert name in str(error)
        return str(error)
    return found


def assert_paths_agree(name, content, batch_bytes, module, *fast_paths):
    with pytest.MonkeyPatch.context() as patch:
        for name_of_path in fast_paths:
            patch.setattr(module, name_of_path, lambda *_: None)
        expected = repr(read(name, content))
    assert repr(read(name, content)) == expected
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "_SLOW_BYTES", batch_bytes % 7)
        assert repr(read(name, content, batch_bytes)) == expected


TABLES = [
    'id,name,x\n1,"a, ""b""",1.50\n2,"c\nd",2.25\n',
    "Report\n\nid;name\r\n1;é\r\n-2;'=b\r\n",
    "sep=|\na|b|\ntrue|1e+5|\nfalse|0.1|\n",
    'a, b\n1, "x"\n2, y',
    "a\tb\r1\t\r\t2\r",
    'only\n1\n""\n3\n',
]


@share(0.6)
@given(damaged(TABLES, ', ; | "" . \udcff ^a$ *'), st.integers(1, 30))
def test_any_csv(content, batch_bytes):
    assert_paths_agree("in.csv", content, batch_bytes, delimited, "_by_polars")


OBJECTS = [
    '{"a": 1, "s": "x"}\n{"a": 2.5, "s": "\\u00e9"}\n{"b": true}\n',
    '{"a": 1}\r\n{"a": -0, "t": "2024-01-01"}\r\n\r\n{"a": null}',
    '{"a": 0.5}\n{"a": 3}\n{"a": 1e2}\n',
    '{"d": {"t": "2024-01-01", "n": 1, "l": [0.5, 2]}, "a": 1}\n{"d": null}\n{"d": {"t": null, "n": 2, "l": []}}\n',
    '{"l": [{"a": {"b": true}, "c": null}], "e": []}\n{"l": [null, {"a": {"b": false}, "c": null}]}\n',
    '{"l": [1, {"k": null}]}\n{"l": [], "d": {"k": 1.0}}\n',
]


@share(0.6)
@given(damaged(OBJECTS, r'{ } [ ] , : {} "a":1, NaN Inf -Infinity e999 \ud800 \u0000 ' + "\udcff"), st.integers(1, 40))
def test_any_json_lines(content, batch_bytes):
    assert_paths_agree("in.jsonl", content, batch_bytes, json_rows, "by_arrow", "by_columns")


@pytest.mark.parametrize(
    "odd",
    [
        '{"d": {"b": "y", "a": 1, "l": []}}',
        '{"d": {"a": 1, "b": "y"}}',
        '{"d": {"a": 1, "b": "y", "l": [], "more": null}}',
        '{"d": {"a": 1.5, "b": "y", "l": []}}',
        '{"d": {"a": 9223372036854775808, "b": "y", "l": []}}',
        '{"d": {"a": 1, "b": "y", "l": [null, 1]}}',
        '{"d": {"a": 1, "b": "y", "l": [9007199254740993]}}',
        '{"d": {"a": null, "b": "2024-01-01", "l": null}, "n": 1}',
        '{"d": {"a": -0, "b": "\\ud83d\\ude00\\u0000", "l": [-0, -0.0, 1e22, 5e-324, 0.1234567890123456789]}}',
        '{"d": {"a": -0, "b": "\\ud83d\\ude00\\u0000", "l": [-0.0, 1e22, 0.1234567890123456789, 2.2250738585e-99]}}',
        '{"d": {"a": 1, "b": "\\ud83d", "l": []}}',
        '{"d": {"a": 1, "b": "y", "l": [1e999]}}',
        '{"d": 1}',
        '{"d": {}}',
        '{"n": 1, "e": {"a": 1}}',
        '{"d": {"a": 1 "b": "y", "l": []}}',
    ],
)
def test_one_nested_record_that_the_sample_misses_is_read_as_it_is(odd):
    usual = '{"d": {"a": 1, "b": "x", "l": [0.5]}}\n'
    assert_paths_agree("in.jsonl", f"{usual}{odd}\n{usual * 200}", 3000, json_rows, "by_arrow", "by_columns")


def test_nested_records_of_one_shape_need_no_python(monkeypatch):
    monkeypatch.setattr(json_columns, "loose_from_python", None)
    records = [{"d": {"t": "2024-01-01", "l": [{"a": n / 2}] * (n % 3)} if n % 5 else None} for n in range(1, 99)]
    assert read("in.jsonl", "".join(f"{json.dumps(each)}\n" for each in records)) == records


def test_a_deep_record_after_a_flat_one_is_a_row_error_and_no_crash():
    first, second = read("in.jsonl", '{"a": 1}\n{"a": ' + "[" * 200_000 + "]" * 200_000 + "}")
    assert first == {"a": 1}
    assert "depth limit" in second


@pytest.mark.parametrize(("keys", "records"), [(20_001, 1), (1, 100_000)])
def test_too_many_keys_are_refused(keys, records):
    lines = (json.dumps({f"{at}-{key}": 1 for key in range(keys)}) for at in range(records))
    assert "more than 20,000 different keys" in read("in.jsonl", "\n".join(lines), 10**7)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(("above", "header"), [(600_000, 1), (0, 600_000)])
def test_a_header_past_the_limit_is_refused_and_not_cut(above, header, encoding):
    content = "\n" * above + "a," + "b" * header + "\n1,2\n"
    assert "longer than 512 kB" in read("in.csv", content.encode(encoding))


def test_a_sheet_keeps_its_names_and_its_cells_with_errors():
    book = openpyxl.Workbook()
    for row in ([0, 1], ["a", "#DIV/0!"]):
        book.active.append(row)
    book.save("made.xlsx")
    assert read("in.xlsx", Path("made.xlsx").read_bytes()) == [{"0": "a", "1": "#DIV/0!"}]


def test_a_name_that_no_cell_can_hold_is_refused():
    with pytest.raises(rda.LimitError, match="32,767 characters"):
        rda.collect([{"x" * 32_768: 1}], rda.SaveFile("out.xlsx"))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("in.csv", "^a$\n3\n"),
        ("in.csv", "__rda_x,b\n1,2\n"),
        ("in.jsonl", '{"__rda_x": 1}'),
        ("in.json", '[{"__rda_x": 1}]'),
    ],
)
def test_a_reserved_name_is_refused_and_its_column_not_dropped(name, content):
    assert "A column cannot be named" in read(name, content)


def test_a_quote_that_never_closes_spoils_one_record_and_slows_few(monkeypatch):
    slow, by_regex = [], delimited._by_regex
    monkeypatch.setattr(delimited, "_SLOW_BYTES", 100)
    monkeypatch.setattr(delimited, "_by_regex", lambda block, *rest: slow.extend(block.ends) or by_regex(block, *rest))
    first, *others = read("in.csv", 'a,b\n1,"x\n' + "2,y\n" * 1000)
    assert (first, others) == ("a quote opens a field and does not close it", [{"a": 2, "b": "y"}] * 1000)
    assert len(slow) < 100


def test_a_line_of_blanks_does_not_make_text_of_a_single_column():
    assert read("in.csv", "n\n1\n \n2\n") == [{"n": 1}, {"n": 2}]


@pytest.mark.parametrize("batch_bytes", [4, 10**6])
def test_points_that_may_stand_between_thousands_are_not_taken_for_decimals(batch_bytes):
    def sizes(*cells, sep=";", **settings):
        found = read("a.csv", "".join(f"x{sep}{cell}\n" for cell in ("size", *cells)), batch_bytes, **settings)
        return found if isinstance(found, str) else [float(row["size"]) for row in found]

    assert "'size' may mark decimals or thousands" in sizes("120", "3.400", "7")
    assert sizes("120", "3.400", types={"size": "float"}) == sizes("120", "3.400", sep=",") == [120, 3.4]
    assert sizes("120", "3.400", "0.125") == [120, 3.4, 0.125]
    assert sizes("120", "3.400", "2.5") == [120, 3.4, 2.5]
    assert sizes("48.137", "11.576") == [48.137, 11.576]
