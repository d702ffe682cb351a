"""Making one step of a run go wrong, on a disk or in an object store."""

import errno
import fcntl
import io
import itertools
import multiprocessing
import os
import resource
import signal
import sqlite3
import threading
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from unittest.mock import patch

import beam_rda as rda


class Fault:
    """It strikes at the step `number` of those whose kind is in `kinds`.

    A disk's steps are open (to write), rename, remove, and commit (of SQLite). A store's are its requests.
    """

    kinds = ("rename", "commit", "PUT", "POST")
    reads = ()

    def __init__(self, number, every_kind=False):
        self.number, self.count, self.struck, self.ending = number, itertools.count(), None, ExitStack()
        if every_kind:
            self.kinds = ("open", "rename", "remove", "commit", "PUT", "POST", "DELETE", *self.reads)

    def is_due(self, kind, what):
        if is_due := kind in self.kinds and next(self.count) == self.number:
            self.struck = f"{kind} {what}"
        return is_due

    def on_disk(self, act, error):
        """`act` takes the step, and `error` makes the exception that its library would raise."""
        raise NotImplementedError

    def in_store(self):
        """What the proxy does with the request."""
        raise NotImplementedError

    def answer(self, method, path):
        return self.in_store() if self.is_due(method, path) else None

    def run(self, subject):
        """Gives the error that the run ended in, if any. Anything but the product's own errors fails the test."""
        with self.ending, _watched(self, subject):
            return attempt(subject)


def attempt(subject):
    try:
        subject.run()
    except rda.RdaError as error:
        return error
    return None


class Refused(Fault):
    reads = ("GET", "HEAD")

    def on_disk(self, act, error):
        raise error(errno.EACCES)

    def in_store(self):
        return 403


class LostReply(Fault):
    """The step is taken and reported as failed, as a network disk or a gateway may do."""

    def on_disk(self, act, error):
        act()
        raise error(errno.EIO)

    def in_store(self):
        return "done", 403


class Resent(Fault):
    """The step is taken and the connection drops, so the client sends the request again."""

    def in_store(self):
        return "lost"


class FullDisk(Fault):
    """From this step on the kernel lets no file grow past a few bytes, and a store takes nothing."""

    kinds = ("open", "commit", "PUT", "POST")

    def on_disk(self, act, error):
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        self.ending.callback(resource.setrlimit, resource.RLIMIT_FSIZE, limits)
        resource.setrlimit(resource.RLIMIT_FSIZE, (5, limits[1]))
        return act()

    def answer(self, method, path):
        return 507 if method in ("PUT", "POST") and (self.struck or self.is_due(method, path)) else None


class Rival(Fault):
    """The input grows, and a second run goes as far as it can before the first takes this step."""

    kinds = ("open", "commit", "PUT", "POST")

    def on_disk(self, act, error):
        self.in_store(patience=1)  # a wait for SQLite's lock cannot be seen
        return act()

    def in_store(self, patience=60):
        def race():
            try:
                self.subject.feed()
                self.errors.append(attempt(self.subject))
            finally:
                self.is_stuck.set()

        self.rival = threading.Thread(target=race)
        self.rival.start()
        self.is_stuck.wait(patience)

    def run(self, subject):
        self.subject, self.errors, self.is_stuck, flock = subject, [], threading.Event(), fcntl.flock

        def noticed(file, operation):
            try:
                flock(file, operation | fcntl.LOCK_NB)
            except BlockingIOError:
                self.is_stuck.set()
                flock(file, operation)

        with patch("fcntl.flock", noticed):
            error = super().run(subject)
        if self.struck:
            self.rival.join()
            [theirs] = self.errors
            assert not (error and theirs), f"Neither run got through: {error}; {theirs}"
        return error


class Kill(Fault):
    """A real SIGKILL, of a process that is forked for the run."""

    def on_disk(self, act, error):
        Path("struck").write_text(self.struck)
        os.kill(os.getpid(), signal.SIGKILL)

    def in_store(self):
        os.kill(int(Path("pid").read_text()), signal.SIGKILL)
        return "cut"

    def run(self, subject):
        with _relayed(self, subject):
            job = self.number, self.kinds, subject, Path.cwd(), dict(os.environ)
            status = _nursery().submit(_forked, *job).result()
        assert status in (0, -signal.SIGKILL), Path("log").read_text()
        if status:
            self.struck = self.struck or Path("struck").read_text()
        return "killed" if status else None


@cache
def _nursery():
    """A process that has imported everything, and has no threads since it runs nothing itself."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("forkserver"))


def _forked(number, kinds, subject, folder, environment):
    subject.preload()
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    try:
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(environment)
        Path("pid").write_text(str(os.getpid()))
        (fault := Kill(number)).kinds = kinds
        with ExitStack() if subject.bucket else _patched(fault):
            subject.run()
    except BaseException as error:
        Path("log").write_text(repr(error))
        os._exit(1)
    os._exit(0)


def _watched(fault, subject):
    return _relayed(fault, subject) if subject.bucket else _patched(fault)


def _relayed(fault, subject):
    return patch.object(subject.proxy, "fault", fault.answer) if subject.bucket else ExitStack()


@contextmanager
def _patched(fault):
    here, connect = str(Path.cwd()), sqlite3.connect

    def step(kind, what, act, error=lambda code: OSError(code, os.strerror(code))):
        return fault.on_disk(act, error) if fault.is_due(kind, what) else act()

    def wrapped(kind, real):
        def call(path, *more, **named):
            is_step = str(path).startswith(here) and (kind != "open" or "w" in str(more[:1]))
            return step(kind, path, lambda: real(path, *more, **named)) if is_step else real(path, *more, **named)

        return call

    class Connection(sqlite3.Connection):
        committed = 0

        def execute(self, statement, *values):
            return self.commit() if statement == "COMMIT" else super().execute(statement, *values)

        def commit(self):
            before, self.committed = self.committed, self.total_changes
            if before == self.committed or not _ACTIVE:
                return super().commit()
            return _ACTIVE[0]("commit", "", super().commit, lambda code: sqlite3.OperationalError(os.strerror(code)))

    def connected(*given, **named):
        return connect(*given, factory=Connection, **named)

    replacements = {
        "io.open": wrapped("open", io.open),
        "os.replace": wrapped("rename", os.replace),
        "os.remove": wrapped("remove", os.remove),
        "os.unlink": wrapped("remove", os.unlink),
        "sqlite3.connect": connected,
        "sqlite3.dbapi2.connect": connected,
    }
    with ExitStack() as stack:
        for name, replacement in replacements.items():
            stack.enter_context(patch(name, replacement))
        _ACTIVE.append(step)
        stack.callback(_ACTIVE.clear)
        yield


_ACTIVE = []
"""A pool's connections outlive the fault that they were opened under."""
