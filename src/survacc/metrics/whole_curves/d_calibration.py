"""D-calibration: under the true curves, S(time) is uniform (Haider et al. 2020)."""

from typing import ClassVar

import numpy as np
import polars as pl

from survacc.data.checks import check_whole
from survacc.data.notes import Note
from survacc.data.sample import Sample
from survacc.data.scores import Scores
from survacc.data.weighting import plain_mean
from survacc.data.window import Window
from survacc.inference.estimate import Estimate, measure
from survacc.inference.estimating import pointwise_std_error
from survacc.metrics.whole_curves.designs import ONE_KIND, WholeCurveMetric
from survacc.numerics.arrays import Floats
from survacc.numerics.statistic import Statistic
from survacc.numerics.sums import sums_by, tiled

_SHARE = measure("d_calibration", "Share of subjects", "logit")
_ENDED = "the curve ends before the landmark"
MAX_BINS = 100


class DCalibration(WholeCurveMetric):
    verb = "d_calibration"
    refuses: ClassVar = {"cause": ONE_KIND}

    def __init__(self, bins: int) -> None:
        self.n_points = check_whole(bins, "bins", 2, MAX_BINS)
        self.columns = {"bin": pl.Float64, "p_value": pl.Float64}

    def read(self, sample: Sample, p: int, window: Window) -> tuple[Window, Scores]:
        """Survival at the end of each row's follow-up, with a minus sign if that is no event."""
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
        signed = np.copysign(np.nan_to_num(curve.survival(values)), is_event - 0.5)
        return window, Scores(cohort.bounds, False, signed)

    def estimate(self, window: Window, scores: Scores, influence: bool) -> list[Estimate]:
        from scipy.special import chdtrc

        cohort, bins, survival = window.cohort, self.n_points, np.abs(scores.as_given)
        # A value that round-off has left just under an edge belongs above it.
        own = np.minimum(survival * (bins + 1e-12), bins - 1).astype(np.int32)
        # A censored subject spreads evenly below their survival.
        in_each_lower = np.where(np.signbit(scores.as_given) & (own > 0), 1 / (bins * survival), 0)
        in_own = 1 - own * in_each_lower

        cell = own + cohort.per_row(bins * np.arange(cohort.n_groups, dtype=np.int32))
        held, passed_down = (
            sums_by(cell, cohort.weight * x, cohort.n_groups * bins).reshape(-1, bins)
            for x in (in_own, in_each_lower)
        )
        held[:, :-1] += passed_down[:, :0:-1].cumsum(axis=1)[:, ::-1]
        shares, size = held / cohort.total_weight[:, None], cohort.effective()
        pearson = size * bins * np.square(shares - 1 / bins).sum(axis=1)

        def influence_at(j: int) -> Floats:
            found = plain_mean(cohort, (own == j) * in_own + (own > j) * in_each_lower, True)
            return np.asarray(found.influence)

        columns = {
            "bin": np.tile(np.arange(1, bins + 1) / bins, cohort.n_groups),
            "p_value": chdtrc(bins - 1, pearson).repeat(bins),
        }
        group = np.arange(cohort.n_groups).repeat(bins)
        found = Estimate(_SHARE, "haider", Statistic(shares.ravel()), group=group, columns=columns)
        found.support = size
        if influence:
            found.std_error = pointwise_std_error(cohort, influence_at, bins)
            found.influence_at = influence_at
        return [found]
