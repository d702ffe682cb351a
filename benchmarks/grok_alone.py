"""Grok on lines in memory, beside `re` a row at a time with the same pattern."""

import re
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import polars as pl

from beam_rda.languages.grok import Matcher
from beam_rda.languages.grok.library import built_in
from beam_rda.languages.grok.translate import translate
from beam_rda.launch.options import cores
from benchmarks import inputs
from benchmarks.measuring import agree
from benchmarks.page import record

LINES, BATCH = 1_000_000, 50_000
CUSTOM = (
    r"%{TIMESTAMP_ISO8601:time} %{LOGLEVEL:level} \[%{WORD:part}\] order=%{INT:order} client=%{IP:client} "
    r"took %{NUMBER:ms}ms"
)


def for_re(pattern: str) -> re.Pattern[str]:
    """The same regex in Python's dialect. The lines are ASCII, and `re` is faster for being told."""
    return re.compile(
        translate(pattern, built_in()).row.replace("(?aDaSaW)", "").replace(r"(?-aW:\b)", r"\b"), re.ASCII
    )


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    seconds = []
    for _ in range(2):
        started = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - started)
    return min(seconds), result


def compare(title: str, pattern: str, lines: pl.Series) -> None:
    matcher, search, texts = Matcher([pattern]), for_re(pattern).search, lines.to_list()
    batches = [lines.slice(start, BATCH) for start in range(0, LINES, BATCH)]
    plain, groups = timed(lambda: [found and found.groups() for found in map(search, texts)])
    expected = [tuple(group or None for group in found or [None] * len(matcher.schema)) for found in groups]
    for threads in sorted({1, cores()}):
        with ThreadPoolExecutor(threads) as pool:
            seconds, results = timed(lambda: list(pool.map(matcher.match, batches)))
        agree(pl.concat(captures for captures, _ in results).rows(), expected)
        record("grok", f"Grok: {title}, {threads} thread{'s' * (threads > 1)}", seconds, re=plain)


if __name__ == "__main__":
    syslog, app, access = inputs.syslog_lines(LINES), inputs.app_lines(LINES), inputs.access_lines(LINES)
    compare("syslog", "%{SYSLOGLINE}", syslog)
    compare("a custom pattern", CUSTOM, app)
    compare(
        "Apache among syslog",
        "%{COMBINEDAPACHELOG}",
        access.zip_with(inputs.Dice(LINES, 4).number(2) == 0, syslog),
    )
