"""Bots that are about the run, and leave the rows as they are."""

import time
from collections.abc import Mapping
from typing import Annotated

import polars as pl
from pydantic import Field

from beam_rda.core.parameters import Text
from beam_rda.core.shapes import RowBot, TwoPassBot

_LISTEN_SECONDS = 0.1


class Passing(RowBot):
    may_start = True

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        return frame


class Sleep(Passing, TwoPassBot, name="dm:sleep"):
    """Wait, once all the rows have come, and then pass them on. In windows, each window waits."""

    example = "@dm:sleep  seconds = 0.01"

    seconds: Annotated[float, Field(ge=0, le=86_400)]
    """Up to a day."""

    def partial(self, frame: pl.DataFrame) -> bool:
        return self.batch.skipped

    def merge(self, partials: list[bool]) -> bool:
        return all(partials)

    def finish(self, merged: bool) -> bool:
        end = time.monotonic() + (0 if merged else self.seconds)
        while (left := end - time.monotonic()) > 0:
            with self.step.blamed():  # which gives up if the run has been stopped
                time.sleep(min(left, _LISTEN_SECONDS))
        return merged


class Gc(Passing, name="dm:gc"):
    """Do nothing: a batch's memory is freed as soon as the batch has been passed on."""

    example = "@dm:gc"


class SetTracingContext(Passing, name="dm:set-tracing-context"):
    """Label the job. The labels are this step's display data, which a runner's console shows. Rows pass on."""

    example = "@dm:set-tracing-context  team = 'billing'"

    pairs: Mapping[str, Text] = {}
    """`name = 'value'` pairs. They are stored with the job, so keep secrets out."""

    def display_data(self) -> dict[str, str]:
        return {name: str(value) for name, value in self.pairs.items()}
