"""The end of a job's graph: the rejects, the rows to show, and publishing."""

import datetime as dt
from collections.abc import Iterable
from functools import partial
from typing import Any

import apache_beam as beam

from beam_rda.bots.rows import Head, Sort
from beam_rda.core import barrier, ordering, publishing, windows
from beam_rda.core.bot import Bot
from beam_rda.core.positions import Commit
from beam_rda.core.run import Run
from beam_rda.core.step import Step
from beam_rda.core.workers import provide
from beam_rda.errors import RdaError
from beam_rda.files.formats import format_name
from beam_rda.files.savefile import SaveFile

REJECTS_LABEL = "Rejects"
_SECOND = dt.timedelta(seconds=1)
"""Unbounded rejects are published in windows this short, so that no position moves past one that still waits."""
_NOT_SHOWN = "Rows can be shown only from workers in this process. Save them with files:savefile."


def showable(run: Run) -> None:
    if run.workers.remote:
        raise RdaError(_NOT_SHOWN)


def shown(output: Any, limit: int | None) -> Any:
    """The end of a graph that leaves the rows in `run.results`."""
    run = Run.of(output.pipeline)
    last = Step.of(run, "Results")
    rows = run.rows[output if limit is None else output | "Limit" >> Head(limit)]
    return ordering.tables(last, rows) | "Keep" >> beam.Map(partial(_keep, last))


def publish(
    pipeline: beam.Pipeline, outputs: list[Any], ends: list[Any], sources: list[Bot], bots: list[Bot], defers: bool
) -> None:
    """Nothing is published until all `ends` are reached: then the outputs, the memories, and last the positions.

    With `defers`, the last two wait in `run.deferred` until the rows have been shown.
    """
    run = Run.of(pipeline)
    last = Step.of(run, "Results")
    if all(end.is_bounded for end in ends):
        memories, run.memories = run.memories, []
        _publish_at_end(last, outputs, memories, [source.position.commit for source in sources], ends, defers)
        return
    _publish_at_end(last, outputs, [], [], [end for end in ends if end.is_bounded], False)
    for source in sources:
        pipeline | Commit(source, [bot for bot in bots if hasattr(bot, "published")])


def _publish_at_end(
    step: Step, outputs: list[Any], memories: list[Any], commits: list[Any], ends: list[Any], defers: bool
) -> None:
    staged = [*outputs, *memories]
    if not staged and not commits:
        return
    tagged = [
        items | f"Staged {at}" >> beam.Map(lambda item, at=at: (0, (at, item))) for at, (items, _) in enumerate(staged)
    ]
    for at, end in enumerate(ends):
        done = end | f"Finished {at}" >> beam.Map(lambda _: (0, (-1, None)))
        tagged.append(barrier.unwindowed(done, f"Ended {at}"))
    every = barrier.group("All steps", [*map(barrier.untyped, tagged)] | "All staged" >> beam.Flatten())
    publishers, count = [publish for _, publish in staged], len(outputs)

    def publish(_: int, items: Iterable[tuple[int, Any]]) -> None:
        provide(step.secrets)
        found: list[list[Any]] = [[] for _ in range(len(publishers) + 1)]
        for at, item in items:
            found[at].append(item)
        acts = [partial(each, some) for each, some in zip(publishers, found, strict=False) if some] + commits
        if defers and step.local_run:
            now = sum(map(bool, found[:count]))
            acts, step.local_run.deferred = acts[:now], acts[now:]
        with publishing.uninterrupted(step):
            for act in acts:
                act()

    every | "Publish" >> beam.MapTuple(publish)


def _keep(step: Step, table: ordering.Table) -> None:
    if step.local_run is None:
        raise RdaError(_NOT_SHOWN)
    step.local_run.results.append(table)


def save_rejects(collections: list[Any], pipeline: beam.Pipeline, url: str, with_rows: bool, append: bool) -> Bot:
    def line(reject: dict[str, Any]) -> dict[str, Any]:
        return reject if with_rows else {name: value for name, value in reject.items() if name != "row"}

    bounded = all(each.is_bounded for each in collections)
    windowed = [
        barrier.unwindowed(each, f"Reject window {at}")
        if bounded
        else each | f"Reject window {at}" >> windows.fixed(_SECOND)
        for at, each in enumerate(collections)
        if bounded or not each.is_bounded
    ]
    lines = windowed | "All rejects" >> beam.Flatten(pipeline=pipeline) | "Reject lines" >> beam.Map(line)
    ordered = lines | f"{REJECTS_LABEL}: order" >> Sort(["source", "line", "step"])
    format = "jsonl" if url.endswith("/") or format_name(url) == "lines" else None
    sink = SaveFile(url, format, mode="append" if append or not bounded else "replace")
    ordered | f"{REJECTS_LABEL}: save" >> sink
    return sink
