"""Regexes in Python's syntax, run on whole columns, that cannot hang.

Rows on which Polars' engine is sure to agree with Python's go to Polars. The rest go to the `regex` package, which
takes a time limit.
"""

import re
from collections.abc import Callable
from functools import cached_property, lru_cache
from itertools import accumulate
from re import _parser
from typing import Any, Literal

import polars as pl

from beam_rda.errors import TextError
from beam_rda.values.frames import patched

SECONDS_PER_ROW = 1.0
MAX_NESTING, MAX_UNROLLED = 100, 200_000
TOO_HARD = "the regex backtracks too much on this row"

_CATEGORIES = {"DIGIT": "0-9", "SPACE": r"\t-\r\x1c-\x20", "WORD": "0-9A-Za-z_"}
_ANCHORS = {"BEGINNING": r"\A", "BEGINNING_STRING": r"\A", "END": r"\z", "END_STRING": r"\z", "BOUNDARY": r"(?-u:\b)"}
_WRAPPERS = {"search": "{}", "match": r"\A(?:{})", "fullmatch": r"\A(?:{})\z"}
_TOKENS = r"(?s:\\N\{.*?\}|\\.|\(\?#.*?\)|(?P<set>\[\^?+\]?+(?:\\.|[^]\\])*\]))|(?P<brace>\{)(?![0-9]*,?[0-9]*\})"


def _as_in_re(token: re.Match[str]) -> str:
    """The `regex` package would take `a{e}` for a fuzzy match, and `[[:alpha:]]` for a POSIX class."""
    if token["set"]:
        return "[" + re.sub(r"(?s)(\\.)|\[", lambda found: found[1] or r"\[", token[0][1:])
    return r"\{" if token["brace"] else token[0]


def _unrolled(tree: Any) -> int:
    """The `regex` package makes a copy of a piece for each time that it must occur, and one for the rest."""
    total, waiting = 0, [(tree, 1)]
    while waiting:
        node, copies = waiting.pop()
        match node:
            case _parser.SubPattern():
                total += copies * len(node)
                waiting += [(argument, copies) for _, argument in node]
            case (int(least), int(most), _parser.SubPattern() as repeated):
                waiting.append((repeated, copies * (least + (most > least) or 1)))
            case [*parts]:
                waiting += [(part, copies) for part in parts]
    return total


class _OnlyPythonError(Exception):
    pass


