"""The bots that the inventory's graphs are made of."""

import difflib
import re
from functools import cached_property
from typing import Any

import polars as pl
import pydantic

from beam_rda.core.batch import user_columns
from beam_rda.core.run import Rows
from beam_rda.core.shapes import RowBot
from beam_rda.errors import ColumnError
from beam_rda.files.loadfile import LoadFile
from beam_rda.inventory.extractors import TOO_LONG, plain_name
from beam_rda.inventory.models import fields_of, references, without_secrets
from beam_rda.languages.eqr.columns import Values
from beam_rda.languages.eqr.records import values_at
from beam_rda.values import hidden
from beam_rda.values.python import records_of, to_json


class Validate(RowBot):
    """Each row as the JSON of its model in `raw`, or else with why it is not valid in `reason`."""

    model: Any

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        given, known = user_columns(frame), fields_of(self.model)
        spellings = {plain_name(name): name for name in known}
        names = [spellings.get(plain_name(name), name) for name in given.columns]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ColumnError(f"Two columns stand for the field {repeated[0]!r}.")
        given.columns = names
        absent = [name for name in known if name not in given.columns]
        for name in (name for name in given.columns if name not in known):
            if near := difflib.get_close_matches(plain_name(name), absent, 1, 0.85):
                raise ColumnError(
                    f"{self.model.__name__} has no field {name!r}. Did you mean {near[0]!r}? Rename or drop the column."
                )
        schema = dict.fromkeys(("raw", "id", "reason", "record"), pl.String)
        found = pl.DataFrame([*map(self._judged, records_of(given))], schema, orient="row")
        self.step.count(invalid=found["reason"].count())
        where = [frame.get_column(hidden.LINE, default=pl.Series([None] * frame.height)).cast(pl.Int64).alias("line")]
        return pl.DataFrame([*found, *where])

    @cached_property
    def _lists(self) -> list[str]:
        return [name for name, facts in fields_of(self.model).items() if facts.is_list]

    def _judged(self, row: dict[str, Any]) -> tuple[str | None, ...]:
        row = {name: value for name, value in row.items() if value is not None and value != ""}
        for name in self._lists:
            if isinstance(row.get(name), str):
                row[name] = [item.strip(" \"'") for item in re.split("[;,]", row[name].strip("[]")) if item.strip()]
        try:
            if TOO_LONG not in row:
                line = self.model.model_validate(row).model_dump_json(exclude_none=True)
                if "\\u0000" not in line:
                    return line, None, None, None
            reason = "the row has more values than the model has fields" if TOO_LONG in row else "a value holds a NUL"
        except pydantic.ValidationError as error:
            reason = "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
        key = str(row["id"]) if type(row.get("id")) in (str, int) else None
        return None, key, reason, None if TOO_LONG in row else to_json(without_secrets(self.model, row))


class Snapshot(LoadFile):
    """A snapshot's records in `raw`, with their `id`, and with `links` the ids that they refer to, as JSON."""

    model: Any = None
    links: bool = False

    def check(self) -> None:
        self.format = "lines"

    def build(self, rows: Rows) -> Rows:
        rows = super().build(rows)
        return rows.but(self.each("Keys", rows.batches, lambda batch: [batch.but(self._keyed(batch.frame))]))

    def _keyed(self, frame: pl.DataFrame) -> pl.DataFrame:
        frame, names = frame.filter(pl.col("raw") != ""), list(references(self.model)) * self.links
        found, _ = values_at([(name,) for name in ("id", *names)], frame["raw"])
        ids = Values(found["id",]).text
        self.sort_out(hidden.flag(frame, ids.is_null(), None, "the record is not JSON, or has no id"), None)
        return frame.with_columns(ids.alias("id"), *(found[name,].alias(f"to {name}") for name in names))
