"""What is particular to the Impala profile. Spark's Thrift server stands in for Impala."""

import datetime as dt
import pickle
import random
from collections import Counter
from decimal import Decimal
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import polars as pl
import pytest
from lakes import Hub, at, events, saved
from polars.testing import assert_frame_equal
from servers.recipes import PASSWORD
from services import address, needed, unavailable
from support import frame, rows

import beam_rda as rda
from beam_rda.core.loads import Load
from beam_rda.hub.impala import catalog, loading
from beam_rda.hub.impala.conditions import condition
from beam_rda.hub.impala.hdfs import Hdfs
from beam_rda.hub.impala.ledger import Edition, Ledger
from beam_rda.hub.impala.session import Session, session
from beam_rda.hub.lake import Layout, Loading, Order, Part, Search
from beam_rda.languages import cfxql

pytestmark = pytest.mark.hiveserver


@pytest.fixture
def hub(impala_profile):
    return Hub(impala_profile)


@pytest.fixture
def impala(hub):
    with session(hub.lake, "hub") as opened:
        yield opened


def load(hub, given, *parts, id="1"):
    """Without a pipeline."""
    loading, layout = Loading(hub.table, f"{id}{hub.table[2:]}", [Load(id)], []), Layout(given.schema, parts)
    hub.lake.commit(loading, layout, hub.lake.stage(loading, layout, given))


def search(hub, query, *columns):
    return Search(hub.table, cfxql.parse(query), at(10), list(columns))


def leftovers(hub):
    return list(Hdfs(hub.lake).listing(f"/staging/hub/{hub.table}/loads"))


@pytest.mark.parametrize(
    ("settings", "password", "message"),
    [
        ({}, "a-wrong-one", "cannot connect: .*Invalid Credentials"),
        ({}, "", "password_env names is not set"),
        ({"ca_file": None}, PASSWORD, "cannot connect: .*certificate verify failed: self.signed"),
        ({"host": "localhost"}, PASSWORD, "cannot connect: .*not valid for 'localhost'"),
    ],
)
def test_a_bad_login_or_certificate_is_refused(impala_profile, monkeypatch, settings, password, message):
    monkeypatch.setenv("IMPALA_PASSWORD", password)
    lake = Hub(impala_profile | settings).lake
    with pytest.raises(rda.RdaError, match=message) as failure:
        lake.tables()
    assert not password or password not in f"{failure.value} {lake!r} {pickle.dumps(lake)}"


def test_kerberos_serves_alone_or_beside_ldap(impala_profile, impala, monkeypatch, tmp_path):
    if not find_spec("kerberos"):
        unavailable("needs the kerberos extra: pip install '.[kerberos]'")
    realm, files = needed("kerberos")["folder"], f"hdfs://{address('hdfs_kerberos', 'rpc')}"
    impala.run(f"CREATE DATABASE IF NOT EXISTS guarded LOCATION '{files}/warehouse/guarded'")
    both = impala_profile | {"kerberos": True, "database": "guarded", "staging": f"{files}/staging"}
    both["webhdfs"] = f"https://{address('hdfs_kerberos', 'web')}"
    hub = Hub(both | {"user": None, "password_env": None, "port": needed("hiveserver")["ports"]["kerberos"]})
    monkeypatch.setenv("KRB5_CONFIG", f"{realm}/krb5.conf")
    monkeypatch.setenv("KRB5CCNAME", str(tmp_path / "tickets"))
    monkeypatch.setenv("KRB5_CLIENT_KTNAME", str(tmp_path / "none"))
    for attempt in (hub.lake.tables, lambda: Hdfs(hub.lake).listing("/")):
        with pytest.raises(rda.DatabaseError, match="No Kerberos credentials"):
            attempt()
    with pytest.raises(rda.DatabaseError, match="401"):
        Hdfs(Hub(both | {"kerberos": False}).lake).listing("/")
    monkeypatch.setenv("KRB5_CLIENT_KTNAME", f"{realm}/user.keytab")
    with pytest.raises(rda.DatabaseError, match="certificate verify failed"):
        Hdfs(Hub(both | {"ca_file": None}).lake).listing("/")
    source = rda.LoadFile(saved("a.jsonl", events(4, days=1)))
    rows(source, hub.writer())
    hub.profile = both
    rows(source, hub.writer())
    assert hub.rows() == events(4, days=1)


