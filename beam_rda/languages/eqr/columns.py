"""Calls worked out for a whole batch, each once however many rules hold it."""

from collections.abc import Callable, Mapping
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import polars as pl
import pyarrow.compute as pc

from beam_rda.languages.eqr.decoding import Path
from beam_rda.languages.eqr.functions import NUMERIC_TEXT, ORDERS, VERB, Function, Json, text
from beam_rda.languages.eqr.records import path_of
from beam_rda.languages.eqr.syntax import Call, Literal, Node, text_literal
from beam_rda.values.text import as_json

Mask = np.ndarray[Any, np.dtype[np.bool_]]
_EXACT = 2.0**53


class Values:
    """A column of JSON texts, which may have one row that stands for all."""

    def __init__(self, json: pl.Series) -> None:
        self.json = json

    @classmethod
    def of_texts(cls, texts: pl.Series) -> "Values":
        return cls(texts.to_frame().select(as_json(pl.first(), pl.String())).to_series())

    @cached_property
    def is_text(self) -> pl.Series:
        return self.json.str.starts_with('"').fill_null(False)

    @cached_property
    def only_numbers(self) -> pl.Series:
        return self.json.cast(pl.Float64, strict=False)

    @cached_property
    def text(self) -> pl.Series:
        if not self.is_text.any():
            return self.json
        texts = self.json.str.strip_prefix('"').str.strip_suffix('"')
        places = (self.is_text & self.json.str.contains("\\", literal=True)).arg_true()
        return texts.scatter(places, [*map(_decoded, self.json.gather(places))]) if len(places) else texts

    @cached_property
    def number(self) -> pl.Series:
        if self.only_numbers.null_count() == self.json.null_count():
            return self.only_numbers
        numbers = self.text.cast(pl.Float64, strict=False)
        return (
            numbers.set(~self.text.str.contains(NUMERIC_TEXT).fill_null(False), None) if self.is_text.any() else numbers
        )

    @cached_property
    def floats(self) -> Any:
        """`number`, with NaN for none. Each of many rules tests it, and a call costs NumPy far less than Polars."""
        return self.number.to_numpy()

    @cached_property
    def only_floats(self) -> Any:
        return self.only_numbers.to_numpy()

    @cached_property
    def _coded_texts(self) -> tuple[Any, Any]:
        texts = self.text if self.is_text.all() else self.text.set(~self.is_text, None)
        coded = texts.to_arrow().dictionary_encode()
        return coded.indices.fill_null(-2).to_numpy(), coded.dictionary

    def are(self, text: str) -> Mask:
        """Which are this text, however they escape it."""
        codes, texts = self._coded_texts
        return codes == pc.index(texts, text).as_py()

    @cached_property
    def is_awkward(self) -> pl.Series:
        """Only the record's own evaluation can tell these from their like: objects, lists and very large numbers."""
        return (
            self.json.str.starts_with("{") | self.json.str.starts_with("[") | (self.number.abs() >= _EXACT)
        ).fill_null(False)


def _decoded(value: str) -> str:
    return (text(value) or "").encode(errors="replace").decode()


