"""Through Beam's own YAML launcher."""

import json
import re
import runpy
import shutil
from pathlib import Path

import polars as pl
import pytest
import yaml
from apache_beam.yaml import main
from support import ROOT, column, rows

import beam_rda as rda
from beam_rda import beam_yaml
from beam_rda.core import registry
from beam_rda.launch import catalogue

MASKING, BESIDE_BEAM, COMMITTING = re.findall(r"(?ms)^```yaml\n(.*?)^```", (ROOT / "docs/beam-yaml.md").read_text())


@pytest.fixture(autouse=True)
def files(in_a_scratch_folder):
    shutil.copy(ROOT / "transforms/provider.yaml", ".")
    shutil.copy(ROOT / "pipelines/sample/access.log", ".")


def launch(text):
    Path("pipeline.yaml").write_text(text)
    main.run(["--yaml_pipeline_file=pipeline.yaml", "--runner=FnApiRunner"])


def graph(*transforms, kind="chain"):
    spec = {"providers": [{"include": "provider.yaml"}], "pipeline": {"type": kind, "transforms": list(transforms)}}
    launch(yaml.safe_dump(spec, sort_keys=False))


def step(kind, name=None, input=None, /, **config):
    return {"type": kind, "config": config} | ({"name": name} if name else {}) | ({"input": input} if input else {})


def written(prefix):
    return [json.loads(line) for path in Path().glob(f"{prefix}-*") for line in path.read_text().splitlines()]


def test_bots_give_what_they_give_in_python_with_order_and_masking_intact():
    launch(MASKING)
    steps = rda.Grok(pattern="%{COMBINEDAPACHELOG}"), rda.Filter("response >= 400"), rda.Mask("clientip", 3)
    expected = rows(rda.LoadFile("access.log"), *steps)
    assert expected
    assert pl.read_parquet("errors.parquet").to_dicts() == expected


def test_between_beams_own_transforms_with_an_error_output():
    launch(BESIDE_BEAM)
    assert written("worst.json") == [{"host": "web1", "status": 503}]
    [bad] = written("bad.json")
    assert json.loads(bad["element"]) == {"line": "web2 many", "host": "web2", "status": "many"}
    assert (bad["column"], bad["msg"]) == ("status", "the value is not a whole number of 64 bits")


def test_a_position_moves_with_commit_and_only_then():
    count = len(Path("access.log").read_text().splitlines())
    unread = rda.LoadFile("access.log", new_only=True, group="nightly")
    launch(COMMITTING.replace("- type: RdaCommit", ""))
    assert len(rda.collect(unread, limit=1000)) == count
    launch(COMMITTING)
    assert rows(unread) == []
    assert len(rows(rda.LoadFile("lines/"))) == count


def test_errors_name_their_line_and_go_on_to_other_bots():
    Path("in.csv").write_text("n\n1\none\n")
    graph(
        step("RdaLoadFile", "Read", filename="in.csv"),
        step("RdaToType", "Typed", "Read", columns="n", type="int", error_handling={"output": "bad"}),
        step("RdaEval", "Twice", "Typed", twice="n * 2"),
        step("RdaToRows", "Rows", "Twice"),
        step("Filter", "Kept", "Rows", language="python", keep={"callable": "lambda row: row.twice == 2"}),
        step("RdaSaveFile", "Good", "Kept", filename="good.jsonl"),
        step("RdaSaveFile", "Bad", "Typed.bad", filename="bad.jsonl"),
        kind="composite",
    )
    assert rows(rda.LoadFile("good.jsonl")) == [{"n": 1, "twice": 2}]
    [bad] = rows(rda.LoadFile("bad.jsonl"))
    assert (Path(bad["source"]).name, bad["line"], bad["element"]) == ("in.csv", 3, '{"n":"one"}')


@pytest.mark.parametrize(("more", "element"), [({}, None), ({"rows": True}, '{"n":"one"}')])
def test_an_error_row_does_not_show_what_a_later_step_would_mask(more, element):
    Path("in.csv").write_text("n\n1\none\n")
    graph(
        step("RdaLoadFile", "Read", filename="in.csv"),
        step("RdaToType", "Typed", "Read", columns="n", type="int", error_handling={"output": "bad", **more}),
        step("RdaSaveFile", "Bad", "Typed.bad", filename="bad.jsonl"),
        step("RdaMask", "Masked", "Typed", columns="n"),
        kind="composite",
    )
    assert [(bad["line"], bad["element"]) for bad in rows(rda.LoadFile("bad.jsonl"))] == [(3, element)]


def test_a_dictionary_may_be_another_input_and_batches_may_be_flattened():
    graph(
        step("Create", "Hosts", elements=[{"host": "a", "site": "Oslo"}]),
        step("Create", "Events", elements=[{"host": "a"}]),
        step("RdaEnrich", "Rich", {"input": "Events", "dict": "Hosts"}, src_key_cols="host", enrich_cols=["site"]),
        step("RdaEval", "Other", "Events", n="1"),
        step("Flatten", "Both", ["Rich", "Other"]),
        step("RdaSaveFile", "Save", "Both", filename="out.jsonl"),
        kind="composite",
    )
    assert sorted(column("site", rda.LoadFile("out.jsonl")), key=str) == [None, "Oslo"]


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([step("RdaMask", colums="a")], r"at line \d+: dm:mask has no parameter 'colums'. Did you mean 'columns'"),
        ([step("RdaToRows", schema={"a.b": "int"})], "cannot be named 'a.b'"),
        ([step("RdaToRows", schema={"stats": "int"})], "no column 'stats'. Did you mean 'status'"),
        ([step("RdaEval", a="1 / status")], "division by zero"),
        ([step("RdaReadStream", name="events")], "Give group"),
        ([step("RdaLoadFile", filename="access.log", new_only=True)], "Give group"),
        ([step("RdaCommit")], "comes after a stream or a new_only source"),
        (
            [
                step("RdaLoadFile", filename="access.log", new_only=True, group="g"),
                step("RdaSaveFile", filename="a/"),
                step("RdaCommit"),
                step("RdaSaveFile", filename="b/"),
            ],
            "must come after every sink",
        ),
    ],
)
def test_mistakes(steps, message):
    with pytest.raises(Exception, match=message):
        graph(step("Create", elements=[{"status": 0}]), *steps)


def test_the_provider_has_every_bot():
    [provider] = yaml.safe_load(Path("provider.yaml").read_text())
    offered = {beam_yaml.kinds()[name] for name in provider["transforms"]}
    assert offered >= {bot for bot in catalogue.usable(registry.every()) if registry.is_built_in(bot)} >= {rda.Melt}
    assert not [bot for bot in offered if getattr(bot, "text_name", "").startswith(("c:", "exec:"))]


def test_the_provider_and_the_type_stub_are_not_stale():
    """If they are, run python transforms/generate.py."""
    for name, text in runpy.run_path(str(ROOT / "transforms/generate.py"))["declarations"]().items():
        assert (ROOT / "transforms" / name).read_text() == text
