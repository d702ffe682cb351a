"""Converting a column to a type that a user names."""

import polars as pl

from beam_rda.values import hidden
from beam_rda.values.columns import HIDDEN, get, put
from beam_rda.values.text import text_of
from beam_rda.values.types import EXACT_IN_FLOAT

TYPES: dict[str, pl.DataType] = {"str": pl.String(), "int": pl.Int64(), "float": pl.Float64(), "bool": pl.Boolean()}
_TRUTHS = dict.fromkeys(["true", "t", "yes", "y", "1", "1.0"], True) | dict.fromkeys(
    ["false", "f", "no", "n", "0", "0.0"], False
)
_CALLED = {"int": "a whole number of 64 bits", "float": "a number", "bool": "true or false"}


def cast(values: pl.Series, kind: str) -> tuple[pl.Series, pl.Series | None]:
    """The converted values, and which of them did not convert. Blank text becomes null, and no fraction is cut off."""
    dtype = TYPES[kind]
    if kind == "str" or values.dtype == dtype:
        return text_of(values) if kind == "str" else values, None
    if kind != "bool" and (values.dtype in (pl.String, pl.Boolean) or values.dtype.is_integer()):
        direct = values.cast(dtype, strict=False)
        if direct.null_count() == values.null_count():
            return direct, None
    text = pl.first().str.strip_chars()
    number = text.cast(pl.Float64, strict=False)
    if kind == "bool":
        result = text.str.to_lowercase().replace_strict(_TRUTHS, default=None, return_dtype=dtype)
    elif kind == "float":
        result = number
    else:
        scientific = text.str.contains("[eE]") & (number == number.floor()) & (number.abs() <= EXACT_IN_FLOAT)
        plain = text.str.replace(r"\.0*$", "").cast(dtype, strict=False)
        result = pl.coalesce(plain, pl.when(scientific).then(number).cast(dtype))
    found = text_of(values).to_frame().select(value=result, failed=result.is_null() & (text != ""))
    return found["value"].alias(values.name), found["failed"]


def with_type(frame: pl.DataFrame, name: str, kind: str) -> pl.DataFrame:
    """The frame with a column converted, and the rows where it could not be flagged."""
    given = get(frame, name)
    values, failed = cast(given, kind)
    frame = put(frame, name, values)
    if failed is None or not failed.any():
        return frame
    comma = "the number has a comma, which may mark decimals or thousands: take it out with replace-data"
    frame = hidden.flag(frame, failed & text_of(given).str.contains(r"^[-+\s\d.]*\d,\d[\s\d.,]*$"), name, comma)
    return hidden.flag(frame, failed, name, f"the value is not {_CALLED[kind]}")


def with_types(frame: pl.DataFrame, types: dict[str, str]) -> pl.DataFrame:
    for name, kind in types.items():
        frame = with_type(frame if name in frame.columns else frame.with_columns(pl.lit(None).alias(name)), name, kind)
    return frame


def only_typed(frame: pl.DataFrame, types: dict[str, str], parameter: str) -> pl.DataFrame:
    """Exactly these columns. A row with a value in any other is flagged, so that nothing is lost unseen."""
    others = [series for series in frame if series.name not in types and not series.name.startswith(HIDDEN)]
    for series in others:
        frame = hidden.flag(frame, series.is_not_null(), series.name, f"the column is not named in {parameter}")
    frame = with_types(frame, types)
    return frame[[*types, *(name for name in frame.columns if name.startswith(HIDDEN))]]
