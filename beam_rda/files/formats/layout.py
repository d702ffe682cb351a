"""Finding the table in a file that a person saved: its separator, and its header below any title."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from beam_rda.errors import FileError

_SEPARATORS = ",;\t|"
_SAMPLE_ROWS = 40
_NUMBER = re.compile(r"\s*[-+]?[\d.,]+\s*")


class Layout(NamedTuple):
    sep: str
    """With a space after it, if the header has one after every separator."""
    lines_above: int
    """How many lines stand before the header."""


def header_index(rows: Sequence[Sequence[str]]) -> int:
    """Titles fill only their first cell. Notes that are narrower than the table end at an empty row."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    first = next((at for at, count in enumerate(filled) if count), 0)
    widest = max(filled, default=0)
    usual = Counter(count for count in filled if count).most_common(1)
    if widest <= 1 or (usual[0][0] == 1 and len(rows[first]) == 1 and len(rows) - first > 4):
        return first
    full = next(at for at, count in enumerate(filled) if count == widest)
    at = max((at for at in range(full) if not filled[at] and filled[at + 1] == widest), default=first)
    below = [len(row) >= widest for row, count in zip(rows[at + 2 :], filled[at + 2 :], strict=True) if count]
    if sum(below) * 2 <= len(below) and any(
        len(row) < widest and count > 1 for row, count in zip(rows[:at], filled, strict=False)
    ):
        at = first  # one record with a field too many does not make notes of the rows above it
    while filled[at] == 0 or (filled[at] == 1 and rows[at][0].strip()):
        at += 1
    if _is_band(rows[at : at + 3]):
        return at + 1
    if at > first and any(_NUMBER.fullmatch(cell) or cell.startswith(" ") for cell in rows[at][1:]) and filled[at - 1]:
        raise FileError(
            "cannot tell a title from the header. Give skip_rows, the number of lines above the header, and sep."
        )
    return at


def _is_band(rows: Sequence[Sequence[str]]) -> bool:
    """Whether the first of three rows only groups the columns: it has gaps, the next is all words, and then come
    numbers."""
    if len(rows) < 3 or all(cell.strip() for cell in rows[0][1:-1]):
        return False
    is_words = all(cell.strip() and not _NUMBER.fullmatch(cell) for cell in rows[1])
    return is_words and len(rows[1]) >= len(rows[0]) and any(map(_NUMBER.fullmatch, rows[2]))


def find_layout(head: bytes, usual: str, sep: str | None, skip_rows: int | None) -> Layout:
    lines = list(
        islice(io.StringIO(head.decode(errors="replace"), newline="\n"), skip_rows or 0, (skip_rows or 0) + 200)
    )
    above = skip_rows or 0
    if lines and (declared := re.fullmatch(r'"?sep=(.)"?\s*', lines[0], re.IGNORECASE)):
        sep, lines, above = sep or declared[1], lines[1:], above + 1
    candidates = (
        [sep] if sep else [usual, *(other for other in _SEPARATORS if other != usual and other in "".join(lines))]
    )
    samples = {candidate: _sample(lines, candidate) for candidate in candidates}
    sep = max(candidates, key=lambda candidate: _fit([row for _, row in samples[candidate] if row]))
    if len(candidates) > 1 and _fit([row for _, row in samples[sep] if row]) < (0.5, 0):
        sep = usual
    starts, rows = zip(*samples[sep], strict=True) if samples[sep] else ((0,), ([],))
    at = header_index(rows) if skip_rows is None else 0
    header = lines[starts[at]] if lines else ""
    is_spaced = sep != " " and 0 < header.count(sep) == header.count(f"{sep} ")
    return Layout(sep + " " * is_spaced, above + starts[at])


def _sample(lines: list[str], sep: str) -> list[tuple[int, list[str]]]:
    """The first records, each with the number of lines before it."""
    reader, rows, start = csv.reader(lines, delimiter=sep), [], 0
    with suppress(csv.Error):
        for row in islice(reader, _SAMPLE_ROWS):
            rows.append((start, row))
            start = reader.line_num
    return rows


def _fit(rows: list[list[str]]) -> tuple[float, int]:
    """The share of rows that have the usual number of cells, and that number, if it is more than one."""
    widths = Counter(len(row) for row in rows if len(row) > 1).most_common(1)
    if not widths:
        return 0, 0
    width, count = widths[0]
    header = next(row for row in rows if len(row) == width)
    is_data = len(rows[0]) == 1 and any(cell.startswith(" ") or _NUMBER.fullmatch(cell) for cell in header)
    return (0 if is_data else count / len(rows)), width
