"""A scratch folder in which a pipeline can run without touching anything real.

Datasets and streams work as always, in a workspace of their own. Every other source and sink has a stand-in: a subclass
that is registered under the bot's name while a case runs, so that loops and called pipelines get it too.
"""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any, ClassVar
from unittest import mock

from beam_rda.bots.dictionaries import DictionaryBot
from beam_rda.bots.edges import Table
from beam_rda.bots.rows import Empty
from beam_rda.cases.reading import Case, Rows
from beam_rda.core import registry
from beam_rda.core.bot import Bot
from beam_rda.core.run import Run
from beam_rda.core.storage import absolute
from beam_rda.errors import ParameterError
from beam_rda.files import store
from beam_rda.files.datasets import Concat, Recall, Save
from beam_rda.files.listing import list_files
from beam_rda.files.loadfile import LoadFile
from beam_rda.files.savefile import SaveFile
from beam_rda.launch.control import TimedLoop
from beam_rda.launch.plan import Plan
from beam_rda.launch.running import Launch
from beam_rda.streams import connecting
from beam_rda.streams.persistent import stores
from beam_rda.streams.persistent.bots import QueryPersistentStream
from beam_rda.streams.reading import NO_GROUP, ReadStream
from beam_rda.streams.writing import WriteStream
from beam_rda.values.python import to_json

_NAMING = ("filename", "name", "names", "archive", "table")
"""The parameters by which a case knows a source or a sink."""


class Sandbox:
    open: ClassVar["Sandbox"]
    """Stand-ins find the sandbox here, since all that they hold goes into the job's graph."""

    def __init__(self, case: Case, folder: str) -> None:
        self.case, self.folder, self.workspace = case, folder, f"{folder}/workspace"
        self.given, self.first = dict(case.inputs), case.input
        """`first` waits for the first source."""
        self.asked: set[str] = set()
        self.readers: dict[str, Bot] = {}
        """For each name that a sink writes to, the source that reads its rows back."""
        self.files: dict[str, Rows] = {}

    def launch(self, plan: Plan) -> Launch:
        return Launch(plan, ["--direct_num_workers=1"], self.workspace)

    def rows_for(self, bot: Bot) -> Rows | None:
        self.asked.add(name := _name_of(bot))
        if self.first:
            self.given[name], self.first = self.first, None
        return self.given.get(name)

    def make_dataset(self, name: str) -> None:
        if store.NAME.fullmatch(name) and name not in store.stored_names(self.workspace):
            with self.launch(Plan.of(Table(_records(self.given[name])), Save(name))) as launch:
                launch.go()

    def mirrored(self, url: str) -> str:
        """The place of a path or URL in the folder. `..` cannot lead out of it."""
        if url.startswith(self.folder):
            return url
        return f"{self.folder}/files{os.path.normpath('/' + absolute(url).lstrip('/'))}" + "/" * url.endswith("/")

    def file_of(self, name: str, rows: Rows, encoding: str) -> str:
        """Text is put under the name's extension, which says its format."""
        ending = "jsonl" if rows.text is None else re.sub(r"\.(gz|zst|bz2|xz)$|\?.*|[^\w.]", "", Path(name).name)
        path = Path(self.folder, f"input-{list(self.given).index(name)}.{ending}")
        lines = (f"{to_json(record)}\n" for record in rows.records)
        path.write_text("".join(lines) if rows.text is None else rows.text, encoding)
        self.files[str(path)] = rows
        return str(path)

    def as_written(self, message: str) -> str:
        """The message with the case's own lines and paths in place of the folder's."""
        for path, rows in self.files.items():
            for found in reversed([*re.finditer(rf"{re.escape(path)}(?::(\d+))?", message)]):
                at = int(found[1] or 1) - 1
                line = rows.lines[at] if at < len(rows.lines) else rows.line + at
                message = f"{message[: found.start()]}{self.case.file}:{line}{message[found.end() :]}"
        return message.replace(f"{self.folder}/files", "").replace(self.workspace, "the case's inputs")


@contextmanager
def sandbox(case: Case) -> Iterator[Sandbox]:
    with ExitStack() as stack:
        box = Sandbox.open = Sandbox(case, os.path.realpath(stack.enter_context(tempfile.TemporaryDirectory())))
        stack.enter_context(mock.patch.dict(os.environ, {connecting.VARIABLE: "", stores.VARIABLE: ""}))
        for real in registry.every():
            if stand_in := _stand_in_for(real):
                registry.register(_subclass(stand_in, real), real.text_name)
                stack.callback(registry.register, real, real.text_name)
        for name, rows in case.inputs.items():
            if rows.text is None:
                box.make_dataset(name)
        yield box


