"""The unit in which a chart shows times."""

from datetime import timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

from survacc.data.columns import check_choice
from survacc.errors import InputError

TIMES = ("time", "landmark", "horizon")
_DAY = 86400
_SHORT = {"days": _DAY, "hours": 3600, "minutes": 60, "seconds": 1}
_SECONDS = {"years": 365.25 * _DAY, "months": 365.25 / 12 * _DAY, "weeks": 7 * _DAY, **_SHORT}


class Unit(NamedTuple):
    name: str | None
    size: float = 1  # in the result's own unit, which for Durations is the second
    error_size: float = 1  # in the unit of an error of the time, which for Durations is the day


def in_unit(rows: pl.DataFrame, name: str | None) -> tuple[pl.DataFrame, Unit]:
    """Times as numbers. By default, Durations get the largest unit that the longest has two of."""
    times = [time for time in TIMES if time in rows and rows[time].count()]
    if name is not None and not times:
        raise InputError("This result has no time, landmark or horizon for `unit` to name.")
    durations = [time for time in times if rows.schema[time] == pl.Duration]
    if not durations:
        return rows, Unit(name)
    seconds = pl.col(durations).dt.total_seconds(fractional=True)
    if name is None:
        longest = rows.select(pl.max_horizontal(seconds.max())).item()
        name = next((unit for unit, size in _SHORT.items() if longest >= 2 * size), "seconds")
    check_choice(name, "unit", list(_SECONDS))
    size = _SECONDS[name]
    converted = [_divided(rows[time], size) for time in durations]
    return rows.with_columns(converted), Unit(name, size, size / _DAY)


def _divided(durations: pl.Series, seconds: float) -> pl.Series:
    """In numpy, as polars may round the same quotient differently in different chunks."""
    microseconds = durations.to_numpy() / np.timedelta64(1, "us")
    return pl.Series(durations.name, microseconds / (seconds * 1e6), nan_to_null=True)


def in_words(duration: timedelta) -> str:
    """As a whole number of years, days or months, in that order, or else on the clock."""
    for name in ("years", "days", "months"):
        count, rest = divmod(duration, timedelta(seconds=_SECONDS[name]))
        if not rest and (count or name == "days"):
            return f"{count} {name.removesuffix('s' * (count == 1))}"
    return str(duration)
