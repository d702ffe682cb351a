"""The same graphs on Flink and Prism must give what the local runner gives."""

import datetime as dt
import shutil
import threading
import time
from importlib.util import find_spec
from pathlib import Path

import apache_beam as beam
import polars as pl
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.testing.test_stream import TestStream as Stream
from apache_beam.transforms.window import TimestampedValue
from services import runner_options
from support import ROOT, column, prepare, rows
from workers import separate_workers

import beam_rda as rda
from beam_rda.bots import dictionaries
from beam_rda.core import barrier, registry
from beam_rda.core.run import Run
from beam_rda.core.storage import locate
from beam_rda.launch import catalogue
from beam_rda.launch.options import Options
from beam_rda.launch.plan import Plan
from beam_rda.launch.running import Launch
from pipelines import access_logs

HERE = Run.here
SAMPLE = ROOT / "pipelines/sample"


def main_job(log, output, dictionaries=SAMPLE):
    return access_logs.steps(str(log), f"{dictionaries}/statuses.csv", f"{dictionaries}/sites.csv", output)


@pytest.fixture
def nothing_shared(monkeypatch):
    """Rows cross every barrier through the runner, as they do on a cluster."""
    monkeypatch.setattr(Run, "here", lambda run_id: None)


def test_the_main_job(runner, shared_data, nothing_shared):
    def outcome(name, *options):
        steps = *main_job(shared_data / "access-log/access.log", f"{name}/"), rda.SaveFile(f"{name}.csv")
        return rda.run(*steps, options=[*options, "--rda_batch_bytes=300000"]).counts, Path(f"{name}.csv").read_text()

    assert outcome("there", *runner) == outcome("here")
    assert pl.read_parquet("there/*.parquet").equals(pl.read_parquet("here/*.parquet"))


@pytest.mark.timeout(900)
@pytest.mark.parametrize("share", range(4))
def test_every_bot(runner, share, example_params, nothing_shared, monkeypatch):
    ours = [bot for bot in catalogue.usable(registry.every()) if registry.is_built_in(bot)]
    bots = [bot for bot in ours if bot.extra != "nlp" or find_spec("transformers")][share::4]

    params = {name: value for bot in bots for name, value in example_params(bot).items()}

    def outcome(name, options):
        Path(name).mkdir()
        with monkeypatch.context() as patch:
            patch.setattr(Run, "here", HERE)
            prepare("name = 'events' & table = 'events'", f"{name}/space")
        flags = [*options, "--rda_batch_bytes=600", f"--rda_workspace={name}/space"]
        with beam.Pipeline(options=Options(flags)) as p:
            for at, bot in enumerate(bots):
                example = bot.example.replace("'temp-", f"'temp-{at}-")
                text = f"@files:loadfile filename = events.jsonl --> {example} --> @files:savefile filename = '$out'"
                p | bot.text_name >> rda.Steps(text, {"out": f"{name}/{at}.jsonl", **params})
        return {bot.text_name: Path(f"{name}/{at}.jsonl").read_text() for at, bot in enumerate(bots)}

    assert outcome("there", runner) == outcome("here", ["--runner=FnApiRunner"])


def test_conditions_and_a_loop_that_needs_a_second_job(runner, nothing_shared):
    Path("in.csv").write_text("k,n\na,1\nb,2\na,3\n")
    text = """@files:loadfile filename = in.csv & new_only = yes --> @dm:save name = temp-all
        --> *exec:if-condition n > 9 --> @dm:addrow k = c --> @dm:save name = temp-all --> @exec:end-if
        --> @c:data-loop dataset = temp-all & columns = k --> @dm:recall name = temp-all --> *dm:filter k = '$k' GET n
        --> @dm:skip-block-if-shape row_count = 1 --> @files:savefile filename = '$k.csv'"""
    rda.run(text, options=runner)
    assert (Path("a.csv").read_text(), Path("b.csv").exists()) == ("n\n1\n3\n", False)
    assert (len([*Path(".rda/positions").iterdir()]), [*Path(".rda/between-jobs").iterdir()]) == (1, [])


