"""The likelihood of whole curves."""

from concurrent.futures import Executor

from survacc.api.driver import score
from survacc.api.glossary import documented
from survacc.data.columns import Column, Columns, Frame
from survacc.data.times import Times
from survacc.inference.metric import Predictions
from survacc.metrics.whole_curves.log_likelihood import LogLikelihood


@documented
def log_likelihood(
    frame: Frame,
    *,
    risk: Predictions | None = None,
    survival: Predictions | None = None,
    times: Times | None = None,
    landmark: Times | Column | None = None,
    time: Column = "time",
    event: Column = "event",
    entry: Column | None = None,
    id: Column | None = None,
    weight: Column | None = None,
    count: Column | None = None,
    by: Columns | None = None,
    confidence: float | None = 0.95,
    reference: str | None = None,
    bootstrap: int | None = None,
    seed: int = 0,
    executor: Executor | None = None,
) -> Frame:
    """The mean of log f(time) for events and log S(time) for the censored. Higher is better.

    Every curve is read at `times` and joined by lines from S(0) = 1, so that step curves have a
    density too, and all are judged alike. With Durations, the density is per day. An outcome that
    was given no chance makes the estimate minus infinity.

    Parameters
    ----------
    risk, survival
        A curve of cumulative incidence or of survival, or a list or dict of them.
    times
        Where to read the curves, counted from time 0. Follow-up is cut at the last. By default, 20
        quantiles of the event times that every curve reaches. To compare different cohorts or
        calls, pass the same `times` to each.
    {shared}

    Examples
    --------
    >>> df = pl.DataFrame({"time": [1, 2], "event": [1, 0]})
    >>> result = df.survacc.log_likelihood(survival=lambda t: 1 - t / 4, times=[2])
    >>> round(result["estimate"].exp().item() ** 2, 3)
    0.125
    """
    return score(frame, LogLikelihood(times), locals())
