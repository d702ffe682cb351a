"""Profiles and rows for the hub's tests."""

import asyncio
import datetime as dt
import json
import secrets
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
from aiohttp import web
from support import rows

from beam_rda.core.storage import workspace_url
from beam_rda.hub.profiles import open_lake
from beam_rda.hub.tables import HubQuery, HubRetain
from beam_rda.hub.web.logins import Logins
from beam_rda.hub.web.server import Server
from beam_rda.hub.writing import HubWrite

KINDS = ["iceberg", pytest.param("impala", marks=pytest.mark.hiveserver)]


def at(day, hour=0, minute=0):
    return dt.datetime(2026, 3, day, hour, minute, tzinfo=dt.UTC)


def events(count, first=0, days=3):
    return [
        {
            "id": n,
            "ts": at(1 + n % days, n % 24, n % 60),
            "host": f"web{n % 4}" if n % 7 else None,
            "status": (200, 404, 500)[n % 5 % 3],
            "took": n / 4,
        }
        for n in range(first, first + count)
    ]


def saved(path, records):
    Path(path).write_text("".join(json.dumps(row, default=dt.datetime.isoformat) + "\n" for row in records))
    return str(path)


class Hub:
    """One table that no other test has."""

    def __init__(self, profile=None):
        self.profile, self.table = profile, f"t_{secrets.token_hex(5)}"
        self.lake = open_lake(profile, workspace_url())

    def writer(self, **settings):
        return HubWrite(**{"table": self.table, "profile": self.profile, "partition_by": "day(ts)"} | settings)

    def retainer(self, **settings):
        return HubRetain(table=self.table, profile=self.profile, **settings)

    def reader(self, query="*"):
        return HubQuery(table=self.table, query=query, profile=self.profile)

    def rows(self, query="*"):
        return sorted(rows(self.reader(query)), key=lambda row: row["id"])

    def ids(self, query="*"):
        return [row["id"] for row in self.rows(query)]


@contextmanager
def serving(lake):
    """The URL of the web page, served by a thread."""
    loop = asyncio.new_event_loop()
    runner = web.AppRunner(Server(lake, Logins(lake.login)).application(), shutdown_timeout=0.1)
    threading.Thread(target=loop.run_forever, daemon=True).start()

    async def start():
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()

    asyncio.run_coroutine_threadsafe(start(), loop).result()
    try:
        yield f"http://127.0.0.1:{runner.addresses[0][1]}/"
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
