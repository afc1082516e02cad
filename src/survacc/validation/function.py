"""A user's function as a learner."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from survacc.data import checks
from survacc.data.cohort import Cohort
from survacc.data.curves import Curve, is_marked, select_curve
from survacc.data.predictions import Prediction
from survacc.data.sample import Sample
from survacc.data.selection import Selection
from survacc.data.times import TimeAxis
from survacc.errors import InputError
from survacc.numerics.arrays import Bools, Floats, Ints
from survacc.numerics.sums import ones
from survacc.validation.windows import Windows

Function: TypeAlias = Callable[[pl.DataFrame, pl.DataFrame], Any]

_CONTRACT = (
    "Return the risk by the horizon for each row of `test`, or a survival curve such as "
    "`model.survival` (with `cause`, `model.incidence`)."
)


class LearnerError(InputError):
    """A learner gave something that is no prediction. Other training rows would not mend that."""


@dataclass(frozen=True)
class FunctionLearner:
    name: str
    function: Function
    frame: pl.DataFrame  # with all of the user's columns
    is_counted: Bools  # the function sees no other rows
    axis: TimeAxis
    has_cause: bool
    windows: Windows

    failures = Exception  # every package has its own for a fit that fails

    def __call__(self, copies: Ints | Bools, wanted: Bools) -> Floats:
        train = self.frame[np.arange(len(copies)).repeat(copies * self.is_counted)]
        test = self.frame[rows := np.flatnonzero(wanted & self.is_counted)]
        given = self.function(train, test.clone())
        predicted = np.full((len(self.windows), np.count_nonzero(wanted)), np.nan)
        predicted[:, self.is_counted[wanted]] = (
            list(self._of_curve(given, test, rows))
            if callable(given)
            else self._of_risks(given, test)
        )
        return predicted

    def _of_risks(self, given: Any, test: pl.DataFrame) -> Floats:
        if is_marked(given, "survival"):
            raise self._error("the chance of survival, in which higher means later")
        if isinstance(given, pl.Expr):
            given = test.with_columns(_=pl.struct(given))["_"].struct.unnest()
        try:
            risks = np.asarray(given, np.float64)
        except (TypeError, ValueError):
            raise self._error(f"a {type(given).__name__}") from None
        shape = test.height, len(self.windows)
        is_one_column = risks.shape == (test.height,) and len(self.windows) == 1
        if risks.shape != shape and not is_one_column:
            found = "no array" if risks.ndim == 0 else f"an array of shape {risks.shape}"
            raise self._error(f"{found} for {shape[0]:,} row(s) and {shape[1]} window(s)")
        risks = risks.reshape(shape).T
        if self.windows.horizons is None:
            return risks
        if (np.abs(risks - 0.5) > 0.5 + checks.PROBABILITY_SLACK).any():
            span = f"from {np.nanmin(risks):.6g} to {np.nanmax(risks):.6g}"
            raise self._error(f"values {span}, which are not probabilities")
        return 1 - risks.clip(0, 1) if self.windows.as_survival else risks.clip(0, 1)

    def _of_curve(self, curve: Curve, test: pl.DataFrame, rows: Ints) -> Iterator[Floats]:
        if (horizons := self.windows.horizons) is None:
            raise LearnerError(
                f"The learner {self.name!r} gave a curve. Pass the `horizon` at which to read it."
            )
        if self.has_cause and is_marked(curve, "survival"):
            raise self._error("a survival curve, and with `cause` 1 - survival is no incidence")
        is_survival = not (self.has_cause or is_marked(curve, "incidence"))
        selection = Selection(test)
        selection.add(test.columns[0], "learner")  # a curve that reads no column still needs rows
        read = select_curve(selection, curve, "survival" if is_survival else "risk", self.name)
        prediction = Prediction(is_survival, read(selection.collect()))
        can_be_conditioned = not self.has_cause or getattr(curve, "has_event_free", False)
        for landmark in self.windows.landmarks:
            if landmark is not None and not can_be_conditioned:
                raise LearnerError(
                    f"The learner {self.name!r} gave an incidence curve that cannot be conditioned "
                    "on a `landmark` without the other causes' curves. Return the `incidence` of "
                    "`cox(cause=)`, or the risks in the window."
                )
            cohort, starts = _by_landmark(rows, landmark, self.axis)
            sample = Sample(cohort, starts, horizons, [prediction], "probabilities")
            for k in range(len(horizons)):
                window, scores = sample.scored(0, sample.window(slice(k, k + 1)))
                values = scores.survival if self.windows.as_survival else scores.risk
                if window.is_defined is not None:
                    values = np.where(window.is_defined, values, np.nan)
                yield values.take(cohort.places)

    def _error(self, found: str) -> LearnerError:
        return LearnerError(f"The learner {self.name!r} gave {found}. {_CONTRACT}")


def _by_landmark(
    rows: Ints, landmark: Floats | None, axis: TimeAxis
) -> tuple[Cohort, Floats | None]:
    """The test rows without their outcomes, in a group for each landmark, and those landmarks."""
    own = np.zeros(len(rows)) if landmark is None else landmark.take(rows)
    starts, sizes = np.unique(own, return_counts=True)
    order, bounds = own.argsort(kind="stable").astype(np.int32), np.append(0, sizes.cumsum())
    outcomes = np.zeros(len(rows)), np.zeros(len(rows), np.int8)
    cohort = Cohort(order, bounds, bounds, *outcomes, ones(len(rows)), axis)
    return cohort, None if landmark is None else starts
