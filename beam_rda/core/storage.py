"""Files at paths and URLs, through fsspec, with errors that name the file and never its credentials."""

import datetime as dt
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, NamedTuple

import fsspec

from beam_rda.errors import FileError, MissingExtraError, RdaError

_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs"}


class File(NamedTuple):
    """A file as it was when listed. A server may not tell its size, or may tell a wrong one."""

    url: str
    size: int | None = None
    modified: dt.datetime | None = None


def shown(url: str) -> str:
    """The URL as it may appear in a message or a row: without a password or a signed query."""
    if "://" not in url:
        return url
    url = re.sub(r"(?<=://)[^/]*@", "", url)
    return url.partition("?")[0] if url.startswith(("http://", "https://")) else url


def locate(url: str) -> tuple[Any, str]:
    """The file system of a path or URL, and the path within it."""
    try:
        return fsspec.url_to_fs(url)
    except ImportError as error:
        extra = _EXTRAS.get(url.partition("://")[0])
        advice = f"From a checkout of beam_rda, run: pip install '.[{extra}]'" if extra else str(error)
        raise MissingExtraError(f"{shown(url)}: this kind of URL needs another package. {advice}") from error
    except ValueError as error:
        raise FileError(f"{shown(url)}: {error}") from None


@contextmanager
def explained(url: str, doing: str) -> Iterator[None]:
    """Turn a failure of storage into a FileError that names the file and the cause."""
    try:
        yield
    except RdaError:
        raise
    except OSError as error:
        cause = error.strerror or ("no such file" if isinstance(error, FileNotFoundError) else str(error))
        raise FileError(f"{shown(url)}: cannot {doing}: {cause.replace(url, shown(url))}") from None


@contextmanager
def reading(url: str) -> Iterator[BinaryIO]:
    """The bytes of a file as they are stored."""
    system, path = locate(url)
    with explained(url, "read"), system.open(path, "rb") as file:
        yield file
