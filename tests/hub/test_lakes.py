"""What every kind of profile must do."""

import datetime as dt
import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from lakes import KINDS, Hub, at, events, saved
from support import launched, rows

import beam_rda as rda
from beam_rda.hub import retention
from beam_rda.hub.lake import Order, Part, Search
from beam_rda.languages import cfxql

TEXTS = [
    "",
    None,
    "a,b",
    "tab\there",
    "two\nlines\r\n",
    'it\'s "so"',
    "back\\slash\\",
    "\\N",
    "NULL",
    "żółć 日本 😀",
    "\x01",
    " %_ ",
]


@pytest.fixture(params=KINDS)
def hub(request):
    return Hub(request.getfixturevalue("impala_profile") if request.param == "impala" else None)


def search(hub, query, *columns):
    return Search(hub.table, cfxql.parse(query), at(10), list(columns))


def test_a_new_table_gives_back_every_value(hub):
    given = [
        {
            "id": n,
            "ts": at(1 + n % 2) + dt.timedelta(microseconds=n),
            "text": text,
            "ok": n % 2 == 0,
            "big": 2**62 + n,
            "part": n / 3,
        }
        for n, text in enumerate(TEXTS)
    ] + [{"id": 99, "ts": None, "text": "no time", "ok": None, "big": None, "part": None}]
    assert hub.lake.layout(hub.table) is None
    assert rows(given, hub.writer(), batch_bytes=600) == given
    assert hub.rows() == given
    assert hub.table in hub.lake.tables()
    assert hub.lake.layout(hub.table).parts == (Part("ts", "day"),)
    assert hub.lake.span(hub.table) == (at(1), at(2) + dt.timedelta(microseconds=11))
    assert hub.ids(r"text = 'it\'s \"so\"' or text = 'back\\slash\\' or text contains '%_'") == [5, 6, 11]


def test_the_same_content_is_there_once_under_any_name_and_when_it_grows(hub):
    rows(rda.LoadFile(saved("a.jsonl", events(20))), hub.writer())
    shutil.copy("a.jsonl", "copy.jsonl")
    counts = launched(rda.LoadFile("copy.jsonl"), hub.writer())[1]
    assert counts["2 hub:write"]["already_saved"] == 20
    rows(rda.LoadFile(saved("a.jsonl", events(25))), hub.writer())
    assert hub.rows() == events(25)


@pytest.mark.parametrize("landed", [False, True])
def test_a_run_that_dies_at_its_commit_is_mended_by_a_rerun(hub, monkeypatch, landed):
    commit = type(hub.lake).commit

    def dying(*arguments):
        if landed:
            commit(*arguments)
        raise rda.DatabaseError("gone")

    source = rda.LoadFile(saved("a.jsonl", events(9)))
    with monkeypatch.context() as patch, pytest.raises(rda.DatabaseError, match="gone"):
        patch.setattr(type(hub.lake), "commit", dying)
        rows(source, hub.writer())
    rows(source, hub.writer())
    assert hub.rows() == events(9)


def test_fields_find_columns_by_name_or_mapping_and_others_need_a_word(hub):
    rows([{"id": 1, "ts": at(1), "host": "a"}], hub.writer())
    later = [{"ID": "2", "when": "2026-03-02T01:00:00+01:00", "zone": "eu"}]
    with pytest.raises(rda.ColumnError, match="has no column 'zone'"):
        rows(later, hub.writer(mapping="when:ts"))
    rows(later, hub.writer(mapping="when:ts", unknown="ignore"))
    rows([{"id": 3, "ts": at(3), "zone": "us"}], hub.writer(unknown="add"))
    assert hub.rows() == [
        {"id": 1, "ts": at(1), "host": "a", "zone": None},
        {"id": 2, "ts": at(2), "host": None, "zone": None},
        {"id": 3, "ts": at(3), "host": None, "zone": "us"},
    ]


def test_a_value_that_does_not_fit_is_a_row_error_and_nothing_is_half_loaded(hub):
    rows(events(1), hub.writer())
    Path("b.csv").write_text("id,ts,status\n1,2026-03-01,200\n2,2026-03-01,OK\n3,soon,200\n")
    with pytest.raises(rda.RowError, match="b.csv:3: column 'status': the value does not fit"):
        rows(rda.LoadFile("b.csv"), hub.writer())
    assert hub.ids() == [0]
    assert [row["id"] for row in rows(rda.LoadFile("b.csv"), hub.writer(), rejects="bad.jsonl")] == [1]
    assert hub.ids() == [0, 1]
    assert [(row["line"], row["column"]) for row in rows(rda.LoadFile("bad.jsonl"))] == [(3, "status"), (4, "ts")]


def test_retention_drops_only_whole_partitions_and_a_reload_does_not_bring_them_back(hub):
    source = rda.LoadFile(saved("a.jsonl", [*events(12), {"id": 99, "ts": None}]))
    rows(source, hub.writer())
    assert [each.end for each in retention.expired(hub.lake, hub.table, at(2, 23, 59))] == [at(2)]
    assert len(hub.ids()) == 13
    assert launched(rda.Empty(), hub.retainer(before="2026-03-03"))[1]["2 hub:retain"]["partitions_dropped"] == 2
    rows(source, hub.writer())
    assert hub.ids() == [2, 5, 8, 11, 99]
    assert {each.end for each in hub.lake.partitions(hub.table)} == {at(4), None}


def test_searches_agree_with_the_filter_bot(hub):
    given = events(60)
    rows(given, hub.writer())
    for query in [
        "host != 'web1' and status >= 404",
        "host is null or took < 2.5",
        "status = '500' and host not in 'web1', 'web2'",
        "ts during '2026-03-02' to '2026-03-03' and host ends with '2'",
        "not (ts after '2026-03-02 12:00' or host matches 'b[03]$') GET id, host as 'h'",
        "ts before '2020-01-01'",
    ]:
        assert hub.rows(query) == rows(given, rda.Filter(query)), query
    with pytest.raises(rda.ColumnError, match="Did you mean 'status'"):
        hub.rows("staus = 1")

    wanted = [row for row in given if row["status"] != 404]
    found, hours = search(hub, "status != 404", "id", "host"), 6 * 3_600_000_000
    pages = [hub.lake.page(found, Order("host", True), start, 20, hours, 60) for start in (0, 20, 40)]
    shown = [row for page in pages for row in page.rows.rows()]
    assert sorted(shown) == [(row["id"], row["host"]) for row in wanted]
    assert [host for _, host in shown] == sorted((row["host"] for row in wanted), key=lambda h: h or "", reverse=True)
    assert pages[0].counts == Counter(int(row["ts"].timestamp()) // (6 * 3600) for row in wanted)
    assert hub.lake.commonest(search(hub, "*", "status"), 2, 60).rows() == [(200, 24), (404, 24)]


def test_concurrent_writers_and_retention_lose_no_row(hub):
    rows(events(3), hub.writer())
    files = [saved(f"{n}.jsonl", events(9, 100 * n)) for n in (1, 2, 3)]
    with ThreadPoolExecutor(4) as pool:
        jobs = [pool.submit(rows, rda.LoadFile(file), hub.writer()) for file in files]
        jobs.append(pool.submit(hub.lake.drop, hub.table, at(2)))
        for job in jobs:
            job.result()
    every = [*events(3), *(row for n in (1, 2, 3) for row in events(9, 100 * n))]
    assert hub.rows("not ts before '2026-03-02'") == [row for row in every if row["ts"] >= at(2)]
    assert [launched(rda.LoadFile(file), hub.writer())[1]["2 hub:write"]["already_saved"] for file in files] == [9] * 3