class Columns:
    def __init__(self, functions: Mapping[str, Function], fields: Callable[[Path], pl.Series], height: int) -> None:
        self.functions, self.fields, self.height = functions, fields, height
        self._known: dict[Node, tuple[Values, dict[int, str]]] = {}
        self._tests: dict[Call, tuple[Mask, dict[int, str]]] = {}
        self.faults: dict[int, str] = {}
        """For each row on which a call has failed since this was last emptied, why."""

    def among(self, places: pl.Series) -> "Columns":
        return Columns(self.functions, lambda path: self.fields(path).gather(places), len(places))

    def whole(self, series: pl.Series) -> pl.Series:
        return series if len(series) == self.height else series.new_from_index(0, self.height)

    def value(self, node: Node) -> Values:
        varies = isinstance(node, Call) and any(self.functions[call.name].varies for call in node.calls())
        return self._value(node) if varies else self._once(self._known, node, self._value)

    def holds(self, test: Call) -> Mask:
        varies = any(self.functions[call.name].varies for call in test.calls())
        found = self._holds(test) if varies else self._once(self._tests, test, self._holds)
        return found if len(found) == self.height else found.repeat(self.height)

    def _once(self, known: dict[Any, Any], node: Any, work: Callable[[Any], Any]) -> Any:
        if node not in known:
            outer, self.faults = self.faults, {}
            known[node], self.faults = (work(node), self.faults), outer
        self.faults |= known[node][1]
        return known[node][0]

    def _value(self, node: Node) -> Values:
        if isinstance(node, Literal):
            return Values(pl.Series([node.json], dtype=pl.String))
        first = node.arguments[0] if node.arguments else None
        if isinstance(first, Literal) and node.name in ("JSON", "STR"):
            return (
                Values(self.fields(path_of(first.text)))
                if node.name == "JSON"
                else self.value(text_literal(first.text))
            )
        values = [*map(self.value, node.arguments)]
        if node.name == "FIRST_NON_NULL":
            return Values(pl.select(pl.coalesce(pl.lit(self.whole(each.json)) for each in values)).to_series())
        if node.name == "STR":
            return Values.of_texts(values[0].text)
        if node.name == "CONCAT":
            return self._joined([each.text.fill_null("") for each in values])
        if node.name == "SPRINTF" and (pieces := plain_pieces(node)):
            between = [pl.Series([piece]) for piece in pieces]
            filled = zip((each.text.fill_null("null") for each in values[1:]), between[1:], strict=True)
            return self._joined([between[0], *chain.from_iterable(filled)])
        return Values(self._by_record(node, [self.whole(each.json) for each in values], range(self.height)))

    def _joined(self, texts: list[pl.Series]) -> Values:
        return Values.of_texts(pl.select(pl.concat_str(pl.lit(self.whole(each)) for each in texts)).to_series())

    def _by_record(self, call: Call, columns: list[pl.Series], places: Any) -> pl.Series:
        apply, results = self.functions[call.name].apply, list[Json]()
        assert apply
        for at, *arguments in zip(places, *(each.to_list() for each in columns), strict=True):
            try:
                result = apply(*arguments)
                results.append(
                    result if result is None or result.isascii() else result.encode(errors="replace").decode()
                )
            except Exception as error:
                self.faults[at] = failure(call, error)
                results.append(None)
        return pl.Series(results, dtype=pl.String)

    def _holds(self, test: Call) -> Mask:
        if test.name not in ("==", "!=", *ORDERS):
            return self._value(test).json.is_not_null().to_numpy()
        left, right = map(self.value, test.arguments)
        if isinstance(test.arguments[1], Literal):
            quick = _against_literal(test.name, left, test.arguments[1])
            if quick is not None:
                return quick
        if test.name in ORDERS:
            result = ORDERS[test.name](left.number, right.number).fill_null(False)
        else:
            same = left.text.eq_missing(right.text) | ((left.number == right.number).fill_null(False) & ~left.is_text)
            result = (same & (left.is_text == right.is_text)) == (test.name == "==")
        places = self.whole(left.is_awkward & right.is_awkward).arg_true()
        exact = self._by_record(test, [self.whole(side.json).gather(places) for side in (left, right)], places)
        return (self.whole(result).scatter(places, exact.is_not_null()) if len(places) else result).to_numpy()


def _against_literal(operator: str, values: Values, literal: Literal) -> Mask | None:
    """The usual test, in as few operations as it allows."""
    first = (literal.json or "null")[0]
    if first not in 'ntf"':
        if abs(number := float(literal.text)) >= _EXACT:
            return None
        if operator in ORDERS:
            return ORDERS[operator](values.floats, number)
        same = values.only_floats == number
    elif operator in ORDERS:
        return None
    elif first == '"':
        same = values.are(literal.text)
    else:
        same = (values.json.eq_missing(literal.json) if literal.json else values.json.is_null()).to_numpy()
    return same if operator == "==" else ~same


def failure(call: Call, error: Exception) -> str:
    """A plugin's own message may quote the record."""
    return f"{call.name} failed with {type(error).__name__}"


def format_of(call: Call) -> str | None:
    """SPRINTF's format, if the rule spells it out."""
    form = call.arguments[0]
    form = form.arguments[0] if isinstance(form, Call) and form.name == "STR" and form.arguments else form
    return form.text if isinstance(form, Literal) and form.json is not None else None


def plain_pieces(call: Call) -> list[str] | None:
    """The text around the verbs, if they are all %v or %s."""
    form = format_of(call)
    if form is None or any(found[0] not in ("%v", "%s") for found in VERB.finditer(form)):
        return None
    return VERB.split(form)[::3]
