"""Bots that add columns from a dictionary."""

import ipaddress
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Any, Literal

import polars as pl

from beam_rda.bots.dictionaries import DictionaryBot, Rules, about_dictionary, keyed
from beam_rda.bots.edges import Table
from beam_rda.core import barrier, ordering
from beam_rda.core.batch import Batch, merged, order_columns, rekeyed
from beam_rda.core.parameters import Column, Columns, lower
from beam_rda.core.run import Rows
from beam_rda.core.shapes import ValueBot
from beam_rda.errors import ColumnError, MissingColumnError, ParameterError
from beam_rda.values import frames
from beam_rda.values.columns import HIDDEN, get, overlay, pick, visible
from beam_rda.values.networks import Network, Prefixes
from beam_rda.values.text import text_of
from beam_rda.values.types import covering_type

JOIN_ABOVE_BATCHES = 4
"""A dictionary larger than this many batches is shuffled and joined, and not sent to every worker."""

_ENTRY, _ROW = f"{HIDDEN}entry", f"{HIDDEN}row"


def _wanted(
    table: pl.DataFrame, names: Sequence[str] | None, new: Sequence[str] | None, keys: Sequence[str]
) -> pl.DataFrame:
    names = names or [name for name in visible(table) if name not in keys]
    return pl.DataFrame(
        [get(table, name).alias(to) for name, to in zip(names, new or names, strict=True)] or None, height=table.height
    )


