"""Run a metric on one window, for the data or for a resample."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from survacc.data.cohort import Cohort
from survacc.data.notes import Note
from survacc.data.scores import Scores
from survacc.data.window import Window
from survacc.inference.estimate import Estimate
from survacc.inference.metric import Metric
from survacc.numerics.arrays import Floats, all_of, any_of
from survacc.numerics.statistic import Statistic
from survacc.numerics.threads import task_map

PAST_FOLLOW_UP = "the window ends after the last follow-up"


def estimates_of(
    metric: Metric, window: Window, scores: Scores, influence: bool, horizons: Floats
) -> Iterator[Estimate]:
    """The metric's estimates, null where undefined; or its integrands, summed over the repeats."""
    cohort = window.cohort
    empty = [] if cohort.once.is_filled else [Note("no one is at risk", cohort.sizes == 0)]
    is_late = window.has_end and window.outlasts_follow_up
    if metric.integrated:
        found = metric.integrand(window, scores, influence, horizons)
    else:
        found = metric.estimate(window, scores, influence)
    for estimate in found:
        undefined, remarks, needs = [*empty], [*window.remarks], estimate.needs_follow_up
        needs = metric.needs_follow_up if needs is None else needs
        if is_late and needs:
            undefined.append(Note(PAST_FOLLOW_UP, window.is_past_follow_up))
        elif is_late:
            ends = map(cohort.axis.text, cohort.known_until)
            texts = np.array([f"follow-up ends at {end}, before the window does" for end in ends])
            remarks.append(Note(texts, window.is_past_follow_up))
        undefined += window.undefined
        if window.censoring.remarks and estimate.uses_censoring:
            undefined += [window.censoring.undefined] if needs else []
            remarks += window.censoring.remarks
            estimate.doubt = window.censoring.doubt
        _blank(estimate, undefined, remarks)
        yield _summed(estimate, cohort, len(horizons)) if metric.integrated else estimate


def added(one: Estimate, other: Estimate) -> Estimate:
    """The sum of two terms of an integral."""
    doubts = [each.doubt for each in (one, other) if each.doubt is not None]
    return replace(
        one,
        statistic=one.statistic + other.statistic,
        support=None if one.support is None else np.maximum(one.support, np.asarray(other.support)),
        doubt=np.sum(doubts, axis=0) if doubts else None,
        undefined=_merged([*one.undefined, *other.undefined]),
        remarks=_merged([*one.remarks, *other.remarks]),
    )


def averaged(metric: Metric, sums: Sequence[Estimate]) -> Estimate:
    estimate = metric.average(sums)
    _blank(estimate, (), ())
    return estimate


def pointwise_std_error(
    cohort: Cohort, influence_at: Callable[[int], Floats], n_points: int
) -> Floats:
    """Along a curve with equally many points in each group, with the memory of one influence."""
    errors = task_map(
        lambda j: cohort.std_error(influence_at(j)), range(n_points), rows=len(cohort)
    )
    return np.column_stack(list(errors)).ravel()


def _blank(estimate: Estimate, undefined: Sequence[Note], remarks: Sequence[Note]) -> None:
    """Set the estimate to NaN where it is undefined, given further notes on its groups."""
    statistic, group = estimate.statistic, estimate.group
    reasons = [note.take(group) for note in undefined] if undefined else []
    estimate.undefined = reasons = [x for x in (*reasons, *estimate.undefined) if x.applies]
    if not all_of(is_finite := np.isfinite(statistic.value)):
        is_wrong = ~is_finite
        if estimate.infinite is not None:
            is_wrong = np.isnan(statistic.value)
            infinite = Note(estimate.infinite, np.isinf(statistic.value))
            estimate.remarks = [infinite, *estimate.remarks]
        reasons.append(Note("the estimate is not finite", is_wrong))
    if remarks:
        estimate.remarks = [*(note.take(group) for note in remarks), *estimate.remarks]
    is_known = ~estimate.is_undefined if reasons else None
    for note in reasons:
        if any_of(note.where & is_known):
            value = np.where(note.where, np.nan, estimate.value)
            estimate.statistic = Statistic(value, statistic.influence, statistic.sizes)


def _summed(estimate: Estimate, cohort: Cohort, n_horizons: int) -> Estimate:
    shape, doubt = (cohort.repeats, cohort.once.n_groups), estimate.doubt

    def anywhere(notes: Sequence[Note], prefix: str = "") -> list[Note]:
        return [
            Note(f"{prefix}{text}", np.broadcast_to(where, cohort.n_groups).reshape(shape).any(0))
            for texts, where in notes
            if np.count_nonzero(where)
            for text in [texts if isinstance(texts, str) else texts[np.argmax(where)]]
        ]

    estimate.statistic = estimate.statistic.summed(cohort.repeats)
    estimate.doubt = None if doubt is None else doubt.reshape(shape).sum(axis=0) / n_horizons
    estimate.undefined = anywhere(estimate.undefined, "at one horizon, ")
    estimate.remarks = anywhere(estimate.remarks)
    return estimate


def _merged(notes: Sequence[Note]) -> list[Note]:
    merged: dict[str, np.ndarray | bool] = {}
    for text, where in notes:
        merged[str(text)] = merged.get(str(text), False) | where
    return [Note(text, where) for text, where in merged.items()]
