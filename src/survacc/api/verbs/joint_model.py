"""A joint model of a repeatedly measured marker and an event time."""

import warnings

import polars as pl

from survacc.api.glossary import documented
from survacc.data.columns import Column
from survacc.inference.intervals import check_confidence
from survacc.models.joint.model import JointModel


@documented
def joint_model(
    frame: pl.DataFrame | pl.LazyFrame,
    marker: str,
    *,
    random: str,
    hazard: str = "1",
    id: Column,
    visit: str,
    time: Column = "time",
    event: Column = "event",
    knots: int | None = None,
    confidence: float | None = 0.95,
) -> JointModel:
    """Fit a marker's trajectory, and a hazard that follows it, by maximum likelihood.

    The marker is a linear mixed model: a subject's true value m(t), plus normal error. The hazard
    is a spline baseline times exp(covariates + association m(t)).

    A null marker is missing at random, and a subject with none still contributes survival. So in
    a case-cohort study, pass the whole cohort, with the marker null outside the sample. Passing
    only the sampled subjects biases the fit.

    Parameters
    ----------
    frame
        One row per visit. A subject who was never measured has one row, whose marker is null and
        whose visit may be. A LazyFrame is collected.
    marker
        The marker and its fixed effects, such as `"np.log(y) ~ age + year"`. Of the columns on the
        right, only the visit time may change within a subject.
    random
        The terms whose coefficients differ between subjects, with any correlation. `"year"` gives
        an intercept and a slope, and `"1"` an intercept.
    hazard
        The baseline covariates of the hazard. `"1"` gives none.
    id
        The subject.
    visit
        The name of the column with the time of the visit, on the scale of `time`. It may be
        negative. Formulas see a Duration in days.
    time, event
        The end of the subject's follow-up, and whether the event ended it, in each of their rows.
    knots
        The number of inner knots of the log baseline hazard, a cubic B-spline. They lie at
        quantiles of the event times. By default there is one per 20 events, and at most 5.
    confidence
        The level of the intervals. `None` leaves standard errors out.

    Raises
    ------
    FitError
        If there are too few events, a term is collinear or runs to infinity, or the fit does not
        converge.

    Warns
    -----
    UserWarning
        If a variance of the random effects is on the boundary.

    Examples
    --------
    >>> import survacc
    >>> visits = survacc.simulate.joint_cohort(300)
    >>> model = visits.survacc.joint_model(
    ...     "y ~ year + I(year**2)", random="year", hazard="group", id="id", visit="year"
    ... )
    >>> model.coefficients["term"].head(5).to_list()
    ['Intercept', 'year', 'I(year ** 2)', 'group', 'association']
    """
    from survacc.models.joint.training import train
    from survacc.models.joint.visits import Specification

    check_confidence(confidence)
    given = Specification(marker, random, hazard, id, visit, time, event)
    model = train(frame, given, knots, confidence)
    if model.note is not None:
        warnings.warn(model.note, stacklevel=3)
    return model
