"""Generated inputs, kept in the scratch folder between runs."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.measuring import SCRATCH

_WORDS = "shop cart tea kettle search blog static img api v2 users orders help about news feed login admin".split()  # noqa: SIM905
_AGENTS = [
    "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/",
    "Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_7) AppleWebKit/605.1.15 (KHTML, like Gecko) Safari/",
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64; rv:128.0) Gecko/20100101 Firefox/",
    "curl/8.",
]


class Dice:
    def __init__(self, count: int, seed: int) -> None:
        self.count, self.random = count, np.random.default_rng(seed)

    def number(self, below: int) -> pl.Series:
        return pl.Series(self.random.integers(0, below, self.count))

    def choice(self, values: Sequence[object]) -> pl.Series:
        return pl.Series(values).gather(self.number(len(values)))

    def text(self, template: str, *parts: pl.Series | pl.Expr) -> pl.Series:
        return pl.select(pl.format(template, *parts)).to_series()

    def address(self) -> pl.Series:
        return self.text(
            "{}.{}.{}", self.choice(["10.20", "10.7", "198.18", "83.149", "66.249"]), self.number(256), self.number(256)
        )

    def times(self, first: int) -> pl.Series:
        """Twenty lines to the second, a little out of order."""
        seconds = (pl.int_range(first, first + self.count, eager=True) // 20) + self.number(5) + 1_772_323_200
        return (seconds * 1000).cast(pl.Datetime("ms"))


def access_lines(count: int, first: int = 0) -> pl.Series:
    """One line in a hundred repeats the one before it, and one in a thousand is cut short."""
    dice = Dice(count, first)
    lines = dice.text(
        '{} - {} [{} +0000] "{} /{}/{}/{} HTTP/1.1" {} {} "{}" "{}{}"',
        dice.address(),
        dice.choice(["-"] * 9 + ["ana"]),
        dice.times(first).dt.to_string("%d/%b/%Y:%H:%M:%S"),
        dice.choice(["GET"] * 17 + ["POST", "POST", "HEAD"]),
        dice.choice(_WORDS),
        dice.choice(_WORDS),
        dice.number(10**6),
        dice.choice([200] * 12 + [304, 304, 301, 404, 500, 418]),
        dice.number(10**5).cast(pl.String).set(dice.number(10) == 0, "-"),
        dice.choice(["-", *(f"https://www.example.com/{word}/index.html" for word in _WORDS)]),
        dice.choice(_AGENTS),
        dice.number(140),
    )
    lines = lines.str.head(70).zip_with(dice.number(1000) == 0, lines)
    return lines.shift(1).fill_null(lines).zip_with(dice.number(100) == 0, lines)


def access_log(count: int) -> Path:
    path = SCRATCH / f"access-{count}.log"
    if not path.exists():
        SCRATCH.mkdir(exist_ok=True)
        with path.with_suffix(".part").open("wb") as file:
            for first in range(0, count, 500_000):
                access_lines(min(500_000, count - first), first).to_frame().write_csv(
                    file, include_header=False, quote_style="never"
                )
        path.with_suffix(".part").rename(path)
    return path


def syslog_lines(count: int) -> pl.Series:
    dice = Dice(count, 1)
    return dice.text(
        "{} {}-{}.example.net {}[{}]: session {} for user {} from {}",
        dice.times(0).dt.to_string("%b %e %H:%M:%S"),
        dice.choice(_WORDS),
        dice.number(99),
        dice.choice(["sshd", "CRON", "postfix/smtpd"]),
        dice.number(60_000),
        dice.choice(["opened", "closed"]),
        dice.choice(_WORDS),
        dice.address(),
    )


def app_lines(count: int) -> pl.Series:
    dice = Dice(count, 2)
    return dice.text(
        "{} {} [{}] order={} client={} took {}.{}ms",
        dice.times(0).dt.to_string("%Y-%m-%dT%H:%M:%SZ"),
        dice.choice(["INFO", "WARN", "ERROR"]),
        dice.choice(_WORDS),
        dice.number(10**7),
        dice.address(),
        dice.number(900),
        dice.number(10),
    )


def events(count: int, first: int = 0) -> Path:
    """A table like the catalogue's sample."""
    path = SCRATCH / (f"more-events-{count}-{first:010}.parquet" if first else f"events-{count}.parquet")
    if not path.exists():
        SCRATCH.mkdir(exist_ok=True)
        dice = Dice(count, first + 3)
        columns = {
            "id": pl.int_range(first, first + count, eager=True),
            "time": dice.times(first).dt.to_string("%Y-%m-%d %H:%M:%S"),
            "host": dice.text("web{}", dice.number(500)),
            "ip": dice.address(),
            "user": dice.text("{}{}", dice.choice(_WORDS), dice.number(5000)).set(dice.number(10) == 0, None),
            "status": dice.choice([200] * 6 + [304, 404, 500, 503]),
            "bytes": dice.number(10**5),
            "message": dice.text(
                "verb={} path=/{}/{} took={}ms",
                dice.choice(["GET", "POST"]),
                dice.choice(_WORDS),
                dice.number(10**5),
                dice.number(999),
            ),
            "details": dice.text('{{"retries": {}, "zone": "{}"}}', dice.number(4), dice.choice(["a", "b"])),
        }
        pl.DataFrame(columns).write_parquet(path, row_group_size=125_000)
    return path


def log_events(count: int) -> Path:
    """The access log as a shipper would pass it on: JSON Lines, with a field for each part of a line."""
    path = SCRATCH / f"events-{count}.jsonl"
    if not path.exists():
        SCRATCH.mkdir(exist_ok=True)
        with path.with_suffix(".part").open("wb") as file:
            for first in range(0, count, 500_000):
                lines = access_lines(min(500_000, count - first), first)
                parts = lines.str.split(" ").list.first().alias("clientip")
                time = lines.str.slice(lines.str.find("[", literal=True) + 1, 26).str.to_datetime(
                    "%d/%b/%Y:%H:%M:%S %z"
                )
                quoted = lines.str.split('"').list.to_struct(
                    fields=["_", "request", "result", "referrer", "__", "agent"]
                )
                numbers = quoted.struct["result"].str.strip_chars().str.split(" ")
                pl.DataFrame(
                    {
                        "time": time.dt.strftime("%Y-%m-%dT%H:%M:%SZ"),
                        "clientip": parts,
                        "status": numbers.list.first().cast(pl.Int64, strict=False),
                        "bytes": numbers.list.last().cast(pl.Int64, strict=False),
                        **{name: quoted.struct[name] for name in ("request", "referrer", "agent")},
                    }
                ).write_ndjson(file)
        path.with_suffix(".part").rename(path)
    return path
