import os
import subprocess
import sys
from pathlib import Path

import beam_rda as rda
from beam_rda.bots.edges import Table
from beam_rda.cli import completion
from beam_rda.core import registry

# What bash does on a Tab: it calls the function that `complete` names, and offers COMPREPLY.
TAB = r"""
eval "$(beam-rda --show-completion)"
[[ $(complete -p beam-rda) =~ -F\ ([^ ]+) ]]
completer=${BASH_REMATCH[1]}
tab() { COMP_WORDS=(beam-rda "$@"); COMP_CWORD=$#; $completer beam-rda; echo "${COMPREPLY[*]}"; }
"""


def test_bash_completes_commands_options_and_names():
    script = Path("bin/beam-rda")
    script.parent.mkdir()
    script.write_text(f"#!{sys.executable}\nfrom beam_rda.cli import main\nmain()\n")
    script.chmod(0o755)
    rda.run(Table([{"n": 1}]), rda.Save("hosts"), rda.Save("sites"), rda.WriteStream("events"), workspace="w")
    Path("systems").mkdir()
    Path("systems/office.yaml").touch()
    tabs = {
        "arch": "archive",
        "run job.rda --rej": "--rejects --reject-rows",
        "run job.rda --print j": "jsonl",
        "bots mas": "mask",
        "datasets show --workspace w h": "hosts",
        "read-stream --workspace w --name e": "events",
        "streams rm ''": "",
        "etl sync o": "office",
    }
    result = subprocess.run(
        ["bash", "-c", TAB + "\n".join(f"tab {words}" for words in tabs)],
        env=os.environ | {"PATH": f"{script.parent.absolute()}:{os.environ['PATH']}"},
        capture_output=True,
        text=True,
    )
    assert (result.stdout.splitlines(), result.stderr) == (list(tabs.values()), "")
    assert not Path(".rda").exists()


def test_each_name_offered_for_a_bot_is_one():
    assert "mask" in completion.bots()
    assert all(map(registry.find, completion.bots()))
