"""dm:melt, dm:metadata, dm:recall-query, and the bots that leave the rows alone."""

import datetime as dt

import pytest
from support import launched, pipeline, rows

import beam_rda as rda
from beam_rda.bots import pacing

TABLE = [{"id": 1, "a": 2**62, "b": "x"}, {"id": 2, "a": None, "b": ""}]


def test_melt_keeps_each_value_as_it_was():
    assert [[*row.items()] for row in rows(TABLE, rda.Melt("id", "k", "v"))] == [
        [("id", row["id"]), ("k", name), ("v", row[name])] for row in TABLE for name in "ab"
    ]


def test_melt_loses_no_row_unseen():
    with pytest.raises(rda.ColumnError, match="no column to melt"):
        rows(TABLE, rda.Melt("id,a,b"))
    with pytest.raises(rda.ParameterError, match="must all differ"):
        rda.Melt("value")


def test_metadata():
    table = [row | {"t": dt.datetime(2026, 1, 1), "m": mixed} for row, mixed in zip(TABLE, (1, ""), strict=True)]
    assert [[*row.values()] for row in rows(table * 3, rda.Metadata(), batch_bytes=50)] == [
        ["id", "int", 6, 0, 0],
        ["a", "int", 6, 3, 0],
        ["b", "str", 6, 0, 3],
        ["t", "timestamp", 6, 0, 0],
        ["m", "mixed", 6, 0, 3],
    ]


def test_recall_query_reads_a_stored_dataset():
    rows(TABLE, rda.Save("kept"))
    text = """@dm:recall-query name = 'kept' & query = "b = '$b' GET id" """
    assert rows(text, params={"b": "x"}) == rows(rda.RecallQuery("kept", query="id < 2 GET id")) == [{"id": 1}]
    assert rows(text, params={"b": "x' or b != 'x"}) == []
    assert rows(rda.RecallQuery("absent", "id = 1", return_empty=True)) == []
    with pytest.raises(rda.FileError, match="Did you mean 'kept'"):
        rows(rda.RecallQuery("kep"))


def test_recall_query_takes_what_a_condition_saved():
    text = """@dm:empty --> @dm:addrow n = 1 --> @dm:addrow n = 2 --> @dm:addrow n = 3
        --> *exec:if-condition n > 1 --> @dm:save name = 'temp-a' --> @exec:end-if
        --> @c:new-block --> @dm:recall-query name = 'temp-a' & query = 'n < 3'"""
    assert rows(text) == [{"n": 2}]


def test_sleep_waits_once_however_many_batches_there_are(monkeypatch):
    class Clock:
        now = 0.0

        def monotonic(self):
            return self.now

        def sleep(self, seconds):
            self.now += seconds

    monkeypatch.setattr(pacing, "time", clock := Clock())
    assert len(launched(TABLE * 20, rda.Sleep(60), batch_bytes=50)[0]) > 1
    assert clock.now == pytest.approx(60)


def test_rows_pass_the_bots_that_are_about_the_run():
    assert rows(TABLE, rda.Gc(), rda.SetTracingContext(), rda.Sleep(0)) == TABLE
    p = pipeline()
    p | rda.SetTracingContext(team="billing")
    [step] = [
        each for each in p.to_runner_api().components.transforms.values() if each.unique_name == "SetTracingContext"
    ]
    assert b"billing" in step.display_data[0].payload
