"""Reading files under one schema: survey every split, settle the findings, then read. Nothing here needs a runner."""

import datetime as dt
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import polars as pl

from beam_rda.core.storage import File, is_local, shown
from beam_rda.errors import ColumnError, LimitError, MissingColumnError, RowError, suggest
from beam_rda.files.formats import FORMATS, cells, format_name
from beam_rda.files.formats.base import EMPTY_ROW, Format, Options, Split, floats_in
from beam_rda.files.formats.text import compression_of
from beam_rda.languages.cfxql.sieve import ANYTHING
from beam_rda.values import casts, frames, hidden
from beam_rda.values.columns import HIDDEN, check_names, visible
from beam_rda.values.python import survey_python
from beam_rda.values.repeats import constant, nulls
from beam_rda.values.types import MIXED, TIMESTAMP, Findings, common_type, final_schema, final_type

Survey = dict[str, tuple[cells.Spelling | None, pl.DataType]]
"""For each column, how its untyped cells are spelt, and the finding for its typed values."""

_WHERE = {hidden.SOURCE: pl.String(), hidden.ARRIVAL: TIMESTAMP, f"{hidden.ORDER}0": pl.UInt64()}
_EXPANSION = 8
_KEPT_BATCHES = 4


class Settled(NamedTuple):
    schema: pl.Schema
    cell_types: Findings
    """What untyped cells become before they join the other formats' values."""


def weight(file: File, options: Options) -> int:
    """Roughly how many bytes the file's rows take."""
    packed = compression_of(file.url) or not _format(file, options).compressible
    return max(
        0, (options.batch_bytes if file.size is None else file.size) * (_EXPANSION if packed else 1) - file.start
    )


def tasks(files: Sequence[File], options: Options, size: int) -> list[list[Split]]:
    """Small files together, and each large one alone, still to be divided."""
    groups, room = list[list[Split]](), 0
    for index, file in enumerate(files):
        heavy = weight(file, options) + options.batch_bytes // (
            4096 if is_local(file.url) else 64
        )  # the cost of opening it
        if heavy > room:
            groups.append([])
            room = size
        groups[-1].append(Split(index, file, file.start, file.end))
        room -= heavy
    return groups


def divided(task: list[Split], options: Options, size: int) -> list[list[Split]]:
    if len(task) != 1 or weight(task[0].file, options) <= size:
        return [task]
    return [[split] for split in _format(task[0].file, options).splits(task[0], options, size)]


def _format(file: File, options: Options) -> Format:
    return FORMATS[options.format or format_name(file.url)]


def needs_survey(files: Sequence[File], options: Options) -> bool:
    """Whether the schema hangs on more than a look at the first file."""
    kinds = {options.format or format_name(file.url) for file in files}
    if kinds <= {"lines"} or (kinds == {"jsonl"} and isinstance(options.types, dict)):
        return any(file.partition for file in files)
    return len(files) > 1 or not (kinds == {"parquet"} or (options.types and kinds <= {"csv", "tsv"}))


def must_be_read(task: list[Split], options: Options) -> bool:
    """Whether only their records can tell the types of all these files."""
    return not options.types and all(
        _format(split.file, options) not in (FORMATS["parquet"], FORMATS["lines"]) for split in task
    )


Piece = tuple[pl.DataFrame, Split]


