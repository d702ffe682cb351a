"""Reading, grokking and saving a stream, beside a plain consumer; and the delay and memory of --follow.

Start the servers first: sh scripts/servers start nats kafka
"""

import argparse
import secrets
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path

import orjson
import psutil
from services import broker_url

from beam_rda.core.manifest import Manifest
from beam_rda.streams.connecting import broker_at, connect
from benchmarks.inputs import access_log
from benchmarks.job_peers import NAMES
from benchmarks.jobs import THEIRS
from benchmarks.measuring import SCRATCH, agree, fingerprint, python
from benchmarks.page import record

PIPELINE = f"""@rn:read-stream name = '$name' & group = '$group' --> @dm:grok pattern = "%{{COMBINEDAPACHELOG}}"
--> *dm:filter meta_grok_message is null GET {", ".join(NAMES)} --> @files:savefile filename = '$output'"""


def payloads() -> Iterator[bytes]:
    with access_log(1_000_000).open() as file:
        return cycle([orjson.dumps({"raw": line.rstrip("\n")}) for line in file])


@contextmanager
def stream(url: str) -> Iterator[tuple]:
    """A new stream, a folder, and the arguments that run the job from the one to the other."""
    broker, name = connect(broker_at(url, "")), f"bench{secrets.token_hex(4)}"
    (folder := SCRATCH / name).mkdir(parents=True)
    (folder / "job.rda").write_text(PIPELINE)
    params = f"-pname={name}", f"-pgroup={name}", f"-poutput={folder}/out/", f"--workspace={folder}"
    try:
        yield broker, name, folder / "out", ["-m", "beam_rda", "run", folder / "job.rda", *params, f"--streams={url}"]
    finally:
        broker.delete(name)
        shutil.rmtree(folder)


def backlog(url: str, count: int, with_peer: bool) -> None:
    with stream(url) as (broker, name, output, arguments):
        every = payloads()
        for start in range(0, count, 100_000):
            broker.publish(name, list(islice(every, min(100_000, count - start))))
        mine = python(*arguments)
        others = {}
        if with_peer:
            others["a plain consumer"] = python("benchmarks/stream_peers.py", url, name, count, THEIRS)
            agree(fingerprint(output), fingerprint(THEIRS))
        record("streams", f"{'NATS' if url.startswith('nats') else 'Kafka'}, {count:,} messages", mine, **others)


def follow(url: str, minutes: int) -> None:
    """Each second brings 500 messages. Their delay ends when the folder's manifest lists them."""
    with stream(url) as (broker, name, output, arguments):
        job, every = psutil.Popen([sys.executable, *arguments, "--follow"], stderr=subprocess.DEVNULL), payloads()
        for minute in range(minutes):
            delays, end = [], time.monotonic() + 60
            while time.monotonic() < end:
                before, sent = _rows_in(output), time.monotonic()
                broker.publish(name, list(islice(every, 500)))
                while _rows_in(output) == before:
                    time.sleep(0.02)
                delays.append(time.monotonic() - sent)
                time.sleep(max(0, 1 - delays[-1]))
            delays, memory = sorted(delays[1:]), job.memory_info().rss / 1e9
            print(
                f"{minute + 1}: median {delays[len(delays) // 2]:.2f} s, worst {delays[-1]:.2f} s, {memory:.3f} GB",
                flush=True,
            )
        job.terminate()
        job.wait()


def _rows_in(folder: Path) -> int:
    return sum(part.rows for part in (Manifest.read(str(folder)) or Manifest()).parts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("broker", choices=["nats", "kafka"])
    parser.add_argument("--messages", type=int, default=2_000_000)
    parser.add_argument("--alone", action="store_true", help="without the plain consumer")
    parser.add_argument("--follow", type=int, metavar="MINUTES")
    given = parser.parse_args()
    if given.follow:
        follow(broker_url(given.broker), given.follow)
    else:
        backlog(broker_url(given.broker), given.messages, not given.alone)
