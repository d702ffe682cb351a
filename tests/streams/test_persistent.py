import json
import random
import time
from urllib.request import Request, urlopen

import pytest
from services import address, each_of
from support import column, command, frame, launched, rows

import beam_rda as rda
from beam_rda.core.storage import workspace_url
from beam_rda.core.workers import Workers
from beam_rda.languages import cfxql
from beam_rda.languages.cfxql.sieve import sieve
from beam_rda.streams import opensearch
from beam_rda.streams.persistent.opensearch import index_of
from beam_rda.streams.persistent.stores import open_store, store_at


@pytest.fixture(params=each_of("(embedded)", "opensearch"))
def store(request, monkeypatch):
    if request.param == "opensearch":
        monkeypatch.setenv("RDA_OPENSEARCH", f"http://{address('opensearch')}")
    return open_store(store_at(None, workspace_url()))


def keep(name, given, **definition):
    rows(given, rda.CreatePersistentStream(name, **definition), rda.WriteStream(name))


def query(name, text="*", **more):
    return rda.QueryPersistentStream(query=text, name=name, **more)


VALUES = {
    "n": [None, 0, -0.0, 5, -5, 2.5, 2**53 + 1, 10**30, "5", "x"],
    "whole": [None, 1, 2, 2**62, 2**62 + 1],
    "s": [None, "", "a", "A", "5", "5.0", "é\n", 'q"', "x" * 300, "a\0b", "true"],
    "t": [
        None,
        "2026-01-01T10:00:00Z",
        "2026-01-01T10:00:00.5Z",
        "2026-01-01T12:00:00+03:00",
        "Jan 2, 2026",
        1767261600,
    ],
    "b": [None, True, False],
    "o": [None, {"k": 1}, {"k": "a"}],
    'odd "name': [None, "a", 1],
}
ANY_TYPE = ("= 5", "= '5'", "> 0", "<= 2.5", "in 'a', 5", "= 0", "is null")
TESTS = [
    *(f"{name} {test}" for name in ("n", "whole", "s") for test in ANY_TYPE),
    *("whole = 4611686018427387905", "n >= 9007199254740993", "s = 'a'", "s in 'a', 'é\n'", "s > 'a'", "s != 'a'"),
    *("s ~ 'x'", f"s = '{'x' * 300}'", "s = 'q\"'", "s = 'a\0b'", "s = ''", "b = true", "b = 'True'", "b = 1"),
    *("o.k = 1", "n = whole", "`odd \"name` = 'a'", "t after '2026-01-01 10:00:00'"),
    *("t before '2026-01-01 10:00:00.7'", "t during '2026-01-01 09:00' to '2026-01-01 10:00'"),
]


def test_a_query_gives_what_filter_gives(store, name):
    chance = random.Random(5)
    given = [{"id": n} | {key: chance.choice(some) for key, some in VALUES.items()} for n in range(150)]
    for part in (given[:140], *([row] for row in given[140:])):  # alone, a value is indexed by its own type
        keep(name, part)
    joined = [
        f"({chance.choice(TESTS)}) {chance.choice(['and', 'or', 'or not'])} ({chance.choice(TESTS)})" for _ in range(20)
    ]
    whole = frame(given)

    def filtered(text):
        return whole.filter(cfxql.Scope(whole, None, False).matches(cfxql.parse(text)))["id"].to_list()

    assert filtered(joined[0]) == column("id", given, rda.Filter(joined[0]))
    for text in TESTS + joined:
        assert column("id", query(name, text), workers=1) == filtered(text), text
    assert rows(query(name), batch_bytes=2000) == rows(given)


def test_tests_are_pushed_down(store, name):
    keep(name, [{"n": n, "s": f"s{n}", "t": f"2026-01-01T00:{n:02}:00Z"} for n in range(60)])
    for text, count in {
        "n > 57.5": 2,
        "s in 's1', 's2' or n = 9": 3,
        "t after '2026-01-01 00:55:30' and s ~ '5'": 4,
    }.items():
        pages = store.scan(store.definition(name), sieve(cfxql.parse(text), None), 0, 1 << 20)
        assert sum(map(len, pages)) == count


def test_lines_are_found_however_their_json_is_spelled(name):
    keep(name, [], retention_days=1)
    command("write-stream", "--name", name, input='{"caf\\u00e9": "a", "n": 1}\n{"n": 2, "x": NaN}\n')
    assert (column("n", query(name, "`café` = 'a'")), column("n", query(name, "n = 2"))) == ([1], [2])


def test_workers_that_cannot_reach_the_store_do_not_write_past_it(name, monkeypatch):
    keep(name, [{"n": 1}])
    monkeypatch.setattr(Workers, "can_open", lambda self, url: not url.endswith("/streams"))
    monkeypatch.setattr(Workers, "reach", lambda *_: None)
    rows([{"n": 2}], rda.WriteStream(f"{name}.other"))
    with pytest.raises(rda.ParameterError, match="Persistent streams need OpenSearch here"):
        rows([{"n": 2}], rda.WriteStream(name))


