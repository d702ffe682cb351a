"""The values at many paths of many JSON records, from one pass that builds nothing else."""

import pickle
import re
from collections.abc import Iterable

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from beam_rda.languages import processes
from beam_rda.languages.eqr import decoding
from beam_rda.languages.eqr.decoding import Path


def path_of(text: str) -> Path:
    return tuple(part.replace("\\.", ".") for part in re.split(r"(?<!\\)\.", text))


def values_at(paths: Iterable[Path], records: pl.Series) -> tuple[dict[Path, pl.Series], list[int]]:
    """The values as JSON, and the places of the records that are not JSON."""
    records, wanted = records.fill_null("null"), tuple(dict.fromkeys(paths))
    if records.str.contains("\0", literal=True).any():
        records = records.str.replace_all("\0", "\1", literal=True)  # which is no more JSON than it was
    found, bad = pickle.loads(processes.over(records, "\0", decoding.extract, wanted))
    return {path: _series(joined) for path, joined in found.items()}, bad


def _series(joined: bytes) -> pl.Series:
    texts = pc.split_pattern(pa.array([joined], pa.large_string()), "\0").flatten()[:-1]
    return pl.Series(pc.if_else(pc.equal(texts, "null"), None, texts) if b"null" in joined else texts)
