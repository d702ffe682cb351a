"""`run`."""

from typing import Annotated

import typer

from beam_rda.cli.arguments import File, Params, Shown, Traceback, Workspace, variables


def run(
    context: typer.Context,
    file: File,
    params: Params = None,
    shown: Annotated[
        Shown | None, typer.Option("--print", help="Write all the final rows, in order, to stdout.")
    ] = None,
    rejects: Annotated[
        str | None, typer.Option(metavar="PATH", help="Put the rows that fail a step here, and go on.")
    ] = None,
    reject_rows: Annotated[
        bool, typer.Option("--reject-rows", help="Keep the rows in the rejects even if the pipeline masks.")
    ] = False,
    workspace: Workspace = None,
    traceback: Traceback = False,
) -> None:
    """Run a pipeline. Other options, such as --runner, go to Beam."""
    values = variables(params)
    from beam_rda.launch import console
    from beam_rda.launch.plan import Plan

    plan = Plan.from_file(file, values)
    console.run(plan, context.args, shown, rejects, reject_rows or None, workspace)
