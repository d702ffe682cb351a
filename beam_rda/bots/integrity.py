"""Bots that test columns and rows against rules."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, NamedTuple

import polars as pl

from beam_rda.bots.dictionaries import DictionaryBot
from beam_rda.core import parameters
from beam_rda.core.parameters import Columns, Regex, lower
from beam_rda.core.run import Run
from beam_rda.core.shapes import Action, CheckBot, RowBot
from beam_rda.errors import ColumnError, ParameterError, suggest
from beam_rda.files.schemas import JsonSchema
from beam_rda.languages import regex, times
from beam_rda.values import casts, hidden
from beam_rda.values.columns import get, has, visible
from beam_rda.values.python import records_of
from beam_rda.values.text import blank_of, text_of


class CheckColumns(RowBot, name="dm:check-columns"):
    """Test which columns the input has."""

    example = "@dm:check-columns  must_contain = 'time,host' & must_not_contain = 'password'"

    must_contain: Columns | None = None
    must_not_contain: Columns | None = None
    action: Annotated[Literal["fail", "skip-block"], lower] = "fail"
    """`skip-block` drops the rows, and the rest of the block has no effect."""

    def check(self) -> None:
        if not self.must_contain and not self.must_not_contain:
            raise ParameterError("dm:check-columns needs must_contain or must_not_contain.")

    def problems(self, frame: pl.DataFrame) -> list[str]:
        missing = [
            f"The input has no column {name!r}.{suggest(name, visible(frame))}"
            for name in self.must_contain or []
            if not has(frame, name)
        ]
        return missing + [
            f"The input must not have the column {name!r}." for name in self.must_not_contain or [] if has(frame, name)
        ]

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        problems = self.problems(frame)
        if not problems or self.batch.skipped:
            return frame
        if self.action == "fail":
            raise ColumnError(" ".join(problems))
        self.batch = self.batch.but(skipped=True, open=True)
        return frame.clear()


class ValidateData(CheckBot, name="dm:validate-data"):
    """Test each row, as a JSON object, against a JSON Schema.

    A null counts as absent unless its property's schema names null.
    """

    example = "@dm:validate-data  schema = 'event.schema.json' & action = 'tag'"

    schema: Any
    """The name of a file in the workspace's `schemas` folder, without `.json`; a path; or a URL.

    In Python, also the schema itself.
    """
    allow_network: bool = False
    """Let a `$ref` be fetched from a URL."""

    def look(self, run: Run) -> None:
        self.found = JsonSchema.find(self.schema, run, self.allow_network)

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        return self.found.flag(frame)


class _Rule(NamedTuple):
    columns: Regex
    type: (
        Annotated[Literal["str", "string", "int", "integer", "float", "number", "bool", "boolean", "timestamp"], lower]
        | None
    )
    nullable: bool | None
    min: float | None
    max: float | None
    regex: Regex | None
    action: Action | None


_TYPES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool"}


class CheckIntegrity(DictionaryBot, CheckBot, name="dm:check-integrity"):
    """Test rows against a dictionary of rules, with the columns `columns` (a regex for whole names) and any of `type`,
    `nullable`, `min`, `max`, `regex` (for whole values) and `action`, which overrides the step's."""

    example = "@dm:check-integrity  dict = 'limits.csv' & action = 'tag'"

    def index(self, table: pl.DataFrame) -> list[_Rule]:
        get(table, "columns")
        rules = []
        for at, row in enumerate(records_of(table), 1):
            given = {name: None if row.get(name) == "" else row.get(name) for name in _Rule._fields}
            try:
                rules.append(
                    _Rule(
                        **{
                            name: parameters.validate(name, kind, given[name])
                            for name, kind in _Rule.__annotations__.items()
                        }
                    )
                )
            except ParameterError as error:
                raise ColumnError(f"Rule {at} of the dictionary: {error}") from None
        return rules

    def changed(self, frame: pl.DataFrame) -> pl.DataFrame:
        """The rules that fail the job go first, and those that only tag last."""
        rules = [rule._replace(action=rule.action or self.action) for rule in self.dictionary()]
        failed = self._flagged(frame, [rule for rule in rules if rule.action == "fail"])
        if hidden.ERROR in failed.columns:
            self.step.reject(failed.drop_nulls(hidden.ERROR), frame, "fail")
        if tags := [rule for rule in rules if rule.action == "tag"]:
            frame = frame.with_columns(self.tagged(self._flagged(frame, tags))[self.message_column])
        return self._flagged(frame, [rule for rule in rules if rule.action in (None, "reject")])

    def sort_out(
        self, frame: pl.DataFrame, given: pl.DataFrame | None, action: str | None = None
    ) -> tuple[pl.DataFrame, list[Any]]:
        return super().sort_out(frame, given, "reject")

    def _flagged(self, frame: pl.DataFrame, rules: list[_Rule]) -> pl.DataFrame:
        every = pl.Series([name for name in visible(frame) if name != self.message_column], dtype=pl.String)
        for rule in rules:
            names = every.filter(regex.compiled(rule.columns).test(every, "fullmatch")[0])
            if names.is_empty() and not self.batch.open:
                raise ColumnError(f"No column matches the rule for {rule.columns!r}.{suggest(rule.columns, every)}")
            for name in names:
                for bad, reason in self._faults(frame[name], rule):
                    frame = hidden.flag(frame, bad, name, reason)
        return frame

    def _faults(self, values: pl.Series, rule: _Rule) -> Iterator[tuple[pl.Series, str]]:
        given = ~blank_of(values)
        if rule.nullable is False:
            yield ~given, "a value is required"
        if rule.type == "timestamp":
            yield given & times.as_times(values, self.step.now).is_null(), "the value is not a time"
        elif rule.type and (failed := casts.cast(values, _TYPES.get(rule.type, rule.type))[1]) is not None:
            yield failed, f"the value is not of the type {rule.type}"
        if rule.min is not None or rule.max is not None:
            numbers = casts.cast(values, "float")[0].fill_nan(None)
            yield given & numbers.is_null(), "the value is not a number"
            yield from [(numbers < rule.min, f"the value is below {rule.min:g}")] if rule.min is not None else []
            yield from [(numbers > rule.max, f"the value is above {rule.max:g}")] if rule.max is not None else []
        if rule.regex:
            matches, failed = regex.compiled(rule.regex).test(text_of(values), "fullmatch")
            yield failed, regex.TOO_HARD
            yield given & ~matches, f"the value does not match {rule.regex}"
