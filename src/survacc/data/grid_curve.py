"""The curve that `survacc.curve` gives: the way in for other packages' models."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from survacc.data import checks
from survacc.data.callbacks import map_rows
from survacc.data.columns import Column, column
from survacc.data.curves import CurveReader, OwnCurve
from survacc.data.grid import Grid, GridValues
from survacc.data.selection import Selection
from survacc.data.times import Time, TimeAxis, time_expression
from survacc.errors import InputError

_ONE_EACH = "Give one value per time."
_WHEN = "The time at which the curve is read"


@dataclass(frozen=True, eq=False, repr=False)
class GridCurve(OwnCurve):
    """A curve through predictions at fixed times. Call it with a time to get an expression."""

    _values: tuple[Column, ...]
    _grid: Grid

    def __call__(self, time: Column | Time) -> pl.Expr:
        values = pl.struct(map(column, self._values)).alias("values")
        columns = values, time_expression(time).alias("time")
        return map_rows(columns, self._look_up, pl.Float64()).alias("curve")

    def __repr__(self) -> str:
        kind = "linear" if self._grid.is_linear else "step"
        return f"<{kind} curve through {len(self._grid.times.values)} times>"

    def select(self, selection: Selection, argument: str, label: str) -> CurveReader:
        fields = [
            selection.add(found, argument, name, is_input=True)
            for each in self._values
            for name, found in selection.expand(each, "values").items()
        ]

        def read(frame: pl.DataFrame) -> GridValues:
            table = self._table([field.read(frame) for field in fields], label)
            names = [field.name for field in fields]
            values = GridValues(label, table, self._grid, float(argument != "risk"), names)
            values.check_direction()
            return values

        return read

    def _look_up(self, packed: pl.DataFrame) -> pl.Series:
        columns, when = packed
        axis = TimeAxis.of(when.dtype).meeting(self._grid.times, _WHEN)
        table = self._table(columns.struct.unnest().get_columns(), "The curve")
        point, share = self._grid.locate(checks.as_times(when, _WHEN), axis.tolerance)
        falling, rising = (
            GridValues("The curve", table, self._grid, start) for start in (1.0, 0.0)
        )
        rows = np.arange(len(packed), dtype=np.int32)
        values = falling.read_own(rows, point, share)
        if point.min(initial=0) < 0:
            # No keyword says which way it points, so a row that rises starts at 0.
            rises = rising.column(-1) > rising.column(0)
            values = np.where(rises, rising.read_own(rows, point, share), values)
        return pl.Series(values, nan_to_null=True)

    def _table(self, columns: Sequence[pl.Series], label: str) -> np.ndarray | list[np.ndarray]:
        """The values in their own memory where they are floats, with NaN for null."""
        first, count = columns[0], len(self._grid.times.values)
        if len(columns) > 1 or not isinstance(dtype := first.dtype, (pl.List, pl.Array)):
            return [checks.as_any_floats(series, label) for series in columns]
        if isinstance(dtype, pl.List):
            fits = first.list.len() == count
            # With more than one length, the others are null: an error only where they are needed.
            if not fits.any() and fits.count():
                checks.refuse_rows(label, f"other than {count} values", fits.count(), _ONE_EACH)
            first = pl.select(pl.when(fits).then(first)).to_series().list.to_array(count)
            dtype = first.dtype
        assert isinstance(dtype, pl.Array)
        if len(dtype.shape) > 1:
            raise InputError(f"{label} has a value of shape {dtype.shape} per row. {_ONE_EACH}")
        if dtype.inner not in (pl.Float32, pl.Float64):
            checks.as_floats(first.head(1).explode(empty_as_null=False), label)
            first = first.cast(pl.Array(pl.Float64, dtype.size))
        return first.to_numpy()
