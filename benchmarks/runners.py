"""The parse job on Flink beside plain Beam there, and from S3 beside local files; and what the main job shuffles.

Start the servers first: sh scripts/servers start flink s3
"""

import argparse
import pickle
import shutil
import tempfile
from pathlib import Path

from services import new_folder
from workers import separate_workers

from benchmarks.inputs import access_log
from benchmarks.jobs import OURS, ours
from benchmarks.measuring import SCRATCH, agree, fingerprint, python
from benchmarks.page import record


def on_flink(log: Path) -> None:
    """Both sides get two slots, each with a worker process of its own."""
    theirs = SCRATCH / "theirs"
    shutil.rmtree(theirs, ignore_errors=True)
    with tempfile.TemporaryDirectory() as folder, separate_workers(Path(folder, "workers")) as pool:
        options = [*pool.options, "--sdk_worker_parallelism=2"]
        mine = ours("parse", log, 1, *options, f"--rda_shared_folder={SCRATCH}")
        other = python("benchmarks/job_peers.py", "beam", "parse", log, theirs / "part", *options)
    agree(fingerprint(OURS), fingerprint(theirs))
    record("runners", "The parse job on Flink", mine.seconds, plain_Beam=other.seconds)


def from_s3(log: Path) -> None:
    """SeaweedFS gzips text as it stores it, and unzips it for each read, unless it is told that it has an image."""
    import fsspec

    system, folder = fsspec.filesystem("s3"), new_folder("s3")
    local, answer = ours("parse", log, 2), fingerprint(OURS)
    record("runners", "The parse job from a local file", local)
    for stored, kind in {"as it is": "image/png", "gzipped by the server": "text/plain"}.items():
        with log.open("rb") as file:
            system.call_s3("put_object", Bucket="tests", Key=f"{folder[11:]}/access.log", Body=file, ContentType=kind)
        remote = ours("parse", f"{folder}/access.log", 2)
        agree(answer, fingerprint(OURS))
        record("runners", f"From S3, stored {stored}", remote)
    system.rm(folder, recursive=True)


def shuffled(log: Path) -> None:
    """Every barrier's batches are weighed as a cluster's would be encoded."""
    from beam_rda.core.barrier import Parcel
    from beam_rda.launch.library import run
    from pipelines.access_logs import SAMPLE, steps

    sizes, held = [], Parcel.of
    Parcel.of = lambda step, batch, **more: sizes.append(len(pickle.dumps(batch))) or held(step, batch, **more)
    run(*steps(str(log), f"{SAMPLE}/statuses.csv", f"{SAMPLE}/sites.csv", f"{OURS}/"))
    written, read = sum(path.stat().st_size for path in OURS.iterdir()), log.stat().st_size
    print(f"For each byte read, the main job shuffles {sum(sizes) / read:.2f} and writes {written / read:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=10_000_000)
    cases = {"s3": from_s3, "shuffle": shuffled, "flink": on_flink}
    parser.add_argument("--only", choices=cases, action="append")
    given = parser.parse_args()
    for name in given.only or cases:
        cases[name](access_log(given.lines))
