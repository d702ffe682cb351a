"""Fast, composable Apache Beam transforms for log, event and inventory pipelines.

The names are imported when first used, so that the command line's help does not wait for Beam.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

if TYPE_CHECKING:
    from beam_rda.public import *  # noqa: F403


def main(steps: Callable[[], Sequence[Any]], options: Sequence[str] = (), rejects: str | None = None) -> NoReturn:
    """End a script by running the bots that `steps` gives, as `python -m beam_rda run` would run pipeline text."""
    from beam_rda.process import main as as_command

    def command() -> None:
        from beam_rda.launch import console, plan

        console.run(plan.Plan.of(*steps()), [option for option in options if option != "--traceback"], rejects=rejects)

    as_command(command)


def __getattr__(name: str) -> Any:
    import importlib

    if name.startswith("__") and name != "__all__":
        raise AttributeError(name)
    if name in ("bots", "cli", "core", "errors", "files", "languages", "launch", "public", "values"):
        return importlib.import_module(f"beam_rda.{name}")
    try:
        return getattr(importlib.import_module("beam_rda.public"), name)
    except AttributeError as error:
        if error.name != name:
            raise
        raise AttributeError(f"module 'beam_rda' has no attribute {name!r}") from None


def __dir__() -> list[str]:
    return [*__getattr__("__all__"), "main"]
