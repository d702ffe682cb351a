"""Which columns hold another's text once a bot has copied, cut or joined them, so that masking finds it there."""

from collections.abc import Iterable, Mapping

from beam_rda.core.batch import Lineage
from beam_rda.core.shapes import derived, renamed
from beam_rda.languages.expressions import Origin
from beam_rda.values.columns import HIDDEN

_MELTED, _REPEATED = f"{HIDDEN}melted", f"{HIDDEN}repeated"
"""Marks for a melted column, and for a text beside it that holds the values of the other rows too."""
_PIECE, _NEAR = f"{HIDDEN}piece of ", f"{HIDDEN}taken from "
"""Marks that tie a piece of a text to what had been cut out of that text before, which the piece may or may not hold.
Unlike names, they last when the text itself is dropped."""


def _piece_marks(before: Lineage, names: Iterable[str]) -> list[str]:
    return [mark for name in names for mark in before.get(name, ()) if mark.startswith((_PIECE, _REPEATED))]


def _adding(before: Lineage, more: Mapping[str, Iterable[str]]) -> Lineage:
    return {**before, **{name: (*dict.fromkeys([*before.get(name, ()), *each]),) for name, each in more.items()}}


def neighbours(lineage: Lineage, name: str) -> list[str]:
    """The later pieces of the texts that this column was cut out of."""
    marks = {_PIECE + mark.removeprefix(_NEAR) for mark in lineage.get(name, ()) if mark.startswith(_NEAR)}
    return [piece for piece, ties in lineage.items() if marks.intersection(ties) and piece != name]


def cut(before: Lineage, targets: Iterable[str], source: str) -> Lineage:
    """The lineage once these pieces have been cut out of `source`."""
    pieces = [name for name in targets if name != source]
    earlier = [name for name, sources in before.items() if source in sources and name not in pieces]
    cutting = f"{source} {pieces}"
    marks = [*_piece_marks(before, [source]), *([_PIECE + cutting] if earlier else [])]
    after = derived(before, {name: [source] for name in pieces})
    return _adding(after, {name: [_NEAR + cutting] for name in earlier} | dict.fromkeys(pieces, marks))


def joined(before: Lineage, target: str, parts: Iterable[str]) -> Lineage:
    """`target` holds these columns, and so all that was cut out of them."""
    parts = set(parts)
    inside = parts | {name for name, sources in before.items() if parts.intersection(sources)}
    return _adding(before, {name: [target] for name in inside} | {target: _piece_marks(before, parts)})


def followed(before: Lineage, target: str, origin: Origin | None) -> Lineage:
    """A piece is cut out of its source. A copy has the origins of its original, and must be scrubbed like it."""
    if origin is None:
        return before
    if not origin.keeps_all:
        return cut(before, [target], origin.column)
    after = derived(before, {name: [target] for name, sources in before.items() if origin.column in sources})
    after[target] = tuple(name for name in before.get(origin.column, ()) if name != target)
    return derived(after, {target: [origin.column]}) if origin.cuts else after


def melted(before: Lineage, target: str, parts: list[str], kept: list[str]) -> Lineage:
    """Each row of `target` has the value of one of `parts`. Of the other columns, only `kept` are left."""
    after = renamed(before, [*((name, name) for name in kept), *((name, target) for name in parts)])
    sources = {each for name in parts for each in before.get(name, ())}
    holders = sources.union(*(neighbours(before, name) for name in parts)).intersection(kept)
    ties = [*(each for each in sorted(sources) if each in kept or each.startswith(HIDDEN)), _MELTED]
    return _adding(after | {target: (*ties,)}, {name: [_REPEATED] for name in holders})


def holds_other_rows(lineage: Lineage, holder: str, name: str) -> bool:
    """Whether the text has values of this column that its own row does not know."""
    return _MELTED in lineage.get(name, ()) and _REPEATED in lineage.get(holder, ())


def folded(before: Lineage, into: Mapping[str, str]) -> Lineage:
    """Some columns take the names of others, and each name keeps the ties of both."""
    after: dict[str, tuple[str, ...]] = {}
    for old, sources in before.items():
        name = into.get(old, old)
        every = dict.fromkeys([*after.get(name, ()), *(into.get(source, source) for source in sources)])
        after[name] = tuple(source for source in every if source != name)
    return after
