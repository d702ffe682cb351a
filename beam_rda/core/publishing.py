"""Making output visible whole or not at all."""

import fcntl
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from beam_rda.core import conditional
from beam_rda.core.storage import explained, is_local, locate, read_bytes
from beam_rda.errors import RdaError

if TYPE_CHECKING:
    from beam_rda.core.step import Step

_UPLOAD_PART = 32 << 20
"""S3 takes 10,000 parts, which makes 320 GB."""


def staging_url(url: str, run_id: str) -> str:
    """A hidden name beside the final one, and so on the same file system."""
    folder, _, name = url.rpartition("/")
    return f"{folder}/.{name[:150]}.{run_id}.staging"


@contextmanager
def uninterrupted(step: "Step") -> Iterator[None]:
    """An interrupt waits for this block, and the block does not start after one."""
    run = step.local_run
    with run.writing if run else nullcontext():
        if run and run.stopped:
            raise RdaError("The run was stopped.")
        yield


@contextmanager
def staging(step: "Step", root: str, url: str, target: str) -> Iterator[BinaryIO]:
    """Write the file `url`, at or below `root`, which is removed if the run ends without publishing it."""
    system, path = locate(url)
    with explained(target, "write"):
        with uninterrupted(step):
            if run := step.local_run:
                run.leftovers[root] = partial(remove, root)
            if is_local(url):
                Path(path).parent.mkdir(parents=True, exist_ok=True)
            file = Path(path).open("wb") if is_local(url) else system.open(path, "wb", _UPLOAD_PART)  # noqa: SIM115
        try:
            with file:
                yield file
                if is_local(url) and hasattr(os, "posix_fadvise"):  # start the write-back that `move` will wait for
                    file.flush()
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        except BaseException:
            remove(url)
            raise


def move(staged: str, url: str) -> None:
    """A rename locally. An object store makes a copy, which appears whole."""
    system, path = locate(url)
    if not is_local(url):
        system.cp_file(locate(staged)[1], path)
        remove(staged)
        return
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    sync(staged)
    with suppress(FileNotFoundError):
        shutil.copymode(path, staged)
    Path(staged).replace(path)
    with suppress(OSError):  # or a power cut could undo the rename, and leave a broker's position past its rows
        sync(Path(path).parent)


def sync(path: str | Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def replace_file(url: str, content: bytes) -> None:
    system, path = locate(url)
    with explained(url, "write"):
        if not is_local(url):
            system.pipe_file(path, content)
            return
        staged = Path(staging_url(path, secrets.token_hex(8)))
        staged.parent.mkdir(parents=True, exist_ok=True)
        try:
            staged.write_bytes(content)
            move(str(staged), url)
        finally:
            staged.unlink(missing_ok=True)


def revise(url: str, change: Callable[[bytes | None], bytes | None]) -> None:
    """Replace a small file by what `change` makes of it, unless that is None. No other run's change is lost.

    On an object store `change` is called again if another run came between, and also if a reply was lost. So it must
    know its own work.
    """
    with explained(url, "write"):
        if not is_local(url):
            conditional.revise(url, change)
            return
        with exclusive(url):
            if (content := change(read_bytes(url))) is not None:
                replace_file(url, content)


def remove(url: str, whole_folder: bool = True) -> None:
    system, path = locate(url)
    with suppress(OSError):
        system.rm(path, recursive=True) if whole_folder and system.isdir(path) else system.rm_file(path)


@contextmanager
def exclusive(url: str) -> Iterator[None]:
    """Keep other runs on this machine from publishing to the same place."""
    if not is_local(url):
        yield
        return
    folder = Path(url).parent
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)  # a lock on the folder leaves no file behind
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
