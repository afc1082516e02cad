"""Net benefit at each threshold."""

from functools import cache

import numpy as np
import polars as pl

from survacc.data.censoring.bands import Bands
from survacc.data.notes import Note
from survacc.data.scores import Scores
from survacc.data.times import Numbers, parse_numbers
from survacc.data.window import Window
from survacc.errors import InputError
from survacc.inference.estimate import Estimate, measure
from survacc.inference.estimating import pointwise_std_error
from survacc.inference.metric import Arguments, Metric
from survacc.metrics.net_benefit.sweeps import count_exceeded, curve, influence_on
from survacc.numerics.arrays import NO_FLOATS, Floats
from survacc.numerics.compiled import read_only
from survacc.numerics.statistic import Statistic
from survacc.numerics.threads import in_slices

_NET_BENEFIT = measure("net_benefit", "Net benefit", guide=0)
_UNKNOWN = "no one above the threshold is followed to the end of the window"


class NetBenefit(Metric):
    verb = "net_benefit"
    reads = "probabilities"

    def __init__(self, thresholds: Numbers | None) -> None:
        chosen = np.arange(1, 100) / 100
        if thresholds is not None:
            chosen = parse_numbers(thresholds, "thresholds")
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
        treated = _Treated(window, scores, ascending)
        value, std_error = treated.curve(influence)
        value, group = (
            value[:, position].ravel(),
            np.arange(cohort.n_groups).repeat(len(thresholds)),
        )
        # One more case or control among the treated would move it by its weight.
        known, odds = (
            np.add(*window.weighting.effective)[group],
            np.tile(treated.odds[position], cohort.n_groups),
        )
        return [
            Estimate(
                _NET_BENEFIT,
                self._method if window.has_kaplan_meier else "ipcw",
                Statistic(value),
                undefined=[Note(_UNKNOWN, np.isnan(value))],
                std_error=std_error[:, position].ravel() if influence else None,
                group=group,
                columns={"threshold": np.tile(thresholds, cohort.n_groups)},
                influence_at=(lambda j: treated.influence(int(position[j]))) if influence else None,
                step=np.maximum(odds, 1) / known,
            )
        ]


class _Treated:
    """Who is treated at each of some ascending thresholds, and how their risk is estimated.

    Under one censoring curve it is their own Kaplan-Meier risk, and otherwise their share of cases.
    """

    def __init__(self, window: Window, scores: Scores, thresholds: Floats) -> None:
        cohort, censoring = window.cohort, window.censoring
        self.odds, reach = thresholds / (1 - thresholds), np.empty(len(cohort), np.int32)
        edges, risk = scores.edges(thresholds), read_only(scores.risk)
        in_slices(lambda k: count_exceeded(edges, risk[k], reach[k]), len(risk))
        # One type of array, so one compilation.
        weight = mass = np.array(cohort.weight)
        self._cohort, self._is_weighted, self._add_censoring = cohort, np.ones(1), None
        if isinstance(censoring, Bands):
            self._is_weighted = cohort.per_row(censoring.is_banded(cohort))
        if isinstance(censoring, Bands) or not window.has_kaplan_meier:
            mass = np.where(self._is_weighted, window.weighting.mass, weight)
            self._add_censoring = window.weighting.add_censoring
        self._rows = cohort.bounds, reach, weight, mass, window.is_case, window.is_lost
        self._least, self._most = int(reach.min(initial=len(edges))), int(reach.max(initial=0))
        self._of_overall_risk = cache(lambda: self._sweep(0, 0.0))

    def curve(self, influence: bool) -> tuple[Floats, Floats]:
        """By group and threshold, net benefit and its standard error."""
        cohort, least, most = self._cohort, self._least, self._most
        in_one_sweep = influence and not cohort.has_clusters and self._add_censoring is None
        value, std_error = np.empty((2, cohort.n_groups, len(self.odds)))
        count = NO_FLOATS if cohort.count is None else cohort.count
        curve(*self._rows, count, self.odds, in_one_sweep, value, std_error)
        if influence and not in_one_sweep:
            # Where everyone is treated or no one is, the error needs no sweep of its own.
            std_error[:, most:] = 0
            if least:
                std_error[:, :least] = np.outer(
                    cohort.std_error(self._of_overall_risk()), 1 + self.odds[:least]
                )
            if most > least:
                errors = pointwise_std_error(
                    cohort, lambda j: self.influence(least + j), most - least
                )
                std_error[:, least:most] = errors.reshape(cohort.n_groups, -1)
        return value, std_error

    def influence(self, j: int) -> Floats:
        if j >= self._most:
            return np.zeros(len(self._cohort))
        odds = float(self.odds[j])
        return (1 + odds) * self._of_overall_risk() if j < self._least else self._sweep(j, odds)

    def _sweep(self, j: int, odds: float) -> Floats:
        by_log_mass, by_share = np.empty(len(self._cohort)), np.empty(len(self._cohort))
        influence_on(*self._rows, j, odds, by_log_mass, by_share)
        if self._add_censoring is not None:
            by_share += by_log_mass * (1 - self._is_weighted)
            by_log_mass *= self._is_weighted
            self._add_censoring(by_log_mass)
        by_share += by_log_mass
        return by_share
