"""Columns as checked arrays. `label` names the user's column in messages."""

from math import inf
from numbers import Integral
from typing import NoReturn

import numpy as np
import polars as pl

from survacc.data.columns import as_bools, as_codes, is_text, quoted
from survacc.data.selection import MAX_ROWS
from survacc.data.times import TICKS_PER_SECOND
from survacc.errors import InputError, RowError
from survacc.numerics.arrays import (
    CASE,
    CENSORED,
    COMPETING,
    EXACT_FLOATS,
    MAX_SCALE,
    Bools,
    Floats,
    Ints,
)
from survacc.numerics.sums import extremes, has_nan

# Of groups times windows times the points that were asked for. A row takes about 200 bytes.
MAX_POINTS = 100_000_000
_CENSORED = np.array(CENSORED, np.int8)
_LARGE = 1 << 22
_NUMPY = np.generic, np.ndarray
CENSORED_LABEL = "censored"
FILL_OR_FILTER = "Fill them in, or filter those rows out."
# How far a probability may stray by round-off, as in a sum of single-precision masses.
PROBABILITY_SLACK = 1e-5


def refuse_rows(label: str, found: str, count: int, remedy: str) -> NoReturn:
    """Raise the error for bad values: the column, what was found, how often, and the remedy."""
    rows = "1 row" if count == 1 else f"{count:,} rows"
    raise RowError(f"{label} has {found} in {rows}. {remedy}")


def check_whole(
    given: object, argument: str, least: int, most: int = MAX_ROWS, hint: str = ""
) -> int:
    """A whole number within these limits."""
    number = given.item() if isinstance(given, _NUMPY) and not given.ndim else given
    if type(number) is int and least <= number <= most:
        return number
    is_open = most >= MAX_ROWS and not (type(number) is int and number > most)
    limits = f"from {least} on" if is_open else f"from {least} to {most:,}"
    raise InputError(f"`{argument}` must be a whole number {limits}, got {given!r}. {hint}".strip())


def check_seed(seed: object) -> int:
    return check_whole(seed, "seed", 0, 2**128)


def check_result_height(height: int, remedy: str, limit: int = MAX_ROWS) -> None:
    if height > limit:
        raise InputError(
            f"The result would have {height:,} rows, and the limit is {limit:,}. {remedy}"
        )


def check_no_nulls(series: pl.Series, label: str, remedy: str = FILL_OR_FILTER) -> None:
    if series.has_nulls():
        refuse_rows(label, "null values", series.null_count(), remedy)


def as_floats(series: pl.Series, label: str) -> Floats:
    """A numeric or Boolean column as floats, with NaN for null. The values are not checked."""
    dtype = series.dtype
    if type(dtype) is pl.Float64:
        if series.n_chunks() > 1 and len(series) > _LARGE:
            # Unlike polars, numpy gives a copy's memory back as soon as it is freed.
            return np.concatenate([chunk.to_numpy() for chunk in series.get_chunks()])
        return series.to_numpy()
    if dtype.is_numeric() or dtype in (pl.Boolean, pl.Null):
        return series.cast(pl.Float64).to_numpy()
    if is_text(dtype):
        remedy = (
            "Convert numbers with `.cast(pl.Float64)`, and give each label a number with "
            "`.replace_strict(...)`."
        )
        refuse_rows(label, "text", series.count(), remedy)
    remedy = "Pass a numeric column."
    if dtype in (pl.Date, pl.Datetime):
        remedy = "Subtract the date on which follow-up starts, which gives a Duration."
    elif isinstance(dtype, pl.Array) and dtype.shape == (1,):
        remedy = "Take each row's one value with `.arr.first()`."
    elif dtype in (pl.List, pl.Array):
        remedy = "For predictions at several times, pass `survacc.curve(column, times=...)`."
    raise InputError(f"{label} has type {dtype}, where numbers are needed. {remedy}")


def as_any_floats(series: pl.Series, label: str) -> np.ndarray:
    """`as_floats`, but a Float32 column keeps its type and its memory."""
    return series.to_numpy() if series.dtype == pl.Float32 else as_floats(series, label)


