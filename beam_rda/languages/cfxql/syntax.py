"""Reading a query or a list of parameters."""

import datetime as dt
import re
from collections import Counter
from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import lark

from beam_rda.errors import TextError
from beam_rda.languages import regex, times
from beam_rda.languages.filled import Filled, Masked, is_unknown

MAX_NESTING = 100

_SPELLINGS = {
    "NULL.4": {
        "null": "is null, is none, is empty",
        "not null": "is not null, is not none, is not empty, notnull, is notnull, not null",
    },
    "MEMBER.3": {
        "in": "in, is in, is one of, is among, is any of",
        "not in": "not in, not-in, notin, is not in, is not one of, is not among",
    },
    "TIME.3": {"before": "before, is before", "after": "after, is after"},
    "DURING.3": {"during": "during, is during", "not during": "is not during, not during, notduring"},
    "COMPARE.2": {
        "=": "=, ==, is, equals, is equal to",
        "not =": "!=, is not, not equals, is not equal to",
        ">": ">, gt, is greater than",
        ">=": ">=, gte, is greater than or equal to",
        "<": "<, lt, is less than",
        "<=": "<=, lte, is less than or equal to",
        "contains": "~, contains, contain, has",
        "not contains": "!~, not contains, does not contain, does not contains",
        "matches": "?, matches",
        "not matches": "!?, does not match",
        "starts": "^~, starts with",
        "not starts": "!^~, does not start with",
        "ends": "~$, ends with",
        "not ends": "!~$, does not end with",
    },
}
_MEANINGS = {word: test for kind in _SPELLINGS.values() for test, words in kind.items() for word in words.split(", ")}
_EXPECTED = [
    ("COMPARE", "an operator such as ="),
    ("RELATIVE", "a time"),
    ("_TO", "'to'"),
    ("STRING", "a value"),
    ("NAME", "a parameter's name"),
    ("WORD", "a column"),
    ("_AND", "'and'"),
    ("RPAR", "')'"),
    ("RSQB", "']'"),
]
_ESCAPES = "\\'\""
_NUMBER = re.compile(r"[-+]?(?:(\d{1,100})|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)", re.ASCII)


class Word(NamedTuple):
    """A bare word on the right of a test: another column."""

    name: str


class Test(NamedTuple):
    column: str
    operator: str
    operands: tuple[Any, ...]


class Logic(NamedTuple):
    operator: str  # and, or, not
    terms: tuple["Test | Logic", ...]
    depth: int


class Query(NamedTuple):
    """`condition` is None for `*`. `picks` holds each column after GET, and its new name."""

    condition: Test | Logic | None
    picks: tuple[tuple[str, str], ...]

    def tests(self) -> Iterator[Test]:
        waiting = [self.condition] if self.condition else []
        while waiting:
            node = waiting.pop()
            if isinstance(node, Test):
                yield node
            else:
                waiting += node.terms

    def columns(self) -> Iterator[str]:
        """The names that the condition needs."""
        for test in self.tests():
            yield from (test.column, *(operand.name for operand in test.operands if isinstance(operand, Word)))


class Parameter(NamedTuple):
    """`name operator value`. A bare value is also given as the number, boolean or null that it spells."""

    name: Filled
    operator: str
    text: Filled | list[Filled] | None
    value: Any


def number_in(text: str) -> int | float | None:
    found = _NUMBER.fullmatch(text.strip())
    return None if found is None else int(text) if found[1] else float(text)


def bare_value(text: str) -> Any:
    """The number, boolean or null that a word spells, or else the word. 007 is a word."""
    number = None if re.match(r"[-+]?0\d", text) else number_in(text)
    return {"true": True, "false": False, "null": None, "none": None}.get(
        text.lower(), text if number is None else number
    )


def parse(text: str) -> Query:
    return _query(text, getattr(text, "spans", ()))


@lru_cache(maxsize=16_384)
def _query(text: str, spans: object) -> Query:
    query: Query = _parse(text, "query")
    return query


def parse_parameters(text: str) -> list[Parameter]:
    parameters: list[Parameter] = _parse(text, "parameters")
    return parameters


@cache
def _parser() -> lark.Lark:
    grammar = Path(__file__).with_name("grammar.lark").read_text("utf-8")
    for terminal, kind in _SPELLINGS.items():
        words = sorted(", ".join(kind.values()).split(", "), key=len, reverse=True)
        options = (re.escape(word).replace(r"\ ", r"\s+") + r"(?![\w.])" * word[-1].isalpha() for word in words)
        grammar += f"\n{terminal}: /{'|'.join(options)}/i"
    return lark.Lark(grammar, parser="lalr", start=["query", "parameters"])


