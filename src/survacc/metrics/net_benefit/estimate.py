"""Net benefit at each threshold."""

from functools import cache

import numpy as np
import polars as pl

from survacc.data.notes import Note
from survacc.data.scores import Scores
from survacc.data.times import Numbers, parse_numbers
from survacc.data.window import Window
from survacc.errors import InputError
from survacc.inference.estimate import Estimate, measure
from survacc.inference.estimating import pointwise_std_error
from survacc.inference.metric import Arguments, Metric
from survacc.metrics.net_benefit.sweeps import count_exceeded, curve, influence_on
from survacc.numerics.arrays import Floats
from survacc.numerics.statistic import Statistic
from survacc.numerics.threads import in_slices

_UNKNOWN = "no one above the threshold is followed to the end of the window"

_NET_BENEFIT = measure("net_benefit", "Net benefit", guide=0)


class NetBenefit(Metric):
    verb = "net_benefit"
    reads = "probabilities"

    def __init__(self, thresholds: Numbers | None) -> None:
        chosen = (
            np.arange(1, 100) / 100
            if thresholds is None
            else parse_numbers(thresholds, "thresholds")
        )
        if len(outside := chosen[(chosen < 0) | (chosen >= 1)]):
            raise InputError(
                f"`thresholds` must be risks from 0 to below 1 (0.2 for 20%), got {outside[0]:g}."
            )
        self._thresholds, self.n_points = chosen, len(chosen)
        self.columns = {"threshold": pl.Float64}
        self.fixed_risks = {"treat all": 1.0, "treat none": 0.0}

    def check(self, given: Arguments) -> None:
        self._method = "kaplan_meier" if given.cause is None else "aalen_johansen"

    def estimate(self, window: Window, scores: Scores, influence: bool) -> list[Estimate]:
        cohort, thresholds = window.cohort, self._thresholds
        ascending, position = np.unique(thresholds, return_inverse=True)
        odds, reach = ascending / (1 - ascending), np.empty(len(cohort), np.int32)
        edges, risk = scores.edges(ascending), scores.risk
        in_slices(lambda k: count_exceeded(edges, risk[k], reach[k]), len(risk))
        is_weighted = not window.censoring.keeps_total
        # One type of array, so one compilation.
        weight = np.array(cohort.weight)
        mass = window.weighting.mass if is_weighted else weight
        rows = cohort.bounds, reach, weight, mass, window.is_case, window.is_lost
        least, most = int(reach.min(initial=len(odds))), int(reach.max(initial=0))

        def sweep(j: int, odds: float) -> Floats:
            by_row = np.empty(len(cohort))
            influence_on(*rows, j, odds, by_row)
            return by_row

        of_overall_risk = cache(lambda: sweep(0, 0.0))

        def influence_at(point: int) -> Floats:
            j = int(position[point])
            if j >= most:
                return np.zeros(len(cohort))
            return (1 + float(odds[j])) * of_overall_risk() if j < least else sweep(j, odds[j])

        is_swept = influence and not cohort.has_clusters
        value, swept = np.empty((2, cohort.n_groups, len(ascending)))
        curve(*rows, odds, is_swept, value, swept)
        value = value[:, position].ravel()
        if influence and not is_swept:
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
                _NET_BENEFIT,
                "ipcw" if is_weighted else self._method,
                Statistic(value),
                undefined=[Note(_UNKNOWN, np.isnan(value))],
                std_error=swept[:, position].ravel() if influence else None,
                group=np.arange(cohort.n_groups).repeat(len(thresholds)),
                columns={"threshold": np.tile(thresholds, cohort.n_groups)},
                influence_at=influence_at if influence else None,
            )
        ]
