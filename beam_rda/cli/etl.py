"""`etl`."""

import json
import sys
from typing import Annotated, Any

import typer

from beam_rda.cli import completion
from beam_rda.cli.arguments import WITH_BEAM_OPTIONS, Traceback, Workspace

app = typer.Typer(
    help="Keep an inventory database in step with outside systems.", no_args_is_help=True, rich_markup_mode=None
)

Words = Annotated[
    list[str],
    typer.Argument(
        metavar="SYSTEM [MODEL...]",
        help="A name in systems/, or a file. Options written --name=value go to Beam.",
        autocompletion=completion.systems,
    ),
]
Target = Annotated[
    str | None, typer.Option(metavar="URL", help="The database. Default: $RDA_TARGET, or SQLite in the workspace")
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Check, and show what would change.")]
AllowDeletes = Annotated[
    bool,
    typer.Option("--allow-deletes", help="Load an empty extraction, or one that deletes more than a fifth of a model."),
]


def _open(words: list[str], target: str | None, workspace: str | None) -> Any:
    from beam_rda.launch.inventory import Inventory

    names, options = [word for word in words if word[:1] != "-"], [word for word in words if word[:1] == "-"]
    if not names:
        raise typer.BadParameter("name a system")
    return Inventory(names[0], names[1:], target, workspace, options)


def _extract(inventory: Any) -> None:
    for name, (good, bad) in inventory.extract().items():
        rejected = f", and {bad:,} rejected: see {inventory.folders[name].rejects}" if bad else "."
        print(f"{inventory.system.name}.{name}: {good:,} records{rejected}", file=sys.stderr)


def _summary(changes: dict[str, Any]) -> None:
    for name, *counts in [
        ("Loader", "New", "Updated", "Deleted"),
        *((name, *each.counts) for name, each in changes.items()),
    ]:
        print(f"{name:>21}", *(f"{count:>8}" for count in counts), sep=" | ")


@app.command(context_settings=WITH_BEAM_OPTIONS)
def extract(words: Words, target: Target = None, workspace: Workspace = None, traceback: Traceback = False) -> None:
    """Take a snapshot of each model. Invalid rows go to import.csv.rej.gz."""
    _extract(_open(words, target, workspace))


@app.command(context_settings=WITH_BEAM_OPTIONS)
def check(words: Words, target: Target = None, workspace: Workspace = None, traceback: Traceback = False) -> None:
    """Find dangling references, cycles and repeated ids. If there is one, the status is 1."""
    problems = _open(words, target, workspace).check()
    print(*problems or ["No problems."], sep="\n")
    raise typer.Exit(bool(problems))


@app.command(context_settings=WITH_BEAM_OPTIONS)
def diff(
    words: Words,
    summary: Annotated[bool, typer.Option("--summary", help="Only the counts.")] = False,
    target: Target = None,
    workspace: Workspace = None,
    traceback: Traceback = False,
) -> None:
    """Show what a load would add (+), change (/) and delete (-)."""
    from beam_rda.inventory.models import as_line, spelt, without_secrets

    inventory = _open(words, target, workspace)
    changes = inventory.diff()
    for name, each in () if summary else changes.items():
        model = inventory.models[name]
        print(f"--- {inventory.system.name}.{name}")
        for _, raw, status, before in each.rows.iter_rows():
            new = json.loads(raw)
            print({"added": "+", "changed": "/", "removed": "-"}[status], as_line(model, new))
            old = json.loads(json.loads(before)["raw"]) if before else new
            for field in (field for field in model.model_fields if old.get(field) != new.get(field)):
                print(
                    f"    {field}:", " -> ".join(spelt(without_secrets(model, side).get(field)) for side in (old, new))
                )
    if summary:
        _summary(changes)


@app.command(context_settings=WITH_BEAM_OPTIONS)
def load(
    words: Words,
    dry_run: DryRun = False,
    allow_deletes: AllowDeletes = False,
    target: Target = None,
    workspace: Workspace = None,
    traceback: Traceback = False,
) -> None:
    """Check, and then apply the changes in one transaction."""
    _summary(_open(words, target, workspace).load(dry_run, allow_deletes))


@app.command(context_settings=WITH_BEAM_OPTIONS)
def sync(
    words: Words,
    dry_run: DryRun = False,
    allow_deletes: AllowDeletes = False,
    target: Target = None,
    workspace: Workspace = None,
    traceback: Traceback = False,
) -> None:
    """Extract, check, diff and load."""
    _extract(inventory := _open(words, target, workspace))
    _summary(inventory.load(dry_run, allow_deletes))
