"""A smooth survival curve and its density."""

import numpy as np

from survacc.api.glossary import documented
from survacc.api.life_table import life_table
from survacc.data.columns import Column, Columns, Frame
from survacc.data.outcome import Outcome
from survacc.data.selection import Selection
from survacc.data.times import Times
from survacc.metrics.life_table.kaplan_meier import KaplanMeier
from survacc.metrics.life_table.smoother import Shape, SurvivalSmoother
from survacc.numerics.arrays import Floats


@documented
def smooth_survival(
    frame: Frame,
    *,
    shape: Shape = "decreasing",
    knots: int | None = None,
    at: Times | None = None,
    time: Column = "time",
    event: Column = "event",
    entry: Column | None = None,
    id: Column | None = None,
    weight: Column | None = None,
    count: Column | None = None,
    by: Columns | None = None,
) -> Frame:
    """The survival curve and the density of the event time, from a spline through Kaplan-Meier.

    The cubic spline is fitted by least squares at the observed times. It starts from 1 at time 0,
    or at the first entry, never rises and never falls below 0. Each distinct time counts once or,
    if that fits far better, as often as it has subjects. Among ten or more event times, the curve
    jumps at a spike: 20 or more events, at which survival falls by over 0.02 and five times as far
    as at the times around. The density leaves that jump out.

    Parameters
    ----------
    shape
        `"convex"` also keeps the density from rising, which does not suit a hazard that starts low.
        It has no jumps.
    knots
        The most B-splines to use, from 4 to 200. With few events there are fewer. By default 10,
        or up to 80 if fewer stray from Kaplan-Meier. In a large cohort with a long, thin tail, 20
        follow the density there better than 10.
    at
        The times to report, in the order given; by default every time with an event or a censoring.
        After the end of follow-up, or if that has no length, the values are null.
    id
        With `entry`, the subject whose start-stop rows are joined.
    {shared}

    Returns
    -------
    DataFrame or LazyFrame
        `*by, time, survival, density`. If times are Durations, the density is per second.

    Examples
    --------
    >>> df = pl.DataFrame({"time": range(1, 101), "event": True})
    >>> df.survacc.smooth_survival(at=25).select(pl.all().round(3)).row(0)
    (25.0, 0.75, 0.01)
    """
    smoother, selection = SurvivalSmoother(shape, knots), Selection(frame)
    outcome = Outcome.select(selection, time, event, entry=entry, id=id, weight=weight, count=count)
    outcome.check_id_joins_rows()

    def read(curves: KaplanMeier, at: Floats | None) -> dict[str, Floats]:
        count = curves.cohort.n_groups
        if at is None:
            time, bounds = curves.time, curves.bounds
        else:
            time, bounds = np.tile(at, count), np.arange(count + 1) * len(at)
        survival, density = np.full((2, len(time)), np.nan)
        for g in range(count):
            if (spline := smoother.fit(curves, g)) is not None:
                part = slice(bounds[g], bounds[g + 1])
                survival[part], density[part] = spline.at(time[part])
        if at is not None:
            cohort = curves.cohort
            is_past = (cohort.last_times[:, None] < at * (1 - cohort.axis.tolerance)).ravel()
            survival[is_past] = density[is_past] = np.where(curves.covers(at).ravel(), 0, np.nan)[
                is_past
            ]
        return {"survival": survival, "density": density}

    return life_table(frame, selection, outcome, by, at, ("survival", "density"), read)
