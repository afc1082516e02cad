"""The error of a predicted time of the event, with both times cut at the end of the window."""

from typing import ClassVar, Literal, TypeAlias, get_args

import numpy as np

from survacc.data.columns import check_choice
from survacc.data.grid import GridValues
from survacc.data.sample import Sample
from survacc.data.scores import Scores
from survacc.data.times import SECONDS_PER_DAY
from survacc.data.weighting import plain_mean
from survacc.data.whole_curve import WholeCurve
from survacc.data.window import Window
from survacc.errors import InputError
from survacc.inference.estimate import Estimate, measure
from survacc.inference.metric import Arguments, Metric, is_censoring_model
from survacc.metrics.whole_curves.designs import ONE_KIND
from survacc.numerics.arrays import Floats

Loss: TypeAlias = Literal["absolute", "squared"]
Method: TypeAlias = Literal["ipcw", "hinge"]

_ERRORS = {
    "absolute": measure("absolute_time_error", "Mean absolute error of the time", "log"),
    "squared": measure("squared_time_error", "Mean squared error of the time", "log"),
}
# A curve with more steps than this, or none, is integrated at the two Gauss points of as many
# cells.
_CELLS, _GAUSS = 128, (1 + np.array([-1, 1]) / 3**0.5) / 2
_VALUES_AT_ONCE = 1 << 20


class TimeError(Metric):
    verb = "time_error"
    reads = "times"
    refuses: ClassVar = {"cause": ONE_KIND}

    def __init__(self, loss: Loss, method: Method) -> None:
        check_choice(loss, "loss", get_args(Loss))
        check_choice(method, "method", get_args(Method))
        self.loss, self.method = loss, method
        self.uses_censoring = self.needs_follow_up = method == "ipcw"

    def check(self, given: Arguments) -> None:
        if not self.uses_censoring and is_censoring_model(given.censoring):
            raise InputError(
                "`method='hinge'` uses no censoring weights: the censored count for as long as "
                "they were followed. Leave `censoring` out, or pass `method='ipcw'`."
            )

    def support(self, window: Window) -> Floats:
        if not self.uses_censoring:
            return window.cohort.effective(window.is_case)
        return window.weighting.effective[0]

    def read(self, sample: Sample, p: int, window: Window) -> tuple[Window, Scores]:
        """The predicted times, negated so that higher means sooner."""
        window, scores = sample.scored(p, window)
        if not sample.predictions[p].is_survival:
            return window, scores
        predict = _median if self.loss == "absolute" else _restricted_mean
        start = 0 * window.end if window.landmark is None else window.landmark
        times = predict(sample.whole_curve(p), window, start)
        return window, Scores(window.cohort.bounds, False, -np.nan_to_num(times))

    def estimate(self, window: Window, scores: Scores, influence: bool) -> list[Estimate]:
        cohort, end = window.cohort, window.cohort.per_row(window.end)
        gap = np.minimum(cohort.time, end) - np.minimum(-scores.as_given, end)
        gap /= SECONDS_PER_DAY if cohort.axis.is_duration else 1
        if self.method == "hinge":
            gap[window.is_lost & (gap < 0)] = 0
        loss = np.abs(gap) if self.loss == "absolute" else np.square(gap)
        if self.method == "hinge":
            error = plain_mean(cohort, loss, influence)
        else:
            error = window.weighting.mean(window.weighting.mass * loss, influence)
        return [Estimate(_ERRORS[self.loss], self.method, error)]


def _median(curve: WholeCurve, window: Window, start: Floats) -> Floats:
    """The first time at which survival is one half or less, or else the end of the window."""
    cohort = window.cohort
    limits = cohort.per_row(start), cohort.per_row(window.end)
    before, after = curve.bracket(cohort, *limits, lambda survival: survival > 0.5)
    high = curve.at_own(cohort, before)
    if curve.source.is_linear:
        low = curve.at_own(cohort, after)
        after = np.where(low < 0.5, before + (after - before) * (high - 0.5) / (high - low), after)
    return np.where(high > 0.5, after, before)


def _restricted_mean(curve: WholeCurve, window: Window, start: Floats) -> Floats:
    """The window's start, and the area under the curve within the window."""
    cohort, steps = window.cohort, curve.source.steps
    if steps is not None and (len(steps) <= 2 * _CELLS or isinstance(curve.source, GridValues)):
        # Between its steps a curve is a line, so its mean is its value half way.
        edges = np.concatenate(([0], steps[steps < window.end.max()], [np.inf]))[:, None]
        edges = edges.clip(start, window.end)
        times, widths = (edges[1:] + edges[:-1]) / 2, np.diff(edges, axis=0)
    else:
        places = (np.arange(_CELLS)[:, None] + _GAUSS).reshape(-1, 1) / _CELLS
        times = start + places * window.horizon
        widths = np.broadcast_to(window.horizon / len(places), times.shape)
    total, step = start.repeat(cohort.sizes), _VALUES_AT_ONCE // max(len(cohort), 1) + 4
    for first in range(0, len(times), step):
        own = slice(first, first + step)
        several = cohort.once.repeated(cohort.repeats * len(times[own]))
        areas = curve.at(several, times[own].ravel()) * several.per_row(widths[own].ravel())
        total += areas.reshape(len(times[own]), -1).sum(axis=0)
    return np.asarray(total)
