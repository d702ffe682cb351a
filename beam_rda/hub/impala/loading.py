"""Adding staged text to a table once, though Impala has no transactions.

Impala turns the text into Parquet files beside it, which can be done any number of times. The ledger then commits the
load. Only after that are the files moved into the table, by whoever comes next if the run dies: a file moves but once.
"""

import re
import secrets
import time
from collections.abc import Callable
from functools import partial

from beam_rda.core.loads import Load
from beam_rda.errors import ColumnError, DatabaseError
from beam_rda.hub.impala import sql, textfiles
from beam_rda.hub.impala.catalog import Table, definitions
from beam_rda.hub.impala.hdfs import Hdfs
from beam_rda.hub.impala.ledger import Delivery, Edition, Ledger
from beam_rda.hub.impala.session import Session
from beam_rda.hub.impala.textfiles import Staged
from beam_rda.hub.lake import Loading

TEMPORARY = "rda_staging_"
"""The start of a temporary table's name."""
_SLOT = "rda__slot"
_REMEMBERED = 1000
_ABANDONED_SECONDS = 7 * 86400
_PARTITIONS_AT_ONCE = 100


def text_folder(home: str, load: str) -> str:
    return f"{home}/loads/{load}/text"


def clear_up(impala: Session, hdfs: Hdfs, home: str, load: str) -> None:
    """The folder goes last, since it is the sign of work left to do."""
    for name in (name for name in impala.tables() if name.startswith(f"{TEMPORARY}{load}_")):
        impala.run(f"DROP TABLE IF EXISTS {sql.name(impala.database, name)}")
    hdfs.remove(f"{home}/loads/{load}")


