"""What a result's `note` column says."""

from typing import Any, NamedTuple

import numpy as np

from survacc.numerics.arrays import Ints, any_of


class Note(NamedTuple):
    """A text, or one for each point, and the points to which it applies."""

    text: str | np.ndarray
    where: Any = True  # a Boolean, or one for each point

    @property
    def applies(self) -> bool:
        return self.where if isinstance(self.where, bool) else any_of(self.where)

    def take(self, points: Ints | None) -> "Note":
        """The note at some of its points. A text or mask of length 1 applies to every point."""
        if points is None:
            return self
        return Note(*(x[points] if type(x) is np.ndarray and x.size > 1 else x for x in self))
