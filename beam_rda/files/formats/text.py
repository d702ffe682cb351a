"""A text file as blocks of whole records in UTF-8, whatever its compression, encoding and line ends."""

import codecs
import importlib
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from beam_rda.core.storage import File, is_local, is_web, line_at, reading, shown
from beam_rda.errors import FileError, LimitError
from beam_rda.files.formats.base import Options, Split
from beam_rda.values import hidden
from beam_rda.values.columns import check_names
from beam_rda.values.repeats import constant

MAX_RECORD_BYTES = 128 << 20
NOT_UTF8 = "the text is not valid UTF-8: if the file has another encoding, give it, such as encoding = 'cp1252'"
HEAD_BYTES = 1 << 19
_ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
_COMPRESSIONS = {"gz": "isal.igzip", "gzip": "isal.igzip", "zst": _ZSTD, "zstd": _ZSTD, "bz2": "bz2", "xz": "lzma"}

Offsets = np.ndarray[Any, np.dtype[np.int64]]
Cutter = Callable[[bytes, Offsets, bool], Offsets]
"""Of the ends of a text's lines, those that end a record, or the first of them. The last argument says that no more
text follows."""


def compression_of(url: str) -> str | None:
    return _COMPRESSIONS.get(shown(url).rpartition(".")[2].lower())


@contextmanager
def through(compression: str | None, file: BinaryIO, mode: str) -> Iterator[BinaryIO]:
    if compression is None:
        yield file
        return
    module = importlib.import_module(compression)
    settings = (
        {"options": {module.CompressionParameter.checksum_flag: 1}} if (compression, mode) == (_ZSTD, "wb") else {}
    )
    with module.open(file, mode, **settings) as stream:
        yield stream


@contextmanager
def content(file: File) -> Iterator[BinaryIO]:
    with reading(file.url) as stored, through(compression_of(file.url), stored, "rb") as stream:
        yield stream


