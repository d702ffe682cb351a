"""Every bot, as a whole process from Parquet to Parquet, beside pandas and DuckDB."""

import argparse
import json
import os
import socket
import threading
from pathlib import Path

import dns.message
import polars as pl

import beam_rda as rda
import beam_rda.launch.known
from beam_rda.core import registry
from benchmarks import inputs
from benchmarks.bot_cases import CASES, NETWORKS, RULES
from benchmarks.measuring import ROOT, SCRATCH, Measure, agree, fingerprint, python, warm
from benchmarks.page import record

OURS, THEIRS, DATA = SCRATCH / "ours", SCRATCH / "theirs.parquet", SCRATCH / "data"
CITY_DB = ROOT.parent / "shared/data/maxmind/test-data/GeoLite2-City-Test.mmdb"


def prepare(rows: int) -> Path:
    source = inputs.events(rows)
    DATA.mkdir(exist_ok=True)
    pl.DataFrame([(f"web{at}", f"team{at % 7}") for at in range(300)], ["host", "team"], orient="row").write_csv(
        DATA / "hosts.csv"
    )
    pl.DataFrame(NETWORKS, ["cidr", "site"], orient="row").write_csv(DATA / "sites.csv")
    pl.DataFrame(
        {"rule": [f"status = {s} and host = '{h}' and bytes > {b}" for s, h, b in RULES], "level": range(len(RULES))}
    ).write_csv(DATA / "rules.csv")
    (DATA / "limits.csv").write_text("columns,min,max,regex\nstatus,100,599,\nhost,,,web\\d+\n")
    properties = {
        "status": {"type": "integer", "maximum": 599},
        "host": {"pattern": "^web"},
        "user": {"type": "string"},
    }
    (DATA / "schema.json").write_text(json.dumps({"required": ["id", "ip"], "properties": properties}))
    os.environ.update(RDA_SECRET="key", RDA_CITY_DB=str(CITY_DB), RDA_WORKSPACE=str(SCRATCH / f"workspace-{rows}"))
    if not Path(f"{source}.csv").exists():
        rda.run(rda.LoadFile(source), rda.Save("events"), rda.Save("events2"))
        pl.read_parquet(source).write_csv(f"{source}.csv")
    return source


def name_server() -> str:
    """On loopback. It knows no names."""
    server = socket.socket(type=socket.SOCK_DGRAM)
    server.bind(("127.0.0.1", 0))

    def serve() -> None:
        while query := server.recvfrom(512):
            server.sendto(dns.message.make_response(dns.message.from_wire(query[0])).to_wire(), query[1])

    threading.Thread(target=serve, daemon=True).start()
    return f"127.0.0.1:{server.getsockname()[1]}"


def ours(text: str, **params: object) -> Measure:
    (SCRATCH / "step.rda").write_text(f"{text} --> @files:savefile filename = '{OURS}/'")
    return python(
        "-m", "beam_rda", "run", SCRATCH / "step.rda", *(f"-p{name}={value}" for name, value in params.items())
    )


def time_bot(name: str, source: Path, nameserver: str, peers: list[str]) -> tuple[Measure, dict[str, Measure]]:
    case = CASES[name]
    text = case.step if registry.find(name).is_source else f"@files:loadfile filename = '$input' --> {case.step}"
    mine, others = ours(text, input=source, data=DATA, city_db=CITY_DB, nameserver=nameserver), {}
    codes = {peer: code for peer, code in {"DuckDB": case.sql, "pandas": case.pandas}.items() if code is not None}
    for peer in [peer for peer in codes if peer in peers] or list(codes)[:1]:
        others[peer] = python("-m", "benchmarks.bot_peers", peer.lower(), name, source, THEIRS, DATA)
        agree(*((name, *fingerprint(each)[: -1 if case.random else None]) for each in (OURS, THEIRS)))
    return mine, others


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bots", nargs="*", help="by default all")
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--pandas", action="store_true", help="also where DuckDB, which is faster, can do the same")
    given, nameserver = parser.parse_args(), name_server()
    plain = (bot for bot in registry.every() if bot.__module__.split(".")[1] in ("bots", "files"))
    agree(sorted(CASES), sorted(bot.text_name for bot in plain))  # the others have benchmarks of their own
    for name in given.bots or CASES:
        is_slow = CASES[name].pandas is None and CASES[name].sql is None
        source = prepare(min(10_000, given.rows) if is_slow else given.rows)
        warm(Path(f"{source}.csv") if name == "files:loadfile" else source)
        mine, others = time_bot(name, source, nameserver, ["DuckDB", *["pandas"] * given.pandas])
        record("waiting bots" if is_slow else "bots", f"`{name}`", mine, **others)


if __name__ == "__main__":
    main()
