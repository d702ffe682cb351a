"""What blocks, conditions, loops and calls mean. A machine carries out the steps that they come down to."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

import polars as pl

from beam_rda.bots.filters import Filter
from beam_rda.bots.integrity import CheckColumns
from beam_rda.core.bot import Bot
from beam_rda.core.gates import Gate, Test
from beam_rda.errors import LimitError, MissingColumnError, RdaError
from beam_rda.languages.filled import unknown
from beam_rda.languages.pipeline_text import ROW
from beam_rda.launch import control, places
from beam_rda.launch.control import MAX_TURNS
from beam_rda.launch.plan import MAX_NESTING, Node, Plan
from beam_rda.launch.shelf import Kept
from beam_rda.launch.steps import Pending, Planned, Reading
from beam_rda.launch.turns import check_path
from beam_rda.values.columns import get
from beam_rda.values.text import text_of

MAX_STEPS = 200_000
"""With every turn and call counted. A timed loop counts anew for each turn."""


@dataclass(eq=False)
class Held:
    """The rows between two steps: a collection in the present job, or what an earlier one kept. Or neither: no rows."""

    rows: Any = None
    kept: Kept | None = None
    gates: tuple[Gate, ...] = ()
    """Those that the rows have been through."""
    source: Bot | None = None
    """The step that has just read them, if nothing can keep it from running."""


@dataclass(frozen=True)
class Scope:
    plan: Plan
    input: Held | None
    """What the pipeline or the function was called with."""
    branches: tuple[Gate, ...] = ()
    pipeline: list[Gate] = field(default_factory=list)
    block: list[Gate] = field(default_factory=list)
    """The steps that skip add to these two, for all the steps that follow."""
    values: Mapping[str, str] = field(default_factory=dict)
    from_rows: frozenset[str] = frozenset()
    """Those of the values that a data loop gives."""
    row: pl.DataFrame | None = None
    turn: tuple[Any, ...] = ()
    """Tells this turn of the enclosing loops from the others."""
    numbers: str = ""
    """Those of the steps that called this pipeline."""
    callers: tuple[str, ...] = ()
    functions: tuple[str, ...] = ()
    depth: int = 0

    @property
    def gates(self) -> tuple[Gate, ...]:
        return (*self.branches, *self.pipeline, *self.block)

    @property
    def is_shut(self) -> bool:
        return any(gate.is_open is False for gate in self.gates)


class At(NamedTuple):
    """A step, at one of the times that it is reached."""

    planned: Planned
    scope: Scope

    @property
    def label(self) -> str:
        return self.scope.numbers + self.planned.label

    def failure(self, error: RdaError | str) -> RdaError:
        return self.scope.plan.failure(self.planned, error)


class Question(NamedTuple):
    """`otherwise` is the answer if the step that asks is itself skipped."""

    test: Test
    otherwise: bool
    counts_rows: bool = True
    counts_columns: bool = False


def has_rows(rows: int, _: pl.DataFrame) -> bool:
    return rows > 0


class Machine(Protocol):
    """Rows that are None are the start of the pipeline. Any method may decide the gates that are open questions."""

    def prepare(self, at: At, bot: Bot) -> None: ...
    def apply(self, at: At, bot: Bot, rows: Held | None) -> Held: ...
    def ask(self, at: At, question: Question, rows: Held | None) -> Gate: ...
    def guard(self, at: At, gate: Gate) -> None: ...
    def combinations(self, at: At, loop: control.DataLoop) -> Sequence[Mapping[str, str]]: ...
    def chunks(self, at: At, size: int, rows: Held | None) -> Iterable[tuple[Held, pl.DataFrame]]: ...
    def turns(self, at: At, every: Iterable[Any]) -> Iterator[Any]: ...
    def ticks(self, at: At, loop: control.TimedLoop, is_last: bool) -> Iterator[None]: ...
    def unmade(self, at: At, rows: Held | None, error: RdaError | None) -> Held: ...


class Flow:
    def __init__(self, machine: Machine) -> None:
        self.machine, self.count = machine, 0

    def run(self, plan: Plan) -> tuple[Held | None, Scope]:
        """The last block's rows, which have still to pass the gates of its scope."""
        return self._pipeline(Scope(plan, None), None)

    def _pipeline(self, scope: Scope, rows: Held | None) -> tuple[Held | None, Scope]:
        inner = scope
        for block in scope.plan.blocks:
            rows = Held() if block.planned else rows
            for inner, may_be_last in self._turns(block, scope) if not scope.is_shut else []:
                rows = self._steps(block.body, inner, Held() if block.planned else rows)
                rows = rows if may_be_last else Held()  # so that the next job need not keep them
        return Held() if inner.is_shut else rows, inner

    def _turns(self, block: Node, scope: Scope) -> Iterator[tuple[Scope, bool]]:
        if block.planned is None:
            yield replace(scope, block=[]), True
            return
        at, bot = self._reached(block.planned, scope)
        every: Iterable[Mapping[str, str]]
        if isinstance(bot, control.TimedLoop):
            ticks = self.machine.ticks(at, bot, block is scope.plan.blocks[-1] and not scope.numbers)
            for number, _ in enumerate(ticks, 1):
                self.count = 0
                scope.pipeline[:] = [gate for gate in scope.pipeline if not gate.is_open]
                yield replace(scope, block=[]), number == bot.max_iterations
            return
        if isinstance(bot, control.DataLoop):
            every = self.machine.combinations(at, bot)
        elif isinstance(bot, control.ListLoop):
            every = ({bot.variable: str(item)} for item in bot.items())
        elif isinstance(bot, Pending) and bot.kind not in (control.NewBlock, control.FlexBlock):
            self.machine.unmade(at, None, None)
            return
        else:
            yield replace(scope, block=[]), True
            return
        for values in itertools.takewhile(lambda _: not scope.is_shut, self.machine.turns(at, every)):
            turn = (*scope.turn, *values.values())
            from_rows = frozenset(values.values() if isinstance(bot, control.DataLoop) else ()) | scope.from_rows
            yield replace(scope, block=[], values={**scope.values, **values}, from_rows=from_rows, turn=turn), True

    def _reached(self, planned: Planned, scope: Scope) -> tuple[At, Bot]:
        """The step with the values that it has here. It stays pending if one is not known."""
        at, bot = At(planned, scope), planned.bot
        self.count += 1
        if self.count > MAX_STEPS:
            raise at.failure(LimitError(f"A run has at most {MAX_STEPS:,} steps, with every turn and call counted."))
        text, step = (bot.text, bot.written) if isinstance(bot, Pending) else (scope.plan.text, planned.step)
        if text is None or step is None:
            return at, bot
        names = text.variables(step)
        if not isinstance(bot, Pending) and not scope.values.keys() & set(names):
            return at, bot
        try:
            cells = {name: _cell(scope.row, name) for name in names if name.startswith(ROW) and scope.row is not None}
        except MissingColumnError as error:
            self.machine.unmade(at, None, at.failure(error))
            return at, bot
        reading = Reading(text, step, {**text.params, **scope.values, **cells})
        at = At(reading.planned._replace(label=planned.label), scope)
        if reading.problems:
            self.machine.unmade(at, None, text.failure(reading.problems))
        bot = at.planned.bot
        paths = [place.name for place in places.written_by(bot) if place.kind == places.FILE]
        try:
            for path in [bot.name] if isinstance(bot, control.RunPipeline) else paths:
                check_path(path, scope.from_rows | {*cells.values()})
        except RdaError as error:
            self.machine.unmade(at, None, at.failure(error))
        return at, bot

    def _steps(self, nodes: list[Node], scope: Scope, rows: Held | None) -> Held | None:
        for planned, body in nodes:
            assert planned
            if scope.is_shut:
                return Held()
            at, bot = self._reached(planned, scope)
            if isinstance(bot, Pending) and not body:
                rows = self.machine.unmade(at, rows, None)
            elif isinstance(bot, control.Control | Pending):
                rows = self._control(at, bot, body, rows)
            elif isinstance(bot, CheckColumns) and bot.action == "skip-block":
                question = Question(lambda _, frame, bot=bot: not bot.problems(frame), True, False, True)  # type: ignore[misc]
                scope.block.append(gate := self.machine.ask(at, question, rows))
                rows = self._apply(at, bot, rows) if gate.is_per_batch else rows
            else:
                rows = self._apply(at, bot, rows)
        return rows

    def _apply(self, at: At, bot: Bot, rows: Held | None) -> Held:
        self.machine.prepare(at, bot)
        return Held() if at.scope.is_shut else self.machine.apply(at, bot, rows)

    def _control(self, at: At, bot: Bot, body: list[Node], rows: Held | None) -> Held | None:
        scope = replace(at.scope, depth=at.scope.depth + 1)
        if scope.depth > 2 * MAX_NESTING:
            raise at.failure(LimitError(f"Calls, conditions and loops are more than {2 * MAX_NESTING} levels deep."))
        match bot:
            case control.IfCondition():
                self._branch(at, body, scope, self._apply(at, Filter(bot.query), rows), Question(has_rows, False))
            case control.IfShape():
                self._branch(at, body, scope, rows, Question(bot.holds, False, bot.counts_rows, bot.counts_columns))
            case control.Counting():
                self._skip(at, bot, rows)
            case control.ForLoop():
                chunks = enumerate(self.machine.chunks(at, bot.num_rows, rows))
                for number, (chunk, row) in self.machine.turns(at, chunks):
                    if not scope.is_shut:
                        self._steps(body, replace(scope, row=row, turn=(*scope.turn, number)), chunk)
            case control.CallFunction():
                return self._function(at, bot.name, scope, rows)
            case control.RunPipeline():
                return self._called(at, bot.name, scope, rows)
            case control.GetInput():
                return scope.input
            case Pending():  # while checking: a value is not known, or the step is wrong
                row = pl.DataFrame() if bot.kind is control.ForLoop else scope.row
                unsure = replace(scope, branches=(*scope.branches, Gate()), row=row)
                self._steps(body, unsure, self.machine.unmade(at, rows, None))
        return rows

    def _branch(self, at: At, body: list[Node], scope: Scope, rows: Held | None, question: Question) -> None:
        gate = self.machine.ask(at, question, rows)
        self._steps(body, replace(scope, branches=(*scope.branches, gate)), rows)

    def _skip(self, at: At, bot: control.Counting, rows: Held | None) -> None:
        only_if_empty = bot.row_count == [("=", 0)] and not bot.column_count
        test = has_rows if only_if_empty and isinstance(bot, control.SkipBlockIfShape) else bot.goes_on
        gate = self.machine.ask(at, Question(test, True, bot.counts_rows, bot.counts_columns), rows)
        if isinstance(bot, control.FailIfShape):
            self.machine.guard(at, gate)
        else:
            (at.scope.block if isinstance(bot, control.SkipBlockIfShape) else at.scope.pipeline).append(gate)

    def _function(self, at: At, name: str, scope: Scope, rows: Held | None) -> Held | None:
        if name in scope.functions or name not in scope.plan.functions:
            problem = "cannot call itself" if name in scope.functions else "is not defined"
            return self.machine.unmade(at, rows, at.failure(f"The function {name!r} {problem}."))
        inner = replace(scope, input=rows, functions=(*scope.functions, name))
        return self._steps(scope.plan.functions[name].body, inner, rows)

    def _called(self, at: At, name: str, scope: Scope, rows: Held | None) -> Held | None:
        caller = scope.plan
        try:
            plan = caller.pipeline_called(
                name, {**(caller.text.params if caller.text else {}), **scope.values}, scope.callers
            )
        except RdaError as error:
            return self.machine.unmade(at, rows, at.failure(error))
        try:
            plan.check()
        except RdaError as error:
            self.machine.unmade(at, rows, error)
        inner = replace(
            scope,
            plan=plan,
            input=rows,
            branches=scope.gates,
            pipeline=[],
            block=[],
            numbers=f"{at.label.partition(' ')[0]}.",
            callers=(*scope.callers, caller.place),
            functions=(),
        )
        result, inner = self._pipeline(inner, rows)
        if not (inner.pipeline or inner.block) or inner.is_shut:
            return result
        return self.machine.apply(At(at.planned, inner), Passed(), result)


class Passed(Bot):
    """Stands for the end of a called pipeline. If that was skipped, the caller goes on with no rows."""


def _cell(row: pl.DataFrame, name: str) -> str:
    """A frame without rows stands for a row that is not known, and one without columns too for any columns."""
    values = text_of(get(row, name.removeprefix(ROW))) if row.width else pl.Series()
    return values[0] or "" if len(values) else unknown(name)


def distinct(every: Iterable[pl.DataFrame], names: list[str]) -> list[dict[str, str]]:
    """The combinations of these columns, as text, in the order in which they first come."""
    found: dict[tuple[str, ...], None] = {}
    for frame in (frame for frame in every if frame.height):
        texts = pl.DataFrame(text_of(get(frame, name)).fill_null("").alias(f"{at}") for at, name in enumerate(names))
        found |= dict.fromkeys(texts.unique(maintain_order=True).head(MAX_TURNS + 1).iter_rows())
        if len(found) > MAX_TURNS:
            raise LimitError(f"A loop has at most {MAX_TURNS:,} turns.")
    return [dict(zip(names, values, strict=True)) for values in found]
