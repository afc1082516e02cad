"""The recalibration spline and its band, on an axis of predicted risks."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import ClassVar

import numpy as np
import polars as pl

from survacc.data.checks import check_whole
from survacc.data.notes import Note
from survacc.data.scores import Scores
from survacc.data.times import Numbers, parse_numbers
from survacc.data.window import Window
from survacc.errors import InputError
from survacc.inference.estimate import Estimate, measure
from survacc.inference.metric import Arguments
from survacc.metrics.calibration.groups import grouped
from survacc.metrics.calibration.recalibration import CalibrationMetric, Method, Recalibration
from survacc.metrics.calibration.spline import predicted
from survacc.metrics.calibration.summaries import Summaries
from survacc.metrics.calibration.uncertainty import Uncertainty
from survacc.metrics.levels import Levels
from survacc.numerics.arrays import Floats, Ints
from survacc.numerics.quantiles import gather_nearest
from survacc.numerics.statistic import Statistic
from survacc.numerics.sums import sums_between, take

_POINTS = 100

_CURVE = measure("calibration_curve", "Observed risk", "cloglog")
# The columns that repeat rows of `calibration`, for the chart to print.
_SUMMARIES = ("observed_expected", "slope", "ici")


class CalibrationCurve(CalibrationMetric):
    verb = "calibration_curve"
    refuses: ClassVar = {
        "reference": "at one predicted risk, two curves describe different people. Compare their "
        "summaries with `calibration`."
    }

    def __init__(self, method: Method, knots: int, at: Numbers | None, groups: int | None) -> None:
        super().__init__(method, knots)
        self.columns = dict.fromkeys(("risk", "share", *_SUMMARIES), pl.Float64)
        self._at = None if at is None else parse_numbers(at, "at")
        self._groups = None if groups is None else check_whole(groups, "groups", 1, 1000)
        if at is not None and groups is not None:
            raise InputError(
                "`groups` puts its points at the groups' mean predictions, and `at` reads the "
                "smooth curve. Make a call for each, and stack them with `pl.concat`."
            )
        self.n_points = self._groups or 1
        if self._at is not None:
            self.n_points = len(self._at)
            if len(outside := self._at[(self._at < 0) | (self._at > 1)]):
                raise InputError(f"`at` must hold predicted risks from 0 to 1, got {outside[0]:g}.")

    def check(self, given: Arguments) -> None:
        super().check(given)
        self._of_groups = "kaplan_meier" if given.cause is None else "aalen_johansen"

    def estimate(self, window: Window, scores: Scores, influence: bool) -> list[Estimate]:
        if self._groups is None:
            fit = self.fit(window, scores, influence)
            found = self._smooth(fit, influence)
        else:
            found = grouped(window, scores, self._groups, self._of_groups, influence, self.original)
        if self.original is None:
            fit = fit if self._groups is None else self.fit(window, scores, False)
            found.columns = {**found.columns, **dict(_summaries(fit, found))}
        return [found]

    def _smooth(self, fit: Recalibration, influence: bool) -> Estimate:
        cohort = fit.cohort
        if self.original is None:
            group, axis = _Axis(fit).default() if self._at is None else _Axis(fit).given(self._at)
        else:
            assert self.original.group is not None
            group, axis = self.original.group, self.original.columns
        x, bounds = axis["x"], np.searchsorted(group, np.arange(cohort.n_groups + 1))
        is_regular = np.isfinite(x)
        terms = fit.terms(bounds, np.where(is_regular, x, 0))
        value, steepness = predicted(bounds, terms, fit.spline.coefficients)
        value[~is_regular], std_error, step = np.nan, None, None
        if influence:
            std_error, step = Uncertainty(fit).along_curve(bounds, terms)
            std_error *= steepness
            step = None if step is None else np.where(is_regular, step * steepness, 0)
        support = fit.support[group]
        for risk, observed in fit.observed_where_certain.items():
            is_there = x == (np.inf if risk else -np.inf)
            value[is_there] = observed.value[group[is_there]]
            followed = cohort.effective(fit.certain[risk] & ~fit.window.is_lost)
            support[is_there] = followed[group[is_there]]
            if std_error is not None and observed.influence is not None:
                std_error[is_there] = cohort.std_error(observed.influence)[group[is_there]]

        undefined, remarks = ([note.take(group) for note in notes] for notes in fit.curve_notes)
        undefined = [
            Note("beyond the range of the predictions", np.isnan(x)),
            Note("no one with this prediction has a known outcome", np.isinf(x) & np.isnan(value)),
            *(Note(why, where & is_regular) for why, where in undefined),
        ]
        found = Estimate(_CURVE, self.method, Statistic(value), undefined, remarks, std_error)
        return replace(found, group=group, columns=axis, step=step, support=support)


def _summaries(fit: Recalibration, curve: Estimate) -> Iterator[tuple[str, Floats]]:
    """At each point, O/E, the slope and the ICI, which are null where `calibration` has them so."""
    window = fit.window
    for each in Summaries(fit, influence=False).headlines():
        is_null = window.is_past_follow_up | np.isinf(each.value)
        for _, where in (*window.undefined, window.censoring.undefined, *each.undefined):
            is_null = is_null | where
        yield each.measure.name, np.where(is_null, np.nan, each.value)[curve.group]


class _Axis:
    """Points as their groups and columns: `risk`, `share` and x, which is NaN beyond the data."""

    def __init__(self, fit: Recalibration) -> None:
        levels = self._levels = Levels(fit.cohort, fit.scores)
        self._fit = fit
        self._risk = take(fit.scores.risk, levels.examples)
        self._weight = levels.sum(np.array(fit.cohort.weight))
        self._x = np.log(take(fit.scores.cumulative_hazard, levels.examples))
        # Per group: whether it has predictions of 0 and of 1, and its extreme other levels.
        self._has_zero = sums_between(self._x == -np.inf, levels.bounds) > 0
        self._has_one = sums_between(self._x == np.inf, levels.bounds) > 0
        self._first = np.where(fit.has_regular, levels.bounds[:-1] + self._has_zero, -1)
        self._last = np.where(fit.has_regular, levels.bounds[1:] - 1 - self._has_one, -1)

    def default(self) -> tuple[Ints, Mapping[str, Floats]]:
        levels, window = self._levels, self._fit.window
        low, high = self._ends(self._risk)
        risk, x = np.full((2, len(low), _POINTS + 2), np.nan)
        risk[:, 1:-1] = low + (high - low) * np.linspace(0, 1, _POINTS)
        risk[:, -2:-1] = high
        x[:] = _cloglog(risk).clip(*self._ends(self._x))
        risk[self._has_zero, 0], x[self._has_zero, 0] = 0, -np.inf
        risk[self._has_one, -1], x[self._has_one, -1] = 1, np.inf

        is_few = levels.sizes <= _POINTS
        risk[is_few] = x[is_few] = np.nan
        is_own = is_few[:, None] & (np.arange(_POINTS + 2) < levels.sizes[:, None])
        of_few = is_few.repeat(levels.sizes)
        risk[is_own], x[is_own] = self._risk[of_few], self._x[of_few]
        for _, stops_short in window.undefined:
            risk[stops_short] = np.nan
        is_kept = risk == risk
        # A group without predictions keeps one row, to say why.
        is_kept[:, 0] |= ~is_kept.any(axis=1)
        group, risk = is_kept.nonzero()[0], risk[is_kept]
        return group, {"risk": risk, "share": self._shares(group, risk), "x": x[is_kept]}

    def given(self, at: Floats) -> tuple[Ints, Mapping[str, Floats]]:
        (low, high), n_groups = self._ends(self._risk), self._fit.cohort.n_groups
        ascending, position = np.unique(at, return_inverse=True)
        slack = 2 * np.abs(self._fit.scores.edges(ascending) - ascending)
        is_within = (ascending + slack >= low) & (ascending - slack <= high)
        x = np.where(is_within, _cloglog(ascending).clip(*self._ends(self._x)), np.nan)
        x[self._has_zero[:, None] & (ascending == 0)] = -np.inf
        x[self._has_one[:, None] & (ascending == 1)] = np.inf
        groups = np.arange(n_groups)
        share = self._shares(groups.repeat(len(ascending)), np.tile(ascending, n_groups))
        columns = {
            "share": share.reshape(x.shape)[:, position].ravel(),
            "x": x[:, position].ravel(),
        }
        return groups.repeat(len(at)), {"risk": np.tile(at, n_groups), **columns}

    def _ends(self, values: Floats) -> tuple[Floats, Floats]:
        values = np.append(values, np.nan)
        return values[self._first, None], values[self._last, None]

    def _shares(self, group: Ints, risk: Floats) -> Floats:
        """For points that ascend in each group."""
        cohort, share = self._fit.cohort, np.zeros(len(risk))
        points = np.searchsorted(group, np.arange(cohort.n_groups + 1))
        gather_nearest(self._levels.bounds, self._risk, self._weight, points, risk, share)
        share /= cohort.total_weight[group]
        return share + 0 * risk


def _cloglog(risk: Floats) -> Floats:
    x: Floats = np.log(-np.log1p(-risk))
    return x
