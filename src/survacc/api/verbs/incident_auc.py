"""The incident/dynamic AUC along follow-up."""

from concurrent.futures import Executor

from survacc.api.driver import score
from survacc.api.glossary import documented
from survacc.data.columns import Column, Columns, Frame
from survacc.data.times import Times
from survacc.inference.metric import Predictions
from survacc.metrics.incident_auc.estimate import IncidentAuc
from survacc.metrics.incident_auc.methods import KNOTS, Method


@documented
def incident_auc(
    frame: Frame,
    *,
    risk: Predictions | None = None,
    survival: Predictions | None = None,
    method: Method = "smoothed",
    at: Times | None = None,
    knots: int = KNOTS,
    landmark: Times | Column | None = None,
    horizon: Times | None = None,
    time: Column = "time",
    event: Column = "event",
    cause: int | str | None = None,
    entry: Column | None = None,
    id: Column | None = None,
    weight: Column | None = None,
    count: Column | None = None,
    by: Columns | None = None,
    censoring: str | None = None,
    confidence: float | None = 0.95,
    reference: str | None = None,
    bootstrap: int | None = None,
    seed: int = 0,
    executor: Executor | None = None,
) -> Frame:
    """The chance that one who has the event at time t outscores a control (incident/dynamic AUC).

    Controls are those at risk at t who have no event of any cause then. Equal predictions earn
    half a pair. The result has a row per `time`; its `n` and `n_events` describe the whole curve.

    Parameters
    ----------
    risk
        Scores in which higher means sooner: a column, or a list, selector or dict of them. Give
        exactly one of `risk` and `survival`.
    survival
        Probabilities of staying event-free, in the same forms as `risk`.
    method
        `"nonparametric"` is the share of the pairs at t that are ranked right, which is noisy.
        `"smoothed"` is a penalised cubic spline through those shares, with mgcv's approximate band;
        with `weight` or `id` its interval takes `bootstrap`. `"semiparametric"` replaces the cases
        by the whole risk set, in proportion to exp(score). It needs a log hazard ratio, and as it
        ignores whose event it was, it rewards overfitting and outliers.
    at
        The times to report, in the order given; by default each event time that has a control.
        The non-parametric estimate exists at event times only. Beyond the first and last of them
        the spline goes on as a line, for as long as anyone is at risk.
    knots
        The most knots that the spline may have, from 3 to 200. REML chooses its smoothness.
    horizon
        Use the events up to this long after the landmark.
    censoring
        `"independent"` uses one censoring curve, even where censoring depends on the prediction.
        A formula such as `"~ age + site"` gives a curve to each band of that Cox model's score.
    {shared}

    Examples
    --------
    >>> df = pl.DataFrame({"time": [1, 2, 3, 3], "event": [1, 1, 0, 0], "x": [4, 2, 3, 1]})
    >>> df.survacc.incident_auc(risk="x", method="nonparametric")["time", "estimate"].rows()
    [(1.0, 1.0), (2.0, 0.5)]
    """
    return score(frame, IncidentAuc(method, at, knots), locals())