def test_a_row_error_comes_back_as_itself_and_rejects_are_saved(runner, nothing_shared):
    Path("in.csv").write_text("n\n1\nx\n")
    steps = rda.LoadFile("in.csv"), rda.ToType(["n"], "int"), rda.SaveFile("out/")
    with pytest.raises(rda.RowError, match=r"(?s)^Step 2 dm:to-type: \S+in.csv:3: column 'n'.*in Python.$"):
        rda.run(*steps, options=runner)
    assert [path.name for path in Path().glob("*out*")] == []
    rda.run(*steps, options=runner, rejects="bad.jsonl")
    assert (pl.read_parquet("out/*.parquet")["n"].to_list(), pl.read_ndjson("bad.jsonl")["line"].to_list()) == (
        [1],
        [3],
    )


def test_one_collection_feeds_a_flatten_and_a_shuffle(runner, nothing_shared):
    Path("in.csv").write_text("a\n1\n2\n")
    with beam.Pipeline(options=PipelineOptions(runner)) as p:
        source = p | rda.LoadFile("in.csv")
        (source, source | rda.Eval(a="a + 2")) | beam.Flatten() | rda.Sort(["a"]) | rda.SaveFile("both.csv")
        source | rda.Sort(["a"], "desc") | rda.SaveFile("sorted.csv")
    assert (Path("both.csv").read_text(), Path("sorted.csv").read_text()) == ("a\n1\n2\n3\n4\n", "a\n2\n1\n")


@pytest.mark.prism
def test_a_side_input_is_whole_when_many_stages_run_at_once():
    def note(_, side, at):
        Path(f"{at}.txt").write_text(str(len(side)))

    with beam.Pipeline(options=PipelineOptions(runner_options("prism"))) as p:
        for at in range(60):
            start = p | f"Start {at}" >> beam.Impulse() | f"List {at}" >> beam.FlatMap(lambda _: enumerate("a"))
            main = barrier.dealt(f"Main {at}", start)
            main | f"Use {at}" >> beam.Map(note, beam.pvalue.AsList(barrier.dealt(f"Side {at}", main)), at)
    assert [Path(f"{at}.txt").read_text() for at in range(60)] == ["1"] * 60


@pytest.mark.flink
def test_a_bundle_that_never_closes_is_cut_into_batches():
    with beam.Pipeline(options=PipelineOptions([*runner_options("flink"), "--rda_batch_bytes=2000000"])) as p:
        given = p | beam.Create([100_000]) | beam.FlatMap(lambda count: map(str, range(count)))
        given | rda.FromRows({"raw": str}) | beam.Map(lambda batch: {"n": batch.frame.height}) | rda.SaveFile("n.csv")
    sizes = column("n", rda.LoadFile("n.csv"))
    assert sum(sizes) == 100_000
    assert max(sizes) < 10_000


@pytest.mark.flink
@pytest.mark.s3
def test_workers_that_share_only_the_object_store(s3_bucket, shared_data, tmp_path, monkeypatch):
    """The dictionaries, the database and the patterns are gone from this machine before the job starts."""
    monkeypatch.setattr(dictionaries, "EMBEDDED_BYTES", 140)
    shutil.copytree(SAMPLE, "mine")
    shutil.copy(shared_data / "maxmind/test-data/GeoLite2-City-Test.mmdb", "mine/city.mmdb")
    Path("mine/patterns").write_text("FOLDER /[a-z]+")
    system, path = locate(log := f"{s3_bucket}/access.log")
    system.put_file(str(shared_data / "access-log/access.log"), path)
    assert sorted(Path("mine", name).stat().st_size > 140 for name in ("sites.csv", "statuses.csv")) == [False, True]

    def steps(output):
        return [
            *main_job(log, output, "mine")[:-2],
            rda.Grok(column="request", pattern="%{FOLDER:folder}", patterns_dir="mine/patterns"),
            rda.Eval(probe="'81.2.69.142'"),
            rda.Lookup("probe", city_db="mine/city.mmdb"),
            rda.Pseudonymize(["agent"], secret_env="THEIRS"),
            rda.SaveFile(output),
            rda.Save("kept"),
        ]

    with monkeypatch.context() as patch:
        patch.setenv("THEIRS", "the workers' own key")
        expected = rows(*steps("here.parquet"))
    with separate_workers(tmp_path / "workers", THEIRS="the workers' own key") as pool:
        options = [*pool.options, "--rda_batch_bytes=300000"]
        with Launch(Plan.of(*steps(f"{s3_bucket}/out.parquet")), options, f"{s3_bucket}/space") as launch:
            run = launch.pipeline.run
            monkeypatch.setattr(launch.pipeline, "run", lambda: shutil.rmtree("mine") or run())
            launch.go()
    assert expected[0]["geo_city_name"] == "London"
    assert rows(rda.LoadFile(f"{s3_bucket}/out.parquet")) == expected
    assert rows(rda.LoadFile(f"{s3_bucket}/space/datasets/kept/")) == expected


