"""Rules in a Beam graph: Route, and eqr:apply."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import apache_beam as beam
import numpy as np
import polars as pl
from apache_beam.transforms import userstate
from pydantic import BeforeValidator

from beam_rda.core import barrier, manifest, ordering, publishing
from beam_rda.core.batch import Batch, only, user_columns
from beam_rda.core.bot import Bot
from beam_rda.core.parameters import Text, listed
from beam_rda.core.run import Rows, Run
from beam_rda.core.step import REJECTS, Step
from beam_rda.eqr.plugins import Plugins
from beam_rda.eqr.rulesets import Ruleset, program_of, read_rule, rule_text
from beam_rda.errors import ParameterError
from beam_rda.languages.eqr.program import Outcome, Program, State
from beam_rda.streams.messages import rows_in
from beam_rda.values import hidden
from beam_rda.values.columns import check_names, visible
from beam_rda.values.text import json_rows

STATE_VERSION = 1
_STATE = "state"
Folders = Annotated[list[Text], BeforeValidator(listed)]
Sent = tuple[int, Batch]
"""A rule's number, and a batch of records that it sends, as text in `raw`."""


def as_sent(pairs: Any) -> Any:
    """Without the type, Beam would pickle some of them to learn their size."""
    pairs.element_type = beam.typehints.KV[int, Batch]
    return pairs


class Routing(Bot):
    """A row that has only the column `raw` is the JSON text in it. Any other row is the record itself."""

    plugins: Folders | None = None
    """Folders of Python files with functions and operators of your own."""

    def routed(self, rows: Rows, program: Program) -> Any:
        """One collection for all rules, since Beam pickles the program for each step that uses this bot."""
        self.program, run = program, Run.of(rows.batches.pipeline)
        self.partitions = {load.url: at for at, load in enumerate(rows.ranges)} if program.stateful else {}
        self.kept_at = None
        if not program.stateful:
            work, given = _Rules(self), rows.batches
        elif rows.bounded:
            if rows.incremental and run.sources:
                run.workers.reach(run.workspace, "The workspace ")
                self.kept_at = f"{run.workspace}/eqr/state", "\n".join([*run.sources, self.step.label])
            keyed = barrier.unwindowed(rows.batches, "Unwindow") | "By partition" >> beam.FlatMap(
                self._by_partition, True
            )
            work, given = _RulesInOrder(self), barrier.group("Partitions", keyed)
        else:
            given = barrier.unwindowed(rows.batches, "Unwindow") | "By partition" >> beam.FlatMap(
                self._by_partition, False
            )
            work, given.element_type = _RulesWithState(self), beam.typehints.KV[int, Any]
        outputs = given | "Rules" >> beam.ParDo(work).with_outputs(REJECTS, _STATE, main="sent")
        self._graph["rejects"] += [barrier.untyped(outputs[REJECTS])] * self.step.diverts
        run.memories += [(barrier.untyped(outputs[_STATE]), self._save)] * bool(self.kept_at)
        run.loose_ends.append(barrier.untyped(outputs[_STATE]))
        sent = as_sent(outputs.sent)
        if program.stateful and rows.windowed and rows.bounded:
            raise ParameterError("Rules that keep state need their records in order. Put WindowBy after them.")
        if program.stateful and rows.windowed:
            return as_sent(sent | "Windows" >> beam.WindowInto(rows.batches.windowing))
        return sent

    def _by_partition(self, batch: Batch, spanned: bool) -> Iterator[tuple[int, Any]]:
        """Files count as one partition."""
        is_split = self.partitions and batch.frame.height and hidden.SOURCE in batch.frame.columns
        pieces = (
            barrier.pieces(batch, batch.frame[hidden.SOURCE].replace_strict(self.partitions, default=0))
            if is_split
            else [(0, batch)]
        )
        return ((number, ordering.spanned(self.step, piece)[1] if spanned else piece) for number, piece in pieces)

    def state_url(self, number: int) -> str | None:
        if not self.kept_at:
            return None
        name = f"{self.kept_at[1]}\n{[*self.partitions, ''][number]}"
        return f"{self.kept_at[0]}/{hashlib.sha256(name.encode()).hexdigest()[:32]}.json"

    def _save(self, states: Iterable[tuple[str, bytes]]) -> None:
        for url, content in states:
            publishing.replace_file(url, content)

    def account(self, good: int, outcomes: Iterable[Outcome]) -> None:
        self.step.count(out=good)

    def step_of(self, rule: str) -> Step:
        return replace(self.step, label=f"{self.step.label}: {rule}")

    def outputs(self, batch: Batch, state: State) -> Iterator[Any]:
        given = batch.frame
        is_text = visible(given) == ["raw"] and given["raw"].dtype == pl.String
        frame = given.filter(pl.col("raw").str.contains(r"\S")) if is_text else given
        records = frame["raw"] if is_text else json_rows(user_columns(frame))
        outcomes, bad = self.program.run(records, state)
        yield from self._rejects(self.step, frame, dict.fromkeys(bad, "the record is not JSON"))
        self.step.count(in_=given.height, dropped=given.height - frame.height)
        self.account(frame.height - len(bad), outcomes.values())
        own, start = only(frame, [])[np.concatenate([each.places for each in outcomes.values()])], 0
        for at, (name, outcome) in enumerate(outcomes.items()):
            step, count = self.step_of(name), len(outcome.places)
            step.count(matched=outcome.matched, failed=len(outcome.faults))
            yield from self._rejects(step, frame, outcome.faults)
            if count or batch.closing:
                sent = own.slice(start, count).insert_column(0, outcome.sent.alias("raw"))
                yield at, batch.but(sent, open=False, lineage={})
            start += count

    def _rejects(self, step: Step, frame: pl.DataFrame, faults: dict[int, str]) -> list[Any]:
        if not faults:
            return []
        bad = frame[list(faults)].with_columns(pl.Series(hidden.ERROR, list(faults.values())))
        return [beam.pvalue.TaggedOutput(REJECTS, reject) for reject in step.reject(bad, None)]

    def as_columns(self, name: str, rows: Rows) -> Rows:
        names = [key for key, call in self.program.rules[name].send or () if call.name != "SENDALL"]
        return rows.but(self.each(f"Columns of {name}", rows.batches, partial(_parsed, names, self.step.bounded)))


