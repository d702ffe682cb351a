"""The type of a CSV column, from how all its cells are spelt. A cell is a number only if it is written back as one."""

import numpy as np
import polars as pl

from beam_rda.core.storage import File, shown
from beam_rda.errors import ColumnError
from beam_rda.values.text import as_text
from beam_rda.values.types import DIGITS_IN_FLOAT, MIXED, WIDE_INT, is_mixed, survey

Spelling = frozenset[str | int | File]
"""What was seen in a column: text, bool, wide and huge integers, long or respelt fractions, each number of decimals,
and the files in which three decimals may be thousands."""

_NUMBER = r"^(?:0|-?[1-9][0-9]*|-?(?:0|[1-9][0-9]*)\.[0-9]+|-?[1-9](?:\.[0-9]+)?[eE][-+][0-9]{1,3})$"
_GROUPS = r"^-?(?:[0-9]+|[1-9][0-9]{0,2}\.[0-9]{3})$"
_TEXT = frozenset({"text"})
_TRUTHS = ("true", "false")
_FEW_CELLS = 20
_FORMULA = r"'*[-=+@\t\r]"
_HARMLESS = r"^(?:-|[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)$"


def spelling(cells: pl.Series) -> Spelling:
    """The first few cells spare most columns of text the tests on all."""
    if len(cells) > _FEW_CELLS and spelling(cells.head(_FEW_CELLS)) == _TEXT:
        return _TEXT
    cells = cells.drop_nulls()
    given = cells.filter(cells != "")
    if given.is_empty():
        found: Spelling = frozenset()
    elif given[0] in _TRUTHS:
        found = frozenset({"bool"}) if given.is_in(_TRUTHS).all() else _TEXT
    else:
        found = _numbers(given)
    return found | {"empty"} if len(given) < len(cells) and found != _TEXT else found


def _are_plain(given: pl.Series, whole: pl.Series) -> bool:
    """Whether integers are spelt as they would be written. Any other spelling, such as +1 or 007, is longer."""
    numbers = whole.to_numpy()
    sizes = np.abs(numbers).view(np.uint64)
    digits = sum(np.count_nonzero(sizes >= 10**power) for power in range(1, len(str(sizes.max()))))
    return given.str.len_bytes().cast(pl.Int64).sum() == len(numbers) + digits + np.count_nonzero(numbers < 0)


def _numbers(given: pl.Series) -> Spelling:
    whole = given.cast(pl.Int64, strict=False)
    found: set[str | int] = {"wide"} if survey(whole) == WIDE_INT else set()
    if not whole.has_nulls():
        return frozenset({0, *found}) if _are_plain(given, whole) else _TEXT
    if not given.str.contains(_NUMBER).all():
        return _TEXT
    text = pl.first()
    length, plain = text.str.len_bytes(), ~text.str.contains("[eE]")
    decimals = pl.when(plain).then((length - text.str.find(".", literal=True) - 1).fill_null(0))
    fraction = ~plain | (decimals > 0)
    rewritten = text.cast(pl.Float64).cast(pl.String)
    facts = (
        given.to_frame()
        .select(
            decimals=decimals.cast(pl.Int32).fill_null(-1).unique().implode(),
            huge=(~fraction & whole.is_null()).any(),
            long=(length - text.str.starts_with("-") > DIGITS_IN_FLOAT + 1).any(),
            respelt=(
                fraction
                & plain
                & (rewritten != text)
                & ~(rewritten.str.contains("e") & (length <= 17) & ~text.str.ends_with("0"))
            ).any(),
            endless=text.cast(pl.Float64).is_infinite().any(),
        )
        .row(0, named=True)
    )
    found |= {*facts.pop("decimals"), *(name for name, seen in facts.items() if seen)}
    if 3 in found:
        found.add("groups" if given.str.contains(_GROUPS).all() else "no groups")
    return frozenset(found)


def check_points(name: str, seen: Spelling) -> None:
    """Among whole numbers, and with no other fraction, 3.400 is as likely to be 3400."""
    files = [shown(each.url) for each in seen if isinstance(each, File)]
    if (
        files
        and {kind for kind in seen if isinstance(kind, int)} == {0, 3}
        and not seen & {"no groups", "text", "bool"}
    ):
        raise ColumnError(
            f"{min(files)}: the points in the column {name!r} may mark decimals or thousands. For decimals give "
            f"types = '{name}:float'. For thousands give '{name}:str', and take them out with replace-data."
        )


def finding(seen: Spelling) -> pl.DataType:
    kinds = seen - {"empty"}
    decimals = {kind for kind in kinds if isinstance(kind, int)}
    if not kinds or kinds == {"bool"}:
        return pl.Boolean() if kinds else pl.String() if seen else pl.Null()
    if kinds & {"text", "bool", "endless"} or (decimals == {0} and "huge" in kinds):
        return pl.String()
    if decimals == {0}:
        return WIDE_INT if "wide" in kinds else pl.Int64()
    if not kinds & {"wide", "huge", "respelt"}:
        return pl.Float64()
    return (
        pl.Decimal(DIGITS_IN_FLOAT, min(decimals))
        if len(decimals) == 1 and min(decimals) > 0 and "long" not in kinds
        else MIXED
    )


def typed(cells: pl.Series, dtype: pl.DataType) -> pl.Series:
    if dtype == pl.String:
        return _unguarded(cells)
    if dtype == pl.Null:
        return pl.Series(cells.name, dtype=pl.Null).clear(len(cells))
    if dtype == pl.Boolean:
        return cells.replace("", None) == "true"
    return cells.replace("", None).ext.to(MIXED) if is_mixed(dtype) else cells.cast(dtype, strict=False)


def guarded(values: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """Cells for writing. Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    if dtype.is_numeric() or dtype == pl.Boolean:
        return values
    text = as_text(values, dtype)
    if dtype != pl.String and not is_mixed(dtype):
        return text
    return text.map_batches(_guard, pl.String, is_elementwise=True)


def _guard(text: pl.Series) -> pl.Series:
    risky = text.str.contains(f"^{_FORMULA}")
    return (
        ("'" + text).zip_with((risky & ~text.str.contains(_HARMLESS)).fill_null(False), text) if risky.any() else text
    )


def _unguarded(cells: pl.Series) -> pl.Series:
    if not cells.str.starts_with("'").any():
        return cells
    rest = cells.str.slice(1)
    return rest.zip_with((cells.str.contains(f"^'{_FORMULA}") & ~rest.str.contains(_HARMLESS)).fill_null(False), cells)
