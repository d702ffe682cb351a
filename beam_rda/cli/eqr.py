"""`eqr`."""

import sys
from typing import Annotated

import typer

from beam_rda.cli.arguments import WITH_BEAM_OPTIONS, Every, Follow, Streams, Traceback, Workspace
from beam_rda.errors import FileError

app = typer.Typer(help="Route JSON records by EQR rules.", no_args_is_help=True, rich_markup_mode=None)

RulesetName = Annotated[str, typer.Argument(metavar="RULESET", help="Its path or URL or, with CONFIG, its name.")]
Config = Annotated[str | None, typer.Argument(help="A JSON file that names the bucket of rulesets, rules and plugins.")]
Folders = Annotated[list[str] | None, typer.Option("--plugins", metavar="FOLDER", help="A folder of Python plugins.")]
Trust = Annotated[bool, typer.Option("--trust-bucket-plugins", help="Run the plugin code that lies in a bucket.")]


@app.command(context_settings=WITH_BEAM_OPTIONS)
def run(
    context: typer.Context,
    ruleset: RulesetName,
    config: Config = None,
    follow: Follow = False,
    every: Every = None,
    plugins: Folders = None,
    trust: Trust = False,
    rejects: Annotated[
        str | None,
        typer.Option(metavar="PATH", help="For records that fail. Default: eqr/NAME/rejects/ in the workspace"),
    ] = None,
    otel: Annotated[
        bool, typer.Option("--otel", help="Export counts and lag to $OTEL_EXPORTER_OTLP_ENDPOINT.")
    ] = False,
    workspace: Workspace = None,
    streams: Streams = None,
    traceback: Traceback = False,
) -> None:
    """Run a ruleset on what is new in its source. Other options, written --name=value, go to Beam."""
    from beam_rda.eqr.rulesets import Ruleset
    from beam_rda.launch.following import flags
    from beam_rda.launch.rulesets import RulesetRun

    config, options = (None, [config, *context.args]) if config and config.startswith("--") else (config, context.args)
    running = RulesetRun(lambda: Ruleset.load(ruleset, config, plugins or (), trust), rejects, otel)
    try:
        running.go([*options, *flags(workspace=workspace, streams=streams, follow=follow, every=every)])
    finally:
        if running.total.counts:
            running.report()


@app.command()
def check(
    ruleset: RulesetName,
    config: Config = None,
    plugins: Folders = None,
    trust: Trust = False,
    traceback: Traceback = False,
) -> None:
    """Report every problem in a ruleset, or in one .eqr file, with its line and column. Nothing runs."""
    from beam_rda.eqr.plugins import Plugins
    from beam_rda.eqr.rulesets import Ruleset, read_rule, rule_text

    if ruleset.endswith(".eqr"):
        read_rule(rule_text(ruleset), ruleset, Plugins.of(plugins or ()))
    else:
        Ruleset.load(ruleset, config, plugins or (), trust)
    print(f"{ruleset}: no problems.")


@app.command()
def test(
    files: Annotated[
        list[str], typer.Argument(metavar="RULE.eqr... RECORDS.jsonl", help="Several rules share a cache.")
    ],
    plugins: Folders = None,
    traceback: Traceback = False,
) -> None:
    """Print what a rule would send, as JSON Lines. Nothing is sent. If a record fails, the status is 1."""
    import polars as pl

    from beam_rda.cli.lines import numbered_lines
    from beam_rda.eqr.plugins import Plugins
    from beam_rda.eqr.rulesets import program_of, read_rule, rule_text
    from beam_rda.files.formats.json_rows import parsed

    if len(files) < 2:
        raise typer.BadParameter("give a rule, and then the records")
    known = Plugins.of(plugins or ())
    program = program_of({file: read_rule(rule_text(file), file, known) for file in files[:-1]}, known)
    lines = [row for frame in numbered_lines(files[-1]) for row in frame.iter_rows() if row[3] or row[0].strip()]
    for _, source, number, fault in (row for row in lines if row[3]):
        raise FileError(f"{source}:{number}: {fault.partition(':')[0]}.")
    whole = " ".join(row[0] for row in lines)
    if lines and lines[0][0].strip() == "[":
        raise FileError(f"{lines[0][1]}: the file is one JSON list. Give JSON Lines: a record on each line.")
    if isinstance(parsed(whole.encode()), dict):
        lines = [(whole.strip(), *lines[0][1:])]
    outcomes, bad = program.run(pl.Series([row[0] for row in lines], dtype=pl.String), {})
    sent = [pair for each in outcomes.values() for pair in zip(each.places, each.sent, strict=True)]
    sys.stdout.writelines(f"{record}\n" for _, record in sorted(sent, key=lambda pair: pair[0]))
    sys.stdout.flush()
    faults = [
        *((at, "the record is not JSON") for at in bad),
        *(pair for each in outcomes.values() for pair in each.faults.items()),
    ]
    sys.stderr.writelines(f"{lines[at][1]}:{lines[at][2]}: {why}.\n" for at, why in sorted(faults))
    raise typer.Exit(bool(faults))
