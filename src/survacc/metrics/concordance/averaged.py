"""Concordance as the average of an incident AUC over time (Heagerty and Zheng 2005)."""

import numpy as np

from survacc.data.cohort import Cohort
from survacc.data.columns import listed
from survacc.data.notes import Note
from survacc.data.scores import Scores
from survacc.data.window import Window
from survacc.errors import InputError
from survacc.inference.estimate import Estimate
from survacc.inference.metric import Arguments
from survacc.metrics.concordance.methods import CONCORDANCE, NO_PAIR, Concordance
from survacc.metrics.incident_auc.event_times import EventTimes
from survacc.metrics.incident_auc.methods import KNOTS, IncidentEstimator, Method
from survacc.metrics.life_table.kaplan_meier import KaplanMeier
from survacc.metrics.life_table.smoother import Shape, SurvivalSmoother
from survacc.numerics.arrays import CENSORED, Floats, Ints
from survacc.numerics.statistic import Statistic
from survacc.numerics.sums import sums_between

_EXTINCT = (
    "Kaplan-Meier falls to 0 before everyone has entered, which leaves later events no weight: "
    "pass a `landmark`, or `method='harrell'`"
)


_IDLE_KNOTS = Note("`knots` has no effect, as this method fits no spline through the AUC")


class AveragedAuc(Concordance):
    """∫ AUC(t) f(t) S(t) dt / ∫ f(t) S(t) dt, by the trapezoid rule over the event times."""

    within_folds = False

    def __init__(
        self, method: Method, knots: int | None, shape: Shape | None, survival_knots: int | None
    ) -> None:
        self._estimator = IncidentEstimator(method, KNOTS if knots is None else knots)
        self._smoother = SurvivalSmoother(
            "decreasing" if shape is None else shape,
            survival_knots,
            prefix="survival_",
        )
        self.method, self.reads = method, self._estimator.reads
        self.uses_censoring = method != "semiparametric"
        self._remarks = self._estimator.remarks
        if knots is not None and method != "smoothed":
            self._remarks.append(_IDLE_KNOTS)

    def check(self, given: Arguments) -> None:
        super().check(given)
        self.refuse_cause(given)
        if listed(given.strata):
            raise InputError(
                f"`method={self.method!r}` averages along one survival curve, and `strata` would "
                "each have their own. Pass them as `by`, or pool them with `method='harrell'` or "
                "`'uno'`."
            )

    def estimate(self, window: Window, scores: Scores, influence: bool) -> list[Estimate]:
        cases = EventTimes.of_cases(window)
        events = cases.with_control()
        auc, _ = self._estimator.estimate(window, scores, events, events)
        curves = KaplanMeier.of(_within(window))
        steps = np.flatnonzero(curves.cases)[cases.has_control]
        time, survival = curves.time.take(steps), curves.survival.take(steps)
        weight = survival * _widths(curves.cohort, events.bounds, time)
        for g in np.flatnonzero(events.sizes).tolist():
            own, spline = slice(*events.bounds[g : g + 2]), self._smoother.fit(curves, g)
            weight[own] *= 0.0 if spline is None else spline.at(time[own])[1]
            if spline is not None and spline.jumps is not None:
                times, heights = spline.jumps
                # `_widths` doubles the weights. A jump at a time without a control has no AUC.
                places = own.start + time[own].searchsorted(times)
                places, heights = places[places < own.stop], heights[places < own.stop]
                weight[places] += 2 * heights * survival[places]
        total = sums_between(weight, events.bounds)
        statistic = Statistic(sums_between(weight * auc, events.bounds) / total).share()
        undefined = [
            Note(NO_PAIR, events.sizes == 0),
            Note(_EXTINCT, sums_between(survival == 0, events.bounds) > 0),
            Note("the smoothed survival curve gives the event times no weight", total == 0),
        ]
        return [Estimate(CONCORDANCE, self.method, statistic, undefined, self._remarks)]


def _within(window: Window) -> Cohort:
    """The cohort with follow-up cut at the window's end, and counted from its start."""
    cohort = window.cohort
    if window.has_end:
        status = np.where(window.is_inside, cohort.status, CENSORED)
        end = cohort.per_row(window.end)
        cohort = cohort.changed(time=np.minimum(cohort.time, end), status=status)
        if cohort.entry is not None:
            cohort = cohort.take(np.flatnonzero(cohort.entry.time < end))
    if window.landmark is not None:
        cohort = cohort.changed(time=cohort.time - cohort.per_row(window.landmark))
    return cohort


def _widths(cohort: Cohort, bounds: Ints, time: Floats) -> Floats:
    """Twice each time's share of the trapezoids, which begin where follow-up does."""
    filled = bounds[1:] > bounds[:-1]
    firsts, lasts = bounds[:-1][filled], bounds[1:][filled] - 1
    before, after = np.roll(time, 1), np.roll(time, -1)
    before[firsts], after[lasts] = 0.0, time[lasts]
    if (entry := cohort.entry) is not None:
        before[firsts] = entry.ascending[cohort.bounds[:-1][filled]] / (1 + cohort.axis.tolerance)
    return after - before
