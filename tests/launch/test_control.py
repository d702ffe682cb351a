import json
import tempfile
from pathlib import Path
from unittest import mock

import apache_beam as beam
import pytest
from apache_beam.testing.test_stream import TestStream as Stream
from apache_beam.testing.util import assert_that, equal_to
from apache_beam.transforms.window import TimestampedValue
from support import column, pipeline, rows, stream_pipeline

import beam_rda as rda
from beam_rda.core import registry
from beam_rda.core.run import Run
from beam_rda.launch import control, flow, jobs
from beam_rda.launch.plan import Plan
from beam_rda.launch.running import Launch
from beam_rda.values.frames import stack
from beam_rda.values.python import records_of

LOAD = "@files:loadfile filename = 'in.csv'"
NEW = f"{LOAD} & new_only = yes"
ALL = [{"host": "a", "n": 1}, {"host": "b", "n": 2}, {"host": "a", "n": 3}]


@pytest.fixture(autouse=True)
def some_rows():
    Path("in.csv").write_text("host,n\na,1\nb,2\na,3\n")


def ran(*steps, options=(), **settings):
    """The final rows, and the number of jobs."""
    with Launch(Plan.of(" --> ".join(steps)), options) as launch:
        launch.go(show=True, **settings)
        launch.commit()
        return records_of(stack(launch.frames())), launch.jobs_run


def saved(name):
    return rows(rda.Recall(name))


def files():
    return sorted(path.name for path in Path().iterdir() if path.name not in ("in.csv", ".rda"))


def test_blocks_start_with_no_rows_and_share_datasets_in_one_job():
    found = ran(
        *("@c:new-block name = 'first'", LOAD, "@dm:save name = 'kept'"),
        *("@c:flex-block", "@dm:addrow host = 'c'", "@dm:save name = 'temp-more'"),
        *("@c:new-block", "@dm:concat names = 'kept|temp-more'"),
    )
    assert found == ([*ALL, {"host": "c", "n": None}], 1)


def test_conditions_nest_and_the_original_rows_go_on_in_one_job():
    found = ran(
        *(LOAD, "*exec:if-condition host = 'a'", "@dm:eval m = 'n * 2'"),
        *("*exec:if-condition m > 2", "@dm:save name = 'inner'", "@exec:end-if"),
        *("@dm:save name = 'outer'", "@exec:end-if"),
        options=["--rda_batch_bytes=8"],
    )
    assert found == (ALL, 1)
    assert [[row["m"] for row in saved(name)] for name in ("inner", "outer")] == [[6], [2, 6]]


@pytest.mark.parametrize(
    "condition", ["*exec:if-condition n > 9", "*exec:if-shape num_rows > 3 or columns contains 'x' or num_cols = 1"]
)
def test_a_branch_that_is_not_taken_has_no_effect(condition):
    rda.run("@dm:empty --> @dm:addrow old = 1 --> @dm:save name = 'kept' --> @files:savefile filename = 'out.csv'")
    Path("bad.jsonl").write_text("{not json\n")
    found = ran(
        *(LOAD, condition, "@dm:addrow n = 4", "@dm:eval x = 'absent + 1'", "@dm:transpose", "@dm:save name = 'kept'"),
        *("@files:savefile filename = 'out.csv'", "@dm:fail-if-shape row_count = 0", "@dm:recall name = 'absent'"),
        *("@files:loadfile filename = 'bad.jsonl'", "@dm:concat-input-dataset names = 'kept'"),
        *("@rn:write-stream name = 'out'", "@dm:empty", "@dm:addrow a = 1", "@files:savefile filename = 'parts/'"),
        *("@dm:skip-pipeline-if-shape column_count < 9", "@exec:end-if", "@dm:recall name = 'kept'"),
    )
    assert found == ([{"old": 1}], 1)
    assert (saved("kept"), Path("out.csv").read_text()) == ([{"old": 1}], "old\n1\n")
    assert (files(), rows(rda.ReadStream("out"))) == (["bad.jsonl", "out.csv"], [])


