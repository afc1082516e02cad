"""Metrics for arrays, for repeated calls and for scikit-learn."""

from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike

from survacc.api.arrays import ArrayMetric
from survacc.api.scorer import Scorer
from survacc.api.verbs.auc import auc
from survacc.api.verbs.average_precision import average_precision
from survacc.api.verbs.concordance import concordance
from survacc.api.verbs.log_likelihood import log_likelihood
from survacc.api.verbs.prediction_error import prediction_error
from survacc.api.verbs.time_error import time_error
from survacc.data.columns import check_choice

# The verbs that give one number for each window.
SCALARS: dict[str, Callable[..., Any]] = {
    verb.__name__: verb
    for verb in (auc, average_precision, concordance, log_likelihood, prediction_error, time_error)
}


def metric(name: str, *, time: ArrayLike, event: ArrayLike, **keywords: Any) -> ArrayMetric:
    """A function from predictions to a number, for an outcome that is checked and sorted once.

    It runs the verb's own code, without standard errors, and it pickles.

    Parameters
    ----------
    name
        `"auc"`, `"average_precision"`, `"concordance"`, `"log_likelihood"`, `"prediction_error"` or
        `"time_error"`.
    time, event
        Anything that numpy can read.
    **keywords
        Those of the verb, with arrays where that takes columns.

    Returns
    -------
    callable
        It takes `risk=`, `survival=` or `predicted=`: a value per row, or a matrix of rows by times
        with the `times`, `interpolation` and `extend` of `curve`. It gives a float, which is NaN
        where the verb gives null, or for several windows an array.

    Examples
    --------
    >>> c_index = survacc.metric("concordance", time=[1, 2, 3], event=[1, 1, 0])
    >>> c_index(risk=[3, 2, 1]), c_index(risk=[1, 2, 3])
    (1.0, 0.0)
    """
    check_choice(name, "name", list(SCALARS))
    return ArrayMetric(SCALARS[name], {"time": time, "event": event, **keywords})


def scorer(name: str, **keywords: Any) -> Scorer:
    """A `scoring=` for scikit-learn's searches, on scikit-survival's models and `y`.

    Higher is better, so errors are negated. A ranking comes from the model's `predict`, and curves
    from its `predict_survival_function`. A fold that has no estimate, as when its follow-up ends
    before the horizon, raises an `InputError`. Pass `error_score="raise"` to the search, which
    otherwise turns that into a warning and goes on.

    Parameters
    ----------
    name, **keywords
        As for `metric`, without the outcome.

    Examples
    --------
    >>> survacc.scorer("auc", horizon=365)
    survacc.scorer('auc', horizon=365)
    """
    check_choice(name, "name", list(SCALARS))
    return Scorer(SCALARS[name], keywords)
