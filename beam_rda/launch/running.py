"""Running a plan, and what comes back."""

import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
import polars as pl
from apache_beam.runners.runner import PipelineState

from beam_rda import errors
from beam_rda.core.batch import user_columns
from beam_rda.core.positions import Position
from beam_rda.core.run import Run
from beam_rda.core.step import NAMESPACE
from beam_rda.errors import ParameterError, RdaError, RunnerError
from beam_rda.launch import ending
from beam_rda.launch.checking import Check
from beam_rda.launch.flow import At, Flow
from beam_rda.launch.jobs import Jobs, as_written
from beam_rda.launch.narrowing import narrowed
from beam_rda.launch.options import make_pipeline
from beam_rda.launch.places import has_position
from beam_rda.launch.plan import Plan


@dataclass
class Result:
    counts: dict[str, dict[str, int]]
    """For each step: its rows `in`, `added`, `out`, `dropped` and `rejected`, and whatever else it counts."""

    def add(self, other: "Result") -> None:
        for label, counts in other.counts.items():
            ours = self.counts.setdefault(label, {})
            ours |= {name: ours.get(name, 0) + count for name, count in counts.items()}


class _RewindError(Exception):
    pass


class _IdleError(Exception):
    pass


def _counted(outcome: Any, labels: list[str]) -> Result:
    """The turns of a loop, and the calls of a function, are summed."""
    counts: dict[str, dict[str, int]] = {as_written(label): {} for label in labels}
    for counter in outcome.metrics().query()["counters"]:
        namespace, name = counter.key.metric.namespace, counter.key.metric.name
        if namespace.startswith(NAMESPACE):
            step = counts.setdefault(as_written(namespace.removeprefix(NAMESPACE)), {})
            step[name] = step.get(name, 0) + (counter.result or 0)
    return Result({label: step for label, step in counts.items() if label[0].isdigit()})


