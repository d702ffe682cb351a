import datetime as dt
import gzip
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import openpyxl
import pandas as pd
import pytest
from support import column, frame, pipeline, rows

import beam_rda as rda
from beam_rda.core import publishing
from beam_rda.core.manifest import Manifest
from beam_rda.files.listing import list_files
from beam_rda.files.single import held_by

NUMBERS = [{"n": n} for n in range(500)]
FORMULAS = ["=1+1", "'=1", "''+x", "@a", "-2+3", "\tx", "{=A1}", "-", "-5", "+1.5", "'-5", "'a", "http://a.example"]


def files(folder="."):
    return sorted(str(path) for path in Path(folder).rglob("*") if path.is_file() or path.name.startswith("."))


def write(name, *lines, old=True):
    with Path(name).open("a") as file:
        file.write("".join(lines))
    if old:
        os.utime(name, (time.time() - 3600,) * 2)


@pytest.mark.parametrize(
    "name", ["out.csv", "out.tsv", "out.json", "out.jsonl.gz", "out.parquet", "out.xlsx", "a/b/out/"]
)
def test_rows_come_back_in_order(name):
    given = [{"n": n, "s": f'é "{n}"\n,', "x": n / 4, "b": n % 2 == 0, "none": None} for n in range(300)]
    assert rows(given, rda.SaveFile(name), batch_bytes=500) == rows(rda.LoadFile(name)) == given


@pytest.mark.parametrize("name", ["out.jsonl", "out.parquet"])
def test_values_of_conflicting_types_are_written_back_as_they_came(name):
    given = [{"v": v, "o": {"k": [at]}} for at, v in enumerate([1234567890123456789, 1.5, "1", None, {"a": [1, "x"]}])]
    rows(given, rda.SaveFile(name), batch_bytes=20)
    assert repr(rows(rda.LoadFile(name))) == repr(given)


def test_other_tools_read_a_folder_and_its_names_follow_row_order():
    rows(NUMBERS, rda.Sort("n", "desc"), rda.SaveFile("out/"), batch_bytes=200)
    parts = sorted(Path("out").glob("*.parquet"))
    assert len(parts) > 2
    assert [n for part in parts for (n,) in duckdb.read_parquet(str(part)).fetchall()] == list(range(499, -1, -1))
    assert len(pd.read_parquet("out")) == 500


def test_formulas_are_neutralised_in_csv_and_restored():
    given = [{"=name": text, "n": -1} for text in FORMULAS]
    rows(given, rda.SaveFile("out.csv"))
    expected = [
        "'=name,n",
        *(f"'{text},-1" for text in FORMULAS[:6]),
        *(f"{text},-1" for text in ["{=A1}", "-", "-5", "+1.5", "''-5", "'a", "http://a.example"]),
    ]
    assert Path("out.csv").read_text().splitlines() == expected
    assert rows(rda.LoadFile("out.csv")) == given


def test_text_in_a_workbook_stays_text():
    texts = [*FORMULAS, "007", 12345678901234567890]
    rows([{"t": text} for text in texts], rda.SaveFile("out.xlsx"))
    cells = [row[0] for row in openpyxl.load_workbook("out.xlsx").active.iter_rows(min_row=2)]
    assert [(cell.value, cell.data_type, cell.hyperlink) for cell in cells] == [
        (str(text), "s", None) for text in texts
    ]
    with pytest.raises(rda.LimitError, match="Row 1 does not fit"):
        rows([{"t": "x" * 40_000}], rda.SaveFile("long.xlsx"))


def test_a_row_of_nulls_survives_csv():
    rows([{"a": None, "b": None}, {"a": 1, "b": 2}], rda.SaveFile("out.csv"))
    assert rows(rda.LoadFile("out.csv")) == [{"a": None, "b": None}, {"a": 1, "b": 2}]


@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "out/"])
def test_no_rows_replace_the_old_and_keep_their_columns(name):
    rows(NUMBERS, rda.SaveFile(name))
    rows(NUMBERS, rda.Filter("n < 0"), rda.SaveFile(name))
    found = frame(rda.LoadFile(name))
    assert (found.columns, found.height) == (["n"], 0)


@pytest.mark.parametrize("name", ["out.csv", "out/"])
def test_a_later_step_that_fails_leaves_the_old_output_and_nothing_else(name):
    rows(NUMBERS[:1], rda.SaveFile(name))
    before = files()
    with pytest.raises(rda.ColumnError):
        rows(NUMBERS, rda.SaveFile(name), rda.Sort("n"), rda.Mask("nope"), batch_bytes=200)
    assert (files(), rows(rda.LoadFile(name))) == (before, NUMBERS[:1])


