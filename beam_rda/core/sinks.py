"""What every sink shares: it stages its work, and a later step of the graph publishes it."""

from collections.abc import Callable, Iterator
from typing import Any

import apache_beam as beam

from beam_rda.core import barrier, gates
from beam_rda.core.batch import Batch
from beam_rda.core.bot import Bot
from beam_rda.core.run import Rows, Run


class Publisher(Bot):
    """Rows pass on. Once applied, `published` is a collection with the URL of what has been published."""

    is_sink = True

    def passed(self, rows: Rows) -> Rows:
        def count(batch: Batch) -> Iterator[Batch]:
            self.step.count(in_=batch.frame.height, out=batch.frame.height)
            yield batch

        return rows.but(self.each("Count", rows.batches, count))

    def publish(
        self, rows: Rows, url: str, mode: str, staged: Any, publish: Callable[[list[Any]], str], nothing: Any = None
    ) -> None:
        """Publish a bounded input, once. `nothing` stands in if no window has rows."""
        run, staged = Run.of(staged.pipeline), barrier.untyped(staged)
        if rows.windowed:
            staged = staged | "All windows" >> beam.WindowInto(beam.window.GlobalWindows())
            if nothing is not None:
                stand_in = barrier.untyped(
                    staged.pipeline | "No windows" >> beam.Impulse() | "Nothing" >> beam.Map(lambda _: nothing)
                )
                staged = (barrier.untyped(staged), stand_in) | "Even if empty" >> beam.Flatten()
        staged = gates.only_if(run.gates, "If not skipped", staged)
        earlier, published = run.targets.setdefault(url, []), None
        if run.staged is not None:
            run.staged.append((staged, publish))
        else:
            every = barrier.group("All staged", staged | "To publisher" >> beam.Map(lambda item: (0, item)))
            waits = [beam.pvalue.AsList(before) for _, before in earlier if before is not None]
            published = every | "Publish" >> beam.Map(lambda pair, *_: publish(list(pair[1])), *waits)
            self._graph["applied"].published = published
        earlier.append((mode, published))

    def has_published(self, url: str, published: Any) -> None:
        """For a sink whose workers publish as they go."""
        self._graph["applied"].published = published
        Run.of(published.pipeline).targets.setdefault(url, []).append(("append", published))
        Run.of(published.pipeline).loose_ends.append(published)