def pieces(task: list[Split], options: Options, segment: int, now: dt.datetime) -> Iterator[Piece]:
    """The frames as the formats give them, with small ones of the same columns stacked."""
    waiting: list[tuple[pl.DataFrame, Split]] = []
    size = 0

    def stacked() -> Piece:
        counts = pl.Series([frame.height for frame, _ in waiting])
        facts: list[Any] = [
            (shown(split.file.url), split.file.modified or now, segment << 32 | split.number) for _, split in waiting
        ]
        frame = pl.concat([frame for frame, _ in waiting], rechunk=len(waiting) > 1)
        if len(waiting) == 1:
            where = [
                constant(fact, dtype, frame.height).alias(name)
                for fact, (name, dtype) in zip(facts[0], _WHERE.items(), strict=True)
            ]
        else:
            where = pl.DataFrame(facts, _WHERE, orient="row")[
                pl.int_range(len(waiting), eager=True).repeat_by(counts).explode().drop_nulls()
            ].get_columns()
        offsets = frame.get_column(hidden.OFFSET, default=pl.Series(dtype=pl.UInt64))
        return pl.DataFrame([*frame, *where, offsets.alias(f"{hidden.ORDER}1")]), waiting[0][1]

    last = None
    for split in task:
        kind = _format(split.file, options)
        for frame in _named(kind.frames(split, options), split.file):
            if options.needed.column:
                frame = pl.DataFrame(
                    each if options.needs(each.name) else nulls(each.name, len(each)) for each in frame
                )
            shape = kind, split.file.partition, frame.columns, frame.dtypes
            if waiting and (shape != last or size + frame.estimated_size() > options.batch_bytes):
                yield stacked()
                waiting, size = [], 0
            waiting.append((frame, split))
            last, size = shape, size + int(frame.estimated_size())
            if size >= options.batch_bytes // 2 or split.stripe[1] > 1:  # a stripe's blocks are not neighbours
                yield stacked()
                waiting, size = [], 0
    if waiting:
        yield stacked()


def left_out(task: list[Split], options: Options, read: int) -> int:
    """How many rows the readers have spared the next step."""
    if options.needed.sieve == ANYTHING and options.needed.ends is None:
        return 0
    return sum(_format(split.file, options).count(split) or 0 for split in task) - read


def _named(every: Iterator[pl.DataFrame], file: File) -> Iterator[pl.DataFrame]:
    try:
        for frame in every:
            check_names(visible(frame))
            yield frame
    except (LimitError, ColumnError, pl.exceptions.DuplicateError) as error:
        message = str(error) if shown(file.url) in str(error) else f"{shown(file.url)}: {error}"
        raise (LimitError if isinstance(error, LimitError) else ColumnError)(message) from None


def survey(task: list[Split], options: Options, read: Iterable[Piece] | None = None) -> Survey:
    """`read` is the task's pieces, if they are at hand."""
    surveys: list[Survey] = []
    stated = [
        None
        if read is not None and _format(split.file, options).untyped and not options.types
        else _format(split.file, options).stated(split, options)
        for split in task
    ]
    for split, findings in zip(task, stated, strict=True):
        surveys.append(dict.fromkeys(split.file.columns, (None, pl.Null())))
        surveys.append({name: (None, dtype) for name, dtype in (findings or {}).items()})
    unknown = [split for split, findings in zip(task, stated, strict=True) if findings is None]
    indexes = {split.number for split in unknown}
    for frame, split in pieces(unknown, options, 0, dt.datetime.now(dt.UTC)) if read is None else read:
        columns = [frame[name] for name in visible(frame)] if split.number in indexes else []
        if (kind := _format(split.file, options)).untyped:
            spelt = (kind.spelling(each, split, options) if options.needs(each.name) else None for each in columns)
            surveys.append({each.name: (seen, pl.Null()) for each, seen in zip(columns, spelt, strict=True)})
        else:
            surveys.append({name: (None, dtype) for name, dtype in frames.survey_frame(pl.DataFrame(columns)).items()})
    surveys += [{name: (None, survey_python([value])) for name, value in split.file.partition} for split in task]
    return merge_surveys(surveys)


def merge_surveys(surveys: Iterable[Survey]) -> Survey:
    merged: Survey = {}
    for each in surveys:
        for name, (spelt, dtype) in each.items():
            known, before = merged.get(name, (None, dtype))
            merged[name] = (known if spelt is None else spelt | (known or spelt), common_type(before, dtype))
    return merged


