"""`bots`."""

import textwrap
from typing import Annotated

import typer


def bots(name: Annotated[str | None, typer.Argument(help="Such as dm:mask, or mask.")] = None) -> None:
    """List the bots, or show one with its parameters and an example."""
    from beam_rda.core import registry
    from beam_rda.launch import catalogue

    if name is None:
        for bot in sorted(registry.every(), key=lambda bot: bot.text_name):
            gist = catalogue.description(bot).partition(". ")[0].rstrip(".")
            print(f"{catalogue.title(bot):30}{textwrap.shorten(gist, 88, placeholder='…')}")
        return
    bot = registry.find(name)
    print(
        f"{catalogue.title(bot)}, in Python beam_rda.{bot.__name__}\n\n"
        f"{textwrap.fill(catalogue.description(bot), 100)}\n"
    )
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
    print(f"\nExample:\n{textwrap.indent(bot.example, '  ')}")
