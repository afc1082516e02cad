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
from survacc.validation.cross_prediction import in_row_order
from survacc.validation.judge import Judge
from survacc.validation.learners import Learner
from survacc.validation.replicates import Replicates, mean_of_defined, values_of, with_differences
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
        between, count = repeats.variance(study.inference.reference)
        # One repeat shows nothing and a few too little, so they lean on the bound: twice the usual.
        refitting = (n_folds - 1) / 2 * between + usual / count.clip(1) ** 2
        variance = usual + refitting + between / count.clip(1)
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
        values.append([values_of(each) for each in found])
        lacking.append([judge.lacking(x, fold) for x in own])
        examples = [min(pair, key=_nulls) for pair in zip(examples or found, found, strict=True)]
        if inference.needs_influence:
            total = total + [[_influence(cohort, x) for x in each] for each in found]
    failed = np.concatenate(lacking, axis=2)
    repeats = Replicates("repeats", np.array(values), examples, failed, reasons)
    if not inference.needs_influence:
        return repeats, total
    total /= repeats.n_defined.clip(1).repeat(cohort.sizes, axis=-1)
    errors = [list(map(cohort.std_error, x)) for x in with_differences(total, inference.reference)]
    return repeats, np.square(errors)


def _nulls(estimates: Sequence[Estimate]) -> int:
    return int(np.isnan(values_of(estimates)).sum())


def _influence(cohort: Cohort, estimate: Estimate) -> Floats:
    assert estimate.statistic.influence is not None
    return np.where(cohort.per_row(estimate.is_undefined), 0, estimate.statistic.influence)
