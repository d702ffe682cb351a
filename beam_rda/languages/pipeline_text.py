"""The text of a `.rda` file as a list of steps. What each step's query means is up to its bot."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from beam_rda.errors import PipelineError, TextError, show_at, suggest
from beam_rda.languages.filled import Filled, Masked

# Outside a string, an escaped quote is passed over, or each in a string that is never closed would start a new search.
_STRING = r"""\\[\\'"]|\"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|`[^`]*`"""
_REMARK = r"^[ \t]*(?:\#\#|\#(?=\s|\Z)|%%)[^\n]*"
_LANDMARK = re.compile(rf"(?P<remark>{_REMARK})|{_STRING}|(?P<arrow>-->)", re.MULTILINE | re.DOTALL)
_HEAD = re.compile(r"\s*(?P<prefix>[@*#]*)(?P<name>\w[-\w]*:\w[-\w]*)?")
_VARIABLE = re.compile(
    r"\$(?:(?P<dollar>\$)|(?P<bare>[^\W\d]\w*)|\{(?P<braced>[^\W\d]\w*)\}|\{)"
    r"|\{\{\s*(?P<cell>row\.[^{}\n]*?)\s*\}\}"
)
_WITH_INPUT = re.compile(rf"{_STRING}|(?P<keyword>\bwith-input\b)", re.IGNORECASE | re.DOTALL)

ROW = "row."
"""`{{row.host}}` is the variable `row.host`."""


class Step(NamedTuple):
    """`start` is the offset of the prefix."""

    prefix: str
    name: str
    start: int
    end: int

    @property
    def name_end(self) -> int:
        return self.start + len(self.prefix + self.name)


def split_query(query: Filled) -> tuple[Filled, Filled]:
    """What stands before `with-input`, and what after."""
    masked = Masked(query)
    end = len(masked.text)
    keyword = next((found.span() for found in _WITH_INPUT.finditer(masked.text) if found["keyword"]), (end, end))
    return masked.cut(0, keyword[0]), masked.cut(keyword[1], end)


@dataclass
class PipelineText:
    """Parses on creation. Whatever is wrong goes to `problems`, with offsets in `text`."""

    text: str
    params: Mapping[str, object] = field(default_factory=dict)
    filename: str = "<pipeline>"

    def __post_init__(self) -> None:
        self.steps: list[Step] = []
        self.problems: list[TextError] = []
        self._bare = bare = _LANDMARK.sub(lambda found: " " * len(found[0]) if found["remark"] else found[0], self.text)
        arrows = [found.span() for found in _LANDMARK.finditer(bare) if found["arrow"]]
        for (_, start), (end, _) in zip([(0, 0), *arrows], [*arrows, (len(bare), 0)], strict=True):
            if start or bare[:end].strip() or not arrows:
                self._read_step(bare, start, end)

    def _read_step(self, bare: str, start: int, end: int) -> None:
        head = _HEAD.match(bare, start, end)
        assert head
        if head["prefix"] and head["name"]:
            self.steps.append(Step(head["prefix"], head["name"], head.start("prefix"), end))
        elif words := bare[head.start("prefix") : end].split():
            at = head.start("prefix")
            self.problems.append(TextError("Expected a step here, such as @dm:head.", at, at + len(words[0])))
        else:
            message = "Expected a step after this." if start else "The pipeline has no steps."
            self.problems.append(TextError(message, max(start - 3, 0), start))

    def variables(self, step: Step) -> list[str]:
        every = _VARIABLE.finditer(self._bare, step.name_end, step.end)
        return [name for found in every if (name := found["bare"] or found["braced"] or found["cell"])]

    def query(self, step: Step, values: Mapping[str, object], problems: list[TextError]) -> Filled | None:
        """What follows the step's name, unless a variable has no value. Outside a loop, `{{row.a}}` is plain text."""
        text, spans, places, known, start = "", [], list[int](), len(problems), step.name_end
        for found in _VARIABLE.finditer(self._bare, start, step.end):
            name = found["bare"] or found["braced"] or found["cell"]
            if found["cell"] and name not in values:
                continue
            value = "$" if found["dollar"] else str(values.get(name))
            text += self._bare[start : found.start()] + value
            places += [*range(start, found.start()), *[found.start()] * len(value)]
            start = found.end()
            if name:
                spans.append((len(text) - len(value), len(text)))
            if name and name not in values:
                advice = suggest(name, values, listing=False)
                problems.append(
                    TextError(f"${name} has no value. Give it with -p {name}=VALUE.{advice}", *found.span())
                )
            elif not name and not found["dollar"]:
                problems.append(
                    TextError("Expected a variable's name and '}'. Write $$ for a dollar sign.", *found.span())
                )
        if len(problems) > known:
            return None
        return Filled(text + self._bare[start : step.end], spans, [*places, *range(start, step.end + 1)])

    def shown(self, problems: Iterable[TextError]) -> list[str]:
        """Each problem at its line, in the order of the text."""
        return [show_at(self.text, self.filename, each) for each in sorted(problems, key=lambda each: each.start)]

    def failure(self, problems: Iterable[TextError]) -> PipelineError:
        return PipelineError("\n".join(self.shown(problems)))
