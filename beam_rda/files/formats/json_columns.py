"""JSON objects as columns, with no Python object for what is nested in them.

Polars cannot say whether nested values have one shape: it fills an absent key with null, and forgets the order of keys.
So a sample's shape becomes a regex, which every value must match.
"""

import json
from contextlib import suppress
from typing import Any

import msgspec
import polars as pl

from beam_rda.values.python import MAX_DEPTH, keys_of, loose_from_python, survey_python, to_json
from beam_rda.values.types import MIXED, final_type, is_mixed

_MEMBERS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_SAMPLE = 64
_SCALARS: dict[Any, str] = {
    pl.String: r'"(?:[^"\\]|\\[^u]|\\u[^dD]|\\u[dD][0-7]|\\u[dD][89abAB]..\\u[dD][c-fC-F])*"',  # no half of a pair
    pl.Boolean: "true|false",
    pl.Int64: "-?[1-8]?[0-9]{1,18}",
    pl.Float64: r"0|-?[1-9][0-9]{0,14}|-?[0-9]+(?:\.[0-9]+|(?:\.[0-9]+)?[eE][-+]?[0-9]{1,2})",  # no integer is rounded
    pl.Null: "null",
}


def by_columns(records: list[bytes]) -> pl.DataFrame | None:
    """What `frame_of` would give, if every record is an object that the fast parser can read."""
    with suppress(ValueError, RecursionError):
        members = list(map(_MEMBERS.decode, records))
        columns = [_column(name, [each.get(name, b"null") for each in members]) for name in keys_of(members)]
        return pl.DataFrame(columns or None, height=len(records))
    return None


def _column(name: str, texts: list[Any]) -> pl.Series:
    shape = final_type(survey_python(_decoded(texts[:: len(texts) // _SAMPLE + 1])))
    if shape.is_nested():
        with suppress(pl.exceptions.PolarsError):
            column = pl.Series(name, [*map(bytes, texts)], pl.Binary).cast(pl.String)
            if column.str.contains(rf"\A{_pattern(shape)}\z").all():
                return column.str.json_decode(shape)
    if is_mixed(shape) and all(len(text) <= MAX_DEPTH or _brackets(bytes(text)) <= MAX_DEPTH for text in texts):
        values = map(msgspec.json.decode, texts)
        return pl.Series(name, [None if each is None else to_json(each) for each in values], pl.String).ext.to(MIXED)
    return loose_from_python(name, _decoded(texts))


def _decoded(texts: list[Any]) -> list[Any]:
    return msgspec.json.decode(b"[%b]" % b",".join(texts))


def _brackets(text: bytes) -> int:
    return text.count(b"[") + text.count(b"{")


def _pattern(dtype: Any) -> str:
    if isinstance(dtype, pl.Struct):
        keys = (pl.escape_regex(json.dumps(field.name, ensure_ascii=False)) for field in dtype.fields)
        members = (f"{key} *: *{_pattern(field.dtype)}" for key, field in zip(keys, dtype.fields, strict=True))
        return rf"(?:null|\{{ *{' *, *'.join(members)} *\}})"
    if isinstance(dtype, pl.List):
        return rf"(?:null|\[ *(?:{_pattern(dtype.inner)} *(?:, *|\]))*\]?)"
    return f"(?:null|{_SCALARS[dtype.base_type()]})"
