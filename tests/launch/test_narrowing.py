"""Leaving out columns, rows and captures changes neither the rows nor the counts."""

import datetime as dt
import random
from pathlib import Path

import polars as pl
import pytest
from support import launched

import beam_rda as rda
from beam_rda.launch import running
from beam_rda.launch.narrowing import narrowed
from beam_rda.launch.plan import Plan
from beam_rda.values.frames import stack

STEPS = [
    "*dm:filter n >= 3 and (host = 'web1' or part < 4.5)",
    "*dm:filter at during '2026-03-01 00:05' to '2026-03-01 00:30' and host in 'web0', 'web2'",
    "*dm:filter n = '7' or not user.name = 'u1'",
    "@dm:head n = 11",
    "@dm:tail n = 13",
    "@dm:grok column = text & pattern = '%{WORD:verb} %{INT:took:int} %{GREEDYDATA:host}'",
    "@dm:extract columns = text & expr = '(?P<verb>[A-Z]+)' & when = 'part > 2'",
    """@dm:eval host = "row['text'][:3] + str(n)" """,
    "@dm:sort columns = 'host,part' & order = desc",
    "@dm:dedup columns = 'text'",
    "@dm:dropnull columns = 'host'",
    "@dm:rename-columns text = 'host' & host = 'text'",
    "@dm:replace-data columns = text & expr = 'T'",
    "@dm:mask columns = host",
    "@dm:add-checksum",
]
ENDS = [
    "*dm:filter part != 1 GET host, user.name",
    "*dm:safe-filter * GET verb, n, rda_row_checksum",
    "@dm:selectcolumns include = 'h|t|v' & exclude = 'to'",
    "@dm:hist-groupby timestamp = at & interval = 10m & groupby = host",
    "@dm:implode key_columns = host & merge_columns = n",
    "@dm:melt id_cols = n & value_cols = 'host,user.name'",
    "@dm:sample n = 5 & seed = 1",
]


@pytest.fixture(autouse=True)
def files():
    table = pl.DataFrame(
        {
            "n": n,
            "at": dt.datetime(2026, 3, 1, 0, n, tzinfo=dt.UTC),
            "host": f"web{n % 3}" if n % 7 else None,
            "part": n / 4,
            "text": f"{('GET', 'PUT')[n % 2]} {n % 9} db{n % 4}" if n % 5 else "other",
            "user": {"name": f"u{n % 2}"},
        }
        for n in range(40)
    )
    for at, half in enumerate(table.iter_slices(20)):
        half.write_parquet(f"{at}.parquet", row_group_size=6)
    table.write_ndjson("in.jsonl")
    table.with_columns(pl.col("user").struct["name"].alias("user.name")).drop("user").write_csv("in.csv")


@pytest.mark.parametrize("seed", range(30))
def test_any_steps_give_the_same_with_and_without_narrowing(seed, monkeypatch):
    chance = random.Random(seed)
    source = ("*.parquet", "0.parquet", "in.jsonl", "*.parquet", "in.csv")[seed % 5]
    steps = [STEPS[seed % len(STEPS)], *chance.sample(STEPS, chance.randint(0, 2)), ENDS[seed % len(ENDS)]]
    text = " --> ".join([f"@files:loadfile filename = '{source}'", *steps])
    frames, counts = launched(text, batch_bytes=chance.choice([None, 500]))
    monkeypatch.setattr(running, "narrowed", lambda plan, *_: plan)
    expected = launched(text)
    assert (stack(frames).to_dicts(), counts) == (stack(expected[0]).to_dicts(), expected[1]), text


def test_columns_and_captures_that_nothing_uses_are_left_out_unless_there_are_rejects():
    plan = Plan.of(f"@files:loadfile filename = in.csv --> {STEPS[5]} --> *dm:filter n > 1 GET verb")
    source, grok, _ = (node.planned.bot for node in narrowed(plan, dt.datetime.now(dt.UTC), False).blocks[0].body)
    assert [*filter(source.needed.column, ["n", "at", "host", "text"])] == ["n", "text"]
    assert [*filter(grok.needed, ["verb", "host"])] == ["verb"]
    launched(
        "@files:loadfile filename = in.csv --> @dm:to-type columns = host & type = int --> @dm:empty",
        rejects="bad.jsonl",
    )
    assert '"text":"PUT 1 db1"' in Path("bad.jsonl").read_text()


def test_a_misspelt_column_is_still_set_beside_those_that_were_not_read():
    with pytest.raises(rda.ColumnError, match="Did you mean 'host'"):
        launched(rda.LoadFile("0.parquet"), rda.Filter("* GET hots"))


def test_a_dataset_is_sifted_as_it_is_read_and_the_counts_do_not_show_it():
    rda.run(rda.LoadFile("?.parquet"), rda.Save("all"))
    for text in (
        "@dm:recall name = all --> *dm:filter n >= 37 GET n",
        "@dm:recall-query name = all & query = 'n >= 37 GET n'",
    ):
        frames, counts = launched(text)
        assert stack(frames)["n"].to_list() == [37, 38, 39]
        assert [each for each in counts.values() if "dropped" in each] == [{"in": 40, "dropped": 37, "out": 3}]