def check_not_nan(values: Floats, label: str, remedy: str = FILL_OR_FILTER) -> None:
    if has_nan(values):
        refuse_rows(label, "null or NaN values", int(np.isnan(values).sum()), remedy)


def check_finite(values: Floats, label: str, remedy: str = FILL_OR_FILTER) -> tuple[float, float]:
    """Refuse NaN (which nulls have become) and infinity. Gives the least and greatest value."""
    low, high = extremes(values)
    if not -inf < low <= high < inf:
        check_not_nan(values, label, remedy)
        refuse_rows(label, "infinite values", int(np.isinf(values).sum()), remedy)
    return low, high


def read_numbers(series: pl.Series, label: str) -> Floats:
    """Finite numbers."""
    values = as_floats(series, label)
    check_no_nulls(series, label)
    check_finite(values, label)
    return values


def as_times(series: pl.Series, label: str) -> Floats:
    """A time column as floats, a Duration in seconds. The values are not checked."""
    dtype = series.dtype
    if type(dtype) is pl.Duration:
        return as_floats(series.to_physical(), label) / TICKS_PER_SECOND[dtype.time_unit]
    if type(dtype) is pl.Boolean:
        raise InputError(f"{label} is Boolean, where times are needed. Pass the time column.")
    return as_floats(series, label)


def read_times(series: pl.Series, label: str) -> Floats:
    """Finite times from zero on. A Duration is read in seconds."""
    check_no_nulls(series, label)
    values = as_times(series, label)
    if check_finite(values, label)[0] < 0:
        remedy = "Measure time from the start of follow-up, or filter those rows out."
        refuse_rows(label, "negative times", int((values < 0).sum()), remedy)
    return values


def read_weights(series: pl.Series, label: str, groups: Ints | None = None) -> Floats:
    """Finite weights from zero on, whose products neither overflow nor all vanish in a group."""
    remedy = "Give a row that should not count the weight 0."
    values = as_floats(series, label)
    check_no_nulls(series, label, remedy)
    low, high = check_finite(values, label, remedy)
    if low < 0:
        refuse_rows(label, "negative weights", int((values < 0).sum()), remedy)
    remedy = "Divide the weights by their greatest, within each group."
    if high > MAX_SCALE:
        refuse_rows(label, f"weights above {MAX_SCALE:g}", int((values > MAX_SCALE).sum()), remedy)
    if low < 1 / MAX_SCALE and (is_tiny := (values > 0) & (values < 1 / MAX_SCALE)).any():
        groups = np.zeros(len(values), np.int32) if groups is None else groups
        is_all_tiny = np.bincount(groups, values >= 1 / MAX_SCALE) == 0
        if count := np.count_nonzero(is_tiny & is_all_tiny.take(groups)):
            refuse_rows(label, f"only weights below {1 / MAX_SCALE:g}", int(count), remedy)
    return values


def read_counts(series: pl.Series, label: str) -> Floats:
    """Whole numbers from zero on, whose sum a float holds exactly."""
    values = read_numbers(series, label)
    if wrong := np.count_nonzero((values < 0) | (values != np.floor(values))):
        remedy = "Give the number of subjects in each row. Pass sampling weights as `weight=`."
        refuse_rows(label, "negative or fractional counts", int(wrong), remedy)
    if values.sum() >= EXACT_FLOATS:
        raise InputError(f"{label} adds up to {values.sum():.3g} subjects, and the limit is 2^53.")
    return values


def are_probabilities(values: Floats) -> bool:
    low, high = extremes(values)
    return low >= 0 and high <= 1


def check_probabilities(values: Floats, label: str, remedy: str) -> Floats:
    """Values in [0, 1]. Round-off past either end is cut off."""
    if are_probabilities(values):
        return values
    low, high = check_finite(values, label)
    if low < -PROBABILITY_SLACK or high > 1 + PROBABILITY_SLACK:
        count = np.count_nonzero((values < -PROBABILITY_SLACK) | (values > 1 + PROBABILITY_SLACK))
        found = f"probabilities outside [0, 1] (from {low:.6g} to {high:.6g})"
        if low >= 0 and 2 < high <= 100:
            remedy += " Divide percentages by 100."
        refuse_rows(label, found, int(count), remedy)
    return values.clip(0, 1) if low < 0 or high > 1 else values


