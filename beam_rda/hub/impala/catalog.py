"""What Impala says of a table, and making one."""

import hashlib
import re
import secrets
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from beam_rda.errors import ColumnError, DatabaseError
from beam_rda.hub.impala import sql
from beam_rda.hub.impala.keys import Key
from beam_rda.hub.impala.session import Row, Session
from beam_rda.hub.lake import Layout

_ID = "beam_rda.id"


@dataclass(frozen=True)
class Table:
    name: str
    """As SQL has it."""
    columns: dict[str, str]
    """The names and types of those that are stored in its files."""
    partitioning: dict[str, str]
    details: str
    """The rest of its description, with a line for each fact."""

    @classmethod
    def described(cls, name: str, rows: list[Row]) -> "Table":
        """From the result of DESCRIBE FORMATTED."""
        cells = [[(cell or "").strip() for cell in row] for row in rows]
        firsts = [row[0].lower() for row in cells]
        end = firsts.index("# detailed table information")
        middle = firsts.index("# partition information") if "# partition information" in firsts else end
        columns, partitioning = (
            {row[0].lower(): row[1].lower() for row in some if row[0] and row[0][0] != "#"}
            for some in (cells[:middle], cells[middle:end])
        )
        stored = {column: kind for column, kind in columns.items() if column not in partitioning}
        return cls(name, stored, partitioning, "\n".join(" ".join(row).strip() for row in cells[end:]))

    @cached_property
    def keys(self) -> list[Key]:
        return [Key.named(name, kind, self.columns) for name, kind in self.partitioning.items()]

    @cached_property
    def types(self) -> dict[str, str]:
        """Of the columns that its users see."""
        every = self.columns | {key.name: self.partitioning[key.name] for key in self.keys if not key.is_derived}
        return {name: kind for name, kind in every.items() if sql.dtype_of(kind)}

    @cached_property
    def layout(self) -> Layout:
        schema = pl.Schema({name: sql.dtype_of(kind) or pl.String() for name, kind in self.types.items()})
        required = frozenset(key.name for key in self.keys if not key.is_derived)
        return Layout(schema, tuple(key.part for key in self.keys), required)

    def fact(self, label: str) -> str:
        """`label` is a pattern."""
        found = re.search(rf"^(?:{label}):? (.*)", self.details, re.MULTILINE | re.IGNORECASE)
        return found[1] if found else ""

    def setting(self, name: str) -> str:
        found = re.search(rf"(?<![\w.]){re.escape(name)}[ =](\w+)", self.details)
        return found[1].lower() if found else ""

    @property
    def id(self) -> str:
        """Tells it from an earlier table of its name. It is empty until the first load."""
        return self.setting(_ID)

    def require_plain_parquet(self) -> None:
        """Only such a table takes a file as it is."""
        if "parquet" not in self.fact("inputformat") or self.setting("transactional") == "true":
            raise DatabaseError(f"{self.name} must be a Parquet table that is neither transactional nor Iceberg.")
        if odd := self.columns.keys() - self.types.keys():
            raise DatabaseError(f"{self.name}: the column {min(odd)!r} is of a type that cannot be loaded from text.")

    def require_its_own_files(self) -> None:
        if "EXTERNAL" in self.fact("(?:table )?type") and self.setting("external.table.purge") != "true":
            raise DatabaseError(
                f"{self.name} is external, so Impala would not delete its files. If it may, run: "
                f"ALTER TABLE {self.name} SET TBLPROPERTIES ('external.table.purge'='true')"
            )


def describe(impala: Session, table: str) -> Table | None:
    name = sql.name(impala.database, table.lower())
    try:
        return Table.described(name, impala.rows(f"DESCRIBE FORMATTED {name}"))
    except DatabaseError:
        if table.lower() not in impala.tables():
            return None
    return Table.described(name, impala.rows(f"DESCRIBE FORMATTED {name}"))  # it may just have been made


def existing(impala: Session, table: str) -> Table:
    if found := describe(impala, table):
        return found
    raise DatabaseError(f"There is no table {table!r}.")


def definitions(types: dict[str, str]) -> str:
    return f"({', '.join(f'{sql.name(name)} {kind.upper()}' for name, kind in types.items())})"


def made_to_hold(impala: Session, name: str, layout: Layout) -> Table:
    """The table, made or widened if need be. Another run may be doing the same."""
    wanted = {column: sql.type_of(dtype) for column, dtype in layout.schema.items()}
    table = describe(impala, name) or _create(impala, name, layout, wanted)
    table.require_plain_parquet()
    if not table.id:  # two runs that both come first must choose the same
        chosen = hashlib.sha256(table.fact("created? ?time").encode()).hexdigest()[:16]
        impala.run(f"ALTER TABLE {table.name} SET TBLPROPERTIES ('{_ID}'='{chosen}')")
        table = existing(impala, name)
    while new := {column: kind for column, kind in wanted.items() if column not in table.types}:
        before = table.columns
        try:
            impala.run(f"ALTER TABLE {table.name} ADD COLUMNS {definitions(new)}")
        except DatabaseError:
            if existing(impala, name).columns == before:
                raise
        table = existing(impala, name)
    if layout.parts != table.layout.parts or any(table.layout.schema[c] != t for c, t in layout.schema.items()):
        raise DatabaseError(f"{name}: its columns or partitioning changed during this run. Run again.")
    return table


def _create(impala: Session, name: str, layout: Layout, columns: dict[str, str]) -> Table:
    keys = {Key.name_for(part): "string" for part in layout.parts}
    if taken := keys.keys() & columns.keys():
        raise ColumnError(f"The name {min(taken)!r} is needed for partitioning. Give that field another by a mapping.")
    if not impala.has_database():
        impala.run(f"CREATE DATABASE IF NOT EXISTS {sql.name(impala.database)}")
    impala.run(
        f"CREATE TABLE IF NOT EXISTS {sql.name(impala.database, name.lower())} {definitions(columns)} "
        f"{f'PARTITIONED BY {definitions(keys)} ' if keys else ''}STORED AS PARQUET "
        f"TBLPROPERTIES ('transactional'='false', '{_ID}'='{secrets.token_hex(8)}')"
    )
    return existing(impala, name)
