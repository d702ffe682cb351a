"""An export to one file. Tasks are encoded side by side as pieces, which outlive a stop, and are then joined."""

import hashlib
import io
import os
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import polars as pl

from beam_rda.archive.outputs import VERSION, Output, Receipt, receipt_url
from beam_rda.core import manifest, publishing
from beam_rda.core.batch import user_columns
from beam_rda.core.run import Run
from beam_rda.core.storage import explained, is_local, locate, read_bytes, sha256_of, shown
from beam_rda.errors import FileError, RdaError
from beam_rda.files.formats import FORMATS, format_name
from beam_rda.files.formats.text import compression_of, through
from beam_rda.values import frames

_joining: dict[str, tuple[Future[list[Receipt]], Future[str]]] = {}
"""For each file that is being joined while its pieces are made: all their receipts, and its digest."""
_starting = threading.Lock()


class _DamagedError(FileError):
    pass


@dataclass
class ToFile(Output):
    url: str
    tasks: int

    @property
    def _staged(self) -> str:
        return f"{self.work}/whole-{self.step.run_id}"

    @property
    def _is_text(self) -> bool:
        return format_name(self.url) in ("lines", "csv", "tsv", "jsonl")

    def _encoded(self, every: list[pl.DataFrame], skip: int = 0) -> bytes:
        FORMATS[format_name(self.url)].write(every, pl.Schema(self.schema), plain := io.BytesIO(), None)
        return plain.getvalue()[skip:]

    def _packed(self, data: bytes) -> bytes:
        if not compression_of(self.url):
            return data
        with through(compression_of(self.url), packed := io.BytesIO(), "wb") as stream:
            stream.write(data)
        return packed.getvalue()

    def take(self, number: int, frame: pl.DataFrame) -> Receipt:
        if self._is_text:
            data = self._packed(self._encoded([user_columns(frame)], len(self._encoded([]))))
        else:
            data = (
                user_columns(frame).write_ipc(None, compression="lz4", compat_level=pl.CompatLevel.oldest()).getvalue()
            )
        system, path = locate(url := f"{self.work}/{number}.piece")
        with explained(url, "write"):
            system.pipe_file(path, data)
        if (run := self.step.local_run) and run.in_process and run.staged is not None and is_local(self.url):
            self._join_meanwhile(run)
        return {"size": len(data)}

    def _join_meanwhile(self, run: Run) -> None:
        """Joining is one thread's work, and so starts early under a launcher, which will tell it when to stop."""

        def stored(number: int) -> Receipt | None:
            return manifest.read_stored(receipt_url(self.work, number), VERSION)

        def receipts(every: Future[list[Receipt]]) -> Iterator[Receipt]:
            for number in range(self.tasks):
                found = None
                while not (run.stopped or every.done() or (found := stored(number))):
                    wait([every], 0.02)
                if run.stopped:
                    raise RdaError("The run was stopped.")
                yield found or every.result()[number]

        with _starting, publishing.uninterrupted(self.step):
            if self.tasks > 2 and self._staged not in _joining:
                pool, every = ThreadPoolExecutor(1), Future[list[Receipt]]()
                _joining[self._staged] = every, pool.submit(self._joined, receipts(every))
                pool.shutdown(wait=False)
                run.leftovers[f"joining {self._staged}"] = partial(_joining.__delitem__, self._staged)

    def _pieces(self, receipts: Iterable[Receipt]) -> Iterator[bytes]:
        for number, receipt in enumerate(receipts):
            data = read_bytes(f"{self.work}/{number}.piece")
            if data is None or len(data) != receipt["size"]:
                raise _DamagedError(
                    f"{shown(self.work)}: what the stopped extraction left is damaged. Run again, from the start."
                )
            yield data

    def _joined(self, receipts: Iterable[Receipt]) -> str:
        """Stages the file, and gives its digest."""
        hasher = hashlib.sha256()
        with publishing.staging(self.step, self._staged, self._staged, self.url) as file:
            if self._is_text:
                for data in chain([self._packed(self._encoded([]))], self._pieces(receipts)):
                    hasher.update(data)
                    file.write(data)
                    if is_local(self.url) and hasattr(os, "posix_fadvise"):  # the disk works meanwhile too
                        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            else:
                every = (frames.from_outside(pl.read_ipc(data)) for data in self._pieces(receipts))
                with through(compression_of(self.url), file, "wb") as stream:
                    FORMATS[format_name(self.url)].write(every, pl.Schema(self.schema), stream, None)
        return hasher.hexdigest() if self._is_text else sha256_of(self._staged)

    def complete(self, receipts: list[Receipt]) -> None:
        try:
            if started := _joining.get(self._staged):
                started[0].set_result(receipts)
            self.digest = started[1].result() if started else self._joined(receipts)
        except _DamagedError as error:
            publishing.remove(self.work)
            raise FileError(str(error)) from None

    def finish(self, receipts: list[Receipt]) -> dict[str, Any]:
        with explained(self.url, "write"):
            publishing.move(self._staged, self.url)
        return {"sha256": self.digest}
