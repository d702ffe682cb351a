"""Items in lists of about so many bytes."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

_Item = TypeVar("_Item")


def paged(items: Iterable[_Item], size: int, size_of: Callable[[_Item], int]) -> Iterator[list[_Item]]:
    """A page ends with the item that fills it."""
    page, total = [], 0
    for item in items:
        page.append(item)
        total += size_of(item)
        if total >= size:
            yield page
            page, total = [], 0
    if page:
        yield page
