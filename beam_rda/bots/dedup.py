"""dm:dedup. Only digests are shuffled: the rows wait where they are, and learn which of them lost."""

import secrets
from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal

import apache_beam as beam
import numpy as np
import polars as pl
from apache_beam.transforms import userstate

from beam_rda.bots.dedup_memory import Memory
from beam_rda.core import barrier
from beam_rda.core.barrier import Parcel
from beam_rda.core.batch import Batch, in_order, order_columns
from beam_rda.core.bot import Bot
from beam_rda.core.coders import BatchCoder
from beam_rda.core.parameters import Column, Columns, Duration, lower
from beam_rda.core.run import Rows, Run
from beam_rda.errors import ParameterError, RdaError
from beam_rda.languages.times import timestamps
from beam_rda.values import checksums, hidden
from beam_rda.values.columns import HIDDEN, find, visible
from beam_rda.values.digests import digest, shares, text_digest
from beam_rda.values.repeats import repeats_much

_KEY, _TIME, _BATCH, _ROW = (f"{HIDDEN}{name}" for name in ("key", "time", "batch", "row"))
_RANK = f"{HIDDEN}rank"
_STRETCH = 1 << 20
"""Batches whose places agree but for this many neighbours come back together, and so can share an output file."""
_STATE_KEYS = 256
_DIGEST_SHARE = 4
"""A row's digest is taken to be this many times smaller than the row."""


