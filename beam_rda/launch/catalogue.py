"""What a bot's declaration says, for `bots` and for the catalogue's pages."""

import ast
import inspect
import typing
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import beam_rda.launch.known  # noqa: F401
from beam_rda.core import registry
from beam_rda.core.bot import REQUIRED, Bot
from beam_rda.launch.control import Control


class Described(NamedTuple):
    name: str
    default: str
    text: str


def usable(things: Iterable[Any]) -> list[Any]:
    """Those that are bots which can be applied by themselves: neither bases to derive from nor control steps."""
    return [
        thing
        for thing in things
        if isinstance(thing, type)
        and issubclass(thing, Bot)
        and not issubclass(thing, Control)
        and thing.__module__ != "beam_rda.core.shapes"
    ]


def python_name(bot: Any) -> str:
    return f"{'beam_rda' if registry.is_built_in(bot) else bot.__module__}.{bot.__name__}"


def title(bot: Any) -> str:
    return bot.prefixes[0] + bot.text_name


def description(bot: Any) -> str:
    return " ".join((bot.__doc__ or "").split())


def family(bot: Any) -> str:
    package, module = bot.__module__.removeprefix("beam_rda.").partition(".")[0], bot.__module__.rpartition(".")[2]
    if bot.__module__.startswith("beam_rda.") and package not in ("bots", "files", "launch"):
        return package
    return "files" if module in ("loadfile", "savefile") else module


def parameters(bot: Any) -> Iterator[Described]:
    notes = {
        name: text for base in reversed(bot.__mro__) if issubclass(base, Bot) for name, text in _attribute_notes(base)
    }
    for name, (kind, default) in sorted(bot.declared.items(), key=lambda item: item[1][1] is not REQUIRED):
        choices = ", ".join(f"`{choice}`" for choice in _choices(kind))
        note = notes.get(name, "")
        text = note if not choices or all(f"`{choice}`" in note for choice in _choices(kind)) else f"{choices}. {note}"
        yield Described(name.rstrip("_"), _spelt(default), text.strip())


def _spelt(default: Any) -> str:
    if default is REQUIRED or default is None:
        return "required" if default is REQUIRED else ""
    return (
        f"`{'yes' if default else 'no'}`"
        if isinstance(default, bool)
        else f"`{','.join(default) if isinstance(default, list) else default!r}`"
    )


def _choices(kind: Any) -> list[str]:
    if typing.get_origin(kind) is typing.Literal:
        return list(typing.get_args(kind))
    return [choice for inner in typing.get_args(kind) for choice in _choices(inner)]


def _attribute_notes(base: type) -> Iterator[tuple[str, str]]:
    try:
        [definition] = ast.parse(inspect.getsource(base)).body
    except (OSError, SyntaxError, TypeError):
        return
    for statement, after in pairwise(getattr(definition, "body", [])):
        match statement, after:
            case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                yield name, " ".join(text.split())
