"""CSV and TSV. Polars reads the blocks that are regular; a regex reads the others and finds their bad records."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import BinaryIO

import numpy as np
import polars as pl

from beam_rda.core.storage import File, shown
from beam_rda.errors import FileError
from beam_rda.files.formats import cells, text
from beam_rda.files.formats.base import EMPTY_ROW, Format, Options, Split, unique_names, unreadable
from beam_rda.files.formats.layout import find_layout
from beam_rda.files.formats.quotes import ends_outside_quotes
from beam_rda.values.columns import check_names
from beam_rda.values.types import Findings

_SLOW_BYTES = 1 << 20
_QUOTED = '"(?:[^"]++|"")*+'


class Delimited(Format):
    untyped = True
    by_line = True

    def __init__(self, sep: str) -> None:
        self.sep = sep

    def splits(self, whole: Split, options: Options, size: int) -> list[Split]:
        with text.opened(whole.file, options.encoding) as source:
            sep, _, body = self._header(source, options)
            return source.splits(
                whole._replace(start=max(whole.start, body)), size, options.stripes, _Cutter(sep), from_start=True
            )

    def stated(self, split: Split, options: Options) -> Findings | None:
        if not options.types:
            return None
        with text.opened(split.file, options.encoding) as source:
            return dict.fromkeys(self._header(source, options)[1], pl.String())

    def frames(self, split: Split, options: Options) -> Iterator[pl.DataFrame]:
        with text.opened(split.file, options.encoding) as source:
            sep, names, body = self._header(source, options)
            check_names(names)
            cut, empty = _Cutter(sep), True
            for block in source.own_blocks(split._replace(start=max(split.start, body)), options, cut):
                frame, empty = _by_polars(block, sep, names) if cut.regular else None, False
                yield _by_regex(block, sep, names) if frame is None else frame
            if empty:
                yield pl.DataFrame(schema=dict.fromkeys(names, pl.String))

    def spelling(self, column: pl.Series, split: Split, options: Options) -> cells.Spelling:
        """Semicolons are the separator where points stand between thousands."""
        if "groups" not in (seen := cells.spelling(column)):
            return seen
        with text.opened(split.file, options.encoding) as source:
            return seen | {File(split.file.url)} if self._header(source, options)[0].startswith(";") else seen

    def _header(self, source: text.Text, options: Options) -> tuple[str, list[str], int]:
        """The separator, the names, and the offset of the first record."""
        head, url = source.head[source.start :], shown(source.file.url)
        try:
            sep, above = find_layout(head, self.sep, options.sep, options.skip_rows)
        except FileError as error:
            raise FileError(f"{url}: {error}") from None
        rest = head.split(b"\n", above)[-1] if head.count(b"\n") >= above else b""
        found = _patterns(sep)[0].match(rest + b"\n")
        assert found
        if not source.head_is_all and (found.end() > len(rest) or not rest.strip()):
            limit = f"{text.HEAD_BYTES >> 10} kB"
            raise FileError(f"{url}:{above + 1}: the header is longer than {limit}, with what stands above it.")
        if not rest.strip():
            return sep, [], len(source.head)
        names = _fields(found[0], sep)
        if isinstance(names, str):
            raise FileError(f"{url}:{above + 1}: {names}.")
        plain = cells.typed(pl.Series(names, dtype=pl.String), pl.String()) if b"'" in found[0] else names
        return sep, unique_names(plain), len(source.head) - len(rest) + min(found.end(), len(rest))

    def write(self, frames: Iterable[pl.DataFrame], schema: pl.Schema, file: BinaryIO, sep: str | None) -> None:
        def put(frame: pl.DataFrame) -> None:
            frame = frame.select(cells.guarded(pl.nth(at), dtype) for at, dtype in enumerate(frame.dtypes))
            if all(series.has_nulls() for series in frame):  # a row of nothing but nulls would be read as an empty one
                first = pl.first().cast(pl.String)
                frame = frame.with_columns(
                    pl.when(pl.any_horizontal(pl.all().is_not_null())).then(first).otherwise(pl.lit(""))
                )
            frame.write_csv(file, separator=sep or self.sep, include_header=False)

        if schema:
            put(pl.DataFrame([list(schema)], orient="row"))
            for frame in frames:
                put(frame)


@cache
def _patterns(sep: str) -> tuple[re.Pattern[bytes], re.Pattern[bytes], re.Pattern[str]]:
    """A record; a record where more text may yet close a quote; a field."""
    mark = re.escape(sep[0]) + " *+" * (len(sep) > 1)
    closed, plain = f'{_QUOTED}"(?={mark}|\r?\n)', f"[^{re.escape(sep[0])}\n]*+"
    fields = (f"(?>{closed}|{plain})", f'(?>{closed}|(?!{_QUOTED}"?\r?\\Z){plain})')
    record, so_far = (re.compile(f"{field}(?:{mark}{field})*+\r?\n".encode()) for field in fields)
    return record, so_far, re.compile(f"(?:({closed})|({plain}))(?:{mark}|\r?\n)")


class _Cutter:
    """Finds where records end, and remembers whether the quotes in the last text were all regular."""

    def __init__(self, sep: str) -> None:
        self.sep, self.regular = sep, False

    def __call__(self, data: bytes, line_ends: text.Offsets, final: bool) -> text.Offsets:
        outside = ends_outside_quotes(data, line_ends, self.sep) if len(self.sep) == 1 else None
        self.regular = outside is not None and (not final or (len(outside) > 0 and outside[-1] == line_ends[-1]))
        if outside is not None and self.regular:
            return outside
        record, ends = _patterns(self.sep)[0] if final else _patterns(self.sep)[1], [0]
        # A quote that never closes holds back all the text after it, most of which can then go the fast way.
        while not (final and ends[-1] > _SLOW_BYTES) and (found := record.match(data, ends[-1])):
            ends.append(found.end())
        return np.array(ends[1:], np.int64)


def _by_polars(block: text.Block, sep: str, names: list[str]) -> pl.DataFrame | None:
    """The header keeps Polars from taking the first bytes for a byte-order mark or for compression."""
    data = b"".join([sep.join("_" * len(names)).encode(), b"\n", memoryview(block.data)[: block.ends[-1]]])
    if b"\r" in data and data.count(b"\r") != data.count(b"\r\n"):  # it would drop one that ends a field
        return None
    try:
        frame = pl.read_csv(data, separator=sep, schema=dict.fromkeys(names, pl.String), has_header=False, skip_rows=1)
    except pl.exceptions.PolarsError:
        return None
    if frame.height != len(block.ends):
        return None
    if frame[:, -1].has_nulls():  # it fills a short record with nulls
        inside = (
            frame.select(pl.sum_horizontal(pl.all().str.count_matches(sep, literal=True).sum())).item()
            if b'"' in data
            else 0
        )
        if data.count(sep.encode()) - inside != (frame.height + 1) * (len(names) - 1):
            return None
    if all(series.has_nulls() for series in frame) or len(names) == 1:
        empty = frame.select(pl.all_horizontal(pl.all().is_null())).to_series()
        if len(names) == 1:
            empty |= block.records().bin.size() == frame.to_series().str.extract("^([ \t]+)$").str.len_bytes()
            frame = frame.to_series().set(empty.fill_null(False), None).to_frame()  # or blanks would make it text
        return unreadable(block.located(frame), dict.fromkeys(empty.arg_true(), (EMPTY_ROW, b"")))
    return block.located(frame)


def _by_regex(block: text.Block, sep: str, names: list[str]) -> pl.DataFrame:
    rows, faults = [], {}
    for at, record in enumerate(block.records()):
        fields = (
            _fields(record + b"\r\n", sep)
            if record.strip(f"{sep} \t".encode()) or record.count(sep.encode()) == len(names) - 1 > 0
            else []
        )
        if isinstance(fields, list) and not any(field is not None for field in fields):
            fields = EMPTY_ROW
        elif isinstance(fields, list) and (len(fields) < len(names) or any(fields[len(names) :])):
            fields = f"the record has {len(fields)} field{'s' * (len(fields) > 1)}, and the header has {len(names)}"
        if isinstance(fields, str):
            faults[at] = fields, record
        rows.append([None] * len(names) if isinstance(fields, str) else fields[: len(names)])
    return unreadable(block.located(pl.DataFrame(rows, dict.fromkeys(names, pl.String), orient="row")), faults)


def _fields(record: bytes, sep: str) -> list[str | None] | str:
    """The fields of a record with its line end, or else what is wrong with it."""
    try:
        pairs = _patterns(sep)[2].findall(record.decode().removesuffix("\n").removesuffix("\r") + "\n")
    except UnicodeError:
        return text.NOT_UTF8
    if any(plain.startswith('"') and plain.count('"') % 2 for _, plain in pairs):
        return "a quote opens a field and does not close it"
    return [quoted[1:-1].replace('""', '"') if quoted else plain or None for quoted, plain in pairs]
