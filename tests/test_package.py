import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from support import ROOT


def run(*command):
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.timeout(900)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_main_job_runs_when_installed_outside_the_checkout(source):
    shutil.copytree(ROOT / "beam_rda", "copy/beam_rda", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "setup.py", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, "copy")
    if source == "wheel":
        run(sys.executable, "-m", "build", "--outdir", "dist", "copy")
        [requirement] = Path("dist").glob("*.whl")
    else:
        for arguments in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "test"],
        ):
            run("git", "-C", "copy", *arguments)
        requirement = f"git+{Path('copy').absolute().as_uri()}"
    run(sys.executable, "-m", "venv", "--without-pip", "fresh")
    run(sys.executable, "-m", "pip", "--python", "fresh/bin/python", "install", "--no-compile", requirement)
    shutil.rmtree("copy")
    assert list(Path("fresh").glob("lib/*/site-packages/beam_rda/public.pyi"))
    shutil.copytree(ROOT / "pipelines/sample", ".", dirs_exist_ok=True)
    params = ["-pinput=access.log", "-poutput=out.parquet", "-psites=sites.csv", "-pstatuses=statuses.csv"]
    assert "█" in run(
        "fresh/bin/python", "-m", "beam_rda", "run", shutil.copy(ROOT / "pipelines/access_logs.rda", "."), *params
    )
    lines = {
        line for line in Path("access.log").read_text().splitlines() if line.endswith('"') and '"HEAD ' not in line
    }
    assert pl.read_parquet("out.parquet").height == len(lines)
    shutil.rmtree("fresh")
