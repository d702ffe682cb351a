"""The database that is loaded: its tables, and its own record of what each system has loaded."""

import datetime as dt
import decimal
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import orjson

from beam_rda.errors import DatabaseError, import_extra
from beam_rda.inventory.databases import engine_for, explained
from beam_rda.inventory.loaders import BaseLoader
from beam_rda.inventory.models import Model, fields_of

sa = import_extra("sqlalchemy", "etl")

_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
TYPES = {str: sa.Text(), int: sa.BigInteger(), float: sa.Double(), bool: sa.Boolean(), dt.date: sa.Date()}
TYPES |= {dt.datetime: sa.DateTime(timezone=True), decimal.Decimal: sa.Numeric()}
_WORTH_ANALYZING = 10_000
_OURS = sa.MetaData()
LOADS = sa.Table(
    "rda_loads_v1",
    _OURS,
    *(sa.Column(name, sa.String(200), primary_key=True) for name in ("system", "model")),
    sa.Column("snapshot", sa.Text),
    sa.Column("records", sa.BigInteger),
)
MAPPINGS = sa.Table(
    "rda_mappings_v1",
    _OURS,
    *(sa.Column(name, sa.String(500), primary_key=True) for name in ("system", "model", "remote_id")),
    sa.Column("local_id", sa.Text),
    sa.Column("record", sa.Text),
    sqlite_with_rowid=False,
)
"""`record` is null where the record is gone and its row was kept."""


class Loaded(NamedTuple):
    snapshot: str
    """The name of its file in the archive."""
    records: int


