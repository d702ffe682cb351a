"""Finding a pipeline's problems before it runs. Columns are followed by trying each step on a table with no rows."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from beam_rda.bots.computing import Eval, Map
from beam_rda.bots.filters import Filter
from beam_rda.core import barrier
from beam_rda.core.batch import user_columns
from beam_rda.core.bot import Bot
from beam_rda.core.gates import Gate, undecided
from beam_rda.core.run import Rows, Run
from beam_rda.core.shapes import require
from beam_rda.core.sinks import Publisher
from beam_rda.core.storage import File, is_web
from beam_rda.errors import ColumnError, PipelineError, RdaError, TextError
from beam_rda.files import datasets, reading
from beam_rda.files.formats import format_name
from beam_rda.files.formats.base import Options
from beam_rda.files.loadfile import LoadFile
from beam_rda.languages import cfxql
from beam_rda.languages.filled import is_unknown, unknown
from beam_rda.launch import carrying, control, places
from beam_rda.launch.flow import At, Flow, Held, Passed, Question, distinct
from beam_rda.launch.plan import Plan
from beam_rda.launch.shelf import Kept
from beam_rda.launch.steps import Pending
from beam_rda.launch.trial import Trial, first_rows, options_of
from beam_rda.values.columns import visible

SURVEY_BYTES = 32 << 20
"""Of an input whose columns may differ from row to row. Past this, they count as not known."""
_VALUES_DECIDE = ("dm:transpose", "dm:drop-null-columns")
"""Beside the bots whose types vary: those whose columns are not known without the rows."""
_NAMES_ARE_FIXED = (Eval.text_name, Map.text_name, "dm:copy-columns", "dm:manipulate-string")
_MISSING = re.compile(r"The (?:input|dictionary) has no column (['\"])(.*?)\1")


class Unknown(Held):
    """Rows whose columns cannot be known yet."""


class Check(Trial):
    def __init__(self, run: Run, options: Sequence[str], columns: bool) -> None:
        super().__init__(run, options)
        self.follows_columns = columns
        self.found: dict[Plan, list[TextError]] = {}
        self.others: list[str] = []
        self.has_all_names = True
        """Every place that has been written so far is known by its name."""
        self.shields: set[Gate] = set()
        """Conditions that may be there to keep a step from a column that it lacks."""

    def report(self, plan: Plan) -> None:
        if plan.text is None:
            return
        self.found[plan] = [*plan.text.problems]
        Flow(self).run(plan)
        lines = [line for each, problems in self.found.items() if each.text for line in each.text.shown(problems)]
        whole = "\n".join(dict.fromkeys([*lines, *plan.problems()]))
        for other in self.others:
            whole += "" if other in whole else f"\n{other}"
        if whole:
            raise PipelineError(whole.strip("\n"))

    def _note(self, at: At, error: RdaError | str, word: str = "") -> Unknown:
        plan, step = at.scope.plan, at.planned.step
        assert plan.text
        assert step
        pattern = re.compile(rf"(?<![\w$]){re.escape(word)}(?!\w)")
        place = pattern.search(plan.text.text, step.name_end, step.end) if word else None
        self.found.setdefault(plan, []).append(
            TextError(str(error), *place.span()) if place else at.planned.problem(error)
        )
        return Unknown()

    def _missed(self, at: At, error: Exception, columns: list[str]) -> Unknown:
        """Only a missing column counts: any other failure may come from the lack of rows, as may a missing field."""
        found = _MISSING.match(str(error)) if isinstance(error, ColumnError) else None
        if not found or self.shields & {*at.scope.gates} or any(found[2].startswith(f"{name}.") for name in columns):
            return Unknown()
        return self._note(at, str(error), found[2])

    def turns(self, at: At, every: Iterable[Any]) -> Iterator[Any]:
        """After two turns, columns would cost time and tell little."""
        follows = self.follows_columns
        try:
            for number, each in enumerate(super().turns(at, every)):
                self.follows_columns = follows and number < 2
                yield each
        finally:
            self.follows_columns = follows

    def unmade(self, at: At, rows: Held | None, error: RdaError | None) -> Held:
        self.others += [str(error)] if error else []
        if not isinstance(bot := at.planned.bot, Pending):
            self.has_all_names &= error is None
            return Unknown()
        written, name, query = places.written_by(bot), bot.given.get("name"), bot.given.get("query")
        if bot.kind is Bot or issubclass(bot.kind, control.Control) or is_unknown([each.name for each in written]):
            self.has_all_names = False
        elif bot.is_sink:
            self.written |= dict.fromkeys(written, Unknown())
            self.run.datasets |= {name: [Rows(None)]} if issubclass(bot.kind, datasets.Save) and name else {}
        if bot.is_sink and not bot.is_source:
            return rows or Unknown()
        if bot.kind is Filter and is_unknown(query) and rows and not at.scope.plan.problems():
            parsed = cfxql.parse(query or "")
            if not is_unknown([*parsed.columns(), *parsed.picks]):
                return self.apply(at, Filter(query), rows)
        return Unknown()

    def apply(self, at: At, bot: Bot, rows: Held | None) -> Held:
        if isinstance(bot, Passed):
            return rows or Held()
        if rows is None and not (self.run.earlier_steps or bot.is_source or bot.may_start):
            advice = "A pipeline starts with a source, such as @files:loadfile or @dm:empty."
            return Unknown() if at.scope.plan.problems() else self._note(at, advice)
        reads = places.read_by(bot)
        if places.reads_any(bot, self.written):
            return Unknown()
        before = datasets.pieces_of(bot.name, self.run) if isinstance(bot, datasets.Save) else []
        try:
            looked = self.looked(at, bot)
        except RdaError as error:
            may_be_right = (reads and not (self.has_all_names and self.has_all_turns)) or (
                undecided(at.scope.gates) and not self.follows_columns
            )
            return Unknown() if may_be_right else self._note(at, error)
        self.written |= dict.fromkeys(places.written_by(bot), Unknown())
        if not self.follows_columns:
            return Unknown()
        try:
            if isinstance(bot, datasets.Save):
                self._save(at, bot, before, rows)
            return self._columns(at, bot, looked, rows)
        except Exception as error:
            return self._missed(at, error, visible(self.batch(rows).frame))

    def _save(self, at: At, bot: datasets.Save, before: list[Any], rows: Held | None) -> None:
        """If what was there may stay, the columns are known only if they are the same."""
        if rows is None or rows.kept is None:
            return
        replaces = bot.append is False or (bot.append is None and datasets.is_temporary(bot.name))
        if replaces and not undecided(at.scope.gates):
            before = []
        ours = set(visible(self.batch(rows).frame))
        if all(
            (known := self._stored(at, [piece])).kept and set(visible(self.batch(known).frame)) == ours
            for piece in before
        ):
            self.run.datasets[bot.name] = [rows.kept]

    def _columns(self, at: At, bot: Bot, looked: Any, rows: Held | None) -> Held:
        if isinstance(bot, LoadFile):
            return self._files(at, looked.files, options_of(bot))
        if type(bot) in (datasets.Recall, datasets.Concat):
            return self._stored(at, looked.pieces)
        reads = [place for place in places.read_by(bot) if place.kind != places.FILE]
        is_at_hand = getattr(looked, "table", None) is not None or not places.read_by(bot)
        if not is_at_hand and not (reads and all(map(self._is_known, reads))):
            return Unknown()
        if isinstance(rows, Unknown) and not bot.is_source:
            picks = cfxql.parse(bot.query).picks if isinstance(bot, Filter) else ()
            return self._known(at, dict.fromkeys((name for _, name in picks), pl.Null())) if picks else rows
        if (bot.is_sink or isinstance(bot, Publisher) or bot.text_name == "dm:sleep") and not bot.is_source:
            if rows and rows.kept and not self.batch(rows).open:
                require(self.batch(rows).frame, getattr(bot, "partition_by", None) or [])
            return rows or Held()
        if bot.extra == "nlp":  # it would load its model
            return Unknown()
        batch = self.tried(at, bot, looked, rows)
        values_decide = bot.text_name in _VALUES_DECIDE or (bot.types_vary and bot.text_name not in _NAMES_ARE_FIXED)
        if values_decide or not type(bot).__module__.startswith("beam_rda."):
            return Unknown()
        return Held(kept=Kept.of(batch.but(batch.frame.clear())))

    def _is_known(self, place: places.Place) -> bool:
        if place.kind not in (places.DATASET, places.DATASETS) or not (self.has_all_names and self.has_all_turns):
            return False
        names = datasets.matching(place.name, self.run) if place.kind == places.DATASETS else [place.name]
        return bool(names) and all(isinstance(self.run.datasets.get(name, [None])[0], Kept) for name in names)

    def _known(self, at: At, schema: Mapping[str, pl.DataType]) -> Held:
        return Held(kept=Kept.of(barrier.closing_batch(self.step(at), schema))) if schema else Unknown()

    def _stored(self, at: At, pieces: list[Any]) -> Held:
        schema: dict[str, pl.DataType] = {}
        for piece in pieces:
            known = self._files(at, piece, Options()) if isinstance(piece, list) else Held(kept=piece)
            if not isinstance(known.kept, Kept) or not (self.has_all_names and self.has_all_turns):
                return Unknown()
            schema |= user_columns(self.batch(known).frame).schema
        return self._known(at, schema)

    def _files(self, at: At, files: list[File], options: Options) -> Held:
        if not files or any(is_web(file.url) for file in files):
            return Unknown()
        has_header = len(files) == 1 and (options.format or format_name(files[0].url)) in ("csv", "tsv")
        is_fixed = has_header or not reading.needs_survey(files, options)
        if not is_fixed and sum(reading.weight(file, options) for file in files) > SURVEY_BYTES:
            return Unknown()
        frame, is_all = first_rows(self.step(at), files, options, 1, 0 if is_fixed else 8 * SURVEY_BYTES)
        return self._known(at, user_columns(frame).schema) if is_fixed or is_all else Unknown()

    def ask(self, at: At, question: Question, rows: Held | None) -> Gate:
        gate = Gate()
        if isinstance(at.planned.bot, control.FailIfShape):
            return gate
        if not question.counts_rows and not isinstance(rows, Unknown):
            answer = question.test(0, user_columns(self.batch(rows).frame))
            if answer == question.otherwise or not undecided(at.scope.gates) or answer:
                return Gate(is_open=answer)
        if question.counts_columns:
            self.shields.add(gate)
        return gate

    def combinations(self, at: At, loop: control.DataLoop) -> Sequence[Mapping[str, str]]:
        anything = [{name: unknown(name) for name in loop.columns}]
        if places.reads_any(loop, self.written):
            return anything
        try:
            pieces = loop.pieces(self.run)
        except RdaError as error:
            if self.has_all_names and self.has_all_turns:
                self._note(at, error)
            return anything
        if not self.follows_columns or not carrying.is_stored(pieces):
            return anything
        known = self._stored(at, pieces)
        try:
            require(self.batch(known).frame, loop.columns if known.kept else [])
            return distinct(carrying.frames_of(pieces), loop.columns) or anything
        except RdaError as error:
            self._missed(at, error, visible(self.batch(known).frame))
            return anything

    def chunks(self, at: At, size: int, rows: Held | None) -> Iterator[tuple[Held, pl.DataFrame]]:
        row = self.batch(rows).frame
        yield rows or Held(), row if visible(row) else pl.DataFrame()
