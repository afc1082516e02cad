"""Resampling as replicate weights on a cohort that is sorted once."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from copy import copy
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from survacc.data.cohort import Cohort
from survacc.data.notes import Note
from survacc.data.sample import Sample
from survacc.data.scores import Scores
from survacc.data.window import Window
from survacc.errors import InputError
from survacc.inference.estimate import Estimate
from survacc.inference.estimating import averaged, estimates_of
from survacc.inference.executors import run_tasks
from survacc.inference.intervals import add_interval
from survacc.inference.metric import Metric
from survacc.inference.resampling import Units
from survacc.numerics.arrays import Floats
from survacc.numerics.statistic import Statistic
from survacc.numerics.sums import tiled

# Percentiles need every replicate of every row of the result.
MAX_VALUES = 10**8

# By prediction and estimate, a matrix of points by replicates.
Drawn: TypeAlias = list[list[Floats]]


class Recorded(NamedTuple):
    """What was read of one prediction in one block of horizons, and what came of it."""

    window: Window
    scores: Scores
    estimates: Sequence[Estimate]


class Bootstrap:
    """Each call resamples one round of blocks, with the same draws as every other round."""

    def __init__(
        self, metric: Metric, sample: Sample, replicates: int, seed: int, executor: Executor | None
    ) -> None:
        self._metric, self._sample, self._executor = metric, sample, executor
        self._replicates, self._seed = replicates, seed
        self._units: Units | None = None

    def __call__(self, blocks: Sequence[Sequence[Recorded]]) -> list[Drawn]:
        sample, metric = self._sample, self._metric
        sizes = [len(each.value) for block in blocks for one in block for each in one.estimates]
        horizons = sum(block[0].window.cohort.repeats for block in blocks)
        rows = sum(sizes) * len(sample.horizons) // (horizons * max(len(metric.wide), 1))
        if not metric.integrated and rows * self._replicates > MAX_VALUES:
            raise InputError(
                f"`bootstrap={self._replicates}` for a result of {rows:,} rows passes the limit of "
                f"{MAX_VALUES:,} resampled values. Ask for fewer points (`at=`, `thresholds=`) or "
                "fewer resamples."
            )
        self._units = self._units or Units.of(sample.cohort, self._contents(blocks, horizons))
        task = _Replicate(metric, sample.cohort, sample.horizons, blocks, self._units, self._seed)
        numbers, work = range(self._replicates), len(sample.cohort) * horizons
        drawn = run_tasks(task, numbers, executor=self._executor, label="bootstrap", rows=work)
        pieces = iter(np.split(np.stack(drawn, axis=1), np.cumsum(sizes)[:-1]))
        return [[[next(pieces) for _ in one.estimates] for one in block] for block in blocks]

    def sums(self, blocks: Sequence[Sequence[Recorded]], earlier: Drawn | None) -> Drawn:
        """The replicates of an integral's sums, with those of earlier rounds."""
        parts = self(blocks) + ([] if earlier is None else [earlier])
        return [list(np.sum(each, axis=0)) for each in zip(*parts, strict=True)]

    def averages(self, sums: Sequence[Sequence[Estimate]], drawn: Drawn) -> Drawn:
        """The replicates of each prediction's integral. They are averaged like groups."""

        def average(terms: Sequence[Estimate], values: Sequence[Floats]) -> Floats:
            flat = [
                replace(term, statistic=Statistic(x.ravel()), undefined=(), remarks=())
                for term, x in zip(terms, values, strict=True)
            ]
            return averaged(self._metric, flat).value.reshape(values[0].shape)

        return [[average(*pair)] for pair in zip(sums, drawn, strict=True)]

    def _contents(
        self, blocks: Sequence[Sequence[Recorded]], horizons: int
    ) -> Iterator[np.ndarray]:
        """All that tells tied rows apart, a value per row at a time."""
        sample, cohort = self._sample, self._sample.cohort

        def each_block(p: int) -> Iterator[tuple[Window, Scores]]:
            yield from (block[p][:2] for block in blocks)
            for ready, parts in sample.rounds(start=horizons):
                yield from (self._metric.read(ready, p, ready.window(part)) for part in parts)

        for p in range(len(sample.predictions)):
            for last in each_block(p):
                yield from last[1].ordering.reshape(-1, len(cohort))
                if last[1].upper is not None:
                    yield from last[1].upper.reshape(-1, len(cohort))
                if not sample.has_curves:
                    break
        yield cohort.weight
        if cohort.count is not None:
            yield cohort.count
        for values in (last[0].event_free, last[0].censoring.contents):
            if values is not None:
                yield values[len(values) - len(cohort) :]
        if cohort.entry is not None:
            yield cohort.entry.time


