"""Holding rows back: for a second pass, a shuffle, or output in row order.

Only parcels cross from one stage of the graph to the next. On a local runner a parcel is a ticket for a batch in the
spill; on a cluster, whose workers share no disk, it holds the batch.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import apache_beam as beam
import polars as pl
from apache_beam.utils.timestamp import Timestamp
from apache_beam.utils.windowed_value import WindowedValue

from beam_rda.core.batch import Batch, first_key, merged, ordered
from beam_rda.core.coders import ANYTHING
from beam_rda.core.run import Rows
from beam_rda.core.step import Step
from beam_rda.errors import ParameterError, RdaError
from beam_rda.values import frames
from beam_rda.values.columns import HIDDEN
from beam_rda.values.digests import digest, shares
from beam_rda.values.sorting import gathered, sorting
from beam_rda.values.types import Findings, final_schema, merge_findings

MAX_PARTITIONS = 4096
_BATCHES_PER_PARTITION = 4


class Parcel(NamedTuple):
    content: Batch | int | Callable[[], Batch]
    rows: tuple[int, int] | None = None
    """The start and the end, if it is only a part of the ticket's batch."""

    @classmethod
    def of(cls, step: Step, batch: Batch, slices: int = 1) -> "Parcel":
        """`slices` is about how many parts will be asked for."""
        run = step.local_run if step.bounded else None
        return cls(run.spill.put(batch, slices=slices) if run else batch)

    def part(self, start: int, end: int) -> "Parcel":
        return (
            Parcel(self.content.part(start, end))
            if isinstance(self.content, Batch)
            else self._replace(rows=(start, end))
        )

    def open(self, step: Step) -> Batch:
        if not isinstance(self.content, int):
            return self.content if isinstance(self.content, Batch) else self.content()
        if (run := step.local_run) is None or run.stopped:
            raise RdaError("The run was stopped, or its Pipeline object was dropped while it ran.")
        return run.spill.get(self.content, self.rows)


def partition_count(step: Step, rows: Rows) -> int:
    if rows.size is None:
        return 64
    return min(MAX_PARTITIONS, math.ceil((rows.size + 1) / (step.batch_bytes * _BATCHES_PER_PARTITION)))


def require_an_end(rows: Rows) -> None:
    if not rows.bounded and not rows.windowed:
        raise ParameterError(
            "This bot needs the whole of its input, which never ends. Put WindowBy before it, to act on each window."
        )


def untyped(pcollection: Any) -> Any:
    """Beam's guess at an element type would choose the coder."""
    pcollection.element_type = ANYTHING
    return pcollection


def unwindowed(elements: Any, label: str) -> Any:
    is_global = isinstance(elements.windowing.windowfn, beam.window.GlobalWindows)
    return elements if is_global else elements | label >> beam.WindowInto(beam.window.GlobalWindows())


def _stamped_early(label: str, pairs: Any) -> Any:
    """Prism takes a side input for complete once its watermark equals the main input's.

    Groups are stamped with the window's end, where both would stand with work still to do. Stamped with their earliest
    element's time, they hold the watermark back until that work is done.
    """
    may_be_prism = type(pairs.pipeline.runner).__name__ in ("SwitchingDirectRunner", "PrismRunner", "PortableRunner")
    if not (may_be_prism and pairs.is_bounded and pairs.windowing.is_default()):
        return pairs
    earliest = beam.window.TimestampCombiner.OUTPUT_AT_EARLIEST
    return pairs | f"{label}: early" >> beam.WindowInto(beam.window.GlobalWindows(), timestamp_combiner=earliest)


def group(label: str, pairs: Any) -> Any:
    """GroupByKey, for integer keys."""
    pairs = _stamped_early(label, pairs)
    pairs.element_type = beam.typehints.KV[int, ANYTHING]
    groups = untyped(pairs | label >> beam.GroupByKey())
    # A window whose rows all came late has an empty pane too.
    return groups if pairs.is_bounded else untyped(groups | f"{label}: filled" >> beam.Filter(_is_filled))


def _is_filled(pair: tuple[int, Iterable[Any]]) -> bool:
    return any(True for _ in pair[1])


