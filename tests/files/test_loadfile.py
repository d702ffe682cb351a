import bz2
import csv
import datetime as dt
import gzip
import io
import json
import lzma
from pathlib import Path

import openpyxl
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import column, frame, launched, rows

import beam_rda as rda
from beam_rda.core.storage import File
from beam_rda.files import reading
from beam_rda.files.formats import delimited, json_rows, text
from beam_rda.files.formats.base import Options
from beam_rda.values.python import records_of

CLEAN = [{"id": 1, "name": "é, x"}, {"id": 2, "name": "b"}]


def load(name, content, batch_bytes=None, rejects=None, **settings):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return rows(rda.LoadFile(name, **settings), batch_bytes=batch_bytes, rejects=rejects)


def read_directly(name, content, batch_bytes):
    """Every split read apart, as workers would, with no pipeline."""
    Path(name).write_bytes(content.encode())
    options, file = Options(batch_bytes=batch_bytes), File(str(Path(name).absolute()), len(content.encode()))
    parts = reading.divided(reading.tasks([file], options, batch_bytes)[0], options, batch_bytes)
    settled = reading.settle(reading.merge_surveys(reading.survey(part, options) for part in parts), options)
    pieces = (
        piece
        for part in parts
        for piece in reading.pieces(part, reading.exactly(options, settled), 0, dt.datetime.now(dt.UTC))
    )
    return [
        row
        for piece in pieces
        for row in records_of(reading.typed(piece, settled, options)[0].drop("^__rda_(line|arrival|record)$"))
    ]


@pytest.mark.parametrize(
    "content",
    [
        'id,name\n1,"é, x"\n2,b',
        '\ufeffid,name\r\n1,"é, x"\r\n2,b\r\n',
        'id,name\r1,"é, x"\r2,b\r',
        'id, name\n1, "é, x"\n2, b\n',
        "id;name\n1;é, x\n2;b\n",
        "sep=|\nid|name\n1|é, x\n2|b\n",
        "id\tname\n1\té, x\n2\tb\n".encode("utf-16"),
        'Monthly report\n\nid,name\n1,"é, x"\n\n,\n2,b\n\n\n',
        'Monthly report,\nid,name\n1,"é, x"\n2,b\n',
        '"id"," name "\n"1","é, x"\n"2","b"\n',
        'id,name,\n1,"é, x",\n2,b,\n',
    ],
)
def test_csv_as_people_save_it(content):
    assert load("in.CSV", content) == load("in.csv", content, batch_bytes=4) == CLEAN


def test_a_band_above_the_header_is_not_the_header():
    assert load("in.csv", "Who,,Sums\nid,name,n\n1,a,2\n") == [{"id": 1, "name": "a", "n": 2}]


def test_a_decimal_comma_stays_text_and_is_named_as_the_cause():
    assert load("in.csv", "a;b\n1,5;x\n") == [{"a": "1,5", "b": "x"}]
    with pytest.raises(rda.RowError, match="has a comma"):
        rows(rda.LoadFile("in.csv"), rda.ToType("a", "float"))


def test_another_encoding_is_named_as_the_cause():
    content = 'id,name\n1,"é, x"\n2,b\n'.encode("cp1252")
    with pytest.raises(rda.RowError, match=r"in.csv:2: the text is not valid UTF-8.*encoding"):
        load("in.csv", content)
    assert load("in.csv", content, encoding="cp1252") == CLEAN


def test_csv_spectrum(shared_data):
    paths = sorted((shared_data / "csv-spectrum/csvs").iterdir())
    assert len(paths) == 11
    for path in paths:
        assert rows(rda.LoadFile(path, types="str")) == json.loads(
            (path.parents[1] / f"json/{path.stem}.json").read_text()
        )


@pytest.mark.parametrize("batch_bytes", [8, None])
def test_cells_are_written_back_as_they_came(batch_bytes):
    content = (
        "code,zip,sci,id,mixed,price,ratio,n,ok,version,day\n"
        "NA,007,1e5,12345678901234567890,1234567890123456789,1.50,0.1,-3,true,1.10,2024-01-01\n"
    )
    content += 'null,10,2,1,1.5,20.00,2.25,,false,1.1,""\n'
    first, _ = load("in.csv", content, batch_bytes)
    assert list(first.values()) == [
        "NA",
        "007",
        "1e5",
        "12345678901234567890",
        1234567890123456789,
        1.5,
        0.1,
        -3,
        True,
        1.1,
        "2024-01-01",
    ]
    rows(rda.LoadFile("in.csv"), rda.SaveFile("via.parquet"), batch_bytes=batch_bytes)
    rows(rda.LoadFile("via.parquet"), rda.SaveFile("out.csv"))
    assert Path("out.csv").read_text() == content


