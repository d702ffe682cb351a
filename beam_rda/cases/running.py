"""Running a case, and saying what is wrong."""

import re
from collections.abc import Iterator
from typing import Any

from beam_rda.cases.comparing import Difference, Record, as_records, differences
from beam_rda.cases.reading import Case, Rows
from beam_rda.cases.sandbox import Sandbox, sandbox
from beam_rda.errors import PipelineError, RdaError, RowError, suggest
from beam_rda.files.listing import list_files
from beam_rda.files.loadfile import LoadFile
from beam_rda.launch.control import GetInput
from beam_rda.launch.plan import Plan


def failures(case: Case) -> list[Difference]:
    """None, if the case passes."""
    with sandbox(case) as box:
        try:
            final = _run(case, box)
        except RdaError as error:
            message = box.as_written(str(error))
            # A fault in the text is shown with its line, in which the expected words could stand.
            said = "\n".join(message.split("\n")[::3]) if isinstance(error, PipelineError) else message
            if case.error and case.error in said:
                return []
            if isinstance(error, RowError):
                message = message.partition("\n")[0] + "\nIf the row is meant to fail, list it under rejects."
            return [(case.line, f"the pipeline failed{' in another way' * bool(case.error)}:\n{message}")]
        if case.error:
            return [(case.line, f"the pipeline did not fail with {case.error!r}.")]
        return [*_unused(case, box), *_differences(case, box, final)]


def _plan(case: Case) -> Plan:
    """Steps that take their rows from a caller get one."""
    plan = Plan.of(case.pipeline, params=case.params)
    plan.check()
    first = plan.steps[0].bot
    if case.input and (isinstance(first, GetInput) or not (first.is_source or first.may_start)):
        caller = "@files:loadfile filename = 'input' --> @exec:run-pipeline name = '$rda_tested'"
        return Plan.of(caller, params=case.params | {"rda_tested": case.pipeline})
    return plan


def _run(case: Case, box: Sandbox) -> list[Record]:
    with box.launch(_plan(case)) as launch:
        launch.go(case.rejects and f"{box.folder}/rejects.jsonl", reject_rows=True, show=True)
        launch.commit()
        return as_records(launch.frames())


def _read(box: Sandbox, source: Any) -> list[Record]:
    if isinstance(source, LoadFile) and not list_files(source.filename, required=False):
        return []
    with box.launch(Plan.of(source)) as launch:
        launch.go(show=True)
        return as_records(launch.frames())


def _is_named(case: Case, name: str) -> bool:
    """As a whole value, in a step that may not have run."""
    text = case.pipeline.read_text("utf-8")
    return name in case.params.values() or bool(re.search(rf"=\s*(['\"]?){re.escape(name)}\1(?![^\s&])", text))


def _unused(case: Case, box: Sandbox) -> Iterator[Difference]:
    """A misspelt name would have the pipeline read the real file."""
    if box.first:
        yield box.first.line, "the pipeline has no source that could take this input."
    for name, rows in case.inputs.items():
        if name not in box.asked and not _is_named(case, name):
            yield rows.line, f"no step reads {name!r}.{suggest(name, sorted(box.asked))}"


def _differences(case: Case, box: Sandbox, final: list[Record]) -> Iterator[Difference]:
    if case.expect:
        yield from differences(case.expect, final, case.ignore)
    for name, rows in case.outputs.items():
        if name.startswith("temp-"):
            yield rows.line, f"{name!r} lasts only for the run, and cannot be checked."
        elif name in box.readers or _is_named(case, name):
            found = _read(box, box.readers[name]) if name in box.readers else []
            yield from ((line, f"{name}: {text}") for line, text in differences(rows, found, case.ignore))
        else:
            yield rows.line, f"no step writes {name!r}.{suggest(name, box.readers)}"
    if case.rejects:
        found = _read(box, LoadFile(f"{box.folder}/rejects.jsonl"))
        yield from ((line, f"rejects: {text}") for line, text in _rejects(case.rejects, found))


def _rejects(expected: Rows, found: list[Record]) -> Iterator[Difference]:
    """Of each reject, only the fields that the case gives."""
    wanted = [*expected.records, *[{"step": None, "column": None, "reason": None}] * len(found)]
    chosen = [{name: reject.get(name) for name in fields} for fields, reject in zip(wanted, found, strict=False)]
    return differences(expected, chosen, ())
