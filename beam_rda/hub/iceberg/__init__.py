"""Tables in Apache Iceberg, through pyiceberg."""

from beam_rda.hub.iceberg.lake import Iceberg

__all__ = ["Iceberg"]
