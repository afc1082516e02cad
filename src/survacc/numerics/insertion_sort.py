"""Finish a sort whose keys held only the leading bits of the values."""

import numpy as np

from survacc.numerics.arrays import Floats, Ints
from survacc.numerics.compiled import kernel, span

_MOVES_PER_ROW = 4
# Rows whose order vector instructions check at once.
_STRETCH = 128


@kernel
def mend(groups: Ints, order: Ints, ordered: Floats) -> bool:
    """Insertion-sort each group. False if that would take too long."""
    moves_left, one = _MOVES_PER_ROW * len(order), np.uint64(1)
    for first in range(1, len(order), _STRETCH):
        last, descents = min(first + _STRETCH, len(order)), 0
        for k in span(first, last):
            descents += ordered[k] < ordered[k - one]
        for i in range(first, last if descents else 0):
            if ordered[i] < ordered[i - 1]:
                row, value, j = order[i], ordered[i], i
                while j > 0 and value < ordered[j - 1]:
                    if len(groups) and groups[order[j - 1]] != groups[row]:
                        break
                    order[j], ordered[j] = order[j - 1], ordered[j - 1]
                    j -= 1
                order[j], ordered[j] = row, value
                moves_left -= i - j
                if moves_left < 0:
                    return False
    return True
