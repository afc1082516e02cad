"""A smooth survival curve, and with it a density, from a Kaplan-Meier curve."""

from typing import TYPE_CHECKING, Literal, TypeAlias, get_args

from survacc.data.checks import check_whole
from survacc.data.columns import check_choice
from survacc.metrics.life_table.kaplan_meier import KaplanMeier

if TYPE_CHECKING:
    from survacc.metrics.life_table.spline import SurvivalSpline

Shape: TypeAlias = Literal["decreasing", "convex"]

MIN_KNOTS, MAX_KNOTS = 4, 200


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
        event_time = time.compress((curves.cases[steps] > 0) | (curves.competing[steps] > 0))
        if cohort.is_start_stop:
            is_observed = curves.is_observed[steps]
            time, survival = time.compress(is_observed), survival.compress(is_observed)
        return fit(start, time, survival, event_time, self.knots, convex=self.shape == "convex")
