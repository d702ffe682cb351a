"""The parse job and the main job, from the command line to Parquet, beside chDB, DuckDB and plain Beam."""

import argparse
import re
from pathlib import Path

from benchmarks.inputs import access_log
from benchmarks.measuring import SCRATCH, Measure, agree, fingerprint, python, warm
from benchmarks.page import record

OURS, THEIRS = SCRATCH / "ours", SCRATCH / "theirs.parquet"
_PEERS = {"chdb": "chDB", "duckdb": "DuckDB", "beam": "plain Beam"}
_PIPELINES = {"parse": "benchmarks/parse.rda", "main": "pipelines/access_logs.rda"}


def ours(job: str, log: Path | str, runs: int = 1, *options: str, output: Path | str = OURS) -> Measure:
    params = {
        "input": log,
        "output": f"{output}/",
        "sites": "pipelines/sample/sites.csv",
        "statuses": "pipelines/sample/statuses.csv",
    }
    return python(
        "-m",
        "beam_rda",
        "run",
        _PIPELINES[job],
        *(f"-p{name}={value}" for name, value in params.items()),
        *options,
        runs=runs,
    )


def side_by_side(job: str, lines: int, peers: list[str], runs: int) -> None:
    log = warm(access_log(lines))
    mine = ours(job, log, runs)
    answer = fingerprint(OURS), re.findall(r"Z +(\d+)", mine.output)
    others = {}
    for peer in peers:
        others[_PEERS[peer]] = other = python("benchmarks/job_peers.py", peer, job, log, THEIRS, runs=runs)
        agree(answer, (fingerprint(THEIRS), other.output.split()[:200]))
    record("jobs", f"The {job} job, {lines:,} lines", mine, **others)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=10_000_000)
    parser.add_argument("--runs", type=int, default=1, help="take the fastest of so many")
    parser.add_argument("--only", choices=["parse", "beam", "main", "small"], action="append")
    given = parser.parse_args()
    wanted = given.only or ["parse", "main", "small"]
    if {"parse", "beam"} & set(wanted):
        side_by_side(
            "parse", given.lines, ["chdb", "duckdb"] * ("parse" in wanted) + ["beam"] * ("beam" in wanted), given.runs
        )
    if "main" in wanted:
        side_by_side("main", given.lines, ["chdb", "duckdb"], given.runs)
    if "small" in wanted:
        empty, log = python("benchmarks/job_peers.py", "beam", "empty", "", "", runs=5), access_log(10_000)
        script = python("-m", "pipelines.access_logs", "--input", log, "--output", f"{OURS}/", runs=5)
        record("jobs", "An empty Beam pipeline", empty)
        for name, measure in {
            "parse job": ours("parse", log, 5),
            "main job": ours("main", log, 5),
            "main job in Python": script,
        }.items():
            record("jobs", f"The {name}, 10,000 lines", measure)


if __name__ == "__main__":
    main()