class Dedup(Bot, name="dm:dedup"):
    """Drop repeats across the whole input, or each window. Nulls equal each other."""

    example = "@dm:dedup  columns = 'host' & keep = 'last'"

    columns: Columns | None = None
    """By default all but `timestamp`. Rows in which all the named columns are null are all kept."""
    keep: Annotated[Literal["first", "last"], lower] = "first"
    within: Duration | None = None
    """Emit a key again once this long has passed since it was last emitted."""
    timestamp: Column | None = None
    """The column that `within` goes by. By default, the rows' event time. Rows with no time are all kept."""

    def check(self) -> None:
        if self.timestamp and not self.within:
            raise ParameterError("timestamp is for within.", "timestamp")
        if self.within and self.keep == "last":
            raise ParameterError("With within, the first row of each period is kept.", "keep")

    def build(self, rows: Rows) -> Rows:
        run, self.memory = Run.of(rows.batches.pipeline), None
        if self.within and rows.incremental and rows.bounded and run.sources:
            run.workers.reach(run.workspace, "The workspace ")
            self.memory = Memory.of(self.step, run.workspace, run.sources, self.within // self.within.resolution)
        marked = self.each("Digest", rows.batches, self._marked)
        if self.within and not rows.bounded:
            return rows.but(self._remembered(rows, marked))
        barrier.require_an_end(rows)
        if not rows.bounded:
            shared = barrier.shuffle(
                self.step, "By digest", marked, lambda batch: shares(batch.frame[_KEY], _STATE_KEYS // 16)
            )
            return rows.but(self.each("Judge", shared, self._judged))
        count = -(-barrier.partition_count(self.step, rows) // _DIGEST_SHARE)
        entries = marked | "Entries" >> beam.Map(_entries)
        partitions = barrier.shuffle(self.step, "By digest", entries, lambda batch: shares(batch.frame[_KEY], count))
        held = self.each("Hold", marked, self._held)
        verdicts = self.each("Judge", partitions, self._losers)
        if self.memory:
            emitted = self.each("Emitted", verdicts, lambda pair: pair[1:] if pair[0] is None else ())
            run.memories.append((barrier.unwindowed(emitted, "All emitted"), self.memory.save))
            verdicts = self.each("Verdicts", verdicts, lambda pair: () if pair[0] is None else [pair])
        both = (held, verdicts) | "With verdicts" >> beam.Flatten()
        return rows.but(self.each("Sift", barrier.group("By batch", both), self._sifted))

    def _remembered(self, rows: Rows, marked: Any) -> Any:
        """State belongs to a window, so the rows leave theirs for the while."""
        pieces = barrier.unwindowed(marked, "Across windows") | "By key" >> beam.FlatMap(_by_key)
        pieces.element_type = beam.typehints.KV[int, Batch]
        kept = pieces | "Remember" >> beam.ParDo(_Remember(self))
        return kept | "Windows again" >> beam.WindowInto(rows.batches.windowing) if rows.windowed else kept

    def _judged(self, numbered: tuple[int, Batch]) -> Iterator[Batch]:
        kept = self._winners(numbered[1].frame)
        self.step.count(out=kept.height)
        yield numbered[1].but(kept.drop(_KEY))

    def _winners(self, frame: pl.DataFrame) -> pl.DataFrame:
        kept = frame.filter(self._wins | pl.col(_KEY).is_null())
        self.step.count(dropped=frame.height - kept.height)
        return kept

    @property
    def _wins(self) -> pl.Expr:
        return pl.col(_KEY).is_first_distinct() if self.keep == "first" else pl.col(_KEY).is_last_distinct()

    def _marked(self, batch: Batch) -> Iterator[Any]:
        frame, rejects = self.sort_out(self.on(batch, self._keys), batch.frame)
        self.step.count(in_=batch.frame.height)
        if not self.within and repeats_much(frame[_KEY]):  # a row that loses in its own batch need not be held
            frame = self._winners(frame)
        yield batch.but(frame, place=secrets.randbits(42) * _STRETCH if batch.place is None else batch.place)
        yield from rejects

    def _keys(self, frame: pl.DataFrame) -> pl.DataFrame:
        """A row that is kept whatever the others are has a null key."""
        names = self.columns or [name for name in visible(frame) if name != self.timestamp]
        is_lasting = self.batch.open or self.memory  # the same for a key whatever the batch's types
        keys = text_digest(checksums.encoded(frame, names)) if is_lasting else digest(frame, names)
        counts = (
            pl.any_horizontal(find(frame.schema, name).values.is_not_null() for name in names)
            if self.columns
            else pl.lit(True)
        )
        if self.timestamp:
            frame, times = timestamps(frame, self.timestamp, self.step.now)
            frame = frame.with_columns(times.dt.epoch("us").alias(_TIME))
        elif self.within:
            if frame.height and hidden.EVENT_TIME not in frame.columns:
                raise ParameterError("These rows have no event time, so within needs timestamp.")
            frame = frame.with_columns(
                frame.get_column(hidden.EVENT_TIME, default=pl.Series(dtype=pl.Int64)).alias(_TIME)
            )
        return frame.with_columns(
            pl.when(counts, pl.col(_TIME).is_not_null() if self.within else True).then(keys).alias(_KEY)
        )

    def _held(self, batch: Batch) -> Iterator[tuple[int, Any]]:
        assert batch.place is not None
        yield (
            batch.place // _STRETCH,
            (batch.place, Parcel.of(self.step, batch.but(batch.frame.drop(_KEY, _TIME, strict=False)))),
        )

    def _losers(self, numbered: tuple[int, Batch]) -> Iterator[tuple[int | None, Any]]:
        """Also, under None, what is to be remembered."""
        entries = numbered[1].frame
        rough = entries.select(pl.col(_KEY).cast(pl.UInt64, wrap_numerical=True)).to_series()
        sorted_keys = np.sort(rough.to_numpy())  # several times faster than hashing them all
        repeated = sorted_keys[1:][sorted_keys[1:] == sorted_keys[:-1]]
        entries = (entries if self.memory else entries.filter(rough.is_in(pl.Series(repeated).implode()))).sort(
            [name for name in entries.columns if name.startswith(_RANK)]
        )
        if self.within:
            entries = entries.sort(_KEY, _TIME, maintain_order=True)
            emitted = self.emitted(entries, self.memory.recall(entries[_KEY]) if self.memory else {})
            losers = entries.filter(~emitted)
            if self.memory:
                yield None, self.memory.entries(*entries.filter(emitted).select(_KEY, _TIME))
        else:
            losers = entries.filter(~self._wins)
        for (place,), rows in losers.select(_BATCH, _ROW).partition_by(_BATCH, as_dict=True).items():
            yield place // _STRETCH, (place, rows[_ROW].to_numpy())

    def emitted(self, entries: pl.DataFrame, last: dict[int, int]) -> pl.Series:
        """Which entries are at least `within` from the last emitted one of their key. `last` is brought up to date."""
        assert self.within
        within, result = self.within // self.within.resolution, []
        for key, time in zip(entries[_KEY].to_list(), entries[_TIME].to_list(), strict=True):
            before = last.get(key)
            result.append(key is None or before is None or abs(time - before) >= within)
            if result[-1] and key is not None and (before is None or time > before):
                last[key] = time
        return pl.Series(result, dtype=pl.Boolean)

    def _sifted(self, pair: tuple[int, Iterable[tuple[int, Any]]]) -> Iterator[Batch]:
        parcels, losers = {}, dict[int, list[Any]]()
        for place, item in pair[1]:
            if isinstance(item, Parcel):
                parcels[place] = item
            else:
                losers.setdefault(place, []).append(item)
        if losers.keys() - parcels.keys():
            raise RdaError("The runner retried one half of a bundle and not the other. Run again.")
        for place in sorted(parcels):
            batch = parcels[place].open(self.step)
            kept = pl.repeat(True, batch.frame.height, eager=True)
            for rows in losers.get(place, []):
                kept.scatter(rows, False)
            self.step.count(dropped=len(kept) - kept.sum(), out=kept.sum())
            yield batch.but(batch.frame.filter(kept))


def _entries(batch: Batch) -> Batch:
    frame = batch.frame.with_row_index(_ROW).with_columns(pl.lit(batch.place, pl.Int64).alias(_BATCH))
    # Under other names, so that the shuffle does not sort all the entries: only the repeats need it.
    order = (pl.col(name).alias(f"{_RANK}{at}") for at, name in enumerate(order_columns(frame)))
    return Batch(frame.select(_KEY, _BATCH, _ROW, *order, *{_TIME} & set(frame.columns)).drop_nulls(_KEY))


def _by_key(batch: Batch) -> Iterator[tuple[int, Batch]]:
    return barrier.pieces(batch, shares(batch.frame[_KEY], _STATE_KEYS))


class _Remember(beam.DoFn):
    """On a stream, each share of the keys has a table of when they were last emitted.

    A key is forgotten after two periods.
    """

    LAST = userstate.ReadModifyWriteStateSpec("last", BatchCoder())

    def __init__(self, bot: Dedup) -> None:
        self.bot = bot

    def process(self, pair: tuple[int, Batch], state: Any = beam.DoFn.StateParam(LAST)) -> Iterator[Batch]:
        assert self.bot.within
        batch, schema = pair[1], {_KEY: pl.UInt128, _TIME: pl.Int64}
        known = (state.read() or Batch(pl.DataFrame(schema=schema))).frame
        frame = batch.frame.sort(_TIME, maintain_order=True)
        last = dict(known.join(frame, _KEY, "semi").iter_rows())
        kept = frame.filter(self.bot.emitted(frame, last))
        known = pl.concat(
            [known.join(frame, _KEY, "anti"), pl.DataFrame([list(last), list(last.values())], schema, orient="col")]
        )
        horizon = 2 * self.bot.within // self.bot.within.resolution
        state.write(Batch(known.filter(pl.col(_TIME) > frame[_TIME].drop_nulls()[0] - horizon) if last else known))
        self.bot.step.count(dropped=frame.height - kept.height, out=kept.height)
        yield batch.but(in_order(kept).drop(_KEY, _TIME))
