"""Times as floats. Durations count in seconds, and go back to being Durations in results."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction
from numbers import Real
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import polars as pl

from survacc.data.columns import Column, column
from survacc.errors import InputError
from survacc.numerics.arrays import Floats

Time: TypeAlias = float | timedelta | str
Times: TypeAlias = Time | Iterable[Time]
Numbers: TypeAlias = float | Iterable[float]

ROUND_OFF = 1e-10
SECONDS_PER_DAY = 86400.0
TICKS_PER_SECOND = {"ms": 1e3, "us": 1e6, "ns": 1e9}
_ROUND_OFF: dict[type, float] = {
    pl.Float64: ROUND_OFF,
    pl.Float32: 2 * float(np.finfo(np.float32).eps),
    pl.Float16: float(np.finfo(np.float16).eps) / 2,
}
# Exact types still meet the sum of a landmark and a horizon, which is a float.
_EXACT = 1e-15
# A year is 365.25 days, and a month a twelfth of it. "m" could mean either of two units.
_SECONDS = {"s": 1, "min": 60, "h": 3600, "d": 86400, "w": 604800, "mo": 2629800, "y": 31557600}
_SPAN = rf"([0-9]{{1,15}}(?:\.[0-9]+)?) ?({'|'.join(_SECONDS)})"


def round_off(dtype: pl.DataType) -> float:
    """The relative difference up to which two times of this type are one time."""
    return _ROUND_OFF.get(type(dtype), _EXACT)


class TimeAxis(NamedTuple):
    """How some times were given: how precisely, and whether as Durations."""

    tolerance: float = ROUND_OFF
    unit: Literal["us", "ns"] | None = None  # None for plain numbers

    @classmethod
    def of(cls, dtype: pl.DataType) -> "TimeAxis":
        if type(dtype) is pl.Duration:
            return cls(_EXACT, "ns" if dtype.time_unit == "ns" else "us")
        return _OF_FLOATS.get(type(dtype), _OF_EXACT)

    @property
    def is_duration(self) -> bool:
        return self.unit is not None

    @property
    def dtype(self) -> pl.DataType:
        """The type of the times in a result."""
        return pl.Float64() if self.unit is None else pl.Duration(self.unit)

    def series(self, name: str, times: Floats) -> pl.Series:
        """Floats as a column, NaN being null."""
        if self.unit is None:
            return pl.Series(name, times, nan_to_null=True)
        ticks = pl.Series(name, np.rint(times * TICKS_PER_SECOND[self.unit]), nan_to_null=True)
        return ticks.cast(pl.Int64, strict=False).cast(self.dtype)

    def literal(self, time: float) -> pl.Expr:
        """One time as an expression."""
        if self.unit is None:
            return pl.lit(time, pl.Float64)
        return pl.lit(round(time * TICKS_PER_SECOND[self.unit]), pl.Int64).cast(self.dtype)

    def text(self, time: float) -> str:
        """One time, for a message."""
        return f"{time:.6g}" if self.unit is None else f"{time / SECONDS_PER_DAY:.6g} days"

    def meeting(self, given: "GivenTimes | None", label: str) -> "TimeAxis":
        """The axis on which these times, which `label` names, compare with an argument's."""
        if given is None:
            return self
        if self.is_duration and not given.axis.is_duration:
            raise InputError(
                f"{label} is a Duration, so the number given as `{given.argument}` has no unit. "
                "Pass a datetime.timedelta, or a text such as '90d', '6mo' or '5y'."
            )
        if given.axis.is_duration and not self.is_duration:
            raise InputError(
                f"{label} holds plain numbers, but `{given.argument}` is a timedelta or has a "
                "unit. Pass a number in that column's unit."
            )
        coarser = given.axis.tolerance
        return self if coarser <= self.tolerance else TimeAxis(coarser, self.unit)

    def meeting_column(self, dtype: pl.DataType, label: str, own_label: str) -> "TimeAxis":
        """The same for another column of times."""
        other = TimeAxis.of(dtype)
        if other.is_duration != self.is_duration:
            raise InputError(
                f"{label} and {own_label} must both be Durations or both be numbers. "
                "Convert one of them."
            )
        return TimeAxis(max(self.tolerance, other.tolerance), self.unit)


_OF_FLOATS, _OF_EXACT = {kind: TimeAxis(x) for kind, x in _ROUND_OFF.items()}, TimeAxis(_EXACT)


