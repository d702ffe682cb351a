"""Finding the longest prefix that holds each IP address."""

import ipaddress
import socket
from collections.abc import Sequence

import polars as pl

from beam_rda.values.repeats import once_each

Network = ipaddress.IPv4Network | ipaddress.IPv6Network
_OCTET = "(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
IPV4 = rf"(?:{_OCTET}\.){{3}}{_OCTET}"


class Prefixes:
    """Nested networks, flattened to ranges that each have one owner. Of equal networks the first wins."""

    def __init__(self, networks: Sequence[Network | None]) -> None:
        self._ranges = {version: _flattened(networks, version) for version in (4, 6)}

    def find(self, addresses: pl.Series) -> pl.Series:
        """For each text, the position of its network, or null."""
        numbers = once_each(addresses, ipv4_numbers)
        owners = self._owners(4, numbers)
        if numbers.null_count() > addresses.null_count():
            others = addresses.filter(numbers.is_null()).drop_nulls().unique()
            others = others.filter(others.str.contains(r":|^\s|\s$"))
            parsed = [_parsed(text) for text in others]
            found = [
                self._owners(
                    v, pl.Series([n if version == v else None for version, n in parsed], dtype=self._ranges[v][0].dtype)
                )
                for v in (4, 6)
            ]
            if len(others):
                owners = owners.fill_null(addresses.replace_strict(others, found[0].fill_null(found[1]), default=None))
        return owners

    def _owners(self, version: int, numbers: pl.Series) -> pl.Series:
        starts, owners = self._ranges[version]
        places = starts.search_sorted(numbers.fill_null(0).cast(starts.dtype), side="right") - 1
        return owners.gather(places).set(numbers.is_null(), None)


def ipv4_numbers(texts: pl.Series) -> pl.Series:
    valid = texts.str.contains(f"^{IPV4}$").fill_null(False)
    octets = (texts if valid.all() else texts.set(~valid, None)).str.split_exact(".", 3).struct.unnest()
    a, b, c, d = (octet.cast(pl.UInt32) for octet in octets)
    return ((a * 256 + b) * 256 + c) * 256 + d


def _parsed(text: str) -> tuple[int, int]:
    text = text.strip().strip("[]").partition("%")[0]
    try:
        number = int.from_bytes(socket.inet_pton(socket.AF_INET6 if ":" in text else socket.AF_INET, text))
    except (OSError, ValueError):
        return 0, 0
    return (4, number & 0xFFFFFFFF) if ":" not in text or number >> 32 == 0xFFFF else (6, number)


def _flattened(networks: Sequence[Network | None], version: int) -> tuple[pl.Series, pl.Series]:
    bits = 32 if version == 4 else 128
    spans = sorted(
        (int(net.network_address), net.prefixlen, -at)
        for at, net in enumerate(networks)
        if net and net.version == version
    )
    owners: dict[int, int | None] = {0: None}
    around: list[tuple[int, int]] = []  # the end and position of each network that is still open
    for start, length, negated in [*spans, (1 << bits, bits, 0)]:
        while around and around[-1][0] <= start:
            end, _ = around.pop()
            owners[end] = around[-1][1] if around else None
        around.append((start + (1 << bits - length), -negated))
        owners[start] = -negated
    del owners[1 << bits]
    return pl.Series(list(owners), dtype=pl.UInt32 if version == 4 else pl.UInt128), pl.Series(
        list(owners.values()), dtype=pl.UInt32
    )
