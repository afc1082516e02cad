"""The weighted share of all pairs (case i, control j) of a stratum in which i has the higher rank.

A tie earns half, and no subject is paired with itself. Time plays no part, so a histogram of the
controls over the ranks is enough.
"""

import numpy as np

from survacc.data.scores import Scores
from survacc.data.weighting import CHUNK, Masses, Weighting, fill
from survacc.numerics.arrays import NO_FLOATS, Floats, Ints
from survacc.numerics.compiled import inner, kernel, prefetch, span, upcoming
from survacc.numerics.sums import dot, highest

_RANKS_IN_CACHE = 1 << 17


def share_of_all_pairs(
    weighting: Weighting, scores: Scores, by_row: bool
) -> tuple[Floats, Floats, Floats]:
    """Per group, that share and the pairs' weight. If `by_row`, its derivatives by log mass."""
    cohort, n_ranks = weighting.cohort, scores.n_ranks
    sums, derivative = np.empty((4, len(cohort.bounds) - 1)), NO_FLOATS
    if by_row:
        derivative = np.empty(len(cohort))
    histograms = np.empty((1 + by_row, n_ranks + 1))
    # Only a row that is part case and part control has pairs within it.
    copies = (
        cohort.once.count
        if cohort.once.count is not None and len(weighting.masses[-1])
        else NO_FLOATS
    )
    _sweep(
        weighting.masses,
        copies,
        scores.ranks_once,
        cohort.once.bounds,
        histograms,
        sums,
        derivative,
    )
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
    once: Ints,
    histograms: Floats,
    sums: Floats,
    earned: Floats,
) -> None:
    """Per stratum, in `sums`: what pairs earn, and the weight of pairs, cases and controls.

    Unless `earned` is empty, also what each row's pairs earn. `ranks` may be those of one repeat.
    """
    bounds, mass, share = masses[0], np.empty(CHUNK), np.empty(CHUNK)
    controls, cases = histograms[0], histograms[-1]
    for g in range(len(bounds) - 1):
        start, stop = bounds[g], bounds[g + 1]
        own = ranks[start % max(len(ranks), 1) :][: stop - start]
        size = len(controls) - 1 if len(once) == 2 else highest(own) + 1
        histograms[:, : size + 1] = 0.0
        is_far, with_itself, total, n_cases = size > _RANKS_IN_CACHE, 0.0, 0.0, 0.0
        for first in range(start, stop, CHUNK):
            count, at = min(CHUNK, stop - first), first - start
            inside = fill(masses, g, first, first + count, mass, share)
            for k in span(0, count):
                share[k] *= mass[k]
                mass[k] -= share[k]
            if len(copies):
                for k in range(count):
                    with_itself += mass[k] * share[k] / copies[(first + k) % len(copies)]
            else:
                with_itself += dot(mass, share, 0, inside)
            _tally(own, at, count, mass, controls, is_far)
            if len(earned):
                _tally(own, at, inside, share, cases, is_far)
        # Slot r becomes the weight below rank r, and slot r + 1 that up to and including it.
        for histogram in range(len(histograms)):
            below, running = histograms[histogram], 0.0
            for slot in span(0, size + 1):
                below[slot] = running = running + below[slot]
        for first in range(start, stop, CHUNK):
            count, at = min(CHUNK, stop - first), first - start
            inside = fill(masses, g, first, first + count, mass, share)
            if not (inside or len(earned)):
                break
            for k in span(0, count if len(earned) else inside):
                if is_far:
                    prefetch(controls, upcoming(own, np.uint64(at) + k))
                rank, case = np.uint64(own[np.uint64(at) + k]), mass[k] * share[k]
                as_case = case * (controls[rank] + controls[rank + np.uint64(1)])
                total, n_cases = total + as_case, n_cases + case
                if len(earned):
                    above = cases[size] - (cases[rank] + cases[rank + np.uint64(1)]) / 2
                    alone = (
                        case / copies[(first + np.int64(k)) % len(copies)] if len(copies) else case
                    )
                    earned[np.uint64(first) + k] = as_case / 2 + (mass[k] - case) * (above - alone)
        pairs = n_cases * controls[size] - with_itself
        # A lone row that is part case and part control leaves round-off, and no pair.
        sums[0, g], sums[1, g] = (total - with_itself) / 2, pairs * (pairs > 1e-14 * with_itself)
        sums[2, g], sums[3, g] = n_cases, controls[size]


@kernel
def _to_derivatives(
    masses: Masses,
    copies: Floats,
    cases: Floats,
    controls: Floats,
    auc: Floats,
    possible: Floats,
    earned: Floats,
) -> None:
    bounds, mass, share = masses[0], np.empty(CHUNK), np.empty(CHUNK)
    for g in range(len(bounds) - 1):
        n_cases, n_controls, level, scale = cases[g], controls[g], auc[g], 1 / possible[g]
        for first in range(bounds[g], bounds[g + 1], CHUNK):
            out = earned[first : min(first + CHUNK, bounds[g + 1])]
            fill(masses, g, first, first + len(out), mass, share)
            for k in range(len(out)):
                case = mass[k] * share[k]
                alone = case / copies[(first + k) % len(copies)] if len(copies) else case
                pairs = case * n_controls + (mass[k] - case) * (n_cases - 2 * alone)
                out[k] = (out[k] - level * pairs) * scale


@inner
def _tally(
    ranks: Ints, at: int, count: int, weight: Floats, histogram: Floats, is_far: bool
) -> None:
    for k in span(0, count):
        if is_far:
            prefetch(histogram, upcoming(ranks, np.uint64(at) + k))
        histogram[np.uint64(ranks[np.uint64(at) + k] + 1)] += weight[k]
