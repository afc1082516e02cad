"""From a verb's arguments to its result: the one path that every metric takes."""

from collections.abc import Iterator
from functools import partial
from typing import Any, cast

import polars as pl

from survacc.arrays import Floats, Ints
from survacc.errors import InputError
from survacc.inputs.columns import Frame, frame_of
from survacc.inputs.group_batches import packed, unpacked
from survacc.inputs.grouping import Grouping
from survacc.inputs.groups import Groups
from survacc.inputs.selection import GROUP_KEY, Field, Selection
from survacc.scoring import table
from survacc.scoring.assessment import Assessment, Findings
from survacc.scoring.bootstrap import Recording, add_bootstrap
from survacc.scoring.column_scores import whole_column_ranks
from survacc.scoring.job import Arguments, Job
from survacc.scoring.plan import Plan
from survacc.scoring.reading import Reading
from survacc.threads import side_by_side

# In place of a frame, this asks a verb for an expression with one estimate per polars group.
EACH_GROUP: Any = object()


def score(frame: Frame, job: Job, given: Arguments) -> Frame:
    """Run a job: at once on a DataFrame, and on `collect` for a LazyFrame."""
    if frame is EACH_GROUP:
        return cast(Any, _as_expression(job, given))  # type: ignore[no-any-return]
    selection = Selection(frame)
    plan = Plan.select(selection, job, given)
    grouping = Grouping.select(selection, given.by, table.dtypes(plan))

    def schema(selected: pl.Schema) -> dict[str, Any]:
        plan.windows.check_unit(plan.outcome.time, selected)
        is_duration = selected[plan.outcome.time.key] == pl.Duration
        return grouping.schema(selected) | table.schema(plan, is_duration)

    def compute(selected: pl.DataFrame) -> pl.DataFrame:
        by = grouping.read(selected)
        groups, outer, landmarks = plan.windows.split(selected, by, plan.outcome.weight)
        if groups.count == 0:
            return pl.DataFrame(schema=schema(selected.schema))
        shown, columns = _result(plan, selected, groups, outer, landmarks)
        return frame_of(grouping.keys(selected, by, shown) + columns)

    return selection.run(frame, compute, schema)


def readings(
    plan: Plan, selected: pl.DataFrame, groups: Groups, landmarks: list[Floats | None]
) -> Iterator[Reading]:
    """The data at each landmark, from one sort."""
    plan.windows.check_unit(plan.outcome.time, selected.schema)
    columns = [each for each in plan.predictions if isinstance(each.source, Field)]
    columns = columns if plan.job.reads == "ranks" and not plan.outcome.strata else []
    outcome = plan.outcome.ahead_of_landmarks if plan.windows.has_landmark else plan.outcome
    cohort, *ranks = side_by_side(
        partial(outcome.read, selected, groups),
        *(partial(whole_column_ranks, column, selected, groups) for column in columns),
        rows=selected.height,
    )
    if plan.job.at is not None:
        plan.job.at.check_unit(cohort.is_duration, plan.outcome.time.label)
    plan.windows.check_one_row_each(cohort, plan.outcome.id)
    for start in landmarks:
        at_risk = cohort
        if start is not None:
            at_risk = plan.outcome.at_landmark(selected, groups, cohort, start)
        yield Reading(plan, selected, at_risk, start, dict(zip(columns, ranks, strict=True)))


def _result(
    plan: Plan, selected: pl.DataFrame, groups: Groups, outer: Ints, landmarks: list[Floats | None]
) -> tuple[Ints, list[pl.Series]]:
    blocks = [
        table.Block(p, reading.landmark, reading.cohort.counts, finding)
        for reading in readings(plan, selected, groups, landmarks)
        for (p, _), found in _assess(plan, reading).items()
        for finding in found
    ]
    blocks.sort(key=lambda block: block.prediction)
    return table.lay_out(plan, blocks, outer, plan.outcome.time.read(selected).dtype == pl.Duration)


def _assess(plan: Plan, reading: Reading) -> Findings:
    given = plan.given
    influence = given.confidence is not None and given.bootstrap is None
    assessment = Assessment(
        plan.job, len(plan.predictions), plan.windows.lengths, plan.reference, influence
    )
    if given.bootstrap is None or given.confidence is None:
        return assessment(reading)
    recording = Recording(reading)
    findings = assessment(recording)
    add_bootstrap(
        findings,
        assessment,
        recording,
        replicates=given.bootstrap,
        seed=given.seed,
        confidence=given.confidence,
        executor=given.executor,
    )
    return findings


def _as_expression(job: Job, given: Arguments) -> pl.Expr:
    if given.bootstrap is not None:
        raise InputError(
            f"An expression has no interval to resample for. Call `{job.verb}` on the frame."
        )
    selection = Selection(None)
    plan = Plan.select(selection, job, given)
    windows = plan.windows
    is_single = len(plan.predictions) == 1 and windows.stacked is None
    is_single &= windows.count == (1 if job.integral is None else len(windows.lengths))
    if not is_single or any(x is not None for x in (given.by, given.confidence, given.reference)):
        raise InputError(
            f"On an expression, `{job.verb}` gives one number, for one prediction and one window. "
            "For several, or for `by`, `confidence` or `reference`, call it on the frame."
        )

    def compute(lists: pl.Series) -> pl.Series:
        if lists.is_empty():
            return pl.Series(dtype=pl.Float64)
        selected, groups = unpacked(lists)
        if groups.codes is not None:
            selected = selected.with_columns(pl.Series(GROUP_KEY, groups.codes))
        _, columns = _result(plan, selected, *windows.split(selected, groups, plan.outcome.weight))
        return next(column for column in columns if column.name == "estimate")

    return packed(selection).map_batches(compute, pl.Float64, is_elementwise=True).alias(job.verb)
