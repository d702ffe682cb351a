from pathlib import Path

import apache_beam as beam
import pytest
from apache_beam.testing.util import assert_that, equal_to
from support import pipeline, rows

import beam_rda as rda


def test_the_original_bot_is_left_as_it_was():
    bot = rda.ToType("n", "int")
    with pipeline() as p:
        given = p | beam.Create([{"n": "1"}, {"n": "one"}])
        good, _ = given | bot.with_exception_handling()
        assert_that(good | bot | rda.ToRows(), equal_to([{"n": 1}]))
    with pytest.raises(rda.RowError):
        rows([{"n": "one"}], bot)


@pytest.mark.parametrize("names_originals", [True, False])
def test_commit_takes_the_original_bots_or_those_that_were_applied(names_originals):
    Path("in.log").write_text("a\n")
    for expected in ([{"raw": "a"}], []):
        originals = rda.LoadFile("in.log", new_only=True), rda.SaveFile("out/")
        applied = [bot.with_exception_handling() for bot in originals]
        with pipeline() as p:
            read, _ = p | applied[0]
            saved, _ = read | applied[1]
            source, sink = originals if names_originals else applied
            p | rda.Commit(source, after=[sink])
            assert_that(saved | rda.ToRows(), equal_to(expected))
