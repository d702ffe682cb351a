"""Text that remembers which of its parts came from variables."""

from collections.abc import Iterable


class Filled(str):
    """A parameter's text with its `$variables` filled in.

    A language that parses it treats each `self[start:end]` of `spans` as a value, never as syntax.
    """

    spans: tuple[tuple[int, int], ...]

    def __new__(cls, text: str, spans: Iterable[tuple[int, int]] = ()) -> "Filled":
        filled = super().__new__(cls, text)
        filled.spans = tuple(spans)
        return filled


def variable_spans(text: str) -> tuple[tuple[int, int], ...]:
    return text.spans if isinstance(text, Filled) else ()
