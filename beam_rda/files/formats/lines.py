"""Plain text: a row for each line, or for each run of lines that belong together."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import BinaryIO

import polars as pl

from beam_rda.errors import ColumnError
from beam_rda.files.formats import text
from beam_rda.files.formats.base import Format, Options, Split, unreadable
from beam_rda.languages import regex
from beam_rda.values.text import text_of
from beam_rda.values.types import Findings


class Lines(Format):
    by_line = True

    def splits(self, whole: Split, options: Options, size: int) -> list[Split]:
        with text.opened(whole.file, options.encoding) as source:
            return source.splits(whole, size, options.stripes, _cutter(options))

    def stated(self, split: Split, options: Options) -> Findings:
        return {"raw": pl.String()}

    def frames(self, split: Split, options: Options) -> Iterator[pl.DataFrame]:
        with text.opened(split.file, options.encoding) as source:
            for block in source.own_blocks(split, options, _cutter(options)):
                raw, faults = text.decoded(block.records())
                raw = raw.str.replace_all("\r\n", "\n", literal=True) if options.multiline else raw
                yield unreadable(block.located(raw.to_frame("raw")), faults)

    def write(self, frames: Iterable[pl.DataFrame], schema: pl.Schema, file: BinaryIO, sep: str | None) -> None:
        if len(schema) > 1:
            raise ColumnError(
                f"Lines hold one column, and the rows have {len(schema)}. "
                "Select one, or end the name in .csv, .jsonl or .parquet."
            )
        for frame in frames:
            write_lines(text_of(frame.to_series()).fill_null("") if schema else pl.Series([""] * frame.height), file)


def write_lines(lines: pl.Series, file: BinaryIO) -> None:
    if len(lines):
        file.write(lines.str.join("\n").cast(pl.Binary).item())
        file.write(b"\n")


def _cutter(options: Options) -> text.Cutter | None:
    return partial(_before_first_lines, options.multiline) if options.multiline else None


def _before_first_lines(pattern: str, data: bytes, line_ends: text.Offsets, final: bool) -> text.Offsets:
    lines, _ = text.decoded(text.Block(0, data, line_ends, None).records())
    is_first = regex.compiled(pattern).test(lines[1:])[0].fill_null(True)
    return line_ends[is_first.append(pl.Series([final])).to_numpy()]
