"""`bots`."""

import textwrap
from typing import Annotated

import typer

from beam_rda.cli import completion


def bots(
    name: Annotated[
        str | None, typer.Argument(help="Such as dm:mask, or mask.", autocompletion=completion.bots)
    ] = None,
    provider: Annotated[bool, typer.Option("--provider", help="Print the Beam YAML provider of all the bots.")] = False,
) -> None:
    """List the bots, or show one with its parameters and an example."""
    from beam_rda.core import registry
    from beam_rda.launch import catalogue

    if provider:
        from beam_rda import beam_yaml

        print(beam_yaml.provider(), end="")
        return
    if name is None:
        for bot in sorted(registry.every(), key=lambda bot: bot.text_name):
            gist = catalogue.description(bot).partition(". ")[0].rstrip(".")
            print(f"{catalogue.title(bot):29} {textwrap.shorten(gist, 88, placeholder='…')}")
        return
    bot = registry.find(name)
    in_python = f", in Python {catalogue.python_name(bot)}" if catalogue.usable([bot]) else ""
    print(f"{catalogue.title(bot)}{in_python}\n\n{textwrap.fill(catalogue.description(bot), 100)}\n")
    for parameter in catalogue.parameters(bot):
        default = {"": "", "required": "(required) "}.get(parameter.default, f"(default {parameter.default}) ")
        print(
            textwrap.fill(
                f"{parameter.name:24}{default}{parameter.text}".replace("`", ""),
                100,
                initial_indent="  ",
                subsequent_indent=" " * 26,
            )
        )
    if bot.example:
        print(f"\nExample:\n{textwrap.indent(bot.example, '  ')}")
