"""A model from the figures in a paper."""

from collections.abc import Iterable, Mapping

import polars as pl

from survacc.api.glossary import documented
from survacc.data.times import Time
from survacc.models.linear_score import PublishedScore
from survacc.models.published import PublishedModel


@documented
def published(
    formula: str,
    coefficients: Mapping[str, float] | Iterable[float] | pl.DataFrame,
    *,
    baseline: Mapping[Time, float] | pl.DataFrame | None = None,
) -> PublishedModel:
    """A proportional hazards model from its published coefficients and baseline survival.

    Its `risk_score` is the sum of each term times its coefficient, and its `survival` is the
    baseline to the power exp(score). Nothing is learnt from the rows that it scores, so a spline
    must be given its knots and bounds, and a centred term is written as `I(age - 60)`.

    Parameters
    ----------
    formula, coefficients
        As for `with_risk_score`. If the paper subtracts a mean score, pass minus that as
        `"Intercept"`.
    baseline
        The survival where the score is 0: a dict by time, or a frame as `model.baseline()` gives
        it, whose further columns are strata. A column `incidence` in place of `survival` makes a
        Fine-Gray model. Between two times the hazard is constant. After the last the curve is
        null, and a time before the first is refused. Without a baseline there is only the score.

    Examples
    --------
    >>> import survacc
    >>> model = survacc.published("I(age - 60)", [0.05], baseline={5: 0.8})
    >>> pl.DataFrame({"age": [60, 74]}).select(model.survival(5))["survival"].round(2).to_list()
    [0.8, 0.64]
    """
    from survacc.models.formulas.published import published_columns

    published_columns(formula)
    return PublishedModel.of(PublishedScore.of(formula, coefficients), baseline)
