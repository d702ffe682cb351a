"""The three shapes of bot. An author writes what happens to a frame; these classes do the rest."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal

import apache_beam as beam
import polars as pl

from beam_rda.core import barrier, ordering
from beam_rda.core.batch import Batch, Lineage, order_columns, ordered
from beam_rda.core.bot import Bot
from beam_rda.core.parameters import Condition, lower
from beam_rda.core.run import Rows
from beam_rda.errors import ColumnError, ParameterError
from beam_rda.languages import cfxql
from beam_rda.values import frames, hidden
from beam_rda.values.columns import HIDDEN, find
from beam_rda.values.digests import digest, shares

Action = Annotated[Literal["fail", "reject", "tag"], lower]
_POSITION = f"{HIDDEN}position"


class RowBot(Bot):
    """Each row's result depends on that row alone.

    `apply` gets the user's columns and the hidden ones, and keeps the rows in order. It marks a row that it cannot
    process with `flag`.
    """

    multiplies = False
    """One row may become several."""

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        raise NotImplementedError

    def lineage(self, before: Lineage, frame: pl.DataFrame) -> Lineage:
        """The batch's lineage after this bot, which was given `frame`."""
        return before

    def build(self, rows: Rows) -> Rows:
        return rows.but(self.each("Apply", rows.batches, self.process))

    def process(self, element: Batch | barrier.Parcel, side: Any = None) -> Iterator[Any]:
        batch = element if isinstance(element, Batch) else element.open(self.step)
        if batch.skipped and not batch.frame.height and not self.is_sink:
            yield batch
            return
        given, self.side = batch.frame, side
        frame = _with_hidden(self.on(batch, self.changed), given)
        kept = frame.height
        if self.multiplies or frame.height > given.height:
            key = order_columns(given)
            kept = frame.select(pl.any_horizontal(pl.col(key).ne_missing(pl.col(key).shift())).sum()).item()
            frame = frame.with_columns(pl.int_range(pl.len(), dtype=pl.UInt64).alias(f"{hidden.ORDER}{len(key)}"))
        good, rejects = self.sort_out(frame, given)
        self.step.count(in_=given.height, added=frame.height - kept, dropped=given.height - kept, out=good.height)
        lineage = self.lineage(batch.lineage, self.batch.frame)
        batch, self.batch = self.batch, batch.but(given.clear())
        yield batch.but(good, lineage=lineage)
        yield from rejects

    def changed(self, frame: pl.DataFrame) -> pl.DataFrame:
        return self.apply(frame)


class ValueBot(RowBot):
    """A row-wise bot that changes values, and so can be limited to some rows."""

    when: Condition | None = None
    """CFXQL. Other rows pass untouched."""

    def changed(self, frame: pl.DataFrame) -> pl.DataFrame:
        if self.when is None:
            return self.apply(frame)
        scope = cfxql.Scope(frame, self.step.now)
        wanted = scope.matches(cfxql.parse(self.when))
        frame = scope.flag(frame, wanted.is_null()).with_row_index(_POSITION)
        chosen = frame.filter(wanted)
        result, others = _with_hidden(self.apply(chosen), chosen), frame.filter(~wanted.fill_null(False))
        return frames.interleave(result, others, by=_POSITION).drop(_POSITION)


class CheckBot(RowBot):
    """A row-wise bot that flags the rows that fail a test."""

    action: Action | None = None
    """`fail`, `reject`, or `tag`, which keeps the row with the reason in `meta_<bot>_message`. Unstated, a failing
    row is a row error: it fails the job unless there is a rejects output."""

    def take(self, given: Any) -> Rows:
        if self.action == "reject" and not self.step.diverts:
            raise ParameterError("action = 'reject' needs --rejects PATH, or with_exception_handling() in Python.")
        return super().take(given)

    @property
    def message_column(self) -> str:
        return f"meta_{self.text_name.partition(':')[2].replace('-', '_')}_message"

    def changed(self, frame: pl.DataFrame) -> pl.DataFrame:
        frame = super().changed(frame)
        return self.tagged(frame) if self.action == "tag" else frame

    def tagged(self, frame: pl.DataFrame) -> pl.DataFrame:
        message = pl.lit(None, pl.String)
        if hidden.ERROR in frame.columns:
            self.step.count(tagged=frame[hidden.ERROR].count())
            message = pl.concat_str(hidden.ERROR_COLUMN, hidden.ERROR, separator=": ", ignore_nulls=True).replace(
                "", None
            )
        return frame.with_columns(message.alias(self.message_column)).drop(
            hidden.ERROR, hidden.ERROR_COLUMN, strict=False
        )


class KeyedBot(Bot):
    """`apply` gets all the rows of some keys, in order. Rows that it gives keep the hidden columns of one of theirs."""

    def key(self) -> list[str]:
        raise NotImplementedError

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        raise NotImplementedError

    def build(self, rows: Rows) -> Rows:
        barrier.require_an_end(rows)
        count = barrier.partition_count(self.step, rows)

        def partition(batch: Batch) -> pl.Series:
            return self.on(batch, lambda frame: shares(digest(frame, self.key()), count))

        results = rows.but(
            self.each("Apply", barrier.shuffle(self.step, "By key", rows.batches, partition), self.process)
        )
        return results if count == 1 else ordering.in_ranges(self.step, results)

    def process(self, numbered: tuple[int, Batch]) -> Iterator[Any]:
        batch = numbered[1]
        frame = self.on(batch, self.apply)
        good, rejects = self.sort_out(frame.sort(order_columns(frame)), batch.frame)
        self.step.count(in_=batch.frame.height, dropped=batch.frame.height - frame.height, out=good.height)
        yield batch.but(good)
        yield from rejects


