"""A CFXQL condition as SQL.

CFXQL has no third truth value: a test of null fails, and its negation passes. Some tests, such as a regular
expression, mean something else to Impala. Those let every row through, to be tested here.
"""

import datetime as dt
from typing import Any, NamedTuple

import polars as pl

from beam_rda.hub.impala import sql
from beam_rda.hub.impala.catalog import Table
from beam_rda.hub.impala.keys import NONE
from beam_rda.languages import times
from beam_rda.languages.cfxql.syntax import Logic, Query, Test, Word, number_in

_COMPARISONS = ("=", "<", "<=", ">", ">=")
_Bounds = list[tuple[str, dt.datetime]]


class Condition(NamedTuple):
    """None of these is ever null."""

    maybe: str = "TRUE"
    """Holds for all the rows that match."""
    surely: str = "FALSE"
    """Holds only for rows that match."""
    partitions: str = "TRUE"
    """Holds for the keys of the partitions that may have such rows."""

    @property
    def is_exact(self) -> bool:
        return self.maybe == self.surely

    @property
    def where(self) -> str:
        return _joined("AND", [self.partitions, self.maybe])


def condition(table: Table, query: Query, now: dt.datetime) -> Condition:
    return _Translator(table, now).node(query.condition) if query.condition else Condition(surely="TRUE")


def _joined(operator: str, terms: list[str]) -> str:
    neutral, decisive = ("TRUE", "FALSE") if operator == "AND" else ("FALSE", "TRUE")
    terms = [term for term in terms if term != neutral]
    if decisive in terms or not terms:
        return decisive if terms else neutral
    return terms[0] if len(terms) == 1 else f"({f' {operator} '.join(terms)})"


def _negated(term: str) -> str:
    return {"TRUE": "FALSE", "FALSE": "TRUE"}.get(term, f"(NOT {term})")


def _combined(operator: str, conditions: list[Condition]) -> Condition:
    return Condition(*(_joined(operator, list(terms)) for terms in zip(*conditions, strict=True)))


def _exactly(column: str, test: str, partitions: str = "TRUE") -> Condition:
    whole = f"({column} IS NOT NULL AND {test})"
    return Condition(whole, whole, partitions)


def _is_bigint(value: Any) -> bool:
    return isinstance(value, int) and abs(value) < 2**63


