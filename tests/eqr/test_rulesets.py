import gzip
import http.server
import json
import re
import shutil
import threading
from pathlib import Path

import apache_beam as beam
import pytest
from apache_beam.testing.test_stream import TestStream as Timeline
from apache_beam.testing.util import assert_that, equal_to
from commands import started
from services import runner_options
from support import ROOT, column, command, eventually, pipeline, rows, stream_pipeline

import beam_rda as rda
from beam_rda.core.storage import locate
from beam_rda.eqr.delivering import Deliver
from beam_rda.eqr.rulesets import Ruleset

ALL = "({}, {SEND[SENDALL(*)]})"


def ruleset(source, unchecked=(), **rules):
    for name, text in {"source": f"{source}({{}}, {{}})", **rules}.items():
        Path(f"{name}.eqr").write_text(text)
    listed = [{"Rule": f"{name}.eqr", "checkpoint": name not in unchecked} for name in rules]
    Path("set").write_text(json.dumps({"RuleName": "test", "RecordGenerator": "source.eqr", "RecordRules": listed}))
    return "set"


def batched(folder="out"):
    return sorted(
        line for path in Path(folder).rglob("*.gz") for line in gzip.decompress(path.read_bytes()).decode().splitlines()
    )


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        (["TestJsonExtract"], '{"arr":1234}\n'),
        (["TestJoinFunction"], '{"arr":"one,two,three"}\n'),
        (["TestSprintF"], '{"printer":"1234-55"}\n'),
        (["TestSingleNestedFunc"], '{"value_one":1234,"value_two":55}\n'),
        (["TestCacheRuleOne", "TestFetchRuleOne"], '{"anID":"1234-55"}\n'),
        *[([name], "") for name in ("TestCacheRuleOne", "TestMalfomedRule", "TestUniqueSimple")],
    ],
)
def test_the_originals_test_rules(rules, expected, shared_data):
    result = command(
        "eqr", "test", *(shared_data / f"eqr/{name}.eqr" for name in rules), shared_data / f"eqr/{rules[0]}.json"
    )
    assert (result.stdout, result.stderr, result.returncode) == (expected, "", 0)


def test_the_ready_example_and_the_summary():
    shutil.copytree(ROOT / "pipelines/eqr", "pipelines/eqr")
    result = command("eqr", "run", "pipelines/eqr/example.json")
    assert [line.split() for line in result.stderr.splitlines()[2:4]] == [
        ["everything", "4", "4", "0"],
        ["shells", "2", "2", "0"],
    ]
    assert rows(rda.ReadStream("shells"))[1] == {"host": "web1", "pid": 91, "summary": "bob started a shell in /bin"}
    command("eqr", "run", "pipelines/eqr/example.json")
    assert batched("out/eqr") == sorted(Path("pipelines/eqr/events.jsonl").read_text().splitlines())
    assert re.fullmatch(r"out/eqr/\d{4}-\d\d-\d\d/\d{4}/.+\.jsonl\.gz", str(next(Path("out").rglob("*.gz"))))


def test_check_reports_every_rules_problem():
    ruleset("CONSUME.FIEL[a]", one="S3.BATCH[env]" + ALL, two="DUMMY.DEST[]({JSON(a) > }, {})")
    lines = [line for line in command("eqr", "check", "set").stderr.splitlines() if ".eqr:" in line]
    assert [line.split(": ")[0] for line in lines] == ["source.eqr:1:1", "one.eqr:1:1", "two.eqr:1:25"]
    assert "Did you mean 'CONSUME.FILE'" in lines[0]


