"""Pipeline text as a list of bots and as an outline, with every problem in it found at once."""

import os
import posixpath
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import beam_rda.launch.known  # noqa: F401
from beam_rda.core import parameters
from beam_rda.core.bot import Bot
from beam_rda.core.storage import absolute, read_text, shown
from beam_rda.errors import FileError, ParameterError, PipelineError, RdaError, suggest
from beam_rda.languages.filled import is_unknown, unknown
from beam_rda.languages.pipeline_text import ROW, PipelineText
from beam_rda.launch import control
from beam_rda.launch.steps import Pending, Planned, Reading, kind_of, settings_of

MAX_NESTING = 50


class Node(NamedTuple):
    """A step, and those that it encloses. The first block may have no step that opens it."""

    planned: Planned | None
    body: list["Node"]


class Plan:
    """`steps` are in the order in which they are written. `blocks` and `functions` are the same steps, nested."""

    def __init__(self, steps: list[Planned], text: PipelineText | None = None, url: str = "") -> None:
        self.steps, self.text, self.url = steps, text, url
        self.called: list[Plan] = []
        self.blocks = [Node(None, [])]
        self.functions: dict[str, Node] = {}
        self._outline()

    @classmethod
    def of(cls, *given: Any, params: Mapping[str, object] | None = None) -> "Plan":
        """From bots, from pipeline text, or from the path of a `.rda` file."""
        if len(given) != 1 or not isinstance(given[0], str | os.PathLike):
            if wrong := [type(each).__name__ for each in given if not isinstance(each, Bot)]:
                raise ParameterError(f"A step must be a bot, not a {wrong[0]}.")
            return cls(
                [
                    Planned(f"{at} {bot._user_label or bot.text_name or type(bot).__name__}", bot)
                    for at, bot in enumerate(given, 1)
                ]
            )
        source = given[0]
        if isinstance(source, os.PathLike) or (
            source.endswith(".rda") and "\n" not in source and source[:1] not in "@*#"
        ):
            return cls.from_file(os.fsdecode(source), params or {})
        return cls._read(PipelineText(source, params or {}))

    @classmethod
    def bots_in(cls, text: str | None) -> list[Bot]:
        """The steps of pipeline text or a `.rda` file, to go between others."""
        if not text:
            return []
        plan = cls.of(text)
        plan.check()
        return [step.bot for step in plan.steps]

    @classmethod
    def from_file(
        cls, url: str, params: Mapping[str, object], syntax_only: bool = False, callers: tuple[str, ...] = ()
    ) -> "Plan":
        """With `syntax_only`, every step is pending, and needs neither its bot nor its variables' values."""
        text = PipelineText(read_text(url).replace("\r\n", "\n"), params, shown(url))
        return cls._read(text, url, syntax_only, callers)

    @classmethod
    def _read(
        cls, text: PipelineText, url: str = "", syntax_only: bool = False, callers: tuple[str, ...] = ()
    ) -> "Plan":
        steps, scopes, looped, enclosing = list[Planned](), [], set[str](), list[Any]()
        for number, step in enumerate(text.steps, 1):
            # A function has the variables of whichever loop calls it.
            is_free = syntax_only or control.DefineFunction in enclosing
            late = {
                name: unknown(name)
                for name in text.variables(step)
                if (name.startswith(ROW) and (is_free or callers or control.ForLoop in enclosing))
                or (name in looped and not _opens_block(step.name))
                or (is_free and name not in text.params)
            }
            reading = Reading(text, step, {**text.params, **late}, syntax_only)
            text.problems += reading.problems
            kind = reading.kind
            steps.append(reading.planned._replace(label=f"{number} {kind.text_name or step.name}"))
            if issubclass(kind, control.NewBlock):
                looped = _loop_variables(kind, reading.given)
            enclosing = enclosing[:-1] if issubclass(kind, control.Closer) else enclosing
            enclosing += [kind] if getattr(kind, "closer", "") else []
            scopes.append(None if is_free else looped)
        plan = cls(steps, text, url)
        for planned, names in zip(steps, scopes, strict=True):
            if isinstance(planned.bot, control.RunPipeline) and names is not None:
                plan._read_called(planned, {**text.params, **{name: unknown(name) for name in names}}, callers)
        return plan

    def _read_called(self, planned: Planned, values: Mapping[str, object], callers: tuple[str, ...]) -> None:
        try:
            self.called.append(self.pipeline_called(settings_of(planned.bot)["name"], values, callers))
        except RdaError as error:
            self._note(planned, error)

    def pipeline_called(self, name: str, values: Mapping[str, object], callers: tuple[str, ...]) -> "Plan":
        """`callers` are the files that led to this one."""
        name = name if name.endswith(".rda") else f"{name}.rda"
        url = name if "://" in name else posixpath.join(posixpath.dirname(self.url), name)
        callers = (*callers, self.place)
        if posixpath.normpath(absolute(url)) in callers or len(callers) > MAX_NESTING:
            raise FileError(f"{shown(url)}: a pipeline cannot call itself, or be called through {MAX_NESTING} others.")
        return self.from_file(url, values, callers=callers)

    @property
    def place(self) -> str:
        return posixpath.normpath(absolute(self.url)) if self.url else ""

    def _outline(self) -> None:
        opened: list[Node] = []
        for planned in self.steps:
            kind, node = kind_of(planned.bot), Node(planned, [])
            if issubclass(kind, control.NewBlock):
                self._never_closed(opened)
                self.blocks.append(node)
            elif issubclass(kind, control.Closer):
                self._close(planned, opened)
            else:
                if not issubclass(kind, control.DefineFunction):
                    (opened or self.blocks)[-1].body.append(node)
                elif (name := str(settings_of(planned.bot).get("name"))) in self.functions:
                    self._note(planned, f"The function {name!r} is defined twice.")
                else:
                    self.functions[name] = node
                opened += [node] if getattr(kind, "closer", "") else []
                if len(opened) == MAX_NESTING + 1 and opened[-1] is node:
                    self._note(planned, f"Conditions and loops are nested more than {MAX_NESTING} levels deep.")
        self._never_closed(opened)
        self.blocks = self.blocks if self.blocks[0].body or len(self.blocks) == 1 else self.blocks[1:]
        for planned in self.steps:
            called = settings_of(planned.bot).get("name") if kind_of(planned.bot) is control.CallFunction else None
            if isinstance(called, str) and called not in self.functions and not is_unknown([called, *self.functions]):
                self._note(planned, f"There is no function {called!r}.{suggest(called, self.functions)}")

    def _close(self, planned: Planned, opened: list[Node]) -> None:
        closers = [kind_of(node.planned.bot).closer for node in opened if node.planned]
        if planned.bot.text_name not in closers:
            self._note(planned, f"There is nothing for {planned.bot.text_name} to end.")
            return
        while closers.pop() != planned.bot.text_name:
            self._never_closed([opened.pop()])
        opened.pop()

    def _never_closed(self, opened: list[Node]) -> None:
        while opened:
            if planned := opened.pop().planned:
                self._note(planned, f"{planned.bot.text_name} needs its @{kind_of(planned.bot).closer}.")

    def _note(self, planned: Planned, error: RdaError | str) -> None:
        if self.text is None:
            raise self.failure(planned, error)
        self.text.problems.append(planned.problem(error))

    def failure(self, planned: Planned, error: RdaError | str) -> RdaError:
        """The error at its step's line, if there is one."""
        if self.text and planned.step:
            return self.text.failure([planned.problem(error)])
        return (ParameterError if isinstance(error, str) else type(error))(f"Step {planned.label}: {error}")

    @property
    def name(self) -> str | None:
        """What tells this pipeline from another that reads the same files."""
        sinks = (
            each.bot.given if isinstance(each.bot, Pending) else vars(each.bot)
            for each in self.steps
            if each.bot.is_sink
        )
        places = [str(sink.get("filename", sink.get("name", ""))) for sink in sinks]
        places += [each.name or "" for each in self.called]
        return "\n".join([Path(self.text.filename).name if self.text else "", *places]) if places or self.text else None

    def bots(self) -> Iterator[Bot]:
        """Those of the pipelines that it calls too."""
        yield from (each.bot for each in self.steps)
        for plan in self.called:
            yield from plan.bots()

    @property
    def _calls_unknown(self) -> bool:
        calls = sum(kind_of(each.bot) is control.RunPipeline for each in self.steps)
        return calls > len(self.called) or any(plan._calls_unknown for plan in self.called)

    @property
    def has_sink(self) -> bool:
        return self._calls_unknown or any(bot.is_sink for bot in self.bots())

    @property
    def masks(self) -> bool:
        return self._calls_unknown or any(bot.masks for bot in self.bots())

    @property
    def has_control(self) -> bool:
        return any(issubclass(kind_of(each.bot), control.Control) for each in self.steps)

    @property
    def has_loops(self) -> bool:
        """Or anything else by which the steps that run are not just those that are written."""
        kinds = control.ListLoop | control.DataLoop | control.TimedLoop | control.ForLoop | control.CallFunction
        return self._calls_unknown or any(issubclass(kind_of(bot), kinds) for bot in self.bots())

    def problems(self) -> list[str]:
        ours = self.text.shown(self.text.problems) if self.text else []
        return list(dict.fromkeys([*ours, *(problem for plan in self.called for problem in plan.problems())]))

    def check(self) -> None:
        """Raise for every problem of the text itself."""
        if problems := self.problems():
            raise PipelineError("\n".join(problems))


def _opens_block(name: str) -> bool:
    return name.lower().startswith("c:")


def _loop_variables(kind: Any, given: Mapping[str, Any]) -> set[str]:
    if issubclass(kind, control.DataLoop):
        return set(map(str, parameters.split(given.get("columns") or [])))
    return {kind.variable} if issubclass(kind, control.ListLoop) else set()
