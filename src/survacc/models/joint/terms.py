"""The model's formulas and spline, which turn subjects into the arrays of the likelihood."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import polars as pl

from survacc.errors import InputError
from survacc.models.formulas.design import Design
from survacc.models.joint.baseline import Baseline
from survacc.models.joint.likelihood import Block, Events, Exposure, Markers
from survacc.numerics.arrays import Bools, Floats, Ints

_BLOCK_SIZE = 2048


@dataclass(frozen=True)
class Subjects:
    """Checked data. Subject i was measured in the rows from `offsets[i]` to `offsets[i + 1]`."""

    covariates: pl.DataFrame  # one row per subject, with 0 in the visit column
    time: Floats
    event: Floats
    offsets: Ints
    visit: Floats
    marker: Floats

    def blocks(self) -> Iterator["Subjects"]:
        """The subjects in order, in parts of about equal size."""
        count = -(-len(self.time) // _BLOCK_SIZE)
        for start, stop in pairwise(np.linspace(0, len(self.time), count + 1, dtype=int).tolist()):
            visits = slice(self.offsets[start], self.offsets[stop])
            yield Subjects(
                self.covariates[start:stop],
                self.time[start:stop],
                self.event[start:stop],
                self.offsets[start : stop + 1] - self.offsets[start],
                self.visit[visits],
                self.marker[visits],
            )

    def filter(self, keep: Bools) -> "Subjects":
        counts = np.diff(self.offsets)
        visits = np.repeat(keep, counts)
        return Subjects(
            self.covariates.filter(keep),
            self.time[keep],
            self.event[keep],
            np.append(0, counts[keep].cumsum()),
            self.visit[visits],
            self.marker[visits],
        )

    def seen_by(self, time: float) -> "Subjects":
        """Without the marker values of later visits."""
        seen = self.visit <= time
        offsets = np.append(0, seen.cumsum())[self.offsets]
        return replace(self, offsets=offsets, visit=self.visit[seen], marker=self.marker[seen])

    def rows(self, visit: str, counts: Ints, times: Floats) -> pl.DataFrame:
        """Each subject's covariates, `counts` times over, with `times` in the visit column."""
        repeated = self.covariates[np.repeat(np.arange(len(self.time)), counts)]
        return repeated.with_columns(pl.Series(visit, times))


@dataclass(frozen=True)
class Terms:
    """What the model has learnt of its terms from the training rows."""

    fixed: Design
    random: Design
    hazard: Design
    baseline: Baseline
    visit: str

    def markers(self, subjects: Subjects) -> Markers:
        x, z = self._trajectory(subjects, np.diff(subjects.offsets), subjects.visit)
        return Markers(subjects.offsets, subjects.marker, x, z)

    def exposure(self, subjects: Subjects, until: Floats, splits: int) -> Exposure:
        offsets, times, weights = self.baseline.nodes(until, splits)
        x, z = self._trajectory(subjects, np.diff(offsets), times)
        w = self.hazard.matrix(subjects.covariates)
        return Exposure(offsets, np.log(weights), x, z, self.baseline.basis(times), w)

    def block(self, subjects: Subjects, splits: int) -> Block:
        cases = subjects.event > 0
        times = subjects.time[cases]
        at_events = (
            *self._trajectory(subjects, cases.astype(np.int64), times),
            self.baseline.basis(times),
        )
        padded = [np.zeros((len(cases), values.shape[1])) for values in at_events]
        for everyone, values in zip(padded, at_events, strict=True):
            everyone[cases] = values
        exposure = self.exposure(subjects, subjects.time, splits)
        return Block(self.markers(subjects), exposure, Events(subjects.event, *padded))

    def _trajectory(self, subjects: Subjects, counts: Ints, times: Floats) -> tuple[Floats, Floats]:
        rows = subjects.rows(self.visit, counts, times)
        try:
            x, z = self.fixed.matrix(rows), self.random.matrix(rows)
        except InputError as error:
            raise InputError(
                f"{error} The marker's terms are needed for every subject, measured or not, and at "
                f"every value of {self.visit!r} from 0 to the end of follow-up."
            ) from None
        return np.ascontiguousarray(x), np.ascontiguousarray(z)
