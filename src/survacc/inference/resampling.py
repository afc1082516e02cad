"""A bootstrap resample, as the rows that were drawn and their new weights."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from survacc.data.cohort import Cohort
from survacc.numerics.arrays import Floats, Ints
from survacc.numerics.compiled import kernel, span
from survacc.numerics.sums import sums_between


class Units(NamedTuple):
    """What is drawn: subjects, or else rows."""

    of_row: Ints
    bounds: Ints  # of each group's units

    @classmethod
    def of(cls, cohort: Cohort, contents: Iterable[np.ndarray]) -> "Units":
        """Tied rows are numbered by their `contents`, so that row order changes no resample."""
        if cohort.subject is not None:
            is_present = cohort.has_subject
            counts = sums_between(is_present, cohort.subject_bounds).astype(np.int64)
            numbers = is_present.cumsum(dtype=np.int32) - 1
            return cls(numbers[cohort.subject], np.append(0, counts.cumsum()))
        order, is_new = np.arange(len(cohort), dtype=np.int32), cohort.tie_starts()
        keys = iter(contents)
        while len(tied := np.flatnonzero(~(is_new[:-1] & is_new[1:]))):
            if (key := next(keys, None)) is None:
                break
            values = key[order[tied]]
            if ((values[1:] != values[:-1]) & ~is_new[tied[1:]]).any():
                rearranged = np.lexsort((values, is_new[tied].cumsum()))
                order[tied], values = order[tied][rearranged], values[rearranged]
                is_new[tied[1:]] |= values[1:] != values[:-1]
        unit = np.empty_like(order)
        unit[order] = np.arange(len(order))
        return cls(unit, cohort.group_bounds)

    def draw(self, seed: Sequence[int], cohort: Cohort) -> tuple[Ints, Cohort]:
        """As many units from each group as it has: their positions, and their cohort."""
        if cohort.count is not None and cohort.subject is None:
            return self._draw_from_tally(seed, cohort, cohort.count)
        # Every group draws from the start of one stream, as it would if it were passed alone.
        uniforms = np.random.default_rng(seed).random(np.diff(self.bounds).max())
        kept, drawn = np.empty(len(cohort), np.int64), np.empty(len(cohort))
        # A byte per unit stays in the cache. The chance of 256 copies is below 1e-500.
        copies = np.zeros(self.bounds[-1], np.uint8)
        count = _draw(uniforms, self.bounds, self.of_row, cohort.weight, copies, kept, drawn)
        return kept[:count], cohort.take(kept[:count], drawn[:count])

    def _draw_from_tally(
        self, seed: Sequence[int], cohort: Cohort, count: Floats
    ) -> tuple[Ints, Cohort]:
        copies = np.empty(len(cohort))
        copies[self.of_row] = count
        for own in np.split(copies, self.bounds[1:-1]):
            if len(own):
                own[:] = np.random.default_rng(seed).multinomial(int(own.sum()), own / own.sum())
        kept = np.flatnonzero(copies := copies[self.of_row])
        resample = cohort.take(kept, (cohort.weight / count * copies)[kept])
        return kept, resample.changed(count=copies[kept])


@kernel
def _draw(
    uniforms: Floats,
    bounds: Ints,
    unit: Ints,
    weight: Floats,
    copies: Ints,
    kept: Ints,
    drawn: Floats,
) -> int:
    for g in range(len(bounds) - 1):
        size = bounds[g + 1] - bounds[g]
        for k in span(0, size):
            copies[np.uint64(bounds[g] + np.int64(uniforms[k] * size))] += 1
    count = np.uint64(0)
    for i in range(len(unit)):
        times = copies[np.uint32(unit[i])]
        kept[count], drawn[count] = i, weight[i] * times
        count += np.uint64(times > 0)
    return int(count)
