"""Concordance over all of follow-up, or up to a horizon."""

from concurrent.futures import Executor
from typing import Literal, TypeAlias, get_args

from survacc.api.driver import score
from survacc.api.glossary import documented
from survacc.data.columns import Column, Columns, Frame, check_choice
from survacc.data.times import Times
from survacc.errors import InputError
from survacc.inference.metric import Metric, Predictions
from survacc.metrics.concordance.antolini import Antolini
from survacc.metrics.concordance.averaged import AveragedAuc
from survacc.metrics.concordance.gonen_heller import GonenHeller
from survacc.metrics.concordance.harrell_uno import HarrellUno
from survacc.metrics.incident_auc.methods import Method as IncidentMethod
from survacc.metrics.incident_auc.methods import refuse_knots
from survacc.metrics.life_table.smoother import Shape

Method: TypeAlias = Literal["harrell", "uno", "antolini", "gonen_heller", IncidentMethod]

_METHODS = get_args(Method)


@documented
def concordance(
    frame: Frame,
    *,
    risk: Predictions | None = None,
    survival: Predictions | None = None,
    method: Method = "harrell",
    horizon: Times | None = None,
    strata: Columns | None = None,
    knots: int | None = None,
    survival_shape: Shape | None = None,
    survival_knots: int | None = None,
    landmark: Times | Column | None = None,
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
    """The chance that, of two subjects, the one with the earlier event was given the higher risk.

    Equal predictions earn half a pair. An event precedes a censoring at the same time, and
    simultaneous events are not compared.

    Parameters
    ----------
    method
        `"harrell"` pairs a case with everyone who is followed longer. `"uno"` weighs those pairs by
        1 / G(t-)², which removes the dependence on censoring. `"antolini"` judges Harrell's pairs
        on two curves at the time of the case, as far as every curve reaches. It is exact for step
        curves and small cohorts, and otherwise within 2e-4. `"smoothed"`, `"nonparametric"` and
        `"semiparametric"` average that `incident_auc` over the event times, with weight
        2 f(t) S(t); their intervals take `bootstrap`. `"gonen_heller"` averages 1 / (1 + exp(-d))
        over every pair, d being the gap between its scores, which are taken as known. It and
        `"semiparametric"` need a log hazard ratio, and as they never look at who had the event,
        they reward overfitting and outliers.
    horizon
        Count events up to this long after the landmark. Except by Antolini, a curve is ranked then.
    knots
        For `"smoothed"`, the most knots of the spline through the AUC. By default 30. The other two
        averages take it so that one call can serve all three, and `note` says that it is idle.
    survival_shape, survival_knots
        For the three averages, the `shape` and `knots` of the `smooth_survival` that gives f.
    censoring
        `"independent"` uses one censoring curve, even where censoring depends on the prediction.
        A formula such as `"~ age + site"` gives a curve to each band of that Cox model's score.
    {shared}

    Examples
    --------
    >>> df = pl.DataFrame({"time": [4, 4, 4, 9], "event": [1, 1, 0, 0], "x": [3, 1, 2, 0]})
    >>> df.survacc.concordance(risk="x")["estimate"].to_list()
    [0.75]
    """
    return score(frame, _metric(method, knots, survival_shape, survival_knots), locals())


def _metric(
    method: Method, knots: int | None, shape: Shape | None, survival_knots: int | None
) -> Metric:
    check_choice(method, "method", _METHODS)
    if method == "smoothed" or method == "nonparametric" or method == "semiparametric":
        return AveragedAuc(method, knots, shape, survival_knots)
    if knots is not None:
        refuse_knots(method)
    if shape is not None or survival_knots is not None:
        raise InputError(
            f"`method={method!r}` smooths no survival curve, so it has no use for "
            "`survival_shape` or `survival_knots`. Leave them out, or pass one of the methods "
            f"{get_args(IncidentMethod)}."
        )
    if method == "antolini":
        return Antolini()
    return GonenHeller() if method == "gonen_heller" else HarrellUno(method)
