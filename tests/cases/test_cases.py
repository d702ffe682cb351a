import re
import shutil
import textwrap
from pathlib import Path

import pytest
from support import ROOT, command

import beam_rda as rda
from beam_rda.bots.edges import Table
from beam_rda.cases.reading import read_cases
from beam_rda.cases.running import failures
from beam_rda.core import registry

TO_INT = "@files:loadfile filename = 'in.csv' --> @dm:to-type columns = n & type = int"


def cases(text, pipeline=TO_INT):
    Path("job.rda").write_text(pipeline)
    Path("job.test.yaml").write_text(textwrap.dedent(text).lstrip("\n"))
    return read_cases(Path("job.test.yaml"))


def results(text, pipeline=TO_INT):
    return [failures(case) for case in cases(text, pipeline)]


def everything():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file() and "job." not in path.name}


def test_the_example_in_the_docs_passes_and_a_wrong_row_fails_at_its_line():
    page = (ROOT / "docs/testing.md").read_text()
    pipeline, text = (re.search(rf"(?s)```{kind}\n(.*?)```", page)[1] for kind in ("rda", "yaml"))
    Path("jobs").mkdir()
    Path("jobs/errors.rda").write_text(pipeline)
    Path("jobs/errors.test.yaml").write_text(text)
    result = command("test")
    assert (result.returncode, result.stdout.splitlines()[-1]) == (0, "2 passed, 0 failed.")
    Path("jobs/errors.test.yaml").write_text(text.replace("status: 503", "status: 500"))
    result = command("test", "jobs/errors.rda", "--only", "server")
    assert result.returncode == 1
    assert result.stdout.replace("jobs/", "") == re.search(r"(?s)```text\n(FAILED.*?)```", page)[1]


def test_values_are_typed_as_in_json():
    spelt = "a: no, b: 007, c: 2026-03-01, d: 1:30, e: 0x1F, f: 1_000, g: 12e3, h: Off, i: .5, on: '1'"
    [case] = cases(f"params: {{v: 1.10}}\ncases:\n- expect: [{{{spelt}, j: 1.5, k: -2, l: TRUE, m: null}}, 007]")
    texts = {name: value.strip("'") for name, value in (pair.split(": ") for pair in spelt.split(", "))}
    assert case.expect.records == [texts | {"j": 1.5, "k": -2, "l": True, "m": None}, {"raw": "007"}]
    assert case.params == {"v": "1.10"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "1: the file has no cases"),
        ("cases:\n- name: a\n  input: []", "2: the case checks nothing"),
        ("cases:\n- name: a\n  expected: []", "3: a case has no setting 'expected'. Did you mean 'expect'"),
        ("cases:\n- expect:", "2: expect must be a list"),
        ("cases:\n- expect:\n  - {a: 1,\n     a: 2}", "4: 'a' is given twice"),
        ("cases:\n- expect:\n  - {a:1}", "3: 'a:1' has no value"),
        ("cases:\n- expect:\n  - {a: one, two}", "3: 'two' has no value"),
        ("cases:\n- expect:\n  - a: ***1", "3: .*Put quotes"),
        ("cases:\n- expect:\n  - a: !!python/name:os.getcwd", "3: tags are not read"),
        ("cases:\n\t- expect: []", "2: .*Indent with spaces"),
        ("cases:\n- expect: &a [{a: *a}]", "2: a value is nested"),
        ("cases:\n- error: ''", "2: error takes a part"),
        ("cases:\n- expect: []\n  pipeline: other.rda", "3: there is no other.rda"),
    ],
)
def test_a_mistake_is_named_with_its_line(text, message):
    with pytest.raises(rda.RdaError, match=f"^job.test.yaml:{message}"):
        cases(text)


