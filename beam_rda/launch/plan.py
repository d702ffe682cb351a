"""Pipeline text as a list of bots, with every problem in it found at once."""

import os
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import beam_rda.launch.known  # noqa: F401
from beam_rda.core import parameters, registry
from beam_rda.core.bot import HINTS, Bot
from beam_rda.core.run import Run
from beam_rda.core.storage import read_text, shown
from beam_rda.errors import ParameterError, PipelineError, RdaError, TextError
from beam_rda.languages import cfxql
from beam_rda.languages.filled import Filled
from beam_rda.languages.pipeline_text import PipelineText, Step


class Planned(NamedTuple):
    label: str
    bot: Bot
    step: Step | None = None
    names: Mapping[str, Filled] = {}


class Plan:
    def __init__(self, steps: list[Planned], text: PipelineText | None = None) -> None:
        self.steps, self.text = steps, text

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
    def from_file(cls, url: str, params: Mapping[str, object]) -> "Plan":
        return cls._read(PipelineText(read_text(url).replace("\r\n", "\n"), params, shown(url)))

    @classmethod
    def _read(cls, text: PipelineText) -> "Plan":
        plan = cls([], text)
        for number, step in enumerate(text.steps, 1):
            try:
                plan._add(number, step)
            except RdaError as error:
                plan._note(error, step, {})
        return plan

    @property
    def name(self) -> str | None:
        """What tells this pipeline from another that reads the same files."""
        places = [
            str(getattr(each.bot, "filename", getattr(each.bot, "name", ""))) for each in self.steps if each.bot.is_sink
        ]
        return "\n".join([Path(self.text.filename).name if self.text else "", *places]) if places or self.text else None

    @property
    def has_sink(self) -> bool:
        return any(each.bot.is_sink for each in self.steps)

    def _add(self, number: int, step: Step) -> None:
        kind = registry.find(step.name)
        if step.query is None:
            return
        query, rest = step.split_query()
        has_query = "query" in kind.declared
        if step.prefix == ("@" if has_query else "*"):
            raise RdaError(
                f"Write {kind.prefixes[0]}{kind.text_name}: it takes {'a query' if has_query else 'parameters'}."
            )
        given: dict[str, Any] = {"query": query} if has_query else {}
        names: dict[str, Filled] = {}
        known = len(self._problems)
        for text in [rest] if has_query else [query, rest]:
            try:
                for parameter in cfxql.parse_parameters(text):
                    self._take(kind, parameter, given, names)
            except TextError as error:
                self._problems.append(TextError(str(error), text.places[error.start], text.places[error.end]))
                return
        problems = kind.read(given)[1]
        try:
            if not problems and len(self._problems) == known:
                self.steps.append(Planned(f"{number} {kind.text_name}", kind(**given), step, names))
        except RdaError as error:
            problems = [error]
        for problem in problems:
            self._note(problem, step, names)

    def _take(self, kind: Any, parameter: cfxql.Parameter, given: dict[str, Any], names: dict[str, Filled]) -> None:
        written = str(parameter.name)
        name = next(
            (
                each
                for each in (written, written.replace("-", "_"), f"{written}_")
                if each in kind.declared and each != "pairs"
            ),
            written,
        )
        is_pair = "pairs" in kind.declared and (name not in kind.declared or name == "pairs") and name != HINTS[0]
        annotation = kind.declared["pairs" if is_pair else name][0] if is_pair or name in kind.declared else None
        value = parameter.value if _marked(annotation, parameters.as_spelt) else parameter.text
        holder = given.setdefault("pairs", {}) if is_pair else given
        if parameter.operator != "=":
            self._problems.append(
                _at(parameter.name, f"Write {written} = VALUE: {kind.text_name} takes no other test.")
            )
        elif name not in holder:
            holder[name] = value
        elif _marked(annotation, parameters.several):
            holder[name] = [*parameters.listed(holder[name]), *parameters.listed(value)]
        else:
            self._problems.append(_at(parameter.name, f"{written} is given twice."))
        names[written] = parameter.name

    @property
    def _problems(self) -> list[TextError]:
        assert self.text
        return self.text.problems

    def _note(self, error: RdaError, step: Step, names: Mapping[str, Filled]) -> None:
        """Place an error as closely as it allows: inside a value, at a parameter's name, or at the bot's."""
        text, cause, name = (getattr(error, field, None) for field in ("text", "cause", "parameter"))
        if isinstance(text, Filled) and isinstance(cause, TextError):
            start, end = (text.places[min(at, len(text))] for at in (cause.start, cause.end))
            self._problems.append(TextError(str(cause), start, end))
        elif name and name in names:
            self._problems.append(_at(names[name], str(error)))
        else:
            self._problems.append(TextError(str(error), step.start, step.start + len(step.prefix + step.name)))

    def check(self, run: Run | None = None) -> None:
        """Raise for every problem of the text. Given a run, look for the files that it names too."""
        if self.text is None:
            return
        whole = len(self.steps) == len(self.text.steps)
        for at, (_, bot, step, names) in enumerate(self.steps if run else []):
            assert run
            assert step
            try:
                if whole and at == 0 and not (bot.is_source or bot.may_start):
                    raise RdaError("A pipeline starts with a source, such as @files:loadfile or @dm:empty.")
                bot.copy().look(run)
            except RdaError as error:
                if whole or not any(each.name.endswith(":save") for each in self.text.steps):
                    self._note(error, step, names)
        if self._problems:
            raise PipelineError(
                "\n".join(self.text.show(problem) for problem in sorted(self._problems, key=lambda each: each.start))
            )


def _at(text: Filled, message: str) -> TextError:
    return TextError(message, text.places[0], text.places[-1])


def _marked(annotation: Any, mark: object) -> bool:
    return annotation is mark or any(_marked(inner, mark) for inner in typing.get_args(annotation))
