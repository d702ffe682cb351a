"""Fast, composable Apache Beam transforms for log, event and inventory pipelines.

The names are imported when first used, so that the command line's help does not wait for Beam.
"""

import importlib.util
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

if TYPE_CHECKING:
    from beam_rda.public import *  # noqa: F403


def main(
    steps: Callable[[], Sequence[Any]],
    options: Sequence[str] = (),
    rejects: str | None = None,
    params: Mapping[str, object] | None = None,
) -> NoReturn:
    """End a script by running the bots, or the pipeline text, that `steps` gives, as the `run` command would."""
    from beam_rda.process import main as as_command

    def command() -> None:
        from beam_rda.launch import console, plan

        console.run(
            plan.Plan.of(*steps(), params=params),
            [option for option in options if option != "--traceback"],
            rejects=rejects,
        )

    as_command(command)


def load_ipython_extension(ipython: Any) -> None:
    """`%load_ext beam_rda` gives a notebook the `%%rda` cell magic."""
    importlib.import_module("beam_rda.notebook").load_ipython_extension(ipython)


def _find(name: str) -> Any:
    if name.startswith("__") and name != "__all__":
        raise AttributeError(name)
    if name.isidentifier() and name.islower() and importlib.util.find_spec(f"beam_rda.{name}"):
        return importlib.import_module(f"beam_rda.{name}")
    public = importlib.import_module("beam_rda.public")
    # Where the capitals go in a name such as `fixnull` is anyone's guess, so both FixNull and Fixnull serve.
    known = {each.lower(): each for each in public.__all__}
    found = known.get(name.lower(), name) if name[:1].isupper() else name
    if found not in (*public.__all__, "__all__"):
        raise AttributeError(f"module 'beam_rda' has no attribute {name!r}")
    return getattr(public, found)


if not TYPE_CHECKING:  # or else a type checker would take any name for granted
    __getattr__ = _find


def __dir__() -> list[str]:
    return [*_find("__all__"), "main"]
