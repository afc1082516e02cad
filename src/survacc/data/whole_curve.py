"""A predicted curve for the metrics that read it at any time, conditional on the landmark."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from survacc.data.cohort import Cohort
from survacc.data.curves import CurveValues
from survacc.numerics.arrays import Bools, Floats
from survacc.numerics.sums import has_nan, take

# A search without known steps narrows a time down to this many bits.
_BITS = 44


@dataclass(eq=False)
class WholeCurve:
    """Its values point the way that they were given. NaN means that the curve has ended."""

    source: CurveValues
    is_survival: bool
    any_scale: bool
    # By the frame's row: at a landmark, a value v becomes (v - offset) / scale.
    offset: Floats | None = None
    scale: Floats | None = None
    # Per group, the first case that some curve of the call does not reach.
    first_unreached: Floats | None = None

    def condition(self, cohort: Cohort, landmark: Floats) -> None:
        source, self.any_scale = self.source, False
        start = self._checked(source.at(cohort, landmark))
        free = source.event_free(cohort, landmark)
        if free is None:
            free = start if self.is_survival else 1 - start
        self.offset, self.scale = np.zeros((2, len(cohort.places)))
        # Where the curve has run out by the landmark, the event is predicted at once.
        self.offset[cohort.rows] = 0 if self.is_survival else np.where(free == 0, start - 1, start)
        self.scale[cohort.rows] = np.where(free == 0, 1, free)

    def at(self, cohort: Cohort, times: Floats) -> Floats:
        """Each row at its group's time."""
        return self._conditional(cohort, self._checked(self.source.at(cohort, times)))

    def to_rank(self, cohort: Cohort, times: Floats) -> Floats:
        """`at`, without the check that the values are probabilities."""
        return self._conditional(cohort, self.source.at(cohort, times))

    def at_own(self, cohort: Cohort, times: Floats) -> Floats:
        each = times.reshape(cohort.repeats, -1)
        values = np.concatenate([self.source.at_own(cohort.once, own) for own in each])
        return self._conditional(cohort, self._checked(values))

    def check_inputs(self, cohort: Cohort, values: Floats) -> None:
        """Refuse a null among these values of each row unless it is the curve's end."""
        if has_nan(values):
            self.source.checked(
                self.source.at(cohort, np.zeros(cohort.n_groups)), None, self.any_scale
            )

    def survival(self, values: Floats) -> Floats:
        return values if self.is_survival else 1 - values

    def bracket(
        self, cohort: Cohort, start: Floats, end: Floats, holds: Callable[[Floats], Bools]
    ) -> tuple[Floats, Floats]:
        """Per row, neighbouring times between which survival stops meeting a condition."""
        steps = self.source.steps
        nodes = None if steps is None else np.concatenate(([0.0], steps, [np.inf]))
        last = 2**_BITS if nodes is None else len(nodes) - 1

        def time_of(k: np.ndarray) -> Floats:
            time = start + (end - start) * (k / last) if nodes is None else nodes[k]
            return np.asarray(np.clip(time, start, end))

        low = np.zeros(len(cohort), np.int64)
        for bit in reversed(range((last - 1).bit_length())):
            probe = np.minimum(low + (1 << bit), last - 1)
            low = np.where(holds(self.survival(self.at_own(cohort, time_of(probe)))), probe, low)
        return time_of(low), time_of(low + 1)

    def _checked(self, values: Floats) -> Floats:
        if self.any_scale:
            return values
        if not has_nan(values):
            return self.source.checked(values)
        return self.source.checked(values, values == values) + 0 * values

    def _conditional(self, cohort: Cohort, values: Floats) -> Floats:
        if self.offset is None or self.scale is None:
            return values
        offset, scale = (take(x, cohort.once.rows) for x in (self.offset, self.scale))
        conditional: Floats = (values.reshape(cohort.repeats, -1) - offset) / scale
        return conditional.clip(0, 1).ravel()
