"""The two sides of every cut through the predictions, and the variance of their shares.

Group g has the distinct predictions `levels[g]:levels[g + 1]` and one cut more. Its cuts are the
points from `levels[g] + g` on, and the c-th has c of them below it.

A share's influence is linear in the masses e on one side of the cut, so its variance is eᵀKe. Rows
of different bands have K = 0. Within a band, with rows in order of time and i <= j, what they do
to G gives K[i, j] = [i = j] / n_i + alpha_i + a_i beta_j:

    a_k     = sum over censored c < k of 1 / Y_c - 1 / Y_{c+1}
    h_k     = a_k + [k is censored] / Y_k
    alpha_i = a_i w_i / n_i + sum over k < i of q_k h_k (h_k - a_i)
    beta_j  = w_j / n_j + sum over k < j of q_k h_k + a_j sum over k >= j of q_k

Here Y_k is the weight of row k and all after it, n_k its count, and q_k = w_k² / n_k. As K factors
so, a prefix tree over time updates eᵀKe in O(log n) whenever the cut passes a row.
"""

import numpy as np

from survacc.data.censoring.kaplan_meier import MAX_BANDS
from survacc.numerics.arrays import CENSORED, Bools, Floats, Ints
from survacc.numerics.compiled import inner, kernel, prefetch, span

# The columns of `terms`. A control's mass is stored negated. Rows with no censoring between them
# share a cell, and `whole` is K times the masses of all rows of the row's own class.
_MASS, _A, _ALPHA, _BETA, _CELL, _WHOLE, _BAND, _ITSELF = range(8)
N_TERMS = 8
_AHEAD = 6


@kernel
def shares(levels: Ints, cases: Floats, controls: Floats, out: Floats) -> None:
    """Per cut, the rows of `out`: sensitivity, specificity and the two predictive values."""
    for g in range(len(levels) - 1):
        first, size = levels[g], levels[g + 1] - levels[g]
        for side in range(2):
            wanted, others = (controls, cases) if side else (cases, controls)
            right = wrong = 0.0
            for passed in range(size + 1):
                point = first + g + (passed if side else size - passed)
                out[side, point], out[2 + side, point] = right, right / (right + wrong)
                if passed < size:
                    level = first + (passed if side else size - 1 - passed)
                    right += wanted[level]
                    wrong += others[level]
            for point in span(first + g, first + g + size + 1):
                out[side, point] /= right


@kernel
def factor(
    bounds: Ints,
    stops: Ints,
    status: Ints,
    weight: Floats,
    count: Floats,
    band: Ints,
    mass: Floats,
    is_case: Bools,
    level: Ints,
    slots: Ints,
    terms: Floats,
) -> None:
    """Write each row that has mass into the next free slot of its level, advancing `slots`.

    Censorings count before `stops[g]`. `count` and `band` may be empty.
    """
    n_bands = MAX_BANDS if len(band) else 1
    for g in range(len(bounds) - 1):
        start, size = bounds[g], bounds[g + 1] - bounds[g]
        later, state, sums = np.empty((size, 2)), np.zeros((n_bands, 5)), np.zeros((n_bands, 2, 4))
        for k in range(size - 1, -1, -1):
            b, w = band[start + k] if len(band) else 0, weight[start + k]
            later[k, 0], later[k, 1] = state[b, 0], state[b, 1]
            state[b, 0] += w
            state[b, 1] += w * w / (count[start + k] if len(count) else 1.0)
        state[:], low, high = 0.0, len(terms), 0
        for k in range(size):
            i = start + k
            b, each = band[i] if len(band) else 0, 1 / count[i] if len(count) else 1.0
            a, first, second, cell = state[b, 0], state[b, 1], state[b, 2], state[b, 3]
            w, h, m = weight[i], a, mass[i]
            square = w * w * each
            if m > 0:
                alpha = a * w * each + second - a * first
                beta = w * each + first + a * (later[k, 1] + square)
                slot, own = slots[level[i]], 0 if is_case[i] else 1
                slots[level[i]] += 1
                low, high, state[b, 4] = min(low, slot), max(high, slot + 1), 1.0
                sums[b, own, 0] += m * alpha
                sums[b, own, 1] += m * a
                sums[b, own, 2] += m
                sums[b, own, 3] += m * beta
                terms[slot, _MASS], terms[slot, _CELL] = -m if own else m, cell
                terms[slot, _A], terms[slot, _ALPHA], terms[slot, _BETA] = a, alpha, beta
                terms[slot, _BAND], terms[slot, _ITSELF] = b, m * (each + alpha + a * beta)
                earlier = m * each + sums[b, own, 0] + sums[b, own, 1] * beta
                terms[slot, _WHOLE] = earlier - alpha * sums[b, own, 2] - a * sums[b, own, 3]
            elif status[i] == CENSORED and i < stops[g] and later[k, 0] > 0:
                h += 1 / (later[k, 0] + w)
                state[b, 0] = a - w / ((later[k, 0] + w) * later[k, 0])
                state[b, 3], state[b, 4] = cell + state[b, 4], 0.0
            state[b, 1], state[b, 2] = first + square * h, second + square * h * h
        for slot in range(low, high):
            of_class = sums[int(terms[slot, _BAND]), 0 if terms[slot, _MASS] > 0 else 1]
            terms[slot, _WHOLE] += terms[slot, _ALPHA] * of_class[2] + terms[slot, _A] * of_class[3]


