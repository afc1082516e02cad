"""A smooth survival curve, and with it a density, from a Kaplan-Meier curve."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Literal, TypeAlias, get_args

import numpy as np

from survacc.data.checks import check_whole
from survacc.data.columns import check_choice
from survacc.metrics.life_table import ties
from survacc.metrics.life_table.kaplan_meier import KaplanMeier

if TYPE_CHECKING:
    from survacc.metrics.life_table.spline import SurvivalSpline

Shape: TypeAlias = Literal["decreasing", "convex"]

MIN_KNOTS, MAX_KNOTS = 4, 200
# A spline is kept if it strays from Kaplan-Meier by no more than this and the sampling noise.
_CLOSE = 0.005


class SurvivalSmoother:
    """The shape and size of the spline, which the user knows as `{prefix}shape` and so on."""

    def __init__(self, shape: Shape, knots: int, prefix: str = "") -> None:
        check_choice(shape, f"{prefix}shape", get_args(Shape))
        self.shape, self.knots = shape, check_whole(knots, f"{prefix}knots", MIN_KNOTS, MAX_KNOTS)

    def fit(self, curves: KaplanMeier, stratum: int) -> "SurvivalSpline | None":
        """The spline through one curve, from its first entry to its last time.

        None if follow-up has no length.
        """
        from survacc.metrics.life_table.spline import fit, still_to_fall  # it loads scipy

        cohort, steps = curves.cohort, slice(*curves.bounds[stratum : stratum + 2])
        if steps.start == steps.stop or curves.time[steps.stop - 1] == 0:
            return None
        start = 0.0
        if cohort.entry is not None:
            start = float(cohort.entry.ascending[cohort.bounds[stratum]]) / (
                1 + cohort.axis.tolerance
            )
        time, survival = curves.time[steps], curves.survival[steps]
        events, censored = curves.cases[steps] + curves.competing[steps], curves.censored[steps]
        subjects = curves.n_events[steps]
        if cohort.is_start_stop:
            own, kept = (time, survival, events, censored, subjects), curves.is_observed[steps]
            time, survival, events, censored, subjects = (x.compress(kept) for x in own)
        event_time, held = time.compress(has_event := events > 0), events.compress(has_event)
        fitted = partial(fit, start, size=self.knots, convex=self.shape == "convex")
        if not ties.are_many(subjects, len(event_time)):
            return fitted(time, survival, event_time)

        jumps, falls = None, (np.append(1, survival[:-1]) - survival).compress(has_event)
        if self.shape != "convex" and (spikes := ties.spikes(falls, subjects[has_event])):
            places, excess = spikes
            jumps = event_time[places] * (1 - cohort.axis.tolerance), excess * falls[places]
            survival = (survival - still_to_fall(*jumps, time)) / (1 - jumps[1].sum())
            held[places] *= 1 - excess
            events[has_event] = held

        def misfit(spline: "SurvivalSpline") -> float:
            return float(np.abs(spline.at(time)[0] - survival).max())

        spline = fitted(time, survival, event_time)
        if misfit(spline) > _CLOSE + cohort.n[stratum] ** -0.5:
            # A thin tail's many times may have drawn it away from the few that hold the events.
            drawn = ties.by_subject(events + censored)
            other = fitted(time[drawn], survival[drawn], ties.spread(event_time, held))
            spline = other if 2 * misfit(other) < misfit(spline) else spline
        return spline if jumps is None else replace(spline, jumps=jumps)
