"""Bots that keep the rows that match."""

from typing import Annotated, ClassVar, Literal

import polars as pl

from beam_rda.bots.dictionaries import DictionaryBot, Rules, keyed
from beam_rda.core.batch import Lineage, only
from beam_rda.core.parameters import Accepts, Columns, checked, lower
from beam_rda.core.run import Rows, Run
from beam_rda.core.shapes import RowBot, renamed
from beam_rda.errors import ParameterError
from beam_rda.files.datasets import Recall, Stack
from beam_rda.files.formats.base import Needed
from beam_rda.languages import cfxql
from beam_rda.languages.cfxql.sieve import sieve
from beam_rda.values.columns import HIDDEN

Query = Annotated[str, checked(cfxql.parse), Accepts("str")]


class Querying(RowBot):
    missing_is_null: ClassVar[bool] = False

    def parsed(self) -> cfxql.Query:
        raise NotImplementedError

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        query, scope = self.parsed(), cfxql.Scope(frame, self.step.now, self.missing_is_null)
        wanted = scope.matches(query)
        frame = scope.flag(frame, wanted.is_null())
        if query.picks:
            frame = only(frame, [scope.column(name).values.alias(new) for name, new in query.picks])
        return frame.filter(wanted.fill_null(True))

    def lineage(self, before: Lineage, frame: pl.DataFrame) -> Lineage:
        picks = self.parsed().picks
        return renamed(before, list(picks)) if picks else before


class Filter(Querying, name="dm:filter"):
    """Keep the rows that match a CFXQL query, and the columns that its GET names."""

    prefixes = "*#"
    example = "*dm:filter  status >= 500 and host is not 'web2'  GET host, status as 'code'"

    query: Query

    def parsed(self) -> cfxql.Query:
        return cfxql.parse(self.query)


class SafeFilter(Filter, name="dm:safe-filter"):
    """A filter that takes a missing column for null."""

    example = "*dm:safe-filter  status = 404 or retries > 0  GET host, retries"
    missing_is_null = True


class TimeFilter(Filter, name="dm:time-filter"):
    """A filter that must hold a time test."""

    example = "*dm:time-filter  time during '2026-03-01 10:00' to '2026-03-01 10:05'  GET time, host"

    def check(self) -> None:
        if not any(test.operator in ("before", "after", "during") for test in cfxql.parse(self.query).tests()):
            raise ParameterError("A time filter needs a test with before, after or during.", "query")


class RecallQuery(Recall, Querying, name="dm:recall-query"):
    """Replace the rows with those of a dataset that match a CFXQL query."""

    example = """@dm:save  name = 'temp-all'
--> @dm:recall-query  name = 'temp-all' & query = "status >= 500 GET host, status" """.strip()

    query_: Query = "*"  # one named `query` would be the step's own query, and this is written as a parameter
    """It may end with GET."""

    def parsed(self) -> cfxql.Query:
        return cfxql.parse(self.query_)

    def build(self, rows: Rows) -> Rows:
        pipeline = rows.batches.pipeline
        stack = Stack([self.__dict__.pop("pieces")])
        stack.needed = Needed(
            sieve=sieve(self.parsed(), self.step.now), labels=(f"{self.step.label}/Recall", self.step.label)
        )
        recalled = pipeline | "Recall" >> stack
        return Querying.build(self, Run.of(pipeline).rows[recalled])


class FilterUsingDict(DictionaryBot, name="dm:filter-using-dict"):
    """Keep or drop the rows whose key is in a dictionary or, without key columns, that match any CFXQL in its
    `rule` column."""

    prefixes = "@#"
    example = "@dm:filter-using-dict  dict = 'hosts.csv' & src_key_cols = 'host' & action = 'exclude'"

    action: Annotated[Literal["include", "exclude"], lower] = "include"
    src_key_cols: Columns | None = None
    dict_key_cols: Columns | None = None
    """If only one of the two lists is given, it serves for both."""

    def check(self) -> None:
        self.src_key_cols, self.dict_key_cols = (
            self.src_key_cols or self.dict_key_cols,
            self.dict_key_cols or self.src_key_cols,
        )
        self.paired("src_key_cols", "dict_key_cols")

    def index(self, table: pl.DataFrame) -> Rules | pl.DataFrame:
        return keyed(table, self.dict_key_cols).drop_nulls().unique() if self.dict_key_cols else Rules(table)

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        known = self.dictionary()
        if isinstance(known, Rules):
            frame, found, undecided = known.first(frame, self.step.now)
            return frame.filter(undecided | (found.is_not_null() == (self.action == "include")))
        keys = keyed(frame, self.src_key_cols or []).with_row_index(HIDDEN)
        return frame[keys.join(known, known.columns, "semi" if self.action == "include" else "anti")[HIDDEN].sort()]
