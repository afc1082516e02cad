"""The regression of the outcome on a prediction, which calibration is read from."""

from typing import Literal, TypeAlias, get_args

import numpy as np

from survacc.data.columns import check_choice
from survacc.data.notes import Note
from survacc.data.scores import Scores
from survacc.data.window import Window
from survacc.errors import InputError
from survacc.inference.metric import Arguments, Metric, is_independent
from survacc.metrics.calibration.cloglog import spline_term
from survacc.metrics.calibration.regressions import Regression, fit_binomial, fit_cox
from survacc.metrics.levels import Levels
from survacc.numerics.arrays import Bools, Floats, Ints
from survacc.numerics.caching import cached
from survacc.numerics.quantiles import neighbours
from survacc.numerics.statistic import Statistic
from survacc.numerics.sums import take

Method: TypeAlias = Literal["ipcw", "cox"]

_KNOTS = np.array([0.1, 0.5, 0.9])
_CERTAIN = "predictions of exactly 0 or 1"


class CalibrationMetric(Metric):
    """`argument` is the keyword under which the user gave the method."""

    reads = "probabilities"

    def __init__(self, method: Method, argument: str = "method") -> None:
        check_choice(method, argument, get_args(Method))
        self.method, self._argument = method, argument

    def check(self, given: Arguments) -> None:
        argument = self._argument
        if self.method == "cox" and given.cause is not None:
            raise InputError(
                f"A Cox model of one cause gives no cumulative incidence, so `{argument}='cox'` "
                f"cannot be combined with `cause`. Pass `{argument}='ipcw'`."
            )
        if self.method == "cox" and not (
            given.censoring is None or is_independent(given.censoring)
        ):
            raise InputError(
                f"`{argument}='cox'` uses no censoring weights. Pass `{argument}='ipcw'`, or leave "
                "`censoring` out."
            )


def weighted_quantiles(bounds: Ints, values: Floats, weight: Floats, shares: Floats) -> Floats:
    """Groups by shares, of values that ascend in each group. NaN in a group without weight."""
    low, high = np.empty((2, len(bounds) - 1, len(shares)), np.int64)
    neighbours(bounds, weight, shares, low, high)
    values = np.append(values, np.nan)
    quantiles: Floats = (values[low] + values[high]) / 2
    return quantiles


