"""Telling rows that would leave a tiny file in every partition."""

import apache_beam as beam

from beam_rda.core.batch import Batch
from beam_rda.core.run import Rows


def ready_and_scattered(rows: Rows, column: str) -> tuple[Rows, Rows]:
    """The batches whose partitions come in runs, and those that should be gathered before they are written."""

    def is_scattered(batch: Batch, wanted: bool) -> bool:
        partitions = batch.frame[column].drop_nulls()
        return (partitions.rle().len() > max(4, len(partitions) // 10) and partitions.n_unique() > 4) == wanted

    ready, scattered = (rows.batches | f"Scattered {flag}" >> beam.Filter(is_scattered, flag) for flag in (False, True))
    return rows.but(ready), rows.but(scattered)
