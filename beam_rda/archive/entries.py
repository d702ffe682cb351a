"""What the catalog says of one object."""

import re
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from beam_rda.languages.times.epoch import moment
from beam_rda.values.type_names import named

TIME, ORIGIN, OFFSET = OWN_COLUMNS = "rda_time", "rda_origin", "rda_offset"
"""The columns that every object has after the user's. The last two make up an event's id."""
UNDATED = "undated"
OBJECT = re.compile(r"(?:\d{8}T\d{6}Z|undated)-(?P<writer>\d{20}[0-9a-f]{10})-[0-9a-f]+\.[.a-z]+")


@dataclass
class Entry:
    path: str
    """From the topic's folder."""
    partition: str
    window: int | None
    """The start of its window. Like `first` and `last`, in microseconds since the epoch, and None if undated."""
    first: int | None
    last: int | None
    rows: int
    size: int
    raw_size: int
    sha256: str
    format: str
    schema: dict[str, Any]
    sources: dict[str, list[int]]
    """For each file or partition that its rows came from, their least and greatest offsets."""
    written: str
    bounds: dict[str, list[Any]] = field(default_factory=dict)
    """For some columns, the least and greatest value, or nothing if all are null."""
    bloom: str | None = None
    """The SHA-256 of its file of Bloom filters."""
    key_id: str | None = None

    @property
    def types(self) -> dict[str, pl.DataType]:
        return {name: named(kind) for name, kind in self.schema.items()}

    @property
    def day(self) -> str:
        return UNDATED if self.window is None else moment(self.window).date().isoformat()

    @property
    def files(self) -> list[str]:
        return [self.path, *[bloom_path(self.path)] * bool(self.bloom)]


def bloom_path(path: str) -> str:
    return f"_catalog/blooms/{path.rpartition('/')[2]}.bloom"


def spelt(count: int | None) -> str | None:
    return None if count is None else moment(count).isoformat().replace("+00:00", "Z")
