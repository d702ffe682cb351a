"""hub:write."""

import re
import secrets
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal

import apache_beam as beam
import polars as pl
from pydantic import PlainValidator

from beam_rda.core import barrier, ordering, parameters, publishing
from beam_rda.core.batch import Batch, merged, order_columns, user_columns
from beam_rda.core.parameters import Timezone, lower
from beam_rda.core.run import Rows, Run
from beam_rda.errors import ParameterError
from beam_rda.files.formats import format_name
from beam_rda.files.panes import Panes
from beam_rda.files.savefile import Sink
from beam_rda.files.scatter import ready_and_scattered
from beam_rda.hub.fitting import Fitting
from beam_rda.hub.lake import UNITS, Layout, Loading, Part
from beam_rda.hub.tables import TableBot
from beam_rda.values.columns import HIDDEN, col, pick, visible
from beam_rda.values.hidden import ERROR

_BATCHES_PER_FILE = 3
_PARTITION = f"{HIDDEN}partition"
_Staged = tuple[Layout | None, list[Any]]


def _parts(value: Any) -> tuple[Part, ...]:
    parts = []
    for text in map(parameters.text, parameters.split(value)):
        found = re.fullmatch(r"(\w+?)s?\s*\((.+)\)", text)
        if found and found[1].lower() not in (*UNITS, "identity"):
            raise ValueError(f"write a column, or one of {', '.join(f'{unit}(column)' for unit in UNITS)}")
        parts.append(Part(found[2].strip(), found[1].lower()) if found else Part(text))
    if len({part.column for part in parts}) < len(parts):
        raise ValueError("it names a column twice")
    return tuple(parts)


def _mapping(value: Any) -> dict[str, str]:
    given = value.items() if isinstance(value, Mapping) else (str(pair).split(":") for pair in parameters.split(value))
    pairs = [[parameters.text(side).strip() for side in pair] for pair in given]
    if not all(len(pair) == 2 and all(pair) for pair in pairs):
        raise ValueError("it must give field:column for each field")
    return dict(map(tuple, pairs))  # type: ignore[arg-type]


