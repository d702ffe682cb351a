"""The public conformance checks, on every bot of ours as its example shows it, and on bots that must fail them."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
from support import prepare

import beam_rda as rda
from beam_rda.bots.nlp import ModelBot
from beam_rda.core import registry
from beam_rda.core.run import Run
from beam_rda.launch import catalogue
from beam_rda.testing import CHECKS, Conformance

OURS = [bot for bot in registry.every() if registry.is_built_in(bot)]
SHOWN = [*{bot.example: bot for bot in reversed(OURS)}.values()][::-1]
"""A step that ends others shares their example."""

TRAITS = {
    "dm:addrow": {"adds_rows": True},
    "dm:create-persistent-stream": {"refuses_nulls": "no value in this part of its key"},
    "dm:diff": {"refuses_nulls": "rows with the same host"},
    "dm:drop-null-columns": {"values_decide_columns": True},
    "dm:explode-json": {"values_decide_columns": True},
    "dm:fixnull-regex": {"tells_types_apart": True},  # 0 is text in a column of text
    "dm:metadata": {"adds_rows": True, "tells_types_apart": True},
    "dm:parse-kv": {"values_decide_columns": True},
    "dm:transpose": {"values_decide_columns": True, "adds_rows": True, "refuses_nulls": "none may be null"},
    "eqr:apply": {"values_decide_columns": True},
}


@pytest.mark.parametrize("bot", SHOWN, ids=lambda bot: bot.text_name)
@pytest.mark.parametrize("check", CHECKS)
def test_our_bots_conform(bot, check, example_params):
    def afresh(workspace):
        shutil.rmtree(".rda", ignore_errors=True)  # where an example keeps its archive
        prepare(bot.example, workspace)

    conformance = Conformance(
        bot,
        [json.loads(line) for line in Path("events.jsonl").read_text().splitlines()],
        params=example_params(bot),
        mixed_rows=8 if issubclass(bot, ModelBot) else 60,
        prepare=afresh,
        **{"adds_rows": bot.is_source and bot.text_name in bot.example.split()[0]} | TRAITS.get(bot.text_name, {}),
    )
    getattr(conformance, check)()


@pytest.mark.parametrize("bot", catalogue.usable(OURS), ids=lambda bot: bot.text_name)
def test_a_bot_is_public(bot):
    assert getattr(rda, bot.__name__) is getattr(rda, bot.__name__.capitalize()) is bot
    assert bot.__name__.lower() == bot.text_name.replace("hub:", ":hub").partition(":")[2].replace("-", "")


@pytest.mark.parametrize(
    ("check", "fault", "message"),
    [
        ("is_described", None, "no docstring"),
        ("ignores_batching", lambda bot, frame: pl.col("n").max(), "its rows depend on how the input is cut"),
        ("takes_no_rows", lambda bot, frame: pl.lit(1 if frame.height else "1"), "no rows get other columns or types"),
        ("takes_nulls", lambda bot, frame: pl.lit(str(frame["n"].dtype)), "if their column has no type"),
        ("runs_on_workers", lambda bot, frame: pl.lit(Run.here(bot.step.run_id) is None), "other rows on workers"),
    ],
)
def test_each_check_finds_its_fault(check, fault, message, monkeypatch):
    monkeypatch.setattr(registry, "_BOTS", dict(registry._BOTS))

    class Faulty(rda.RowBot, name="my:faulty"):
        example = "@my:faulty"

        def apply(self, frame):
            return frame.with_columns(result=fault(self, frame))

    with pytest.raises(AssertionError, match=message):
        getattr(Conformance(Faulty, [{"n": n} for n in range(9)]), check)()
