"""SQLAlchemy engines, and errors that show neither passwords nor values."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from beam_rda.errors import DatabaseError, import_extra

_DRIVERS = {"postgresql": "psycopg", "mysql": "pymysql", "mariadb": "pymysql", "oracle": "oracledb"}


def engine_for(url: str) -> Any:
    sa = import_extra("sqlalchemy", "etl")
    try:
        parsed = sa.make_url(url.replace("postgres://", "postgresql://", 1))
        driver = _DRIVERS.get(parsed.drivername)
        waiting = {"connect_args": {"timeout": 600}} if parsed.drivername == "sqlite" else {}
        engine = sa.create_engine(
            parsed.set(drivername=f"{parsed.drivername}+{driver}") if driver else parsed,
            hide_parameters=True,
            **waiting,
        )
    except (sa.exc.ArgumentError, ValueError):
        raise DatabaseError(
            "A database's URL looks like postgresql://user:password@host/name, or sqlite:///path."
        ) from None
    except ImportError as error:
        raise DatabaseError(f"This database needs the package {error.name}.") from None
    if engine.dialect.name == "sqlite":

        @sa.event.listens_for(engine, "connect")
        def _connected(connection: Any, _: object) -> None:
            connection.isolation_level = None  # or the driver would leave CREATE TABLE outside the transaction
            connection.execute("PRAGMA foreign_keys = ON")

        sa.event.listen(engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN"))
    return engine


@contextmanager
def explained(engine: Any) -> Iterator[None]:
    """Only the first line of the server's message: the others quote rows."""
    sa = import_extra("sqlalchemy", "etl")
    try:
        yield
    except (sa.exc.SQLAlchemyError, engine.dialect.loaded_dbapi.Error) as error:
        original = getattr(error, "orig", None) or error
        cause = str(original).strip().partition("\n")[0] or type(original).__name__
        if isinstance(original, engine.dialect.loaded_dbapi.DataError):  # whose first line does too
            cause = re.sub(r"""["'].*["']|["'].*""", "...", cause)
        raise DatabaseError(f"{engine.url.set(query={}).render_as_string(hide_password=True)}: {cause}") from None
