"""The incidence of one cause from the hazards of all, without a sum over all events for each row.

With hazard ratios r and baseline steps h, a row survives an event time with chance 1 - Σ r h, and
gains the incidence S r₁ h₁. Over a block of event times, both its survival and its gain are
polynomials in r. While the row's hazard in the block is small, their first few degrees give them
to 1e-11. A binary tree holds those polynomials, and each row crosses it in the widest blocks that
its own hazard allows: about log(events) of them, and five more for each unit of that hazard.
"""

from functools import cache
from itertools import combinations_with_replacement
from math import comb, factorial

import numpy as np

from survacc.numerics.arrays import Floats, Ints
from survacc.numerics.compiled import inner, kernel, vector_sum
from survacc.numerics.threads import slices, thread_map

# The polynomials have a term for each product of ratios. More causes get a lower degree.
MAX_CAUSES, _MOST_TERMS, _HIGHEST_DEGREE = 12, 2000, 8
_ERROR = 1e-11  # for each unit of a row's cumulative hazard
_NOBODY = 1e-30  # survival that counts as 0
# Scores beyond this are added to the logs of the steps. Steps are cut off a little beyond it.
_MAX_EXPONENT = 300.0


class ProductLimit:
    """`log_steps` holds event times by causes, and the first cause is the one of interest."""

    def __init__(self, log_steps: Floats) -> None:
        count, causes = log_steps.shape
        degree = max(d for d in range(_HIGHEST_DEGREE + 1) if comb(d + causes, d) <= _MOST_TERMS)
        products, terms = _products(causes, degree), comb(degree + causes, degree)
        linear = products[products[:, 1] <= causes]
        leaf = max(1 << (terms.bit_length() - 1), 32)
        leaves = 1 << (count // leaf).bit_length()
        steps = np.zeros((leaves * leaf, causes))
        steps[:count] = np.exp(np.minimum(log_steps, _MAX_EXPONENT + 100))
        # For each node: the survival and the gain, and each cause's hazard.
        tree, hazard = np.zeros((2 * leaves, 2, terms)), np.zeros((2 * leaves, causes))
        _build(steps, linear, products, tree, hazard)
        # Each term but the first, as an earlier one times a ratio.
        recipes = linear[np.unique(linear[:, 2], return_index=True)[1]]
        most = (_ERROR * factorial(degree + 1)) ** (1 / degree)
        self._parts = log_steps, steps, tree, hazard, recipes, most

    def __call__(self, scores: Floats, start: Ints, stops: Floats) -> Floats:
        """The incidence and the event-free survival, each by time and row.

        `scores` holds rows by causes, and `stops` times by rows. A row meets the steps from its
        `start` up to its stop. NaN gives NaN.
        """
        out = np.empty((2, *stops.shape))

        def fill(rows: slice) -> None:
            _cross(*self._parts, scores, start, stops, rows.start, rows.stop, out)

        parts = slices(len(scores), stops.size // 20_000 + 1)
        list(thread_map(fill, parts, rows=20 * stops.size))
        return out


@cache
def _products(causes: int, degree: int) -> Ints:
    """Each (i, j, k) for which term i times term j is term k, in descending order of i.

    Terms are in order of degree, so term 0 is 1, which is left out as j, and term 1 + c is r_c.
    """
    terms = [t for d in range(degree + 1) for t in combinations_with_replacement(range(causes), d)]
    number = {term: k for k, term in enumerate(terms)}
    found = [
        (number[one], number[other], number[tuple(sorted(one + other))])
        for one in reversed(terms)
        for other in terms[1 : comb(degree - len(one) + causes, causes)]
    ]
    return np.array(found)


@kernel
def _build(steps: Floats, linear: Ints, products: Ints, tree: Floats, hazard: Floats) -> None:
    leaves = len(tree) // 2
    leaf = len(steps) // leaves
    for node in range(2 * leaves - 1, 0, -1):
        survival, gain = tree[node, 0], tree[node, 1]
        if node >= leaves:
            survival[0] = 1.0
            for k in range((node - leaves) * leaf, (node - leaves + 1) * leaf):
                for term in range(len(gain)):
                    gain[term] += survival[term] * steps[k, 0]
                for p in range(len(linear)):
                    survival[linear[p, 2]] -= survival[linear[p, 0]] * steps[k, linear[p, 1] - 1]
                for cause in range(steps.shape[1]):
                    hazard[node, cause] += steps[k, cause]
            continue
        # Survival multiplies, and the later gain is reached by those who survive the earlier block.
        early, late = tree[2 * node], tree[2 * node + 1]
        for term in range(len(gain)):
            survival[term] = early[0, term]
            gain[term] = early[1, term] + early[0, term] * late[1, 0]
        for p in range(len(products)):
            survival[products[p, 2]] += early[0, products[p, 0]] * late[0, products[p, 1]]
            gain[products[p, 2]] += early[0, products[p, 0]] * late[1, products[p, 1]]
        for cause in range(steps.shape[1]):
            hazard[node, cause] = hazard[2 * node, cause] + hazard[2 * node + 1, cause]


@kernel
def _cross(
    log_steps: Floats,
    steps: Floats,
    tree: Floats,
    hazard: Floats,
    recipes: Ints,
    most: float,
    scores: Floats,
    start: Ints,
    stops: Floats,
    first_row: int,
    last_row: int,
    out: Floats,
) -> None:
    """`most` is the greatest hazard that a row may have in a block."""
    size, terms = len(steps), np.ones(tree.shape[2])
    leaf = 2 * size // len(tree)
    for i in range(first_row, last_row):
        largest = 0.0
        for cause in range(scores.shape[1]):
            terms[1 + cause] = np.exp(scores[i, cause])
            largest += abs(scores[i, cause])
        for p in range(len(recipes)):
            terms[recipes[p, 2]] = terms[recipes[p, 0]] * terms[recipes[p, 1]]
        for time in range(len(stops)):
            if np.isnan(stops[time, i] + largest):
                out[0, time, i] = out[1, time, i] = np.nan
                continue
            k, stop, width = int(start[i]), int(stops[time, i]), size
            incidence, survival, is_extreme = 0.0, 1.0, largest > _MAX_EXPONENT
            while k < stop and survival > _NOBODY:
                width, level = _widest(k, stop, 2 * width)
                node = (size + k) >> level
                while width >= leaf and not _hazard(hazard, node, terms) <= most:
                    width, node = width >> 1, 2 * node
                kept, gain = _evaluate(tree, node, terms) if width >= leaf else (np.nan, np.nan)
                if is_extreme:
                    width = 1
                    kept, gain = _extreme_step(log_steps, k, scores, i)
                elif not np.isfinite(kept + gain):  # too narrow for a node, or an overflow
                    width = min(leaf - (k & (leaf - 1)), stop - k)
                    kept, gain = _step_by_step(steps, k, k + width, terms)
                incidence, survival = incidence + survival * gain, survival * kept
                k, width = k + width, max(width, leaf)
            out[0, time, i] = min(incidence, 1.0)
            out[1, time, i] = survival if survival > _NOBODY else 0.0


@inner
def _widest(start: int, stop: int, limit: int) -> tuple[int, int]:
    """The widest block of the tree from `start` that ends by `stop`, and the log₂ of its width."""
    width, level = 1, 0
    while 2 * width <= min(limit, stop - start) and not start & width:
        width, level = 2 * width, level + 1
    return width, level


@inner
def _hazard(steps: Floats, k: int, terms: Floats) -> float:
    total = 0.0
    for cause in range(steps.shape[1]):
        total += steps[k, cause] * terms[1 + cause]
    return total


@vector_sum
def _evaluate(tree: Floats, node: int, terms: Floats) -> tuple[float, float]:
    kept = gain = 0.0
    for term in range(len(terms)):
        kept += tree[node, 0, term] * terms[term]
        gain += tree[node, 1, term] * terms[term]
    return kept, gain * terms[1]


@inner
def _step_by_step(steps: Floats, start: int, stop: int, terms: Floats) -> tuple[float, float]:
    """If a step's hazards add up to more than 1, the causes share all who are left."""
    kept, gain = 1.0, 0.0
    for k in range(start, stop):
        total = _hazard(steps, k, terms)
        if total >= 1:
            return 0.0, gain + kept * steps[k, 0] * terms[1] / total
        kept, gain = kept * (1 - total), gain + kept * steps[k, 0] * terms[1]
    return kept, gain


@inner
def _extreme_step(log_steps: Floats, k: int, scores: Floats, i: int) -> tuple[float, float]:
    """One step for a row whose hazard ratios floats cannot hold."""
    top, total = 0.0, 0.0
    for cause in range(scores.shape[1]):
        top = max(top, log_steps[k, cause] + scores[i, cause])
    for cause in range(scores.shape[1]):
        total += np.exp(log_steps[k, cause] + scores[i, cause] - top)
    return max(1 - total, 0.0), np.exp(log_steps[k, 0] + scores[i, 0] - top) / max(total, 1.0)
