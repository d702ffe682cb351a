"""What the page asks of a lake. Cells go to it as text, so that a browser rounds no number."""

import datetime as dt
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, BinaryIO

import polars as pl

from beam_rda.errors import LimitError, ParameterError, suggest
from beam_rda.files.formats import FORMATS, xlsx
from beam_rda.hub.lake import Lake, Layout
from beam_rda.hub.searching import Searcher
from beam_rda.hub.web import menus
from beam_rda.hub.web.menus import Choices
from beam_rda.languages.times.epoch import micros
from beam_rda.values.columns import pick
from beam_rda.values.sorting import sort_keys, sorting
from beam_rda.values.text import text_of

SECONDS = 30
MAX_EXPORT, MAX_SORTED_CELLS, MAX_CELL = 1_000_000_000, 20_000_000, 10_000
EXPORTS = {
    "csv": "text/csv; charset=utf-8",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "parquet": "application/vnd.apache.parquet",
}
_MOST_BINS, _MENU_VALUES = 120, 50
_HOUR, _DAY, _MICROS = 3600, 86_400, 1_000_000
_WIDTHS = [1, 2, 5, 10, 30, 60, 120, 300, 600, 900, 1800, *(_HOUR * n for n in (1, 3, 6, 12))]
_WIDTHS += [_DAY * n for n in (1, 2, 7, 14, 30, 90, 365, 3650, 36500)]


class Answers:
    def __init__(self, lake: Lake) -> None:
        self.lake = lake

    def tables(self) -> list[str]:
        return [name for name in self.lake.tables() if self.lake.expose is None or name in self.lake.expose]

    def _layout(self, table: str) -> Layout:
        """A table that is not exposed gets the same answer as one that is not there."""
        is_exposed = re.fullmatch(r"\w+", table) if self.lake.expose is None else table in self.lake.expose
        if not is_exposed or (layout := self.lake.layout(table)) is None:
            raise ParameterError(f"There is no table {table!r}.{suggest(table, self.tables())}")
        return layout

    def table(self, choices: Choices) -> dict[str, Any]:
        layout = self._layout(choices.table)
        return {
            "columns": [{"name": name, "kind": menus.kind_of(dtype)} for name, dtype in layout.schema.items()],
            "tests": {kind: list(tests) for kind, tests in menus.TESTS.items()},
            "time": layout.time,
            "span": [end.timestamp() * 1000 for end in self.lake.span(choices.table) or ()],
        }

    def _searcher(self, choices: Choices) -> tuple[Searcher, str]:
        layout, now = self._layout(choices.table), dt.datetime.now(dt.UTC)
        choices.ends(now)
        query = choices.query(layout)
        return Searcher(self.lake, choices.table, query, now, layout), query

    def search(self, choices: Choices) -> dict[str, Any]:
        if choices.page * choices.size > menus.MAX_DEPTH:
            raise LimitError(f"Pages reach the first {menus.MAX_DEPTH:,} rows. Filter further, or export.")
        searcher, query = self._searcher(choices)
        span, order = self._span(choices, searcher), choices.order(searcher.layout)
        width = next(each for each in _WIDTHS if not span or (span[1] - span[0]) / each <= _MOST_BINS * _MICROS)
        if span and searcher.layout.schema[searcher.layout.time or ""] == pl.Date:
            width = max(width, _DAY)
        start, bin = (choices.page - 1) * choices.size, width * _MICROS
        rows, counts = self.lake.page(searcher.search, order, start, choices.size, bin, SECONDS)
        bins = range(span[0] // bin, span[1] // bin + 1) if span else range(0)
        return {
            "query": query,
            "total": sum(counts.values()),
            "reach": menus.MAX_DEPTH,
            "columns": rows.columns,
            "rows": list(zip(*map(_cells, rows), strict=True)),
            "sort": order,
            "histogram": {
                "start": bins.start * width * 1000,
                "width": width * 1000,
                "counts": [counts.get(at, 0) for at in bins],
            },
        }

    def _span(self, choices: Choices, searcher: Searcher) -> tuple[int, int] | None:
        """The histogram's first and last microsecond."""
        (start, end), now = choices.ends(searcher.search.now), searcher.search.now
        if not searcher.layout.time:
            return None
        if not (start and end):
            if (held := self.lake.span(choices.table)) is None:
                return None
            last = max(held[1], now) if choices.start.startswith("-") else held[1]
            start, end = start or held[0], end or last + dt.datetime.resolution
        first, after = micros(start), micros(end)
        return first, max(first, after - 1)

    def values(self, choices: Choices) -> list[tuple[str | None, int]]:
        """The commonest of one column, among the rows that match so far."""
        if len(choices.columns) != 1:
            raise ParameterError("Name one column.")
        found = self.lake.commonest(self._searcher(choices)[0].search, _MENU_VALUES, SECONDS)
        return list(zip(text_of(found["value"]).str.head(menus.MAX_VALUE), found["count"], strict=True))

    def export(self, choices: Choices, format: str) -> Callable[[BinaryIO], None]:
        """All that can be refused is refused here, before the first byte is sent."""
        if format not in EXPORTS:
            raise ParameterError(f"There is no format {format!r}.{suggest(format, EXPORTS)}")
        searcher = self._searcher(choices)[0]
        search, order = searcher.search, choices.order(searcher.layout)
        counted = self.lake.page(replace(search, columns=search.columns[:1]), None, 0, 1, 1 << 62, SECONDS)
        total, most = sum(counted.counts.values()), xlsx.MAX_ROWS if format == "xlsx" else MAX_EXPORT
        if total > most:
            raise LimitError(f"{total:,} rows match, and an export as {format} holds {most:,}. Filter further.")

        def frames() -> Iterator[pl.DataFrame]:
            if order is None or not total or total * len(search.columns) > MAX_SORTED_CELLS:
                yield from searcher.frames()
                return
            wider = replace(search, columns=list(dict.fromkeys([*search.columns, order.column])))
            every = pl.concat(frame for piece in self.lake.pieces(wider) for frame in self.lake.read(wider, piece))
            positions = sorting(sort_keys(every, [order.column], [order.descending]))
            yield from pick(every, search.columns)[positions].iter_slices(100_000)

        return lambda file: FORMATS[format].write(frames(), searcher.schema, file, None)


def _cells(series: pl.Series) -> list[str | None]:
    return [text and text[:MAX_CELL] + "…" * (len(text) > MAX_CELL) for text in text_of(series)]
