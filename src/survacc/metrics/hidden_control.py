"""For intervals: what one more control among the highest risks would weigh.

Such controls are rare, and heavy where few high risks are followed to the end. So many samples have
none, and their standard errors do not show what one would do.
"""

import numpy as np

from survacc.data.scores import Scores
from survacc.data.window import Window
from survacc.numerics.arrays import NO_FLOATS, Floats, Ints
from survacc.numerics.compiled import kernel, read_only, span

_HIGHEST = 10


def hidden_control(window: Window, scores: Scores) -> Floats:
    """Per group, the heaviest of the ten highest risks among those event-free at the end."""
    cohort, weighting, weight = window.cohort, window.weighting, np.zeros(len(window.stops))
    risk = read_only(scores.ordering.astype(np.float64, copy=False))
    count = NO_FLOATS if cohort.count is None else cohort.count
    _heaviest(window.stops, cohort.bounds[1:], risk, weighting.mass, count, weight)
    return np.where(weight > 0, weight, weighting.typical_mass)


@kernel
def _heaviest(
    starts: Ints, ends: Ints, risk: Floats, mass: Floats, count: Floats, weight: Floats
) -> None:
    highest = np.empty(_HIGHEST)
    for g in range(len(starts)):
        highest[:] = -np.inf
        for i in span(starts[g], ends[g]):
            for _ in range(int(min(count[i], _HIGHEST)) if len(count) else 1):
                if risk[i] > highest[0]:
                    k = 0
                    while k + 1 < _HIGHEST and highest[k + 1] < risk[i]:
                        highest[k], k = highest[k + 1], k + 1
                    highest[k] = risk[i]
        for i in span(starts[g], ends[g]):
            if risk[i] >= highest[0]:
                weight[g] = max(weight[g], mass[i] / (count[i] if len(count) else 1.0))