def _parse(text: str, start: str) -> Any:
    masked = Masked(text)
    try:
        return _Builder(masked).transform(_parser().parse(masked.text, start))
    except lark.exceptions.VisitError as error:
        raise error.orig_exc from None
    except lark.UnexpectedInput as error:
        token = getattr(error, "token", None)
        at = len(masked.text.rstrip()) if token is not None and token.type == "$END" else error.pos_in_stream or 0
        rest = masked.text[at:].split(maxsplit=1)
        accepted = error.interactive_parser.accepts()
        wanted = " or ".join([name for terminal, name in _EXPECTED if terminal in accepted][:2]) or "the end"
        wanted = "a value" if wanted == "a value or a column" else wanted
        if rest and rest[0][0] in "'\"`" and rest[0][0] not in masked.text[at + 1 :]:
            message = "This quote is never closed."
        else:
            message = f"Expected {wanted} here." if rest else f"Expected {wanted} after this."
        raise TextError(message, masked.offsets[at], masked.offsets[at + len(rest[0]) if rest else at]) from None


class _Builder(lark.visitors.Transformer_NonRecursive[lark.Token, Any]):
    def __init__(self, masked: Masked) -> None:
        super().__init__(visit_tokens=False)
        self.masked = masked

    def text(self, token: Any) -> Filled:
        quoted = token.type in ("STRING", "QUOTED")
        return self.masked.cut(token.start_pos + quoted, token.end_pos - quoted, _ESCAPES * (token.type == "STRING"))

    def query(self, children: list[Any]) -> Query:
        condition = next((child for child in children if isinstance(child, Test | Logic)), None)
        return Query(condition, children[-1] or ())

    def picks(self, children: list[Any]) -> tuple[tuple[str, str], ...]:
        if repeated := [name for name, count in Counter(name for _, name in children).items() if count > 1]:
            raise TextError(f"GET gives the column {repeated[0]!r} twice.", 0, len(self.masked.original))
        return tuple(children)

    def pick(self, children: list[Any]) -> tuple[str, str]:
        return str(self.text(children[0])), str(self.text(children[1] or children[0]))

    def logic(self, operator: str, terms: list[Any]) -> Logic:
        depth = 1 + max(term.depth if isinstance(term, Logic) else 0 for term in terms)
        if depth > MAX_NESTING:
            raise TextError(f"The query is nested more than {MAX_NESTING} levels deep.", 0, 1)
        return Logic(operator, tuple(terms), depth)

    def negation(self, children: list[Any]) -> Logic:
        return self.logic("not", children)

    def test(self, children: list[Any]) -> Test | Logic:
        column, spelling, *operands = children
        meaning = _meaning(spelling)
        operator = meaning.removeprefix("not ")
        tokens = operands[0] if operator == "in" else operands
        kind = "period" if operator == "during" and len(tokens) == 1 else operator
        test = Test(str(self.text(column)), operator, tuple(self.operand(token, kind) for token in tokens))
        return test if operator == meaning else self.negation([test])

    def operand(self, token: Any, operator: str) -> Any:
        text = self.text(token)
        try:
            if is_unknown(text):
                return (str(text),) if operator == "contains" else str(text)
            if operator == "period":
                times.parse_period(text, dt.datetime.now(dt.UTC))
                return str(text)
            if operator in ("before", "after", "during"):
                times.parse_moment(text, dt.datetime.now(dt.UTC))
                return str(text)
            if token.type == "QUOTED" or (token.type == "WORD" and not text.spans and operator != "in"):
                return Word(str(text))
            if operator == "matches":
                regex.compiled(text)
        except TextError as error:
            offsets = self.masked.offsets
            raise TextError(str(error), offsets[token.start_pos], offsets[token.end_pos]) from None
        if operator == "contains":
            return self.alternatives(token)
        number = None if token.type == "STRING" or operator in ("matches", "starts", "ends") else number_in(text)
        return str(text) if number is None else number

    def alternatives(self, token: Any) -> tuple[str, ...]:
        text = re.sub(r"""\\([\\'"])""", r"\1", token[1:-1]) if token.type == "STRING" else str(token)
        pieces = re.split(r"(?<!\\)\|", text)
        if len(pieces) > 1 and re.fullmatch(r"\([^()]*\)", text):
            pieces[0], pieces[-1] = pieces[0][1:], pieces[-1][:-1]
        # An empty alternative would match every row, so with one the bars are plain text.
        return tuple(self.masked.restore(piece.replace("\\|", "|")) for piece in (pieces if all(pieces) else [text]))

    def parameter(self, children: list[Any]) -> Parameter:
        name, operator = self.text(children[0]), _meaning(children[1])
        if len(children) == 2:
            return Parameter(name, "=" if operator == "null" else operator, None, None)
        given = children[2]
        if isinstance(given, list):
            return Parameter(
                name, operator, [self.text(item) for item in given], [self.constant(item) for item in given]
            )
        return Parameter(name, operator, self.text(given), self.constant(given))

    def constant(self, token: Any) -> Any:
        text = self.text(token)
        return text if token.type == "STRING" else bare_value(text)

    def __default__(self, data: str, children: list[Any], meta: Any) -> Any:
        return self.logic({"any": "or", "all": "and"}[data], children) if data in ("any", "all") else children


def _meaning(spelling: str) -> str:
    """A regex that ignores case also takes the Turkish i's and the long s."""
    return _MEANINGS[" ".join(spelling.replace("İ", "I").upper().lower().split())]
