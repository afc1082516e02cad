"""Concordance as the average of an incident AUC over time (Heagerty and Zheng 2005)."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from survacc.arrays import CENSORED, Floats, Ints
from survacc.estimators.harrell_uno import NO_PAIR
from survacc.estimators.incident_methods import IncidentEstimator
from survacc.estimators.moments import Moments
from survacc.inputs.cohort import Cohort, sums_between
from survacc.models.kaplan_meier import KaplanMeier
from survacc.models.survival_smoother import SurvivalSmoother
from survacc.scoring.estimate import Estimate, Note, Request
from survacc.scoring.scores import Scores
from survacc.scoring.statistic import Statistic
from survacc.scoring.window import Window

_EXTINCT = (
    "Kaplan-Meier falls to 0 before everyone has entered, which leaves later events no weight: "
    "pass a `landmark`, or `method='harrell'`"
)


def estimate_integrated(
    window: Window,
    scores: Scores,
    request: Request,
    estimator: IncidentEstimator,
    smoother: SurvivalSmoother,
    remarks: Sequence[Note],
) -> list[Estimate]:
    """∫ AUC(t) f(t) S(t) dt / ∫ f(t) S(t) dt, by the trapezoid rule over the event times."""
    cases = Moments.of_cases(window)
    events = cases.with_control()
    auc, _ = estimator.estimate(window.cohort, scores, events, events)

    curves = KaplanMeier.of(_within(window))
    steps = np.flatnonzero(curves.cases)[cases.has_control]
    time, survival = curves.time.take(steps), curves.survival.take(steps)
    weight = survival * _widths(curves.cohort, events.bounds, time)
    for g in np.flatnonzero(events.sizes).tolist():
        own, spline = slice(*events.bounds[g : g + 2]), smoother.fit(curves, g)
        weight[own] *= 0.0 if spline is None else spline.density(time[own])

    total = sums_between(weight, events.bounds)
    value = sums_between(weight * auc, events.bounds) / total
    undefined = [
        (NO_PAIR, events.sizes == 0),
        (_EXTINCT, sums_between(survival == 0, events.bounds) > 0),
        ("the smoothed survival curve gives the event times no weight", total == 0),
    ]
    statistic = Statistic(value.clip(0, 1))
    method, remarks = estimator.method, [*estimator.remarks, *remarks]
    return [Estimate("concordance", method, statistic, "logit", undefined, remarks)]


def _within(window: Window) -> Cohort:
    """The cohort with follow-up cut at the window's end, and counted from its start."""
    cohort = window.cohort
    if window.horizon < np.inf:
        status = np.where(window.is_inside, cohort.status, CENSORED)
        end = cohort.per_row(window.end)
        cohort = replace(cohort, time=np.minimum(cohort.time, end), status=status)
        if cohort.entry is not None:
            cohort = cohort.take(np.flatnonzero(cohort.entry.time < end))
    if window.landmark is not None:
        cohort = replace(cohort, time=cohort.time - cohort.per_row(window.landmark))
    return cohort


def _widths(cohort: Cohort, bounds: Ints, time: Floats) -> Floats:
    """Twice each time's share of the trapezoids, which begin where follow-up does."""
    filled = bounds[1:] > bounds[:-1]
    firsts, lasts = bounds[:-1][filled], bounds[1:][filled] - 1
    before, after = np.roll(time, 1), np.roll(time, -1)
    before[firsts], after[lasts] = 0.0, time[lasts]
    if (entry := cohort.entry) is not None:
        before[firsts] = entry.ascending[cohort.bounds[:-1][filled]] / (1 + cohort.tolerance)
    return after - before
