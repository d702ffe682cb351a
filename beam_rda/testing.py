"""What holds for every bot, as checks that a bot's author can run: `Conformance(MyBot, rows).check()`."""

import json
import random
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import apache_beam as beam
import polars as pl
from apache_beam.internal import pickler
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from beam_rda.bots.edges import ToRows
from beam_rda.core import spill
from beam_rda.core.run import Run
from beam_rda.errors import RdaError
from beam_rda.launch.graph import Steps
from beam_rda.launch.options import Options
from beam_rda.launch.plan import Plan
from beam_rda.launch.running import Launch
from beam_rda.values import frames
from beam_rda.values.python import built_in, frame_of, records_of, to_json

CHECKS = ("is_described", "ignores_batching", "takes_no_rows", "takes_nulls", "runs_on_workers")
"""The methods that `check` calls, for a test of each."""

_SOURCE = "conformance_input"


class _Outcome(NamedTuple):
    columns: list[tuple[str, pl.DataType]]
    rows: list[dict[str, Any]]
    counts: dict[str, dict[str, int]]


@dataclass
class Conformance:
    """Runs a bot's example on the rows, and on others that are made from them. A failed check raises AssertionError.

    Each run has a temporary workspace. Other files that the example names are read and written where it says.
    """

    bot: Any
    rows: Sequence[Mapping[str, Any]]
    """A few that the example takes without a row error. They are read from a JSON Lines file."""
    example: str | None = None
    """Steps of pipeline text. By default the bot's own `example`."""
    params: Mapping[str, object] = field(default_factory=dict)
    values_decide_columns: bool = False
    """So that no rows give other columns."""
    adds_rows: bool = False
    """It gives rows even when it gets none."""
    tells_types_apart: bool = False
    """A null in a column of text gives another result than one in a column of no type."""
    refuses_nulls: str | None = None
    """A regex for the error that rows of nothing but nulls must raise."""
    mixed_rows: int = 60
    """How many more rows are made, each value from any of `rows`."""
    prepare: Callable[[str], object] | None = None
    """Is given the empty workspace before each run."""

    def check(self) -> None:
        for name in CHECKS:
            getattr(self, name)()

    def is_described(self) -> None:
        self._require(self.bot.text_name, "it has no name")
        self._require(self.bot.__doc__, "it has no docstring")
        self._require(self.bot.text_name in self._steps, "it has no example that uses it")

    def ignores_batching(self) -> None:
        """The answer does not depend on batches, workers or where rows wait."""
        chance, names = random.Random(1), dict.fromkeys(name for row in self.rows for name in row)
        mixed = [{name: chance.choice(self.rows).get(name) for name in names} for _ in range(self.mixed_rows)]
        with self._folder() as folder:
            source = _written(folder, [*self.rows, *mixed, *self.rows])
            expected = self._outcome(source, "--direct_num_workers=1")
            self._require(expected.rows, "its example gives no rows, so there is nothing to compare")
            with mock.patch.object(spill, "MEMORY_BYTES", 0):
                found = self._outcome(source, "--direct_num_workers=3", self._small_batches)
        for part, ours, theirs in zip(_Outcome._fields, found, expected, strict=True):
            self._same(ours, theirs, f"its {part} depend on how the input is cut into batches")

    def takes_no_rows(self) -> None:
        """No rows keep their schema."""
        with self._folder() as folder:
            full = self._outcome(_written(folder, self.rows))
            self._table.clear().write_parquet(folder / "none.parquet")
            empty = self._outcome(folder / "none.parquet")
        if self.values_decide_columns:
            self._require(dict(empty.columns).keys() & dict(full.columns), "no rows lose all their columns")
        else:
            self._same(empty.columns, full.columns, "no rows get other columns or types than some do")
        self._same(bool(empty.rows), self.adds_rows, "whether it gives rows when it gets none is not as stated")

    def takes_nulls(self) -> None:
        """Columns of nothing but nulls give the same whether or not they have a type."""
        nulls = self._table.clear(3)
        with self._folder() as folder:
            try:
                untyped = self._outcome(_written(folder, records_of(nulls)))
            except RdaError as error:
                self._require(re.search(self.refuses_nulls or "(?!)", str(error)), f"it fails on nulls: {error}")
                return
            self._require(not self.refuses_nulls, "it takes the nulls that it is said to refuse")
            nulls.write_parquet(folder / "typed.parquet")
            typed = self._outcome(folder / "typed.parquet")
        if not self.tells_types_apart:
            self._same(untyped.rows, typed.rows, "nulls give another result if their column has no type")

    def runs_on_workers(self) -> None:
        """Pickled, it gives the same in an ordinary pipeline whose workers share nothing with it."""
        with self._folder() as folder:
            source = _written(folder, self.rows)
            expected = self._outcome(source).rows
            options = Options([self._workspace(folder), self._small_batches])
            steps = pickler.loads(pickler.dumps(Steps(self._text, self._variables(source))))
            with mock.patch.object(Run, "here", lambda run_id: None), beam.Pipeline(FnApiRunner(), options) as pipeline:
                pipeline | steps | ToRows() | beam.Map(repr) | beam.io.WriteToText(str(folder / "found"))
            found = [line for part in folder.glob("found-*") for line in part.read_text("utf-8").splitlines()]
        self._same(sorted(found), sorted(map(repr, expected)), "it gives other rows on workers")

    @property
    def _text(self) -> str:
        return f"@files:loadfile filename = '${_SOURCE}' --> {self._steps}"

    @property
    def _steps(self) -> str:
        return self.example or self.bot.example

    @property
    def _table(self) -> pl.DataFrame:
        return frames.settled(frame_of([json.loads(_line(row)) for row in self.rows]))

    @property
    def _small_batches(self) -> str:
        """Of two or three rows."""
        return f"--rda_batch_bytes={5 * sum(len(_line(row)) for row in self.rows) // (2 * len(self.rows))}"

    @contextmanager
    def _folder(self) -> Iterator[Path]:
        self._require(self.rows and self._steps, "the checks need some rows, and an example")
        with tempfile.TemporaryDirectory(prefix="beam_rda_") as folder:
            yield Path(folder)

    def _workspace(self, folder: Path) -> str:
        shutil.rmtree(folder / "workspace", ignore_errors=True)
        if self.prepare:
            self.prepare(str(folder / "workspace"))
        return f"--rda_workspace={folder / 'workspace'}"

    def _variables(self, source: Path) -> dict[str, object]:
        return {**self.params, _SOURCE: source}

    def _outcome(self, source: Path, *options: str) -> _Outcome:
        plan = Plan.of(self._text, params=self._variables(source))
        with Launch(plan, [self._workspace(source.parent), *options]) as launch:
            counts = launch.go(show=True).counts
            launch.commit()
            pieces = list(launch.frames())
        self._require(len({(*piece.schema.items(),) for piece in pieces}) == 1, "its batches differ in their columns")
        for label, step in counts.items():
            given = step.get("in", 0) + step.get("added", 0)
            left = sum(step.get(name, 0) for name in ("out", "dropped", "rejected"))
            self._same(left, given, f"the counts of {label} do not add up")
            step.pop("objects", None), step.pop("bytes", None)  # how output is cut into files does depend on batches
        whole = frames.stack(pieces)
        own = {label: step for label, step in counts.items() if "/" not in label}
        return _Outcome([*whole.schema.items()], records_of(whole), own)

    def _require(self, condition: object, problem: str) -> None:
        if not condition:
            raise AssertionError(f"{self.bot.text_name or self.bot.__name__}: {problem}.")

    def _same(self, found: Any, expected: Any, problem: str) -> None:
        """By their text, in which NaN equals itself."""
        if isinstance(found, list) and len(found) == len(expected):
            for ours, theirs in zip(found, expected, strict=True):
                self._same(ours, theirs, problem)
        elif found != expected and repr(found) != repr(expected):
            self._require(False, f"{problem}: {found!r:.500} is not {expected!r:.500}")


def _line(row: Mapping[str, Any]) -> str:
    return f"{to_json(built_in(row))}\n"


def _written(folder: Path, rows: Sequence[Mapping[str, Any]]) -> Path:
    (folder / "rows.jsonl").write_text("".join(map(_line, rows)), "utf-8")
    return folder / "rows.jsonl"
