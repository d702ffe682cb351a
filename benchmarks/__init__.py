"""beam_rda beside its peers. On an idle machine, run `python -m benchmarks`, or one module."""

import compileall
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))  # the test servers are used here too
compileall.compile_dir(Path(__file__).resolve().parents[1] / "beam_rda", quiet=1)  # as an installed package is
