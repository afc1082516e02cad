"""For intervals: what one more control among the highest risks would weigh.

Such controls are rare, and heavy where few high risks are followed to the end. So many samples have
none, and their standard errors do not show what one would do.
"""

import numpy as np

from survacc.data.scores import Scores
from survacc.data.window import Window
from survacc.numerics.arrays import NO_FLOATS, Floats, Ints
from survacc.numerics.compiled import kernel, read_only, span

# Neither is round, so that round-off does not decide between whole weights.
_HIGHEST, _HEAVIER = 0.10001, 1.1001


def hidden_control(window: Window, scores: Scores) -> Floats:
    """Per group, about the heaviest in the riskiest tenth of those who stay event-free."""
    cohort, weighting, weight = window.cohort, window.weighting, np.zeros(len(window.stops))
    risk = read_only(scores.ordering.astype(np.float64, copy=False))
    count = NO_FLOATS if cohort.count is None else cohort.count
    _heaviest(window.stops, cohort.bounds[1:], risk, weighting.mass, count, weight)
    return np.where(weight > 0, weight, weighting.typical_mass)


@kernel
def _heaviest(
    starts: Ints, ends: Ints, risk: Floats, mass: Floats, count: Floats, weight: Floats
) -> None:
    """Go down the risks from one row to the next that is heavier, which takes a few passes."""
    for g in range(len(starts)):
        while True:
            highest, heavier, above, total = -np.inf, 0.0, 0.0, 0.0
            for i in span(starts[g], ends[g]):
                own = mass[i] / (count[i] if len(count) else 1.0)
                if own > _HEAVIER * weight[g] and (risk[i], own) > (highest, heavier):
                    highest, heavier = risk[i], own
            for i in span(starts[g], ends[g] if heavier else 0):
                above, total = above + mass[i] * (risk[i] > highest), total + mass[i]
            if not above < _HIGHEST * total:
                break
            weight[g] = heavier
