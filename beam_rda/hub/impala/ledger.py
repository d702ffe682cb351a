"""The record in HDFS of what a table has taken. Writing its next edition is what commits a load."""

import secrets

import msgspec

from beam_rda.core.loads import Load
from beam_rda.errors import DatabaseError
from beam_rda.hub.impala.hdfs import Hdfs

_VERSION = 1


class Delivery(msgspec.Struct):
    """Parquet files that wait to be moved into the table."""

    load: str
    attempt: str
    partitions: dict[str, list[str | None]]
    """The keys for each folder of files."""


class Edition(msgspec.Struct):
    version: int = _VERSION
    number: int = 0
    loads: list[Load] = []
    ended: dict[str, bool] = {}
    """The latest loads, and whether each was committed or given up."""
    delivery: Delivery | None = None
    """This edition's own. It is completed before the next edition is written."""


class _Versioned(msgspec.Struct):
    version: int


class Ledger:
    def __init__(self, hdfs: Hdfs, folder: str) -> None:
        self.hdfs, self.folder = hdfs, folder

    def latest(self) -> Edition:
        """A slow writer may put back a number that was deleted, but never the highest."""
        names = self._editions()
        while names:
            content = self.hdfs.read(path := f"{self.folder}/{names[-1]}")
            if names[-1:] == (names := self._editions())[-1:]:
                return _decoded(path, content or b"")
        return Edition()

    def offer(self, edition: Edition) -> None:
        """Of those who offer the same number, one succeeds. `latest` tells which."""
        draft, name = f"{self.folder}/{edition.number:012}.{secrets.token_hex(8)}", f"{edition.number:012}.json"
        self.hdfs.write(draft, msgspec.json.encode(edition))
        self.hdfs.rename(draft, f"{self.folder}/{name}")
        *older, newest = self._editions() or [""]
        if newest < name:
            raise DatabaseError(f"{self.folder}: HDFS did not rename the record of the load.")
        for each in older:
            self.hdfs.remove(f"{self.folder}/{each}")
        self.hdfs.remove(draft)

    def _editions(self) -> list[str]:
        return sorted(name for name in self.hdfs.listing(self.folder) if name.endswith(".json"))


def _decoded(path: str, content: bytes) -> Edition:
    try:
        if msgspec.json.decode(content, type=_Versioned).version > _VERSION:
            raise DatabaseError(f"{path} was written by a later release of beam_rda.")
        return msgspec.json.decode(content, type=Edition)
    except msgspec.DecodeError:
        raise DatabaseError(f"{path}, the record of the table's loads, is damaged.") from None
