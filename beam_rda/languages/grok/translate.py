"""A grok pattern, in Oniguruma's dialect, as a PCRE2 regex."""

import re
from collections.abc import Container
from functools import cache
from typing import NamedTuple

import pcre2

from beam_rda.errors import TextError, suggest
from beam_rda.languages.grok.library import Library

MAX_NESTING = 100
MAX_PIECES = 200_000

_REFERENCE = re.compile(r"%\{(\w+)(?::([^:}?]+))?(?::([^:}?]*))?\??\}")
_QUANTIFIER = re.compile(r"[*+?][?+]?|\{(?:\d+,\d*|,\d+)\}\??|\{\d+\}")
_NAMED_GROUP = re.compile(r"\(\?P?(?:<(?![=!])([^>]+)>|'([^']+)')")
_OTHER_GROUP = re.compile(r"\((\?(?:[:>=!]|<[=!]))?")
_OPTIONS = re.compile(r"\(\?([imx]*)(?:-([imx]+))?([:)])")
_IGNORED = re.compile(r"\(\?#[^)]*\)")
_SPACING = re.compile(r"\s+|#[^\n]*")
_BACK_REFERENCE = re.compile(r"\\k[<']([^>']+)[>']")
_ESCAPE = re.compile(r"\\(?:[pP]\{[^}]*\}|c.|.)", re.DOTALL)
_CODE_POINT = re.compile(
    r"\\(?:x\{([\da-fA-F]+)\}|x([\da-fA-F]{1,2})|u([\da-fA-F]{4})|(0[0-7]{0,2}|[1-3][0-7]{2}))", re.A
)
_UNSUPPORTED = re.compile(r"\\(?:[NOyY]|g[<']|[CM]-|o\{|\Z)")
_POSIX_CLASS = re.compile(r"\[:\^?[a-z]+:\]")
_POSIX_PROPERTY = re.compile(r"\\p\{(alnum|alpha|blank|cntrl|digit|graph|lower|print|punct|space|upper|word)\}", re.I)

# In Oniguruma \d, \s and \w are ASCII, while \b and the POSIX classes know Unicode.
_CLASS_ESCAPES = {r"\h": "0-9a-fA-F", r"\H": "[:^xdigit:]", r"\v": r"\x0b"}
_ASSERTIONS = {r"\b": r"(?-aW:\b)", r"\B": r"(?-aW:\B)", "^": "^", "$": "$"}
_TEXT_EDGES = {r"\A": "^", r"\G": "^", r"\z": "$", r"\Z": "$"}
_ROW_ONLY = (r"\R", r"\X", r"\K")


class Capture(NamedTuple):
    """A capturing group. `branches` says, for each alternation around it, which branch it is in."""

    field: str
    type: str
    branches: dict[int, int]
    pattern: str = ""

    def excludes(self, other: "Capture") -> bool:
        return any(other.branches.get(choice, branch) != branch for choice, branch in self.branches.items())


class Translation(NamedTuple):
    """`row` searches one row. `lines` does the same inside one line of many, and never sees a newline."""

    row: str
    lines: str | None
    captures: list[Capture]


def translate(pattern: str, library: Library, compact: bool = False, unused: Container[str] = ()) -> Translation:
    """`compact` makes subroutines of long named patterns, since a compiled regex is limited to 64 kB.

    The `unused` fields are matched and not captured.
    """
    row, lines = Translator(library, False, compact, unused), Translator(library, True, compact, unused)
    row_regex, lines_regex = row.regex(pattern), lines.regex(pattern)
    try:
        for regex in (row_regex, lines_regex):
            pcre2.compile(regex + "." * 100, jit=False)  # with room for what the engine puts around it
    except pcre2.PatternError as error:
        if "too large" in error.msg and not compact:
            return translate(pattern, library, True, unused)
        raise TextError(f"The pattern is not a valid regex: {error.msg.split('; ')[-1]}.", 0, len(pattern)) from None
    return Translation(f"(?s){row_regex}", None if lines.needs_whole_row else lines_regex, row.captures)


@cache
def _matches_newline(atom: str) -> bool:
    try:
        return pcre2.fullmatch(atom, "\n", jit=False) is not None
    except pcre2.PatternError:
        return False  # reported when the whole pattern is compiled


