"""Python expressions over columns, with Python's results."""

from beam_rda.languages.expressions.expression import Expression, Origin

__all__ = ["Expression", "Origin"]