def read_flags(series: pl.Series, label: str, remedy: str) -> Bools:
    """Booleans, or 0/1 of any numeric type."""
    values = _status_codes(series, label, remedy)
    if values.dtype == np.bool_:
        return values
    flags: Bools = values == 1
    if wrong := np.count_nonzero(values != 0) - np.count_nonzero(flags):
        found = ", ".join(f"{value:g}" for value in np.unique(values[~flags & (values != 0)])[:4])
        refuse_rows(label, f"values other than 0 and 1 ({found})", int(wrong), remedy)
    return flags


def check_cause(cause: object) -> None:
    if cause is None:
        return
    is_number = isinstance(cause, Integral) and 1 <= int(cause) < 2**53
    if not (is_number or (isinstance(cause, str) and cause != CENSORED_LABEL)):
        raise InputError(
            f"`cause` must be the name or the positive whole number that `event` holds for it, got "
            f"{cause!r}. Label censoring {CENSORED_LABEL!r}, or code it as 0."
        )


def read_status(series: pl.Series, label: str, cause: int | str | None = None) -> Ints:
    """Each row's status code (int8), from 0/1 or, with `cause`, from named or numbered causes."""
    if isinstance(cause, str):
        series, cause = _numbered(series, label, cause), 1
    if cause is None:
        if type(series.dtype) is pl.Boolean and not series.has_nulls():
            return as_codes(series, CASE, CENSORED)
        remedy = (
            "Say which value is the event, as in `event=pl.col(...) == value` (2, in R's 1/2 "
            "coding); for competing risks, pass `cause=`, with censoring as 0 or 'censored'."
        )
        return (~read_flags(series, label, remedy)).view(np.int8) * _CENSORED
    remedy = (
        "With a number as `cause`, code censoring as 0 and each cause as a positive whole number. "
        "For labels, pass the cause's name."
    )
    codes = _status_codes(series, label, remedy)
    wrong = codes < 0
    if codes.dtype.kind == "f":
        wrong |= codes != np.floor(codes)
    if wrong.any():
        refuse_rows(label, "negative or fractional values", int(wrong.sum()), remedy)
    status = np.full(len(codes), COMPETING, np.int8)
    status += (codes == 0).view(np.int8) * np.int8(CENSORED - COMPETING)
    status += (codes == cause).view(np.int8) * np.int8(CASE - COMPETING)
    return status


def _numbered(series: pl.Series, label: str, cause: str) -> pl.Series:
    """Labels as 0 for censored, 1 for the cause and 2 for any other."""
    if not is_text(series.dtype):
        raise InputError(
            f"{label} has type {series.dtype}, and `cause` is the name {cause!r}. Pass the cause's "
            "number, or a column of labels."
        )
    check_no_nulls(series, label)
    if isinstance(series.dtype, pl.Enum):
        labels, remedy = series.dtype.categories.to_list(), ""
    else:
        labels = series.unique().to_list()
        remedy = " If one of them does not occur, cast it to a `pl.Enum` that has it."
    others = [x for x in labels if x != CENSORED_LABEL and x.strip().lower() == CENSORED_LABEL]
    if len(series) and (others or not {cause, CENSORED_LABEL} <= set(labels)):
        raise InputError(
            f"{label} needs the labels {cause!r} and, in this one spelling, {CENSORED_LABEL!r}. It "
            f"has {quoted(sorted(labels))}. Rename them with `.replace(...)`.{remedy}"
        )
    if series.is_empty():
        return series.to_physical().cast(pl.Int8)
    return (series != CENSORED_LABEL).cast(pl.Int8) * 2 - (series == cause).cast(pl.Int8)


def _status_codes(series: pl.Series, label: str, remedy: str) -> np.ndarray:
    check_no_nulls(series, label)
    if type(dtype := series.dtype) is pl.Boolean:
        return as_bools(series)
    if is_text(dtype):
        found = ", ".join(map(repr, series.unique().sort().head(4)))
        refuse_rows(label, f"text ({found})", len(series), remedy)
    # numpy has no 128-bit integers.
    if dtype.is_integer() and dtype not in (pl.Int128, pl.UInt128):
        return series.to_numpy()
    return read_numbers(series, label)
