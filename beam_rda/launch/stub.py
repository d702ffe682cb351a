"""The text of `public.pyi`, from which editors and type checkers learn each bot's parameters."""

import ast
import inspect
import textwrap
from typing import Any

from beam_rda.core.bot import HINTS
from beam_rda.launch import catalogue

_HEAD = """# Generated from the bots' declarations by `python transforms/generate.py`.
# ruff: noqa: E501, I001
# fmt: off
from collections.abc import Mapping, Sequence
from datetime import timedelta
from os import PathLike
from typing import Any, Literal, TypedDict, Unpack
"""


def stub(source: str, names: dict[str, Any]) -> str:
    """`source` is the text of `public.py`, and `names` are what it exports."""
    bots = catalogue.usable(names.values())
    homes = {
        alias.name: node.module
        for node in ast.parse(source).body
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
    }
    imports = [
        f"from {home} import {name} as {'_' * (names[name] in bots)}{name}" for name, home in sorted(homes.items())
    ]
    exported = ["__all__ = [", *(f'    "{name}",' for name in names), "]"]
    hints = ["class _Hints(TypedDict, total=False):", *(f"    {name}: Any" for name in HINTS)]
    return "\n".join([_HEAD, *imports, "", *exported, "", *hints, "", *map(_class, bots)])


def _parameter(parameter: inspect.Parameter) -> str:
    is_plain = parameter.default is parameter.empty or isinstance(parameter.default, str | int | float | None)
    return str(parameter) if is_plain else f"{parameter.replace(default=parameter.empty)} = ..."


def _class(bot: Any) -> str:
    every = map(_parameter, inspect.signature(bot).parameters.values())
    rest = [] if "pairs" in bot.declared else ["**hints: Unpack[_Hints]"]
    listed = "".join(f"        {each},\n" for each in ["self", *every, *rest])
    notes = [f"{each.name}: {each.text}" for each in catalogue.parameters(bot) if each.text]
    text = "\n\n".join(textwrap.fill(part, 112) for part in [catalogue.description(bot), *notes])
    documented = textwrap.indent(f'r"""{text}\n"""', "    ")
    return f"class {bot.__name__}(_{bot.__name__}):\n{documented}\n    def __init__(\n{listed}    ) -> None: ...\n"