def test_aliases_serve_but_cannot_grow_without_bound(monkeypatch):
    [case] = cases("cases:\n- input: [&row {a: 1, b: 2}]\n  expect: [{<<: *row, b: 3}]")
    assert case.expect.records == [{"a": 1, "b": 3}]
    monkeypatch.setattr("beam_rda.cases.reading.MAX_VALUES", 1000)
    doubling = "".join(f"\n    k{n + 1}: &k{n + 1} [*k{n}, *k{n}]" for n in range(60))
    with pytest.raises(rda.RdaError, match="more than 1,000 values"):
        cases(f"cases:\n- expect:\n  - k0: &k0 x{doubling}")


def test_differences_name_the_line_the_row_and_the_column():
    text = """
    cases:
      - input: [{n: '1'}, {n: '3', a: x}, {n: '4'}, {n: '1'}, {n: '6'}, {n: '7', a: "\\e"}]
        expect:
          - {n: 1.0, a: null}
          - {n: 2}
          - {n: 3, a: x}
          - {n: '4'}
          - {n: true}
          - {n: 6}
    """
    assert results(text) == [
        [
            (5, 'this row did not come: {"n": 2}'),
            (7, 'row 3 differs:\n  n: expected "4", got 4'),
            (8, "row 4 differs:\n  n: expected true, got 1"),
            (9, 'row 6 was not expected: {"n": 7, "a": "\\u001b"}'),
        ]
    ]


def test_row_errors_fail_a_case_at_the_rows_line_unless_it_expects_them():
    text = """
    cases:
      - input: &rows
          - {n: '1'}

          - {n: one}
        expect: []
      - input: |
          n
          1
          one
        error: something else
      - {input: *rows, error: not a whole number}
      - {input: *rows, expect: [{n: 1}], rejects: [{column: n, row: {n: one}}]}
      - {input: *rows, rejects: []}
      - {input: [], error: to-type}
    """
    listed, as_file, failing, rejecting, surprised, passing = results(text)
    assert "Step 2 dm:to-type: job.test.yaml:5: column 'n'" in listed[0][1]
    assert "in another way:\nStep 2 dm:to-type: job.test.yaml:10: column 'n'" in as_file[0][1]
    assert failing == rejecting == []
    assert surprised[0][1].startswith('rejects: row 1 was not expected: {"step": "2 dm:to-type", "column": "n"')
    assert passing == [(15, "the pipeline did not fail with 'to-type'.")]


def test_nothing_real_is_written_or_committed(monkeypatch):
    rda.run(Table([{"n": 9}]), rda.WriteStream("in"), rda.Save("kept"), rda.SaveFile("out.csv"))
    before, bots = everything(), registry.every()
    monkeypatch.setenv("RDA_STREAMS", "refused://")
    monkeypatch.setenv("RDA_OPENSEARCH", "refused://")
    pipeline = """@rn:read-stream name = 'in' & group = g
        --> @dm:save name = kept & append = yes --> @rn:write-stream name = 'next'
        --> @files:savefile filename = 'out.csv' --> @files:savefile filename = '../up/' & partition_by = n
        --> @files:savefile filename = 'memory://lake/a.jsonl'
        --> @dm:create-logarchive-repo repo = cold & destination = cold
        --> @dm:logarchive-save repo = cold & archive = web"""
    text = """
    cases:
      - input: &rows [{n: 1, a: x}]
        outputs: {kept: *rows, next: *rows, out.csv: *rows, ../up/: *rows, 'memory://lake/a.jsonl': *rows, web: *rows}
      - input: *rows
        outputs: {kept: [], nxt: []}
    """
    assert results(text, pipeline) == [
        [],
        [(5, 'kept: row 1 was not expected: {"n": 1, "a": "x"}'), (5, "no step writes 'nxt'. Did you mean 'next'?")],
    ]
    assert (everything(), registry.every(), Path("../up").exists()) == (before, bots, False)


