"""Persistent streams in OpenSearch: an index for each, and one for their definitions.

A document holds its row unindexed, so that no two rows can disagree with a mapping. What a query can be pushed down to
is in one keyword field, `terms`: a kind's letter, the column's name as JSON, and the value.
"""

import datetime as dt
import json
import re
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from beam_rda.errors import StreamError
from beam_rda.languages.cfxql.sieve import Every, Numbers, Sieve, Some, Texts
from beam_rda.streams.opensearch import OpenSearch
from beam_rda.streams.paging import paged
from beam_rda.streams.persistent.stores import Definition, Kept, Store
from beam_rda.streams.servers import Server
from beam_rda.values.columns import visible
from beam_rda.values.text import as_json, text_of

VERSION = 1
DEFINITIONS = "rda-persistent-streams"
_LONGEST_TERM, _LONGEST_NAME = 200, 500
_ISO_IN_UTC = r"^[0-9]{4}-..-..T..:..:[0-5].*Z$"
_ADD_COLUMNS = "for (name in params.names) { if (!ctx._source.columns.contains(name)) ctx._source.columns.add(name); }"
_FIELDS = {"row": {"type": "object", "enabled": False}, "version": {"type": "long"}}


def index_of(name: str) -> str:
    """An index's name has no capitals."""
    return "rda-stream-" + re.sub("[A-Z]", lambda capital: f"^{capital[0].lower()}", name)


class OpenSearchStore(Store):
    def __init__(self, server: Server) -> None:
        self.server = OpenSearch(server)
        self._purged: dict[str, float] = {}

    def definition(self, name: str) -> Definition | None:
        with self.server.explained() as client:
            found = client.get(index=DEFINITIONS, id=name, ignore=404).get("_source")
        if found and (version := found.pop("beam_rda_version")) != VERSION:
            raise StreamError(f"The stream {name!r} has format version {version}, which needs a later beam_rda.")
        return Definition(**found) if found else None

    def names(self) -> list[str]:
        with self.server.explained() as client:
            exists = client.indices.exists(index=DEFINITIONS)
        return sorted(hit["_id"] for hit in self.server.hits(DEFINITIONS, {"_source": False})) if exists else []

    def define(self, definition: Definition) -> None:
        terms = {"type": "keyword", "doc_values": False}
        self.server.create(DEFINITIONS, {"enabled": False})
        self.server.create(index_of(definition.name), {"dynamic": "strict", "properties": _FIELDS | {"terms": terms}})
        whole = vars(definition) | {"beam_rda_version": VERSION}
        self._update(definition.name, {"doc": {"retention_days": definition.retention_days}, "upsert": whole})

    def _update(self, name: str, body: dict[str, Any]) -> None:
        with self.server.explained() as client:
            client.update(index=DEFINITIONS, id=name, body=body, retry_on_conflict=20)

    def put(self, definition: Definition, rows: Sequence[Kept], frame: pl.DataFrame) -> None:
        name, index, stored = definition.name, index_of(definition.name), self.definition(definition.name)
        if stored is None:
            raise StreamError(f"The persistent stream {name!r} has been deleted.")
        if not set(definition.columns) <= set(stored.columns):
            self._update(name, {"script": {"source": _ADD_COLUMNS, "params": {"names": definition.columns}}})
        self.server.bulk(
            (
                (
                    {"index": {"_index": index, "_id": key, "version": version, "version_type": "external"}},
                    f'{{"version":{version},"row":{payload.decode()},"terms":{terms}}}',
                )
                for (key, version, payload), terms in zip(rows, _terms(frame), strict=True)
            ),
            harmless=[409],  # a newer row of that key is there
        )
        if definition.retention_days and time.time() - self._purged.get(name, 0) > 3600:
            self._purged[name] = time.time()
            expired = {"range": {"version": {"lt": definition.oldest(dt.datetime.now(dt.UTC))}}}
            with self.server.explained() as client:
                client.delete_by_query(index=index, body={"query": expired}, conflicts="proceed")

    def scan(self, definition: Definition, sieve: Sieve, oldest: int, size: int) -> Iterator[list[Kept]]:
        query = {"bool": {"filter": [{"range": {"version": {"gte": oldest}}}, _query(sieve)]}}
        body = {"query": query, "sort": "version"}
        hits = self.server.hits(index_of(definition.name), body)
        rows = (Kept(hit["_id"], hit["_source"]["version"], json.dumps(hit["_source"]["row"]).encode()) for hit in hits)
        return paged(rows, size, Kept.size)

    def delete(self, name: str, rows: Sequence[tuple[str, int]]) -> None:
        facts = ({"_index": index_of(name), "_id": key, "version": version} for key, version in rows)
        self.server.bulk((({"delete": each | {"version_type": "external_gte"}}, None) for each in facts), [404, 409])

    def drop(self, name: str) -> None:
        with self.server.explained() as client:
            client.delete(index=DEFINITIONS, id=name, ignore=404)
            client.indices.delete(index=index_of(name), ignore=404)


