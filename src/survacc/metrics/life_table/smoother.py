"""A smooth survival curve, and with it a density, from a Kaplan-Meier curve."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Literal, TypeAlias, get_args

import numpy as np

from survacc.data.checks import check_whole
from survacc.data.columns import check_choice
from survacc.metrics.life_table import ties
from survacc.metrics.life_table.kaplan_meier import KaplanMeier
from survacc.numerics.arrays import Floats, Ints

if TYPE_CHECKING:
    from survacc.metrics.life_table.spline import SurvivalSpline

Shape: TypeAlias = Literal["decreasing", "convex"]

MIN_KNOTS, MAX_KNOTS = 4, 200
_DEFAULT_SIZES = 10, 20, 40, 80
# A spline is kept if it strays from Kaplan-Meier by no more than this and the sampling noise.
_CLOSE = 0.005
_MOST_CHECKED = 20_000


class SurvivalSmoother:
    """The shape and size of the spline, which the user knows as `{prefix}shape` and so on."""

    def __init__(self, shape: Shape, knots: int | None, prefix: str = "") -> None:
        check_choice(shape, f"{prefix}shape", get_args(Shape))
        self._is_convex = shape == "convex"
        # No number of knots brings a convex spline close to a curve of another shape.
        self._sizes: Sequence[int] = _DEFAULT_SIZES[:1] if self._is_convex else _DEFAULT_SIZES
        if knots is not None:
            self._sizes = [check_whole(knots, f"{prefix}knots", MIN_KNOTS, MAX_KNOTS)]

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
        kept: slice | Ints = steps
        if cohort.is_start_stop:
            kept = steps.start + curves.is_observed[steps].nonzero()[0]
        time, survival, subjects = curves.time[kept], curves.survival[kept], curves.n_events[kept]
        events = curves.cases[kept] + curves.competing[kept]
        event_time = time.compress(has_event := events > 0)
        is_tied, jumps = ties.are_many(subjects, len(event_time)), None
        if is_tied and not self._is_convex:
            falls = (np.append(1, survival[:-1]) - survival)[has_event]
            if spikes := ties.spikes(falls, subjects[has_event]):
                places, excess = spikes
                jumps = event_time[places] * (1 - cohort.axis.tolerance), excess * falls[places]
                survival = (survival - still_to_fall(*jumps, time)) / (1 - jumps[1].sum())
                events[has_event.nonzero()[0][places]] *= 1 - excess

        def candidates() -> Iterator["SurvivalSpline"]:
            for size in self._sizes:
                yield fit(start, time, survival, event_time, size, convex=self._is_convex)
                if is_tied:
                    # A thin tail's many times can draw it away from the few that hold the events.
                    drawn = ties.by_subject(events + curves.censored[kept])
                    spread = ties.spread(event_time, events[has_event])
                    yield fit(
                        start, time[drawn], survival[drawn], spread, size, convex=self._is_convex
                    )

        checked = slice(None, None, len(time) // _MOST_CHECKED + 1)
        noise = np.sqrt(curves.typical_weight[stratum] / curves.at_risk[kept][checked])
        spline = _first_close(candidates(), time[checked], survival[checked], noise)
        return spline if jumps is None else replace(spline, jumps=jumps)


def _first_close(
    candidates: Iterator["SurvivalSpline"], time: Floats, survival: Floats, noise: Floats
) -> "SurvivalSpline":
    """If none is close, the best. A later one must stray less than half as far to be preferred."""
    best, least = None, np.inf
    for spline in candidates:
        gaps = np.abs(spline.at(time)[0] - survival) - noise
        if 2 * (misfit := gaps.item(gaps.argmax())) < least:
            best, least = spline, misfit
        if least <= _CLOSE:
            break
    return best or spline