def _parsed(names: list[str], is_bounded: bool, batch: Batch) -> Iterator[Batch]:
    payloads = batch.frame["raw"].cast(pl.Binary).to_list()
    frame = rows_in(payloads) if payloads else pl.DataFrame(schema=dict.fromkeys(names, pl.Null))
    check_names(frame.columns)
    yield batch.but(pl.DataFrame([*frame, *batch.frame.drop("raw")]), open=not is_bounded)


class _Rules(beam.DoFn):
    def __init__(self, bot: Routing) -> None:
        self.bot = bot

    def process(self, batch: Batch) -> Iterator[Any]:
        with self.bot.step.blamed():
            yield from self.bot.outputs(batch, {})


class _RulesInOrder(_Rules):
    def process(self, pair: Any) -> Iterator[Any]:
        def in_order(table: ordering.Table) -> Iterator[Any]:
            url = self.bot.state_url(pair[0])
            state = ((url and manifest.read_stored(url, STATE_VERSION)) or {}).get("tables", {})
            for batch in table.batches():
                yield from self.bot.outputs(batch, state)
            if url:
                yield beam.pvalue.TaggedOutput(_STATE, (url, manifest.encode_stored({"tables": state}, STATE_VERSION)))

        with self.bot.step.blamed():
            yield from ordering.through_disk(self.bot.step, in_order, pair)


class _RulesWithState(_Rules):
    TABLES = userstate.ReadModifyWriteStateSpec("tables", beam.coders.PickleCoder())

    def process(self, pair: Any, tables: Any = beam.DoFn.StateParam(TABLES)) -> Iterator[Any]:
        state = tables.read() or {}
        with self.bot.step.blamed():
            yield from self.bot.outputs(pair[1], state)
        tables.write(state)


class Apply(Routing, name="eqr:apply"):
    """Keep the rows that an EQR rule matches, with the columns that it sends. Its destination is not used.

    A row that has only the column `raw` is taken for the JSON text in it.
    """

    types_vary = True
    example = """@eqr:apply  rule = "DUMMY.DEST[]({JSON(status) >= 500},
    {SEND[JSON(host); STR(JSON(status)) AS code]})\""""

    rule: Text
    """The path or URL of an `.eqr` file, or a rule's text."""

    def look(self, run: Run) -> None:
        plugins, is_text = Plugins.of(self.plugins or ()), "{" in self.rule
        rule = read_rule(self.rule if is_text else rule_text(self.rule), "<rule>" if is_text else self.rule, plugins)
        self.program = program_of({"rule": rule}, plugins)

    def step_of(self, rule: str) -> Step:
        return self.step

    def account(self, good: int, outcomes: Iterable[Outcome]) -> None:
        [outcome] = outcomes
        self.step.count(out=len(outcome.places), dropped=good - len(outcome.places) - len(outcome.faults))

    def build(self, rows: Rows) -> Rows:
        return self.as_columns("rule", rows.but(self.routed(rows, self.program) | "Sent" >> beam.Values()))


class Route(Routing):
    """Put each record to all the rules of a ruleset. It gives a dict, with the rows that each rule sends by its name.

    The ruleset's source and destinations are not used.
    """

    ruleset: Any
    """Its path or URL or, with `config`, its name."""
    config: Text | None = None
    raw: bool = False
    """Give each record's JSON text in `raw`, and not its columns."""

    def build(self, rows: Rows) -> Rows:
        ruleset, self.ruleset = Ruleset.load(self.ruleset, self.config, self.plugins or ()), None
        names = list(ruleset.program.rules)
        outputs = self.routed(rows, ruleset.program) | "By rule" >> beam.MapTuple(
            lambda at, batch: beam.pvalue.TaggedOutput(str(at), batch)
        ).with_outputs(*map(str, range(len(names))))
        found = {name: rows.but(outputs[str(at)]) for at, name in enumerate(names)}
        if not self.raw:
            found = {name: self._settled(name, self.as_columns(name, each)) for name, each in found.items()}
        self._graph["applied"].by_rule = {name: each.batches for name, each in found.items()}
        Run.of(rows.batches.pipeline).rows |= {each.batches: each for each in found.values()}
        return rows

    def _settled(self, name: str, rows: Rows) -> Rows:
        return rows.but(
            rows.batches | f"Settle {name}" >> beam.ptransform_fn(lambda _: barrier.settle(self.step, rows).batches)()
        )

    def expand(self, given: Any) -> Any:
        result = super().expand(given)
        by_rule = self.__dict__.pop("by_rule")
        return (by_rule, result[1]) if isinstance(result, tuple) else by_rule
