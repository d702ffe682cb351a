"""Running an EQR ruleset, whose rules may change while it is followed."""

import datetime as dt
import logging
import re
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import polars as pl

from beam_rda.eqr.delivering import Deliver
from beam_rda.eqr.rulesets import Ruleset
from beam_rda.errors import RdaError, import_extra
from beam_rda.launch import showing
from beam_rda.launch.following import run_all
from beam_rda.launch.plan import Plan
from beam_rda.launch.running import Launch, Result
from beam_rda.streams.connecting import connect
from beam_rda.streams.reading import ReadStream, StreamPosition

_RELOAD_SECONDS = 2
_BATCH_BYTES = 24 << 20
"""Each rule costs a few operations for each batch, however small."""
_COUNTS = ("matched", "sent", "failed")
_RULE = "2 Deliver: "


class RulesetRun:
    def __init__(self, load: Callable[[], Ruleset], rejects: str | None = None, metrics: bool = False) -> None:
        self.load, self.rejects, self.metrics = load, rejects, _Metrics() if metrics else None
        self.ruleset, self.loaded, self.complaint = load(), time.monotonic(), ""
        self.total = Result({})

    def go(self, options: Sequence[str]) -> Result:
        """Records wait in their source until the most impatient destination wants them."""
        try:
            run_all(self._plan, [f"--rda_batch_bytes={_BATCH_BYTES}", *options], self._turn, self.total)
        finally:
            if self.metrics:
                self.metrics.provider.shutdown()
        return self.total

    def _plan(self) -> Plan:
        if time.monotonic() - self.loaded > _RELOAD_SECONDS:
            self._reload()
        source = self.ruleset.source.copy()
        if isinstance(source, ReadStream) and self._patience >= 1:
            source.window = dt.timedelta(seconds=round(self._patience))
        return Plan.of(source, Deliver(self.ruleset))

    @property
    def _patience(self) -> float:
        return min((each.flush_seconds for each in self.ruleset.destinations.values()), default=0)

    def _reload(self) -> None:
        log, self.loaded = logging.getLogger(__name__), time.monotonic()
        try:
            new = self.load()
        except RdaError as error:
            if str(error) != self.complaint:
                log.warning("The rules have changed and are wrong, so the old ones go on.\n%s", error)
            self.complaint = str(error)
            return
        if new.texts != self.ruleset.texts:
            log.warning("The rules have changed, and the new ones apply from now on.")
        self.ruleset, self.complaint = new, ""

    def _turn(self, launch: Launch) -> Result:
        run = launch.run
        run.name = f"eqr {self.ruleset.name}"
        if not any(flag.startswith("--rda_every") for flag in launch.options):
            run.every = max(run.every, self._patience)
        self.rejects = (
            self.rejects or f"{run.workspace}/eqr/{re.sub(r'[^A-Za-z0-9_-]', '_', self.ruleset.name)}/rejects/"
        )
        result = launch.go(self.rejects)
        if self.metrics:
            self.metrics.record(self.ruleset.name, result, launch.positions)
        return result

    @property
    def by_rule(self) -> dict[str, dict[str, int]]:
        return _by_rule(self.total)

    def report(self) -> None:
        counts, rows = self.total.counts, [(rule, *numbers.values()) for rule, numbers in self.by_rule.items()]
        read = sum(step.get("added", 0) for step in counts.values())
        rejected = sum(step.get("rejected", 0) for step in counts.values())
        ending = f"Records read: {read:,}." + f" Rejected: {rejected:,}, in {self.rejects}" * bool(rejected)
        print(*showing.table([pl.DataFrame(rows, ["rule", *_COUNTS], orient="row")]), ending, sep="\n", file=sys.stderr)


def _by_rule(result: Result) -> dict[str, dict[str, int]]:
    steps = {label.removeprefix(_RULE): step for label, step in result.counts.items() if label.startswith(_RULE)}
    return {rule: {name: step.get(name, 0) for name in _COUNTS} for rule, step in steps.items()}


class _Metrics:
    """OTLP over HTTP, set up by OpenTelemetry's own environment variables."""

    def __init__(self) -> None:
        sdk, export = (import_extra(f"opentelemetry.sdk.metrics{part}", "otel") for part in ("", ".export"))
        exporter = import_extra("opentelemetry.exporter.otlp.proto.http.metric_exporter", "otel").OTLPMetricExporter()
        self.provider = sdk.MeterProvider([export.PeriodicExportingMetricReader(exporter)])
        meter = self.provider.get_meter("beam_rda.eqr")
        self.counters = {name: meter.create_counter(f"eqr.{name}", "{record}") for name in _COUNTS}
        self.lag = meter.create_gauge("eqr.lag", "{record}")

    def record(self, ruleset: str, result: Result, positions: list[Any]) -> None:
        for rule, numbers in _by_rule(result).items():
            for name, counter in self.counters.items():
                counter.add(numbers[name], {"ruleset": ruleset, "rule": rule})
        for position in positions:
            if isinstance(position, StreamPosition) and position.group:
                self.lag.set(connect(position.broker).lag(position.stream, position.group), {"ruleset": ruleset})
