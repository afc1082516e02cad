"""A table of numbers that are read off each group's Kaplan-Meier curve."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import polars as pl

from survacc.api.grouped import By, grouped_table
from survacc.data.checks import MAX_POINTS, check_result_height
from survacc.data.columns import Columns, Frame, frame_of
from survacc.data.groups import Groups
from survacc.data.outcome import Outcome
from survacc.data.selection import Selection
from survacc.data.times import GivenTimes, Times
from survacc.inference.metric import TIME
from survacc.metrics.life_table.kaplan_meier import KaplanMeier
from survacc.numerics.arrays import Floats, Ints
from survacc.numerics.threads import thread_map


def life_table(
    frame: Frame,
    selection: Selection,
    outcome: Outcome,
    by: Columns | None,
    at: Times | None,
    names: Sequence[str],
    read: Callable[[KaplanMeier, Floats | None], dict[str, Floats]],
) -> Frame:
    """The columns `*by, time, *names`, for each observed time or else for each time of `at`.

    `read` gives a number for each step or, when passed distinct ascending times, for each group and
    time. NaN is null, and so is a column that it leaves out.
    """
    given = None if at is None else GivenTimes.parse(at, "at")
    types = {"time": TIME, **dict.fromkeys(names, pl.Float64)}
    keys = By(selection, by, types)

    def compute(rows: pl.DataFrame, groups: Groups, _: object) -> tuple[Ints, pl.DataFrame]:
        if given is not None:
            remedy = "Ask for fewer times or groups."
            check_result_height(groups.count * len(given.values), remedy, MAX_POINTS)
        axis = outcome.axis(rows).meeting(given, outcome.time.label)
        curves = KaplanMeier.of(outcome.read(rows, groups, axis))
        shown: Ints | slice = slice(None)
        time: Floats
        if given is None:
            numbers, sizes = read(curves, None), np.diff(curves.bounds)
            if curves.cohort.is_start_stop and not curves.is_observed.all():
                shown = np.flatnonzero(curves.is_observed)
                sizes = np.diff(np.searchsorted(shown, curves.bounds))
            time = curves.time[shown]
        else:
            sizes = np.full(groups.count, len(given.values))
            distinct, places = np.unique(given.values, return_inverse=True)
            numbers, time = read(curves, distinct), np.tile(given.values, groups.count)
            shown = (np.arange(groups.count)[:, None] * len(distinct) + places).ravel()

        def column(name: str) -> pl.Series:
            if name not in numbers:
                return pl.Series(name, dtype=pl.Float64).clear(len(time))
            return pl.Series(name, numbers[name][shown], nan_to_null=True)

        group = np.arange(groups.count).repeat(sizes if keys.fields else 0)
        columns: list[pl.Series] = list(thread_map(column, names, rows=len(time)))
        return group, frame_of([axis.series("time", time), *columns])

    def schema(selected: pl.Schema) -> dict[str, Any]:
        return keys.schema(selected, types, outcome.axis(selected.to_frame()))

    return grouped_table(frame, selection, keys, outcome, schema, compute, compute)
