"""Bots that show whether rows were changed, added or lost between two places."""

from typing import Annotated, Literal

import polars as pl

from beam_rda.bots.masking import SecretName
from beam_rda.core.parameters import Column, Columns, lower
from beam_rda.core.run import Rows, Run
from beam_rda.core.shapes import CheckBot, RowBot, TwoPassBot
from beam_rda.values import checksums, hidden
from beam_rda.values.columns import get, visible
from beam_rda.values.privacy import secret_in
from beam_rda.values.text import text_of


class Checksum(TwoPassBot):
    columns: Columns | None = None
    """By default all but the checksums."""
    checksum_type: Annotated[Literal["rows-only", "rows-and-dataset"], lower] = "rows-only"
    """The dataset form also reveals added, dropped and repeated rows."""
    row_checksum_column: Column = "rda_row_checksum"
    dataset_checksum_column: Column = "rda_dataset_checksum"
    secret_env: SecretName | None = None
    """The name of an environment variable with a key. Only a keyed checksum resists deliberate tampering."""

    @property
    def secret(self) -> str | None:
        return self.secret_env and secret_in(self.secret_env)

    def look(self, run: Run) -> None:
        if run.in_process and self.secret_env:
            secret_in(self.secret_env)

    def build(self, rows: Rows) -> Rows:
        return RowBot.build(self, rows) if self.checksum_type == "rows-only" else super().build(rows)

    def of_rows(self, frame: pl.DataFrame) -> pl.Series:
        ours = (self.row_checksum_column, self.dataset_checksum_column, "meta_verify_checksum_message")
        return checksums.row_checksums(
            frame, self.columns or [name for name in visible(frame) if name not in ours], self.secret
        )

    def merge(self, partials: list[tuple[int, int]]) -> tuple[int, int]:
        return sum(rows for rows, _ in partials), sum(total for _, total in partials)

    def finish(self, merged: tuple[int, int]) -> str:
        return checksums.dataset_checksum(*merged, self.secret)


class AddChecksum(Checksum, name="dm:add-checksum"):
    """Add a SHA-256 of each row's names and values, whatever their order. It survives Parquet and JSON Lines."""

    example = "*dm:filter  * GET host, status\n--> @dm:add-checksum"

    def partial(self, frame: pl.DataFrame) -> tuple[int, int]:
        return frame.height, checksums.total(self.of_rows(frame))

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        frame = frame.with_columns(self.of_rows(frame).alias(self.row_checksum_column))
        return frame.with_columns(pl.lit(self.side).alias(self.dataset_checksum_column)) if self.side else frame


class VerifyChecksum(Checksum, CheckBot, name="dm:verify-checksum"):
    """Check the checksums that `dm:add-checksum` added, given the same parameters."""

    example = """*dm:filter  * GET host, status
--> @dm:add-checksum
--> @dm:eval  status = "200 if status == 404 else status"
--> @dm:verify-checksum  action = 'tag'"""

    def partial(self, frame: pl.DataFrame) -> tuple[int, int]:
        return frame.height, checksums.total(text_of(get(frame, self.row_checksum_column)))

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        stored = text_of(get(frame, self.row_checksum_column))
        frame = hidden.flag(frame, stored.is_null(), None, "the row has no checksum")
        frame = hidden.flag(frame, stored != self.of_rows(frame), None, "the row does not match its checksum")
        if not self.side:
            return frame
        differs = text_of(get(frame, self.dataset_checksum_column)).ne_missing(self.side)
        return hidden.flag(
            frame, differs, None, "the dataset does not match its checksum: rows were added, dropped or repeated"
        )
