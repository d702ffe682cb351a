import inspect
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from services import unavailable
from support import ROOT

import beam_rda as rda

CALLS = """\
import datetime as dt
from pathlib import Path

import beam_rda as rda

rda.Mask(columns="a,b", pos=-4)
rda.Mask(["a", "b"], 3, when="a = 1", cache="yes")
rda.LoadFile(Path("in.csv"), types={"n": int}, new_only=True)
rda.ToType(["n"], "int").with_exception_handling()
rda.Sort(["bytes"], "desc")
rda.Grok(pattern=["%{IP:ip}", "%{WORD:word}"])
rda.Map(from_="a", to="b", func="upper")
rda.Eval(kb="bytes / 1024", when="a = 1")
rda.AddRow({"a b": 1})
rda.Dedup(within=dt.timedelta(minutes=5), timestamp="time")
rda.Enrich([{"host": "a"}], src_key_cols="host")
rda.RecallQuery("events", query="a = 1")
rda.StringToColumns("a", "b,c", seps=" ")
rda.Mask(colums="a")  # call-arg
rda.Mask("a", scrub_sorce=False)  # call-arg
rda.Mask()  # call-arg
rda.Mask("a", pos="three")  # arg-type
rda.ToType("n", "integer")  # arg-type
rda.Msak("a")  # attr-defined
"""


def test_mypy_takes_the_documented_calls_and_finds_the_mistakes():
    if not find_spec("mypy"):
        unavailable("needs the lint extra: pip install '.[lint]'")
    Path("calls.py").write_text(CALLS)
    stubs = [ROOT / "beam_rda/__init__.py", ROOT / "beam_rda/public.pyi"]
    # Following the imports into Beam and Polars would take a minute, and says nothing more of these calls.
    command = [sys.executable, "-m", "mypy", "--follow-imports=skip", "--no-site-packages", "calls.py", *stubs]
    output = subprocess.run(command, capture_output=True, text=True).stdout
    expected = {(str(at), line.partition("# ")[2]) for at, line in enumerate(CALLS.splitlines(), 1) if "#" in line}
    assert set(re.findall(r"(?m)^calls.py:(\d+): error: .*\[([-a-z]+)\]$", output)) == expected, output
    assert 'did you mean "columns"' in output


def test_help_and_notebooks_see_the_parameters():
    assert str(inspect.signature(rda.Mask)) == (
        "(columns: str | Sequence[str], pos: int = 0, char: str = '*', scrub_source: bool = True, "
        "when: str | None = None)"
    )
