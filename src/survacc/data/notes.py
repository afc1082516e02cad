"""What a result's `note` column says."""

from typing import Any, NamedTuple

import numpy as np

from survacc.numerics.arrays import Ints


class Note(NamedTuple):
    """A text, or one for each point, and the points to which it applies."""

    text: str | np.ndarray
    where: Any = True  # a Boolean, or one for each point

    @property
    def applies(self) -> bool:
        return self.where if isinstance(self.where, bool) else bool(np.count_nonzero(self.where))

    def take(self, points: Ints | None) -> "Note":
        """A note on groups, for the points that belong to these groups."""
        if points is None:
            return self
        return Note(*(x[points] if isinstance(x, np.ndarray) else x for x in self))
