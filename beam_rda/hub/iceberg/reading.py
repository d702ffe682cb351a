"""Reading the rows of a table's files that match a search."""

import time
from collections import Counter
from collections.abc import Iterator
from functools import cached_property

import polars as pl
from pyiceberg.expressions import AlwaysTrue
from pyiceberg.io.pyarrow import ArrowScan
from pyiceberg.schema import Schema
from pyiceberg.table import FileScanTask, Table

from beam_rda.core.storage import is_local
from beam_rda.hub import sifting
from beam_rda.hub.iceberg import adding, planning, schemas
from beam_rda.hub.lake import Order, Page, Search
from beam_rda.hub.searching import roots
from beam_rda.languages.cfxql.sieve import sieve
from beam_rda.values.columns import HIDDEN, col, pick
from beam_rda.values.frames import from_outside
from beam_rda.values.sorting import sort_keys, sorting

_ROW, _PIECE = f"{HIDDEN}row", f"{HIDDEN}piece"
_PIECE_CELLS = 8_000_000
Piece = list[FileScanTask]


class Reader:
    def __init__(self, table: Table, search: Search, seconds: float | None = None) -> None:
        self.table, self.search, self.layout = table, search, schemas.layout_of(table.metadata)
        self.seconds, self.started = seconds, time.monotonic()
        self.tested = roots(self.layout.schema, search.query.columns())
        fields = table.schema().fields
        self.has_grown_only = all(field in fields for each in table.metadata.schemas for field in each.fields)

    def pieces(self, columns: int) -> list[Piece]:
        """Neighbouring files that can be read in one go."""
        pieces, room = list[Piece](), 0
        for task in planning.tasks(self.table, sieve(self.search.query, self.search.now)):
            cells = (task.file.record_count + 1000) * max(4, columns)
            if cells > room or not (self._is_plain(task) and self._is_plain(pieces[-1][-1])):
                pieces.append([])
                room = _PIECE_CELLS
            pieces[-1].append(task)
            room -= cells
        return pieces

    def _is_plain(self, task: FileScanTask) -> bool:
        """Its columns can be found by name, and Polars can open it."""
        path = task.file.file_path
        is_ours = path.rpartition("/")[2].startswith(adding.PREFIX)
        return self.has_grown_only and is_ours and is_local(path) and not task.delete_files

    def _scan(self, piece: Piece, columns: list[str]) -> pl.LazyFrame:
        """Rows are numbered within the piece."""
        if self.seconds is not None and time.monotonic() - self.started > self.seconds:
            raise sifting.out_of_time(self.seconds)
        columns = list(dict.fromkeys(columns or list(self.layout.schema)[:1]))
        if self._is_plain(piece[0]):
            paths = [task.file.file_path.removeprefix("file://") for task in piece]
            rows = pl.scan_parquet(
                paths,
                glob=False,
                hive_partitioning=False,
                schema=self.stored,
                missing_columns="insert",
                extra_columns="ignore",
                row_index_name=_ROW,
            )
            return rows.select(_ROW, *(col(name).cast(self.layout.schema[name]) for name in columns))
        wanted = Schema(*(field for field in self.table.schema().fields if field.name in columns))
        found = ArrowScan(self.table.metadata, self.table.io, wanted, AlwaysTrue()).to_table(piece)
        return from_outside(pl.DataFrame(found)).with_row_index(_ROW).lazy()

    @cached_property
    def stored(self) -> pl.Schema:
        return pl.DataFrame(self.table.schema().as_arrow().empty_table()).schema

    def matching(self, piece: Piece, columns: list[str]) -> pl.DataFrame:
        frame = self._scan(piece, [*columns, *self.tested]).collect()
        if self.search.query.condition:
            frame = pick(frame, [_ROW, *dict.fromkeys(columns)]).filter(sifting.matches(self.search, frame))
        return frame

    def read(self, piece: Piece) -> Iterator[pl.DataFrame]:
        yield pick(self.matching(piece, self.search.columns), self.search.columns)

    def page(self, order: Order | None, start: int, size: int, bin: int) -> Page:
        """The first pass reads only what it filters, counts and sorts by. The second reads the rows that won."""
        when, counts, best = self.layout.time, Counter[int | None](), list[pl.DataFrame]()
        columns = [name for name in (when, order and order.column) if name]
        pieces = self.pieces(len(columns) + len(self.tested))

        def first(keys: pl.DataFrame) -> pl.DataFrame:
            if order is None:
                return keys.head(start + size)
            by = [name for name in keys.columns if name not in (_PIECE, _ROW)]
            if len(by) == 1 and keys.height > start + size <= keys[by[0]].count():
                key = keys[by[0]]
                ends = key.top_k(start + size) if order.descending else key.bottom_k(start + size)
                last = ends.sort(descending=order.descending)[-1:]
                keys = keys.filter(key >= last if order.descending else key <= last)
            return keys[sorting(pick(keys, by)).head(start + size)]

        for number, piece in enumerate(pieces):
            frame = self.matching(piece, columns)
            counts.update(sifting.binned(frame, when, bin))
            by = sort_keys(frame, [order.column], [order.descending]) if order else pl.DataFrame()
            keys = pl.DataFrame([*by, frame[_ROW]]).with_columns(pl.lit(number).alias(_PIECE))
            best = [first(pl.concat([*best, first(keys)]))]
        won = best[0].slice(start).select(_PIECE, _ROW) if best else pl.DataFrame()
        if won.is_empty():
            return Page(pick(pl.DataFrame(schema=self.layout.schema), self.search.columns), +counts)
        rows = pl.collect_all(
            self._scan(pieces[number], self.search.columns)
            .filter(pl.col(_ROW).is_in(places))
            .with_columns(pl.lit(number).alias(_PIECE))
            for number, places in won.group_by(_PIECE).all().iter_rows()
        )
        every = pl.concat(pick(each, [_PIECE, _ROW, *self.search.columns]) for each in rows)
        return Page(pick(won.join(every, [_PIECE, _ROW], maintain_order="left"), self.search.columns), +counts)

    def commonest(self, most: int) -> pl.DataFrame:
        [name] = self.search.columns
        frames = (self.matching(piece, [name]) for piece in self.pieces(1 + len(self.tested)))
        return sifting.commonest(frames, name, self.layout.schema[name], most)