@pytest.mark.flink
@pytest.mark.s3
def test_a_worker_is_killed_while_parts_are_written(s3_bucket, tmp_path):
    system, path = locate(s3_bucket)
    system.pipe_file(f"{path}/in.log", "".join(f"{n}\n" for n in range(200_000)).encode())
    steps = rda.LoadFile(f"{s3_bucket}/in.log"), rda.SaveFile(f"{s3_bucket}/out/", mode="append")
    killed = []

    def kill(pool):
        while not system.find(f"{path}/out"):
            time.sleep(0.02)
        killed.extend(pool.children())
        killed[0].kill()

    with separate_workers(tmp_path / "workers") as pool:
        options = [*pool.options, "--rda_batch_bytes=10000"]
        threading.Thread(target=kill, args=[pool], daemon=True).start()
        with pytest.raises(rda.RdaError, match="The runner failed"):
            rda.run(*steps, options=options)
        assert killed
        assert not system.isfile(f"{path}/out/_manifest.json")
        rda.run(*steps, options=options)
    expected = [*map(str, range(200_000))]
    assert column("raw", rda.LoadFile(f"{s3_bucket}/out/")) == expected
    parts = system.cat(system.glob(f"{path}/out/*.parquet"))
    assert sum(pl.read_parquet(part).height for part in parts.values()) == len(expected)


def unbounded(runner, *moments):
    """A pipeline, and its rows. A number moves the watermark, and a pair is a row with its time `t` and key `k`."""
    stream = Stream(beam.coders.StrUtf8Coder())
    for moment in moments:
        if isinstance(moment, int):
            stream.advance_watermark_to(moment)
        else:
            stream.add_elements([TimestampedValue(",".join(map(str, moment)), moment[0])])
    p = beam.Pipeline(options=PipelineOptions([*runner, "--streaming", "--max_bundle_size=1", "--parallelism=1"]))
    texts = p | stream.advance_watermark_to_infinity().with_output_types(str)
    return p, texts | beam.Map(lambda text: {"t": int(text.split(",")[0]), "k": text.split(",")[1]})


def counted(result, name):
    return sum(each.result for each in result.metrics().query()["counters"] if each.key.metric.name == name)


@pytest.mark.parametrize("lateness", [None, "30s"])
def test_windows_are_published_one_by_one_and_late_rows_are_counted(runner, lateness):
    moments = (5, "a"), (6, "a"), (65, "b"), 70, (7, "late"), 100, (8, "later"), (66, "c")
    p, given = unbounded(runner, *moments)
    kept = (
        given | rda.WindowBy("t", "60s", lateness) | rda.Dedup(["k"]) | rda.SaveFile("out/") | rda.SaveFile("out.csv")
    )
    kept | rda.Hist("t", "1m") | rda.SaveFile("counts/")
    result = p.run()
    result.wait_until_finish()
    drops = lateness and "--parallelism=2" in runner  # Flink does, and Prism does not
    first = ["a", "late"] if drops else ["a", "late", "later"]
    for place in ("out/window-19700101T000000Z/", "out-window-19700101T000000Z.csv"):
        assert sorted(column("k", rda.LoadFile(place))) == first
    assert sorted(column("k", rda.LoadFile("out/window-19700101T000100Z/"))) == ["b", "c"]
    totals = rows(rda.LoadFile("counts/"), rda.GroupBy(["t"], "sum"))
    assert totals == [
        {"t": dt.datetime.fromtimestamp(start, dt.UTC), "count": count} for start, count in ((0, len(first)), (60, 2))
    ]
    assert (counted(result, "late"), counted(result, "too_late")) == (2, 1 if lateness else 0)


def test_dedup_within_holds_across_windows(runner):
    p, given = unbounded(runner, (0, "k"), 1, (20, "k"), 21, (40, "k"), 41, (70, "k"), 71, (72, "other"))
    given | rda.WindowBy("t", "30s") | rda.Dedup(["k"], within="60s") | rda.SaveFile("out/")
    p.run().wait_until_finish()
    assert sorted(column("t", rda.LoadFile("out/"))) == [0, 70, 72]