@pytest.mark.parametrize("cut", [[], ["@exec:for-loop", "@exec:end-loop"]], ids=["one job", "two"])
@pytest.mark.parametrize("name", ["temp-x", "x"])
def test_a_dataset_that_a_branch_saves_is_there_only_if_it_was_taken(name, cut):
    def after(*steps, least):
        return ran(LOAD, *steps[:-1], f"*exec:if-condition n > {least}", save, "@exec:end-if", *cut, steps[-1])[0]

    save, recall = f"@dm:save name = '{name}'", f"@dm:recall name = '{name}'"
    with pytest.raises(rda.RdaError, match=f"There is no dataset '{name}'"):
        after(recall, least=9)
    assert after(f"{recall} & return_empty = yes", least=9) == []
    assert after(save, recall, least=2) == ALL[2:]
    assert after(save, recall, least=9) == ALL


def test_what_a_branch_lacks_is_an_error_if_it_is_taken():
    with pytest.raises(rda.FileError, match="Step 4 dm:recall: There is no dataset 'absent'"):
        ran(LOAD, "@dm:save name = 'x'", "*exec:if-shape num_rows > 0", "@dm:recall name = 'absent'", "@exec:end-if")
    assert not Path(".rda/datasets/x").exists()


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ("@dm:skip-block-if-shape row_count = 3", ["later.csv"]),
        ("@dm:skip-block-if-shape row_count > 3", ["later.csv", "rest.csv"]),
        ("@dm:skip-block-if-shape row_count > 0 & column_count = 5", ["later.csv", "rest.csv"]),
        ("@dm:skip-pipeline-if-shape column_count > 1", []),
        ("@dm:check-columns must_contain = 'x' & action = 'skip-block'", ["later.csv"]),
        ("*exec:if-condition n = 1 --> @dm:skip-block-if-shape row_count = 1 --> @exec:end-if", ["later.csv"]),
    ],
)
def test_skipping(step, expected):
    rest = "@dm:empty", "@dm:addrow a = 1", "@files:savefile filename = 'rest.csv'"
    later = "@c:new-block", LOAD, "@files:savefile filename = 'later.csv'"
    assert ran(LOAD, "@dm:save name = 'before'", step, *rest, *later) == (ALL if expected else [], 1)
    assert (files(), saved("before")) == (expected, ALL)


def test_a_failing_shape_publishes_nothing_and_moves_no_position():
    steps = NEW, "@files:savefile filename = 'out.csv'", "@c:new-block", LOAD, "@dm:fail-if-shape row_count > 2"
    with pytest.raises(rda.ColumnError, match="Step 5 dm:fail-if-shape: .*row_count = 3"):
        ran(*steps)
    assert files() == []
    assert not Path(".rda/positions").exists()


def test_a_source_in_a_branch_that_is_not_taken_keeps_its_position():
    def text(least):
        return LOAD, f"*exec:if-shape num_rows > {least}", NEW, "@dm:save name = 'new'", "@exec:end-if"

    ran(*text(9))
    for _ in range(2):
        ran(*text(0))
        assert saved("new") == ALL


def test_loops_over_items_and_numbers_are_one_job():
    found = ran(
        *("@c:simple-loop loop_var = 'b, a'", LOAD, "*dm:filter host = '$loop_var' GET n"),
        *("@dm:save name = 'temp-x' & append = yes", "@c:count-loop start = 10 & end = 40 & increment = 10"),
        *("@dm:addrow n = $loop_index", "*dm:filter n != 20", "@dm:skip-block-if-shape row_count = 0"),
        *("@dm:save name = 'temp-x' & append = yes", "@c:new-block", "@dm:recall name = 'temp-x'"),
    )
    assert found == ([{"n": n} for n in (2, 1, 3, 10, 30)], 1)


