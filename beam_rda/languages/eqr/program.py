"""Several rules, run together on batches of records."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import accumulate, islice
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from beam_rda.errors import TextError
from beam_rda.languages.eqr.columns import Columns, Mask, failure, format_of
from beam_rda.languages.eqr.decoding import Path
from beam_rda.languages.eqr.functions import STATEFUL, VERB, Function, Json, text
from beam_rda.languages.eqr.records import path_of, values_at
from beam_rda.languages.eqr.syntax import Call, Literal, Node, Rule

MAX_REMEMBERED = 1_000_000
"""Of a partition's cached values, and of each rule's UNIQUE ones. Past that, the longest unused is forgotten."""

State = dict[str, dict[str, Json]]
"""The cache, under the empty name, and what each rule's UNIQUE has seen."""


class Outcome(NamedTuple):
    matched: int
    places: np.ndarray[Any, Any]
    """Of the records for which something is sent."""
    sent: pl.Series
    faults: dict[int, str]


def problems(rule: Rule, functions: Mapping[str, Function]) -> Iterator[TextError]:
    for call in rule.calls():
        function, count, first = functions[call.name], len(call.arguments), next(iter(call.arguments), None)
        if not function.least <= count <= function.most:
            wanted = f"at least {function.least}" if count < function.least else f"at most {function.most}"
            yield TextError(
                f"{call.name} takes {wanted} here, not {count}. Text with a comma goes in quotes.", *call.span
            )
        elif call.name == "JSON" and not (isinstance(first, Literal) and first.text):
            yield TextError("JSON takes a path, such as user.name.", *call.span)
        elif function.choices and not (isinstance(first, Literal) and first.text.upper() in function.choices):
            yield TextError(f"{call.name} takes one of {', '.join(function.choices)}.", *call.span)
        elif call.name == "SENDALL" and not (rule.send and len(rule.send) == 1 and rule.send[0][1] is call):
            yield TextError("SENDALL sends the whole record, and so stands alone in SEND.", *call.span)
        elif call.name == "SPRINTF" and (form := format_of(call)) is not None:
            verbs = sum(found["verb"] != "%" for found in VERB.finditer(form))
            if verbs != count - 1:
                yield TextError(f"The format has places for {verbs} values, and is given {count - 1}.", *call.span)


def is_stateful(rule: Rule) -> bool:
    return bool(rule.cache) or any(call.name in STATEFUL for call in rule.calls())


class Program:
    def __init__(self, rules: Mapping[str, Rule], functions: Mapping[str, Function]) -> None:
        self.rules, self.functions = rules, functions
        self.paths = _paths(call for rule in rules.values() for call in rule.calls())
        self.stateful = {name: rule for name, rule in rules.items() if is_stateful(rule)}
        self.by_projection: dict[Any, list[str]] = {}
        for name in (name for name in rules if name not in self.stateful):
            self.by_projection.setdefault(rules[name].send, []).append(name)

    def run(self, records: pl.Series, state: State) -> tuple[dict[str, Outcome], list[int]]:
        """What each rule makes of the records, and the places of those that are not JSON."""
        fields, bad = values_at(self.paths, records)
        good = np.ones(len(records), bool)
        good[bad] = False
        columns = Columns(self.functions, fields.__getitem__, len(records))
        outcomes = self._in_turn(columns, records, np.flatnonzero(good).tolist(), state) if self.stateful else {}
        for names in self.by_projection.values():
            matches = [_matches(self.rules[name], columns, good) for name in names]
            outcomes |= zip(names, _projected(self.rules[names[0]], matches, columns, records), strict=True)
        return {name: outcomes[name] for name in self.rules}, bad

    def _in_turn(self, columns: Columns, records: pl.Series, places: list[int], state: State) -> dict[str, Outcome]:
        """Rules that share state see each record in turn. What needs no state still comes from the columns."""
        compiled = {name: _Sequential(name, rule, columns, state) for name, rule in self.stateful.items()}
        for at in places:
            for each in compiled.values():
                each.take(at)
        return {name: each.outcome(records) for name, each in compiled.items()}


def _paths(calls: Iterable[Call]) -> list[Path]:
    wanted = (call.arguments[0] for call in calls if call.name == "JSON")
    return [*dict.fromkeys(path_of(path.text) for path in wanted if isinstance(path, Literal))]


def _sends_all(rule: Rule) -> bool:
    return bool(rule.send) and rule.send[0][1].name == "SENDALL"  # type: ignore[index]


def _objects(names: Sequence[str], values: Sequence[pl.Series], height: int) -> pl.Series:
    pieces = [pl.repeat("{", height)]
    for at, (name, series) in enumerate(zip(names, values, strict=True)):
        pieces += [
            pl.lit("," * bool(at) + json.dumps(name, ensure_ascii=False) + ":"),
            pl.lit(series).fill_null("null"),
        ]
    return pl.select(pl.concat_str(*pieces, pl.lit("}"))).to_series()


_Matches = tuple[np.ndarray[Any, Any], dict[int, str]]
"""The places of the records that a rule's predicate holds for, and why it failed on others."""


