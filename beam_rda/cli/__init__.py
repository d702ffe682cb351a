"""The command line. Each command imports what it needs when it runs, so that `--help` does not wait for Beam."""

import typer

from beam_rda.cli import bots, check, datasets, pseudonym, run

app = typer.Typer(
    help="Run log, event and inventory pipelines on Apache Beam.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})(run.run)
app.command()(check.check)
app.command()(bots.bots)
app.command()(pseudonym.pseudonym)
app.add_typer(datasets.app, name="datasets")
