"""O/E, the calibration slope, the distances from the curve, and the Brier score's two parts."""

from collections.abc import Iterator

import numpy as np

from survacc.data.notes import Note
from survacc.data.scores import Scores
from survacc.data.weighting import plain_mean
from survacc.data.window import Window
from survacc.inference.estimate import Estimate, measure
from survacc.metrics.calibration.recalibration import (
    CalibrationMetric,
    Recalibration,
    weighted_quantiles,
)
from survacc.metrics.prediction_error import PredictionError
from survacc.numerics.arrays import Floats
from survacc.numerics.sorting import group_of_rows, sort
from survacc.numerics.statistic import Statistic
from survacc.numerics.sums import take
from survacc.numerics.threads import in_parallel

_QUANTILES = np.array([0.5, 0.9])


_RATIO = measure("observed_expected", "Observed / expected", "log", guide=1)
_SLOPE = measure("slope", "Calibration slope", guide=1)
_ICI = measure("ici", "ICI", guide=0, limits=(0, 1))
_DISTANCES = [measure(name.lower(), name, guide=0) for name in ("E50", "E90", "Emax")]
_MISCALIBRATION = measure("miscalibration", "Miscalibration", guide=0)
_REFINEMENT = measure("refinement", "Refinement", "logit")
_INTERCEPT = measure("intercept", "Calibration intercept", guide=0)
_OBSERVED = measure("observed", "Observed risk", "cloglog")
_EXPECTED = measure("expected", "Expected risk", "cloglog")


class Calibration(CalibrationMetric):
    verb = "calibration"
    within_folds = pools_strata = True

    def estimate(self, window: Window, scores: Scores, influence: bool) -> Iterator[Estimate]:
        """The measures in their order, each computed when it is asked for."""
        cohort, weighting, method = window.cohort, window.weighting, self.method
        expected = plain_mean(cohort, scores.risk, influence)
        observed = window.observed_risk(influence)
        ratio = observed / expected
        yield Estimate(
            _RATIO, method, ratio, [Note("every predicted risk is 0", expected.value == 0)]
        )

        fit = Recalibration(window, scores, method, influence)
        # The curve, which is kept for below, is fitted while the line is.
        slope, _ = in_parallel(fit.slope, lambda: fit.fitted, rows=len(cohort))
        yield Estimate(_SLOPE, method, *slope)

        notes, gap = fit.curve_notes(), fit.fitted - scores.risk
        distance = np.abs(gap)
        ici = plain_mean(cohort, distance, influence)
        if influence:
            ici = fit.through_curve(ici, cohort.weight * np.sign(gap))
        yield Estimate(_ICI, method, ici, *notes, curve_terms=3)
        for each, value in zip(_DISTANCES, _upper_quantiles(fit, distance), strict=True):
            yield Estimate(each, method, Statistic(value), *notes, curve_terms=3)

        brier, refined = (
            PredictionError().errors(window, risks, influence)[0].statistic
            for risks in (scores, Scores(cohort.bounds, False, fit.fitted))
        )
        if influence:
            refined = fit.through_curve(refined, 2 * weighting.mass * (fit.fitted - window.is_case))
        # It is like a squared distance. Near 0 its Wald interval is wide enough, but not its
        # percentiles.
        yield Estimate(
            _MISCALIBRATION, method, brier - refined, *notes, curve_terms=3 * (not influence)
        )
        yield Estimate(_REFINEMENT, method, refined, *notes)
        yield Estimate(_INTERCEPT, method, *fit.intercept())
        yield Estimate(_OBSERVED, method, observed)
        yield Estimate(_EXPECTED, method, expected)


def _upper_quantiles(fit: Recalibration, distance: Floats) -> tuple[Floats, Floats, Floats]:
    """The median, 90th percentile and maximum."""
    cohort, bounds = fit.cohort, fit.cohort.group_bounds
    # A group without a curve has NaN, which the sort does not take.
    order, ordered = sort(np.fmax(distance, 0), group_of_rows(bounds))
    weight = np.array(take(cohort.weight, order))
    median, upper = weighted_quantiles(bounds, ordered, weight, _QUANTILES).T
    return median, upper, np.append(np.nan, ordered)[bounds[1:]]
