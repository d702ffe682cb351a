"""Jupyter: the `%%rda` cell magic, batches and histograms as tables, and Beam's InteractiveRunner."""

import html
import os
import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from typing import Any

import apache_beam as beam
import pandas as pd
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from IPython.core.error import UsageError
from IPython.core.magic import Magics, cell_magic, magics_class, no_var_expand
from IPython.core.magic_arguments import argument, magic_arguments, parse_argstring

from beam_rda.core.batch import Batch, merged, user_columns
from beam_rda.errors import RdaError, import_extra
from beam_rda.launch.library import collect
from beam_rda.launch.showing import PREVIEW_BINS, PREVIEW_ROWS
from beam_rda.values.text import text_of

_OURS = "beam_rda"
"""In a frame's `attrs`: it came from the magic."""
_BAR_PIXELS = 300
_WINDOW_INFO = ("event_time", "windows", "pane_info")


def load_ipython_extension(ipython: Any) -> None:
    """`%load_ext beam_rda` calls this."""
    ipython.register_magics(_Magics)
    formatter = ipython.display_formatter.formatters["text/html"]
    formatter.for_type(Batch, _batch_html)
    formatter.for_type(pd.DataFrame, partial(_frame_html, formatter.pop(pd.DataFrame, None)))


@magics_class
class _Magics(Magics):
    @no_var_expand
    @magic_arguments()
    @argument("name", nargs="?", help="Put the frame in this variable, and show nothing.")
    @argument("--limit", type=int, help="At most so many rows. A stream's position then stays where it is.")
    @argument("--workspace", help="Where datasets and positions are kept. Default: $RDA_WORKSPACE, or .rda")
    @cell_magic
    def rda(self, line: str, cell: str) -> pd.DataFrame | None:
        """Run the cell as pipeline text, and give its final rows. `$name` is the notebook's variable of that name."""
        assert self.shell
        given, variables = parse_argstring(self.rda, line), self.shell.user_ns
        if given.name and not given.name.isidentifier():
            raise UsageError(f"{given.name!r} cannot be a variable's name.")
        params = {
            name: value for name, value in variables.items() if isinstance(value, str | int | float | os.PathLike)
        }
        workspace = given.workspace and given.workspace.strip("'\"")
        try:  # with a line for the magic's own, so that an error's line is the cell's
            frame = collect(f"\n{cell}", limit=given.limit, params=params, workspace=workspace)
        except RdaError as error:
            raise UsageError(
                re.sub(r"Give it with -p \w+=VALUE", "Set it to text, a number or a path", str(error))
            ) from None
        frame.attrs[_OURS] = True
        if given.name:
            variables[given.name] = frame
        return None if given.name else frame


def _as_text(table: str) -> str:
    """pandas escapes markup, but Jupyter would still set what stands between two dollar signs as mathematics."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{table}</div>'


def _batch_html(batch: Batch) -> str:
    head = user_columns(batch.frame).head(PREVIEW_ROWS)
    table = pd.DataFrame({series.name: text_of(series).fill_null("").to_list() for series in head})
    return _as_text(f"{table.to_html(index=False)}<p>A batch of {batch.frame.height:,} rows</p>")


def _frame_html(others: Callable[[pd.DataFrame], str | None] | None, frame: pd.DataFrame) -> str | None:
    """`others` is what showed frames before the extension was loaded."""
    if not frame.attrs.get(_OURS):
        return others(frame) if others else frame._repr_html_()
    table = _histogram_html(frame) if _is_histogram(frame) else frame._repr_html_()
    return table and _as_text(table)


def _is_histogram(frame: pd.DataFrame) -> bool:
    has_shape = frame.columns.is_unique and list(frame.columns[1:2]) == ["count"] and 0 < len(frame) <= PREVIEW_BINS
    return has_shape and [dtype.kind for dtype in frame.dtypes[:2]] == ["M", "i"] and frame["count"].notna().all()


def _histogram_html(frame: pd.DataFrame) -> str:
    most = max(1, frame["count"].max())
    rows = ["".join(f"<th>{html.escape(str(name))}</th>" for name in (*frame.columns, ""))]
    for row in frame.itertuples(index=False, name=None):
        bar = f'<div style="width:{max(0, row[1]) * _BAR_PIXELS / most:.1f}px;height:1em;background:#4c78a8"></div>'
        rows.append("".join(f"<td>{cell}</td>" for cell in (*(html.escape(str(value)) for value in row), bar)))
    return f'<table class="dataframe">{"".join(f"<tr>{row}</tr>" for row in rows)}</table>'


def interactive_pipeline(options: Sequence[str] = ()) -> beam.Pipeline:
    """A pipeline on Beam's InteractiveRunner that runs in this process, and downloads nothing.

    From then on, `ib.collect` and `ib.show` give the rows of a bot's output, and not its batches.
    """
    runner, collecting, showing = (
        import_extra(f"apache_beam.runners.interactive.{name}", "notebook")
        for name in ("interactive_runner", "interactive_beam", "display.pcoll_visualization")
    )
    vars(collecting)["elements_to_df"], vars(showing)["elements_to_df"] = _elements_frame, _shown_frame
    # LOOPBACK tells bots that the workers see this machine's files.
    flags = PipelineOptions(["--environment_type=LOOPBACK", *options])
    return beam.Pipeline(runner.InteractiveRunner(FnApiRunner()), flags)


def _elements_frame(elements: list[Any], include_window_info: bool = False, element_type: Any = None) -> pd.DataFrame:
    from apache_beam.runners.interactive.utils import elements_to_df

    if not (elements and isinstance(elements[0].value, Batch)):
        return elements_to_df(elements, include_window_info, element_type)
    frames = []
    for _, some in groupby(sorted(elements, key=_window_of), _window_of):
        first, *_ = every = list(some)
        frame = collect(user_columns(merged(each.value for each in every).frame))
        if include_window_info:
            frame = frame.join(elements_to_df([first.with_value({})] * len(frame), True), rsuffix="_of_beam")
        frames.append(frame)
    return pd.concat(frames, ignore_index=True)


def _window_of(element: Any) -> tuple[Any, ...]:
    return element.value.window or ()


def _shown_frame(elements: list[Any], include_window_info: bool = False, element_type: Any = None) -> pd.DataFrame:
    """Beam's table takes each cell, and each column's name, for HTML."""
    from apache_beam.runners.interactive.interactive_environment import current_env

    frame = _elements_frame(elements, include_window_info, element_type)
    if not current_env().is_in_notebook:
        return frame

    def escaped(value: Any) -> Any:
        return html.escape(text) if {*"<>&"} & {*(text := str(value))} else value

    frame = pd.DataFrame(frame)
    cells = [name for name in frame if not (include_window_info and name in _WINDOW_INFO)]
    frame[cells] = frame[cells].astype(object).map(escaped)
    return frame.rename(columns=escaped)
