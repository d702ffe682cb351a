"""Telling rows that would leave a tiny file in every partition."""

import polars as pl


def is_scattered(partitions: pl.Series) -> bool:
    """Whether rows with these partitions are in no order, and so should be gathered before they are written."""
    return partitions.rle().len() > max(4, len(partitions) // 10) and partitions.n_unique() > 4
