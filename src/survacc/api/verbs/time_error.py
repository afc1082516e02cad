"""The error of predicted times."""

from concurrent.futures import Executor

from survacc.api.driver import score
from survacc.api.glossary import documented
from survacc.data.columns import Column, Columns, Frame
from survacc.data.times import Times
from survacc.inference.metric import CensoringChoice, Predictions
from survacc.metrics.whole_curves.time_error import Loss, Method, TimeError


@documented
def time_error(
    frame: Frame,
    *,
    predicted: Predictions | None = None,
    survival: Predictions | None = None,
    horizon: Times,
    loss: Loss = "absolute",
    method: Method = "ipcw",
    landmark: Times | Column | None = None,
    time: Column = "time",
    event: Column = "event",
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
    """The mean loss between the predicted and the true time of the event.

    Both times are cut at the end of the window, since follow-up says nothing of later ones. With
    Durations, the error is in days.

    Parameters
    ----------
    predicted
        A column of predicted times, in the form and unit of `time`, or a list or dict of them.
    survival
        Or else survival curves. Each predicts its median, or for the squared loss its mean within
        the window, as those are the best predictions under each loss.
    loss
        The absolute or the squared difference.
    method
        `"ipcw"` leaves out those censored in the window, and weighs the others by the inverse
        chance of remaining uncensored. `"hinge"` charges them only for a prediction before their
        time. It is a lower bound, which favours late predictions.
    {shared}

    Examples
    --------
    >>> df = pl.DataFrame({"time": [2, 9], "event": [1, 0], "guess": [3, 20]})
    >>> df.survacc.time_error(predicted="guess", horizon=5)["estimate"].to_list()
    [0.5]
    """
    return score(frame, TimeError(loss, method), locals())
