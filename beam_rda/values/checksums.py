"""Version 1 of the row and dataset checksums. Users store these: docs/integrity.md has the encoding, which is fixed."""

import hashlib
import hmac
import json
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl
import polars_hash

from beam_rda.values.columns import get
from beam_rda.values.text import as_json, text_of, without_zeros
from beam_rda.values.types import is_mixed

_VERSION = "rda1"
_FIELD, _VALUE, _ESCAPE = "\x1e", "\x1f", "\x1b"
_SPECIAL = "[\x1b\x1e\x1f]"


def hexdigests(texts: pl.Series, secret: str | None) -> pl.Series:
    """SHA-256, or with a secret HMAC-SHA-256."""
    hashing = polars_hash.col("text").chash
    return (
        texts.to_frame("text")
        .select(hashing.sha2_256() if secret is None else hashing.hmac_sha256(key=secret))
        .to_series()
    )


def row_checksums(frame: pl.DataFrame, names: Iterable[str], secret: str | None) -> pl.Series:
    return hexdigests(encoded(frame, names), secret)


def encoded(frame: pl.DataFrame, names: Iterable[str]) -> pl.Series:
    fields = [(name, *_spelt(get(frame, name))) for name in sorted(set(names))]
    plain = _joined(fields, frame.height)
    if _control_characters(plain) == 2 * sum(text.count() for _, _, text in fields):  # so nothing needs an escape
        return plain
    return _joined(
        [(_escaped(pl.Series([name]))[0], kind, _escaped(text)) for name, kind, text in fields], frame.height
    )


def _control_characters(texts: pl.Series) -> int:
    """Texts that have just been made mostly lie side by side in their buffers, and need not be joined."""
    buffers = texts.rechunk().to_arrow(compat_level=pl.CompatLevel.newest()).buffers()[2:]
    if sum(map(len, buffers)) != texts.str.len_bytes().cast(pl.Int64).sum():
        buffers = [texts.str.join("").cast(pl.Binary).item()]
    return sum(int(np.count_nonzero(np.frombuffer(each, np.uint8) < 0x20)) for each in buffers)


def _joined(fields: list[tuple[str, str, pl.Series]], height: int) -> pl.Series:
    template, texts = _VERSION, [pl.repeat("", height, eager=True)]
    for name, kind, text in fields:
        label = f"{_FIELD}{name}{_VALUE}{kind}"
        if text.has_nulls() or not set(label).isdisjoint("{}"):
            label, text = "", (label + text).fill_null("")
        template += f"{label}{{}}"
        texts.append(text)
    return pl.select(pl.format(f"{{}}{template}", *texts)).to_series()


def _escaped(text: pl.Series) -> pl.Series:
    return text.str.replace_all(_SPECIAL, f"{_ESCAPE}${{0}}")


def _spelt(values: pl.Series) -> tuple[str, pl.Series]:
    """The letter of the values' kind and their text. Where kinds differ, each text starts with its own letter."""
    dtype = values.dtype
    if dtype.is_integer() or dtype == pl.Boolean:
        return "n" if dtype.is_integer() else "b", values.cast(pl.String)
    if not (dtype.is_numeric() or dtype.is_nested() or is_mixed(dtype)):
        return "s", text_of(values)
    texts = values.to_frame().select(as_json(pl.first(), dtype)).to_series()
    is_plain = texts.str.contains(r"^-?(?:[1-9][0-9]*(?:\.[0-9]+)?|0\.[0-9]*[1-9][0-9]*)$")
    spelt = texts.to_frame().select(pl.lit("n") + without_zeros(pl.first())).to_series()
    others = texts.filter(~is_plain)
    if len(others):
        known = {text: _spelt_json(text) for text in others.unique()}
        spelt.scatter((~is_plain).fill_null(False).arg_true(), others.replace_strict(known, return_dtype=pl.String))
    return "", spelt


def _spelt_json(text: str) -> str:
    value = json.loads(text, parse_float=Decimal)
    if isinstance(value, str):
        return f"s{value}"
    return ("b" if isinstance(value, bool) else "j" if isinstance(value, list | dict) else "n") + _canonical(value)


def _canonical(value: Any) -> str:
    if isinstance(value, dict):
        fields = (f"{_canonical(key)}:{_canonical(value[key])}" for key in sorted(value) if value[key] is not None)
        return f"{{{','.join(fields)}}}"
    if isinstance(value, list):
        return f"[{','.join(map(_canonical, value))}]"
    if isinstance(value, Decimal):
        digits = f"{value:f}" if value else "0"
        return digits.rstrip("0").rstrip(".") if "." in digits else digits
    return json.dumps(value, ensure_ascii=False)


def total(checksums: pl.Series) -> int:
    """The sum of the checksums as numbers. Text that is no checksum adds nothing."""
    valid = checksums.filter(checksums.str.contains("^[0-9a-f]{64}$"))
    words = np.frombuffer(bytes.fromhex(valid.str.join("").item()), ">u4").reshape(-1, 8).sum(axis=0, dtype=np.uint64)
    return sum(int(word) << 32 * (7 - at) for at, word in enumerate(words))


def dataset_checksum(rows: int, summed: int, secret: str | None) -> str:
    message = f"{_VERSION}:{rows}:{summed % 2**256:064x}".encode()
    return (
        hashlib.sha256(message).hexdigest()
        if secret is None
        else hmac.new(secret.encode(), message, "sha256").hexdigest()
    )