def test_what_is_not_json_is_kept_and_stops_nothing_and_bytes_pass_untouched(broker, name):
    given = [b'{ "a":1.50 }', b"not json", b"\xff", b'{"a":\n2}']
    broker.publish(name, given)
    counts = rda.run_ruleset(
        ruleset(f"CONSUME.STREAM[{name}, g]", on=f"EMIT.STREAM[{name}.on]{ALL}", kept="FILE.BATCH[out]" + ALL)
    )
    assert counts == {rule: {"matched": 2, "sent": 2, "failed": 0} for rule in ("on", "kept")}
    assert [each for some in broker.read(*broker.partitions(f"{name}.on"), 999) for each in some.payloads] == given[::3]
    assert (batched(), broker.lag(name, "g")) == (['{ "a":1.50 }', '{"a": 2}'], 0)
    assert column("row", rda.LoadFile(".rda/eqr/test/rejects/")) == [{"raw": "not json"}, {"raw": "\\xff"}]


def test_only_a_checkpointed_rule_holds_the_position():
    rows([{"n": n} for n in range(3)], rda.WriteStream("in"))
    Path("blocked").write_text("a file where a folder should be")
    rules = {"good": "FILE.BATCH[out, 60, 16]" + ALL, "bad": "FILE.BATCH[blocked]" + ALL}
    with pytest.raises(rda.FileError, match="Rule bad: "):
        rda.run_ruleset(ruleset("CONSUME.STREAM[in]", **rules))
    shutil.rmtree("out", ignore_errors=True)
    counts = rda.run_ruleset(ruleset("CONSUME.STREAM[in]", unchecked=["bad"], **rules))
    assert (counts["good"]["sent"], counts["bad"]) == (3, {"matched": 3, "sent": 0, "failed": 3})
    assert (len(list(Path("out").rglob("*.gz"))), rda.run_ruleset("set")["good"]["matched"]) == (2, 0)


