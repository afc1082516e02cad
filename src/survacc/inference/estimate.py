"""What a metric gives."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from survacc.data.notes import Note
from survacc.numerics.arrays import Floats, Ints
from survacc.numerics.statistic import Statistic

Scale: TypeAlias = Literal["plain", "log", "logit", "log-log", "cloglog"]


class Measure(NamedTuple):
    """One value of the `metric` column, with what intervals and charts need to know of it."""

    name: str
    title: str
    scale: Scale = "plain"  # on which its interval is symmetric
    guide: float | None = None  # the value that a chart judges it against
    limits: tuple[float, float] | None = None  # where its interval is cut off
    is_distance: bool = False  # of a fitted curve, whose noise adds to it however many are averaged


MEASURES: dict[str, Measure] = {}


def measure(*fields: Any, **named: Any) -> Measure:
    """A `Measure` that can also be found by its name, from a finished result."""
    new = Measure(*fields, **named)
    MEASURES[new.name] = new
    return new


@dataclass(eq=False, slots=True)
class Estimate:
    """One measure at one point per group or, for a curve, at any number of points.

    The standard error comes from the statistic's influence, or else from `std_error`. With
    neither, the note points to `bootstrap=`.
    """

    measure: Measure
    method: str
    statistic: Statistic
    undefined: Sequence[Note] = ()  # the first that applies makes the point null
    remarks: Sequence[Note] = ()
    std_error: Floats | None = None  # its own array, which the core mends in place
    group: Ints | None = None  # for a curve, each point's group, ascending
    columns: Mapping[str, Any] = field(default_factory=dict)  # such as the curve's axis
    # For a curve with equally many points in each group: the influence at the j-th, on demand.
    influence_at: Callable[[int], Floats] | None = None
    # For a fitted curve's distance from the diagonal, which noise inflates: its coefficients.
    curve_terms: int = 0
    # For intervals when information is thin. By group or by point, the effective number of those
    # whom it rests on: by default the cases or the controls, whichever are fewer.
    support: Floats | None = None
    trials: Floats | None = None  # for a share, the effective number that it is a share of
    step: Floats | None = None  # how far one more of a rare outcome would move it
    # By group, in standard errors: how far it may be off for those whom no weight stands for.
    doubt: Floats | None = None
    # Another fit to be covered too, and its standard error if that is not the same.
    alternative: tuple[Floats, Floats | None] | None = None
    needs_follow_up: bool | None = None  # to the end of the window; by default as the metric says
    infinite: str | None = None  # if the value may be infinite, why; otherwise that is null
    within_strata: bool = False  # whether `strata` bear on it
    uses_censoring: bool = True  # unless the metric as a whole does not

    # The core fills in the rest.
    interval: tuple[Floats, Floats] | None = None
    p_value: Floats | None = None
    difference: "Estimate | None" = None  # from the reference

    @property
    def value(self) -> Floats:
        return self.statistic.value

    @property
    def is_undefined(self) -> np.ndarray:
        """For each point, whether it is null."""
        return np.isnan(self.value)
