"""`grok`."""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from beam_rda.cli.arguments import Traceback
from beam_rda.errors import PipelineError, TextError, printable, show_at

if TYPE_CHECKING:
    import polars as pl

    from beam_rda.languages.grok.progress import Stop

_AROUND = 50
"""How many characters of a long line are shown on each side of a place in it."""


def grok(
    pattern: Annotated[str, typer.Argument(metavar="PATTERN", help="Such as '%{IP:client} %{WORD:verb}'.")],
    file: Annotated[str, typer.Argument(metavar="FILE", help="A path, glob or URL of lines, or - for stdin.")],
    limit: Annotated[int, typer.Option(min=0, help="Show so many lines that match, and so many that do not.")] = 3,
    patterns_dir: Annotated[
        list[str] | None, typer.Option(metavar="PATH", help="Pattern files in Logstash's layout, or their folder.")
    ] = None,
    encoding: Annotated[str, typer.Option(metavar="NAME", help="Of the file.")] = "utf-8",
    traceback: Traceback = False,
) -> None:
    """Try a pattern: show its captures and, for a line that fails, how far it got. The status is then 1."""
    from beam_rda.cli.lines import numbered_lines
    from beam_rda.core.storage import read_text
    from beam_rda.files.listing import list_files
    from beam_rda.languages.grok import Matcher, library
    from beam_rda.languages.grok.matcher import NO_MATCH, NO_TEXT, TOO_HARD
    from beam_rda.languages.grok.progress import Progress

    texts = (read_text(each.url) for name in patterns_dir or [] for each in list_files(name))
    known = library.built_in() | library.read_patterns(texts)
    try:
        matcher = Matcher([pattern], known)
    except TextError as error:
        raise PipelineError(show_at(pattern, "PATTERN", error)) from None
    progress, good, bad = Progress(pattern, known), 0, 0
    for lines in numbered_lines(file, encoding):
        captures, why = matcher.match(lines["raw"])
        why = lines["fault"].fill_null(why)
        failed = why.is_not_null()
        chosen = (~failed).arg_true().head(max(0, limit - good)), failed.arg_true().head(max(0, limit - bad))
        for at in sorted([*chosen[0], *chosen[1]]):
            raw, source, number, fault = lines.row(at)
            print(f"{source}:{number}: {'no match' if why[at] == NO_MATCH else why[at] or 'matches'}.")
            if why[at] == NO_MATCH and (stop := progress.stop_in(raw)):
                print(*_stopped(raw, stop), sep="\n")
            elif not fault and why[at] not in (NO_MATCH, NO_TEXT, TOO_HARD):
                sys.stdout.writelines(f"{line}\n" for line in _captured(captures[at]))
            print()
        good, bad = good + int((~failed).sum()), bad + int(failed.sum())
    print(f"{good:,} of {good + bad:,} lines match.")
    raise typer.Exit(bool(bad))


def _captured(row: "pl.DataFrame") -> Iterator[str]:
    from beam_rda.values.text import text_of

    width = max(map(len, row.columns), default=0)
    for series in row:
        if (value := text_of(series)[0]) is not None:
            yield printable(f"  {series.name:{width}}  {value}")


def _stopped(line: str, stop: "Stop") -> Iterator[str]:
    yield from _underlined("got to", line, stop.position, stop.position + 1)
    yield from _underlined("wanted", stop.text, stop.start, stop.end)
    if stop.inside:
        yield f"  in      {' > '.join(stop.inside)}"


def _underlined(title: str, text: str, start: int, end: int) -> Iterator[str]:
    from rich.cells import cell_len

    before = printable("…" * (start > _AROUND) + text[max(0, start - _AROUND) : start])
    marked, after = printable(text[start:end]), printable(text[end : end + _AROUND])
    yield f"  {title}  {before}{marked}{after}{'…' * (len(text) > end + _AROUND)}"
    yield " " * (len(title) + 4 + cell_len(before)) + "^" * max(1, cell_len(marked))
