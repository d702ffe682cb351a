import datetime as dt
import enum
import gzip
import http.server
import ipaddress
import json
import os
import random
import secrets
import shutil
import threading
from decimal import Decimal
from pathlib import Path

import pytest
import sqlalchemy as sa
from services import address, each_of, runner_options
from support import ROOT, command, rows

import beam_rda as rda
from beam_rda.inventory import BaseExtractor, BaseModel, BaseRemoteSystem, folders
from beam_rda.inventory.databases import engine_for
from beam_rda.launch.inventory import Inventory

FOLDER = Path(".rda/import/rs")


def system(name="rs", more="", **files):
    Path("systems").mkdir(exist_ok=True)
    for model, text in files.items():
        Path(f"systems/{name}-{model}.csv").write_text(text)
    listed = "".join(f"  {model}: {{file: {name}-{model}.csv}}\n" for model in files)
    Path(f"systems/{name}.yaml").write_text(f"extractors:\n{listed}{more}")


def sync(name="rs", **settings):
    (inventory := Inventory(name)).extract()
    return {model: each.counts for model, each in inventory.load(**settings).items()}


def database(kind):
    server = f"postgresql://tester@{address(kind)}" if kind == "postgres" else f"mariadb://root@{address(kind)}"
    with engine_for(f"{server}/{'postgres' * (kind == 'postgres')}").connect() as connection:
        connection.execution_options(isolation_level="AUTOCOMMIT").exec_driver_sql(
            f"CREATE DATABASE {(name := f'd{secrets.token_hex(6)}')}"
        )
    return f"{server}/{name}"


def ask(url, statement):
    with (engine := engine_for(url)).begin() as connection:
        result = connection.exec_driver_sql(statement)
        found = [tuple(row) for row in result] if result.returns_rows else None
    engine.dispose()
    return found


@pytest.fixture(params=each_of("(sqlite)", "postgres"))
def sql(request, monkeypatch):
    if request.param == "postgres":
        monkeypatch.setenv("RDA_TARGET", url := database("postgres"))
    else:
        Path(".rda").mkdir()
        url = "sqlite:///.rda/inventory.sqlite"
    return lambda statement: ask(url, statement)


TREE = """SELECT a.remote_id, a.name, b.remote_id
FROM administrativedomain a LEFT JOIN administrativedomain b ON a.parent = b.id ORDER BY 1"""


def test_the_four_commands(sql):
    system(
        administrativedomain="ID;Name;Parent\n7;child;007\n007;root;\n8;old;7\n", authprofile="p,snmp,,G,,,,public,\n"
    )
    assert command("etl", "extract", "rs").returncode == command("etl", "check", "rs").returncode == 0
    assert command("etl", "diff", "rs").stdout.splitlines() == [
        *("--- rs.administrativedomain", "+ 7,child,007,", "+ 007,root,,", "+ 8,old,7,"),
        *("--- rs.authprofile", "+ p,snmp,,G,,,,******,"),
    ]
    command("etl", "load", "--dry-run", "rs")
    assert not (FOLDER / "authprofile/mappings.csv").exists()
    assert command("etl", "load", "rs").returncode == 0
    assert sql(TREE) == [("007", "root", None), ("7", "child", "007"), ("8", "old", "7")]
    system(
        administrativedomain="sep=;\r\n7; renamed; 9\r\n\r\n9;new;007\r\n007;root",
        authprofile="p,snmp,,G,,,,private,\n",
    )
    command("etl", "extract", "rs")
    assert command("etl", "diff", "rs").stdout.splitlines()[1:] == [
        *("/ 7,renamed,9,", "    name: child -> renamed", "    parent: 007 -> 9", "+ 9,new,007,", "- 8,old,7,"),
        *("--- rs.authprofile", "/ p,snmp,,G,,,,******,", "    snmp_ro: ****** -> ******"),
    ]
    assert command("etl", "diff", "--summary", "rs", "administrativedomain").stdout.splitlines() == [
        "               Loader |      New |  Updated |  Deleted",
        " administrativedomain |        1 |        1 |        1",
    ]
    command("etl", "sync", "rs")
    assert sql(TREE) == [("007", "root", None), ("7", "renamed", "9"), ("9", "new", "007")]
    assert sql("SELECT snmp_ro, remote_system FROM authprofile") == [("private", "rs")]
    mapped = sql("SELECT remote_id, id FROM administrativedomain ORDER BY 1")
    assert (FOLDER / "administrativedomain/mappings.csv").read_text() == "".join(f"{a},{b}\n" for a, b in mapped)
    assert len(list((FOLDER / "administrativedomain/archive").glob("import-*.jsonl.gz"))) == 2
    with pytest.raises(sa.exc.IntegrityError):
        sql("UPDATE administrativedomain SET parent = 999")


