"""Reaching a catalog, and committing to it while others do."""

import io
import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import tenacity
from pyarrow.fs import LocalFileSystem
from pyiceberg import exceptions
from pyiceberg.catalog import Catalog, load_catalog
from pyiceberg.io.pyarrow import PyArrowFile, PyArrowFileIO
from pyiceberg.table import Table, TableProperties
from sqlalchemy import URL

from beam_rda.core import publishing
from beam_rda.errors import DatabaseError, ParameterError, RdaError

T = TypeVar("T")
_SERVICES = ("pyiceberg", "sqlalchemy", "sqlite3", "requests", "thrift", "pyarrow", "psycopg", "polars")
_COMMIT_SECONDS = 120


class _Synced(io.BufferedWriter):
    def close(self) -> None:
        if self.closed:
            return
        try:
            self.flush()
            os.fsync(self.fileno())
        finally:
            super().close()
        for folder in Path(self.name).parents[:-1]:
            with suppress(OSError):  # it may be another's, or on a file system that does not sync folders
                publishing.sync(folder)


class _DurableFile(PyArrowFile):
    def create(self, overwrite: bool = False) -> Any:
        Path(self._path).parent.mkdir(parents=True, exist_ok=True)
        return _Synced(Path(self._path).open("wb" if overwrite else "xb", buffering=0), self._buffer_size)


class DurableIO(PyArrowFileIO):
    """A local file is on the disk once it is closed, so that no commit which outlasts a power cut names a lost file."""

    def new_output(self, location: str) -> PyArrowFile:
        file = super().new_output(location)
        is_local = isinstance(file._filesystem, LocalFileSystem)
        return _DurableFile(location, file._path, file._filesystem) if is_local else file


def in_folder(folder: str) -> dict[str, str]:
    """A plain path, since pyiceberg would cut a file:// URL at a `#` or a `?`."""
    uri = URL.create("sqlite", database=f"{folder}/catalog.db", query={"timeout": "60"})
    return {"type": "sql", "uri": uri.render_as_string(), "warehouse": folder}


def connect(name: str, properties: Mapping[str, str], secrets: Mapping[str, str], folder: str, key: str) -> Catalog:
    """`key` tells apart profiles that were opened at different times."""
    if missing := [variable for variable in secrets.values() if not os.environ.get(variable)]:
        raise ParameterError(f"The profile needs the environment variable {missing[0]}, which is not set.")
    every = {**properties, **{setting: os.environ[variable] for setting, variable in secrets.items()}}
    return _connected(name, json.dumps(every), folder, (key, os.getpid()))


@lru_cache(maxsize=8)
def _connected(name: str, properties: str, folder: str, _: object) -> Catalog:
    with publishing.exclusive(f"{folder}/catalog.db") if folder else nullcontext():  # the first use makes its tables
        return load_catalog(name, **json.loads(properties) | {"py-io-impl": f"{__name__}.{DurableIO.__name__}"})


@contextmanager
def explained(what: str, secrets: Mapping[str, str]) -> Iterator[None]:
    try:
        yield
    except RdaError:
        raise
    except Exception as error:
        if not isinstance(error, OSError) and type(error).__module__.partition(".")[0] not in _SERVICES:
            raise
        cause = str(error).partition("\n")[0] or type(error).__name__
        for secret in filter(None, map(os.environ.get, secrets.values())):
            cause = cause.replace(secret, "***")
        raise DatabaseError(f"{what}: {cause}") from None


def retried(attempt: Callable[[], T]) -> T:
    """Each attempt must look at the table anew, and know its own work: a failure may hide a success."""
    conflicts = (
        exceptions.CommitFailedException,
        exceptions.CommitStateUnknownException,
        exceptions.TableAlreadyExistsError,
        FileNotFoundError,  # another run has expired what this one was reading
    )
    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(conflicts),
        wait=tenacity.wait_random_exponential(0.05, 2),
        stop=lambda state: (state.seconds_since_start or 0) > _COMMIT_SECONDS or _is_missing_still(state),
        reraise=True,
    )(attempt)


def _is_missing_still(state: tenacity.RetryCallState) -> bool:
    return state.attempt_number > 4 and isinstance(state.outcome and state.outcome.exception(), FileNotFoundError)


def without_retries(table: Table) -> Table:
    """pyiceberg's own retry would send stale table properties again, over another run's list of loads."""
    properties = table.metadata.properties | {TableProperties.COMMIT_NUM_RETRIES: "0"}
    table.metadata = table.metadata.model_copy(update={"properties": properties})
    return table


def file_system(files: Any, location: str) -> tuple[Any, str]:
    scheme, host, path = files.parse_location(location, files.properties)
    return files.fs_by_scheme(scheme, host), path
