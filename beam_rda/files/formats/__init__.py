"""File formats: bytes to frames and back. Nothing here needs Beam."""

from pathlib import PurePosixPath

from beam_rda.core.storage import shown
from beam_rda.files.formats.base import Format
from beam_rda.files.formats.delimited import Delimited
from beam_rda.files.formats.json_rows import JsonDocument, JsonLines
from beam_rda.files.formats.lines import Lines
from beam_rda.files.formats.parquet import Parquet
from beam_rda.files.formats.text import compression_of
from beam_rda.files.formats.xlsx import Workbook

FORMATS: dict[str, Format] = {
    "lines": Lines(),
    "csv": Delimited(","),
    "tsv": Delimited("\t"),
    "json": JsonDocument(),
    "jsonl": JsonLines(),
    "parquet": Parquet(),
    "xlsx": Workbook(),
}
_OTHER_EXTENSIONS = {"ndjson": "jsonl", "tab": "tsv", "pq": "parquet", "xlsm": "xlsx"}


def format_name(url: str) -> str:
    """By the extension, before any that says how the file is compressed."""
    path = PurePosixPath(shown(url).lower())
    extension = (path.with_suffix("") if compression_of(url) else path).suffix[1:]
    return extension if extension in FORMATS else _OTHER_EXTENSIONS.get(extension, "lines")
