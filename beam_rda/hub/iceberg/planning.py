"""Finding the files of a table that a query may match."""

import math
from functools import lru_cache, reduce
from typing import Any

from pyiceberg import expressions, types
from pyiceberg.expressions import AlwaysTrue, BooleanExpression, visitors
from pyiceberg.manifest import DataFile, ManifestContent, ManifestFile
from pyiceberg.schema import Schema
from pyiceberg.table import FileScanTask, Table

from beam_rda.languages.cfxql.sieve import Every, Numbers, Sieve, Some, Texts, Times
from beam_rda.languages.times.epoch import EPOCH, micros

_LONG = 2**63 - 1


def tasks(table: Table, sieve: Sieve) -> list[FileScanTask]:
    """In the order in which they were committed."""
    snapshot, schema = table.current_snapshot(), table.schema()
    manifests, condition = snapshot.manifests(table.io) if snapshot else [], _condition(sieve, schema)
    if any(manifest.content != ManifestContent.DATA for manifest in manifests):
        return sorted(table.scan(condition).plan_files(), key=lambda task: task.file.file_path)
    found = []
    by_bounds = visitors._InclusiveMetricsEvaluator(schema, condition).eval
    for number, spec in table.specs().items():
        projected = visitors.inclusive_projection(schema, spec)(condition)
        by_manifest = visitors.manifest_evaluator(spec, schema, projected)
        by_partition = visitors.expression_evaluator(Schema(*spec.partition_type(schema).fields), projected, True)
        known: dict[Any, bool] = {}
        for manifest in (each for each in manifests if each.partition_spec_id == number and by_manifest(each)):
            for commit, values, file in _entries(manifest, _Any(table.io)):
                if (
                    known[values] if values in known else known.setdefault(values, by_partition(file.partition))
                ) and by_bounds(file):
                    found.append((commit, file.file_path, file))
    return [FileScanTask(file) for *_, file in sorted(found, key=lambda each: each[:2])]


class _Any:
    """An argument that a cache takes no heed of."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, _: object) -> bool:
        return True

    def __hash__(self) -> int:
        return 0


@lru_cache(maxsize=64)
def _entries(manifest: ManifestFile, io: _Any) -> list[tuple[int, tuple[Any, ...], DataFile]]:
    """A manifest never changes, and reading it takes longer than a day's rows do."""
    entries = manifest.fetch_manifest_entry(io.value)
    return [(each.sequence_number or 0, tuple(each.data_file.partition), each.data_file) for each in entries]


def _condition(sieve: Sieve, schema: Schema) -> BooleanExpression:
    if isinstance(sieve, Every | Some):
        terms = [_condition(term, schema) for term in sieve.terms]
        return reduce(expressions.And if isinstance(sieve, Every) else expressions.Or, terms) if terms else AlwaysTrue()
    kind = next((field.field_type for field in schema.fields if field.name == sieve.column), None)
    low: Any
    high: Any
    match sieve, kind:
        case Texts(), types.StringType():
            return expressions.In(sieve.column, set(sieve.values))
        case Numbers(), types.IntegerType() | types.LongType():
            low, high = (math.floor(max(-_LONG, min(_LONG, end))) for end in (sieve.low, sieve.high))
            low = -_LONG - 1 if low == -_LONG else low
        case Numbers(), types.DoubleType():
            low, high = sieve.low, sieve.high
        case Times(), types.TimestampType() | types.TimestamptzType():
            low, high = micros(sieve.low), micros(sieve.high)
        case Times(), types.DateType():
            low, high = ((end - EPOCH).days for end in (sieve.low, sieve.high))
        case _:
            return AlwaysTrue()
    return expressions.And(
        expressions.GreaterThanOrEqual(sieve.column, low), expressions.LessThanOrEqual(sieve.column, high)
    )
