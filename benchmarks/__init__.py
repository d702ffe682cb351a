"""beam_rda beside its peers. On an idle machine, run `python -m benchmarks`, or one module."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))  # the test servers are used here too
