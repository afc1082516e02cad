"""The two sides of every cut through the predictions, and the variance of their shares.

Group g has the distinct predictions `levels[g]:levels[g + 1]` and one cut more. Its cuts are the
points from `levels[g] + g` on, and the c-th has c of them below it.

A share's influence is linear in the masses e on one side of the cut, so its variance is eᵀKe. With
rows in order of time and i <= j, what they do to G gives K[i, j] = [i = j] + alpha_i + a_i beta_j:

    a_k     = sum over censored c < k of 1 / Y_c - 1 / Y_{c+1}
    h_k     = a_k + [k is censored] / Y_k
    alpha_i = a_i w_i + sum over k < i of w_k² h_k (h_k - a_i)
    beta_j  = w_j + sum over k < j of w_k² h_k + a_j sum over k >= j of w_k²

where Y_k is the weight of row k and all after it. As K factors so, a prefix tree over time updates
eᵀKe in O(log n) whenever the cut passes a row.
"""

import numpy as np

from survacc.numerics.arrays import CENSORED, Bools, Floats, Ints
from survacc.numerics.compiled import inner, kernel, prefetch, span

# The columns of `terms`. A control's mass is stored negated. Rows with no censoring between them
# share a cell, and `whole` is K times the masses of all rows of the row's own class.
_MASS, _A, _ALPHA, _BETA, _CELL, _WHOLE = range(6)
N_TERMS = 6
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
    mass: Floats,
    is_case: Bools,
    level: Ints,
    slots: Ints,
    terms: Floats,
    at_risk: Floats,
    squares: Floats,
) -> None:
    """Write each row that has mass into the next free slot of its level, advancing `slots`.

    Censorings count before `stops[g]`. The last two arrays are room to work in, and one longer
    than the largest group.
    """
    for g in range(len(bounds) - 1):
        start, size = bounds[g], bounds[g + 1] - bounds[g]
        at_risk[size] = squares[size] = 0.0
        for k in range(size - 1, -1, -1):
            at_risk[k] = at_risk[k + 1] + weight[start + k]
            squares[k] = squares[k + 1] + weight[start + k] ** 2
        a = first = second = 0.0
        cell, is_open, low, high = 0, False, len(terms), 0
        sums = np.zeros((2, 4))
        for k in range(size):
            i = start + k
            w, h, m = weight[i], a, mass[i]
            if m > 0:
                alpha, beta = a * w + second - a * first, w + first + a * squares[k]
                slot, own = slots[level[i]], 0 if is_case[i] else 1
                slots[level[i]] += 1
                low, high, is_open = min(low, slot), max(high, slot + 1), True
                sums[own, 0] += m * alpha
                sums[own, 1] += m * a
                sums[own, 2] += m
                sums[own, 3] += m * beta
                terms[slot, _MASS], terms[slot, _CELL] = -m if own else m, cell
                terms[slot, _A], terms[slot, _ALPHA], terms[slot, _BETA] = a, alpha, beta
                earlier = sums[own, 0] + sums[own, 1] * beta
                terms[slot, _WHOLE] = m + earlier - alpha * sums[own, 2] - a * sums[own, 3]
            elif status[i] == CENSORED and i < stops[g] and k + 1 < size:
                h += 1 / at_risk[k]
                a -= w / (at_risk[k] * at_risk[k + 1])
                cell, is_open = cell + is_open, False
            first += w * w * h
            second += w * w * h * h
        for slot in range(low, high):
            own = 0 if terms[slot, _MASS] > 0 else 1
            later = terms[slot, _ALPHA] * sums[own, 2] + terms[slot, _A] * sums[own, 3]
            terms[slot, _WHOLE] += later


@kernel
def side_errors(
    levels: Ints, slots: Ints, terms: Floats, side: int, of_share: Floats, of_value: Floats
) -> None:
    """Per cut, the standard errors of sensitivity and ppv (side 0), or of specificity and npv.

    Level l has the rows `slots[l]:slots[l + 1]` of `terms`.
    """
    for g in range(len(levels) - 1):
        first, size = levels[g], levels[g + 1] - levels[g]
        everyone = whole = 0.0
        cells = left = 0
        for slot in span(slots[first], slots[first + size]):
            m = max(terms[slot, _MASS] * (1 - 2 * side), 0.0)
            everyone += m
            left += m > 0
            whole += m * terms[slot, _WHOLE]
            cells = max(cells, int(terms[slot, _CELL]) + 1)
        # A node holds the sums of m alpha, m a, m and m beta: of the wanted class, then the other.
        tree, total, before, row = np.zeros((cells + 1, 8)), np.zeros(8), np.empty(8), np.empty(4)
        nodes = tree.reshape(-1)
        right = wrong = mixed = with_whole = 0.0
        for passed in range(size + 1):
            point = first + g + (passed if side else size - passed)
            share, value = total[2] / everyone, total[2] / (total[2] + total[6])
            variance = right - 2 * share * with_whole + share**2 * whole if left else 0.0
            of_share[point] = np.sqrt(max(variance, 0.0)) / everyone
            variance = (1 - value) ** 2 * right - 2 * value * (1 - value) * mixed + value**2 * wrong
            of_value[point] = np.sqrt(max(variance, 0.0)) / (total[2] + total[6])
            if passed == size:
                break
            level = first + (passed if side else size - 1 - passed)
            for slot in span(slots[level], slots[level + 1]):
                _fetch(nodes, terms, slot, _AHEAD if side else -_AHEAD)
                m, a = abs(terms[slot, _MASS]), terms[slot, _A]
                alpha, beta = terms[slot, _ALPHA], terms[slot, _BETA]
                cell = int(terms[slot, _CELL]) + 1
                _prefix(tree, cell, before)
                with_right = before[0] + beta * before[1]
                with_right += alpha * (total[2] - before[2]) + a * (total[3] - before[3])
                with_wrong = before[4] + beta * before[5]
                with_wrong += alpha * (total[6] - before[6]) + a * (total[7] - before[7])
                itself = m * (1 + alpha + a * beta)
                is_wanted = (terms[slot, _MASS] < 0) == side
                if is_wanted:
                    right += m * (2 * with_right + itself)
                    mixed += m * with_wrong
                    with_whole += m * terms[slot, _WHOLE]
                    left -= 1
                else:
                    wrong += m * (2 * with_wrong + itself)
                    mixed += m * with_right
                row[0], row[1], row[2], row[3] = m * alpha, m * a, m, m * beta
                _add(tree, total, cell, 0 if is_wanted else 4, row)


@inner
def _fetch(nodes: Floats, terms: Floats, slot: int, ahead: int) -> None:
    """The lowest nodes that `_prefix` and `_add` will visit for a row that comes soon."""
    soon = np.int64(slot) + ahead
    down = up = int(terms[soon, _CELL]) + 1 if 0 <= soon < len(terms) else 0
    for _ in range(4):
        prefetch(nodes, 8 * down)
        down, up = down & (down - 1), up + (up & -up)
        prefetch(nodes, 8 * up)


@inner
def _prefix(tree: Floats, cell: int, sums: Floats) -> None:
    for j in range(8):
        sums[j] = 0.0
    while cell:
        for j in range(8):
            sums[j] += tree[np.uint64(cell), j]
        cell &= cell - 1


@inner
def _add(tree: Floats, total: Floats, cell: int, offset: int, row: Floats) -> None:
    for j in range(4):
        total[np.uint64(offset + j)] += row[j]
    while cell < len(tree):
        for j in range(4):
            tree[np.uint64(cell), np.uint64(offset + j)] += row[j]
        cell += cell & -cell
