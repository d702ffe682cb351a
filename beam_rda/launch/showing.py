"""Rows and counts, for a person at a terminal."""

import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

import polars as pl
from rich.cells import cell_len

from beam_rda.files.formats import FORMATS
from beam_rda.values.frames import stack
from beam_rda.values.text import text_of

PREVIEW_ROWS, PREVIEW_BINS = 20, 200
_COUNTS = ("in", "added", "out", "dropped", "rejected")
_BAR_WIDTH = PREVIEW_CELL = 40
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def _cells(series: pl.Series, most: int | None) -> list[str]:
    """Control characters are shown as escapes: a log line must not be able to drive the terminal."""
    texts = (_UNSAFE.sub(lambda found: repr(found[0])[1:-1], text) for text in text_of(series).fill_null("").to_list())
    return [text if most is None or len(text) <= most else f"{text[: most - 1]}…" for text in texts]


def table(frames: Iterable[pl.DataFrame], most: int | None = None) -> Iterator[str]:
    """The lines of a table. Columns are as wide as the first thousands of rows need, and `most` cuts long cells."""
    rest, first = iter(frames), list[pl.DataFrame]()
    for frame in rest:
        first.append(frame)
        if sum(map(len, first)) >= 10_000:
            break
    names = _cells(pl.Series(first[0].columns, dtype=pl.String), None)
    widths = [
        max(
            cell_len(name),
            *(max(map(cell_len, _cells(frame[:, at], most)), default=0) for frame in first if at < frame.width),
        )
        for at, name in enumerate(names)
    ]
    numeric = [dtype.is_numeric() for dtype in first[0].dtypes]

    def line(cells: Iterable[str]) -> str:
        padded = (
            (" " * (width - cell_len(cell)), cell)[:: 1 if right else -1]
            for cell, width, right in zip(cells, widths, numeric, strict=False)
        )
        return "  ".join(map("".join, padded)).rstrip()

    yield from (line(names), line("─" * width for width in widths)) if names else ()
    for frame in chain(first, rest):
        yield from map(line, zip(*(_cells(series, most) for series in frame), strict=True))


def with_bars(frame: pl.DataFrame, name: str = "count") -> pl.DataFrame:
    if name not in frame.columns or not frame[name].dtype.is_integer():
        return frame
    counts = frame[name].fill_null(0).clip(0).to_list()
    eighths = (-(-count * 8 * _BAR_WIDTH // max(*counts, 1)) for count in counts)
    return frame.with_columns(
        pl.Series(" ", ["█" * (size // 8) + " ▏▎▍▌▋▊▉"[size % 8].strip() for size in eighths], pl.String)
    )


def summary(counts: Mapping[str, Mapping[str, int]]) -> Iterator[str]:
    rows = [
        {
            "step": label,
            **{name: step.get(name, 0) for name in _COUNTS},
            "notes": ", ".join(f"{name} {n}" for name, n in sorted(step.items()) if name not in _COUNTS),
        }
        for label, step in counts.items()
    ]
    frame = pl.DataFrame(rows or {"notes": []})
    return table([frame if any(row["notes"] for row in rows) else frame.drop("notes")])


def write(frames: Iterator[pl.DataFrame], how: str | None, bars: bool = False) -> None:
    """All the rows to stdout as a table, JSON Lines or CSV. Without `how`, a preview."""
    first = next(frames)
    every, most = chain([first], frames), PREVIEW_BINS if bars else PREVIEW_ROWS
    if how in ("jsonl", "csv"):
        sys.stdout.flush()
        FORMATS[how].write(every, first.schema, sys.stdout.buffer, None)
        return
    if how is None:
        head = first.clear()
        while head.height <= most and (frame := next(every, None)) is not None:
            head = stack([head, frame.head(most + 1)])
        lines = [*table([with_bars(head.head(most)) if bars else head.head(most)], PREVIEW_CELL)]
        print(*lines, *[f"… these are the first {most} rows; --print shows all."] * (head.height > most), sep="\n")
    else:
        sys.stdout.writelines(f"{line}\n" for line in table(every))
