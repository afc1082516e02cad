"""What a metric gives, and what it is asked for."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from survacc.arrays import Bools, Floats, Ints
from survacc.intervals import Scale
from survacc.scoring.statistic import Statistic

# A text for the `note` column, and the points to which it applies.
Note: TypeAlias = tuple[str, Bools | bool]


def applying(notes: Sequence[Note]) -> list[Note]:
    """The notes that apply to any point."""
    return [note for note in notes if np.count_nonzero(note[1])]


@dataclass(frozen=True)
class Estimate:
    """One metric at one point per group or, for a curve, at any number of points.

    The standard error comes from the statistic's influence, or else from `std_error`. With
    neither, the note points to `bootstrap=`.
    """

    metric: str
    method: str
    statistic: Statistic
    scale: Scale = "plain"
    undefined: Sequence[Note] = ()  # the first that applies makes the point null
    remarks: Sequence[Note] = ()
    std_error: Floats | None = None
    group: Ints | None = None  # for a curve, each point's group, ascending
    columns: Mapping[str, Floats] = field(default_factory=dict)  # such as the curve's axis
    limits: tuple[float, float] | None = None  # where a Wald interval is cut off
    is_distance: bool = False  # of a fitted curve from the diagonal: see `may_be_no_distance`
    # For a curve with equally many points in each group: the influence at the j-th, on demand.
    influence_at: Callable[[int], Floats] | None = None
    needs_follow_up: bool = True  # to the end of the window, in a job that has windows


@dataclass(frozen=True)
class Request:
    """`influence` asks for standard errors. In a resample, `like` holds the original estimates,
    whose points a curve must be evaluated at."""

    influence: bool
    like: Sequence[Estimate] | None = None
