"""Expressions that give each row a value from the follow-up of its frame or group."""

import numpy as np
import polars as pl

from survacc.api.expressions import per_row
from survacc.api.glossary import documented
from survacc.data import checks
from survacc.data.callbacks import map_rows
from survacc.data.columns import Column
from survacc.data.groups import Groups
from survacc.data.outcome import Outcome
from survacc.data.selection import Field, Selection, blank_rows, unnested
from survacc.data.times import GivenTimes, Time, TimeAxis
from survacc.data.timing import Timing
from survacc.data.window import Window
from survacc.errors import InputError
from survacc.metrics.life_table.kaplan_meier import KaplanMeier
from survacc.numerics.arrays import Floats

_ONE_COLUMN = "as the result is one column. Write one expression for each."


@documented
def at_risk(time: Column, t: Time | Column, *, entry: Column | None = None) -> pl.Expr:
    """Whether each row is at risk at t: `entry < t <= time`, up to round-off.

    Parameters
    ----------
    time
        Follow-up time.
    t
        A time, or a column with a time for each row.
    entry
        When the row comes under observation.

    Examples
    --------
    >>> df = pl.DataFrame({"time": [1, 2, 3]})
    >>> df.select(pl.col("time").survacc.at_risk(2)).to_series().to_list()
    [False, True, True]
    """
    selection = Selection(None)
    ends, starts = selection.add(time, "time"), selection.add_optional(entry, "entry")
    when = (
        selection.add(t, "t")
        if isinstance(t, str | pl.Expr)
        else GivenTimes.parse_one(t, "t", _ONE_COLUMN)
    )

    def compute(selected: pl.DataFrame) -> pl.Series:
        rows = unnested(selected.to_struct())
        axis, is_blank = TimeAxis.of(ends.read(rows).dtype), blank_rows(rows, ends)
        rows = rows if is_blank is None else rows.filter(~is_blank)

        def read(given: Field | GivenTimes) -> Floats:
            nonlocal axis
            if isinstance(given, GivenTimes):
                axis = axis.meeting(given, ends.label)
                return given.values
            axis = axis.meeting_column(given.read(rows).dtype, given.label, ends.label)
            return checks.read_times(given.read(rows), given.label)

        now, end, start = read(when), read(ends), None if starts is None else read(starts)
        is_at_risk = end >= now * (1 - axis.tolerance)
        if start is not None:
            is_at_risk &= start * (1 + axis.tolerance) < now
        if is_blank is None:
            return pl.Series(is_at_risk)
        return (
            pl.Series(dtype=pl.Boolean)
            .clear(selected.height)
            .scatter(np.flatnonzero(~is_blank), is_at_risk)
        )

    return map_rows(selection.expressions, compute, pl.Boolean()).alias("at_risk")


@documented
def risk_set_size(
    time: Column,
    *,
    entry: Column | None = None,
    weight: Column | None = None,
    count: Column | None = None,
) -> pl.Expr:
    """How many are at risk at each row's own time, itself included: a sum of weights.

    It is null for a row of weight 0.

    Parameters
    ----------
    {shared}

    Examples
    --------
    >>> df = pl.DataFrame({"time": [3, 1, 3, 5]})
    >>> df.select(pl.col("time").survacc.risk_set_size()).to_series().to_list()
    [3.0, 4.0, 3.0, 1.0]
    """
    selection = Selection(None)
    outcome = Outcome.select(
        selection, time, pl.lit(False), entry=entry, weight=weight, count=count
    )

    def compute(rows: pl.DataFrame, groups: Groups) -> Floats:
        curves = KaplanMeier.of(outcome.read(rows, groups))
        return curves.at_own_time(curves.at_risk, rows.height)

    return per_row(selection, compute, "risk_set_size")


@documented
def kaplan_meier(
    time: Column,
    *,
    event: Column = "event",
    entry: Column | None = None,
    id: Column | None = None,
    weight: Column | None = None,
    count: Column | None = None,
) -> pl.Expr:
    """The Kaplan-Meier chance of being event-free just after each row's own time.

    It is null for a row of weight 0.

    Parameters
    ----------
    {shared}

    Examples
    --------
    >>> df = pl.DataFrame({"time": [1, 2, 3, 4], "event": [1, 0, 1, 0]})
    >>> df.select(pl.col("time").survacc.kaplan_meier()).to_series().to_list()
    [0.75, 0.75, 0.375, 0.375]
    """
    selection = Selection(None)
    outcome = Outcome.select(selection, time, event, entry=entry, id=id, weight=weight, count=count)
    outcome.check_id_joins_rows()

    def compute(rows: pl.DataFrame, groups: Groups) -> Floats:
        curves = KaplanMeier.of(outcome.read(rows, groups))
        return curves.at_own_time(curves.survival, rows.height)

    return per_row(selection, compute, "kaplan_meier")


@documented
def censoring_weight(
    time: Column,
    *,
    horizon: Time | None = None,
    landmark: Time | Column | None = None,
    event: Column = "event",
    cause: int | str | None = None,
    entry: Column | None = None,
    id: Column | None = None,
    weight: Column | None = None,
    count: Column | None = None,
) -> pl.Expr:
    """Each row's inverse probability of censoring weight, from one censoring curve.

    A row whose outcome in the window is known weighs 1 / G(min(time, end)-), G being the reverse
    Kaplan-Meier curve of those at risk at the landmark. Every other row weighs 0; of start-stop
    rows, the one that spans the landmark carries the subject's value. `weight` shapes G and is not
    multiplied in. All values are null if nobody is followed to the end of the window.

    These are the weights of `auc` and `prediction_error` under `censoring="independent"`.

    Parameters
    ----------
    horizon
        The length of the window. Without one, only the rows with an event have a known outcome.
    landmark
        The start of the window: a time, or the column of stacked landmark data.
    id
        With `entry`, the subject whose start-stop rows are joined.
    {shared}

    Examples
    --------
    >>> df = pl.DataFrame({"time": [1, 2, 3, 4], "event": [1, 0, 1, 0]})
    >>> df.select(pl.col("time").survacc.censoring_weight(horizon=3.5)).to_series().to_list()
    [1.0, 0.0, 1.5, 1.5]
    """
    if entry is not None and landmark is None:
        raise InputError(
            "With `entry`, subjects do not start together. Pass the `landmark` at which the "
            "window starts."
        )
    selection = Selection(None)
    outcome = Outcome.select(selection, time, event, cause, entry, id, weight, count=count)
    timing = Timing.select(selection, landmark, horizon)
    if timing.stacked is None:
        outcome.check_id_joins_rows()
    if timing.count > 1:
        raise InputError(f"`landmark` and `horizon` must each be one time, {_ONE_COLUMN}")

    def compute(rows: pl.DataFrame, groups: Groups) -> Floats:
        axis = timing.axis(outcome, rows)
        groups, _, [start] = timing.split(rows, groups, outcome)
        cohort = outcome.read(rows, groups, axis)
        timing.check_one_row_each(cohort, outcome.id)
        if start is not None:
            cohort = cohort.at_landmark(start)
        window = Window(cohort, start, timing.lengths.repeat(groups.count))
        weights = np.zeros(rows.height)
        weights[cohort.rows] = window.weighting.mass / cohort.weight
        if horizon is not None and window.is_past_follow_up.any():
            weights[window.is_past_follow_up[0 if groups.codes is None else groups.codes]] = np.nan
        return weights

    return per_row(selection, compute, "censoring_weight")
