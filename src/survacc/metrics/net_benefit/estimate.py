"""Net benefit at each threshold."""

import numpy as np
import polars as pl

from survacc.data.notes import Note
from survacc.data.scores import Scores
from survacc.data.times import Numbers, parse_numbers
from survacc.data.window import Window
from survacc.errors import InputError
from survacc.inference.estimate import Estimate, measure
from survacc.inference.metric import Arguments, Metric
from survacc.metrics.hidden_control import hidden_control
from survacc.metrics.net_benefit.treated import Treated
from survacc.numerics.arrays import Floats
from survacc.numerics.statistic import Statistic

_NET_BENEFIT = measure("net_benefit", "Net benefit", guide=0)
_UNKNOWN = "no one above the threshold is followed to the end of the window"
# Where censoring follows the risk, a control that it hides outweighs those that are seen.
# This factor keeps the coverage in simulations.
_HIDDEN_WEIGHT = 1.3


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
        treated = Treated.of(window, scores, ascending)
        value, std_error = treated.curve(influence)
        value = value[:, position].ravel()
        group = np.arange(cohort.n_groups).repeat(len(thresholds))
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
                step=None if self.original else _step(window, scores, treated.odds[position]),
            )
        ]


def _step(window: Window, scores: Scores, odds: Floats) -> Floats:
    """How far one more case or control among the treated would move it."""
    weighting = window.weighting
    hidden = hidden_control(window, scores) * np.where(window.has_uneven_weights, _HIDDEN_WEIGHT, 1)
    case, total = weighting.typical_mass[:, None], weighting.cohort.sum(weighting.mass)[:, None]
    return np.ravel(np.maximum(case, hidden[:, None] * odds) / total)