def test_types_are_settled_over_the_whole_file_or_given():
    content = "a,b\n" + "1,2\n" * 500 + "x,3\n"
    assert load("in.csv", content, 100)[0] == {"a": "1", "b": 2}
    assert load("in.csv", content, 100, types="b:float")[0] == {"a": "1", "b": 2.0}
    with pytest.raises(rda.RowError, match="in.csv:502: column 'a'"):
        load("in.csv", content, 100, types={"a": int})
    with pytest.raises(rda.RowError, match="column 'b': the column is not named in types"):
        load("in.jsonl", '{"a": 1, "b": 2}', types="a:int")


@pytest.mark.parametrize("batch_bytes", [6, None])
@pytest.mark.parametrize(
    ("name", "content", "faults"),
    [
        ("in.log", b"one\n\xff\xfe x\nthree", [(2, "\\xff\\xfe x")]),
        ("in.csv", b'a,b\n1,"x\ny"\n2\n3,4,5\n"open,6\n7,8\n', [(4, "2"), (5, "3,4,5"), (6, '"open,6')]),
        (
            "in.jsonl",
            b'{"a": 1}\n\n{"a": \n[1]\n{"a": 2}{"a": 3}\n{"a": 4}\n',
            [(3, '{"a": '), (4, "[1]"), (5, '{"a": 2}{"a": 3}')],
        ),
    ],
)
def test_a_bad_record_is_rejected_with_its_line_and_harms_no_neighbour(name, content, faults, batch_bytes):
    assert len(load(name, content, batch_bytes, rejects="bad.jsonl")) == 2
    assert [(row["line"], row["row"]["raw"]) for row in rows(rda.LoadFile("bad.jsonl"))] == faults


@settings(max_examples=100)
@given(
    st.lists(st.lists(st.text('a",\n\r é', min_size=1, max_size=5), min_size=2, max_size=2), max_size=12),
    st.integers(1, 40),
)
def test_csv_with_quoted_newlines_reads_in_parallel_as_python_reads_it(records, batch_bytes):
    buffer = io.StringIO()
    csv.writer(buffer).writerows([["x", "y"], *records])
    assert [[row["x"], row["y"]] for row in read_directly("in.csv", buffer.getvalue(), batch_bytes)] == records


@settings(max_examples=200)
@given(st.text('a1",\n\r', max_size=30), st.integers(1, 20))
def test_any_csv_text_gives_the_same_by_either_path_and_any_split(body, batch_bytes):
    def read(size):
        return [
            row if not row.get("__rda_error") else row["__rda_offset"]
            for row in read_directly("in.csv", f"x,y\nq,r\n{body}", size)
        ]

    def plain(found):
        return [row if isinstance(row, int) else (row["x"], row["y"], row["__rda_offset"]) for row in found]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "_by_polars", lambda *_: None)
        expected = plain(read(10**6))
    assert plain(read(10**6)) == plain(read(batch_bytes)) == expected


def test_a_long_record_after_an_empty_row_is_not_taken_for_the_header():
    with pytest.raises(rda.RowError, match="in.csv:4: the record has 3 fields, and the header has 2"):
        load("in.csv", "x,y\nq,r\n\na,b,c\nd,e\n")


scalars = st.sampled_from([None, True, 1, 2**53 + 1, 2**64, 1.5, 1.0, "a", "2024-01-01", "1"])


