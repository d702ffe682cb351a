"""The steps that open blocks, branch and loop. `flow` gives them their effect."""

import datetime as dt
import operator
import re
from collections.abc import Callable, Iterator
from typing import Annotated, Any, ClassVar, NamedTuple

import polars as pl
from pydantic import BeforeValidator, Field, PlainValidator

from beam_rda.core.bot import Bot
from beam_rda.core.parameters import Columns, Duration, Text, checked, split
from beam_rda.core.run import Run
from beam_rda.errors import ColumnError, FileError, MissingColumnError, ParameterError, suggest
from beam_rda.files import datasets
from beam_rda.files.listing import find_files
from beam_rda.languages import cfxql

MAX_TURNS = 10_000
_SHAPE = ("num_rows", "num_cols", "columns")
_OPERATORS: dict[str, Callable[[int, int], bool]] = {
    "=": operator.eq,
    "not =": operator.ne,
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
}
_ALL = "@dm:save  name = 'temp-all'\n"
_PARTS = "\n--> @c:new-block\n--> @dm:recall  name = 'temp-parts'"
_APPEND = "@dm:save  name = 'temp-parts' & append = 'yes'"


class Control(Bot):
    """It acts on the steps around it, and so is for pipeline text, or the steps that `run` and `collect` are given."""

    may_start = True
    closer: ClassVar[str] = ""
    """The name of the step that ends the steps which this one encloses."""

    def expand(self, given: Any) -> Any:
        raise ParameterError(f"{self.text_name} acts on the steps around it. Write them as text, and use rda.Steps.")


class Closer(Control):
    pass


class NewBlock(Control, name="c:new-block"):
    """End the block, and start one with no rows. Blocks act in order, and share rows through datasets."""

    example = (
        "*dm:filter  status >= 500 GET host, status\n--> @dm:save  name = 'temp-errors'\n"
        "--> @c:new-block  name = 'Report'\n--> @dm:recall  name = 'temp-errors'"
    )

    name: Text | None = None
    """A title, which `graph` shows."""


class FlexBlock(NewBlock, name="c:flex-block"):
    """The same as `c:new-block`."""

    example = NewBlock.example.replace("new-block", "flex-block")


class ListLoop(NewBlock):
    variable: ClassVar[str]

    def items(self) -> Any:
        raise NotImplementedError

    def check(self) -> None:
        if self.items()[MAX_TURNS:]:
            raise ParameterError(f"A loop has at most {MAX_TURNS:,} turns.")


class SimpleLoop(ListLoop, name="c:simple-loop"):
    """A block that runs once for each item of a list, which is `$loop_var`."""

    variable = "loop_var"
    example = (
        f"{_ALL}--> @c:simple-loop  loop_var = 'web2,web1'\n--> @dm:recall  name = 'temp-all'\n"
        f"--> *dm:filter  host = '$loop_var' GET host, status\n--> {_APPEND}{_PARTS}"
    )

    loop_var: Annotated[list[Text], BeforeValidator(split)]
    """The items, with commas between them."""

    def items(self) -> list[str]:
        return self.loop_var


class CountLoop(ListLoop, name="c:count-loop"):
    """A block that runs once for each number, which is `$loop_index`."""

    variable = "loop_index"
    example = (
        f"{_ALL}--> @c:count-loop  start = 400 & end = 600 & increment = 100\n--> @dm:recall  name = 'temp-all'\n"
        f"--> *dm:filter  status >= $loop_index GET host, status\n--> @dm:head  n = 1\n--> {_APPEND}{_PARTS}"
    )

    start: int = 0
    end: int
    """The loop stops before this number."""
    increment: int = 1

    def items(self) -> range:
        if not self.increment:
            raise ParameterError("increment cannot be 0.", "increment")
        return range(self.start, self.end, self.increment)


class DataLoop(NewBlock, name="c:data-loop"):
    """A block that runs once for each distinct combination of values in a dataset, in their order. Each is `$column`.

    If this run saves the dataset, the loop starts a new job.
    """

    example = (
        f"{_ALL}--> @c:data-loop  dataset = 'hosts.csv' & columns = 'host'\n--> @dm:recall  name = 'temp-all'\n"
        f"--> *dm:filter  host = '$host' GET host, status\n--> @dm:head  n = 1\n--> {_APPEND}{_PARTS}"
    )

    dataset: Text
    """A dataset's name, or a path or URL."""
    columns: Columns
    """A null is empty text."""
    return_empty: bool = False
    """Take a dataset that does not exist for an empty one."""

    def pieces(self, run: Run) -> datasets.Pieces:
        try:
            return datasets.pieces_of(self.dataset, run) or [find_files(self.dataset)]
        except FileError as error:
            if self.return_empty:
                return []
            raise FileError(f"{error}{datasets.advice(self.dataset, run)}") from None


