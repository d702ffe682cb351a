"""Hiding values, and finding personal data inside free text."""

import ipaddress
import os
import re
from collections.abc import Callable, Iterable, Mapping

import polars as pl

from beam_rda.errors import ParameterError
from beam_rda.values.checksums import hexdigests
from beam_rda.values.networks import IPV4

PSEUDONYM_LENGTH = 32


def masked(text: pl.Series, pos: int = 0, char: str = "*") -> pl.Series:
    length = pl.first().str.len_chars()
    shown = (
        pl.when(length > abs(pos))
        .then(pl.first().str.head(pos) if pos >= 0 else pl.first().str.tail(-pos))
        .otherwise(pl.lit(""))
    )
    return (
        text.to_frame()
        .select(shown.str.pad_end(length, char) if pos >= 0 else shown.str.pad_start(length, char))
        .to_series()
    )


def pseudonyms(text: pl.Series, secret: str) -> pl.Series:
    return hexdigests(text, secret).str.head(PSEUDONYM_LENGTH)


def replaced(text: pl.Series, old: pl.Series, new: pl.Series) -> pl.Series:
    """Each text with every occurrence of its own `old` replaced by its own `new`."""
    pieces = pl.lit(text).str.split(pl.lit(old.set(old == "", None)))
    return pl.select(pieces.list.join(pl.lit(new))).to_series()


def _whole(found: str) -> Iterable[tuple[int, int]]:
    yield 0, len(found)


def _ipv6(found: str) -> Iterable[tuple[int, int]]:
    """The candidate may have a label's colon before it, and a port or a full stop after it."""
    starts = (0, found.find(":") + 1)
    ends = (len(found), len(found.rstrip(".")), len(found.rstrip(".:")), found.rfind(":"))
    for start, end in ((start, end) for start in starts for end in ends if end - start > 2):
        try:
            ipaddress.IPv6Address(found[start:end])
        except ValueError:
            continue
        yield start, end
        return


def _cards(found: str) -> Iterable[tuple[int, int]]:
    """Any run of the groups that has 13 to 19 digits and passes Luhn's check."""
    groups = [group.span() for group in re.finditer(r"\d+", found)]
    for first, (start, _) in enumerate(groups):
        for _, end in groups[first : first + 5]:
            digits = [int(digit) for digit in reversed(found[start:end]) if digit.isdigit()]
            if (
                13 <= len(digits) <= 19
                and digits[-1] > 1
                and sum(digits[::2] + [sum(divmod(2 * d, 10)) for d in digits[1::2]]) % 10 == 0
            ):
                yield start, end


Finder = tuple[str, str, Callable[[str], Iterable[tuple[int, int]]]]
"""A quick test for Polars, the regex of a candidate, and the spans to hide within a candidate."""

_EMAIL = r"(?<![\w.%+'-])[\w.%+'-]+(?:@|%40)[\w-]+(?:\.[\w-]+)+"
KINDS: dict[str, list[Finder]] = {
    "email": [("@|%40", _EMAIL, _whole)],
    "ip": [
        (r"[0-9]\.[0-9]+\.[0-9]+\.[0-9]", rf"(?<![0-9])(?<![0-9]\.){IPV4}(?![0-9]|\.[0-9])", _whole),
        ("::|(?::[0-9a-fA-F]{1,4}){6}", r"(?<![^\W_])[0-9a-fA-F]{0,4}:[0-9a-fA-F:.]{2,50}(?![^\W_])", _ipv6),
    ],
    "card": [("(?:[0-9][ -]?){13}", r"(?<![0-9])[0-9]{3,19}(?:[ -][0-9]{1,19})*+(?![0-9])", _cards)],
    "ssn": [("[0-9]{3}[- ][0-9]{2}[- ][0-9]{4}", r"(?<![0-9])[0-9]{3}([- ])[0-9]{2}\1[0-9]{4}(?![0-9])", _whole)],
}


def hide(text: str, spans: Iterable[tuple[int, int]], char: str) -> str:
    pieces, done = [], 0
    for start, end in sorted(spans):
        if end > done:
            pieces += [text[done:start], char * (end - max(start, done))]
            done = end
    return "".join(pieces) + text[done:]


def redacted(
    texts: pl.Series, kinds: Iterable[str], char: str, known: Mapping[str, list[tuple[int, int]]] | None = None
) -> pl.Series:
    """All that is found is found in the original text, so that hiding one thing cannot make another pass unseen."""
    spans = dict(known or {})
    for quick, candidate, within in (finder for kind in kinds for finder in KINDS[kind]):
        search = re.compile(candidate).finditer
        for text in texts.filter(texts.str.contains(quick)).unique().to_list():
            for found in search(text):
                at = found.start()
                spans.setdefault(text, []).extend((at + start, at + end) for start, end in within(found[0]))
    return texts.replace(list(spans), [hide(text, found, char) for text, found in spans.items()]) if spans else texts


def secret_in(variable: str) -> str:
    """Read where it is needed, so that the graph holds only the variable's name."""
    if not os.environ.get(variable):
        raise ParameterError("The environment variable that secret_env names is not set.", "secret_env")
    return os.environ[variable]
