"""Which partitions of a table have expired."""

import datetime as dt
import re

from beam_rda.errors import ParameterError, TextError
from beam_rda.hub.lake import UNITS, Lake, Partition
from beam_rda.languages import times


def cutoff(before: str | None, keep: str | None, now: dt.datetime) -> dt.datetime:
    """A bare number would be taken for seconds since 1970, and a signed age could lie in the future."""
    if keep is None:
        return times.parse_moment(before or "", now)
    if not re.fullmatch(r"(\s*[\d.]+\s*[a-zA-Z]+)+\s*", keep):
        raise TextError(f"{keep!r} is not an age. Write one such as 36h, 90d or 6 months.", 0, len(keep))
    return times.parse_moment(f"-{keep.strip()}", now)


def require_time(lake: Lake, table: str) -> None:
    layout = lake.existing(table)
    if not any(part.by in UNITS or part == (layout.time, "identity") for part in layout.parts):
        raise ParameterError(f"{table} is not partitioned by time, so no partition of it lies before a time.")


def expired(lake: Lake, table: str, before: dt.datetime) -> list[Partition]:
    require_time(lake, table)
    return [each for each in lake.partitions(table) if each.end and each.end <= before]
