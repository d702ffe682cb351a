"""Timing whole processes, and comparing what they wrote."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import duckdb
import psutil

ROOT = Path(__file__).resolve().parents[1]
SCRATCH = Path(tempfile.gettempdir(), "beam_rda_benchmarks")


class Measure(NamedTuple):
    seconds: float
    gigabytes: float
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.gigabytes:.2f} GB"


def python(*arguments: object, runs: int = 1) -> Measure:
    """The fastest run of a Python process. Its memory is the peak of its own and its children's, taken together."""
    return min(_once([sys.executable, *map(str, arguments)]) for _ in range(runs))


def _once(command: list[str]) -> Measure:
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        started, peak, family = time.perf_counter(), 0, []
        process = psutil.Popen(command, stdout=output, stderr=errors, cwd=ROOT)
        for tick in range(10**9):
            try:
                family = family if tick % 50 else [process, *process.children(recursive=True)]
                peak = max(peak, sum(each.memory_info().rss for each in family)) if tick % 4 == 0 else peak
            except psutil.Error:
                family = [process]
            if process.poll() is not None:
                break
            time.sleep(0.01)
        seconds = time.perf_counter() - started
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            raise subprocess.SubprocessError(f"{' '.join(command)}\n{errors.read()[-2000:]}")
        return Measure(seconds, peak / 1e9, output.read())


def warm(path: Path) -> Path:
    """Or else the side that runs first would be the only one to wait for the disk."""
    with path.open("rb") as file:
        while file.read(1 << 24):
            pass
    return path


def fingerprint(path: Path) -> tuple[object, ...]:
    """Of a Parquet file or folder: its columns, its count of rows and a sum of their hashes, whatever their order."""
    table = duckdb.read_parquet(f"{path}/*.parquet" if path.is_dir() else str(path))
    kinds = dict(sorted(zip(table.columns, map(str, table.types), strict=True)))

    def spelt(name: str, kind: str) -> str:
        if "TIMESTAMP" in kind:
            return f'epoch_ms("{name}")::VARCHAR'
        is_number = kind.endswith(("INT", "INTEGER", "DOUBLE"))
        return f'round("{name}"::DOUBLE, 4)::VARCHAR' if is_number else f'"{name}"::VARCHAR'

    row = ", ".join(spelt(name, kind) for name, kind in kinds.items())
    return (*kinds, *table.aggregate(f"count(*), sum(hash({row}))").fetchall()[0])


def agree(*answers: object) -> None:
    if any(answer != answers[0] for answer in answers):
        raise SystemExit("The answers differ:\n" + "\n".join(str(answer)[:500] for answer in answers))
