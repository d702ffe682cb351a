"""Steps as Beam graphs: in one job for as long as their meaning allows, and then in the next."""

import datetime as dt
import itertools
import re
import time
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import apache_beam as beam
import polars as pl

from beam_rda.bots.edges import FromRows
from beam_rda.bots.rows import Empty
from beam_rda.core import gates
from beam_rda.core.bot import Bot
from beam_rda.core.gates import Gate, undecided
from beam_rda.core.positions import Position
from beam_rda.core.run import Rows, Run
from beam_rda.core.shapes import RowBot
from beam_rda.core.sinks import Publisher
from beam_rda.core.step import Step
from beam_rda.errors import LimitError, RdaError
from beam_rda.files import datasets
from beam_rda.files.savefile import SaveFile, Sink
from beam_rda.launch import carrying, control, ending, missing, places
from beam_rda.launch.control import MAX_TURNS
from beam_rda.launch.flow import At, Held, Passed, Question, Scope, distinct, has_rows
from beam_rda.launch.places import Place
from beam_rda.launch.plan import Plan
from beam_rda.launch.shelf import Shelf
from beam_rda.launch.turns import LoadIds

Next = Callable[[At, str, list[Position], Callable[[], None]], beam.Pipeline]
_STEPS_PER_JOB = {True: 100, False: 1000}
"""Past this many, a loop goes on in a new job. By whether it runs in this process, where a job costs little."""
_ENDLESS = "needs the whole of the rows, and these never end, or are in windows."


def as_written(label: str) -> str:
    """A step's label without the number of its use."""
    return re.sub(r" #\d+(?=/|$)", "", label)


