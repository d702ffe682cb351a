"""ArchiveWrite, and dm:logarchive-save."""

import datetime as dt
import hashlib
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Annotated, Any, Literal

import apache_beam as beam
import polars as pl
from pydantic import Field

from beam_rda.archive import presence
from beam_rda.archive.catalog import Change, Head
from beam_rda.archive.entries import OFFSET, ORIGIN, OWN_COLUMNS, TIME, Entry
from beam_rda.archive.mirror import mirror
from beam_rda.archive.objects import Objects
from beam_rda.archive.places import ArchiveName, Destination, Name, catalog_at, in_repository
from beam_rda.bots.masking import SecretName
from beam_rda.core import barrier, publishing
from beam_rda.core.batch import Batch, order_columns, user_columns
from beam_rda.core.loads import Load
from beam_rda.core.parameters import Column, Columns, Duration, Text, Timezone, lower
from beam_rda.core.run import Rows, Run
from beam_rda.core.storage import locate
from beam_rda.errors import ColumnError, ParameterError
from beam_rda.files.panes import Panes
from beam_rda.files.savefile import Sink
from beam_rda.files.scatter import ready_and_scattered
from beam_rda.languages import times
from beam_rda.languages.cfxql.sieve import FIRST, LAST
from beam_rda.languages.times.epoch import micros
from beam_rda.streams import system
from beam_rda.streams.persistent.stores import opensearch_of
from beam_rda.values import hidden
from beam_rda.values.columns import HIDDEN, get, visible
from beam_rda.values.digests import digest, shares
from beam_rda.values.types import TIMESTAMP

_WINDOW, _PARTITION, _GROUP = (f"{HIDDEN}{name}" for name in ("window", "partition", "group"))
_OBJECT_BATCHES = 8
"""An object holds at most about this many batches' worth of rows."""


