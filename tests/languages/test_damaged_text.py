"""Whatever is typed into a pipeline or a rule, it is taken, or refused at a line and column."""

import re
from contextlib import contextmanager

import polars as pl
import pytest
from fuzzing import damaged, share
from hypothesis import given

from beam_rda.eqr.plugins import Plugins
from beam_rda.eqr.rulesets import program_of, read_rule
from beam_rda.errors import PipelineError
from beam_rda.launch.plan import Plan

PLUGINS = Plugins.of()
PIPELINES = [
    "## Note\n@dm:empty --> @dm:addrow a = $v & b = '${v}$$' --> *dm:filter a > $v GET a as 'c'",
    "@dm:empty --> @dm:eval n = \"f'{a}' + '$v'\" --> @dm:head n = 3 --> @dm:sort columns = ['a', b]",
    "@dm:empty --> @dm:grok pattern = '%{INT:n} $v' --> @dm:mask columns = 'n' & pos = -4",
    "@dm:empty --> @dm:hist timestamp = t & interval = 5m --> #dm:filter * with-input a = 1",
    "@dm:empty --> @dm:change-time-format columns = t & from_format = '%d/%m/%Y' & to_format = ms",
    "@dm:empty --> @exec:for-loop num_rows = 2 --> @dm:addrow a = '{{row.a}}' --> @exec:end-loop",
]
RULES = [
    "DUMMY.DEST[]({JSON(a) == 1 OR JSON(s) != 'x'; JSON(a) > 0.5}, {SEND[CONCAT(JSON(s), b) AS v; JSON(l.0)]})",
    "DUMMY.DEST[]({}, {SEND[SPRINTF(STR(%05d|%.1f|%-3s|%x), JSON(a), JSON(a), JSON(s), 255) AS v]})",
    "DUMMY.DEST[]({UNIQUE(JSON(s)) == true}, {CACHE[JSON(a) AS k] SEND[FETCH(k); JOIN(DASH, JSON(l)) AS j]})",
    "DUMMY.DEST[]({BASENAME(JSON(s), WINDOWS) == x}, {SEND[SENDALL()]});",
]
RECORDS = pl.Series(['{"a": 1, "s": "x", "l": [1, "é"]}', '{"a": 1e999, "s": null}', "[]", "{"])


@contextmanager
def or_refused_at_a_line():
    try:
        yield
    except PipelineError as error:
        assert re.match(r"\S+:\d+:\d+: ", str(error))


def test_a_long_string_that_is_never_closed_is_refused():
    with pytest.raises(PipelineError, match="1:29: "):
        Plan.of("@dm:empty --> @dm:addrow a =" + "'\\" * 100_000).check()


@share(3)
@given(damaged(PIPELINES, "$ ${ {{ }} ` [ ] , # %% null true 1e999 1.5 _rda7x_ _rda0x_"))
def test_any_pipeline_text(text):
    with or_refused_at_a_line():
        Plan.of(text, params={"v": "7"}).check()


@share(3)
@given(damaged(RULES, "( ) [ ] { } , ; . # % %c %9999999999d null 1e999 STR( JSON( >= <"))
def test_any_rule(text):
    with or_refused_at_a_line():
        outcomes, bad = program_of({"r": read_rule(text, "r.eqr", PLUGINS)}, PLUGINS).run(RECORDS, {})
        assert (bad, len(outcomes["r"].sent)) == ([3], len(outcomes["r"].places))