def settle(found: Survey, options: Options) -> Settled:
    check_names(found)
    for name, (spelling, _) in found.items():
        cells.check_points(name, spelling or frozenset())
    spelt = {name: cells.finding(spelling) for name, (spelling, _) in found.items() if spelling is not None}
    findings = {
        name: common_type(dtype, spelt.get(name, pl.Null())) if options.needs(name) else pl.Null()
        for name, (_, dtype) in found.items()
    }
    # A separator at the end of each line makes a nameless, empty column.
    while (
        findings
        and re.fullmatch(r"column_\d+", last := list(findings)[-1])
        and spelt.get(last) == findings[last] == pl.Null
    ):
        del findings[last]
    named = dict.fromkeys(findings, "str") if options.types == "str" else options.types or {}
    assert isinstance(named, dict)
    for name, kind in named.items():
        if name not in findings and findings:
            raise MissingColumnError(f"types names {name!r}, which the input lacks.{suggest(name, findings)}")
        findings[name] = casts.TYPES[kind]
    if options.source_columns:
        if taken := {"source_path", "source_line"} & set(findings):
            raise ColumnError(f"The input already has the column {min(taken)!r}, which source_columns would add.")
        findings |= {"source_path": pl.String(), "source_line": pl.Int64()}
    return Settled(final_schema(findings), {name: final_type(dtype) for name, dtype in spelt.items()})


def typed(piece: Piece, settled: Settled, options: Options) -> tuple[pl.DataFrame, int]:
    """The piece under the settled schema, and how many empty rows it had."""
    frame, split = piece
    empty = 0
    if hidden.ERROR in frame.columns:
        empty = int(frame[hidden.ERROR].eq_missing(EMPTY_ROW).sum())
        frame = frame.filter(frame[hidden.ERROR].ne_missing(EMPTY_ROW))
    kind = _format(split.file, options)
    if kind.untyped:
        frame = frame.with_columns(
            cells.typed(frame[name], settled.cell_types.get(name, pl.String()))
            for name in visible(frame)
            if options.needs(name)
        )
    if split.file.partition:
        frame = frame.with_columns(
            pl.lit(value, survey_python([value])).alias(name)
            for name, value in split.file.partition
            if name not in frame.columns and options.needs(name)
        )
    if options.types:
        frame = frames.as_spelt(frame)
        types = dict.fromkeys(visible(frame), "str") if isinstance(options.types, str) else options.types
        is_complete = kind is FORMATS["jsonl"] and not set(visible(frame)) <= set(settled.schema)
        frame = casts.only_typed(frame, types, "types") if is_complete else casts.with_types(frame, types)
    if options.source_columns and frame.height:
        frame = frame.with_columns(source_path=hidden.SOURCE, source_line=pl.col(hidden.LINE).cast(pl.Int64))
    return frames.conform(
        frame, settled.schema | {name: dtype for name, dtype in frame.schema.items() if name.startswith(HIDDEN)}
    ), empty


def alone(task: list[Split], options: Options, segment: int, now: dt.datetime) -> tuple[Settled, Iterable[Piece]]:
    """The schema and the pieces of an input that is one task. A small one is read only once."""
    kept, size = list[Piece](), 0
    for piece in pieces(task, options, segment, now):
        kept.append(piece)
        size += int(piece[0].estimated_size())
        if size > options.batch_bytes * _KEPT_BATCHES:
            break
    else:
        settled = settle(survey(task, options, kept), options)
        if not any(exactly(options, settled).mixed & floats_in(frame) for frame, _ in kept):
            return settled, kept
    settled = settle(survey(task, options), options)
    return settled, pieces(task, exactly(options, settled), segment, now)


def exactly(options: Options, settled: Settled) -> Options:
    return options._replace(mixed=frozenset(name for name, dtype in settled.schema.items() if dtype == MIXED))


def whole_frames(files: Sequence[File], options: Options) -> tuple[pl.Schema, Iterator[pl.DataFrame]]:
    """The user's columns of these files, read in this process. Any bad record is an error."""
    task = [Split(index, file) for index, file in enumerate(files)]
    settled, every = alone(task, options, 0, dt.datetime.now(dt.UTC))

    def checked(piece: Piece) -> pl.DataFrame:
        frame, _ = typed(piece, settled, options)
        if hidden.ERROR in frame.columns and (bad := frame.drop_nulls(hidden.ERROR)).height:
            raise RowError(f"{bad[hidden.SOURCE][0]}:{bad[hidden.LINE][0]}: {bad[hidden.ERROR][0]}.")
        return frames.conform(frame, settled.schema)

    return settled.schema, map(checked, every)
