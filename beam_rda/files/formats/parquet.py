"""Parquet."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any, BinaryIO

import polars as pl
import pyarrow as pa
import pyarrow.parquet

from beam_rda.core.storage import File, is_local, is_web, reading, shown
from beam_rda.errors import ColumnError, FileError
from beam_rda.files.formats.base import Format, Options, Split, numbered
from beam_rda.files.formats.text import compression_of, content
from beam_rda.languages.cfxql.sifting import passes
from beam_rda.values.columns import HIDDEN
from beam_rda.values.frames import conform, from_outside
from beam_rda.values.types import EXACT_IN_FLOAT, WIDE_INT, Findings, is_mixed

_SAMPLE = 2048
_ROW = f"{HIDDEN}row"
_MOST_NARROWING = 4
_BATCHES_AT_ONCE = 2
"""Columns are cheaper to work on than text, so a batch takes this many times the usual bytes."""


class Parquet(Format):
    compressible = False

    def splits(self, whole: Split, options: Options, size: int) -> list[Split]:
        with _opened(whole.file) as source:
            return [
                whole._replace(start=groups.start, end=groups.stop) for groups in _runs(source.metadata, whole, size)
            ] or [whole]

    def stated(self, split: Split, options: Options) -> Findings:
        with _opened(split.file) as source:
            schema = from_outside(pl.DataFrame(source.schema_arrow.empty_table())).schema
            wide = _wide_columns(source.metadata, split)
        return {name: WIDE_INT if name in wide and dtype == pl.Int64 else dtype for name, dtype in schema.items()}

    def frames(self, split: Split, options: Options) -> Iterator[pl.DataFrame]:
        with _opened(split.file) as source:
            footer, size, ends = source.metadata, options.batch_bytes * _BATCHES_AT_ONCE, options.needed.ends
            names = source.schema_arrow.names
            wanted = [name for name in names if options.needs(name)]
            stop = sum(footer.row_group(group).num_rows for group in range(split.start))
            for groups in _runs(footer, split, size * min(_MOST_NARROWING, len(names) // (len(wanted) + 1) or 1)):
                start, stop = stop, stop + sum(footer.row_group(group).num_rows for group in groups)
                first, after = start, stop
                if ends is not None:
                    first, after = (start, min(stop, ends)) if ends >= 0 else (max(start, footer.num_rows + ends), stop)
                if first >= after:
                    continue
                if is_local(split.file.url) and not compression_of(split.file.url):
                    rows = pl.scan_parquet(split.file.url, glob=False, hive_partitioning=False, row_index_name=_ROW)
                    rows = rows.slice(first, after - first)
                else:
                    rows = pl.DataFrame(source.read_row_groups(groups, wanted or names[:1])).lazy()
                    rows = rows.with_row_index(_ROW, start).slice(first - start, after - first)
                rows = rows.select(_ROW, pl.selectors.by_name(wanted))
                frame = rows.filter(passes(options.needed.sieve, rows.collect_schema())).collect()
                offsets = frame[_ROW].cast(pl.UInt64)
                frame = from_outside(frame)
                frame = numbered(conform(frame, dict.fromkeys(names, pl.Null()) | frame.drop(_ROW).schema), offsets)
                yield from frame.iter_slices(
                    max(1, frame.height // (int(frame.estimated_size()) // (2 * size) + 1) + 1)
                )

    def count(self, split: Split) -> int:
        with _opened(split.file) as source:
            return sum(source.metadata.row_group(group).num_rows for group in _groups(source.metadata, split))

    def write(self, frames: Iterable[pl.DataFrame], schema: pl.Schema, file: BinaryIO, sep: str | None) -> None:
        rest = (frame for frame in frames if frame.height)
        first = next(rest, pl.DataFrame(schema=schema))
        if not schema and first.height:
            raise ColumnError("Parquet cannot hold rows that have no columns.")
        # Building a dictionary that is then given up, and the bounds of text, would cost more than all the rest.
        bounded = [name for name, dtype in first.schema.items() if _is_flat(dtype) and dtype != pl.String]
        table = first.to_arrow()
        with pyarrow.parquet.ParquetWriter(
            file,
            table.schema,
            compression="zstd",
            compression_level=1,
            use_dictionary=repetitive(first),
            write_statistics=bounded,
        ) as writer:
            for each in chain([table], map(pl.DataFrame.to_arrow, rest)):
                writer.write_table(each)


def repetitive(frame: pl.DataFrame) -> list[str]:
    """The columns that are worth a dictionary."""
    step = frame.height // _SAMPLE + 1
    flat = [at for at, dtype in enumerate(frame.dtypes) if _is_flat(dtype)]
    counts = frame.select(pl.nth(flat).gather_every(step).n_unique())
    return [each.name for each in counts if each[0] * 2 * step <= frame.height]


def _is_flat(dtype: pl.DataType) -> bool:
    return not dtype.is_nested() and not is_mixed(dtype)


@contextmanager
def _opened(file: File) -> Iterator[Any]:
    whole = is_web(file.url) or compression_of(file.url)
    try:
        with content(file) if whole else reading(file.url) as stream:
            yield pyarrow.parquet.ParquetFile(pa.BufferReader(stream.read()) if whole else stream)
    except (pa.ArrowException, pl.exceptions.PolarsError) as error:
        raise FileError(f"{shown(file.url)}: cannot read it as Parquet: {error}") from None


def _groups(footer: Any, split: Split) -> range:
    return range(split.start, footer.num_row_groups if split.end is None else split.end)


def _runs(footer: Any, split: Split, size: int) -> Iterator[range]:
    """Runs of row groups, each of about `size` bytes once read."""
    start, total, groups = split.start, 0, _groups(footer, split)
    for at in groups:
        group = footer.row_group(at)
        total += max(group.total_byte_size, 16 * group.num_rows * group.num_columns)
        if total >= size or at == groups[-1]:
            yield range(start, at + 1)
            start, total = at + 1, 0


def _wide_columns(footer: Any, split: Split) -> set[str]:
    """The columns of integers that, by the footer, a float may not hold."""
    wide = set()
    for at in (at for at in range(footer.num_columns) if footer.schema.column(at).physical_type == "INT64"):
        column = footer.schema.column(at)
        ranges = (footer.row_group(group).column(at).statistics for group in _groups(footer, split))
        if any(
            each is None or (each.has_min_max and max(-each.min_raw, each.max_raw) > EXACT_IN_FLOAT) for each in ranges
        ):
            wide.add(column.path)
    return wide