class Translator:
    def __init__(self, library: Library, in_lines: bool, compact: bool, unused: Container[str] = ()) -> None:
        self.unused = unused
        self.library = library
        self.in_lines = in_lines
        self.compact = compact
        self.subroutines: dict[str, str] = {}
        self.needs_whole_row = False
        self.captures: list[Capture] = []
        self.branches: dict[int, int] = {}
        self.inside: list[tuple[str, int, int]] = []  # the named patterns being expanded, and where each was named
        self.pieces = 0
        self.spaced = False
        self.text = ""
        self.at = 0

    def regex(self, pattern: str) -> str:
        body = self.whole(pattern)
        subroutines = "".join(f"(?<{name}>{text})" for text, name in self.subroutines.items())
        return f"(?aDaSaW){body}(?(DEFINE){subroutines})" if subroutines else f"(?aDaSaW){body}"

    def whole(self, text: str) -> str:
        outer = self.text, self.at
        self.text, self.at = text, 0
        regex = self.alternatives()
        if self.at < len(text):
            raise self.error("This ')' closes nothing. Write \\) for the character.", self.at)
        self.text, self.at = outer
        return f"(?:{regex})"

    def error(self, message: str, start: int) -> TextError:
        if self.inside:
            return TextError(f"In the pattern {self.inside[-1][0]}: {message}", *self.inside[0][1:])
        return TextError(message, start, max(self.at, start + 1))

    def check_nesting(self, depth: int) -> None:
        if depth > MAX_NESTING:
            raise self.error(f"The pattern is nested more than {MAX_NESTING} levels deep.", self.at)

    def take(self, token: re.Pattern[str]) -> re.Match[str] | None:
        found = token.match(self.text, self.at)
        if found:
            self.at = found.end()
        return found

    def skip(self, literal: str) -> bool:
        found = self.text.startswith(literal, self.at)
        self.at += found * len(literal)
        return found

    def alternatives(self) -> str:
        self.pieces += 1
        choice, options, spaced = self.pieces, list[str](), self.spaced
        self.check_nesting(len(self.branches))
        while not options or self.skip("|"):
            self.branches[choice] = len(options)
            options.append(self.sequence())
        del self.branches[choice]
        self.spaced = spaced
        return "|".join(options)

    def sequence(self) -> str:
        pieces: list[str] = []
        repeated = False
        while self.at < len(self.text) and self.text[self.at] not in "|)":
            self.pieces += 1
            if self.pieces > MAX_PIECES:
                raise self.error(f"The pattern expands to more than {MAX_PIECES:,} pieces.", self.at)
            if self.take(_IGNORED) or (self.spaced and self.take(_SPACING)):
                continue
            if not (times := self.take(_QUANTIFIER)):
                pieces.append(self.atom())
            elif not pieces:
                raise self.error(f"{times[0]!r} has nothing to repeat.", times.start())
            else:
                pieces[-1] = (f"(?:{pieces[-1]})" if repeated or pieces[-1] in "^$" else pieces[-1]) + times[0]
            repeated = times is not None
        return "".join(pieces)

    def atom(self) -> str:
        start = self.at
        if found := self.take(_REFERENCE):
            return self.reference(found)
        if found := self.take(_NAMED_GROUP):
            field, _, kind = (found[1] or found[2]).partition(":")
            return self.group(self.capture(field, kind, start), start)
        if found := self.take(_OPTIONS):
            on, off = found[1], found[2] or ""
            self.spaced = "x" in on or (self.spaced and "x" not in off)
            flags = f"{on}-{off}".replace("x", "").replace("m", "" if self.in_lines else "s").rstrip("-")
            return self.group(f"(?{flags}:", start) if found[3] == ":" else f"(?{flags}:{self.alternatives()})"
        if found := self.take(_OTHER_GROUP):
            return self.group(f"({found[1] or '?:'}", start)
        if found := self.take(_BACK_REFERENCE):
            groups = [n for n, capture in enumerate(self.captures, 1) if capture.field == _column(found[1])]
            if not groups:
                raise self.error(f"No earlier group is named {found[1]!r}.", start)
            return f"(?:\\g{{{groups[-1]}}})"
        if self.skip("["):
            return self.within_line(self.character_class(start))
        token = self.token()
        if token in _ASSERTIONS:
            return _ASSERTIONS[token]
        if token in _TEXT_EDGES:
            return _TEXT_EDGES[token] if self.in_lines else f"(?:{token})"
        if re.fullmatch(r"\\[1-9]", token):
            raise self.error("Refer back to a group by its name: \\k<name>.", start)
        self.needs_whole_row |= token in _ROW_ONLY
        if token == "." or token in _ROW_ONLY:
            return token
        return self.within_line(f"[{_member(token)}]" if token[0] == "\\" else _member(token))

    def token(self) -> str:
        if found := self.take(_UNSUPPORTED):
            raise self.error(f"The escape {found[0]} is not supported.", found.start())
        if found := self.take(_CODE_POINT):
            code = int(found[4], 8) if found[4] else int(found[1] or found[2] or found[3], 16)
            if code > 0x10FFFF or 0xD800 <= code <= 0xDFFF:
                raise self.error(f"{found[0]} is not a character.", found.start())
            return chr(code) if code > 127 else f"\\x{code:02x}"
        if found := self.take(_ESCAPE):
            return found[0]
        self.at += 1
        return self.text[self.at - 1]

    def group(self, opening: str, start: int) -> str:
        body = self.alternatives()
        if not self.skip(")"):
            self.at = start
            raise self.error("This '(' is never closed.", start)
        return f"{opening}{body})"

    def capture(self, field: str, kind: str, start: int, pattern: str = "") -> str:
        if kind not in ("", "int", "float"):
            raise self.error(f"A field's type is int or float, not {kind!r}.", start)
        if _column(field) in self.unused:
            return "(?:"
        self.captures.append(Capture(_column(field), kind, dict(self.branches), pattern))
        return "("

    def reference(self, found: re.Match[str]) -> str:
        name = found[1]
        if name not in self.library:
            raise self.error(f"There is no grok pattern {name}.{suggest(name, self.library)}", found.start())
        if any(name == outer for outer, _, _ in self.inside):
            raise self.error(f"{name} is defined by itself.", found.start())
        opening = self.capture(found[2], found[3] or "", found.start(), name) if found[2] else "(?:"
        self.inside.append((name, *found.span()))
        captures = len(self.captures)
        body = self.whole(self.library[name])
        self.inside.pop()
        if self.compact and len(body) > 400 and captures == len(self.captures):
            body = f"(?&{self.subroutines.setdefault(body, f'part{len(self.subroutines)}')})"
        return f"{opening}{body})"

    def character_class(self, start: int, depth: int = 0) -> str:
        """What follows a '['. PCRE2 has no classes within classes, nor `&&`."""
        self.check_nesting(depth)
        negated, first = self.skip("^"), self.at
        operands: list[list[str]] = [[""]]  # each: its plain members, then its nested classes
        while self.at == first or not self.skip("]"):
            if self.at >= len(self.text):
                self.at = start
                raise self.error("This '[' is never closed.", start)
            if found := self.take(_POSIX_CLASS):
                operands[-1][0] += found[0]
            elif self.skip("&&"):
                operands.append([""])
            elif self.skip("["):
                inner = self.character_class(self.at - 1, depth + 1)
                if re.match(r"\[[^^]", inner):
                    operands[-1][0] += inner[1:-1]
                else:
                    operands[-1].append(inner)
            else:
                operands[-1][0] += self.member_or_range()
        if len(operands) == len(operands[0]) == 1:
            return f"[{'^' * negated}{operands[0][0]}]"
        *others, last = (f"(?:{'|'.join([f'[{plain}]'] * bool(plain) + rest)})" for plain, *rest in operands)
        member = f"(?:{''.join(f'(?={other})' for other in others)}{last})"
        return f"(?:(?!{member})(?s:.))" if negated else member

    def member_or_range(self) -> str:
        low = self.token()
        if re.fullmatch(r"\\[dDhHsSwW]|\\[pP].*", low) or not re.match(r"-[^][]", self.text[self.at : self.at + 2]):
            return _member(low)
        self.at += 1
        high = self.token()
        return _member(low) + ("\\-" if re.fullmatch(r"\\[dDhHsSwW]", high) else "-") + _member(high)

    def within_line(self, atom: str) -> str:
        if not self.in_lines or not _matches_newline(atom):
            return atom
        if atom.startswith("[^"):
            return f"[^\\n{atom[2:]}"
        return r"[ \t\r\f\x0b]" if atom == r"[\s]" else f"(?:(?!\\n){atom})"


def _member(token: str) -> str:
    """One character or class escape, as it may stand inside a PCRE2 class."""
    if token in _CLASS_ESCAPES:
        return _CLASS_ESCAPES[token]
    if found := _POSIX_PROPERTY.fullmatch(token):
        return f"[:{found[1].lower()}:]"
    if len(token) > 2 or re.fullmatch(r"\\[abdDefnrsStwW]", token):
        return token
    character = token[-1]
    return character if character.isalnum() or not character.isascii() else f"\\x{ord(character):02x}"


def _column(field: str) -> str:
    """`[a][b]` is the column `a.b`."""
    return ".".join(re.findall(r"\[([^][]+)\]", field)) if re.fullmatch(r"(\[[^][]+\])+", field) else field