@dataclass(frozen=True, eq=False)
class _Replicate:
    """All estimates of one resample. It depends on its number alone, wherever it runs."""

    metric: Metric
    cohort: Cohort
    horizons: Floats
    blocks: Sequence[Sequence[Recorded]]
    units: Units
    seed: int

    def __call__(self, number: int) -> Floats:
        kept, once = self.units.draw([self.seed, number], self.cohort)
        metric, values = copy(self.metric), []
        taken: dict[int, tuple[Scores, Scores]] = {}
        with np.errstate(all="ignore"):
            for block in self.blocks:
                cohort = once.repeated(block[0].window.cohort.repeats)
                positions, first = tiled(kept, cohort.repeats, len(self.cohort)), None
                for p, (original, scores, estimates) in enumerate(block):
                    # Unless a prediction changed the window, all of them share its weights.
                    is_own = original.event_free is not None or original.undefined
                    window = first if first and not is_own else original.take(positions, cohort)
                    first = first if is_own else window
                    if p not in taken or taken[p][0] is not scores:
                        taken[p] = scores, scores.take(positions, cohort.bounds)
                    metric.original = estimates[0]
                    found = estimates_of(metric, window, taken[p][1], False, self.horizons)
                    values += [estimate.value for estimate in found]
        return np.concatenate(values)


def summarise(
    estimates: Sequence[Sequence[Estimate]],
    drawn: Drawn,
    confidence: float | None,
    reference: int | None,
) -> None:
    """Give the estimates their standard errors and percentile intervals."""
    assert confidence is not None
    for found, replicates in zip(estimates, drawn, strict=True):
        for e, (estimate, values) in enumerate(zip(found, replicates, strict=True)):
            _set_percentiles(estimate, values, confidence)
            if estimate.difference is not None and reference is not None:
                _set_percentiles(estimate.difference, values - drawn[reference][e], confidence)


def _set_percentiles(estimate: Estimate, values: Floats, confidence: float) -> None:
    """From the replicates that are defined; null unless at least half are."""
    total, count = values.shape[1], np.count_nonzero(values == values, axis=1)
    usable = np.where(count >= max(total / 2, 2), 1.0, np.nan)
    ordered, last = np.sort(values, axis=1), np.maximum(count - 1, 0)
    # `np.nanquantile` would loop over the points in Python.
    below, share = np.divmod(np.outer(last, [(1 - confidence) / 2, (1 + confidence) / 2]), 1)
    low, high = (
        np.take_along_axis(ordered, np.minimum(below + k, last[:, None]).astype(np.intp), axis=1)
        for k in (0, 1)
    )
    ordered -= (np.nansum(ordered, axis=1) / np.maximum(count, 1))[:, None]
    estimate.std_error = np.sqrt(np.nansum(ordered**2, axis=1) / np.maximum(last, 1)) * usable
    some = Note(
        "some resamples were undefined and are left out", (count < total) & (2 * count >= total)
    )
    most = Note("no interval: most resamples were undefined", 2 * count < total)
    estimate.remarks = [*estimate.remarks, some, most]
    lower, upper = (low + share * (high - low)).T * usable
    add_interval(estimate, confidence, (lower, upper))
