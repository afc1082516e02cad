"""The weighted share of all pairs (case i, control j) in which i has the higher rank.

Row i weighs mass[i] * case_share[i] as a case and the rest of its mass as a control. A tie earns
1/2. Time plays no part, so a histogram over the ranks is enough.
"""

import numpy as np

from survacc.data.scores import Scores
from survacc.data.weighting import Weighting
from survacc.numerics.arrays import Floats, Ints
from survacc.numerics.compiled import inner, kernel, prefetch, span, upcoming
from survacc.numerics.sums import highest

_SUMS_IN_CACHE = 1 << 15


def share_of_all_pairs(
    weighting: Weighting, scores: Scores, by_row: bool
) -> tuple[Floats, Floats, Floats]:
    """Per group, that share and the pairs' weight. If `by_row`, its derivatives by log mass."""
    cohort = weighting.cohort
    share, possible = np.empty((2, cohort.n_groups))
    derivative, histogram = np.empty(len(cohort) if by_row else 0), np.empty(2 * scores.n_ranks)
    rows = cohort.bounds, scores.ranks, weighting.mass, weighting.case_share
    _share_ranked_right(*rows, histogram, share, possible, derivative)
    return share, possible, derivative


@kernel
def _share_ranked_right(
    bounds: Ints,
    ranks: Ints,
    mass: Floats,
    case_share: np.ndarray,
    histogram: Floats,
    share: Floats,
    possible: Floats,
    derivative: Floats,
) -> None:
    """No row is paired with itself. `histogram` has two numbers per rank."""
    for g in range(len(bounds) - 1):
        start, stop = bounds[g], bounds[g + 1]
        slots = len(histogram) if len(bounds) == 2 else 2 * highest(ranks[start:stop]) + 2
        for slot in span(0, slots):
            histogram[slot] = 0.0
        rows = ranks[start:stop], mass[start:stop], case_share[start:stop]
        own = _tally(*rows, histogram, slots > _SUMS_IN_CACHE)
        cases = controls = earned = 0.0
        for rank in range(slots // 2):
            case, control = histogram[2 * rank], histogram[2 * rank + 1]
            if len(derivative):
                # The slots become the weight of cases and of controls below, ties at half.
                histogram[2 * rank] = cases + 0.5 * case
                histogram[2 * rank + 1] = controls + 0.5 * control
            earned += case * (controls + 0.5 * control)
            cases += case
            controls += control
        pairs = cases * controls - own
        # A lone row that is part case and part control leaves round-off, and no pair.
        pairs = pairs if pairs > 1e-14 * own else 0.0
        auc = (earned - 0.5 * own) / pairs
        share[g], possible[g] = auc, pairs

        if len(derivative):
            for i in span(start, stop):
                prefetch(histogram, 2 * upcoming(ranks, i))
                case = mass[i] * case_share[i]
                control = mass[i] - case
                as_case = histogram[np.uint64(2 * ranks[i] + 1)] - auc * controls
                as_control = (1 - auc) * cases - histogram[np.uint64(2 * ranks[i])]
                with_itself = case * control * (1 - 2 * auc)
                derivative[i] = (case * as_case + control * as_control - with_itself) * (1 / pairs)


@inner
def _tally(
    ranks: Ints, mass: Floats, case_share: np.ndarray, histogram: Floats, far: bool
) -> float:
    """Add the rows to the histogram, and give the weight of their pairs with themselves."""
    own = 0.0
    for i in range(len(ranks)):
        if far:
            prefetch(histogram, 2 * upcoming(ranks, i))
        if case_share.itemsize == 1:  # wholly a case or wholly a control
            histogram[np.uint64(2 * ranks[i] + 1 - np.int64(case_share[i]))] += mass[i]
            continue
        case = mass[i] * case_share[i]
        histogram[np.uint64(2 * ranks[i])] += case
        histogram[np.uint64(2 * ranks[i] + 1)] += mass[i] - case
        own += case * (mass[i] - case)
    return own
