"""The mean log likelihood of curves that are read at common times and joined by lines."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from typing import ClassVar

import numpy as np

from survacc.data.notes import Note
from survacc.data.sample import Sample
from survacc.data.scores import Scores
from survacc.data.times import SECONDS_PER_DAY, GivenTimes, Times
from survacc.data.weighting import plain_mean
from survacc.data.window import Window
from survacc.inference.estimate import Estimate, measure
from survacc.metrics.whole_curves.designs import ONE_KIND, WholeCurveMetric
from survacc.numerics.arrays import Floats

_LOG_LIKELIHOOD = measure("log_likelihood", "Log likelihood")
_QUANTILES = np.arange(1, 21) / 20
_IMPOSSIBLE = (
    "the log likelihood is infinite: a curve is flat where an event occurred, or 0 where someone "
    "was censored; fewer `times` judge it more coarsely"
)
_SHORT = "the curve ends before the last of `times`: shorten them, or pass `extend=True` to `curve`"


class LogLikelihood(WholeCurveMetric):
    verb = "log_likelihood"
    refuses: ClassVar[Mapping[str, str]] = {
        "cause": ONE_KIND,
        "horizon": "follow-up is cut at the last of `times`.",
    }

    def __init__(self, times: Times | None) -> None:
        self.at = None if times is None else GivenTimes.parse(times, "times")

    def read(self, sample: Sample, p: int, window: Window) -> tuple[Window, Scores]:
        """Each row's log likelihood, so that a resample keeps the times."""
        curve, cohort = sample.whole_curve(p, ends_alike=True), window.cohort
        before, after = np.empty((2, len(cohort)))
        length = np.empty(cohort.n_groups)
        slack = 1 + cohort.axis.tolerance
        for g, rows in enumerate(slice(*each) for each in pairwise(cohort.group_bounds)):
            start = 0.0 if window.landmark is None else window.landmark[g]
            assert curve.first_unreached is not None
            times = self._times(window, rows, curve.first_unreached[g])
            edges = np.append(start, np.unique(times[times > start * slack]))
            length[g] = edges[-1] - start
            place = (edges[1:-1] * slack).searchsorted(cohort.time[rows])
            before[rows], after[rows] = edges[place], edges[np.minimum(place + 1, len(edges) - 1)]
        is_first = before == cohort.per_row(
            np.zeros(1) if window.landmark is None else window.landmark
        )
        high = np.where(is_first, 1.0, curve.survival(curve.at_own(cohort, before)))
        low = curve.survival(curve.at_own(cohort, after))
        curve.source.ratio(low, high)  # which refuses a curve that rises
        width = (after - before) / (SECONDS_PER_DAY if cohort.axis.is_duration else 1)
        share = np.minimum((cohort.time - before) / (after - before), 1)
        is_event = window.is_case & (cohort.time <= after * slack)
        chance = np.where(is_event, (high - low).clip(0) / width, (1 - share) * high + share * low)
        reasons = (
            Note("no event, or none of `times` after the window's start", length == 0),
            Note(_SHORT, cohort.sum(np.isnan(chance)) > 0),
        )
        window = replace(window, horizon=length)
        return window.noting(*reasons), Scores(cohort.bounds, False, np.log(chance))

    def estimate(self, window: Window, scores: Scores, influence: bool) -> list[Estimate]:
        mean = plain_mean(window.cohort, scores.as_given, influence)
        own = {"n_events": window.n_events}
        return [Estimate(_LOG_LIKELIHOOD, "interpolated", mean, columns=own, infinite=_IMPOSSIBLE)]

    def _times(self, window: Window, rows: slice, first_unreached: float) -> Floats:
        if self.at is not None:
            return self.at.values
        cohort = window.cohort
        is_counted = window.is_case[rows] & (cohort.time[rows] < first_unreached)
        time = cohort.time[rows][is_counted]
        if not len(time):
            return time
        # As `np.quantile` would have it of the rows written out.
        count = np.ones(len(time)) if cohort.count is None else cohort.count[rows][is_counted]
        place, so_far = _QUANTILES * (count.sum() - 1), count.cumsum()
        low, high = (time[so_far.searchsorted(f(place), side="right")] for f in (np.floor, np.ceil))
        return np.asarray(low + place % 1 * (high - low))