def test_a_source_outside_the_workspace_needs_its_rows():
    text = "cases: [{input: &rows [{n: 1}], expect: *rows}, {error: must give the rows of 'hits'}]"
    assert results(text, "@dm:logarchive-replay repo = cold & archive = hits") == [[], []]


def test_inputs_stand_in_for_datasets_and_dictionaries():
    Path("ref").mkdir()
    Path("ref/sites.csv").write_text("ip,site\na,real\n")
    pipeline = """@dm:recall name = 'hosts' --> @dm:concat-input-dataset names = 'more-.*'
        --> @dm:enrich dict = 'ref/sites.csv' & src_key_cols = ip & dict_key_cols = ip & enrich_cols = site"""
    text = """
    inputs: {more-1: [{ip: b}]}
    cases:
      - input: [{ip: a}]
        expect: [{ip: a, site: real}, {ip: b}]
      - inputs: {hosts: [{ip: a}], ref/sites.csv: [{ip: b, site: lab}]}
        expect: [{ip: a}, {ip: b, site: lab}]
      - inputs: {hosts: [{ip: a}], ref/site.csv: []}
        ignore: [site]
        expect: [{ip: a}, {ip: b}]
    """
    misspelt = (7, "no step reads 'ref/site.csv'. Did you mean 'ref/sites.csv'?")
    assert results(text, pipeline) == [[], [], [misspelt]]


def test_blocks_loops_and_calls_stay_in_the_scratch_folder():
    Path("job.called.rda").write_text("@exec:get-input --> @files:savefile filename = 'by/$host.csv'")
    pipeline = """@files:loadfile filename = 'in.csv' --> @dm:save name = temp-all
        --> *exec:if-condition n > 9 --> @files:savefile filename = 'large.csv' --> @exec:end-if
        --> @c:data-loop dataset = temp-all & columns = host
        --> @dm:recall name = temp-all --> *dm:filter host = '$host' --> @exec:run-pipeline name = 'job.called'
        --> @c:new-block --> @files:loadfile filename = 'by/*.csv' --> @dm:groupby columns = host & agg = sum"""
    text = """
    cases:
      - input: [{host: a, n: 1}, {host: b, n: 2}, {host: a, n: 3}]
        outputs: {by/b.csv: [{host: b, n: 2}], large.csv: []}
        expect: [{host: a, n: 4}, {host: b, n: 2}]
    """
    assert (results(text, pipeline), everything()) == ([[]], {})


@pytest.mark.parametrize("start", ["", "@exec:get-input -->"])
def test_steps_without_a_source_get_the_input(start):
    text = "cases: [{input: [{n: '1'}], expect: [{n: 1}]}]"
    assert results(text, f"{start} @dm:to-type columns = n & type = int") == [[]]


def test_a_timed_loop_without_end_takes_one_turn():
    pipeline = "@c:timed-loop interval = '1h' --> @rn:read-stream name = a --> @rn:write-stream name = b"
    assert results("cases: [{input: &rows [{n: 1}], outputs: {b: *rows}}]", pipeline) == [[]]


def test_the_main_job_with_its_times_as_text():
    shutil.copytree(ROOT / "pipelines/sample", ".", dirs_exist_ok=True)
    text = """
    params: {input: 'logs/*.gz', output: out/, sites: sites.csv, statuses: statuses.csv}
    cases:
      - input: |
          10.0.0.1 - - [01/Mar/2026:07:25:14 +0100] "GET / HTTP/1.1" 200 5 "-" "curl"
          noise
        expect: [{timestamp: 2026-03-01T06:00:00Z, count: 1}]
    """
    assert results(text, (ROOT / "pipelines/access_logs.rda").read_text()) == [[]]


def test_a_file_that_is_read_and_then_replaced():
    pipeline = f"{TO_INT} --> @files:savefile filename = 'in.csv'"
    assert results("cases: [{input: [{n: '07'}], outputs: {in.csv: [{n: 7}]}}]", pipeline) == [[]]