class Loader:
    """`home` is the table's share of the staging folder."""

    def __init__(self, impala: Session, hdfs: Hdfs, home: str, table: Table) -> None:
        self.impala, self.hdfs, self.home, self.table = impala, hdfs, home, table
        self.ledger = Ledger(hdfs, f"{home}/ledger-{table.id}")

    def settled(self) -> Edition:
        """The ledger, once all that it records is in the table."""
        edition = self.ledger.latest()
        if edition.delivery and edition.delivery.load in self.hdfs.listing(f"{self.home}/loads"):
            self._deliver(edition.delivery)
            clear_up(self.impala, self.hdfs, self.home, edition.delivery.load)
        return edition

    def commit(self, loading: Loading, staged: list[Staged]) -> None:
        is_new = loading.id not in self.ledger.latest().ended
        delivery = self._converted(loading.id, staged) if staged and is_new else None
        if not self._end(loading.id, loading.ledger, delivery):
            raise DatabaseError(f"{loading.table}: this load was given up. Run again.")
        for load, facts in self.hdfs.listing(f"{self.home}/loads").items():
            if load == loading.id or time.time() - facts["modificationTime"] / 1000 > _ABANDONED_SECONDS:
                self.discard(load)

    def discard(self, load: str) -> None:
        """The ledger is told first, so that a commit that is still under way cannot succeed without its files."""
        self._end(load, None, None)
        clear_up(self.impala, self.hdfs, self.home, load)

    def _end(self, load: str, adding: Callable[[list[Load]], list[Load]] | None, delivery: Delivery | None) -> bool:
        """Commit the load or, with nothing to add, give it up. If it has ended already, that stands."""
        while load not in (last := self.settled()).ended:
            ended = dict([*last.ended.items(), (load, adding is not None)][-_REMEMBERED:])
            loads = adding(last.loads) if adding else last.loads
            self.ledger.offer(Edition(number=last.number + 1, loads=loads, ended=ended, delivery=delivery))
        return last.ended[load]

    def _converted(self, load: str, staged: list[Staged]) -> Delivery:
        self._check_lengths(staged)
        keys, slots = self.table.keys, {slot: values for each in staged for slot, values in each.slots.items()}
        partitions = {
            slot: [key.stored(v) for key, v in zip(keys, values, strict=True)] for slot, values in slots.items()
        }
        clauses = list(dict.fromkeys(map(self._clause, partitions.values())))
        delivery, folder = Delivery(load, secrets.token_hex(4), partitions), text_folder(self.home, load)
        for stray in self.hdfs.listing(folder).keys() - {each.name for each in staged}:
            self.hdfs.remove(f"{folder}/{stray}")
        text, parquet = (
            sql.name(self.impala.database, f"{TEMPORARY}{load}_{delivery.attempt}_{kind}") for kind in ("text", "rows")
        )
        widest = max(staged, key=lambda each: len(each.counts))
        fields = {name: f"c{at}" for at, name in enumerate(widest.counts)}
        values = (
            textfiles.value_of(fields[name], kind) if name in fields else f"CAST(NULL AS {kind.upper()})"
            for name, kind in self.table.columns.items()
        )
        self.impala.run(
            f"CREATE EXTERNAL TABLE {text} {definitions(dict.fromkeys([_SLOT, *fields.values()], 'string'))} "
            f"{textfiles.ROW_FORMAT} STORED AS TEXTFILE LOCATION '{folder}'"
        )
        self.impala.run(
            f"CREATE EXTERNAL TABLE {parquet} {definitions(self.table.columns)} PARTITIONED BY ({_SLOT} STRING) "
            f"STORED AS PARQUET LOCATION '{self._folder(delivery)}'"
        )
        self.impala.run(
            f"INSERT OVERWRITE {parquet} PARTITION ({_SLOT}) SELECT {', '.join(values)}, {_SLOT} FROM {text}"
        )
        self._check_counts(parquet, staged)
        if missing := [slot for slot in partitions if not self._files(delivery, slot)]:
            raise DatabaseError(f"{self._folder(delivery)}: WebHDFS does not show the files of {missing[0]}.")
        self._add_partitions(clauses)  # what Impala will refuse had better fail before the commit
        return delivery

    def _check_lengths(self, staged: list[Staged]) -> None:
        """Impala would cut the text short."""
        for name, kind in self.table.types.items():
            limit = re.fullmatch(r"(?:var)?char\((\d+)\)", kind)
            if limit and any(each.longest.get(name, 0) > int(limit[1]) for each in staged):
                raise ColumnError(f"A value is too long for the column {name!r}, of type {kind}.")

    def _check_counts(self, parquet: str, staged: list[Staged]) -> None:
        """Impala turns what it cannot cast into null."""
        expected = {"*": sum(each.rows for each in staged)}
        expected |= {sql.name(name): sum(each.counts.get(name, 0) for each in staged) for name in self.table.columns}
        [found] = self.impala.rows(f"SELECT {', '.join(f'count({each})' for each in expected)} FROM {parquet}")
        for (what, count), theirs in zip(expected.items(), found, strict=True):
            if count != theirs:
                things = "rows" if what == "*" else f"values of {what}"
                raise DatabaseError(
                    f"{self.table.name}: Impala read {theirs:,} {things}, not {count:,}. None was added."
                )

    def _folder(self, delivery: Delivery) -> str:
        return f"{self.home}/loads/{delivery.load}/{delivery.attempt}"

    def _files(self, delivery: Delivery, slot: str) -> list[str]:
        folder = f"{self._folder(delivery)}/{_SLOT}={slot}"
        return [f"{folder}/{name}" for name in self.hdfs.listing(folder) if not name.startswith((".", "_"))]

    def _clause(self, values: list[str | None]) -> str:
        pairs = zip(self.table.keys, values, strict=True)
        return f" PARTITION ({', '.join(key.equals(value) for key, value in pairs)})" if values else ""

    def _add_partitions(self, clauses: list[str]) -> None:
        for at in range(0, len(clauses) if self.table.keys else 0, _PARTITIONS_AT_ONCE):
            some = "".join(clauses[at : at + _PARTITIONS_AT_ONCE])
            self.impala.run(f"ALTER TABLE {self.table.name} ADD IF NOT EXISTS{some}")

    def _deliver(self, delivery: Delivery) -> None:
        """A file at a time: of two runs that load one folder, the loser would strand what it had begun to move."""
        for slot, values in delivery.partitions.items():
            for file in self._files(delivery, slot):
                self._move(file, self._clause(values), partial(self._files, delivery, slot))
        self.impala.run(f"REFRESH {self.table.name}")

    def _move(self, file: str, clause: str, waiting: Callable[[], list[str]]) -> None:
        """Another run may have moved the file, and retention may have dropped its partition."""
        for is_last in (False, False, True):
            try:
                return self.impala.run(f"LOAD DATA INPATH '{file}' INTO TABLE {self.table.name}{clause}")
            except DatabaseError as error:
                if file not in waiting():
                    return None
                if is_last:
                    raise DatabaseError(f"{error} The load is committed, and the next run will complete it.") from None
                self._add_partitions([clause])
        return None
