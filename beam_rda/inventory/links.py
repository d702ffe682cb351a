"""References as tables with the columns `id` and `to`, and the order that they give to records."""

from collections.abc import Mapping, Sequence

import polars as pl

from beam_rda.languages.eqr.columns import Values


def linked(table: pl.DataFrame, is_list: bool) -> pl.DataFrame:
    """A row for each id that the JSON in `to` names."""
    table = table.drop_nulls("to")
    if is_list:
        return table.with_columns(pl.col("to").str.json_decode(pl.List(pl.String))).explode("to").drop_nulls("to")
    return table.with_columns(to=Values(table["to"]).text)


def depths(links: Sequence[pl.DataFrame]) -> tuple[dict[str, int], set[str]]:
    """Of the records that others of their model refer to: how deep each lies, and those on or between cycles.

    Most records have no children, and so need no turn in Python.
    """
    if not links:
        return {}, set()
    every = pl.concat(each.select("id", "to") for each in links)
    inner = every["to"].unique()
    parents, children = dict[str, set[str]](), dict[str, set[str]]()
    for child, parent in every.filter(pl.col("id").is_in(inner.implode())).iter_rows():
        parents.setdefault(child, set()).add(parent)
        children.setdefault(parent, set()).add(child)
    found, level, ready = dict[str, int](), 0, [each for each in inner if each not in parents]
    while ready:
        found |= dict.fromkeys(ready, level)
        level, ready = level + 1, _freed(ready, children, parents)
    stuck = {each for each, left in parents.items() if left}
    ready = [each for each in stuck if not children.get(each)]
    while ready:
        stuck -= {*ready}
        ready = _freed(ready, parents, children)
    return found, stuck


def _freed(done: list[str], followers: Mapping[str, set[str]], waits: Mapping[str, set[str]]) -> list[str]:
    freed = []
    for each in done:
        for follower in followers.get(each, ()):
            waits[follower].discard(each)
            freed += [] if waits[follower] else [follower]
    return freed
