"""The Fine-Gray model of a cause's cumulative incidence."""

import polars as pl

from survacc.api.glossary import documented
from survacc.data.columns import Column, Columns
from survacc.data.selection import Selection
from survacc.errors import InputError
from survacc.inference.intervals import check_confidence
from survacc.models.cox.fine_gray import FineGraySets
from survacc.models.cox.fitting import Fitter
from survacc.models.cox.model import FineGrayModel
from survacc.models.cox.training import Training


@documented
def fine_gray(
    frame: pl.DataFrame | pl.LazyFrame,
    formula: str,
    *,
    cause: int | str | None = None,
    time: Column = "time",
    event: Column = "event",
    id: Column | None = None,
    weight: Column | None = None,
    count: Column | None = None,
    strata: Columns | None = None,
    penalty: float = 0,
    confidence: float | None = 0.95,
) -> FineGrayModel:
    """Fit proportional hazards to the cumulative incidence of a cause, as cmprsk's `crr` does.

    Those who have another cause stay at risk, weighted by the chance that they would still be
    followed. That assumes censoring which, within a stratum, does not depend on the covariates.
    Standard errors are robust and allow for the estimated weights. Ties are Breslow's.

    Parameters
    ----------
    formula
        The covariates, as for `cox`.
    strata
        Columns whose combinations each have their own baseline and their own censoring curve.
    penalty
        Ridge penalty, as for `cox`.
    id
        A cluster, such as a family, for the standard errors.
    {shared}

    Returns
    -------
    FineGrayModel
        With `coefficients`, `risk_score` (an expression), `incidence` (a curve) and `baseline`.
        Its `hazard_ratio` is a subdistribution hazard ratio, as the column `note` says.

    Raises
    ------
    FitError
        If a term is collinear, a coefficient runs to infinity, or the fit does not converge.

    Examples
    --------
    >>> df = pl.DataFrame({"time": [1, 2, 3], "event": [2, 1, 1], "x": [1, 1, 0]})
    >>> model = df.survacc.fine_gray("x", cause=1)
    >>> model.coefficients["hazard_ratio"].round(3).to_list()
    [0.707]
    >>> df.select(model.incidence(3))["incidence"].round(3).to_list()
    [0.507, 0.507, 0.632]
    """
    if cause is None:
        raise InputError(
            "`fine_gray` needs the `cause` of interest, with `event` holding 0 for censored and a "
            "number for each cause. For one kind of event, use `cox`."
        )
    check_confidence(confidence)
    fitter, selection = Fitter("breslow", penalty, FineGraySets), Selection(frame)
    columns = {"time": time, "event": event, "id": id, "weight": weight, "count": count}
    training = Training.select(
        selection, formula, fitter, confidence, strata, cause=cause, **columns
    )
    return training.fine_gray(selection.collect())