class WholeBot(Bot):
    """A bot that needs all of its input, or of a window, but can sum it up piece by piece.

    `finish` gives the output. Rows that still have their hidden columns count as kept, and others as new.
    """

    def prepare(self, frame: pl.DataFrame) -> pl.DataFrame:
        """What `partial` gets. Rows may be flagged here."""
        return frame

    def partial(self, frame: pl.DataFrame) -> Any:
        raise NotImplementedError

    def merge(self, partials: list[Any]) -> Any:
        """One partial for these, whatever their order and grouping."""
        raise NotImplementedError

    def finish(self, merged: Any) -> pl.DataFrame:
        raise NotImplementedError

    def build(self, rows: Rows) -> Rows:
        """A sum holds a count of rows, their partial, and an empty batch like theirs."""
        barrier.require_an_end(rows)

        def merge(sums: list[tuple[int, Any, Batch]]) -> tuple[int, Any, Batch]:
            counts, partials, batches = zip(*sums, strict=True)
            return sum(counts), self.merge(list(partials)), max(batches, key=lambda batch: batch.closing)

        sums = barrier.combine(self.step, "Merge", self.each("Partial", rows.batches, self.sum_up), merge)
        return rows.but(self.each("Finish", sums, self.conclude), size=0)

    def sum_up(self, batch: Batch) -> Iterator[Any]:
        good, rejects = self.sort_out(self.on(batch, self.prepare), batch.frame)
        self.step.count(in_=batch.frame.height)
        yield good.height, self.on(batch.but(good), self.partial), batch.but(batch.frame.clear(), place=None)
        yield from rejects

    def conclude(self, summed: tuple[int, Any, Batch]) -> Iterator[Batch]:
        count, partial, self.batch = summed
        if self.batch.skipped:
            yield self.batch
            return
        frame = self.finish(partial)
        kept = frame.height if order_columns(frame) else 0
        self.step.count(added=frame.height - kept, dropped=count - kept, out=frame.height)
        yield self.batch.but(frame if order_columns(frame) else ordered(frame, self.step.number))


class TwoPassBot(RowBot):
    """A row-wise bot that needs a summary of its whole input, or of a window. `apply` finds it in `self.side`."""

    def partial(self, frame: pl.DataFrame) -> Any:
        raise NotImplementedError

    def merge(self, partials: list[Any]) -> Any:
        raise NotImplementedError

    def finish(self, merged: Any) -> Any:
        return merged

    def build(self, rows: Rows) -> Rows:
        barrier.require_an_end(rows)
        if not rows.bounded:  # a side input could not tell a late pane's summary from the first

            def both_passes(batch: Batch) -> Iterator[Any]:
                return self.process(batch, self.finish(self.merge([self.on(batch, self.partial)])))

            return rows.but(self.each("Apply", barrier.panes(self.step, rows.batches), both_passes))
        partials = self.each("Partial", rows.batches, lambda batch: [self.on(batch, self.partial)])
        summary = self.each(
            "Finish", barrier.combine(self.step, "Merge", partials, self.merge), lambda merged: [self.finish(merged)]
        )
        held = barrier.hold(self.step, "Hold", rows.batches)
        return rows.but(self.each("Apply", held, self.process, beam.pvalue.AsSingleton(summary)))


def derived(before: Lineage, origins: Mapping[str, list[str]]) -> dict[str, tuple[str, ...]]:
    """The lineage once each of these columns has been cut out of its origins."""
    after = dict(before)
    for name, sources in origins.items():
        every = [
            *before.get(name, ()),
            *(
                each
                for source in sources
                for each in (source, *before.get(source, ()))
                if each is source or not each.startswith(HIDDEN)
            ),
        ]
        after[name] = tuple(source for source in dict.fromkeys(every) if source != name)
    return after


def renamed(before: Lineage, pairs: list[tuple[str, str]]) -> dict[str, tuple[str, ...]]:
    """The lineage once only these (old, new) names are left."""
    return {
        new: (
            *(name for source, name in pairs if source in before.get(old, ()) or (source == old and name != new)),
            *(mark for mark in before.get(old, ()) if mark.startswith(HIDDEN)),
        )
        for old, new in pairs
    }


def require(frame: pl.DataFrame, names: list[str]) -> None:
    for name in names:
        find(frame.schema, name)


def _with_hidden(result: pl.DataFrame, given: pl.DataFrame) -> pl.DataFrame:
    """A bot that selects only its own columns gets the hidden ones back."""
    if f"{hidden.ORDER}0" in result.columns:
        return result
    if result.height != given.height:
        raise ColumnError(f"A bot that drops or adds rows must keep the columns that start with {HIDDEN}.")
    return pl.DataFrame(
        [*result, *(each for each in given if each.name.startswith(HIDDEN) and each.name not in result.columns)]
    )
