"""`test`."""

import textwrap
from pathlib import Path
from typing import Annotated

import typer

from beam_rda.cli.arguments import Traceback
from beam_rda.errors import FileError, ParameterError, suggest

_SHOWN = 10


def test(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE|FOLDER]...", help="In a folder, every *.test.yaml. Default: this folder"),
    ] = None,
    only: Annotated[str, typer.Option(metavar="TEXT", help="Just the cases with this in their names.")] = "",
    traceback: Traceback = False,
) -> None:
    """Run YAML cases of input rows and expected rows. Nothing real is written. If one fails, the status is 1."""
    from beam_rda.cases.reading import read_cases

    every = [case for path in paths or [Path()] for file in _files(path) for case in read_cases(file)]
    if not (cases := [case for case in every if only in case.name]):
        raise ParameterError(f"No case has {only!r} in its name.{suggest(only, (case.name for case in every))}")
    from beam_rda.cases.running import failures

    failed = 0
    for case in cases:
        found = failures(case)
        failed += bool(found)
        print(f"{'FAILED' if found else 'ok':8}{case.file}: {case.name}", flush=True)
        for line, text in found[:_SHOWN]:
            print(textwrap.indent(f"{case.file}:{line}: {text}", "  "))
        if len(found) > _SHOWN:
            print(f"  … and {len(found) - _SHOWN:,} more.")
    print(f"\n{len(cases) - failed:,} passed, {failed:,} failed.")
    raise typer.Exit(bool(failed))


def _files(path: Path) -> list[Path]:
    from beam_rda.cases.reading import SUFFIXES

    if path.suffix == ".rda":
        path = next(filter(Path.exists, map(path.with_suffix, SUFFIXES)), path.with_suffix(SUFFIXES[0]))
    if not path.exists():
        raise FileError(f"{path}: no such file.")
    if not path.is_dir():
        return [path]
    found = [
        file
        for file in sorted(path.rglob("*"))
        if file.name.lower().endswith(SUFFIXES) and not any(part[0] == "." for part in file.relative_to(path).parts)
    ]
    if not found:
        raise FileError(f"{path}: the folder has no file whose name ends in {SUFFIXES[0]}.")
    return found