def test_a_key_keeps_its_latest_row(store, name):
    keep(name, [{"k": 1, "v": "a"}, {"k": 2, "v": "b"}, {"k": 1, "v": "c"}], unique_cols=["k"])
    keep(name, [{"k": "2", "w": "d"}])
    assert rows(query(name)) == [{"k": 1, "v": "c", "w": None}, {"k": "2", "v": None, "w": "d"}]
    assert len(rows(rda.ReadStream(name))) == 4
    with pytest.raises(rda.RowError, match="column 'k': the row has no value in this part of its key"):
        keep(name, [{"k": None}])
    with pytest.raises(rda.ParameterError, match="exists with other unique_cols: k"):
        keep(name, [], unique_cols=["v"])


def test_results_and_deletions_go_past_ten_thousand(store, name):
    keep(name, [{"n": n} for n in range(23_000)])
    assert column("n", f"#dm:query-persistent-stream n >= 1 with-input name = '{name}' and limit = 0") == list(
        range(1, 23_000)
    )
    assert column("m", query(name, "n > 5 GET n as 'm'", limit=2)) == [6, 7]
    _, counts = launched(f"#dm:pstream-delete-data-by-query n >= 2 with-input name = '{name}'")
    assert (counts["1 dm:pstream-delete-data-by-query"]["out"], column("n", query(name))) == (22_998, [0, 1])


def test_a_misspelling_or_a_failed_run_deletes_nothing(store, name):
    keep(name, [{"status": "x"}])
    with pytest.raises(rda.ColumnError, match="has had the column 'stats'. Did you mean 'status'"):
        rows(rda.PstreamDeleteDataByQuery(query="stats != 1", name=name))
    with pytest.raises(rda.RowError):
        rows(rda.PstreamDeleteDataByQuery(query="*", name=name), rda.ToType(["status"], "int"))
    with pytest.raises(rda.StreamError, match="There is no persistent stream"):
        rows(query(f"{name}x"))
    assert rows(query(name)) == [{"status": "x"}]


def test_rows_expire(store, name):
    keep(name, [{"n": 1}], retention_days=1 / 86_400)
    time.sleep(1.1)
    assert rows(query(name)) == []
    getattr(store, "_purged", {}).clear()
    keep(name, [{"n": 2}])
    assert [
        json.loads(row.payload)
        for page in store.scan(store.definition(name), sieve(cfxql.parse("*"), None), 0, 99)
        for row in page
    ] == [{"n": 2}]


@pytest.mark.opensearch
def test_a_bulk_reply_that_fails_in_part(name, monkeypatch):
    """First for load, which is simulated, and passes. Then because the index refuses writes, which does not."""
    monkeypatch.setattr(opensearch, "_FIRST_PAUSE_SECONDS", 0.01)
    bulk, sizes = opensearch.opensearch.OpenSearch.bulk, []

    def overloaded(client, *, body, **more):
        lines = body.splitlines()
        sizes.append(len(lines) // 2)
        reply = bulk(client, body="\n".join([*lines[:4], ""]), **more)
        refused = [{"index": {"status": 429, "error": {"type": "rejected_execution_exception"}}} for _ in lines[4::2]]
        return {"errors": True, "items": reply["items"] + refused}

    with monkeypatch.context() as patch:
        monkeypatch.setenv("RDA_OPENSEARCH", f"http://{address('opensearch')}")
        patch.setattr(opensearch.opensearch.OpenSearch, "bulk", overloaded)
        keep(name, [{"n": n} for n in range(5)])
    assert (sizes, column("n", query(name))) == ([5, 3, 1], [0, 1, 2, 3, 4])
    urlopen(
        Request(f"http://{address('opensearch')}/{index_of(name).replace('^', '%5E')}/_block/write", method="PUT")
    ).close()
    with pytest.raises(rda.StreamError, match="refused 2 documents, the first with cluster_block_exception"):
        keep(name, [{"n": 5}, {"n": 6}])


@pytest.mark.opensearch
@pytest.mark.parametrize("store", ["opensearch"], indirect=True)
@pytest.mark.parametrize(("call", "fault"), [("search", {"timed_out": True}), ("scroll", {"_shards": {"failed": 1}})])
def test_a_reply_that_lacks_shards_is_not_taken_for_the_end(store, name, monkeypatch, call, fault):
    keep(name, [{"n": 1}])
    real = getattr(store.server.client, call)
    monkeypatch.setattr(store.server.client, call, lambda **given: real(**given) | {"hits": {"hits": []}} | fault)
    with pytest.raises(rda.StreamError, match="shards did not answer"):
        rows(query(name))
