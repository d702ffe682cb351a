"""ArchiveExport: an extraction to a file, a folder, a stream or OpenSearch that goes on where it was stopped."""

import datetime as dt
import hashlib
import re
import secrets
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from typing import Annotated, Any

import polars as pl
from pydantic import Field

from beam_rda.archive import outputs, presence
from beam_rda.archive.entries import Entry, spelt
from beam_rda.archive.extracting import ArchiveExtract
from beam_rda.archive.joining import ToFile
from beam_rda.archive.outputs import VERSION, receipt_url
from beam_rda.archive.ranges import Range
from beam_rda.core import barrier, manifest, publishing
from beam_rda.core.batch import Batch, ordered
from beam_rda.core.parameters import Text
from beam_rda.core.run import Rows, Run
from beam_rda.core.sinks import Publisher
from beam_rda.core.storage import shown
from beam_rda.errors import FileError, ParameterError
from beam_rda.files.folders import Folder
from beam_rda.files.loadfile import FormatName
from beam_rda.files.savefile import SaveFile
from beam_rda.streams import system
from beam_rda.streams.addresses import stream_in
from beam_rda.streams.names import broker_of
from beam_rda.streams.persistent.stores import opensearch_of, store_of
from beam_rda.streams.reading import ReadStream
from beam_rda.values import hidden
from beam_rda.values.type_names import name_of