def test_a_data_loop_needs_a_job_only_for_a_dataset_of_this_run():
    loop = "@c:data-loop dataset = 'all' & columns = 'host'", "@dm:recall name = 'all'", "*dm:filter host = '$host'"
    assert ran(LOAD, "@dm:save name = 'all'", *loop, "@files:savefile filename = '$host.csv'") == (ALL[1:2], 2)
    assert (Path("a.csv").read_text(), Path("b.csv").read_text()) == ("host,n\na,1\na,3\n", "host,n\nb,2\n")
    assert ran(*loop) == (ALL[1:2], 1)
    assert ran("@c:data-loop dataset = 'no' & columns = 'a' & return_empty = yes", "@dm:addrow a = '$a'") == ([], 1)
    with pytest.raises(rda.PipelineError, match="no column 'hots'. Did you mean 'host'"):
        ran("@c:data-loop dataset = 'all' & columns = 'hots'")


def test_loop_values_stay_values():
    values = ["x' or v != '", '" --> @dm:empty', "$v {{row.v}}", "a\\"]
    Path("odd.jsonl").write_text("".join(json.dumps({"v": value}) + "\n" for value in values))
    body = """@dm:recall name = 'temp-v' --> *dm:filter v = '@' --> @dm:eval w = "'@'"
        --> @dm:save name = 'temp-o' & append = yes"""
    found, _ = ran(
        *("@files:loadfile filename = 'odd.jsonl'", "@dm:save name = 'temp-v'"),
        *("@exec:for-loop", body.replace("'@'", "'{{ row.v }}'"), "@exec:end-loop"),
        *("@c:data-loop dataset = 'temp-v' & columns = 'v'", body.replace("'@'", "'$v'")),
        *("@c:new-block", "@dm:recall name = 'temp-o'", "@dm:eval plain = \"'{{row.v}}'\""),
    )
    assert found == [{"v": value, "w": value, "plain": "{{row.v}}"} for value in values * 2]


@pytest.mark.parametrize("value", ["a/b", ".", "~no-such-user"])
def test_a_value_from_the_rows_cannot_lead_a_path_to_another_folder(value):
    Path("in.jsonl").write_text(json.dumps({"v": value}))
    sink = "@files:savefile filename = '$v/out.csv'"
    with pytest.raises(rda.PipelineError, match="another folder"):
        ran("@c:data-loop dataset = 'in.jsonl' & columns = v", "@dm:addrow a = 1", sink)


