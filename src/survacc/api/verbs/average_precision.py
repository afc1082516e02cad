"""The area under the precision-recall curve."""

from concurrent.futures import Executor

from survacc.api.driver import score
from survacc.api.glossary import documented
from survacc.data.columns import Column, Columns, Frame
from survacc.data.times import Times
from survacc.inference.metric import CensoringChoice, Predictions
from survacc.metrics.average_precision import AveragePrecision


@documented
def average_precision(
    frame: Frame,
    *,
    risk: Predictions | None = None,
    survival: Predictions | None = None,
    horizon: Times,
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
    reference: str | None = None,
    bootstrap: int | None = None,
    seed: int = 0,
    executor: Executor | None = None,
) -> Frame:
    """The mean, over the cases, of the share of cases among those ranked at least as high.

    Cases, controls and weights are those of `auc`. Without censoring it is scikit-learn's
    `average_precision_score`. A useless prediction scores the risk of the event in the window.

    Parameters
    ----------
    {shared}

    Examples
    --------
    >>> df = pl.DataFrame({"time": [1, 3, 5, 5], "event": [1, 1, 0, 0], "p": [9, 1, 5, 4]})
    >>> df.survacc.average_precision(risk="p", horizon=4)["estimate"].to_list()
    [0.75]
    """
    return score(frame, AveragePrecision(), locals())
