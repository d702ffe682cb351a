"""What a step lacks is an error only if the step is not skipped. So the job may have to find out."""

from typing import Any

import apache_beam as beam

from beam_rda.core import gates
from beam_rda.core.bot import Bot
from beam_rda.core.gates import Gate
from beam_rda.core.run import Run
from beam_rda.core.step import Step
from beam_rda.errors import FileError, RdaError
from beam_rda.files import datasets
from beam_rda.launch import places

Ways = list[tuple[Gate, ...]]
"""All is well if all the gates of any one of these are open."""


def lacks(bot: Bot, run: Run, unsure: tuple[Gate, ...]) -> tuple[RdaError, Ways] | None:
    """The error that this step may meet once these gates are open, and the ways in which it will not."""
    try:
        if unsure:
            bot.copy().look(run)
    except RdaError as error:
        return error, []
    if getattr(bot, "return_empty", False) or getattr(bot, "return_empty_dict", False):
        return None
    for kind, name in places.read_by(bot):
        names = datasets.matching(name, run) if kind == places.DATASETS else [name] * (kind == places.DATASET)
        ways = [way for each in names for way in _ways_to_exist(run.datasets.get(each, [[]]))]
        if ways and not any({*way} <= {*unsure} for way in ways):
            return FileError(f"There is no dataset {name!r}: the step that saves it was skipped."), ways
    return None


def _ways_to_exist(pieces: datasets.Pieces) -> Ways:
    ways: Ways = []
    for piece in pieces:
        if not isinstance(piece, datasets.Perhaps):
            return [()]
        ways += [piece.gates, *_ways_to_exist(piece.otherwise)]
    return ways


def failing(step: Step, error: RdaError, unless: Ways) -> Any:
    """A transform that raises the error for any element."""
    kind, message, asked = type(error), str(error), list(dict.fromkeys(gate for way in unless for gate in way))
    ways = [[*map(asked.index, way)] for way in unless]

    def fail(_: object, *opened: Any) -> None:
        with step.blamed():
            if not any(all(opened[at] for at in way) for way in ways):
                raise kind(message)

    return beam.Map(fail, *gates.sides(asked))
