"""A sieve as a Polars expression, which a scan can test against a file's statistics."""

import math

import polars as pl

from beam_rda.languages.cfxql.sieve import Every, Numbers, Sieve, Some, Texts, Times
from beam_rda.values.columns import col
from beam_rda.values.types import EXACT_IN_FLOAT, TIMESTAMP


def passes(sieve: Sieve, schema: pl.Schema) -> pl.Expr:
    if isinstance(sieve, Every | Some):
        terms = [passes(term, schema) for term in sieve.terms]
        return (pl.all_horizontal if isinstance(sieve, Every) else pl.any_horizontal)(terms or [pl.lit(True)])
    values, dtype = col(sieve.column), schema.get(sieve.column)
    if isinstance(sieve, Texts) and dtype == pl.String:
        return values == sieve.values[0] if len(sieve.values) == 1 else values.is_in(sieve.values)
    if isinstance(sieve, Times) and dtype == TIMESTAMP:
        return values.is_between(sieve.low, sieve.high)
    if isinstance(sieve, Numbers) and dtype in (pl.Int32, pl.Int64, pl.Float64):
        up, down = (float, float) if dtype == pl.Float64 else (math.ceil, math.floor)
        tests = [values >= up(sieve.low)] if abs(sieve.low) < EXACT_IN_FLOAT else []
        tests += [values <= down(sieve.high)] if abs(sieve.high) < EXACT_IN_FLOAT else []
        return pl.all_horizontal(tests or [pl.lit(True)])
    return pl.lit(True)
