"""Parquet tables in Apache Impala, loaded through HDFS."""

from beam_rda.hub.impala.lake import Impala

__all__ = ["Impala"]
