"""Bots in the middle of an ordinary pipeline."""

import datetime as dt
from pathlib import Path
from typing import NamedTuple

import apache_beam as beam
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from apache_beam.testing import test_stream
from apache_beam.testing.util import assert_that, equal_to
from apache_beam.transforms.window import FixedWindows, Sessions, TimestampedValue
from support import column, pipeline, rows, stream_pipeline

import beam_rda as rda


class Named(NamedTuple):
    raw: str


def at(seconds):
    return dt.datetime.fromtimestamp(seconds, dt.UTC)


def stream(*groups):
    """Each group of (seconds, row) arrives together, and the watermark then passes it."""
    events = test_stream.TestStream()
    for group in groups:
        events = events.add_elements([TimestampedValue(row, time) for time, row in group]).advance_watermark_to(
            max(time for time, _ in group)
        )
    return events.advance_watermark_to_infinity()


@pytest.mark.parametrize(
    "element",
    [
        {"raw": "abc"},
        beam.Row(raw="abc"),
        Named("abc"),
        "abc",
        b"abc",
        pa.table({"raw": ["abc"]}),
        pd.DataFrame({"raw": ["abc"]}),
    ],
    ids=lambda element: type(element).__name__,
)
def test_a_bot_takes_any_kind_of_row(element):
    with pipeline() as p:
        elements = p | beam.Impulse() | beam.Map(lambda _: element)
        assert_that(elements | rda.Mask(["raw"], pos=1) | rda.ToRows(), equal_to([{"raw": "a**"}]))


def test_the_same_bot_applies_twice_without_a_label():
    double = rda.Eval(n="n * 2")
    with pipeline() as p:
        assert_that(
            p | beam.Create([{"n": 1}]) | double | double | rda.Eval(n="n + 1") | rda.ToRows(["n"]),
            equal_to([{"n": 5}]),
        )


@pytest.mark.parametrize("batch_bytes", [1, 600, 1 << 20])
def test_dicts_get_one_schema_without_loss(batch_bytes):
    given = [{"a": 1, "b": 1}, {"a": 1.5, "b": 1.5}, {"a": 2**62 + 1, "b": 2}, {"c": {"d": [1]}}]
    expected = [{"a": row.get("a"), "b": row.get("b") and float(row["b"]), "c": row.get("c")} for row in given]
    with pipeline(f"--rda_batch_bytes={batch_bytes}") as p:
        found = p | beam.Create(given) | rda.Filter("*") | rda.ToRows(["a", "b", "c"])
        assert_that(found | beam.Map(repr), equal_to([*map(repr, expected)]))


def test_a_column_that_no_row_has_fails_before_anything_is_published():
    with pytest.raises(rda.ColumnError, match="no column 'msg'. Did you mean 'message'"), pipeline() as p:
        p | beam.Create([{"message": "a"}]) | rda.Dedup(["msg"]) | rda.SaveFile("out/")
    assert not Path("out").exists()


def test_a_schema_fixes_the_columns_and_rejects_what_does_not_fit():
    with pipeline() as p:
        given = p | beam.Create([{"a": "1"}, {"a": 2, "b": 1}, {"a": "x"}, {"c": 1}])
        good, bad = given | rda.FromRows({"a": int, "b": "str"}).with_exception_handling()
        assert_that(good | rda.ToRows(), equal_to([{"a": 1, "b": None}, {"a": 2, "b": "1"}]))
        assert_that(bad | beam.Map(lambda reject: reject["column"]), equal_to(["a", "c"]), label="bad")


def test_an_empty_collection_still_publishes():
    with pipeline() as p:
        p | beam.Create([]) | rda.Mask(["a"]) | rda.AddRow(a="x") | rda.SaveFile("out.csv")
    assert Path("out.csv").read_text() == "a\nx\n"


