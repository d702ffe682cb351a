"""How far a pattern gets in a line that it does not match."""

import re
from bisect import bisect_left
from typing import NamedTuple

import pcre2

from beam_rda.languages.grok import engine
from beam_rda.languages.grok.library import Library
from beam_rda.languages.grok.matcher import QUICK_STEPS
from beam_rda.languages.grok.translate import Translator

_MARK = re.compile(r"\(\?#\d+\)")
_LOOK_AROUND = ("(?=", "(?!", "(?<=", "(?<!")


class Stop(NamedTuple):
    """The pattern got as far as `line[:position]`, and then wanted `text[start:end]`."""

    position: int
    text: str
    start: int
    end: int
    inside: tuple[str, ...]
    """The named patterns that lead to `text`, from the outermost."""


class _Piece(NamedTuple):
    stop: Stop
    mark: str
    groups_before: int
    branches: dict[int, list["_Piece"]]


class _Marker(Translator):
    """Puts a numbered comment before each piece of the regex, and keeps the pieces as a tree."""

    def __init__(self, library: Library, compact: bool) -> None:
        super().__init__(library, False, compact)
        self.siblings: dict[int, list[_Piece]] = {}

    def atom(self) -> str:
        outer, start, groups, mark = self.siblings, self.at, len(self.captures), f"(?#{self.pieces})"
        self.siblings = {}
        regex, inner = super().atom(), self.siblings
        self.siblings = outer
        if self.inside and "%{" not in self.text and " " not in self.text:
            return regex  # the likes of INT and IPV6 are wanted as a whole
        if regex.startswith(_LOOK_AROUND):
            regex, inner = _MARK.sub("", regex), {}
        stop = Stop(0, self.text, start, self.at, tuple(name for name, _, _ in self.inside))
        outer.setdefault([*self.branches.values()][-1], []).append(_Piece(stop, mark, groups, inner))
        return mark + (f"(?:{regex})" if regex in "^$" else regex)

    def whole(self, text: str) -> str:
        groups, regex = len(self.captures), super().whole(text)
        if self.compact and self.inside and groups == len(self.captures):  # it may become a subroutine
            self.siblings = {}
            return _MARK.sub("", regex)
        return regex


class Progress:
    def __init__(self, pattern: str, library: Library) -> None:
        """The pattern must be one that a Matcher takes."""
        for compact in (False, True):
            marker = _Marker(library, compact)
            self._regex, self._branches = f"(?s){marker.regex(pattern)}", marker.siblings
            try:
                pcre2.compile(self._regex + "." * 100, jit=False)
                break
            except pcre2.PatternError:
                continue

    def stop_in(self, line: str) -> Stop | None:
        """None if not even the first piece can be tried within the limit on steps."""
        return self._furthest(self._branches, line)

    def _furthest(self, branches: dict[int, list[_Piece]], line: str) -> Stop | None:
        stops = []
        for pieces in branches.values():
            if reached := bisect_left(pieces, True, key=lambda piece: self._position(piece, line) is None):
                last = pieces[reached - 1]
                here = last.stop._replace(position=self._position(last, line) or 0)
                deeper = self._furthest(last.branches, line)
                is_plain_group = deeper and deeper.inside == here.inside and len(last.branches) == 1
                stops.append(deeper if deeper and (deeper.position > here.position or is_plain_group) else here)
        return max(stops, key=lambda stop: stop.position, default=None)

    def _position(self, piece: _Piece, line: str) -> int | None:
        """Where in the line the piece is first tried, if it ever is. (*ACCEPT) ends the match there."""
        regex = self._regex.replace(piece.mark, "(?=((?s:.*)))(*ACCEPT)")
        found = engine.search(regex, 100 * QUICK_STEPS, line.encode(), jit=False)
        return len(line) - len((found[piece.groups_before] or b"").decode()) if isinstance(found, tuple) else None
