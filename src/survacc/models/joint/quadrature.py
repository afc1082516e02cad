"""The chance of surviving, integrated over normal random effects.

The integrand is a normal density times a chance of surviving, which drops from 1 to 0 across a
narrow band. With few marker values that band is much narrower than the density, and Gauss-Hermite
nodes miss it wherever they are centred. So each subject gets axes of their own. The first crosses
the band, and takes the trapezoid rule, which converges geometrically once its step is small enough.
Along the other axes little changes, and a few Gauss-Hermite nodes are enough.
"""

from functools import cache
from math import exp, inf, log, pi, sqrt
from typing import NamedTuple

import numpy as np

from survacc.models.joint.grid import (
    MAX_HERMITE_NODES,
    find_mode,
    hermite_count,
    log_integrand,
    product,
    trapezoid_step,
    turn_axes,
)
from survacc.numerics.arrays import Floats, Ints
from survacc.numerics.compiled import kernel

_MAX_STEPS = 5000


class Survival(NamedTuple):
    """Integrals over u. Means are those among survivors."""

    log_chance: Floats  # per subject
    hazard: Floats  # per time node k: the mean of h_k(u)
    moment: Floats  # per subject: the sum over k of z_k times the mean of h_k(u) u'


def integrate_survival(
    offsets: Ints, level: Floats, z: Floats, shift: Floats, loading: Floats, depth: float
) -> Survival:
    """For each subject, the mean of exp(-sum_k h_k(u)) over a standard normal vector u.

    Subject i owns the time nodes k from `offsets[i]` to `offsets[i + 1]`, and there
    log h_k(u) = level_k + z_k . (shift_i + loading_i u). The relative error is about exp(-depth).
    """
    result = Survival(np.zeros(len(shift)), np.zeros(len(level)), np.zeros(loading.shape))
    level, z, shift, loading = map(np.ascontiguousarray, (level, z, shift, loading))
    _integrate(offsets, level, z, shift, loading, float(depth), _hermite_rules(), result)
    return result


@cache
def _hermite_rules() -> Floats:
    """Row n holds n pairs: a node, and its log weight for a plain integral over sqrt(2 pi)."""
    rules = np.zeros((MAX_HERMITE_NODES + 1, MAX_HERMITE_NODES, 2))
    for n in range(1, MAX_HERMITE_NODES + 1):
        x, w = np.polynomial.hermite_e.hermegauss(n)
        rules[n, :n, 0], rules[n, :n, 1] = x, np.log(w / w.sum()) + x**2 / 2
    return rules


@kernel
def _integrate(
    offsets: Ints,
    level: Floats,
    z: Floats,
    shift: Floats,
    loading: Floats,
    depth: float,
    rules: Floats,
    result: Survival,
) -> None:
    """Write each subject's log h_k as a_k + c_k . u, and turn the means back to the given axes."""
    q = z.shape[1]
    for i in range(len(shift)):
        first, size = offsets[i], offsets[i + 1] - offsets[i]
        if size == 0:
            continue
        a, c, axes = level[first : first + size].copy(), np.zeros((q, size)), np.eye(q)
        for k in range(size):
            for d in range(q):
                a[k] += z[first + k, d] * shift[i, d]
                for j in range(q):
                    c[d, k] += z[first + k, j] * loading[i, j, d]
        result.log_chance[i], means = _integrate_subject(a, c, axes, depth, rules)
        for k in range(size):
            result.hazard[first + k] = means[q, k]
            for j in range(q):
                mean = 0.0
                for d in range(q):
                    mean += axes[d, j] * means[d, k]
                for d in range(q):
                    result.moment[i, d, j] += z[first + k, d] * mean


@kernel
def _integrate_subject(
    a: Floats, c: Floats, axes: Floats, depth: float, rules: Floats
) -> tuple[float, Floats]:
    """The log chance; and by node, the mean of h_k(u) u_d for each turned axis d, and of h_k(u)."""
    q, size = c.shape
    h, sums, line = np.empty(size), np.zeros((q + 1, size)), np.empty((2, size))
    mode, peak = find_mode(a, c, h)
    if not peak > -1e9:  # nobody survives, and round-off would swamp the grid
        return peak, sums
    importance = turn_axes(c, mode, axes, h)
    step, scale, count = trapezoid_step(c, h, depth), np.ones(q), np.ones(q, np.int64)
    for d in range(1, q):
        shared = product(c, 0, d, h) ** 2 / (1 + product(c, 0, 0, h))
        scale[d] = 1 / sqrt(1 + product(c, d, d, h) - shared)
        count[d] = hermite_count(c[d], scale[d], importance.copy(), depth)

    total, u, growth = 0.0, mode.copy(), np.exp(step * c[0])
    for index in range(count.prod()):
        rest, log_weight = index, -peak
        for d in range(1, q):
            n = count[d]
            u[d] = mode[d] + scale[d] * rules[n, rest % n, 0]
            log_weight += rules[n, rest % n, 1] - u[d] ** 2 / 2
            rest //= n
        log_integrand(a, c, u, h)
        total += _sum_line(u[0], step, log_weight, depth, h, growth, line, sums)
        for k in range(size):
            sums[q, k] += line[0, k]
            for d in range(1, q):
                sums[d, k] += line[0, k] * u[d]
    # The sum overflows only if hazards too large for a float have hidden the mode.
    log_total = log(total * step / sqrt(2 * pi) * scale.prod()) if total < inf else 0.0
    return peak + log_total, sums / total


@kernel
def _sum_line(
    start: float,
    step: float,
    log_weight: float,
    depth: float,
    h: Floats,
    growth: Floats,
    line: Floats,
    sums: Floats,
) -> float:
    """Sum p = exp(log_weight - x^2 / 2 - sum_k h_k(x)) along the first axis, both ways from
    `start` until p is negligible. `line[0]` gets the sums of p h_k, and `sums[0]` gains p h_k x.

    On an even grid each h_k is a geometric sequence, so a point costs one exponential.
    """
    at_start = log_weight - start**2 / 2 - h.sum()
    total, moving = exp(at_start), line[1]
    for k in range(len(h)):
        line[0, k] = total * h[k]
        sums[0, k] += line[0, k] * start
    for signed in (step, -step):
        x, last = start, at_start
        for count in range(_MAX_STEPS):
            x, cumulative = x + signed, 0.0
            for k in range(len(h)):
                moving[k] = (moving[k] if count else h[k]) * growth[k]
                cumulative += moving[k]
            height = log_weight - x**2 / 2 - cumulative
            if not height > min(last, -depth - 3):
                break
            last, p = height, exp(height)
            total += p
            for k in range(len(h)):
                line[0, k] += p * moving[k]
                sums[0, k] += p * x * moving[k]
        for k in range(len(h)):
            growth[k] = 1 / growth[k]
    return total