def _sortable(numbers: Any) -> list[str]:
    """Text that sorts as the floats do."""
    bits = (np.asarray(numbers, np.float64) + 0.0).view(np.int64)
    return [f"{each:016x}" for each in (bits ^ (bits >> 63 | np.int64(-(2**63)))).view(np.uint64).tolist()]


def _terms(frame: pl.DataFrame) -> list[str]:
    """For each row a JSON list. Beside its terms, a value has a mark for each of their kinds, and `?` for not null."""
    terms = [pl.Series([None] * frame.height, dtype=pl.String)]
    for series in (frame[name] for name in visible(frame) if len(name) <= _LONGEST_NAME):
        name, value = json.dumps(series.name), pl.first()
        if series.dtype.is_numeric():
            numbers = series.cast(pl.Float64)
            texts = pl.Series(_sortable(numbers.fill_null(0))).set(~numbers.is_finite().fill_null(False), None)
            kinds = {"n": value}
        elif series.dtype in (pl.String, pl.Datetime):
            texts, is_short = text_of(series), value.str.len_chars() <= _LONGEST_TERM
            is_time = value.str.contains(_ISO_IN_UTC)
            kinds = {"t": pl.when(is_short).then(value), "z": pl.when(is_time).then(value.str.head(19))}
        else:
            texts, kinds = series, {}
        for letter, part in kinds.items():
            term = texts.to_frame().select(f"{letter}{name}" + part).to_series()
            terms += [term, pl.select(pl.when(term.is_not_null()).then(pl.lit(f"{letter}:{name}"))).to_series()]
        terms.append(pl.select(pl.when(series.is_not_null()).then(pl.lit(f"?{name}"))).to_series())
    table = pl.DataFrame(each.alias(str(at)) for at, each in enumerate(terms))
    items = pl.concat_str([as_json(pl.col(at), pl.String()) for at in table.columns], separator=",", ignore_nulls=True)
    return table.select("[" + items + "]").to_series().to_list()


def _query(sieve: Sieve) -> dict[str, Any]:
    if isinstance(sieve, Every | Some):
        return {"bool": {"filter" if isinstance(sieve, Every) else "should": [*map(_query, sieve.terms)]}}
    name = json.dumps(sieve.column)
    if len(sieve.column) > _LONGEST_NAME or (isinstance(sieve, Texts) and len(sieve.values) > 10_000):
        return {"match_all": {}}
    test: dict[str, Any]
    if isinstance(sieve, Texts):
        letter, test = "t", {"terms": {"terms": [f"t{name}{text}" for text in sieve.values]}}
    else:
        letter, ends = "n" if isinstance(sieve, Numbers) else "z", (sieve.low, sieve.high)
        low, high = _sortable(ends) if letter == "n" else (f"{end:%Y-%m-%dT%H:%M:%S}" for end in ends)
        test = {"range": {"terms": {"gte": f"{letter}{name}{low}", "lte": f"{letter}{name}{high}"}}}
    other_kind = {"filter": {"term": {"terms": f"?{name}"}}, "must_not": {"term": {"terms": f"{letter}:{name}"}}}
    return {"bool": {"should": [test, {"bool": other_kind}]}}
