"""Beam options for a launch: checked for misspellings, and local by default."""

import argparse
import inspect
import logging
import os
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, ClassVar
from weakref import WeakKeyDictionary

import apache_beam as beam
from apache_beam.options.pipeline_options import DirectOptions, PipelineOptions, StandardOptions, TypeOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.transforms import core, userstate

from beam_rda.core.bot import _Work
from beam_rda.errors import ParameterError, suggest

_LOCAL_RUNNERS = (None, "direct", "directrunner", "fnapirunner")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Options(PipelineOptions):
    """Beam asks for a view several times for each transform, and would build an argument parser every time."""

    _views: ClassVar[WeakKeyDictionary[PipelineOptions, dict[type, Any]]] = WeakKeyDictionary()

    def view_as(self, cls: type) -> Any:
        views = self._views.setdefault(self, {})
        return views.get(cls) or views.setdefault(cls, super().view_as(cls))


@cache
def _spare_inspections() -> None:
    """Beam inspects every method of every DoFn eight times, which is a third of the time of a long, small job."""
    inspected, known = core.get_function_args_defaults, WeakKeyDictionary[Any, Any]()

    def remembered(function: Any) -> Any:
        if not (inspect.ismethod(function) and inspect.isfunction(function.__func__)):
            return inspected(function)
        if function.__func__ not in known:
            known[function.__func__] = inspected(function)
        return tuple(map(list, known[function.__func__]))

    def state_of(dofn: Any, searched: Any = userstate.get_dofn_specs) -> Any:
        """These two have only `process`, which would ask for state or a timer by a default value."""
        is_plain = type(dofn) in (core.CallableWrapperDoFn, _Work) and not any(
            isinstance(default, beam.DoFn.StateParam | beam.DoFn.TimerParam)
            for default in core.get_function_arguments(dofn, "process")[1]
        )
        return (set(), set()) if is_plain else searched(dofn)

    core.get_function_args_defaults, userstate.get_dofn_specs = remembered, state_of


def make_pipeline(flags: Sequence[str]) -> beam.Pipeline:
    """`DirectRunner` would download Prism, so it, like no runner at all, means threads in this process."""
    if any(flag.startswith("--checkpointing_interval") for flag in flags):
        flags = ["--shutdown_sources_after_idle_ms=0", *flags]  # or else Flink never gets past a graph's start
    _spare_inspections()
    options = Options(list(flags))
    runner = options.view_as(StandardOptions).runner
    if (runner and runner.lower()) not in _LOCAL_RUNNERS:
        options.view_as(StandardOptions).streaming |= "--rda_follow" in flags
        try:  # a job server has options of its own, and so only it can tell a misspelt one
            return beam.Pipeline(options=options)
        except (ValueError, ImportError) as error:
            raise ParameterError(str(error)) from None
    if flags:
        _check(tuple(flags))
    if not any(flag.startswith("--direct_num_workers") for flag in flags):
        options.view_as(DirectOptions).direct_num_workers = cores()
    options.view_as(TypeOptions).pipeline_type_check = False
    logging.getLogger(FnApiRunner.__module__).addFilter(_not_about_threads)
    logging.getLogger("apache_beam.runners.common").addFilter(_not_an_error)
    return beam.Pipeline(FnApiRunner(), options)


def _not_an_error(record: logging.LogRecord) -> bool:
    """A worker's error is raised to the caller, and need not be logged too."""
    return record.levelno < logging.ERROR


def _not_about_threads(record: logging.LogRecord) -> bool:
    """Beam warns that `in_memory` is not parallel, but its threads are, once they leave the GIL."""
    return "direct_num_workers" not in str(record.msg)


@lru_cache
def _check(flags: tuple[str, ...]) -> None:
    parser = argparse.ArgumentParser(
        allow_abbrev=False, exit_on_error=False, add_help=False, conflict_handler="resolve"
    )
    for group in PipelineOptions.__subclasses__():
        if "_add_argparse_args" in vars(group):
            group._add_argparse_args(_Lenient(parser))
    try:
        unknown = parser.parse_known_args(flags)[1]
    except argparse.ArgumentError as error:
        raise ParameterError(f"{str(error).capitalize()}.") from None
    if unknown:
        name = unknown[0].partition("=")[0]
        known = [*parser._option_string_actions, "--print", "--rejects", "--workspace", "--param", "--traceback"]
        known += ["--follow", "--streams", "--opensearch"]
        raise ParameterError(f"There is no option {name}.{suggest(name, known, listing=False)}")


class _Lenient:
    """Takes the options that a template would fill in later as ordinary ones."""

    def __init__(self, parser: argparse.ArgumentParser) -> None:
        self.add_argument = self.add_value_provider_argument = parser.add_argument
        self.add_mutually_exclusive_group = lambda **_: parser
