"""`runs`."""

from typing import Annotated

import typer

from beam_rda.cli.arguments import OpenSearch, Shown, Workspace
from beam_rda.errors import StreamError


def runs(
    run_id: Annotated[str | None, typer.Argument(help="Show this run's steps.")] = None,
    limit: Annotated[int, typer.Option(min=1, help="How many of the latest.")] = 20,
    shown: Annotated[Shown, typer.Option("--print")] = Shown.table,
    workspace: Workspace = None,
    opensearch: OpenSearch = None,
) -> None:
    """Show recent runs, from the system streams."""
    import beam_rda as rda
    from beam_rda.core.storage import workspace_url
    from beam_rda.launch import showing
    from beam_rda.launch.following import flags
    from beam_rda.launch.plan import Plan
    from beam_rda.launch.running import Launch
    from beam_rda.streams import system
    from beam_rda.streams.persistent.stores import open_store, store_at

    store = store_at(opensearch, workspace_url(workspace))
    if not store or not open_store(store).definition(system.SUMMARY):
        print("No runs have been recorded here.")
        return
    columns = "step, rows_in, rows_added, rows_out, rows_dropped, rows_rejected"
    steps = f"#dm:query-persistent-stream run_id = '$run' GET {columns} with-input name = {system.TRACES}"
    columns = "run_id, timestamp, pipeline, status, seconds, rows_read, rows_out, rows_rejected, error"
    latest = rda.QueryPersistentStream(query=f"* GET {columns}", name=system.SUMMARY), rda.Tail(limit)
    plan = Plan.of(steps, params={"run": run_id}) if run_id else Plan.of(*latest)
    with Launch(plan, flags(opensearch=opensearch), workspace) as launch:
        launch.go(show=True)
        frames = list(launch.frames())
    if run_id and not any(map(len, frames)):
        raise StreamError(f"No run {run_id!r} has been recorded here.")
    showing.write(iter(frames), shown)
