"""One pass over the rows, to fit risk = 1 - exp(-exp(b0 + b1 term1 + ...)) to their outcomes.

For each open stratum a sweep adds up the value that is to be maximised, and its gradient and
information in the leading coefficients. Any further ones are held. On request it also gives the
rows' `scores`: each row's weight times the derivative of that gradient by the weight.
"""

from typing import Literal

import numpy as np

from survacc.data.weighting import CHUNK
from survacc.numerics.arrays import Bools, Floats, Ints
from survacc.numerics.compiled import inner, kernel, span, vector_sum
from survacc.numerics.elementary import exp, log
from survacc.numerics.sums import dot


@kernel
def sweep_outcomes(
    squares: Literal[True] | None,
    bounds: Ints,
    terms: Floats,
    mass: Floats,
    outcome: Floats,
    is_open: Bools,
    b: Floats,
    value: Floats,
    gradient: Floats,
    information: Floats,
    scores: Floats,
) -> None:
    """The binomial likelihood, or least `squares`. Given None, numba compiles only the first.

    A row's scores are its first one times its terms, so only that is given.
    """
    free = gradient.shape[1]
    x, work = np.empty((free, CHUNK)), np.empty((5, CHUNK))
    eta, slope, bend, exact, room = work[0], work[1], work[2], work[3], work[4]
    for s in range(len(bounds) - 1):
        for first in range(bounds[s], bounds[s + 1] if is_open[s] else 0, CHUNK):
            size = min(CHUNK, bounds[s + 1] - first)
            load(terms, first, size, b[s, 0], b[s], x, eta)
            # These come in as each row's hazard and survival.
            _hazards(size, eta, slope, bend)
            if squares is not None:
                value[s] += _squares(size, mass[first:], outcome[first:], slope, bend, exact)
            else:
                value[s] += _binomial(size, eta, mass[first:], outcome[first:], slope, bend)
            for j in range(free):
                gradient[s, j] += dot(slope, x[j], 0, size)
            for m in range(information.shape[1]):
                add_products(x, exact if m else bend, size, room, information[s, m])
            for k in span(0, size if scores.shape[1] else 0):
                scores[0, np.uint64(first) + k] = slope[k]


@vector_sum
def _binomial(
    size: int, eta: Floats, mass: Floats, y: Floats, slope: Floats, bend: Floats
) -> float:
    """Σ mass log(chance of the outcome), and each term's slope and downward bend in η."""
    total = 0.0
    for k in span(0, size):
        hazard, survival = slope[k], bend[k] * (slope[k] < 300)
        risk, case, control = _risk(hazard, survival), mass[k] * y[k], mass[k] * (1 - y[k]) * hazard
        ratio = hazard / risk
        total += case * (log(risk) + min(eta[k] + 700, 0.0)) - control
        slope[k] = case * (ratio * survival) - control
        bend[k] = case * (ratio * survival) * max(ratio - 1, hazard / 2) + control
    return total


@vector_sum
def _squares(
    size: int, mass: Floats, y: Floats, slope: Floats, bend: Floats, exact: Floats
) -> float:
    """-Σ mass (y - risk)² / 2. `bend` is what is expected of the `exact` second derivative."""
    total = 0.0
    for k in span(0, size):
        hazard, survival = min(slope[k], 300.0), bend[k]
        residual, steepness = y[k] - _risk(hazard, survival), hazard * survival
        total -= mass[k] * residual * residual / 2
        slope[k], bend[k] = mass[k] * residual * steepness, mass[k] * steepness * steepness
        exact[k] = bend[k] - slope[k] * (1 - hazard)
    return total


@vector_sum
def _hazards(size: int, eta: Floats, hazard: Floats, survival: Floats) -> None:
    # Short loops let the processor work on several rows' long chains of products at once.
    for k in span(0, size):
        hazard[k] = exp(eta[k])
    for k in span(0, size):
        survival[k] = exp(-min(hazard[k], 300.0))


@kernel
def to_risks(eta: Floats, risk: Floats) -> None:
    """Each linear predictor's risk, and in its own place the derivative of that."""
    for k in range(len(eta)):
        risk[k] = exp(eta[k]) + 0 * eta[k]  # which passes NaN on
    for k in range(len(eta)):
        hazard = risk[k]
        risk[k] = _risk(hazard, exp(-hazard) if hazard < 300 else 0 * hazard)
        # An interval divides by 1 - risk, so its rounding cancels.
        eta[k] = hazard * (1 - risk[k])


@inner
def _risk(hazard: float, survival: float) -> float:
    """1 - survival would lose the digits of a small risk."""
    return hazard * (1 - hazard * (1 / 2 - hazard * (1 / 6))) if hazard < 1e-4 else 1 - survival


@inner
def load(
    terms: Floats, first: int, size: int, intercept: float, b: Floats, x: Floats, eta: Floats
) -> None:
    """Some rows' linear predictor, and their terms after a 1, as far as `x` has room."""
    start = np.uint64(first)
    for k in span(0, size):
        x[0, k], eta[k] = 1.0, intercept
    for j in range(len(terms)):
        term, slope, copy = terms[j], b[j + 1], x[min(j + 1, len(x) - 1)]
        for k in span(0, size):
            eta[k] += slope * term[start + k]
        for k in span(0, size if j + 1 < len(x) else 0):
            copy[k] = term[start + k]


@inner
def add_products(x: Floats, weight: Floats, size: int, room: Floats, sums: Floats) -> None:
    """Add Σ weight x xᵀ to the lower triangle."""
    for j in span(0, len(x)):
        for k in span(0, size):
            room[k] = weight[k] * x[j, k]
        for other in range(int(j) + 1):
            sums[j, other] += dot(room, x[other], 0, size)


@kernel
def add_to_bins(bounds: Ints, terms: Floats, mass: Floats, outcome: Floats, sums: Floats) -> None:
    """By stratum and bin of the first term, the sums of mass times 1, the outcome and each term.

    The bins widen away from the centre, so that they cover every value. Each place has a bin for
    controls and one for cases: the chance gap between their means would cost the fit another pass.
    """
    centre = sums.shape[1] / 4
    for s in range(len(bounds) - 1):
        for i in span(bounds[s], bounds[s + 1]):
            place = np.uint32(centre + centre * terms[0, i] / (abs(terms[0, i]) + 4))
            own = np.uint32(2 * place + (outcome[i] > 0.5))
            sums[s, own, 0] += mass[i]
            sums[s, own, 1] += mass[i] * outcome[i]
            for j in range(len(terms)):
                sums[s, own, j + 2] += mass[i] * terms[j, i]
