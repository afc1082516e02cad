"""The columns that describe follow-up, and how they become a cohort."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from survacc import kernels
from survacc.arrays import Floats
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
        if self.weight is not None:
            weight = checks.read_weights(self.weight.read(frame), self.weight.label, groups.codes)
            if not weight.all():
                kept = np.flatnonzero(weight > 0).astype(np.int32)
                weight, groups = weight.take(kept), groups.take(kept)

        def read(field: Field) -> pl.Series:
            return field.read(frame) if kept is None else field.read(frame).gather(kept)

        def read_keys(field: Field) -> pl.Series:
            checks.check_no_nulls(keys := read(field), field.label)
            return keys

        dtype = self.time.read(frame).dtype
        is_duration, tolerance = dtype == pl.Duration, round_off(dtype)
        time = checks.read_times(read(self.time), self.time.label)
        status = checks.read_status(read(self.event), self.event.label, self.cause)
        strata = groups.split(Groups.of([read_keys(field) for field in self.strata]))
        if self.entry is not None:
            tolerance = max(tolerance, round_off(self.entry.read(frame).dtype))

        n = len(time)
        order, ordered = kernels.sorting.sort(time, strata.codes, status)
        take = kernels.sums.take
        group_bounds = groups.bounds(n)
        bounds = strata.bounds(n) if self.strata else group_bounds
        status = take(status, order)
        kernels.follow_up.settle_ties(
            bounds, tolerance, ordered, status, order, np.empty_like(order)
        )

        def entries() -> Entries | None:
            if self.entry is None:
                return None
            entered = self._entry_times(read(self.entry), time, is_duration, tolerance)
            return Entries.of(take(entered, order), ordered, bounds)

        def subjects() -> Groups | None:
            if self.id is None:
                return None
            ids = Groups.of([read_keys(self.id)], in_order=self.numbers_ids_in_order)
            return groups.split(ids).take(order)

        subject, entry = side_by_side(subjects, entries, rows=n if self.entry and self.id else 0)
        if entry is not None and subject is not None and subject.count < n:
            assert self.id is not None
            assert subject.codes is not None
            next_entry = np.full(subject.count, np.inf)
            overlaps, example = kernels.start_stop.mark_continued(
                bounds, tolerance, entry.time, ordered, subject.codes, next_entry, status
            )
            if overlaps:
                found = f"overlapping periods (as for {read(self.id)[int(order[example])]!r})"
                remedy = "Start each of a subject's rows at or after the end of the one before."
                checks.refuse_rows(self.id.label, found, overlaps, remedy)
        return Cohort(
            rows=order if kept is None else take(kept, order),
            group_bounds=group_bounds,
            bounds=bounds,
            time=ordered,
            status=status,
            weight=unit_weights(n) if weight is None else take(weight, order),
            entry=entry,
            subject=None if subject is None else subject.codes,
            tolerance=tolerance,
            is_duration=is_duration,
        )

    def stratify(self, frame: pl.DataFrame, groups: Groups, cohort: Cohort) -> Cohort:
        """A cohort at a landmark that was read without strata, divided by those of its rows."""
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

    def _entry_times(
        self, series: pl.Series, time: Floats, is_duration: bool, tolerance: float
    ) -> Floats:
        assert self.entry is not None
        checks.check_same_unit(self.entry.label, series.dtype, self.time.label, is_duration)
        given = checks.read_times(series, self.entry.label)
        # Settling ties may lower a time by the tolerance, and it must still follow its entry.
        entry = given * (1 + tolerance) ** 2
        if late := np.count_nonzero(entry >= time):
            found = f"an entry that is not before {self.time.name!r}"
            remedy = "Such a row is never at risk: correct it, or filter it out."
            checks.refuse_rows(self.entry.label, found, int(late), remedy)
        return np.multiply(given, 1 + tolerance, out=entry)