def test_readers_trust_the_manifest_and_a_sink_deletes_only_its_own():
    rows(NUMBERS[:1], rda.SaveFile("out/"))
    [old] = Path("out").glob("part-*")
    content = old.read_bytes()
    Path("out/mine.csv").write_text("n\n-1\n")
    rows(NUMBERS[1:2], rda.SaveFile("out/"))
    assert not old.exists()
    old.write_bytes(content)
    assert (column("n", rda.LoadFile("out/")), column("n", rda.LoadFile("out/*.parquet"))) == ([-1, 1], [1])
    max(Path("out").glob("part-*")).unlink()
    with pytest.raises(rda.FileError, match="in the folder's manifest, and is missing"):
        rows(rda.LoadFile("out/"))


def test_parts_that_a_killed_run_moved_in_are_cleared_and_a_copied_part_is_not():
    rows(NUMBERS[:1], rda.SaveFile("out/"))
    killed, copied = (Path(f"out/part-{digit * 26}-0001-0-abcdef.parquet") for digit in "89")
    killed.touch()
    copied.touch()
    Path(f".out.{'8' * 26}-1.staging").mkdir()
    rows(NUMBERS[:1], rda.SaveFile("out/"))
    assert (killed.exists(), copied.exists()) == (False, True)


def test_a_manifest_of_a_later_version_is_refused():
    rows(NUMBERS, rda.SaveFile("out/"))
    Path("out/_manifest.json").write_text('{"beam_rda_version": 2}')
    with pytest.raises(rda.FileError, match="needs a later beam_rda"):
        rows(rda.LoadFile("out/"))


def test_many_partitions():
    given = [{"p": n % 300, "n": n} for n in range(3000)]
    rows(given, rda.SaveFile("out/", partition_by="p"), batch_bytes=4000)
    assert rows(rda.LoadFile("out/"), rda.Sort("n")) == given
    assert [name for name in files() if not name.endswith(".parquet")] == ["out/_manifest.json"]
    assert len(files()) < 330
    assert duckdb.sql("select count(*), sum(p) from 'out/*/*.parquet'").fetchall() == [(3000, 448_500)]


def test_a_partition_value_stays_a_name():
    given = [{"p": p, "n": at} for at, p in enumerate(["../../x", "a/b=c", "", None, "007", "_x"])]
    rows(given, rda.SaveFile("out/", "csv", "p", compression="gzip"))
    assert rows(rda.LoadFile("out"), rda.Sort("n")) == given
    assert all(Path(name).parts[0] == "out" and len(Path(name).parts) <= 3 for name in files())


def test_a_partitioned_folder_with_another_inputs_rows_needs_a_mode():
    write("a.csv", "p,n\n1,1\n2,2\n")
    write("b.csv", "p,n\n2,3\n")

    def saved(source, **settings):
        rows(rda.LoadFile(source), rda.SaveFile("out/", partition_by="p", **settings))
        return column("n", rda.LoadFile("out/"))

    assert saved("a.csv") == saved("a.csv") == [1, 2]
    with pytest.raises(rda.ParameterError, match="holds the rows of another input"):
        saved("b.csv")
    assert saved("b.csv", mode="replace-partitions") == [1, 3]
    assert saved("b.csv", mode="replace") == [3]


@pytest.mark.parametrize("name", ["out/", "out.csv", "out.parquet"])
def test_appending_again_adds_only_what_is_new(name):
    def appended(source, *steps, **settings):
        rows(source, *steps, rda.SaveFile(name, mode="append", **settings))
        return column("raw", rda.LoadFile(name))

    write("a.log", "a\n")
    assert appended(rda.LoadFile("*.log")) == appended(rda.LoadFile("*.log")) == ["a"]
    write("a.log", "b\n")
    write("b.log", "c\n")
    assert appended(rda.LoadFile("*.log")) == ["a", "b", "c"]
    assert appended([{"raw": "d"}], load_id="x") == appended([{"raw": "d"}], load_id="x") == ["a", "b", "c", "d"]
    assert appended([{"raw": "d"}]) == ["a", "b", "c", "d", "d"]
    write("b.log", "e\n")
    with pytest.raises(rda.FileError, match="Part of the input was appended before"):
        appended(rda.LoadFile("*.log"), rda.GroupBy("raw"))


@pytest.mark.parametrize("name", ["out/", "out.csv"])
def test_a_file_that_is_overwritten_is_remembered_and_one_that_grows_is_listed_once(name):
    for text in "n\n1\n", "n\n22\n33\n", "n\n1\n", "n\n1\n4\n":
        Path("export.csv").write_text(text)
        rda.run(rda.LoadFile("export.csv"), rda.SaveFile(name, mode="append"))
    assert column("n", rda.LoadFile(name)) == [1, 22, 33, 4]
    loads = Manifest.read("out").loads if "/" in name else held_by(f"./{name}")[1]
    assert [load.length for load in loads] == [8, 6]


