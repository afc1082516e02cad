"""A spline through the incident AUC at the event times, and its band."""

from typing import NamedTuple

import numpy as np

from survacc.data.cohort import Cohort
from survacc.metrics.incident_auc.event_times import EventTimes
from survacc.metrics.incident_auc.reml_spline import smooth
from survacc.numerics.arrays import Floats
from survacc.numerics.searching import search
from survacc.numerics.sums import sums_between

# So few points say little about their own noise. The cases within each time then tell it.
_FEW_TIMES = 20


class Band(NamedTuple):
    """One penalty cannot suit both the crowded and the sparse part of follow-up, so the spline is
    biased where events crowd. The interval also covers a second spline, on whose axis they do not.
    """

    std_error: Floats
    alternative: tuple[Floats, Floats]


def smoothed_auc(
    cohort: Cohort,
    earned: Floats,
    possible: Floats,
    weight: Floats,
    knots: int,
    events: EventTimes,
    at: EventTimes,
    band: bool,
) -> tuple[Floats, Band | None]:
    """From each case's pairs with the controls at its time."""

    def over_cases(values: Floats) -> Floats:
        return events.sum_over_cases(cohort, values)

    points, cases = (over_cases(earned) / over_cases(possible)).clip(0, 1), over_cases(weight)
    within, freedom = np.zeros((2, cohort.n_groups))
    if (is_few := events.sizes <= _FEW_TIMES).any():
        squares = over_cases(weight * np.nan_to_num(earned / possible) ** 2) - cases * points**2
        within = sums_between(squares.clip(0), events.bounds) * is_few
        subjects = np.ones(len(cohort)) if cohort.count is None else cohort.count
        freedom = (sums_between(over_cases(subjects), events.bounds) - events.sizes) * is_few

    def fit(x: Floats, shown: Floats) -> tuple[Floats, Floats, Floats]:
        return smooth(
            events.bounds, x, points, cases, within, freedom, knots, at.bounds, shown, band
        )

    value, std_error, variance = fit(events.time, at.time)
    value = value.clip(0, 1, out=value)
    if not band:
        return value, None
    # The second axis counts the cases so far.
    rank = cases.cumsum() - cases / 2
    other, other_error, _ = fit(rank, rank if at is events else _between(events, rank, at))
    # Cases vary more where the AUC is nearer to one half, and the controls add noise of their own.
    noise = sums_between(cases * points, events.bounds) / sums_between(cases, events.bounds)
    local = np.fmax(other * (1 - other) / (noise * (1 - noise)).repeat(at.sizes), 1).clip(max=4)
    of_controls = variance.repeat(at.sizes) / np.maximum(_controls(cohort, at), 1)
    std_error = np.sqrt(std_error**2 + of_controls * (freedom > 0).repeat(at.sizes))
    return value, Band(std_error, (other, np.sqrt(local * (other_error**2 + of_controls))))


def _between(events: EventTimes, values: Floats, at: EventTimes) -> Floats:
    """A value for each event time, joined by lines and flat beyond each group's ends."""
    first = events.bounds[:-1].repeat(at.sizes)
    after = search(events.bounds, events.time, at.bounds, at.time, strict=False)
    after = np.minimum(np.maximum(after, first + 1), events.bounds[1:].repeat(at.sizes) - 1)
    time, values = np.append(events.time, np.nan), np.append(values, np.nan)
    before = np.maximum(after - 1, first)
    share = np.nan_to_num((at.time - time[before]) / (time[after] - time[before])).clip(0, 1)
    return np.asarray(np.nan_to_num(values[before] + share * (values[after] - values[before])))


def _controls(cohort: Cohort, at: EventTimes) -> np.ndarray:
    if cohort.count is None:
        return at.entered - at.stops
    left = np.append(0, cohort.count.cumsum())
    entered = (
        left if cohort.entry is None else np.append(0, cohort.count[cohort.entry.rows].cumsum())
    )
    return np.asarray(entered[at.entered] - left[at.stops])
