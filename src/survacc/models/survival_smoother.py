"""A smooth survival curve, and with it a density, from a Kaplan-Meier curve."""

from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Literal, TypeAlias, get_args

from survacc import kernels
from survacc.errors import InputError
from survacc.models.kaplan_meier import KaplanMeier

if TYPE_CHECKING:
    from survacc.kernels.survival_spline import SurvivalSpline

Shape: TypeAlias = Literal["decreasing", "convex"]

MIN_KNOTS, MAX_KNOTS = 4, 200


@dataclass(frozen=True)
class SurvivalSmoother:
    """The shape and size of the spline."""

    shape: Shape
    knots: int

    @classmethod
    def parse(cls, shape: Shape, knots: int, prefix: str = "") -> "SurvivalSmoother":
        """Check the arguments that the user knows as `{prefix}shape` and `{prefix}knots`."""
        if shape not in get_args(Shape):
            raise InputError(f"`{prefix}shape` must be 'decreasing' or 'convex', got {shape!r}.")
        if not isinstance(knots, Integral) or not MIN_KNOTS <= knots <= MAX_KNOTS:
            raise InputError(
                f"`{prefix}knots` must be a whole number from {MIN_KNOTS} to {MAX_KNOTS}, "
                f"got {knots!r}."
            )
        return cls(shape, int(knots))

    def fit(self, curves: KaplanMeier, stratum: int) -> "SurvivalSpline | None":
        """The spline through one curve, from its first entry to its last time.

        None if follow-up has no length.
        """
        cohort, steps = curves.cohort, slice(*curves.bounds[stratum : stratum + 2])
        if steps.start == steps.stop or curves.time[steps.stop - 1] == 0:
            return None
        start = 0.0
        if cohort.entry is not None:
            start = float(cohort.entry.ascending[cohort.bounds[stratum]]) / (1 + cohort.tolerance)
        time, survival = curves.time[steps], curves.survival[steps]
        event_time = time.compress((curves.cases[steps] > 0) | (curves.competing[steps] > 0))
        if cohort.is_start_stop:
            is_observed = curves.is_observed[steps]
            time, survival = time.compress(is_observed), survival.compress(is_observed)
        return kernels.survival_spline.fit(
            start, time, survival, event_time, self.knots, convex=self.shape == "convex"
        )
