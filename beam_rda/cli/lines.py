"""The lines of a file or of stdin, for the commands that try something on them without running a pipeline."""

import codecs
import shutil
import sys
import tempfile
from collections.abc import Iterator

import polars as pl
import typer

from beam_rda.core.storage import shown
from beam_rda.files.formats import FORMATS
from beam_rda.files.formats.base import Options, Split
from beam_rda.files.listing import find_files
from beam_rda.values import hidden


def numbered_lines(name: str, encoding: str = "utf-8") -> Iterator[pl.DataFrame]:
    """Each line as `files:loadfile` reads it, with its file, its number, and why it cannot be read."""
    try:
        options = Options(encoding=codecs.lookup(encoding).name, source_columns=True)
    except LookupError:
        raise typer.BadParameter("there is no such encoding", param_hint="--encoding") from None
    with tempfile.NamedTemporaryFile() as piped:
        if name == "-":
            shutil.copyfileobj(sys.stdin.buffer, piped)
            piped.flush()
        files = find_files(piped.name if name == "-" else name)
        for file in files:
            source = "stdin" if name == "-" else shown(name if len(files) == 1 else file.url)
            for frame in FORMATS["lines"].frames(Split(0, file), options):
                fault = pl.col(hidden.ERROR) if hidden.ERROR in frame.columns else pl.lit(None, pl.String)
                yield frame.select("raw", source=pl.lit(source), number=hidden.LINE, fault=fault)
