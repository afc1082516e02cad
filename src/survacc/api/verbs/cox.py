"""The Cox proportional hazards model."""

from typing import Any

import numpy as np
import polars as pl

from survacc.api.glossary import documented
from survacc.data.columns import Column, Columns, listed
from survacc.data.outcome import Outcome
from survacc.data.selection import Selection
from survacc.inference.intervals import check_confidence
from survacc.models.cox.curve import CoxCurve
from survacc.models.cox.fitting import Covariates, Fitter, Ties, baseline_of
from survacc.models.cox.model import CoxModel
from survacc.models.cox.strata import Strata
from survacc.models.linear_score import LinearScore
from survacc.numerics.arrays import CASE


@documented
def cox(
    frame: pl.DataFrame | pl.LazyFrame,
    formula: str,
    *,
    time: Column = "time",
    event: Column = "event",
    cause: int | None = None,
    entry: Column | None = None,
    id: Column | None = None,
    weight: Column | None = None,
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
        Model the hazard of this cause, with `event` holding 0 for censored and a number for each
        cause. Such a model has a score and no curve.
    id
        The subject. Standard errors are robust, with a subject's rows as one cluster.
    weight
        Sampling weight; standard errors are robust. A row of weight 0 is ignored.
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
        With `coefficients`, `risk_score` (an expression) and `survival` (a curve).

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
    covariates = Covariates.select(selection, [formula])
    outcome = Outcome.select(selection, time, event, cause, entry, id, weight, strata)
    selected = selection.collect()
    cohort = outcome.read(selected)
    design, maximum = fitter.fit(formula, covariates.read(selected), cohort)

    robust, covariance = weight is not None or id is not None, None
    if confidence is not None:
        covariance = maximum.inverse
        if robust:
            covariance = maximum.sandwich(cohort.subject if cohort.has_clusters else None)

    known_strata = None
    if outcome.strata:
        firsts = cohort.rows[cohort.bounds[:-1]]
        known_strata = Strata.of(
            [pair for item in listed(strata) for pair in selection.expand(item, "strata").items()],
            [field.read(selected).gather(firsts) for field in outcome.strata],
        )
    linear = LinearScore(design, maximum.coefficients, maximum.likelihood.centre)
    baseline: Any = baseline_of(maximum, cohort) if cause is None else None
    return CoxModel(
        CoxCurve(linear, baseline, known_strata),
        covariance=covariance,
        confidence=None if confidence is None else float(confidence),
        robust=robust,
        ties=ties,
        penalty=float(penalty),
        cause=None if cause is None else int(cause),
        n=len(cohort),
        n_events=int(np.count_nonzero(cohort.status == CASE)),
        log_likelihood=maximum.value,
        null_log_likelihood=maximum.null_value,
    )
