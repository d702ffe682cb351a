"""Applying one model's changes to the target."""

import datetime as dt
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from operator import itemgetter
from typing import Any

import polars as pl
import pydantic
from pydantic_core import to_jsonable_python

from beam_rda.errors import InventoryError
from beam_rda.inventory.links import depths, linked
from beam_rda.inventory.loaders import BaseLoader
from beam_rda.inventory.models import Model, fields_of, references
from beam_rda.inventory.target import MAPPINGS, TYPES, Target
from beam_rda.languages.eqr.records import values_at

_CHUNK = 10_000


@dataclass
class Loading:
    """`changes` has `id`, `raw` and `diff_status`."""

    target: Target
    name: str
    model: Model
    loader: BaseLoader
    changes: pl.DataFrame

    def _in_levels(self, frame: pl.DataFrame, reverse: bool = False) -> Iterator[pl.DataFrame]:
        """Parents before their children."""
        facts = fields_of(self.model)
        own = [
            field
            for field, target in references(self.model).items()
            if target == self.name and not facts[field].is_peer
        ]
        values, _ = values_at([(field,) for field in own], frame["raw"]) if own else ({}, [])
        found, _ = depths([linked(frame.select("id", to=values[field,]), facts[field].is_list) for field in own])
        level = pl.col("id").replace_strict(found, default=len(found), return_dtype=pl.Int64) if found else pl.lit(0)
        levels = frame.select("id", "raw", level=level)
        for some in levels.sort("level", descending=reverse, maintain_order=True).partition_by("level"):
            yield from some.iter_slices(_CHUNK)

    def put(self) -> dict[str, Any]:
        """Add and change. Gives the local ids of those records."""
        target, present, later = self.target, self.changes.filter(pl.col("diff_status") != "removed"), []
        peers = [field for field, facts in fields_of(self.model).items() if facts.is_peer]
        is_first, stored = self.name not in target.loaded(), target.stored[self.name]
        for chunk in self._in_levels(present):
            keys, texts = chunk["id"].to_list(), chunk["raw"].to_list()
            records, ids = self._records(keys, texts), {} if is_first else self._existing(keys)
            self._store(ids, keys, [record | dict.fromkeys(peers) for record in records] if peers else records)
            if peers:
                later += [pair for pair in zip(keys, records, strict=True) if any(map(pair[1].get, peers))]
            if not is_first:
                target.connection.execute(
                    MAPPINGS.delete().where(target.ours(self.name), MAPPINGS.c.remote_id.in_(keys))
                )
            place = {"system": [target.system] * len(keys), "model": [self.name] * len(keys)}
            local = [*map(str, map(ids.__getitem__, keys))]
            target.append(MAPPINGS, place | {"remote_id": keys, "local_id": local, "record": texts})
            stored |= ids
        for start in range(0, len(later), _CHUNK):
            keys, records = map(list, zip(*later[start : start + _CHUNK], strict=True))
            self._store({key: stored[key] for key in keys}, keys, records)
        return stored

    def _existing(self, keys: list[str]) -> dict[str, Any]:
        """A row that someone has deleted is made again."""
        ids, key = self.target.local_ids(self.name, keys), self.target.key(self.name)
        there = set(
            self.target.connection.execute(
                key.table.select().with_only_columns(key).where(key.in_(list(ids.values())))
            ).scalars()
        )
        return {remote: local for remote, local in ids.items() if local in there}

    @cached_property
    def _adapter(self) -> pydantic.TypeAdapter[Any]:
        return pydantic.TypeAdapter(list[self.model])  # type: ignore[name-defined]

    def _records(self, keys: list[str], texts: list[str]) -> list[dict[str, Any]]:
        try:
            records = self._adapter.dump_python(self._adapter.validate_json(f"[{','.join(texts)}]"))
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            at, *where = first["loc"]
            raise InventoryError(
                f"{self.name} {keys[int(at)]!r} does not fit its model: {tuple(where)}: {first['msg']}. Extract again."
            ) from None
        return [*map(self.loader.clean, records)]

    def _store(self, ids: dict[str, Any], keys: list[str], records: list[dict[str, Any]]) -> None:
        """`ids` gains those of the new rows."""
        target, table = self.target, self.target.tables[self.name]
        known = fields_of(self.model)
        columns = {field: [*map(itemgetter(field), records)] for field in known if field != "id"}
        for field, other in references(self.model).items():
            if known[field].is_list:
                local = target.local_ids(other, list({each for some in columns[field] for each in some or ()}))
                columns[field] = [some and [local[each] for each in some] for some in columns[field]]
            else:
                local = target.local_ids(other, list({*columns[field]} - {None}))
                columns[field] = [*map(local.get, columns[field])]
        for field, clean in self.loader.clean_map.items():
            columns[field] = [self._cleaned(field, clean, *pair) for pair in zip(keys, columns[field], strict=True)]
        columns |= {"remote_system": [target.system] * len(keys), "remote_id": keys}
        stored = {
            self.loader.column(field): self._storable(field, values)
            for field, values in columns.items()
            if self.loader.column(field) in table.c
        }
        old = list(ids.values())
        if ids:
            rows = dict(zip(keys, zip(*stored.values(), strict=True), strict=True)) if stored else {}
            target.update(self.name, {ids[key]: dict(zip(stored, rows[key], strict=True)) for key in ids if rows})
            places = [at for at, key in enumerate(keys) if key not in ids]
            new, stored = (
                [keys[at] for at in places],
                {name: [some[at] for at in places] for name, some in stored.items()},
            )
        else:
            new = keys
        if new:
            ids |= zip(new, target.insert(self.name, stored, len(new)), strict=True)
        for field, values in columns.items():
            if (members := target.tables.get(f"{self.name}.{field}")) is not None:
                if old:
                    target.connection.execute(members.delete().where(members.c.owner.in_(old)))
                pairs = [(ids[key], each) for key, some in zip(keys, values, strict=True) for each in some or ()]
                target.append(members, {"owner": [each for each, _ in pairs], "member": [each for _, each in pairs]})

    def _storable(self, field: str, values: list[Any]) -> list[Any]:
        """A column without zones would drop a time's offset, and psycopg would give an enum's name for its value."""
        facts = fields_of(self.model).get(field)
        if facts is None or facts.target:
            return values
        if facts.kind is dt.datetime and not facts.is_list:
            return [each.astimezone(dt.UTC) if getattr(each, "tzinfo", None) else each for each in values]
        if facts.kind is Decimal and not facts.is_list and self.target.engine.dialect.name == "sqlite":
            self._refuse_rounding(field, values)
        is_typed = self.loader.table or (facts.kind in TYPES and not facts.is_list)
        return values if is_typed else to_jsonable_python(values)

    def _refuse_rounding(self, field: str, values: list[Any]) -> None:
        if any(isinstance(each, Decimal) and Decimal(repr(float(each))) != each for each in values):
            raise InventoryError(
                f"{self.name}: a value of {field} has more digits than SQLite's numbers hold. "
                "Make the field text, or load into PostgreSQL."
            )

    def _cleaned(self, field: str, clean: Any, key: str, value: Any) -> Any:
        try:
            return clean(value)
        except Exception as error:
            raise InventoryError(
                f"{self.name} {key!r}: cleaning {field} failed with {type(error).__name__}."
            ) from error

    def purge(self) -> None:
        target, key = self.target, self.target.key(self.name)
        for chunk in self._in_levels(self.changes.filter(pl.col("diff_status") == "removed"), reverse=True):
            remote = chunk["id"].to_list()
            self.loader.purge(target.connection, key.table, key.in_(list(target.local_ids(self.name, remote).values())))
            statement = MAPPINGS.update().values(record=None) if self.loader.keeps_rows else MAPPINGS.delete()
            target.connection.execute(statement.where(target.ours(self.name), MAPPINGS.c.remote_id.in_(remote)))
