"""What a store can test in place of a query, to leave out rows that cannot match. The query still has the last word.

Each test speaks only of values of its own kind. Null fails it, and a value of any other kind passes.
"""

import datetime as dt
import math
from typing import NamedTuple

from beam_rda.languages import times
from beam_rda.languages.cfxql.syntax import Logic, Query, Test, Word, number_in


class Texts(NamedTuple):
    column: str
    values: tuple[str, ...]


class Numbers(NamedTuple):
    """Both ends are included, and they allow for rounding."""

    column: str
    low: float
    high: float


class Times(NamedTuple):
    """Both ends are included."""

    column: str
    low: dt.datetime
    high: dt.datetime


class Every(NamedTuple):
    """With no terms, all rows pass."""

    terms: tuple["Sieve", ...]


class Some(NamedTuple):
    terms: tuple["Sieve", ...]


Sieve = Texts | Numbers | Times | Every | Some
ANYTHING = Every(())
FIRST, LAST = dt.datetime(1000, 1, 1, tzinfo=dt.UTC), dt.datetime(9999, 1, 1, tzinfo=dt.UTC)
_MOST_TESTS = 100


def sieve(query: Query, now: dt.datetime) -> Sieve:
    return ANYTHING if query.condition is None or len(list(query.tests())) > _MOST_TESTS else _of(query.condition, now)


def _of(node: Test | Logic, now: dt.datetime, depth: int = 0) -> Sieve:
    if isinstance(node, Logic):
        if node.operator == "not" or depth > 4:
            return ANYTHING
        return (Every if node.operator == "and" else Some)(tuple(_of(term, now, depth + 1) for term in node.terms))
    column, kind, operands = node
    if "." in column or any(isinstance(operand, Word) for operand in operands):  # it may be a field of a column
        return ANYTHING
    if kind in ("before", "after", "during"):
        ends = times.parse_span(operands, now) if kind == "during" else [times.parse_moment(operands[0], now)]
        low, high = FIRST if kind == "before" else ends[0], LAST if kind == "after" else ends[-1]
        return Times(column, low.astimezone(dt.UTC), high.astimezone(dt.UTC))
    if kind in ("=", "in"):
        numbers = [number_in(each) if isinstance(each, str) else each for each in operands]
        known = [number for number in numbers if number is not None]
        as_texts = [Texts(column, operands)] if all(isinstance(each, str) for each in operands) else []
        return Every((*as_texts, *([_numbers(column, min(known), max(known))] if len(known) == len(numbers) else [])))
    if kind in ("<", "<=", ">", ">=") and not isinstance(operands[0], str):
        return _numbers(column, operands[0] if ">" in kind else -math.inf, operands[0] if "<" in kind else math.inf)
    return ANYTHING


def _numbers(column: str, low: float, high: float) -> Numbers:
    return Numbers(column, math.nextafter(float(low), -math.inf), math.nextafter(float(high), math.inf))
