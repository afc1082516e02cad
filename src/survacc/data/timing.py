"""The `landmark=` and `horizon=` arguments."""

import numpy as np
import polars as pl

from survacc.data import checks
from survacc.data.cohort import Cohort
from survacc.data.columns import Column
from survacc.data.groups import Groups
from survacc.data.outcome import Outcome
from survacc.data.selection import Field, Selection
from survacc.data.times import GivenTimes, TimeAxis, Times, is_span, round_off
from survacc.numerics.arrays import Floats, Ints
from survacc.numerics.sorting import ascending

_NO_END = np.array([np.inf])


class Timing:
    """Where windows start and how long they last. Stacked data give each row its own start."""

    def __init__(
        self, landmarks: GivenTimes | None, stacked: Field | None, horizons: GivenTimes | None
    ) -> None:
        self.landmarks, self.stacked, self.horizons = landmarks, stacked, horizons
        self.has_landmark = landmarks is not None or stacked is not None
        # Without horizons, the one window has no end.
        self.lengths = _NO_END if horizons is None else horizons.values
        # How many windows each row is scored in.
        self.count = len(self.lengths) * (1 if landmarks is None else len(landmarks.values))

    @classmethod
    def select(
        cls, selection: Selection, landmark: Times | Column | None, horizon: Times | None
    ) -> "Timing":
        horizons = None if horizon is None else GivenTimes.parse(horizon, "horizon")
        if landmark is None:
            return cls(None, None, horizons)
        # A column's name comes first, and inside an expression no names are known.
        is_time = isinstance(landmark, str) and is_span(landmark) and selection.source is not None
        is_time = is_time and landmark not in selection.names
        if isinstance(landmark, (str, pl.Expr)) and not is_time:
            return cls(None, selection.add(landmark, "landmark"), horizons)
        return cls(GivenTimes.parse(landmark, "landmark"), None, horizons)

    def nodes(self, whole_window: Floats) -> Floats:
        """The ascending horizons of an integral. One alone stands for these shares of it."""
        distinct = ascending(self.lengths)
        return distinct if len(distinct) > 1 else distinct * whole_window

    def axis(self, outcome: Outcome, frame: pl.DataFrame, *others: GivenTimes | None) -> TimeAxis:
        """The axis on which follow-up meets these times. Their units must agree."""
        axis, label = outcome.axis(frame), outcome.time.label
        for given in filter(None, (self.landmarks, self.horizons, *others)):
            axis = axis.meeting(given, label)
        if self.stacked is not None:
            axis.meeting_column(self.stacked.read(frame).dtype, self.stacked.label, label)
        return axis

    def split(
        self, frame: pl.DataFrame, groups: Groups, outcome: Outcome
    ) -> tuple[Groups, Ints, list[Floats | None]]:
        """The groups to score, the `by` group of each, and each landmark as a time per group."""
        if self.stacked is None:
            starts: list[Floats | None] = [None]
            if self.landmarks is not None:
                starts = [np.full(groups.count, start) for start in self.landmarks.values]
            return groups, np.arange(groups.count), starts
        series = self.stacked.read(frame)
        if series.has_nulls() or (series.dtype.is_float() and series.is_nan().any()):
            series = _filled(series, outcome.counted_rows(frame, groups)[0], groups)
        times = checks.read_times(series, self.stacked.label)
        # Landmarks that differ by round-off are one landmark, the earliest.
        exact = Groups.of([series])
        assert exact.codes is not None
        distinct = times[exact.examples()]
        is_new = np.diff(distinct, prepend=-np.inf) > distinct * round_off(series.dtype)
        merged = (is_new.cumsum(dtype=np.int32) - 1)[exact.codes]
        inner = groups.split(Groups(merged, int(is_new.sum())))
        examples = inner.examples()
        outer = np.zeros(inner.count, np.int32) if groups.codes is None else groups.codes[examples]
        start = distinct[is_new][merged[examples]]
        if series.dtype == pl.Float32:
            # A Float32 means the decimal that it prints as.
            start = start.astype(np.float32).astype(str).astype(np.float64)
        return inner, outer, [start]

    def check_one_row_each(self, cohort: Cohort, id: Field | None) -> None:
        """Refuse stacked data that hold a subject twice at one landmark."""
        if self.stacked is None or id is None or cohort.subject is None or cohort.is_start_stop:
            return
        if repeats := len(cohort) - np.count_nonzero(cohort.has_subject):
            remedy = "Keep one row per subject and landmark, as `survacc.landmark` gives."
            found = "a subject who already appears at the same landmark"
            checks.refuse_rows(id.label, found, int(repeats), remedy)


def _filled(landmarks: pl.Series, counted: Ints | None, groups: Groups) -> pl.Series:
    """Give rows that do not count a landmark that their group has, so that they add no window."""
    if counted is None:
        return landmarks
    is_ignored = np.ones(len(landmarks), np.bool_)
    is_ignored[counted] = False
    landmarks = landmarks.fill_nan(None) if landmarks.dtype.is_float() else landmarks
    rows = pl.DataFrame({"start": landmarks, "ignored": is_ignored, "group": groups.codes})
    start = pl.col("start")
    filled = pl.coalesce(
        start, start.min().over("group"), start.min(), pl.lit(0).cast(rows.dtypes[0])
    )
    return rows.select(pl.when("ignored").then(filled).otherwise(start)).to_series()
