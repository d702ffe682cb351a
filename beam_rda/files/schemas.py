"""JSON Schemas: finding one with all that it refers to, and testing rows against it."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import jsonschema_rs
import polars as pl

from beam_rda.core.run import Run
from beam_rda.core.storage import absolute, is_local, locate, read_text, shown
from beam_rda.errors import FileError, ParameterError
from beam_rda.files.formats.json_rows import loads
from beam_rda.values import hidden
from beam_rda.values.columns import pick, visible
from beam_rda.values.text import json_rows


@dataclass
class JsonSchema:
    """`resources` holds every document that `document` refers to, so that a worker fetches nothing."""

    document: Any
    base: str | None
    resources: dict[str, Any]

    @classmethod
    def find(cls, given: Any, run: Run, allow_network: bool) -> "JsonSchema":
        """`given` is a schema, a name in the workspace's `schemas` folder, a path or a URL."""
        schema = cls(given, None, {})
        if isinstance(given, str):
            system, path = locate(named := f"{run.workspace}/schemas/{given}.json") if "/" not in given else (None, "")
            url = named if system and system.isfile(path) else absolute(given)
            schema = cls(_read(url), Path(url).as_uri() if is_local(url) else shown(url), {})

        def fetch(uri: str) -> Any:
            if not allow_network and not (uri.startswith("file:") and (schema.base or "file:").startswith("file:")):
                raise FileError(f"{shown(uri)} is not fetched unless allow_network is given")
            return schema.resources.setdefault(uri, _read(unquote(uri) if is_local(uri) else uri))

        try:
            schema._compiled(fetch)
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            raise ParameterError(f"schema: {str(error).splitlines()[0]}", "schema") from None
        return schema

    def stored(self) -> dict[str, Any]:
        return {"document": self.document, "base": self.base, "resources": self.resources}

    def __reduce__(self) -> tuple[Any, ...]:
        return JsonSchema, tuple(self.stored().values())

    def _compiled(self, fetch: Any) -> Any:
        return jsonschema_rs.validator_for(self.document, retriever=fetch, base_uri=self.base)

    @cached_property
    def _validator(self) -> Any:
        return self._compiled(self.resources.__getitem__)

    def flag(self, frame: pl.DataFrame) -> pl.DataFrame:
        """A table cannot tell null from absent.

        So a null is left out, unless its property's schema names null, or only `patternProperties` describe it.
        """
        names = visible(frame)
        optional = [name for name in names if frame[name].has_nulls() and not self._keeps_null(name)]
        texts = json_rows(pick(frame, names))
        records = loads(f"[{texts.str.join(',').item()}]".encode())
        for name in optional:
            for at in frame[name].is_null().arg_true().to_list():
                del records[at][name]
        bad = (~pl.Series(list(map(self._validator.is_valid, records)), dtype=pl.Boolean)).arg_true()
        if bad.is_empty():
            return frame
        faults = pl.DataFrame(
            [self._fault(records[at]) for at in bad], {"column": pl.String, "reason": pl.String}, orient="row"
        )
        column, reason = (series.clear(frame.height).scatter(bad, series) for series in faults)
        return hidden.flag(frame, reason.is_not_null(), column, reason)

    @cached_property
    def _objects(self) -> list[dict[str, Any]]:
        found, waiting = [], [self.document, *self.resources.values()]
        while waiting:
            node = waiting.pop()
            waiting += node.values() if isinstance(node, dict) else node if isinstance(node, list) else []
            found += [node] * isinstance(node, dict)
        return found

    def _keeps_null(self, name: str) -> bool:
        properties, patterns = (
            [each[key] for each in self._objects if isinstance(each.get(key), dict)]
            for key in ("properties", "patternProperties")
        )
        described = [each[name] for each in properties if name in each]
        if described:
            return any(map(_names_null, described))
        return any(jsonschema_rs.is_valid({"pattern": pattern}, name) for each in patterns for pattern in each)

    def _fault(self, record: Any) -> tuple[str | None, str]:
        """The validator's own message would quote the value."""
        error = next(self._validator.iter_errors(record))
        column = error.instance_path[0] if error.instance_path else getattr(error.kind, "property", None)
        rule = "/".join(map(str, error.schema_path))
        return column, "a value is required" if rule.endswith(
            "required"
        ) and not error.instance_path else f"it fails the schema's rule /{rule}"


def _names_null(schema: Any) -> bool:
    if not isinstance(schema, dict):
        return False
    kinds = schema.get("type", [])
    branches = [*schema.get("anyOf", []), *schema.get("oneOf", [])]
    return (
        "null" in kinds or None in [*schema.get("enum", []), schema.get("const", 0)] or any(map(_names_null, branches))
    )


def _read(url: str) -> Any:
    try:
        return json.loads(read_text(url))
    except ValueError as error:
        raise FileError(f"{shown(url)}: the schema is not JSON: {error}") from None