class Launch:
    """One run of a plan. Use it in a `with` block, whose end removes whatever is held or staged."""

    def __init__(self, plan: Plan, options: Sequence[str] = (), workspace: str | None = None) -> None:
        self.plan, self.options = plan, [*options, *([f"--rda_workspace={workspace}"] if workspace else [])]
        self.claims = ExitStack()
        self.closing = ExitStack()
        self.job: Any = None
        self.jobs_run, self.result = 0, Result({})
        self.earlier: list[Run] = []
        """The jobs whose sources have yet to move their positions."""
        self.positions: list[Position] = []
        self._begin()
        self.is_template = self.run.is_template

    def _begin(self) -> None:
        self.pipeline = make_pipeline(self.options)
        self.run = Run.of(self.pipeline)
        self.run.claims = self.claims if self.run.in_process else None

    def __enter__(self) -> "Launch":
        return self

    def __exit__(self, *_: object) -> None:
        with self.claims, self.closing:
            self.run.stop()

    @property
    def is_idle(self) -> bool:
        """A run that follows its input has found nothing new."""
        has_news = self.jobs_run or not all(position.is_idle for position in self.positions)
        return self.run.follows and self.run.in_process and not has_news

    def commit(self) -> None:
        """Move the sources' positions, once the rows that were asked for have been handed over."""
        while self.run.deferred:
            self.run.deferred.pop(0)()

    def check(self, columns: bool = True) -> None:
        """Raise for every problem that can be found without running, also with `columns` for a misspelt one."""
        self.run.datasets.clear()
        try:
            Check(self.run, self.options, columns).report(self.plan)
        finally:
            self.run.datasets.clear()
            self.run.schemas.clear()

    def go(
        self, rejects: str | None = None, reject_rows: bool | None = None, show: bool = False, limit: int | None = None
    ) -> Result:
        """Run the plan's jobs. With `show`, the sources' positions wait for `commit`."""
        self.plan.check()
        self.run.name = self.run.name or self.plan.name
        if show:
            ending.showable(self.run)
        with_rows = not self.plan.masks if reject_rows is None else reject_rows
        for attempt in ("first", "second"):
            self.may_rewind = attempt == "first"
            jobs = Jobs(self.pipeline, self.plan, self._next, rejects, with_rows)
            self.closing.callback(jobs.close)
            try:
                jobs.finish(*Flow(jobs).run(narrowed(self.plan, self.run.now, rejects is not None)), show, limit)
                self._run_job(jobs.positions, is_last=True)
            except _RewindError:  # a killed run got that far, and sums cannot be told apart by row
                first = self.run
                self.claims.close()
                self._begin()
                self.run.stop_at, self.run.reached, self.run.name = first.saved_to, first.reached, first.name
                continue
            except _IdleError:
                pass
            except RdaError:
                if not self.jobs_run:
                    self.check(columns=False)  # gives the same error its line, and finds the others
                raise
            break
        return self.result

    def _next(self, at: At, why: str, positions: list[Position], end: Callable[[], None]) -> beam.Pipeline:
        """Run the job as far as it is built, once `end` has ended it, and begin another."""
        if self.is_template:
            raise at.failure(f"{why} A template is one job.")
        end()
        self._run_job(positions, is_last=False)
        earlier = self.run
        earlier.close()
        self._begin()
        self.run.go_on_from(earlier)
        self.earlier = [*(run for run in self.earlier if run.id in {each.step.run_id for each in positions}), earlier]
        return self.pipeline

    def _run_job(self, positions: list[Position], is_last: bool) -> None:
        self.positions = list(positions)
        if self.run.saved_to and self.may_rewind:
            raise _RewindError
        readers = [bot for bot in self.plan.bots() if has_position(bot)]
        if self.run.follows and not positions and not (readers and self.plan.has_control):
            raise ParameterError("There is nothing to follow. Read a stream, or files with new_only.")
        if self.is_idle and (is_last or (len(readers) <= len(positions) and not self.plan.has_loops)):
            raise _IdleError
        self.jobs_run += 1
        try:
            outcome = self._outcome()
        except Exception as error:
            failure = self._explained(error)
            raise failure from failure.__cause__
        if outcome is not None:
            self.result.add(_counted(outcome, self.run.labels))

    def _outcome(self) -> Any:
        """The runner waits for its threads before it lets an interrupt out, so it gets a thread of its own."""

        def finish() -> Any:
            self.job = self.pipeline.run()
            if self.is_template:
                return None  # the service starts the job from what has been staged
            try:
                if (state := self.job.wait_until_finish()) not in (PipelineState.DONE, PipelineState.DRAINED):
                    raise RdaError(f"The job ended in the state {state}.")
            finally:
                has_failed = self.job.state in (PipelineState.FAILED, PipelineState.CANCELLED)
                has_ended = has_failed or self.job.state == PipelineState.DONE
                for tidy in self.run.undo * has_failed + self.run.endings * has_ended:
                    with suppress(RdaError, OSError):
                        tidy()
            return self.job

        pool = ThreadPoolExecutor(1)
        future = pool.submit(finish)
        pool.shutdown(wait=False)
        try:
            while not wait([future], timeout=0.1).done:  # a signal that another thread took is noticed on waking
                pass
        except KeyboardInterrupt:
            if self.job and not self.run.in_process:
                self.job.cancel()
                wait([future], timeout=30)
            raise
        return future.result()

    def _explained(self, error: Exception) -> Exception:
        """A cluster reports a worker's error as text inside its own."""
        if not isinstance(error, RdaError):
            found = re.findall(r"^beam_rda\.errors\.(\w+): (.*?) \[while running", str(error), re.DOTALL | re.MULTILINE)
            if found:
                error = getattr(errors, found[-1][0])(found[-1][1])
            elif not self.run.in_process and not self.run.failure:
                return RunnerError(f"The runner failed: {str(error).strip().splitlines()[0][:500]}")
            elif not self.run.failure:
                return error
        error = self.run.failure or error
        error.args = (re.sub(r" \[while running '.*'\]$", "", str(error), flags=re.DOTALL),)
        return error

    def frames(self) -> Iterator[pl.DataFrame]:
        """The final rows in order, window by window. There is at least one frame."""
        tables = sorted(self.run.results, key=lambda table: table.spans[0].window or ())
        every = (user_columns(batch.frame) for table in tables for batch in table.batches())
        return every if tables else iter([pl.DataFrame()])
