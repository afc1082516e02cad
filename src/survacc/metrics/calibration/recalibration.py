"""The regression of the outcome on a prediction, which calibration is read from."""

from typing import Literal, TypeAlias, get_args

import numpy as np

from survacc.data.checks import check_whole
from survacc.data.columns import check_choice
from survacc.data.notes import Note
from survacc.data.scores import Scores
from survacc.data.window import Window
from survacc.errors import InputError
from survacc.inference.metric import Arguments, Metric, is_censoring_model
from survacc.metrics.calibration.pseudo_values import pseudo_values
from survacc.metrics.calibration.regression import Fit, Rows, fit
from survacc.metrics.calibration.spline import knot_shares, predicted, spline_terms
from survacc.numerics.arrays import NO_FLOATS, Bools, Floats, Ints
from survacc.numerics.caching import cached
from survacc.numerics.quantiles import quantiles
from survacc.numerics.sorting import group_of_rows, sort
from survacc.numerics.statistic import Statistic
from survacc.numerics.sums import products, sums_between
from survacc.numerics.threads import in_parallel

Method: TypeAlias = Literal["ipcw", "cox", "pseudo"]

_CERTAIN = "predictions of exactly 0 or 1"
_NO_CASE = "no case for the regression: no one in it has the event in the window"
_NO_CONTROL = "no control for the regression: no one in it is event-free at the end of the window"
_ONE_OUTCOME = "no stratum has both a case and a control: `strata=[]` pools them"
_SEPARATED = (
    "the regression has no finite fit: over some range of the predictions, everyone has the same "
    "outcome"
)


class CalibrationMetric(Metric):
    """`argument` is the keyword under which the user gave the method."""

    reads = "probabilities"
    within_folds = pools_strata = True

    def __init__(self, method: Method, knots: int = 3, argument: str = "method") -> None:
        check_choice(method, argument, get_args(Method))
        self.knots = check_whole(knots, "knots", 3, 10, "It is the number of knots.")
        self.method, self._argument = method, argument

    def check(self, given: Arguments) -> None:
        argument = self._argument
        if self.method == "cox" and given.cause is not None:
            raise InputError(
                f"A Cox model of one cause gives no cumulative incidence, so `{argument}='cox'` "
                f"cannot be combined with `cause`. Pass `{argument}='ipcw'`."
            )
        if self.method == "cox" and is_censoring_model(given.censoring):
            raise InputError(
                f"`{argument}='cox'` uses no censoring weights. Pass `{argument}='ipcw'`, or leave "
                "`censoring` out."
            )

    def fit(self, window: Window, scores: Scores, influence: bool) -> "Recalibration":
        return Recalibration(window, scores, self.method, self.knots, influence)


