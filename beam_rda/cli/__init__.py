"""The command line. Each command imports what it needs when it runs, so that `--help` does not wait for Beam."""

import sys
from typing import NoReturn

import typer

from beam_rda.cli import (
    archive,
    archive_care,
    bots,
    check,
    datasets,
    eqr,
    etl,
    graph,
    grok,
    hub,
    preview,
    pseudonym,
    run,
    runs,
    streams,
    test,
)
from beam_rda.cli.arguments import WITH_BEAM_OPTIONS
from beam_rda.process import main as as_command

app = typer.Typer(
    help="Run log, event and inventory pipelines on Apache Beam.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command(context_settings=WITH_BEAM_OPTIONS)(run.run)
app.command()(check.check)
app.command()(preview.preview)
app.command()(graph.graph)
app.command()(test.test)
app.command()(grok.grok)
app.command()(bots.bots)
app.command()(pseudonym.pseudonym)
app.command()(runs.runs)
for suffix in ("", "-ack"):
    app.command(f"read-stream{suffix}", hidden=bool(suffix))(streams.read_stream)
    app.command(f"write-stream{suffix}", hidden=bool(suffix))(streams.write_stream)
archives = typer.Typer(
    help="Archive events, extract them, and look after the archive.", no_args_is_help=True, rich_markup_mode=None
)
archives.command(context_settings=WITH_BEAM_OPTIONS)(archive.write)
archives.command(context_settings=WITH_BEAM_OPTIONS)(archive.extract)
archives.command("list")(archive_care.list_)
archives.command()(archive_care.verify)
archives.command()(archive_care.compact)
archives.command()(archive_care.purge)
archives.command()(archive_care.mirror)
app.add_typer(archives, name="archive")
app.add_typer(eqr.app, name="eqr")
app.add_typer(etl.app, name="etl")
app.add_typer(hub.app, name="hub")
app.add_typer(datasets.app, name="datasets")
app.add_typer(streams.app, name="streams")


def main(name: str | None = None) -> NoReturn:
    """The console script. Every command takes `--traceback`, which `as_command` looks for."""
    as_command(lambda: app([word for word in sys.argv[1:] if word != "--traceback"], prog_name=name))
