"""Observed against predicted risk."""

from concurrent.futures import Executor

from survacc.api.driver import score
from survacc.api.glossary import documented
from survacc.data.columns import Column, Columns, Frame
from survacc.data.times import Numbers, Times
from survacc.inference.metric import CensoringChoice, Predictions
from survacc.metrics.calibration.curve import CalibrationCurve
from survacc.metrics.calibration.recalibration import Method


@documented
def calibration_curve(
    frame: Frame,
    *,
    risk: Predictions | None = None,
    survival: Predictions | None = None,
    horizon: Times,
    method: Method = "ipcw",
    knots: int = 3,
    at: Numbers | None = None,
    groups: int | None = None,
    landmark: Times | Column | None = None,
    time: Column = "time",
    event: Column = "event",
    cause: int | str | None = None,
    entry: Column | None = None,
    id: Column | None = None,
    weight: Column | None = None,
    count: Column | None = None,
    by: Columns | None = None,
    strata: Columns | None = None,
    censoring: CensoringChoice | None = None,
    confidence: float | None = 0.95,
    bootstrap: int | None = None,
    seed: int = 0,
    executor: Executor | None = None,
) -> Frame:
    """The observed risk of the event in a window, as a smooth function of the predicted risk.

    It is the regression of `calibration` on a restricted cubic spline of log(-log(1 - risk)). In
    the result, `risk` is the predicted risk, `estimate` the observed one, and `share` the weighted
    share of subjects whose prediction is nearest to that point. The band holds at each point by
    itself. The columns `observed_expected`, `slope` and `ici` repeat those rows of `calibration`,
    for the chart to print.

    Parameters
    ----------
    method
        The regression, `"ipcw"`, `"pseudo"` or `"cox"`, as in `calibration`.
    knots
        The number of knots, from 3 to 10. They lie at evenly spaced quantiles of the predictions,
        from 0.1 to 0.9 for three knots, from 0.05 to 0.95 for up to six, and else from 0.025 to
        0.975.
    at
        The predicted risks at which to read the curve, which is null beyond the predictions. By
        default, 100 evenly spaced ones across them, or each distinct one if there are no more.
    groups
        In place of the curve, a row for each of so many quantile groups, with the `metric`
        `calibration_groups`. Equal predictions stay together, so there may be fewer. `risk` is the
        group's mean prediction and `share` its part of the cohort. `estimate` is its own
        Kaplan-Meier or Aalen-Johansen risk or, where censoring weights differ with the prediction,
        its share of cases under them. Stack it with the curve to draw both.
    strata
        As in `calibration`. They bear on the column `slope` alone.
    {shared}

    Examples
    --------
    >>> df = pl.DataFrame({"time": [1, 3, 5, 5], "event": [1, 1, 0, 0], "p": [0.25] * 4})
    >>> df.survacc.calibration_curve(risk="p", horizon=4).select("risk", "estimate").rows()
    [(0.25, 0.5)]
    """
    return score(frame, CalibrationCurve(method, knots, at, groups), locals())
