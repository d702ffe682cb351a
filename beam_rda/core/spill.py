"""Where the local runner keeps the batches that wait at a barrier: in memory at first, then in nameless files."""

import itertools
import os
import tempfile
import threading
from typing import IO, Any, NamedTuple

import polars as pl

from beam_rda.core.batch import Batch
from beam_rda.core.storage import explained
from beam_rda.values import packing

MEMORY_BYTES = 96 << 20
_SLICE_ROWS = 32_768
"""So few stay in the processor's cache while they are written or read."""


class _Written(NamedTuple):
    file: IO[bytes]
    offsets: list[int]
    """Where each slice starts, and where the last ends."""
    slice_rows: int
    height: int
    recipe: packing.Recipe
    facts: dict[str, Any]

    def read(self, start: int, end: int) -> pl.DataFrame:
        first, last = start // self.slice_rows, max(start, end - 1) // self.slice_rows
        frame = pl.concat(packing.read(self._bytes(*self.offsets[at : at + 2])) for at in range(first, last + 1))
        return packing.unpacked(frame.slice(start % self.slice_rows, end - start), self.recipe)

    def _bytes(self, start: int, end: int) -> bytes:
        step = 1 << 30  # one read returns at most 2 GB
        return b"".join(os.pread(self.file.fileno(), min(step, end - at), at) for at in range(start, end, step))


class Spill:
    def __init__(self) -> None:
        self._held: dict[int, Batch | _Written] = {}
        self._tickets = itertools.count()
        self._files: dict[int, IO[bytes]] = {}
        self._in_memory = 0

    def put(self, batch: Batch, keep: bool = False, slices: int = 1) -> int:
        """`keep` is for rows that are in memory anyway. Each of the `slices` can be read without the others."""
        ticket, height = next(self._tickets), batch.frame.height
        size = max(int(batch.frame.estimated_size()), 16 * height * batch.frame.width)
        if keep or self._in_memory + size <= MEMORY_BYTES:
            self._in_memory += 0 if keep else size
            self._held[ticket] = batch
            return ticket
        with explained(tempfile.gettempdir(), "hold rows in the folder for temporary files (set TMPDIR for another)"):
            thread = threading.get_ident()
            if thread not in self._files:
                self._files[thread] = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            file, (frame, recipe) = self._files[thread], packing.packed(batch.frame)
            rows = min(height // slices + 1, _SLICE_ROWS)
            offsets = [file.tell()]
            for start in range(0, height or 1, rows):
                packing.write(frame.slice(start, rows), file)
                offsets.append(file.tell())
        self._held[ticket] = _Written(file, offsets, rows, height, recipe, batch.facts())
        return ticket

    def get(self, ticket: int, rows: tuple[int, int] | None = None) -> Batch:
        held = self._held[ticket]
        if isinstance(held, Batch):
            return held.part(*rows) if rows else held
        batch = Batch(held.read(*rows or (0, held.height)), **held.facts)
        return batch.but(closing=batch.closing and not rows[0], place=None) if rows else batch

    def close(self) -> None:
        self._held.clear()
        for file in list(self._files.values()):
            file.close()
