"""One application of a bot, as its workers see it: its label, its counters, and what becomes of bad rows."""

import datetime as dt
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, SupportsInt

import polars as pl
from apache_beam.metrics import Metrics

from beam_rda.core.batch import order_columns, user_columns
from beam_rda.core.run import Run
from beam_rda.core.storage import line_at
from beam_rda.core.workers import provide
from beam_rda.errors import RdaError, RowError
from beam_rda.values import hidden
from beam_rda.values.python import records_of

NAMESPACE = "beam_rda/"
REJECTS = "rejects"
_DIVERT = "To set such rows aside and go on, run with --rejects PATH, or use with_exception_handling() in Python."


@dataclass(frozen=True)
class Step:
    label: str
    number: int
    run_id: str
    started: dt.datetime
    batch_bytes: int
    bounded: bool
    diverts: bool
    secrets: Mapping[str, str]

    @classmethod
    def of(cls, run: Run, label: str, bounded: bool = True, diverts: bool = False) -> "Step":
        number = run.earlier_steps + len(run.labels)
        return cls(label, number, run.id, run.now, run.batch_bytes, bounded, diverts, run.workers.secrets)

    @property
    def now(self) -> dt.datetime:
        return self.started if self.bounded else dt.datetime.now(dt.UTC)

    @property
    def local_run(self) -> Run | None:
        return Run.here(self.run_id)

    def count(self, **amounts: SupportsInt) -> None:
        for name, amount in amounts.items():
            if amount:
                Metrics.counter(NAMESPACE + self.label, name.rstrip("_")).inc(int(amount))

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Name this step in the errors that it raises."""
        if (run := self.local_run) and (run.stopped or (run.failure and run.in_process and run.staged is not None)):
            raise RdaError("The run was stopped.")
        try:
            provide(self.secrets)
            yield
        except RdaError as error:
            if not str(error).startswith("Step "):
                error.args = (f"Step {self.label}: {error}",)
            if run and not run.failure:  # under a launcher, the other threads now give up
                run.failure = error
            raise

    def reject(self, bad: pl.DataFrame, given: pl.DataFrame | None, action: str | None = None) -> list[dict[str, Any]]:
        """The rejects for these flagged rows, or else the error for the first. `given` is the step's input."""
        if action == "fail" or not self.diverts:
            [first] = self._described(bad.head(1))
            place = f"{first['source']}:{first['line']}: " if first["source"] else ""
            column = f"column {first['column']!r}: " if first["column"] else ""
            advice = "The step has action = 'fail'." if action == "fail" else _DIVERT
            raise RowError(f"{place}{column}{first['reason']}.\n{advice}")
        self.count(rejected=bad.height)
        if given is None:
            texts = bad.get_column(hidden.RECORD, default=pl.Series([None] * bad.height))
            rows = [
                row if text is None else {"raw": text}
                for row, text in zip(records_of(user_columns(bad)), texts, strict=True)
            ]
        else:
            key = order_columns(given)
            originals = bad.select(key).join(given.unique(key), key, "left", nulls_equal=True, maintain_order="left")
            rows = records_of(user_columns(originals))
        return [reject | {"row": row} for reject, row in zip(self._described(bad), rows, strict=True)]

    def _described(self, bad: pl.DataFrame) -> Iterator[dict[str, Any]]:
        names = (hidden.SOURCE, hidden.OFFSET, hidden.LINE, hidden.ERROR_COLUMN, hidden.ERROR)
        columns = (bad[name].to_list() if name in bad.columns else [None] * bad.height for name in names)
        for source, offset, line, column, reason in zip(*columns, strict=True):
            line = line_at(source, offset, self.run_id) if source and line is None else line
            yield {"step": self.label, "source": source, "line": line, "column": column, "reason": reason}
