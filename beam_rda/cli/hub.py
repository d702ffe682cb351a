"""`hub`."""

import datetime as dt
import hashlib
import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from beam_rda.cli.arguments import (
    WITH_BEAM_OPTIONS,
    Every,
    Follow,
    Rejects,
    Shown,
    Streams,
    Traceback,
    Workspace,
    Yes,
    option,
)

if TYPE_CHECKING:
    from beam_rda.hub.lake import Lake

app = typer.Typer(help="Load, expire and search lake tables.", no_args_is_help=True, rich_markup_mode=None)


Table = Annotated[str, typer.Argument(metavar="TABLE")]
Profile = Annotated[
    str | None, option("FILE", "Where tables live. Default: $RDA_HUB_PROFILE, or Iceberg in the workspace")
]


def _lake(profile: str | None, workspace: str | None) -> "Lake":
    from beam_rda.core.storage import workspace_url
    from beam_rda.hub.profiles import open_lake

    return open_lake(profile, workspace_url(workspace))


def _show(rows: list[dict[str, Any]], shown: str = "table") -> None:
    from beam_rda.launch import showing
    from beam_rda.values.frames import settled
    from beam_rda.values.python import frame_of

    showing.write(iter([settled(frame_of(rows))]), shown)


@app.command(context_settings=WITH_BEAM_OPTIONS)
def load(
    context: typer.Context,
    table: Table,
    source: Annotated[str, option("FILES|STREAM", "A path, glob or URL, or stream:NAME.", "--input")],
    partition_by: Annotated[str | None, option("day(COLUMN),...", "For a new table. Also hour, month, year.")] = None,
    mapping: Annotated[str | None, option("FIELD:COLUMN,...", "By default a field's column has its name.")] = None,
    unknown: Annotated[str, option("fail|add|ignore", "What to do about a field that has no column.")] = "fail",
    timezone: Annotated[str, option("ZONE", "For times that name none.")] = "UTC",
    steps: Annotated[str | None, option("TEXT|FILE.rda", "Bots to run on the way, such as a grok.")] = None,
    group: Annotated[str | None, option("NAME", "A stream's group. Default: one for this table")] = None,
    follow: Follow = False,
    every: Every = "10s",
    profile: Profile = None,
    rejects: Rejects = None,
    workspace: Workspace = None,
    streams: Streams = None,
    traceback: Traceback = False,
) -> None:
    """Add what a table lacks of files or a stream. A missing table is made. Other options go to Beam."""
    from beam_rda.files.loadfile import LoadFile
    from beam_rda.hub.writing import HubWrite
    from beam_rda.launch import console
    from beam_rda.launch.following import flags
    from beam_rda.launch.plan import Plan
    from beam_rda.streams.addresses import stream_in
    from beam_rda.streams.reading import ReadStream

    sink = HubWrite(
        table=table, profile=profile, partition_by=partition_by, mapping=mapping, unknown=unknown, timezone=timezone
    )
    place = _lake(profile, workspace).model_dump_json(exclude={"expose", "login"}, exclude_defaults=True)
    group = group or f"hub-{table}-{hashlib.sha256(place.encode()).hexdigest()[:8]}"
    name = stream_in(source)
    first = ReadStream(name, group) if name else LoadFile(filename=source, new_only=follow, group=group)
    options = flags(workspace=workspace, streams=streams, follow=follow, every=every)
    console.run(Plan.of(first, *Plan.bots_in(steps), sink), [*context.args, *options], rejects=rejects)


@app.command()
def retain(
    table: Table,
    before: Annotated[str | None, option("TIME", "Such as 2026-01-01, in UTC unless it names a zone.")] = None,
    keep: Annotated[str | None, option("AGE", "Such as 90d or 6 months.")] = None,
    yes: Yes = False,
    profile: Profile = None,
    workspace: Workspace = None,
    traceback: Traceback = False,
) -> None:
    """Drop the partitions that lie wholly before a time. Without --yes it only shows them."""
    if (before is None) == (keep is None):
        raise typer.BadParameter("give one of them", param_hint="--before or --keep")
    from beam_rda.hub import retention

    lake, cutoff = _lake(profile, workspace), retention.cutoff(before, keep, dt.datetime.now(dt.UTC))
    found = retention.expired(lake, table, cutoff)
    found = lake.drop(table, cutoff) if yes else found
    if found:
        _show([{"partition": each.name, "rows": each.rows, "bytes": each.size} for each in found])
    what = f"{len(found):,} partition{'s' * (len(found) != 1)} from before {cutoff:%Y-%m-%d %H:%M:%S} UTC"
    print(f"{table}: dropped {what}." if yes else f"{table}: would drop {what}. Add --yes to do so.")


@app.command()
def tables(
    shown: Annotated[Shown, typer.Option("--print")] = Shown.table,
    profile: Profile = None,
    workspace: Workspace = None,
    traceback: Traceback = False,
) -> None:
    """List the tables, with their sizes and columns."""
    lake, rows = _lake(profile, workspace), []
    for name in lake.tables():
        layout, partitions = lake.existing(name), lake.partitions(name)
        counts = [each.rows for each in partitions if each.rows is not None]
        rows.append(
            {
                "table": name,
                "rows": sum(counts) if len(counts) == len(partitions) else None,
                "bytes": sum(each.size for each in partitions),
                "partitions": len(partitions),
                "partition_by": ", ".join(map(str, layout.parts)),
                "columns": ", ".join(layout.schema),
            }
        )
    if rows:
        _show(rows, shown)
    else:
        print("There are no tables yet. Make one with: hub load TABLE --input FILES", file=sys.stderr)


@app.command()
def query(
    table: Table,
    cfxql: Annotated[str, typer.Argument(metavar="CFXQL", help="Such as: status >= 500 GET ts, host")] = "*",
    shown: Annotated[Shown | None, typer.Option("--print", help="Write all the rows to stdout.")] = None,
    profile: Profile = None,
    workspace: Workspace = None,
    traceback: Traceback = False,
) -> None:
    """Show the rows that match. Partitions and files that cannot match are not read."""
    from beam_rda.errors import PipelineError, TextError, show_at
    from beam_rda.hub.searching import Searcher
    from beam_rda.launch import showing

    try:
        searcher = Searcher(_lake(profile, workspace), table, cfxql, dt.datetime.now(dt.UTC))
    except TextError as error:
        raise PipelineError(show_at(cfxql, "<query>", error)) from None
    showing.write(searcher.frames(), shown)


@app.command()
def serve(
    host: Annotated[str, option("ADDRESS", "Any but loopback needs a login.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8642,
    name: Annotated[list[str] | None, option("HOST", "Another name by which browsers reach the server.")] = None,
    token_env: Annotated[str | None, option("NAME", "Ask for the token in this environment variable.")] = None,
    certificate: Annotated[str | None, option("FILE", "Serve HTTPS, with this PEM certificate.")] = None,
    key: Annotated[str | None, option("FILE", "The certificate's key, if it is not in the same file.")] = None,
    profile: Profile = None,
    workspace: Workspace = None,
    traceback: Traceback = False,
) -> None:
    """Search and export the tables in a browser. The server only reads."""
    from beam_rda.hub.web import server

    lake = _lake(profile, workspace)
    login = lake.login.model_copy(update={"token_env": token_env}) if token_env else lake.login
    server.serve(lake, login, host, port, name or [], certificate, key)
