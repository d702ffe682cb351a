"""Extract, check, diff and load, for one remote system."""

import datetime as dt
import os
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from beam_rda.bots.comparing import Diff
from beam_rda.bots.filters import Filter
from beam_rda.core import publishing
from beam_rda.core.bot import Bot
from beam_rda.core.run import Run
from beam_rda.core.storage import File, explained, is_local, read_bytes, workspace_url
from beam_rda.errors import ColumnError, InventoryError, ParameterError, suggest
from beam_rda.files.formats.base import Options
from beam_rda.files.formats.text import content
from beam_rda.files.listing import find_files, is_file
from beam_rda.files.reading import whole_frames
from beam_rda.files.savefile import SaveFile
from beam_rda.inventory import systems
from beam_rda.inventory.bots import Snapshot, Validate
from beam_rda.inventory.checking import Check
from beam_rda.inventory.extractors import filled
from beam_rda.inventory.folders import ModelFolder, packed
from beam_rda.inventory.loading import Loading
from beam_rda.inventory.models import references
from beam_rda.inventory.target import Loaded, Target
from beam_rda.launch.inventory_sources import bots_of
from beam_rda.launch.plan import Plan
from beam_rda.launch.running import Launch
from beam_rda.values import frames

_CHANGES = dict.fromkeys(("id", "raw", "diff_status", "diff_before"), pl.String())


class Changes(NamedTuple):
    rows: pl.DataFrame
    """`id`, the record's JSON in `raw`, `diff_status` and `diff_before`."""
    kept: list[str]
    """The loaded records that stay as they are, because their rows were rejected."""

    @property
    def counts(self) -> tuple[int, ...]:
        """New, updated and deleted."""
        return tuple(int((self.rows["diff_status"] == status).sum()) for status in ("added", "changed", "removed"))


