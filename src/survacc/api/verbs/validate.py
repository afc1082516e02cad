"""Internal validation of any learner."""

from concurrent.futures import Executor
from typing import Literal

from survacc.api.glossary import documented
from survacc.api.validating import Validation
from survacc.data.columns import Column, Columns, Frame
from survacc.data.times import Times
from survacc.inference.metric import CensoringChoice
from survacc.metrics.calibration.recalibration import Method
from survacc.models.cox.fitting import Ties
from survacc.validation.learners import GivenLearners


@documented
def validate(
    frame: Frame,
    learners: GivenLearners,
    *,
    horizon: Times,
    method: Literal["cross_validation", "bootstrap"] = "cross_validation",
    folds: int | Column = 5,
    repeats: int | None = None,
    resamples: int = 200,
    calibration: Method = "ipcw",
    landmark: Times | Column | None = None,
    time: Column = "time",
    event: Column = "event",
    cause: int | str | None = None,
    entry: Column | None = None,
    id: Column | None = None,
    weight: Column | None = None,
    count: Column | None = None,
    by: Columns | None = None,
    strata: Columns | None = None,
    ties: Ties = "efron",
    penalty: float = 0,
    censoring: CensoringChoice | None = None,
    confidence: float | None = 0.95,
    reference: str | None = None,
    seed: int = 0,
    executor: Executor | None = None,
) -> Frame:
    """How a model that is fitted to all rows will do on new data, by `evaluate`'s eight metrics.

    The learner is fitted to all rows, and again to each fold or resample. So all that it learns
    from the data is validated: a formula's levels, knots and means, and a function's tuning or
    choice of variables. A step that was taken before the call is not.

    Parameters
    ----------
    learners
        A learner, or a list or dict of them. One is a formula, which gives a Cox model (with
        `cause`, one of each cause), or a function `learner(train, test)`. That gets two DataFrames
        with all columns, in random order and without rows of weight 0. It returns a survival curve
        (with `cause`, an incidence curve), or each test row's risk in the window, as an array or an
        expression. For several windows, the array has a column for each, landmark by landmark.
    method
        `"cross_validation"` averages over repeats. The concordances, the AUC and the slope compare
        subjects within folds, and censoring weights come from the whole cohort. Its models see
        fewer rows than the final one, so it errs a little on the low side.
        `"bootstrap"` is Harrell's correction, as in R's `rms::validate`: the apparent value, less
        what a resample's model gains on that resample over the original rows. It flatters learners
        that memorise, and models with few events for each term.
    folds
        How many folds to draw, balanced on events. Or a column that holds each row's fold.
    repeats
        How often to draw the folds: by default 10 times, and a column of `folds` once. A single
        repeat cannot measure the effect of refitting, so its standard errors are √2 times the
        usual.
    resamples
        How many resamples the bootstrap draws. A function's `train` holds a row once for each time
        that it was drawn, with the same `id`.
    calibration
        As in `evaluate`.
    id
        The subject or cluster. Its rows share a fold, are drawn together, and count as one in
        standard errors. Stacked landmark data need it.
    weight
        Sampling weight, in the metrics and in a formula's fit. A function must use it itself.
        For a number of identical subjects, use `count`.
    count
        The number of identical subjects that a row stands for. They are written out, so there may
        be 20 million at most. A function gets a row for each, and 1 in a plain `count` column.
    strata, ties, penalty
        For a formula, as in `cox`. A column of `landmark` is a stratum too.
    reference
        The name of one learner. Adds the others' differences from it, on the same folds or draws.
    seed
        Fixes the draws. They depend on neither the learners nor the order of the rows, as all of
        the frame's columns are read to tell tied rows apart.
    executor
        A `concurrent.futures.Executor` to run the fits on. It changes no bit of the result. For
        processes, a function must pickle. Without one, a function is called from one thread.
    {shared}

    Returns
    -------
    DataFrame or LazyFrame
        The rows and columns of `evaluate`. `estimate` is for new data, `apparent` is for the rows
        that the model was fitted to, and `optimism` is `apparent - estimate`. Standard errors,
        intervals and p-values allow for the refitting. A fit that fails in a fold or resample is
        left out and counted in `note`. A `difference` rests on the fits that both learners
        completed, so it may then differ from the gap between their estimates.

    Raises
    ------
    FitError
        If a formula cannot be fitted to all rows. A function's own error there is passed on.

    Examples
    --------
    >>> df = survacc.simulate.weibull_cohort(100)
    >>> result = df.survacc.validate("x1 * x2 * x3", horizon=0.4).filter(metric="auc")
    >>> result.select(pl.col("apparent", "estimate").round(2)).row(0)
    (0.89, 0.87)
    """
    return Validation(frame, locals()).run(frame)
