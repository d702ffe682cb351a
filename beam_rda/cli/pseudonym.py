"""`pseudonym`."""

import sys
from typing import Annotated

import typer


def pseudonym(
    secret_env: Annotated[str, typer.Option(metavar="NAME", help="The environment variable that holds the key.")],
    value: Annotated[
        str | None, typer.Argument(help="If left out, each line of stdin, which keeps it out of the shell's history.")
    ] = None,
) -> None:
    """Give the pseudonym that dm:pseudonymize gives a value, to find one person's events."""
    import polars as pl

    from beam_rda.values.privacy import pseudonyms, secret_in

    values = sys.stdin.read().splitlines() if value is None else [value]
    print(*pseudonyms(pl.Series(values, dtype=pl.String), secret_in(secret_env)), sep="\n")