@pytest.mark.parametrize("where", ["here", pytest.param("flink", marks=pytest.mark.flink)])
def test_check_names_field_model_and_record(where):
    domains = "a,A,b\nb,B,a\nc,C,a\nd,D\nd,again\n"
    system(administrativedomain=domains, managedobject="id,name,administrative_domain,password\n1,sw,gone,hunter2\n")
    inventory = Inventory("rs", options=runner_options("flink") if where == "flink" else [])
    inventory.extract()
    assert [line.partition("ERROR: ")[::2] for line in inventory.check()] == [
        ("[rs|administrativedomain] ", "Field #0(id) == 'd' is repeated: d,D,,"),
        ("[rs|administrativedomain] ", "Field #0(id) == 'd' is repeated: d,again,,"),
        ("[rs|administrativedomain] ", "Field #2(parent) == 'a' is part of a cycle: b,B,a,"),
        ("[rs|administrativedomain] ", "Field #2(parent) == 'b' is part of a cycle: a,A,b,"),
        (
            "[rs|managedobject] ",
            "Field #4(administrative_domain) == 'gone' refers to non-existent record of administrativedomain: "
            "1,sw,True,,gone,,,,,,,,,,,******,,,,,,,",
        ),
    ]
    assert command("etl", "check", "rs").returncode == command("etl", "load", "rs").returncode == 1
    system(administrativedomain="a,A\n", managedobject="1,sw\n")
    sync()
    system(administrativedomain="a,B\n", managedobject="1,sw\n")
    inventory.extract()
    assert inventory.diff()["administrativedomain"].counts == (0, 1, 0)


def test_a_rejected_row_is_never_a_deletion(sql):
    system(managedobjectprofile="a,A,1\nb,B,2\nc,C,3\n")
    sync()
    for text, counts in (
        ("a,A,1\nb,B,high\nc,C,4\n", (0, 1, 0)),
        ("a,A,1\n,B,2\n", (0, 0, 0)),
        ("a,A,1\nb,B,2\n", (0, 0, 1)),
    ):
        system(managedobjectprofile=text)
        assert sync() == {"managedobjectprofile": counts}
        if "high" in text:
            assert (
                'b,2,"level: Input should be a valid integer'
                in gzip.decompress((FOLDER / "managedobjectprofile/import.csv.rej.gz").read_bytes()).decode()
            )
    assert sql("SELECT remote_id, level FROM managedobjectprofile ORDER BY 1") == [("a", 1), ("b", 2)]


def test_an_empty_or_much_smaller_extraction_needs_a_flag_and_a_failed_one_changes_nothing():
    system(serviceprofile="".join(f"{n},x\n" for n in range(50)))
    sync()
    for count, cause in ((0, "the extraction is empty"), (39, "would delete 11 of 50")):
        system(serviceprofile="".join(f"{n},x\n" for n in range(count)))
        with pytest.raises(rda.InventoryError, match=cause):
            sync()
    before = (FOLDER / "serviceprofile/import.jsonl.gz").read_bytes()
    system(serviceprofile='1,x\n2,"never closed')
    with pytest.raises(rda.FileError):
        Inventory("rs").extract()
    assert (FOLDER / "serviceprofile/import.jsonl.gz").read_bytes() == before
    assert Inventory("rs").load(allow_deletes=True)["serviceprofile"].counts == (0, 0, 11)


