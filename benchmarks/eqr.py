"""Routing nested JSON records of about 1 kB by 1, 10 and 100 rules, from a file to gzipped JSON Lines."""

import argparse
import gzip
import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.eqr_peers import KINDS, constants
from benchmarks.measuring import SCRATCH, agree, python, warm
from benchmarks.page import record

FOLDER = SCRATCH / "eqr"


def records(count: int) -> Path:
    path, chance, step = SCRATCH / f"nested-{count}.jsonl", np.random.default_rng(1), 100_000

    def number(limit: int) -> pl.Expr:
        return pl.lit(pl.Series(chance.integers(limit, size=step)))

    def text(form: str, limit: int = 10**12) -> pl.Expr:
        return pl.format(form, number(limit))

    def process() -> pl.Expr:
        hashes = pl.struct(
            md5=text("9e107d9d372bb6826bd8{}"), sha256=text("e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495{}")
        )
        paths = {
            "path": text("C:\\Windows\\System32\\tool{}.exe", 500),
            "command": text('tool.exe /run "job {}" /quiet'),
        }
        return pl.struct(
            pid=number(65536),
            **paths,
            hashes=hashes,
            signed=number(2) == 1,
            started=text("2026-03-01T10:00:00.{}Z", 999),
        )

    if not path.exists():
        SCRATCH.mkdir(exist_ok=True)
        with path.open("wb") as file:
            for first in range(0, count, step):
                pl.select(
                    id=pl.int_range(first, first + step),
                    type=pl.lit(pl.Series(KINDS)).gather(number(5)),
                    device=pl.struct(
                        host=text("host{}", 5000), os=text("Windows 11 build {}", 30000), group=text("group{}", 40)
                    ),
                    actor=pl.struct(
                        name=text("user{}", 100), sid=text("S-1-5-21-3623811015-{}-1013"), admin=number(9) == 1
                    ),
                    process=process(),
                    parent=process(),
                    net=pl.struct(
                        port=number(200), remote=text("203.0.113.{}", 255), sent=number(10**6), received=number(10**6)
                    ),
                    risk=pl.struct(
                        score=number(100),
                        ratio=number(1000) / 1000,
                        tags=pl.concat_list(text("tag{}", 50) for _ in range(5)),
                    ),
                    note=text("observed by the sensor while it scanned the endpoint, in sweep {}"),
                ).write_ndjson(file)
    return path


def ruleset(source: Path, count: int) -> Path:
    (FOLDER / "source.eqr").write_text(f"CONSUME.FILE[{source}]({{}}, {{}})")
    for number, (kind, score, user) in enumerate(map(constants, range(count))):
        (FOLDER / f"{number}.eqr").write_text(
            f"FILE.BATCH[{FOLDER}/ours/{number}]({{JSON(type) == {kind}; JSON(risk.score) > {score};"
            f" JSON(actor.name) == {user} OR JSON(net.port) == {number}}},"
            " {SEND[JSON(id); JSON(device.host) AS host; JSON(process.path) AS path]})"
        )
    rules = [{"Rule": f"{number}.eqr"} for number in range(count)]
    (FOLDER / "set").write_text(json.dumps({"RuleName": "a", "RecordGenerator": "source.eqr", "RecordRules": rules}))
    return FOLDER / "set"


def answer(pattern: str, count: int) -> list[list[bytes]]:
    files = (FOLDER.glob(pattern.format(number)) for number in range(count))
    return [sorted(line for path in some for line in gzip.decompress(path.read_bytes()).splitlines()) for some in files]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=2_000_000)
    parser.add_argument("--rules", type=int, action="append")
    given = parser.parse_args()
    source = records(given.records)
    for count in given.rules or (1, 10, 100):
        shutil.rmtree(FOLDER, ignore_errors=True)
        (FOLDER / "theirs").mkdir(parents=True)
        mine = python("-m", "beam_rda", "eqr", "run", ruleset(warm(source), count), f"--workspace={FOLDER}")
        others = {}
        for peer, name in {"python": "a Python loop", "duckdb": "DuckDB"}.items():
            others[name] = python("benchmarks/eqr_peers.py", peer, source, FOLDER / "theirs", count)
            agree(answer("ours/{}/*/*/*.gz", count), answer("theirs/{}.jsonl.gz", count))
        record("eqr", f"EQR, {count} rule{'s' * (count > 1)}", mine, **others)
