"""Antolini's concordance: Harrell's pairs, judged on the two curves at the time of the case.

The cases fall into slabs that are each judged at one time. A slab's values are sorted, and every
later row finds its place among them, so the work is rows times slabs and not rows squared.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from survacc.data.cohort import Cohort
from survacc.data.grid import GridValues
from survacc.data.notes import Note
from survacc.data.sample import Sample
from survacc.data.scores import Scores
from survacc.data.whole_curve import WholeCurve
from survacc.data.window import Window
from survacc.inference.estimate import Estimate
from survacc.metrics.concordance.methods import CONCORDANCE, NO_PAIR, Concordance
from survacc.metrics.pairs.slabs import judge_slabs
from survacc.metrics.reversal import reversal
from survacc.numerics.arrays import COMPETING, Floats, Ints
from survacc.numerics.sorting import group_of_rows, sort
from survacc.numerics.statistic import Statistic
from survacc.numerics.sums import sums_between, take
from survacc.numerics.threads import MIN_ROWS, task_map
from survacc.numerics.tree import new_tree

# Up to this many rows times slabs, each distinct time is a slab.
_EXACT_WORK = 5_000_000
# Beyond that, pooling errs by chance as 1 / (slabs √cases), and by bias as 1 / slabs².
_SLABS_TIMES_ROOT, _FEWEST_SLABS = 12_000, 56
_VALUES_AT_ONCE = 1 << 18
_ENDS = "the curve ends before a case's time: shorten the horizon, or pass `extend=True` to `curve`"


class Antolini(Concordance):
    method, reads, uses_censoring, any_scale = "antolini", "curves", False, True

    def read(self, sample: Sample, p: int, window: Window) -> tuple[Window, Scores]:
        curve, cohort = sample.whole_curve(p, ends_alike=True), window.cohort
        assert curve.first_unreached is not None
        if not window.has_end and (is_cut := curve.first_unreached < np.inf).any():
            text = "cases from {} on are left out, as a curve ends before then"
            texts = np.array([text.format(cohort.axis.text(x)) for x in curve.first_unreached])
            window = replace(window, remarks=(Note(texts, is_cut),))
        own = Scores(cohort.once.bounds, curve.is_survival, sample.at_own_time(p), curve=curve)
        return window, own.repeated(cohort.repeats, cohort.bounds)

    def estimate(self, window: Window, scores: Scores, influence: bool) -> list[Estimate]:
        cohort, curve, is_case = window.cohort, scores.curve, window.is_case
        assert curve is not None
        assert curve.first_unreached is not None
        if not window.has_end:
            is_case = is_case & (cohort.time < cohort.per_row(curve.first_unreached))
        totals, by_row = _judge(cohort, curve, np.flatnonzero(is_case).astype(np.int32), influence)
        lower, possible, size = map(cohort.pooled, totals)
        share = Statistic(lower / possible)
        if influence:
            surplus = by_row[0] - cohort.per_row(share.value) * by_row[1]
            share = Statistic(share.value, surplus / cohort.per_row(possible), cohort.sizes)
        share = (share if curve.is_survival else 1 - share).share()
        # Taking back the pairs before a row's entry leaves round-off.
        undefined = [Note(_ENDS, np.isnan(lower)), Note(NO_PAIR, possible <= 1e-12 * size)]
        remarks = reversal(window, share.value)
        return [Estimate(CONCORDANCE, self.method, share, undefined, remarks, within_strata=True)]


class _Partners(NamedTuple):
    """Stratum by stratum, in the order of `met`. Each pairs with the cases numbered below that."""

    bounds: Ints
    row: Ints
    weight: Floats
    met: Ints

    @classmethod
    def of(cls, cohort: Cohort, cases: Ints) -> "_Partners":
        row = np.arange(len(cohort), dtype=np.int32)
        weight = np.array(cohort.weight)
        bounds = cohort.bounds
        is_new = cohort.tie_starts()
        # The position from which a row meets no more cases. Simultaneous cases are no pair.
        until, is_rival = np.maximum.accumulate(row * is_new[:-1]), cohort.status == COMPETING
        if cohort.entry is not None or is_rival.any():
            stratum = np.arange(len(bounds) - 1).repeat(np.diff(bounds))
            until = np.where(is_rival, bounds[1:][stratum], until)
            if (entry := cohort.entry) is not None:
                # An entry takes back the pairs with the cases before it.
                row, until = np.append(row, entry.rows), np.append(until, entry.positions)
                weight, bounds = np.append(weight, -weight[entry.rows]), 2 * bounds
            order = np.argsort(until + stratum[row], kind="stable")
            row, weight, until = row[order], weight[order], until[order]
        before = np.zeros(len(cohort) + 1, np.int32)
        before[cases + 1] = 1
        return cls(bounds, row, weight, before.cumsum(dtype=np.int32)[until])


def _slabs(cohort: Cohort, curve: WholeCurve, cases: Ints) -> tuple[Ints, Floats]:
    """Each case's slab within its group, and by slab and group the time at which it is judged."""
    time, source, bounds = cohort.time[cases], curve.source, cases.searchsorted(cohort.group_bounds)
    group = np.arange(cohort.n_groups).repeat(np.diff(bounds))
    order: Ints = np.arange(len(cases))
    if cohort.has_strata:
        order, time = sort(time, group.astype(np.int32))
    piece: np.ndarray = time
    is_stepwise = source.steps is not None and not source.is_linear
    if source.steps is not None and is_stepwise:
        slack = 1 + max(cohort.axis.tolerance, source.round_off)
        piece = source.steps.searchsorted(time * slack, side="right")
    is_new = (np.diff(piece, prepend=-1) != 0) | (np.diff(group, prepend=-1) != 0)
    count = np.ones(len(cases)) if cohort.count is None else cohort.count[cases[order]]
    so_far = np.append(0, count.cumsum())
    if not (is_stepwise and isinstance(source, GridValues)):
        total = np.diff(so_far[bounds])
        wanted = np.maximum(_SLABS_TIMES_ROOT / np.sqrt(total), _FEWEST_SLABS)
        is_pooled = sums_between(is_new, bounds) > np.maximum(_EXACT_WORK / cohort.n, wanted)
        starts = np.flatnonzero(is_new)
        own = group[starts]
        # Early cases have the most partners, and early curves change their order fastest.
        share = (so_far[starts] - so_far[bounds[own]]) / total[own]
        slab = np.ceil(wanted[own] * (share + np.sqrt(share)) / 2)
        is_new[starts] = ~is_pooled[own] | (np.diff(slab, prepend=-1) != 0) | (share == 0)
    edges = np.append(np.flatnonzero(is_new), len(cases))
    middles = so_far.searchsorted((so_far[edges[:-1]] + so_far[edges[1:]]) / 2) - 1
    number, slabs = is_new.cumsum() - 1, np.empty(len(cases), np.int32)
    slabs[order] = number = number - number[bounds[group]]
    times = np.zeros((number.max(initial=-1) + 1, cohort.n_groups))
    times[number[middles], group[middles]] = time[middles]
    return slabs, np.maximum.accumulate(times, axis=0)


