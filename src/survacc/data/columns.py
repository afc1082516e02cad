"""Columns as users name them."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
import polars as pl

from survacc.errors import InputError
from survacc.numerics.arrays import Bools, Ints

Column: TypeAlias = str | pl.Expr
Columns: TypeAlias = Column | Sequence[Column]
Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)

_CODES = [pl.Series([code], dtype=pl.Int8) for code in range(3)]


def column(given: Column, argument: str = "column") -> pl.Expr:
    """An expression as it is, or the column of exactly this name."""
    if isinstance(given, pl.Expr):
        return given
    if not isinstance(given, str):
        raise InputError(
            f"`{argument}` must be a column name or an expression, got {type(given).__name__}. "
            "Add the values to the frame with `with_columns`, then pass the column's name. "
            "One value for all rows is `pl.lit(value)`."
        )
    return pl.selectors.by_name(given).as_expr() if is_pattern(given) else pl.col(given)


def is_pattern(name: str) -> bool:
    """Whether polars would read this name as a pattern."""
    return name == "*" or (name.startswith("^") and name.endswith("$"))


def is_text(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.String | pl.Categorical | pl.Enum)


def as_codes(series: pl.Series, if_true: int, if_false: int) -> Ints:
    """A Boolean column without nulls, as int8. `to_numpy` unpacks bits thirty times as slowly."""
    return _CODES[if_true].zip_with(series, _CODES[if_false]).to_numpy()


def as_bools(series: pl.Series) -> Bools:
    return as_codes(series, 1, 0).view(np.bool_)


def frame_of(columns: Iterable[pl.Series]) -> pl.DataFrame:
    """Columns of one length, under their own names. The constructor renames one called ""."""
    first, *others = columns
    return first.to_frame().hstack(others)


def as_polars(frame: Any) -> Any:
    """Another library's frame as a DataFrame. Anything else stays as it is."""
    if type(frame).__module__.startswith("pandas") and hasattr(frame, "columns"):
        # Column by column, as polars would need pyarrow for any that holds text.
        return pl.DataFrame([_from_pandas(str(name), x) for name, x in frame.items()])
    is_table = hasattr(frame, "__arrow_c_stream__") or isinstance(frame, dict)
    is_own = isinstance(frame, pl.DataFrame | pl.Series)
    return pl.DataFrame(frame) if is_table and not is_own else frame


def _from_pandas(name: str, values: Any) -> pl.Series:
    if isinstance(values.dtype, np.dtype) and values.dtype != object:
        return pl.Series(name, values)
    is_known = values.notna().to_numpy()
    places = pl.Series(is_known.cumsum() - 1).set(pl.Series(~is_known), None)
    series = pl.Series(name, values[is_known].tolist(), strict=False).gather(places)
    if values.dtype == "category" and series.dtype == pl.Object:  # such as the bins of `pd.cut`
        return _from_pandas(name, values.cat.rename_categories(str))
    if values.dtype == "category" and series.dtype == pl.String:
        return series.cast(pl.Enum(values.cat.categories.tolist()))
    return series


def listed(given: Any) -> list[Any]:
    """None, one thing or several, as a list."""
    if given is None:
        return []
    return list(given) if isinstance(given, (list, tuple)) else [given]


def quoted(values: Sequence[object], most: int = 20) -> str:
    """The first of some names or levels, for a message."""
    return ", ".join(map(repr, values[:most])) + (", ..." if len(values) > most else "")


def check_choice(given: object, argument: str, allowed: Sequence[object]) -> None:
    """Refuse an option that is not among those allowed."""
    if not isinstance(given, (str, bool, np.bool_)) or given not in allowed:
        choices = ", ".join(map(repr, allowed))
        raise InputError(f"`{argument}` must be one of {choices}, got {given!r}.")