class Jobs:
    """The machine that runs a plan. `given` is the input, in a pipeline of the user's own."""

    def __init__(
        self,
        pipeline: beam.Pipeline,
        plan: Plan,
        next_job: Next | None,
        rejects: str | None = None,
        with_rows: bool = True,
        given: Any = None,
    ) -> None:
        self.plan, self.next_job, self.rejects, self.with_rows, self.given = plan, next_job, rejects, with_rows, given
        self.held: weakref.WeakSet[Held] = weakref.WeakSet()
        """All the rows that a step may still ask for."""
        self.sources: list[Bot] = []
        self.memories: list[tuple[list[str], Any]] = []
        self.uses: Counter[str] = Counter()
        self.load_ids = LoadIds()
        self.shelf: Shelf | None = None
        self.appends_rejects = any(map(places.has_position, plan.bots()))
        self._begin(pipeline)

    def _begin(self, pipeline: beam.Pipeline) -> None:
        self.pipeline, self.run = pipeline, Run.of(pipeline)
        self.run.staged = [] if self.next_job else self.run.staged
        self.bots, self.bad, self.gates, self.guards = list[Bot](), list[Any](), list[Gate](), list[Gate]()
        self.written: list[Place] = []
        self.ends: dict[Any, None] = {}
        """The collections that no step has read so far."""
        self._names = itertools.count(1)

    @property
    def positions(self) -> list[Position]:
        return [source.position for source in self.sources]

    def close(self) -> None:
        if self.shelf:
            self.shelf.close()

    def _name(self, what: str) -> str:
        return f"{what} {next(self._names)}"

    def _held(self, rows: Any, passed: tuple[Gate, ...] = ()) -> Held:
        self.ends[rows] = None
        self.held.add(held := Held(rows, gates=passed))
        return held

    def _collection(self, held: Held | None, needs_batches: bool = False) -> Any:
        if held is None and isinstance(self.given, beam.PCollection):
            rows = self.given
        elif held is None and not needs_batches and not self.uses:
            return beam.pvalue.PBegin(self.pipeline)
        elif held and held.rows is not None:
            rows = held.rows
        else:
            rows = self.pipeline | self._name("Rows") >> (held.kept.copy() if held and held.kept else Empty())
            if held and held.kept:
                held.rows = rows
        return rows | self._name("Batches") >> FromRows() if needs_batches and rows not in self.run.rows else rows

    def _through(self, rows: Any, some: Sequence[Gate], skips: bool = True, signalled: bool = False) -> Any:
        if not some:
            return rows
        self.ends.pop(rows, None)
        label, facts = self._name("Gate"), self.run.rows[rows]
        if not facts.bounded or facts.windowed:
            raise RdaError("Rows in windows cannot follow a condition on other rows.")
        passed = gates.through(Step.of(self.run, label), label, facts, some, signalled, skips)
        self.run.rows[passed.batches] = passed
        return passed.batches

    def _input(self, held: Held | None, wanted: Sequence[Gate], needs_batches: bool = False) -> Any:
        """The rows, once they have been through these gates."""
        passed = held.gates if held else ()
        some = [gate for gate in wanted if gate.is_open is None and gate not in passed]
        drops = [gate for gate in wanted if gate.is_per_batch and gate not in passed]
        rows = self._through(self._collection(held, needs_batches or bool(some or drops)), some)
        if drops:
            facts = self.run.rows[rows]
            facts = facts.but(rows | self._name("With rows") >> beam.Filter(lambda batch: batch.frame.height))
            rows, self.run.rows[facts.batches] = facts.batches, facts
        return rows

    def prepare(self, at: At, bot: Bot) -> None:
        """End the job if this step cannot be in it."""
        if undecided(at.scope.gates) and (places.has_position(bot) or (isinstance(bot, Publisher) and not bot.is_sink)):
            self._cut(
                at, "This step acts as soon as its job starts, and only an earlier job can tell whether it should."
            )
        if self._reads_written(bot):
            self._cut(at, "This step reads what an earlier one writes, and so needs a job of its own.")
        elif isinstance(bot, SaveFile) and not bot.filename.endswith("/") and bot.mode != "replace":
            appends = bot.mode == "append" or bool(self.sources)
            if appends and any(Place(places.FILE, bot.filename).may_hold(other) for other in self.written):
                self._cut(at, "This step adds to a file that an earlier one writes, and so needs a job of its own.")

    def _reads_written(self, bot: Bot) -> bool:
        """A job without end can read the stream that it writes."""
        return (self.run.in_process or not self.run.follows) and places.reads_any(bot, self.written)

    def apply(self, at: At, bot: Bot, rows: Held | None) -> Held:
        every, unsure = at.scope.gates, undecided(at.scope.gates)
        if isinstance(bot, Passed):
            return self._held(self._through(self._collection(rows, True), unsure, skips=False))
        if bot.is_source and any(gate.is_per_batch for gate in every):
            raise at.failure(f"A source inside a condition {_ENDLESS}")
        reads = places.read_by(bot)
        if reads and (lack := missing.lacks(bot, self.run, unsure)):
            failing = self._name("Fail") >> missing.failing(Step.of(self.run, at.label), *lack)
            self.ends[self._signal("Missing", unsure) | failing] = None
            if not lack[1]:
                return self._held(self._input(Held(), unsure), every)
        is_at_hand = isinstance(bot, Empty) or (type(bot) is datasets.Recall and bot.name in self.run.datasets)
        signalled = bot.is_source and bool(unsure) and not is_at_hand
        if bot.is_source:
            given = self._signal("Start", unsure) if signalled else beam.pvalue.PBegin(self.pipeline)
        else:
            waits = self.guards if bot.is_sink and not self.run.in_process else []  # a cluster's workers send at once
            given = self._input(rows, (*every, *waits))
            self.ends.pop(given, None)
        self.uses[at.label] += 1
        label = at.label + f" #{self.uses[at.label]}" * (self.uses[at.label] > 1)
        bot, writes = bot.copy(), places.written_by(bot)
        if isinstance(bot, Sink) and writes and given in self.run.rows:
            self.load_ids.give(bot, writes[0], self.run.rows[given], at.label, at.scope.turn, writes[0] in self.written)
        bot = bot.with_exception_handling() if self.rejects is not None else bot
        if signalled:
            bot.take = Rows  # type: ignore[method-assign, assignment]  # it starts on the signal
        self.run.gates = unsure
        try:
            output = given | label >> bot
        finally:
            self.run.gates = ()
        if isinstance(output, tuple):
            output, bad = output
            self.bad += [bad] if self.rejects is not None else []
        self.bots.append(bot)
        self.sources += [bot] if hasattr(bot, "position") else []
        self.written += writes
        brings_rows = bot.is_source or (
            reads and (not isinstance(bot, RowBot) or getattr(bot, "how_type", "") == "outer")
        )
        held = self._held(self._through(output, unsure, True, signalled) if brings_rows else output, every)
        held.source = bot if bot.is_source and not unsure else None
        return held

    def _signal(self, what: str, some: Sequence[Gate]) -> Any:
        """One element if these gates are open, and otherwise none."""
        label = self._name(what)
        return gates.only_if(some, f"{label}: if", self.pipeline | label >> beam.Impulse())

    def ask(self, at: At, question: Question, rows: Held | None) -> Gate:
        given = self._collection(rows, True)
        facts = self.run.rows[given]
        if not facts.bounded or facts.windowed:
            if question.test is not has_rows and isinstance(at.planned.bot, control.Control):
                raise at.failure(f"This step {_ENDLESS}")
            return Gate(is_open=True, is_per_batch=True)
        step, outer = Step.of(self.run, at.label), undecided(at.scope.gates)
        gate = gates.decided(step, self._name("Test"), facts, question.test, outer, question.otherwise)
        self.gates.append(gate)
        return gate

    def guard(self, at: At, gate: Gate) -> None:
        self.guards.append(gate)
        self.ends[gate.signal] = None

    def unmade(self, at: At, rows: Held | None, error: RdaError | None) -> Held:
        raise error or at.failure("A value that this step needs is not known.")

    def combinations(self, at: At, loop: control.DataLoop) -> Sequence[Mapping[str, str]]:
        why = "This loop's values come from a step before it, and so it needs a job of its own."
        if not carrying.is_stored(self.run.datasets.get(loop.dataset, [])) or self._reads_written(loop):
            self._cut(at, why)
        try:
            return [] if at.scope.is_shut else distinct(carrying.frames_of(loop.pieces(self.run)), loop.columns)
        except RdaError as error:
            if not undecided(at.scope.gates):
                raise at.failure(error) from None
        self._cut(at, "This loop cannot get its values, and only an earlier job can tell whether it is skipped.")
        return self.combinations(at, loop)

    def chunks(self, at: At, size: int, rows: Held | None) -> Iterator[tuple[Held, pl.DataFrame]]:
        whole = rows and (rows.kept or (rows.source and carrying.read_here(rows.source, self.run.rows[rows.rows])))
        if whole is None:
            rows = self._held(self._collection(rows, True))
            self._cut(at, "This loop's turns depend on the steps before it, and so it needs a job of its own.")
            whole = rows.kept
        assert whole
        if at.scope.is_shut:
            return
        if whole.height > size * MAX_TURNS:
            raise at.failure(LimitError(f"A loop has at most {MAX_TURNS:,} turns. Raise num_rows."))
        shelf = self.shelf
        for kept, first in whole.chunks(size, shelf.folder if shelf else None):
            self.held.add(chunk := Held(kept=shelf.noted(kept) if shelf else kept))
            yield chunk, first

    def turns(self, at: At, every: Iterable[Any]) -> Iterator[Any]:
        for each in every:
            may_end = self.next_job and not self.run.is_template and all(end.is_bounded for end in self.ends)
            if may_end and len(self.bots) > _STEPS_PER_JOB[self.run.in_process]:
                self._cut(at, "")
            yield each

    def ticks(self, at: At, loop: control.TimedLoop, is_last: bool) -> Iterator[None]:
        """Each turn is like a run of its own, with the same labels and a new "now"."""
        known, uses, written, readers = (
            len(self.sources),
            self.uses.copy(),
            set(self.load_ids.written),
            [*self.run.sources],
        )
        for number in itertools.count(1):
            due = time.monotonic() + loop.interval.total_seconds()
            yield
            if number == loop.max_iterations:
                return
            if len(self.sources) > known and not is_last:
                raise at.failure("A timed loop that reads a stream, or only new files, must be the last block.")
            self._cut(at, "Each turn of this loop is a job.", commits=is_last and self.plan.has_sink)
            if at.scope.is_shut:
                return
            if is_last:
                self._forget_sources(readers)
            self.uses, self.load_ids = uses.copy(), LoadIds(written)
            time.sleep(max(0, due - time.monotonic()))
            self.run.now, self.run.earlier_steps = dt.datetime.now(dt.UTC), self.run.earlier_steps % (1 << 20)

    def _forget_sources(self, readers: list[str]) -> None:
        self.sources, self.memories, self.run.sources = [], [], [*readers]
        self.run.claimed.clear()
        self.run.stop_at = {}
        if self.run.claims:
            self.run.claims.close()

    def _cut(self, at: At, why: str, commits: bool = False) -> None:
        """Run what is built, and go on in a new job. Its sinks publish; positions wait for the last job."""
        if self.next_job is None:
            raise at.failure(f"{why} rda.Steps is part of one job: use rda.run.")
        carried: list[carrying.Carried] = []

        def end() -> None:
            if any(not each.is_bounded for each in self.ends):
                raise at.failure(f"{why} But the job before it never ends, under --follow on a cluster.")
            self.shelf = self.shelf or Shelf(self.run)
            memories, self.run.memories = ([], self.run.memories) if commits else (self.run.memories, [])
            carried.append(carrying.Carried(self.run, self.shelf, self.held, self.gates, memories))
            self.ends.update(dict.fromkeys(carried[0].ends))
            self._publish(commits, False)

        self._begin(self.next_job(at, why, self.positions, end))
        self.memories += carried[0].arrive(self.run)
        self.appends_rejects = True

    def _publish(self, commits: bool, defers: bool) -> None:
        run = self.run
        assert run.staged is not None
        outputs, run.staged = run.staged, []
        if self.rejects is not None:
            appends = self.appends_rejects or bool(self.sources)
            self.bots.append(ending.save_rejects(self.bad, self.pipeline, self.rejects, self.with_rows, appends))
        for urls, save in self.memories if commits else []:
            run.memories.append((carrying.items_of(self.pipeline, self._name("Memory"), urls), save))
        ends = [*self.ends, *run.loose_ends] or [self.pipeline | "Nothing" >> beam.Impulse()]
        ending.publish(self.pipeline, [*run.staged, *outputs], ends, self.sources if commits else [], self.bots, defers)

    def output(self, rows: Held | None, scope: Scope) -> Any:
        return self._input(rows, () if scope.is_shut else scope.gates, needs_batches=rows is None)

    def finish(self, rows: Held | None, scope: Scope, show: bool, limit: int | None) -> None:
        if show:
            self.ends.pop(output := self.output(rows, scope), None)
            self.ends[ending.shown(output, limit)] = None
        self._publish(True, show)