def test_a_line_that_was_taken_unfinished_and_grows_does_not_double_those_before_it():
    write("a.log", "one\ntw")
    assert synced("a.log") == ["one", "tw"]
    write("a.log", "o", old=False)
    assert synced("a.log") == ["one", "tw"]


def test_a_ledger_that_outlives_a_replacement_is_not_taken_for_the_new_files(monkeypatch):
    write("a.log", "a\n")
    appending = rda.LoadFile("a.log"), rda.SaveFile("out.log", mode="append")
    rda.run(*appending)
    monkeypatch.setattr(publishing, "remove", lambda *_: None)
    rows([{"raw": "b"}], rda.SaveFile("out.log"))
    rda.run(*appending)
    assert Path("out.log").read_text() == "b\na\n"


@pytest.mark.parametrize("pattern", ["in", "in/*/*.log", "in/**/*.log"])
def test_a_folder_that_cannot_be_listed_is_an_error(pattern, monkeypatch):
    def refusing(path):
        if Path(path).name in ("b", "lost+found"):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    for name in "a", "lost+found":
        Path("in", name).mkdir(parents=True)
    write("in/a/1.log", "1\n")
    scandir = os.scandir
    monkeypatch.setattr(os, "scandir", refusing)
    assert [Path(file.url).name for file in list_files(pattern)] == ["1.log"]
    Path("in/b").mkdir()
    with pytest.raises(rda.FileError, match="in/b cannot be listed: Permission denied"):
        list_files(pattern)


def test_runs_that_append_at_once_all_land():
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: rows([{"n": n}], rda.SaveFile("out/", mode="append"), workers=1), range(8)))
    assert sorted(column("n", rda.LoadFile("out/"))) == list(range(8))


def synced(pattern="in/*"):
    rda.run(rda.LoadFile(pattern, new_only=True), rda.SaveFile("out/"))
    return column("raw", rda.LoadFile("out/"))


def test_new_only_follows_files_that_appear_grow_rotate_and_are_compressed():
    Path("in").mkdir()
    write("in/b.log", "1\n")
    assert synced() == synced() == ["1"]
    write("in/a.log", "1\n")
    os.utime("in/a.log", ns=(Path("in/b.log").stat().st_mtime_ns,) * 2)
    assert synced() == ["1", "1"]
    write("in/b.log", "2\n")
    Path("in/b.log").rename("in/b.log.1")
    write("in/b.log", "3\n")
    assert synced() == ["1", "1", "3", "2"]
    Path("in/b.log.2.gz").write_bytes(gzip.compress(Path("in/b.log.1").read_bytes()))
    Path("in/b.log.1").unlink()
    Path("in/a.log").write_text("4\n")
    assert synced() == synced() == ["1", "1", "3", "2", "4"]


def test_a_line_still_being_written_waits():
    write("a.log", "one\ntw", old=False)
    assert synced("a.log") == ["one"]
    write("a.log", "o\nthree")
    assert synced("a.log") == ["one", "two", "three"]
    write("a.log", "\nfour\n")
    assert synced("a.log") == ["one", "two", "three", "four"]


def test_new_only_keeps_a_csv_header_and_a_position_for_each_pipeline():
    write("a.csv", "n\n1\n")
    rda.run(rda.LoadFile("a.csv", new_only=True), rda.SaveFile("one.jsonl"))
    write("a.csv", "2\n")
    for name in ("one.jsonl", "two.jsonl"):
        rda.run(rda.LoadFile("a.csv", new_only=True), rda.SaveFile(name))
        assert column("n", rda.LoadFile(name)) == [1, 2]


def test_the_position_stays_if_the_sink_is_refused(monkeypatch):
    def refuse(*_):
        raise PermissionError(13, "Permission denied")

    write("a.log", "1\n")
    with monkeypatch.context() as patch, pytest.raises(rda.FileError, match="out: cannot write: Permission denied"):
        patch.setattr(publishing, "move", refuse)
        synced("a.log")
    assert files() == ["a.log"]
    assert synced("a.log") == ["1"]


def test_commit_in_a_pipeline_of_your_own():
    for text in ("1\n", "2\n"):
        write("a.log", text)
        source, sink = rda.LoadFile("a.log", new_only=True), rda.SaveFile("out.txt", mode="replace")
        with pipeline() as p:
            p | source | sink
            p | rda.Commit(source, after=[sink])
        assert Path("out.txt").read_text() == text


def test_times_are_iso_8601_in_text_formats():
    rows([{"t": dt.datetime(2024, 1, 1, 1, tzinfo=dt.timezone(dt.timedelta(hours=1)))}], rda.SaveFile("out.csv"))
    assert Path("out.csv").read_text() == "t\n2024-01-01T00:00:00Z\n"
