"""The linear predictor of a published model."""

from collections.abc import Iterable, Mapping

import polars as pl

from survacc.api.glossary import documented
from survacc.data.columns import Frame, column
from survacc.data.selection import check_frame
from survacc.errors import InputError
from survacc.models.linear_score import PublishedScore


@documented
def with_risk_score(
    frame: Frame,
    formula: str,
    coefficients: Mapping[str, float] | Iterable[float] | pl.DataFrame,
    *,
    name: str = "risk",
) -> Frame:
    """Add the linear predictor of a published model: the sum of each term times its coefficient.

    The score is not centred, and is null where a covariate is. Nothing is learnt from these rows,
    so a spline must be given its knots and bounds, and `center(x)` is written as `I(x - 60)`.

    Parameters
    ----------
    formula
        The model's terms, such as `"age + stage + I(size > 50)"`.
    coefficients
        A dict from terms to values, a list in the order that the terms are written, or a frame with
        the columns `term` and `estimate`. A level of a category is named as in `"stage[T.II]"`, and
        the one level without a coefficient is the reference. The key `"Intercept"` adds a constant.
    name
        The new column.

    Examples
    --------
    >>> df = pl.DataFrame({"age": [50, 70], "stage": ["I", "II"]})
    >>> scored = df.survacc.with_risk_score("age + stage", {"age": 0.02, "stage[T.II]": 0.5})
    >>> scored["risk"].round(2).to_list()
    [1.0, 1.9]
    """
    check_frame(frame)
    if not isinstance(name, str):
        raise InputError(f"`name` must be a string, got {type(name).__name__}.")
    model = PublishedScore.of(formula, coefficients).terms(frame.collect_schema())
    score = pl.struct(map(column, model.design.columns)).map_batches(
        lambda rows: model.score(rows.struct.unnest()),
        pl.Float64,
        is_elementwise=model.is_row_wise,
    )
    return frame.with_columns(score.alias(name))
