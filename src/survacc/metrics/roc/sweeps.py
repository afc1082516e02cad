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

from survacc.data.censoring.kaplan_meier import DEPTH, MAX_BANDS
from survacc.numerics.arrays import CENSORED, Bools, Floats, Ints
from survacc.numerics.compiled import AHEAD, add_to_line, inner, kernel, prefetch, span, upcoming
from survacc.numerics.searching import first_above

# The columns of `terms`. A control's mass is stored negated. Rows with no censoring between them
# share a cell, and a place is a cell and a band in one number. The last three are K times the
# masses of the row itself, of all cases and of all controls.
_MASS, _A, _ALPHA, _BETA, _PLACE, _ITSELF, _WITH_CASES, _WITH_CONTROLS = range(8)
N_TERMS = 8
# The columns of `totals`, which has a row for the cases and one for the controls of each group:
# their number, their mass, and their masses times K times those of all cases and all controls.
N_TOTALS = 4
_ROWS_AHEAD = 8
# Sums that are found by subtraction keep their digits if they are this share of the total.
_FAIR_SHARE = 0.05
# A tree starts with two lines to work in: the sums before a cell, and what a row adds to them.
_BEFORE, _ADDED, _NODES = 0, 8, 16


@kernel
def shares(levels: Ints, cases: Floats, controls: Floats, out: Floats) -> None:
    """Per cut, the rows of `out`: sensitivity, specificity, the two predictive values, and the
    masses above and below."""
    for g in range(len(levels) - 1):
        first, size = levels[g], levels[g + 1] - levels[g]
        for side in range(2):
            wanted, others = (controls, cases) if side else (cases, controls)
            right = wrong = 0.0
            for passed in range(size + 1):
                point = first + g + (passed if side else size - passed)
                out[side, point], out[2 + side, point] = right, right / (right + wrong)
                out[4 + side, point] = right + wrong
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
    later: Floats,
    slots: Ints,
    terms: Floats,
    totals: Floats,
    middles: Ints,
) -> None:
    """Write the rows that have mass into `terms`, level l taking `slots[l]:slots[l + 1]`.

    `slots` and `totals` start at 0, and `slots` has two more places than there are levels.
    Censorings count before `stops[g]`. `count` and `band` may be empty. `later` is room for two
    numbers a row. A group's middle is the slot that halves its rows, as far as that leaves each
    side a fair share of the squared masses.
    """
    for i in range(len(level)):
        prefetch(slots, upcoming(level, i))
        slots[np.uint64(level[i] + 2)] += mass[i] > 0
    for i in range(2, len(slots)):
        slots[i] += slots[i - 1]
    n_bands, flat, low = MAX_BANDS if len(band) else 1, terms.reshape(-1), 0
    for g in range(len(bounds) - 1):
        start, size, high = bounds[g], bounds[g + 1] - bounds[g], low
        state, sums = np.zeros((n_bands, 5)), np.zeros((n_bands, 2, 4))
        for k in range(size - 1, -1, -1):
            b, w = band[start + k] if len(band) else 0, weight[start + k]
            later[k, 0], later[k, 1] = state[b, 0], state[b, 1]
            state[b, 0] += w
            state[b, 1] += w * w / count[start + k] if len(count) else w * w
        state[:], squares = 0.0, 0.0
        for k in span(0, size):
            i = np.uint64(start) + k
            prefetch(slots, upcoming(level, np.int64(i) + AHEAD))
            prefetch(flat, N_TERMS * slots[np.uint64(upcoming(level, i) + 1)])
            b, each = band[i] if len(band) else np.uint8(0), 1 / count[i] if len(count) else 1.0
            a, first, second, cell = state[b, 0], state[b, 1], state[b, 2], state[b, 3]
            w, h, m = weight[i], a, mass[i]
            square = w * w * each
            if m > 0:
                alpha = a * w * each + second - a * first
                beta = w * each + first + a * (later[k, 1] + square)
                place, own = np.uint64(level[i] + 1), 0 if is_case[i] else 1
                row = terms[np.uint64(slots[place])]
                slots[place] += 1
                high, squares, state[b, 4] = high + 1, squares + m * m, 1.0
                sums[b, own, 0] += m * alpha
                sums[b, own, 1] += m * a
                sums[b, own, 2] += m
                sums[b, own, 3] += m * beta
                row[_MASS], row[_A], row[_ALPHA], row[_BETA] = -m if own else m, a, alpha, beta
                row[_PLACE] = (cell + 1) * MAX_BANDS + b
                row[_ITSELF] = m * (each + alpha + a * beta)
                for c in range(2):
                    earlier = m * each * (c == own) + sums[b, c, 0] + sums[b, c, 1] * beta
                    row[_WITH_CASES + c] = earlier - alpha * sums[b, c, 2] - a * sums[b, c, 3]
            elif status[i] == CENSORED and np.int64(i) < stops[g] and later[k, 0] > 0:
                h += 1 / (later[k, 0] + w)
                state[b, 0] = a - w / ((later[k, 0] + w) * later[k, 0])
                state[b, 3], state[b, 4] = cell + state[b, 4], 0.0
            state[b, 1], state[b, 2] = first + square * h, second + square * h * h
        middles[g], passed = low, 0.0
        for slot in span(low, high):
            row = terms[slot]
            m, own, b = abs(row[_MASS]), int(row[_MASS] < 0), _place(row)[1]
            passed += m * m / squares
            is_early = passed < _FAIR_SHARE or np.int64(slot) < (low + high) // 2
            middles[g] += is_early and passed < 1 - _FAIR_SHARE
            totals[g, own, 0] += 1
            totals[g, own, 1] += m
            for c in range(2):
                row[_WITH_CASES + c] += row[_ALPHA] * sums[b, c, 2] + row[_A] * sums[b, c, 3]
                totals[g, own, 2 + c] += m * row[_WITH_CASES + c]
        low = high


