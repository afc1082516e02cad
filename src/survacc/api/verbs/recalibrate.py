"""Update a model's risks for a new population."""

from typing import Any

import polars as pl

from survacc.api.driver import score
from survacc.api.glossary import documented
from survacc.data.checks import PROBABILITY_SLACK
from survacc.data.columns import Column, column
from survacc.data.curves import marked
from survacc.data.times import GivenTimes, Time
from survacc.errors import FitError, InputError
from survacc.inference.metric import CensoringChoice, Predicted
from survacc.metrics.calibration.updating import Update, UpdatingLine


@documented
def recalibrate(
    frame: pl.DataFrame | pl.LazyFrame,
    *,
    risk: Predicted | None = None,
    survival: Predicted | None = None,
    horizon: Time,
    method: Update = "intercept",
    landmark: Time | None = None,
    time: Column = "time",
    event: Column = "event",
    cause: int | str | None = None,
    entry: Column | None = None,
    id: Column | None = None,
    weight: Column | None = None,
    count: Column | None = None,
    censoring: CensoringChoice | None = None,
) -> pl.Expr:
    """An expression for the updated risk of the event in a window, which works on new rows.

    It is the line that `calibration` fits to these rows: log(-log(1 - risk)) becomes an intercept
    plus a slope times that. A risk of 0 or 1 stays as it is, and one outside them gives NaN.
    A LazyFrame is collected. Judge the result on other rows: on these it is calibrated by design.

    Parameters
    ----------
    risk, survival
        One prediction: a column, an expression or a curve. The result is a risk in either case.
    horizon, landmark
        The one window.
    method
        `"intercept"` holds the slope at 1, which updates the baseline hazard alone. `"slope"` fits
        both, and so also mends risks that are too extreme or too alike.
    id
        With `entry`, the subject whose start-stop rows these are.
    {shared}

    Raises
    ------
    FitError
        If the line has no finite fit, as in a window without events.

    Examples
    --------
    >>> df = pl.DataFrame({"time": [1, 3, 5, 5], "event": [1, 1, 0, 0], "p": [0.25] * 4})
    >>> updated = df.survacc.recalibrate(risk="p", horizon=4)
    >>> pl.DataFrame({"p": [0.25, 0.1]}).select(updated)["risk"].round(2).to_list()
    [0.5, 0.22]
    """
    given, prediction = dict(locals()), survival if risk is None else risk
    if isinstance(landmark, str | pl.Expr):
        raise InputError(
            "`recalibrate` fits one model to one window, so `landmark` must be a time. Call it on "
            "the rows of each landmark."
        )
    reason = "as an updated risk belongs to one window."
    length = GivenTimes.parse_one(horizon, "horizon", reason)
    start = None if landmark is None else GivenTimes.parse_one(landmark, "landmark", reason)
    is_several = isinstance(prediction, pl.Expr) and prediction.meta.has_multiple_outputs()
    if is_several or isinstance(prediction, list | tuple | dict):
        raise InputError("`recalibrate` updates one prediction. Name it, and call it for each.")
    line = score(frame, UpdatingLine(method), given)  # type: ignore[type-var]
    line = line.collect() if isinstance(line, pl.LazyFrame) else line
    if line["estimate"].has_nulls():
        raise FitError(f"The risks cannot be recalibrated: {line['note'][0]}.")
    intercept, slope = line["estimate"]

    chance = _in_window(prediction, survival is not None, start, length).cast(pl.Float64)
    chance = (
        pl.when(chance.is_between(-PROBABILITY_SLACK, 1 + PROBABILITY_SLACK))
        .then(chance.clip(0, 1))
        .otherwise(chance)
    )
    hazard = -((-chance).log1p() if survival is None else chance.log())
    is_certain = (hazard == 0) | hazard.is_infinite()
    hazard = pl.when(is_certain).then(hazard).otherwise((intercept + slope * hazard.log()).exp())
    # polars has no expm1, and 1 - exp would round small risks into ties.
    half = (hazard / 2).tanh()
    return marked(2 * half / (1 + half), "incidence").alias("risk")


def _in_window(
    prediction: Any, is_survival: bool, start: GivenTimes | None, length: GivenTimes
) -> pl.Expr:
    """The risk, or the survival, that a metric reads."""
    if not callable(prediction):
        return column(prediction)
    if start is None:
        return column(prediction(length.axis.literal(length.values[0])))
    begin, end = (start.axis.literal(start.values[0] + x) for x in (0, length.values[0]))
    earlier, later = column(prediction(begin)), column(prediction(end))
    free = earlier if is_survival else 1 - earlier
    if getattr(prediction, "has_event_free", False):
        free = prediction.event_free(begin)
    share = (later if is_survival else later - earlier) / free
    return pl.when(free == 0).then(float(not is_survival)).otherwise(share.clip(0, 1))