class TimedLoop(NewBlock, name="c:timed-loop"):
    """A block that runs every so often, each time as a job that publishes its output and moves its sources on."""

    example = (
        f"{_ALL}--> @c:timed-loop  interval = 60 & max_iterations = 1\n--> @dm:recall  name = 'temp-all'\n"
        f"--> *dm:filter  status = 404 GET host, status\n--> {_APPEND}{_PARTS}"
    )

    interval: Annotated[
        Duration, BeforeValidator(lambda value: f"{value}s" if re.fullmatch(r"[\d.]+", str(value)) else value)
    ]
    """From one start to the next: seconds, or a duration such as `5m`."""
    max_iterations: Annotated[int, Field(ge=1)] | None = None
    """By default it ends only by an interrupt, an error or `dm:skip-pipeline-if-shape`."""


class IfCondition(Control, name="exec:if-condition"):
    """The steps up to `exec:end-if` get the rows that match a CFXQL query, and have no effect if there are none."""

    prefixes = "*#"
    closer = "exec:end-if"
    example = "*exec:if-condition  status >= 500\n--> @files:savefile  filename = 'errors.csv'\n--> @exec:end-if"

    query: Annotated[str, checked(cfxql.parse)]


class ShapeTest(Control):
    counts_rows = counts_columns = True
    """What the answer hangs on."""

    def holds(self, rows: int, columns: pl.DataFrame) -> bool:
        raise NotImplementedError


class IfShape(ShapeTest, name="exec:if-shape"):
    """The steps up to `exec:end-if` get the whole table if a CFXQL query holds for it, and otherwise have no effect."""

    prefixes = "*#"
    closer = "exec:end-if"
    example = (
        "*exec:if-shape  num_rows > 0 and columns contains 'host'\n--> @files:savefile  filename = 'copy.csv'\n"
        "--> @exec:end-if"
    )

    query: Annotated[str, checked(cfxql.parse)]
    """Of `num_rows`, `num_cols` and `columns`, which is the names with commas between them."""

    def check(self) -> None:
        query = cfxql.parse(self.query)
        if query.picks:
            raise ParameterError("A test of the shape cannot have GET.")
        try:
            self.holds(0, pl.DataFrame())
        except MissingColumnError as error:
            raise ParameterError(f"A shape has no {error.column!r}.{suggest(error.column, _SHAPE)}") from None
        names = set(query.columns())
        self.counts_rows, self.counts_columns = "num_rows" in names, bool(names - {"num_rows"})

    def holds(self, rows: int, columns: pl.DataFrame) -> bool:
        shape = pl.DataFrame([(rows, columns.width, ",".join(columns.columns))], list(_SHAPE), orient="row")
        return bool(cfxql.Scope(shape, dt.datetime.now(dt.UTC)).matches(cfxql.parse(self.query))[0])


class EndIf(Closer, name="exec:end-if"):
    """End the steps of `exec:if-condition` or `exec:if-shape`. The rows that the condition was given go on."""

    example = IfCondition.example


class Bound(NamedTuple):
    operator: str
    number: int


def _bounds(value: Any) -> list[Bound]:
    """Pipeline text gives pairs of an operator and a value."""
    if not isinstance(value, list):
        found = re.fullmatch(r"\s*(!=|[<>]?=?)\s*(.*)", str(value), re.DOTALL)
        assert found
        value = [({"": "=", "!=": "not ="}.get(found[1], found[1]), found[2])]
    if not all(test in _OPERATORS and re.fullmatch(r"\s*[0-9]{1,18}\s*", str(number)) for test, number in value):
        raise ValueError("it must be compared with a whole number, as in = 0 or > 100")
    return [Bound(test, int(number)) for test, number in value]


tested = PlainValidator(_bounds)
"""Marks a parameter that pipeline text writes with any comparison."""


