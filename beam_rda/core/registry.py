"""Bots by the names that pipeline text gives them, with those that installed packages offer."""

import logging
import re
from functools import cache
from importlib import metadata
from typing import Any

from beam_rda.errors import ParameterError, RdaError, suggest

ENTRY_POINTS = "beam_rda.bots"

_BOTS: dict[str, Any] = {}


def is_built_in(bot: type) -> bool:
    return bot.__module__.startswith("beam_rda.")


def register(bot: type, name: str) -> None:
    """A notebook or a script may declare its bot again, but no package takes another's name."""
    if not re.fullmatch(r"([a-z0-9-]+:)?[a-z0-9-]+", name):
        raise ParameterError(f"Name a bot like 'my:own-bot', in small letters, digits and '-', not {name!r}.")
    taken = _BOTS.get(name, bot)
    is_again = issubclass(taken, bot) or taken.__module__ in (bot.__module__, "__main__")
    if not (is_again or is_built_in(bot) or (bot.__module__ == "__main__" and not is_built_in(taken))):
        raise ParameterError(f"{name} is already the name of {taken.__module__}.{taken.__name__}.")
    _BOTS[name] = bot


def every() -> list[Any]:
    """The bots declared so far and the installed ones, in the order of their declaration."""
    _load_installed()
    return list(_BOTS.values())


def find(name: str) -> Any:
    """Installed packages are imported only for a name that is not known without them."""
    plain = re.sub("^dn:", "rn:", name.lstrip("@*#").lower().replace("_", "-").removesuffix("-multi-proc"))
    if bot := _named(plain):
        return bot
    failures = _load_installed()
    if bot := _named(plain):
        return bot
    advice = suggest(plain if ":" in plain else f"dm:{plain}", _BOTS, listing=False)
    raise RdaError(" ".join([f"There is no bot {name!r}.{advice}", *failures]))


def _named(plain: str) -> Any:
    return next((bot for known, bot in _BOTS.items() if plain in (known, known.partition(":")[2])), None)


@cache
def _entry_points() -> metadata.EntryPoints:
    return metadata.entry_points(group=ENTRY_POINTS)


@cache
def _load_installed() -> list[str]:
    """Why some could not be imported. One broken package must not stop the pipelines that do without it."""
    failures = []
    for entry in _entry_points():
        try:
            entry.load()
        except Exception as error:
            failures.append(f"The bots in {entry.value} could not be loaded: {type(error).__name__}: {error}")
            logging.getLogger(__name__).warning(failures[-1])
    return failures


def package_of(bot: type) -> str | None:
    """The installed package that offers this bot, if one does."""
    package = bot.__module__.partition(".")[0]
    is_offered = not is_built_in(bot) and any(entry.module.partition(".")[0] == package for entry in _entry_points())
    return package if is_offered else None