@settings(max_examples=150)
@given(
    st.lists(
        st.dictionaries(st.sampled_from("abc"), scalars | st.lists(st.integers(0, 1), max_size=1)),
        min_size=1,
        max_size=6,
    ),
    st.integers(1, 60),
)
def test_json_lines_keep_every_value_by_either_path_and_any_split(records, batch_bytes):
    content = "".join(json.dumps(record) + "\n" for record in records)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_rows, "by_arrow", lambda *_: None)
        patch.setattr(json_rows, "by_columns", lambda *_: None)
        expected = read_directly("in.jsonl", content, 10**6)
    assert (
        repr(read_directly("in.jsonl", content, 10**6))
        == repr(read_directly("in.jsonl", content, batch_bytes))
        == repr(expected)
    )
    assert [{name: row[name] for name in record} for row, record in zip(expected, records, strict=True)] == records


def test_json_documents():
    assert load("in.json", json.dumps(CLEAN, indent=2)) == load("in.json", "\n".join(map(json.dumps, CLEAN))) == CLEAN
    with pytest.raises(rda.FileError, match="in.json:2: the text is not valid JSON"):
        load("in.json", '[{"a": 1},\n{"a": }]')


def test_lines_keep_their_order_blanks_and_numbers_across_splits():
    lines = [f"line {n}" * (n % 3) for n in range(300)]
    found = load("in.log", "\r\n".join(lines), 64, source_columns=True)
    assert [(row["raw"], row["source_line"]) for row in found] == list(zip(lines, range(1, 301), strict=True))


def test_a_late_split_reports_its_true_line(monkeypatch):
    monkeypatch.setattr(text, "HEAD_BYTES", 16)
    Path("in.log").write_text("1\n" * 4000 + "x\n")
    with pytest.raises(rda.RowError, match="in.log:4001: "):
        rows(rda.LoadFile("in.log"), rda.Sort("raw", "desc"), rda.ToType("raw", "int"), batch_bytes=1000)


@pytest.mark.parametrize("batch_bytes", [5, 40, None])
def test_multiline_joins_stack_traces(batch_bytes):
    records = ["  orphan", "1 start", "2 error\n  at a\n\n  at b", "3 end\n  at c"] + ["4 x\n  y"] * 9
    assert [row["raw"] for row in load("in.log", "\n".join(records), batch_bytes, multiline=r"^\d")] == records


def test_a_huge_line_is_read_and_one_past_the_limit_is_named(monkeypatch):
    assert [len(row["raw"]) for row in load("in.log", f"a\n{'x' * 20_000_000}\nb")] == [1, 20_000_000, 1]
    monkeypatch.setattr(text, "MAX_RECORD_BYTES", 1 << 20)
    with pytest.raises(rda.LimitError, match="in.log:2: the record is longer than 1 MB"):
        rows(rda.LoadFile("in.log"), batch_bytes=1 << 19)