@dataclass(eq=False)
class GivenTimes:
    """A time or a list of times that was passed as an argument."""

    argument: str
    values: Floats
    axis: TimeAxis

    @classmethod
    def parse(cls, given: Any, argument: str) -> "GivenTimes":
        items, unit = _items(given), None
        values = _floats(items)
        if values is None and None not in (ticks := [_nanoseconds(item) for item in items]):
            values = np.array([tick / 10**9 for tick in ticks if tick is not None])
            unit = "ns" if any(tick % 1000 for tick in ticks if tick) else "us"
        if values is None or not len(values):
            raise InputError(
                f"`{argument}` must be a time or a list of times (all numbers, or all timedelta), "
                f"got {given!r}. Durations may also be written as '90d', in {', '.join(_SECONDS)}."
            )
        if not 0 <= values[values.argmin()] <= values[values.argmax()] < math.inf:
            raise InputError(f"`{argument}` must be finite and not negative, got {given!r}.")
        tolerance = _EXACT
        if unit is None and (decimals := _as_decimals(items, values)) is not None:
            values, tolerance = decimals, _ROUND_OFF[pl.Float32]
        return cls(argument, values, TimeAxis(tolerance, unit))  # type: ignore[arg-type]

    @classmethod
    def parse_one(cls, given: Any, argument: str, reason: str) -> "GivenTimes":
        times = cls.parse(given, argument)
        if len(times.values) > 1:
            raise InputError(f"`{argument}` must be one time, {reason}")
        return times


def parse_numbers(given: Any, argument: str) -> Floats:
    """A number or a list of numbers, such as thresholds, in the order given."""
    values = _floats(items := _items(given))
    if values is None or not len(values) or np.isnan(values).any():
        raise InputError(f"`{argument}` must be a number or a list of numbers, got {given!r}.")
    decimals = _as_decimals(items, values) if _is_narrow(items) else None
    return values if decimals is None else decimals


def time_expression(time: Column | Time) -> pl.Expr:
    """The time at which a user calls a curve."""
    if isinstance(time, str | pl.Expr):
        return column(time)
    if isinstance(time, pl.Series) or time is None:
        return pl.lit(time)
    if isinstance(time, Iterable) and getattr(time, "shape", None) != ():
        raise InputError(
            f"A curve takes one time or a column of times, got {type(time).__name__}. It gives an "
            "expression: for several times, write "
            "`frame.with_columns(curve(t).alias(str(t)) for t in times)`."
        )
    if isinstance(time, int | float) and not 0 <= time < math.inf:
        return pl.lit(float(max(time, -1)) if time < 1e308 else time * math.inf)
    given = GivenTimes.parse(time, "time")
    literal = given.axis.literal(given.values[0])
    return literal.cast(pl.Float32) if given.axis.tolerance > ROUND_OFF else literal


def _items(given: Any) -> Any:
    """One value or many, as a list or an array. An array keeps its type, and so its precision."""
    if hasattr(given, "__array__"):
        array = np.array(given, copy=None, ndmin=1)
        return array if array.ndim == 1 and array.dtype.kind in "fiu" else list(array)
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _floats(items: Any) -> Floats | None:
    """None unless all are real numbers that a float can hold."""
    kinds = () if isinstance(items, np.ndarray) else set(map(type, items))
    for kind in kinds:
        if not issubclass(kind, Real | Decimal) or issubclass(kind, bool | np.timedelta64):
            return None
    try:
        return np.array(items, np.float64)
    except OverflowError:
        return None


def _is_narrow(items: Any) -> bool:
    return len(items) > 0 and type(items[0]) in (np.float32, np.float16)


def _as_decimals(items: Any, values: Floats) -> Floats | None:
    """Float32 values as the decimals that they print as, even after `.tolist()`. Else None."""
    if _is_narrow(items):
        decimals = np.array([float(str(item)) for item in items])
        return decimals if (decimals != values).any() else None
    # A Float32 leaves the last 29 bits of a float empty, and a rounded one fills the 4 before.
    bits = int(np.bitwise_or.reduce(values.view(np.int64)))
    if bits & (2**29 - 1) or not bits & (2**33 - 1) or values.max() >= 2**20:
        return None
    return values.astype(np.float32).astype(str).astype(np.float64)


def is_span(text: str) -> bool:
    """Whether it is a length of time, such as "1y6mo"."""
    return re.fullmatch(f"(?:{_SPAN})+", text) is not None


def _nanoseconds(time: Any) -> int | None:
    if isinstance(time, str) and is_span(time):
        parts = re.findall(_SPAN, time)
        return round(sum(Fraction(number) * _SECONDS[unit] for number, unit in parts) * 10**9)
    if isinstance(time, np.timedelta64) and not np.isnat(time):
        if np.datetime_data(time.dtype)[0] == "ns":
            return int(time.astype(np.int64))
        time = time.astype("timedelta64[us]").item()
    if not isinstance(time, timedelta):
        return None
    microseconds = (time.days * 86400 + time.seconds) * 10**6 + time.microseconds
    return microseconds * 1000 + int(getattr(time, "nanoseconds", 0))  # as pandas has
