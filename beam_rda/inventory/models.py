"""What a model is: a Pydantic class with a text id, some of whose fields refer to other records."""

import typing
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, ClassVar, NamedTuple

import pydantic

from beam_rda.errors import printable

HIDDEN_VALUE = "******"


@dataclass(frozen=True)
class _Target:
    model: str


class Reference:
    """`Reference["Container"]` is the id that a container has in the same remote system."""

    def __class_getitem__(cls, model: Any) -> Any:
        return Annotated[str, _Target(model.lower() if isinstance(model, str) else name_of(model))]


PEER = "peer"
"""Marks a reference that two records may have to each other, so that it is no cycle."""

Secret = Annotated[str, "secret"]
"""Text that no diff, check or rejects file shows."""


class BaseModel(pydantic.BaseModel):
    """Its name is its class's, in small letters."""

    model_config = pydantic.ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False, hide_input_in_errors=True)

    _csv_fields: ClassVar[list[str]] = []
    """The columns of headerless CSV. By default the fields, in their order."""

    id: Annotated[str, pydantic.Field(min_length=1, max_length=500)]


Model = type[BaseModel]


class FieldFacts(NamedTuple):
    kind: Any
    """The type of a value or, in a list, of an item."""
    is_list: bool
    target: str | None
    is_secret: bool
    is_peer: bool


def name_of(model: Model) -> str:
    return model.__name__.lower()


def _parts(annotation: Any) -> Iterator[Any]:
    yield annotation
    for inner in () if typing.get_origin(annotation) is typing.Literal else typing.get_args(annotation):
        yield from _parts(inner)


@cache
def fields_of(model: Model) -> dict[str, FieldFacts]:
    found = {}
    for name, field in model.model_fields.items():
        parts = [*_parts(field.annotation), *field.metadata]
        origins = [typing.get_origin(part) or part for part in parts]
        kind = next(
            (
                part
                for part in origins
                if isinstance(part, type) and part.__module__ != "types" and part not in (list, type(None), Annotated)
            ),
            str,
        )
        target = next((part.model for part in parts if isinstance(part, _Target)), None)
        found[name] = FieldFacts(kind, list in origins, target, "secret" in parts, PEER in parts)
    return found


def references(model: Model) -> dict[str, str]:
    return {name: facts.target for name, facts in fields_of(model).items() if facts.target}


def csv_fields(model: Model) -> list[str]:
    return model._csv_fields or list(model.model_fields)


def without_secrets(model: Model, record: Mapping[str, Any]) -> dict[str, Any]:
    known = fields_of(model)
    return {
        name: HIDDEN_VALUE if value and known[name].is_secret else value
        for name, value in record.items()
        if name in known
    }


def as_line(model: Model, record: Mapping[str, Any]) -> str:
    """A record as the source's reports spell it: its values, with commas between."""
    shown = without_secrets(model, record)
    return ",".join(spelt(shown.get(name)) for name in csv_fields(model))


def spelt(value: Any) -> str:
    text = "" if value is None else ";".join(map(str, value)) if isinstance(value, list) else str(value)
    return printable(text)
