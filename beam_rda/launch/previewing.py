"""A pipeline on its first rows, with the table after each step."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from beam_rda.bots.filters import SafeFilter
from beam_rda.core.batch import Batch, user_columns
from beam_rda.core.bot import Bot
from beam_rda.core.gates import Gate
from beam_rda.core.run import Run
from beam_rda.core.sinks import Publisher
from beam_rda.errors import RdaError
from beam_rda.files import datasets
from beam_rda.files.formats.base import Options
from beam_rda.files.loadfile import LoadFile
from beam_rda.launch import carrying, control, places
from beam_rda.launch.flow import At, Held, Passed, Question, distinct
from beam_rda.launch.shelf import Kept
from beam_rda.launch.trial import Trial, first_rows, options_of
from beam_rda.streams.persistent.bots import QueryPersistentStream
from beam_rda.streams.reading import NO_GROUP, ReadStream
from beam_rda.values.columns import visible

Show = Callable[[At, pl.DataFrame | None, str], None]
"""Gets a step, the table after it unless that is as it was, and a remark."""


class Preview(Trial):
    def __init__(self, run: Run, options: Sequence[str], limit: int, show: Show) -> None:
        super().__init__(run, options)
        self.limit, self.show = limit, show

    def unmade(self, at: At, rows: Held | None, error: RdaError | None) -> Held:
        raise error or at.failure("A value that this step needs is not known.")

    def apply(self, at: At, bot: Bot, rows: Held | None) -> Held:
        if isinstance(bot, Passed):
            return rows or Held()
        try:
            if (bot.is_sink or isinstance(bot, Publisher) or bot.text_name == "dm:sleep") and not bot.is_source:
                self._keep(at, bot, rows or Held())
                self.show(at, None, "not written" if bot.is_sink else "not run")
                return rows or Held()
            batch = self._source(at, bot.copy()) if bot.is_source else self._step(at, bot.copy(), rows)
        except RdaError as error:
            raise at.failure(error) from None
        self.show(at, user_columns(batch.frame), "")
        return Held(kept=Kept.of(batch))

    def _keep(self, at: At, bot: Bot, rows: Held) -> None:
        """Later steps read from memory what this one would write."""
        before = datasets.pieces_of(bot.name, self.run) if isinstance(bot, datasets.Save) and bot.append else []
        if isinstance(bot, datasets.Save) or not bot.is_sink:
            self.looked(at, bot)
        if isinstance(bot, datasets.Save):
            self.run.datasets[bot.name] = [*before, Kept.of(self.batch(rows))]
        else:
            self.written |= dict.fromkeys(places.written_by(bot), rows)

    def _in_memory(self, bot: Bot) -> Held | None:
        reads = places.read_by(bot)
        found = [rows for other, rows in self.written.items() if any(place.may_hold(other) for place in reads)]
        return found[-1] if found else None

    def _step(self, at: At, bot: Bot, rows: Held | None) -> Batch:
        if "dict" in bot.declared and (table := self._in_memory(bot)):
            bot.__dict__["dict"] = user_columns(self.batch(table).frame)
        return self.tried(at, bot, self.looked(at, bot), rows)

    def _source(self, at: At, bot: Bot) -> Batch:
        """A stream, and files with `new_only`, are read from their start."""
        if rows := self._in_memory(bot):
            return self._step(at, SafeFilter(bot.query), rows) if isinstance(bot, SafeFilter) else self.batch(rows)
        if isinstance(bot, ReadStream):
            bot.group, bot.offset_reset = NO_GROUP, "earliest"
        looked: Any = self.looked(at, bot)
        if isinstance(bot, QueryPersistentStream) and looked.kept is None:
            return self.batch(None)
        pieces = looked.pieces if type(bot) in (datasets.Recall, datasets.Concat) else []
        if isinstance(bot, LoadFile):
            files, options = looked.files, options_of(bot)
        elif pieces and all(isinstance(piece, list) for piece in pieces):
            files, options = [file for piece in pieces for file in piece], Options()
        else:
            is_ours = pieces and all(isinstance(piece, Kept) for piece in pieces)
            return self.tried(at, bot, looked, None, None if is_ours else self.limit)
        frame = first_rows(looked.step, files, options, self.limit, 0)[0].head(self.limit)
        return Batch(looked.sort_out(frame, None)[0], open=not visible(frame))

    def ask(self, at: At, question: Question, rows: Held | None) -> Gate:
        frame = user_columns(self.batch(rows).frame)
        try:
            is_open = question.test(frame.height, frame.clear())
        except RdaError as error:  # the first rows need not have the shape of them all
            self.show(at, None, f"would fail on these rows alone. {error}")
            return Gate(is_open=True)
        if not (is_open and isinstance(at.planned.bot, control.IfCondition)):
            self.show(at, None, "goes on" if is_open else "skips its steps")
        return Gate(is_open=is_open)

    def combinations(self, at: At, loop: control.DataLoop) -> Sequence[Mapping[str, str]]:
        try:
            table = self._in_memory(loop)
            pieces: datasets.Pieces = [Kept.of(self.batch(table))] if table else loop.pieces(self.run)
            every = distinct(carrying.frames_of(pieces), loop.columns)
        except RdaError as error:
            raise at.failure(error) from None
        self.show(at, pl.DataFrame(every, dict.fromkeys(loop.columns, pl.String)), "a turn for each")
        return every

    def chunks(self, at: At, size: int, rows: Held | None) -> Iterator[tuple[Held, pl.DataFrame]]:
        every = list(Kept.of(self.batch(rows)).chunks(size, None))
        self.show(at, None, f"{len(every):,} {'turn' if len(every) == 1 else 'turns'}")
        return ((Held(kept=kept), first) for kept, first in every)