class Block(NamedTuple):
    """Whole records, each with its line end. `lines` holds the number of each one's first line, if known."""

    offset: int
    data: bytes
    ends: Offsets
    lines: Offsets | None

    @property
    def starts(self) -> Offsets:
        return np.concatenate(([0], self.ends[:-1]))

    def records(self) -> pl.Series:
        """Binary, without the line ends and without a copy."""
        stops = self.ends - 1
        if b"\r" in self.data:
            stops -= (np.frombuffer(self.data, np.uint8)[stops - 1] == ord("\r")) & (stops > self.starts)
        offsets = np.append(np.column_stack((self.starts, stops)), self.ends[-1])
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(self.data)]
        return pl.Series(pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)).gather_every(2)

    def parts(self, count: int) -> Iterator["Block"]:
        step = -(-len(self.ends) // count)
        for at in range(0, len(self.ends), step):
            start, ends = int(self.ends[at - 1]) if at else 0, self.ends[at : at + step]
            lines = None if self.lines is None else self.lines[at : at + step]
            yield Block(self.offset + start, self.data[start : ends[-1]], ends - start, lines)

    def located(self, frame: pl.DataFrame) -> pl.DataFrame:
        check_names(frame.columns)  # afterwards, a name like a hidden column's would pass for one
        lines = (
            constant(None, pl.UInt64(), len(self.ends)) if self.lines is None else pl.Series(self.lines.view(np.uint64))
        )
        offsets = pl.Series(hidden.OFFSET, (self.starts + self.offset).view(np.uint64))
        return pl.DataFrame([*frame, offsets, lines.alias(hidden.LINE)])


class Text:
    """`head` is the start of the text. Offsets count the bytes that `read` gives."""

    def __init__(self, file: File, stream: BinaryIO, encoding: str) -> None:
        self.file, self._stream, self._decoder = file, stream, None
        head = stream.read(HEAD_BYTES)
        self.head_is_all = len(head) < HEAD_BYTES
        marked = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}
        self.encoding = next(
            (name for mark, name in marked.items() if head.startswith(mark)), codecs.lookup(encoding).name
        )
        if self.encoding not in ("utf-8", "utf-8-sig"):
            self._decoder = codecs.getincrementaldecoder(self.encoding)()
        head = self._recoded(head)
        self._old_mac = b"\n" not in head and b"\r" in head[:-1]
        self.head = head.replace(b"\r", b"\n") if self._old_mac else head
        self.start = len(codecs.BOM_UTF8) * head.startswith(codecs.BOM_UTF8)
        self.stored_as_is = not (self._decoder or self._old_mac or compression_of(file.url) or is_web(file.url))
        self._at = 0

    def _recoded(self, data: bytes) -> bytes:
        try:
            return self._decoder.decode(data, not data).encode() if self._decoder else data
        except UnicodeError:
            raise FileError(f"{shown(self.file.url)}: the text is not valid {self.encoding}.") from None

    def read(self, size: int) -> bytes:
        data = self.head[self._at : self._at + size]
        if data and self.stored_as_is and size > len(data):
            data += self._stream.read(size - len(data))
        while not data and size:
            stored = self._stream.read(size)
            data = self._recoded(stored)
            data = data.replace(b"\r", b"\n") if self._old_mac else data
            if not stored:
                break
        self._at += len(data)
        return data

    def seek(self, offset: int) -> int | None:
        """Move forward. Gives the number of the line there, if that was found on the way."""
        if self.stored_as_is and offset > len(self.head):
            self._at = self._stream.seek(offset)
            return None
        line = 1
        while self._at < offset and (
            data := self.read(min(offset - self._at, 1 << 22) // (4 if self._decoder else 1) or 1)
        ):
            line += data.count(b"\n")
        return line

    def blocks(
        self, start: int, end: int | None, size: int, cut: Cutter | None = None, numbered: bool = False
    ) -> Iterator[Block]:
        """A local file is read as far as it reached when listed; any other, to its true end."""
        if end is None and self.stored_as_is and is_local(self.file.url):
            end = self.file.size or None
        offset = max(start, self.start)
        line = self.seek(offset)
        line = line_at(self.file.url, offset, str(self.file.modified)) if line is None and numbered else line
        rest, final, done = b"", False, 0
        while not final or (rest and done):
            wanted = max(size, len(rest))
            # A short tail joins the block before it.
            more = self.read(wanted if end is None or end - self._at > wanted * 1.25 else max(0, end - self._at))
            final = not more or (end is not None and self._at >= end)
            if not more and end is not None and self._at < end:
                raise FileError(f"{shown(self.file.url)}: the file shrank while it was read.")
            data = rest + more
            data += b"\n" if final and data and not data.endswith(b"\n") else b""
            line_ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")) + 1
            ends = cut(data, line_ends, final) if cut and len(line_ends) else line_ends
            if (ends[0] if len(ends) else len(data)) > MAX_RECORD_BYTES:
                place = line or line_at(self.file.url, offset, str(self.file.modified))
                raise LimitError(
                    f"{shown(self.file.url)}:{place}: the record is longer than {MAX_RECORD_BYTES >> 20} MB."
                )
            done = int(ends[-1]) if len(ends) else 0
            if done:
                passed = (
                    np.arange(len(ends) + 1)
                    if ends is line_ends
                    else np.append(0, np.searchsorted(line_ends, ends) + 1)
                )
                block = Block(offset, data, ends, None if line is None else passed[:-1] + line)
                yield from block.parts(done // size) if done > 4 * size else [block]  # as after a quote left open
                line = None if line is None else line + int(passed[-1])
            offset, rest = offset + done, data[done:]

    def own_blocks(self, split: Split, options: Options, cut: Cutter | None = None) -> Iterator[Block]:
        blocks = self.blocks(split.start, split.end, options.batch_bytes, cut, options.source_columns)
        return islice(blocks, split.stripe[0], None, split.stripe[1])

    def splits(
        self, whole: Split, size: int, stripes: int, cut: Cutter | None = None, from_start: bool = False
    ) -> list[Split]:
        """`from_start` says that a record's end can be known only by reading all that comes before it."""
        end = whole.end or self.file.size or 0
        if not self.stored_as_is:
            stripes = stripes if compression_of(self.file.url) else 1
            return [whole._replace(stripe=(at, stripes)) for at in range(stripes)]
        starts = [whole.start]
        if from_start:
            for block in self.blocks(whole.start, end, min(size, 1 << 20), cut):
                starts += [block.offset] if block.offset - starts[-1] >= size else []
        while not from_start and (near := starts[-1] + size) < end:
            self._at = self._stream.seek(near)
            self.head = b""
            blocks = self.blocks(near, end, min(size, 1 << 16), cut)
            first = next(blocks)
            if first.offset + first.ends[0] >= end:
                break
            starts.append(first.offset + int(first.ends[0]))
        return [
            whole._replace(start=start, end=stop) for start, stop in zip(starts, [*starts[1:], whole.end], strict=True)
        ]


@contextmanager
def opened(file: File, encoding: str) -> Iterator[Text]:
    with content(file) as stream:
        yield Text(file, stream, encoding)


def decoded(records: pl.Series) -> tuple[pl.Series, dict[int, tuple[str, bytes]]]:
    """The records as text, and those that are not UTF-8."""
    try:
        return records.cast(pl.String), {}
    except (pl.exceptions.ComputeError, pl.exceptions.InvalidOperationError):
        every = records.to_list()
    texts = [record.decode(errors="replace") for record in every]
    faults = {at: (NOT_UTF8, record) for at, record in enumerate(every) if texts[at].encode() != record}
    return pl.Series(texts, dtype=pl.String), faults
