"""The web page, in Chromium."""

import csv
import shutil
from urllib.parse import urlsplit

import pytest
from lakes import Hub, at, events, serving
from playwright.sync_api import expect, sync_playwright
from services import unavailable
from support import rows

pytestmark = [pytest.mark.browser, pytest.mark.xdist_group("browser")]
MARKUP = "<img src=x onerror=document.title='run'> '|\\"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        unavailable("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        expect.set_options(timeout=30_000)
        yield playwright.chromium.launch(
            executable_path=program, args=[*QUIET, "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        )


@pytest.fixture
def page(browser):
    """Whatever a test does, the page raises no error and asks nothing of another host."""
    with browser.new_context() as context:
        page, errors, hosts = context.new_page(), [], set()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
        yield page
        assert (errors, hosts) == ([], {"127.0.0.1"})


@pytest.fixture
def site():
    hub = Hub()
    rows(
        [*events(360), {"id": 2**60 + 1, "ts": at(3, 23, 59).replace(second=30), "host": MARKUP}],
        hub.writer(table="events"),
    )
    with serving(hub.lake) as url:
        yield url


def first_ids(page):
    return page.locator("tbody tr td:first-child")


def test_a_search_is_made_by_keyboard_alone_and_shared_by_its_url(page, site):
    page.goto(site)
    expect(page.locator("#total")).to_have_text("121 rows")
    page.keyboard.press("/")
    page.keyboard.type("status")
    expect(page.locator("#values option")).to_have_count(3)
    for keys in ("Tab", "ArrowDown", "ArrowDown", "Tab", "4", "0", "4", "Enter"):
        page.keyboard.press(keys)
    query = "ts during '2026-03-03 00:00:00' to '2026-03-04 00:00:00' and status >= 404"
    expect(page.locator("#query")).to_have_text(query)
    wanted = [row["id"] for row in events(360) if row["ts"] >= at(3) and row["status"] >= 404]
    expect(page.locator("#total")).to_have_text(f"{len(wanted)} rows")
    page.get_by_role("button", name="id", exact=True).press("Enter")
    expect(first_ids(page)).to_have_text([*map(str, wanted[:50])])
    page.get_by_role("button", name="Next").press("Enter")
    expect(first_ids(page)).to_have_text([*map(str, wanted[50:])])
    page.get_by_text("Columns").press("Enter")
    page.get_by_role("checkbox", name="took").press("Space")
    expect(page.locator("#query")).to_have_text(f"{query} GET id, ts, host, status")

    page.goto(page.url)
    expect(first_ids(page)).to_have_text([*map(str, wanted[50:])])
    expect(page.locator("th")).to_have_text(["id", "ts", "host", "status"])
    page.get_by_text("Export").click()
    with page.expect_download() as download:
        page.get_by_role("button", name="CSV").click()
    with download.value.path().open() as file:
        assert [int(row["id"]) for row in csv.DictReader(file)] == wanted


def test_cells_stay_text_and_the_histogram_zooms(page, site):
    page.goto(site)
    expect(page.locator("tbody tr").first.locator("td")).to_have_text(
        [str(2**60 + 1), "2026-03-03 23:59:30", MARKUP, "null", "null"]
    )
    page.locator("#bars").press("End")
    page.keyboard.press("Enter")
    expect(page.get_by_label("From")).to_have_value("2026-03-03 23:45:00")
    page.go_back()
    expect(page.locator("#total")).to_have_text("121 rows")
    page.locator("tbody tr").first.press("Enter")
    page.get_by_role("button", name="Close").click()
    page.locator("tbody tr").first.click()
    page.get_by_role("button", name="Keep: host").click()
    expect(page.locator("#total")).to_have_text("1 row")
    assert (page.title(), page.locator("main img").count()) == ("events · Data hub", 0)


def test_loading_empty_and_failed_searches_say_so_and_offer_a_way_on(page, site):
    held = []
    page.route("**/api/search*", lambda route: held.append(route), times=1)
    with page.expect_request("**/api/search*"):
        page.goto(f"{site}?table=events&from=2020-01-01&to=2020-01-02")
    expect(page.locator("#notice-title")).to_have_text("Loading…")
    held[0].continue_()
    expect(page.locator("#notice-title")).to_have_text("No rows match")
    page.get_by_role("button", name="Search all time").click()
    expect(page.locator("#total")).to_have_text("361 rows")
    page.get_by_label("From").fill("soon")
    page.keyboard.press("Enter")
    expect(page.locator("#notice-text")).to_have_text("'soon' is not a date or a time.")


def test_a_token_opens_the_page(page, monkeypatch):
    monkeypatch.setenv("HUB_TOKEN", "a token for tests")
    with serving(Hub({"login": {"token_env": "HUB_TOKEN"}}).lake) as url:
        page.goto(url)
        for token, place, text in (
            ("guess", "#login-error", "not right"),
            ("a token for tests", "#notice-title", "No tables yet"),
        ):
            page.get_by_label("Token").fill(token)
            page.keyboard.press("Enter")
            expect(page.locator(place)).to_contain_text(text)
        page.get_by_role("button", name="Log out").click()
        expect(page.get_by_label("Token")).to_be_visible()
