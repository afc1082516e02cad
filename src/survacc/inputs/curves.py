"""Curves, which take a time and give a probability, both as polars expressions."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, islice
from typing import TypeAlias

import numpy as np
import polars as pl

from survacc import kernels
from survacc.arrays import Bools, Floats
from survacc.errors import InputError
from survacc.inputs import checks
from survacc.inputs.cohort import Cohort
from survacc.inputs.columns import frame_of, quoted
from survacc.inputs.selection import GROUP_KEY, Field, Selection
from survacc.inputs.step_curve import StepCurve
from survacc.inputs.times import ROUND_OFF, as_series, time_literal
from survacc.threads import thread_map

Curve: TypeAlias = Callable[[pl.Expr], pl.Expr]

# Internal columns that stand beside the user's own while a curve is evaluated.
_TIME, _GROUP, _RATIO = "\x00time", "\x00group", "\x00ratio"
# Curves from single-precision networks wobble by this much where they are flat.
_WOBBLE = 1e-6
# A Cox curve passes over all of its steps for each chunk.
_CHUNK, _MOST_CHUNKS = 1 << 18, 64
_HOW_TO_WRITE = (
    "A curve takes a time expression and gives a polars expression, as "
    "`lambda t: (-pl.col('rate') * t).exp()` does. Wrap an array of predictions in `survacc.curve`."
)


@dataclass(frozen=True, eq=False)
class CurveField:
    """A curve and its selected inputs.

    It is evaluated when it is read, so that a hundred horizons are never held at once.
    """

    label: str
    inputs: Sequence[Field]
    shared_times: Sequence[float]  # at which all rows are read
    fixed: Mapping[float, pl.Expr]  # the curve at those times
    steps: StepCurve | None  # in place of those, a table to look them up in
    varying: pl.Expr  # the curve at each row's own time
    covers: pl.Expr | None
    round_off: float  # the relative distance within which the curve takes a time for a step's

    @classmethod
    def select(
        cls,
        selection: Selection,
        curve: Curve,
        argument: str,
        name: str,
        times: Sequence[float],
        is_duration: bool,
    ) -> "CurveField":
        label = f"The curve {name!r}" + ("" if name == argument else f" (`{argument}`)")
        if not callable(curve):
            raise InputError(
                f"`{argument}` must be a curve, such as a Cox model's `.survival` or "
                f"`survacc.curve(...)`, got {type(curve).__name__}."
            )
        if isinstance(curve, StepCurve):
            curve = curve.bound(selection, initial=float(argument != "risk"))
        try:
            varying = curve(pl.col(_TIME))
        except TypeError as error:
            raise InputError(f"{label} cannot take a time expression. {_HOW_TO_WRITE}") from error
        if not isinstance(varying, pl.Expr):
            raise InputError(f"{label} gave a {type(varying).__name__}. {_HOW_TO_WRITE}")
        covers = curve.covers(pl.col(_TIME)) if hasattr(curve, "covers") else None
        names = [name for name in selection.inputs_of(varying, argument) if name != _TIME]
        inputs = [selection.add(name, argument, is_input=True) for name in names]
        if hasattr(curve, "with_stored_ratio") and len(times) > 1:
            ratio, curve = curve.with_stored_ratio(_RATIO)
            inputs.append(selection.add(ratio, argument, _RATIO))
            varying = curve(pl.col(_TIME))
        steps = curve if isinstance(curve, StepCurve) else None
        fixed = {} if steps else {time: curve(time_literal(time, is_duration)) for time in times}
        round_off = max(getattr(curve, "round_off", 0.0), ROUND_OFF)
        return cls(label, inputs, times, fixed, steps, varying, covers, round_off)

    def at(self, frame: pl.DataFrame, cohort: Cohort, times: Floats) -> Floats:
        """Each cohort row's value (NaN for null) at its own time, or at the one time given."""
        if len(times) == 1 and times[0] in self.shared_times:
            return self.of_rows(self.at_shared(frame, cohort, [times[0]])[0], cohort)
        # A Float32 time may lie just under the step that it stands for.
        slack = cohort.tolerance if cohort.tolerance > ROUND_OFF else 0
        return self._evaluate(frame, cohort, self.varying, times * (1 + slack))

    def at_shared(self, frame: pl.DataFrame, cohort: Cohort, times: list[float]) -> list[pl.Series]:
        """The whole frame's values at each of some `shared_times`."""
        if self.steps is None:
            return self._columns(frame, cohort, [self.fixed[time] for time in times], None)
        table = self._columns(frame, cohort, self.steps.expressions, None)
        return self.steps.at_each(table, as_series("", np.array(times), cohort.is_duration))

    def just_before(self, frame: pl.DataFrame, cohort: Cohort, times: Floats) -> Floats:
        """Left limits of a curve that starts at 1."""
        earlier = times * (1 - 3 * max(cohort.tolerance, self.round_off))
        if cohort.is_duration:
            earlier = np.minimum(earlier, times - 1e-6).clip(0)
        return np.where(times > 0, self._evaluate(frame, cohort, self.varying, earlier), 1.0)

    def has_ended(self, frame: pl.DataFrame, cohort: Cohort, values: Floats, end: Floats) -> Bools:
        """Per group, whether nulls among the `values` at `end` mean that the curve stops short."""
        if not np.isnan(values.max(initial=0)):
            return np.zeros(cohort.n_groups, np.bool_)
        if self.covers is None:
            return np.equal(cohort.sum(np.isnan(values)), cohort.sizes) & (cohort.sizes > 0)
        return cohort.sum(1 - self._evaluate(frame, cohort, self.covers, cohort.per_row(end))) > 0

    def checked(self, values: Floats, needed: Bools | None = None) -> Floats:
        """Probabilities, with 1 in the rows that are not needed."""
        values = values if needed is None else np.where(needed, values, 1.0)
        if checks.are_probabilities(values):
            return values
        names = quoted([field.name for field in self.inputs if field.name != _RATIO])
        checks.check_finite(
            values, self.label, f"Check the columns that it reads ({names}) for nulls."
        )
        return checks.check_probabilities(values, self.label, "A curve must give probabilities.")

    def ratio(self, later: Floats, earlier: Floats) -> Floats:
        """S(later) / S(earlier). One whom the curve has already given up has no chance left."""
        if rising := np.count_nonzero(later > earlier + _WOBBLE):
            remedy = "Pass a survival curve as `survival=`, and cumulative incidence as `risk=`."
            checks.refuse_rows(self.label, "survival that rises with time", int(rising), remedy)
        ratio: Floats = later / np.maximum(earlier, np.finfo(np.float64).smallest_subnormal)
        return np.minimum(ratio, 1, out=ratio)

    def _evaluate(
        self, frame: pl.DataFrame, cohort: Cohort, expression: pl.Expr, times: Floats
    ) -> Floats:
        return self.of_rows(self._columns(frame, cohort, [expression], times)[0], cohort)

    def _columns(
        self, frame: pl.DataFrame, cohort: Cohort, expressions: list[pl.Expr], times: Floats | None
    ) -> list[pl.Series]:
        """Some of this curve's expressions on the whole frame, as one query."""
        columns = [field.read(frame).alias(field.name) for field in self.inputs]
        if times is not None or not columns:
            own = np.zeros(frame.height)
            own[cohort.rows] = 0 if times is None else times
            columns.append(as_series(_TIME, own, cohort.is_duration))
        if GROUP_KEY in frame:
            columns.append(frame.get_column(GROUP_KEY).alias(_GROUP))
            expressions = [expression.over(_GROUP) for expression in expressions]
        named = (each.name.suffix(f" {k}") for k, each in enumerate(expressions))
        inputs = frame_of(columns)
        if len(expressions) == 1 and frame.height >= 2 * _CHUNK:
            # polars shares out expressions among its threads, or else a frame's chunks.
            size = max(_CHUNK, frame.height // _MOST_CHUNKS + 1)
            inputs = pl.concat(inputs.iter_slices(size), rechunk=False)
        # Only a lazy query computes what the expressions have in common just once.
        result = inputs.lazy().select(named).collect(engine="in-memory")
        if result.width != len(expressions) or result.height not in (1, frame.height):
            shape = result.height, result.width // len(expressions)
            raise InputError(f"{self.label} must give one value per row, got shape {shape}.")
        return result.get_columns()

    def of_rows(self, column: pl.Series, cohort: Cohort) -> Floats:
        if len(column) == 1:
            return np.full(len(cohort), checks.as_floats(column, self.label)[0])
        # Reading the column in its own order needs no copy of it, and is quick for tied times.
        values, places = np.empty(len(cohort)), cohort.places
        chunks = column.get_chunks() if 8 * len(column) >= _CHUNK * column.n_chunks() else [column]

        def put(piece: tuple[pl.Series, int]) -> None:
            chunk, start = piece
            kernels.sums.put(checks.as_floats(chunk, self.label), places[start:], values)

        starts = accumulate(map(len, chunks), initial=0)
        list(thread_map(put, zip(chunks, starts, strict=False), rows=len(column) // len(chunks)))
        return values


class CurveBatches:
    """Reads a curve at fixed times, `size` of them ahead, for threads that ask for one each."""

    def __init__(
        self, curve: CurveField, frame: pl.DataFrame, cohort: Cohort, times: list[float], size: int
    ) -> None:
        self._curve, self._frame, self._cohort, self._size = curve, frame, cohort, size
        self._unread = dict.fromkeys(times)
        self._ready: dict[float, pl.Series] = {}
        self._lock = threading.Lock()

    def at(self, time: float) -> Floats:
        with self._lock:
            if time not in self._ready:
                self._unread.pop(time, None)
                ahead = list(islice(self._unread, max(self._size - 1 - len(self._ready), 0)))
                for each in ahead:
                    del self._unread[each]
                columns = self._curve.at_shared(self._frame, self._cohort, [time, *ahead])
                self._ready.update(zip((time, *ahead), columns, strict=True))
            column = self._ready.pop(time)
        return self._curve.of_rows(column, self._cohort)
