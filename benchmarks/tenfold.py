"""The bots that hold rows back, and one that does not, on ten times the usual rows, beside DuckDB."""

import sys

from benchmarks import inputs
from benchmarks.bots import time_bot
from benchmarks.measuring import SCRATCH
from benchmarks.page import record

ROWS = 10_000_000

if __name__ == "__main__":
    for first in range(ROWS, 11 * ROWS, ROWS):
        inputs.events(ROWS, first)
    for name in sys.argv[1:] or ("dm:filter", "dm:groupby", "dm:dedup", "dm:sort"):
        mine, others = time_bot(name, SCRATCH / f"more-events-{ROWS}-*.parquet", "", ["DuckDB"])
        record("tenfold", f"`{name}`, 100 million rows", mine, **others)
