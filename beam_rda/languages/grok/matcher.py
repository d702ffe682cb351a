"""Matching a column against patterns, and giving the captures their types."""

from collections.abc import Callable, Sequence
from itertools import combinations

import polars as pl

from beam_rda.languages import processes
from beam_rda.languages.grok import engine
from beam_rda.languages.grok.library import Library, built_in
from beam_rda.languages.grok.translate import Capture, Translation, translate
from beam_rda.values.frames import patched
from beam_rda.values.text import as_json
from beam_rda.values.types import MIXED

NO_MATCH = "no pattern matches"
NO_TEXT = "the value is null"
TOO_HARD = "the pattern backtracks too much on this row"

SHORT_ROW = 16 * 1024
"""Longer rows, and rows that need more than QUICK_STEPS, are matched under a time limit."""
QUICK_STEPS = 100_000
SECONDS_PER_ROW = 2.0

_TYPES = {"": pl.String(), "int": pl.Int64(), "float": pl.Float64()}
_WHY = "0"  # the groups' columns are "1", "2" and so on


class Matcher:
    """Patterns that are tried in order. The columns and their types depend on the patterns alone."""

    def __init__(
        self, patterns: Sequence[str], library: Library | None = None, needed: Callable[[str], bool] | None = None
    ) -> None:
        """A field that is not `needed` gets the type Null, unless its type or a back reference bears on the match."""
        self._translations = [translate(pattern, library or built_in()) for pattern in patterns]
        fields: dict[str, list[Capture]] = {}
        for index, translation in enumerate(self._translations):
            for capture in translation.captures:
                fields.setdefault(capture.field, []).append(capture._replace(branches={0: index, **capture.branches}))
        self.schema = pl.Schema({field: _field_type(captures) for field, captures in fields.items()})
        if needed and not any("\\g{" in translation.row for translation in self._translations):
            unused = {
                field
                for field, captures in fields.items()
                if not (needed(field) or any(each.type for each in captures))
            }
            self._translations = [translate(pattern, library or built_in(), unused=unused) for pattern in patterns]
            self.schema = pl.Schema(self.schema | dict.fromkeys(unused, pl.Null()))
        self.named_patterns = {field: {capture.pattern for capture in captures} for field, captures in fields.items()}
        self._selections = [self._selection(translation.captures) for translation in self._translations]

    def match(self, rows: pl.Series, batched: bool = True) -> tuple[pl.DataFrame, pl.Series]:
        """The captures of each row, and why it did not match, which is null if it did."""
        why = _WHY
        while why in self.schema:
            why += "_"
        result = None
        for translation, (fields, reason) in zip(self._translations, self._selections, strict=True):
            left = None if result is None else result[why].is_in([NO_MATCH, TOO_HARD]).arg_true()
            groups = _groups(translation, rows if left is None else rows.gather(left), batched)
            found = groups.select(*fields, reason.alias(why))
            if result is None or left is None:
                result = found
            else:  # a row that was too hard for one pattern says so, unless a later one matches
                failed = found[why].eq_missing(NO_MATCH)
                result = patched(result, left.filter(~failed), found.filter(~failed))
        assert result is not None
        return pl.DataFrame(result.get_columns()[:-1] or None, height=len(rows)), result[why]

    def _selection(self, captures: list[Capture]) -> tuple[list[pl.Expr], pl.Expr]:
        values: dict[str, list[tuple[pl.Expr, pl.DataType]]] = {field: [] for field in self.schema}
        reasons = [pl.col(_WHY)]
        for number, capture in enumerate(captures, 1):
            text = pl.col(str(number))
            value = _typed(text, capture.type)
            values[capture.field].append((value, _TYPES[capture.type]))
            if capture.type:
                reason = f"the capture {capture.field!r} is not {'an int' if capture.type == 'int' else 'a float'}"
                reasons.append(pl.when(value.is_null() & (text != "-")).then(pl.lit(reason)))
        fields = [_merged(values[field], dtype).alias(field) for field, dtype in self.schema.items()]
        return fields, pl.coalesce(reasons)


def _field_type(captures: list[Capture]) -> pl.DataType:
    """A name that one match can capture twice holds a value or a list, as in Logstash."""
    kinds = {capture.type for capture in captures}
    once = all(one.excludes(other) for one, other in combinations(captures, 2))
    return _TYPES[kinds.pop()] if once and len(kinds) == 1 else MIXED


