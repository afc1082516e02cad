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
    knots: int = 3,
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
    reference: str | None = None,
    bootstrap: int | None = None,
    seed: int = 0,
    executor: Executor | None = None,
) -> Frame:
    """How far predicted risks of the event in a window are from the observed risks.

    With x = log(-log(1 - risk)), the rows are, by `metric`:

    - `observed_expected`: `observed` over `expected`.
    - `slope`: the coefficient of x in a regression of the outcome. Below 1, the predictions are too
      extreme.
    - `ici`, `e50`, `e90`, `emax`: how far `calibration_curve` lies from the predictions: on
      average, for the median subject, at the 90th percentile, and at worst. The last three have an
      interval only with `bootstrap`. Noise adds to a distance, so an interval reaches down to 0
      if noise could explain it.
    - `miscalibration`, `refinement`: the Brier score that the curve would remove, and the rest.
    - `intercept`: what must be added to x, with the slope held at 1. Above 0, the predictions are
      too low.
    - `observed`: the Kaplan-Meier risk, or with `cause` Aalen-Johansen's. Where censoring weights
      differ with the prediction, it is the share of cases under them.
    - `expected`: the mean prediction.

    Predictions of exactly 0 or 1 stay out of the regressions. If one proves wrong, the slope and
    the intercept are null.

    Parameters
    ----------
    method
        The regression, which always has a complementary log-log link. `"ipcw"` is binomial, with
        censoring weights. `"pseudo"` is least squares on jackknife pseudo-values of `observed`,
        with the sandwich standard error of R's geepack (van Geloven et al. 2022). `"cox"` is a Cox
        model of follow-up cut at the window's end: it takes no `cause` or `censoring`, and finds
        fault with true risks unless hazards are proportional and times are not very coarse.
    knots
        The number of knots of the curve, from 3 to 10. They do not bear on the slope or intercept.
    strata
        Columns whose combinations each get an intercept, so that the slope is that within them.
        The other rows pool everyone. By default the column `fold`, if there is one. `[]` pools.
    {shared}

    Examples
    --------
    >>> df = pl.DataFrame({"time": [1, 3, 5, 5], "event": [1, 1, 0, 0], "p": [0.25] * 4})
    >>> df.survacc.calibration(risk="p", horizon=4).select("metric", "estimate").row(0)
    ('observed_expected', 2.0)
    """
    return score(frame, Calibration(method, knots), locals())