class Recalibration:
    """Regressions on x = log(-log(1 - risk)), in every group.

    A prediction of exactly 0 or 1 has no x. Such rows stay out of the regressions, and the curve's
    value there is the risk that was observed among them.
    """

    def __init__(
        self, window: Window, scores: Scores, method: Method, knots: int, influence: bool
    ) -> None:
        self.window, self.scores, self.method, self._influence = window, scores, method, influence
        cohort = self.cohort = window.cohort
        self.n_knots = knots
        # The rows that were given a risk of 0, and of 1.
        self.certain: dict[float, Bools] = {}
        terms, (mass, outcome) = in_parallel(
            lambda: self._place_knots(knots), self._outcomes, rows=len(cohort)
        )
        if self.certain:
            mass, outcome = mass * self.is_regular, outcome * self.is_regular
        time = np.array(cohort.time) if method == "cox" else NO_FLOATS
        each = np.arange(cohort.n_groups + 1)
        self.rows = Rows(method, cohort.group_bounds, each, terms, mass, outcome, time)
        self._risk, _ = in_parallel(
            lambda: _mean_outcome(self.rows), lambda: self.rows.coarse, rows=len(cohort)
        )

    def terms(self, bounds: Ints, x: Floats) -> Floats:
        """The spline's terms, at values that lie group by group."""
        return spline_terms(bounds, self._knots, self.centre, x)

    def line(self) -> Fit:
        """With an intercept for each stratum."""
        return self.regress(self._by_stratum(), 2)

    @cached
    def spline(self) -> Fit:
        return self.regress(self.rows, self.n_knots)

    @cached
    def support(self) -> Floats:
        """Per group, what the curve rests on. Knots beyond three share it out."""
        rarer = np.minimum(*self.window.weighting.effective)
        return np.asarray(rarer - (1 - 3 / self.n_knots) * np.maximum(rarer - 2, 0))

    @cached
    def observed_where_certain(self) -> dict[float, Statistic]:
        """NaN in a group in which no such row has a known outcome."""
        return {
            risk: self.window.observed_risk(self._influence, rows)
            for risk, rows in self.certain.items()
        }

    @cached
    def curve_notes(self) -> tuple[list[Note], list[Note]]:
        """Why each group's curve is undefined, and remarks."""
        is_short = self.has_regular & (self.spline.rank < len(self.rows.terms))
        remarks = [
            Note("too few distinct predictions for a spline", is_short),
            Note(f"at {_CERTAIN}, the curve is the risk observed there", self._has_certain),
        ]
        has_failed = np.isnan(self.spline.coefficients[:, 0]) & self.has_regular
        return self.failures(has_failed, self.rows), remarks

    @property
    def fitted(self) -> Floats:
        """The curve at each row's prediction."""
        return self._curve[0]

    @property
    def steepness(self) -> Floats:
        """The derivative of `fitted` by the linear predictor."""
        return self._curve[1]

    def regress(self, rows: Rows, free: int) -> Fit:
        """On so many terms. With the intercept alone, the slope is held at 1."""
        risk = self._risk if rows is self.rows else _mean_outcome(rows)
        start = np.zeros((len(risk), max(free, 2)))
        start[:, 0], start[:, 1] = self.centre.repeat(np.diff(rows.strata)), 1
        if self.method == "pseudo":
            # Least squares can have several optima, so it starts from the data alone.
            start[:, 0], start[:, 1] = np.log(-np.log1p(-risk)), free == 1
        start[~self._has_both(risk), 0] = np.nan
        return fit(rows, start, free, self._influence)

    def failures(self, has_failed: Bools, rows: Rows) -> list[Note]:
        if not has_failed.any():
            return []
        reasons = {_NO_CASE: ~(self._risk > 0), _NO_CONTROL: ~self._has_both(self._risk)}
        if rows is not self.rows:
            usable = sums_between(self._has_both(_mean_outcome(rows)), rows.strata)
            reasons[_ONE_OUTCOME] = usable == 0
        notes = [Note(text, where & has_failed) for text, where in reasons.items()]
        return [*notes, Note(_SEPARATED, has_failed)]

    def notes_on_certain(self, name: str) -> tuple[list[Note], list[Note]]:
        """Why a coefficient is undefined, and remarks."""
        if not self.certain:
            return [], []
        wrong = f"no {name}, as {_CERTAIN} proved wrong: clip them, as in `.clip(0.001, 0.999)`"
        undefined = [
            Note(wrong, abs(x.value - risk) > 0) for risk, x in self.observed_where_certain.items()
        ]
        undefined.append(Note(f"no {name}, as there are only {_CERTAIN}", ~self.has_regular))
        return undefined, [Note(f"{_CERTAIN} came true and are left out", self._has_certain)]

    def _place_knots(self, count: int) -> Floats:
        """Find x and its knots, and give the terms."""
        x, weight = np.log(self.scores.cumulative_hazard), self.cohort.weight
        self.is_regular: Bools = np.isfinite(x)
        if not self.is_regular.all():
            self.certain = {0.0: x == -np.inf, 1.0: x == np.inf}
            x[~self.is_regular], weight = 0, weight * self.is_regular
        # The median is the centre whatever the knots, so that they change no bit of the slope.
        shares, places = np.unique(np.append(knot_shares(count), 0.5), return_inverse=True)
        found = quantiles(self.cohort.group_bounds, x, weight, shares)
        self.has_regular: Bools = found[:, 0] == found[:, 0]
        found[~self.has_regular] = 0
        self._knots, self.centre = found.take(places[:-1], axis=1), found[:, places[-1]].copy()
        return self.terms(self.cohort.group_bounds, x)

    def _outcomes(self) -> tuple[Floats, Floats]:
        """Each row's mass and outcome."""
        window, count = self.window, self.cohort.count
        if self.method == "ipcw":
            return window.weighting.mass, window.weighting.case_share
        if self.method == "pseudo":
            return np.array(self.cohort.weight), pseudo_values(window)
        events = window.is_case.astype(float)
        return np.array(self.cohort.weight), events if count is None else events * count

    def _by_stratum(self) -> Rows:
        """The rows by group, stratum and time."""
        if (stratum := self.cohort.stratum) is None:
            return self.rows
        bounds = self.cohort.group_bounds
        order, ordered = sort(stratum.astype(float) + 1, group_of_rows(bounds))
        is_first = np.diff(ordered, prepend=0, append=0) != 0
        is_first[bounds] = True
        starts = np.flatnonzero(is_first)
        return self.rows.take(order, starts, starts.searchsorted(bounds))

    def _has_both(self, risk: Floats) -> Bools:
        """Whether there are cases and controls. Cox's method needs no control."""
        return (risk > 0) & ((risk < 1 - 1e-12) | (self.method == "cox"))

    @cached
    def _curve(self) -> tuple[Floats, Floats]:
        fitted, steepness = predicted(self.rows.bounds, self.rows.terms, self.spline.coefficients)
        for risk, rows in self.certain.items():
            # With no outcome to go by, the curve's own limit stands.
            observed = np.nan_to_num(self.observed_where_certain[risk].value, nan=risk)
            np.copyto(fitted, self.cohort.per_row(observed), where=rows)
            steepness[rows] = 0
        return fitted, steepness

    @cached
    def _has_certain(self) -> Bools | bool:
        return self.cohort.sum(~self.is_regular) > 0 if self.certain else False


def _mean_outcome(rows: Rows) -> Floats:
    return products(rows.bounds, rows.mass, rows.outcome) / sums_between(rows.mass, rows.bounds)
