"""A value of any type as text, as JSON and as a number: the one spelling that every bot and file shares."""

import json

import polars as pl

from beam_rda.values.repeats import once_each
from beam_rda.values.types import is_mixed, struct_fields

ISO_8601 = "%Y-%m-%dT%H:%M:%S%.fZ"


def as_text(values: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """Text stays as it is, times become ISO 8601 in UTC, bytes become base64, and nested values JSON."""
    if dtype == pl.String:
        return values
    if is_mixed(dtype):
        stored = values.ext.storage()
        quoted = pl.when(stored.str.starts_with('"')).then(stored)
        return pl.coalesce(quoted.str.json_decode(pl.String), stored)
    if dtype.is_nested():
        return as_json(values, dtype)
    if isinstance(dtype, pl.Datetime):
        return values.dt.convert_time_zone("UTC").dt.to_string(ISO_8601)
    if dtype in (pl.Duration, pl.Time):
        return values.dt.to_string("iso")
    return values.bin.encode("base64") if dtype == pl.Binary else values.cast(pl.String)


def as_json(values: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """Each value's JSON text. Null stays null. NaN and infinity, which JSON lacks, become strings."""
    if is_mixed(dtype):
        return values.ext.storage()
    if isinstance(dtype, pl.Struct):
        return pl.when(values.is_not_null()).then(json_object(struct_fields(values, dtype)))
    if isinstance(dtype, pl.List):
        items = values.list.eval(as_json(pl.element(), pl.Schema({"": dtype.inner})[""]).fill_null("null"))
        return pl.concat_str(pl.lit("["), items.list.join(","), pl.lit("]"))
    text = as_text(values, dtype)
    if dtype.is_float():
        return pl.when(values.is_finite()).then(text).otherwise(pl.concat_str(pl.lit('"'), text, pl.lit('"')))
    if dtype.is_numeric() or dtype in (pl.Boolean, pl.Null):
        return text
    encoded = pl.struct(v=text).struct.json_encode().str.strip_prefix('{"v":').str.strip_suffix("}")
    return pl.when(text.is_not_null()).then(encoded)


def json_object(fields: dict[str, tuple[pl.Expr, pl.DataType]]) -> pl.Expr:
    """The JSON text of an object with these fields."""
    pieces = [pl.lit("{")]
    for index, (name, (values, dtype)) in enumerate(fields.items()):
        key = f"{',' if index else ''}{json.dumps(name, ensure_ascii=False)}:"
        pieces += [pl.lit(key), as_json(values, dtype).fill_null("null")]
    return pl.concat_str(*pieces, pl.lit("}"))


def as_number(values: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """Numbers stay as they are; text that spells a finite number becomes a float; all else is null."""
    if dtype.is_numeric():
        return values
    number = as_text(values, dtype).str.strip_chars().cast(pl.Float64, strict=False)
    return pl.when(number.is_finite()).then(number)


def as_key(values: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """Text that is the same for 42, 42.0 and "42"."""
    text = as_text(values, dtype)
    if not (dtype.is_float() or dtype.is_decimal() or is_mixed(dtype)):
        return text
    plain = without_zeros(text)
    return pl.when(values.ext.storage().str.starts_with('"')).then(text).otherwise(plain) if is_mixed(dtype) else plain


def without_zeros(number: pl.Expr) -> pl.Expr:
    """A number's text without the zeros that end its fraction."""
    return number.str.replace(r"^(-?[0-9]+)\.0+$|^(-?[0-9]+\.[0-9]*[1-9])0+$", "${1}${2}")


def key_of(series: pl.Series) -> pl.Series:
    """`as_key` for a series."""
    return series.to_frame().select(as_key(pl.first(), series.dtype).alias(series.name)).to_series()


def text_of(series: pl.Series) -> pl.Series:
    """`as_text` for a series."""
    if series.dtype == pl.String:
        return series

    def spelt(values: pl.Series) -> pl.Series:
        return values.to_frame().select(as_text(pl.first(), series.dtype).alias(series.name)).to_series()

    return once_each(series, spelt).alias(series.name) if series.dtype == pl.Datetime else spelt(series)


def is_blank(values: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """Null, or empty text."""
    return as_text(values, dtype).fill_null("") == "" if dtype == pl.String or is_mixed(dtype) else values.is_null()


def blank_of(series: pl.Series) -> pl.Series:
    """`is_blank` for a series."""
    return series.to_frame().select(is_blank(pl.first(), series.dtype)).to_series()


def has_plain_json(frame: pl.DataFrame) -> bool:
    """Whether Polars spells these columns as we do."""
    return bool(frame.width) and all(
        dtype in (pl.String, pl.Boolean, pl.Null) or dtype.is_integer() for dtype in frame.dtypes
    )


def json_rows(frame: pl.DataFrame) -> pl.Series:
    """Each row as the text of a JSON object."""
    if not frame.width:
        return pl.Series(["{}"] * frame.height, dtype=pl.String)
    if has_plain_json(frame):
        return frame.to_struct().struct.json_encode()
    fields = {name: (pl.nth(at), dtype) for at, (name, dtype) in enumerate(frame.schema.items())}
    return frame.with_columns(json_object(fields).alias(frame.columns[0])).to_series()
