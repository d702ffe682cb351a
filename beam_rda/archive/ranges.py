"""Which objects a range of time and a query need, and which of their rows."""

import datetime as dt
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial

import polars as pl

from beam_rda.archive import skipping
from beam_rda.archive.catalog import Catalog, Head, Page
from beam_rda.archive.entries import TIME, UNDATED, Entry
from beam_rda.archive.objects import Objects
from beam_rda.errors import ParameterError
from beam_rda.languages import times
from beam_rda.languages.cfxql.sieve import FIRST, LAST, Sieve
from beam_rda.languages.times.epoch import micros

_HAS_TIME = re.compile(r"\d:\d|\d\s*[ap]m|\dT\d|^\s*(?:[-+]|now|\d{9,})", re.IGNORECASE)


def instant(text: str, timezone: str, now: dt.datetime, is_end: bool = False) -> int:
    """A date alone, as an end, covers its day."""
    moment = times.parse_moment(text, now)
    if is_end and not _HAS_TIME.search(text):
        return instant(str(moment.date() + dt.timedelta(days=1)), timezone, now) - 1
    local = times.read_times(pl.Series([text.strip()]), ["datetimestr"], timezone, now)[0]
    return micros(local or moment)


@dataclass(frozen=True)
class Range:
    """Both ends are included."""

    start: int = micros(FIRST)
    end: int = micros(LAST)
    undated: str = "skip"

    def __post_init__(self) -> None:
        if self.start > self.end:
            raise ParameterError("The range ends before it starts.", "to")

    def meets(self, part: Entry | Page) -> bool:
        if part.first is None or part.last is None:
            return self.undated != "skip"
        return self.undated != "only" and part.first <= self.end and self.start <= part.last

    def trimmed(self, frame: pl.DataFrame, entry: Entry) -> pl.DataFrame:
        return (
            frame if self.covers(entry) else frame.filter(pl.col(TIME).dt.epoch("us").is_between(self.start, self.end))
        )

    def covers(self, entry: Entry) -> bool:
        return entry.first is None or entry.last is None or self.start <= entry.first <= entry.last <= self.end

    def entries(self, catalog: Catalog, head: Head) -> list[Entry]:
        """By window, then partition, and then in the order of their writing. Undated ones come last."""
        every = catalog.entries(page.name for page in head.pages if self.meets(page))
        return sorted(
            filter(self.meets, every), key=lambda e: (e.window is None, e.window, len(e.partition), e.partition)
        )

    def left_out(self, head: Head) -> int:
        return sum(page.rows for page in head.pages if page.day == UNDATED and self.undated == "skip")


def sifted(entries: list[Entry], sieve: Sieve, objects: Objects) -> list[Entry]:
    def may_match(entry: Entry) -> bool:
        return skipping.may_match(sieve, entry, cache(partial(objects.blooms, entry)))

    with ThreadPoolExecutor(8) as pool:
        verdicts = (pool.map if any(entry.bloom for entry in entries) else map)(may_match, entries)
        return [entry for entry, verdict in zip(entries, verdicts, strict=True) if verdict]
