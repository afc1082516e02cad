"""The checked, sorted rows that every metric works on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from survacc.data.censoring.kaplan_meier import inverse_survival
from survacc.data.entries import Entries
from survacc.data.start_stop import run_ends
from survacc.data.times import TimeAxis
from survacc.numerics.arrays import CENSORED, COMPETING, CONTINUED, Bools, Floats, Ints
from survacc.numerics.caching import cached
from survacc.numerics.sums import (
    examples,
    is_among,
    ones,
    products,
    sums_between,
    sums_by,
    take,
    tiled,
    tiled_bounds,
)
from survacc.numerics.threads import MAX_ROWS_AT_ONCE


@dataclass(eq=False)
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
    axis: TimeAxis
    entry: Entries | None = None
    subject: Ints | None = None  # numbered from 0 by group; a subset leaves gaps
    count: Floats | None = None  # identical subjects that a row stands for; `weight` includes it
    stratum: Ints | None = None  # for a metric that pools the strata, each row's, numbered from 0

    repeats = 1

    def __post_init__(self) -> None:
        self.n_groups = len(self.group_bounds) - 1
        self.has_strata = self.bounds is not self.group_bounds

    def __len__(self) -> int:
        return len(self.status)

    def __reduce__(self) -> tuple[Any, ...]:
        return Cohort, tuple(getattr(self, name) for name in _FIELDS)

    @property
    def once(self) -> "Cohort":
        """The cohort that this one repeats, or else itself."""
        return self

    @property
    def is_start_stop(self) -> bool:
        return self.once.entry is not None and self.once.subject is not None

    @property
    def is_weighted(self) -> bool:
        return self.once.weight.strides != (0,)

    @cached
    def has_clusters(self) -> bool:
        """Whether any subject has several rows."""
        once = self.once
        if once.subject is None:
            return False
        return once.count is not None or int(np.count_nonzero(once.has_subject)) < len(once)

    @property
    def is_clustered(self) -> Bools:
        """Per group, whether any `id` has more than one unbroken run of rows."""
        if self.subject is None:
            return np.zeros(self.n_groups, np.bool_)
        runs = self.sum(self.status != CONTINUED) if self.count is None else self.n
        return np.asarray(runs > self.n_subjects)

    @property
    def compact_weight(self) -> np.ndarray:
        """`weight`, or without one a uint8 1 for each row, which the tree counts faster."""
        return self.weight if self.is_weighted else ones(len(self), np.uint8)

    @cached
    def places(self) -> Ints:
        """The reverse of `rows`, as far as those reach: -1 for a row that is not in the cohort."""
        return examples(self.rows, self.rows.max(initial=-1) + 1, absent=-1)

    @cached
    def sizes(self) -> Ints:
        """Rows per group."""
        return self.group_bounds[1:] - self.group_bounds[:-1]

    @cached
    def starts_together(self) -> bool:
        """Whether each subject has one unbroken run of rows from time 0, with one weight."""
        if self.entry is None or self.subject is None:
            return self.entry is None
        weight = np.empty(self.subject_bounds[-1])
        weight[self.subject] = self.weight
        # Each continued row accounts for one row that starts after 0.
        n_continued = np.count_nonzero(self.status == CONTINUED)
        is_unbroken = np.count_nonzero(self.entry.time) == n_continued
        return bool(is_unbroken and (weight.take(self.subject) == self.weight).all())

    @property
    def is_filled(self) -> bool:
        """Whether every group has rows."""
        return len(self.status) > 0 if self.n_groups == 1 else bool(self.sizes.all())

    @property
    def has_competing(self) -> bool:
        return COMPETING in self.once.status.tobytes()

    @cached
    def n(self) -> Ints:
        """What results report: rows per group, or subjects for start-stop rows."""
        if not self.is_start_stop:
            return self.sizes if self.count is None else self.sum(self.count).astype(np.int64)
        return self.n_subjects

    @property
    def n_subjects(self) -> Ints:
        """Per group, the distinct values of `id`."""
        return sums_between(self.has_subject, self.subject_bounds).astype(np.int64)

    @cached
    def last_times(self) -> Floats:
        """Per stratum, the last time; -inf in an empty one."""
        if self.is_filled and not self.has_strata:
            return self.time[self.bounds[1:] - 1]
        last, filled = np.full(len(self.bounds) - 1, -np.inf), self.bounds[1:] > self.bounds[:-1]
        last[filled] = self.time[self.bounds[1:][filled] - 1]
        return last

    @cached
    def known_until(self) -> Floats:
        """Per group, when follow-up ends: never, if survival has fallen to 0 by then."""
        until = self.last_times.copy()
        if len(self):
            until[(self.status[self.bounds[1:] - 1] < CENSORED) & (until > -np.inf)] = np.inf
        if not self.has_strata:
            return until
        # A stratum that has died out says nothing on how long the others were followed.
        latest = np.full((2, self.n_groups), -np.inf)
        is_open, groups = until < np.inf, self.per_stratum(np.arange(self.n_groups))
        np.maximum.at(latest, (is_open.astype(np.intp), groups), self.last_times)
        return np.where((latest[1] > -np.inf) | (self.sizes == 0), latest.max(axis=0), np.inf)

    @cached
    def has_subject(self) -> Bools:
        """For each subject's number, whether any row has it."""
        assert self.subject is not None
        return is_among(self.subject, self.subject_bounds[-1])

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
        inverse = np.empty(len(self))
        inverse_survival(self.bounds, self.time, self.status, self.weight, inverse)
        return inverse

    def make_room(self, cached_array: str) -> None:
        """Let go of an array that can be found again, if the cohort is large."""
        if len(self) > MAX_ROWS_AT_ONCE:
            vars(self).pop(cached_array, None)

    def sum(self, values: Floats | Bools) -> Floats:
        """Per group, the sum of a value per row."""
        return sums_between(values, self.group_bounds)

    def group_of(self, positions: Ints) -> Ints:
        """The group of the row at each position."""
        return self.group_bounds.searchsorted(positions, side="right") - 1

    def tie_starts(self) -> Bools:
        """Whether each row is its stratum's first of that time and status, and then one True."""
        is_first = np.ones(len(self) + 1, np.bool_)
        is_first[1:-1] = (np.diff(self.time) != 0) | (np.diff(self.status) != 0)
        is_first[self.bounds] = True
        return is_first

    def per_row(self, values: np.ndarray) -> np.ndarray:
        """A value per group, in a shape that broadcasts against a value per row."""
        return values if len(values) == 1 else values.repeat(self.sizes)

    def per_stratum(self, values: np.ndarray) -> np.ndarray:
        """A value per group, repeated for each of its strata."""
        if not self.has_strata:
            return values
        return values.take(self.group_bounds[1:-1].searchsorted(self.bounds[:-1], side="right"))

    def pooled(self, values: np.ndarray) -> np.ndarray:
        """Per group, the sum of a value per stratum."""
        if not self.has_strata:
            return values
        groups = self.per_stratum(np.arange(self.n_groups))
        return np.bincount(groups, values, self.n_groups).astype(values.dtype)

    def effective(self, is_chosen: Bools | bool = True) -> Floats:
        """Per group, Kish's effective number of the chosen subjects, or of their clusters."""
        if not (self.is_weighted or self.has_clusters):
            return self.total_weight if isinstance(is_chosen, bool) else self.sum(is_chosen)
        weight = self.weight * (is_chosen & (self.status != CONTINUED))
        return np.fmax(np.square(self.sum(weight) / self.std_error(weight)), 0)

    def std_error(self, influence: Floats) -> Floats:
        """Per group, the Euclidean norm of the subjects' influences."""
        bounds, totals = self._by_subject(influence)
        return np.sqrt(products(bounds, totals, totals))

    def covariance(self, influences: Sequence[Floats]) -> Floats:
        """Per group, the matrix of the sums over subjects of products of their influences."""
        totals = [self._by_subject(influence) for influence in influences]
        sums = [[products(bounds, one, other) for _, other in totals] for bounds, one in totals]
        return np.moveaxis(np.array(sums), 2, 0)

    def _by_subject(self, influence: Floats) -> tuple[Ints, Floats]:
        if not self.has_clusters:
            # Each of a row's c subjects has a c-th of its influence.
            return self.group_bounds, influence if self.count is None else influence / self._roots
        assert self.subject is not None
        return self.subject_bounds, sums_by(self.subject, influence, self.subject_bounds[-1])

    @cached
    def _roots(self) -> Floats:
        assert self.count is not None
        return np.sqrt(self.count)

    def changed(self, **fields: Any) -> "Cohort":
        """A copy with other values for some fields, and nothing cached."""
        return Cohort(
            *(fields[name] if name in fields else getattr(self, name) for name in _FIELDS)
        )

    def repeated(self, repeats: int) -> "Cohort":
        """All groups, several times over and end to end: once for each of several windows."""
        return self if repeats == 1 else _Repeated(self, repeats)

    def take(self, positions: Ints, weight: Floats | None = None) -> "Cohort":
        """The rows at some increasing positions, with new weights if given. Nothing is sorted."""
        group_bounds = positions.searchsorted(self.group_bounds)
        bounds = positions.searchsorted(self.bounds) if self.has_strata else group_bounds
        return self.rearranged(positions, group_bounds, bounds, weight)

    def group(self, g: int) -> "Cohort":
        """One group by itself."""
        if self.n_groups == 1:
            return self
        start, stop = self.group_bounds[g : g + 2]
        whole = bounds = np.array([0, stop - start])
        if self.has_strata and start < stop:
            bounds = np.unique(self.bounds.clip(start, stop)) - start
        return self.rearranged(np.arange(start, stop), whole, bounds)

    def rearranged(
        self, positions: Ints, group_bounds: Ints, bounds: Ints, weight: Floats | None = None
    ) -> "Cohort":
        """The rows at some positions, which these bounds delimit."""
        return Cohort(
            self.rows.take(positions),
            group_bounds,
            bounds,
            self.time.take(positions),
            self.status.take(positions),
            take(self.weight, positions) if weight is None else weight,
            self.axis,
            None if self.entry is None else self.entry.take(positions),
            None if self.subject is None else self.subject.take(positions),
            None if self.count is None else self.count.take(positions),
            None if self.stratum is None else self.stratum.take(positions),
        )

    def at_landmark(self, landmark: Floats) -> "Cohort":
        """Those at risk just after each group's landmark, as rows that start together.

        A start-stop run becomes one row, with the outcome of its end and the frame position and
        weight of the row that spans the landmark.
        """
        edge = self.per_row(landmark * (1 + self.axis.tolerance))
        spans: Bools = self.time > edge
        if self.entry is not None:
            spans &= self.entry.time <= edge * (1 + self.axis.tolerance)
        spanning = np.flatnonzero(spans)
        together = self.changed(entry=None)
        if not (self.is_start_stop and self.has_clusters):
            return together if len(spanning) == len(self) else together.take(spanning)
        spanning_of = np.full(len(self), -1, np.int32)
        spanning_of[self.run_ends.take(spanning)] = spanning
        ends = np.flatnonzero(spanning_of >= 0)
        firsts = spanning_of.take(ends)
        return together.take(ends, take(self.weight, firsts)).changed(rows=self.rows.take(firsts))

    @cached
    def run_ends(self) -> Ints:
        """For each start-stop row, the row at which its unbroken run has an event or ends."""
        assert self.subject is not None
        latest, ends = np.empty(self.subject_bounds[-1], np.int32), np.empty(len(self), np.int32)
        run_ends(self.status, self.subject, latest, ends)
        return ends