@kernel
def half_errors(
    levels: Ints,
    slots: Ints,
    terms: Floats,
    totals: Floats,
    middles: Ints,
    is_upper: bool,
    errors: Floats,
) -> None:
    """The standard errors of the four shares, at the lower or the upper half of each group's cuts.

    The sweep comes from the nearer end, and sums over the rows that it has passed. The sums of the
    other side are the totals less those, which loses few digits unless that side is very light.
    """
    step, origins = -1 if is_upper else 1, np.empty(MAX_BANDS + 1, np.int64)
    # By class: as `totals`, and then the masses times K times those of the passed rows by class.
    near = np.empty((2, N_TOTALS + 2))
    for g in range(len(levels) - 1):
        first, last, whole = levels[g], levels[g + 1], totals[g]
        middle = first_above(slots, first, last, middles[g])
        low, high = (middle, last) if is_upper else (first, max(middle - 1, first))
        origins[:], near[:] = 0, 0.0
        for slot in span(slots[low], slots[high]):
            cell, b = _place(terms[slot])
            origins[b + 1] = max(origins[b + 1], cell + 1)
        origins[0] = _NODES // 8
        for b in range(MAX_BANDS):
            origins[b + 1] += origins[b]
        # Each band has a tree, whose node 0 is the total. A node holds the sums of m alpha, m a, m
        # and m beta: of the cases, then of the controls.
        tree = np.zeros(8 * origins[-1] + 8)
        tree = tree[-np.int64(tree.ctypes.data) % 64 // 8 :]
        for passed in range(high - low + 1):
            cut = high - passed if is_upper else low + passed
            _put_errors(near, whole, is_upper, cut + g, errors)
            level = cut - is_upper
            for slot in span(slots[level], slots[level + 1] if passed < high - low else 0):
                _fetch(tree, terms, origins, int(np.int64(slot)) + step * _ROWS_AHEAD)
                _pass_row(terms[slot], tree, origins, near)


@inner
def _put_errors(near: Floats, whole: Floats, is_upper: bool, point: int, errors: Floats) -> None:
    for c in range(2):
        share = near[c, 1] / whole[c, 1]
        variance = near[c, 4 + c] - 2 * share * near[c, 2 + c] + share**2 * whole[c, 2 + c]
        is_split = near[c, 0] < whole[c, 0]
        errors[c, point] = np.sqrt(max(variance, 0.0) * is_split) / whole[c, 1]
    mixed = near[0, 5] + near[1, 4]
    errors[3 - is_upper, point] = _of_ratio(near[0, 1], near[1, 1], near[0, 4], mixed, near[1, 5])
    # Round-off must not pass for a case or a control.
    has_case, has_control = near[0, 0] < whole[0, 0], near[1, 0] < whole[1, 0]
    errors[2 + is_upper, point] = _of_ratio(
        (whole[0, 1] - near[0, 1]) * has_case,
        (whole[1, 1] - near[1, 1]) * has_control,
        (whole[0, 2] - 2 * near[0, 2] + near[0, 4]) * has_case,
        2 * (whole[0, 3] - near[0, 3] - near[1, 2]) + mixed,
        (whole[1, 3] - 2 * near[1, 3] + near[1, 5]) * has_control,
    )


@inner
def _of_ratio(
    cases: float, controls: float, of_cases: float, mixed: float, of_controls: float
) -> float:
    """The standard error of either class's share of one side. `mixed` is twice the covariance."""
    scale = 1 / (cases + controls)
    p, q = cases * scale, controls * scale
    return float(np.sqrt(max(q * q * of_cases - p * q * mixed + p * p * of_controls, 0.0)) * scale)


@inner
def _pass_row(row: Floats, tree: Floats, origins: Ints, near: Floats) -> None:
    m, own, (own_cell, b) = abs(row[_MASS]), int(row[_MASS] < 0), _place(row)
    a, alpha, beta = row[_A], row[_ALPHA], row[_BETA]
    origin, end = origins[b], origins[b + 1]
    for j in range(_NODES):
        tree[j] = 0.0
    added, cell = _ADDED + 4 * own, own_cell
    tree[added], tree[added + 1], tree[added + 2], tree[added + 3] = m * alpha, m * a, m, m * beta
    while cell:
        add_to_line(tree, _BEFORE, 8 * (origin + cell))
        cell &= cell - 1
    for c in range(2):
        before, total = _BEFORE + 4 * c, np.uint64(8 * origin + 4 * c)
        product = tree[before] + beta * tree[before + 1]
        product += alpha * (tree[total + np.uint64(2)] - tree[before + 2])
        product += a * (tree[total + np.uint64(3)] - tree[before + 3])
        near[own, 4 + c] += m * (2 * product + row[_ITSELF] * (c == own))
        near[own, 2 + c] += m * row[_WITH_CASES + c]
    near[own, 0] += 1
    near[own, 1] += m
    add_to_line(tree, 8 * origin, _ADDED)
    cell = own_cell
    while origin + cell < end:
        add_to_line(tree, 8 * (origin + cell), _ADDED)
        cell += cell & -cell


@inner
def _fetch(tree: Floats, terms: Floats, origins: Ints, slot: int) -> None:
    """The lowest nodes that a row which comes soon will visit."""
    if 0 <= slot < len(terms):
        cell, b = _place(terms[slot])
        down, up, origin = cell, cell, origins[b]
        for _ in range(4):
            prefetch(tree, 8 * (origin + down))
            down, up = down & (down - 1), up + (up & -up)
            prefetch(tree, 8 * (origin + up))


@inner
def _place(row: Floats) -> tuple[int, int]:
    """The cell, from 1 on, and the band."""
    return int(row[_PLACE]) >> DEPTH, int(row[_PLACE]) & (MAX_BANDS - 1)