class Inventory:
    """`system` is a name in `systems/`, a file, or an instance of a BaseRemoteSystem. `models` narrows the work."""

    def __init__(
        self,
        system: Any,
        models: Sequence[str] = (),
        target: str | None = None,
        workspace: str | None = None,
        options: Sequence[str] = (),
    ) -> None:
        self.system = system if isinstance(system, systems.BaseRemoteSystem) else systems.find(str(system))
        self.workspace, self.options, self.models = workspace_url(workspace), options, self.system.all_models()
        self.root = f"{self.workspace}/import/{self.system.name}"
        self.folders = {name: ModelFolder(f"{self.root}/{name}") for name in self.models}
        for name in (name for name in models if name.lower() not in self.models):
            raise ParameterError(f"There is no model {name!r}.{suggest(name, self.models)}")
        self.chosen = [name for name in self.models if not models or name in map(str.lower, models)]
        self.url = target or filled(self.system.target) or os.environ.get("RDA_TARGET")
        if not self.url and not is_local(self.workspace):
            raise ParameterError("Without a local workspace, name the database with --target.")
        self._own_file = None if self.url else Path(self.workspace, "inventory.sqlite")
        self.url = self.url or f"sqlite:///{self._own_file}"

    @contextmanager
    def _turn(self) -> Iterator[str]:
        """Commands on one system take turns. Gives a folder for what passes between the graph and this process."""
        if is_local(self.root):  # snapshots hold secrets as they are
            with explained(self.root, "write"):
                Path(self.root).mkdir(0o700, parents=True, exist_ok=True)
        with publishing.exclusive(f"{self.root}/lock"):
            work = f"{self.root}/.work" + ("" if is_local(self.root) else f"-{secrets.token_hex(8)}")
            publishing.remove(work)
            try:
                yield work
            finally:
                publishing.remove(work)

    def _run(self, steps: Callable[[Run], list[Bot]]) -> dict[str, dict[str, int]]:
        with Launch(Plan([]), self.options, self.workspace) as launch:
            launch.plan = Plan.of(*steps(launch.run))
            return launch.go().counts if launch.plan.steps else {}

    def extract(self) -> dict[str, tuple[int, int]]:
        """For each model, its valid and its rejected rows. If any extractor fails, no snapshot is replaced."""
        known = {name: self.system.extractors.get(name) or self._left_there(name) for name in self.chosen}
        made = {name: kind(self.system) for name, kind in known.items() if kind}
        if not made:
            raise ParameterError(f"{self.system.name} has no extractor for {', '.join(self.chosen)}.")
        with self._turn() as work:
            self._run(
                lambda run: [
                    bot
                    for name, extractor in made.items()
                    for bot in (
                        *bots_of(extractor, name, self.models[name], run),
                        Validate(self.models[name]),
                        _Split(f"{work}/{name}"),
                    )
                ]
            )
            found = {}
            for name in made:
                rejected = _read(f"{work}/{name}.csv.gz", "str").get_column("id", default=pl.Series([])).to_list()
                found[name] = _lines_in(f"{work}/{name}.jsonl.gz"), len(rejected)
                self.folders[name].take(
                    f"{work}/{name}.jsonl.gz", f"{work}/{name}.csv.gz", list(dict.fromkeys(rejected))
                )
        return found

    def _left_there(self, name: str) -> Any:
        """An `import.csv.gz` that something else has put in the model's folder."""
        url = f"{self.folders[name].url}/import.csv.gz"
        return type("Extractor", (systems.BaseExtractor,), {"settings": {"file": url}}) if is_file(url) else None

    def _loaded(self) -> dict[str, Loaded]:
        if self._own_file and not self._own_file.exists():
            with explained(str(self._own_file), "write"):
                self._own_file.touch(0o600)
        with (target := Target(str(self.url), self.system.name)).transaction():
            loaded = {name: each for name, each in target.loaded().items() if name in self.models}
            for name, each in loaded.items():
                self.folders[name].mend(target, name, each)
        return loaded

    def _compared(
        self, work: str, loaded: dict[str, Loaded], check: bool, diff: bool
    ) -> tuple[list[str], dict[str, Changes]]:
        """One graph finds the problems and the changes."""
        fresh = {name: self.folders[name].rejected() for name in self.chosen if is_file(self.folders[name].snapshot)}
        if not fresh:
            raise InventoryError(
                f"Nothing has been extracted from {self.system.name}. Run: etl extract {self.system.name}"
            )
        old = {name: self.folders[name].archived(each) for name, each in loaded.items()}
        sides: dict[str, list[Any]] = {name: [(url, None)] for name, url in old.items()}
        for name, ids in fresh.items():
            sides[name] = [
                (self.folders[name].snapshot, None),
                *([(old[name], None if None in ids else ids)] if ids and name in old else []),
            ]
        steps: list[Bot] = [Check(self.system.name, self.models, sides), SaveFile(f"{work}/problems.parquet")] * check
        for name in fresh if diff else ():
            steps.append(Snapshot(self.folders[name].snapshot, model=self.models[name]))
            steps += [Diff(Snapshot(old[name], model=self.models[name]), ["id"])] if name in old else []
            steps.append(SaveFile(f"{work}/{name}/"))
        try:
            self._run(lambda _: steps)
        except ColumnError:  # a diff cannot be made of repeated ids, and the check says which they are
            if not (problems := self._compared(work, loaded, True, False)[0] if diff else []):
                raise
            raise InventoryError("\n".join(problems)) from None
        changes = {}
        for name, ids in fresh.items() if diff else ():
            rows = frames.conform(_read(f"{work}/{name}/"), _CHANGES).with_columns(
                pl.col("diff_status").fill_null("added")
            )
            stays = (pl.col("diff_status") == "removed") & (
                pl.lit(True) if None in ids else pl.col("id").is_in(ids or [""])
            )
            changes[name] = Changes(rows.filter(~stays), rows.filter(stays)["raw"].to_list())
        return _read(f"{work}/problems.parquet")["raw"].to_list() if check else [], changes

    def check(self) -> list[str]:
        """The problems, a line each."""
        with self._turn() as work:
            return self._compared(work, self._loaded(), True, False)[0]

    def diff(self) -> dict[str, Changes]:
        with self._turn() as work:
            return self._compared(work, self._loaded(), False, True)[1]

    def load(self, dry_run: bool = False, allow_deletes: bool = False) -> dict[str, Changes]:
        """In one transaction. The changes are given back."""
        with self._turn() as work:
            loaded = self._loaded()
            problems, changes = self._compared(work, loaded, True, True)
            if problems:
                raise InventoryError("\n".join([*problems, "Nothing was loaded."]))
            for name, each in () if allow_deletes else changes.items():
                _refuse_a_purge(name, each, loaded.get(name, Loaded("", 0)).records)
            if not dry_run:
                self._apply({name: each for name, each in changes.items() if each.rows.height}, loaded)
        return changes

    def _apply(self, changes: dict[str, Changes], before: dict[str, Loaded]) -> None:
        target, needed, after = Target(str(self.url), self.system.name), set(changes), {}
        for name in reversed(self.models):
            needed |= {*references(self.models[name]).values()} if name in needed else set()
        loaders = {name: self.system.loader_of(name) for name in self.models if name in needed}
        work = {
            name: Loading(target, name, self.models[name], loaders[name], each.rows) for name, each in changes.items()
        }
        with target.transaction(writes=True):
            if {name: each for name, each in target.loaded().items() if name in self.models} != before:
                raise InventoryError(f"Another load of {self.system.name} has come between. Run again.")
            for name, loader in loaders.items():
                target.prepare(name, self.models[name], loader)
            ids = {name: each.put() for name, each in work.items()}
            target.settle()
            for name in reversed(work):
                work[name].purge()
                (new, _, gone), old = changes[name].counts, before.get(name, Loaded("", 0))
                after[name] = Loaded(_snapshot_name(old.snapshot), old.records + new - gone)
                target.note(name, after[name])
        for name, each in changes.items():
            whole = (read_bytes(self.folders[name].snapshot) or b"") + (packed(["", *each.kept]) if each.kept else b"")
            removed = each.rows.filter(pl.col("diff_status") == "removed")["id"]
            self.folders[name].advance(after[name], whole, ids[name], removed, name not in before)


