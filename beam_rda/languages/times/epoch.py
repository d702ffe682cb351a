"""Times as counts of microseconds since 1970."""

import datetime as dt

EPOCH = dt.datetime.fromtimestamp(0, dt.UTC)


def micros(time: dt.datetime) -> int:
    return (time - EPOCH) // dt.timedelta.resolution


def moment(count: int) -> dt.datetime:
    return EPOCH + count * dt.timedelta.resolution
