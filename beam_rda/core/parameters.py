"""The kinds of parameter that bots declare, and how given values are checked against them.

Each kind takes both what Python passes (lists, booleans) and what pipeline text does (`'a,b'`, `'yes'`).
"""

import datetime as dt
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator

from beam_rda.errors import ParameterError, TextError
from beam_rda.languages import regex, times
from beam_rda.values import casts
from beam_rda.values.columns import HIDDEN, is_reserved
from beam_rda.values.python import built_in


@dataclass(frozen=True)
class Accepts:
    """Tells editors what a caller may give for a kind that has its own validator."""

    annotation: str


class Checked(PlainValidator):
    """The validator of a kind of text."""


def text(value: Any) -> str:
    """Text, which may still know its variables."""
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise ValueError("it must be text")
    return value if isinstance(value, str) else str(value)


def checked(check: Callable[[str], object]) -> Checked:
    """Text that `check` accepts."""

    def validate(value: Any) -> str:
        check(text(value))
        return text(value)

    return Checked(validate)


def _name(value: Any) -> str:
    if not text(value) or is_reserved(text(value)):
        raise ValueError(f"a column's name cannot be empty, start with {HIDDEN}, or run from ^ to $")
    return str(value)


def split(value: Any) -> Any:
    return [name.strip() for name in value.split(",") if name.strip()] if isinstance(value, str) else listed(value)


def listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _query(value: str) -> None:
    from beam_rda.languages import cfxql

    if cfxql.parse(value).picks:
        raise TextError("A condition cannot have GET.", 0, len(value))


def _types(value: Any) -> dict[str, str]:
    pairs = value.items() if isinstance(value, Mapping) else (text(item).rpartition(":")[::2] for item in split(value))
    types = {str(name).strip(): getattr(kind, "__name__", str(kind)).strip().lower() for name, kind in pairs}
    if not types or "" in types or not set(types.values()) <= set(casts.TYPES):
        raise ValueError("it must give column:type for each column, with the types str, int, float and bool")
    return types


def _duration(value: Any) -> dt.timedelta:
    return value if isinstance(value, dt.timedelta) and value > dt.timedelta() else times.parse_duration(str(value))


lower = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
several = BeforeValidator(listed)
"""Marks a parameter that pipeline text may give several times."""
as_spelt = object()
"""Marks a parameter to which a bare `5` or `true` in pipeline text is a number or a boolean, not text."""

Text = Annotated[str, PlainValidator(text), Accepts("str | PathLike[str]")]
Column = Annotated[str, PlainValidator(_name), Accepts("str")]
Columns = Annotated[list[Column], BeforeValidator(split), Field(min_length=1)]
Count = Annotated[int, Field(ge=0)]
Constant = Annotated[Any, AfterValidator(built_in), as_spelt]
Types = Annotated[dict[str, str], PlainValidator(_types), Accepts("str | Sequence[str] | Mapping[str, Any]")]
Regex = Annotated[str, checked(regex.compiled), Accepts("str")]
Condition = Annotated[str, checked(_query), Accepts("str")]
Duration = Annotated[dt.timedelta, PlainValidator(_duration), Accepts("str | timedelta")]
TimeFormat = Annotated[str, checked(times.check_format), Accepts("str")]
Timezone = Annotated[str, checked(times.check_timezone), Accepts("str")]


@cache
def _adapter(kind: Any) -> pydantic.TypeAdapter[Any]:
    return pydantic.TypeAdapter(kind)


def validate(name: str, kind: Any, value: Any) -> Any:
    try:
        return _adapter(kind).validate_python(value)
    except pydantic.ValidationError as failure:
        detail = failure.errors()[-1]
        cause = detail.get("ctx", {}).get("error")
        reason = detail["msg"].replace("Input should", "it must").replace("Value should", "it must")
        reason = (
            "it must be yes or no" if detail["type"].startswith("bool") else reason.partition(" after validation")[0]
        )
        item = detail["input"] if isinstance(cause, TextError) else None
        raise ParameterError(
            f"{name}: {str(cause or reason).rstrip('.')}{'' if str(cause).endswith('?') else '.'}", name, item, cause
        ) from None
