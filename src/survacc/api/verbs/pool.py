"""One result from those of several imputations."""

from survacc.api.glossary import documented
from survacc.data.columns import Frame
from survacc.inference.pooling import OverImputations


@documented
def pool(frame: Frame, *, over: str, confidence: float = 0.95) -> Frame:
    """Combine the results of several imputed data sets by Rubin's rules.

    Score each data set by itself, as with `by="imputation"`, and pool the result. Imputations that
    are scored as one cohort count each subject several times, and give intervals that are far too
    narrow.

    It takes any result with an estimate and a standard error: metrics, their differences, curves,
    `roc`, `risk_sets` and a model's `coefficients`. Rows that differ only in `over` become one, so
    curves must have been read at the same points, with `at=` or `thresholds=`. Calibration groups
    are matched by their order.

    Estimates are pooled on the scale of their interval, such as the logit for an AUC and the log
    for O/E, or as they stand if one lies at the edge of that scale. The interval and `p_value` are
    Student's, on Rubin's degrees of freedom, as from R's `mice::pool(dfcom=Inf)`. Where the
    imputations' own intervals allow for few cases, the pooled one (at a level of 0.95 or more) is
    no narrower than the median imputation's. `p_value` is never below the median one. The interval
    of the ICI and its relatives reaches as low as any imputation's.

    Parameters
    ----------
    frame
        The results of all imputations, in one frame.
    over
        The column that tells the imputations apart.
    confidence
        The level of the intervals. Give that of the result.

    Returns
    -------
    DataFrame or LazyFrame
        The same columns without `over`, and a `note`. Counts and other numbers without a standard
        error are averages. If any imputation lacks an estimate or its standard error, so does the
        pooled row, and `note` says in how many. The `p_value` of `d_calibration` is dropped.

    Examples
    --------
    >>> fits = pl.DataFrame({"m": [1, 2, 3], "estimate": [0.4, 0.5, 0.6], "std_error": 0.2})
    >>> fits.survacc.pool(over="m").select(pl.col("estimate", "std_error").round(3)).rows()
    [(0.5, 0.231)]
    """
    return OverImputations(frame, over, confidence)(frame)
