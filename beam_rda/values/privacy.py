"""Hiding values, and finding personal data inside free text."""

import ipaddress
import operator
import os
import re
from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from itertools import chain, pairwise
from typing import Any

import numpy as np
import polars as pl

from beam_rda.errors import ParameterError
from beam_rda.values.checksums import hexdigests
from beam_rda.values.networks import IPV4
from beam_rda.values.repeats import once_each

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


Finder = tuple[str, str, Callable[[str], Iterable[tuple[int, int]]] | None]
"""A quick test for Polars, the regex of a candidate, and the spans to hide within it, if not all."""

_EMAIL = r"(?<![\w.%+'-])[\w.%+'-]+(?:@|%40)[\w-]+(?:\.[\w-]+)+"
KINDS: dict[str, list[Finder]] = {
    "email": [("@|%40", _EMAIL, None)],
    "ip": [
        (r"[0-9]\.[0-9]+\.[0-9]+\.[0-9]", rf"(?<![0-9])(?<![0-9]\.){IPV4}(?![0-9]|\.[0-9])", None),
        ("::|(?::[0-9a-fA-F]{1,4}){6}", r"(?<![^\W_])[0-9a-fA-F]{0,4}:[0-9a-fA-F:.]{2,50}(?![^\W_])", _ipv6),
    ],
    "card": [("(?:[0-9][ -]?){13}", r"(?<![0-9])[0-9]{3,19}(?:[ -][0-9]{1,19})*+(?![0-9])", _cards)],
    "ssn": [("[0-9]{3}[- ][0-9]{2}[- ][0-9]{4}", r"(?<![0-9])[0-9]{3}([- ])[0-9]{2}\1[0-9]{4}(?![0-9])", None)],
}


def redacted(
    texts: pl.Series, kinds: Iterable[str], char: str, known: Mapping[str, list[tuple[int, int]]] | None = None
) -> pl.Series:
    """All that is found is found in the original text, so that hiding one thing cannot make another pass unseen.

    `known` has more spans to hide, for some of the texts.
    """
    finders = [finder for kind in kinds for finder in KINDS[kind]]
    tests = [texts.str.contains(quick).fill_null(False) for quick, _, _ in finders]
    is_suspect = reduce(operator.or_, tests, texts.is_in(list(known or ())).fill_null(False))
    if not is_suspect.any():
        return texts
    hidden = once_each(texts.filter(is_suspect), lambda some: _hidden(some, finders, char, known or {}))
    return texts.clone().scatter(is_suspect.arg_true(), hidden)


def _hidden(
    texts: pl.Series, finders: list[Finder], char: str, known: Mapping[str, list[tuple[int, int]]]
) -> pl.Series:
    """The texts are searched as the lines of one, since no candidate holds a line's end."""
    whole, starts = _lines(texts)
    depth = np.zeros(len(whole) + 1, np.int32)

    def cover(spans: Any) -> None:
        np.add.at(depth, spans[:, 0], 1)
        np.add.at(depth, spans[:, 1], -1)

    for quick, candidate, within in finders:
        places = texts.str.contains(quick).arg_true().to_numpy()
        lines, own = (whole, starts) if len(places) == len(texts) else _lines(texts.gather(places))
        found = re.finditer(candidate, lines)
        pairs = (
            map(re.Match.span, found)
            if within is None
            else ((each.start() + a, each.start() + b) for each in found for a, b in within(each[0]))
        )
        spans = np.fromiter(chain.from_iterable(pairs), np.int64).reshape(-1, 2)
        rows = np.searchsorted(own, spans[:, 0], "right") - 1
        cover(spans + (starts[places[rows]] - own[rows])[:, None])
    if known:
        pairs = ((at + a, at + b) for text, at in zip(texts, starts, strict=False) for a, b in known.get(text, ()))
        cover(np.fromiter(chain.from_iterable(pairs), np.int64).reshape(-1, 2))
    codes = np.frombuffer(whole.encode("utf-32-le"), np.uint32)
    whole = np.where(depth.cumsum(dtype=np.int32)[:-1] > 0, np.uint32(ord(char)), codes).tobytes().decode("utf-32-le")
    return pl.Series([whole[start : after - 1] for start, after in pairwise(starts.tolist())], dtype=pl.String)


def _lines(texts: pl.Series) -> tuple[str, Any]:
    """The texts joined, and where each starts, and where one more would."""
    return texts.str.join("\n").item(), np.append(0, (texts.str.len_chars().to_numpy() + 1).cumsum(dtype=np.int64))


def secret_in(variable: str) -> str:
    """Read where it is needed, so that the graph holds only the variable's name."""
    if not os.environ.get(variable):
        raise ParameterError("The environment variable that secret_env names is not set.", "secret_env")
    return os.environ[variable]
