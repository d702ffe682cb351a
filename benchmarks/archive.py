"""Writing an archive of log events, extracting all of it, and extracting one hour of a year."""

import argparse
import dataclasses
import os
import shutil
from pathlib import Path

import duckdb

from beam_rda.archive import care
from beam_rda.archive.catalog import Change
from beam_rda.archive.places import catalog_at
from benchmarks.inputs import log_events
from benchmarks.measuring import SCRATCH, Measure, agree, python, warm
from benchmarks.page import record

FOLDER = SCRATCH / "archive"
PLACE = "--destination", FOLDER, "--pool", "pool", "--topic"
COLUMNS = "time, clientip, status, bytes, request, referrer, agent"
DAY = 86_400_000_000


def ours(*arguments: object, runs: int = 1) -> Measure:
    return python("-m", "beam_rda", "archive", *arguments, "--workspace", FOLDER / "space", runs=runs)


def peer(*arguments: object) -> Measure:
    return python("benchmarks/archive_peers.py", *arguments)


def content(files: object) -> object:
    types = ", ".join(
        f"{name}: '{'BIGINT' if name in ('status', 'bytes') else 'VARCHAR'}'" for name in COLUMNS.split(", ")
    )
    source = f"'{files}'" if str(files).endswith("parquet") else f"read_ndjson('{files}', columns={{{types}}})"
    return duckdb.sql(f"SELECT count(*), sum(hash({COLUMNS})) FROM {source}").fetchall()


def write(lines: int, with_beam: bool) -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    log = warm(log_events(lines))
    mine = ours("write", "--input", log, *PLACE, "web", "--timestamp", "time")
    size = sum(path.stat().st_size for path in (FOLDER / "pool").rglob("*") if path.is_file())
    target = FOLDER / ("theirs" if with_beam else "theirs.gz")
    other = peer("beam" if with_beam else "gzip", log, target)
    agree(content(f"{FOLDER}/pool/**/*.parquet"), content(f"{target}/output*" if with_beam else target))
    record("archive", f"Archive {lines:,} events", mine, **{"plain Beam" if with_beam else "gzip -6": other})
    print(f"Stored: {size / 1e6:.0f} MB" + ("" if with_beam else f", gzip {target.stat().st_size / 1e6:.0f} MB"))


def extract() -> None:
    for name in ("out/", "out.parquet", "out.jsonl"):
        mine = ours("extract", *PLACE, "web", "--undated", "include", "--output", f"{FOLDER}/{name}")
        other = peer("duckdb", FOLDER / "pool", f"{FOLDER}/theirs-{name}")
        agree(*(content(f"{FOLDER}/{each}" + "*.parquet" * name.endswith("/")) for each in (name, f"theirs-{name}")))
        record("archive", f"Extract to {name}", mine, DuckDB=other)


def one_hour() -> None:
    """One day of 288 objects is written. The rest of the year is links to them, under entries for other days."""
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(parents=True)
    (log := FOLDER / "day.csv").write_text("t,n\n" + "".join(f"{1767225600 + n},{n}\n" for n in range(86_400)))
    for topic in ("day", "year"):
        ours("write", "--input", log, *PLACE, topic, "--timestamp", "t", "--window", "5m")
    catalog, copies = catalog_at(str(FOLDER), "pool", "year"), []
    for entry in care.everything(catalog):
        for days in (days for days in range(-182, 183) if days):
            times = {name: getattr(entry, name) + days * DAY for name in ("window", "first", "last")}
            copies.append(dataclasses.replace(entry, path=f"{days}/{entry.path}", **times))
            Path(catalog.root, copies[-1].path).parent.mkdir(parents=True, exist_ok=True)
            os.link(f"{catalog.root}/{entry.path}", f"{catalog.root}/{copies[-1].path}")
    catalog.commit(Change("", copies))
    hour = "--from", "2026-01-01 10:00", "--to", "2026-01-01 10:59:59"
    found = [
        ours("extract", *PLACE, topic, *hour, "--output", FOLDER / f"{topic}-hour.csv", runs=3)
        for topic in ("day", "year")
    ]
    agree(*((FOLDER / f"{topic}-hour.csv").read_text() for topic in ("day", "year")))
    for objects, measure in zip((288, len(copies) + 288), found, strict=True):
        record("archive", f"Extract one hour of {objects:,} objects", measure)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=10_000_000)
    parser.add_argument("--only", choices=["write", "extract", "beam", "hour"], action="append")
    given = parser.parse_args()
    cases = {
        "write": lambda: write(given.lines, with_beam=False),
        "extract": extract,
        "beam": lambda: write(given.lines, with_beam=True),
        "hour": one_hour,
    }
    for name in given.only or cases:
        cases[name]()
