"""The web page's server, as any client sees it."""

import io
import json
from pathlib import Path

import openpyxl
import polars as pl
import pytest
import requests
from commands import command, started
from hypothesis import given
from hypothesis import strategies as st
from lakes import Hub, at, events, serving
from servers.recipes import PASSWORD, USER
from services import address
from support import eventually, rows

from beam_rda.files.formats import xlsx
from beam_rda.hub.lake import Layout
from beam_rda.hub.web import answers
from beam_rda.hub.web.menus import Choices
from beam_rda.languages import cfxql

FORMULA = {"id": 100, "ts": at(1), "host": "=1+1"}


@pytest.fixture
def ask():
    hub = Hub({"expose": ["events"]})
    rows([*events(30), FORMULA], hub.writer(table="events"), hub.writer(table="private"))
    with serving(hub.lake) as url:
        yield lambda path, method="GET", headers=None, **query: requests.request(
            method, f"{url}api/{path}", params={"table": "events"} | query, headers=headers
        )


def test_only_exposed_tables_are_read_and_only_under_the_servers_own_name(ask):
    assert ask("tables").json()["tables"] == ["events"]
    for path in ("table", "search", "values", "export"):
        assert ask(path, table="private", columns='["id"]').json()["error"].startswith("There is no table 'private'.")
    assert ask("search", headers={"Host": "evil.example"}).status_code == 421
    assert ask("search", headers={"Host": "localhost:9"}).status_code == 200
    assert ask("search", headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
    assert {ask("search", method).status_code for method in ("POST", "PUT", "DELETE")} == {405}


def test_a_search_gives_rows_and_a_histogram_with_its_gaps(ask):
    found = ask(
        "search", filters='[["host", "is one of", "web1, web2"]]', size=2, columns='["id"]', **{"from": "2026-03-02"}
    )
    wanted = [row for row in events(30) if row["ts"] >= at(2) and row["host"] in ("web1", "web2")]
    wanted.sort(key=lambda row: row["ts"], reverse=True)
    assert found.json()["rows"] == [[str(row["id"])] for row in wanted[:2]]
    start, width, counts = found.json()["histogram"].values()
    assert (start, width, sum(counts)) == (at(2).timestamp() * 1000, 1_800_000, len(wanted))
    assert all(counts[int(row["ts"].timestamp() * 1000 - start) // width] for row in wanted)


def test_what_is_past_a_limit_or_makes_no_sense_is_refused_with_its_cause(ask, monkeypatch):
    for query, cause in [
        ({"page": 2001}, "first 100,000 rows"),
        ({"size": 501}, "size"),
        ({"filters": "["}, "filters"),
        ({"filters": json.dumps([["id", "is", "1 or id > 0"]])}, "is not one"),
        ({"filters": json.dumps([["host", "matches", "("]])}, "regex is not valid"),
        ({"sort": "id; drop"}, "no column"),
        ({"from": "2026-03-02", "to": "2026-03-01"}, "ends before"),
    ]:
        assert cause in ask("search", **query).json()["error"]
    monkeypatch.setattr(xlsx, "MAX_ROWS", 30)
    assert "31 rows match" in ask("export", format="xlsx").json()["error"]
    monkeypatch.setattr(answers, "SECONDS", 0)
    assert "took over 0 seconds" in ask("search").json()["error"]


def test_exports_hold_every_row_in_order_and_no_formula(ask):
    exported = {format: ask("export", format=format, sort="id", descending=True) for format in answers.EXPORTS}
    assert "Content-Length" not in exported["csv"].headers
    assert pl.read_parquet(exported["parquet"].content)["id"].to_list() == [100, *range(29, -1, -1)]
    assert exported["csv"].text.splitlines()[1] == "100,2026-03-01T00:00:00Z,'=1+1,,"
    sheet = openpyxl.load_workbook(io.BytesIO(exported["xlsx"].content)).active
    assert (sheet.max_row, sheet["C2"].value, sheet["C2"].data_type) == (32, "=1+1", "s")


def test_an_export_that_breaks_off_does_not_look_whole(ask):
    path = next(Path(".rda/hub/hub/events").rglob("*.parquet"))
    with pytest.MonkeyPatch.context() as patch, pytest.raises(requests.exceptions.ChunkedEncodingError):
        patch.setattr(answers, "pick", lambda *_: path.with_suffix(".gone").read_bytes())
        ask("export")


@given(st.lists(st.text("a'\"\\|()$` \n", max_size=4), min_size=1, max_size=6), st.sampled_from(["c", "not", "a b"]))
def test_a_menus_value_is_plain_text(texts, name):
    table, value = pl.DataFrame({name: texts}), texts[0][:3]
    for test, passes in {"is": str.__eq__, "contains": str.__contains__, "ends with": str.endswith}.items():
        query = Choices(table="t", filters=[(name, test, value)], columns=[name]).query(Layout(table.schema))
        assert cfxql.Scope(table, at(1)).matches(cfxql.parse(query)).to_list() == [
            passes(text, value) for text in texts
        ]


def test_the_command_listens_on_loopback_and_nowhere_else_without_a_login(monkeypatch):
    assert "needs a login" in command("hub", "serve", "--host", "0.0.0.0").stderr
    assert "HUB_TOKEN, for the token, is not set" in command("hub", "serve", "--token-env", "HUB_TOKEN").stderr
    monkeypatch.setenv("HUB_TOKEN", "a token for tests")
    server = started("hub", "serve", "--port", "0", "--token-env", "HUB_TOKEN", stdout="out")
    try:
        eventually(lambda: Path("out").exists() and "http://127.0.0.1:" in Path("out").read_text())
        url = f"{Path('out').read_text().split()[-1]}api/tables"
        tries = [None, "a token for tests", *["guess"] * 10, "a token for tests"]
        statuses = [
            requests.get(url, headers=token and {"Authorization": f"Bearer {token}"}).status_code for token in tries
        ]
        assert statuses == [401, 200, *[401] * 10, 400]
    finally:
        server.kill()


@pytest.mark.hiveserver
@pytest.mark.parametrize("starts_tls", [False, True])
def test_an_ldap_password_opens_the_page_over_verified_tls_alone(ldap, starts_tls):
    login = ldap | ({"ldap_url": f"ldap://{address('ldap')}"} if starts_tls else {})

    def statuses(login, *tries):
        with serving(Hub({"login": login}).lake) as url, requests.Session() as client:
            for user, password in tries:
                yield client.post(f"{url}api/login", json={"user": user, "password": password}).status_code
            yield client.get(f"{url}api/tables").status_code

    assert [*statuses(login | {"ldap_ca_file": None}, (USER, PASSWORD))] == [502, 401]
    assert [*statuses(login, (USER, "guess"), (USER, ""), ("", ""), ("*", PASSWORD))] == [401] * 5
    assert [*statuses(login, (USER, PASSWORD))] == [200, 200]
    by_name = login | {"ldap_url": login["ldap_url"].replace("127.0.0.1", "localhost")}
    assert [*statuses(by_name, (USER, PASSWORD))] == [502, 401]
