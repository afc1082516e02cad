"""Keys as Python values, so that a model can keep them and find them again in another frame.

Two keys are equal just when they stand for the same value, whatever the type of their columns:
1 matches 1.0, an Enum matches text, and a Duration matches one in another unit.
"""

from collections.abc import Hashable
from decimal import Decimal
from typing import Any, TypeAlias

import polars as pl

from survacc.data.times import TICKS_PER_SECOND

# None, text, a number, or a tuple that starts with the kind of value. Stored models hold these.
Key: TypeAlias = Hashable


def exact_keys(series: pl.Series) -> list[Key]:
    """One key for each row. Pass distinct values, as this loops in Python."""
    dtype = series.dtype
    if isinstance(dtype, pl.BaseExtension):
        return exact_keys(series.ext.storage())
    if dtype.is_float() and dtype != pl.Float64:
        # A narrow float means the number that it prints as.
        return exact_keys(series.cast(pl.String).cast(pl.Float64))
    values: list[Any]
    if dtype == pl.Struct:
        fields = map(exact_keys, series.struct.unnest())
        values = [("struct", *row) for row in zip(*fields, strict=True)]
    elif dtype in (pl.List, pl.Array):
        values = [None if row is None else ("list", *exact_keys(row)) for row in series]
    elif dtype.is_temporal():
        # Python's own types stop at microseconds.
        kind = "instant" if getattr(dtype, "time_zone", None) else type(dtype).__name__.lower()
        unit = 10**9 // int(TICKS_PER_SECOND[getattr(dtype, "time_unit", "ns")])
        values = [(kind, ticks * unit) for ticks in series.to_physical().fill_null(0)]
    else:
        values = list(map(_plain, series))
    return [None if null else value for value, null in zip(values, series.is_null(), strict=True)]


def _plain(value: Any) -> Key:
    if isinstance(value, bytes):
        return ("bytes", value.hex())
    if isinstance(value, Decimal):
        if value == int(value):
            return int(value)
        return float(value) if Decimal(str(float(value))) == value else value
    return value if value == value else ("nan",)
