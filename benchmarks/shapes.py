"""Inputs of unusual shapes, from the command line and from Python, beside DuckDB; and dicts in and out."""

import gzip
import shutil
import sys
from pathlib import Path

import polars as pl

from benchmarks.bots import OURS, THEIRS, ours
from benchmarks.eqr import records
from benchmarks.inputs import Dice, events
from benchmarks.measuring import SCRATCH, agree, fingerprint, python
from benchmarks.page import record

FOLDER = SCRATCH / "shapes"
ROWS = 2_000_000
FILTER = "*dm:filter status >= 500", "FROM t WHERE status >= 500"
CASES = {
    "1,000 columns": ("wide.parquet", "*dm:filter c1 >= 500", "FROM t WHERE c1 >= 500"),
    "Strings of 100 kB": (
        "long.parquet",
        "*dm:filter text contains 'took=7ms'",
        "FROM t WHERE contains(text, 'took=7ms')",
    ),
    "Text that is not ASCII": (
        "foreign.parquet",
        "@dm:grok column = text & pattern = '%{NOTSPACE:who} → %{NOTSPACE:place} ' & action = fail",
        r"SELECT *, unnest(regexp_extract(text, '(\S+) → (\S+) ', ['who', 'place'])) FROM t",
    ),
    "Nine rows in ten with one key": (
        "skewed.parquet",
        "@dm:dedup columns = ip",
        "FROM t WHERE id IN (SELECT min(id) FROM t GROUP BY ip)",
    ),
    "2,000 small CSV files": ("small/*.csv", *FILTER),
    "One gzip file of JSON Lines": ("one.jsonl.gz", *FILTER),
    "Nested JSON Lines": ("nested.jsonl", "*dm:filter risk.score >= 50", "FROM t WHERE risk.score >= 50"),
}


def make() -> None:
    if FOLDER.exists():
        return
    (FOLDER / "small").mkdir(parents=True)
    table, dice = pl.read_parquet(events(ROWS)).drop("time"), Dice(ROWS, 5)
    wide = Dice(ROWS // 20, 6)
    pl.DataFrame({f"c{n}": wide.number(1000) for n in range(1000)}).write_parquet(
        FOLDER / "wide.parquet", row_group_size=10_000
    )
    long = table.group_by(pl.col("id") // 2500).agg(text=pl.col("message").str.join(" "))
    pl.concat([long] * 5).write_parquet(FOLDER / "long.parquet", row_group_size=100)
    names = ["Åsa", "José", "Дмитрий", "美咲", "محمد", "Ζωή"]
    text = dice.text(
        "{}{} → {}/{} 完了 ✓", dice.choice(names), dice.number(999), dice.choice(names), dice.number(10**5)
    )
    table.select("id", text=text).write_parquet(FOLDER / "foreign.parquet")
    table.with_columns(ip=table["ip"].set(dice.number(10) > 0, "10.0.0.1")).write_parquet(FOLDER / "skewed.parquet")
    for at, piece in enumerate(table.head(200_000).iter_slices(100)):
        piece.write_csv(FOLDER / f"small/{at:04}.csv")
    with gzip.open(FOLDER / "one.jsonl.gz", "wb", 3) as file:
        file.write(table.write_ndjson().encode())
    nested = records(300_000).read_bytes().replace(b'"started":"', b'"started":"at ')  # or DuckDB would make it a time
    (FOLDER / "nested.jsonl").write_bytes(nested)


def with_duckdb(source: Path, query: str) -> str:
    steps = f"duckdb.sql({f'CREATE VIEW t AS FROM {str(source)!r}'!r})", f"rows = duckdb.sql({query!r})"
    return "; ".join(["import duckdb", *steps, f"rows.to_parquet('{THEIRS}', compression='zstd')"])


def dicts() -> None:
    """Half a million of them, through a filter and a mask."""
    start = (
        "import apache_beam as beam\n"
        "rows = [{'id': n, 'ip': f'10.0.{n % 250}.{n % 199}', 'status': 200 + n % 4 * 100} for n in range(500_000)]\n"
        "with beam.Pipeline('FnApiRunner') as p:\n"
        "    p | beam.Create([0]) | beam.FlatMap(lambda _: __import__('__main__').rows) | "
    )
    end = " | beam.Map(lambda row: row['id'] + row['ip'].count('*')) | beam.CombineGlobally(sum) | beam.Map(print)"
    bots = "rda.Filter('status >= 400') | rda.Mask('ip', 3) | rda.ToRows()"
    masked = "lambda r: r | {'ip': r['ip'][:3].ljust(len(r['ip']), '*')}"
    plain = f"beam.Filter(lambda r: r['status'] >= 400) | 'Mask' >> beam.Map({masked})"
    mine, other = python("-c", f"import beam_rda as rda\n{start}{bots}{end}"), python("-c", start + plain + end)
    agree(mine.output, other.output)
    record("shapes", "Dicts in and dicts out", mine, plain_Beam=other)


if __name__ == "__main__":
    make()
    for name in sys.argv[1:] or CASES:
        file, step, query = CASES[name]
        text = f"@files:loadfile filename = '{FOLDER / file}' --> {step}"
        mine, answer = ours(text), fingerprint(OURS)
        shutil.rmtree(OURS)
        call = f"import beam_rda as rda; rda.run({(SCRATCH / 'step.rda').read_text()!r})"
        from_python, other = python("-c", call), python("-c", with_duckdb(FOLDER / file, query))
        agree(answer, fingerprint(OURS), fingerprint(THEIRS))
        record("shapes", name, mine, DuckDB=other)
        record("shapes", f"{name}, from Python", from_python)
    dicts()
