"""Loading an Iceberg table beside dlt, and the web page's search beside DuckDB."""

import argparse
import datetime as dt
import json
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import urlopen

import duckdb
import polars as pl
from playwright.sync_api import sync_playwright

from benchmarks.inputs import log_events
from benchmarks.measuring import SCRATCH, agree, python, warm
from benchmarks.page import record

FOLDER = SCRATCH / "hub"
COLUMNS = "epoch_us(time), clientip, status, bytes, request, referrer, agent"
FIRST_DAY = dt.datetime(2026, 1, 1, tzinfo=dt.UTC)
FILTERS = {
    "a number": ([["status", "is at least", "500"]], "status >= 500"),
    "text": ([["request", "contains", "kettle/tea"]], "contains(request, 'kettle/tea')"),
}


def as_parquet(lines: int) -> Path:
    path = SCRATCH / f"log-events-{lines}.parquet"
    if not path.exists():
        rows = pl.scan_ndjson(log_events(lines)).with_columns(pl.col("time").str.to_datetime(time_zone="UTC"))
        rows.sink_parquet(path)
    return path


def load(source: Path) -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    given = "--input", warm(source), "--partition-by", "day(time)", "--workspace", FOLDER / "ours"
    ours = python("-m", "beam_rda", "hub", "load", "web", *given)
    theirs = python("benchmarks/hub_peers.py", source, FOLDER / "dlt")
    tables = (f"read_parquet('{FOLDER}/{side}/**/*.parquet')" for side in ("ours", "dlt/lake"))
    agree(*(duckdb.sql(f"SELECT count(*), sum(hash({COLUMNS})) FROM {table}").fetchall() for table in tables))
    record("hub", f"Load {source.suffix[1:]} into Iceberg", ours, dlt=theirs)


def large_table(days: int, per_day: int) -> Path:
    """The same rows on every day, spread over its hours."""
    space, day = SCRATCH / f"hub-{days}x{per_day}", pl.read_parquet(as_parquet(per_day))
    within = pl.int_range(per_day) * (86_400_000_000 // per_day)
    for first in range(0, days * (not (space / "done").exists()), 10):
        shutil.rmtree(FOLDER, ignore_errors=True)
        FOLDER.mkdir()
        for number in range(first, min(first + 10, days)):
            start = FIRST_DAY + dt.timedelta(number)
            day.with_columns(time=start + pl.duration(microseconds=within)).write_parquet(FOLDER / f"{number}.parquet")
        given = "--input", FOLDER, "--partition-by", "day(time)", "--workspace", space
        python("-m", "beam_rda", "hub", "load", "web", *given)
    (space / "done").touch()
    return space


def timed(work: Callable[[dt.datetime], object], days: range) -> tuple[float, list[object]]:
    """The median over days that neither side has asked for yet."""
    seconds, answers = [], []
    for day in days:
        started = time.perf_counter()
        answers.append(work(FIRST_DAY + dt.timedelta(day)))
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds), answers


def search(days: int, per_day: int) -> None:
    space = large_table(days, per_day)
    command = [sys.executable, "-m", "beam_rda", "hub", "serve", "--port", "0", "--workspace", space]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[-1]
            for at, name in enumerate(FILTERS):
                compare(url, space, name, range(at, days, max(2, days // 15)))
        finally:
            server.kill()


def compare(url: str, space: Path, name: str, days: range) -> None:
    filters, condition = FILTERS[name]

    def choices(day: dt.datetime) -> str:
        ends = {"from": f"{day:%F}", "to": f"{day + dt.timedelta(1):%F}"}
        return urlencode({"table": "web", "filters": json.dumps(filters), **ends})

    def ours(day: dt.datetime) -> object:
        found = json.load(urlopen(f"{url}api/search?{choices(day)}"))
        return [row[found["columns"].index("request")] for row in found["rows"]], found["histogram"]["counts"]

    def theirs(day: dt.datetime) -> object:
        """DuckDB is given the day's folder."""
        rows = f"FROM '{space}/hub/hub/web/data/time_day={day:%F}/*.parquet' WHERE {condition}"
        first = duckdb.sql(
            f"SELECT * REPLACE (time::VARCHAR AS time) FROM (SELECT * {rows} ORDER BY time DESC LIMIT 50)"
        )
        counts = duckdb.sql(f"SELECT count(*) {rows} GROUP BY epoch_us(time) // 900000000 ORDER BY min(time)")
        return [row[first.columns.index("request")] for row in first.fetchall()], [n for (n,) in counts.fetchall()]

    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet).new_page()

        def shown(day: dt.datetime) -> None:
            page.goto(f"{url}?{choices(day)}")
            page.wait_for_function("() => document.querySelector('tbody tr') && document.querySelector('#bars i')")

        first, in_browser = timed(shown, days[:1])[0], timed(shown, days[1:6])[0]
    (mine, answers), (other, expected) = timed(ours, days[6:]), timed(theirs, days[6:])
    agree(answers, expected)
    record("hub", f"Search one day by {name}", mine, DuckDB=other)
    record("hub", f"The whole page in Chromium, by {name}", in_browser)
    record("hub", f"The same on a first visit, by {name}", first)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=10_000_000)
    parser.add_argument("--days", type=int, default=100)
    parser.add_argument("--only", choices=["jsonl", "parquet", "search"], action="append")
    given = parser.parse_args()
    cases = {
        "jsonl": lambda: load(log_events(given.lines)),
        "parquet": lambda: load(as_parquet(given.lines)),
        "search": lambda: search(given.days, given.lines // 10),
    }
    for name in given.only or cases:
        cases[name]()
