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
    at: Numbers | None = None,
    landmark: Times | Column | None = None,
    time: Column = "time",
    event: Column = "event",
    cause: int | None = None,
    entry: Column | None = None,
    id: Column | None = None,
    weight: Column | None = None,
    by: Columns | None = None,
    censoring: CensoringChoice | None = None,
    confidence: float | None = 0.95,
    bootstrap: int | None = None,
    seed: int = 0,
    executor: Executor | None = None,
) -> Frame:
    """The observed risk of the event in a window, as a smooth function of the predicted risk.

    It is the regression of `calibration` on a restricted cubic spline of log(-log(1 - risk)), whose
    knots are the quantiles 0.1, 0.5 and 0.9. In the result, `risk` is the predicted risk,
    `estimate` the observed one, and `share` the weighted share of subjects whose prediction is
    nearest to that point. The band holds at each point by itself.

    Parameters
    ----------
    method
        The regression, `"ipcw"` or `"cox"`, as in `calibration`.
    at
        The predicted risks at which to read the curve, which is null beyond the predictions. By
        default, 100 evenly spaced ones across them, or each distinct one if there are no more.
    {shared}

    Examples
    --------
    >>> df = pl.DataFrame({"time": [1, 3, 5, 5], "event": [1, 1, 0, 0], "p": [0.25] * 4})
    >>> df.survacc.calibration_curve(risk="p", horizon=4).select("risk", "estimate").rows()
    [(0.25, 0.5)]
    """
    return score(frame, CalibrationCurve(method, at), locals())
