"""Efron's treatment of tied events, as a correction to Breslow's.

The l-th of d tied events finds the share l / d of each tied case gone. The total risk is then
smaller by a factor 1 + g_l, and the mean of x among those at risk moves by g_l times the gap from
the cases' mean to everyone's. So a tie needs just the mean of log(1 + g) over l, and the mean and
variance of g.
"""

from math import log, log1p

import numpy as np

from survacc.models.cox.risk_sets import RiskSets
from survacc.numerics.arrays import Floats, Ints
from survacc.numerics.compiled import inner, kernel, span
from survacc.numerics.sums import ones, products

# From here on, the Euler-Maclaurin sums of 1 / y, 1 / y² and log y are exact to round-off.
_SMOOTH_FROM = 100


class TiedEvents:
    """The event times that have several cases. `weigh` comes first, then `move`, then the rest."""

    def __init__(self, sets: RiskSets, times: Ints) -> None:
        self.times, self.weight = times, sets.weight[times]
        self._sizes = sets.subjects[times].astype(np.float64)
        # The first case of each tie and the row after its last, in turn.
        self._bounds = sets.first[times].repeat(2)
        self._bounds[1::2] += sets.sizes[times]

    def weigh(self, risk: Floats, totals: Floats) -> float:
        """What Efron's method adds to the log likelihood, from the total risk at each time."""
        self._risk, totals, means = risk, totals[self.times], np.empty((3, len(self.times)))
        # The floor keeps the risk of the cases above 0, where exp has underflowed.
        self._totals = np.maximum(self._sum(ones(len(risk))), totals * 1e-30)
        _average(self._sizes, self._totals / totals, means)
        logs, self.g, self.variance = means
        return float((self.weight * logs).sum())

    def move(self, x: Floats, means: Floats) -> None:
        """Turn the mean of x at each tie into its mean over l, in place."""
        self.gaps = means[:, self.times]
        for gap, term in zip(self.gaps, x, strict=True):
            gap -= self._sum(term) / self._totals
        means[:, self.times] += self.g * self.gaps

    def take_back(self, amounts: Floats, out: Floats) -> None:
        """Subtract each tied time's amount from its cases, in proportion to their risks."""
        _subtract(self._bounds, self._risk, amounts[self.times] / self._totals, out)

    def _sum(self, values: Floats) -> Floats:
        return products(self._bounds, self._risk, values)[::2]


@kernel
def _subtract(bounds: Ints, risk: Floats, amounts: Floats, out: Floats) -> None:
    for tie in range(len(amounts)):
        for i in span(bounds[2 * tie], bounds[2 * tie + 1]):
            out[i] -= risk[i] * amounts[tie]


@kernel
def _average(sizes: Floats, shares: Floats, means: Floats) -> None:
    for tie in range(len(sizes)):
        means[0, tie], means[1, tie], means[2, tie] = tie_means(sizes[tie], shares[tie])


@inner
def tie_means(size: float, share: float) -> tuple[float, float, float]:
    """The mean of log(1 + g), and the mean and variance of g, from the cases' share of the risk.

    1 + g_l = top / y, where y = top - l. The time does not grow with the size of a tie.
    """
    top = size / min(share, 1.0)
    count = min(size, max(np.ceil(_SMOOTH_FROM - (top - size)), 0.0))
    logs = first = second = 0.0
    for step in range(int(count)):
        y = top - size + step + 1
        logs += log(top / y)
        first += 1 / y
        second += 1 / y**2
    rest = size - count
    if rest > 0:
        bottom = top - rest
        ratio, a, b = log1p(rest / bottom), 1 / top, 1 / bottom
        logs += rest - (bottom + 0.5) * ratio - (a - b) / 12 + (a**3 - b**3) / 360
        first += ratio + (a - b) / 2 - (a**2 - b**2) / 12 + (a**4 - b**4) / 120
        second += rest * a * b + (a**2 - b**2) / 2 - (a**3 - b**3) / 6 + (a**5 - b**5) / 30
    g = top * first / size - 1
    return logs / size, g, top**2 * second / size - (1 + g) ** 2
