"""The dates that delimit follow-up, checked and brought to one type."""

from collections.abc import Sequence
from datetime import date
from functools import partial
from typing import Any, NamedTuple

import polars as pl

from survacc.data.callbacks import map_rows
from survacc.data.checks import FILL_OR_FILTER, refuse_rows
from survacc.data.columns import Column, column, is_text
from survacc.data.selection import Selection
from survacc.errors import InputError


class Dated(NamedTuple):
    label: str
    values: pl.Expr
    dtype: Any
    is_column: bool

    @classmethod
    def of(cls, selection: Selection, given: Column | date, argument: str) -> "Dated":
        assert selection.source is not None
        if isinstance(given, date):
            label, values = f"`{argument}`", pl.lit(given)
        elif isinstance(given, str) and given not in selection.names and given[:4].isdigit():
            raise InputError(
                f"The frame has no column {given!r}. For one date as `{argument}`, pass a "
                "`datetime.date`."
            )
        else:
            label, values = selection.add(given, argument).label, column(given, argument)
            selection.schema()  # which names a missing column
        [dtype] = selection.source.lazy().select(values).collect_schema().dtypes()
        if dtype not in (pl.Date, pl.Datetime, pl.Null):
            remedy = "Pass a Date or Datetime column."
            if is_text(dtype):
                remedy = "Parse it with `.str.to_date()`, or read with `try_parse_dates=True`."
            elif argument == "event":
                remedy = "Pass the event's date, as in `pl.when(pl.col('died')).then('last_seen')`."
            raise InputError(f"{label} has type {dtype}, where dates are needed. {remedy}")
        is_column = not isinstance(given, date) and bool(values.meta.root_names())
        return cls(label, values, dtype, is_column)


class FollowUp:
    def __init__(self, start: Dated, events: Sequence[Dated], ends: Sequence[Dated]) -> None:
        self._given = [start, *events, *ends]
        timed = [each for each in self._given if each.dtype == pl.Datetime]
        for each in timed:
            if each.dtype.time_zone != timed[0].dtype.time_zone:
                zones = [x.dtype.time_zone or "no time zone" for x in (timed[0], each)]
                raise InputError(
                    f"{timed[0].label} has {zones[0]}, and {each.label} has {zones[1]}. Give them "
                    "one time zone, with `.dt.convert_time_zone` or, where there is none, "
                    "`.dt.replace_time_zone`."
                )
        in_days = not timed or any(each.dtype == pl.Date for each in (start, *events))
        zone = timed[0].dtype.time_zone if timed else None
        is_fine = not in_days and any(each.dtype.time_unit == "ns" for each in timed)
        self._unit: Any = "ns" if is_fine else "us"

        def alike(each: Dated) -> pl.Expr:
            if in_days:
                is_timed = each.dtype == pl.Datetime
                return each.values.dt.date() if is_timed else each.values.cast(pl.Date)
            if each.dtype != pl.Date:
                return each.values.cast(pl.Datetime(self._unit, zone))
            # A day's last moment, which unlike midnight exists on the day that clocks go forward.
            last = each.values.cast(pl.Datetime(self._unit)) + pl.duration(days=1, microseconds=-1)
            return last.dt.replace_time_zone(zone, ambiguous="latest")

        self._start, *self._stops = map(alike, self._given)
        self._n_events, self._last = len(events), pl.min_horizontal(self._stops)
        self.has_start = self._start.is_not_null()

    def happened(self) -> list[pl.Expr]:
        """For each event, whether follow-up ends with it."""
        return [each.eq_missing(self._last) for each in self._stops[: self._n_events]]

    def time(self) -> pl.Expr:
        dates = (each.alias(str(k)) for k, each in enumerate([self._start, *self._stops]))
        labels = [(each.label, each.is_column) for each in self._given]
        return map_rows(dates, partial(_elapsed, labels, self._unit), pl.Duration(self._unit))


def _elapsed(labels: Sequence[tuple[str, bool]], unit: Any, dates: pl.DataFrame) -> pl.Series:
    start, *stops = dates
    start_label, is_start_a_column = labels[0]
    last = pl.DataFrame(stops).min_horizontal()
    time = (last - start).cast(pl.Duration(unit))
    if time.has_nulls():
        own = [
            x.is_not_null() for x, (_, is_column) in zip(dates, labels, strict=True) if is_column
        ]
        is_filled = pl.DataFrame(own).max_horizontal() if own else pl.Series([True])
        if count := (is_filled & start.is_null()).sum():
            refuse_rows(start_label, "null values", int(count), FILL_OR_FILTER)
        if count := (start.is_not_null() & last.is_null()).sum():
            remedy = "Add the day on which the data were drawn to `end`, or filter those rows out."
            found = "no date, and there is no other end or event,"
            refuse_rows(labels[-1][0], found, int(count), remedy)
    for stop, (label, _) in zip(stops, labels[1:], strict=True):
        if count := (stop < start).sum():
            remedy = "Correct the dates, or filter those rows out."
            earlier = f"that of c{start_label[1:]}" if is_start_a_column else "`start`"
            refuse_rows(label, f"a date before {earlier}", int(count), remedy)
    return time
