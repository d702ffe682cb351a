"""The calls to msgspec, which builds only the values that are wanted.

Helper processes load this file alone, so it imports nothing of ours.
"""

import pickle
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import repeat
from typing import Any

import msgspec

Path = tuple[str, ...]
_NULL = msgspec.Raw(b"null")
_SCALAR: Any = str | int | float | bool | None
_LEVEL = msgspec.json.Decoder(dict[str, msgspec.Raw] | list[msgspec.Raw] | _SCALAR)
_CHUNK_BYTES = 128 * 1024
"""So few decoded records are still in the processor's cache when their values are taken."""
_FAILURES = (msgspec.DecodeError, RecursionError, UnicodeError)


@dataclass
class _Paths:
    """A tree of the paths that are wanted."""

    is_wanted: bool = False
    children: dict[str, "_Paths"] = field(default_factory=dict)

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

    def decoded(self, records: list[Any]) -> tuple[list[Any], list[int]]:
        decoded, bad, rest = list[Any](), [], map(self._decoder.decode, records)
        while len(decoded) < len(records):
            try:
                decoded.extend(rest)
            except _FAILURES:
                bad.append(len(decoded))
                decoded.append(None)
        return decoded, bad

    def values(self, decoded: list[Any], path: Path) -> Iterator[tuple[Path, list[Any]]]:
        for at, (key, child) in enumerate(self.children.items()):
            if self._is_plain:
                found = list(map(getattr, decoded, repeat(f"f{at}"), repeat(_NULL)))
            else:
                found = [_item(each, key) for each in decoded]
            if child.is_wanted:
                yield (*path, key), found
            if child.children:
                is_decoded = self._is_plain and child._is_inlined
                yield from child.values(found if is_decoded else child.decoded(found)[0], (*path, key))


def _item(container: Any, key: str) -> Any:
    if isinstance(container, dict):
        return container.get(key, _NULL)
    if isinstance(container, list) and key == "#":
        return b"%d" % len(container)
    is_place = isinstance(container, list) and key.isascii() and key.isdigit() and int(key) < len(container)
    return container[int(key)] if is_place else _NULL


@lru_cache(maxsize=256)
def _tree(paths: tuple[Path, ...]) -> _Paths:
    root = _Paths()
    for path in paths:
        node = root
        for key in path:
            node = node.children.setdefault(key, _Paths())
        node.is_wanted = True
    return root


def extract(paths: tuple[Path, ...], records: Any, size: int) -> Iterator[bytes]:
    """A pickle of each path's values, and the places of the records that are not JSON.

    Each record, and each value, ends in a NUL, which JSON cannot hold.
    """
    tree, pieces, bad, start, count = _tree(paths), {path: list[bytes]() for path in paths}, [], 0, 0
    while start < size:
        end = records.find(b"\0", min(start + _CHUNK_BYTES, size - 1), size)
        decoded, failed = tree.decoded(records[start:end].split(b"\0"))
        bad += [count + at for at in failed]
        for path, values in tree.values(decoded, ()):
            pieces[path].append(b"\0".join(values))
        start, count = end + 1, count + len(decoded)
    yield pickle.dumps(({path: b"\0".join([*some, b""]) for path, some in pieces.items()}, bad))
