"""The checked, sorted rows that every estimator works on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from survacc import kernels
from survacc.arrays import Bools, Floats, Ints
from survacc.caching import cached
from survacc.inputs.entries import Entries


@dataclass(frozen=True)
class Cohort:
    """Rows of positive weight, sorted by group, stratum, time and status.

    All groups are held at once, so that thousands of them cost no more calls than one. A group
    may be empty. Times that differed by round-off are equal here.
    """

    rows: Ints  # each row's position in the user's frame
    group_bounds: Ints  # group g is rows group_bounds[g]:group_bounds[g + 1]
    bounds: Ints  # the same for strata, which are the groups unless `strata` divides them
    time: Floats
    status: Ints
    weight: Floats  # a read-only view of a single 1 when no weight was given
    entry: Entries | None
    subject: Ints | None  # numbered from 0 by group; a subset leaves gaps
    tolerance: float
    is_duration: bool
    is_subset: bool = False

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def n_groups(self) -> int:
        return len(self.group_bounds) - 1

    @property
    def is_start_stop(self) -> bool:
        return self.entry is not None and self.subject is not None

    @cached
    def has_clusters(self) -> bool:
        """Whether any subject has several rows."""
        return self.subject is not None and int(np.count_nonzero(self.has_subject)) < len(self)

    @property
    def is_weighted(self) -> bool:
        return self.weight.strides != (0,)

    @property
    def weight_or_count(self) -> np.ndarray:
        """`weight`, or without one a uint8 1 for each row."""
        return self.weight if self.is_weighted else unit_weights(len(self), np.uint8)

    @cached
    def places(self) -> Ints:
        """The reverse of `rows`, as far as those reach: -1 for a row that is not in the cohort."""
        return kernels.sums.examples(self.rows, self.rows.max(initial=-1) + 1, absent=-1)

    @cached
    def sizes(self) -> Ints:
        """Rows per group."""
        return self.group_bounds[1:] - self.group_bounds[:-1]

    @cached
    def last_times(self) -> Floats:
        """Per stratum, when follow-up ends; -inf in an empty one."""
        last, filled = np.full(len(self.bounds) - 1, -np.inf), self.bounds[1:] > self.bounds[:-1]
        last[filled] = self.time[self.bounds[1:][filled] - 1]
        return last

    @cached
    def counts(self) -> Ints:
        """What results report as `n`: rows per group, or subjects for start-stop rows."""
        if not self.is_start_stop:
            return self.sizes
        return sums_between(self.has_subject, self.subject_bounds).astype(np.int64)

    @cached
    def has_subject(self) -> Bools:
        """For each subject's number, whether any row has it."""
        assert self.subject is not None
        if not self.is_subset:
            return np.ones(self.subject_bounds[-1], np.bool_)
        return kernels.sums.is_among(self.subject, self.subject_bounds[-1])

    @cached
    def subject_bounds(self) -> Ints:
        """Group g's subjects have numbers from `subject_bounds[g]` up to the next bound."""
        assert self.subject is not None
        bounds = np.zeros(self.n_groups + 1, np.int64)
        filled = self.sizes > 0
        bounds[1:][filled] = np.maximum.reduceat(self.subject, self.group_bounds[:-1][filled]) + 1
        return np.maximum.accumulate(bounds)

    @cached
    def total_weight(self) -> Floats:
        return self.sum(self.weight) if self.is_weighted else self.sizes.astype(np.float64)

    @cached
    def inverse_censoring(self) -> Floats:
        """1 / G(t-) at each row's time, G being its stratum's reverse Kaplan-Meier curve."""
        assert self.entry is None
        inverse = np.empty(len(self))
        kernels.censoring.inverse_survival(
            self.bounds, self.time, self.status, self.weight, inverse
        )
        return inverse

    def add_censoring_influence(self, stops: Ints, exposure: Floats, influence: Floats) -> None:
        """Add what each row does to an estimate through G before `stops`.

        `exposure` is the estimate's derivative by log(1 / G), as each row reads it.
        """
        kernels.censoring.add_influence(
            self.bounds, stops, self.time, self.status, self.weight, exposure, influence
        )

    def sum(self, values: Floats | Bools) -> Floats:
        """Per group, the sum of a value per row."""
        return sums_between(values, self.group_bounds)

    def per_row(self, values: np.ndarray) -> np.ndarray:
        """A value per group, in a shape that broadcasts against a value per row."""
        return values if len(values) == 1 else np.repeat(values, self.sizes)

    def per_stratum(self, values: np.ndarray) -> np.ndarray:
        """A value per group, repeated for each of its strata."""
        if self.bounds is self.group_bounds:
            return values
        groups = np.searchsorted(self.group_bounds[1:-1], self.bounds[:-1], side="right")
        return values.take(groups)

    def pooled(self, values: np.ndarray) -> np.ndarray:
        """Per group, the sum of a value per stratum."""
        if self.bounds is self.group_bounds:
            return values
        groups = self.per_stratum(np.arange(self.n_groups))
        return np.bincount(groups, values, self.n_groups).astype(values.dtype)

    def std_error(self, influence: Floats) -> Floats:
        """Per group, the Euclidean norm of the subjects' influences."""
        if self.subject is None or not self.has_clusters:
            return np.sqrt(kernels.sums.squares(self.group_bounds, influence))
        totals = kernels.sums.by_subject(self.subject, influence, self.subject_bounds[-1])
        return np.sqrt(kernels.sums.squares(self.subject_bounds, totals))

    def covariance(self, influences: Sequence[Floats]) -> Floats:
        """Per group, the matrix of the sums over subjects of products of their influences."""
        bounds = self.group_bounds
        if self.subject is not None and self.has_clusters:
            bounds = self.subject_bounds
            influences = [kernels.sums.by_subject(self.subject, x, bounds[-1]) for x in influences]
        sums = [[sums_between(one * other, bounds) for other in influences] for one in influences]
        return np.moveaxis(np.array(sums), 2, 0)

    def weight_of(self, positions: Ints) -> Floats:
        return take_weight(self.weight, positions)

    def take(self, positions: Ints, weight: Floats | None = None) -> "Cohort":
        """The rows at some increasing positions, with new weights if given. Nothing is sorted."""
        group_bounds = np.searchsorted(positions, self.group_bounds)
        has_strata = self.bounds is not self.group_bounds
        return replace(
            self,
            rows=self.rows.take(positions),
            group_bounds=group_bounds,
            bounds=np.searchsorted(positions, self.bounds) if has_strata else group_bounds,
            time=self.time.take(positions),
            status=self.status.take(positions),
            weight=take_weight(self.weight, positions) if weight is None else weight,
            entry=None if self.entry is None else self.entry.take(positions),
            subject=None if self.subject is None else self.subject.take(positions),
            is_subset=True,
        )

    def at_landmark(self, landmark: Floats) -> "Cohort":
        """Those at risk just after each group's landmark, as rows that start together.

        A start-stop run becomes one row, with the outcome of its end and the frame position and
        weight of the row that spans the landmark.
        """
        edge = self.per_row(landmark * (1 + self.tolerance))
        spans: Bools = self.time > edge
        if self.entry is not None:
            spans &= self.entry.time <= edge * (1 + self.tolerance)
        spanning = np.flatnonzero(spans)
        together = replace(self, entry=None)
        if not (self.is_start_stop and self.has_clusters):
            return together if len(spanning) == len(self) else together.take(spanning)
        spanning_of = np.full(len(self), -1, np.int32)
        spanning_of[self._run_ends.take(spanning)] = spanning
        ends = np.flatnonzero(spanning_of >= 0)
        firsts = spanning_of.take(ends)
        runs = together.take(ends, take_weight(self.weight, firsts))
        return replace(runs, rows=self.rows.take(firsts))

    @cached
    def _run_ends(self) -> Ints:
        assert self.subject is not None
        latest, ends = np.empty(self.subject_bounds[-1], np.int32), np.empty(len(self), np.int32)
        kernels.start_stop.run_ends(self.status, self.subject, latest, ends)
        return ends


def unit_weights(n: int, dtype: type = np.float64) -> np.ndarray:
    """n ones that take no memory."""
    return np.ndarray((n,), dtype, dtype(1).tobytes(), strides=(0,))


def sums_between(values: np.ndarray, bounds: Ints) -> Floats:
    """The sum of `values[bounds[g]:bounds[g + 1]]` for each g. The last bound is the length."""
    if len(bounds) == 2:
        return np.add.reduce(values, dtype=np.float64, keepdims=True)
    sums = np.zeros(len(bounds) - 1)
    filled = bounds[1:] > bounds[:-1]
    sums[filled] = np.add.reduceat(values, bounds[:-1][filled], dtype=np.float64)
    return sums


def take_weight(weight: np.ndarray, positions: Ints) -> np.ndarray:
    if weight.strides == (0,):
        return unit_weights(len(positions), weight.dtype.type)
    return kernels.sums.take(weight, positions)
