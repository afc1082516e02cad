"""The `risk=` and `survival=` arguments, as named predictions."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import polars as pl

from survacc.data.cohort import Cohort
from survacc.data.columns import listed
from survacc.data.curves import (
    CurveReader,
    CurveValues,
    ExpressionValues,
    OwnCurve,
    evaluate,
    is_marked,
    select_curve,
    select_inputs,
)
from survacc.data.predictions import ColumnValues, Prediction
from survacc.data.selection import Field, Selection, name_of
from survacc.errors import InputError
from survacc.inference.metric import Arguments, Metric, Predicted


class _Postponed(NamedTuple):
    """An expression that waits for the cohort, as it might fail on a row of weight 0."""

    expression: pl.Expr
    inputs: Sequence[Field]
    label: str


_Source: TypeAlias = Field | _Postponed | CurveReader


@dataclass(eq=False)
class PredictionArgument:
    """Where one prediction and its model-based weights are among the selected columns."""

    name: str
    is_survival: bool
    source: _Source
    after_censoring: _Source | None
    has_event_free: bool = False  # as an incidence from a model of every cause has
    is_function: bool = False  # a curve that the user wrote, and so not an `OwnCurve`

    @property
    def is_curve(self) -> bool:
        return callable(self.source)

    def is_row_wise(self, frame: pl.DataFrame, time: pl.DataType) -> bool:
        """Whether a row's selected values are all that it depends on."""
        if self.after_censoring is not None or isinstance(self.source, _Postponed):
            return False
        curve = self.source(frame) if self.is_function and callable(self.source) else None
        return not isinstance(curve, ExpressionValues) or curve.is_row_wise(time)

    def read(self, frame: pl.DataFrame, cohort: Cohort, column: ColumnValues | None) -> Prediction:
        """`column` is the source, if that has been read already."""
        after = self.after_censoring
        weights = None if after is None else _read(after, frame, cohort)
        return Prediction(self.is_survival, column or _read(self.source, frame, cohort), weights)


def _read(source: _Source, frame: pl.DataFrame, cohort: Cohort) -> ColumnValues | CurveValues:
    if isinstance(source, Field):
        return ColumnValues.of(source.read(frame), source.label)
    if isinstance(source, _Postponed):
        [series] = evaluate([source.expression], source.inputs, frame, cohort, source.label)
        series = series.new_from_index(0, frame.height) if len(series) == 1 else series
        return ColumnValues.of(series, source.label)
    return source(frame)


def chosen_argument(given: Mapping[str, Any], metric: Metric) -> str:
    """Which of the keywords holds the predictions."""
    other = "predicted" if metric.reads == "times" else "risk"
    is_survival = given.get("survival") is not None
    foreign = given.get("risk" if other == "predicted" else "predicted")
    if foreign is not None or is_survival == (given.get(other) is not None):
        meaning = "higher means a sooner event" if other == "risk" else "the time of the event"
        raise InputError(
            f"Give exactly one of `{other}=` ({meaning}) and `survival=` (the probability of "
            "staying event-free, or a survival curve)."
        )
    return "survival" if is_survival else other


def select_predictions(
    selection: Selection, given: Arguments, metric: Metric
) -> list[PredictionArgument]:
    argument = chosen_argument(vars(given), metric)
    named: dict[str, Predicted] = {}
    for name, item in _named(selection, getattr(given, argument), argument):
        if name in named:
            raise InputError(
                f"Duplicate prediction name {name!r} in `{argument}`. Name each one, with "
                "`.alias(...)` or as a dict of names to predictions."
            )
        named[name] = item
    if not named:
        raise InputError(f"`{argument}` is empty. Pass at least one prediction.")
    after = given.survival_after_censoring
    if after is None or not isinstance(after, Mapping):
        after = {} if after is None else dict.fromkeys(named, after)
    elif unknown := [name for name in after if name not in named]:
        raise InputError(
            f"`survival_after_censoring` names {unknown[0]!r}, but the predictions are "
            f"{list(named)}."
        )

    def select(item: Predicted, argument: str, name: str) -> _Source:
        if not isinstance(item, pl.Expr):
            if callable(item):
                return select_curve(selection, item, argument, name)
            return selection.add(item, argument)
        if (
            (given.weight is None and given.count is None)
            or argument == "predicted"
            or item.meta.has_multiple_outputs()
            or item.meta.is_column()
        ):
            return selection.add(item, argument)
        label = Field("", name_of(item, argument), argument).label
        return _Postponed(item, select_inputs(selection, item, argument), label)

    predictions = []
    for name, item in named.items():
        other, weights = after.get(name), None
        if other is not None and not (other is item and callable(other)):
            weights = select(other, "survival_after_censoring", "survival_after_censoring")
        source = select(item, argument, name)
        is_whole = getattr(item, "has_event_free", False)
        is_function = callable(item) and not isinstance(item, OwnCurve)
        predictions.append(
            PredictionArgument(name, argument == "survival", source, weights, is_whole, is_function)
        )
    return predictions


def _named(selection: Selection, given: Any, argument: str) -> Iterator[tuple[str, Predicted]]:
    if isinstance(given, str):
        yield given, given
        return
    pairs = given.items() if isinstance(given, Mapping) else [(None, x) for x in listed(given)]
    for key, item in pairs:
        if hasattr(item, "risk_score") and not isinstance(item, pl.Expr):
            raise InputError(
                f"`{argument}` was given a model. Pass `risk=model.risk_score`, "
                "`survival=model.survival` or, with competing risks, `risk=model.incidence`."
            )
        if argument == "risk" and is_marked(item, "survival"):
            raise InputError(
                "`risk` was given a model's survival curve, in which higher means later. Pass it "
                "as `survival=`."
            )
        if argument == "survival" and is_marked(item, "incidence"):
            raise InputError(
                "`survival` was given a model's incidence, in which higher means sooner. Pass it "
                "as `risk=`."
            )
        if key is not None:
            yield str(key), item
        elif callable(item):
            yield argument, item
        else:
            yield from selection.expand(item, argument).items()
