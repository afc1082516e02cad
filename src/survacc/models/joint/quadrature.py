"""The chance of surviving, integrated over normal random effects.

The integrand is a bell cut off by a steep edge, beyond which the subject would have had the event.
With few marker values the edge is much narrower than the bell, and Gauss-Hermite nodes miss it
wherever they are centred. So each subject gets axes of their own. Across the edge runs the
trapezoid rule, which converges geometrically once its step resolves the edge. Along the edge
little changes, and a few Gauss-Hermite nodes do.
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
    q = z.shape[1]
    width = int(np.diff(offsets).max(initial=0)) + q
    work = (np.empty((5, width)), np.empty((2, q, width)), np.empty((q + 4, q + 1)))
    level, z, shift, loading = map(np.ascontiguousarray, (level, z, shift, loading))
    _integrate(offsets, level, z, shift, loading, float(depth), *_hermite_rules(), *work, *result)
    return result


@cache
def _hermite_rules() -> tuple[Floats, Floats]:
    """Row n holds the n nodes, and their log weights for a plain integral over sqrt(2 pi)."""
    nodes, log_weights = np.zeros((2, MAX_HERMITE_NODES + 1, MAX_HERMITE_NODES))
    for n in range(1, MAX_HERMITE_NODES + 1):
        x, w = np.polynomial.hermite_e.hermegauss(n)
        nodes[n, :n], log_weights[n, :n] = x, np.log(w / w.sum()) + x**2 / 2
    return nodes, log_weights


@kernel
def _walk(
    start: float,
    step: float,
    log_weight: float,
    depth: float,
    size: int,
    h: Floats,
    growth: Floats,
    moving: Floats,
    line: Floats,
    sums: Floats,
) -> float:
    """Sum p = exp(log_weight - x^2 / 2 - sum_k h_k(x)) along the first axis, both ways from
    `start` until it has died out. `line` gets the sums of p h_k, and `sums[0]` gains p h_k x.

    On an even grid each h_k is a geometric sequence, so a point costs one exponential.
    """
    total = 0.0
    for k in range(size):
        line[k] = 0.0
    for side in range(2):
        cumulative = 0.0
        for k in range(size):
            moving[k] = h[k]
            cumulative += h[k]
        x, last = start, log_weight - start**2 / 2 - cumulative
        if side == 0:
            total = exp(last)
            for k in range(size):
                line[k] = total * h[k]
                sums[0, k] += line[k] * x
        for _ in range(_MAX_STEPS):
            x += step
            cumulative = 0.0
            for k in range(size):
                moving[k] *= growth[k]
                cumulative += moving[k]
            height = log_weight - x**2 / 2 - cumulative
            if not height > min(last, -depth - 3):
                break
            last, p = height, exp(height)
            total += p
            for k in range(size):
                line[k] += p * moving[k]
                sums[0, k] += p * x * moving[k]
        step = -step
        for k in range(size):
            growth[k] = 1 / growth[k]
    return total


@kernel
def _integrate(
    offsets: Ints,
    level: Floats,
    z: Floats,
    shift: Floats,
    loading: Floats,
    depth: float,
    nodes: Floats,
    log_weights: Floats,
    per_node: Floats,
    per_axis_and_node: Floats,
    per_axis: Floats,
    log_chance: Floats,
    hazard: Floats,
    moment: Floats,
) -> None:
    """Sum weight(u) exp(-|u|^2 / 2 - sum_k h_k(u)) over a grid, times 1, h_k(u) and h_k(u) u."""
    q = z.shape[1]
    a, h, moving, growth, line = per_node[0], per_node[1], per_node[2], per_node[3], per_node[4]
    c, sums = per_axis_and_node[0], per_axis_and_node[1]
    mode, u, scale, count = per_axis[q], per_axis[q + 1], per_axis[q + 2], per_axis[q + 3]
    for i in range(len(shift)):
        first, size = offsets[i], offsets[i + 1] - offsets[i]
        if size == 0:
            continue
        for k in range(size):
            a[k] = level[first + k]
            for d in range(q):
                a[k] += z[first + k, d] * shift[i, d]
                c[d, k] = sums[d, k] = 0.0
                for j in range(q):
                    c[d, k] += z[first + k, j] * loading[i, j, d]
        # An identity matrix behind the last node turns with the axes, and so records the turn.
        for d in range(q):
            for j in range(q):
                c[d, size + j] = 1.0 if d == j else 0.0

        peak = find_mode(a, c, size, mode, u, h, per_axis)
        if not peak > -1e9:  # nobody survives, and round-off would swamp the grid
            log_chance[i] = peak
            continue
        turn_axes(c, size, mode, h, moving)
        step = trapezoid_step(c, size, h, depth)
        lines = 1
        for d in range(1, q):
            shared = product(c, 0, d, h, size) ** 2 / (1 + product(c, 0, 0, h, size))
            scale[d] = 1 / sqrt(1 + product(c, d, d, h, size) - shared)
            count[d] = hermite_count(c, d, scale[d], size, moving, line, depth)
            lines *= int(count[d])
        for k in range(size):
            growth[k] = exp(step * c[0, k])

        total = 0.0
        for index in range(lines):
            u[0], rest, log_weight = mode[0], index, -peak
            for d in range(1, q):
                n = int(count[d])
                u[d] = mode[d] + scale[d] * nodes[n, rest % n]
                log_weight += log_weights[n, rest % n]
                rest //= n
                log_weight -= u[d] ** 2 / 2
            log_integrand(a, c, size, u, h)
            total += _walk(u[0], step, log_weight, depth, size, h, growth, moving, line, sums)
            for k in range(size):
                hazard[first + k] += line[k]
                for d in range(1, q):
                    sums[d, k] += line[k] * u[d]

        volume = step / sqrt(2 * pi)
        for d in range(1, q):
            volume *= scale[d]
        # The sum overflows only if hazards too large for a float have hidden the mode.
        log_chance[i] = peak + log(total * volume) if total < inf else peak
        for k in range(size):
            hazard[first + k] /= total
            for j in range(q):
                mean = 0.0
                for d in range(q):
                    mean += c[d, size + j] * sums[d, k] / total
                for d in range(q):
                    moment[i, d, j] += z[first + k, d] * mean
