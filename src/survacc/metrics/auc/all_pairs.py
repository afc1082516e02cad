"""The weighted share of all pairs (case i, control j) of a stratum in which i has the higher rank.

A tie earns half, and no subject is paired with itself. Time plays no part, so a histogram of the
controls over the ranks is enough.
"""

import numpy as np

from survacc.data.scores import Scores
from survacc.data.weighting import CHUNK, Masses, Weighting, fill
from survacc.numerics.arrays import NO_FLOATS, Floats, Ints
from survacc.numerics.compiled import inner, kernel, prefetch, span, upcoming
from survacc.numerics.sums import dot, highest, total_of

_RANKS_IN_CACHE = 1 << 17


def share_of_all_pairs(
    weighting: Weighting, scores: Scores, by_row: bool
) -> tuple[Floats, Floats, Floats]:
    """Per group, that share and the pairs' weight. If `by_row`, its derivatives by log mass."""
    cohort, once = weighting.cohort, weighting.cohort.once
    sums, derivative = np.empty((4, len(cohort.bounds) - 1)), np.zeros(len(cohort) * by_row)
    # Only a row that is part case and part control has pairs within it.
    has_parts = len(weighting.masses[-1]) > 0
    copies = once.count if has_parts and once.count is not None else NO_FLOATS
    rows = weighting.masses, copies, scores.ranks_once
    design = len(once.bounds) == 2, has_parts or once.has_competing
    _sweep(*rows, *design, np.empty(scores.n_ranks + 1), sums, derivative)
    earned, possible = cohort.pooled(sums[0]), cohort.pooled(sums[1])
    share = earned / possible
    if by_row:
        pooled = cohort.per_stratum(share), cohort.per_stratum(possible)
        _to_derivatives(weighting.masses, copies, sums[2], sums[3], *pooled, derivative)
    return share, possible, derivative


@kernel
def _sweep(
    masses: Masses,
    copies: Floats,
    ranks: Ints,
    is_alone: bool,
    has_controls_inside: bool,
    below: Floats,
    sums: Floats,
    earned: Floats,
) -> None:
    """Per stratum, in `sums`: what pairs earn, and the weight of pairs, cases and controls.

    Unless `earned` is empty, also what each row earns, with itself too. `ranks` may be one
    repeat's. The cases look the controls up in a histogram, and then the controls the cases.
    """
    bounds, stops, controls, cases = masses[0], masses[1], np.empty(CHUNK), np.empty(CHUNK)
    lower = np.empty(CHUNK)
    for g in range(len(bounds) - 1):
        start, stop = bounds[g], bounds[g + 1]
        own = ranks[start % max(len(ranks), 1) :][: stop - start]
        size = len(below) - 1 if is_alone else highest(own) + 1
        with_itself = total = n_cases = 0.0
        for turn in range(4 if len(earned) else 2):
            side, is_looking_up = turn // 2, turn % 2
            if is_looking_up:
                # Slot r becomes the weight below rank r, and slot r + 1 that up to it.
                sums[3 - side, g] = _accumulate(below, size + 1)
            for slot in span(0, 0 if is_looking_up else size + 1):
                below[slot] = 0.0
            low, high, weight = start if has_controls_inside else stops[g], stop, controls
            if side != is_looking_up:
                low, high, weight = start, stops[g], cases
            for first in range(low, high, CHUNK):
                count, at = min(CHUNK, high - first), np.uint64(first - start)
                _split(masses, g, first, count, controls, cases)
                if not is_looking_up:
                    _tally(own, first - start, count, weight, below)
                    for k in range(0 if side or not len(masses[-1]) else count):
                        with_itself += _with_itself(cases[k], controls[k], copies, first + k)
                    continue
                for k in span(0, count):
                    if size > _RANKS_IN_CACHE:
                        prefetch(below, upcoming(own, at + k))
                    rank = np.uint64(own[at + k])
                    lower[k] = (below[rank] + below[rank + np.uint64(1)]) / 2
                # A case beats the controls below it, and a control loses to the cases above.
                out, base, sign = earned[first:], sums[2, g] if side else 0.0, 1 - 2 * side
                for k in span(0, count if len(earned) else 0):
                    out[k] += weight[k] * (base + sign * lower[k])
                if not side:
                    total += dot(cases, lower, 0, count)
                    n_cases += total_of(cases, count)
        pairs = n_cases * sums[3, g] - with_itself
        # A lone row that is part case and part control leaves round-off, and no pair.
        sums[0, g], sums[1, g] = total - with_itself / 2, pairs * (pairs > 1e-14 * with_itself)


@kernel
def _to_derivatives(
    masses: Masses,
    copies: Floats,
    n_cases: Floats,
    n_controls: Floats,
    auc: Floats,
    possible: Floats,
    earned: Floats,
) -> None:
    bounds, controls, cases = masses[0], np.empty(CHUNK), np.empty(CHUNK)
    for g in range(len(bounds) - 1):
        of_case, of_control, scale = auc[g] * n_controls[g], auc[g] * n_cases[g], 1 / possible[g]
        for first in range(bounds[g], bounds[g + 1], CHUNK):
            out = earned[first : min(first + CHUNK, bounds[g + 1])]
            _split(masses, g, first, len(out), controls, cases)
            for k in range(len(out) if len(masses[-1]) else 0):
                out[k] -= (1 - 2 * auc[g]) * _with_itself(cases[k], controls[k], copies, first + k)
            for k in range(len(out)):
                out[k] = (out[k] - cases[k] * of_case - controls[k] * of_control) * scale


@inner
def _split(masses: Masses, g: int, first: int, count: int, controls: Floats, cases: Floats) -> None:
    """The weights of some rows as controls and as cases."""
    for k in span(0, fill(masses, g, first, first + count, controls, cases)):
        cases[k] *= controls[k]
        controls[k] -= cases[k]


@inner
def _accumulate(values: Floats, size: int) -> float:
    """Running sums in place, four at a time, since each addition must wait for the one before."""
    running, one = 0.0, np.uint64(1)
    for four in span(0, size // 4):
        a = four * np.uint64(4)
        b, c, d = a + one, a + one + one, a + one + one + one
        two = values[a] + values[b]
        three = two + values[c]
        values[a], values[b], values[c] = running + values[a], running + two, running + three
        values[d] = running = running + (three + values[d])
    for slot in span(size - size % 4, size):
        values[slot] = running = running + values[slot]
    return running


@inner
def _with_itself(case: float, control: float, copies: Floats, row: int) -> float:
    return case * control / (copies[row % len(copies)] if len(copies) else 1.0)


@inner
def _tally(ranks: Ints, at: int, count: int, weight: Floats, histogram: Floats) -> None:
    for k in span(0, count):
        if len(histogram) > _RANKS_IN_CACHE:
            prefetch(histogram, upcoming(ranks, np.uint64(at) + k))
        histogram[np.uint64(ranks[np.uint64(at) + k] + 1)] += weight[k]