class _Split(Bot):
    """Saves the valid records and the rejected rows, each in a file."""

    is_sink = True

    stem: Any

    def build(self, rows: Any) -> Any:
        valid = rows.batches | "Valid" >> Filter("reason is null GET raw")
        valid | "Snapshot" >> SaveFile(f"{self.stem}.jsonl.gz", "lines", mode="replace")
        invalid = rows.batches | "Invalid" >> Filter("reason is not null GET id, line, reason, record")
        invalid | "Rejects" >> SaveFile(f"{self.stem}.csv.gz", mode="replace")
        return rows


def _read(url: str, types: str | None = None) -> pl.DataFrame:
    schema, every = whole_frames(find_files(url), Options(types=types))
    return pl.concat([pl.DataFrame(schema=schema), *every])


def _lines_in(url: str) -> int:
    with content(File(url)) as stream:
        return sum(data.count(b"\n") for data in iter(lambda: stream.read(1 << 22), b""))


def _snapshot_name(last: str) -> str:
    """Later than the last one's, also within one second."""
    form, now = "import-%Y-%m-%d-%H-%M-%S.jsonl.gz", dt.datetime.now(dt.UTC).replace(tzinfo=None)
    return max(now, dt.datetime.strptime(last, form) + dt.timedelta(seconds=1) if last else now).strftime(form)


def _refuse_a_purge(name: str, changes: Changes, records: int) -> None:
    new, _, gone = changes.counts
    if (gone and gone == records and not new) or (gone > 10 and gone * 5 > records):
        cause = "the extraction is empty, and " * (gone == records and not new)
        raise InventoryError(
            f"{name}: {cause}this would delete {gone:,} of {records:,} records. Nothing was loaded. "
            "If that is right, add --allow-deletes."
        )
