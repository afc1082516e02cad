"""The core: a metric and a sample in, finished estimates out. No frame is involved."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from survacc.data.checks import MAX_POINTS, check_result_height
from survacc.data.cohort import Cohort
from survacc.data.sample import Sample
from survacc.data.window import Window
from survacc.inference.bootstrap import Bootstrap, Recorded, summarise
from survacc.inference.estimate import Estimate, Measure
from survacc.inference.estimating import added, averaged, estimates_of, pointwise_std_error
from survacc.inference.intervals import add_interval
from survacc.inference.metric import Metric
from survacc.numerics.arrays import Floats
from survacc.numerics.statistic import Statistic
from survacc.numerics.threads import task_map

DIFFERENCE = Measure("difference", "Difference")
# Each round draws the resamples anew, which this many horizons repay.
_FEWEST_PER_ROUND = 8


@dataclass(eq=False)
class Inference:
    """What is wanted beside the estimates."""

    confidence: float | None = None
    reference: int | None = None  # its position among the predictions
    bootstrap: int | None = None
    seed: int = 0
    executor: Executor | None = None

    @property
    def needs_influence(self) -> bool:
        return self.confidence is not None and self.bootstrap is None


class Block(NamedTuple):
    """The estimates of some horizons, by prediction, and for each group what its window held."""

    estimates: list[list[Estimate]]
    repeats: int
    landmark: Floats | None
    horizon: Floats | None
    n: np.ndarray
    n_events: np.ndarray


# An undefined group divides by zero, and is made null afterwards.
@np.errstate(all="ignore")
def assess(metric: Metric, sample: Sample, inference: Inference) -> list[Block]:
    """The blocks of horizons in their order, or one block for an integral."""
    bootstrap = None
    if inference.bootstrap is not None:
        bootstrap = Bootstrap(
            metric, sample, inference.bootstrap, inference.seed, inference.executor
        )
    finished: list[Block] = []
    total, drawn_total, n_rows = None, None, len(sample.cohort)
    for ready, parts in sample.rounds(_FEWEST_PER_ROUND if bootstrap else 1):
        score, recorded = partial(_score_block, metric, ready, inference), []
        for block, record in task_map(score, parts, rows=n_rows * (parts[0].stop - parts[0].start)):
            recorded += [record] if bootstrap else []
            if metric.integrated:
                total = block if total is None else _sum(total, block)
            else:
                finished.append(block)
                _check_height(block, sample)
        if bootstrap and metric.integrated:
            drawn_total = bootstrap.sums(recorded, drawn_total)
        elif bootstrap:
            for block, drawn in zip(finished[-len(parts) :], bootstrap(recorded), strict=True):
                summarise(block.estimates, drawn, inference.confidence, inference.reference)
    if total is None:
        return finished
    sums = total.estimates
    found = _compared(sample.cohort, inference, len(sums), lambda p: [averaged(metric, sums[p])])
    if bootstrap and drawn_total:
        drawn = bootstrap.averages(sums, drawn_total)
        summarise(found, drawn, inference.confidence, inference.reference)
    return [total._replace(estimates=found)]


@np.errstate(all="ignore")
def bare_estimates(metric: Metric, sample: Sample) -> list[Estimate]:
    """Those of one prediction, without standard errors."""
    if len(sample.horizons) > 1:
        return [block.estimates[0][0] for block in assess(metric, sample, Inference())]
    window, scores = metric.read(sample, 0, sample.window(slice(1)))
    return [*estimates_of(metric, window, scores, False, sample.horizons)]


def _score_block(
    metric: Metric, sample: Sample, inference: Inference, part: slice
) -> tuple[Block, list[Recorded]]:
    window, count = sample.window(part), len(sample.predictions)
    cohort, read = window.cohort, {}

    def estimates(p: int) -> Iterator[Estimate]:
        own, scores = metric.read(sample, p, window)
        if inference.bootstrap is not None:
            read[p] = replace(own), scores  # a fresh window holds none of its cached arrays
        found = estimates_of(metric, own, scores, inference.needs_influence, sample.horizons)
        return found if inference.confidence is None else supported(found, metric, own)

    if metric.integrated:
        found = list(task_map(lambda p: list(estimates(p)), range(count), rows=len(cohort)))
        last = slice(len(cohort.n) - cohort.once.n_groups, None)
        block = Block(found, 1, sample.landmark, None, cohort.once.n, window.n_events[last])
    else:
        found = _compared(cohort, inference, count, estimates)
        block = block_of(window, found)
    return block, [Recorded(*read[p], found[p]) for p in sorted(read)] if read else []


def supported(estimates: Iterable[Estimate], metric: Metric, window: Window) -> Iterator[Estimate]:
    """With the number of those whom each rests on, which is at most the number of clusters."""
    cohort = window.cohort
    clusters = cohort.effective() if cohort.has_clusters else None
    for estimate in estimates:
        support = metric.support(window) if estimate.support is None else estimate.support
        if clusters is not None:
            is_by_group = len(support) == len(clusters)
            support = np.minimum(support, clusters if is_by_group else clusters[estimate.group])
        if metric.integrated:
            support = support.reshape(cohort.repeats, -1).max(axis=0)
        estimate.support = support
        yield estimate


def block_of(window: Window, found: list[list[Estimate]]) -> Block:
    cohort, horizon = window.cohort, window.horizon if window.has_end else None
    return Block(found, cohort.repeats, window.landmark, horizon, cohort.n, window.n_events)


def _sum(earlier: Block, later: Block) -> Block:
    pairs = zip(earlier.estimates, later.estimates, strict=True)
    return later._replace(estimates=[list(map(added, one, other)) for one, other in pairs])


def _check_height(block: Block, sample: Sample) -> None:
    """A curve may have a point for each row, which only the first block reveals."""
    if len(sample.horizons) > block.repeats and block.estimates[0][0].group is not None:
        points = sum(len(found[0].value) for found in block.estimates) // block.repeats
        check_result_height(points * len(sample.horizons), "Ask for fewer points.", MAX_POINTS)


def _compared(
    cohort: Cohort,
    inference: Inference,
    count: int,
    estimates: Callable[[int], Iterable[Estimate]],
) -> list[list[Estimate]]:
    """Each prediction's finished estimates. Only the reference's influence outlives its turn."""
    reference = inference.reference
    baseline: Sequence[Estimate] = [] if reference is None else list(estimates(reference))

    def finished(p: int) -> list[Estimate]:
        found = []
        for e, estimate in enumerate(map(replace, baseline) if p == reference else estimates(p)):
            if baseline and p != reference:
                estimate.difference = _finish(cohort, _difference(cohort, estimate, baseline[e]))
            found.append(_finish(cohort, estimate))
        return found

    done = list(task_map(finished, range(count), rows=len(cohort)))
    if inference.confidence is not None and inference.bootstrap is None:
        every = [x for own in done for each in own for x in (each, each.difference) if x]
        with_interval = partial(add_interval, confidence=inference.confidence)
        list(task_map(with_interval, every, rows=len(every[0].value)))
    return done


def _finish(cohort: Cohort, estimate: Estimate) -> Estimate:
    if (influence := estimate.statistic.influence) is not None:
        if estimate.std_error is None:
            estimate.std_error = cohort.std_error(influence)
        estimate.statistic = Statistic(estimate.value)
    estimate.influence_at = None
    return estimate


def _difference(cohort: Cohort, estimate: Estimate, reference: Estimate) -> Estimate:
    gap = estimate.statistic - reference.statistic
    difference = Estimate(DIFFERENCE, estimate.method, gap, group=estimate.group)
    difference.support, difference.step = estimate.support, estimate.step
    difference.doubt = estimate.doubt
    one, other = estimate.influence_at, reference.influence_at
    if one is not None and other is not None:
        n_points = len(estimate.value) // cohort.n_groups
        difference.std_error = pointwise_std_error(cohort, lambda j: one(j) - other(j), n_points)
    return difference
