"""Short ways to run bots, for the tests."""

import re
import shutil
import time
from contextlib import suppress
from pathlib import Path

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from commands import command as command

import beam_rda as rda
from beam_rda.bots.edges import Table
from beam_rda.core.bot import Bot
from beam_rda.launch.options import Options
from beam_rda.launch.plan import Plan
from beam_rda.launch.running import Launch
from beam_rda.values.frames import stack
from beam_rda.values.python import records_of

ROOT = Path(__file__).resolve().parents[1]


def launched(source, *bots, batch_bytes=None, workers=2, params=None, rejects=None):
    """The final frames and the counts of a list of rows or a source through bots, or of pipeline text."""
    options = [f"--direct_num_workers={workers}", *[f"--rda_batch_bytes={batch_bytes}"] * bool(batch_bytes)]
    first = source if isinstance(source, Bot | str | Path) else Table(source)
    with Launch(Plan.of(first, *bots, params=params), options) as launch:
        counts = launch.go(rejects, show=True).counts
        launch.commit()
        return list(launch.frames()), counts


def frame(*steps, **settings):
    return stack(launched(*steps, **settings)[0])


def rows(*steps, **settings):
    return records_of(frame(*steps, **settings))


def column(name, *steps, **settings):
    return [row[name] for row in rows(*steps, **settings)]


def pipeline(*flags):
    """An ordinary Beam pipeline, as a user would make it, but for options that are quicker to look at."""
    return beam.Pipeline(FnApiRunner(), Options(list(flags)))


def stream_pipeline(*flags):
    return beam.Pipeline("BundleBasedDirectRunner", PipelineOptions(["--streaming", *flags]))


def prepare(text, workspace=".rda"):
    """Examples that use up a stream, or the like, each start from the same workspace."""
    shutil.rmtree(workspace, ignore_errors=True)
    for file, word in (("prepare.rda", "(?<!table) = 'events'"), ("prepare-hub.rda", "table = 'events'")):
        if re.search(word, text):
            rda.run(file, params={"workspace": workspace}, workspace=workspace)


def eventually(check, seconds=60):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(rda.RdaError):
            if check():
                return
        time.sleep(0.2)
    raise AssertionError(Path("log").read_text()[-3000:] if Path("log").exists() else "It never came true.")
