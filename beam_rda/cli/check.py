"""`check`."""

from collections import Counter
from typing import Annotated

import typer

from beam_rda.cli.arguments import File, OpenSearch, Params, Streams, Traceback, Workspace, variables


def check(
    file: File,
    params: Params = None,
    syntax_only: Annotated[
        bool, typer.Option("--syntax-only", help="Only parse, without needing the bots, data or variables' values.")
    ] = False,
    workspace: Workspace = None,
    streams: Streams = None,
    opensearch: OpenSearch = None,
    traceback: Traceback = False,
) -> None:
    """Report every problem in a pipeline, such as a misspelt column, with its line. Nothing runs."""
    values = variables(params)
    from beam_rda.launch.following import flags
    from beam_rda.launch.plan import Plan
    from beam_rda.launch.running import Launch
    from beam_rda.launch.steps import kind_of

    if syntax_only:
        plan = Plan.from_file(file, values, syntax_only=True)
        plan.check()
        print(f"{file}: the syntax of {len(plan.steps)} steps is right.")
        if lacking := Counter(each.bot.text_name for each in plan.steps if not kind_of(each.bot).text_name):
            uses = (f"{name} ({count} steps)" if count > 1 else name for name, count in lacking.items())
            print(f"These bots are not installed: {', '.join(uses)}.")
        return
    with Launch(Plan.from_file(file, values), flags(streams=streams, opensearch=opensearch), workspace) as launch:
        launch.check()
    print(f"{file}: no problems in {len(launch.plan.steps)} steps.")
