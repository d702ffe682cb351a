"""`archive write` and `archive extract`."""

import sys
from typing import Annotated, Any

import typer

from beam_rda.cli.arguments import Every, Follow, OpenSearch, Rejects, Streams, Traceback, Workspace, option

Destination = Annotated[str | None, option("URL", "A folder, or an s3:// or gs:// URL.")]
Pool = Annotated[str | None, option("NAME", "A space of its own, such as a tenant's.")]
Topic = Annotated[str | None, option("NAME", "A kind of event.")]
Settings = Annotated[
    str | None, option("FILE", "The JSON settings of a FileBolt or an ArchiveSpout. Options override it.")
]
SecretEnv = Annotated[str | None, option("NAME", "The environment variable that holds the key for encryption.")]
Timezone = Annotated[str | None, option("ZONE", "For times that name none. Default: UTC")]


def _parameters(kind: Any, settings: str | None, **options: Any) -> dict[str, Any]:
    from beam_rda.archive.settings import read

    stored, notes = read(settings) if settings else ({}, [])
    sys.stderr.writelines(f"{note}\n" for note in notes)
    given = {name: value for name, value in stored.items() if name in kind.declared}
    given |= {name: value for name, value in options.items() if value is not None}
    for name in ("destination", "pool", "topic"):
        if name not in given:
            raise typer.BadParameter("it is needed", param_hint=f"--{name}")
    return given


def write(
    context: typer.Context,
    source: Annotated[str, option("FILES|STREAM", "A path, glob or URL, or stream:NAME.", "--input")],
    destination: Destination = None,
    pool: Pool = None,
    topic: Topic = None,
    timestamp: Annotated[str | None, option("COLUMN", "The events' time. Default: the time of ingestion")] = None,
    timezone: Timezone = None,
    fields: Annotated[str | None, option("A,B", "The columns to keep. Default: all")] = None,
    steps: Annotated[
        str | None, option("TEXT|FILE.rda", "Bots to run on the way, such as a grok for the time.")
    ] = None,
    batch_size: Annotated[int | None, option("N", "At most so many rows in an object.")] = None,
    window: Annotated[str | None, option("DURATION", "An object holds events of one window. Default: 1h")] = None,
    format: Annotated[str | None, option("parquet|jsonl|csv", "Of the objects. Default: parquet")] = None,
    bloom: Annotated[str | None, option("A,B", "Columns that get Bloom filters.")] = None,
    secret_env: SecretEnv = None,
    mirror: Annotated[bool, typer.Option("--mirror", help="Copy the catalog's entries to OpenSearch.")] = False,
    group: Annotated[str | None, option("NAME", "A stream's group. Default: one for this archive")] = None,
    settings: Settings = None,
    follow: Follow = False,
    every: Every = "10s",
    rejects: Rejects = None,
    workspace: Workspace = None,
    streams: Streams = None,
    opensearch: OpenSearch = None,
    traceback: Traceback = False,
) -> None:
    """Archive what is new in files or a stream. Other options go to Beam."""
    from beam_rda.archive.inputs import source_of
    from beam_rda.archive.places import catalog_at
    from beam_rda.archive.writing import ArchiveWrite
    from beam_rda.launch import console
    from beam_rda.launch.following import flags
    from beam_rda.launch.plan import Plan

    place = {"destination": destination, "pool": pool, "topic": topic, "secret_env": secret_env, "mirror": mirror}
    layout = {"batch_size": batch_size, "window": window, "format": format, "bloom": bloom}
    sink = ArchiveWrite(
        **_parameters(ArchiveWrite, settings, timestamp=timestamp, timezone=timezone, fields=fields, **place, **layout)
    )
    first = source_of(source, catalog_at(sink.destination, sink.pool, sink.topic), group)
    options = flags(workspace=workspace, streams=streams, opensearch=opensearch, follow=follow, every=every)
    console.run(Plan.of(first, *Plan.bots_in(steps), sink), [*context.args, *options], rejects=rejects)


def extract(
    context: typer.Context,
    output: Annotated[str, option("FILE|FOLDER/|STREAM", "Also stream:NAME, or opensearch:PREFIX for daily indexes.")],
    destination: Destination = None,
    pool: Pool = None,
    topic: Topic = None,
    start: Annotated[str | None, option("TIME", "Included.", "--from")] = None,
    to: Annotated[str | None, option("TIME", "Included. A date alone covers its day.")] = None,
    timezone: Timezone = None,
    where: Annotated[str | None, option("CFXQL", "Only the rows that match.")] = None,
    undated: Annotated[str | None, option("skip|include|only", "Rows that had no usable time. Default: skip")] = None,
    ids: Annotated[bool, typer.Option("--ids", help="Add rda_id, which stays the same for an event.")] = False,
    metadata: Annotated[
        bool, typer.Option("--metadata", help="Add each row's time and the facts of its object.")
    ] = False,
    format: Annotated[str | None, option("FORMAT", "For a folder. Default: parquet")] = None,
    speed: Annotated[float | None, option("TIMES", "For a stream: 1 keeps the original pace.")] = None,
    secret_env: SecretEnv = None,
    settings: Settings = None,
    workspace: Workspace = None,
    streams: Streams = None,
    opensearch: OpenSearch = None,
    traceback: Traceback = False,
) -> None:
    """Extract a range of time. If it is stopped, the same command goes on from there. Other options go to Beam."""
    from beam_rda.archive.exporting import ArchiveExport
    from beam_rda.launch import console
    from beam_rda.launch.following import flags
    from beam_rda.launch.plan import Plan

    place = {"destination": destination, "pool": pool, "topic": topic, "secret_env": secret_env}
    query = {"from_": start, "to": to, "timezone": timezone, "where": where, "undated": undated}
    result = {"output": output, "ids": ids, "metadata": metadata, "format": format, "speed": speed}
    bot = ArchiveExport(**_parameters(ArchiveExport, settings, **place, **query, **result))
    counts = console.run(
        Plan.of(bot), [*context.args, *flags(workspace=workspace, streams=streams, opensearch=opensearch)]
    )
    if left_out := sum(step.get("undated_left_out", 0) for step in counts.values()):
        print(f"Undated rows left out: {left_out:,}. --undated include takes them too.", file=sys.stderr)
