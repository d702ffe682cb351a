"""`graph`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from beam_rda.cli.arguments import Params, Traceback, variables
from beam_rda.errors import FileError, PipelineError


class Notation(StrEnum):
    mermaid = "mermaid"
    dot = "dot"


def graph(
    path: Annotated[str, typer.Argument(metavar="FILE.rda|FOLDER", help="A pipeline, or a folder of them.")],
    notation: Annotated[Notation, typer.Option("--format", help="How to write the diagram.")] = Notation.mermaid,
    params: Params = None,
    traceback: Traceback = False,
) -> None:
    """Draw a pipeline, or the map of a folder's pipelines, joined by their streams and datasets."""
    values, is_folder = variables(params), Path(path).is_dir()
    from beam_rda.launch import diagrams
    from beam_rda.launch.plan import Plan

    found = sorted(each for each in Path(path).rglob("*.rda") if each.is_file()) if is_folder else []
    files = {each.relative_to(path).as_posix(): str(each) for each in found} if is_folder else {path: path}
    if not files:
        raise FileError(f"{path}: the folder has no .rda files.")
    plans = {name: Plan.from_file(url, values, syntax_only=True) for name, url in files.items()}
    if problems := [problem for plan in plans.values() for problem in plan.problems()]:
        raise PipelineError("\n".join(problems))
    diagram = diagrams.of_folder(plans) if is_folder else diagrams.of_pipeline(plans[path])
    print(*diagram.dot() if notation == Notation.dot else diagram.mermaid(), sep="\n")