def varied(count):
    pick = random.Random(1).choice
    bits = [
        "a",
        "B",
        "%",
        "%t",
        "%p",
        "_",
        "\\",
        "\\N",
        "\t",
        "\n",
        "\r",
        "\0",
        "\x01",
        "'",
        '"',
        "é",
        "😀",
        " ",
        "${x}",
    ]
    columns = {
        "text": ([None, "", *("".join(pick(bits) for _ in range(pick([1, 2, 6]))) for _ in range(60))], pl.String),
        "code": ([None, "", "500", "0500", " 500", "499.5", "5e2", "-7", "x", "9007199254740993"], pl.String),
        "zone": ([None, "", "EU", "a/b'é"], pl.String),
        "big": ([None, 0, -7, 500, 2**63 - 1, 2**63 - 2, -(2**63)], pl.Int64),
        "real": ([None, 0.1, 500.0, -0.0, 5e-324, 1.7e308, float("nan"), float("inf"), -float("inf")], pl.Float64),
        "short": ([None, 0.1, 500.0], pl.Float32),
        "money": ([None, Decimal("0.10"), Decimal("-500"), Decimal("9" * 36)], pl.Decimal(38, 2)),
        "ok": ([None, True, False], pl.Boolean),
        "day": ([None, dt.date(1, 1, 1), dt.date(2026, 3, 1), dt.date(2026, 3, 2)], pl.Date),
        "ts": (
            [
                None,
                at(1),
                at(2),
                at(2, 12),
                at(2) - dt.timedelta(microseconds=1),
                dt.datetime(1969, 12, 31, 23, 59, 59, 5, dt.UTC),
            ],
            pl.Datetime("us", "UTC"),
        ),
    }
    series = (pl.Series(name, [pick(values) for _ in range(count)], dtype) for name, (values, dtype) in columns.items())
    return pl.DataFrame(series).with_columns(id=pl.int_range(count))


def queries(given):
    signs, pick = ("=", "<", "<=", ">", ">="), random.Random(2).choice
    texts = ["'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'" for text in given["text"].drop_nulls().head(8)]
    numbers = ["500", "'500'", "0.1", "-7.0", "9223372036854775806", "9007199254740992", "1e999", "'x'", "big"]
    tests = [f"{name} is null" for name in given.columns]
    tests += [f"text {how} {text}" for text in [*texts, "''", "'%'"] for how in (pick(signs), "~", "^~", "~$")]
    tests += [f"{name} {pick(signs)} {n}" for name in ("code", "big", "real", "short", "money") for n in numbers]
    tests += [f"{name} {sign} '2026-03-0{day}'" for name in ("ts", "day") for sign in signs for day in ("2", "1 12:00")]
    tests += [f"{name} {how} '2026-03-02'" for name in ("ts", "day") for how in ("before", "after")]
    tests += ["ts during '2026-03-01' to '2026-03-02'", "ts after '1200-01-01'", "text ~ 'a|B'", "text ? '^a'"]
    tests += ["zone = 'EU'", "zone = 'eu'", "zone in '', 'a/b\\'é'", "zone = 7", "code in 500, 'x'", "big in 0, 500"]
    tests += ["ok = true", "ok = 'FALSE'", "ok = 1", "big ~ '50'"]
    return tests + [f"{pick(['', 'not'])} ({pick(tests)} {pick(['and', 'or'])} not {pick(tests)})" for _ in range(40)]


