"""Repeated cross-validation, with a variance that allows for the refitting.

Let g(i, j) be what training on j does to the score of i. The usual variance, from each subject's
influence as a test subject, holds Σ g(i, j)². It misses Σ g(i, j) g(j, i), which for a learner that
fits noise is as large. The repeats show its size: a pair shares a fold with chance 1 / K, and then
loses both terms, so the variance between repeats is the total of the two sums over K - 1. The
missing sum is at most half of that total, and it vanishes for a learner that is stable.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from survacc.data.cohort import Cohort
from survacc.inference.assess import Block, Inference
from survacc.inference.estimate import Estimate
from survacc.numerics.arrays import Floats, Ints
from survacc.numerics.statistic import Statistic
from survacc.validation.cross_prediction import in_row_order
from survacc.validation.judge import Judge
from survacc.validation.learners import Learner
from survacc.validation.replicates import Replicates, mean_of_defined, values_of
from survacc.validation.study import Fit, Study, attempt


def cross_validate(study: Study, splits: Sequence[Ints], n_folds: int) -> Iterator[Block]:
    """`splits` holds each row's fold in each repeat."""
    whole, shape = study.fit_to_all(), (len(splits), len(study.learners), n_folds)
    task = _HeldOut(study.learners, splits, study.n_windows)
    fits = iter(study.run(task, list(np.ndindex(shape)), "Folds"))
    survival, reasons = np.empty((len(splits), *whole.shape)), dict[int, str]()
    for r, p in np.ndindex(shape[:2]):
        parts, failures = zip(*(next(fits) for _ in range(n_folds)), strict=True)
        survival[r, p] = in_row_order(parts, splits[r])
        for failure in filter(None, failures):
            reasons.setdefault(p, failure)
    # A model's predictions for its own rows know their outcomes, so they cannot guide the bands.
    for w, judge in enumerate(study.judges(mean_of_defined(survival))):
        repeats, usual = _score(judge, survival[:, :, w], splits, study.inference, reasons)
        between, count = repeats.variance(), repeats.n_defined.clip(1)
        # Few repeats measure `between` badly, and one not at all. The last term makes up for that:
        # with one repeat, the refitting is taken at its bound, which is the usual variance.
        refitting = (n_folds - 1) / 2 * between + usual / count**2
        variance = usual + refitting + between / count
        yield repeats.block(judge, [judge(x) for x in whole[:, w]], variance, study.inference)


@dataclass(frozen=True)
class _HeldOut:
    learners: Sequence[Learner]
    splits: Sequence[Ints]
    n_windows: int

    def __call__(self, item: tuple[int, ...]) -> Fit:
        r, p, k = item
        is_held_out = self.splits[r] == k
        return attempt(self.learners[p], ~is_held_out, is_held_out, self.n_windows)


def _score(
    judge: Judge,
    survival: Floats,
    splits: Sequence[Ints],
    inference: Inference,
    reasons: dict[int, str],
) -> tuple[Replicates, Floats]:
    """The repeats' estimates, and the usual variance of their mean."""
    cohort, total, examples = judge.window.cohort, np.zeros(()), list[list[Estimate]]()
    values, lacking = [], []
    for own, fold in zip(survival, splits, strict=True):
        found = [judge(x, fold, inference.needs_influence) for x in own]
        lines = [[x.statistic for x in each] for each in found]
        lines += _differences(judge, own, fold, found, inference)
        values.append([[x.value for x in line] for line in lines])
        lacking.append([judge.lacking(x, fold) for x in own])
        examples = [min(pair, key=_nulls) for pair in zip(examples or found, found, strict=True)]
        if inference.needs_influence:
            total = total + [[_influence(cohort, x) for x in line] for line in lines]
    failed = np.concatenate(lacking, axis=2)
    repeats = Replicates("repeats", np.array(values), examples, failed, reasons)
    if not inference.needs_influence:
        return repeats, total
    total /= repeats.n_defined.clip(1).repeat(cohort.sizes, axis=-1)
    return repeats, np.square([list(map(cohort.std_error, line)) for line in total])


def _differences(
    judge: Judge,
    survival: Floats,
    fold: Ints,
    found: Sequence[Sequence[Estimate]],
    inference: Inference,
) -> Iterator[list[Statistic]]:
    """Each learner's from the reference in one repeat, on the folds that both have predicted."""
    if (reference := inference.reference) is None:
        return
    for p in range(len(found)):
        pair, estimates = survival[[p, reference]], [found[p], found[reference]]
        is_missing = np.isnan(pair)
        if (is_missing[0] != is_missing[1]).any():
            pair[:, is_missing.any(axis=0)] = np.nan
            estimates = [judge(x, fold, inference.needs_influence) for x in pair]
        yield [own.statistic - other.statistic for own, other in zip(*estimates, strict=True)]


def _nulls(estimates: Sequence[Estimate]) -> int:
    return int(np.isnan(values_of(estimates)).sum())


def _influence(cohort: Cohort, statistic: Statistic) -> Floats:
    assert statistic.influence is not None
    return np.where(cohort.per_row(np.isnan(statistic.value)), 0, statistic.influence)