class Target:
    def __init__(self, url: str, system: str) -> None:
        self.engine, self.system = engine_for(url), system
        self.connection: Any = None
        self.tables: dict[str, Any] = {}
        self.stored: dict[str, dict[str, Any]] = defaultdict(dict)
        """For each model, the local ids of the records that this load has stored."""
        self._metadata, self._bare, self._copied = sa.MetaData(), list[Any](), Counter[Any]()

    @contextmanager
    def transaction(self, writes: bool = False) -> Iterator[None]:
        """One that writes waits for any other, on any machine."""
        try:
            with explained(self.engine), self.engine.begin() as self.connection:
                if writes and self.engine.dialect.name == "postgresql":
                    self.connection.execute(sa.select(sa.func.pg_advisory_xact_lock(zlib.crc32(b"beam_rda etl"))))
                elif writes and self.engine.dialect.name == "sqlite":
                    self.connection.exec_driver_sql("COMMIT")
                    self.connection.exec_driver_sql("BEGIN IMMEDIATE")
                elif writes:
                    raise DatabaseError("The target is SQLite or PostgreSQL.")
                if writes:
                    _OURS.create_all(self.connection)
                yield
        finally:
            self.engine.dispose()

    def loaded(self) -> dict[str, Loaded]:
        if not sa.inspect(self.connection).has_table(LOADS.name):
            return {}
        return {
            row.model: Loaded(row.snapshot, row.records)
            for row in self.connection.execute(LOADS.select().filter_by(system=self.system))
        }

    def note(self, model: str, loaded: Loaded) -> None:
        self.connection.execute(LOADS.delete().filter_by(system=self.system, model=model))
        self.connection.execute(LOADS.insert().values(system=self.system, model=model, **loaded._asdict()))

    def ours(self, model: str) -> Any:
        return (MAPPINGS.c.system == self.system) & (MAPPINGS.c.model == model)

    def records(self, model: str) -> Iterator[Any]:
        query = sa.select(MAPPINGS.c.remote_id, MAPPINGS.c.local_id, MAPPINGS.c.record)
        query = query.where(self.ours(model), MAPPINGS.c.record.is_not(None)).execution_options(yield_per=50_000)
        return iter(self.connection.execute(query))

    def local_ids(self, model: str, remote: Sequence[str]) -> dict[str, Any]:
        """Integers, if the table's key is one."""
        query, kind = (
            sa.select(MAPPINGS.c.remote_id, MAPPINGS.c.local_id).where(self.ours(model)),
            self.key(model).type.python_type,
        )
        stored = self.stored[model]
        rest = [key for key in remote if key not in stored]
        return {key: stored[key] for key in remote if key in stored} | {
            key: kind(value)
            for at in range(0, len(rest), 10_000)
            for key, value in self.connection.execute(query.where(MAPPINGS.c.remote_id.in_(rest[at : at + 10_000])))
        }

    def key(self, model: str) -> Any:
        [column] = self.tables[model].primary_key
        return column

    def prepare(self, name: str, model: Model, loader: BaseLoader) -> None:
        """Find or make the model's table. Those that it refers to must have been prepared."""
        if loader.table:
            if not sa.inspect(self.connection).has_table(loader.table):
                raise DatabaseError(f"The target has no table {loader.table!r}, which the loader of {name} names.")
            table = self.tables[name] = sa.Table(loader.table, self._metadata, autoload_with=self.connection)
            if len(table.primary_key) != 1 or not {*loader.columns.values()} <= {*table.c.keys()}:
                raise DatabaseError(
                    f"The table {loader.table!r} needs a key of one column, and the columns that its loader names."
                )
            self.key(name).nullable = False  # SQLite does not say so of its own row numbers
            return
        self.tables[name] = table = sa.Table(
            name, self._metadata, sa.Column("id", _ID, primary_key=True), sqlite_autoincrement=True
        )
        lists = []
        for field, facts in list(fields_of(model).items())[1:]:
            if facts.target and facts.is_list:
                ends = (self._link(end, each, "CASCADE") for end, each in (("owner", name), ("member", facts.target)))
                lists.append(sa.Table(f"{name}_{field}", self._metadata, *ends))
                self.tables[f"{name}.{field}"] = lists[-1]
            elif facts.target:  # a row that outlives its record must not keep another from going
                table.append_column(self._link(loader.column(field), facts.target, "SET NULL"))
            else:
                is_json = facts.is_list or facts.kind is dict or hasattr(facts.kind, "model_fields")
                table.append_column(
                    sa.Column(
                        loader.column(field),
                        sa.JSON(none_as_null=True) if is_json else TYPES.get(facts.kind, sa.Text()),
                    )
                )
        for column in ("remote_system", "remote_id"):
            table.append_column(sa.Column(column, sa.Text))
        for each in (table, *lists):
            self._create(each)
        known = {column["name"] for column in sa.inspect(self.connection).get_columns(name)}
        for column in (column for column in table.c if column.name not in known):  # the model has gained a field
            quote, made = (
                self.engine.dialect.identifier_preparer.quote,
                sa.schema.CreateColumn(column).compile(self.engine),
            )
            refers = "".join(
                f" REFERENCES {quote(key.column.table.name)} ON DELETE SET NULL" for key in column.foreign_keys
            )
            self.connection.exec_driver_sql(f"ALTER TABLE {quote(name)} ADD COLUMN {made}{refers}")

    def _create(self, table: Any) -> None:
        """PostgreSQL checks and indexes a whole table far faster than each of its rows, so that waits for `settle`."""
        if self.engine.dialect.name != "postgresql":
            table.create(self.connection, checkfirst=True)
        elif not sa.inspect(self.connection).has_table(table.name):
            self.connection.execute(sa.schema.CreateTable(table, include_foreign_key_constraints=[]))
            self._bare.append(table)

    def settle(self) -> None:
        """Once the rows are in, new tables get their indexes and foreign keys, and the planner its statistics."""
        for table in self._bare:
            for index in table.indexes:
                index.create(self.connection)
            for constraint in table.foreign_key_constraints:
                self.connection.execute(sa.schema.AddConstraint(constraint))
        for name in (name for name, count in self._copied.items() if count >= _WORTH_ANALYZING):
            self.connection.exec_driver_sql(f"ANALYZE {name}")

    def _link(self, name: str, model: str, on_delete: str) -> Any:
        return sa.Column(name, self.key(model).type, sa.ForeignKey(self.key(model), ondelete=on_delete), index=True)

    def insert(self, model: str, columns: Mapping[str, list[Any]], count: int) -> list[Any]:
        """Gives the new rows' keys."""
        table, key, run = self.tables[model], self.key(model), self.connection.execute
        if self.engine.dialect.name == "sqlite" and table.dialect_options["sqlite"]["autoincrement"]:
            last = (
                run(sa.text("SELECT seq FROM sqlite_sequence WHERE name = :name"), {"name": table.name}).scalar() or 0
            )
            ids = list(range(last + 1, last + count + 1))
        elif self.engine.dialect.name == "postgresql" and table.dialect_options["sqlite"]["autoincrement"]:
            sequence = run(sa.select(sa.func.pg_get_serial_sequence(f'"{table.name}"', key.name))).scalar()
            ids = run(
                sa.text("SELECT array_agg(nextval(:name)) FROM generate_series(1, :count)"),
                {"name": sequence, "count": count},
            ).scalar()
        else:
            rows = _rows(columns) or [{}] * count
            return run(table.insert().returning(key, sort_by_parameter_order=True), rows).scalars().all()
        self.append(table, {**columns, key.name: ids})
        return ids

    def append(self, table: Any, columns: Mapping[str, list[Any]]) -> None:
        count = len(next(iter(columns.values())))
        if count and self.engine.dialect.driver != "psycopg":
            self.connection.execute(table.insert(), _rows(columns))
        elif count:
            quote = self.engine.dialect.identifier_preparer.quote
            values = (
                [each if each is None else orjson.dumps(each).decode() for each in some]
                if isinstance(table.c[name].type, sa.JSON)
                else some
                for name, some in columns.items()
            )
            statement = f"COPY {quote(table.name)} ({', '.join(map(quote, columns))}) FROM STDIN"
            with self.connection.connection.cursor() as cursor, cursor.copy(statement) as copy:
                for row in zip(*values, strict=True):
                    copy.write_row(row)
            self._copied[quote(table.name)] += count

    def update(self, model: str, rows: Mapping[Any, dict[str, Any]]) -> None:
        if rows and next(iter(rows.values())):
            statement = self.tables[model].update().where(self.key(model) == sa.bindparam("rda_key"))
            self.connection.execute(statement, [row | {"rda_key": key} for key, row in rows.items()])


def _rows(columns: Mapping[str, list[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
