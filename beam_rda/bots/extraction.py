"""Bots that cut columns out of text."""

from functools import cached_property
from typing import Annotated, Any, ClassVar

import polars as pl
from pydantic import Field

from beam_rda.core.batch import Lineage
from beam_rda.core.parameters import Column, Columns, Regex, Text, several
from beam_rda.core.run import Run
from beam_rda.core.shapes import Action, CheckBot, ValueBot, derived
from beam_rda.core.storage import read_text
from beam_rda.errors import LimitError, ParameterError, TextError
from beam_rda.files.listing import list_files
from beam_rda.languages import regex
from beam_rda.languages.grok import Library, Matcher, library
from beam_rda.values import frames, hidden
from beam_rda.values.columns import HIDDEN, get, is_reserved, overlay
from beam_rda.values.python import MAX_COLUMNS
from beam_rda.values.text import text_of

_KINDS = {
    "IP": "ip",
    "IPV4": "ip",
    "IPV6": "ip",
    "IPORHOST": "ip",
    "SYSLOGHOST": "ip",
    "EMAILADDRESS": "email",
    "HTTPDUSER": "email",
}
_POSITION = f"{HIDDEN}row"


class Grok(ValueBot, CheckBot, name="dm:grok"):
    """Extract fields with Logstash's grok patterns. A capture that is empty or took no part is null."""

    example = "@dm:grok  column = 'message' & pattern = '%{WORD:verb} %{URIPATH:path} took %{INT:ms:int}ms'"

    needed: ClassVar[Any] = None
    """If it is set, it tells which captures a later step looks at."""

    column: Column = "raw"
    pattern: Annotated[list[Text], several, Field(min_length=1)] | None = None
    """Given several times, or as a list, the patterns are tried in order."""
    pattern_column: Column | None = None
    """A column that holds each row's pattern."""
    patterns_dir: Annotated[list[Text], several] | None = None
    """Pattern files in Logstash's layout, or their folder, loaded over the built-in ones."""
    action: Action | None = "tag"
    """For a row that does not match: `tag` keeps it, with the reason in `meta_grok_message`; `reject`; or `fail`."""

    def check(self) -> None:
        if (self.pattern is None) == (self.pattern_column is None):
            raise ParameterError("dm:grok needs either pattern or pattern_column.")
        self.types_vary = self.pattern_column is not None
        self.loaded: Library = {}
        if not self.patterns_dir:
            self._check_patterns()

    def look(self, run: Run) -> None:
        if self.patterns_dir:
            self.loaded = library.read_patterns(
                read_text(file.url) for name in self.patterns_dir for file in list_files(name)
            )
            self._check_patterns()

    def _check_patterns(self) -> None:
        for pattern in self.pattern or []:
            with self.about("pattern", pattern):
                Matcher([pattern], library.built_in() | self.loaded)

    @cached_property
    def _matchers(self) -> dict[tuple[str, ...], Matcher]:
        return {}

    def _matcher(self, *patterns: str) -> Matcher:
        if patterns not in self._matchers:
            if len(self._matchers) > 4096:
                self._matchers.clear()
            self._matchers[patterns] = Matcher(patterns, library.built_in() | self.loaded, self.needed)
        self._used.append(self._matchers[patterns])
        return self._matchers[patterns]

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        text, self._used = text_of(get(frame, self.column)), list[Matcher]()
        captures, why = (
            self._by_row(text, text_of(get(frame, self.pattern_column)))
            if self.pattern_column
            else self._matcher(*self.pattern or []).match(text)
        )
        self.step.count(unmatched=why.count())
        frame = overlay(frame, captures)
        if self.action == "tag":
            return frame.with_columns(why.alias(self.message_column))
        return hidden.flag(frame, why.is_not_null(), self.column, why)

    def tagged(self, frame: pl.DataFrame) -> pl.DataFrame:
        return frame  # `apply` has done it

    def _by_row(self, text: pl.Series, patterns: pl.Series) -> tuple[pl.DataFrame, pl.Series]:
        results = [pl.DataFrame(schema={_POSITION: pl.UInt32, hidden.ERROR: pl.String})]
        for pattern, places in (
            patterns.to_frame("pattern").with_row_index().group_by("pattern", maintain_order=True).all().iter_rows()
        ):
            result = pl.DataFrame({_POSITION: pl.Series(places, dtype=pl.UInt32)})
            try:
                captures, why = (
                    self._matcher(pattern).match(text.gather(places)) if pattern else (result, "the row has no pattern")
                )
            except TextError:
                captures, why = result, "the row's pattern is not valid"
            results.append(result.with_columns(*captures, pl.lit(why).alias(hidden.ERROR)))
        result = frames.interleave(*results, by=_POSITION)
        return result.drop(_POSITION, hidden.ERROR), result[hidden.ERROR]

    def lineage(self, before: Lineage, frame: pl.DataFrame) -> Lineage:
        fields = (item for matcher in self._used for item in matcher.named_patterns.items())
        return derived(
            before,
            {name: [self.column, *(HIDDEN + _KINDS[each] for each in used if each in _KINDS)] for name, used in fields},
        )


