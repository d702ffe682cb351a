"""JSON Lines, and JSON documents that hold a list of rows."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

import msgspec
import numpy as np
import orjson
import polars as pl
import pyarrow as pa
import pyarrow.json

from beam_rda.core.storage import shown
from beam_rda.errors import FileError, LimitError
from beam_rda.files.formats import text
from beam_rda.files.formats.base import EMPTY_ROW, Format, Options, Split, floats_in, numbered, unreadable
from beam_rda.files.formats.json_columns import by_columns
from beam_rda.files.formats.lines import write_lines
from beam_rda.values.casts import TYPES
from beam_rda.values.columns import check_names
from beam_rda.values.python import MAX_COLUMNS, MAX_DEPTH, frame_of
from beam_rda.values.text import has_plain_json, json_rows
from beam_rda.values.types import EXACT_IN_FLOAT, Findings

MAX_DOCUMENT_BYTES = 1 << 30
_SAMPLE = 512
_NOT_AN_OBJECT = "the record is not a JSON object"
_BEYOND_ORJSON = re.compile(rb"[:,\[]\s*-?(?:\d{19}|NaN|Infinity)")


def loads(data: bytes) -> Any:
    """msgspec keeps every integer. The others say better what is wrong, and Python's own also takes NaN."""
    try:
        return msgspec.json.decode(data)
    except (ValueError, RecursionError):
        return json.loads(data.decode()) if _BEYOND_ORJSON.search(data) else orjson.loads(data)


class JsonLines(Format):
    by_line = True

    def splits(self, whole: Split, options: Options, size: int) -> list[Split]:
        with text.opened(whole.file, options.encoding) as source:
            return source.splits(whole, size, options.stripes)

    def stated(self, split: Split, options: Options) -> Findings | None:
        return {name: TYPES[kind] for name, kind in options.types.items()} if isinstance(options.types, dict) else None

    def frames(self, split: Split, options: Options) -> Iterator[pl.DataFrame]:
        with text.opened(split.file, options.encoding) as source:
            for block in source.own_blocks(split, options):
                frame = None if options.types else by_arrow(block)
                yield _by_python(block) if frame is None or options.mixed & floats_in(frame) else block.located(frame)

    def write(self, frames: Iterable[pl.DataFrame], schema: pl.Schema, file: BinaryIO, sep: str | None) -> None:
        for frame in frames:
            if has_plain_json(frame):
                frame.write_ndjson(file)
            else:
                write_lines(json_rows(frame), file)


class JsonDocument(Format):
    def frames(self, split: Split, options: Options) -> Iterator[pl.DataFrame]:
        url = shown(split.file.url)
        with text.opened(split.file, options.encoding) as source:
            if re.match(rb"\s*\{[^\n]*\}\s*\n\s*\{", source.head[source.start :]):  # JSON Lines under another name
                yield from JsonLines().frames(split, options)
                return
            data = bytearray()
            while piece := source.read(1 << 24):
                data += piece
                if len(data) > MAX_DOCUMENT_BYTES:
                    raise LimitError(f"{url}: a JSON document may hold at most 1 GB. JSON Lines has no limit.")
        try:
            document = loads(bytes(data[source.start :]).rstrip() or b"[]")
        except (ValueError, RecursionError) as error:
            raise FileError(f"{url}:{getattr(error, 'lineno', 1)}: {_reason(error, bytes(data))}.") from None
        records = document if isinstance(document, list) else [document]
        step = max(1, len(records) * options.batch_bytes // (len(data) + 1))
        for start in range(0, len(records), step):
            some = records[start : start + step]
            faults = {
                at: (_NOT_AN_OBJECT, json.dumps(row).encode())
                for at, row in enumerate(some)
                if not isinstance(row, dict)
            }
            frame = frame_of([row if isinstance(row, dict) else {} for row in some])
            check_names(frame.columns)
            yield unreadable(numbered(frame, start), faults)

    def write(self, frames: Iterable[pl.DataFrame], schema: pl.Schema, file: BinaryIO, sep: str | None) -> None:
        before = b"[\n"
        for frame in (frame for frame in frames if frame.height):
            file.write(before + json_rows(frame).str.join(",\n").cast(pl.Binary).item())
            before = b",\n"
        file.write(b"[]\n" if before == b"[\n" else b"\n]\n")


def by_arrow(block: text.Block) -> pl.DataFrame | None:
    """Arrow is right about flat records that agree in their types, once it is told which values are text."""
    end, records = int(block.ends[-1]), block.records()
    first = parsed(block.data[: block.ends[0]])
    if isinstance(first, str) or not first or any(isinstance(value, list | dict) for value in first.values()):
        return None
    if not (records.bin.starts_with(b"{") & records.bin.ends_with(b"}")).all():
        return None
    if _may_be_too_deep(block) or _keys_abound(records):
        return None
    known = {name: pa.large_string() for name, value in first.items() if isinstance(value, str)}
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(pa.py_buffer(block.data)[:end]),
            pyarrow.json.ReadOptions(use_threads=False, block_size=end + 1),
            pyarrow.json.ParseOptions(explicit_schema=pa.schema(known)),
        )
        table.validate(full=True)
    except pa.ArrowException:
        return None
    if table.num_rows != len(block.ends) or any(
        pa.types.is_nested(t) or pa.types.is_temporal(t) for t in table.schema.types
    ):
        return None
    if table.num_columns > MAX_COLUMNS:
        return None
    frame = pl.DataFrame(table.select(list(dict.fromkeys([*first, *table.column_names]))))
    rounded = any(series.dtype == pl.Float64 and (series.abs() >= EXACT_IN_FLOAT).any() for series in frame)
    return None if rounded else frame


def _may_be_too_deep(block: text.Block) -> bool:
    """Arrow has no limit on nesting, and overflows the stack. A short record cannot be deep enough for that."""
    starts = block.starts
    long = np.flatnonzero(block.ends - starts > 10 * MAX_DEPTH)
    return any(
        block.data.count(b"[", start, end) + block.data.count(b"{", start, end) > MAX_DEPTH
        for start, end in zip(starts[long].tolist(), block.ends[long].tolist(), strict=True)
    )


def _keys_abound(records: pl.Series) -> bool:
    """Arrow fills a column for every key before they can be counted, so a sample has to tell if ids serve as keys."""
    step = len(records) // _SAMPLE
    sample = map(parsed, records.gather_every(step)) if step > 4 else ()
    uses = Counter(key for record in sample if isinstance(record, dict) for key in record)
    return list(uses.values()).count(1) * step > MAX_COLUMNS // 2


def _by_python(block: text.Block) -> pl.DataFrame:
    lines = block.records().to_list()
    if (frame := by_columns(lines)) is not None:
        return block.located(frame)
    records = list(map(parsed, lines))
    faults = {at: (record, lines[at]) for at, record in enumerate(records) if isinstance(record, str)}
    return unreadable(
        block.located(frame_of([{} if isinstance(record, str) else record for record in records])), faults
    )


def parsed(line: bytes) -> dict[str, Any] | str:
    """The record, or what is wrong with it."""
    try:
        record = loads(line)
    except (ValueError, RecursionError) as error:
        return _reason(error, line) if line.strip() else EMPTY_ROW
    return record if isinstance(record, dict) else _NOT_AN_OBJECT


def _reason(error: Exception, data: bytes) -> str:
    if data.decode(errors="replace").encode() != data:
        return text.NOT_UTF8
    cause = getattr(error, "msg", "it is too deep or too long")
    return f"the text is not valid JSON at column {getattr(error, 'colno', 1)}: {cause}"
