"""`preview`."""

from typing import Annotated

import typer

from beam_rda.cli.arguments import File, OpenSearch, Params, Streams, Traceback, Workspace, variables


def preview(
    file: File,
    params: Params = None,
    rows: Annotated[int, typer.Option("--rows", "-n", min=1, max=100_000, help="Rows to take from each source.")] = 100,
    show: Annotated[int, typer.Option(min=0, help="Rows to show after each step.")] = 5,
    workspace: Workspace = None,
    streams: Streams = None,
    opensearch: OpenSearch = None,
    traceback: Traceback = False,
) -> None:
    """Run a pipeline on its first rows, and show the table after each step. Nothing is written or committed."""
    values = variables(params)
    from beam_rda.launch import console
    from beam_rda.launch.following import flags
    from beam_rda.launch.plan import Plan

    options = flags(workspace=workspace, streams=streams, opensearch=opensearch)
    console.preview(Plan.from_file(file, values), options, rows, show)
