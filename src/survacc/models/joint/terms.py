"""The model's formulas and spline, which turn subjects into the arrays of the likelihood."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from survacc.errors import InputError
from survacc.models.formulas.design import Design
from survacc.models.joint.baseline import Baseline
from survacc.models.joint.likelihood import Block, Markers, Nodes
from survacc.numerics.arrays import Bools, Floats, Ints
from survacc.numerics.threads import slices

_BLOCK_SIZE = 2048


@dataclass(frozen=True)
class Subjects:
    """Checked data. Subject i was measured in the rows from `offsets[i]` to `offsets[i + 1]`."""

    covariates: pl.DataFrame  # one row per subject, with 0 in the visit column
    time: Floats
    event: Bools
    offsets: Ints
    visit: Floats
    marker: Floats

    def blocks(self) -> list["Subjects"]:
        """The subjects in order, in parts of about equal size."""
        parts = slices(len(self.time), -(-len(self.time) // _BLOCK_SIZE))
        return [self.take(np.arange(part.start, part.stop)) for part in parts]

    def take(self, subjects: Ints) -> "Subjects":
        starts, counts = self.offsets[subjects], self.offsets[subjects + 1] - self.offsets[subjects]
        offsets = np.append(0, counts.cumsum())
        visits = np.repeat(starts - offsets[:-1], counts) + np.arange(offsets[-1])
        own = self.covariates[subjects], self.time[subjects], self.event[subjects]
        return Subjects(*own, offsets, self.visit[visits], self.marker[visits])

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

    def follow_up(self, subjects: Subjects, until: Floats, splits: int) -> Nodes:
        """The nodes that integrate each subject's hazard from 0 to their time in `until`."""
        return self._nodes(subjects, *self.baseline.nodes(until, splits))

    def block(self, subjects: Subjects, splits: int) -> Block:
        times = subjects.time[subjects.event]
        offsets = np.append(0, subjects.event.cumsum())
        events = self._nodes(subjects, offsets, times, np.ones(len(times)))
        return Block(
            self.markers(subjects), self.follow_up(subjects, subjects.time, splits), events
        )

    def _nodes(self, subjects: Subjects, offsets: Ints, times: Floats, weights: Floats) -> Nodes:
        x, z = self._trajectory(subjects, np.diff(offsets), times)
        w = self.hazard.matrix(subjects.covariates)
        return Nodes(offsets, np.log(weights), x, z, self.baseline.basis(times), w)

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
