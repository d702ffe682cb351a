"""`check`, `preview` and `graph`."""

from pathlib import Path

import pytest
import typer
from support import rows
from typer.testing import CliRunner

import beam_rda as rda
from beam_rda.cli import check, graph, preview
from beam_rda.launch import checking

app = typer.Typer()
for each in (check.check, graph.graph, preview.preview):
    app.command()(each)

LOAD = "@files:loadfile filename = 'in.csv'"


@pytest.fixture(autouse=True)
def some_rows():
    Path("in.csv").write_text("host,n,raw\na,1,k=1\nb,2,k=2\na,3,k=3\n")


def output(command, *steps, options=()):
    Path("p.rda").write_text("\n--> ".join(steps))
    return CliRunner().invoke(app, [command, "p.rda", *options], catch_exceptions=False).output


def marked(*steps, options=()):
    with pytest.raises(rda.PipelineError) as caught:
        output("check", *steps, options=options)
    lines = str(caught.value).splitlines()
    return [line[marks.index("^") : len(marks)] for line, marks in zip(lines[1::3], lines[2::3], strict=True)]


def everything():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file() and path.suffix != ".rda"}


def test_check_follows_columns_through_steps_branches_loops_and_datasets():
    Path("sites.csv").write_text("host,site\na,x\n")
    assert marked(
        *(LOAD, "@dm:grok pattern = 'k=%{INT:k}'", "@dm:rename-columns node = 'host'", "@dm:save name = 'temp-a'"),
        *("*exec:if-condition k > 1", "@dm:sort columns = 'host'", "@exec:end-if"),
        *("@dm:eval m = 'n * 2'", "@dm:groupby columns = 'node'", '@dm:eval z = "m + kk"'),
        *("@c:data-loop dataset = 'temp-a' & columns = 'node'", "@dm:recall name = 'temp-a'"),
        *("*dm:filter node = '$node' GET n, node", "@dm:mask columns = 'raw'"),
        *("@c:new-block", LOAD, "@dm:enrich dict = 'sites.csv' & src_key_cols = 'host'", "*dm:filter sit = 'x'"),
        *("@c:new-block", "@rn:read-stream name = 's'", "*dm:filter * GET a", "@dm:dedup columns = 'b'"),
        *("@c:new-block", LOAD, "@exec:for-loop", "@dm:addrow a = '{{row.hots}}'", "@exec:end-loop"),
    ) == ["host", "kk", "raw", "sit", "b", "@dm:addrow"]


@pytest.mark.parametrize(
    "steps",
    [
        ["@dm:parse-kv", "*dm:filter k = 1"],
        ["@dm:drop-null-columns", "*dm:filter n = 1"],
        ["@dm:eval d = \"{'x': n}\"", "*dm:filter d.x = 1"],
        ["*exec:if-shape num_rows > 0 and columns contains 'x'", "*dm:filter x = 1", "@exec:end-if"],
        ["@dm:check-columns must_contain = 'x' & action = 'skip-block'", "*dm:filter x = 1"],
        ["@files:savefile filename = 'new.csv'", "@c:new-block", "@files:loadfile filename = 'new.csv'"],
        [
            *("@dm:save name = 'temp-a'", "*exec:if-condition n > 9", "*dm:filter * GET host"),
            *("@dm:save name = 'temp-a'", "@exec:end-if", "@dm:recall name = 'temp-a'", "*dm:filter n = 1"),
        ],
        [
            *("@dm:head n = 1", "@exec:for-loop", "@dm:save name = 'temp-{{row.host}}'", "@exec:end-loop"),
            *("@dm:recall name = 'temp-a'", "*dm:filter n = 1"),
        ],
    ],
    ids=lambda steps: steps[0][:30],
)
def test_check_raises_no_alarm_for_what_runs(steps):
    before = everything()
    assert "no problems" in output("check", LOAD, *steps)
    assert everything() == before
    rda.run("p.rda")


def test_check_does_not_guess_the_columns_of_a_large_file(monkeypatch):
    Path("in.jsonl").write_text('{"a": 1}\n' * 20 + '{"late": 1}\n')
    load = "@files:loadfile filename = 'in.jsonl'"
    assert marked(load, "*dm:filter late = 1", "*dm:filter lat = 1") == ["lat"]
    monkeypatch.setattr(checking, "SURVEY_BYTES", 50)
    assert "no problems" in output("check", load, "*dm:filter late = 1")


