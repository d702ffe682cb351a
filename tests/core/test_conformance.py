"""What holds for every registered bot. Each is run as its example shows."""

import json
import pickle
import random
from pathlib import Path

import apache_beam as beam
import polars as pl
import pytest
from apache_beam.testing.util import assert_that, equal_to
from support import launched, pipeline, prepare

import beam_rda as rda
from beam_rda.bots.nlp import ModelBot
from beam_rda.core import registry, spill
from beam_rda.core.run import Run
from beam_rda.launch.plan import Plan
from beam_rda.values.frames import stack
from beam_rda.values.python import records_of

assert rda.Grok
every_bot = pytest.mark.parametrize(
    "bot", [b for b in registry.every() if b.__module__.startswith("beam_rda")], ids=lambda bot: bot.text_name
)


def example(bot, source="events.jsonl"):
    return f"@files:loadfile filename = '{source}' --> {bot.example}"


def outcome(text, params, **settings):
    prepare(text)
    frames, counts = launched(text, params=params, **settings)
    assert len({tuple(frame.schema.items()) for frame in frames}) == 1
    for step in counts.values():
        assert step.get("in", 0) + step.get("added", 0) == sum(
            step.get(name, 0) for name in ("out", "dropped", "rejected")
        )
        step.pop("objects", None), step.pop("bytes", None)  # how an archive is cut into files does depend on batches
    whole = stack(frames)
    return whole.schema, records_of(whole), {label: step for label, step in counts.items() if "/" not in label}


@every_bot
def test_the_answer_does_not_depend_on_batches_workers_or_where_rows_wait(bot, example_params, monkeypatch):
    params, chance = example_params(bot), random.Random(1)
    sample = [json.loads(line) for line in Path("events.jsonl").read_text().splitlines()]
    mixed = [
        {name: chance.choice(sample)[name] for name in sample[0]} for _ in range(8 if issubclass(bot, ModelBot) else 60)
    ]
    Path("more.jsonl").write_text("".join(json.dumps(row) + "\n" for row in sample + mixed + sample))
    text = example(bot, "more.jsonl")
    expected = outcome(text, params, workers=1)
    assert expected[1]
    monkeypatch.setattr(spill, "MEMORY_BYTES", 0)
    assert outcome(text, params, batch_bytes=700, workers=3) == expected


@every_bot
def test_no_rows_keep_their_schema(bot, example_params):
    params = example_params(bot)
    schema, _, _ = outcome(example(bot), params)
    pl.read_ndjson("events.jsonl").clear().write_parquet("none.parquet")
    empty_schema, found, _ = outcome(example(bot, "none.parquet"), params)
    values_decide = "dm:parse-kv", "dm:explode-json", "dm:transpose", "dm:drop-null-columns", "eqr:apply"
    if bot.text_name in values_decide:
        assert set(empty_schema) & set(schema)
    else:
        assert empty_schema == schema
    is_source = bot.is_source and bot.text_name in bot.example.split()[0]
    assert bool(found) == (is_source or bot.text_name in ("dm:addrow", "dm:transpose", "dm:metadata"))


@every_bot
def test_columns_of_nothing_but_nulls(bot, example_params):
    params = example_params(bot)
    typed = pl.read_ndjson("events.jsonl").clear(3)
    typed.write_parquet("typed.parquet")
    typed.write_ndjson("untyped.jsonl")
    need_keys = {
        "dm:transpose": "none may be null",
        "dm:diff": "rows with the same host",
        "dm:create-persistent-stream": "no value in this part of its key",
    }
    if bot.text_name in need_keys:
        with pytest.raises(rda.RdaError, match=need_keys[bot.text_name]):
            outcome(example(bot, "untyped.jsonl"), params)
    elif bot.text_name == "dm:fixnull-regex":  # 0 is text in a column of text
        assert {row["user"] for row in outcome(example(bot, "untyped.jsonl"), params)[1]} == {0}
    elif bot.text_name == "dm:metadata":  # it tells the types apart
        assert {row["type"] for row in outcome(example(bot, "untyped.jsonl"), params)[1]} == {"null"}
    else:
        assert outcome(example(bot, "untyped.jsonl"), params)[1] == outcome(example(bot, "typed.parquet"), params)[1]


@every_bot
def test_pickled_bots_give_the_same_on_workers_that_share_nothing(bot, example_params, monkeypatch):
    params = example_params(bot)
    expected = outcome(example(bot), params)[1]
    prepare(bot.example)
    monkeypatch.setattr(Run, "here", lambda run_id: None)
    with pipeline("--rda_batch_bytes=600") as p:
        output = p
        for label, step, *_ in Plan.of(example(bot), params=params).steps:
            output = output | label >> pickle.loads(pickle.dumps(step))
        assert_that(output | rda.ToRows() | beam.Map(repr), equal_to([*map(repr, expected)]))


@every_bot
def test_a_bot_is_public_and_described(bot):
    assert getattr(rda, bot.__name__) is getattr(rda, bot.__name__.capitalize()) is bot
    assert bot.__name__.lower() == bot.text_name.partition(":")[2].replace("-", "")
    assert bot.__doc__
    assert bot.text_name in bot.example
