"""Where a topic lies: by destination, pool and topic, or by the name of a repository."""

import re
from typing import Annotated

from beam_rda.archive.catalog import FOLDER, Catalog
from beam_rda.core import manifest, publishing
from beam_rda.core.parameters import Text, checked
from beam_rda.core.run import Rows, Run
from beam_rda.core.sinks import Publisher
from beam_rda.core.storage import absolute, explained, is_web, locate, shown
from beam_rda.errors import FileError, ParameterError, suggest
from beam_rda.files.listing import is_file

REPOSITORIES_VERSION = 1
DEFAULT_POOL = "default"
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,199}")


def _check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise ValueError("it must start with a letter or a digit, and hold only those, '_', '.' and '-'")


def _check_destination(url: str) -> None:
    if url.startswith("ceph_configuration://"):
        raise ValueError("Ceph is reached through its S3 gateway: write s3://BUCKET, and set AWS_ENDPOINT_URL")
    if is_web(url) or not url.strip("/"):
        raise ValueError("it must be a folder, or an s3:// or gs:// URL")


Name = Annotated[str, checked(_check_name)]
Destination = Annotated[str, checked(_check_destination)]
ArchiveName = Annotated[str, checked(lambda text: [*map(_check_name, text.split("/", 1))])]


def catalog_at(destination: str, pool: str, topic: str) -> Catalog:
    return Catalog(f"{absolute(destination).rstrip('/')}/{pool}/{topic}")


def topics(destination: str, pool: str | None = None, topic: str | None = None) -> dict[tuple[str, str], Catalog]:
    """Those that exist, by pool and topic. It is an error if there is none."""
    system, root = locate(absolute(destination).rstrip("/"))

    def folders(path: str) -> list[str]:
        found = system.ls(path, detail=True) if system.isdir(path) else []
        names = (each["name"].rstrip("/").rpartition("/")[2] for each in found if each["type"] == "directory")
        return sorted(filter(_NAME.fullmatch, names))

    with explained(destination, "read"):
        pairs = [(one, other) for one in folders(root) for other in folders(f"{root}/{one}")]
        every = [
            pair
            for pair in pairs
            if is_file(f"{absolute(destination).rstrip('/')}/{'/'.join(pair)}/{FOLDER}/head.json")
        ]
    chosen = [pair for pair in every if pool in (None, pair[0]) and topic in (None, pair[1])]
    if not chosen:
        name = "/".join(filter(None, (pool, topic)))
        problem = f"there is no topic {name!r}" if every else "there is no archive here"
        raise FileError(f"{shown(destination)}: {problem}.{suggest(name, map('/'.join, every))}")
    return {pair: catalog_at(destination, *pair) for pair in chosen}


def in_repository(run: Run, repo: str, archive: str) -> tuple[str, str, str]:
    """The destination, pool and topic."""
    known = (manifest.read_stored(_registry(run), REPOSITORIES_VERSION) or {}).get(
        "repositories", {}
    ) | run.repositories
    if repo not in known:
        raise ParameterError(
            f"There is no repository {repo!r}: make it with dm:create-logarchive-repo.{suggest(repo, known)}", "repo"
        )
    pool, _, topic = archive.rpartition("/")
    return known[repo], pool or DEFAULT_POOL, topic


def _registry(run: Run) -> str:
    return f"{run.workspace}/archives.json"


class CreateLogarchiveRepo(Publisher, name="dm:create-logarchive-repo"):
    """Give an archive's destination a name, which the workspace remembers. Rows pass on."""

    is_sink = False
    may_start = True
    example = "@dm:create-logarchive-repo  repo = 'cold' & destination = '.rda/cold'"

    repo: Text
    destination: Destination
    """A folder, or an `s3://` or `gs://` URL."""

    def look(self, run: Run) -> None:
        if shown(self.destination) != self.destination:
            raise ParameterError("destination is stored, and so cannot hold a password.", "destination")
        run.repositories[self.repo] = absolute(self.destination)

    def build(self, rows: Rows) -> Rows:
        url = _registry(Run.of(rows.batches.pipeline))

        def added(content: bytes | None) -> bytes | None:
            known = (manifest.decode_stored(url, content, REPOSITORIES_VERSION) or {}).get("repositories", {})
            new = known | {self.repo: absolute(self.destination)}
            return None if new == known else manifest.encode_stored({"repositories": new}, REPOSITORIES_VERSION)

        publishing.revise(url, added)
        return self.passed(rows)
