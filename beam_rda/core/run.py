"""What the bots of one pipeline share while its graph is built and, on a local runner, while it runs."""

import datetime as dt
import secrets
import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import apache_beam as beam
from apache_beam.options.pipeline_options import GoogleCloudOptions, PipelineOptions

from beam_rda.core.batch import Batch
from beam_rda.core.loads import Load
from beam_rda.core.spill import Spill
from beam_rda.core.storage import File, workspace_url
from beam_rda.core.workers import Workers, provide
from beam_rda.errors import RdaError
from beam_rda.languages.times import parse_duration

BATCH_BYTES = 12 << 20
_ACROSS_JOBS = (
    *("now", "name", "claimed", "reached", "stop_at", "sources", "reports"),
    *("repositories", "persistent", "schemas", "rows_read"),
)


class RdaOptions(PipelineOptions):
    @classmethod
    def _add_argparse_args(cls, parser: Any) -> None:
        parser.add_argument(
            "--rda_workspace", help="Where datasets and positions are kept. Default: $RDA_WORKSPACE, or .rda"
        )
        parser.add_argument("--rda_batch_bytes", type=int, help="About how much input makes one batch.")
        parser.add_argument("--rda_streams", help="The broker's URL. Default: $RDA_STREAMS, or the embedded log")
        parser.add_argument("--rda_opensearch", help="Where persistent streams are kept. Default: $RDA_OPENSEARCH")
        parser.add_argument("--rda_follow", action="store_true", help="Read streams without end.")
        parser.add_argument("--rda_every", help="Under --follow: the least time from one local run to the next.")
        parser.add_argument(
            "--rda_shared_folder", action="append", help="A local folder that remote workers have at the same path."
        )
        parser.add_argument(
            "--rda_secret",
            action="append",
            help="NAME=REFERENCE: set a variable of the workers' environment from a secret manager.",
        )


@dataclass(frozen=True)
class Rows:
    """A collection of batches, and what is known of it before it is computed."""

    batches: Any
    size: int | None = None
    """Roughly how many bytes."""
    files: tuple[File, ...] = ()
    """What the rows were read from, by which a sink that appends knows a rerun."""
    incremental: bool = False
    """The rows are only the new part of their source."""
    encoding: str = "utf-8"
    ranges: tuple[Load, ...] = ()
    """Like `files`, for the partitions of a stream."""

    def but(self, batches: Any, **changes: Any) -> "Rows":
        batches.element_type = Batch
        return replace(self, batches=batches, **changes)

    @property
    def bounded(self) -> bool:
        return bool(self.batches.is_bounded)

    @property
    def windowed(self) -> bool:
        return not isinstance(self.batches.windowing.windowfn, beam.window.GlobalWindows)