def dealt(label: str, numbered: Any) -> Any:
    """Spread over the workers. The local runner deals keys round-robin."""
    keyed = numbered | f"{label}: key" >> beam.Map(lambda item: (hash(item[0]) & (2**62 - 1), item))
    return untyped(group(label, keyed) | f"{label}: items" >> beam.FlatMap(lambda pair: pair[1]))


class Bundling(beam.DoFn):
    """Gathers the elements of a bundle, window by window, and hands them to `flush` when they pass `limit` in size."""

    def __init__(self, step: Step, size: Callable[[Any], int], limit: int, flush: Callable[..., Iterable[Any]]) -> None:
        self.step, self.size, self.limit, self.flush = step, size, limit, flush

    def start_bundle(self) -> None:
        self.waiting: dict[Any, tuple[list[Any], list[Any]]] = {}
        self.total = 0

    def process(self, element: Any, placed: Any = beam.DoFn.WindowedValueParam) -> Any:
        """Asking Beam for the window and the timestamp by name would take several times as long."""
        for window in placed.windows:
            elements, micros = self.waiting.get(window) or self.waiting.setdefault(window, ([], []))
            elements.append(element)
            micros.append(placed.timestamp_micros)
            self.total += self.size(element)
        return self.finish_bundle() if self.total >= self.limit else None

    def finish_bundle(self) -> Iterator[WindowedValue]:
        waiting = self.waiting
        self.start_bundle()
        with self.step.blamed():
            for window, (elements, micros) in waiting.items():
                earliest = Timestamp(micros=min(micros))
                for output in self.flush(elements, micros, window):
                    yield WindowedValue(output, earliest, (window,))


class _Merge(beam.CombineFn):
    def __init__(self, step: Step, merge: Callable[[list[Any]], Any]) -> None:
        self.step, self.merge = step, merge

    def create_accumulator(self) -> list[Any]:
        return []

    def add_input(self, partials: list[Any], more: Any) -> list[Any]:
        return self.merge_accumulators([partials, [more]])

    def merge_accumulators(self, groups: Iterable[list[Any]]) -> list[Any]:
        partials = [each for partials in groups for each in partials]
        return self.compact(partials) if len(partials) > 16 else partials

    def compact(self, partials: list[Any]) -> list[Any]:
        with self.step.blamed():
            return [self.merge(partials)] if partials else []

    def extract_output(self, partials: list[Any]) -> list[Any]:
        return self.compact(partials)


def combine(step: Step, label: str, partials: Any, merge: Callable[[list[Any]], Any]) -> Any:
    """One merged result for each window."""
    partials = _stamped_early(label, partials)
    keyed = partials | f"{label}: key" >> beam.Map(lambda each: (0, each))
    keyed.element_type = beam.typehints.KV[int, ANYTHING]
    merged = untyped(keyed | label >> beam.CombinePerKey(_Merge(step, merge)))
    return untyped(merged | f"{label}: value" >> beam.FlatMap(lambda pair: pair[1]))


def hold(step: Step, label: str, batches: Any) -> Any:
    return untyped(batches | label >> beam.Map(partial(Parcel.of, step)))


def settle(step: Step, rows: Rows, more: Sequence[Any] = ()) -> Rows:
    """Give every batch the same columns and types. `more` are other collections of batches to take in."""
    if not rows.bounded:
        return rows.but(rows.batches | "Settle" >> beam.Map(lambda batch: batch.but(frames.settled(batch.frame))))
    every = list(enumerate([rows.batches, *more]))
    surveys = _flat("Surveys", [untyped(batches | f"Survey {at}" >> beam.Map(_survey)) for at, batches in every])
    if rows.windowed:
        surveys = surveys | "Across windows" >> beam.WindowInto(beam.window.GlobalWindows())
    found = beam.pvalue.AsList(combine(step, "Settle", surveys, _merge_surveys))
    held = _flat("Parcels", [hold(step, f"Hold to settle {at}", batches) for at, batches in every])
    return rows.but(held | "Conform" >> beam.Map(partial(_conform, step), found))


def _flat(label: str, collections: list[Any]) -> Any:
    return collections[0] if len(collections) == 1 else collections | label >> beam.Flatten()


_Survey = dict[str, tuple[tuple[Any, ...], pl.DataType]]  # for each column, where it first appears and its finding


