"""The headline metrics of a validation."""

from concurrent.futures import Executor

from survacc.api.driver import score
from survacc.api.glossary import documented
from survacc.data.columns import Column, Columns, Frame
from survacc.data.times import Times
from survacc.inference.metric import CensoringChoice, Predictions
from survacc.metrics.calibration.recalibration import Method
from survacc.metrics.evaluate import Evaluate


@documented
def evaluate(
    frame: Frame,
    *,
    risk: Predictions | None = None,
    survival: Predictions | None = None,
    horizon: Times,
    calibration: Method = "ipcw",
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
    """Discrimination, overall accuracy and calibration of predicted risks, in one table.

    The rows are Harrell's and Uno's `concordance` up to the horizon, `auc`, the Brier score and the
    scaled one of `prediction_error`, and `observed_expected`, `slope` and `ici` of `calibration`.
    Each equals what its own verb gives, but the data are read and sorted once. With `strata`
    or a column `fold`, the concordances, the AUC and the slope are those within them. Under a
    `censoring` curve, Uno's C is null, as it takes no such curve.

    Parameters
    ----------
    calibration
        The `method` of the verb `calibration`: `"ipcw"`, `"pseudo"` or `"cox"`.
    {shared}

    Examples
    --------
    >>> df = pl.DataFrame({"time": [1, 3, 5, 5], "event": [1, 1, 0, 0], "p": [1.0, 0.5, 0.5, 0]})
    >>> df.survacc.evaluate(risk="p", horizon=4).select("metric", "estimate").rows()[2:5]
    [('auc', 0.875), ('brier_score', 0.125), ('scaled_brier_score', 0.5)]
    """
    return score(frame, Evaluate(calibration), locals())
