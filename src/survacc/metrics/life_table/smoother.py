"""A smooth survival curve, and with it a density, from a Kaplan-Meier curve."""

from typing import TYPE_CHECKING, Literal, TypeAlias, get_args

import numpy as np

from survacc.data.checks import check_whole
from survacc.data.columns import check_choice
from survacc.metrics.life_table.kaplan_meier import KaplanMeier
from survacc.numerics.arrays import Floats

if TYPE_CHECKING:
    from survacc.metrics.life_table.spline import SurvivalSpline

Shape: TypeAlias = Literal["decreasing", "convex"]

MIN_KNOTS, MAX_KNOTS = 4, 200
# Neither of these is round, so that round-off does not decide between counts.
_SHARES, _UNEVEN = (np.arange(2000) + 0.5**0.5) / 2000, 0.5001
_FEWEST_TO_CROWD = 40


class SurvivalSmoother:
    """The shape and size of the spline, which the user knows as `{prefix}shape` and so on."""

    def __init__(self, shape: Shape, knots: int, prefix: str = "") -> None:
        check_choice(shape, f"{prefix}shape", get_args(Shape))
        self.shape, self.knots = shape, check_whole(knots, f"{prefix}knots", MIN_KNOTS, MAX_KNOTS)

    def fit(self, curves: KaplanMeier, stratum: int) -> "SurvivalSpline | None":
        """The spline through one curve, from its first entry to its last time.

        None if follow-up has no length.
        """
        from survacc.metrics.life_table.spline import fit  # which loads scipy

        cohort, steps = curves.cohort, slice(*curves.bounds[stratum : stratum + 2])
        if steps.start == steps.stop or curves.time[steps.stop - 1] == 0:
            return None
        start = 0.0
        if cohort.entry is not None:
            start = float(cohort.entry.ascending[cohort.bounds[stratum]]) / (
                1 + cohort.axis.tolerance
            )
        time, survival = curves.time[steps], curves.survival[steps]
        events = curves.cases[steps] + curves.competing[steps]
        event_time = time.compress(has_event := events > 0)
        if _is_crowded(held := events.compress(has_event)):
            event_time = _spread(event_time, held)
            # Each time counts as often as it has subjects, as it would without the ties.
            so_far = (events + curves.censored[steps]).cumsum()
            drawn = so_far.searchsorted(_SHARES * so_far[-1])
            drawn = np.concatenate((so_far.searchsorted([0], side="right"), drawn, [len(time) - 1]))
            time, survival = time[drawn], survival[drawn]
        elif cohort.is_start_stop:
            is_observed = curves.is_observed[steps]
            time, survival = time.compress(is_observed), survival.compress(is_observed)
        return fit(start, time, survival, event_time, self.knots, convex=self.shape == "convex")


def _is_crowded(events: Floats) -> bool:
    """Whether a few of the event times hold most events, so that the rest would draw the spline."""
    if len(events) < _FEWEST_TO_CROWD:
        return False
    so_far = events.cumsum()
    even = np.arange(1, len(events) + 1) * (so_far[-1] / len(events))
    return bool(np.abs(so_far - even).max() > _UNEVEN * so_far[-1])


def _spread(time: Floats, events: Floats) -> Floats:
    """Quantiles of the event times, had each time's events been spread since the one before."""
    so_far = events.cumsum()
    return np.interp(np.linspace(so_far[0], so_far[-1], len(_SHARES)), so_far, time)
