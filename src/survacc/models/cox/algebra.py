"""The linear algebra of a Cox fit.

BLAS would start threads of its own, and its last bits depend on how many: a fold fitted on a worker
would differ from the same fold fitted here.
"""

import numpy as np

from survacc.numerics.arrays import Floats
from survacc.numerics.compiled import kernel, vector_sum

# Rows at a time, so that a block of each column stays in the cache.
_BLOCK = 512


@vector_sum
def _dot(a: Floats, b: Floats, c: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i] * c[i]
    return total


@kernel
def combine(x: Floats, coefficients: Floats, out: Floats) -> None:
    """out[i] = sum over j of coefficients[j] x[j, i]."""
    for start in range(0, len(out), _BLOCK):
        block = out[start : start + _BLOCK]
        for i in range(len(block)):
            block[i] = 0.0
        for j in range(len(x)):
            values, coefficient = x[j, start : start + _BLOCK], coefficients[j]
            for i in range(len(block)):
                block[i] += coefficient * values[i]


@kernel
def moments(x: Floats, weight: Floats, begin: int, end: int, first: Floats, second: Floats) -> None:
    """Over rows begin to end, add Σ w x[j] to first[j] and Σ w x[j] x[k] to second[j, k]."""
    ones = np.ones(_BLOCK)
    for start in range(begin, end, _BLOCK):
        stop = min(start + _BLOCK, end)
        block = weight[start:stop]
        for j in range(len(x)):
            values = x[j, start:stop]
            first[j] += _dot(block, values, ones)
            for k in range(j + 1):
                second[j, k] += _dot(block, values, x[k, start:stop])
    for j in range(len(x)):
        for k in range(j):
            second[k, j] = second[j, k]


@kernel
def cholesky(matrix: Floats, floor: Floats) -> int:
    """Overwrite the upper triangle with U, where UᵀU = matrix.

    Gives the first row whose squared pivot is not above its floor, and stops there; else -1.
    """
    for j in range(len(matrix)):
        if not matrix[j, j] > floor[j]:
            return j
        row, pivot = matrix[j, j:], np.sqrt(matrix[j, j])
        for k in range(len(row)):
            row[k] /= pivot
        for below in range(1, len(row)):
            target, source, factor = matrix[j + below, j + below :], row[below:], row[below]
            for k in range(len(target)):
                target[k] -= factor * source[k]
    return -1


@kernel
def solve(upper: Floats, sides: Floats) -> None:
    """Overwrite each row b of `sides` with the x for which UᵀU x = b."""
    ones = np.ones(len(upper))
    for side in range(len(sides)):
        b = sides[side]
        for j in range(len(b)):
            b[j] /= upper[j, j]
            rest, row, factor = b[j + 1 :], upper[j, j + 1 :], b[j]
            for k in range(len(rest)):
                rest[k] -= factor * row[k]
        for j in range(len(b) - 1, -1, -1):
            b[j] = (b[j] - _dot(b[j + 1 :], upper[j, j + 1 :], ones)) / upper[j, j]
