"""A million records that refer to their parents, of which 1% then change. Start postgres first."""

import argparse
import os
import re
import secrets
import shutil

import psycopg
from services import address

from benchmarks.measuring import SCRATCH, agree, python
from benchmarks.page import record

FOLDER = SCRATCH / "inventory"
MODEL = FOLDER / "import/big/administrativedomain"


def main(count: int) -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(parents=True)
    (FOLDER / "big.yaml").write_text("extractors: {administrativedomain: {file: rows.csv}}")
    server, name = f"postgresql://tester@{address('postgres')}", f"d{secrets.token_hex(4)}"
    psycopg.connect(f"{server}/postgres", autocommit=True).execute(f"CREATE DATABASE {name}")
    os.environ["RUNTIME__DLTHUB_TELEMETRY"], url = "false", f"{server}/{name}"

    def ours(*words: str):
        return python("-m", "beam_rda", "etl", *words, f"--target={url}", f"--workspace={FOLDER}", FOLDER / "big.yaml")

    def extract(edition: int) -> None:
        rows = (
            f"d{n},Domain {n + edition * (n % 100 == 0)},{f'd{n // 50}' * (n > 0)},pool{n % 9}\n" for n in range(count)
        )
        (FOLDER / "rows.csv").write_text("id,name,parent,default_pool\n" + "".join(rows))
        record("inventory", "Inventory: extract from CSV", ours("extract"))

    extract(0)
    mine = ours("load")
    other = python(
        "benchmarks/inventory_peers.py", "dlt", MODEL / "import.jsonl.gz", url.replace("@", ":x@"), FOLDER / "dlt"
    )
    sums = "SELECT count(*), sum(hashtext({} || name)) FROM {}"
    with psycopg.connect(url) as database:
        agree(
            *(
                database.execute(sums.format(*side)).fetchall()
                for side in (("remote_id", "administrativedomain"), ("id", "peer.domains"))
            )
        )
    record("inventory", "Inventory: first load", mine, dlt=other)
    extract(1)
    mine = ours("load", "--dry-run")
    other = python(
        "benchmarks/inventory_peers.py", "dicts", MODEL / "import.jsonl.gz", next((MODEL / "archive").iterdir())
    )
    agree(["0", *re.findall(r"\d+", mine.output)], other.output.split())
    record("inventory", "Inventory: check and diff", mine, Pydantic_and_dicts=other)
    record("inventory", "Inventory: check, diff and second load", ours("load"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=1_000_000)
    main(parser.parse_args().records)
