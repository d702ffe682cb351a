"""The fault matrix: each sink and stateful part meets each fault, at one step of its writing after another.

Between two runs the input grows, and each run has to recover from the one before. A reader must always find whole
loads, and in the end each row once. By default a job has run once before, and faults strike at the steps that decide.
With `EVERY_STEP=1` they strike at every step, also of a job's first run, and each step gets a fresh start too.
"""

import itertools
import os
import re
from pathlib import Path

import injection
import pytest
import subjects
from services import each_of
from support import ROOT

EVERY_STEP = bool(os.environ.get("EVERY_STEP"))
MOST_STEPS = 30
"""A run that is killed while it clears up leaves the next one more to clear, so the steps might never end."""
FAULTS = [injection.Kill, injection.FullDisk, injection.Refused, injection.LostReply, injection.Rival]
IN_STORES = [subjects.ReplacedFile, subjects.AppendedFile, subjects.ReplacedFolder, subjects.Position, subjects.Archive]
ON_DISK = [
    *IN_STORES,
    subjects.AppendedFolder,
    subjects.Dataset,
    subjects.DedupMemory,
    subjects.Checkpoint,
    subjects.StreamWrite,
    subjects.PersistentStream,
    subjects.Eqr,
    subjects.ExportToFile,
    subjects.ExportToFolder,
    subjects.Inventory,
    subjects.HubTable,
]


def each(name, classes):
    """Kills share a worker, and so the process that they are forked from."""
    marks = {injection.Kill: [pytest.mark.xdist_group("kills")]}
    cases = [pytest.param(one, id=one.__name__, marks=marks.get(one, ())) for one in classes]
    return pytest.mark.parametrize(name, cases)


def check(subject, is_complete, struck):
    held = sorted(subject.held() if subject.is_exact else set(subject.held()))
    assert held == list(range(subject.fed if is_complete else len(held) // 2 * 2)), f"after {struck}"
    return len(held)


def strike(subject, kind, numbers, has_run):
    """Gives the steps that were struck."""
    struck, count = [], 0
    if has_run:
        subject.feed()
        subject.run()
    for number in numbers:
        subject.feed()
        fault = kind(number, EVERY_STEP)
        error = fault.run(subject)
        if not fault.struck:
            assert error is None
            break
        struck.append(fault.struck)
        before, count = count, check(subject, False, struck)
        assert count >= before or kind is injection.Rival, f"after {struck}"  # of two that replace, either may be last
    else:
        subject.run()
    if isinstance(subject, subjects.ExportToFile):  # an export that was resumed has only what it first planned
        subject.run()
    check(subject, True, struck)
    assert subject.strays() == [], f"after {struck}"
    return struck


def strike_each_step(fresh, kind):
    subject = fresh()
    stride = 1 if EVERY_STEP else subject.stride + (kind is injection.Rival)
    first = 0 if kind is injection.Rival else [*FAULTS, kind].index(kind) % stride
    assert strike(subject, kind, range(first, MOST_STEPS, stride), has_run=True)
    for has_run in [False, True] * EVERY_STEP:
        for number in itertools.count():
            if not strike(fresh(), kind, [number], has_run):
                break


@pytest.fixture
def fresh(job, tmp_path, monkeypatch):
    """Makes the job anew, in a folder of its own."""
    numbers = itertools.count()

    def made(bucket=None, proxy=None):
        (folder := Path(tmp_path, str(next(numbers)))).mkdir()
        monkeypatch.chdir(folder)
        subject = job()
        subject.bucket, subject.proxy = bucket and f"{bucket}/{folder.name}", proxy
        return subject

    return made


@each("fault", FAULTS)
@each("job", ON_DISK)
def test_on_disk(fresh, fault):
    """Nothing here is sent again by a client, so there is no column for that."""
    strike_each_step(fresh, fault)


@pytest.fixture
def in_store(fresh, bucket, faulty, monkeypatch):
    monkeypatch.setattr("random.random", lambda: -1)  # the clients then do not wait between tries
    return lambda: fresh(bucket, faulty)


@each("fault", [*FAULTS, injection.Resent])
@each("job", IN_STORES)
@pytest.mark.parametrize("bucket", each_of("s3"), indirect=True)
def test_in_s3(in_store, fault):
    strike_each_step(in_store, fault)


@each("fault", [*FAULTS, injection.Resent] if EVERY_STEP else [injection.Resent, injection.Rival])
@each("job", IN_STORES if EVERY_STEP else [subjects.AppendedFile, subjects.Position])
@pytest.mark.parametrize("bucket", each_of("gcs"), indirect=True)
def test_in_gcs(in_store, fault):
    """The code differs from S3's only in its conditional write, so by default only that is put to the test."""
    strike_each_step(in_store, fault)


@each("job", [subjects.HubTable])
def test_a_hub_tables_files_are_on_the_disk_before_its_commit(fresh, monkeypatch):
    synced, fsync = set(), os.fsync
    monkeypatch.setattr(os, "fsync", lambda file: (synced.add(os.fstat(file).st_ino), fsync(file)))
    (subject := fresh()).feed()
    subject.run()
    written = [path for path in Path(".rda/hub").rglob("*") if not path.name.startswith("catalog.db")]
    assert {".parquet", ".avro", ".json"} <= {path.suffix for path in written}
    assert [path for path in written if path.stat().st_ino not in synced] == []


def test_the_page_of_guarantees_names_tests_that_exist_and_every_job():
    page = (ROOT / "docs/guarantees.md").read_text()
    named = re.findall(r"`([\w/]+\.py)(?:::(\w+))?`", page)
    assert named
    for path, name in named:
        assert f"def {f'{name}(' if name else 'test_'}" in (ROOT / "tests" / path).read_text(), name
    assert set(re.findall(r"`((?:[A-Z][a-z]+)+)`", page)) == {job.__name__ for job in ON_DISK}
    assert set(re.findall(r"`(\w+)` †", page)) == {job.__name__ for job in IN_STORES}