@kernel
def side_errors(
    levels: Ints, slots: Ints, terms: Floats, side: int, of_share: Floats, of_value: Floats
) -> None:
    """Per cut, the standard errors of sensitivity and ppv (side 0), or of specificity and npv.

    Level l has the rows `slots[l]:slots[l + 1]` of `terms`.
    """
    before, row = np.empty(8), np.empty(4)
    for g in range(len(levels) - 1):
        first, size = levels[g], levels[g + 1] - levels[g]
        everyone = whole = 0.0
        left, origins = 0, np.zeros(MAX_BANDS + 1, np.int64)
        for slot in span(slots[first], slots[first + size]):
            m, b = max(terms[slot, _MASS] * (1 - 2 * side), 0.0), int(terms[slot, _BAND])
            everyone += m
            left += m > 0
            whole += m * terms[slot, _WHOLE]
            origins[b + 1] = max(origins[b + 1], int(terms[slot, _CELL]) + 2)
        for b in range(MAX_BANDS):
            origins[b + 1] += origins[b]
        # Each band has a tree, whose node 0 is the total. A node holds the sums of m alpha, m a, m
        # and m beta: of the wanted class, then of the other.
        tree = np.zeros((origins[-1], 8))
        nodes = tree.reshape(-1)
        right = wrong = mixed = with_whole = wanted = others = 0.0
        for passed in range(size + 1):
            point = first + g + (passed if side else size - passed)
            share, value = wanted / everyone, wanted / (wanted + others)
            variance = right - 2 * share * with_whole + share**2 * whole if left else 0.0
            of_share[point] = np.sqrt(max(variance, 0.0)) / everyone
            variance = (1 - value) ** 2 * right - 2 * value * (1 - value) * mixed + value**2 * wrong
            of_value[point] = np.sqrt(max(variance, 0.0)) / (wanted + others)
            if passed == size:
                break
            level = first + (passed if side else size - 1 - passed)
            for slot in span(slots[level], slots[level + 1]):
                _fetch(nodes, terms, origins, slot, _AHEAD if side else -_AHEAD)
                m, a = abs(terms[slot, _MASS]), terms[slot, _A]
                alpha, beta = terms[slot, _ALPHA], terms[slot, _BETA]
                cell, b = int(terms[slot, _CELL]) + 1, int(terms[slot, _BAND])
                top = np.uint64(origins[b])
                _prefix(tree, origins[b], cell, before)
                with_right = before[0] + beta * before[1]
                with_right += alpha * (tree[top, 2] - before[2]) + a * (tree[top, 3] - before[3])
                with_wrong = before[4] + beta * before[5]
                with_wrong += alpha * (tree[top, 6] - before[6]) + a * (tree[top, 7] - before[7])
                is_wanted = (terms[slot, _MASS] < 0) == side
                if is_wanted:
                    right += m * (2 * with_right + terms[slot, _ITSELF])
                    mixed += m * with_wrong
                    with_whole += m * terms[slot, _WHOLE]
                    wanted, left = wanted + m, left - 1
                else:
                    wrong += m * (2 * with_wrong + terms[slot, _ITSELF])
                    mixed += m * with_right
                    others += m
                row[0], row[1], row[2], row[3] = m * alpha, m * a, m, m * beta
                _add(tree, origins[b], origins[b + 1], cell, 0 if is_wanted else 4, row)


@inner
def _fetch(nodes: Floats, terms: Floats, origins: Ints, slot: int, ahead: int) -> None:
    """The lowest nodes that `_prefix` and `_add` will visit for a row that comes soon."""
    soon = np.int64(slot) + ahead
    if 0 <= soon < len(terms):
        down = up = int(terms[soon, _CELL]) + 1
        origin = origins[int(terms[soon, _BAND])]
        for _ in range(4):
            prefetch(nodes, 8 * (origin + down))
            down, up = down & (down - 1), up + (up & -up)
            prefetch(nodes, 8 * (origin + up))


@inner
def _prefix(tree: Floats, origin: int, cell: int, sums: Floats) -> None:
    for j in range(8):
        sums[j] = 0.0
    while cell:
        for j in range(8):
            sums[j] += tree[np.uint64(origin + cell), j]
        cell &= cell - 1


@inner
def _add(tree: Floats, origin: int, end: int, cell: int, offset: int, row: Floats) -> None:
    for j in range(4):
        tree[np.uint64(origin), np.uint64(offset + j)] += row[j]
    while origin + cell < end:
        for j in range(4):
            tree[np.uint64(origin + cell), np.uint64(offset + j)] += row[j]
        cell += cell & -cell
