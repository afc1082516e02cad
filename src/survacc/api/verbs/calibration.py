"""How well predicted risks agree with observed ones."""

from concurrent.futures import Executor

from survacc.api.driver import score
from survacc.api.glossary import documented
from survacc.data.columns import Column, Columns, Frame
from survacc.data.times import Times
from survacc.inference.metric import CensoringChoice, Predictions
from survacc.metrics.calibration.recalibration import Method
from survacc.metrics.calibration.summaries import Calibration


@documented
def calibration(
    frame: Frame,
    *,
    risk: Predictions | None = None,
    survival: Predictions | None = None,
    horizon: Times,
    method: Method = "ipcw",
    landmark: Times | Column | None = None,
    time: Column = "time",
    event: Column = "event",
    cause: int | None = None,
    entry: Column | None = None,
    id: Column | None = None,
    weight: Column | None = None,
    by: Columns | None = None,
    strata: Columns | None = None,
    censoring: CensoringChoice | None = None,
    confidence: float | None = 0.95,
    reference: str | None = None,
    bootstrap: int | None = None,
    seed: int = 0,
    executor: Executor | None = None,
) -> Frame:
    """How far predicted risks of the event in a window are from the observed risks.

    The rows are, by `metric`:

    - `observed_expected`: the observed risk over the mean predicted risk.
    - `slope`: how steeply the outcome rises with the prediction, on the complementary log-log
      scale. Below 1, the predictions are too extreme.
    - `ici`, `e50`, `e90`, `emax`: how far `calibration_curve` lies from the predictions: on
      average, for the median subject, at the 90th percentile, and at worst.
    - `miscalibration`, `refinement`: the Brier score that the curve would remove, and the rest.
    - `intercept`: what must be added to log(-log(1 - risk)), with the slope held at 1.
    - `observed`, `expected`: the two parts of the first row.

    Parameters
    ----------
    method
        The regression. `"ipcw"` is binomial, with censoring weights and a complementary log-log
        link. `"cox"` is a Cox model of follow-up cut at the window's end, and finds fault with
        true risks unless hazards are proportional.
    {shared}

    Examples
    --------
    >>> df = pl.DataFrame({"time": [1, 3, 5, 5], "event": [1, 1, 0, 0], "p": [0.25] * 4})
    >>> df.survacc.calibration(risk="p", horizon=4).select("metric", "estimate").row(0)
    ('observed_expected', 2.0)
    """
    return score(frame, Calibration(method), locals())