class Extract(ValueBot, name="dm:extract"):
    """Add a column for each named group of a Python regex. Where it does not match, they are null."""

    example = r"@dm:extract  columns = 'message' & expr = 'took (?P<ms>\d+)ms'"

    columns: Columns
    """Searched in order; a group takes its first value."""
    expr: Regex

    def check(self) -> None:
        if not regex.compiled(self.expr).names:
            raise ParameterError("expr needs a named group, such as (?P<name>...).", "expr")

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        groups = pl.DataFrame(height=frame.height)
        for name in reversed(self.columns):
            found, failed = regex.compiled(self.expr).extract(text_of(get(frame, name)))
            groups, frame = overlay(groups, found.struct.unnest()), hidden.flag(frame, failed, name, regex.TOO_HARD)
        return overlay(frame, groups)

    def lineage(self, before: Lineage, frame: pl.DataFrame) -> Lineage:
        return derived(before, dict.fromkeys(regex.compiled(self.expr).names, self.columns))


class ParseKv(ValueBot, name="dm:parse-kv"):
    """Add a text column for each `key=value` pair.

    A value in quotes may hold separators. Of a repeated key, the last counts.
    """

    example = "@dm:parse-kv  column = 'labels'"

    column: Column = "raw"
    sep: Annotated[Text, Field(min_length=1)] | None = None
    """The characters that separate pairs. By default, white space."""
    kv_sep: Annotated[Text, Field(min_length=1)] = "="
    keys: Columns | None = None
    """Take only these. The rows are then not held back until all keys are known."""
    prefix: Text = ""
    """Put before each new name. A name that the input has already becomes `column_key`."""

    def check(self) -> None:
        self.types_vary = self.keys is None

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        between = "".join(f"\\x{{{ord(each):x}}}" for each in self.sep) if self.sep else r"\s"
        mark = pl.escape_regex(self.kv_sep)
        quoted = r'"(?:[^"\\]|\\.)*"|' + r"'(?:[^'\\]|\\.)*'"
        pair = rf"(?s)[\w@][\w.@/-]*{mark}(?:{quoted}|[^{between}]*)"
        pairs = (
            text_of(get(frame, self.column))
            .str.extract_all(pair)
            .to_frame("pair")
            .with_row_index("row")
            .explode("pair")
            .drop_nulls()
        )
        pairs = pairs.select(
            "row", pl.col("pair").str.splitn(self.kv_sep, 2).struct.rename_fields(["key", "value"]).struct.unnest()
        )
        value = pl.col("value")
        inside = pl.when(value.str.contains(f"(?s)^(?:{quoted})$")).then(value)
        plain = inside.str.slice(1).str.head(-1).str.replace_all(r"""\\([\\"'])""", "${1}")
        pairs = pairs.with_columns(value=pl.coalesce(plain, value))
        if self.keys is None and pairs["key"].n_unique() > MAX_COLUMNS:
            raise LimitError(
                f"The rows have more than {MAX_COLUMNS:,} different keys. Name those that you need in keys."
            )
        by_key = pairs.filter(pl.col("key").is_in(self.keys) if self.keys else True).partition_by("key", as_dict=True)
        columns = {}
        for key in self.keys or [key for (key,) in by_key]:
            found = by_key.get((key,), pairs.clear())
            found = found.filter(pl.col("row").ne_missing(pl.col("row").shift(-1)))
            columns[free_name(self.prefix + key, self.column, frame)] = (
                pl.Series(dtype=pl.String).clear(frame.height).scatter(found["row"], found["value"])
            )
        self._added = list(columns)
        return frame.with_columns(**columns)

    def lineage(self, before: Lineage, frame: pl.DataFrame) -> Lineage:
        return derived(before, {name: [self.column] for name in self._added})


def free_name(key: str, parent: str, frame: pl.DataFrame) -> str:
    """A key found in the data never overwrites a column."""
    while key in frame.columns or not key or is_reserved(key):
        key = f"{parent}_{key}"
    return key
