"""Harrell's bootstrap: optimism is what a model gains on its resample over the original rows.

Each resample's optimism stands for the gap between the apparent value and that on new data, with
the refitting in it. So their spread, and not only their mean, is that of the gap. But the original
rows hold those of the resample, so the mean falls short: by about a third of itself for a Cox
model. The variance makes room for a bias of one half.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from survacc.data.notes import Note
from survacc.inference.assess import Block
from survacc.metrics.auc.estimate import AUC
from survacc.numerics.arrays import Bools, Floats, Ints
from survacc.validation.judge import Judge
from survacc.validation.learners import Learner
from survacc.validation.replicates import Replicates, mean_of_defined, values_of
from survacc.validation.study import Study, attempt

# From here on, the AUC's remaining bias passes 0.01.
_MUCH_OPTIMISM = 0.05
_FLATTERS = "the model overfits so much that the bootstrap flatters it: prefer cross-validation"


def correct_optimism(study: Study, subject: Ints, resamples: int) -> Iterator[Block]:
    """`subject` numbers what is drawn, for each row."""
    whole, reference = study.fit_to_all(), study.inference.reference
    judges, shape = list(study.judges(whole)), (resamples, len(whole))
    task = _Resample(study.learners, judges, subject, study.inference.seed)
    drawn, reasons = study.run(task, list(np.ndindex(shape)), "Resamples"), dict[int, str]()
    for k, each in enumerate(drawn):
        if each.failure:
            reasons.setdefault(k % len(whole), each.failure)
    for w, judge in enumerate(judges):
        apparent = [judge(x) for x in whole[:, w]]
        optimism = np.reshape([each.optimism[w] for each in drawn], (*shape, len(apparent[0]), -1))
        failed = np.reshape([each.is_lacking[w] for each in drawn], (*shape, -1)).transpose(1, 2, 0)
        optimism = _with_differences(optimism, reference)
        values = _with_differences(np.array([[*map(values_of, apparent)]]), reference) - optimism
        mean = mean_of_defined(optimism)
        auc = [x.measure for x in apparent[0]].index(AUC)
        for own, of_auc in zip(apparent, mean[: len(apparent), auc], strict=True):
            for estimate in own:
                estimate.remarks = [*estimate.remarks, Note(_FLATTERS, of_auc > _MUCH_OPTIMISM)]
        found = Replicates("resamples", values, apparent, failed, reasons, limit_support=True)
        yield found.block(judge, apparent, found.variance() + (mean / 2) ** 2, study.inference)


def _with_differences(values: Floats, reference: int | None) -> Floats:
    """From resamples by learners, to resamples by the lines of `Replicates`."""
    if reference is None:
        return values
    return np.concatenate([values, values - values[:, [reference]]], axis=1)


class _Drawn(NamedTuple):
    optimism: list[Floats]  # by window, measure and group
    is_lacking: list[Bools]  # by window and group
    failure: str | None


@dataclass(frozen=True)
class _Resample:
    """A task for an executor. The draw depends on its number alone, so learners share it."""

    learners: Sequence[Learner]
    judges: Sequence[Judge]
    subject: Ints
    seed: int

    def __call__(self, item: tuple[int, ...]) -> _Drawn:
        number, p = item
        size, rng = int(self.subject.max()) + 1, np.random.default_rng([self.seed, number])
        copies = np.bincount(rng.integers(size, size=size), minlength=size).take(self.subject)
        fit = attempt(self.learners[p], copies, np.ones(len(copies), np.bool_), len(self.judges))
        drawn = _Drawn([], [], fit.failure)
        for judge, survival in zip(self.judges, fit.survival, strict=True):
            own = judge.resampled(copies)
            drawn.optimism.append(values_of(own(survival)) - values_of(judge(survival)))
            drawn.is_lacking.append(judge.lacking(survival))
        return drawn
