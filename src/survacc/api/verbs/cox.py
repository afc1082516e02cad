"""The Cox proportional hazards model."""

import polars as pl

from survacc.api.glossary import documented
from survacc.data.columns import Column, Columns
from survacc.data.selection import Selection
from survacc.inference.intervals import check_confidence
from survacc.models.cox.fitting import Fitter, Ties
from survacc.models.cox.model import CoxModel
from survacc.models.cox.training import Training


@documented
def cox(
    frame: pl.DataFrame | pl.LazyFrame,
    formula: str,
    *,
    time: Column = "time",
    event: Column = "event",
    cause: int | str | None = None,
    entry: Column | None = None,
    id: Column | None = None,
    weight: Column | None = None,
    count: Column | None = None,
    strata: Columns | None = None,
    ties: Ties = "efron",
    penalty: float = 0,
    confidence: float | None = 0.95,
) -> CoxModel:
    """Fit a Cox model, as R's `coxph` does, with the survival curve of its `survfit`.

    A LazyFrame is collected, but only the columns that the model reads.

    Parameters
    ----------
    formula
        The covariates, such as `"age * sex + np.log(crp) + C(grade)"`.
    cause
        Model the hazard of this cause. `event` then holds a number for each cause and 0 for
        censored, or a name for each and `"censored"`. The other causes are fitted too, for
        `incidence`, as in riskRegression's `CSC`.
    id
        The subject. Standard errors are robust, with a subject's rows as one cluster.
    weight
        Sampling weight; standard errors are robust. A row of weight 0 is ignored.
        For a number of identical subjects, use `count`.
    strata
        Columns whose combinations each have their own baseline hazard. On stacked landmark data,
        `strata="landmark", id=...` gives a landmark Cox model.
    ties
        Efron's or Breslow's treatment of tied events, in the likelihood and in the curve.
    penalty
        Ridge penalty: `penalty / 2` times the sum of the squared coefficients comes off the log
        partial likelihood. Terms are not rescaled; write `standardize(x)` for that.
    {shared}

    Returns
    -------
    CoxModel
        With `coefficients`, `risk_score` (an expression), `baseline`, and the curve `survival` or,
        with `cause`, `incidence`.

    Raises
    ------
    FitError
        If a term is collinear, a coefficient runs to infinity, or the fit does not converge.

    Examples
    --------
    >>> df = pl.DataFrame({"time": [1, 2, 3], "event": [1, 1, 0], "x": [1, 0, 1]})
    >>> model = df.survacc.cox("x")
    >>> model.coefficients["hazard_ratio"].round(3).to_list()
    [0.707]
    >>> df.select(model.survival(2))["survival"].round(3).to_list()
    [0.493, 0.368, 0.493]
    """
    check_confidence(confidence)
    fitter, selection = Fitter(ties, penalty), Selection(frame)
    columns = {
        "time": time,
        "event": event,
        "entry": entry,
        "id": id,
        "weight": weight,
        "count": count,
    }
    training = Training.select(
        selection, formula, fitter, confidence, strata, cause=cause, **columns
    )
    return training.cox(selection.collect())
