"""Messages as rows, and rows as messages."""

import codecs
from typing import Any

import numpy as np
import orjson
import polars as pl

from beam_rda.core.batch import user_columns
from beam_rda.files.formats import json_rows, text
from beam_rda.files.formats.json_columns import by_columns
from beam_rda.values.python import frame_of
from beam_rda.values.text import json_rows as json_texts


def rows_in(payloads: list[bytes]) -> pl.DataFrame:
    """A JSON object is a row. Any other message is the column `raw`, with bytes that are not UTF-8 as escapes."""
    data = b"\n".join([*payloads, b""])
    ends = np.cumsum(np.fromiter(map(len, payloads), np.int64, len(payloads)) + 1)
    starts = np.frombuffer(data, np.uint8)[np.append(0, ends[:-1])]
    if not np.isin(starts, list(b"{ \t\r\n\xef")).any():
        raw, faults = text.decoded(pl.Series(payloads, dtype=pl.Binary))
        if not faults:
            return raw.to_frame("raw")
    frame = json_rows.by_arrow(text.Block(0, data, ends, None))
    # Arrow reads 1 as 1.0 beside fractions, which would show if the column turned out to be mixed.
    if frame is not None and not any((each == each.floor()).any() for each in frame if each.dtype == pl.Float64):
        return frame
    frame = by_columns(payloads)
    return frame_of([*map(_record, payloads)]) if frame is None else frame


def _record(payload: bytes) -> dict[str, Any]:
    record = json_rows.parsed(payload.removeprefix(codecs.BOM_UTF8))
    return as_raw(payload) if isinstance(record, str) else record


def as_raw(payload: bytes) -> dict[str, str]:
    return {"raw": payload.decode(errors="backslashreplace")}


def as_objects(payloads: list[bytes]) -> list[bytes]:
    """Each message's row as one line of JSON. An object keeps its spelling."""
    bare = [payload.removeprefix(codecs.BOM_UTF8) for payload in payloads]
    return [
        each.replace(b"\n", b" ").replace(b"\r", b" ")
        if each.lstrip()[:1] == b"{" and isinstance(json_rows.parsed(each), dict)
        else orjson.dumps(as_raw(each))
        for each in bare
    ]


def payloads_of(frame: pl.DataFrame) -> pl.Series:
    return json_texts(user_columns(frame)).cast(pl.Binary)