@pytest.mark.parametrize("extension", ["gz", "bz2", "xz", "zst"])
def test_a_compressed_file_is_read_whole_or_not_at_all(extension):
    name, lines = f"in.log.{extension}", [{"raw": f"line {n * n}"} for n in range(3000)]
    rows(lines, rda.SaveFile(name))
    packed = Path(name).read_bytes()
    if extension != "zst":
        assert {"gz": gzip, "bz2": bz2, "xz": lzma}[extension].decompress(packed).count(b"\n") == 3000
    assert load(name, packed + packed, 4000) == lines + lines
    for damaged in (packed[:-5], packed[: len(packed) // 2], b"plain text", packed[:40] + bytes(50) + packed[90:]):
        Path(name).write_bytes(damaged)
        with pytest.raises(rda.FileError, match=f"{name}: cannot read"):
            rows(rda.LoadFile(name), rda.SaveFile("out/"))
    assert {path.name for path in Path().iterdir()} == {name}


@pytest.mark.parametrize("name", ["in.log", "in.csv", "in.jsonl"])
def test_workers_share_a_compressed_file_and_keep_its_order(name):
    records = [{"n": at, "key": at % 3, f"late{at // 40}": "x\ny"} for at in range(200)]
    table = pl.DataFrame(records, infer_schema_length=None)
    text = table.write_csv() if name == "in.csv" else "".join(f"{json.dumps(each)}\n" for each in records)
    Path(name).write_text(text)
    Path(f"{name}.gz").write_bytes(gzip.compress(text.encode()))
    wanted, source = frame(rda.LoadFile(name, source_columns=True)), rda.LoadFile(f"{name}.gz", source_columns=True)
    frame(source, rda.SaveFile("out/"), batch_bytes=300, workers=3)
    assert frame(rda.LoadFile("out/")).drop("source_path").equals(wanted.drop("source_path"))


def test_a_folder_of_mixed_formats_and_schemas():
    Path("in/sub").mkdir(parents=True)
    Path("in/a.csv").write_text("id,x\n1,a\n")
    Path("in/b.jsonl").write_text('{"id": 2.5, "y": true}\n')
    Path("in/.hidden").write_text("no")
    pl.DataFrame({"x": [7]}).write_parquet("in/sub/c.parquet")
    expected = [{"id": 1, "x": "a", "y": None}, {"id": 2.5, "x": None, "y": True}, {"id": None, "x": 7, "y": None}]
    assert (
        rows(rda.LoadFile("in")) == rows(rda.LoadFile("in/"), batch_bytes=4) == rows(rda.LoadFile("i*/*")) == expected
    )


def test_many_small_files_keep_their_origins():
    Path("in").mkdir()
    for n in range(50):
        Path(f"in/{n:02}.csv").write_text(f"n\n{n}\n")
    found = rows(rda.LoadFile("in/*.csv", source_columns=True))
    assert [(row["n"], Path(row["source_path"]).stem, row["source_line"]) for row in found] == [
        (n, f"{n:02}", 2) for n in range(50)
    ]


def test_parquet_is_split_by_row_groups():
    table = pl.DataFrame({"n": range(1000), "t": dt.datetime(2024, 1, 1)}).with_columns(
        pl.col("n").cast(pl.String).cast(pl.Categorical).alias("c")
    )
    table.write_parquet("in.parquet", row_group_size=100)
    frames, _ = launched(rda.LoadFile("in.parquet"), batch_bytes=1000)
    assert len(frames) >= 10
    assert pl.concat(frames).rows() == [(n, dt.datetime(2024, 1, 1, tzinfo=dt.UTC), str(n)) for n in range(1000)]


def test_a_workbook_with_a_title_and_empty_rows():
    book = openpyxl.Workbook()
    for row in (["Report"], [], ["id", "name"], [1, "é, x"], [], [2, "b"]):
        book.active.append(row)
    book.save("in.xlsx")
    assert rows(rda.LoadFile("in.xlsx")) == CLEAN
    assert column("source_line", rda.LoadFile("in.xlsx", source_columns=True)) == [4, 6]
    book.create_sheet("More").append(["x"])
    book.save("in.xlsx")
    with pytest.raises(rda.FileError, match="Give sheet, one of: Sheet, More"):
        rows(rda.LoadFile("in.xlsx"))
    assert rows(rda.LoadFile("in.xlsx", sheet="Sheet")) == CLEAN


def test_urls_are_read_to_their_true_end_and_their_secrets_are_not_shown(web):
    Path("transcoded.log").write_bytes(gzip.compress(b"line\n" * 100_000))
    assert frame(rda.LoadFile(f"{web.url}/transcoded.log")).height == 100_000
    pl.DataFrame(CLEAN).write_parquet("in.parquet")
    assert rows(rda.LoadFile(f"{web.url}/in.parquet?token=secret")) == CLEAN
    with pytest.raises(rda.FileError, match="gone.csv: cannot read") as caught:
        rows(rda.LoadFile(f"{web.url.replace('//', '//me:secret@')}/gone.csv?token=secret"))
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("acess.log", "no such file. Did you mean 'access.log'"),
        ("*.txt", "no file matches"),
        ("bad.parquet", "as Parquet"),
        ("bad.xlsx", "as a workbook"),
    ],
)
def test_what_cannot_be_read_is_named(name, message):
    for each in ("access.log", "bad.parquet", "bad.xlsx"):
        Path(each).write_text("not that")
    with pytest.raises(rda.FileError, match=message):
        rows(rda.LoadFile(name))


@pytest.mark.parametrize(
    ("name", "content", "columns"),
    [("in.log", "", ["raw"]), ("in.csv", "a,b", ["a", "b"]), ("in.csv", "", []), ("in.jsonl", "", [])],
)
def test_empty_input_keeps_what_schema_it_has(name, content, columns):
    Path(name).write_text(content)
    found = frame(rda.LoadFile(name))
    assert (found.height, found.columns) == (0, columns)