class ArchiveExport(Publisher, ArchiveExtract):
    """Extract to an output, with a manifest. It gives one row, which sums up what was done."""

    output: Text
    """A file; a folder, ending in `/`; `stream:NAME`; or `opensearch:PREFIX`, for an index for each day."""
    format: FormatName | None = None
    """For a folder. By default Parquet."""
    speed: Annotated[float, Field(gt=0)] | None = None
    """For a stream: 1 keeps the events' original pace, and 60 makes a minute of an hour."""

    def check(self) -> None:
        self.stream = stream_in(self.output)
        self.index = self.output.removeprefix("opensearch:") if self.output.startswith("opensearch:") else None
        self.file = None if self.stream or self.index is not None else SaveFile(self.output, self.format)
        if self.stream:
            ReadStream(self.stream)
        if self.speed and not self.stream:
            raise ParameterError("speed is for a stream.", "speed")
        if self.format and not self.output.endswith("/"):
            raise ParameterError("format is for a folder. A file's name says its format.", "format")
        if self.index is not None and not re.fullmatch("[a-z0-9][a-z0-9._-]*", self.index):
            raise ParameterError("An index's name holds small letters, digits, '.', '_' and '-'.", "output")
        self.ids |= bool(self.index)

    def look(self, run: Run) -> None:
        super().look(run)
        if self.file:
            self.file.look(run)
        else:
            run.workers.reach(run.workspace, "The workspace ")

    def build(self, rows: Rows) -> Rows:
        run = Run.of(rows.batches.pipeline)
        request = {
            name.rstrip("_"): getattr(self, name) for name in self.declared if name not in ("speed", "secret_env")
        }
        self.request = request | {
            "destination": shown(self.catalog.root).rsplit("/", 2)[0],
            "output": shown(self.file.url if self.file else self.output),
        }
        key = hashlib.sha256(repr(self.request).encode()).hexdigest()[:16]
        self.work = publishing.staging_url(self.file.url, key) if self.file else f"{run.workspace}/extractions/.{key}"
        tasks = self._resumed(run)
        done = {int(name[:-5]) for name in presence.files_in(self.work) if re.fullmatch(r"\d+\.json", name)}
        self.objects_read = [{"path": each.path, "sha256": each.sha256} for task in tasks for each in task]
        self.count = len(tasks)
        self.sink = self._output(run)
        left = [(at, task) for at, task in enumerate(tasks) if at not in done]
        self.resumed = sum(len(tasks[at]) for at in done)
        run.rows_expected += sum(each.rows for _, task in left for each in task)
        run.reports[system.REPLAYS][self.step.label] |= {"output": self.request["output"], "speed": self.speed}
        groups = [left] if self.stream else [[task] for task in left]  # a stream gets its rows in order
        parts = barrier.dealt("Deal", self.each("List", rows.batches, lambda _: enumerate([*groups, []])))
        finished = barrier.group("All taken", self.each("Take", parts, self._taken))
        summary = self.each("Finish", finished, self._finished)
        self.has_published(self.output, summary)
        return rows.but(summary, size=0)

    def _resumed(self, run: Run) -> list[list[Entry]]:
        """The tasks of the first attempt, if the catalog still has their objects. Rows archived since are not added."""
        plan, own = manifest.read_stored(f"{self.work}/plan.json", VERSION), self.range
        self.range = Range(**plan["range"]) if plan else own
        wanted = {path for task in plan["tasks"] for path in task} if plan else set()
        tasks = self.planned(run)
        known = {each.path: each for task in tasks for each in task}
        if (
            plan
            and wanted <= known.keys()
            and plan["types"] == {name: name_of(each) for name, each in self.types.items()}
        ):
            self.attempt = plan["id"]
            return [[known[path] for path in task] for task in plan["tasks"]]
        if plan:
            publishing.remove(self.work)
            self.range = own
            return self._resumed(run)
        if presence.files_in(self.work):  # a kill while it was being removed has left receipts of another plan
            publishing.remove(self.work)
        if self.speed:  # a whole window at a time, so that its partitions are replayed together
            tasks = [list(some) for _, some in groupby(known.values(), lambda entry: entry.window)]
        self.attempt, tasks = f"{run.id[:-6]}{secrets.token_hex(3)}", tasks or [[]]
        paths, types = (
            [[each.path for each in task] for task in tasks],
            {name: name_of(each) for name, each in self.types.items()},
        )
        content = {"id": self.attempt, "range": self.range, "types": types, "tasks": paths}
        publishing.replace_file(f"{self.work}/plan.json", manifest.encode_stored(content, VERSION))
        return tasks

    def _output(self, run: Run) -> outputs.Output:
        """Under the first attempt's id, what is staged does not belong to this run, and so outlives it."""
        lasting = replace(self.step, run_id=self.attempt, number=0)
        common = self.step, self.work, self.schema
        if self.stream:
            return outputs.ToStream(
                *common, broker_of(run), store_of(run, required=False, stream=self.stream), self.stream, self.speed
            )
        if self.file is None:
            return outputs.ToOpenSearch(*common, opensearch_of(run), self.index or "")
        if not self.output.endswith("/"):
            return ToFile(*common, self.file.url, self.count)
        format = self.format or "parquet"
        return outputs.ToFolder(
            *common, Folder(lasting, self.file.url, format, format.replace("lines", "txt"), None, [], "replace", [], [])
        )

    def _taken(self, numbered: tuple[int, list[tuple[int, list[Entry]]]]) -> Iterator[Any]:
        for number, task in numbered[1]:
            with self.step.blamed():
                blank = pl.DataFrame(schema=self.schema | {hidden.EVENT_TIME: pl.Int64()})
                frame, rejects = self.read_task(number, task) if task else (ordered(blank, self.step.number), [])
                receipt = self.sink.take(number, frame) | {"rows": frame.height}
                publishing.replace_file(receipt_url(self.work, number), manifest.encode_stored(receipt, VERSION))
            yield from rejects
        yield 0, None

    def _finished(self, _: tuple[int, Iterable[None]]) -> Iterator[Batch]:
        receipts = [manifest.read_stored(receipt_url(self.work, at), VERSION) for at in range(self.count)]
        if None in receipts:
            raise FileError(f"{shown(self.work)}: another extraction to the same output has come between. Run again.")
        taken = [each for each in receipts if each]
        rows = sum(each["rows"] for each in taken)
        self.sink.complete(taken)
        with publishing.uninterrupted(self.step):
            digests = self.sink.finish(taken)
            summary: dict[str, Any] = {
                "rows": rows,
                "objects": len(self.objects_read),
                "undated_left_out": self.left_out,
            }
            content = {
                "query": self.request | {"from": spelt(self.range.start), "to": spelt(self.range.end)},
                "finished": dt.datetime.now(dt.UTC).isoformat(timespec="seconds"),
                **summary,
                "objects": self.objects_read,
                "output": digests,
            }
            publishing.replace_file(self._manifest_url, manifest.encode_stored(content, VERSION))
            publishing.remove(self.work)
        self.step.count(undated_left_out=self.left_out, objects_skipped=self.skipped, objects_resumed=self.resumed)
        summary |= {"sha256": digests["sha256"], "manifest": shown(self._manifest_url)}
        yield Batch(ordered(pl.DataFrame([summary]), self.step.number), closing=True)

    @property
    def _manifest_url(self) -> str:
        if self.file is None:
            return f"{self.work.rpartition('/')[0]}/{self.attempt}.json"
        return self.file.url + ("/_extraction.json" if self.output.endswith("/") else ".manifest.json")
