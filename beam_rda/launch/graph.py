"""A plan as a part of the user's own Beam graph."""

from collections.abc import Mapping
from typing import Any

import apache_beam as beam

from beam_rda.core.positions import Commit
from beam_rda.core.run import Run
from beam_rda.launch import ending
from beam_rda.launch.flow import Flow
from beam_rda.launch.jobs import Jobs
from beam_rda.launch.narrowing import narrowed
from beam_rda.launch.plan import Plan


class Steps(beam.PTransform):
    """Pipeline text, or the path of a `.rda` file, as one transform in a pipeline of your own.

    It refuses a step that needs a job of its own.
    """

    def __init__(self, text: Any, params: Mapping[str, object] | None = None) -> None:
        super().__init__()
        self.plan = Plan.of(text, params=params)
        self.plan.check()

    def expand(self, given: Any) -> Any:
        """With blocks or conditions, the sinks publish together once every step has succeeded."""
        run = Run.of(given.pipeline)
        run.name = run.name or self.plan.name
        outer, known = run.staged, len(run.loose_ends)
        run.staged = [] if self.plan.has_control else outer
        try:
            jobs = Jobs(given.pipeline, self.plan, None, given=given)
            output, staged = jobs.output(*Flow(jobs).run(narrowed(self.plan, run.now, with_rejects=False))), run.staged
        finally:
            run.staged = outer
        if self.plan.has_control:
            ends = [*{**jobs.ends, output: None}, *run.loose_ends[known:]]
            ending.publish(given.pipeline, staged or [], ends, jobs.sources, jobs.bots, defers=False)
            return output
        for source in jobs.sources:
            given.pipeline | Commit(source, [bot for bot in jobs.bots if hasattr(bot, "published")])
        return output
