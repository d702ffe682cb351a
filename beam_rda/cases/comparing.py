"""How the rows that came differ from the rows that a case expects."""

import json
import unicodedata
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Any

from beam_rda.cases.reading import Rows
from beam_rda.values.text import json_rows

Record = dict[str, Any]
Difference = tuple[int, str]
"""A line of the file of cases, and what is wrong there."""


def as_records(frames: Iterator[Any]) -> list[Record]:
    """As JSON holds them, so that a timestamp is its ISO 8601 text."""
    return [json.loads(row) for frame in frames for row in json_rows(frame)]


def differences(expected: Rows, found: list[Record], ignore: Sequence[str]) -> Iterator[Difference]:
    """Rows are lined up first, so that one missing row is one difference."""
    wanted, got = ([_without(row, ignore) for row in rows] for rows in (expected.records, found))
    lined_up = SequenceMatcher(None, [*map(_key, wanted)], [*map(_key, got)], autojunk=len(got) > 2000)
    for kind, start, end, first, last in lined_up.get_opcodes():
        for ours, theirs in zip_longest(range(start, end), range(first, last)) if kind != "equal" else ():
            if ours is None:
                line = expected.lines[min(end, len(wanted) - 1)] if wanted else expected.line
                yield line, f"row {theirs + 1} was not expected: {_spelt(got[theirs])}"
            elif theirs is None:
                yield expected.lines[ours], f"this row did not come: {_spelt(wanted[ours])}"
            else:
                yield (
                    expected.lines[ours],
                    "\n".join([f"row {theirs + 1} differs:", *_cells(wanted[ours], got[theirs])]),
                )


def _without(row: Record, ignore: Sequence[str]) -> Record:
    return {name: value for name, value in row.items() if value is not None and name not in ignore}


def _cells(wanted: Record, got: Record) -> Iterator[str]:
    for name in wanted | got:
        if _key(wanted.get(name)) != _key(got.get(name)):
            shown = name if name.isprintable() else _spelt(name)
            yield f"  {shown}: expected {_spelt(wanted.get(name))}, got {_spelt(got.get(name))}"


def _key(value: Any) -> Any:
    """1 is 1.0, but not true or "1". An absent key is null."""
    if isinstance(value, dict):
        return frozenset((name, _key(item)) for name, item in value.items() if item is not None)
    if isinstance(value, list):
        return list, *map(_key, value)
    return (bool, value) if isinstance(value, bool) else value


def _spelt(value: Any) -> str:
    """What does not print by itself is escaped, so that two texts which differ also look different."""
    text = json.dumps(value, ensure_ascii=False)
    return "".join(
        each if each.isprintable() and not unicodedata.combining(each) else json.dumps(each)[1:-1] for each in text
    )
