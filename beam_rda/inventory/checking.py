"""Finding dangling references, cycles and repeated ids."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import apache_beam as beam
import orjson
import polars as pl

from beam_rda.core import barrier
from beam_rda.core.batch import Batch, ordered
from beam_rda.core.bot import Bot
from beam_rda.core.run import Rows
from beam_rda.inventory.bots import Snapshot
from beam_rda.inventory.links import depths, linked
from beam_rda.inventory.models import Model, as_line, csv_fields, fields_of, references, spelt

MOST_SHOWN = 10_000


class Check(Bot):
    """A row for each problem, in `raw`. `sides` has, for each model, its files and which of their records count."""

    is_source = True

    system: Any
    models: Any
    sides: Any

    def build(self, rows: Rows) -> Rows:
        """The records wait, and only their ids and references come together."""
        pieces = [
            barrier.untyped(
                rows.batches.pipeline
                | f"{name} {at}" >> Snapshot(url, model=self.models[name], links=True)
                | f"Hold {name} {at}" >> beam.Map(partial(self._held, name, at, among))
            )
            for name, files in self.sides.items()
            for at, (url, among) in enumerate(files)
        ]
        start = self.each("Start too", rows.batches, lambda _: [(0, None)])
        return rows.but(self.each("Check", barrier.group("Together", [start, *pieces] | beam.Flatten()), self._checked))

    def _held(self, name: str, at: int, among: list[str] | None, batch: Batch) -> tuple[int, Any]:
        frame = batch.frame if among is None else batch.frame.filter(pl.col("id").is_in(among))
        keys = pl.DataFrame(each.clone() for each in frame if each.name == "id" or each.name.startswith("to "))
        return 0, (name, at, keys, barrier.Parcel.of(self.step, Batch(frame.select("raw"))))

    def _checked(self, pair: tuple[int, Iterable[Any]]) -> Iterator[Batch]:
        pieces, tables = [each for each in pair[1] if each], {}
        for name in self.sides:
            every = [
                keys.with_row_index("row").with_columns(side=at, piece=n)
                for n, (own, at, keys, _) in enumerate(pieces)
                if own == name
            ]
            if every:  # what the second file has counts only where the first lacks it
                table = pl.concat(every)
                first = table.filter(pl.col("side") == 0)
                tables[name] = pl.concat([first, table.filter(pl.col("side") > 0).join(first, "id", "anti")])
        problems = [each for name, table in tables.items() for each in self._problems(name, table, tables)]
        lines, opened = [], dict[int, pl.Series]()
        for name, text, piece, row in sorted(problems[:MOST_SHOWN], key=lambda each: each[2]):
            opened = opened if piece in opened else {piece: pieces[piece][3].open(self.step).frame["raw"]}
            lines.append(
                f"[{self.system}|{name}] ERROR: {text}: {as_line(self.models[name], orjson.loads(opened[piece][row]))}"
            )
        lines = sorted(lines) + [f"... and {len(problems) - MOST_SHOWN:,} more."] * (len(problems) > MOST_SHOWN)
        yield Batch(ordered(pl.DataFrame({"raw": lines}, {"raw": pl.String}), self.step.number), closing=True)

    def _problems(
        self, name: str, table: pl.DataFrame, tables: Mapping[str, pl.DataFrame]
    ) -> Iterator[tuple[str, str, int, int]]:
        model, own = self.models[name], []
        for key, piece, row in table.filter(pl.col("id").is_duplicated()).select("id", "piece", "row").iter_rows():
            yield name, f"{_field(model, 'id', key)} is repeated", piece, row
        for field, target in references(model).items():
            links = linked(table.select("id", "piece", "row", to=f"to {field}"), fields_of(model)[field].is_list)
            dangling = (
                links.join(tables[target], left_on="to", right_on="id", how="anti") if target in tables else links
            )
            for _, piece, row, value in dangling.iter_rows():
                yield name, f"{_field(model, field, value)} refers to non-existent record of {target}", piece, row
            own += (
                [links.with_columns(field=pl.lit(field))]
                if target == name and not fields_of(model)[field].is_peer
                else []
            )
        _, stuck = depths(own)
        for links in own if stuck else []:
            for _, piece, row, value, field in links.filter(
                pl.col("id").is_in(stuck), pl.col("to").is_in(stuck)
            ).iter_rows():
                yield name, f"{_field(model, field, value)} is part of a cycle", piece, row


def _field(model: Model, name: str, value: str) -> str:
    number = f"#{csv_fields(model).index(name)}" if name in csv_fields(model) else ""
    return f"Field {number}({name}) == '{spelt(value)}'"