def test_objects_are_deactivated_links_are_mapped_and_systems_keep_apart(sql):
    objects = "id,name,container,static_service_groups,tags\n1,a,c,g;h,x;y\n2,b,,,\n"
    ports = "port_mapper: [{match: 'Gi(.*)', to: 'GigabitEthernet\\1'}]"
    common = {"resourcegroup": "g,G\nh,H\n", "networksegment": "s,,S,t\nt,,T,s\n"}
    for name in ("rs", "other"):
        system(name, ports, container="c,C\nd,D\n", managedobject=objects, link="l,lldp,1,Gi0/1,2,eth0\n", **common)
        sync(name)
    assert sql("SELECT DISTINCT src_interface, dst_interface FROM link") == [("GigabitEthernet0/1", "eth0")]
    assert (
        sql("SELECT count(*) FROM managedobject_static_service_groups")
        == sql("SELECT count(sibling) FROM networksegment")
        == [(4,)]
    )
    state = (
        "SELECT remote_system, id, is_managed, container IS NULL FROM managedobject WHERE remote_id = '1' ORDER BY 2"
    )
    ours, theirs = sql(state)
    system(container="d,D\n", managedobject="2,b\n", link="", **common)
    sync(allow_deletes=True)
    assert sql(state) == [("rs", ours[1], False, True), theirs]
    system(container="c,C\nd,D\n", managedobject=objects, **common)
    sync()
    assert sql(state) == [ours, theirs]


def test_the_files_follow_from_the_database(sql, monkeypatch):
    system(administrativedomain="a,A\n")
    sync()
    system(administrativedomain="a,A\nb,B,a\n")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(folders.ModelFolder, "advance", lambda *_: 1 / 0)
        sync()
    for _ in range(2):
        assert sync() == {"administrativedomain": (0, 0, 0)}
        assert (len(sql(TREE)), (FOLDER / "administrativedomain/mappings.csv").read_text()) == (2, "a,1\nb,2\n")
        shutil.rmtree(FOLDER)


PYTHON = """
from beam_rda.inventory import BaseExtractor, BaseLoader, BaseModel, BaseRemoteSystem, Reference

class Rack(BaseModel):
    label: str
    site: Reference["Container"]
    _csv_fields = ["id", "site", "label"]

class System(BaseRemoteSystem):
    pass

@System.extractor
class Sites(BaseExtractor):
    name = "container"
    data = [["s", "Site"]]

@System.extractor
class Racks(BaseExtractor):
    model = Rack

    def iter_data(self):
        yield from ([label[0], "s", label] for label in self.system.config["RACKS"].split())

@System.loader
class RackLoader(BaseLoader):
    name, table, columns = "rack", "cabinets", {"label": "title"}

    def __init__(self, system):
        super().__init__(system)
        self.clean_map["label"] = str.upper

    def purge(self, connection, table, chosen):
        connection.execute(table.update().where(chosen).values(title="gone"))
"""


def test_a_python_system_with_its_own_model_and_table_loads_in_one_transaction(sql, monkeypatch):
    Path("systems").mkdir()
    Path("systems/rs.py").write_text(PYTHON)
    key = "SERIAL" if "RDA_TARGET" in os.environ else "INTEGER"
    sql(f"CREATE TABLE cabinets (number {key} PRIMARY KEY, title TEXT CHECK (title != 'BAD'), site BIGINT)")
    monkeypatch.setenv("RACKS", "one bad")
    with pytest.raises(rda.DatabaseError, match="(?i)check constraint"):
        sync()
    monkeypatch.setenv("RACKS", "one two")
    assert sync() == {"container": (1, 0, 0), "rack": (2, 0, 0)}
    monkeypatch.setenv("RACKS", "other")
    sync()
    assert sql("SELECT title, name FROM cabinets JOIN container ON site = id ORDER BY number") == [
        ("OTHER", "Site"),
        ("gone", "Site"),
    ]


class Colour(enum.Enum):
    RED = "r"


class Lease(BaseModel):
    since: dt.datetime
    colour: Colour
    address: ipaddress.IPv4Address
    renewed: list[dt.date]


def test_a_time_keeps_its_moment_and_other_types_are_stored_as_json_spells_them(sql):
    class Leases(BaseRemoteSystem):
        pass

    for hour in (10, 11):
        row = ["a", f"2026-03-01T{hour}:00+02:00", "r", "10.0.0.1", "2026-03-02"]
        Leases.extractor(type("Rows", (BaseExtractor,), {"model": Lease, "data": [row]}))
        sync(Leases("rs"))
        [(since, *others, renewed)] = sql("SELECT since, colour, address, CAST(renewed AS TEXT) FROM lease")
        since = dt.datetime.fromisoformat(since + "Z") if isinstance(since, str) else since
        assert since == dt.datetime(2026, 3, 1, hour - 2, tzinfo=dt.UTC)
        assert (others, renewed) == (["r", "10.0.0.1"], '["2026-03-02"]')


