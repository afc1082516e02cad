"""The ROC curve over a window of time."""

from concurrent.futures import Executor

from survacc.api.driver import score
from survacc.api.glossary import documented
from survacc.data.columns import Column, Columns, Frame
from survacc.data.times import Numbers, Times
from survacc.inference.metric import CensoringChoice, Predictions
from survacc.metrics.roc.estimate import Roc


@documented
def roc(
    frame: Frame,
    *,
    risk: Predictions | None = None,
    survival: Predictions | None = None,
    horizon: Times,
    thresholds: Numbers | None = None,
    landmark: Times | Column | None = None,
    time: Column = "time",
    event: Column = "event",
    cause: int | str | None = None,
    entry: Column | None = None,
    id: Column | None = None,
    weight: Column | None = None,
    count: Column | None = None,
    by: Columns | None = None,
    censoring: CensoringChoice | None = None,
    confidence: float | None = 0.95,
    bootstrap: int | None = None,
    seed: int = 0,
    executor: Executor | None = None,
) -> Frame:
    """Sensitivity, specificity and predictive values of calling `risk > threshold` positive.

    Cases, controls and censoring weights are those of `auc`. With `survival=`, the risk is
    1 - survival. Round-off does not count as exceeding, so a survival of 0.7 is negative at 0.3.
    Intervals hold at each threshold by itself.

    Parameters
    ----------
    thresholds
        A number or a list. By default, minus infinity and every distinct prediction, so that the
        area under the curve by the trapezoid rule is `auc`.
    {shared}

    Returns
    -------
    DataFrame or LazyFrame
        A row per `threshold`, with the weighted share of cases who are positive (`sensitivity`), of
        controls who are negative (`specificity`), of positives who are cases (`ppv`) and of
        negatives who are controls (`npv`). Each has columns that end in `_std_error`, `_low` and
        `_high`. If an `id` has several rows in the window's cohort, those need `thresholds` or
        `bootstrap`. To compare models, use `auc` with `reference`.

    Examples
    --------
    >>> df = pl.DataFrame({"time": [1, 3, 5, 5], "event": [1, 1, 0, 0], "p": [9, 4, 5, 1]})
    >>> df.survacc.roc(risk="p", horizon=4)["sensitivity"].to_list()
    [1.0, 1.0, 0.5, 0.5, 0.0]
    """
    return score(frame, Roc(thresholds), locals())
