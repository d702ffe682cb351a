"""A whole ruleset as one sink: its rules, and their destinations."""

import logging
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import apache_beam as beam
import polars as pl

from beam_rda.core import barrier, ordering
from beam_rda.core.batch import Batch, merged
from beam_rda.core.run import Rows, Run
from beam_rda.core.sinks import Publisher
from beam_rda.core.step import Step
from beam_rda.eqr.plugins import Destination
from beam_rda.eqr.routing import Routing, Sent, as_sent
from beam_rda.errors import RdaError
from beam_rda.values import frames

_MOST_GATHERED = 256 << 20


class Deliver(Publisher, Routing):
    """A destination's failure fails the run, and so holds the position, unless its rule is not checkpointed."""

    ruleset: Any

    def build(self, rows: Rows) -> Rows:
        ruleset, self.ruleset, run = self.ruleset, None, Run.of(rows.batches.pipeline)
        sent, ends = self.routed(rows, ruleset.program), []
        run.labels += [self.step_of(name).label for name in ruleset.program.rules]
        for destination in ruleset.destinations.values():
            destination.look(run)
        self.checkpointed, ways = ruleset.checkpointed, dict[Any, set[int]]()
        self.destinations = {
            at: (name, ruleset.destinations[name])
            for at, name in enumerate(ruleset.program.rules)
            if name in ruleset.destinations
        }
        for at, (_, destination) in self.destinations.items():
            ways.setdefault(self._way(destination, rows), set()).add(at)
        for way, numbers in ways.items():
            ends.append(way(as_sent(sent | f"For {way.__name__}" >> beam.Filter(partial(_is_among, numbers)))))
        self.has_published(
            "", ends | "Sent" >> beam.Flatten(pipeline=rows.batches.pipeline) if ends else run.loose_ends[-1]
        )
        return rows

    def _way(self, destination: Destination, rows: Rows) -> Any:
        if not rows.bounded:
            return self._by_pane if destination.flush_seconds else self._by_bundle
        is_small = (rows.size or 0) < self.step.batch_bytes * 4
        return self._in_order if destination.in_order or is_small else self._by_bundle

    def _by_pane(self, sent: Any) -> Any:
        return self.each("Send panes", barrier.group("Panes", sent), lambda pair: self._send(*pair))

    def _in_order(self, sent: Any) -> Any:
        def send(pair: tuple[int, Any]) -> Iterator[Any]:
            return ordering.through_disk(self.step, lambda table: self._send(pair[0], table.batches()), pair)

        held = sent | "Hold" >> beam.Map(partial(_spanned, self.step))
        return self.each("Send in order", barrier.group("In order", held), send)

    def _by_bundle(self, sent: Any) -> Any:
        limit = min(sum(each.flush_bytes for _, each in self.destinations.values()), _MOST_GATHERED)
        ordered = {at for at, (_, each) in self.destinations.items() if each.in_order}
        bundles = sent | "Gather" >> beam.ParDo(barrier.Bundling(self.step, _size, limit, partial(_by_rule, ordered)))
        return self.each("Send bundles", as_sent(bundles), lambda pair: self._send(pair[0], [pair[1]]))

    def _send(self, number: int, batches: Iterable[Batch]) -> Iterator[Any]:
        name, destination = self.destinations[number]
        step, waiting, size = self.step_of(name), list[bytes](), 0
        for batch in batches:
            records = batch.frame["raw"].cast(pl.Binary)
            sizes = records.bin.size().cast(pl.Int64)
            largest = self._tried(name, 0, lambda: destination.largest) if len(records) else None
            if largest and (places := (sizes > largest).arg_true().to_list()):
                step.count(failed=len(places))
                reason = f"the record is larger than the {largest:,} bytes that its destination takes"
                yield from self._rejects(step, batch.frame, dict.fromkeys(places, reason))
                records, sizes = (each.filter(sizes <= largest) for each in (records, sizes))
            ends, start = (sizes + 1).cum_sum(), 0
            while start < len(records):
                before = ends[start - 1] if start else 0
                stop = min(len(records), int(ends.search_sorted(before + destination.flush_bytes - size)) + 1)
                waiting += records[start:stop].to_list()
                size, start = size + ends[stop - 1] - before, stop
                if size >= destination.flush_bytes:
                    self._flush(name, destination, waiting)
                    waiting, size = [], 0
        if waiting:
            self._flush(name, destination, waiting)

    def _flush(self, name: str, destination: Destination, records: list[bytes]) -> None:
        def send() -> None:
            destination.send(records)
            self.step_of(name).count(sent=len(records))

        self._tried(name, len(records), send)

    def _tried(self, name: str, count: int, work: Any) -> Any:
        try:
            return work()
        except Exception as error:
            kind, cause = (
                (type(error), str(error))
                if isinstance(error, RdaError)
                else (RdaError, f"its destination failed with {type(error).__name__}.")
            )
            if name in self.checkpointed:
                raise kind(f"Rule {name}: {cause}") from error
            self.step_of(name).count(failed=count)
            if count:
                logging.getLogger(__name__).warning(
                    "Rule %s is not checkpointed, and %d of its records are lost: %s", name, count, cause
                )
        return None


def _is_among(numbers: set[int], sent: Sent) -> bool:
    return sent[0] in numbers


def _spanned(step: Step, sent: Sent) -> tuple[int, ordering.Spanned]:
    return sent[0], ordering.spanned(step, sent[1])[1]


def _size(sent: Sent) -> int:
    return int(sent[1].frame["raw"].estimated_size()) + sent[1].frame.height


def _by_rule(ordered: set[int], every: list[Sent], *_: Any) -> Iterator[Sent]:
    found: dict[int, list[Batch]] = {}
    for number, batch in every:
        found.setdefault(number, []).append(batch)
    for number, some in found.items():
        yield number, merged(some) if number in ordered else Batch(frames.stack(each.frame for each in some))
