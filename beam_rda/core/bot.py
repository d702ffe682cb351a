"""The base of every bot: its declaration, and its place in a Beam graph."""

import copy
import inspect
import sys
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, Self

import apache_beam as beam
import polars as pl
from apache_beam.internal.cloudpickle import cloudpickle
from apache_beam.options.pipeline_options import WorkerOptions

from beam_rda.core import barrier, intake, parameters, registry, signatures
from beam_rda.core.batch import Batch
from beam_rda.core.run import Rows, Run
from beam_rda.core.step import REJECTS, Step
from beam_rda.errors import MissingColumnError, ParameterError, TextError, suggest
from beam_rda.values import hidden

HINTS = ("_max_procs", "cache", "cache_refresh_seconds")
"""Parameters that every bot accepts and none needs."""

REQUIRED: Any = inspect.Parameter.empty

_ONCE_APPLIED = ("published", "position")
"""What applying a bot leaves on it, for the rest of the graph."""


class Bot(beam.PTransform):
    """A bot's annotated attributes are its parameters, and the string below each is its documentation.

    One named `pairs` takes every `column = value` pair that is not another parameter.
    """

    text_name: ClassVar[str] = ""
    prefixes: ClassVar[str] = "@"
    """What may stand before the name in pipeline text. With `*` or `#`, the step's query is the parameter `query`."""
    example: ClassVar[str] = ""
    """Steps of pipeline text that show the bot at work on the catalogue's sample."""
    declared: ClassVar[dict[str, tuple[Any, Any]]] = {}
    """Each parameter's kind and default."""
    types_vary = False
    """The output's columns or types depend on the values, so they are settled over the whole input."""
    masks: ClassVar[bool] = False
    is_source: ClassVar[bool] = False
    is_sink: ClassVar[bool] = False
    may_start: ClassVar[bool] = False
    """It needs no rows, and passes on any that it gets."""
    extra: ClassVar[str | None] = None
    """The optional dependency that workers need."""

    step: Step
    """Set once the bot is applied."""
    batch: Batch
    """On a worker, the batch in hand."""
    _originals: Sequence["Bot"] = ()

    def __init_subclass__(cls, name: str = "") -> None:
        """Values without names go to the required parameters first, and then to the class's own."""
        bases: list[dict[str, Any]] = [
            inspect.get_annotations(base, eval_str=True)
            for base in cls.__mro__
            if issubclass(base, Bot) and base is not Bot
        ]
        kinds = {
            field: kind
            for own in reversed(bases)
            for field, kind in own.items()
            if ClassVar not in (kind, typing.get_origin(kind))
        }
        required = [field for field in kinds if not hasattr(cls, field)]
        order = [*required, *(field for own in bases for field in own if field in kinds)]
        cls.declared = {field: (kinds[field], getattr(cls, field, REQUIRED)) for field in order}
        cls.__signature__ = signatures.signature(cls.declared)
        if name:
            cls.text_name = name
            registry.register(cls, name)

    def __init__(self, *arguments: Any, **given: Any) -> None:
        super().__init__()
        if len(arguments) > len(self.declared) or set(given) & set(list(self.declared)[: len(arguments)]):
            raise ParameterError(f"{type(self).__name__} was given too many values without names.")
        values, problems = self.read(dict(zip(self.declared, arguments, strict=False)) | given)
        if problems:
            raise problems[0]
        self.__dict__.update(values)
        self._diverts = False
        self.check()

    @classmethod
    def read(cls, given: Mapping[str, Any]) -> tuple[dict[str, Any], list[ParameterError]]:
        """The value of each parameter, and all that is wrong with them one by one."""
        title, problems = cls.text_name or cls.__name__, []
        values = {name: default for name, (_, default) in cls.declared.items()}
        given = {f"{name}_" if f"{name}_" in cls.declared else name: value for name, value in given.items()}
        extra = {name: value for name, value in given.items() if name not in cls.declared}
        if "pairs" in cls.declared:
            extra.pop(HINTS[0], None)
            given, extra = {**given, "pairs": {**given.get("pairs", {}), **extra}}, {}
        for name in (name for name in extra if name not in HINTS):
            advice = suggest(name, (known.rstrip("_") for known in cls.declared))
            problems.append(ParameterError(f"{title} has no parameter {name!r}.{advice}", name))
        for name, (kind, default) in cls.declared.items():
            try:
                if name in given and not (given[name] is None and default is None):
                    values[name] = parameters.validate(name.rstrip("_"), kind, given[name])
                elif default is REQUIRED and not any(f"mean {name!r}" in str(problem) for problem in problems):
                    raise ParameterError(f"{title} needs the parameter {name.rstrip('_')!r}.")
            except ParameterError as problem:
                problems.append(problem)
        return values, problems

    def check(self) -> None:
        """Raise ParameterError if the parameters do not go together."""

    def paired(self, first: str, second: str) -> None:
        """Check two lists whose items pair by position."""
        ours, theirs = getattr(self, first), getattr(self, second)
        if theirs is not None and len(theirs) != len(ours or []):
            raise ParameterError(f"{second} must name as many columns as {first.rstrip('_')}.", second)

    def look(self, run: Run) -> None:
        """Find the files that the parameters name, and raise if they do not suit. `check FILE` calls this too."""

    def build(self, rows: Rows) -> Rows:
        raise NotImplementedError

    def copy(self) -> Self:
        return copy.copy(self)

    def with_exception_handling(self) -> Self:
        """A bot like this one that gives `(good, rejects)`: a row error no longer fails the job.

        This one stays as it is. Once the other is applied, both have its `published` or `position`.
        """
        bot = self.copy()
        bot._diverts, bot._originals = True, [self, *self._originals]
        return bot

    def expand(self, given: Any) -> Any:
        run = Run.of(given.pipeline)
        bot = self.copy()
        bounded = self.is_source or not isinstance(given, beam.PCollection) or given.is_bounded
        label = _unique_label(given.pipeline, run, self._user_label is None)
        bot.step = Step.of(run, label, bounded, self._diverts)
        bot._graph = {"rejects": [], "applied": self}
        with bot.step.blamed():
            run.workers.need(bot.extra)
            if run.workers.remote:
                _send_along(type(bot), given.pipeline)
            bot.look(run)
            rows = bot.build(bot.take(given))
        for original in self._originals:
            original.__dict__.update({name: value for name, value in vars(self).items() if name in _ONCE_APPLIED})
        if bot.types_vary:
            rows = barrier.settle(bot.step, rows)
        if rows.batches.element_type is Batch:
            run.rows[rows.batches] = rows
        if not self._diverts:
            return rows.batches
        rejects = bot._graph["rejects"] or [() | "No rejects" >> beam.Flatten(pipeline=given.pipeline)]
        return rows.batches, rejects[0] if len(rejects) == 1 else rejects | "Rejects" >> beam.Flatten()

    def take(self, given: Any) -> Rows:
        """The input as batches. A source gets only a starting signal."""
        if self.is_source:
            start = given.pipeline | "Start" >> beam.Impulse()
            return Rows(start)
        if isinstance(given, beam.pvalue.PBegin) and self.may_start:
            nothing = Rows(given.pipeline | "Start" >> beam.Impulse(), size=0)
            return nothing.but(self.each("Nothing", nothing.batches, lambda _: [barrier.closing_batch(self.step)]))
        if isinstance(given, beam.pvalue.PBegin):
            raise ParameterError("This bot needs rows. Put a source before it, such as LoadFile or Empty.")
        return Run.of(given.pipeline).rows.get(given) or intake.take(self.step, given)

    def each(self, label: str, elements: Any, work: Callable[..., Iterable[Any]], *sides: Any) -> Any:
        """Run `work` on each element. It yields batches, or what it likes, and what `sort_out` gives it."""
        transform = beam.ParDo(_Work(self.step, work), *sides)
        if not self.step.diverts:
            results = elements | label >> transform
        else:
            outputs = elements | label >> transform.with_outputs(REJECTS, main="good")
            self._graph["rejects"].append(outputs[REJECTS])
            results = outputs.good
        return barrier.untyped(results)

    def sort_out(
        self, frame: pl.DataFrame, given: pl.DataFrame | None, action: str | None = None
    ) -> tuple[pl.DataFrame, list[Any]]:
        """The rows that go on, and the outputs for those that were flagged."""
        if hidden.ERROR not in frame.columns:
            return frame, []
        bad = frame[hidden.ERROR].is_not_null()
        rejects = (
            self.step.reject(frame.filter(bad), given, action or getattr(self, "action", None)) if bad.any() else []
        )
        good = frame.filter(~bad).drop(hidden.ERROR, hidden.ERROR_COLUMN, hidden.RECORD, strict=False)
        return good, [beam.pvalue.TaggedOutput(REJECTS, reject) for reject in rejects]

    def on(self, batch: Batch, work: Callable[[pl.DataFrame], Any]) -> Any:
        """`work(frame)` with `self.batch` set. Where the schema is open, a column that it misses is null."""
        self.batch = batch
        while True:
            try:
                return work(self.batch.frame)
            except MissingColumnError as error:
                frame = self.batch.frame
                if not batch.open or error.column in frame.columns or (self.masks and frame.height):
                    raise
                self.step.count(missing_column=frame.height)
                self.batch = batch.but(frame.with_columns(pl.lit(None).alias(error.column)))

    @contextmanager
    def about(self, parameter: str, text: str | None = None) -> Iterator[None]:
        """Report a fault in a pattern or an expression as one of this parameter."""
        try:
            yield
        except TextError as error:
            raise ParameterError(f"{parameter}: {error}", parameter, text, error) from None

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the graph, and whatever a `cached_property` has worked out."""
        cached = {name for name in vars(self) if hasattr(getattr(type(self), name, None), "attrname")}
        left_out = {"pipeline", "_graph", "batch", "side", "_used", "_originals", *_ONCE_APPLIED, *cached}
        return {name: value for name, value in vars(self).items() if name not in left_out}


class _Work(beam.DoFn):
    def __init__(self, step: Step, work: Callable[..., Iterable[Any]]) -> None:
        self.step, self.work = step, work

    def process(self, element: Any, *sides: Any) -> Iterator[Any]:
        with self.step.blamed():
            yield from self.work(element, *sides)


def _send_along(bot: type, pipeline: beam.Pipeline) -> None:
    """The code of an installed bot travels in the job's graph, unless the workers have an image that holds it."""
    package = registry.package_of(bot)
    if package and not pipeline.options.view_as(WorkerOptions).sdk_container_image:
        cloudpickle.register_pickle_by_value(sys.modules[package])


def _unique_label(pipeline: beam.Pipeline, run: Run, is_default: bool) -> str:
    """Beam refuses a label twice, so a default one is given back to it, and the later uses are numbered."""
    applied = pipeline.transforms_stack[-1]
    label = base = applied.full_label
    if is_default:
        pipeline.applied_labels.discard(base)
        uses = 1
        while label in run.labels or label in pipeline.applied_labels:
            uses += 1
            label = f"{base}_{uses}"
        applied.full_label = label
    run.labels.append(label)
    return label
