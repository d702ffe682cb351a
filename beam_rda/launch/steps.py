"""One step of pipeline text as a bot."""

import typing
from collections.abc import Mapping
from typing import Any, NamedTuple

from beam_rda.core import parameters, registry
from beam_rda.core.bot import HINTS, Bot
from beam_rda.errors import ParameterError, RdaError, TextError
from beam_rda.languages import cfxql
from beam_rda.languages.filled import Filled, is_unknown
from beam_rda.languages.pipeline_text import PipelineText, Step, split_query
from beam_rda.launch import control


class Planned(NamedTuple):
    label: str
    bot: Bot
    step: Step | None = None
    names: Mapping[str, Filled] = {}

    def problem(self, error: RdaError | str) -> TextError:
        """Place an error as closely as it allows: inside a value, at a parameter's name, or at the bot's."""
        assert self.step
        text, cause, name = (getattr(error, field, None) for field in ("text", "cause", "parameter"))
        if isinstance(text, Filled) and isinstance(cause, TextError):
            start, end = (text.places[min(at, len(text))] for at in (cause.start, cause.end))
            return TextError(str(cause), start, end)
        if name and name in self.names:
            return _at(self.names[name], str(error))
        return TextError(str(error), self.step.start, self.step.name_end)


class Pending(Bot):
    """A step that cannot be made yet, because a loop gives it values, or at all, because it is wrong."""

    def __init__(self, kind: Any, text: PipelineText, step: Step, given: Mapping[str, Any]) -> None:
        super().__init__()
        self.kind, self.text, self.written, self.given = kind, text, step, given
        flags = ("is_source", "is_sink", "masks", "may_start")
        self.__dict__.update({name: getattr(kind, name) for name in flags}, text_name=kind.text_name or step.name)

    def expand(self, given: Any) -> Any:
        raise ParameterError(f"{self.text_name} has a value from a loop. Use rda.Steps.")


def kind_of(bot: Bot) -> Any:
    return bot.kind if isinstance(bot, Pending) else type(bot)


def settings_of(bot: Bot) -> Mapping[str, Any]:
    """The parameters, as far as they are known."""
    return bot.given if isinstance(bot, Pending) else {name: getattr(bot, name) for name in bot.declared}


class Reading:
    """Reads one step. `planned` is the result, and whatever is wrong goes to `problems`."""

    def __init__(self, text: PipelineText, step: Step, values: Mapping[str, object], syntax_only: bool = False) -> None:
        self.step, self.problems = step, list[TextError]()
        self.given: dict[str, Any] = {}
        self.names: dict[str, Filled] = {}
        self.kind: Any = Bot
        self.unknown: set[str] = set()
        """The parameters whose values are not known."""
        self.planned = Planned("", Bot(), step, self.names)
        query, bot = text.query(step, values, self.problems), None
        try:
            self.kind = registry.find(step.name)
        except RdaError as error:
            self.problems += [] if syntax_only else [self.planned.problem(error)]
        if query is not None and syntax_only:
            self._parse(*split_query(query))
        elif query is not None and self.kind is not Bot:
            bot = self._make(*split_query(query))
        self.planned = self.planned._replace(bot=bot or Pending(self.kind, text, step, self.given))

    def _parameters(self, text: Filled) -> list[cfxql.Parameter]:
        try:
            return cfxql.parse_parameters(text)
        except TextError as error:
            raise _inside(text, error) from None

    def _parse(self, query: Filled, rest: Filled) -> None:
        """Without the bot, only the prefix says what follows. After `#` it may be either."""
        try:
            every = self._parameters(rest)
            if self.step.prefix == "@":
                every += self._parameters(query)
            else:
                try:
                    cfxql.parse(query)
                    self.given["query"] = query
                except TextError as error:
                    if self.step.prefix == "*":
                        raise _inside(query, error) from None
                    every += self._parameters(query)
            self.given |= {str(each.name): each.text for each in every}
        except TextError as error:
            self.problems.append(error)

    def _make(self, query: Filled, rest: Filled) -> Bot | None:
        kind, has_query = self.kind, "query" in self.kind.declared
        if self.step.prefix == ("@" if has_query else "*"):
            advice = f"Write {kind.prefixes[0]}{kind.text_name}: it takes {'a query' if has_query else 'parameters'}."
            self.problems.append(self.planned.problem(advice))
            return None
        self.given |= {"query": query} if has_query else {}
        try:
            for text in [rest] if has_query else [query, rest]:
                for parameter in self._parameters(text):
                    self._take(parameter)
        except TextError as error:
            self.problems.append(error)
            return None
        problems, is_known = kind.read(self.given)[1], not is_unknown([query, rest])
        try:
            if not problems and not self.problems and is_known:
                return kind(**self.given)
        except RdaError as error:
            problems = [error]
        if not any(map(is_unknown, self.names)):
            certain = (each for each in problems if getattr(each, "parameter", None) not in self.unknown)
            self.problems += map(self.planned.problem, certain)
        return None

    def _take(self, parameter: cfxql.Parameter) -> None:
        kind, written = self.kind, str(parameter.name)
        spellings = (written, written.replace("-", "_"), f"{written}_")
        name = next((each for each in spellings if each in kind.declared and each != "pairs"), written)
        is_own = (name in kind.declared and name != "pairs") or name == HINTS[0]
        is_pair = "pairs" in kind.declared and (not is_own or bool(parameter.name.spans))  # a value names no parameter
        annotation = kind.declared["pairs" if is_pair else name][0] if is_pair or name in kind.declared else None
        value = parameter.value if _marked(annotation, parameters.as_spelt) else parameter.text
        holder = self.given.setdefault("pairs", {}) if is_pair else self.given
        if is_unknown(parameter.text) and annotation is not None:
            self.unknown |= {"pairs", written} if is_pair else {name.rstrip("_")}
        if _marked(annotation, control.tested):
            holder.setdefault(name, []).append((parameter.operator, value))
        elif parameter.operator != "=":
            self.problems.append(_at(parameter.name, f"Write {written} = VALUE: {kind.text_name} takes no other test."))
        elif name not in holder:
            holder[name] = value
        elif _marked(annotation, parameters.several):
            holder[name] = [*parameters.listed(holder[name]), *parameters.listed(value)]
        else:
            self.problems.append(_at(parameter.name, f"{written} is given twice."))
        self.names[written] = parameter.name


def _inside(text: Filled, error: TextError) -> TextError:
    return TextError(str(error), text.places[min(error.start, len(text))], text.places[min(error.end, len(text))])


def _at(text: Filled, message: str) -> TextError:
    return TextError(message, text.places[0], text.places[-1])


def _marked(annotation: Any, mark: object) -> bool:
    return annotation is mark or any(_marked(inner, mark) for inner in typing.get_args(annotation))