class Counting(ShapeTest):
    row_count: Annotated[list[Bound], tested] | None = None
    column_count: Annotated[list[Bound], tested] | None = None
    """Write each with `=`, `>` or another comparison; in Python, as `0` or `'> 100'`. All the tests must hold."""

    def check(self) -> None:
        self.counts_rows, self.counts_columns = bool(self.row_count), bool(self.column_count)
        if not (self.row_count or self.column_count):
            raise ParameterError(f"{self.text_name} needs row_count or column_count.")

    def _tests(self, rows: int, columns: pl.DataFrame) -> Iterator[bool]:
        for bounds, count in ((self.row_count, rows), (self.column_count, columns.width)):
            yield from (_OPERATORS[test](count, number) for test, number in bounds or [])

    def holds(self, rows: int, columns: pl.DataFrame) -> bool:
        return all(self._tests(rows, columns))

    def goes_on(self, rows: int, columns: pl.DataFrame) -> bool:
        return not self.holds(rows, columns)


class SkipBlockIfShape(Counting, name="dm:skip-block-if-shape"):
    """If the table has this shape, the rest of the block, or of this turn of its loop, has no effect."""

    example = "@dm:skip-block-if-shape  row_count > 1000\n--> @files:savefile  filename = 'few.csv'"


class SkipPipelineIfShape(Counting, name="dm:skip-pipeline-if-shape"):
    """If the table has this shape, the rest of the pipeline has no effect. A pipeline that called this one goes on."""

    example = "@dm:skip-pipeline-if-shape  column_count = 0\n--> @files:savefile  filename = 'copy.csv'"


class FailIfShape(Counting, name="dm:fail-if-shape"):
    """If the table has this shape, fail the job, which then publishes nothing."""

    example = "@dm:fail-if-shape  row_count > 1000"

    def goes_on(self, rows: int, columns: pl.DataFrame) -> bool:
        if self.holds(rows, columns):
            raise ColumnError(f"The table has this shape: row_count = {rows}, column_count = {columns.width}.")
        return True


class ForLoop(Control, name="exec:for-loop"):
    """Run the steps up to `exec:end-loop` on each chunk of rows. `{{row.column}}` is a value of its first row.

    The loop starts a new job, unless its rows come straight from a small file or stored dataset.
    """

    closer = "exec:end-loop"
    example = (
        f"{_ALL}--> @files:loadfile  filename = 'hosts.csv'\n--> @exec:for-loop  num_rows = 1\n"
        "--> @dm:recall  name = 'temp-all'\n--> *dm:filter  host = '{{row.host}}' GET host, status\n"
        f"--> @dm:tail  n = 1\n--> {_APPEND}\n--> @exec:end-loop\n--> @dm:recall  name = 'temp-parts'"
    )

    num_rows: Annotated[int, Field(ge=1)] = 1


class EndLoop(Closer, name="exec:end-loop"):
    """End the steps of `exec:for-loop`. The rows that the loop was given go on."""

    example = ForLoop.example


class DefineFunction(Control, name="exec:define-function"):
    """Name the steps up to `exec:end-function`. They run only when they are called, from anywhere in the file."""

    closer = "exec:end-function"
    example = (
        "@exec:define-function  name = 'errors'\n--> *dm:filter  status >= 500 GET host, status\n"
        "--> @exec:end-function\n--> @exec:call-function  name = 'errors'"
    )

    name: Text


class EndFunction(Closer, name="exec:end-function"):
    """End the steps of `exec:define-function`."""

    example = DefineFunction.example


class CallFunction(Control, name="exec:call-function"):
    """Put the rows through a function's steps."""

    example = DefineFunction.example

    name: Text


class RunPipeline(Control, name="exec:run-pipeline"):
    """Put the rows through another pipeline, which shares this one's variables and datasets. Its last rows go on."""

    example = "@exec:run-pipeline  name = 'errors'"

    name: Text
    """A file's path or URL, with or without `.rda`. A path is taken from the folder of the calling file."""


class GetInput(Control, name="exec:get-input"):
    """Replace the rows with those that this pipeline or function was called with, if any."""

    example = (
        "@exec:define-function  name = 'count'\n--> @dm:groupby  columns = 'host'\n--> @dm:save  name = 'temp-counts'\n"
        "--> @exec:get-input\n--> @exec:end-function\n--> @exec:call-function  name = 'count'"
    )
