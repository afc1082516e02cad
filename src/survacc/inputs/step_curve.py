"""Step curves through predictions at fixed times: the way in for other packages' models."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from survacc.arrays import Floats, Ints
from survacc.errors import InputError
from survacc.inputs import checks
from survacc.inputs.columns import Column
from survacc.inputs.selection import Selection
from survacc.inputs.times import ROUND_OFF, GivenTimes, Time, round_off, time_expression

_LABEL = "The `values` of a curve"
# A curve's direction is judged from the first `_SAMPLE` rows, if `_FEWEST` of them show one.
_SAMPLE, _FEWEST = 200, 10


@dataclass(frozen=True, eq=False, repr=False)
class StepCurve:
    """What `survacc.curve` gives. Call it with a time to get an expression."""

    _values: tuple[pl.Expr, ...]
    _times: GivenTimes
    _initial: float | None = None  # unless a metric says, 0 in rows that rise and 1 in the others

    def __call__(self, time: Column | Time) -> pl.Expr:
        when = time_expression(time)
        rows = pl.struct(pl.struct(self._values).alias("values"), when.alias("time"))
        if when.meta.is_literal():
            moment = pl.select(when).to_series()
            return (
                pl.struct(self._values)
                .map_batches(
                    lambda table: self._look_up(table, moment), pl.Float64, is_elementwise=True
                )
                .alias("curve")
            )
        return rows.map_batches(
            lambda both: self._look_up(*both.struct.unnest()), pl.Float64, is_elementwise=True
        ).alias("curve")

    def covers(self, time: Column | Time) -> pl.Expr:
        """Whether the curve reaches this time."""
        return time_expression(time).map_batches(
            lambda when: pl.Series(self._steps(when) < len(self._times.values)),
            pl.Boolean,
            is_elementwise=True,
        )

    def __repr__(self) -> str:
        return f"<step curve through {len(self._times.values)} times>"

    def bound(self, selection: Selection, initial: float) -> "StepCurve":
        """This curve with its selectors resolved, and with its value before the first time."""
        found = [
            item for each in self._values for item in selection.expand(each, "values").values()
        ]
        values = tuple(item.alias(str(k)) for k, item in enumerate(found))
        return replace(self, _values=values, _initial=initial)

    @property
    def expressions(self) -> list[pl.Expr]:
        """The columns of predictions."""
        return list(self._values)

    def at_each(self, table: list[pl.Series], times: pl.Series) -> list[pl.Series]:
        """The curve at each of some times, from the columns that its `expressions` gave."""
        self._check(table)
        return [pl.Series(self._at_steps(table, step)) for step in self._steps(times)[:, None]]

    def _steps(self, when: pl.Series) -> Ints:
        """The step that holds each time: -1 before the first, and one too many past the last."""
        self._times.check_unit(when.dtype == pl.Duration, "The time at which the curve is read")
        time = checks.as_times(when, "The time at which the curve is read")
        times, slack = np.array(self._times.values), 1 + max(round_off(when.dtype), ROUND_OFF)
        steps: Ints = np.searchsorted(times / slack, time, side="right") - 1
        steps += ~(time <= times[-1] * slack)
        return steps

    def _look_up(self, table: pl.Series, when: pl.Series) -> pl.Series:
        columns = table.struct.unnest().get_columns()
        self._check(columns)
        return pl.Series(self._at_steps(columns, self._steps(when)), nan_to_null=True)

    def _at_steps(self, columns: list[pl.Series], steps: Ints) -> Floats:
        low, high, last = steps.min(initial=0), steps.max(initial=0), len(self._times.values) - 1
        values = _at(columns, steps.clip(0, last))
        if low < 0:
            is_flat_or_falls = _at(columns, np.array([last])) <= values
            initial = is_flat_or_falls if self._initial is None else self._initial
            values = np.where((steps < 0) & (values == values), initial, values)
        if high > last:
            values = np.where(steps > last, np.nan, values)
        return values

    def _check(self, columns: list[pl.Series]) -> None:
        self._check_count(columns)
        self._check_direction(columns)

    def _check_direction(self, columns: list[pl.Series]) -> None:
        """Predictions made time by time may wobble, but many rows cannot all run the wrong way."""
        if self._initial is None or len(columns[0]) < _FEWEST:
            return
        first, last = (_at([columns[k][:_SAMPLE]], np.array([k])) for k in (0, -1))
        gain = last - first if self._initial else first - last
        if np.count_nonzero(gain > 0) >= _FEWEST and not (gain < 0).any():
            raise InputError(
                f"{_LABEL} {'rise' if self._initial else 'fall'} with time. Pass a survival curve "
                "as `survival=`, and cumulative incidence as `risk=`."
            )

    def _check_count(self, columns: list[pl.Series]) -> None:
        count, dtype = len(self._times.values), columns[0].dtype
        remedy = "Give one value per time."
        if len(columns) == 1 and dtype == pl.List:
            if wrong := int((columns[0].list.len() != count).sum()):
                checks.refuse_rows("The curve", f"other than {count} values", wrong, remedy)
            return
        found = dtype.size if len(columns) == 1 and isinstance(dtype, pl.Array) else len(columns)
        if found != count:
            raise InputError(f"The curve has {found} values per row and {count} `times`. {remedy}")


def _at(columns: list[pl.Series], steps: Ints) -> Floats:
    """Each row's value at its own step, or at the one step given."""
    first = columns[0]
    if first.dtype in (pl.List, pl.Array):
        index = int(steps[0]) if len(steps) == 1 else pl.Series(steps)
        items = first.list if first.dtype == pl.List else first.arr
        return checks.as_floats(items.get(index), _LABEL)
    if len(steps) == 1:
        return checks.as_floats(columns[steps[0]], _LABEL)
    values = np.empty(len(first))
    for step, candidates in enumerate(columns):
        np.copyto(values, checks.as_floats(candidates, _LABEL), where=steps == step)
    return values
