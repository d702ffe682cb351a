"""What each step reads and writes, which says when a step must wait for another, and how pipelines are joined."""

import os
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import NamedTuple

from beam_rda.archive.extracting import Extracting
from beam_rda.archive.writing import Archiving
from beam_rda.bots.rows import Empty
from beam_rda.core.bot import Bot
from beam_rda.core.storage import absolute, is_local
from beam_rda.files.datasets import Concat, Recall, Save
from beam_rda.files.loadfile import LoadFile
from beam_rda.files.savefile import SaveFile
from beam_rda.files.store import NAME
from beam_rda.launch.steps import kind_of, settings_of
from beam_rda.streams.names import is_null
from beam_rda.streams.persistent.bots import QueryPersistentStream
from beam_rda.streams.reading import ReadStream
from beam_rda.streams.writing import WriteStream

DATASET, DATASETS, FILE, STREAM = "dataset", "datasets", "file", "stream"
_OWN = (
    (Save | Recall, DATASET, "name"),
    (Concat, DATASETS, "names"),
    (LoadFile | SaveFile, FILE, "filename"),
    (ReadStream | WriteStream | QueryPersistentStream, STREAM, "name"),
    (Archiving | Extracting, "archive", "archive"),
)


class Place(NamedTuple):
    """The name of `datasets` is a regex. Without a name, it may be any place of its kind."""

    kind: str
    name: str

    def may_hold(self, written: "Place") -> bool:
        """Whether to read here may be to read what is written there."""
        if self.kind != written.kind:
            return False
        if self.kind != FILE:
            return self.name == written.name or not (self.name and written.name)
        ours, theirs = _resolved(self.name), _resolved(written.name)
        root = re.split(r"[*?\[]", ours)[0]
        return (
            f"{theirs}/".startswith(f"{ours}/")
            or fnmatchcase(theirs, f"{ours.replace('**/', '*')}*" if root != ours else "")
            or root.startswith(f"{theirs}/")
            or (root != ours and written.name.endswith("/") and theirs.startswith(root))
        )


def _resolved(name: str) -> str:
    return os.path.realpath(absolute(name)) if is_local(name) else name.rstrip("/")


def _own(bot: Bot) -> list[Place]:
    kind, settings = kind_of(bot), settings_of(bot)
    for owner, place, parameter in _OWN:
        if issubclass(kind, owner):
            name = settings.get(parameter) or ""
            return [] if not isinstance(name, str) or (place == STREAM and is_null(name)) else [Place(place, name)]
    if not (bot.is_source or bot.is_sink) or not bot.text_name or issubclass(kind, Empty):
        return []
    return [Place(bot.text_name.partition(":")[0], str(settings.get("table") or settings.get("name") or ""))]


def written_by(bot: Bot) -> list[Place]:
    return _own(bot) if bot.is_sink else []


def read_by(bot: Bot) -> list[Place]:
    """A dictionary's name may be that of a dataset or of a file."""
    settings = settings_of(bot)
    tables = [name for key in ("dict", "base_dataset", "dataset") if isinstance(name := settings.get(key), str)]
    return [
        *(_own(bot) if bot.is_source or not bot.is_sink else []),
        *(Place(DATASET, name) for name in tables if NAME.fullmatch(name)),
        *(Place(FILE, name) for name in tables),
    ]


def reads_any(bot: Bot, written: Iterable[Place]) -> bool:
    """Datasets do not count, since they are passed on inside a job."""
    reads = [place for place in read_by(bot) if place.kind != DATASET]
    return bool(reads) and any(place.may_hold(other) for other in written for place in reads)


def has_position(bot: Bot) -> bool:
    """Whether it may read only what is new."""
    return issubclass(kind_of(bot), ReadStream) or bool(bot.is_source and settings_of(bot).get("new_only"))
