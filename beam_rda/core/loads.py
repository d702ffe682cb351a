"""The identity of input that has been taken, by which a rerun is told from new work."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Load:
    """The first `length` bytes of a file's content, after any decompression. Or, with only a `url`, a `load_id`."""

    url: str
    size: int | None = None
    modified: str | None = None
    length: int | None = None
    head: str | None = None
    """SHA-256 of the first line, which finds the loads that a renamed file may be."""
    digest: str | None = None
    """SHA-256 of the `length` bytes."""
    writer: int = 0
    """Which of one pipeline's steps that write to this place took it."""
