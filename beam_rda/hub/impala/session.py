"""Running statements over HiveServer2's protocol."""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from beam_rda.errors import DatabaseError, RdaError, import_extra
from beam_rda.hub.impala.cluster import Cluster
from beam_rda.hub.sifting import out_of_time

_LIBRARIES = {"impala", "thrift", "puresasl", "kerberos"}
_OPTIONS = {"ABORT_ON_ERROR": "true", "TIMEZONE": "UTC"}
"""By default Impala skips a file that it cannot read, with only a warning."""
_SILENT_SECONDS = 600
_ROWS_AT_ONCE = 50_000
Row = tuple[Any, ...]

logging.getLogger("thrift").setLevel(logging.CRITICAL)  # it logs a traceback of each failure that it then raises


class Session:
    def __init__(self, cursor: Any, database: str, place: str, seconds: float | None) -> None:
        self.cursor, self.database, self.place = cursor, database, place
        self.seconds, self.started = seconds, time.monotonic()

    def run(self, statement: str) -> None:
        with _explained(self.place):
            self.cursor.execute(statement)
            self.cursor.close_operation()

    def batches(self, query: str) -> Iterator[list[Row]]:
        with _explained(self.place):
            self.cursor.execute_async(query)
            while self.seconds is not None and self.cursor.is_executing():
                self._mind_the_time()
                time.sleep(0.02)
            while rows := self.cursor.fetchmany(_ROWS_AT_ONCE):
                self._mind_the_time()
                yield rows

    def rows(self, query: str) -> list[Row]:
        return [row for batch in self.batches(query) for row in batch]

    def has_database(self) -> bool:
        return self.database in (row[0] for row in self.rows("SHOW DATABASES"))

    def tables(self) -> list[str]:
        """To the protocol the database's name is a pattern."""
        with _explained(self.place):
            self.cursor.get_tables(self.database)
            return sorted(row[2] for row in self.cursor.fetchall() if row[1] == self.database)

    def _mind_the_time(self) -> None:
        if self.seconds is not None and time.monotonic() - self.started > self.seconds:
            self.cursor.cancel_operation()
            raise out_of_time(self.seconds)


@contextmanager
def session(cluster: Cluster, database: str, seconds: float | None = None) -> Iterator[Session]:
    """Past `seconds`, its queries are cancelled."""
    place, password = f"Impala at {cluster.host}:{cluster.port}", cluster.password()
    mechanism = "LDAP" if password else "GSSAPI" if cluster.kerberos and cluster.gssapi() else "NOSASL"
    with ExitStack() as stack:
        with _explained(f"{place}: cannot connect"):
            connection = import_extra("impala.dbapi", "impala").connect(
                cluster.host,
                cluster.port,
                timeout=_SILENT_SECONDS,
                use_ssl=cluster.tls,
                verify_cert=True,
                ca_cert=cluster.ca_file,
                auth_mechanism=mechanism,
                user=cluster.user,
                password=password,
                kerberos_service_name=cluster.kerberos_service,
                retries=1,
            )
            stack.callback(_close, connection)
            cursor = connection.cursor(cluster.user, _OPTIONS, convert_types=False, close_finished_queries=False)
            stack.callback(_close, cursor)
        yield Session(cursor, database.lower(), place, seconds)


def _close(resource: Any) -> None:
    with suppress(DatabaseError), _explained(""):
        resource.close()


@contextmanager
def _explained(place: str) -> Iterator[None]:
    try:
        yield
    except RdaError:
        raise
    except Exception as error:
        if not isinstance(error, OSError | EOFError) and type(error).__module__.partition(".")[0] not in _LIBRARIES:
            raise
        cause = str(getattr(error, "inner", None) or error).strip() or "the connection was closed"
        raise DatabaseError(f"{place}: {cause.splitlines()[0][:500]}") from None
