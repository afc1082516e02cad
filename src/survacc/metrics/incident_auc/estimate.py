"""The incident/dynamic AUC at the times of a result, and why it is missing at some."""

import numpy as np

from survacc.data.notes import Note
from survacc.data.scores import Scores
from survacc.data.times import GivenTimes, Times
from survacc.data.window import Window
from survacc.inference.estimate import Estimate, measure
from survacc.inference.metric import TIME, Arguments, Metric
from survacc.metrics.incident_auc.event_times import EventTimes
from survacc.metrics.incident_auc.methods import KNOTS, IncidentEstimator, Method, refuse_knots
from survacc.metrics.pairs.refusals import refuse_censoring_model
from survacc.numerics.arrays import Bools, Floats, Ints
from survacc.numerics.statistic import Statistic

_NO_EVENT_TIME = "no event time has both a case and a control"


INCIDENT_AUC = measure("incident_auc", "Incident/dynamic AUC", guide=0.5, limits=(0, 1))


class IncidentAuc(Metric):
    verb = "incident_auc"
    needs_window = needs_follow_up = False

    def __init__(self, method: Method, at: Times | None, knots: int) -> None:
        self._estimator = IncidentEstimator(method, knots)
        if method != "smoothed" and knots != KNOTS:
            refuse_knots(method)
        self.uses_censoring = method != "semiparametric"
        self.reads, self.columns = self._estimator.reads, {"time": TIME}
        if at is not None:
            self.at = GivenTimes.parse(at, "at")
            self.n_points = len(self.at.values)

    def check(self, given: Arguments) -> None:
        refuse_censoring_model(given, self.verb, self.uses_censoring)
        # The band takes the points for independent, with a precision that their events give.
        self._has_band = given.weight is None and given.id is None
        self._is_resampled = given.bootstrap is not None

    def support(self, window: Window) -> Floats:
        return window.cohort.effective(window.is_case)

    def estimate(self, window: Window, scores: Scores, influence: bool) -> list[Estimate]:
        cohort, estimator, method = window.cohort, self._estimator, self._estimator.method
        at = None if self.at is None else self.at.values
        events = EventTimes.of_cases(window).with_control()
        times, group, time, shown = _points(window, events, at, self.original)
        band = self._has_band and influence
        value, found = estimator.estimate(window, scores, events, times, band)
        std_error = alternative = support = None

        def placed(values: np.ndarray, filler: float = np.nan) -> np.ndarray:
            return values if shown is None else np.append(values, filler).take(shown)

        def note(text: str, where: Bools) -> Note:
            return Note(text, placed(where, False))

        undefined, remarks, is_original = [], estimator.remarks, self.original is None
        if at is not None:
            undefined.append(
                Note("the time lies outside the window", ~_is_inside(window, group, time))
            )
        if is_original and shown is not None and (at is None or method == "smoothed"):
            undefined.append(Note(_NO_EVENT_TIME, (events.sizes == 0)[group]))
        if is_original and at is not None:
            undefined.append(note("no one is at risk at this time", ~times.has_anyone_at_risk))
            if method == "smoothed":
                remarks.append(note("extrapolated beyond the event times", _beyond(events, times)))
            else:
                undefined.append(note("no control at this time", ~times.has_control))
        if is_original and method == "nonparametric" and (at is not None or self._is_resampled):
            cases = times.sum_over_cases(cohort, np.ones(len(cohort)))
            undefined.append(note("no case at this time: pass `method='smoothed'`", cases == 0))
            support = (
                placed(np.minimum(cases, times.entered - times.stops), 0)
                if cohort.count is None
                else None
            )
        if found is not None:
            std_error = placed(found.std_error)
            alternative = placed(found.alternative[0]), placed(found.alternative[1])
            remarks.append(Note("too few event times for a standard error", np.isnan(std_error)))
        statistic, columns = Statistic(placed(value)), {"time": time}
        return [
            Estimate(
                INCIDENT_AUC,
                method,
                statistic,
                undefined,
                remarks,
                std_error,
                group,
                columns,
                support=support,
                alternative=alternative,
            )
        ]


def _points(
    window: Window, events: EventTimes, at: Floats | None, original: Estimate | None
) -> tuple[EventTimes, Ints, Floats, Ints | None]:
    """The times to compute, and the result's rows: their group, time and place among those times.

    A group without times keeps one row, whose place is -1. None stands for all places, in order.
    """
    cohort, groups = window.cohort, np.arange(window.cohort.n_groups)
    if at is not None:
        distinct, places = np.unique(at, return_inverse=True)
        bounds = np.arange(len(groups) + 1) * len(distinct)
        times = EventTimes.at(cohort, bounds, np.tile(distinct, len(groups)))
        shown = (bounds[:-1, None] + places).ravel()
        return times, groups.repeat(len(at)), np.tile(at, len(groups)), shown

    times = events
    if original is not None:
        assert original.group is not None
        is_timed = np.isfinite(original.columns["time"])
        bounds = np.searchsorted(original.group[is_timed], np.arange(len(groups) + 1))
        times = EventTimes.at(cohort, bounds, original.columns["time"][is_timed])
    group = groups.repeat(np.maximum(times.sizes, 1))
    if len(group) == len(times.time):
        return times, group, times.time, None
    shown = np.insert(np.arange(len(times.time)), times.bounds[:-1][times.sizes == 0], -1)
    return times, group, np.append(times.time, np.nan).take(shown), shown


def _is_inside(window: Window, group: Ints, time: Floats) -> Bools:
    reach = 1 + window.cohort.axis.tolerance
    inside: Bools = time <= window.end[group] * reach
    return inside if window.landmark is None else inside & (time > window.landmark[group] * reach)


def _beyond(events: EventTimes, times: EventTimes) -> Bools:
    """Whether each time lies before its group's first event time or after the last."""
    padded = np.append(events.time, np.nan)
    first, last = padded[events.bounds[:-1]], padded[events.bounds[1:] - 1]
    sizes = times.sizes
    return (times.time < first.repeat(sizes)) | (times.time > last.repeat(sizes))
