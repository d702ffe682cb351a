"""One bot's case in pandas or DuckDB, from Parquet to Parquet: `python -m benchmarks.bot_peers PEER BOT INPUT
OUTPUT DATA`."""

import sys

from benchmarks.bot_cases import CASES, NETWORKS, RULES

peer, bot, source, target, data = sys.argv[1:]
if peer == "duckdb":
    import duckdb

    query = CASES[bot].sql.replace("$data", data).replace("$input", source)
    duckdb.sql(f"CREATE VIEW t AS FROM '{source}'; COPY ({query}) TO '{target}' (COMPRESSION zstd)")
else:
    import pandas as pd

    names = {name: __import__(name) for name in ("hashlib", "hmac", "ipaddress", "json", "os", "re")}
    names |= {
        "pd": pd,
        "np": __import__("numpy"),
        "NETWORKS": NETWORKS,
        "RULES": RULES,
        "source": source,
        "target": target,
        "data": data,
    }
    names["df"] = None if bot == "files:loadfile" else pd.read_parquet(source)
    exec(CASES[bot].pandas, names)
    names["df"].to_parquet(target, compression="zstd", index=False)
