"""The values at many paths of many JSON records, from one pass that builds nothing else."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import repeat
from typing import Any

import msgspec
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

Path = tuple[str, ...]
_NULL = msgspec.Raw(b"null")
_SCALAR: Any = str | int | float | bool | None
_LEVEL = msgspec.json.Decoder(dict[str, msgspec.Raw] | list[msgspec.Raw] | _SCALAR)
_AT_A_TIME = 256
"""So few decoded records are still in the processor's cache when their values are taken."""
_FAILURES = (msgspec.DecodeError, RecursionError, UnicodeError)


def path_of(text: str) -> Path:
    return tuple(part.replace("\\.", ".") for part in re.split(r"(?<!\\)\.", text))


@dataclass
class Paths:
    """A tree of the paths that are wanted."""

    is_wanted: bool = False
    children: dict[str, "Paths"] = field(default_factory=dict)

    @classmethod
    def of(cls, paths: Iterable[Path]) -> "Paths":
        root = cls()
        for path in paths:
            node = root
            for key in path:
                node = node.children.setdefault(key, cls())
            node.is_wanted = True
        return root

    def __reduce__(self) -> tuple[Any, ...]:
        return Paths, (self.is_wanted, self.children)

    @cached_property
    def _is_plain(self) -> bool:
        """Its keys cannot be places in a list, and are ones that a Struct can have."""
        return not any(re.search(r'^(?:\d+|#)$|["\\\x00-\x1f]', key) for key in self.children)

    @property
    def _is_inlined(self) -> bool:
        return self._is_plain and not self.is_wanted

    @cached_property
    def _shape(self) -> Any:
        fields = [
            (f"f{at}", child._shape if child._is_inlined else msgspec.Raw, msgspec.field(default=_NULL, name=key))
            for at, (key, child) in enumerate(self.children.items())
        ]
        return msgspec.defstruct("Wanted", fields, gc=False) | list[msgspec.Raw] | _SCALAR

    @cached_property
    def _decoder(self) -> Any:
        return msgspec.json.Decoder(self._shape) if self._is_plain else _LEVEL

    def read(self, records: pl.Series) -> tuple[dict[Path, pl.Series], list[int]]:
        """The values, and the places of the records that are not JSON."""
        binary, bad, pieces = records.cast(pl.Binary).fill_null(b"null"), [], dict[Path, list[bytes]]()
        for start in range(0, len(records) or 1, _AT_A_TIME):
            decoded, failed = self._decoded(binary.slice(start, _AT_A_TIME).to_list())
            bad += [start + at for at in failed]
            for path, values in self._values(decoded, ()):
                pieces.setdefault(path, []).append(b"\0".join(values))  # JSON holds no NUL
        return {path: _series(b"\0".join(some)).head(len(records)) for path, some in pieces.items()}, bad

    def _decoded(self, records: list[Any]) -> tuple[list[Any], list[int]]:
        decoded, bad, rest = list[Any](), [], map(self._decoder.decode, records)
        while len(decoded) < len(records):
            try:
                decoded.extend(rest)
            except _FAILURES:
                bad.append(len(decoded))
                decoded.append(None)
        return decoded, bad

    def _values(self, decoded: list[Any], path: Path) -> Iterator[tuple[Path, list[Any]]]:
        for at, (key, child) in enumerate(self.children.items()):
            if self._is_plain:
                found = list(map(getattr, decoded, repeat(f"f{at}"), repeat(_NULL)))
            else:
                found = [_item(each, key) for each in decoded]
            if child.is_wanted:
                yield (*path, key), found
            if child.children:
                is_decoded = self._is_plain and child._is_inlined
                yield from child._values(found if is_decoded else child._decoded(found)[0], (*path, key))


def _series(joined: bytes) -> pl.Series:
    texts = pc.split_pattern(pa.array([joined], pa.large_string()), "\0").flatten()
    return pl.Series(pc.if_else(pc.equal(texts, "null"), None, texts) if b"null" in joined else texts)


def _item(container: Any, key: str) -> Any:
    if isinstance(container, dict):
        return container.get(key, _NULL)
    if isinstance(container, list) and key == "#":
        return b"%d" % len(container)
    is_place = isinstance(container, list) and key.isascii() and key.isdigit() and int(key) < len(container)
    return container[int(key)] if is_place else _NULL