class Regex:
    """Each method gives the results, and which rows took too long and so have none."""

    def __init__(self, text: str) -> None:
        self.text = str(text)
        brackets = re.findall("[()]", re.sub(_TOKENS, "", self.text))
        if max(accumulate(1 if each == "(" else -1 for each in brackets), default=0) > MAX_NESTING:
            raise TextError(f"The regex is nested more than {MAX_NESTING} levels deep.", 0, len(self.text))
        try:
            self.compiled = re.compile(self.text)
        except (re.error, RecursionError, OverflowError, ValueError) as error:
            at = getattr(error, "pos", None) or 0
            raise TextError(f"The regex is not valid: {getattr(error, 'msg', error)}.", at, at + 1) from None
        self.names = list(self.compiled.groupindex)
        self._differs_on: set[str] = set()
        tree = _parser.parse(self.text)
        if _unrolled(tree) > MAX_UNROLLED:
            raise TextError(f"The regex repeats to more than {MAX_UNROLLED:,} pieces.", 0, len(self.text))
        self._can_be_empty = tree.getwidth()[0] == 0
        try:
            self._native: str | None = self._rust(tree, tree.state.flags)
            pl.Series([""]).str.contains(self._native)
        except (_OnlyPythonError, RecursionError, pl.exceptions.ComputeError):
            self._native = None

    @cached_property
    def timed(self) -> Any:
        import regex

        comments = r"|#.*" if self.compiled.flags & re.VERBOSE else ""
        return regex.compile(re.sub(_TOKENS + comments, _as_in_re, self.text))

    def test(
        self, rows: pl.Series, how: Literal["search", "match", "fullmatch"] = "search"
    ) -> tuple[pl.Series, pl.Series]:
        return self._run(
            rows,
            lambda plain: plain.str.contains(_WRAPPERS[how].format(self._native)),
            lambda text: getattr(self.timed, how)(text, timeout=SECONDS_PER_ROW) is not None,
            pl.Boolean(),
        )

    def extract(self, rows: pl.Series) -> tuple[pl.Series, pl.Series]:
        """A struct of the named groups of the first match."""

        def natively(plain: pl.Series) -> pl.Series:
            groups = plain.str.extract_groups(self._native or "").struct.unnest()
            return groups.select(
                pl.nth(at - 1).alias(name) for name, at in self.compiled.groupindex.items()
            ).to_struct()

        def one(text: str) -> dict[str, str | None]:
            found = self.timed.search(text, timeout=SECONDS_PER_ROW)
            return found.groupdict() if found else dict.fromkeys(self.names)

        return self._run(rows, natively, one, pl.Struct(dict.fromkeys(self.names, pl.String)))

    def first(self, rows: pl.Series, how: Literal["search", "match"]) -> tuple[pl.Series, pl.Series]:
        """The first group of the first match, or the whole match if there is no group."""
        group = min(self.compiled.groups, 1)

        def one(text: str) -> dict[str, str | None]:
            found = getattr(self.timed, how)(text, timeout=SECONDS_PER_ROW)
            return {"text": found and found[group]}

        def natively(plain: pl.Series) -> pl.Series:
            return plain.str.extract(_WRAPPERS[how].format(self._native), group).to_frame("text").to_struct()

        found, failed = self._run(rows, natively, one, pl.Struct({"text": pl.String}))
        return found.struct.field("text"), failed

    def spans(self, rows: pl.Series) -> tuple[dict[str, list[tuple[int, int]]], pl.Series]:
        """For each distinct text that matches, where it does."""
        (found, failed), spans = self.test(rows), {}
        for text in rows.filter(found).unique().to_list():
            try:
                spans[text] = [match.span() for match in self.timed.finditer(text, timeout=SECONDS_PER_ROW)]
            except TimeoutError:
                failed |= rows.eq_missing(text)
        return spans, failed

    def replace(self, rows: pl.Series, template: str) -> tuple[pl.Series, pl.Series]:
        native = self.native_template(template)
        return self._run(
            rows,
            None if self._can_be_empty else lambda plain: plain.str.replace_all(f"(?:{self._native})", native),
            lambda text: self.timed.sub(template, text, timeout=SECONDS_PER_ROW),
            pl.String(),
        )

    def native_template(self, template: str) -> str:
        """Check a replacement, and spell it for Polars."""
        marks = [chr(0x100000 + number) for number in range(self.compiled.groups + 1)]
        names = {number: f"?P<{name}>" for name, number in self.compiled.groupindex.items()}
        probe = "".join(f"(?=.{{{number}}}({names.get(number, '')}.))" for number in range(1, len(marks)))
        found = re.match(f"{probe}.", "".join(marks))
        assert found
        try:
            expanded = found.expand(template)
        except (re.error, IndexError) as error:
            raise TextError(
                f"The replacement is not valid: {getattr(error, 'msg', error)}.", 0, len(template)
            ) from None
        return expanded.translate({ord("$"): "$$"} | {ord(mark): f"${{{at}}}" for at, mark in enumerate(marks)})

    def _run(
        self,
        rows: pl.Series,
        natively: Callable[[pl.Series], pl.Series] | None,
        one: Callable[[str], Any],
        dtype: pl.DataType,
    ) -> tuple[pl.Series, pl.Series]:
        failed = pl.repeat(False, len(rows), eager=True)
        if self._native is None or natively is None:
            special, values = rows.is_not_null(), pl.Series(dtype=dtype).clear(len(rows))
        else:
            special = rows.str.contains("|".join(self._differs_on)).fill_null(False) if self._differs_on else failed
            values = natively(rows)
        if not special.any():
            return values.alias(rows.name), failed
        texts = rows.filter(special).to_list()
        results = {}
        for text in set(texts):
            try:
                results[text] = one(text)
            except TimeoutError:
                results[text] = None
        extra = pl.Series([results[text] for text in texts], dtype=dtype)
        values = patched(values.to_frame("value"), special.arg_true(), extra.to_frame("value")).to_series()
        return values.alias(rows.name), special & values.is_null()

    def _rust(self, tree: Any, flags: int) -> str:
        return "".join(self._item(str(kind), argument, flags) for kind, argument in tree)

    def _item(self, kind: str, argument: Any, flags: int) -> str:
        if kind in ("LITERAL", "NOT_LITERAL", "IN"):
            members = argument if kind == "IN" else [("NEGATE", None)] * (kind != "LITERAL") + [("LITERAL", argument)]
            body = "".join(self._member(str(member), value, flags) for member, value in members)
            return f"(?i:[{body}])" if flags & re.IGNORECASE else f"[{body}]"
        if kind == "ANY":
            return "(?s:.)" if flags & re.DOTALL else "."
        if kind == "AT" and (anchor := str(argument).removeprefix("AT_")) in _ANCHORS:
            self._differs_on.add(r"[^\x00-\x7f]" if anchor == "BOUNDARY" else r"\n")
            return _ANCHORS[anchor]
        if kind == "BRANCH":
            return f"(?:{'|'.join(self._rust(branch, flags) for branch in argument[1])})"
        if kind == "SUBPATTERN":
            group, on, off, body = argument
            return f"({'' if group else '?:'}{self._rust(body, (flags | on) & ~off)})"
        if kind in ("MAX_REPEAT", "MIN_REPEAT") and argument[2].getwidth()[0] > 0:
            least, most, body = argument
            times = f"{{{least},{'' if str(most) == 'MAXREPEAT' else most}}}{'?' * (kind == 'MIN_REPEAT')}"
            return f"(?:{self._rust(body, flags)}){times}"
        raise _OnlyPythonError

    def _member(self, kind: str, value: Any, flags: int) -> str:
        if kind == "NEGATE":
            return "^"
        if kind == "CATEGORY" or flags & re.IGNORECASE:
            self._differs_on.add(r"[^\x00-\x7f]")
        if kind == "CATEGORY":
            if flags & re.ASCII:
                raise _OnlyPythonError
            return f"[{'^' * ('NOT' in str(value))}{_CATEGORIES[str(value).rpartition('_')[2]]}]"
        ends = value if kind == "RANGE" else (value,)
        if flags & re.IGNORECASE and max(ends) > 127:
            raise _OnlyPythonError
        return "-".join(f"\\x{{{end:x}}}" for end in ends)


compiled = lru_cache(maxsize=4096)(Regex)
