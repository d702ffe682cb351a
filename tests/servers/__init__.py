"""The servers that tests run against, all on loopback. This package needs only the standard library."""

import json
import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from . import hadoop, logins, recipes
from .recipes import Site

STATE = Path(__file__).resolve().parents[2] / ".servers"
RECIPES = {recipe.__name__: recipe for recipe in (logins.ldap, logins.kerberos, *hadoop.ALL, *recipes.ALL)}


def running(name, state=STATE):
    """What a server that is up says of itself: its `pid`, its `ports` and its `folder`."""
    with suppress(OSError):
        facts = json.loads((state / name / "facts.json").read_text())
        if _listening(facts["ports"]["main"]):
            return facts
    return None


def with_needs(names):
    """Each after the servers that it needs."""
    return list(dict.fromkeys(each for name in names for each in (*hadoop.NEEDS.get(name, ()), name)))


def start(names, state=STATE, afresh=True):
    """Unless `afresh`, a server that was stopped comes back with its data and its ports."""
    waiting = {}
    for name in (name for name in with_needs(names) if not running(name, state)):
        folder, ports = state / name, {}
        if afresh:
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
        else:
            ports = json.loads((folder / "facts.json").read_text())["ports"]
        site = Site(folder, ports)
        command = [*map(str, RECIPES[name](site))]
        with (folder / "log").open("a") as log:
            waiting[name] = subprocess.Popen(
                command,
                cwd=folder,
                env=site.environment,
                stdout=log,
                stderr=log,
                start_new_session=True,
                user=site.user,
            )
        (folder / "facts.json").write_text(
            json.dumps({"pid": waiting[name].pid, "ports": ports, "folder": str(folder)})
        )
    deadline = time.monotonic() + 180
    for name, process in waiting.items():
        while not running(name, state):
            if process.poll() is not None or time.monotonic() > deadline:
                raise SystemExit(f"{name} did not start:\n{(state / name / 'log').read_text()[-2000:]}")
            time.sleep(0.1)


def stop(names, state=STATE):
    """Outright, as a crash would."""
    for name in names:
        if facts := running(name, state):
            with suppress(ProcessLookupError):
                os.killpg(facts["pid"], signal.SIGKILL)
            while running(name, state):
                time.sleep(0.05)


def _listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
