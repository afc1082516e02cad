"""D-calibration: under the true curves, S(time) is uniform (Haider et al. 2020)."""

from typing import ClassVar

import numpy as np
import polars as pl

from survacc.data.checks import check_whole
from survacc.data.cohort import Cohort
from survacc.data.notes import Note
from survacc.data.sample import Sample
from survacc.data.scores import Scores
from survacc.data.weighting import plain_mean
from survacc.data.window import Window
from survacc.inference.estimate import Estimate, measure
from survacc.metrics.whole_curves.designs import ONE_KIND, WholeCurveMetric
from survacc.numerics.arrays import CASE, Floats, Ints
from survacc.numerics.statistic import Statistic
from survacc.numerics.sums import sums_between, tiled
from survacc.numerics.threads import task_map

_SHARE = measure("d_calibration", "Share of subjects", "logit")
_ENDED = "the curve ends before the landmark"
MAX_BINS = 100
# So many events at one time, among so many subjects, show that times are counted in whole steps.
_FEWEST_TIED, _FEWEST_SUBJECTS = 5, 50
# A few events at odd times do not mark where a step began. One is skipped for so many in the step.
_EVENTS_PER_STRAY = 50


class DCalibration(WholeCurveMetric):
    verb = "d_calibration"
    refuses: ClassVar = {"cause": ONE_KIND}

    def __init__(self, bins: int) -> None:
        self.n_points = check_whole(bins, "bins", 2, MAX_BINS)
        self.columns = {"bin": pl.Float64, "p_value": pl.Float64}

    def read(self, sample: Sample, p: int, window: Window) -> tuple[Window, Scores]:
        """For each row, the range over which its survival at the true time is spread evenly."""
        curve, cohort = sample.whole_curve(p), window.cohort
        values, once = sample.at_own_time(p).copy(), sample.cohort
        is_event = window.is_case & tiled(values == values, cohort.repeats)
        if len(late := np.flatnonzero(np.isnan(values))):
            outlasting = once.take(late)
            last, _ = curve.bracket(outlasting, np.zeros(1), outlasting.time, np.isfinite)
            values[late] = curve.at_own(outlasting, last)
        values = tiled(values, cohort.repeats)
        if window.has_end:
            at_end = curve.at(cohort, window.end)
            values = np.where(window.is_inside | np.isnan(at_end), values, at_end)
        window = window.noting(Note(_ENDED, cohort.sum(np.isnan(values)) > 0))
        high = np.nan_to_num(curve.survival(values))
        # A value that round-off has left just under an edge belongs above it.
        low = np.where(is_event, high + 1e-13, 0.0)
        if (tied := _tied_events(once)) is not None:
            rows, earlier = tied
            before = np.zeros(len(once))
            before[rows] = curve.survival(curve.at_own(once.take(rows), np.fmax(earlier, 0)))
            before[rows[earlier < 0]] = 1
            high = np.fmax(high, tiled(before, cohort.repeats) * is_event)
        return window, Scores(cohort.bounds, False, low, upper=high)

    def estimate(self, window: Window, scores: Scores, influence: bool) -> list[Estimate]:
        from scipy.special import chdtrc

        assert scores.upper is not None
        cohort, bins, low = window.cohort, self.n_points, scores.as_given
        density = 1 / np.maximum(scores.upper - low, 1e-300)

        def below(j: int) -> Floats | float:
            return 1.0 if j == bins else ((j / bins - low) * density).clip(0, 1)

        def share(j: int, influence: bool) -> Statistic:
            return plain_mean(cohort, np.asarray(below(j + 1) - below(j)), influence)

        shares, errors = np.empty((2, cohort.n_groups, bins))

        def fill(j: int) -> None:
            own = share(j, influence)
            shares[:, j] = own.value
            errors[:, j] = np.nan if own.influence is None else cohort.std_error(own.influence)

        list(task_map(fill, range(bins), rows=len(cohort)))
        size = cohort.effective()
        pearson = size * bins * np.square(shares - 1 / bins).sum(axis=1)
        columns = {
            "bin": np.tile(np.arange(1, bins + 1) / bins, cohort.n_groups),
            "p_value": chdtrc(bins - 1, pearson).repeat(bins),
        }
        group = np.arange(cohort.n_groups).repeat(bins)
        found = Estimate(_SHARE, "haider", Statistic(shares.ravel()), group=group, columns=columns)
        found.support = size
        if influence:
            found.std_error = errors.flatten()
            found.influence_at = lambda j: np.asarray(share(j, True).influence)
        return [found]


def _tied_events(cohort: Cohort) -> tuple[Ints, Floats] | None:
    """The events that fell within a step, and the time of the events before them (-1 for none)."""
    starts = np.flatnonzero(cohort.tie_starts())
    firsts, sizes = starts[:-1], np.diff(starts)
    subjects = sizes if cohort.count is None else sums_between(cohort.count, starts)
    events = subjects * (cohort.status[firsts] == CASE)
    [runs] = np.nonzero(events >= _FEWEST_TIED)
    runs = runs[cohort.n[cohort.group_of(firsts[runs])] >= _FEWEST_SUBJECTS]
    if not len(runs):
        return None
    so_far, is_tied = events.cumsum(), np.zeros(len(firsts), np.bool_)
    passed = so_far[runs] - events[runs] - events[runs] // _EVENTS_PER_STRAY
    before, group = firsts[so_far.searchsorted(passed)], cohort.group_of(firsts[runs])
    earlier = np.where((passed > 0) & (cohort.group_of(before) == group), cohort.time[before], -1.0)
    is_tied[runs] = True
    return np.flatnonzero(is_tied.repeat(sizes)), earlier.repeat(sizes[runs])
