"""The note on a prediction that seems to point the wrong way."""

import numpy as np

from survacc.data.notes import Note
from survacc.data.window import Window
from survacc.numerics.arrays import Floats
from survacc.numerics.sums import extremes

REVERSED = (
    "worse than chance, so the prediction may point the wrong way: in `risk=` higher means sooner, "
    "and in `survival=` later"
)
_ERRORS = 3.0


def reversal(window: Window, share: Floats) -> list[Note]:
    """For a share of pairs ranked right, which a useless prediction leaves near one half."""
    if extremes(share)[0] >= 0.5:
        return []
    cohort = window.cohort
    cases = cohort.effective(window.is_case)
    others = cohort.effective(~(window.is_case | window.is_lost))
    others = others if window.has_end else cases
    return [Note(REVERSED, share < 0.5 - _ERRORS * np.sqrt((1 / cases + 1 / others) / 12))]
