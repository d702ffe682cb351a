"""Sparing a step the work that no later step will look at: columns and rows of files, and grok's captures.

A column that is left out stays in the schema as nulls, so the order of columns and the advice in errors are unchanged.
"""

import ast
import copy
import datetime as dt
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from beam_rda.bots import aggregation, columns, computing, conversion, dedup, extraction, filters, reshaping, rows
from beam_rda.core.bot import Bot
from beam_rda.files.datasets import Recall
from beam_rda.files.formats.base import Needed
from beam_rda.files.loadfile import LoadFile
from beam_rda.languages import cfxql
from beam_rda.languages.cfxql.sieve import sieve
from beam_rda.launch import control
from beam_rda.launch.plan import Node, Plan
from beam_rda.launch.steps import Planned

_FILTERS = (filters.Filter, filters.SafeFilter, filters.TimeFilter)
_BY_NAME: dict[type, tuple[str, ...]] = {
    rows.Head: (),
    rows.Tail: (),
    rows.Sample: (),
    rows.Sort: ("columns",),
    rows.DropNull: ("columns",),
    conversion.ToType: ("columns",),
    conversion.ChangeTimeFormat: ("columns",),
    conversion.ReplaceData: ("columns",),
    extraction.Grok: ("column", "pattern_column"),
    extraction.Extract: ("columns",),
    reshaping.Explode: ("column",),
}
"""Bots that look only at the columns in these parameters, and pass the others on. A subclass may do otherwise."""
_ONLY: dict[type, tuple[str, ...]] = {
    rows.Empty: (),
    aggregation.Hist: ("timestamp",),
    aggregation.HistGroupby: ("timestamp", "groupby"),
    reshaping.Implode: ("key_columns", "merge_columns", "keep_columns"),
}
"""The same, for those that pass no other on."""


@dataclass(frozen=True)
class Wanted:
    """Columns by name, or by what `dm:selectcolumns` would keep."""

    names: frozenset[str] = frozenset()
    selection: tuple[str | None, str | None] | None = None

    def __call__(self, column: str) -> bool:
        if any(f"{name}.".startswith(f"{column}.") for name in self.names):  # `user.email` may be a field of `user`
            return True
        return self.selection is not None and bool(columns.chosen([column], *self.selection))

    def plus(self, names: Iterable[str]) -> "Wanted":
        return Wanted(self.names.union(names), self.selection)


def narrowed(plan: Plan, now: dt.datetime, with_rejects: bool) -> Plan:
    """A reject shows its whole row, so with rejects no column is left out. In a loop, a step is made anew each turn."""
    plan = copy.copy(plan)
    plan.blocks = [
        block._replace(body=_steps(block.body, now, with_rejects))
        if block.planned is None or type(block.planned.bot) in (control.NewBlock, control.FlexBlock)
        else block
        for block in plan.blocks
    ]
    return plan


def _steps(nodes: list[Node], now: dt.datetime, with_rejects: bool) -> list[Node]:
    result, after = list[Node](), None
    wanted: Wanted | None = None
    for node in reversed(nodes):
        assert node.planned
        bot = node.planned.bot
        if (
            type(bot) in (LoadFile, Recall)
            and after
            and (needed := _needed(node.planned, after, wanted, now)) != Needed()
        ):
            bot = bot.copy()
            bot.needed = needed
        elif type(bot) is extraction.Grok and wanted:
            bot = bot.copy()
            bot.__dict__["needed"] = wanted
        result.append(node._replace(planned=node.planned._replace(bot=bot)))
        wanted, after = None if with_rejects else _wanted_before(bot, wanted), node.planned
    return result[::-1]


def _needed(source: Planned, after: Planned, wanted: Wanted | None, now: dt.datetime) -> Needed:
    bot: Any = after.bot
    if type(bot) in _FILTERS:
        return Needed(wanted, sieve(cfxql.parse(bot.query), now), labels=(source.label, after.label))
    if type(bot) in (rows.Head, rows.Tail):
        return Needed(wanted, ends=bot.n if type(bot) is rows.Head else -bot.n, labels=(source.label, after.label))
    return Needed(wanted)


def _wanted_before(bot: Any, after: Wanted | None) -> Wanted | None:
    """None is every column."""
    kind = type(bot)
    if kind in _ONLY:
        return Wanted().plus(_named(bot, _ONLY[kind]))
    if kind is reshaping.Melt and bot.value_cols:
        return Wanted().plus([*bot.id_cols, *bot.value_cols])
    if kind in _FILTERS:
        query = cfxql.parse(bot.query)
        passed = Wanted().plus(name for name, _ in query.picks) if query.picks else after
        return passed and passed.plus(query.columns())
    if kind is columns.SelectColumns:
        return after or Wanted(selection=(bot.include, bot.exclude))
    if after is None:
        return None
    after = after.plus(cfxql.parse(bot.when).columns()) if getattr(bot, "when", None) else after
    if kind in _BY_NAME:
        return after.plus(_named(bot, _BY_NAME[kind]))
    if kind is dedup.Dedup and bot.columns:
        return after.plus(_named(bot, ("columns", "timestamp")))
    if kind is columns.RenameColumns:
        return after.plus(bot.pairs.values())
    if kind is computing.Eval:
        return after.plus(name for each in bot.expressions.values() for name in _mentioned(each.tree))
    return None


def _named(bot: Bot, parameters: Iterable[str]) -> list[str]:
    values = (getattr(bot, parameter) or [] for parameter in parameters)
    return [name for value in values for name in ([value] if isinstance(value, str) else value)]


def _mentioned(tree: ast.AST) -> list[str]:
    """All that may name a column: `name`, `name.field` and `row['any name']`."""
    nodes = (node for node in ast.walk(tree) if isinstance(node, ast.Name | ast.Attribute | ast.Constant))
    return [str(node.value) if isinstance(node, ast.Constant) else ast.unparse(node) for node in nodes]
