"""Measure everything, and write the tables and the chart of docs/performance.md. It takes about 90 minutes."""

import argparse
import os
import subprocess
import sys

import servers

from benchmarks import page
from benchmarks.measuring import ROOT

PARTS = {
    "jobs": ([], ["jobs"], ["jobs", "--only=beam", "--lines=1000000"]),
    "bots": ([], ["bots"]),
    "shapes": ([], ["shapes"]),
    "tenfold": ([], ["tenfold"]),
    "grok": ([], ["grok_alone"]),
    "hub": ([], ["hub"]),
    "archive": (
        [],
        ["archive", "--only=write", "--only=extract", "--only=hour"],
        ["archive", "--only=beam", "--lines=1000000"],
    ),
    "eqr": ([], ["eqr"]),
    "inventory": (["postgres"], ["inventory"]),
    "nats": (["nats"], ["streams", "nats", "--messages=1000000"]),
    "kafka": (["kafka"], ["streams", "kafka", "--messages=3000000"]),
    "s3": (["s3"], ["runners", "--only=s3"]),
    "flink": (["flink"], ["runners", "--only=flink"]),
}
"""The servers that each part needs, and its commands."""

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", help=f"by default all: {', '.join(PARTS)}")
for name in parser.parse_args().parts or PARTS:
    needed, *commands = PARTS[name]
    ours = [server for server in needed if not servers.running(server)]
    servers.start(ours)
    try:
        for module, *arguments in commands:
            command = [sys.executable, "-m", f"benchmarks.{module}", *arguments]
            subprocess.run(command, check=True, cwd=ROOT, env=os.environ | {page.WRITES: "yes"})
    finally:
        servers.stop(ours)
page.draw_chart()