def test_values_come_back_and_sql_agrees_with_cfxql(hub, impala):
    given = varied(200).filter(pl.col("zone").is_null() | (pl.col("ts") == at(1)))
    load(hub, given, Part("ts", "day"), Part("zone"))
    assert_frame_equal(frame(hub.reader()).sort("id"), given, check_exact=True)

    table, texts = catalog.existing(impala, hub.table), queries(given)
    conditions = [condition(table, cfxql.parse(text), at(10)) for text in texts]
    terms = list(dict.fromkeys(term for each in conditions for term in each))
    found = impala.rows(f"SELECT {', '.join(terms)} FROM {table.name} ORDER BY id")
    truths = dict(zip(terms, zip(*found, strict=True), strict=True))
    for text, each in zip(texts, conditions, strict=True):
        right = cfxql.Scope(given, at(10)).matches(cfxql.parse(text))
        for matches, maybe, surely, kept in zip(right, *(truths[term] for term in each), strict=True):
            assert surely <= matches <= min(maybe, kept), text
    assert sum(each.is_exact for each in conditions) > 0.6 * len(texts)

    assert hub.lake.pieces(search(hub, "ts during '2026-03-01' to '2026-03-02'")) == [["2026-03-01"]]
    assert hub.lake.pieces(search(hub, "zone = 'EU' or ts > '2026-03-02'")) == [["2026-03-01", "2026-03-02"]]
    for query, width in [("big != 0", 1_000_000), ("big != 0", 1500), ("not big ? '^0'", 3_600_000_000)]:
        wanted = given.filter(pl.col("big").ne_missing(0))
        page = hub.lake.page(search(hub, query, "id"), Order("id", True), 3, 5, width, 60)
        assert page.rows["id"].to_list() == wanted["id"].reverse()[3:8].to_list()
        assert page.counts == Counter(wanted["ts"].dt.epoch("us") // width)
    assert hub.lake.commonest(search(hub, "zone ? 'U'", "zone"), 5, 60).rows() == [
        ("EU", (given["zone"] == "EU").sum())
    ]
    with pytest.raises(rda.LimitError, match="took over 0 seconds"):
        hub.lake.page(search(hub, "*", "id"), None, 0, 5, 1, 0)


class Killed(BaseException):
    pass


def test_a_load_that_is_killed_at_any_point_is_there_once_after_a_rerun(hub, impala, monkeypatch):
    given, run, kills = pl.DataFrame(events(6)), Session.run, ["INSERT", "LOAD DATA", "LOAD DATA", "DROP TABLE"]

    def dying(self, statement):
        run(self, statement)
        if kills and statement.startswith(kills[0]):
            raise Killed(kills.pop(0))

    monkeypatch.setattr(Session, "run", dying)
    loader, counts = partial(load, hub, given, Part("ts", "day")), []
    for attempt in (loader, partial(loader, id="2"), *[partial(hub.lake.loads, hub.table)] * 2):
        with pytest.raises(Killed):
            attempt()
        counts += impala.rows(f"SELECT count(*) FROM hub.{hub.table}")[0]
    assert counts == [0, 2, 4, 6]

    monkeypatch.setattr(loading, "_ABANDONED_SECONDS", -60)
    loader(id="2")  # as a runner would retry it
    assert hub.lake.loads(hub.table) == [Load("2")]
    assert hub.rows() == events(6)
    assert leftovers(hub) == []
    assert [name for name in impala.tables() if hub.table[2:] in name] == [hub.table]

    hdfs, folder = Hdfs(hub.lake), f"/warehouse/hub.db/{hub.table}"
    before, dropped = hdfs.size(folder), hub.lake.drop(hub.table, at(3))
    assert [(each.name, each.rows) for each in dropped] == [("ts__day=2026-03-01", 2), ("ts__day=2026-03-02", 2)]
    assert 0 < hdfs.size(folder) == before - sum(each.size for each in dropped) < before
    assert hdfs.listing("/user") == {}  # where the trash would be


def test_only_the_listed_files_are_added_and_only_if_they_are_whole(hub, impala):
    given, loading = pl.DataFrame({"id": [1, 2]}), Loading(hub.table, hub.table[2:], [Load("x")], [])
    layout = Layout(given.schema)
    hub.lake.stage(loading, layout, given)  # by a worker that was then retried
    [staged] = hub.lake.stage(loading, layout, given)
    with pytest.raises(rda.DatabaseError, match="Impala read 2 rows, not 3. None was added"):
        hub.lake.commit(loading, layout, [staged._replace(rows=3)])
    hub.lake.commit(loading, layout, [staged])
    hub.lake.discard(loading)
    rival = Loading(hub.table, f"8{hub.table[2:]}", [Load("x")], [])
    with pytest.raises(rda.DatabaseError, match="another run has just loaded the same input"):
        hub.lake.commit(rival, layout, hub.lake.stage(rival, layout, given))
    hub.lake.discard(rival)
    assert hub.ids() == [1, 2]

    late = Loading(hub.table, f"9{hub.table[2:]}", [], [])
    hub.lake.stage(late, layout, given)
    hub.lake.discard(late)
    assert leftovers(hub) == []
    with pytest.raises(rda.DatabaseError, match="was given up"):
        hub.lake.commit(late, layout, [])
    with pytest.raises(rda.ColumnError, match="year outside Impala's"):
        load(hub, pl.DataFrame({"ts": [dt.datetime(1399, 1, 1, tzinfo=dt.UTC)]}))

    impala.run(f"DROP TABLE hub.{hub.table}")
    hub.lake.commit(Loading(hub.table, "empty", [], []), layout, [])
    assert hub.lake.loads(hub.table) == []


def test_a_table_that_was_made_by_hand_is_loaded_and_expired_as_it_is(hub, impala):
    columns = "(id INT, code VARCHAR(3)) PARTITIONED BY (day DATE, site STRING)"
    impala.run(f"CREATE TABLE hub.{hub.table} {columns} STORED AS PARQUET")
    Path("a.csv").write_text("ID,code,day,site\n1,abc,2026-03-01,a/b c\n2,,2026-03-02,x\n")
    for _ in range(2):
        rows(rda.LoadFile("a.csv"), hub.writer(partition_by=None))
    assert hub.rows() == [
        {"id": 1, "code": "abc", "day": dt.date(2026, 3, 1), "site": "a/b c"},
        {"id": 2, "code": None, "day": dt.date(2026, 3, 2), "site": "x"},
    ]
    for odd, message in [
        ({"code": "abcd"}, "too long for the column 'code'"),
        ({"site": "x'"}, "cannot keep a value of the partition column 'site'"),
        ({"site": None}, "'site' must have a value"),
    ]:
        with pytest.raises(rda.RdaError, match=message):
            rows([{"day": "2026-03-01", "site": "x"} | odd], hub.writer(partition_by=None))
    assert leftovers(hub) == []
    assert [each.rows for each in hub.lake.drop(hub.table, at(2, 12))] == [1]
    assert hub.ids() == [2]


def test_of_two_editions_of_a_number_one_stands(hub):
    ledger = Ledger(Hdfs(hub.lake), f"/staging/{hub.table}")
    for number, load in [(1, "a"), (1, "b"), (2, "c"), (1, "slow"), (2, "d")]:
        ledger.offer(Edition(number=number, ended={load: True}))
        assert list(ledger.latest().ended) == ["a" if load < "c" else "c"]
    ledger.hdfs.write(f"{ledger.folder}/000000000003.json", b'{"version":1,"number":3,"loads":[{"url":"x"}]}')
    assert ledger.latest().loads == [Load("x")]
    ledger.offer(Edition(version=2, number=4))
    with pytest.raises(rda.DatabaseError, match="written by a later release"):
        ledger.latest()
