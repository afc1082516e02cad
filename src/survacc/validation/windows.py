"""The windows whose risks a learner must predict."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from survacc.data import checks
from survacc.data.cohort import Cohort
from survacc.data.selection import Field
from survacc.data.timing import Timing
from survacc.numerics.arrays import Floats


@dataclass(frozen=True)
class Windows:
    """Each landmark with each horizon, in that order. Without horizons, a score is wanted."""

    landmarks: Sequence[Floats | None]  # each has a time for every row of the frame
    horizons: Floats | None
    as_survival: bool  # 1 - risk is wanted, which keeps the digits of a risk near 1

    @classmethod
    def read(
        cls, timing: Timing, selected: pl.DataFrame, cohort: Cohort, as_survival: bool
    ) -> "Windows":
        landmarks: list[Floats | None] = [None]
        if timing.stacked is not None:
            landmarks = [_stacked(timing.stacked, selected, cohort)]
        elif timing.landmarks is not None:
            landmarks = [np.full(selected.height, time) for time in timing.landmarks.values]
        return cls(landmarks, None if timing.horizons is None else timing.lengths, as_survival)

    def __len__(self) -> int:
        return 1 if self.horizons is None else len(self.landmarks) * len(self.horizons)


def _stacked(field: Field, selected: pl.DataFrame, cohort: Cohort) -> Floats:
    if (series := field.read(selected)).dtype == pl.Float32:
        series = series.cast(pl.String).cast(pl.Float64)  # it means the decimal that it prints as
    counted = checks.read_times(series.gather(cohort.rows), field.label)
    if early := np.count_nonzero(cohort.time <= counted):
        remedy = "Keep only those still at risk at their landmark, as the verb `landmark` does."
        found = "a landmark that is not before the time"
        checks.refuse_rows(field.label, found, int(early), remedy)
    return checks.as_times(series, field.label)
