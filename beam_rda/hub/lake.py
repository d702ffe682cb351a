"""What the hub needs of a place where tables live. Iceberg and Impala each provide it."""

import datetime as dt
import re
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple

import polars as pl
from pydantic import AfterValidator, BaseModel, ConfigDict

from beam_rda.core.loads import Load, overtaken
from beam_rda.core.run import Run
from beam_rda.errors import DatabaseError, suggest
from beam_rda.files import identity
from beam_rda.languages.cfxql import Query


def check_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,99}", name):
        raise ValueError("a name has up to 100 letters, digits and _, and does not start with a digit")
    return name


Name = Annotated[str, AfterValidator(check_name)]
"""Of a table or a database."""
UNITS = {"hour": "1h", "day": "1d", "month": "1mo", "year": "1y"}
"""What time can be partitioned by, and how Polars spells each."""


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)


class Login(Settings):
    """Who may use the web page."""

    token_env: str | None = None
    ldap_url: str | None = None
    ldap_user: str = "{user}"
    """The name to bind as, such as `uid={user},ou=people,dc=example`."""
    ldap_ca_file: str | None = None


class Part(NamedTuple):
    """One level of a table's partitioning: a unit of time, or `identity` for the column's own values."""

    column: str
    by: str = "identity"

    def __str__(self) -> str:
        return self.column if self.by == "identity" else f"{self.by}({self.column})"


@dataclass(frozen=True)
class Layout:
    """A table as its users see it. Columns that a lake derives for partitioning are not among these."""

    schema: pl.Schema
    parts: tuple[Part, ...] = ()
    required: frozenset[str] = frozenset()

    @property
    def time(self) -> str | None:
        """The column that ranges of time and histograms go by."""
        timed = [name for name, dtype in self.schema.items() if dtype in (pl.Datetime, pl.Date)]
        return next((part.column for part in self.parts if part.column in timed), timed[0] if timed else None)


@dataclass(frozen=True)
class Loading:
    """One commit to a table, which may not exist yet."""

    table: str
    id: str
    """Lower-case letters and digits, starting with the run's time. It is new on a rerun, and the same on a retry."""
    loads: list[Load]
    """The identity of the input. It is empty if the input has none."""
    seen: list[Load]
    """What the table held when the rows that it had were left out."""

    def ledger(self, stored: list[Load]) -> list[Load]:
        """What the table holds once this is committed, if it holds `stored` just before."""
        fresh = {load.digest for load in stored} - {load.digest for load in self.seen} - {None}
        if overtaken(self.loads, self.seen, stored, identity.is_same_file) or any(
            load.digest in fresh for load in self.loads
        ):
            raise DatabaseError(
                f"{self.table}: another run has just loaded the same input. Run again to add what is left."
            )
        return identity.together(stored, self.loads)


class Partition(NamedTuple):
    name: str
    end: dt.datetime | None
    """All its rows lie before this. None if it is no range of time, or holds the rows that have no time."""
    rows: int | None
    size: int


@dataclass(frozen=True)
class Search:
    """The rows of a table that meet the query's condition. Its GET is not a lake's concern."""

    table: str
    query: Query
    now: dt.datetime
    columns: list[str]


class Order(NamedTuple):
    """Nulls come last. Ties come in an order that is the same from page to page."""

    column: str
    descending: bool


class Page(NamedTuple):
    rows: pl.DataFrame
    counts: dict[int | None, int]
    """Of all the matching rows, by their time in microseconds since 1970, floor-divided by the width of a bin."""


class Lake(Settings):
    """A profile. It travels in the job graph, and so names its secrets' environment variables and holds none.

    A failure of the service is a DatabaseError.
    """

    kind: Literal["iceberg", "impala"]
    database: Name = "hub"
    expose: list[Name] | None = None
    """The tables that the web page offers. By default all."""
    login: Login = Login()

    def prepare(self, run: Run) -> None:
        """Tell the run what its workers need, and refuse what they cannot reach."""

    def column_for(self, name: str, dtype: pl.DataType) -> tuple[str, pl.DataType]:
        """The name and type of a new column. `dtype` is one that Iceberg has."""
        return name, dtype

    @abstractmethod
    def tables(self) -> list[str]:
        """In alphabetical order."""

    @abstractmethod
    def layout(self, table: str) -> Layout | None:
        """None if there is no such table."""

    def existing(self, table: str) -> Layout:
        if (layout := self.layout(table)) is None:
            raise DatabaseError(f"There is no table {table!r}.{suggest(table, self.tables())}")
        return layout

    @abstractmethod
    def loads(self, table: str) -> list[Load]:
        """The input that the table has taken. Retention does not forget it."""

    @abstractmethod
    def stage(self, loading: Loading, layout: Layout, frame: pl.DataFrame) -> list[Any]:
        """On a worker: write rows where no reader sees them. `frame` has rows, and exactly the layout's schema.

        The layout is the table's with any new columns after its own, or that of a table still to be made.
        """

    @abstractmethod
    def commit(self, loading: Loading, layout: Layout, staged: list[Any]) -> None:
        """Make the table or its new columns, and add the staged rows and `loading.ledger`. A retry adds nothing.

        `staged` may be empty. A retried worker may have staged more than is listed, which must not be added.
        """

    @abstractmethod
    def discard(self, loading: Loading) -> None:
        """Once a run has failed: remove what it staged, unless that was committed after all."""

    @abstractmethod
    def partitions(self, table: str) -> list[Partition]: ...

    @abstractmethod
    def drop(self, table: str, before: dt.datetime) -> list[Partition]:
        """Drop the partitions that end at or before this time, free their space, and say which they were."""

    @abstractmethod
    def pieces(self, search: Search) -> list[Any]:
        """Shares of the work, which can be pickled, without the partitions that cannot match."""

    @abstractmethod
    def read(self, search: Search, piece: Any) -> Iterator[pl.DataFrame]:
        """The matching rows of a piece, in frames of bounded size, with the layout's types."""

    @abstractmethod
    def page(self, search: Search, order: Order | None, start: int, size: int, bin: int, seconds: float) -> Page:
        """`bin` is in microseconds of the layout's time; with no such column all rows count under None.

        Past `seconds`, this and `commonest` raise LimitError.
        """

    @abstractmethod
    def commonest(self, search: Search, most: int, seconds: float) -> pl.DataFrame:
        """The commonest values of the search's one column: `value` and `count`, by falling count, then by value."""

    @abstractmethod
    def span(self, table: str) -> tuple[dt.datetime, dt.datetime] | None:
        """The first and last of the layout's time, in UTC, if the table has any."""