class Enrich(DictionaryBot, ValueBot, name="dm:enrich"):
    """Add columns from the dictionary's row that has the same key.

    The number 42 matches the text 42; a null matches nothing.
    """

    example = "@dm:enrich  dict = 'hosts.csv' & src_key_cols = 'host' & dict_key_cols = 'host' & enrich_cols = 'team'"

    src_key_cols: Columns
    dict_key_cols: Columns | None = None
    """By default the same names."""
    enrich_cols: Columns | None = None
    """By default all but the keys."""
    enrich_cols_as: Columns | None = None
    dedup_dict: bool = True
    """Use the first of the dictionary's rows for a key. Otherwise a row is repeated for each."""
    replace_values: bool = False
    """Overwrite a value that the row has already. Otherwise only its nulls are filled."""
    how_type: Annotated[Literal["left", "inner", "outer"], lower] = "left"
    """`inner` drops the rows that match nothing. `outer` appends the dictionary's rows that nothing matched."""
    return_empty_dict: bool = False
    """Take a dictionary that does not exist for an empty one."""
    return_empty_cols: bool = False
    """Take a column that the dictionary lacks for null."""

    def check(self) -> None:
        self.keys = self.dict_key_cols = self.dict_key_cols or self.src_key_cols
        self.paired("src_key_cols", "dict_key_cols")
        self.paired("enrich_cols", "enrich_cols_as")
        self.multiplies = not self.dedup_dict

    def _completed(self, table: pl.DataFrame) -> pl.DataFrame:
        optional = [*self.keys, *(self.enrich_cols or [])] if self.return_empty_cols or not visible(table) else []
        absent = [
            pl.Series(name, dtype=pl.Null).clear(table.height)
            for name in dict.fromkeys(optional)
            if name not in table.columns
        ]
        return pl.DataFrame([*table, *absent])

    def index(self, table: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        table = self._completed(table)
        keys = keyed(table, self.keys)
        entries = keys.with_row_index(_ENTRY).drop_nulls()
        entries = entries.unique(keys.columns, keep="first", maintain_order=True) if self.dedup_dict else entries
        return entries, _wanted(table, self.enrich_cols, self.enrich_cols_as, self.keys)

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        entries, values = self.dictionary()
        keys = keyed(frame, self.src_key_cols)
        how: Any = "inner" if self.how_type == "inner" else "left"
        pairs = keys.with_row_index(_ROW).join(
            entries, keys.columns, how, maintain_order="left" if self.dedup_dict else "left_right"
        )
        frame = frame if self.dedup_dict and how == "left" else frame[pairs[_ROW]]
        found = values[pairs[_ENTRY]] if values.width else values
        if self.how_type == "outer":
            self.matched.append(pairs[_ENTRY].drop_nulls().unique())
        known = pick(frame, (name for name in found.columns if name in frame.columns and not self.replace_values))
        return overlay(frame, found) if not known.width else frame.with_columns(overlay(found, known))

    def build(self, rows: Rows) -> Rows:
        outer, whole = self.how_type == "outer", rows.bounded and not rows.windowed
        if outer and not whole:
            raise ParameterError("how_type = 'outer' needs a bounded input with no windows.", "how_type")
        if self.table is not None and not outer:
            return super().build(rows)
        if self.table is not None:
            self.dict, self.table = Table(self.table), None
        dictionary = self.dictionary_rows(rows.batches.pipeline)
        is_large = (dictionary.size or 0) > JOIN_ABOVE_BATCHES * self.step.batch_bytes
        return self._joined(rows, dictionary) if outer or (whole and is_large) else self.beside(rows, dictionary)

    def _joined(self, rows: Rows, dictionary: Rows) -> Rows:
        count = barrier.partition_count(self.step, dictionary)
        pieces = self.each("Join", barrier.by_key(self.step, [rows, dictionary], count, self._keys), self._join)
        return ordering.in_ranges(self.step, rows.but(pieces))

    def _keys(self, is_dictionary: int, batch: Batch) -> tuple[Batch, pl.DataFrame]:
        if not is_dictionary:
            return batch, self.on(batch, lambda frame: keyed(frame, self.src_key_cols))
        with about_dictionary():
            return batch, keyed(self._completed(batch.frame), self.keys)

    def _join(self, pair: tuple[int, Iterable[tuple[int, barrier.Parcel]]]) -> Iterator[Any]:
        table = merged(parcel.open(self.step) for is_dictionary, parcel in pair[1] if is_dictionary).frame
        self.matched: list[pl.Series] = []
        for parcel in (parcel for is_dictionary, parcel in pair[1] if not is_dictionary):
            batch, *rejects = self.process(parcel, table)
            batch = self._widened(batch, table) if self.how_type == "outer" else batch
            yield from (batch, *rejects)
        if self.how_type == "outer":
            yield self._unmatched(batch, table)

    def _widened(self, batch: Batch, table: pl.DataFrame) -> Batch:
        """The key columns must also be able to hold the dictionary's keys."""
        schema, table = dict(batch.frame.schema), self._completed(table)
        for ours, theirs in zip(self.src_key_cols, self.keys, strict=True):
            if ours not in schema:
                raise MissingColumnError(f"An outer join needs {ours!r} to be a column, not a field of one.", ours)
            schema[ours] = covering_type(schema[ours], get(table, theirs).dtype)
        return batch.but(frames.conform(batch.frame, schema))

    def _unmatched(self, like: Batch, table: pl.DataFrame) -> Batch:
        (entries, values), table = self.dictionary(), self._completed(table)
        every = pl.int_range(table.height, dtype=pl.UInt32, eager=True)
        candidates = (
            every.is_in(entries[_ENTRY].implode())
            | keyed(table, self.keys).select(pl.any_horizontal(pl.all().is_null())).to_series()
        )
        extra = candidates & ~every.is_in(pl.concat([every.clear(), *self.matched]).implode())
        keys = (get(table, theirs).alias(ours) for ours, theirs in zip(self.src_key_cols, self.keys, strict=True))
        frame = rekeyed(
            table.select(order_columns(table)).with_columns(*values).with_columns(*keys).filter(extra), self.step.number
        )
        self.step.count(added=frame.height, out=frame.height)
        return like.but(
            frames.conform(frame, like.frame.schema | frame.select(order_columns(frame)).schema), closing=False
        )


class EnrichUsingIpCidr(DictionaryBot, ValueBot, name="dm:enrich-using-ip-cidr"):
    """Add columns from the dictionary's longest prefix that holds the row's IPv4 or IPv6 address.

    Other text is a miss.
    """

    example = "@dm:enrich-using-ip-cidr  dict = 'sites.csv' & src_ip_col = 'ip' & enrich_cols = 'site'"

    src_ip_col: Column
    dict_cidr_col: Column = "cidr"
    enrich_cols: Columns | None = None
    """By default all but the networks."""
    enrich_cols_as: Columns | None = None

    def check(self) -> None:
        self.paired("enrich_cols", "enrich_cols_as")

    def index(self, table: pl.DataFrame) -> tuple[Prefixes, pl.DataFrame]:
        networks = [_network(text, at) for at, text in enumerate(text_of(get(table, self.dict_cidr_col)), 1)]
        return Prefixes(networks), _wanted(table, self.enrich_cols, self.enrich_cols_as, [self.dict_cidr_col])

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        prefixes, values = self.dictionary()
        return overlay(frame, values[prefixes.find(text_of(get(frame, self.src_ip_col)))])


def _network(text: str | None, row: int) -> Network | None:
    try:
        return ipaddress.ip_network(text.strip(), strict=False) if text else None
    except ValueError:
        raise ColumnError(f"Row {row} of the dictionary does not hold a network such as 10.0.0.0/8.") from None


class EnrichUsingRuleDict(DictionaryBot, ValueBot, name="dm:enrich-using-rule-dict"):
    """Add columns from the dictionary's first row whose `rule`, in CFXQL, matches."""

    example = "@dm:enrich-using-rule-dict  dict = 'rules.csv' & enrich_columns = 'severity'"

    enrich_columns: Columns | None = None
    """By default all but `rule`."""

    def index(self, table: pl.DataFrame) -> tuple[Rules, pl.DataFrame]:
        return Rules(table), _wanted(table, self.enrich_columns, None, ["rule"])

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        rules, values = self.dictionary()
        frame, found, _ = rules.first(frame, self.step.now)
        return overlay(frame, values[found])
