"""`datasets`."""

from itertools import chain
from typing import Annotated

import typer

from beam_rda.cli import completion
from beam_rda.cli.arguments import Shown, Workspace
from beam_rda.errors import FileError, suggest

app = typer.Typer(help="List, show and delete saved datasets.", no_args_is_help=True, rich_markup_mode=None)

_NAME = typer.Argument(autocompletion=completion.datasets)


def _folder(name: str, workspace: str | None) -> str:
    from beam_rda.core.storage import workspace_url
    from beam_rda.files import store

    url = workspace_url(workspace)
    if name not in (known := store.stored_names(url)):
        raise FileError(f"There is no dataset {name!r} in {url}.{suggest(name, known)}")
    return store.folder_of(name, url)


@app.command("list")
def list_(workspace: Workspace = None) -> None:
    """List the datasets, with their sizes and versions."""
    import polars as pl

    from beam_rda.core.manifest import Manifest
    from beam_rda.core.storage import workspace_url
    from beam_rda.files import store
    from beam_rda.launch import showing

    url, rows = workspace_url(workspace), []
    for name in store.stored_names(url):
        found = Manifest.read(store.folder_of(name, url)) or Manifest()
        sizes = sum(part.rows for part in found.parts), len(found.columns), sum(part.size for part in found.parts)
        rows.append((name, *sizes, found.revision, found.saved))
    print(
        *showing.table([pl.DataFrame(rows, ["name", "rows", "columns", "bytes", "version", "saved"], orient="row")]),
        sep="\n",
    )


@app.command()
def show(
    name: Annotated[str, _NAME],
    shown: Annotated[Shown | None, typer.Option("--print", help="Write all the rows, and not a preview.")] = None,
    workspace: Workspace = None,
) -> None:
    """Show a dataset's columns and first rows."""
    import polars as pl

    from beam_rda.files.formats.base import Options
    from beam_rda.files.listing import find_files
    from beam_rda.files.reading import whole_frames
    from beam_rda.launch import showing
    from beam_rda.values.type_names import type_name

    schema, frames = whole_frames(find_files(_folder(name, workspace)), Options())
    if shown is None:
        print(*(f"{column}: {type_name(dtype)}" for column, dtype in schema.items()), "", sep="\n")
    showing.write(chain([pl.DataFrame(schema=schema)], frames), shown)


@app.command()
def rm(names: Annotated[list[str], _NAME], workspace: Workspace = None) -> None:
    """Delete datasets."""
    from beam_rda.files import store

    for folder in [_folder(name, workspace) for name in names]:
        store.delete(folder)