def test_a_reject_has_its_place_its_reason_and_the_row_as_it_came():
    Path("in.csv").write_text("a,b\n1,2\n3,x\n")
    with pipeline() as p:
        good, bad = p | rda.LoadFile("in.csv", types="str") | rda.ToType(["a", "b"], "int").with_exception_handling()
        assert_that(good | rda.ToRows(), equal_to([{"a": 1, "b": 2}]))
        reason = "the value is not a whole number of 64 bits"
        place = {"source": str(Path("in.csv").absolute()), "line": 3, "column": "b"}
        assert_that(
            bad, equal_to([{"step": "ToType", **place, "reason": reason, "row": {"a": "3", "b": "x"}}]), label="bad"
        )


def test_rows_keep_their_event_time():
    with pipeline() as p:
        given = p | beam.Create([5, 65]) | beam.Map(lambda time: TimestampedValue({"t": time}, time))
        times = (
            given
            | rda.Filter("*")
            | rda.ToRows()
            | beam.Map(lambda row, time=beam.DoFn.TimestampParam: (row["t"], int(time)))
        )
        assert_that(times, equal_to([(5, 5), (65, 65)]))


def test_the_outputs_of_bots_can_be_flattened():
    Path("in.csv").write_text("a\n1\n2\n")
    with pipeline() as p:
        source = p | rda.LoadFile("in.csv")
        both = (source, source | rda.Eval(b="a")) | beam.Flatten()
        assert_that(both | rda.Dedup(["a"]) | rda.ToRows(["a"]), equal_to([{"a": 1}, {"a": 2}]))


def test_rows_of_one_batch_go_to_their_own_windows():
    given = [{"t": 5, "k": "a"}, {"t": 65, "k": "a"}, {"t": 70, "k": "a"}]
    window = rda.WindowBy("t", "60s")
    assert column("t", given, window, rda.Dedup(["k"]), rda.AddRow(t=0)) == [5, 0, 65, 0]
    assert rows(given, window, rda.Hist("t", "7s")) == [
        {"t": at(0), "count": 1},
        {"t": at(60), "count": 1},
        {"t": at(67), "count": 1},
    ]
    rows(given, window, rda.SaveFile("out.csv"), rda.SaveFile("parts/"))
    assert Path("out-window-19700101T000100Z.csv").read_text() == "t,k\n65,a\n70,a\n"
    assert rows(rda.LoadFile("parts/window-19700101T000000Z/")) == given[:1]
    assert rows(rda.LoadFile("parts/")) == given
    rows([], window, rda.SaveFile("parts/"))
    assert rows(rda.LoadFile("parts/")) == []


def test_windows_that_bots_cannot_honour_are_refused():
    with pytest.raises(rda.ParameterError, match="session windows"):
        pipeline() | beam.Create([{}]) | beam.WindowInto(Sessions(5)) | rda.Head()
    with pytest.raises(rda.ParameterError, match="use rda.WindowBy"), pipeline() as p:
        given = p | beam.Create([5, 65]) | beam.Map(lambda time: TimestampedValue({"t": time}, time))
        given | rda.Filter("*") | beam.WindowInto(FixedWindows(60)) | rda.Head()


def test_row_wise_bots_run_on_a_stream_where_an_absent_key_is_null():
    with stream_pipeline() as p:
        events = p | stream([(1, {"raw": "took 7"})], [(2, {"other": 1})])
        found = events | rda.Grok(pattern="%{INT:n:int}") | rda.ToRows(["n"])
        assert_that(found, equal_to([{"n": 7}, {"n": None}]))


def test_masking_an_absent_column_fails_on_a_stream():
    with pytest.raises(rda.ColumnError, match="no column 'ssn'"), stream_pipeline() as p:
        p | stream([(1, {"SSN": "123"})]) | rda.Mask(["ssn"])


@pytest.mark.parametrize(
    "bot", [rda.Head(), rda.Dedup(), rda.Sort(["a"]), rda.SaveFile("out/"), rda.Hist("a", "1s")], ids=str
)
def test_whole_input_bots_are_refused_on_an_unwindowed_stream(bot):
    with pytest.raises(rda.ParameterError, match="never ends. Put WindowBy before it"):
        stream_pipeline() | stream([(1, {"a": 1})]) | bot


