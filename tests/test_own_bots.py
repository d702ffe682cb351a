"""The bot of docs/own-bots.md, in a package that offers it by entry point."""

import re
import subprocess
import sys
import tomllib
from functools import cache
from pathlib import Path

import apache_beam as beam
import pytest
from apache_beam.internal import pickler
from apache_beam.internal.cloudpickle import cloudpickle
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.yaml import main
from support import ROOT, column
from typer.testing import CliRunner

import beam_rda as rda
from beam_rda.cli import app
from beam_rda.core import registry

PAGE = (ROOT / "docs/own-bots.md").read_text()
CODE, PROJECT = (re.search(rf"(?ms)^```{language}\n(.*?)^```", PAGE)[1] for language in ("python", "toml"))
TEXT = "@dm:empty --> @dm:addrow a = x --> @my:shout column = a"


@pytest.fixture(autouse=True)
def install(in_a_scratch_folder, monkeypatch):
    """Lays a module out as pip would."""

    def installed(module, code):
        [group] = tomllib.loads(PROJECT)["project"]["entry-points"]
        Path(f"site/{module}-1.0.dist-info").mkdir(parents=True)
        Path(f"site/{module}-1.0.dist-info/METADATA").write_text(f"Name: {module}\nVersion: 1.0\n")
        Path(f"site/{module}-1.0.dist-info/entry_points.txt").write_text(f"[{group}]\n{module} = {module}\n")
        Path(f"site/{module}.py").write_text(code)
        monkeypatch.syspath_prepend(Path("site").absolute())

    assert rda.Mask
    monkeypatch.setattr(registry, "_BOTS", {name: bot for name, bot in registry._BOTS.items() if name[:3] != "my:"})
    for name in ("_entry_points", "_load_installed"):
        monkeypatch.setattr(registry, name, cache(getattr(registry, name).__wrapped__))
    installed("my_bots", f"from __future__ import annotations\n{CODE}")
    yield installed
    sys.modules.pop("my_bots", None)


def cli(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


def test_it_is_in_text_and_in_check():
    assert column("a", TEXT) == ["X"]
    Path("wrong.rda").write_text(TEXT.replace("column", "colum"))
    with pytest.raises(rda.PipelineError, match="my:shout has no parameter 'colum'. Did you mean 'column'"):
        cli("check", "wrong.rda")


def test_it_is_listed():
    assert re.search(r"@my:shout +Put a column in capitals", cli("bots"))
    assert cli("bots", "shout").startswith("@my:shout, in Python my_bots.Shout\n")


def test_it_is_in_beam_yaml():
    Path("provider.yaml").write_text(cli("bots", "--provider"))
    Path("pipeline.yaml").write_text("""
        providers: [{include: provider.yaml}]
        pipeline:
          type: chain
          transforms:
            - {type: Create, config: {elements: [{a: x}]}}
            - {type: RdaMyShout, config: {column: a}}
            - {type: RdaSaveFile, config: {filename: out.csv}}
    """)
    main.run(["--yaml_pipeline_file=pipeline.yaml", "--runner=FnApiRunner"])
    assert Path("out.csv").read_text() == "a\nX\n"


def test_it_reaches_workers_that_have_not_installed_it():
    bot = registry.find("my:shout")("a")
    cluster = beam.Pipeline("PortableRunner", PipelineOptions(["--environment_type=DOCKER"]))
    cluster | rda.Empty() | bot
    Path("bot").write_bytes(pickler.dumps(bot))
    cloudpickle.unregister_pickle_by_value(sys.modules["my_bots"])
    worker = (
        "import beam_rda as rda; from apache_beam.internal import pickler; "
        "print(rda.collect([{'a': 'x'}], pickler.loads(open('bot', 'rb').read())).a[0])"
    )
    assert subprocess.run([sys.executable, "-c", worker], capture_output=True, text=True).stdout == "X\n"


def test_a_package_that_takes_a_name_or_is_broken_stops_only_its_own_pipelines(install, caplog):
    install("rival", CODE.replace("my:shout", "dm:mask"))
    assert column("a", f"{TEXT} --> @dm:mask columns = a") == ["*"]
    assert "rival could not be loaded: ParameterError: dm:mask is already the name of" in caplog.text
    with pytest.raises(rda.PipelineError, match="There is no bot 'my:whisper'.* rival could not be loaded"):
        column("a", "@dm:empty --> @my:whisper")