def _judge(cohort: Cohort, curve: WholeCurve, cases: Ints, by_row: bool) -> tuple[Floats, Floats]:
    """The weight of the pairs whose case has the lower value (ties at half), and of all pairs: by
    stratum, with the size of the terms of that sum, and on request by row."""
    slabs, times = _slabs(cohort, curve, cases)
    partners, strata = _Partners.of(cohort, cases), len(cohort.bounds) - 1
    case_bounds, weight = cases.searchsorted(cohort.bounds), np.array(take(cohort.weight, cases))
    keys = np.arange(strata).repeat(np.diff(case_bounds)) * len(times) + slabs
    step, rows = max(_VALUES_AT_ONCE // max(len(cohort), 1), 8), len(cohort) * by_row

    # Then the rows before a slab play no more part.
    is_in_order = strata == 1 and cohort.entry is None and COMPETING not in cohort.status

    def judge(first: int) -> tuple[Floats, Floats]:
        own = times[first : first + step]
        left = cohort.once
        if is_in_order and len(cohort) > MIN_ROWS // 4:
            left = _from(cohort, cases[slabs.searchsorted(np.int32(first))])
        gone = len(cohort.once) - len(left)
        values = curve.to_rank(left.repeated(cohort.repeats * len(own)), own.ravel()).reshape(
            len(own), -1
        )
        # By stratum, the first case of each of these slabs, and of the next.
        edges = keys.searchsorted(
            np.arange(strata)[:, None] * len(times) + first + np.arange(len(own) + 1)
        )
        sizes = np.diff(edges)
        bounds = np.append(0, sizes.cumsum())
        chosen = np.arange(bounds[-1]) + (edges[:, :-1].ravel() - bounds[:-1]).repeat(sizes.ravel())
        of_cases = values[slabs[chosen] - first, cases[chosen] - gone]
        ordered = sort(np.where(of_cases == of_cases, of_cases, np.inf), group_of_rows(bounds))[1]
        found = np.zeros((3, strata)), np.zeros((2, rows))
        tree = new_tree(2 * int(sizes.max()) + 1, weight)
        judge_slabs(values, gone, edges, cases, weight, ordered, *partners, tree, *found)
        return found

    totals, of_rows = np.zeros((3, strata)), np.zeros((2, rows))
    for found in task_map(judge, range(0, len(times), step), rows=len(cohort) * step // 4):
        totals += found[0]
        of_rows += found[1]
    return totals, of_rows


def _from(cohort: Cohort, start: int) -> Cohort:
    bounds, rest = np.array([0, len(cohort) - start]), slice(start, None)
    outcome = cohort.time[rest], cohort.status[rest], cohort.weight[rest]
    return Cohort(cohort.rows[rest], bounds, bounds, *outcome, cohort.axis)