def test_a_for_loop_takes_chunks_in_order(monkeypatch):
    Path("in.csv").write_text("n\n" + "".join(f"{n}\n" for n in range(25)))
    Path("tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(Path("tmp").absolute()))
    text = f"""{LOAD} --> @dm:sort columns = n & order = desc --> @exec:for-loop num_rows = 10
        --> @dm:eval first = "{{{{row.n}}}}" --> @files:savefile filename = 'out.csv' & mode = append --> @exec:end-loop
        --> @dm:addrow n = -1 --> @files:savefile filename = 'after.csv'"""
    for _ in range(2):
        with mock.patch.object(Run, "here", lambda run_id: None):  # as on a cluster
            counts = rda.run(text, options=["--rda_batch_bytes=16"]).counts
        assert rows(rda.LoadFile("out.csv")) == [{"n": n, "first": 24 - (24 - n) // 10 * 10} for n in range(25)[::-1]]
    assert column("n", rda.LoadFile("after.csv")) == [*range(24, -2, -1)]
    assert counts["4 dm:eval"] == {"in": 25, "out": 25}
    assert list(Path("tmp").iterdir()) == []


def test_a_for_loop_does_not_append_the_old_rows_of_a_file_that_has_grown():
    text = f"{LOAD} --> @exec:for-loop num_rows = 2 --> @dm:save name = out & append = yes --> @exec:end-loop"
    for _ in range(2):  # written anew, and so known only by its content
        Path("in.csv").write_text("n\n1\n2\n3\n")
        rda.run(text)
    Path("in.csv").write_text("n\n1\n2\n3\n4\n")
    with pytest.raises(rda.RdaError, match="appended part of its input before"):
        rda.run(text)
    assert column("n", rda.Recall("out")) == [1, 2, 3]


def test_a_later_job_that_fails_moves_no_position_and_the_rerun_repeats_no_row():
    text = f"""{NEW} --> @dm:dedup columns = n & within = 1d & timestamp = n --> @dm:save name = 'first'
        --> @dm:save name = 'temp-new' --> @c:data-loop dataset = 'temp-new' & columns = host
        --> @dm:recall name = 'temp-new' --> *dm:filter host = '$host' --> @dm:save name = 'parts'
        --> @dm:fail-if-shape row_count = $bad"""
    with pytest.raises(rda.ColumnError):
        rda.run(text, params={"bad": 1})
    assert (saved("first"), Path(".rda/datasets/parts").exists()) == (ALL, False)
    rda.run(text, params={"bad": 9})
    with Path("in.csv").open("a") as file:
        file.write("b,4\na,1\n")
    for _ in range(2):
        rda.run(text, params={"bad": 9})
        assert [[row["n"] for row in saved(name)] for name in ("first", "parts")] == [[1, 2, 3, 4], [1, 3, 2, 4]]


def test_a_loop_that_appends_to_one_place_adds_only_what_its_input_has_gained():
    text = f"""@c:simple-loop loop_var = 'a,b' --> {LOAD} --> *dm:filter host = '$loop_var'
        --> @dm:save name = 'x' & append = yes"""
    rda.run(text)
    with Path("in.csv").open("a") as file:
        file.write("b,4\n")
    rda.run(text)
    assert sorted(row["n"] for row in saved("x")) == [1, 2, 3, 4]


def test_a_long_loop_goes_on_in_new_jobs_and_keeps_every_reject(monkeypatch):
    monkeypatch.setitem(jobs._STEPS_PER_JOB, True, 3)
    steps = "@c:count-loop end = 3", LOAD, "@dm:to-type columns = host & type = int", "@dm:addrow n = $loop_index"
    assert ran(*steps, "@dm:save name = 'x' & append = yes", rejects="bad.jsonl")[1] == 3
    assert [row["n"] for row in saved("x")] == [0, 1, 2]
    assert column("line", rda.LoadFile("bad.jsonl")) == [2, 3, 4] * 3


@pytest.mark.parametrize(
    ("write", "read"),
    [
        ("@files:savefile filename = 'd/x.csv'", "@files:loadfile filename = 'd/*.csv'"),
        ("@files:savefile filename = 'd/'", "@files:loadfile filename = './d'"),
        ("@rn:write-stream name = 's'", "@rn:read-stream name = 's'"),
    ],
)
def test_a_block_reads_what_an_earlier_one_wrote(write, read):
    assert ran(LOAD, write, "@c:new-block", read) == (ALL, 2)


def test_a_timed_loop_moves_its_source_on_at_each_turn():
    rda.run(f"{LOAD} --> @rn:write-stream name = 's'")
    text = """@c:timed-loop interval = 0.01 --> @rn:read-stream name = 's' --> @dm:skip-pipeline-if-shape row_count = 0
        --> @dm:save name = 'seen' --> *dm:filter n = 3 --> @dm:eval n = "n + 1" --> @rn:write-stream name = 's'"""
    rda.run(text)
    assert [row["n"] for row in saved("seen")] == [1, 2, 3, 4]
    with pytest.raises(rda.PipelineError, match="must be the last block"):
        rda.run(f"{text} --> @c:new-block")


def test_functions_and_other_pipelines():
    Path("lib").mkdir()
    Path("lib/twice.rda").write_text("@exec:get-input --> @dm:eval n = 'n * $by' --> @exec:run-pipeline name = none")
    Path("lib/none.rda").write_text(
        "@dm:skip-pipeline-if-shape row_count = 1 --> @c:new-block --> @exec:get-input --> @dm:save name = 'called'"
    )
    text = f"""@c:simple-loop loop_var = 'b,a' --> {LOAD} --> @exec:call-function name = pick
        --> @exec:run-pipeline name = 'lib/twice' --> @dm:addrow n = 0
        --> @exec:define-function name = pick --> *dm:filter host = '$loop_var' GET n --> @exec:end-function"""
    assert rda.collect(text, params={"by": 2})["n"].tolist() == [2, 6, 0]
    counts = rda.run(text, params={"by": 3}).counts
    assert (counts["4.3.4 dm:save"]["in"], counts["5 dm:addrow"]["out"]) == (2, 4)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("*exec:if-condition a = 1", "exec:if-condition needs its @exec:end-if"),
        ("@exec:for-loop --> @c:new-block --> @exec:end-loop", "needs its @exec:end-loop"),
        ("@exec:end-if", "nothing for exec:end-if to end"),
        ("@exec:call-function name = f", "There is no function 'f'"),
        (
            "@exec:define-function name = f --> @exec:call-function name = f --> @exec:end-function"
            " --> @exec:call-function name = f",
            "cannot call itself",
        ),
        ("@exec:run-pipeline name = main", "cannot call itself"),
        ("@c:count-loop end = 10001", "at most 10,000 turns"),
        ("@c:count-loop end = 99 --> @exec:get-input", "at most 50 steps"),
        ("@c:count-loop end = 2 --> @dm:head m = $loop_index", "no parameter 'm'"),
        ("@c:count-loop end = 2 --> @c:new-block --> @dm:head n = $loop_index", r"\$loop_index has no value"),
        ("@exec:for-loop --> @dm:addrow a = '{{row.hots}}' --> @exec:end-loop", "no column 'hots'"),
        ("*exec:if-shape rows > 1 --> @exec:end-if", "Did you mean 'num_rows'"),
        ("@dm:fail-if-shape row_count contains 1", "compared with a whole number"),
        ("*exec:if-shape num_rows > 0 --> " * 51 + "@exec:end-if --> " * 51 + "@dm:head", "more than 50 levels"),
    ],
    ids=lambda value: value[:30],
)
def test_mistakes_and_limits_name_their_line(text, message, monkeypatch):
    monkeypatch.setattr(flow, "MAX_STEPS", 50)
    Path("main.rda").write_text(f"{LOAD}\n--> {text}")
    with pytest.raises(rda.PipelineError, match=rf"main.rda:2:\d+: .*{message}"):
        rda.run("main.rda")


@pytest.mark.parametrize(
    "bot", [bot for bot in registry.every() if issubclass(bot, control.Control)], ids=lambda bot: bot.text_name
)
def test_each_example_gives_rows_in_one_job(bot, example_params):
    example_params(bot)
    found, count = ran("@files:loadfile filename = 'events.jsonl'", bot.example)
    assert (bool(found), count, bot.text_name in bot.example) == (True, 1, True)


def test_one_job_takes_conditions_and_refuses_what_needs_another():
    text = """*exec:if-condition n > 1 --> @files:savefile filename = 'some.csv' --> @exec:end-if
        --> *exec:if-condition n > 9 --> @files:savefile filename = 'none.csv' --> @exec:end-if"""
    with pipeline() as p:
        assert_that(p | beam.Create(ALL[:2]) | rda.Steps(text) | rda.ToRows(), equal_to(ALL[:2]))
    assert (files(), Path("some.csv").read_text()) == (["some.csv"], "host,n\nb,2\n")
    several = f"{LOAD} --> @dm:save name = x\n--> @c:data-loop dataset = x & columns = n"
    with pytest.raises(rda.PipelineError, match=r"(?s):2:5: .*rda.Steps is part of one job.*@c:data-loop"):
        pipeline() | rda.Steps(several)
    with pytest.raises(rda.PipelineError, match=r"(?s):2:5: .*A template is one job.*@c:data-loop"):
        rda.run(several, options=["--template_location=job.json"])
    assert not Path(".rda/datasets").exists()


def test_a_condition_on_rows_that_never_end():
    def given(p):
        stream = Stream().add_elements([TimestampedValue(row, 0) for row in ALL]).advance_watermark_to_infinity()
        return p | stream | rda.WindowBy("n", "2s")

    with stream_pipeline() as p:
        given(p) | rda.Steps(
            "*exec:if-condition n > 2 --> @dm:addrow n = 9 --> @files:savefile filename = 'out/' --> @exec:end-if"
        )
    assert sorted(column("n", rda.LoadFile("out/"))) == [3, 9]
    with pytest.raises(rda.PipelineError, match="needs the whole of the rows"):
        given(stream_pipeline()) | rda.Steps("@dm:fail-if-shape row_count > 1")
