"""From a verb's arguments to its result: the one way that every metric takes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import polars as pl

from survacc.api.expressions import packed, unpacked
from survacc.api.grouped import By, grouped_table
from survacc.api.query import Query
from survacc.data.columns import Frame, listed
from survacc.data.groups import Groups
from survacc.data.notes import Note
from survacc.data.selection import GROUP_KEY, Selection
from survacc.errors import InputError
from survacc.inference.assess import Inference, assess
from survacc.inference.metric import TIME, Arguments, Metric
from survacc.inference.table import Table, column_types
from survacc.numerics.arrays import Ints

FOLD = "fold"
_WITHIN_FOLDS = Note("subjects are compared within the same `fold`; `strata=[]` pools the folds")
_BARE = Inference()


class WayIn:
    """In place of a frame, this asks a verb for something other than a table."""

    def __call__(self, metric: Metric, given: Arguments) -> Any:
        raise NotImplementedError


def score(frame: Frame, metric: Metric, keywords: Mapping[str, Any]) -> Frame:
    """Run a metric: at once on a DataFrame, and on `collect` for a LazyFrame."""
    given = Arguments(keywords)
    if isinstance(frame, WayIn):
        return frame(metric, given)  # type: ignore[no-any-return]
    selection = Selection(frame)
    remarks = []
    if metric.within_folds and given.strata is None and FOLD in selection.names:
        given.strata, remarks = FOLD, [_WITHIN_FOLDS]
    has_strata = bool(listed(given.strata))
    query, *_ = queries = [Query(selection, part, given) for part in metric.parts(has_strata)]
    types = column_types(metric, given.reference is not None)
    by = By(selection, given.by, types)

    def schema(selected: pl.Schema) -> dict[str, Any]:
        return by.schema(selected, types, query.timing.axis(query.outcome, selected.to_frame()))

    compute = partial(_table, queries, types, remarks, query.inference)
    check = partial(_table, queries, types, remarks, _BARE)
    return grouped_table(frame, selection, by, query.outcome, schema, compute, check)


def _table(
    queries: Sequence[Query],
    types: dict[str, Any],
    of_strata: Sequence[Note],
    inference: Inference,
    frame: pl.DataFrame,
    by: Groups,
    blank: Sequence[Note],
) -> tuple[Ints, pl.DataFrame]:
    if inference.bootstrap is None and (tally := queries[0].tally(frame)):
        counting = [query.counting() for query in queries]
        # After an error the rows are scored one by one, so that its message counts rows.
        with suppress(InputError):
            rows, cells = tally
            return _table(counting, types, of_strata, inference, cells, by.take(rows), blank)
    query = queries[0]
    groups, outer, landmarks = query.timing.split(frame, by, query.outcome)
    if groups.count == 0:
        dtype = query.outcome.axis(frame).dtype
        return outer, pl.DataFrame(schema={k: dtype if x is TIME else x for k, x in types.items()})
    if of_strata:
        folds = groups.split(Groups.of([field.read(frame) for field in query.outcome.strata]))
        of_strata = of_strata if folds.count > groups.count else ()
    table = Table(query.metric, query.names, inference.confidence is not None, of_strata)
    others = [each.samples(frame, groups, landmarks) for each in queries[1:]]
    for sample, remarks in query.samples(frame, groups, landmarks):
        blocks = assess(query.metric, sample, inference)
        for other, samples in zip(queries[1:], others, strict=True):
            more = assess(other.metric, next(samples)[0], inference)
            for block, rest in zip(blocks, more, strict=True):
                for estimates, added in zip(block.estimates, rest.estimates, strict=True):
                    estimates += added
        for block in blocks:
            table.add(block, [*remarks, *blank])
    return table.lay_out(types, outer, sample.cohort.axis)


class EachGroup(WayIn):
    """An expression with one estimate for each of polars' groups."""

    def __call__(self, metric: Metric, given: Arguments) -> pl.Expr:
        if given.bootstrap is not None:
            raise InputError(
                f"An expression has no interval to resample for. Call `{metric.verb}` on the frame."
            )
        selection = Selection(None)
        query = Query(selection, metric, given)
        timing = query.timing
        is_single = len(query.names) == 1 and timing.stacked is None
        is_single &= timing.count == (len(timing.lengths) if metric.integrated else 1)
        of_tables = given.by, given.confidence, given.reference
        if not is_single or any(x is not None for x in of_tables):
            raise InputError(
                f"On an expression, `{metric.verb}` gives one number, for one prediction and one "
                "window. For several, or for `by`, `confidence` or `reference`, call it on the "
                "frame."
            )

        def compute(lists: pl.Series) -> pl.Series:
            if lists.is_empty():
                return pl.Series(dtype=pl.Float64)
            rows, groups = unpacked(lists)
            if groups.codes is not None:
                rows = rows.hstack([pl.Series(GROUP_KEY, groups.codes)])
            _, table = _table([query], {"estimate": pl.Float64}, (), _BARE, rows, groups, ())
            return table.to_series()

        estimates = packed(selection).map_batches(compute, pl.Float64, is_elementwise=True)
        return estimates.alias(metric.verb)
