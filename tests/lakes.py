"""Profiles and rows for the hub's tests."""

import datetime as dt
import json
import secrets
from pathlib import Path

import pytest
from support import rows

from beam_rda.core.storage import workspace_url
from beam_rda.hub.profiles import open_lake
from beam_rda.hub.tables import HubQuery, HubRetain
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
