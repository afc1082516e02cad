"""Stacked landmark data from repeated measurements."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from survacc.api.glossary import documented
from survacc.data import checks
from survacc.data.columns import Column, Frame, column
from survacc.data.groups import Groups
from survacc.data.selection import Field, Selection, within_limit
from survacc.data.times import GivenTimes, TimeAxis, Times, round_off
from survacc.errors import InputError
from survacc.numerics.arrays import Floats, Ints
from survacc.numerics.searching import search_each
from survacc.numerics.sorting import sort
from survacc.numerics.sums import take

# `order` sorts the visits by subject and time. For each row of the result, its subject's visits up
# to the landmark are order[first:stop], and it belongs to the landmark whose `size` covers it.
# The rows `tied` share their subject and time with the others of their `tie`. The rows `blank` are
# null in all the columns that the plan reads, and are left out.
_PARTS = ("order", "first", "stop", "size", "tied", "tie", "blank")
_PLAN = pl.Struct(dict.fromkeys(_PARTS, pl.List(pl.Int32)))


@documented
def landmark(
    frame: Frame,
    *,
    at: Times,
    id: Column,
    visit: Column,
    time: Column = "time",
    event: Column = "event",
    entry: Column | None = None,
) -> Frame:
    """From one row per visit, what was known at each landmark about each subject still at risk.

    A subject is at risk if `time > landmark`. Each column holds its last value that is not null
    from the visits up to and including the landmark. A subject with no visit yet keeps `id` and
    its outcome, and has nulls for the rest. The result has the frame's columns and `landmark`, and
    is ordered by landmark as given, then by `id`. Score it with `landmark="landmark"`.

    Parameters
    ----------
    at
        The landmark, or a list of them.
    id
        The subject.
    visit
        The time of the visit, on the scale of `time`. Visits may come in any order, and before
        time 0. A subject's rows at one time are one visit, and must not give a column two
        different values.
    time, event
        The subject's outcome, the same in all its rows; `event` may number several causes. If
        these or `id` are expressions, the columns that they read are kept as they are.
    entry
        The subject's delayed entry. It is then at risk only if `entry <= landmark`.

    Examples
    --------
    >>> visits = pl.DataFrame(
    ...     {
    ...         "id": [1, 1, 1, 2],
    ...         "year": [0, 1, 3, 0],
    ...         "marker": [5.0, 6.0, 9.0, 4.0],
    ...         "time": [4, 4, 4, 2],
    ...         "event": [1, 1, 1, 0],
    ...     }
    ... )
    >>> stacked = visits.survacc.landmark(at=[0, 2], id="id", visit="year")
    >>> stacked.select("landmark", "id", "marker").rows()
    [(0.0, 1, 5.0), (0.0, 2, 4.0), (2.0, 1, 6.0)]
    """
    landmarks = GivenTimes.parse(at, "at")
    if len(set(landmarks.values)) < len(landmarks.values):
        raise InputError("`at` holds a landmark twice, so its subjects would appear twice there.")
    selection = Selection(frame)
    of_subject = {"id": id, "time": time, "event": event, "entry": entry}
    fixed = {
        name: selection.add(name, argument)
        for argument, given in of_subject.items()
        if given is not None
        for name in _columns_read(selection, given, argument)
    }
    visits = _Visits(
        landmarks,
        selection.add(id, "id"),
        selection.add(visit, "visit"),
        selection.add(time, "time"),
        selection.add(event, "event"),
        selection.add_optional(entry, "entry"),
        list(fixed.values()),
    )
    selected, schema = selection.schema(), frame.collect_schema()
    for field in filter(None, (visits.time, visits.visit, visits.entry)):
        dtype = selected[field.key]
        # For any other type, reading the column says what is wrong with it.
        if dtype.is_numeric() or dtype == pl.Duration:
            TimeAxis.of(dtype).meeting(landmarks, field.label)
    if "landmark" in schema:
        raise InputError("The frame already has a column 'landmark'. Rename it, or drop it.")
    for name in (name for name, dtype in schema.items() if dtype == pl.Object):
        raise InputError(
            f"Column {name!r} holds Python objects, which cannot be carried to a landmark. "
            "Drop it, or make it text with `.map_elements(format, pl.String)`."
        )

    # One row of lists carries the plan beside every column. Each column is then an expression of
    # its own, which polars leaves unread unless the query needs it.
    plan = pl.struct(selection.expressions).map_batches(visits.plan, _PLAN, returns_scalar=True)
    lists = [column(name).implode().alias(str(k)) for k, name in enumerate(schema)]
    carried = [
        pl.struct("plan", values=str(k))
        .map_batches(partial(_carry, name=name, visit=visits.visit, is_fixed=name in fixed), dtype)
        .alias(name)
        for k, (name, dtype) in enumerate(schema.items())
    ]
    labels = landmarks.axis.series("landmark", landmarks.values)
    stacked = pl.col("plan").map_batches(partial(_repeat, labels), labels.dtype).alias("landmark")
    return frame.select(*lists, plan=plan).select(*carried, stacked)


def _columns_read(selection: Selection, given: Column, argument: str) -> list[str]:
    expression = column(given, argument)
    if isinstance(given, str) or expression.meta.is_column_selection():
        return list(selection.expand(given, argument))
    return expression.meta.root_names()


@dataclass(frozen=True)
class _Visits:
    landmarks: GivenTimes
    id: Field
    visit: Field
    time: Field
    event: Field
    entry: Field | None
    fixed: Sequence[Field]

    def plan(self, packed: pl.Series) -> pl.Series:
        rows, blank = within_limit(packed.struct.unnest()), np.zeros(0, np.int32)
        if self.id.read(rows).has_nulls():
            is_blank = rows.select(pl.all_horizontal(pl.all().is_null())).to_series()
            rows, blank = rows.filter(~is_blank), is_blank.arg_true().to_numpy().astype(np.int32)
        for field in (self.id, self.event):
            checks.check_no_nulls(field.read(rows), field.label)
        remedy = "Give a subject who has no visit one row at time 0, with nulls for its markers."
        checks.check_no_nulls(self.visit.read(rows), self.visit.label, remedy)
        subjects = Groups.of([self.id.read(rows)])
        visit = checks.as_times(self.visit.read(rows), self.visit.label)
        checks.check_finite(visit, self.visit.label)
        visit_tolerance = max(round_off(self.visit.read(rows).dtype), self.landmarks.axis.tolerance)
        order, visit = sort(visit, subjects.codes)
        bounds = subjects.bounds(rows.height)
        firsts = order.take(bounds[:-1])
        time, tolerance = _read_times(self.time, rows)
        entry, entry_tolerance = np.zeros(0), 0.0
        if self.entry is not None:
            entry, entry_tolerance = _read_times(self.entry, rows)
            entry = entry.take(firsts)
        assert subjects.codes is not None
        self._check_fixed(rows, take(firsts, subjects.codes))
        time, tolerance = (
            time.take(firsts),
            max(tolerance, entry_tolerance, self.landmarks.axis.tolerance),
        )

        def at_risk(edge: float) -> np.ndarray:
            edge *= 1 + tolerance
            return time > edge if self.entry is None else (time > edge) & (entry <= edge)

        size = np.array([np.count_nonzero(at_risk(edge)) for edge in self.landmarks.values])
        checks.check_result_height(size.sum(), "Pass fewer landmarks at a time.")
        first, stop = np.empty((2, size.sum()), np.int32)
        for edge, count, end in zip(self.landmarks.values, size, size.cumsum(), strict=True):
            stops = search_each(bounds, visit, np.array([edge * (1 + visit_tolerance)])).ravel()
            kept = np.flatnonzero(at_risk(edge))
            first[end - count : end], stop[end - count : end] = bounds.take(kept), stops.take(kept)
        parts = {"order": order, "first": first, "stop": stop, "size": size.astype(np.int32)}
        parts |= self._simultaneous(order, visit, bounds, visit_tolerance) | {"blank": blank}
        return pl.DataFrame({k: pl.Series(v).implode() for k, v in parts.items()}).to_struct()

    def _simultaneous(
        self, order: Ints, visit: Floats, bounds: Ints, tolerance: float
    ) -> dict[str, Ints]:
        repeats = np.zeros(len(visit) + 1, np.bool_)
        repeats[1:-1] = np.diff(visit) <= np.abs(visit[:-1]) * tolerance
        repeats[bounds] = False
        tied = np.flatnonzero(repeats[:-1] | repeats[1:])
        tied = tied[visit[tied] <= max(self.landmarks.values) * (1 + tolerance)]
        return {"tied": order[tied], "tie": (~repeats[tied]).cumsum(dtype=np.int32)}

    def _check_fixed(self, rows: pl.DataFrame, first_of_row: Ints) -> None:
        firsts = pl.Series(first_of_row.view(np.uint32))
        for field in self.fixed:
            if field.key == self.id.key:
                continue
            values = field.read(rows)
            first = values.gather(firsts)
            varies = values.ne_missing(first)
            if varies.any() and values.dtype.is_float():
                varies &= ~values.is_close(first, rel_tol=round_off(values.dtype)).fill_null(False)
            if varies.any():
                subject = self.id.read(rows).filter(varies)[0]
                found = f"a value that varies within a subject (as for {subject!r})"
                remedy = "Repeat the subject's final outcome in each of its rows."
                checks.refuse_rows(field.label, found, int(varies.sum()), remedy)


def _read_times(field: Field, rows: pl.DataFrame) -> tuple[Floats, float]:
    series = field.read(rows)
    return checks.read_times(series, field.label), round_off(series.dtype)


def _unpack(plan: pl.Series, name: str) -> Ints:
    return plan.struct.field(name).explode(empty_as_null=False).to_numpy()


def _carry(packed: pl.Series, *, name: str, visit: Field, is_fixed: bool) -> pl.Series:
    """One column of the result."""
    plan = packed.struct.field("plan")
    values = packed.struct.field("values").explode(empty_as_null=False)
    if len(blank := _unpack(plan, "blank")):
        if stray := values.gather(blank).count():
            found = "a value, but no subject, visit or outcome,"
            checks.refuse_rows(f"Column {name!r}", found, stray, checks.FILL_OR_FILTER)
        values = values.gather(np.delete(np.arange(len(values)), blank))
    order, first, stop = (_unpack(plan, part) for part in ("order", "first", "stop"))
    if is_fixed:
        return values.gather(take(order, first).view(np.uint32))
    if name != visit.name and len(tied := _unpack(plan, "tied")):
        ties = pl.DataFrame({"tie": _unpack(plan, "tie"), "value": values.gather(tied)})
        if clashes := ties.drop_nulls().unique()["tie"].is_duplicated().sum():
            found = f"different values for one subject at the same {visit.name!r}"
            remedy = "It is unclear which is the last: merge such rows into one."
            checks.refuse_rows(f"Column {name!r}", found, int(clashes), remedy)
    last = np.maximum(stop - 1, 0)
    is_known = stop > first
    if values.has_nulls():
        has_value = take(values.is_not_null().to_numpy(), order)
        latest = np.arange(1, len(order) + 1, dtype=np.int32) * has_value
        last = take(np.maximum.accumulate(latest), last) - 1
        is_known &= last >= first
    sources = pl.Series(take(order, np.maximum(last, 0)).view(np.uint32))
    return values.gather(sources if is_known.all() else sources.set(pl.Series(~is_known), None))


def _repeat(labels: pl.Series, plan: pl.Series) -> pl.Series:
    return labels.gather(np.arange(len(labels), dtype=np.uint32).repeat(_unpack(plan, "size")))
