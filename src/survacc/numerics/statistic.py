"""Estimates that carry their influence through arithmetic."""

from dataclasses import dataclass

import numpy as np

from survacc.numerics.arrays import Floats, Ints

# numpy takes longer to convert a Python number than to work on a few values.
_ZERO, _ONE = np.array(0.0), np.array(1.0)


@dataclass(eq=False, slots=True)
class Statistic:
    """A value per group and, if wanted, each row's weight times the value's derivative by it.

    The operators apply the chain rule, so a ratio or a sum of statistics needs no algebra of its
    own for a standard error.
    """

    value: Floats
    influence: Floats | None = None
    sizes: Ints | None = None  # rows per group

    def __add__(self, other: "Statistic") -> "Statistic":
        return self._joined(other, self.value + other.value, 1.0, 1.0)

    def __sub__(self, other: "Statistic") -> "Statistic":
        return self._joined(other, self.value - other.value, 1.0, -1.0)

    def __mul__(self, other: "Statistic") -> "Statistic":
        return self._joined(other, self.value * other.value, other.value, self.value)

    def __truediv__(self, other: "Statistic") -> "Statistic":
        ratio = self.value / other.value
        return self._joined(other, ratio, 1 / other.value, -ratio / other.value)

    __array_ufunc__ = None  # so that an array times a statistic comes here

    def __rmul__(self, factor: Floats | float) -> "Statistic":
        return self.mapped(factor * self.value, factor)

    def __rsub__(self, number: float) -> "Statistic":
        return self.mapped(number - self.value, -1.0)

    def share(self) -> "Statistic":
        """Without the round-off that takes a share outside [0, 1]."""
        return Statistic(
            np.minimum(np.maximum(self.value, _ZERO), _ONE), self.influence, self.sizes
        )

    def where(self, is_kept: np.ndarray, other: "Statistic") -> "Statistic":
        """This statistic in some groups, and the other in the rest."""
        value = np.where(is_kept, self.value, other.value)
        if self.influence is None or other.influence is None or self.sizes is None:
            return Statistic(value)
        influence = np.where(is_kept.repeat(self.sizes), self.influence, other.influence)
        return Statistic(value, influence, self.sizes)

    def summed(self, repeats: int) -> "Statistic":
        """The sum over the repeats of a repeated cohort."""
        if repeats == 1:
            return self
        value = self.value.reshape(repeats, -1).sum(axis=0)
        if self.influence is None or self.sizes is None:
            return Statistic(value)
        influence = self.influence.reshape(repeats, -1).sum(axis=0)
        return Statistic(value, influence, self.sizes[: len(value)])

    def mapped(self, value: Floats, slope: Floats | float) -> "Statistic":
        """A function of this statistic, from the function's value and slope."""
        return Statistic(value, self._scaled(slope), self.sizes)

    def _joined(
        self, other: "Statistic", value: Floats, slope: Floats | float, other_slope: Floats | float
    ) -> "Statistic":
        influence, added = self._scaled(slope), other._scaled(other_slope)
        if influence is None or added is None:
            return Statistic(value)
        influence += added
        return Statistic(value, influence, self.sizes)

    def _scaled(self, slope: Floats | float) -> Floats | None:
        if self.influence is None:
            return None
        if isinstance(slope, np.ndarray) and len(slope) > 1:
            assert self.sizes is not None
            slope = np.repeat(slope, self.sizes)
        return self.influence * slope
