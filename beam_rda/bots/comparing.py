"""dm:diff."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Any

import polars as pl
from pydantic import PlainValidator

from beam_rda.bots.dictionaries import keyed
from beam_rda.core import barrier, ordering, parameters
from beam_rda.core.batch import Batch, in_order, merged, rekeyed
from beam_rda.core.bot import Bot
from beam_rda.core.parameters import Columns
from beam_rda.core.run import Rows, Run
from beam_rda.errors import ColumnError, FileError
from beam_rda.files import datasets
from beam_rda.files.listing import find_files
from beam_rda.values import frames
from beam_rda.values.columns import HIDDEN, pick, visible
from beam_rda.values.python import records_of, to_json
from beam_rda.values.text import key_of
from beam_rda.values.types import covering_type

_NEW, _OLD = f"{HIDDEN}new", f"{HIDDEN}old"


class Diff(Bot, name="dm:diff"):
    """The rows that differ from a base, by key. `diff_status` is `added`, `changed` or `removed`.

    `diff_columns` lists what changed, and `diff_before` holds those old values as JSON. Removed rows come last.
    """

    example = (
        "@dm:dedup  columns = 'host'\n--> @dm:save  name = 'temp-before'\n--> *dm:filter  host is not 'web1'\n"
        "--> @dm:diff  base_dataset = 'temp-before' & key_cols = 'host'\n--> *dm:filter  * GET host, diff_status"
    )

    base_dataset: Annotated[
        Any, PlainValidator(lambda value: value if isinstance(value, Bot) else parameters.text(value))
    ]
    """A dataset's name, or a path or URL. In Python, also a source bot."""
    key_cols: Columns
    """No two rows of a side may have the same key. Values are compared as text, so 42 equals `'42'`."""

    def look(self, run: Run) -> None:
        if isinstance(name := self.base_dataset, str):
            try:
                self.base_dataset = datasets.Stack([datasets.pieces_of(name, run) or [find_files(name)]])
            except FileError as error:
                raise FileError(f"{error}{datasets.advice(name, run)}") from None

    def build(self, rows: Rows) -> Rows:
        if rows.windowed or not rows.bounded:
            raise ColumnError("A diff needs a bounded input with no windows.")
        pipeline, source, self.base_dataset = rows.batches.pipeline, self.base_dataset, None
        base = Run.of(pipeline).rows[pipeline | "Base" >> source]
        count = max(barrier.partition_count(self.step, side) for side in (rows, base))
        pieces = self.each("Compare", barrier.by_key(self.step, [rows, base], count, self._keys), self._compared)
        return ordering.in_ranges(self.step, rows.but(pieces))

    def _keys(self, _: int, batch: Batch) -> tuple[Batch, pl.DataFrame]:
        return self.on(batch, lambda frame: (self.batch, keyed(frame, self.key_cols)))

    def _compared(self, pair: tuple[int, Iterable[tuple[int, barrier.Parcel]]]) -> Iterator[Batch]:
        batch, base = (merged(parcel.open(self.step) for side, parcel in pair[1] if side == at) for at in range(2))
        names = list(dict.fromkeys([*visible(batch.frame), *visible(base.frame)]))
        schema = {
            name: covering_type(*(each.frame.schema.get(name, pl.Null()) for each in (batch, base))) for name in names
        }
        new, old = (frames.conform(each.frame, each.frame.schema | schema) for each in (batch, base))
        keys = [keyed(side, self.key_cols) for side in (new, old)]
        for side, some in zip(("The input", "The base"), keys, strict=True):
            if some.n_unique() < some.height:
                raise ColumnError(f"{side} has rows with the same {', '.join(self.key_cols)}.")
        pairs = (
            keys[0].with_row_index(_NEW).join(keys[1].with_row_index(_OLD), keys[0].columns, "full", nulls_equal=True)
        )
        both = pairs.drop_nulls([_NEW, _OLD])
        differs = pl.DataFrame(
            key_of(new[name].gather(both[_NEW])).ne_missing(key_of(old[name].gather(both[_OLD]))) for name in names
        )
        is_changed = differs.select(pl.any_horizontal(pl.all())).to_series()
        changed, flags = both.filter(is_changed), differs.filter(is_changed).rows()
        columns = [[name for name, flag in zip(names, row, strict=True) if flag] for row in flags]
        before = records_of(pick(old, names)[changed[_OLD]])
        texts = [to_json({name: row[name] for name in some}) for row, some in zip(before, columns, strict=True)]
        details = [pl.Series("diff_columns", columns, pl.List(pl.String)), pl.Series("diff_before", texts, pl.String)]
        added, removed = (pairs.filter(pl.col(other).is_null())[own] for own, other in ((_NEW, _OLD), (_OLD, _NEW)))
        parts = [
            rekeyed(side[places], self.step.number, at).with_columns(pl.lit(status).alias("diff_status"), *more)
            for side, places, at, status, more in (
                (new, changed[_NEW], 0, "changed", details),
                (new, added, 0, "added", []),
                (old, removed, 1, "removed", []),
            )
        ]
        whole = schema | parts[2].schema | parts[0].schema
        frame = in_order(pl.concat(frames.conform(part, whole) for part in parts))
        self.step.count(in_=new.height, added=len(removed), dropped=both.height - changed.height, out=frame.height)
        yield batch.but(frame, open=False, closing=not pair[0])
