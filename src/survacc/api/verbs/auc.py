"""The AUC over a window of time."""

from concurrent.futures import Executor

from survacc.api.driver import score
from survacc.api.glossary import documented
from survacc.data.columns import Column, Columns, Frame
from survacc.data.times import Times
from survacc.inference.metric import AfterCensoring, CensoringChoice, Predictions
from survacc.metrics.auc.estimate import Auc, Method


@documented
def auc(
    frame: Frame,
    *,
    risk: Predictions | None = None,
    survival: Predictions | None = None,
    horizon: Times,
    method: Method = "ipcw",
    integrated: bool = False,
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
    survival_after_censoring: AfterCensoring | None = None,
    confidence: float | None = 0.95,
    reference: str | None = None,
    bootstrap: int | None = None,
    seed: int = 0,
    executor: Executor | None = None,
) -> Frame:
    """The chance that a case is given a higher risk than a control (cumulative/dynamic AUC).

    The window is (landmark, landmark + horizon], and those with the event in it are the cases. A
    control is event-free at its end, or fails of another cause. Equal predictions earn half a pair.

    Parameters
    ----------
    method
        What to do about those censored in the window. `"ipcw"` leaves them out and weighs the
        others by the inverse chance of remaining uncensored. `"model"` counts each as part case
        and part control, by a model's curve, in the pairs whose case leaves first. `"imputed"`
        does so in all pairs. The last two let a model grade itself.
    integrated
        Give one average over the horizons, each weighted by the Kaplan-Meier mass since the one
        before. One horizon gives the average over the whole window.
    {shared}

    Examples
    --------
    >>> df = pl.DataFrame({"time": [1, 3, 5, 5], "event": [1, 1, 0, 0], "p": [9, 4, 5, 1]})
    >>> df.survacc.auc(risk="p", horizon=4)["estimate"].to_list()
    [0.75]
    """
    return score(frame, Auc(method, integrated), locals())
