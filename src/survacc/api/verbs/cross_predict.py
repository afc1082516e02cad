"""Out-of-fold predictions of Cox models."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

import polars as pl

from survacc.api.glossary import documented
from survacc.data.columns import Column, Columns, Frame, check_choice, column, listed
from survacc.data.outcome import Outcome
from survacc.data.selection import Selection
from survacc.data.times import GivenTimes, Time
from survacc.errors import InputError
from survacc.inference.executors import check_executor
from survacc.models.cox.fitting import Covariates, Fitter, Ties
from survacc.models.cross_plan import CrossPlan


@documented
def cross_predict(
    frame: Frame,
    formulas: str | Sequence[str] | Mapping[str, str],
    *,
    folds: int | Column = 5,
    horizon: Time | None = None,
    landmark: Time | Column | None = None,
    in_sample: bool = False,
    time: Column = "time",
    event: Column = "event",
    cause: int | None = None,
    entry: Column | None = None,
    id: Column | None = None,
    weight: Column | None = None,
    strata: Columns | None = None,
    ties: Ties = "efron",
    penalty: float = 0,
    seed: int = 0,
    executor: Executor | None = None,
) -> Frame:
    """Add `fold`, and for each formula the prediction of a Cox model that never saw the row's fold.

    Levels, knots and means are learnt from the training rows alone. Scores are centred at those
    rows' weighted mean, so that the folds can be pooled.

    Parameters
    ----------
    formulas
        A dict from new column names to formulas. A list names each column by its formula, as in
        `"age + stage"`, or `"~ age"` where the bare name is taken. A single formula gives `risk`.
    folds
        How many folds to draw, balanced on events and keeping each `id` together; they are numbered
        from 0. Or a column that holds each row's fold, such as the study site.
    horizon
        Predict the risk of the event by this time, in place of the score. The risk is null where
        the training rows (of that stratum) were not followed so long.
    landmark
        Predict the risk in (landmark, landmark + horizon] for those event-free at the landmark.
        A time, or the column of stacked landmark data, which is then a stratum.
    in_sample
        Give each row once for every fold's model. `fold` is then that model, and `sample` says
        whether the row was in its `"train"` or its `"test"` rows.
    time, event, cause, entry, id, weight, strata, ties, penalty
        As in `cox`. A row of weight 0 trains no model, and has a prediction if one can be made.
    seed
        Fixes the folds that are drawn.
    executor
        A `concurrent.futures.Executor` to run the fits on. It changes no bit of the result.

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
    named: dict[str, str] = _named(formulas, frame.collect_schema())
    is_stacked = isinstance(landmark, str | pl.Expr)
    if isinstance(landmark, str | pl.Expr):
        strata = [*listed(strata), landmark]
    plan: CrossPlan = CrossPlan(
        formulas=named,
        fitter=Fitter(ties, penalty),
        covariates=Covariates.select(selection, named.values()),
        outcome=Outcome.select(selection, time, event, cause, entry, id, weight, strata),
        folds=selection.add(folds, "folds") if isinstance(folds, str | pl.Expr) else folds,
        horizon=_one_time(horizon, "horizon"),
        landmark=None if is_stacked else _one_time(landmark, "landmark"),
        is_stacked=is_stacked,
        in_sample=bool(in_sample),
        seed=seed,
        executor=executor,
    )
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


def _extend_lazily(frame: pl.LazyFrame, selection: Selection, plan: CrossPlan) -> pl.LazyFrame:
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


def _named(formulas: Any, schema: pl.Schema) -> dict[str, str]:
    if isinstance(formulas, str):
        return {"risk": formulas}
    if isinstance(formulas, Mapping):
        pairs = list(formulas.items())
    else:
        pairs = [(formula, formula) for formula in listed(formulas)]
    if not pairs or not all(isinstance(text, str) for pair in pairs for text in pair):
        raise InputError(
            "`formulas` must be a formula, a list of them, or a dict from names to formulas, "
            f"got {formulas!r}."
        )
    if len(dict(pairs)) < len(pairs):
        raise InputError("`formulas` holds the same formula twice.")
    if isinstance(formulas, Mapping):
        return dict(pairs)
    return {f"~ {text}" if text in schema else text: text for _, text in pairs}


def _one_time(given: Any, argument: str) -> GivenTimes | None:
    reason = "as each formula gives one column. Call again with the same `seed` for another."
    return None if given is None else GivenTimes.parse_one(given, argument, reason)


def _check_names(
    added: list[str], schema: pl.Schema, folds: int | Column, chosen: list[str]
) -> None:
    """Replace none of the user's columns, unless they chose that name."""
    is_own_fold = isinstance(folds, str | pl.Expr) and column(folds).meta.eq(pl.col("fold"))
    for name in added:
        if added.count(name) > 1:
            raise InputError(f"The result has a column {name!r}. Give the formula another name.")
        if name in schema and name not in chosen and not (name == "fold" and is_own_fold):
            remedy = {
                "fold": "Pass `folds='fold'` to use it, or rename it.",
                "sample": "Rename it.",
            }.get(name, "Name the new column with a dict, as in {'cv': formula}.")
            raise InputError(f"The frame already has a column {name!r}. {remedy}")
