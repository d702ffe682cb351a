"""`streams`, `read-stream` and `write-stream`."""

import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from beam_rda.cli import completion
from beam_rda.cli.arguments import Follow, OpenSearch, Rejects, Streams, Traceback, Workspace
from beam_rda.errors import StreamError, suggest

if TYPE_CHECKING:
    from beam_rda.streams.transport import Transport

app = typer.Typer(help="List and delete streams, and reset groups.", no_args_is_help=True, rich_markup_mode=None)

Name = Annotated[str, typer.Option("--name", metavar="NAME", help="The stream.", autocompletion=completion.streams)]
_NAME = typer.Argument(autocompletion=completion.streams)
Reset = Annotated[str, typer.Option(metavar="earliest|latest", help="Where a new group starts.")]


def write_stream(
    name: Name,
    file: Annotated[
        str | None,
        typer.Option(metavar="PATH", help="Any file that files:loadfile reads. By default, each line of stdin."),
    ] = None,
    rejects: Rejects = None,
    workspace: Workspace = None,
    streams: Streams = None,
    opensearch: OpenSearch = None,
    traceback: Traceback = False,
) -> None:
    """Publish rows. It returns once the broker has acknowledged them all."""
    import beam_rda as rda
    from beam_rda.launch import piping
    from beam_rda.launch.following import flags

    options, sink = flags(workspace=workspace, streams=streams, opensearch=opensearch), rda.WriteStream(name)
    if file in (None, "-"):
        count = piping.send_lines(sys.stdin.buffer, sink, options)
    else:
        count = (
            rda.run(rda.LoadFile(file), sink, options=options, rejects=rejects)
            .counts["2 rn:write-stream"]
            .get("out", 0)
        )
    print(f"Rows written to {name}: {count:,}.", file=sys.stderr)


def read_stream(
    name: Name,
    group: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Go on from this group's position, and move it. By default none is kept."),
    ] = None,
    offset_reset: Reset = "earliest",
    follow: Follow = False,
    workspace: Workspace = None,
    streams: Streams = None,
    traceback: Traceback = False,
) -> None:
    """Print a stream's rows as JSON Lines."""
    from beam_rda.launch import piping
    from beam_rda.launch.following import flags
    from beam_rda.streams.names import is_null
    from beam_rda.streams.reading import NO_GROUP, ReadStream

    source = ReadStream(name, group or NO_GROUP, offset_reset)
    if not is_null(name) and not (transport := _broker(workspace, streams)).exists(source.name):
        print(f"There is no stream {name!r} yet.{suggest(name, list(transport.streams()))}", file=sys.stderr)
        if not (group or follow):
            return
    piping.print_rows(source, sys.stdout.buffer, flags(workspace=workspace, streams=streams, follow=follow))


def _broker(workspace: str | None, streams: str | None) -> "Transport":
    from beam_rda.core.storage import workspace_url
    from beam_rda.streams.connecting import broker_at, connect

    return connect(broker_at(streams, workspace_url(workspace)))


def _open(workspace: str | None, streams: str | None, opensearch: str | None) -> tuple["Transport", Any]:
    from beam_rda.core.storage import workspace_url
    from beam_rda.streams.persistent.stores import open_store, store_at

    store = store_at(opensearch, workspace_url(workspace))
    return _broker(workspace, streams), store and open_store(store)


def _require(name: str, known: list[str]) -> None:
    if name not in known:
        raise StreamError(f"There is no stream {name!r}.{suggest(name, known)}")


@app.command("list")
def list_(
    every: Annotated[bool, typer.Option("--all", help="Include the system streams.")] = False,
    workspace: Workspace = None,
    streams: Streams = None,
    opensearch: OpenSearch = None,
) -> None:
    """List the streams, with how many messages each holds and each group has yet to read."""
    import polars as pl

    from beam_rda.launch import showing
    from beam_rda.streams.system import PREFIXES

    (transport, store), rows = _open(workspace, streams, opensearch), list[tuple[Any, ...]]()
    kept = store.names() if store else []
    for name, groups in sorted(({name: list[str]() for name in kept} | transport.streams()).items()):
        if every or not name.startswith(PREFIXES):
            held = transport.partitions(name)
            facts = name, len(held), sum(span.end - span.start for span in held), "yes" if name in kept else "no"
            rows += [
                (*facts, group or None, transport.lag(name, group) if group else None)
                for group in sorted(groups or [""])
            ]
    names = ["stream", "partitions", "messages", "persistent", "group", "lag"]
    print(*showing.table([pl.DataFrame(rows, names, orient="row", infer_schema_length=None)]), sep="\n")


@app.command()
def reset(
    name: Annotated[str, _NAME],
    group: Annotated[str, typer.Option(metavar="NAME")],
    latest: Annotated[bool, typer.Option("--latest", help="Skip to the end.")] = False,
    workspace: Workspace = None,
    streams: Streams = None,
) -> None:
    """Move a group to the oldest message that the stream still holds."""
    if not (transport := _broker(workspace, streams)).exists(name):
        _require(name, list(transport.streams()))
    transport.reset(name, group, latest)


@app.command()
def rm(
    names: Annotated[list[str], _NAME],
    workspace: Workspace = None,
    streams: Streams = None,
    opensearch: OpenSearch = None,
) -> None:
    """Delete streams, with their messages, positions and kept rows."""
    transport, store = _open(workspace, streams, opensearch)
    carried, kept = list(transport.streams()), store.names() if store else []
    for name in names:
        _require(name, carried + kept)
    for name in names:
        if name in carried:
            transport.delete(name)
        if name in kept:
            store.drop(name)
