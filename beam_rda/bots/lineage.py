"""Which columns hold another's text once a bot has copied, cut or joined them, so that masking finds it there."""

from collections.abc import Iterable, Mapping

from beam_rda.core.batch import Lineage
from beam_rda.core.shapes import derived
from beam_rda.languages.expressions import Origin
from beam_rda.values.columns import HIDDEN

MELTED = f"{HIDDEN}melted"
"""Marks a column of which each row has only one of the values that were cut out of its sources."""


def joined(before: Lineage, target: str, parts: Iterable[str]) -> Lineage:
    """`target` holds these columns, and so all that was cut out of them."""
    parts = set(parts)
    inside = parts | {name for name, sources in before.items() if parts.intersection(sources)}
    return {**before, **{name: (*dict.fromkeys([*before.get(name, ()), target]),) for name in inside - {target}}}


def followed(before: Lineage, target: str, origin: Origin | None) -> Lineage:
    """A piece is cut out of its source. A copy has the origins of its original, and must be scrubbed like it."""
    if origin is None:
        return before
    after = dict(before)
    if origin.keeps_all:
        after = derived(before, {name: [target] for name, sources in before.items() if origin.column in sources})
        after[target] = tuple(name for name in before.get(origin.column, ()) if name != target)
    return derived(after, {target: [origin.column]}) if origin.cuts else after


def folded(before: Lineage, into: Mapping[str, str]) -> Lineage:
    """Some columns take the names of others, and each name keeps the ties of both."""
    after: dict[str, tuple[str, ...]] = {}
    for old, sources in before.items():
        name = into.get(old, old)
        every = dict.fromkeys([*after.get(name, ()), *(into.get(source, source) for source in sources)])
        after[name] = tuple(source for source in every if source != name)
    return after
