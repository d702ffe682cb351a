"""A model's folder in the workspace. Its archive and its mappings follow from the database, and are mended from it."""

import hashlib
import io
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

import polars as pl
from isal import igzip

from beam_rda.core import manifest, publishing
from beam_rda.core.storage import explained, read_bytes
from beam_rda.files.listing import is_file
from beam_rda.inventory.target import Loaded, Target

VERSION = 1
_MAPPINGS = {"remote_id": pl.String, "local_id": pl.String}


@dataclass(frozen=True)
class ModelFolder:
    url: str

    @property
    def snapshot(self) -> str:
        return f"{self.url}/import.jsonl.gz"

    @property
    def rejects(self) -> str:
        return f"{self.url}/import.csv.rej.gz"

    def archived(self, loaded: Loaded) -> str:
        return f"{self.url}/archive/{loaded.snapshot}"

    def take(self, snapshot: str, rejects: str, rejected: list[str | None]) -> None:
        """The rejected ids are stored by the snapshot's digest before it moves in, so the two cannot be out of step."""
        entries = {_digest(self.snapshot): self.rejected(), _digest(snapshot): rejected}
        publishing.replace_file(f"{self.url}/.rejected.json", manifest.encode_stored({"ids": entries}, VERSION))
        with explained(self.url, "write"):
            publishing.move(rejects, self.rejects)
            publishing.move(snapshot, self.snapshot)

    def rejected(self) -> list[str | None]:
        """None stands for a row whose id is not known."""
        entries = (manifest.read_stored(f"{self.url}/.rejected.json", VERSION) or {}).get("ids", {})
        return entries.get(_digest(self.snapshot), []) if any(entries.values()) else []

    def mend(self, target: Target, model: str, loaded: Loaded) -> None:
        noted = manifest.read_stored(f"{self.url}/.loaded.json", VERSION) or {}
        if (
            noted.get("snapshot") == loaded.snapshot
            and is_file(self.archived(loaded))
            and is_file(f"{self.url}/mappings.csv")
        ):
            return
        rest, pieces, pairs = target.records(model), [igzip.compress(b"")], [pl.DataFrame(schema=_MAPPINGS)]
        while rows := list(islice(rest, 50_000)):
            pieces.append(packed(row.record for row in rows))
            pairs.append(pl.DataFrame([row[:2] for row in rows], _MAPPINGS, orient="row"))
        self._settle(loaded, b"".join(pieces), pl.concat(pairs))

    def advance(
        self, loaded: Loaded, content: bytes, ids: Mapping[str, Any], removed: pl.Series, is_first: bool
    ) -> None:
        """The same files as `mend` would write, from the changes alone."""
        new = pl.DataFrame([list(ids), [*map(str, ids.values())]], _MAPPINGS, orient="col")
        stored = None if is_first else read_bytes(f"{self.url}/mappings.csv")
        old = pl.read_csv(stored, has_header=False, schema=_MAPPINGS) if stored else new.clear()
        self._settle(
            loaded,
            content,
            pl.concat([old.filter(~pl.col("remote_id").is_in(pl.concat([removed, new["remote_id"]]).implode())), new]),
        )

    def _settle(self, loaded: Loaded, content: bytes, mappings: pl.DataFrame) -> None:
        mappings.sort("remote_id").write_csv(text := io.BytesIO(), include_header=False)
        publishing.replace_file(self.archived(loaded), content)
        publishing.replace_file(f"{self.url}/mappings.csv", text.getvalue())
        publishing.replace_file(
            f"{self.url}/.loaded.json", manifest.encode_stored({"snapshot": loaded.snapshot}, VERSION)
        )


def packed(lines: Iterable[str]) -> bytes:
    """Gzip members can follow one another in one file."""
    return igzip.compress("".join(f"{line}\n" for line in lines).encode())


def _digest(url: str) -> str:
    return hashlib.sha256(read_bytes(url) or b"").hexdigest()
