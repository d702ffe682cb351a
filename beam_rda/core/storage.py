"""Files at paths and URLs, through fsspec, with errors that name the file and never its credentials."""

import datetime as dt
import hashlib
import os
import re
import tempfile
from bisect import bisect_right, insort
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import fsspec

from beam_rda.errors import FileError, MissingExtraError, RdaError

_STORAGE_LIBRARIES = {
    "aiohttp",
    "botocore",
    "gcsfs",
    "google",
    "requests",
    "igzip_lib",
    "isal",
    "zlib",
    "_lzma",
    "_zstd",
    "backports",
    "compression",
}
_READ_AHEAD = 1 << 20
"""Readers ask for whole batches, so an object store's usual 50 MB would mostly be fetched in vain."""
EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs"}

_AT_ONCE: dict[str | None, dict[str, int]] = {"s3": {"max_concurrency": 1}, "gcs": {"concurrency": 1}}
"""Fetched in ranges, a file that is being replaced could come back half old and half new."""


class File(NamedTuple):
    """A file as it was when listed. A server may not tell its size, or may tell a wrong one."""

    url: str
    size: int | None = None
    modified: dt.datetime | None = None
    start: int = 0
    """How much of its content was read by earlier runs."""
    end: int | None = None
    """Where in its content to stop, if not at its end."""
    partition: tuple[tuple[str, Any], ...] = ()
    """Columns that the folder gives all its rows."""
    columns: tuple[str, ...] = ()
    """The order of all the columns, if there are such."""


def shown(url: str) -> str:
    """The URL as it may appear in a message or a row: without a password or a signed query."""
    if "://" not in url:
        return url
    url = re.sub(r"(?<=://)[^/]*@", "", url)
    return url.partition("?")[0] if is_web(url) else url


def locate(url: str) -> tuple[Any, str]:
    """The file system of a path or URL, and the path within it."""
    try:
        return (fsspec.filesystem("file"), absolute(url).rstrip("/") or "/") if is_local(url) else _remote(url)
    except ImportError as error:
        extra = EXTRAS.get(url.partition("://")[0])
        advice = f"From a checkout of beam_rda, run: pip install '.[{extra}]'" if extra else str(error)
        raise MissingExtraError(f"{shown(url)}: this kind of URL needs another package. {advice}") from error
    except ValueError as error:
        raise FileError(f"{shown(url)}: {error}") from None


def _remote(url: str) -> tuple[Any, str]:
    """Listings are never cached: other workers and other runs write to the same places."""
    return fsspec.url_to_fs(url, **({"use_listings_cache": False} if url.partition("://")[0] in EXTRAS else {}))


@contextmanager
def explained(url: str, doing: str) -> Iterator[None]:
    """Turn a failure of storage into a FileError that names the file and the cause."""
    try:
        yield
    except RdaError:
        raise
    except Exception as error:
        library = type(error).__module__.partition(".")[0]
        if (
            not isinstance(error, OSError | EOFError)
            and library not in _STORAGE_LIBRARIES
            and "os error" not in str(error)
        ):
            raise
        cause = getattr(error, "strerror", None) or getattr(error, "message", None) or str(error)
        if isinstance(error, FileNotFoundError):
            cause = str(
                getattr(error.__cause__, "strerror", None) or getattr(error.__cause__, "message", "no such file")
            )
        if found := re.search(r"([^:]+) \(os error", str(cause)):  # as Polars wraps it
            cause = found[1].strip()
        cause = "the file is cut short" if isinstance(error, EOFError) else str(cause)
        raise FileError(f"{shown(url)}: cannot {doing}: {cause.replace(url, shown(url))}") from None


@contextmanager
def reading(url: str) -> Iterator[BinaryIO]:
    """The bytes of a file as they are stored."""
    system, path = locate(url)
    with explained(url, "read"), ExitStack() as stack:
        size = 0 if is_web(url) else _READ_AHEAD
        file = stack.enter_context(Path(path).open("rb") if is_local(url) else system.open(path, "rb", size))  # noqa: SIM115
        if not is_web(url) and is_transcoded(getattr(file, "details", {})):
            copy = stack.enter_context(tempfile.NamedTemporaryFile())
            system.get_file(path, copy.name, concurrency=1)
            file = stack.enter_context(Path(copy.name).open("rb"))
        yield file


def is_transcoded(facts: Mapping[str, Any]) -> bool:
    """GCS serves such an object decompressed: longer than its listed size, and only whole."""
    return facts.get("contentEncoding") == "gzip"


def is_web(url: str) -> bool:
    return url.startswith(("http://", "https://"))


def is_local(url: str) -> bool:
    return "://" not in url or url.startswith("file://")


def absolute(url: str) -> str:
    """A local path from the root, so that it means the same in a worker. A final slash is kept."""
    return (
        str(Path(url.removeprefix("file://")).expanduser().absolute()) + "/" * url.endswith("/")
        if is_local(url)
        else url
    )


def read_text(url: str) -> str:
    with reading(url) as file:
        try:
            return file.read().decode("utf-8-sig")
        except UnicodeError:
            raise FileError(f"{shown(url)}: the file is not UTF-8 text.") from None


def read_bytes(url: str) -> bytes | None:
    """A small file, in one request, if it exists."""
    system, path = locate(url)
    with explained(url, "read"), suppress(FileNotFoundError, NotADirectoryError):
        return system.cat_file(path, **_AT_ONCE.get(EXTRAS.get(url.partition("://")[0]), {}))
    return None


def sha256_of(url: str) -> str:
    with reading(url) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]


def line_at(url: str, offset: int, run_id: str) -> int:
    """The number of the line that holds this byte. Counting goes on from the nearest place already counted."""
    known = _counted(url, run_id)
    at, line = known[bisect_right(known, (offset, float("inf"))) - 1]
    with reading(url) as file:
        file.seek(at)
        while at < offset and (data := file.read(min(offset - at, 1 << 22))):
            at, line = at + len(data), line + data.count(b"\n")
            insort(known, (at, line))
    return line


@lru_cache(maxsize=64)
def _counted(url: str, run_id: str) -> list[tuple[int, int]]:
    return [(0, 1)]


def workspace_url(given: str | None = None) -> str:
    return absolute(given or os.environ.get("RDA_WORKSPACE") or ".rda").rstrip("/")
