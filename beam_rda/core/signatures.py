"""A bot's declaration as the signature of its Python call, for `help`, notebooks and the type stub."""

import inspect
import keyword
import types
import typing
from typing import Any

from pydantic import BeforeValidator, PlainValidator

from beam_rda.core import parameters


class _Source(str):
    """An annotation that is shown without quotes."""

    def __repr__(self) -> str:
        return str(self)


def signature(declared: dict[str, tuple[Any, Any]]) -> inspect.Signature:
    """In the order in which values without names are taken."""
    kind: Any = inspect.Parameter.POSITIONAL_OR_KEYWORD
    found, rest = [], []
    for name, (annotation, default) in declared.items():
        if name == "pairs":
            default, values = {}, _Source(accepted(_value_kind(annotation)))
            rest = [inspect.Parameter("more_pairs", inspect.Parameter.VAR_KEYWORD, annotation=values)]
        spelt = name if keyword.iskeyword(name.rstrip("_")) else name.rstrip("_")
        found.append(inspect.Parameter(spelt, kind, default=default, annotation=_Source(accepted(annotation))))
        kind = inspect.Parameter.KEYWORD_ONLY if rest else kind
    return inspect.Signature([*found, *rest])


def _value_kind(mapping: Any) -> Any:
    arguments = typing.get_args(mapping)
    return _value_kind(arguments[0]) if typing.get_origin(mapping) is typing.Annotated else (Any, *arguments)[-1]


def accepted(kind: Any) -> str:
    """What a caller may give for a parameter of this kind, which is more than the bot ends up with."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is typing.Annotated:
        return _converted(*arguments)
    if origin in (typing.Union, types.UnionType):
        return "Any" if "Any" in (choices := [*map(accepted, arguments)]) else " | ".join(choices)
    if origin is typing.Literal:
        return f"Literal[{', '.join(map(repr, arguments))}]"
    if origin is not None:
        name = {"list": "Sequence", "dict": "Mapping"}.get(origin.__name__, origin.__name__)
        return f"{name}[{', '.join(map(accepted, arguments))}]"
    return "None" if kind is type(None) else kind.__name__ if kind in (str, int, float, bool) else "Any"


def _converted(kind: Any, *marks: Any) -> str:
    if stated := [mark for mark in marks if isinstance(mark, parameters.Accepts)]:
        return stated[-1].annotation
    if any(isinstance(mark, parameters.Checked) for mark in marks):
        return accepted(parameters.Text)
    if any(isinstance(mark, PlainValidator) for mark in marks):
        return "Any"
    before = [mark.func for mark in marks if isinstance(mark, BeforeValidator)]
    if parameters.split in before:
        return f"str | {accepted(kind)}"
    return f"{accepted(typing.get_args(kind)[0])} | {accepted(kind)}" if parameters.listed in before else accepted(kind)
