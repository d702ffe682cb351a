import apache_beam as beam
import pytest
from apache_beam.testing.util import assert_that, equal_to
from support import pipeline, rows

import beam_rda as rda
from beam_rda.launch.plan import Plan


def test_layout_comments_directives_and_spellings():
    text = r"""
        %% stream = no and limit = 0
        --> @dm:empty
        ## it's a comment --> with an arrow
        --> @dm:addrow a is 'x --> \'y\' \d'
            # also here
            and b == "two
## lines" & c = '5$ $$d' & n = 7
        --> @dm:eval_multi_proc m = "n + 1" & _max_procs = 4
        --> #dm:filter
        --> @dm:head n = '1' & cache = yes
    """
    assert rows(text) == [{"a": r"x --> 'y' \d", "b": "two\n## lines", "c": "5$ $d", "n": 7, "m": 8}]


@pytest.mark.parametrize("value", ["x' & b = 'y", '" --> @dm:empty', "a\\", "$other", "' or n > '0"])
def test_a_variable_cannot_change_a_pipeline_a_query_or_an_expression(value):
    text = """@dm:empty --> @dm:addrow a = '$v' & n = $n --> @dm:addrow a = other & n = 2 --> *dm:filter a = '${v}'
        --> @dm:eval b = "'$v' + ''" & when = "a = '$v' and n = $n" """
    assert rows(text, params={"v": value, "n": 1}) == [{"a": value, "n": 1, "b": value}]


def test_every_problem_is_reported_at_once_at_its_place():
    text = """@dm:empty
    --> @dm:mask  colums = "ssn" & pos = x
    --> @dm:grock
    --> @dm:grok  pattern = 'a %{IPP}'
    --> *dm:filter  a = 1 and b
    --> @dm:eval  a = "1 + open(2)"
    --> @dm:head  n = $count
    --> @dm:head  n > 1
    --> dm:head
    --> @dm:hist  timestamp = t & interval = '5 parsecs'"""
    with pytest.raises(rda.PipelineError) as caught:
        Plan.of(text).check()
    lines = str(caught.value).splitlines()
    assert lines[:3] == [
        "<pipeline>:2:19: dm:mask has no parameter 'colums'. Did you mean 'columns'?",
        '    --> @dm:mask  colums = "ssn" & pos = x',
        "                  ^^^^^^",
    ]
    marked = [line[marks.index("^") : len(marks)] for line, marks in zip(lines[1::3], lines[2::3], strict=True)]
    assert marked == ["colums", "pos", "@dm:grock", "%{IPP}", "", "open(2)", "$count", "n", "dm:head", "5 parsecs"]


def test_text_as_a_transform_in_your_own_pipeline():
    with pipeline() as p:
        found = (
            p
            | beam.Create([{"a": 1}, {"a": 2}])
            | rda.Steps("*dm:filter a > $least --> @dm:eval b = 'a * 2'", {"least": 1})
        )
        assert_that(found | rda.ToRows(), equal_to([{"a": 2, "b": 4}]))
