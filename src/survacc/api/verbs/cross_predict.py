"""Out-of-fold predictions."""

from collections.abc import Mapping
from concurrent.futures import Executor

import polars as pl

from survacc.api.glossary import documented
from survacc.data.columns import Column, Columns, Frame, check_choice, column
from survacc.data.selection import Selection
from survacc.data.times import Time
from survacc.data.timing import Timing
from survacc.errors import InputError
from survacc.inference.executors import check_executor
from survacc.models.cox.fitting import Fitter, Ties
from survacc.validation.cross_prediction import CrossPrediction
from survacc.validation.folds import Folds
from survacc.validation.learners import GivenLearners, Learners, OneLearner, named_learners


@documented
def cross_predict(
    frame: Frame,
    formulas: GivenLearners,
    *,
    folds: int | Column = 5,
    horizon: Time | None = None,
    landmark: Time | Column | None = None,
    in_sample: bool = False,
    time: Column = "time",
    event: Column = "event",
    cause: int | str | None = None,
    entry: Column | None = None,
    id: Column | None = None,
    weight: Column | None = None,
    strata: Columns | None = None,
    ties: Ties = "efron",
    penalty: float = 0,
    seed: int = 0,
    executor: Executor | None = None,
) -> Frame:
    """Add `fold`, and for each learner the prediction of a model that never saw the row's fold.

    A formula's levels, knots and means are learnt from the training rows alone, and its scores are
    centred at their weighted mean. `auc`, `concordance` and the calibration slope then compare
    subjects within each `fold`. Their standard errors take the predictions as given: for intervals
    that allow for the refitting, use `validate`.

    Parameters
    ----------
    formulas
        The learners. One is a formula, which gives a Cox model, or a function
        `learner(train, test)`. That gets two DataFrames with all columns, without rows of weight 0.
        It returns a survival curve (with `cause`, an incidence curve), or each test row's risk in
        the window, as an array or an expression. Without `horizon`, any score will do.
        A dict names the new columns. In a list each has its own name, as in `"age + stage"`, or
        `"~ age"` where the bare name is taken. A single learner gives `risk`.
    folds
        How many folds to draw, balanced on events and keeping each `id` together; they are numbered
        from 0. Or a column that holds each row's fold, such as the study site.
    horizon
        Predict the risk of the event by this time, in place of the score. The risk is null where
        the training rows (of that stratum) were not followed so long. With `cause`, a formula gives
        the incidence from a Cox model of each cause.
    landmark
        Predict the risk in (landmark, landmark + horizon] for those event-free at the landmark.
        A time, or the column of stacked landmark data, which is then a stratum.
    in_sample
        Give each row once for every fold's model. `fold` is then that model, and `sample` says
        whether the row was in its `"train"` or its `"test"` rows.
    time, event, cause, entry, id, weight, strata, ties, penalty
        As in `cox`. A row of weight 0 trains no model, and a formula predicts for it if it can.
    seed
        Fixes the folds that are drawn. Without `id`, they follow the order of the rows too.
    executor
        A `concurrent.futures.Executor` to run the fits on. It changes no bit of the result. For
        processes, a function must pickle.

    Examples
    --------
    >>> df = survacc.simulate.weibull_cohort(200)
    >>> predicted = df.survacc.cross_predict({"small": "x1", "full": "x1 + x2 + x3"}, horizon=0.4)
    >>> predicted.columns[-3:]
    ['fold', 'small', 'full']
    """
    check_executor(executor)
    check_choice(in_sample, "in_sample", [False, True])
    selection = Selection(frame)
    named: dict[str, OneLearner] = _named(formulas, frame.collect_schema())
    timing = Timing.select(selection, landmark, horizon)
    if timing.count > 1:
        raise InputError(
            "`horizon` and `landmark` must each be one time, as each learner gives one column. "
            "Call again with the same `seed` for another."
        )
    design = {"time": time, "event": event, "entry": entry, "id": id, "weight": weight}
    fitter = Fitter(ties, penalty)
    learners = Learners.select(selection, named, fitter, timing, strata, cause=cause, **design)
    own_folds = Folds.select(selection, folds, learners.outcome.id, seed)
    plan: CrossPrediction = CrossPrediction(learners, own_folds, bool(in_sample), executor)
    added = ["fold", *["sample"] * plan.in_sample, *named]
    chosen = list(named) if isinstance(formulas, Mapping) else []
    _check_names(added, frame.collect_schema(), folds, chosen)

    if isinstance(frame, pl.DataFrame):
        extended = frame.with_columns(plan.compute(selection.collect()))
    else:
        extended = _extend_lazily(frame, selection, plan)
    return (
        extended.explode(pl.selectors.by_name(added), empty_as_null=False)
        if in_sample
        else extended
    )


def _extend_lazily(
    frame: pl.LazyFrame, selection: Selection, plan: CrossPrediction
) -> pl.LazyFrame:
    """As an expression, the plan lets polars read only the columns that a query uses."""
    added = selection.run(frame, plan.compute, plan.schema).collect_schema()
    spare = "_" * (1 + max(map(len, [*frame.collect_schema(), *added])))
    packed = pl.struct(selection.expressions).map_batches(
        lambda rows: plan.compute(rows.struct.unnest()).to_struct(), pl.Struct(added)
    )
    return (
        frame.with_columns(packed.alias(spare))
        .with_columns(pl.col(spare).struct.unnest())
        .drop(spare)
    )


def _named(given: GivenLearners, schema: pl.Schema) -> dict[str, OneLearner]:
    named = named_learners(given, "formulas")
    if isinstance(given, Mapping):
        return named
    if not isinstance(given, list | tuple):
        return dict(zip(["risk"], named.values(), strict=True))
    return {f"~ {x}" if x is name and x in schema else name: x for name, x in named.items()}


def _check_names(
    added: list[str], schema: pl.Schema, folds: int | Column, chosen: list[str]
) -> None:
    """Replace none of the user's columns, unless they chose that name."""
    is_own_fold = isinstance(folds, str | pl.Expr) and column(folds).meta.eq(pl.col("fold"))
    for name in added:
        if added.count(name) > 1:
            raise InputError(f"The result has a column {name!r}. Give the learner another name.")
        if name in schema and name not in chosen and not (name == "fold" and is_own_fold):
            remedy = {
                "fold": "Pass `folds='fold'` to use it, or rename it.",
                "sample": "Rename it.",
            }.get(name, "Name the new column with a dict, as in {'cv': formula}.")
            raise InputError(f"The frame already has a column {name!r}. {remedy}")