@pytest.mark.parametrize("together", [True, False])
def test_a_repeating_event_on_a_stream_is_not_hidden_for_ever(together):
    events = [(time, {"key": "k", "t": time}) for time in (0, 20, 40, 70)] + [(71, {"key": "other", "t": 71})]
    with stream_pipeline() as p:
        found = (
            p | stream(*([events] if together else [[event] for event in events])) | rda.Dedup(["key"], within="60s")
        )
        assert_that(found | rda.ToRows(["t"]), equal_to([{"t": 0}, {"t": 70}, {"t": 71}]))


def test_a_stream_is_deduplicated_counted_and_published_by_window():
    events = [[(5, {"t": 5, "k": 1})], [(6, {"t": 6, "k": 1.0}), (65, {"t": 65, "k": 1})], [(66, {"t": 66, "k": 2})]]
    sink = rda.SaveFile("out/")
    with stream_pipeline() as p:
        kept = p | stream(*events) | rda.WindowBy("t", "60s") | rda.Dedup(["k"]) | sink
        counts = kept | rda.Hist("t", "1m") | rda.ToRows()
        assert_that(counts, equal_to([{"t": at(0), "count": 1}, {"t": at(60), "count": 2}]))
        names = sink.published | beam.Map(lambda url: Path(url).name)
        assert_that(names, equal_to(["window-19700101T000000Z", "window-19700101T000100Z"]), label="published")
    assert sorted(column("t", rda.LoadFile("out/"))) in ([5, 65, 66], [6, 65, 66])  # a stream has no order


class Shout(rda.RowBot, name="test:capitals"):
    """Put a column in capitals."""

    column: rda.Column

    def apply(self, frame):
        text = rda.get(frame, self.column)
        return rda.flag(rda.put(frame, self.column, text.str.to_uppercase()), text == "", self.column, "it is empty")


def test_a_users_own_bot_has_a_text_name_checks_and_row_errors():
    assert rows("@dm:empty --> @dm:addrow a = 'x' --> @test:capitals column = a") == [{"a": "X"}]
    with pytest.raises(rda.RowError, match="column 'a': it is empty"):
        rows([{"a": ""}], Shout("a"))
    with pytest.raises(rda.ParameterError, match="no parameter 'colum'. Did you mean 'column'"):
        Shout(colum="a")


def test_collect_gives_pandas_without_loss():
    given = pd.DataFrame({"n": pd.array([2**62 + 1, None, 3], "Int64"), "s": ["a", None, "c"], "o": [1, "x", None]})
    pd.testing.assert_frame_equal(rda.collect(given, rda.Filter("*")), given)
    assert rda.collect(pl.DataFrame({"n": range(99)}), rda.Sort("n", "desc"), limit=2)["n"].tolist() == [98, 97]
    assert rda.collect("@dm:empty --> @dm:addrow a = $a", params={"a": 5}).to_dict("records") == [{"a": 5}]


@pytest.mark.parametrize("name", ["*", "a.*", "a b", "é.x"])
def test_a_column_may_have_any_name(name):
    given = [{name: "x", "ab": 1}, {name: "x", "ab": 1}, {name: "y", "ab": 2}]
    steps = [
        rda.Dedup(),
        rda.Sort([name], "desc"),
        rda.Mask([name], when="ab = 1"),
        rda.SelectColumns(include="."),
        rda.AddChecksum(),
    ]
    steps += [rda.SaveFile(f"out.{kind}") for kind in ("csv", "jsonl", "parquet")] + [
        rda.SaveFile("parts/", partition_by=[name])
    ]
    assert column(name, given, *steps, rda.GroupBy([name], "first"), rda.Implode([name], ["ab"])) == ["*", "y"]
    for path in ("out.csv", "out.jsonl", "out.parquet", "parts/"):
        assert sorted(column(name, rda.LoadFile(path), rda.VerifyChecksum())) == ["*", "y"]
