import datetime as dt
import json
from decimal import Decimal

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from beam_rda.errors import MissingColumnError
from beam_rda.values.columns import get, put
from beam_rda.values.frames import convert, from_outside, stack
from beam_rda.values.python import from_python, to_python
from beam_rda.values.text import text_of
from beam_rda.values.types import MIXED

SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab*"), inner),
    max_leaves=6,
)


@given(st.lists(VALUES, max_size=5))
def test_python_values_come_back_unchanged(values):
    column = from_python("x", values)
    assert to_python(column) == values
    assert to_python(convert(column, MIXED)) == values


@given(st.lists(VALUES, min_size=1, max_size=5))
def test_stacking_rows_one_by_one_gives_the_type_of_all_at_once(values):
    stacked = stack(from_python("x", [value]).to_frame() for value in values)["x"]
    assert stacked.dtype == from_python("x", values).dtype
    assert to_python(stacked) == values


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([1, 1.5], pl.Float64),
        ([1234567890123456789, 1.5], MIXED),
        ([1, True], MIXED),
        ([1, "1"], MIXED),
        ([{"a": 1}, {"a": None}], pl.Struct({"a": pl.Int64})),
        ([{"a": 1}, {"b": 1}], MIXED),
        ([Decimal("1.50"), None], pl.Decimal(38, 2)),
    ],
)
def test_types_are_settled_without_loss(values, dtype):
    column = from_python("x", values)
    assert (column.dtype, to_python(column)) == (dtype, values)


def test_times_are_utc_inside():
    noon = dt.datetime(2024, 1, 1, 12, tzinfo=dt.UTC)
    east = noon.astimezone(dt.timezone(dt.timedelta(hours=2)))
    assert to_python(from_python("t", [noon.replace(tzinfo=None), east])) == [noon, noon]
    outside = pl.DataFrame({"t": [noon]}).with_columns(pl.col("t").dt.convert_time_zone("Asia/Tokyo"))
    assert text_of(from_outside(outside)["t"]).to_list() == ["2024-01-01T12:00:00Z"]


def test_text_of_mixed_values():
    column = from_python("x", ['a "b"', 2, None, {"k": [1, None]}])
    assert text_of(column).to_list() == ['a "b"', "2", None, '{"k":[1,null]}']
    assert json.loads(text_of(from_python("x", [{"k": ["\n", None]}])).item()) == {"k": ["\n", None]}


@pytest.mark.parametrize("other", [{"email": "c"}, {"email": "c", "age": 3}])
def test_a_dotted_name_reads_and_writes_a_nested_field(other):
    frame = from_python("user", [{"email": "a"}, None, other]).to_frame()
    assert to_python(get(frame, "user.email")) == ["a", None, "c"]
    changed = put(frame, "user.email", pl.Series(["x", None, "y"]))
    assert to_python(changed["user"]) == [{"email": "x"}, None, other | {"email": "y"}]


def test_a_missing_column_suggests_the_nearest():
    with pytest.raises(MissingColumnError, match="Did you mean 'message'"):
        get(pl.DataFrame({"message": [1], "host": [2]}), "msg")
