"""A metric on arrays: the outcome is checked and sorted once, and predictions come later."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from survacc.api.driver import WayIn
from survacc.api.predictions import PredictionArgument, chosen_argument
from survacc.api.query import Query
from survacc.api.refusals import check_prediction
from survacc.data.grid import Grid, GridValues, Interpolation
from survacc.data.groups import Groups
from survacc.data.predictions import ColumnValues, Prediction
from survacc.data.selection import Field, Selection
from survacc.data.times import Times
from survacc.errors import InputError
from survacc.inference.assess import bare_estimates
from survacc.inference.estimate import Estimate
from survacc.inference.metric import Arguments, Metric
from survacc.numerics.arrays import Floats

_ARRAYS = ("time", "event", "entry", "id", "weight", "count", "strata")
_OF_TABLES = ("by", "confidence", "reference", "bootstrap", "survival_after_censoring")
_PREDICTIONS = ("risk", "survival", "predicted")


class _Unrun(WayIn):
    def __call__(self, metric: Metric, given: Arguments) -> tuple[Metric, Arguments]:
        return metric, given


def parsed(verb: Callable[..., Any], keywords: Mapping[str, Any]) -> tuple[Metric, Arguments]:
    """What a verb makes of its keywords, if they ask for plain numbers."""
    if early := [name for name in _PREDICTIONS if name in keywords]:
        raise InputError(f"`{early[0]}` is not fixed in advance. Pass it in each call.")
    if tables := [name for name in _OF_TABLES if keywords.get(name) is not None]:
        raise InputError(
            f"This gives plain numbers. For `{tables[0]}`, call `{verb.__name__}` on a frame."
        )
    metric, given = verb(_Unrun(), **{**keywords, "confidence": None})
    return metric, given


class ArrayMetric:
    """Call it with predictions for the rows of the outcome."""

    def __init__(self, verb: Callable[..., Any], keywords: Mapping[str, Any]) -> None:
        self._made_of = verb, keywords
        columns = {x: _series(x, keywords[x]) for x in _ARRAYS if keywords.get(x) is not None}
        self._rows = len(columns["time"])
        if odd := [name for name, series in columns.items() if len(series) != self._rows]:
            raise InputError(
                f"`{odd[0]}` has {len(columns[odd[0]]):,} values, and `time` has {self._rows:,}."
            )
        self._metric, self._given = parsed(verb, {**keywords, **{name: name for name in columns}})
        selection = Selection(pl.DataFrame(columns))
        self._query = Query(selection, self._metric, self._given, has_predictions=False)
        frame = self._frame = selection.collect()
        groups, _, landmarks = self._query.timing.split(frame, Groups(), self._query.outcome)
        self._samples = [sample for sample, _ in self._query.samples(frame, groups, landmarks)]
        self._checked: set[tuple[str, bool]] = set()
        self._latest_grid: tuple[object, Grid] | None = None
        self._of_risk = None
        if self._query.timing.count == 1:
            self._of_risk = self._metric.prepared(self._samples[0].window(slice(1)))

    def __reduce__(self) -> tuple[Any, ...]:
        return ArrayMetric, self._made_of

    def __repr__(self) -> str:
        return f"<{self._metric.verb} on {self._rows:,} rows: call it with predictions>"

    def __call__(
        self,
        *,
        risk: ArrayLike | None = None,
        survival: ArrayLike | None = None,
        predicted: ArrayLike | None = None,
        times: Times | None = None,
        interpolation: Interpolation = "linear",
        extend: bool = False,
    ) -> float | Floats:
        """A value per row or, with `times`, a matrix of rows by times, read as by `curve`."""
        is_plain = survival is None and predicted is None and times is None
        if (
            self._of_risk
            and is_plain
            and type(risk) is np.ndarray
            and risk.shape == (self._rows,)
            and risk.dtype.char in "df"
        ):
            return self._of_risk(risk)
        given = {"risk": risk, "survival": survival, "predicted": predicted}
        grid = None if times is None else self._grid(times, interpolation, extend)
        found = self.estimates(given, grid)
        values = found[0].value if len(found) == 1 else np.concatenate([x.value for x in found])
        return values.item() if len(values) == 1 else values

    def estimates(self, given: Mapping[str, Any], grid: Grid | None) -> list[Estimate]:
        argument = chosen_argument(given, self._metric)
        if (argument, grid is None) not in self._checked:
            source: Any = Field("", argument, argument) if grid is None else GridValues
            stand_in = PredictionArgument(argument, argument == "survival", source, None)
            check_prediction(self._metric, self._given, self._query.timing, stand_in)
            self._checked.add((argument, grid is None))
        values = self._values(argument, given[argument], grid)
        prediction = Prediction(argument == "survival", values)
        found: list[Estimate] = []
        for empty in self._samples:
            sample = empty.with_predictions([prediction])
            if self._query.tests_censoring:
                sample.allow_for_dependence(1, self._metric.integrated)
            found += bare_estimates(self._metric, sample)
        return found

    def _grid(self, times: Times, interpolation: Interpolation, extend: bool) -> Grid:
        if not isinstance(times, np.ndarray) or times.dtype.kind != "f":
            return Grid.of(times, interpolation, extend)
        key, latest = (times.dtype, times.tobytes(), interpolation, extend), self._latest_grid
        if latest is None or latest[0] != key:
            latest = self._latest_grid = key, Grid.of(times, interpolation, extend)
        return latest[1]

    def _values(self, argument: str, given: Any, grid: Grid | None) -> ColumnValues | GridValues:
        values, label = np.asarray(given), f"`{argument}`"
        if grid is None and values.shape[1:] == (1,):
            values = values[:, 0]  # as a network's one output is
        if values.ndim != 1 + (grid is not None) or len(values) != self._rows:
            raise InputError(
                f"{label} has the shape {values.shape}. Pass a value for each of the "
                f"{self._rows:,} rows, or a matrix of rows by times together with `times=`."
            )
        if grid is not None:
            is_float = values.dtype in (np.float32, np.float64)
            table = values if is_float else values.astype(np.float64)
            curve = GridValues(f"The curve {label}", table, grid, float(argument != "risk"))
            curve.check_direction()
            return curve
        if argument == "predicted":
            return self._query.predicted_times(self._frame, _series(argument, values), label)
        if values.dtype == np.float64:
            return ColumnValues(label, values)
        return ColumnValues.of(_series(argument, values), label)


def _series(name: str, given: Any) -> pl.Series:
    values = given if isinstance(given, pl.Series) else np.asarray(given)
    if len(values.shape) != 1:
        raise InputError(f"`{name}` must hold one value per row, got the shape {values.shape}.")
    is_objects = isinstance(values, np.ndarray) and values.dtype == object
    return pl.Series(name, list(values) if is_objects else values)
