"""What a launcher tells the system streams."""

import hashlib
import resource
import socket
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePath
from typing import Any

from beam_rda.core import manifest, publishing
from beam_rda.core.storage import absolute
from beam_rda.errors import PipelineError
from beam_rda.launch.control import Closer
from beam_rda.launch.running import Launch, Result
from beam_rda.streams import system
from beam_rda.streams.reading import ReadStream

_EVERY_SECONDS = 60
DEPLOYMENT_VERSION = 1


class Telemetry:
    """The runs of `--follow` are reported together, once a minute."""

    def __init__(self) -> None:
        self._begin()

    def _begin(self) -> None:
        self.since, self.cpu, self.total = time.monotonic(), time.process_time(), Result({})
        self.first: dict[str, Any] = {}
        self.error: str | None = None
        self.more: dict[str, dict[str, dict[str, Any]]] = {}

    @contextmanager
    def watching(self, launch: Launch) -> Iterator[Result]:
        """A pipeline whose text is wrong has not run."""
        counts, is_run = Result({}), True
        try:
            yield counts
        except BaseException as error:
            self.error, is_run = type(error).__name__, not isinstance(error, PipelineError)
            raise
        finally:
            if is_run and not launch.is_template and (self.error or not launch.is_idle):
                self._note(launch, counts)
        if time.monotonic() - self.since > _EVERY_SECONDS:
            self.flush()

    def _note(self, launch: Launch, counts: Result) -> None:
        run, self.plan = launch.run, launch.plan
        name = PurePath((self.plan.text.filename if self.plan.text else sys.argv[0]).removesuffix("__main__.py")).name
        self.first = self.first or {"run_id": run.id, "timestamp": run.now, "pipeline": name}
        self.runner, self.places = type(launch.pipeline.runner).__name__, (run.workspace, run.streams, run.opensearch)
        self.total.add(counts)
        for stream, rows in run.reports.items() if not self.error else []:
            self.more.setdefault(stream, {}).update(rows)

    def flush(self) -> None:
        if self.first:
            system.report(self._reports, *self.places)
        self._begin()

    def _reports(self) -> system.Reports:
        steps = [(label, bot, self.total.counts.get(label, {})) for label, bot, *_ in self.plan.steps]
        seconds, host = round(time.monotonic() - self.since, 3), socket.gethostname()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        summary = {
            "status": {None: "done", "KeyboardInterrupt": "stopped"}.get(self.error, "failed"),
            "seconds": seconds,
            "rows_read": sum(counts.get("added", 0) for _, bot, counts in steps if bot.is_source),
            "rows_out": next(
                (counts.get("out", 0) for _, bot, counts in steps[::-1] if not isinstance(bot, Closer)), 0
            ),
            "rows_rejected": sum(counts.get("rejected", 0) for *_, counts in steps),
            "runner": self.runner,
            "host": host,
            "error": self.error,
        }
        uses = Counter(bot.text_name or type(bot).__name__ for _, bot, _ in steps)
        reports: dict[str, list[dict[str, Any]]] = {
            system.SUMMARY: [summary],
            system.TRACES: [
                {
                    "step": label,
                    **{f"rows_{name}": counts.get(name, 0) for name in ("in", "added", "out", "dropped", "rejected")},
                }
                for label, _, counts in steps
            ],
            system.RESOURCES: [
                {
                    "host": host,
                    "seconds": seconds,
                    "cpu_seconds": round(time.process_time() - self.cpu, 3),
                    "peak_bytes": peak,
                }
            ],
            system.FEATURES: [{"feature": name, "uses": count} for name, count in uses.items()],
            system.ENDPOINTS: [
                {"stream": bot.name, "messages": counts.get("added", 0), "bytes": counts.get("bytes", 0)}
                for _, bot, counts in steps
                if isinstance(bot, ReadStream) and counts and not bot.name.startswith(system.PREFIXES)
            ],
            system.DEPLOYMENTS: self._deployments(),
        }
        for name, rows in self.more.items():
            reports[name] = [row | self.total.counts.get(label, {}) for label, row in rows.items()]
        return {name: [self.first | row for row in rows] for name, rows in reports.items()}

    def _deployments(self) -> list[dict[str, Any]]:
        """Only digests: the text may hold anything."""
        text, changes = self.plan.text, list[dict[str, Any]]()
        if text is None or not text.filename.endswith(".rda"):
            return changes
        name, digest = (hashlib.sha256(each.encode()).hexdigest() for each in (absolute(text.filename), text.text))
        url = f"{self.places[0]}/pipelines/{name[:32]}.json"

        def noted(content: bytes | None) -> bytes | None:
            before = (manifest.decode_stored(url, content, DEPLOYMENT_VERSION) or {}).get("sha256")
            changes[:] = [{"sha256": digest, "previous_sha256": before}] if before != digest else []
            return manifest.encode_stored({"sha256": digest}, DEPLOYMENT_VERSION) if changes else None

        publishing.revise(url, noted)
        return changes