def _typed(text: pl.Expr, kind: str) -> pl.Expr:
    if kind == "int":  # Logstash drops a fraction
        return text.map_batches(_whole_numbers, pl.Int64, is_elementwise=True)
    return text.str.strip_chars().cast(pl.Float64, strict=False) if kind else text


def _whole_numbers(text: pl.Series) -> pl.Series:
    numbers = text.cast(pl.Int64, strict=False)
    if numbers.null_count() == text.null_count():
        return numbers
    return text.str.strip_chars().str.replace(r"^([-+]?[0-9]*)\.[0-9]*$", "${1}").cast(pl.Int64, strict=False)


def _merged(values: list[tuple[pl.Expr, pl.DataType]], dtype: pl.DataType) -> pl.Expr:
    if dtype != MIXED:
        return pl.coalesce([value for value, _ in values] or pl.lit(None, dtype))
    texts = [as_json(*value) for value in values] or [pl.lit(None, pl.String)]
    joined = pl.concat_str(texts, separator=",", ignore_nulls=True)
    count = pl.sum_horizontal(text.is_not_null() for text in texts)
    listed = pl.when(count > 1).then(pl.concat_str(pl.lit("["), joined, pl.lit("]"))).when(count == 1).then(joined)
    return listed.ext.to(MIXED)


def _groups(translation: Translation, rows: pl.Series, batched: bool) -> pl.DataFrame:
    """Each row's groups. Plain rows are matched as lines of one text, and the others one by one."""
    schema = {str(number): pl.String() for number in range(len(translation.captures) + 1)}
    if not batched or translation.lines is None or rows.is_empty():
        return _one_by_one(translation.row, rows, schema)
    text = pl.first()
    is_plain = text.str.len_bytes().is_between(1, SHORT_ROW) & ~text.str.contains("[\r\n\x1f]")
    plain = rows.to_frame().select(is_plain.fill_null(False)).to_series()
    all_plain = plain.all()
    groups = _as_lines(translation.lines, rows if all_plain else rows.filter(plain), schema)
    again = groups[_WHY].eq_missing(engine.UNDECIDED.decode())
    groups = groups.with_columns(pl.when(pl.col(_WHY).is_not_null()).then(pl.lit(NO_MATCH)).alias(_WHY))
    places = again.arg_true()
    if not all_plain:
        present = plain.arg_true()
        places = pl.concat([present.gather(places), (~plain & rows.is_not_null()).arg_true()])
        groups = patched(groups.clear(len(rows)).with_columns(pl.lit(NO_TEXT).alias(_WHY)), present, groups)
    if places.is_empty():
        return groups
    return patched(groups, places, _one_by_one(translation.row, rows.gather(places), schema))


def _as_lines(regex: str, rows: pl.Series, schema: dict[str, pl.String]) -> pl.DataFrame:
    if rows.is_empty():
        return pl.DataFrame(schema=schema)
    table = processes.over(rows, "\n", engine.rewrite, regex, len(schema) - 1, QUICK_STEPS)
    return pl.read_csv(table, separator=engine.SEPARATOR.decode(), quote_char=None, schema=schema)


def _one_by_one(regex: str, rows: pl.Series, schema: dict[str, pl.String]) -> pl.DataFrame:
    blank = (None,) * (len(schema) - 1)
    known: dict[bytes | None, tuple[str | None, ...]] = {None: (NO_TEXT, *blank)}
    texts = rows.cast(pl.Binary).to_list()
    for row in texts:
        if row not in known:
            found: object = engine.search(regex, QUICK_STEPS, row) if len(row) <= SHORT_ROW else True
            if found is True:
                steps = 1 << (10_000_000 + 50 * len(row)).bit_length()
                found = processes.limited(SECONDS_PER_ROW, engine.search, regex, min(steps, 2**31), row)
            if isinstance(found, tuple):
                known[row] = (None, *(group.decode() if group else None for group in found[: len(blank)]))
            else:
                known[row] = (NO_MATCH if found is False else TOO_HARD, *blank)
    return pl.DataFrame([known[row] for row in texts], schema, orient="row")