def _matches(rule: Rule, columns: Columns, wanted: Mask) -> _Matches:
    faults: dict[int, str] = {}
    for clause in rule.clauses:
        undecided = wanted
        for test in clause:
            columns.faults = {}
            holds = columns.holds(test)
            if failed := {at: why for at, why in columns.faults.items() if undecided[at]}:  # only if its turn came
                faults |= failed
                wanted = wanted.copy()
                wanted[list(failed)] = False
            undecided = undecided & wanted & ~holds
        wanted = wanted & ~undecided
    return np.flatnonzero(wanted), faults


def _projected(rule: Rule, matches: list[_Matches], columns: Columns, records: pl.Series) -> Iterator[Outcome]:
    """For rules that all send what this one does."""
    every = pl.Series(np.concatenate([places for places, _ in matches]))
    if rule.send is None or every.is_empty():
        yield from (Outcome(len(places), places[:0], records.clear(), faults) for places, faults in matches)
        return
    some = columns.among(every)
    if _sends_all(rule):
        sent = records.gather(every)
    else:
        values = [some.whole(some.value(call).json) for _, call in rule.send]
        sent = _objects([name for name, _ in rule.send], values, len(every))
    for (places, faults), end in zip(matches, accumulate(len(places) for places, _ in matches), strict=True):
        start = end - len(places)
        own = sent.slice(start, len(places))
        if failed := {at - start: why for at, why in some.faults.items() if start <= at < end}:
            fine = np.delete(np.arange(len(places)), list(failed))
            unsent = {int(places[at]): why for at, why in failed.items()}
            yield Outcome(len(places), places[fine], own.gather(fine), faults | unsent)
        else:
            yield Outcome(len(places), places, own, faults)


class _FailedError(Exception):
    pass


class _Sequential:
    def __init__(self, name: str, rule: Rule, columns: Columns, state: State) -> None:
        self.rule, self.columns = rule, columns
        self.cache, self.seen = state.setdefault("", {}), state.setdefault(name, {})
        self.clauses = [[*map(self._compiled, clause)] for clause in rule.clauses]
        self.stores = [(key, self._compiled(call)) for key, call in rule.cache]
        self.sends = [] if _sends_all(rule) else [self._compiled(call) for _, call in rule.send or ()]
        self.matched, self.faults, self.rows = 0, dict[int, str](), dict[int, list[Json]]()

    def take(self, at: int) -> None:
        try:
            if all(any(test(at) for test in clause) for clause in self.clauses):
                self.matched += 1
                for key, value in self.stores:
                    _remember(self.cache, key, value(at))
                if self.rule.send is not None:
                    self.rows[at] = [value(at) for value in self.sends]
        except _FailedError as error:
            self.faults[at] = str(error)

    def outcome(self, records: pl.Series) -> Outcome:
        places = np.array(list(self.rows), np.int64)
        if _sends_all(self.rule) or not self.rows:
            return Outcome(self.matched, places, records.gather(places), self.faults)
        values = [pl.Series(column, dtype=pl.String) for column in zip(*self.rows.values(), strict=True)]
        return Outcome(
            self.matched, places, _objects([name for name, _ in self.rule.send or ()], values, len(places)), self.faults
        )

    def _compiled(self, node: Node) -> Callable[[int], Json]:
        if isinstance(node, Literal) or not any(call.name in STATEFUL for call in node.calls()):
            return self._stateless(node)
        arguments, apply = [*map(self._compiled, node.arguments)], self.columns.functions[node.name].apply
        own = {"FETCH": self._fetch, "CACHE": self._store, "UNIQUE": lambda *values: self._unique(node, values)}

        def value(at: int) -> Json:
            given = [argument(at) for argument in arguments]
            try:
                return (apply or own[node.name])(*given)  # type: ignore[operator]
            except Exception as error:
                raise _FailedError(failure(node, error)) from None

        return value

    def _stateless(self, node: Node) -> Callable[[int], Json]:
        columns, self.columns.faults = self.columns, {}
        is_test = isinstance(node, Call) and any(node is test for clause in self.rule.clauses for test in clause)
        values = columns.holds(node).tolist() if is_test else columns.whole(columns.value(node).json).to_list()  # type: ignore[arg-type]
        faults = columns.faults

        def checked(at: int) -> Json:
            if at in faults:
                raise _FailedError(faults[at])
            return values[at]

        return checked if faults else values.__getitem__

    def _fetch(self, key: Json) -> Json:
        name = text(key)
        return _remember(self.cache, name, self.cache[name]) if name in self.cache else None

    def _store(self, key: Json, value: Json) -> Json:
        return value if key is None else _remember(self.cache, text(key) or "", value)

    def _unique(self, call: Call, values: Sequence[Json]) -> Json:
        key = hashlib.blake2b(repr((_spelling(call), values)).encode(), digest_size=16).hexdigest()
        is_new = key not in self.seen
        _remember(self.seen, key, None)
        return "true" if is_new else None


@cache
def _spelling(node: Node) -> str:
    """The same wherever in its file a call stands."""
    return node.text if isinstance(node, Literal) else f"{node.name}({','.join(map(_spelling, node.arguments))})"


def _remember(table: dict[str, Json], key: str, value: Json) -> Json:
    table.pop(key, None)
    table[key] = value
    if len(table) > MAX_REMEMBERED:
        for old in list(islice(table, MAX_REMEMBERED // 100 + 1)):
            del table[old]
    return value