class Run:
    _here: ClassVar["weakref.WeakValueDictionary[str, Run]"] = weakref.WeakValueDictionary()

    def __init__(self, pipeline: beam.Pipeline) -> None:
        ours = pipeline.options.view_as(RdaOptions)
        self.now = dt.datetime.now(dt.UTC)
        self.id = f"{self.now:%Y%m%d%H%M%S%f}{secrets.token_hex(3)}"
        self.name: str | None = None
        """Tells this pipeline's `new_only` position from another's."""
        self.workspace = workspace_url(ours.rda_workspace)
        self.batch_bytes: int = ours.rda_batch_bytes or BATCH_BYTES
        self.streams, self.opensearch, self.follows = ours.rda_streams, ours.rda_opensearch, bool(ours.rda_follow)
        self.every = parse_duration(ours.rda_every or "0.5s").total_seconds()
        """Each run of `--follow` leaves a part in a folder, so a trickle of rows is gathered for this long."""
        self.claims: ExitStack | None = None
        """Under a launcher that commits in this process: what keeps other readers from the same rows meanwhile."""
        self.claimed: set[Any] = set()
        self.reached: dict[Any, Any] = {}
        """How far earlier runs of this launcher have read, where no group keeps that."""
        self.stop_at: dict[str, int] = {}
        """For a stream's partitions: where to stop, so as to take just what a killed run took."""
        self.saved_to: dict[str, int] = {}
        """The same, as a sink finds it. The launcher then builds the graph again."""
        self.sources: list[str] = []
        """Names the positions that this run moves."""
        self.memories: list[tuple[Any, Callable[..., Any]]] = []
        """What bots must remember for the next run, and how. It is saved after the outputs and before the positions."""
        self.reports: dict[str, dict[str, dict[str, Any]]] = {}
        """For system streams, a row from each of some steps. The launcher adds the step's counts."""
        self.deferred: list[Callable[[], Any]] = []
        self.labels: list[str] = []
        self.earlier_steps = 0
        """How many steps the jobs before this one had. Steps are numbered on from there."""
        self.gates: tuple[Any, ...] = ()
        """The conditions on which the step that is being applied has any effect."""
        self.rows: dict[Any, Rows] = {}
        self.datasets: dict[str, list[Any]] = {}
        """What earlier steps of this run save, each as the pieces that make it up."""
        self.staged: list[tuple[Any, Callable[..., Any]]] | None = None
        """A launcher sets this to a list, to publish every sink's output only once all steps have succeeded."""
        self.targets: dict[str, list[tuple[str, Any]]] = {}
        """For each place that sinks write to, their modes and their `published` collections."""
        self.loose_ends: list[Any] = []
        """Collections that no later step reads, which must succeed all the same."""
        self.windowed: list[Any] = []
        """Unbounded batches as they enter new windows, where they may wait past their source's watermark."""
        self.failure: RdaError | None = None
        self.rows_read = self.rows_expected = 0
        self.results: list[Any] = []
        """The tables that a launcher shows or returns once the run is over."""
        self.repositories: dict[str, str] = {}
        """The archives' destinations that earlier steps name."""
        self.persistent: set[str] = set()
        """The persistent streams that earlier steps make."""
        self.schemas: dict[str, Any] = {}
        """The JSON Schemas that datasets are bound to."""
        self.workers = Workers(pipeline, self.workspace, ours.rda_shared_folder or [], ours.rda_secret or [])
        self.in_process = self.workers.in_process
        self.is_template = bool(pipeline.options.view_as(GoogleCloudOptions).template_location)
        if self.in_process:
            provide(self.workers.secrets)
        self.undo: list[Callable[[], None]] = []
        """What a launcher calls, once a job has failed, to remove what its workers staged."""
        self.endings: list[Callable[[], None]] = []
        """The same, once a job has ended in any way."""
        self.stopped = False
        self.writing = threading.RLock()
        """Held while output is made visible, so that an interrupt waits for it."""
        self.spill = Spill()
        self.leftovers: dict[str, Callable[[], None]] = {}
        self.close = weakref.finalize(self, _clear_up, self.spill, self.leftovers)
        self._here[self.id] = self

    @classmethod
    def of(cls, pipeline: beam.Pipeline) -> "Run":
        if not hasattr(pipeline, "_rda_run"):
            pipeline._rda_run = cls(pipeline)
        return pipeline._rda_run

    def go_on_from(self, earlier: "Run") -> None:
        """Be the next job of the same pipeline."""
        self.earlier_steps = earlier.earlier_steps + len(earlier.labels)
        for name in _ACROSS_JOBS:
            setattr(self, name, getattr(earlier, name))

    @property
    def reader(self) -> str:
        """Whose position a source moves, unless it names a group."""
        return self.name or Path(sys.argv[0]).name

    @classmethod
    def here(cls, run_id: str) -> "Run | None":
        """The run, if this worker is the process that built its graph."""
        return cls._here.get(run_id)

    def stop(self) -> None:
        """Make every worker thread give up, and remove what was staged and not published."""
        with self.writing:
            self.stopped = True
            self.close()


def _clear_up(spill: Spill, leftovers: dict[str, Callable[[], None]]) -> None:
    spill.close()
    for remove in list(leftovers.values()):
        remove()
