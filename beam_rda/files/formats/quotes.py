"""Which of a CSV text's line ends lie inside quotes. Each byte is a bit, so that 64 are looked at in one step."""

from typing import Any

import numpy as np

from beam_rda.files.formats.text import Offsets

_ONE, _LAST = np.uint64(1), np.uint64(63)


def ends_outside_quotes(data: bytes, line_ends: Offsets, sep: str) -> Offsets | None:
    """None unless each quote opens or closes a field, or is doubled inside one."""
    if data.find(b'"', 0, line_ends[-1]) < 0:
        return line_ends
    text = np.frombuffer(data, np.uint8, line_ends[-1])
    quotes = _bits(text, '"')
    inside, edges = _odd_so_far(quotes), quotes | _bits(text, sep) | _bits(text, "\n")
    after_edge = edges << _ONE | np.append(_ONE, edges[:-1] >> _LAST)
    edges |= _bits(text, "\r") if b"\r" in data else 0
    before_edge = edges >> _ONE | np.append(edges[1:] << _LAST, np.uint64(0))
    if (quotes & (inside & ~after_edge | ~inside & ~before_edge)).any():
        return None
    places = (line_ends - 1).view(np.uint64)
    is_inside = (inside[places // 64] >> places % 64 & _ONE).astype(bool)
    return line_ends[~is_inside] if is_inside.any() else line_ends


def _bits(text: Any, character: str) -> Any:
    found = np.packbits(text == ord(character), bitorder="little")
    return np.append(found, np.zeros(-len(found) % 8, np.uint8)).view("<u8")


def _odd_so_far(bits: Any) -> Any:
    for shift in (1, 2, 4, 8, 16, 32):
        bits = bits ^ bits << np.uint64(shift)
    return bits ^ -np.append(np.uint64(0), np.bitwise_xor.accumulate(bits >> _LAST)[:-1])
