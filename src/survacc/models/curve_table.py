"""A table of numbers that are read off each group's Kaplan-Meier curve."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from survacc.arrays import Floats, Ints
from survacc.inputs.checks import check_result_height
from survacc.inputs.columns import Columns, Frame, frame_of
from survacc.inputs.grouping import Grouping
from survacc.inputs.outcome import Outcome
from survacc.inputs.selection import Selection
from survacc.inputs.times import GivenTimes, Times, as_series, time_dtype
from survacc.models.kaplan_meier import KaplanMeier
from survacc.threads import thread_map

Numbers: TypeAlias = dict[str, Floats]


def curve_table(
    frame: Frame,
    selection: Selection,
    outcome: Outcome,
    by: Columns | None,
    at: Times | None,
    names: Sequence[str],
    read: Callable[[KaplanMeier, Floats | None], Numbers],
) -> Frame:
    """The columns `*by, time, *names`, for each observed time or else for each time of `at`.

    `read` gives a number for each step or, when passed distinct ascending times, for each group and
    time. NaN is null, and so is a column that it leaves out.
    """
    given = None if at is None else GivenTimes.parse(at, "at")
    grouping = Grouping.select(selection, by, ["time", *names])

    def compute(selected: pl.DataFrame) -> pl.DataFrame:
        groups = grouping.read(selected)
        cohort = outcome.read(selected, groups)
        curves = KaplanMeier.of(cohort)
        shown: Ints | slice = slice(None)
        if given is None:
            numbers, sizes = read(curves, None), np.diff(curves.bounds)
            if cohort.is_start_stop and not curves.is_observed.all():
                shown = np.flatnonzero(curves.is_observed)
                sizes = np.diff(np.searchsorted(shown, curves.bounds))
            time = curves.time[shown]
        else:
            given.check_unit(cohort.is_duration, outcome.time.label)
            sizes = np.full(groups.count, len(given.values))
            check_result_height(sizes.sum(), "Ask for fewer times or groups.")
            distinct, places = np.unique(given.values, return_inverse=True)
            numbers, time = read(curves, distinct), np.tile(given.values, groups.count)
            shown = (np.arange(groups.count)[:, None] * len(distinct) + places).ravel()
        keys: list[pl.Series] = []
        if grouping.fields:
            keys = grouping.keys(selected, groups, np.arange(groups.count).repeat(sizes))

        def column(name: str) -> pl.Series:
            if name not in numbers:
                return pl.Series(name, dtype=pl.Float64).clear(len(time))
            return pl.Series(name, numbers[name][shown], nan_to_null=True)

        columns: Iterable[pl.Series] = thread_map(column, names, rows=len(time))
        return frame_of([*keys, as_series("time", time, cohort.is_duration), *columns])

    def schema(selected: pl.Schema) -> dict[str, Any]:
        time = time_dtype(selected[outcome.time.key] == pl.Duration)
        return {**grouping.schema(selected), "time": time, **dict.fromkeys(names, pl.Float64)}

    return selection.run(frame, compute, schema)