class Recalibration:
    """Regressions on x = log(-log(1 - risk)), in every group.

    A prediction of exactly 0 or 1 has no x. Such rows stay out of the regressions, and the curve's
    value there is the risk that was observed among them.
    """

    def __init__(self, window: Window, scores: Scores, method: Method, influence: bool) -> None:
        self.window, self.scores, self.influence = window, scores, influence
        self._fit = fit_cox if method == "cox" else fit_binomial
        cohort = self.cohort = window.cohort
        self.x = np.log(scores.cumulative_hazard)
        self.is_regular: Bools = np.isfinite(self.x)
        # The rows that were given a risk of 0, and of 1.
        self.certain: dict[float, Bools] = {}
        if not self.is_regular.all():
            self.certain = {0.0: self.x == -np.inf, 1.0: self.x == np.inf}
            self.x[~self.is_regular] = 0

        self.levels = Levels(cohort, scores)
        self.level_x = take(self.x, self.levels.examples)
        self.level_weight = self.levels.sum(cohort.weight * self.is_regular)
        knots = weighted_quantiles(self.levels.bounds, self.level_x, self.level_weight, _KNOTS)
        self._knots = np.nan_to_num(knots)
        self.z, self.s = self.terms(cohort.group_bounds, self.x)
        self.has_regular: Bools = knots[:, 0] == knots[:, 0]

    def terms(self, bounds: Ints, x: Floats) -> tuple[Floats, Floats]:
        """The regressions' linear and bending term, at values that lie group by group."""
        z, s = np.empty((2, len(x)))
        spline_term(bounds, self._knots, x, z, s)
        return z, s

    def line(self) -> Regression:
        return self._fit(self.window, self.z, self.s, self.is_regular, 2, self.influence)

    @cached
    def spline(self) -> Regression:
        return self._fit(self.window, self.z, self.s, self.is_regular, 3, self.influence)

    @cached
    def observed_where_certain(self) -> dict[float, Statistic]:
        """NaN in a group in which no such row has a known outcome."""
        return {
            risk: self.window.observed_risk(self.influence, rows)
            for risk, rows in self.certain.items()
        }

    def slope(self) -> tuple[Statistic, list[Note], list[Note]]:
        """The line's slope, why it is undefined, and remarks."""
        line, cohort = self.line(), self.cohort
        influence = line.influence_of_term(1) if self.influence else None
        undefined, remarks = self._certain_notes("slope")
        undefined += [Note("no slope, as the predictions do not vary", line.terms == 1)]
        undefined += line.undefined
        return Statistic(line.coefficients[:, 1], influence, cohort.sizes), undefined, remarks

    def intercept(self) -> tuple[Statistic, list[Note], list[Note]]:
        """What must be added to x, why that is undefined, and remarks."""
        fit = self._fit(self.window, self.z, self.s, self.is_regular, 1, self.influence)
        influence = fit.influence_of_term(0) if self.influence else None
        value = fit.coefficients[:, 0] - self._knots[:, 1]
        undefined, remarks = self._certain_notes("intercept")
        return Statistic(value, influence, self.cohort.sizes), undefined + fit.undefined, remarks

    def _certain_notes(self, name: str) -> tuple[list[Note], list[Note]]:
        wrong = f"no {name}, as {_CERTAIN} proved wrong: clip them, as in `.clip(0.001, 0.999)`"
        undefined = [
            Note(wrong, abs(x.value - risk) > 0) for risk, x in self.observed_where_certain.items()
        ]
        undefined.append(Note(f"no {name}, as there are only {_CERTAIN}", ~self.has_regular))
        return undefined, [Note(f"{_CERTAIN} came true and are left out", self._has_certain)]

    def curve_notes(self) -> tuple[list[Note], list[Note]]:
        """Why each group's curve is undefined, and remarks."""
        is_short = self.has_regular & (self.spline.terms < 3)
        remarks = [
            Note("too few distinct predictions for a spline", is_short),
            Note(f"at {_CERTAIN}, the curve is the risk observed there", self._has_certain),
        ]
        return [
            Note(why, where & self.has_regular) for why, where in self.spline.undefined
        ], remarks

    @cached
    def fitted(self) -> Floats:
        """The curve at each row's prediction."""
        fitted = -np.expm1(-self._hazard)
        for risk, rows in self.certain.items():
            # With no outcome to go by, the curve's own limit stands.
            observed = np.nan_to_num(self.observed_where_certain[risk].value, nan=risk)
            fitted = np.where(rows, self.cohort.per_row(observed), fitted)
        return fitted

    def through_curve(self, mean: Statistic, slopes: Floats) -> Statistic:
        """Add to a mean the influence that passes through the curve.

        `slopes` holds the derivative of the mean's numerator by each row's fitted value.
        """
        cohort = self.cohort
        assert mean.influence is not None
        slopes = slopes / cohort.per_row(cohort.total_weight)
        by_intercept = slopes * self._steepness
        sums = [cohort.sum(by_intercept * term) for term in (1, self.z, self.s)]
        influence = self.spline.influence(np.column_stack(sums))
        if self.certain:
            influence = np.where(cohort.per_row(self.has_regular), influence, 0.0)
        for risk, rows in self.certain.items():
            observed = self.observed_where_certain[risk].influence
            assert observed is not None
            influence += np.nan_to_num(observed) * cohort.per_row(cohort.sum(slopes * rows))
        return Statistic(mean.value, mean.influence + influence, cohort.sizes)

    @cached
    def _hazard(self) -> Floats:
        b0, b1, b2 = map(self.cohort.per_row, self.spline.coefficients.T)
        return hazard_of(b0 + b1 * self.z + b2 * self.s)

    @cached
    def _steepness(self) -> Floats:
        steepness = self._hazard * (1 - self.fitted)
        return np.where(self.is_regular, steepness, 0.0) if self.certain else steepness

    @cached
    def _has_certain(self) -> Bools | bool:
        return self.cohort.sum(~self.is_regular) > 0 if self.certain else False


def hazard_of(predictor: Floats) -> Floats:
    """exp, kept finite so that its product with a survival of 0 is 0."""
    hazard: Floats = np.exp(np.minimum(predictor, 700))
    return hazard
