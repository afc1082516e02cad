"""Net benefit at each threshold."""

from functools import cache

import numpy as np

from survacc import kernels
from survacc.arrays import CENSORED, Floats
from survacc.scoring.estimate import Estimate, Request
from survacc.scoring.pointwise import pointwise_std_error
from survacc.scoring.scores import Scores
from survacc.scoring.statistic import Statistic
from survacc.scoring.window import Window
from survacc.threads import in_slices

_UNKNOWN = "no one above the threshold is followed to the end of the window"


def estimate_net_benefit(
    window: Window, scores: Scores, request: Request, thresholds: Floats, has_cause: bool
) -> list[Estimate]:
    cohort, weighting = window.cohort, window.weighting
    ascending, position = np.unique(thresholds, return_inverse=True)
    odds, reach = ascending / (1 - ascending), np.empty(len(cohort), np.int32)
    edges, risk = scores.edges(ascending), scores.risk
    in_slices(lambda k: kernels.net_benefit.count_exceeded(edges, risk[k], reach[k]), len(risk))
    is_weighted = window.inverse_censoring is not None
    # One type of array, so one compilation.
    weight = np.array(cohort.weight)
    mass = weighting.mass if is_weighted else weight
    is_case = np.asarray(weighting.is_case, np.bool_)
    is_lost = window.is_inside & (cohort.status == CENSORED)
    rows = cohort.bounds, reach, weight, mass, is_case, is_lost
    least, most = int(reach.min(initial=len(odds))), int(reach.max(initial=0))

    def sweep(j: int, odds: float) -> Floats:
        influence = np.empty(len(cohort))
        kernels.net_benefit.influence_at(*rows, j, odds, influence)
        return influence

    of_overall_risk = cache(lambda: sweep(0, 0.0))

    def influence_at(point: int) -> Floats:
        j = int(position[point])
        if j >= most:
            return np.zeros(len(cohort))
        return (1 + float(odds[j])) * of_overall_risk() if j < least else sweep(j, odds[j])

    is_swept = request.influence and not cohort.has_clusters
    value, swept = np.empty((2, cohort.n_groups, len(ascending)))
    kernels.net_benefit.curve(*rows, odds, is_swept, value, swept)
    value = value[:, position].ravel()
    if request.influence and not is_swept:
        # Where everyone is treated or no one is, the error needs no sweep of its own.
        swept[:] = cohort.std_error(of_overall_risk())[:, None] * (1 + odds)
        swept[:, most:] = 0
        if most > least:
            errors = pointwise_std_error(
                cohort, lambda j: sweep(least + j, odds[least + j]), most - least
            )
            swept[:, least:most] = errors.reshape(cohort.n_groups, -1)
    return [
        Estimate(
            "net_benefit",
            "ipcw" if is_weighted else "aalen_johansen" if has_cause else "kaplan_meier",
            Statistic(value),
            undefined=[(_UNKNOWN, np.isnan(value))],
            std_error=swept[:, position].ravel() if request.influence else None,
            group=np.arange(cohort.n_groups).repeat(len(thresholds)),
            columns={"threshold": np.tile(thresholds, cohort.n_groups)},
            influence_at=influence_at if request.influence else None,
        )
    ]