class HubWrite(TableBot, Sink, name="hub:write"):
    """Add rows to a lake table in one commit. A missing table is made. The same input again adds nothing.

    Rows pass on.
    """

    example = "@hub:write  table = 'web' & partition_by = 'day(time)'"

    partition_by: Annotated[Any, PlainValidator(_parts)] = None
    """For a new table: `hour(c)`, `day(c)`, `month(c)`, `year(c)` or plain columns."""
    mapping: Annotated[Any, PlainValidator(_mapping)] = None
    """`'field:column,...'`. Other fields go to the column of their name, whatever its letter case."""
    unknown: Annotated[Literal["fail", "add", "ignore"], lower] = "fail"
    """What to do about a field that has no column."""
    timezone: Timezone = "UTC"
    """For times that name none."""

    def look(self, run: Run) -> None:
        super().look(run)
        self.known = self.lake.layout(self.table)
        if self.known and self.partition_by:
            theirs, ours = (", ".join(map(str, parts)) for parts in (self.known.parts, self.partition_by))
            if theirs.casefold() != ours.casefold():
                raise ParameterError(f"{self.table} is partitioned by {theirs or 'nothing'}.", "partition_by")

    def build(self, rows: Rows) -> Rows:
        barrier.require_an_end(rows)
        run = Run.of(rows.batches.pipeline)
        given = self.input_of(rows, sum(mode == "append" for mode, _ in run.targets.get(self.place, [])))
        is_text = any(format_name(file.url) != "parquet" for file in rows.files)
        self.fitting = Fitting(
            self.lake,
            self.table,
            self.known,
            self.partition_by or (),
            self.mapping or {},
            self.unknown,
            self.timezone,
            is_text,
        )
        if not rows.bounded:
            panes = Panes(self.step, given)
            rows = rows.but(self.each("Check", rows.batches, self._checked))
            self.publish_panes(self.place, None, panes.saved(rows.batches, partial(self._save_pane, panes), True))
            return rows
        seen = self.lake.loads(self.table) if self.known else []
        self.saved = given.saved(seen, copies=True)
        run.saved_to |= given.saved_to(seen)
        self.loading = Loading(self.table, f"{run.id}{self.step.number:04x}", given.loads(by_content=True), seen)
        # A followed stream's batches may differ, and new columns must not get their types from whichever comes first.
        may_differ = rows.ranges and run.follows and (self.unknown == "add" or not self.known)
        alike = barrier.settle(self.step, rows) if may_differ else rows
        both = rows.but(self.each("Fit", alike.batches, self._fitted)).batches
        fitted = rows.but(both | "To table" >> beam.Filter(lambda batch: _PARTITION in batch.frame.columns))
        fitted = fitted.but(barrier.unwindowed(fitted.batches, "One window"))
        rows = rows.but(both | "Pass on" >> beam.Filter(lambda batch: _PARTITION not in batch.frame.columns))
        self.publish(fitted, self.place, "append", self._staged(fitted), self._commit)
        discard = partial(self.lake.discard, self.loading)
        run.leftovers |= {self.loading.id: discard} if run.in_process else {}
        run.undo += [] if run.in_process else [discard]
        return rows

    def _staged(self, rows: Rows) -> Any:
        ready, scattered = ready_and_scattered(rows, _PARTITION)
        gathered = ordering.ranges(
            self.step, scattered, lambda batch: pl.DataFrame([batch.frame[_PARTITION], *ordering.order_keys(batch)])
        )
        limit = self.step.batch_bytes * _BATCHES_PER_FILE
        return [
            barrier.untyped(each)
            for each in (
                ready.batches | "Write" >> beam.ParDo(barrier.Bundling(self.step, barrier.size_of, limit, self._stage)),
                self.each("Write gathered", gathered, lambda pair: self._stage([pair[1]])),
                ready.batches.pipeline | "Once" >> beam.Impulse() | "Even if none" >> beam.Map(lambda _: (None, [])),
            )
        ] | beam.Flatten()

    def _sorted_out(self, batch: Batch, new: pl.DataFrame, fitting: Fitting) -> tuple[Batch, Layout, Any, list[Any]]:
        """The batch without the rejects; the table; the new rows in its columns; and the rejects."""
        layout, frame = self.on(batch.but(new), lambda rows: fitting.fitted(rows, self.step.now))
        good, rejects = self.sort_out(frame, new)
        if rejects:
            key = order_columns(new)
            bad = frame.drop_nulls(ERROR).select(key)
            batch = batch.but(batch.frame.join(bad, key, "anti", nulls_equal=True, maintain_order="left"))
        self.step.count(out=batch.frame.height)
        return batch, layout, good, rejects

    def _fitted(self, batch: Batch) -> Iterator[Any]:
        """The batch that passes on, and one for the writers, which has the partition."""
        new = self.saved.left(batch.frame)
        self.step.count(in_=batch.frame.height, already_saved=batch.frame.height - new.height)
        if batch.skipped or not (new.height or (visible(new) and not batch.open)):
            self.step.count(out=batch.frame.height)
            yield batch
            return
        batch, layout, good, rejects = self._sorted_out(batch, new, self.fitting)
        keys = [
            (col(column) if by not in UNITS else col(column).dt.truncate(UNITS[by])).alias(str(at))
            for at, (column, by) in enumerate(layout.parts)
            if by == "identity" or by in UNITS
        ]
        key = pl.struct(keys).hash() if len(keys) > 1 else keys[0] if keys else pl.lit(False)
        yield from (batch, Batch(good.with_columns(key.alias(_PARTITION))), *rejects)

    def _stage(self, batches: list[Batch], *_: Any) -> Iterator[_Staged]:
        frame = user_columns(merged(batches).frame)
        layout = self.fitting.of(frame.schema)
        if self.known and not frame.height:
            return
        yield layout, self.lake.stage(self.loading, layout, frame) if frame.height else []

    def _commit(self, staged: list[_Staged]) -> str:
        layout = max((each for each, _ in staged if each), key=lambda each: len(each.schema), default=self.known)
        items, loading = [item for _, some in staged for item in some], self.loading
        with self.step.blamed(), publishing.uninterrupted(self.step):
            if layout and (items or not self.known or not (self.saved.everything or not loading.loads)):
                self.lake.commit(loading, layout, items)
            if run := self.step.local_run:
                run.leftovers.pop(loading.id, None)
        return self.place

    def _checked(self, batch: Batch) -> Iterator[Any]:
        """A pane's writer has no output for rejects."""
        self.step.count(in_=batch.frame.height)
        if batch.frame.height:
            batch, _, _, rejects = self._sorted_out(batch, batch.frame, self._current())
            yield from (batch, *rejects)

    def _current(self) -> Fitting:
        return replace(self.fitting, known=self.lake.layout(self.table))

    def _save_pane(self, panes: Panes, batch: Batch, pane: int) -> str:
        fitting = self._current()
        seen = self.lake.loads(self.table) if fitting.known else []
        fresh, loads = panes.fresh(batch, pane, seen)
        if fresh.frame.height:
            layout, frame = self.on(fresh, lambda rows: fitting.fitted(rows, self.step.now))
            if ERROR in frame.columns:
                self.step.reject(frame.drop_nulls(ERROR), None, "fail")
            loading = Loading(self.table, f"{self.step.now:%Y%m%d%H%M%S%f}{secrets.token_hex(5)}", loads, seen)
            self.lake.commit(loading, layout, self.lake.stage(loading, layout, pick(frame, layout.schema)))
        return self.place
