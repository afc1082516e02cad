"""The Brier score and its relatives."""

from concurrent.futures import Executor

from survacc.api.driver import score
from survacc.api.glossary import documented
from survacc.data.columns import Column, Columns, Frame
from survacc.data.times import Times
from survacc.inference.metric import AfterCensoring, CensoringChoice, Predictions
from survacc.metrics.prediction_error import Loss, Method, PredictionError


@documented
def prediction_error(
    frame: Frame,
    *,
    risk: Predictions | None = None,
    survival: Predictions | None = None,
    horizon: Times,
    method: Method = "ipcw",
    loss: Loss = "squared",
    scaled: bool = False,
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
    censoring: CensoringChoice | None = None,
    survival_after_censoring: AfterCensoring | None = None,
    confidence: float | None = 0.95,
    reference: str | None = None,
    bootstrap: int | None = None,
    seed: int = 0,
    executor: Executor | None = None,
) -> Frame:
    """The mean loss between the predicted risk of the event in a window and what happened.

    With the squared loss this is the Brier score. Predictions must be probabilities.

    Parameters
    ----------
    method
        What to do about those censored in the window. `"ipcw"` leaves them out and weighs the
        others by the inverse chance of remaining uncensored. `"model"` counts each as part case
        and part control, by a model's curve, which lets that model grade itself. No pairs are
        formed here, so `"imputed"` is the same.
    loss
        Of the distance d between risk and outcome: d squared, d itself, or -log(1 - d). The last
        is infinite if an outcome was given no chance.
    scaled
        Give 1 - error / the error of predicting the cohort's own average risk for everyone.
    integrated
        Give one average over the horizons, by the trapezoid rule. One horizon gives the average
        over the whole window, to three decimals. With `scaled`, both errors are averaged first.
    {shared}

    Examples
    --------
    >>> df = pl.DataFrame({"time": [1, 3, 5, 5], "event": [1, 1, 0, 0], "p": [1.0, 0.5, 0.5, 0]})
    >>> df.survacc.prediction_error(risk="p", horizon=4)["estimate"].to_list()
    [0.125]
    """
    return score(frame, PredictionError(method, loss, scaled, integrated), locals())
