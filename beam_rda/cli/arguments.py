"""Arguments that several commands take."""

from enum import StrEnum
from typing import Annotated, Any

import typer

File = Annotated[str, typer.Argument(metavar="FILE.rda", help="The pipeline.")]
Params = Annotated[list[str] | None, typer.Option("--param", "-p", metavar="NAME=VALUE", help="A value for $NAME.")]
Workspace = Annotated[
    str | None,
    typer.Option(metavar="URL", help="Where datasets and positions are kept. Default: $RDA_WORKSPACE, or .rda"),
]
Streams = Annotated[
    str | None,
    typer.Option(metavar="URL", help="A nats:// or kafka:// broker. Default: $RDA_STREAMS, or the embedded log"),
]
OpenSearch = Annotated[
    str | None,
    typer.Option(
        "--opensearch",
        metavar="URL",
        help="Where persistent streams are kept. Default: $RDA_OPENSEARCH, or the workspace",
    ),
]
Follow = Annotated[bool, typer.Option("--follow", help="Keep going as more rows come, until interrupted.")]
Every = Annotated[
    str | None,
    typer.Option(metavar="DURATION", help="Under --follow, gather rows for this long, to write larger files."),
]
Yes = Annotated[bool, typer.Option("--yes", help="Really delete.")]
Rejects = Annotated[str | None, typer.Option(metavar="PATH", help="Put the rows that fail a step here, and go on.")]
Traceback = Annotated[bool, typer.Option("--traceback", help="Show Python's traceback for an error.")]


class Shown(StrEnum):
    table = "table"
    jsonl = "jsonl"
    csv = "csv"


WITH_BEAM_OPTIONS = {"allow_extra_args": True, "ignore_unknown_options": True}


def variables(params: list[str] | None) -> dict[str, str]:
    if any("=" not in param for param in params or []):
        raise typer.BadParameter("write NAME=VALUE", param_hint="-p")
    return {name: value for name, _, value in (param.partition("=") for param in params or [])}


def option(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help)
