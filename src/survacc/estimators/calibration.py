"""O/E, the calibration slope, the distances from the curve, and the Brier score's two parts."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from survacc import kernels
from survacc.arrays import Floats
from survacc.estimators.prediction_error import estimate_errors
from survacc.estimators.recalibration import Method, Recalibration, weighted_quantiles
from survacc.scoring.estimate import Estimate, Request
from survacc.scoring.scores import Scores
from survacc.scoring.statistic import Statistic
from survacc.scoring.window import Window
from survacc.threads import side_by_side

_QUANTILES = np.array([0.5, 0.9])


def estimate_calibration(
    window: Window, scores: Scores, request: Request, method: Method
) -> Iterator[Estimate]:
    """The metrics in their order, each computed when it is asked for."""
    cohort, weighting, influence = window.cohort, window.weighting, request.influence
    expected = _cohort_mean(window, scores.risk, influence)
    yield Estimate(
        "observed_expected",
        method,
        window.weighted_risk(influence) / expected,
        scale="log",
        undefined=[("every predicted risk is 0", expected.value == 0)],
    )

    fit = Recalibration(window, scores, method, influence)
    # The curve, which is kept for below, is fitted while the line is.
    (slope, undefined, remarks), _ = side_by_side(fit.slope, lambda: fit.fitted, rows=len(cohort))
    yield Estimate("slope", method, slope, "plain", undefined, remarks)

    undefined, remarks = fit.curve_notes()
    of_curve = partial(Estimate, method=method, undefined=undefined, remarks=remarks)
    gap = fit.fitted - scores.risk
    distance = np.abs(gap)
    ici = _cohort_mean(window, distance, influence)
    if influence:
        ici = fit.through_curve(ici, cohort.weight * np.sign(gap))
    yield of_curve("ici", statistic=ici, limits=(0, 1), is_distance=True)

    for metric, value in zip(("e50", "e90", "emax"), _upper_quantiles(fit, distance), strict=True):
        yield of_curve(metric, statistic=Statistic(value), is_distance=True)

    [brier] = estimate_errors(window, scores, request)
    [refinement] = estimate_errors(window, Scores(cohort.bounds, False, fit.fitted), request)
    refined = refinement.statistic
    if influence:
        refined = fit.through_curve(refined, 2 * weighting.mass * (fit.fitted - weighting.is_case))
    # Like a squared distance: near 0 its Wald interval is wide enough, and its percentiles are not.
    yield of_curve("miscalibration", statistic=brier.statistic - refined, is_distance=not influence)
    yield of_curve("refinement", statistic=refined, scale="logit")


def _cohort_mean(window: Window, values: Floats, influence: bool) -> Statistic:
    """The mean over everyone at risk at the start, in which censoring has no part."""
    plain = replace(window.weighting, estimated_until=None)
    return plain.mean(window.cohort.weight * values, influence)


def _upper_quantiles(fit: Recalibration, distance: Floats) -> tuple[Floats, Floats, Floats]:
    """The median, 90th percentile and maximum."""
    cohort, bounds = fit.cohort, fit.cohort.group_bounds
    # A group without a curve has NaN, which the sort does not take.
    order, ordered = kernels.sorting.sort(
        np.fmax(distance, 0), kernels.sorting.group_of_rows(bounds)
    )
    weight = np.array(cohort.weight_of(order))
    median, upper = weighted_quantiles(bounds, ordered, weight, _QUANTILES).T
    return median, upper, np.append(np.nan, ordered)[bounds[1:]]