@cache
def _subclass(stand_in: type, real: type) -> type:
    """It gets a name in this module, by which Beam pickles it."""
    name = f"{real.__name__}_{id(real)}"
    return globals().setdefault(
        name, type(real.__name__, (stand_in, real), {"__qualname__": name, "__module__": __name__})
    )


def _stand_in_for(bot: Any) -> type | None:
    own = {
        LoadFile: _FileSource,
        SaveFile: _FileSink,
        Recall: _Recalling,
        Concat: _Stacking,
        DictionaryBot: _LookingUp,
        TimedLoop: _Once,
    }
    if found := next((stand_in for real, stand_in in own.items() if issubclass(bot, real)), None):
        return found
    if issubclass(bot, Save | WriteStream):
        return _Watched
    if bot.is_source and not issubclass(bot, Empty):
        return _Source
    return None if not bot.is_sink else _Passing if bot.may_start else _Sink


def _name_of(bot: Any) -> str:
    return next((str(getattr(bot, each)) for each in _NAMING if each in bot.declared), bot.text_name)


def _records(rows: Rows) -> list[dict[str, Any]]:
    if rows.text is not None:
        raise ParameterError("Only files:loadfile takes the text of a file. Give this step a list of rows.")
    return rows.records


class _FileSource(Bot):
    def look(self: Any, run: Run) -> None:
        box = Sandbox.open
        mirrored = box.mirrored(self.filename)
        is_ours = self.filename in box.readers and self.filename not in box.asked  # written before it is first read
        if is_ours or list_files(mirrored, required=False):
            self.filename = mirrored
        elif rows := box.rows_for(self):
            if rows.text is None:
                vars(self).update(format="jsonl", types=None, encoding="utf-8", multiline=None, skip_rows=None)
            self.filename, self.new_only = box.file_of(self.filename, rows, self.encoding), False
        super().look(run)


class _FileSink(Bot):
    def look(self: Any, run: Run) -> None:
        name, self.filename = self.filename, Sandbox.open.mirrored(self.filename)
        Sandbox.open.readers[name] = LoadFile(self.filename, self.format, sep=self.sep)
        super().look(run)


class _Watched(Bot):
    def look(self: Any, run: Run) -> None:
        reader = Recall(self.name, return_empty=True) if isinstance(self, Save) else ReadStream(self.name, NO_GROUP)
        Sandbox.open.readers[self.name] = reader
        super().look(run)


class _Recalling(Bot):
    def look(self: Any, run: Run) -> None:
        if self.name not in Sandbox.open.readers and Sandbox.open.rows_for(self):
            Sandbox.open.make_dataset(self.name)
        super().look(run)


class _Stacking(Bot):
    def look(self: Any, run: Run) -> None:
        box = Sandbox.open
        if box.first and self.is_source:
            raise ParameterError("This step reads several datasets. Give them by name, in inputs.")
        box.asked.update(name for name in box.given if re.fullmatch(self.names, name))
        super().look(run)


class _LookingUp(Bot):
    def look(self: Any, run: Run) -> None:
        box = Sandbox.open
        if isinstance(name := self.dict, str) and name not in run.datasets:
            box.asked.add(name)
            if rows := box.given.get(name):
                stored = name in store.stored_names(box.workspace)
                self.dict = name if stored else box.file_of(name, rows, "utf-8")
            elif list_files(box.mirrored(name), required=False):
                self.dict = box.mirrored(name)
        super().look(run)


class _Source(Bot):
    def look(self: Any, run: Run) -> None:
        given = Sandbox.open.rows_for(self)
        self.rows = given and _records(given)
        if given is None and not isinstance(self, ReadStream | QueryPersistentStream):
            raise ParameterError(f"A case must give the rows of {_name_of(self)!r}, in input or inputs.")
        if given is None:
            super().look(run)

    def build(self: Any, rows: Any) -> Any:
        if self.rows is None:
            return super().build(rows)
        pipeline = rows.batches.pipeline
        return Run.of(pipeline).rows[pipeline | "Given" >> Table(vars(self).pop("rows"))]


class _Once(Bot):
    def check(self: Any) -> None:
        self.max_iterations = self.max_iterations or 1
        super().check()


class _Passing(Bot):
    """For a sink that needs no rows, such as one that deletes."""

    def look(self, run: Run) -> None:
        pass

    def build(self, rows: Any) -> Any:
        return rows


class _Sink(Bot):
    def look(self: Any, run: Run) -> None:
        readers, name = Sandbox.open.readers, _name_of(self)
        reader: Any = readers.setdefault(name, LoadFile(f"{Sandbox.open.folder}/sink-{len(readers)}/"))
        self.folder = reader.filename

    def build(self: Any, rows: Any) -> Any:
        return Run.of(rows.batches.pipeline).rows[rows.batches | "Instead" >> SaveFile(self.folder, mode="append")]