class _Translator:
    def __init__(self, table: Table, now: dt.datetime) -> None:
        self.table, self.schema, self.now = table, table.layout.schema, now
        self.keys = {key.part.column: key for key in table.keys if key.is_derived}

    def node(self, node: Test | Logic) -> Condition:
        if isinstance(node, Test):
            return self._test(*node) if node.column in self.schema else Condition()
        terms = [self.node(term) for term in node.terms]
        if node.operator == "not":
            return Condition(_negated(terms[0].surely), _negated(terms[0].maybe))
        return _combined(node.operator.upper(), terms)

    def _column(self, name: str) -> str:
        """Impala pads what it compares with a CHAR."""
        return f"CAST({sql.name(name)} AS STRING)" if "char" in self.table.types[name] else sql.name(name)

    def _test(self, name: str, operator: str, operands: tuple[Any, ...]) -> Condition:
        column, dtype = self._column(name), self.schema[name]
        if operator == "null":
            blank = f"({column} IS NULL OR {column} = '')" if dtype == pl.String else f"({column} IS NULL)"
            return Condition(blank, blank)
        if operator in ("=", "in") and (listed := self._listed(name, operands)):
            return listed
        if operator == "in":
            return _combined("OR", [self._test(name, "=", (each,)) for each in operands])
        if dtype in (pl.Datetime, pl.Date):
            return self._in_time(name, self._bounds(operator, operands))
        right = operands[0]
        if dtype == pl.Boolean and operator == "=":
            word = right.name if isinstance(right, Word) and right.name not in self.schema else right
            is_truth = isinstance(word, str) and word.lower() in ("true", "false")
            return _exactly(column, f"{column} = {word.upper()}") if is_truth else Condition()
        if isinstance(right, Word):
            return Condition()
        if operator in _COMPARISONS:
            return _compared(column, dtype, operator, right)
        return _searched(column, operator, right) if dtype == pl.String else Condition()

    def _listed(self, name: str, items: tuple[Any, ...]) -> Condition | None:
        """If the items are of the column's own type."""
        if self.schema[name] == pl.String and all(isinstance(each, str) for each in items):
            constants = map(sql.text, items)
        elif self.schema[name].is_integer() and all(map(_is_bigint, items)):
            constants = map(str, items)
        else:
            return None
        column, key = self._column(name), self.keys.get(name)
        stored = ", ".join(f"'{key.stored(str(each))}'" for each in items) if key else ""
        return _exactly(
            column, f"{column} IN ({', '.join(constants)})", f"{sql.name(key.name)} IN ({stored})" if key else "TRUE"
        )

    def _bounds(self, operator: str, operands: tuple[Any, ...]) -> _Bounds:
        if operator == "during":
            return list(zip((">=", "<"), times.parse_span(operands, self.now), strict=True))
        if operator in ("before", "after"):
            return [("<" if operator == "before" else ">", times.parse_moment(operands[0], self.now))]
        if operator in _COMPARISONS and isinstance(operands[0], str):
            read = times.as_times(pl.Series([operands[0]]), self.now).dt.cast_time_unit("us")
            return [(operator, moment) for moment in read.filter(read.dt.year().is_between(1, sql.LAST_YEAR))]
        return []

    def _in_time(self, name: str, bounds: _Bounds) -> Condition:
        if not bounds or not all(sql.FIRST_YEAR < moment.year < sql.LAST_YEAR for _, moment in bounds):
            return Condition()
        column, key, tests = sql.name(name), self.keys.get(name), []
        ranges = [f"{sql.name(key.name)} <> '{NONE}'"] if key else []
        for operator, moment in bounds:
            moment = moment.astimezone(dt.UTC)
            if self.schema[name] == pl.Datetime:
                tests.append(f"{column} {operator} {sql.timestamp(moment)}")
            elif sign := operator if moment.time() == dt.time() else {"<": "<=", ">": ">"}.get(operator[0]):
                tests.append(f"{column} {sign} CAST('{moment:%Y-%m-%d}' AS DATE)")
            else:
                tests.append("FALSE")
            if key:
                last = moment - dt.timedelta(microseconds=operator == "<")
                ranges.append(f"{sql.name(key.name)} {operator[0].strip('=')}= '{key.at(last)}'")
        return _exactly(column, " AND ".join(tests), _joined("AND", ranges))


def _compared(column: str, dtype: pl.DataType, operator: str, right: str | float) -> Condition:
    if dtype == pl.String and isinstance(right, str):
        return _exactly(column, f"{column} {operator} {sql.text(right)}")
    number = number_in(right) if isinstance(right, str) else right
    if number is None or (isinstance(number, int) and not _is_bigint(number)):
        return Condition()
    if dtype.is_integer() and isinstance(number, int):
        return _exactly(column, f"{column} {operator} {number}")
    roughly = f"CAST({column} AS DOUBLE) {operator} {sql.double(float(number))}"
    if dtype.is_integer():
        return _exactly(column, roughly)
    if dtype.is_float():  # NaN fails every test
        return _exactly(column, f"{column} <= {sql.double(float('inf'))} AND {roughly}")
    if dtype == pl.String:  # Impala decides for the short whole numbers, which every parser reads alike
        is_plain = f"{column} RLIKE '^-?[0-9]{{1,15}}$'"
        maybe, surely = (f"CASE WHEN {is_plain} THEN {roughly} ELSE {other} END" for other in ("TRUE", "FALSE"))
        return Condition(_exactly(column, maybe).maybe, _exactly(column, surely).maybe)
    return Condition()


def _searched(column: str, operator: str, right: Any) -> Condition:
    """LIKE would give % and _ a meaning."""
    forms = {
        "contains": "instr({0}, {1}) > 0",
        "starts": "substr({0}, 1, length({1})) = {1}",
        "ends": "substr({0}, -length({1})) = {1}",
    }
    if operator not in forms:
        return Condition()
    pieces = right if operator == "contains" else [right]
    return _exactly(
        column, _joined("OR", [forms[operator].format(column, sql.text(p)) if p else "TRUE" for p in pieces])
    )
