"""What every format provides."""

from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO, NamedTuple

import polars as pl

from beam_rda.core.storage import File
from beam_rda.files.formats.cells import Spelling
from beam_rda.languages.cfxql.sieve import ANYTHING, Sieve
from beam_rda.values import hidden
from beam_rda.values.columns import HIDDEN
from beam_rda.values.types import Findings

EMPTY_ROW = "empty"
"""As a row's error: the row is blank, and is skipped and counted."""


class Needed(NamedTuple):
    """What the next steps will look at. A reader may leave out the rest."""

    column: Callable[[str], bool] | None = None
    """The others stay in the schema, with the type Null."""
    sieve: Sieve = ANYTHING
    ends: int | None = None
    """So many first rows, or if negative, last rows."""
    labels: tuple[str, str] = ("", "")
    """Of the source, and of the next step, which would have dropped the rows that are left out."""


class Options(NamedTuple):
    format: str | None = None
    types: str | dict[str, str] | None = None
    encoding: str = "utf-8"
    sep: str | None = None
    skip_rows: int | None = None
    multiline: str | None = None
    sheet: str | None = None
    source_columns: bool = False
    batch_bytes: int = 12 << 20
    mixed: frozenset[str] = frozenset()
    """The columns that are MIXED, in which a reader must not take integers beside floats for floats."""
    needed: Needed = Needed()
    stripes: int = 1
    """How many workers may share a compressed file."""

    def needs(self, column: str) -> bool:
        is_typed = isinstance(self.types, dict) and column in self.types  # which may be a row's error
        return self.needed.column is None or is_typed or column.startswith(HIDDEN) or self.needed.column(column)


class Split(NamedTuple):
    """A range of a file's bytes or row groups. `number` is the file's place in the input."""

    number: int
    file: File
    start: int = 0
    end: int | None = None
    stripe: tuple[int, int] = (0, 1)
    """(k, n) for every nth block from the kth: how workers share a text that can only be read from its start."""


class Format:
    untyped = False
    """Frames hold text, and the spelling of all the cells decides each column's type."""
    by_line = False
    """A file may grow by whole records at its end."""
    compressible = True

    def splits(self, whole: Split, options: Options, size: int) -> list[Split]:
        """Ranges of about `size` bytes that can be read apart."""
        return [whole]

    def frames(self, split: Split, options: Options) -> Iterator[pl.DataFrame]:
        """The records, with OFFSET and LINE. Those that cannot be read are flagged, with their text in RECORD."""
        raise NotImplementedError

    def count(self, split: Split) -> int | None:
        """How many records there are, if `frames` leaves out those that are not needed."""
        return None

    def stated(self, split: Split, options: Options) -> Findings | None:
        """The columns and types, if they are known without reading the records."""
        return None

    def spelling(self, column: pl.Series, split: Split, options: Options) -> Spelling:
        """Of an untyped format's cells."""
        raise NotImplementedError

    def write(self, frames: Iterable[pl.DataFrame], schema: pl.Schema, file: BinaryIO, sep: str | None) -> None:
        raise NotImplementedError


def floats_in(frame: pl.DataFrame) -> set[str]:
    return {name for name, dtype in frame.schema.items() if dtype == pl.Float64}


def numbered(frame: pl.DataFrame, start: int | pl.Series) -> pl.DataFrame:
    """For formats that count records and not bytes. `start` is the first row's number, or every row's."""
    offsets = (
        start
        if isinstance(start, pl.Series)
        else pl.int_range(start, start + frame.height, dtype=pl.UInt64, eager=True)
    )
    return pl.DataFrame([*frame, offsets.alias(hidden.OFFSET), (offsets + 1).alias(hidden.LINE)])


def unreadable(frame: pl.DataFrame, faults: dict[int, tuple[str, bytes]]) -> pl.DataFrame:
    """Flag rows, given for each position the reason and the record."""
    if not faults:
        return frame
    blank, places = pl.Series(dtype=pl.String).clear(frame.height), list(faults)
    reasons = blank.clone().scatter(places, [reason for reason, _ in faults.values()])
    texts = [record.rstrip(b"\r\n").decode(errors="backslashreplace") for _, record in faults.values()]
    return hidden.flag(frame, reasons.is_not_null(), None, reasons).with_columns(
        blank.scatter(places, texts).alias(hidden.RECORD)
    )


def unique_names(names: Iterable[str | None]) -> list[str]:
    """A header's names: an empty one is numbered by its place, and a repeat gets a suffix."""
    given = [(name or "").strip() or f"column_{at}" for at, name in enumerate(names, 1)]
    used, result, latest = set(given), dict[str, None](), dict[str, int]()
    for name in given:
        candidate, uses = name, latest.get(name, 1)
        while candidate in result or (uses > 1 and candidate in used):
            uses += 1
            candidate = f"{name}_{uses}"
        result[candidate], latest[name] = None, uses
    return list(result)
