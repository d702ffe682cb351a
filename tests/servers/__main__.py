"""Start or stop the test servers. Each is installed when first wanted, in ~/.cache or /var/cache."""

import argparse

from . import RECIPES, running, start, stop, with_needs

parser = argparse.ArgumentParser("sh scripts/servers", description=__doc__)
parser.add_argument("action", choices=["start", "stop", "status"])
parser.add_argument("names", nargs="*", help=f"by default all: {' '.join(RECIPES)}")
given = parser.parse_args()
if unknown := set(given.names) - set(RECIPES):
    parser.error(f"there is no server {min(unknown)}")
names = with_needs(given.names or RECIPES)
if given.action != "status":
    {"start": start, "stop": stop}[given.action](names)
for name in names:
    facts = running(name)
    print(f"{name:14}", f"127.0.0.1:{facts['ports']['main']}" if facts else "stopped")
