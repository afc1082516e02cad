"""The columns that describe follow-up, and how they become a cohort."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from survacc import kernels
from survacc.arrays import Floats, Ints
from survacc.errors import InputError
from survacc.inputs import checks
from survacc.inputs.cohort import Cohort, unit_weights
from survacc.inputs.columns import Column, Columns
from survacc.inputs.entries import Entries
from survacc.inputs.groups import Groups
from survacc.inputs.selection import Field, Selection
from survacc.inputs.times import round_off
from survacc.threads import side_by_side

_ONE_GROUP = Groups()


@dataclass(frozen=True)
class Outcome:
    """The selected follow-up columns. `read` checks and sorts them."""

    time: Field
    event: Field
    cause: int | None
    entry: Field | None
    id: Field | None
    weight: Field | None
    strata: Sequence[Field]
    numbers_ids_in_order: bool = False  # which only a resample depends on

    @classmethod
    def select(
        cls,
        selection: Selection,
        time: Column,
        event: Column,
        cause: int | None = None,
        entry: Column | None = None,
        id: Column | None = None,
        weight: Column | None = None,
        strata: Columns | None = None,
    ) -> "Outcome":
        checks.check_cause(cause)
        return cls(
            selection.add(time, "time"),
            selection.add(event, "event"),
            cause,
            selection.add_optional(entry, "entry"),
            selection.add_optional(id, "id"),
            selection.add_optional(weight, "weight"),
            selection.add_all(strata, "strata"),
        )

    def check_id_joins_rows(self) -> None:
        """Where there is no standard error, refuse an `id` that could have no effect."""
        if self.id is not None and self.entry is None:
            raise InputError(
                "Here `id` only joins a subject's start-stop rows, as there is no standard error. "
                "Pass `entry=` as well, or leave `id` out."
            )

    def read(self, frame: pl.DataFrame, groups: Groups = _ONE_GROUP) -> Cohort:
        """The cohort in a frame of selected columns. Rows of weight 0 are not even checked."""
        weight = kept = None
        if self.time.read(frame).has_nulls():
            is_blank = frame.select(pl.all_horizontal(pl.all().is_null())).to_series()
            kept = (~is_blank).arg_true().to_numpy().astype(np.int32)
            groups = groups.take(kept)
        if self.weight is not None:
            given = _KeptRows(frame, kept).read(self.weight)
            weight = checks.read_weights(given, self.weight.label, groups.codes)
            if not weight.all():
                positive = np.flatnonzero(weight > 0).astype(np.int32)
                kept = positive if kept is None else kept.take(positive)
                weight, groups = weight.take(positive), groups.take(positive)
        rows = _KeptRows(frame, kept)
        dtype = self.time.read(frame).dtype
        tolerance = round_off(dtype)
        if self.entry is not None:
            tolerance = max(tolerance, round_off(self.entry.read(frame).dtype))
        time = checks.read_times(rows.read(self.time), self.time.label)
        status = checks.read_status(rows.read(self.event), self.event.label, self.cause)
        strata = groups.split(Groups.of([rows.keys(field) for field in self.strata]))

        n, take = len(time), kernels.sums.take
        order, ordered = kernels.sorting.sort(time, strata.codes, status)
        group_bounds = groups.bounds(n)
        bounds = strata.bounds(n) if self.strata else group_bounds
        status, spare = take(status, order), np.empty_like(order)
        kernels.follow_up.settle_ties(bounds, tolerance, ordered, status, order, spare)
        cohort = Cohort(
            rows=order if kept is None else take(kept, order),
            group_bounds=group_bounds,
            bounds=bounds,
            time=ordered,
            status=status,
            weight=unit_weights(n) if weight is None else take(weight, order),
            entry=None,
            subject=None,
            tolerance=tolerance,
            is_duration=dtype == pl.Duration,
        )
        if self.entry is None and self.id is None:
            return cohort
        subject, entry = side_by_side(
            partial(self._subjects, rows, groups, order),
            partial(self._entries, rows, time, order, cohort),
            rows=n if self.entry and self.id else 0,
        )
        cohort = replace(cohort, entry=entry, subject=subject)
        if cohort.is_start_stop and cohort.has_clusters:
            self._join_rows(frame, cohort)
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

    def _stratified(self, frame: pl.DataFrame, groups: Groups, cohort: Cohort) -> Cohort:
        keys = [field.read(frame).gather(cohort.rows) for field in self.strata]
        for field, values in zip(self.strata, keys, strict=True):
            checks.check_no_nulls(values, field.label)
        strata = groups.take(cohort.rows).split(Groups.of(keys))
        assert strata.codes is not None
        order = np.argsort(strata.codes, kind="stable")
        return replace(
            cohort,
            rows=cohort.rows.take(order),
            bounds=strata.bounds(len(cohort)),
            time=cohort.time.take(order),
            status=cohort.status.take(order),
            weight=cohort.weight_of(order),
            subject=None if cohort.subject is None else cohort.subject.take(order),
        )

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
        series, label, tolerance = rows.read(self.entry), self.entry.label, cohort.tolerance
        checks.check_same_unit(label, series.dtype, self.time.label, cohort.is_duration)
        given = checks.read_times(series, label)
        # Settling ties may lower a time by the tolerance, and it must still follow its entry.
        entry = given * (1 + tolerance) ** 2
        if late := np.count_nonzero(entry >= time):
            found = f"an entry that is not before {self.time.name!r}"
            remedy = "Such a row is never at risk: correct it, or filter it out."
            checks.refuse_rows(label, found, int(late), remedy)
        kernels.sums.take(given, order, out=entry)
        entry *= 1 + tolerance
        return Entries.of(entry, cohort.time, cohort.bounds)

    def _join_rows(self, frame: pl.DataFrame, cohort: Cohort) -> None:
        """Mark the start-stop rows that the subject's next row continues."""
        assert self.id is not None
        assert cohort.entry is not None
        assert cohort.subject is not None
        next_entry = np.full(cohort.subject_bounds[-1], np.inf)
        rows = cohort.entry.time, cohort.time, cohort.subject
        overlaps, example = kernels.start_stop.mark_continued(
            cohort.bounds, cohort.tolerance, *rows, next_entry, cohort.status
        )
        if overlaps:
            whose = self.id.read(frame)[int(cohort.rows[example])]
            found = f"overlapping periods (as for {whose!r})"
            remedy = "Start each of a subject's rows at or after the end of the one before."
            checks.refuse_rows(self.id.label, found, overlaps, remedy)


@dataclass(frozen=True)
class _KeptRows:
    """The frame's rows of positive weight. None stands for all."""

    frame: pl.DataFrame
    kept: Ints | None

    def read(self, field: Field) -> pl.Series:
        series = field.read(self.frame)
        return series if self.kept is None else series.gather(self.kept)

    def keys(self, field: Field) -> pl.Series:
        checks.check_no_nulls(keys := self.read(field), field.label)
        return keys
