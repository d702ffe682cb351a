"""Text that remembers which of its parts came from variables, so that a value is never read as syntax."""

import re
from collections.abc import Iterable, Sequence
from itertools import count

_MARK = re.compile(r"_rda\d+x_")
_UNKNOWN = re.compile("\ue000(.*?)\ue001")


def unknown(name: str) -> str:
    """Stands for a variable's value while that is not known. No fault is found with such a value."""
    return f"\ue000{name}\ue001"


def is_unknown(value: object) -> bool:
    if isinstance(value, list | tuple):
        return any(map(is_unknown, value))
    return isinstance(value, str) and bool(_UNKNOWN.search(value))


def as_written(text: str) -> str:
    """The text with `$name` for each value that is not known."""
    return _UNKNOWN.sub(lambda found: f"{{{{{found[1]}}}}}" if "." in found[1] else f"${found[1]}", text)


class Filled(str):
    """A parameter's text with its `$variables` filled in.

    Each `self[start:end]` of `spans` is a variable's value. `places` holds each character's offset in the
    pipeline's text, and one more for the end.
    """

    spans: tuple[tuple[int, int], ...]
    places: Sequence[int]

    def __new__(cls, text: str, spans: Iterable[tuple[int, int]] = (), places: Sequence[int] = ()) -> "Filled":
        filled = super().__new__(cls, text)
        filled.spans = tuple(spans)
        filled.places = places or range(len(text) + 1)
        return filled


class Masked:
    """The same text with a plain word in the place of each variable's value, ready for a parser."""

    def __init__(self, text: str) -> None:
        self.original = text if isinstance(text, Filled) else Filled(text)
        self.values: dict[str, str] = {}
        taken = set(_MARK.findall(text))
        marks = (mark for number in count() if (mark := f"_rda{number}x_") not in taken)
        self.text, self.offsets, done = "", list[int](), 0
        for (start, end), mark in zip(self.original.spans, marks, strict=False):
            self.values[mark] = text[start:end]
            self.text += text[done:start] + mark
            self.offsets += [*range(done, start), *[start] * len(mark)]
            done = end
        self.text += text[done:]
        self.offsets += range(done, len(text) + 1)

    def has_variable(self, piece: str) -> bool:
        return any(mark in self.values for mark in _MARK.findall(piece))

    def restore(self, piece: str) -> str:
        """A piece of the masked text, with the values back in it."""
        return _MARK.sub(lambda mark: self.values.get(mark[0], mark[0]), piece)

    def cut(self, start: int, end: int, escapes: str = "") -> Filled:
        """`self.text[start:end]` with the values back in it, and without the backslash before any of `escapes`."""
        text, spans, places = [], [], list[int]()
        escape = rf"\\(?P<escaped>[{re.escape(escapes)}])|" if escapes else ""
        mark = f"(?P<mark>{'|'.join(self.values)})|" if self.values else ""
        for token in re.compile(f"{escape}{mark}.", re.DOTALL).finditer(self.text, start, end):
            piece = token[0][-1]
            if token.lastgroup == "mark":
                piece = self.values[token["mark"]]
                spans.append((len(places), len(places) + len(piece)))
            text.append(piece)
            places += [self.original.places[self.offsets[token.start()]]] * len(piece)
        return Filled("".join(text), spans, [*places, self.original.places[self.offsets[end]]])
