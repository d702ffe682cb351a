"""The examples of RDA's guide to data in motion, read from the guide itself, give the output that it shows."""

import re

import pytest
from support import rows


@pytest.fixture
def shown(shared_data):
    """The pipeline that holds `marker`, and the lines of the table below it."""
    guide = (shared_data.parent / "sources/rda-data-in-motion.txt").read_text()

    def find(marker):
        at = guide.index(marker)
        start = max(guide.rfind(opening, 0, at) for opening in ("@dm:empty\n", "@files:loadfile"))
        text, after = guide[start:].split("\nPlayground", 1)
        table = re.split(r"Column Value\n\n|\n(?=sys_created_on\t)", after, maxsplit=1)[1]
        return text, table

    return find


def pairs(table, count):
    return {name: value or None for name, _, value in (line.partition(" ") for line in table.split("\n\n")[:count])}


def test_grok(shown):
    text, table = shown("%{SYSLOGLINE}")
    [row] = rows(text)
    del row["raw"]
    assert {name: value and " ".join(value.split()) for name, value in row.items()} == pairs(table, 9)


@pytest.mark.parametrize("marker", ["## mask phone number", "ssn.split"])
def test_masking(shown, marker):
    text, table = shown(marker)
    assert rows(text) == [pairs(table, 3)]


def test_geo_in_shape(shown, shared_data, monkeypatch):
    text, table = shown('ipaddress_column = "ip"')
    monkeypatch.setenv("RDA_CITY_DB", str(shared_data / "maxmind/test-data/GeoLite2-City-Test.mmdb"))
    assert [sorted(row) for row in rows(text)] == [list(pairs(table, 23))] * 2


@pytest.mark.parametrize("marker", ["GET sys_created_on\n", "GET sys_created_on, priority"])
def test_histograms(shown, marker, shared_data, web, tmp_path):
    text, table = shown(marker)
    (tmp_path / "incidents.csv").write_bytes((shared_data / "incidents/incidents.csv").read_bytes())
    found = rows(re.sub(r"https://[^']+", f"{web.url}/incidents.csv", text))
    assert ["\t".join(map(str, line)) for line in [found[0], *(row.values() for row in found)]] == table.split("\n\n")[
        0
    ].split("\n")