def _survey(batch: Batch) -> _Survey:
    key = first_key(batch.frame) or (math.inf,)
    return {name: ((key, at), dtype) for at, (name, dtype) in enumerate(frames.survey_frame(batch.frame).items())}


def _merge_surveys(surveys: list[_Survey]) -> _Survey:
    findings: Findings = merge_findings({name: dtype for name, (_, dtype) in each.items()} for each in surveys)
    return {name: (min(each[name][0] for each in surveys if name in each), dtype) for name, dtype in findings.items()}


def _conform(step: Step, parcel: Parcel, found: list[_Survey]) -> Batch:
    batch = parcel.open(step)
    survey = found[0] if found else _survey(batch)
    names = sorted(survey, key=lambda name: (name.startswith(HIDDEN), survey[name][0]))
    frame = frames.conform(batch.frame, final_schema({name: survey[name][1] for name in names}))
    return batch.but(frame, open=batch.skipped or all(name.startswith(HIDDEN) for name in names))


def closing_batch(step: Step, schema: Any = None) -> Batch:
    return Batch(ordered(pl.DataFrame(schema=schema), step.number), closing=True, open=not schema)


def shuffle(step: Step, label: str, batches: Any, partition: Callable[[Batch], pl.Series]) -> Any:
    """One batch for each number that `partition` gives to some row, as (number, batch)."""

    def scatter(batch: Batch) -> Iterator[tuple[int, Parcel]]:
        for number, piece in pieces(batch, partition(batch)):
            yield number, Parcel.of(step, piece)

    return gather(step, label, batches | f"{label}: scatter" >> beam.ParDo(_scattering(step, scatter)))


def _scattering(step: Step, scatter: Callable[[Batch], Iterable[Any]]) -> Bundling:
    """Batches are cut several at a time, or their pieces would be tiny."""
    return Bundling(
        step, size_of, step.batch_bytes * _BATCHES_PER_PARTITION, lambda waiting, *_: scatter(merged(waiting))
    )


def gather(step: Step, label: str, scattered: Any, join: Callable[[Iterable[Batch]], Batch] = merged) -> Any:
    def collect(pair: tuple[int, Iterable[Parcel]]) -> tuple[int, Batch]:
        return pair[0], join(parcel.open(step) for parcel in pair[1])

    return untyped(group(label, scattered) | f"{label}: gather" >> beam.Map(collect))


def by_key(
    step: Step, sides: Sequence[Rows], count: int, keys: Callable[[int, Batch], tuple[Batch, pl.DataFrame]]
) -> Any:
    """For each of `count` partitions, (side, parcel) pairs. `keys` gives a side's batch as it goes on, and its keys."""

    def scatter(side: int, batch: Batch) -> Iterator[tuple[int, Any]]:
        batch, found = keys(side, batch)
        every = list(pieces(batch, shares(digest(found, found.columns), count)))
        # Every partition needs the columns of all sides.
        every += [(number, batch.but(batch.frame.clear(), closing=False)) for number in range(count * batch.closing)]
        return ((number, (side, Parcel.of(step, piece))) for number, piece in every)

    scattered = [
        untyped(rows.batches | f"Scatter {at}" >> beam.ParDo(_scattering(step, partial(scatter, at))))
        for at, rows in enumerate(sides)
    ]
    return group("By key", scattered | beam.Flatten())


def panes(step: Step, batches: Any) -> Any:
    """One batch for each pane of each window."""
    return gather(step, "Pane", batches | "To one pane" >> beam.Map(lambda batch: (0, Parcel(batch)))) | beam.Values()


def pieces(batch: Batch, numbers: pl.Series) -> Iterator[tuple[int, Batch]]:
    """The batch cut by a number for each row. One piece is given even of no rows, to carry the schema."""
    if batch.frame.is_empty() or numbers.min() == numbers.max():
        yield numbers[0] if batch.frame.height else 0, batch.but(place=None)
        return
    positions, start = sorting(numbers.to_frame("number")), 0
    batch = batch.but(gathered(batch.frame, positions))
    for count, number in numbers.gather(positions).rle().struct.unnest().iter_rows():
        yield number, batch.part(start, start + count)
        start += count


def size_of(batch: Batch) -> int:
    return 1 + int(batch.frame.estimated_size())
