"""Conditions that are decided inside a job, so that steps which may be skipped need no job of their own."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
import polars as pl

from beam_rda.core import barrier
from beam_rda.core.batch import Batch, user_columns
from beam_rda.core.run import Rows
from beam_rda.core.step import Step
from beam_rda.values import frames

Test = Callable[[int, pl.DataFrame], bool]
"""Of a table's number of rows, and an empty frame with its columns."""


@dataclass(eq=False)
class Gate:
    signal: Any = None
    """A collection of one boolean, until the job has run."""
    is_open: bool | None = None
    """Known once it has."""
    is_per_batch: bool = False
    """The rows never end, so all that the gate does is to drop the batches that have none."""


def undecided(gates: Iterable[Gate]) -> tuple[Gate, ...]:
    return tuple(gate for gate in gates if gate.is_open is None)


def sides(gates: Iterable[Gate]) -> list[Any]:
    return [beam.pvalue.AsSingleton(gate.signal) for gate in gates]


def decided(step: Step, label: str, rows: Rows, test: Test, outer: Sequence[Gate], otherwise: bool) -> Gate:
    """A gate that `test` opens. If one of the `outer` gates is shut, it is not asked, and `otherwise` holds."""

    def shape(batch: Any) -> Any:
        return 0, (batch.frame.height, Batch(user_columns(batch.frame).clear()))

    def decide(pair: Any, *opened: Any) -> bool:
        heights, empties = zip(*pair[1], strict=True)
        with step.blamed():
            return test(sum(heights), frames.stack(each.frame for each in empties)) if all(opened) else otherwise

    shapes = barrier.group(f"{label}: shapes", rows.batches | f"{label}: shape" >> beam.Map(shape))
    return Gate(barrier.untyped(shapes | f"{label}: decide" >> beam.Map(decide, *sides(outer))))


def only_if(gates: Sequence[Gate], label: str, elements: Any) -> Any:
    """For small elements: the local runner holds them in memory until the gates are decided."""
    if not gates:
        return elements
    return barrier.untyped(elements | label >> beam.Filter(lambda _, *opened: all(opened), *sides(gates)))


def through(step: Step, label: str, rows: Rows, gates: Sequence[Gate], may_lack_closing: bool, skips: bool) -> Rows:
    """The rows if the gates are all open, and otherwise a table with nothing."""

    def sift(element: Any, *opened: Any) -> Iterator[Any]:
        is_signal = isinstance(element, bool)
        if all(opened) and not is_signal:
            yield element[1].open(step)
        elif not all(opened) and (is_signal if may_lack_closing else element[0]):
            yield barrier.closing_batch(step).but(skipped=skips)

    held = rows.batches | f"{label}: hold" >> beam.Map(lambda batch: (batch.closing, barrier.Parcel.of(step, batch)))
    if may_lack_closing:
        held = (barrier.untyped(held), gates[0].signal) | f"{label}: all" >> beam.Flatten()
    return rows.but(barrier.untyped(held) | label >> beam.FlatMap(sift, *sides(gates)))


def either(step: Step, label: str, gates: Sequence[Gate], rows: Rows, otherwise: Rows) -> Rows:
    """`rows` if the gates are all open. The result has no one identity."""
    held = [
        barrier.untyped(
            each.batches
            | f"{label}: {wanted}" >> beam.Map(lambda batch, at: (at, barrier.Parcel.of(step, batch)), wanted)
        )
        for wanted, each in ((True, rows), (False, otherwise))
    ]

    def choose(element: Any, *opened: Any) -> Iterator[Any]:
        if element[0] == all(opened):
            yield element[1].open(step)

    both = barrier.untyped(held | f"{label}: both" >> beam.Flatten())
    size = None if rows.size is None or otherwise.size is None else max(rows.size, otherwise.size)
    facts = Rows(None, size, incremental=rows.incremental or otherwise.incremental)
    return facts.but(both | label >> beam.FlatMap(choose, *sides(gates)))
