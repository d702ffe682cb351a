"""Excel workbooks: one sheet as a table."""

import datetime as dt
import io
import math
import zipfile
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

import polars as pl

from beam_rda.core.storage import shown
from beam_rda.errors import FileError, LimitError, suggest
from beam_rda.files.formats.base import EMPTY_ROW, Format, Options, Split, numbered, unique_names, unreadable
from beam_rda.files.formats.layout import header_index
from beam_rda.files.formats.text import content
from beam_rda.values.columns import check_names
from beam_rda.values.python import from_python, to_json, to_python
from beam_rda.values.types import DIGITS_IN_FLOAT

MAX_ROWS, MAX_COLUMNS, MAX_CELL = 1_048_575, 16_384, 32_767
MAX_UNPACKED_BYTES = 2 << 30


class Workbook(Format):
    compressible = False

    def frames(self, split: Split, options: Options) -> Iterator[pl.DataFrame]:
        url = shown(split.file.url)
        with content(split.file) as stream:
            rows = _sheet(url, io.BytesIO(stream.read()), options.sheet)
        try:
            above = options.skip_rows
            above = header_index([[str(cell) for cell in row] for row in rows[:40]]) if above is None else above
        except FileError as error:
            raise FileError(f"{url}: {error}") from None
        if above < len(rows):
            used = [at for at in range(len(rows[above])) if any(row[at] != "" for row in rows[above:])]
            names, body = unique_names(_name(rows[above][at]) for at in used), rows[above + 1 :]
            check_names(names)
            columns = [_column(name, [_value(row[at]) for row in body]) for name, at in zip(names, used, strict=True)]
            empty = {at: (EMPTY_ROW, b"") for at, row in enumerate(body) if all(cell == "" for cell in row)}
            yield unreadable(numbered(pl.DataFrame(columns), above + 1), empty)

    def write(self, frames: Iterable[pl.DataFrame], schema: pl.Schema, file: BinaryIO, sep: str | None) -> None:
        import xlsxwriter

        if len(schema) > MAX_COLUMNS:
            raise LimitError(f"A sheet holds at most {MAX_COLUMNS:,} columns.")
        as_text = dict.fromkeys(["strings_to_formulas", "strings_to_urls"], False)
        settings = {
            "constant_memory": True,
            "remove_timezone": True,
            "default_date_format": "yyyy-mm-dd hh:mm:ss",
            **as_text,
        }
        with xlsxwriter.Workbook(file, settings) as book:
            sheet, number = book.add_worksheet(), 0
            sheet.add_write_handler(str, lambda sheet, row, column, text, *_: sheet.write_string(row, column, text))
            if sheet.write_row(0, 0, list(schema)):
                raise LimitError(f"A column's name does not fit: a cell holds {MAX_CELL:,} characters.")
            for frame in frames:
                for row in zip(*map(to_python, frame), strict=True):
                    number += 1
                    if number > MAX_ROWS or sheet.write_row(number, 0, map(_cell, row)):
                        raise LimitError(
                            f"Row {number:,} does not fit: a sheet holds {MAX_ROWS:,} rows, and a "
                            f"cell {MAX_CELL:,} characters."
                        )


def _sheet(url: str, data: io.BytesIO, name: str | None) -> list[list[Any]]:
    import python_calamine

    try:
        if sum(member.file_size for member in zipfile.ZipFile(data).infolist()) > MAX_UNPACKED_BYTES:
            raise LimitError(f"{url}: the workbook unpacks to more than {MAX_UNPACKED_BYTES >> 30} GB.")
        data.seek(0)
        book = python_calamine.load_workbook(data)
        if name is not None and name not in book.sheet_names:
            raise FileError(f"{url}: there is no sheet {name!r}.{suggest(name, book.sheet_names)}")
        shown_names = [
            sheet.name for sheet in book.sheets_metadata if sheet.visible == python_calamine.SheetVisibleEnum.Visible
        ]
        sheets = (book.get_sheet_by_name(each, load_merged_cells=False) for each in ([name] if name else shown_names))
        filled = [sheet for sheet in sheets if sheet.height]
    except (zipfile.BadZipFile, python_calamine.CalamineError) as error:
        raise FileError(f"{url}: cannot read it as a workbook: {error}") from None
    if len(filled) > 1:
        raise FileError(
            f"{url}: several sheets hold cells. Give sheet, one of: {', '.join(sheet.name for sheet in filled)}."
        )
    if not filled:
        return []
    margin = filled[0].start[1] if filled[0].start else 0
    return [
        [cell.value if isinstance(cell, python_calamine.CellError) else cell for cell in row[margin:]]
        for row in filled[0].to_python(skip_empty_area=False, preserve_errors=True)
    ]


def _value(cell: Any) -> Any:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 10**DIGITS_IN_FLOAT:
        return int(cell)
    return None if cell == "" else cell


def _name(cell: Any) -> str:
    return "" if cell == "" else str(_value(cell))


def _column(name: str, values: list[Any]) -> pl.Series:
    if any(isinstance(value, dt.datetime) for value in values):  # a time at midnight is read as a date
        values = [dt.datetime.combine(value, dt.time()) if type(value) is dt.date else value for value in values]
    return from_python(name, values)


def _cell(value: Any) -> Any:
    """What Excel would round or cannot hold is written as text."""
    if isinstance(value, dt.date):
        return value if value.year > 1900 else value.isoformat()
    if value is None or isinstance(value, str) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return value if isinstance(value, int) and abs(value) < 10**DIGITS_IN_FLOAT else to_json(value).strip('"')
