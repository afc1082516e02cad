"""The columns that describe follow-up, and how they become a cohort."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from survacc.data import checks
from survacc.data.cohort import Cohort
from survacc.data.columns import Column, Columns
from survacc.data.entries import Entries
from survacc.data.groups import ONE_GROUP, Groups
from survacc.data.selection import Field, Selection, blank_rows
from survacc.data.start_stop import mark_continued
from survacc.data.ties import settle_ties
from survacc.data.times import TimeAxis
from survacc.errors import InputError
from survacc.numerics.arrays import Floats, Ints
from survacc.numerics.sorting import sort
from survacc.numerics.sums import ones, take
from survacc.numerics.threads import in_parallel

ID_HAS_NO_EFFECT = (
    "Here `id` only joins a subject's start-stop rows, as there is no standard error. Pass "
    "`entry=` as well, or leave `id` out."
)


@dataclass(eq=False)
class Outcome:
    """The selected follow-up columns. `read` checks and sorts them."""

    time: Field
    event: Field
    cause: int | str | None
    entry: Field | None
    id: Field | None
    weight: Field | None
    strata: Sequence[Field]
    count: Field | None = None
    numbers_ids_in_order: bool = False  # which only a resample depends on
    may_have_blanks: bool = True  # unless the driver has taken them out

    @classmethod
    def select(
        cls,
        selection: Selection,
        time: Column,
        event: Column,
        cause: int | str | None = None,
        entry: Column | None = None,
        id: Column | None = None,
        weight: Column | None = None,
        strata: Columns | None = None,
        count: Column | None = None,
    ) -> "Outcome":
        checks.check_cause(cause)
        if count is not None and entry is not None and id is not None:
            raise InputError(
                "With `entry` and `id`, the rows are periods of one subject, which `count` would "
                "repeat. Tally one row per subject and leave `id` out, or leave `count` out."
            )
        return cls(
            selection.add(time, "time"),
            selection.add(event, "event"),
            cause,
            selection.add_optional(entry, "entry"),
            selection.add_optional(id, "id"),
            selection.add_optional(weight, "weight"),
            selection.add_all(strata, "strata"),
            selection.add_optional(count, "count"),
        )

    def check_id_joins_rows(self) -> None:
        """Where there is no standard error, refuse an `id` that could have no effect."""
        if self.id is not None and self.entry is None:
            raise InputError(ID_HAS_NO_EFFECT)

    def axis(self, frame: pl.DataFrame) -> TimeAxis:
        dtype = (time := self.time.read(frame)).dtype
        if not dtype.is_numeric() and dtype not in (pl.Duration, pl.Null):
            checks.as_times(time, self.time.label)
        axis = TimeAxis.of(dtype)
        if self.entry is not None:
            dtype = self.entry.read(frame).dtype
            axis = axis.meeting_column(dtype, self.entry.label, self.time.label)
        return axis

    def counted_rows(
        self, frame: pl.DataFrame, groups: Groups
    ) -> tuple[Ints | None, Floats | None, Floats | None]:
        """The rows that count (None for all), their weights, and how many subjects each holds."""
        is_blank = blank_rows(frame, self.time) if self.may_have_blanks else None
        kept = None if is_blank is None else np.flatnonzero(~is_blank).astype(np.int32)
        weight = count = None
        if self.count is not None:
            given = _KeptRows(frame, kept).read(self.count)
            weight = count = checks.read_counts(given, self.count.label)
        if self.weight is not None:
            given, codes = _KeptRows(frame, kept).read(self.weight), groups.take(kept).codes
            weight = checks.read_weights(given, self.weight.label, codes)
            weight = weight if count is None else weight * count
        if weight is None or weight.all():
            return kept, weight, count
        positive = np.flatnonzero(weight > 0).astype(np.int32)
        kept = positive if kept is None else kept.take(positive)
        return kept, weight.take(positive), None if count is None else count.take(positive)

    def read(
        self, frame: pl.DataFrame, groups: Groups = ONE_GROUP, wider: TimeAxis | None = None
    ) -> Cohort:
        """The cohort in a frame of selected columns. Rows that do not count are not checked.

        `wider` is the axis on which the cohort will meet other times.
        """
        kept, weight, count = self.counted_rows(frame, groups)
        rows, groups = _KeptRows(frame, kept), groups.take(kept)
        time = checks.read_times(series := rows.read(self.time), self.time.label)
        axis = TimeAxis.of(series.dtype) if self.entry is None else self.axis(frame)
        status = checks.read_status(rows.read(self.event), self.event.label, self.cause)
        n, strata = len(time), groups
        bounds = group_bounds = groups.bounds(n)
        if self.strata:
            strata = groups.split(Groups.of([rows.keys(field) for field in self.strata]))
            bounds = strata.bounds(n)
        order, ordered = sort(time, strata.codes, status)
        status = take(status, order)
        settle_ties(bounds, axis.tolerance, ordered, status, order, np.empty_like(order))
        positions = order if kept is None else take(kept, order)
        weight = ones(n) if weight is None else take(weight, order)
        cohort = Cohort(positions, group_bounds, bounds, ordered, status, weight, axis)
        cohort.count = None if count is None else take(count, order)
        if self.entry is not None or self.id is not None:
            cohort.subject, cohort.entry = in_parallel(
                partial(self._subjects, rows, groups, order),
                partial(self._entries, rows, time, order, cohort),
                rows=n if self.entry and self.id else 0,
            )
        if cohort.is_start_stop and cohort.has_clusters:
            self._join_rows(frame, cohort)
        cohort.axis = wider or axis
        return cohort

    @property
    def ahead_of_landmarks(self) -> "Outcome":
        """What to `read`, if `at_landmark` is to follow."""
        return replace(self, strata=()) if self._may_change_strata else self

    def at_landmark(
        self, frame: pl.DataFrame, groups: Groups, cohort: Cohort, landmark: Floats
    ) -> Cohort:
        """Those at risk after each group's landmark, in the stratum that they had then."""
        cohort = cohort.at_landmark(landmark)
        return self._stratified(frame, groups, cohort) if self._may_change_strata else cohort

    @property
    def _may_change_strata(self) -> bool:
        return bool(self.strata and self.entry and self.id)

    def strata_of(self, frame: pl.DataFrame, cohort: Cohort) -> Groups:
        """The stratum of each of the cohort's rows, whatever its group."""
        return Groups.of([_KeptRows(frame, cohort.rows).keys(field) for field in self.strata])

    def _stratified(self, frame: pl.DataFrame, groups: Groups, cohort: Cohort) -> Cohort:
        strata = groups.take(cohort.rows).split(self.strata_of(frame, cohort))
        assert strata.codes is not None
        order = np.argsort(strata.codes, kind="stable")
        return cohort.rearranged(order, cohort.group_bounds, strata.bounds(len(cohort)))

    def _subjects(self, rows: "_KeptRows", groups: Groups, order: Ints) -> Ints | None:
        if self.id is None:
            return None
        ids = Groups.of([rows.keys(self.id)], in_order=self.numbers_ids_in_order)
        return groups.split(ids).take(order).codes

    def _entries(
        self, rows: "_KeptRows", time: Floats, order: Ints, cohort: Cohort
    ) -> Entries | None:
        if self.entry is None:
            return None
        series, label, tolerance = rows.read(self.entry), self.entry.label, cohort.axis.tolerance
        given = checks.read_times(series, label)
        # Settling ties may lower a time by the tolerance, and it must still follow its entry.
        entry = given * (1 + tolerance) ** 2
        if late := np.count_nonzero(entry >= time):
            found = f"an entry that is not before {self.time.name!r}"
            remedy = "Such a row is never at risk: correct it, or filter it out."
            checks.refuse_rows(label, found, int(late), remedy)
        take(given, order, out=entry)
        entry *= 1 + tolerance
        return Entries.of(entry, cohort.time, cohort.bounds)

    def _join_rows(self, frame: pl.DataFrame, cohort: Cohort) -> None:
        """Mark the start-stop rows that the subject's next row continues."""
        assert self.id is not None
        assert cohort.entry is not None
        assert cohort.subject is not None
        next_entry = np.full(cohort.subject_bounds[-1], np.inf)
        rows = cohort.entry.time, cohort.time, cohort.subject
        overlaps, example = mark_continued(
            cohort.bounds, cohort.axis.tolerance, *rows, next_entry, cohort.status
        )
        if overlaps:
            whose = self.id.read(frame)[int(cohort.rows[example])]
            found = f"overlapping periods (as for {whose!r})"
            remedy = "Start each of a subject's rows at or after the end of the one before."
            checks.refuse_rows(self.id.label, found, overlaps, remedy)


@dataclass(eq=False, slots=True)
class _KeptRows:
    """The frame's rows that count. None stands for all."""

    frame: pl.DataFrame
    kept: Ints | None

    def read(self, field: Field) -> pl.Series:
        series = self.frame.get_column(field.key)
        return series if self.kept is None else series.gather(self.kept)

    def keys(self, field: Field) -> pl.Series:
        checks.check_no_nulls(keys := self.read(field), field.label)
        return keys
