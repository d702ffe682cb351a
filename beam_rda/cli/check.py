"""`check`."""

from beam_rda.cli.arguments import File, Params, Traceback, Workspace, variables


def check(file: File, params: Params = None, workspace: Workspace = None, traceback: Traceback = False) -> None:
    """Report every problem in a pipeline, with its line and column. Nothing runs."""
    values = variables(params)
    from beam_rda.launch.plan import Plan
    from beam_rda.launch.running import Launch

    with Launch(Plan.from_file(file, values), workspace=workspace) as launch:
        launch.check()
    print(f"{file}: no problems in {len(launch.plan.steps)} steps.")