@pytest.mark.parametrize("batch_bytes", [40, 1 << 20])
def test_rules_that_send_the_same_each_get_their_own_records_and_faults(batch_bytes):
    Path("plugins").mkdir()
    Path("plugins/own.py").write_text(PLUGIN)
    records = [{"n": "odd" if n == 7 else 2 * n, "k": n % 3} for n in range(30)]
    Path("in.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    body = "({JSON(k) >= %d}, {SEND[HALF(JSON(n)) AS n]})"
    rules = {f"r{k}": f"FILE.BATCH[out{k}]{body % k}" for k in range(4)} | {"on": f"EMIT.STREAM[on]{body % 1}"}
    counts = rda.run_ruleset(
        ruleset("CONSUME.FILE[in.jsonl]", **rules), plugins=["plugins"], options=[f"--rda_batch_bytes={batch_bytes}"]
    )
    wanted = [[n for n in range(30) if n % 3 >= k and n != 7] for k in range(4)]
    assert [sorted(json.loads(line)["n"] for line in batched(f"out{k}")) for k in range(4)] == wanted
    assert column("n", rda.ReadStream("on")) == wanted[1]
    assert [each["failed"] for each in counts.values()] == [1, 1, 0, 0, 1]
    assert column("line", rda.LoadFile(".rda/eqr/test/rejects/")) == [8] * 3


def test_records_that_never_end_reach_each_kind_of_destination():
    rules = {
        "even": "FILE.BATCH[even]({JSON(odd) == 0}, {SEND[JSON(n)]})",
        "first": "FILE.BATCH[first]({UNIQUE(JSON(odd)) == true}, {SEND[JSON(n)]})",
        "all": "EMIT.STREAM[all]" + ALL,
    }
    events = Timeline()
    for n in range(4):
        events.add_elements([beam.window.TimestampedValue({"n": n, "odd": n % 2}, n)]).advance_watermark_to(n + 1)
    with stream_pipeline() as p:
        windowed = p | events.advance_watermark_to_infinity() | beam.WindowInto(beam.window.FixedWindows(2))
        windowed | Deliver(Ruleset.load(ruleset("CONSUME.FILE[unused]", **rules)))
    assert (batched("even"), batched("first")) == (['{"n":0}', '{"n":2}'], ['{"n":0}', '{"n":1}'])
    assert sorted(column("n", rda.ReadStream("all"))) == [0, 1, 2, 3]


def test_the_cache_outlasts_a_run_and_batches_do_not_matter():
    rules = {
        "before": "EMIT.STREAM[out]({}, {SEND[JSON(n); FETCH(last)]})",
        "store": "DUMMY.DEST[]({UNIQUE(JSON(k)) == true}, {CACHE[JSON(n) AS last]})",
    }
    for numbers in (range(6), range(6, 9)):
        rows([{"n": n, "k": n // 2 % 4} for n in numbers], rda.WriteStream("in"))
        rda.run_ruleset(ruleset("CONSUME.STREAM[in]", **rules), options=["--rda_batch_bytes=60"])
    assert column("last", rda.ReadStream("out")) == [None, 0, 0, 2, 2, 4, 4, 6, 6]


@pytest.mark.parametrize("where", ["here", pytest.param("flink", marks=pytest.mark.flink)])
def test_route_gives_one_output_for_each_rule(where):
    ruleset(
        "CONSUME.FILE[unused]",
        big="DUMMY.DEST[]({JSON(n) > 1}, {SEND[JSON(n) AS m]})",
        first="DUMMY.DEST[]({UNIQUE(JSON(k)) != null}, {SEND[SENDALL(*)]})",
    )
    Path("in.log").write_text('{"n": 1, "k": 1}\n{"n": 2, "k": 1}\nbad\n')
    with pipeline() if where == "here" else beam.Pipeline(argv=runner_options("flink")) as p:
        outputs, rejects = p | rda.LoadFile("in.log") | rda.Route("set").with_exception_handling()
        assert_that(outputs["big"] | rda.ToRows(), equal_to([{"m": 2}]), label="big")
        assert_that(outputs["first"] | rda.ToRows(), equal_to([{"n": 1, "k": 1}]), label="first")
        assert_that(rejects | beam.Map(lambda reject: reject["line"]), equal_to([3]), label="rejects")


PLUGIN = """
from pathlib import Path
from beam_rda import eqr

@eqr.function("HALF")
def half(number):
    return number // 2

@eqr.operator("IN")
def among(value, items):
    return value in items

@eqr.source("CONSUME.COUNT")
def count(limit):
    yield from ({"n": n or "zero", "odd": [1, 3, "zero"]} for n in range(int(limit)))

@eqr.destination("TEXT.FILE")
class Text(eqr.Destination):
    def __init__(self, path):
        self.path = path

    def send(self, records):
        Path(self.path).write_bytes(b" ".join(records))
"""


@pytest.mark.s3
def test_a_bucket_holds_the_rules_and_its_plugins_run_only_when_trusted(s3_bucket):
    ruleset(
        "CONSUME.COUNT[5]",
        one="TEXT.FILE[o.txt]({JSON(n) IN JSON(odd)}, {SEND[HALF(JSON(n)) AS h]})",
        two=f"S3.BATCH[prod, 7, {s3_bucket[5:]}/out, us-east-1, 60, 80000000]{ALL}",
    )
    system, path = locate(s3_bucket)
    system.pipe({f"{path}/rules/{file.name}": file.read_bytes() for file in Path().glob("*.eqr")})
    system.pipe({f"{path}/sets/set": Path("set").read_bytes(), f"{path}/ops/mine.py": PLUGIN.encode()})
    places = {"RulesetS3Path": "sets/", "RulesS3Path": "rules/", "OpS3Path": "ops/"}
    Path("config.json").write_text(
        json.dumps({"RuleBucket": "tests", "OpBucket": "tests"} | {k: f"{path[6:]}/{v}" for k, v in places.items()})
    )
    assert "CONSUME.COUNT: this is not known here" in command("eqr", "run", "set", "config.json").stderr
    result = command("eqr", "run", "set", "config.json", "--trust-bucket-plugins")
    assert (result.returncode, Path("o.txt").read_text()) == (0, '{"h":0} {"h":1}'), result.stderr
    assert column("reason", rda.LoadFile(".rda/eqr/test/rejects/")) == ["HALF failed with TypeError"]
    assert len(rows(rda.LoadFile(f"{s3_bucket}/out/*/*/prod-7-*.jsonl.gz"))) == 5


@pytest.mark.kinesis
@pytest.mark.s3
@pytest.mark.parametrize("broker", ["kinesis"], indirect=True)
def test_the_originals_example_from_kinesis_to_s3(broker, name, s3_bucket, shared_data):
    for file in ("exampleRuleset", "exampleConsume.eqr", "exampleBatch.eqr"):
        text = (shared_data / "eqr" / file).read_text()
        Path(file).write_text(text.replace("eqr-getting-started-test", name if "Consume" in file else s3_bucket[5:]))
    broker.publish(name, [b'{"a":1}'])
    assert [rda.run_ruleset("exampleRuleset")["exampleBatch"]["sent"] for _ in range(2)] == [1, 0]
    assert rows(rda.LoadFile(f"{s3_bucket}/*/*/os-shard-*")) == [{"a": 1}]


def test_following_takes_changed_rules_survives_broken_ones_and_kills_and_exports_its_counts(monkeypatch):
    exported = []

    class Collector(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            exported.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response_only(200)
            self.end_headers()

    def rule(version):
        return f"EMIT.STREAM[out]({{}}, {{SEND[JSON(id); STR({version}) AS version]}})"

    def send():
        rows([{"id": len(ledger)}], rda.WriteStream("in"))
        ledger.append(len(ledger))

    def latest():
        send()
        return column("version", rda.ReadStream("out", "-", schema={"id": int, "version": str}))[-1:]

    ledger = []
    ruleset("CONSUME.STREAM[in, g]", on=rule("one"), kept="FILE.BATCH[out, 1]" + ALL)
    with http.server.HTTPServer(("127.0.0.1", 0), Collector) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{server.server_address[1]}")
        monkeypatch.setenv("OTEL_METRIC_EXPORT_INTERVAL", "200")
        follower = started("eqr", "run", "set", "--follow", "--otel")
        eventually(lambda: latest() == ["one"])
        Path("on.eqr").write_text("EMIT.STREAM[out]({")
        eventually(lambda: latest() and "so the old ones go on.\non.eqr:1:19" in Path("log").read_text())
        Path("on.eqr").write_text(rule("two"))
        eventually(lambda: latest() == ["two"])
        follower.kill()
        server.shutdown()
    rda.run_ruleset("set")
    assert (
        set(column("id", rda.ReadStream("out", "-"))) == {json.loads(line)["id"] for line in batched()} == set(ledger)
    )
    assert all(name in exported[-1] for name in (b"eqr.matched", b"eqr.sent", b"eqr.lag", b"kept"))


def test_eqr_test_reads_records_as_a_run_does():
    Path("all.eqr").write_text(f"DUMMY.DEST[]{ALL}")
    Path("in.jsonl.gz").write_bytes(gzip.compress('{"a": "é"}\r\rnoise\r'.encode("utf-16")))
    result = command("eqr", "test", "all.eqr", "in.jsonl.gz")
    assert (result.returncode, result.stdout) == (1, '{"a": "é"}\n')
    assert result.stderr == "in.jsonl.gz:3: the record is not JSON.\n"
    assert "one JSON list" in command("eqr", "test", "all.eqr", "-", input='[\n{"a": 1}\n]').stderr


@pytest.mark.parametrize(("text", "message"), [("[]", "a JSON object"), ('{"RuleBucket": 1}', "rulebucket must be")])
def test_a_config_of_the_wrong_shape_is_named(text, message):
    Path("config.json").write_text(text)
    with pytest.raises(rda.RdaError, match=f"^config.json.*{message}"):
        rda.run_ruleset("set", "config.json")
