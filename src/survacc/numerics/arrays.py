"""Names for the numpy arrays that pass between verbs and kernels."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]

# A row's status. Of the rows that end at one time, cases leave the risk set first, then competing
# events, then the rest.
CASE = 0
COMPETING = 1
CENSORED = 2
CONTINUED = 3  # the subject's next start-stop row takes over

# Four factors that each lie between this and its inverse have a product that a float can hold.
MAX_SCALE = 1e75
# A float holds every whole number below this.
EXACT_FLOATS = 2**53

# For kernels, in place of an array that a call does without.
NO_FLOATS: Floats = np.empty(0)


def any_of(mask: Bools | np.bool_) -> bool:
    """`mask.any()`, which takes ten times as long to start."""
    return 1 in mask.tobytes()


def all_of(mask: Bools | np.bool_) -> bool:
    return 0 not in mask.tobytes()