class Archiving(Sink):
    timestamp: Column | None = None
    """The column with each event's time. By default, the time of its message, or else of the run."""
    timezone: Timezone = "UTC"
    """For times that name none."""
    fields: Columns | None = None
    """The columns to keep. By default all."""
    window: Duration = dt.timedelta(hours=1)
    """An object holds events of one window."""
    format: Annotated[Literal["parquet", "jsonl", "csv"], lower] = "parquet"
    """Parquet is compressed with zstd, and the others with gzip."""
    batch_size: Annotated[int, Field(gt=0)] | None = None
    """At most so many rows in an object."""
    bloom: Columns | None = None
    """Columns of text or whole numbers that get Bloom filters, so that a search for one value skips most objects."""
    secret_env: SecretName | None = None
    """Encrypt the objects, with the key in this environment variable."""
    mirror: bool = False
    """Copy the catalog's entries to OpenSearch."""

    def place(self, run: Run) -> tuple[str, str, str]:
        raise NotImplementedError

    def check(self) -> None:
        if self.bloom and self.secret_env:
            raise ParameterError("A Bloom filter would give away the values of an encrypted archive.", "bloom")
        if self.window.microseconds:
            raise ParameterError("window must be a whole number of seconds.", "window")

    def look(self, run: Run) -> None:
        self.catalog = catalog_at(*self.place(run))
        run.workers.reach(self.catalog.root)
        locate(self.catalog.root)
        self.objects, self.search = Objects(self.catalog.root, self.secret_env), self.mirror and opensearch_of(run)
        if run.in_process:
            self.objects.key_id()
        if not self.secret_env and self.catalog.look(self._is_encrypted):
            raise ParameterError(
                "This topic is encrypted, so give secret_env. Plain objects need a topic of their own."
            )

    def _is_encrypted(self, head: Head) -> bool:
        """Its latest day tells, since reading every page would cost a long archive too much."""
        latest = sorted(head.pages, key=lambda page: page.last or 0)[-1:]
        return any(entry.key_id for entry in self.catalog.entries(page.name for page in latest))

    def build(self, rows: Rows) -> Rows:
        barrier.require_an_end(rows)
        run, root, rows = Run.of(rows.batches.pipeline), self.catalog.root, self.passed(rows)
        self.writer, self.is_retried = f"{run.id}{self.step.number:04x}", not run.in_process
        given = self.input_of(rows, len(run.targets.setdefault(root, [])))
        loads = given.loads(by_content=True) if rows.bounded else []
        self.origins = {load.url: _origin(load) for load in (*loads, *rows.ranges)}
        self.partitions = {load.url: load.url.rpartition("/")[2] for load in rows.ranges}
        self.inputs, self.has_entered = sorted({load.url for load in (*loads, *given.ranges)}), False
        run.reports.setdefault(system.ARCHIVALS, {})[self.step.label] = {"archive": "/".join(self.place(run)[1:])}
        if not rows.bounded:
            panes = Panes(self.step, given)
            self.publish_panes(root, None, panes.saved(rows.batches, partial(self._save_pane, panes), True))
            return rows
        seen = self.catalog.look(self.catalog.loads)
        saved = given.saved(seen)
        run.saved_to |= given.saved_to(seen)

        def unsaved(batch: Batch) -> Iterator[Batch]:
            left = saved.left(batch.frame)
            self.step.count(already_saved=batch.frame.height - left.height)
            if left.height and not batch.skipped:
                yield Batch(self.on(batch.but(left), self._prepared))

        ready, scattered = ready_and_scattered(rows.but(self.each("Prepare", rows.batches, unsaved)), _WINDOW)
        count = barrier.partition_count(self.step, rows)
        gathered = barrier.shuffle(
            self.step, "By window", scattered.batches, lambda batch: shares(digest(batch.frame, [_WINDOW]), count)
        )
        entries = (
            self.each("Write", ready.batches, self._written),
            self.each("Write gathered", gathered, lambda pair: self._written(pair[1])),
            self.each("Even if none", rows.batches.pipeline | "Once" >> beam.Impulse(), lambda _: [[]]),
        )
        staged = [barrier.unwindowed(each, f"Entries {at}") for at, each in enumerate(entries)] | beam.Flatten()
        seen = [load for load in seen if load.url in self.origins]
        self.publish(Rows(staged), root, "append", staged, partial(self._commit, loads, seen))
        abandon = partial(presence.abandon, self.catalog, self.writer)
        run.leftovers |= {self.writer: abandon} if run.in_process else {}
        run.undo.append(abandon)
        return rows

    def _prepared(self, frame: pl.DataFrame) -> pl.DataFrame:
        """The columns to store, and hidden ones that say where."""
        columns = [get(frame, name) for name in self.fields or visible(frame)]
        if taken := {series.name for series in columns} & {*OWN_COLUMNS}:
            raise ColumnError(f"The archive has a column {min(taken)!r} of its own. Rename yours.")
        for name in self.bloom or []:
            get(pl.DataFrame(columns), name)
        if self.timestamp:
            read = times.read_times(
                get(frame, self.timestamp), ["datetimestr"], self.timezone, times.arrivals(frame, self.step.now)
            )
            time = pl.lit(read.dt.epoch("us"))
        else:
            time = pl.coalesce(*{hidden.EVENT_TIME} & {*frame.columns}, pl.lit(micros(self.step.now), pl.Int64))
            time = pl.when(time > 0).then(time).otherwise(micros(self.step.now))
        time = pl.when(time.is_between(micros(FIRST), micros(LAST))).then(time)
        size, (major, minor, *deeper) = self.window // self.window.resolution, order_columns(frame)
        source = frame.get_column(hidden.SOURCE, default=pl.repeat(None, frame.height, dtype=pl.String, eager=True))
        offset = pl.coalesce(*{hidden.OFFSET} & {*frame.columns}, minor).cast(pl.Int64, wrap_numerical=True)
        origin = _looked_up(source, self.origins)
        if origin.has_nulls():
            origin = origin.fill_null(f"{self.writer[-16:]}." + frame[major].cast(pl.String))
        if deeper:  # several rows may have come of one record
            ordinal = frame.select(pl.int_range(pl.len()).over(pl.lit(origin), offset)).to_series()
            origin = (origin + "." + ordinal.cast(pl.String)).zip_with(ordinal > 0, origin)
        own = frame.with_columns(
            time.cast(TIMESTAMP).alias(TIME),
            origin.alias(ORIGIN),
            offset.alias(OFFSET),
            (time // size * size).alias(_WINDOW),
            _looked_up(source, self.partitions).fill_null("0").alias(_PARTITION),
            source.alias(hidden.SOURCE),
        )
        return pl.DataFrame(
            [*columns, *own.select(*OWN_COLUMNS, _WINDOW, _PARTITION, hidden.SOURCE, *order_columns(frame))]
        )

    def _written(self, batch: Batch) -> Iterator[list[Entry]]:
        if not self.has_entered:
            with publishing.uninterrupted(self.step):
                presence.enter(self.catalog, "writers", self.writer, inputs=self.inputs)
            self.has_entered = True
        frame, entries = batch.frame, []
        most = self.batch_size or frame.height * self.step.batch_bytes * _OBJECT_BATCHES // barrier.size_of(batch) + 1
        is_one = frame[_WINDOW].n_unique() == frame[_PARTITION].n_unique() == 1
        for group in [frame] if is_one else frame.partition_by(_PARTITION, _WINDOW):
            for piece in group.iter_slices(most):
                ends = piece.drop_nulls(hidden.SOURCE).group_by(hidden.SOURCE).agg(a=pl.min(OFFSET), b=pl.max(OFFSET))
                sources = {source: offsets for source, *offsets in ends.iter_rows()}
                where = self.writer, piece[_PARTITION][0], piece[_WINDOW][0], self.format, sources
                with self.step.blamed():
                    entries.append(self.objects.write(user_columns(piece), *where, self.bloom or ()))
        self.step.count(
            archived=frame.height,
            undated=frame[TIME].null_count(),
            objects=len(entries),
            bytes=sum(each.size for each in entries),
        )
        yield entries

    def _save_pane(self, panes: Panes, batch: Batch, pane: int) -> str:
        seen = self.catalog.look(self.catalog.loads)
        fresh, loads = panes.fresh(batch, pane, seen)
        if fresh.frame.height:
            self._commit(loads, seen, list(self._written(Batch(self.on(fresh, self._prepared)))))
        return self.catalog.root

    def _commit(self, loads: list[Load], seen: list[Load], staged: list[list[Entry]]) -> str:
        entries = sorted((entry for some in staged for entry in some), key=self._in_order)
        catalog, run = self.catalog, self.step.local_run
        with self.step.blamed(), publishing.uninterrupted(self.step):
            dead = presence.superseded(catalog, self.writer, self.inputs)
            if entries or dead or set(loads) - set(seen) or catalog.head() is None:
                catalog.commit(Change(self.writer, entries, (), loads, seen, dead, mirrored=bool(self.search)))
            if run:
                run.leftovers.pop(self.writer, None)
            finished = [*dead, *[self.writer] * self.step.bounded]
            presence.sweep(catalog, finished if self.is_retried else dead)
            for name in finished:
                presence.leave(catalog, "writers", name)
            if self.search and entries:
                mirror(self.search, catalog, entries)
        return catalog.root

    def _in_order(self, entry: Entry) -> Any:
        """The catalog keeps the order of the input, window by window."""
        return min(
            ((self._ranks.get(source, 0), offsets[0]) for source, offsets in entry.sources.items()),
            default=(0, entry.first or 0),
        )

    @cached_property
    def _ranks(self) -> dict[str, int]:
        return {source: at for at, source in enumerate(self.origins)}


def _origin(load: Load) -> str:
    return hashlib.sha256(f"{load.url}\n{load.digest or load.head}".encode()).hexdigest()[:16]


def _looked_up(sources: pl.Series, known: dict[str, str]) -> pl.Series:
    if sources.has_nulls() or sources.min() != sources.max():
        return (
            sources.replace_strict(known, default=None, return_dtype=pl.String)
            if known
            else sources.clear(len(sources))
        )
    return pl.repeat(known.get(sources[0]), len(sources), dtype=pl.String, eager=True)


class ArchiveWrite(Archiving):
    """Keep rows in an archive, by the window of their time. The same input again adds nothing. Rows pass on."""

    destination: Destination
    """A folder, or an `s3://` or `gs://` URL."""
    pool: Name
    topic: Name

    def place(self, run: Run) -> tuple[str, str, str]:
        return self.destination, self.pool, self.topic


class LogarchiveSave(Archiving, name="dm:logarchive-save"):
    """Keep rows in an archive, by the window of their time. The same input again adds nothing. Rows pass on."""

    example = (
        "@dm:create-logarchive-repo  repo = 'cold' & destination = '.rda/cold'\n"
        "--> @dm:logarchive-save  repo = 'cold' & archive = 'web' & timestamp = 'time'"
    )

    repo: Text
    archive: ArchiveName
    """`topic`, in the pool `default`, or `pool/topic`."""

    def place(self, run: Run) -> tuple[str, str, str]:
        return in_repository(run, self.repo, self.archive)
