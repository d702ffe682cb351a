"""Trying steps one at a time on a small table in memory. Nothing is written, and no position moves."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import polars as pl

from beam_rda.bots.dictionaries import DictionaryBot
from beam_rda.bots.rows import Head
from beam_rda.core import barrier
from beam_rda.core.batch import Batch, merged
from beam_rda.core.bot import Bot
from beam_rda.core.gates import Gate
from beam_rda.core.run import Run
from beam_rda.core.shapes import RowBot
from beam_rda.core.step import Step
from beam_rda.core.storage import File
from beam_rda.errors import RdaError
from beam_rda.files import reading
from beam_rda.files.formats.base import Options, Split
from beam_rda.files.loadfile import LoadFile
from beam_rda.launch import control, ending
from beam_rda.launch.flow import At, Held
from beam_rda.launch.options import make_pipeline
from beam_rda.launch.places import Place
from beam_rda.launch.shelf import Kept
from beam_rda.values import frames, hidden

MAX_TURNS = 20
"""Of each loop."""


class Trial:
    """What `check` and `preview` share."""

    def __init__(self, run: Run, options: Sequence[str]) -> None:
        self.run = run
        self.options = [each for each in options if each.startswith("--rda_") and "=" in each]
        self.written: dict[Place, Held] = {}
        self.has_all_turns = True

    def prepare(self, at: At, bot: Bot) -> None:
        pass

    def guard(self, at: At, gate: Gate) -> None:
        pass

    def turns(self, at: At, every: Iterable[Any]) -> Iterator[Any]:
        rest = iter(every)
        yield from islice(rest, MAX_TURNS)
        self.has_all_turns &= next(rest, None) is None

    def ticks(self, at: At, loop: control.TimedLoop, is_last: bool) -> Iterator[None]:
        yield

    def step(self, at: At) -> Step:
        self.run.earlier_steps += 1
        return Step.of(self.run, at.label)

    def batch(self, rows: Held | None) -> Batch:
        if rows and rows.kept:
            return merged(rows.kept.batches())
        return barrier.closing_batch(Step.of(self.run, ""))

    def looked(self, at: At, bot: Bot) -> Bot:
        bot = bot.copy()
        bot.step = self.step(at)
        bot.look(self.run)
        return bot

    def tried(self, at: At, bot: Bot, looked: Bot, rows: Held | None, limit: int | None = None) -> Batch:
        """A row-wise bot is called. Any other gets a small job in this process, whose sinks never publish."""
        builds: list[Any] = [RowBot.build, *[DictionaryBot.build] * (getattr(looked, "table", None) is not None)]
        if isinstance(looked, RowBot) and type(looked).build in builds and not bot.is_source:
            batch = next(looked.process(self.batch(rows)))
            return batch.but(frames.settled(batch.frame))
        pipeline = make_pipeline([*self.options, "--direct_num_workers=1"])
        run = Run.of(pipeline)
        run.go_on_from(self.run)
        run.datasets, run.staged, run.claimed = dict(self.run.datasets), [], set()
        try:
            given = pipeline if bot.is_source else pipeline | "Rows" >> Kept.of(self.batch(rows))
            output = given | at.label >> bot.copy()
            ending.shown(output if limit is None else output | Head(limit), None)
            pipeline.run().wait_until_finish()
            return merged(batch for table in run.results for batch in table.batches())
        except RdaError as error:
            failure = run.failure or error
            failure.args = (str(failure).removeprefix(f"Step {at.label}: ").partition(" [while running")[0],)
            raise failure from None
        finally:
            self.run.earlier_steps += len(run.labels)
            run.stop()


def options_of(bot: LoadFile) -> Options:
    return Options(**{name: getattr(bot, name) for name in Options._fields if name in bot.declared})


def first_rows(step: Step, files: Sequence[File], options: Options, least: int, size: int) -> tuple[pl.DataFrame, bool]:
    """At least so many rows and bytes of these files, with any bad rows flagged, and whether that is all of them."""
    task, kept, is_all = [Split(index, file) for index, file in enumerate(files)], list[reading.Piece](), True
    for piece in reading.pieces(task, options, step.number, step.now):
        if least <= 0 and size <= 0:
            is_all = False
            break
        kept.append(piece)
        least, size = least - piece[0].height, size - int(piece[0].estimated_size())
    settled = reading.settle(reading.survey(task, options, kept), options)
    options = reading.exactly(options, settled)
    again = islice(reading.pieces(task, options, step.number, step.now), len(kept)) if options.mixed else kept
    typed = (reading.typed(piece, settled, options)[0] for piece in again)
    frame = frames.stack([barrier.closing_batch(step, settled.schema).frame, *typed])
    return frame if frame.height or hidden.ERROR not in frame.columns else frame.drop(hidden.ERROR), is_all