_FIELDS = tuple(Cohort.__dataclass_fields__)


class _Repeated(Cohort):
    """Each array is copied when it is first read, as most metrics read few of them."""

    def __init__(self, once: Cohort, repeats: int) -> None:
        self._once, self.repeats, self.axis = once, repeats, once.axis
        self.n_groups, self.has_strata = once.n_groups * repeats, once.has_strata
        self.bounds = self.group_bounds = tiled_bounds(once.group_bounds, repeats)
        if once.has_strata:
            self.bounds = tiled_bounds(once.bounds, repeats)

    def __len__(self) -> int:
        return len(self._once.status) * self.repeats

    def __reduce__(self) -> tuple[Any, ...]:
        return _Repeated, (self._once, self.repeats)

    @property
    def once(self) -> Cohort:
        return self._once

    @staticmethod
    def _copies(name: str) -> Any:
        def copies(self: Cohort) -> np.ndarray | None:
            values = getattr(self.once, name)
            return None if values is None else tiled(values, self.repeats)

        return cached(copies)

    rows, time, status, weight = map(_copies, ("rows", "time", "status", "weight"))
    n, known_until, total_weight = map(_copies, ("n", "known_until", "total_weight"))
    inverse_censoring, count, stratum = map(_copies, ("inverse_censoring", "count", "stratum"))

    def _subjects(self) -> Ints | None:
        once = self._once
        if once.subject is None:
            return None
        return tiled(once.subject, self.repeats, step=int(once.subject_bounds[-1]))

    def _entries(self) -> Entries | None:
        return self._once.entry and self._once.entry.repeated(self.repeats)

    subject, entry = cached(_subjects), cached(_entries)
