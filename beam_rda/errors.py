"""The errors that a user's mistake or bad data can raise.

Each can be built from its message alone, because Beam rebuilds an exception that way to name the failing step.
No message quotes a cell's value.
"""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class RdaError(Exception):
    """The base of every error that beam_rda raises on purpose."""


class ParameterError(RdaError, ValueError):
    """A bot was given a parameter that it cannot use. If the fault is inside a `text`, `cause` says where."""

    def __init__(
        self, message: str, parameter: str | None = None, text: str | None = None, cause: object = None
    ) -> None:
        super().__init__(message)
        self.parameter = parameter
        self.text = text
        self.cause = cause


class TextError(RdaError, ValueError):
    """A query, pattern, expression or pipeline is wrong at `text[start:end]`."""

    def __init__(self, message: str, start: int = 0, end: int = 0) -> None:
        super().__init__(message)
        self.start = start
        self.end = max(start, end)


class PipelineError(RdaError, ValueError):
    """Pipeline text has problems. The message shows each at its line."""


class ColumnError(RdaError):
    """The input's columns do not suit a step."""


class MissingColumnError(ColumnError):
    """A step needs a column that its input lacks."""

    def __init__(self, message: str, column: str = "") -> None:
        super().__init__(message)
        self.column = column


class RowError(RdaError):
    """A row cannot be processed, and there is no rejects output to take it."""


class FileError(RdaError):
    """A file cannot be read or written."""


class LimitError(RdaError):
    """The input is past one of the stated limits."""


class DatabaseError(RdaError):
    """A database cannot be reached, or refuses a statement."""


class InventoryError(RdaError):
    """An extraction is not fit to be loaded."""


class StreamError(RdaError):
    """A broker or a store refuses something, or a stream is not as a reader left it."""


class UnreachableError(StreamError):
    """A server does not answer for now. A run that follows its input tries again."""


class RunnerError(RdaError):
    """A runner could not take a job, or failed it for a reason of its own."""


class MissingExtraError(RdaError, ImportError):
    """A feature needs an optional dependency."""


def suggest(name: str, known: Iterable[str], listing: bool = True) -> str:
    """A sentence, with a space before it, that offers the nearest known names or else, with `listing`, lists all."""
    names = list(dict.fromkeys(known))
    wanted = name.casefold()
    folded = {known_name.casefold(): known_name for known_name in reversed(names)}
    near = difflib.get_close_matches(wanted, folded, cutoff=0.6) or difflib.get_close_matches(
        wanted, [other for other in folded if other[:1] == wanted[:1]], cutoff=0.4
    )
    if near:
        return f" Did you mean {' or '.join(repr(folded[match]) for match in near)}?"
    if not names or not listing:
        return ""
    return f" Choose from: {', '.join(names[:30])}{', ...' if len(names) > 30 else ''}."


def show_at(text: str, filename: str, problem: TextError) -> str:
    """The problem's place, its message, and its line with the fault underlined."""
    line, column = text.count("\n", 0, problem.start) + 1, problem.start - text.rfind("\n", 0, problem.start)
    shown = text.split("\n")[line - 1].replace("\t", " ")
    marks = "^" * max(1, min(problem.end - problem.start, len(shown) - column + 1))
    return f"{filename}:{line}:{column}: {problem}\n{shown}\n{' ' * (column - 1)}{marks}"


def printable(text: str) -> str:
    """Users' text must not be able to drive the terminal, and a tab or a space that does not break should show."""
    return text if text.isprintable() else "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs {module}. From a checkout of beam_rda, run: pip install '.[{extra}]'"
        ) from error
