"""A run at a terminal: progress while it lasts, then the rows and the summary."""

import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

import polars as pl

from beam_rda.errors import ParameterError
from beam_rda.launch import showing
from beam_rda.launch.flow import At, Flow
from beam_rda.launch.following import run_all
from beam_rda.launch.plan import Plan
from beam_rda.launch.previewing import Preview
from beam_rda.launch.running import Launch, Result
from beam_rda.launch.trial import MAX_TURNS


def run(
    plan: Plan,
    options: Sequence[str],
    shown: str | None = None,
    rejects: str | None = None,
    reject_rows: bool | None = None,
) -> dict[str, dict[str, int]]:
    """The final rows are previewed unless the last thing done with them is to save them."""
    started, total, latest = time.monotonic(), Result({}), list[Launch]()
    bars, follows = any(step.bot.text_name.startswith("dm:hist") for step in plan.steps), "--rda_follow" in options
    if follows and shown == "csv":
        raise ParameterError("Under --follow the columns may change from row to row. Use --print jsonl.")

    def turn(launch: Launch) -> Result:
        latest[:], is_here = [launch], launch.run.in_process
        how = shown or ("jsonl" if follows and is_here and not plan.has_sink else None)
        preview = (
            not (how or follows)
            and is_here
            and bool(plan.steps)
            and not (plan.has_sink and (plan.steps[-1].bot.is_sink or not bars))
        )
        limit = (showing.PREVIEW_BINS if bars else showing.PREVIEW_ROWS) + 1 if preview else None
        with nullcontext() if follows else _progress(launch, started):
            result = launch.go(rejects, reject_rows, show=preview or how is not None, limit=limit)
        if (preview or how) and not launch.is_idle:
            showing.write(launch.frames(), how, bars)
        sys.stdout.flush()
        if how or plan.has_sink:  # a preview uses up no rows
            launch.commit()
        return result

    try:
        run_all(plan, options, turn, total)
    except KeyboardInterrupt:
        if follows:
            print("", *showing.summary(total.counts), sep="\n", file=sys.stderr)
        raise
    rejected = sum(step.get("rejected", 0) for step in total.counts.values())
    ending = "The job has been staged." if latest[0].is_template else f"Done in {time.monotonic() - started:.1f} s."
    ending += f" Rejected rows: {rejected:,}, in {rejects}." if rejected else ""
    print("", *showing.summary(total.counts), ending, sep="\n", file=sys.stderr)
    return total.counts


def preview(plan: Plan, options: Sequence[str], rows: int, most: int) -> None:
    """A step in a loop is shown the first time that it is reached."""
    seen: set[str] = set()

    def show(at: At, frame: pl.DataFrame | None, remark: str) -> None:
        if (key := f"{at.label} {frame is None}") in seen and at.scope.turn:
            return
        seen.add(key)
        size = [] if frame is None else [_counted(frame.height, "row"), _counted(frame.width, "column")]
        print(f"{at.label}: {', '.join([*size, *[remark] * bool(remark)])}")
        lines = showing.table([frame.head(most)], showing.PREVIEW_CELL) if frame is not None and most else []
        print(*(f"    {line}\n" for line in lines), sep="", flush=True)

    plan.check()
    with Launch(plan, options) as launch:
        Flow(machine := Preview(launch.run, options, rows, show)).run(plan)
    turns = "" if machine.has_all_turns else f", and the first {MAX_TURNS} turns of each loop"
    print(f"This took at most {rows:,} rows of each source{turns}. Nothing was written.")


def _counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


@contextmanager
def _progress(launch: Launch, started: float) -> Iterator[None]:
    """One line that is redrawn at a terminal, and otherwise a line every ten seconds."""
    over, live = threading.Event(), sys.stderr.isatty()

    def report() -> None:
        while not over.wait(0.25 if live else 10):
            run = launch.run
            line = f"{time.monotonic() - started:.0f} s, {run.rows_read:,} rows read"
            line += f" of {run.rows_expected:,}" if run.rows_expected else ""
            print(f"\r{line}\x1b[K" if live else line, end="" if live else "\n", file=sys.stderr, flush=True)
        print("\r\x1b[K" * live, end="", file=sys.stderr)

    reporter = threading.Thread(target=report, daemon=True)
    reporter.start()
    try:
        yield
    finally:
        over.set()
        reporter.join()
