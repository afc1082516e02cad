"""Delayed entry into a sorted cohort."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np

from survacc.numerics.arrays import Floats, Ints
from survacc.numerics.caching import cached
from survacc.numerics.searching import search
from survacc.numerics.sorting import group_of_rows, sort
from survacc.numerics.sums import tiled

Order: TypeAlias = tuple[Ints, Ints, Floats]


@dataclass(frozen=True)
class Entries:
    """Row i is at risk at t if `time[i] < t` and it has not ended.

    `time` is raised by the round-off tolerance, so that plain comparison is right. The entries are
    sorted on first use, for a window at a landmark never needs their order.
    """

    time: Floats
    _order: Order | Callable[[], Order]

    @classmethod
    def of(cls, time: Floats, exits: Floats, bounds: Ints) -> "Entries":
        return cls(time, partial(_sorted, time, exits, bounds))

    @property
    def rows(self) -> Ints:
        """Positions in the cohort, in the order in which they enter."""
        return self._known_order[0]

    @property
    def positions(self) -> Ints:
        """For each of those, the first position at whose time it is at risk."""
        return self._known_order[1]

    @property
    def ascending(self) -> Floats:
        """And the time at which it enters."""
        return self._known_order[2]

    def take(self, positions: Ints) -> "Entries":
        """The entries of the rows at some increasing positions. Nothing is sorted again."""
        is_kept = np.zeros(len(self.time), np.bool_)
        is_kept[positions] = True
        kept_before = is_kept.cumsum(dtype=np.int32) - is_kept
        entering = np.flatnonzero(is_kept.take(self.rows))
        rows, meets = (kept_before.take(each.take(entering)) for each in self._known_order[:2])
        return Entries(self.time.take(positions), (rows, meets, self.ascending.take(entering)))

    def repeated(self, repeats: int) -> "Entries":
        rows, positions = (tiled(each, repeats, len(self.time)) for each in self._known_order[:2])
        return Entries(tiled(self.time, repeats), (rows, positions, tiled(self.ascending, repeats)))

    @cached
    def _known_order(self) -> Order:
        return self._order() if callable(self._order) else self._order


# For kernels, which take empty arrays where all rows start together.
NO_ENTRIES = Entries(np.empty(0), (np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0)))


def _sorted(time: Floats, exits: Floats, bounds: Ints) -> Order:
    rows, ascending = sort(time, group_of_rows(bounds))
    return rows, search(bounds, exits, bounds, ascending, strict=True), ascending
