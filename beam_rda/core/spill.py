"""Where the local runner keeps the batches that wait at a barrier: in memory at first, then in nameless files."""

import itertools
import os
import tempfile
import threading
from typing import IO

from beam_rda.core.batch import Batch, Facts, thaw
from beam_rda.core.storage import explained

MEMORY_BYTES = 96 << 20


class Spill:
    def __init__(self) -> None:
        self._held: dict[int, Batch | tuple[IO[bytes], int, int, Facts]] = {}
        self._tickets = itertools.count()
        self._files: dict[int, IO[bytes]] = {}
        self._in_memory = 0

    def put(self, batch: Batch, keep: bool = False) -> int:
        """`keep` is for rows that are in memory anyway."""
        ticket = next(self._tickets)
        size = max(int(batch.frame.estimated_size()), 16 * batch.frame.height * batch.frame.width)
        if keep or self._in_memory + size <= MEMORY_BYTES:
            self._in_memory += 0 if keep else size
            self._held[ticket] = batch
            return ticket
        with explained(tempfile.gettempdir(), "hold rows in the folder for temporary files (set TMPDIR for another)"):
            thread = threading.get_ident()
            if thread not in self._files:
                self._files[thread] = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            file = self._files[thread]
            start = file.tell()
            facts = batch.freeze(file)
            self._held[ticket] = file, start, file.tell() - start, facts
        return ticket

    def get(self, ticket: int) -> Batch:
        held = self._held[ticket]
        if isinstance(held, Batch):
            return held
        file, start, size, facts = held
        step = 1 << 30  # one read returns at most 2 GB
        return thaw(
            b"".join(os.pread(file.fileno(), min(step, size - at), start + at) for at in range(0, size, step)), facts
        )

    def close(self) -> None:
        self._held.clear()
        for file in list(self._files.values()):
            file.close()
