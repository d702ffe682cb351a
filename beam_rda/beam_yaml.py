"""The bots as Beam YAML transforms. `beam_rda.beam_yaml.RdaMask` is what a provider names for `dm:mask`."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Optional

import apache_beam as beam
import polars as pl
from apache_beam.typehints.row_type import RowTypeConstraint

from beam_rda import public
from beam_rda.bots.edges import ToRows
from beam_rda.core import parameters, registry
from beam_rda.core.batch import only
from beam_rda.core.bot import Bot
from beam_rda.core.parameters import Columns, Types
from beam_rda.core.positions import Commit
from beam_rda.core.run import Rows
from beam_rda.core.shapes import RowBot
from beam_rda.errors import ParameterError, suggest
from beam_rda.launch import catalogue
from beam_rda.values import casts
from beam_rda.values.columns import find
from beam_rda.values.python import built_in, to_json

_PYTHON_TYPES = {"str": str, "int": int, "float": float, "bool": bool}
_ERROR = {"element": str, "msg": str, "stack": str, "step": str, "source": str, "line": int, "column": str}
"""The first three are those of Beam's own error rows."""


def _row_type(fields: Mapping[str, type]) -> Any:
    return RowTypeConstraint.from_fields([(name, Optional[kind]) for name, kind in fields.items()])  # noqa: UP045


class _Typed(RowBot):
    schema: Types

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        return casts.with_types(
            only(frame, [find(frame.schema, name).values.alias(name) for name in self.schema]), self.schema
        )


class _ToRows(Bot):
    """Beam rows. Beam must know a schema while the graph is built, when no batch has been seen, so it is stated."""

    text_name = "RdaToRows"

    schema: Types | None = None
    columns: Columns | None = None

    def check(self) -> None:
        if self.schema and self.columns:
            raise ParameterError("Give schema or columns, not both.")
        if unfit := [name for name in self.schema or () if not name.isidentifier() or name.startswith("_")]:
            raise ParameterError(f"A field of a Beam row cannot be named {unfit[0]!r}. Rename the column first.")

    def build(self, rows: Rows) -> Rows:
        batches = rows.batches
        if self.schema and self.step.diverts:
            batches, rejects = batches | "Types" >> _Typed(self.schema).with_exception_handling()
            self._graph["rejects"].append(rejects)
        elif self.schema:
            batches |= "Types" >> _Typed(self.schema)
        kind = _row_type({name: _PYTHON_TYPES[kind] for name, kind in self.schema.items()}) if self.schema else Any
        as_rows = beam.Map(lambda row: beam.Row(**row)).with_output_types(kind)
        return Rows(batches | "Dicts" >> ToRows(self.columns) | "Rows" >> as_rows)


class _ErrorRows(beam.DoFn):
    def __init__(self, with_rows: bool | None) -> None:
        self.with_rows = with_rows
        """None until a bot that masks is met."""

    def process(self, reject: dict[str, Any]) -> Iterator[Any]:
        element = None if self.with_rows is False else to_json(built_in(reject["row"]))
        place = {name: reject[name] for name in ("step", "source", "line", "column")}
        yield beam.Row(element=element, msg=reject["reason"], stack="", **place)


def _applied(pipeline: beam.Pipeline) -> list[Any]:
    """The bots, error outputs and commits of this pipeline so far."""
    return pipeline.__dict__.setdefault("_rda_applied", [])


class _Transform(beam.PTransform):
    """Inputs other than `input` are parameters, such as `dict`."""

    def __init__(self, kind: Any, config: dict[str, Any]) -> None:
        super().__init__()
        handling = config.pop("error_handling", None)
        if handling is not None and (
            not isinstance(handling, dict) or not {"output"} <= {*handling} <= {"output", "rows"}
        ):
            raise ParameterError(
                "error_handling takes output, a name for the rows with errors; rows; and nothing else."
            )
        self.kind, self.config, self.errors = kind, config, handling and handling["output"]
        self.with_rows = parameters.validate("rows", bool | None, handling and handling.get("rows"))
        if self.errors == "good":
            raise ParameterError("'good' names the other rows. Choose another output for error_handling.")

    def expand(self, given: Any) -> Any:
        others = dict(given) if isinstance(given, dict) else {"input": given}
        if "input" not in others:
            raise ParameterError("A bot takes one input, or `input` and others named like its parameters.")
        given = others.pop("input")
        bot, applied = self.kind(**self.config, **others), _applied(given.pipeline)
        if "group" in bot.declared and bot.is_source and not bot.group and getattr(bot, "new_only", True):
            raise ParameterError("Give group, a name for this reader's position: a YAML pipeline has none of its own.")
        if bot.is_sink and any(isinstance(each, _Commit) for each in applied):
            raise ParameterError("RdaCommit must come after every sink.")
        applied.append(bot)
        result, rejects = given | bot.with_exception_handling() if self.errors else (given | bot, None)
        described = beam.ParDo(_ErrorRows(self.with_rows)).with_output_types(_row_type(_ERROR))
        applied.append(described.fn)
        if any(isinstance(each, Bot) and each.masks for each in applied):  # also in the outputs of earlier steps
            for each in (each for each in applied if isinstance(each, _ErrorRows)):
                each.with_rows = bool(each.with_rows)
        if rejects is None:
            return result
        errors = rejects | "Errors" >> described
        return {**(result if isinstance(result, dict) else {"good": result}), self.errors: errors}


class _Commit(beam.PTransform):
    """Move every source's position once every sink has published. Its input passes on."""

    def expand(self, given: Any) -> Any:
        pipeline = (next(iter(given.values())) if isinstance(given, dict) else given).pipeline
        applied = _applied(pipeline)
        sources, sinks = ([bot for bot in applied if hasattr(bot, name)] for name in ("position", "published"))
        if not sources or not sinks:
            raise ParameterError("RdaCommit comes after a stream or a new_only source, and a sink that is a bot.")
        applied.append(self)
        for source in sources:
            pipeline | Commit(source, sinks)
        return given


def kinds() -> dict[str, Any]:
    """Each bot by its YAML type. Beam has a Filter and an Explode of its own, hence the prefix."""
    ours = catalogue.usable(getattr(public, name) for name in public.__all__)
    theirs = {
        "".join(word.capitalize() for word in re.split("[:-]", bot.text_name)): bot
        for bot in catalogue.usable(registry.every())
        if not registry.is_built_in(bot)
    }
    every = theirs | {bot.__name__: bot for bot in ours} | {"ToRows": _ToRows, "Commit": _Commit}
    return {f"Rda{name}": bot for name, bot in sorted(every.items())}


def provider(installed: bool = True) -> str:
    """The file that a pipeline includes under `providers`."""
    names = [name for name, bot in kinds().items() if installed or registry.is_built_in(bot)]
    lines = ["# Generated by `python -m beam_rda bots --provider`.", "- type: python", "  config: {}", "  transforms:"]
    return "\n".join([*lines, *(f"    {name}: {__name__}.{name}" for name in names), ""])


def __getattr__(name: str) -> Callable[..., Any]:
    known = kinds() if name.startswith("Rda") else {}
    if name not in known:
        raise AttributeError(f"There is no transform {name!r}.{suggest(name, known, listing=False)}")
    kind = known[name]
    if kind is _Commit:
        return kind

    def transform(**config: Any) -> _Transform:
        return _Transform(kind, config)

    transform.__doc__ = catalogue.description(kind)
    transform.__dict__["_yaml_requires_inputs"] = not (kind.is_source or kind.may_start)
    return transform