def test_syntax_only_needs_no_bots_data_or_values():
    steps = (
        *("@c:data-loop dataset = 'absent' & columns = 'id'", "#snow:incidents $field = $value with-input limit = $n"),
        *("*dm:filter t after -$n days and t during $when and a matches '$re' GET $a as $b", "@dm:head n = $n"),
        *("@dm:skip-block-if-shape row_count > $n", "@slack:post text = '{{row.a}}'", "@slack:post"),
    )
    assert output("check", *steps, options=["--syntax-only"]).splitlines() == [
        "p.rda: the syntax of 7 steps is right.",
        "These bots are not installed: snow:incidents, slack:post (2 steps).",
    ]
    wrong = "@slack:post a = = 1", "*snow:x a like 1", "*exec:if-shape num_rows > 0"
    assert marked(*wrong, options=["--syntax-only"]) == ["=", "like", "*exec:if-shape"]


def test_a_variable_stands_for_a_column_a_number_a_time_or_a_period():
    text = """@dm:empty --> @dm:addrow $a = -1 & t = '2022-03-01' & u = '2999-01-01'
        --> *dm:filter $a = -$n and t before -$n days and u after -${n}d and t during $period GET $a as $b
        --> @dm:eval $c = "2" """
    values = {"a": "my col", "b": "x", "c": "when", "n": 1, "period": "this CY2022"}
    assert rows(text, params=values) == [{"x": -1, "when": 2}]


def test_preview_shows_each_table_and_writes_nothing():
    rda.run(f"{LOAD} --> @dm:save name = 'kept' --> @rn:write-stream name = 's'")
    before = everything()
    shown = output(
        "preview",
        *(f"{LOAD} & new_only = yes", "*dm:filter n > 1 GET host, n", "@dm:save name = 'kept'"),
        *("*exec:if-shape num_rows > 5", "@dm:empty", "@exec:end-if", "@files:savefile filename = 'out.csv'"),
        *("@c:simple-loop loop_var = 'a,b'", "@rn:read-stream name = 's'", "@dm:groupby columns = 'host'"),
        *("@c:new-block", "@dm:create-persistent-stream name = 'p'", "@dm:recall name = 'kept'"),
        options=["--rows", "2", "--show", "1"],
    )
    assert [line for line in shown.splitlines() if line and "─" not in line] == [
        *("1 files:loadfile: 2 rows, 3 columns", "    host  n  raw", "    a     1  k=1"),
        *("2 dm:filter: 1 row, 2 columns", "    host  n", "    b     2"),
        *("3 dm:save: not written", "4 exec:if-shape: skips its steps", "7 files:savefile: not written"),
        *("9 rn:read-stream: 2 rows, 3 columns", "    host  n  raw", "    a     1  k=1"),
        *("10 dm:groupby: 2 rows, 3 columns", "    host  n  raw", "    a     1    1"),
        "12 dm:create-persistent-stream: not run",
        *("13 dm:recall: 1 row, 2 columns", "    host  n", "    b     2"),
        "This took at most 2 rows of each source. Nothing was written.",
    ]
    assert everything() == before


def test_preview_names_the_line_of_a_step_that_fails():
    with pytest.raises(rda.PipelineError, match=r"p.rda:2:5: \S*in.csv:2: column 'host'"):
        output("preview", LOAD, "@dm:to-type columns = 'host' & type = 'int'")


def test_graph_of_a_pipeline():
    steps = (
        *("@files:loadfile filename = '$input'", '*exec:if-condition a = "]<b>"', "@dm:save name = 'x'"),
        *("@exec:end-if", "@slack:post token = 'secret'"),
    )
    assert output("graph", *steps).splitlines() == [
        "flowchart TD",
        '    n1["1 files:loadfile"]',
        '    n2[("file $input")]',
        '    n3{"2 exec:if-condition<br>a = #34;#93;#60;b#62;#34;"}',
        '    n4["3 dm:save"]',
        '    n5[("dataset x")]',
        '    n6["5 slack:post"]',
        *("    n2 --> n1", "    n1 --> n3", '    n3 -->|"yes"| n4', "    n4 --> n5", "    n3 --> n6"),
    ]
    assert r'n3 [label="2 exec:if-condition\na = \"]<b>\"", shape=diamond];' in output(
        "graph", *steps, options=["--format", "dot"]
    )


def test_graph_of_a_folder():
    Path("all/more").mkdir(parents=True)
    Path("all/a.rda").write_text(f"{LOAD} --> @dm:save name = 'temp-x' --> @rn:write-stream name = s")
    Path("all/more/b.rda").write_text("@rn:read-stream name = s --> @dm:save name = d1")
    Path("all/c.rda").write_text("@dm:concat names = 'd.' --> @exec:run-pipeline name = 'more/b'")
    assert CliRunner().invoke(app, ["graph", "all"]).output.splitlines()[1:] == [
        *('    n1["a.rda"]', '    n2["c.rda"]', '    n3["more/b.rda"]', '    n4[("stream s")]'),
        *('    n5[("dataset d1")]', '    n2 -->|"runs"| n3', "    n1 --> n4", "    n5 --> n2", "    n4 --> n3"),
        "    n3 --> n5",
    ]