def test_a_deep_tree_loads_in_any_order_and_goes_leaves_first(sql):
    pairs = [(n, n // 2 or "") for n in random.Random(1).sample(range(1, 200), 199)]
    system(administrativedomain="".join(f"{n},x,{parent}\n" for n, parent in pairs))
    sync()
    assert sorted((int(n), int(parent) if parent else "") for n, _, parent in sql(TREE)) == sorted(pairs)
    system(administrativedomain="1,x\n")
    assert sync(allow_deletes=True) == {"administrativedomain": (0, 0, 198)}


def test_only_their_owner_can_read_the_files_that_hold_secrets():
    system(authprofile="p,snmp,,G,,,,public,\n")
    sync()
    assert [path.stat().st_mode & 0o077 for path in (FOLDER, Path(".rda/inventory.sqlite"))] == [0, 0]


@pytest.mark.postgres
def test_a_servers_error_does_not_quote_the_value(monkeypatch):
    monkeypatch.setenv("RDA_TARGET", url := database("postgres"))
    ask(url, "CREATE TABLE t (id SERIAL PRIMARY KEY, snmp_ro INT)")
    system(more="loaders: {authprofile: {table: t}}", authprofile="p,snmp,,G,,,,hunter2,\n")
    with pytest.raises(rda.DatabaseError, match="invalid input syntax for type integer") as caught:
        sync()
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("kind", each_of("postgres", "mariadb"))
def test_sql_and_a_pipeline_as_extractors(kind, monkeypatch):
    monkeypatch.setenv("SOURCE", url := database(kind))
    ask(url, "CREATE TABLE t (id INT, title VARCHAR(9))")
    ask(url, "INSERT INTO t VALUES (1, 'a:b')")
    system(
        more="""  subscriber:
    url: ${SOURCE}
    sql: SELECT * FROM t WHERE title LIKE '%:b'
    steps: '@dm:rename-columns name = title'
  serviceprofile: {pipeline: p.rda}
  ttsystem: {rows: [{id: 007, name: no}]}"""
    )
    Path("systems/p.rda").write_text("@dm:empty --> @dm:addrow id = 1 & name = x")
    Inventory("rs").extract()
    found = [
        rows(rda.LoadFile(FOLDER / name / "import.jsonl.gz")) for name in ("subscriber", "serviceprofile", "ttsystem")
    ]
    assert found == [[{"id": "1", "name": "a:b"}], [{"id": "1", "name": "x"}], [{"id": "007", "name": "no"}]]
    monkeypatch.setenv("SOURCE", url.replace("@", ":hunter2@") + "x")
    assert "hunter2" not in (error := command("etl", "extract", "rs").stderr)
    assert ":***@" in error


@pytest.fixture
def api():
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            reply = json.dumps(self.server.answer(self.path, body and json.loads(body), self.headers)).encode()
            self.send_response_only(200)
            self.end_headers()
            self.wfile.write(reply)

        do_POST = do_GET

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    "paging", ["page: n, first_page: 0", "offset: n", "next: more.url", "next: more.token, cursor: n"]
)
def test_a_paged_api(api, paging):
    def answer(path, *_):
        n = int(path.partition("n=")[2] or 0)
        return {
            "items": [{"id": n, "name": "x"}] * (n < 3),
            "more": {"url": f"/?n={n + 1}", "token": n + 1} if n < 2 else None,
        }

    api.answer = answer
    system(more=f"  subscriber: {{api: {{url: '{api.url}', rows: items, {paging}}}}}")
    assert Inventory("rs").extract() == {"subscriber": (3, 0)}


def test_the_zabbix_example_on_a_mock_of_its_api(api, monkeypatch):
    hosts = [
        {
            "hostid": "10084",
            "host": "sw1",
            "status": "0",
            "interfaces": [
                {"ip": "10.0.0.1", "dns": "", "useip": "1", "main": "1", "type": "2"},
                {"ip": "", "dns": "sw1.test", "useip": "0", "main": "1", "type": "1"},
            ],
            "hostgroups": [{"groupid": "2"}],
        },
        {"hostid": "10085", "host": "sw2", "status": "1", "interfaces": [], "hostgroups": []},
    ]
    results = {"hostgroup.get": [{"groupid": "2", "name": "Switches"}], "host.get": hosts}
    refusal = {"error": {"code": -32602, "message": "Invalid params.", "data": "Not authorized."}}
    api.answer = lambda _, body, headers: (
        {"result": results[body["method"]]} if headers["Authorization"] == "Bearer t" else refusal
    )
    monkeypatch.setenv("ZABBIX_URL", api.url)
    monkeypatch.setenv("ZABBIX_TOKEN", "wrong")
    with pytest.raises(rda.FileError, match="Not authorized"):
        sync(ROOT / "systems/zabbix.py")
    monkeypatch.setenv("ZABBIX_TOKEN", "t")
    sync(ROOT / "systems/zabbix.py")
    assert ask("sqlite:///.rda/inventory.sqlite", "SELECT name, is_managed, address FROM managedobject") == [
        ("sw1", 1, "sw1.test"),
        ("sw2", 0, None),
    ]


def test_the_fias_example(monkeypatch):
    entries = [(2, "Город", 5, 1), (2, "Прежнее", 5, 0), (1, "Область", 1, 1), (3, "Улица", 8, 1)]
    objects = (
        f'<OBJECT OBJECTID="{a}" NAME="{b}" TYPENAME="т" LEVEL="{c}" ISACTUAL="{d}" ISACTIVE="{d}"/>'
        for a, b, c, d in entries
    )
    Path("AS_ADDR_OBJ_20260101_x.XML").write_text(f"<ADDRESSOBJECTS>{''.join(objects)}</ADDRESSOBJECTS>")
    items = (f'<ITEM OBJECTID="{n + 1}" PARENTOBJID="{n}" ISACTIVE="1"/>' for n in range(3))
    Path("AS_ADM_HIERARCHY_20260101_x.XML").write_text(f"<ITEMS>{''.join(items)}</ITEMS>")
    monkeypatch.setenv("FIAS_FOLDER", ".")
    sync(ROOT / "systems/fias.py")
    assert ask("sqlite:///.rda/inventory.sqlite", "SELECT id, name, parent FROM admdiv") == [
        (1, "Область", None),
        (2, "Город", 1),
    ]


def test_the_diff_bot():
    rows([{"k": 1, "a": 1, "b": "x"}, {"k": 2, "a": 2, "b": "y"}, {"k": 3, "a": 3, "b": "z"}], rda.Save("before"))
    found = rows(
        [{"k": 4, "a": 4, "b": "w"}, {"k": 2, "a": 2, "b": None}, {"k": 1, "a": 1, "b": "x"}],
        rda.Diff("before", ["k"]),
        batch_bytes=20,
    )
    assert [(row["k"], row["diff_status"], row["diff_columns"], row["diff_before"]) for row in found] == [
        (4, "added", None, None),
        (2, "changed", ["b"], '{"b":"y"}'),
        (3, "removed", None, None),
    ]
    with pytest.raises(rda.ColumnError, match="The input has rows with the same k"):
        rows([{"k": 1}] * 2, rda.Diff("before", ["k"]))


def test_header_is_true_or_false_in_any_usual_spelling():
    Path("in.csv").write_text("id,First,\nb,Second,\n")
    Path("RS.YAML").write_text("extractors:\n  administrativedomain: {file: in.csv, header: False}")
    assert Inventory("RS.YAML").extract() == {"administrativedomain": (2, 0)}
    Path("RS.YAML").write_text("extractors:\n  administrativedomain: {file: in.csv, header: no}")
    with pytest.raises(rda.RdaError, match="header must be true or false"):
        Inventory("RS.YAML")


def test_sqlite_is_not_left_to_round_a_decimal():
    class Price(BaseModel):
        amount: Decimal

    class Prices(BaseRemoteSystem):
        pass

    Prices.extractor(type("Rows", (BaseExtractor,), {"model": Price, "data": [["a", "12345678901234567890.01"]]}))
    with pytest.raises(rda.RdaError, match="amount has more digits"):
        sync(Prices("rs"))
