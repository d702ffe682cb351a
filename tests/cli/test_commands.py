import json
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import ROOT, column, command, frame

import beam_rda as rda


@pytest.fixture
def job():
    Path("in.csv").write_text("n,note\n1,a\x1b[2J\nsecret,b\n3,c\n")
    Path("job.rda").write_text("@files:loadfile filename = '$input'\n--> @dm:to-type columns = n & type = int\n")
    return "run", "job.rda", "-p", "input=in.csv"


def test_a_row_error_is_a_few_lines_that_name_the_place(job):
    result = command(*job)
    assert (result.returncode, result.stdout) == (1, "")
    first, second = result.stderr.splitlines()
    assert (
        first
        == f"Step 2 dm:to-type: {Path('in.csv').absolute()}:3: column 'n': the value is not a whole number of 64 bits."
    )
    assert "--rejects PATH" in second
    assert "Traceback" in command(*job, "--traceback").stderr


def test_print_rejects_and_summary(job):
    result = command(*job, "--rejects", "bad.jsonl", "--print", "jsonl")
    assert [json.loads(line)["n"] for line in result.stdout.splitlines()] == [1, 3]
    assert json.loads(Path("bad.jsonl").read_text())["row"] == {"n": "secret", "note": "b"}
    assert result.stderr.splitlines()[4].split() == ["2", "dm:to-type", "3", "0", "2", "0", "1"]
    assert (
        command(*job, "--rejects", "bad.csv", "--print", "csv", "--runner", "DirectRunner").stdout
        == "n,note\n1,a\x1b[2J\n3,c\n"
    )


def test_a_pipeline_with_no_sink_shows_a_preview_that_cannot_drive_the_terminal(job):
    assert command(*job, "--rejects", "bad.jsonl").stdout == "n  note\n─  ────────\n1  a\\x1b[2J\n3  c\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--rejcts", "x"], "Did you mean '--rejects'"),
        (["--direct_num_worker=2"], "--direct_num_workers"),
        (["--runner", "Nope"], "Nope"),
    ],
)
def test_a_misspelt_option_is_refused(job, arguments, message):
    result = command(*job, *arguments)
    assert result.returncode == 1
    assert message in result.stderr


def test_check_looks_for_files_and_runs_nothing():
    Path("job.rda").write_text(
        "@files:loadfile filename = 'in.csv'\n--> @dm:save name = a\n--> @dm:recall name = a\n--> @dm:recall name = b"
    )
    failed = command("check", "job.rda")
    assert (failed.returncode, [line[:12] for line in failed.stderr.splitlines()[::3]]) == (
        1,
        ["job.rda:1:1:", "job.rda:4:5:"],
    )
    Path("job.rda").write_text("@dm:empty --> @dm:save name = a")
    assert command("check", "job.rda").returncode == 0
    assert [path.name for path in Path().iterdir()] == ["job.rda"]


def test_bots():
    assert "@dm:enrich-using-ip-cidr" in command("bots").stdout
    shown = command("bots", "mask").stdout
    assert all(part in shown for part in ("beam_rda.Mask", "pos  ", "@dm:mask  columns = 'ip'"))
    unknown = command("bots", "dm:msk")
    assert unknown.returncode == 1
    assert unknown.stderr.startswith("There is no bot 'dm:msk'. Did you mean 'dm:mask'")


def test_help_does_not_import_beam():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "beam_rda", "--help"], capture_output=True, text=True
    )
    assert "check" in result.stdout
    assert "apache_beam" not in result.stderr


@pytest.mark.parametrize("output", ["out/", "out.csv", "out.parquet"])
def test_a_disk_that_refuses_more_leaves_nothing_half_written(output):
    """The limit on a file's size makes writes fail as a full disk does."""
    Path("in.log").write_text("".join(f"{n * 2654435761 % 2**32}\n" for n in range(50_000)))
    Path("job.rda").write_text(f"@files:loadfile filename = in.log --> @files:savefile filename = '{output}'")
    result = command("run", "job.rda", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)))
    assert result.returncode == 1
    assert f"{output}: cannot write: File too large" in result.stderr
    assert sorted(path.name for path in Path().iterdir()) == ["in.log", "job.rda"]


def test_ctrl_c_leaves_nothing_half_written():
    Path("in.log").write_text("a line of a log\n" * 3_000_000)
    Path("job.rda").write_text(
        "@files:loadfile filename = in.log --> @dm:eval x = 'raw.title()' --> @files:savefile filename = 'out/'"
    )
    with subprocess.Popen(
        [sys.executable, "-m", "beam_rda", "run", "job.rda", "--rda_batch_bytes=50000"],
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        while process.poll() is None and not any(Path().glob(".out*/*")):
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        assert (process.stderr.read(), process.wait()) == ("Interrupted.\n", 130)
    assert sorted(path.name for path in Path().iterdir()) == ["in.log", "job.rda"]


def test_the_main_job_is_the_same_as_text_and_as_python_on_the_real_log(shared_data):
    log, sample = shared_data / "access-log/access.log", ROOT / "pipelines/sample"
    params = {"input": log, "output": "text/", "sites": sample / "sites.csv", "statuses": sample / "statuses.csv"}
    as_text = command(
        "run", ROOT / "pipelines/access_logs.rda", *(f"-p{name}={value}" for name, value in params.items())
    )
    arguments = ["-m", "pipelines.access_logs", "--input", log, "--output", Path("python.parquet").absolute()]
    as_python = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, cwd=ROOT)
    assert as_text.stdout == as_python.stdout
    assert "█" in as_text.stdout
    assert "unmatched 1" in as_text.stderr
    table = frame(rda.LoadFile("text/"), rda.VerifyChecksum())
    assert table.equals(frame(rda.LoadFile("python.parquet")))
    lines = {line for line in log.read_text().splitlines() if line.endswith('"') and '"HEAD ' not in line}
    assert table.height == len(lines) == sum(column("count", rda.LoadFile("text/"), rda.Hist("timestamp", "1h")))
    assert set(table["clientip"].str.strip_chars_end("*")) == {"198"}


def test_the_report_of_a_command_that_fails_reaches_a_pipe():
    buffered = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    result = command("grok", "%{INT}", "-", "--limit", "0", input="x\n", env=buffered)
    assert (result.returncode, result.stdout) == (1, "0 of 1 lines match.\n")


def test_every_command_takes_traceback():
    assert "Traceback" in command("datasets", "show", "nope", "--traceback").stderr


def test_a_run_that_is_not_known_is_an_error(monkeypatch):
    monkeypatch.delenv("RDA_SYSTEM_STREAMS", raising=False)
    rda.run("@dm:empty")
    assert command("runs", "nope").stderr == "No run 'nope' has been recorded here.\n"
