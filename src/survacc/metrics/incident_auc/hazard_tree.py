"""The semi-parametric AUC without subtraction, for hazards that differ by many powers of ten.

Of the controls, let W = Σ weight, H = Σ weight exp(score), and
P = Σ weight_i exp(score_i) weight_j over pairs with score_i > score_j, ties and i = j at half.

The rows are the leaves of a binary tree, in order of score. Each change recomputes the leaf's
ancestors from their children: P = P_lower + P_upper + H_upper W_lower. Tied rows need no care,
since either order of two gives the same as half of each. A node's H and P are in units of
exp(shift), so they cannot overflow.
"""

import numpy as np

from survacc.numerics.arrays import Floats, Ints
from survacc.numerics.compiled import inner, kernel, span

# Shifts are multiples of this, so ordinary scores all share one and need no rescaling.
_SHIFT_STEP = 256.0


@kernel
def share_ranked_right(
    bounds: Ints,
    score: Floats,
    weight: Floats,
    place: Ints,
    entering: Ints,
    time_bounds: Ints,
    starts: Ints,
    stops: Ints,
    entered: Ints,
    earned: Floats,
    share: Floats,
) -> None:
    """P / (H W) at each of the `EventTimes`, once the rows with an event have joined H and P.

    `place` is each row's position in order of group and score. `earned[i]` is row i's weight times
    that of the controls it outscores, ties at half.
    """
    for g in range(len(bounds) - 1):
        leaves = 1
        while leaves < bounds[g + 1] - bounds[g]:
            leaves *= 2
        tree, first = np.zeros((2 * leaves, 4)), leaves - bounds[g]
        row = entry = bounds[g + 1]
        for q in range(time_bounds[g + 1] - 1, time_bounds[g] - 1, -1):
            for i in range(stops[q], row):
                _set_leaf(tree, first + place[i], weight[i], score[i])
            for k in range(entered[q], entry):
                _set_leaf(tree, first + place[entering[k]], 0.0, 0.0)
            row, entry = stops[q], entered[q]
            controls, hazard, pairs, shift = tree[1, 0], tree[1, 1], tree[1, 2], tree[1, 3]
            for j in span(starts[q], stops[q]):
                if score[j] - shift > _SHIFT_STEP / 2:
                    factor, shift = np.exp(shift - score[j]), score[j]
                    hazard, pairs = hazard * factor, pairs * factor
                ratio = np.exp(score[j] - shift)
                hazard, pairs = hazard + ratio * weight[j], pairs + ratio * earned[j]
            share[q] = pairs / hazard / controls


@inner
def _set_leaf(tree: Floats, node: int, weight: float, score: float) -> None:
    shift = _SHIFT_STEP * np.rint(score / _SHIFT_STEP)
    hazard = weight * np.exp(score - shift)
    tree[node, 0], tree[node, 1] = weight, hazard
    tree[node, 2], tree[node, 3] = weight * hazard / 2, shift
    while node > 1:
        node >>= 1
        lower, upper = 2 * node, 2 * node + 1
        # The upper child has the greater shift, unless it is empty.
        shift = tree[upper, 3] if tree[upper, 0] > 0 else tree[lower, 3]
        factor = np.exp(tree[lower, 3] - shift) if tree[lower, 3] < shift else 1.0
        tree[node, 0], tree[node, 3] = tree[lower, 0] + tree[upper, 0], shift
        tree[node, 1] = factor * tree[lower, 1] + tree[upper, 1]
        tree[node, 2] = factor * tree[lower, 2] + tree[upper, 2] + tree[upper, 1] * tree[lower, 0]
