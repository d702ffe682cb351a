"""A versioned SQLite file that several processes share."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from beam_rda.core import publishing
from beam_rda.core.storage import explained
from beam_rda.errors import StreamError

_BUSY_SECONDS = 120
_CACHE_KB = 128 << 10
"""Keys that are digests land all over an index, whose pages would be written again and again."""


@contextmanager
def transaction(path: str, schema: str, version: int, writes: bool = False) -> Iterator[sqlite3.Connection]:
    """All of it is on disk when the block ends, or none of it."""
    try:
        with explained(path, "open"):
            if not Path(path).exists():
                _create(path, schema, version)
        with closing(sqlite3.connect(path, _BUSY_SECONDS, isolation_level=None, check_same_thread=False)) as database:
            database.execute("PRAGMA synchronous=FULL")  # some builds do less for a write-ahead log
            database.execute(f"PRAGMA cache_size=-{_CACHE_KB}")
            database.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
            if (found := database.execute("PRAGMA user_version").fetchone()[0]) != version:
                raise StreamError(f"{path}: the file has format version {found}, which needs a later beam_rda.")
            yield database
            database.execute("COMMIT")
    except sqlite3.Error as error:
        raise StreamError(f"{path}: {error}") from None


def _create(path: str, schema: str, version: int) -> None:
    with publishing.exclusive(path):
        if not Path(path).exists():
            Path(staged := publishing.staging_url(path, "new")).unlink(missing_ok=True)
            with closing(sqlite3.connect(staged)) as database:
                database.executescript(
                    f"PRAGMA synchronous=OFF; PRAGMA auto_vacuum=FULL; {schema}; PRAGMA user_version={version};"
                    "PRAGMA journal_mode=WAL"
                )
            publishing.move(staged, path)
