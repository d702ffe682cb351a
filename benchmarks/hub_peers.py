"""dlt loading the same file into Iceberg, by its fast path: Arrow tables, which it does not normalise."""

import os
import sys
from collections.abc import Iterator

os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"

import dlt
import pyarrow as pa
import pyarrow.json
import pyarrow.parquet
from dlt.destinations.adapters import iceberg_adapter, iceberg_partition


@dlt.resource(table_format="iceberg")
def web(source: str) -> Iterator[pa.RecordBatch]:
    if source.endswith(".parquet"):
        yield from pyarrow.parquet.ParquetFile(source).iter_batches(1 << 18)
        return
    times = pyarrow.json.ParseOptions(explicit_schema=pa.schema({"time": pa.timestamp("us", "UTC")}))
    yield from pyarrow.json.open_json(source, pyarrow.json.ReadOptions(block_size=1 << 24), times)


if __name__ == "__main__":
    source, folder = sys.argv[1:]
    pipeline = dlt.pipeline("hub", f"{folder}/work", destination=dlt.destinations.filesystem(f"{folder}/lake"))
    pipeline.run(iceberg_adapter(web(source), partition=[iceberg_partition.day("time")]))
