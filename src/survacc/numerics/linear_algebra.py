"""Matrix products over many rows, and the inverse of their result.

BLAS would start threads that compete with ours, and its last bits depend on their number. They can
only be limited for the whole process, which threads that fit at the same time would race to undo.
"""

import numpy as np

from survacc.numerics.arrays import Floats
from survacc.numerics.compiled import kernel, span, vector_sum
from survacc.numerics.threads import slices, thread_map

# Rows at a time, so that a block of each term stays in the cache.
_BLOCK = 512
# Threads share pieces of this many values, whatever the number of threads.
_PIECE = 1 << 18


def dot(matrix: Floats, vector: Floats) -> Floats:
    """Each matrix or row times its vector. Either may be shared by all."""
    return np.einsum("...ij,...j->...i" if matrix.ndim > 1 else "j,j", matrix, vector)  # type: ignore[no-any-return]


def cross_products(x: Floats, weight: Floats) -> Floats:
    """Σ w x xᵀ, for x of terms by rows."""

    def of_rows(rows: slice) -> Floats:
        sums = np.zeros((len(x), len(x)))
        _cross_products(x, weight, rows.start, rows.stop, sums)
        return sums

    first, *rest = thread_map(of_rows, slices(x.shape[1], x.size // _PIECE + 1), rows=x.size)
    return sum(rest, first)


@kernel
def invert(matrix: Floats, floor: Floats) -> int:
    """Invert a symmetric matrix in place, by sweeping out one row after another. Gives -1.

    It stops at the first row j whose pivot is not above its floor, and gives j. `matrix[:j, j]`
    then holds the slopes of that row's regression on those before it.
    """
    for j in range(len(matrix)):
        if not matrix[j, j] > floor[j]:
            return j
        pivot, matrix[j, j] = matrix[j, j], 1.0
        for k in range(len(matrix)):
            matrix[j, k] /= pivot
        for row in range(len(matrix)):
            if row != j:
                factor, matrix[row, j] = matrix[row, j], 0.0
                target, source = matrix[row], matrix[j]
                for k in range(len(matrix)):
                    target[k] -= factor * source[k]
    return -1


@kernel
def _cross_products(x: Floats, weight: Floats, start: int, stop: int, sums: Floats) -> None:
    for block in range(start, stop, _BLOCK):
        for j in range(0, len(x), 3):
            for k in range(0, j + 1, 3):
                tile = _tile(x, j, k, weight, block, min(block + _BLOCK, stop))
                for a in range(min(3, len(x) - j)):
                    for b in range(min(3, j + a + 1 - k)):
                        sums[j + a, k + b] += tile[3 * a + b]
                        sums[k + b, j + a] = sums[j + a, k + b]


@vector_sum
def _tile(x: Floats, j: int, k: int, weight: Floats, start: int, stop: int) -> tuple[float, ...]:
    """Three terms from j on against three from k on, which uses each value read three times."""
    last = len(x) - 1
    j1, j2, k1, k2 = min(j + 1, last), min(j + 2, last), min(k + 1, last), min(k + 2, last)
    s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = s8 = 0.0
    for i in span(start, stop):
        a, b, c = weight[i] * x[j, i], weight[i] * x[j1, i], weight[i] * x[j2, i]
        s0, s1, s2 = s0 + a * x[k, i], s1 + a * x[k1, i], s2 + a * x[k2, i]
        s3, s4, s5 = s3 + b * x[k, i], s4 + b * x[k1, i], s5 + b * x[k2, i]
        s6, s7, s8 = s6 + c * x[k, i], s7 + c * x[k1, i], s8 + c * x[k2, i]
    return s0, s1, s2, s3, s4, s5, s6, s7, s8
