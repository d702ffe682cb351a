"""hub:query and hub:retain, and what they share with hub:write."""

import datetime as dt
from collections.abc import Iterator
from typing import Annotated, Any

import apache_beam as beam

from beam_rda.core import barrier, publishing
from beam_rda.core.batch import Batch, ordered
from beam_rda.core.bot import Bot
from beam_rda.core.parameters import Text, checked
from beam_rda.core.run import Rows, Run
from beam_rda.core.sinks import Publisher
from beam_rda.errors import ParameterError
from beam_rda.hub import retention
from beam_rda.hub.lake import check_name
from beam_rda.hub.profiles import Profile, open_lake
from beam_rda.hub.searching import Searcher
from beam_rda.languages import cfxql


class TableBot(Bot):
    table: Annotated[str, checked(check_name)]
    profile: Profile | None = None
    """A YAML file that says where tables live. By default `$RDA_HUB_PROFILE`, or Iceberg in the workspace."""

    def look(self, run: Run) -> None:
        self.lake = open_lake(self.profile, run.workspace)
        self.lake.prepare(run)
        self.place = f"hub:{self.lake.database}.{self.table}"

    def is_written(self, run: Run) -> bool:
        return self.place in run.targets


class HubQuery(TableBot, name="hub:query"):
    """The rows of a lake table that match a CFXQL query. Partitions and files that cannot match are not read."""

    is_source = True
    prefixes = "#"
    example = "#hub:query  status >= 500 GET time, host, status  with-input  table = 'events'"

    query: Annotated[str, checked(cfxql.parse)] = "*"

    def look(self, run: Run) -> None:
        super().look(run)
        self.searcher = Searcher(self.lake, self.table, self.query, run.now)

    def build(self, rows: Rows) -> Rows:
        pieces = self.lake.pieces(self.searcher.search)
        shares = barrier.dealt("Deal", self.each("List", rows.batches, lambda _: enumerate(pieces or [None])))
        return rows.but(self.each("Read", shares, self._batches), size=len(pieces) * self.step.batch_bytes * 4)

    def _batches(self, numbered: tuple[int, Any]) -> Iterator[Batch]:
        (number, piece), count = numbered, 0
        for frame in () if piece is None else self.searcher.read(piece):
            self.step.count(added=frame.height, out=frame.height)
            yield Batch(ordered(frame, self.step.number, number, count))
            count += frame.height
        self.step.count(pieces_read=piece is not None)
        if number == 0:
            yield barrier.closing_batch(self.step, self.searcher.schema)


class HubRetain(TableBot, Publisher, name="hub:retain"):
    """Drop a lake table's partitions that lie wholly before a time, once every step has succeeded. Rows pass on."""

    may_start = True
    example = "@hub:retain  table = 'events' & keep = '90d'"

    before: Text | None = None
    """A time, such as `2026-01-01`."""
    keep: Text | None = None
    """Or how far back to keep, such as `90d` or `6 months`."""

    def check(self) -> None:
        if (self.before is None) == (self.keep is None):
            raise ParameterError("Give either before or keep.")
        with self.about("before" if self.keep is None else "keep", self.before or self.keep):
            retention.cutoff(self.before, self.keep, dt.datetime.now(dt.UTC))

    def look(self, run: Run) -> None:
        super().look(run)
        if self.lake.layout(self.table):  # an earlier step may be about to make it
            retention.require_time(self.lake, self.table)

    def build(self, rows: Rows) -> Rows:
        if not rows.bounded:
            raise ParameterError("This input never ends. Run hub:retain in a pipeline of its own.")
        if not self.is_written(Run.of(rows.batches.pipeline)):
            self.lake.existing(self.table)
        rows = self.passed(rows)
        wanted = rows.batches | "Unless skipped" >> beam.FlatMap(lambda batch: [True] * (not batch.skipped))
        self.publish(rows, self.place, "delete", wanted, self._drop, True)
        return rows

    def _drop(self, _: list[Any]) -> str:
        with self.step.blamed(), publishing.uninterrupted(self.step):
            retention.require_time(self.lake, self.table)
            dropped = self.lake.drop(self.table, retention.cutoff(self.before, self.keep, self.step.now))
        self.step.count(partitions_dropped=len(dropped), rows_expired=sum(each.rows or 0 for each in dropped))
        return self.place
