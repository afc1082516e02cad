"""The decision curve."""

from concurrent.futures import Executor

from survacc.api.driver import score
from survacc.api.glossary import documented
from survacc.data.columns import Column, Columns, Frame
from survacc.data.times import Numbers, Times
from survacc.inference.metric import CensoringChoice, Predictions
from survacc.metrics.net_benefit.estimate import NetBenefit


@documented
def net_benefit(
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
    reference: str | None = None,
    bootstrap: int | None = None,
    seed: int = 0,
    executor: Executor | None = None,
) -> Frame:
    """True less weighted false positives per subject, of treating those with `risk > threshold`.

    A false positive weighs threshold / (1 - threshold). The risk among the treated is their own
    Kaplan-Meier risk (Aalen-Johansen's with `cause`), which is null if the last of them is censored
    inside the window. Where censoring weights differ between subjects, as in bands or under a
    formula or a curve, it is their weighted share of cases.

    The result has a row per `threshold`. The predictions `"treat all"` and `"treat none"` are added
    last, and can be the `reference`. Time grows with rows times thresholds, and memory with rows
    alone.

    Parameters
    ----------
    thresholds
        A risk or a list of risks, from 0 to below 1. By default 0.01, 0.02, ..., 0.99.
    {shared}

    Examples
    --------
    >>> df = pl.DataFrame({"time": [1, 3, 5, 5], "event": [1, 1, 0, 0], "p": [0.9, 0.7, 0.6, 0]})
    >>> df.survacc.net_benefit(risk="p", horizon=4, thresholds=0.5)["estimate"].round(9).to_list()
    [0.25, 0.0, 0.0]
    """
    return score(frame, NetBenefit(thresholds), locals())
